"""What a shape rule sees of its node, and the registry of rules."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

from symshape.base.errors import Error
from symshape.infer.elements import contents, provenance
from symshape.infer.state import GraphState
from symshape.ir.dtypes import DType
from symshape.ir.graph import Binding, Graph, Value
from symshape.ir.requirements import OperandSize, Origin, Requirement
from symshape.ir.types import TensorType, Type, UnknownShapeError, symbols_of
from symshape.symbolic import dims as d
from symshape.symbolic import magnitudes
from symshape.symbolic.dims import Cond, Dim, Symbol
from symshape.symbolic.facts import Facts

# A rule gives each result as a type, or as dims alone, whose dtype comes from the op's signature.
# A dim of None becomes a fresh symbol. Several results make a list, which may be too long.
ResultType: TypeAlias = Type | tuple[Dim | None, ...]
Results: TypeAlias = ResultType | list[ResultType]
Axis: TypeAlias = tuple[TensorType, int]
Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Results]
    tracks_contents: bool


RULES: dict[str, Rule] = {}


def rule(ops: str, *, tracks_contents: bool = False) -> Callable[[Function], Function]:
    """Register `function(context, *operand_types, **attributes)` for each word of `ops`.

    Only a rule that `tracks_contents` says anything about elements, so any other may return an
    operand's type as its own. Reading `.dims` of a tensor of unknown rank ends the rule, and gives
    results of unknown rank.
    """

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(ops.split(), Rule(function, tracks_contents)))
        return function

    return register


@dataclass(slots=True)
class RuleContext:
    """One node, while its rule runs."""

    builder: GraphState
    op: str
    origin: Origin
    inputs: Sequence[Value | None]
    types: Sequence[Type | None]
    dtypes: list[DType]  # of the results, so its length is their number
    bodies: dict[str, Graph]  # the rule of a control-flow op replaces each with its inferred copy
    stem: str  # what fresh symbols are named after
    created: dict[Symbol, tuple[Dim, Dim | None]]
    attrs: dict[str, Any]  # the node's; a control-flow rule adds what it derives
    learnt: dict[Hashable, Dim] = field(default_factory=dict)  # see `shared`
    looked_at_values: bool = False  # so the results do not follow from the types alone

    @property
    def facts(self) -> Facts:
        return self.builder.facts

    def require(self, condition: Cond, reason: str, *sizes: Dim | Axis) -> None:
        """The op cannot run unless `condition` holds. `sizes` are shown when it does not."""
        if condition is not True and not self.facts.proves(condition):
            described = tuple(map(self._describe, sizes, range(len(sizes))))
            self.builder.require(Requirement(condition, self.origin, reason, described))

    def _describe(self, size: Dim | Axis, position: int) -> OperandSize:
        if not isinstance(size, tuple):
            return OperandSize(size)
        tensor, axis = size
        owners = [v for v, t in zip(self.inputs, self.types, strict=True) if v and t is tensor]
        if not owners:
            return OperandSize(tensor.dims[axis])
        return OperandSize(
            tensor.dims[axis], owners[min(position, len(owners) - 1)].name, axis % tensor.rank
        )

    def rely_on(self, condition: Cond, reason: str) -> None:
        """The formulas are exact only if `condition` holds. A run checks it; it teaches nothing."""
        if condition is not True:
            self.builder.require(Requirement(condition, self.origin, reason, kind="exactness"))

    def rely_on_float(self, proviso: Cond) -> None:
        self.rely_on(proviso, "a size that passes through a float must be exact in it")

    def bounded(
        self, dim: Dim, low: int, high: int, up_to: int = magnitudes.ORDINARY
    ) -> Cond | None:
        """The condition that `dim` is from `low` to `high`; None if sizes `up_to` may break it."""
        within = d.all_of([d.ge(dim, low), d.le(dim, high)])
        if (truth := self.facts.decide(within)) is not None:
            return truth or None
        inputs = self.builder.root.graph.inputs
        factors = frozenset(symbols_of(value.declared or value.type) for value in inputs)
        least, most = magnitudes.reach(dim, up_to, factors)
        return within if low <= least and most <= high else None

    def fail(self, reason: str) -> NoReturn:
        raise Requirement(False, self.origin, reason).violation()

    def same(self, a: Dim | Axis, b: Dim | Axis, reason: str) -> Dim:
        """Require two sizes to be equal, and give the simpler."""
        left, right = (
            size[0].dims[size[1]] if isinstance(size, tuple) else size for size in (a, b)
        )
        if left == right:
            return left
        self.require(d.eq(left, right), reason, a, b)
        left, right = self.facts.simplify(left), self.facts.simplify(right)
        return right if isinstance(right, int) else min(left, right, key=d.size)

    def ranked(
        self, x: TensorType, what: str, low: int, high: int | None = None
    ) -> tuple[Dim, ...]:
        """The dims of an operand whose rank must be `low`, or from `low` to `high`."""
        if not low <= x.rank <= (low if high is None else high):
            wanted = (
                low if high is None else f"at least {low}" if high >= 64 else f"{low} to {high}"
            )
            self.fail(f"{what} must have rank {wanted}, but is {x}")
        return x.dims

    def axis(self, axis: int, rank: int) -> int:
        """A possibly negative axis, counted from the front."""
        if not -rank <= axis < rank:
            self.fail(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        result = [self.axis(axis, rank) for axis in axes]
        if len(set(result)) < len(result):
            self.fail(f"the axes {list(axes)} name one axis twice")
        return result

    def fresh(self, high: Dim | None = None, low: Dim = 0) -> Dim:
        """A size that only a run can tell. It must stand alone as a dim of some result."""
        if high is not None and self.facts.equal(low, high):
            return low
        symbol = self.builder.symbols.fresh(self.stem)
        self.created[symbol] = low, high
        return symbol

    def shared(self, key: Hashable, high: Dim | None = None, low: Dim = 0) -> Dim:
        """A fresh size, unless some node has already named the one that `key` stands for."""
        self.looked_at_values = True
        if (size := self.learnt.get(key)) is None and (size := self.builder.recall(key)) is None:
            size = self.learnt[key] = self.fresh(high, low)
        return size

    def bindings(self, results: Sequence[Type]) -> tuple[Binding, ...]:
        """Where a run finds each fresh symbol of the results."""
        if not self.created:
            return ()
        places = {
            dim: (index, axis)
            for index, result in reversed(list(enumerate(results)))
            if isinstance(result, TensorType)
            for axis, dim in reversed(list(enumerate(result.shape or ())))
        }
        used = frozenset[Symbol]().union(*map(symbols_of, results))
        if unbound := (used & self.created.keys()) - places.keys():
            symbol = min(unbound, key=str)
            raise Error(f"{self.origin}: its rule leaves {symbol} on no axis of its own")
        return tuple(
            Binding(symbol, *places[symbol], *bounds)
            for symbol, bounds in self.created.items()
            if symbol in places
        )

    def value_of(self, x: TensorType) -> Value:
        """The operand that has this type."""
        self.looked_at_values = True
        return next(v for v, t in zip(self.inputs, self.types, strict=True) if v and t is x)

    def identity(self, x: TensorType, index: int) -> Hashable:
        """Equal for two elements of operands only if they are the same number in every run."""
        return provenance.element_identity(self.builder.numbering, self.value_of(x), index)

    def decided_by(
        self, key: Hashable, *elements: tuple[TensorType | None, int], high: Dim | None = None
    ) -> Dim:
        """A size that this op computes from `key` and from some elements of its operands."""
        data = tuple(x and self._known_or_identity(x, index) for x, index in elements)
        return self.shared((self.op, key, data), high)

    def _known_or_identity(self, x: TensorType, index: int) -> Hashable:
        known: Hashable = self.elements(x)[index]
        return self.identity(x, index) if known is None else known

    def size_in(
        self, x: TensorType, index: int, high: Dim | None = None, clamp: bool = False
    ) -> Dim:
        """The size that an unknown element of an operand states, or with `clamp`, `max(it, 0)`."""
        element = self.identity(x, index)
        size = self.shared(("clamped", element), high)
        if not clamp:  # the op has run, so the element is not negative
            self.learnt["element", element] = size
        if high is not None and size not in self.created:
            self.require(d.le(size, high), "the size is too large", size, high)
        return size

    def _recalled(self, x: TensorType, elements: list[Any]) -> list[Any]:
        """The elements, with those filled in that an earlier node has used as sizes."""
        if not self.builder.root.has_learnt or not x.dtype.is_integer:
            return elements
        if not any(x is type_ for type_ in self.types):
            return elements
        return [self._recall(x, index) if e is None else e for index, e in enumerate(elements)]

    def _recall(self, x: TensorType, index: int) -> Dim | None:
        element = self.identity(x, index)
        size: Dim | None = self.builder.recall(("element", element))
        if size is None:
            size = self.builder.recall(("clamped", element))
            if size is None or not self.facts.proves(d.ge(size, 1)):
                return None
        return size

    def informed(self, x: TensorType) -> TensorType:
        """An operand's type, with the elements that earlier nodes have used as sizes."""
        if (
            not self.builder.root.has_learnt
            or not x.dtype.is_integer
            or not contents.is_small(x.shape)
        ):
            return x
        if x.constant is not None:
            return x
        elements = self.elements(x)
        return x if all(e is None for e in elements) else contents.known(x.dtype, elements, x.dims)

    def elements(self, x: TensorType) -> list[Any]:
        """The elements of a small operand, in order; None for each that is unknown."""
        if (array := contents.elements_of(x)) is None:
            raise UnknownShapeError
        return self._recalled(x, array.ravel().tolist())

    def scalar(self, x: TensorType) -> Any:
        """The one element of an operand, or None if it is unknown."""
        if x.shape is not None:
            self.require(d.eq(x.size, 1), "the operand must be a single number", x.size)
        return self._recalled(x, [None if x.contents is None else x.contents.item()])[0]

    def integers(self, x: TensorType) -> list[int] | None:
        """The elements of an operand, if all of them are known numbers."""
        if x.shape is not None and x.size == 0:
            return []
        values = [] if x.contents is None else x.contents.ravel().tolist()
        return values if values and all(isinstance(value, int) for value in values) else None
