// Formulas at given sizes, in exact integers. A value is null while a blank field leaves it open.

const truth = (holds) => (holds ? 1n : 0n);
const known = (compute) => (args) => (args.includes(null) ? null : compute(...args));
const zeroIfAnyIs = (compute) => (args) => (args.includes(0n) ? 0n : known(compute)(args));
const least = (...args) => args.reduce((a, b) => (a < b ? a : b));
const greatest = (...args) => args.reduce((a, b) => (a > b ? a : b));
const remainder = (a, b) => ((a % b) + b) % b; // with the divisor's sign, as in Python

const OPERATORS = {
  Add: known((...args) => args.reduce((a, b) => a + b)),
  Mul: zeroIfAnyIs((...args) => args.reduce((a, b) => a * b)),
  FloorDiv: zeroIfAnyIs((a, b) => (a - remainder(a, b)) / b),
  Mod: zeroIfAnyIs(remainder),
  Min: known(least),
  MinOfSizes: zeroIfAnyIs(least),
  Max: known(greatest),
  Broadcast: (args) => (args.every((size) => size === 1n) ? 1n : args.find((size) => size !== 1n)),
  Select: ([test, a, b]) => (test === null ? (a === b ? a : null) : test ? a : b),
  IsZero: known((a) => truth(a === 0n)),
  NonZero: known((a) => truth(a !== 0n)),
  NonNegative: known((a) => truth(a >= 0n)),
  All: zeroIfAnyIs(() => 1n),
  AnyOf: (args) => (args.includes(1n) ? 1n : known(() => 0n)(args)),
};

const dimsBySymbol = new Map(model.dims.map((dim) => [dim.symbol, dim]));

class Sizes {
  // `given` maps symbols to sizes. If `bounded`, a blank size from data takes its upper bound.
  constructor(given, bounded = false) {
    this.given = given;
    this.bounded = bounded;
    this.values = new Map();
  }

  of(row) {
    if (!this.values.has(row)) {
      this.values.set(row, null); // a bound may mention the size that it bounds
      this.values.set(row, this.compute(model.formulas[row]));
    }
    return this.values.get(row);
  }

  compute([operator, ...args]) {
    if (operator === "Number") return BigInt(args[0]);
    if (operator === "Symbol") return this.symbol(args[0]);
    return OPERATORS[operator](args.map((row) => this.of(row)));
  }

  symbol(name) {
    if (this.given.has(name)) return this.given.get(name);
    const bound = dimsBySymbol.get(name)?.high ?? null;
    const high = bound === null ? null : this.of(bound);
    if (high !== null && high <= 0n) return 0n;
    return this.bounded ? high : null;
  }

  with(symbol, size) {
    return new Sizes(new Map(this.given).set(symbol, size));
  }

  text(row) {
    return String(this.of(row) ?? model.texts[row]);
  }

  shape(tensor) {
    return tensor.dims ? `[${tensor.dims.map((row) => this.text(row)).join(", ")}]` : tensor.type;
  }

  isEmpty(tensor) {
    return Boolean(tensor.dims?.some((row) => this.of(row) === 0n));
  }

  brokenRequirements() {
    return model.requirements.filter((item) => item.certain && this.of(item.holds) === 0n);
  }

  isOutOfBounds(dim) {
    const size = this.given.get(dim.symbol);
    if (size === undefined || !dim.node) return false;
    const high = dim.high === null ? null : this.of(dim.high);
    return size < (this.of(dim.low) ?? size) || size > (high ?? size);
  }

  // The nearest sizes below and above that break no requirement on this symbol.
  repairs(symbol) {
    const REACH = 2048n;
    const related = model.requirements.filter((item) => item.symbols.includes(symbol));
    const scan = (from, step) => {
      for (let size = from; size > 0n && (size - from) * step < REACH; size += step) {
        const trial = this.with(symbol, size);
        if (related.every((item) => !item.certain || trial.of(item.holds) !== 0n)) return size;
      }
      return null;
    };
    const size = this.given.get(symbol);
    const below = scan(size - 1n, -1n) ?? (size > REACH ? scan(REACH, -1n) : null);
    return [below, scan(size + 1n, 1n)].filter((found) => found !== null);
  }
}

const FORMULAS = new Sizes(new Map());
