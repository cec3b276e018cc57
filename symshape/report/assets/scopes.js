// The nodes as a tree of name scopes. One level is drawn at a time, so no level may be large.

const MOST_BOXES = 120;
const RUN = 60; // boxes that are folded into one, where a level has too many
const FEW_NODES = 12; // a scope this small is drawn with its inner scopes opened
const MOST_PORTS = 16;

const nodesIn = (item) => item.nodes ?? [item];

function group(label, children) {
  const made = { label, children, nodes: children.flatMap(nodesIn) };
  for (const child of children) child.parent = made;
  return made;
}

// A group of the nodes, which share the first `depth` parts of their scope.
function scopeTree(label, nodes, depth = 0) {
  const parts = new Map();
  for (const node of nodes) {
    const part = model.scopes[node.scope][depth] ?? node;
    if (!parts.has(part)) parts.set(part, []);
    parts.get(part).push(node);
  }
  const [only] = parts.keys();
  if (parts.size === 1 && typeof only === "string") {
    return scopeTree(depth ? `${label}/${only}` : only, nodes, depth + 1);
  }
  if (nodes.length <= FEW_NODES) return group(label, nodes);
  let children = [...parts].flatMap(([part, members]) =>
    members.length <= 2 ? members : [scopeTree(part, members, depth + 1)],
  );
  children = withLargestOpened(children, nodes.length);
  if (children.length > MOST_BOXES) children = withLooseNodesFolded(children);
  while (children.length > MOST_BOXES) children = inRuns(children);
  return group(label, children);
}

// A level that is nearly all one box says little.
function withLargestOpened(items, total) {
  const largest = items.find((item) => item.children && item.nodes.length > 0.75 * total);
  if (!largest || items.length + largest.children.length > RUN / 2) return items;
  for (const child of largest.children)
    if (child.children) child.label = `${largest.label}/${child.label}`;
  return items.flatMap((item) => (item === largest ? item.children : [item]));
}

// The named scopes stay in view, and the nodes between them make way.
function withLooseNodesFolded(items) {
  const segments = [];
  for (const item of items) {
    const last = segments.at(-1);
    if (item.children || !last || last[0].children) segments.push([item]);
    else last.push(item);
  }
  return segments.flatMap((segment) => (segment.length > FEW_NODES ? inRuns(segment) : segment));
}

function inRuns(items) {
  const count = Math.ceil(items.length / RUN);
  const start = (index) => Math.floor((index * items.length) / count);
  const nameOf = (item) =>
    shortened(item.label ?? (item.leaf.replace(/^node_/, "") || item.op), 13);
  return Array.from({ length: count }, (_, index) => {
    const run = items.slice(start(index), start(index + 1));
    return group(`${nameOf(run[0])} to ${nameOf(run.at(-1))}`, run);
  });
}

// The boxes and edges of one level. A port stands for tensors that enter or leave it.
function levelOf(scope, isDrawn) {
  const boxOf = new Map();
  for (const child of scope.children) for (const node of nodesIn(child)) boxOf.set(node, child);
  const links = [];
  const entering = [];
  const leaving = [];
  for (const [node, box] of boxOf) {
    for (const tensor of node.reads) {
      const source = boxOf.get(tensor.maker);
      if (source && source !== box) links.push([source, box, tensor]);
      const isOutside = tensor.maker ? isDrawn(tensor.maker) : tensor.status !== "constant";
      if (!source && isOutside) entering.push([box, tensor]);
    }
    for (const tensor of node.makes) {
      const isReadOutside = tensor.readers.some((reader) => isDrawn(reader) && !boxOf.has(reader));
      if (isReadOutside || outputTensors.has(tensor)) leaving.push([box, tensor]);
    }
  }
  const ins = ports(entering, "in");
  const outs = ports(leaving, "out");
  entering.forEach(([box, tensor], index) => links.push([ins[index], box, tensor]));
  leaving.forEach(([box, tensor], index) => links.push([box, outs[index], tensor]));
  const boxes = [...new Set([...ins, ...scope.children, ...outs])];
  const edges = new Map();
  for (const [from, to, tensor] of links) {
    const key = `${boxes.indexOf(from)} ${boxes.indexOf(to)}`;
    if (!edges.has(key)) edges.set(key, { from, to, tensors: new Set() });
    edges.get(key).tensors.add(tensor);
  }
  return { boxes, edges: [...edges.values()] };
}

// A port for each crossing: one a tensor or, where those are many, one a box.
function ports(crossings, side) {
  const isCrowded = new Set(crossings.map(([, tensor]) => tensor)).size > MOST_PORTS;
  const made = new Map();
  return crossings.map(([box, tensor]) => {
    const key = isCrowded ? box : tensor;
    if (!made.has(key)) made.set(key, { side, tensors: new Set() });
    made.get(key).tensors.add(tensor);
    return made.get(key);
  });
}
