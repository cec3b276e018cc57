// Which sizes can be valid: branch and bound over ranges, which misses nothing within its budget.
// The repairs are chosen as `symshape check` chooses them.

const LARGEST = 1n << 40n;
const ANY_SIZE = [0n, LARGEST];
const TRIALS = 4000; // ranges that one search may try
const MOST_REPAIRS = 4;

const point = (value) => [value, value];
const isPoint = ([low, high]) => low === high;
const hull = (values) => [least(...values), greatest(...values)];
const corners = (compute) => (a, b) => hull(a.flatMap((x) => b.map((y) => compute(x, y))));
const monotonic = (compute) => (args) => [0, 1].map((end) => compute(...args.map((a) => a[end])));
const canBeZero = ([low, high]) => low <= 0n && high >= 0n;
const floorDiv = (a, b) => OPERATORS.FloorDiv([a, b]);
const divisor = ([low, high]) => [greatest(low, 1n), greatest(high, 1n)];
const around = ([low, high]) => hull([low, high, -low, -high]);

const RANGE_OPERATORS = {
  Add: monotonic((...args) => OPERATORS.Add(args)),
  Mul: (args) => args.reduce(corners((a, b) => a * b)),
  FloorDiv: ([a, b]) =>
    b[0] < 0n ? around(a) : hull([...corners(floorDiv)(a, divisor(b)), ...(b[0] ? [] : [0n])]),
  Mod([a, b]) {
    if (b[0] < 0n) return around(b);
    const isOneTurn = isPoint(b) && b[0] && floorDiv(a[0], b[0]) === floorDiv(a[1], b[0]);
    return isOneTurn ? a.map((end) => remainder(end, b[0])) : [0n, divisor(b)[1] - 1n];
  },
  Min: monotonic(least),
  MinOfSizes: monotonic(least),
  Max: monotonic(greatest),
  Broadcast: (args) => hull(args.flat()),
  Select: ([test, a, b]) => (isPoint(test) ? (test[0] ? a : b) : hull([...a, ...b])),
  IsZero: ([a]) => [0n, truth(canBeZero(a))],
  NonZero: ([a]) => [truth(!canBeZero(a)), 1n],
  NonNegative: monotonic((a) => truth(a >= 0n)),
  All: monotonic(least),
  AnyOf: monotonic(greatest),
};

// The range of each formula, where `box` maps some symbols to ranges.
function rangesIn(box) {
  const found = new Map();
  const points = [...box].filter(([, range]) => isPoint(range));
  const exact = new Sizes(new Map(points.map(([name, [size]]) => [name, size])));
  function symbol(name) {
    if (box.has(name)) return box.get(name);
    const size = exact.symbol(name);
    if (size !== null) return point(size);
    const high = dimsBySymbol.get(name)?.high ?? null;
    return high === null ? ANY_SIZE : [0n, greatest(0n, of(high)[1])];
  }
  function compute([operator, ...rows]) {
    if (operator === "Number") return point(BigInt(rows[0]));
    if (operator === "Symbol") return symbol(rows[0]);
    const args = rows.map(of);
    if (args.every(isPoint)) return point(OPERATORS[operator](args.map(([value]) => value)));
    return RANGE_OPERATORS[operator](args);
  }
  function of(row) {
    if (!found.has(row)) {
      found.set(row, ANY_SIZE); // a bound may mention the size that it bounds
      found.set(row, compute(model.formulas[row]));
    }
    return found.get(row);
  }
  return of;
}

const GAVE_UP = Symbol();

// Sizes within `box` that break none of `required`, or null. Of the pairs of a symbol and a size
// in `wishes`, the earlier stay the nearer.
function solve(required, wishes, box = new Map()) {
  let trials = TRIALS;
  function extend(open, [next, ...rest], box) {
    if (!next) return new Map([...box].map(([name, [size]]) => [name, size]));
    const [name, wish] = next;
    const nearest = ([low, high]) => least(greatest(wish, low), high);
    const distance = (range) => around(point(nearest(range) - wish))[1];
    const pending = [box.get(name) ?? ANY_SIZE].filter(([low, high]) => low <= high);
    while (pending.length) {
      if (trials-- < 0) return GAVE_UP;
      const range = pending.sort((a, b) => Number(distance(b) - distance(a))).pop();
      const narrowed = new Map(box).set(name, range);
      const of = rangesIn(narrowed);
      if (open.some((item) => of(item.holds)[1] === 0n)) continue;
      const left = open.filter((item) => of(item.holds)[0] === 0n);
      const [[low, high], best] = [range, nearest(range)];
      if (isPoint(range) || !left.some((item) => item.symbols.includes(name))) {
        const found = extend(left, rest, narrowed.set(name, point(best)));
        if (found) return found;
        continue;
      }
      // The nearest size alone, and the others in halves.
      const middle = (low + high) / 2n;
      const cuts = [low, high + 1n, best, best + 1n, middle + 1n].sort((a, b) => Number(a - b));
      const parts = cuts.slice(1).map((cut, index) => [cuts[index], cut - 1n]);
      pending.push(...parts.filter(([from, to]) => from <= to));
    }
    return null;
  }
  return extend(required, wishes, box);
}

const CERTAIN = model.requirements.filter((item) => item.certain);
const asBox = (given) => new Map([...given].map(([name, size]) => [name, point(size)]));
const blankWishes = (given) =>
  model.dims.filter((dim) => !dim.node && !given.has(dim.symbol)).map((dim) => [dim.symbol, 1n]);

function canHold(required, given) {
  const box = asBox(given);
  const of = rangesIn(box);
  if (required.some((item) => of(item.holds)[1] === 0n)) return false;
  return solve(required, blankWishes(given), box) !== null;
}

// Those that the sizes break; or else the first that no choice for the blank fields can meet.
function brokenRequirements(sizes) {
  const broken = CERTAIN.filter((item) => sizes.of(item.holds) === 0n);
  if (broken.length || canHold(CERTAIN, sizes.given)) return broken;
  return [CERTAIN.find((_, index) => !canHold(CERTAIN.slice(0, index + 1), sizes.given))];
}

// The smallest changes to the given sizes that make them valid, each a list of symbols and sizes.
function repairs(broken, given) {
  const blamed = [...given.keys()].filter((name) => broken.symbols.includes(name));
  let changes = (blamed.length ? blamed : [...given.keys()]).flatMap((culprit) => {
    const size = given.get(culprit);
    const others = [...given].filter(([name]) => name !== culprit);
    const wishes = [...others, [culprit, size], ...blankWishes(given)];
    return [
      [0n, size - 1n],
      [size + 1n, LARGEST],
    ]
      .map((side) => solve(CERTAIN, wishes, new Map([[culprit, side]])))
      .filter((found) => found instanceof Map)
      .map((found) => [...found].filter(([name, n]) => given.has(name) && n !== given.get(name)));
  });
  const distance = (change) =>
    change.reduce((sum, [name, size]) => sum + Math.abs(Number(size - given.get(name))), 0);
  const nearestFirst = (a, b) => a.length - b.length || distance(a) - distance(b);
  const textOf = (change) => String(change.toSorted());
  const distinct = (list) => [...new Map(list.map((change) => [textOf(change), change])).values()];
  const filled = changes.filter((change) => change.every(([, size]) => size));
  changes = (filled.length ? filled : changes).sort(nearestFirst);
  changes = distinct(changes.filter((change) => change.length === changes[0].length));
  const rounded = ([name, size]) => {
    const step = BigInt(dimsBySymbol.get(name).step ?? 1);
    if (size > given.get(name)) return [name, size + remainder(-size, step)];
    return [name, size - (size % step) || size];
  };
  const round = distinct(changes.map((change) => change.map(rounded)))
    .filter((change) => !changes.map(textOf).includes(textOf(change)))
    .filter((change) => canHold(CERTAIN, new Map([...given, ...change])))
    .slice(0, 2);
  return [...changes.slice(0, MOST_REPAIRS - round.length), ...round].sort(nearestFirst);
}
