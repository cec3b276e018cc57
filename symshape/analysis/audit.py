"""The annotations that a file already has, compared with the inferred shapes."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from symshape.analysis.obligations import conditions_of
from symshape.analysis.results import Result
from symshape.base.errors import Error
from symshape.base.wording import counted, printable
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Graph
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.search import facts_of, find_sizes

Stored: TypeAlias = tuple[str, Sequence[int | str | None] | None]  # a dtype and a shape
_RELATIONS = 4  # that are tried
_SEARCHES = 24  # for a witness that the samples did not give


@dataclass(frozen=True)
class WrongAnnotation(Result):
    """At the valid `sizes` the tensor is `actual`, where its `stored` type says `claimed`.

    `assuming` is one relation between the inputs' dims that would make all annotations right.
    """

    tensor: str
    stored: str
    inferred: str
    sizes: Mapping[str, int]
    claimed: str
    actual: str
    assuming: Cond | None = None

    def __str__(self) -> str:
        text = f"{self.tensor!r} is annotated {self.stored} but is {self.inferred}"
        if self.sizes and (self.claimed, self.actual) != (self.stored, self.inferred):
            text += f": at {assignments(self.sizes)} it is {self.actual}"
            text += f", not {self.claimed}" if self.claimed != self.stored else ""
        return printable(text)


def assignments(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def remedy(wrong: Sequence[WrongAnnotation]) -> list[str]:
    """The one relation that the annotations take for granted, and its flag; or no lines."""
    if not wrong or wrong[0].assuming is None:
        return []
    relation, which = d.show(wrong[0].assuming), repr(wrong[0].tensor)
    which = f"{which} and {counted(len(wrong) - 1, 'other')} are" if wrong[1:] else f"{which} is"
    return [
        f"{which} annotated for a relation between the inputs that no node requires",
        f"if yours meet it, pass --assume {shlex.quote(relation)}",
    ]


def audit(
    graph: Graph, stored: Mapping[str, Stored], replaced: Mapping[Symbol, Dim]
) -> list[WrongAnnotation]:
    """`replaced` is what the user has made of the dims that the file names."""
    auditor = _Auditor(graph, replaced)
    types = {value.name: value.type for node in graph.nodes for value in node.outputs}
    found = (
        auditor.examine(name, stored[name], type_)
        for name, type_ in types.items()
        if name in stored and isinstance(type_, TensorType)
    )
    wrong = [annotation for annotation in found if annotation is not None]
    relation = auditor.relation([(stored[x.tensor], types[x.tensor]) for x in wrong])
    return [replace(annotation, assuming=relation) for annotation in wrong]


class _Auditor:
    def __init__(self, graph: Graph, replaced: Mapping[Symbol, Dim]) -> None:
        self.symbols, self.replaced = graph.input_symbols(), replaced
        self.required = conditions_of(graph)
        self.facts = facts_of(self.required)
        self.searches = iter(range(_SEARCHES))
        self.witnesses: dict[tuple[int | str | None, Dim], Mapping[Symbol, int] | None] = {}

    @cached_property
    def samples(self) -> list[dict[Symbol, int]]:
        """Valid sizes, the most ordinary first. Different dims get different sizes."""
        wishes = (
            {symbol: base + step * index for index, symbol in enumerate(self.symbols)}
            for base, step in ((2, 1), (7, 6), (32, 32), (1001, 2), (1, 0), (0, 0))
        )
        found = (find_sizes(self.required, wish) for wish in wishes)
        return [sizes for sizes in found if sizes is not None]

    def examine(self, name: str, stored: Stored, type_: TensorType) -> WrongAnnotation | None:
        sizes = next(self.disproofs(stored, type_), None)
        if sizes is None:
            return None
        dtype, shape = stored

        def at(dim: Dim | None) -> Dim | None:
            return None if dim is None else d.substitute(dim, sizes)

        claimed: Any = shape and [
            text if (n := at(self.read(text))) is None else n for text in shape
        ]
        dims = type_.shape and tuple(d.substitute(dim, sizes) for dim in type_.shape)
        actual = TensorType(type_.dtype, dims)
        named = {symbol.name: size for symbol, size in sizes.items()}
        texts = _text(dtype, shape), str(type_)
        return WrongAnnotation(name, *texts, named, _text(dtype, claimed), str(actual))

    def disproofs(self, stored: Stored, type_: TensorType) -> Iterator[Mapping[Symbol, int]]:
        dtype, shape = stored
        if UNKNOWN_DTYPE not in (dtype, type_.dtype) and dtype != type_.dtype:
            yield from self.samples
        if shape is not None and type_.shape is not None:
            if len(shape) != type_.rank:
                yield from self.samples
            for pair in zip(shape, type_.shape, strict=False):
                if pair not in self.witnesses:
                    self.witnesses[pair] = self.witness(self.read(pair[0]), pair[1])
                if (sizes := self.witnesses[pair]) is not None:
                    yield sizes

    def relation(self, wrong: Sequence[tuple[Stored, Any]]) -> Cond | None:
        """A condition on two or more dims, which sizes above 1 can meet, that mends all these."""
        pairs: dict[tuple[Dim, Dim], None] = {}
        for (dtype, shape), type_ in wrong:
            if dtype != type_.dtype or shape is None or len(shape) != len(type_.shape or ()):
                return None
            for text, truth in zip(shape, type_.shape, strict=True):
                claim = self.read(text)
                if claim is not None and self.witnesses.get((text, truth), True) is not None:
                    pairs[claim, truth] = None
        apart = [pair for pair in pairs if not self.facts.equal(*pair)]
        for claim, truth in apart[:_RELATIONS]:
            relation = _equating(claim, truth)
            symbols = d.symbols_in(relation)
            if len(symbols) < 2 or not symbols <= set(self.symbols):
                continue
            facts = facts_of([*self.required, relation])
            roomy = [*self.required, relation, *(d.ge(symbol, 2) for symbol in symbols)]
            if all(facts.equal(*pair) for pair in apart) and find_sizes(roomy, self.samples[0], 40):
                return relation
        return None

    def read(self, text: int | str | None) -> Dim | None:
        """A stored dim in terms of the inputs. Any other name, such as `unk__7`, claims nothing."""
        if not isinstance(text, str):
            return text
        dim: Dim = d.symbol(text)
        if dim not in self.symbols and dim not in self.replaced:
            try:
                dim = d.parse(text)
            except Error:
                return None
        dim = d.substitute(dim, self.replaced)
        return dim if d.symbols_in(dim) <= set(self.symbols) else None

    def witness(self, claim: Dim | None, truth: Dim) -> Mapping[Symbol, int] | None:
        if claim is None or not d.symbols_in(truth) <= set(self.symbols):
            return None
        if self.facts.equal(claim, truth):
            return None
        differ = d.ne(claim, truth)
        for sizes in self.samples:
            if d.evaluate(differ, sizes):
                return sizes
        if not self.samples or next(self.searches, None) is None:
            return None
        return find_sizes([*self.required, differ], self.samples[0], budget=40)


def _equating(claim: Dim, truth: Dim) -> Cond:
    """`a == max(a, b)` reads better as `a >= b`."""
    if isinstance(truth, nodes.Max | nodes.Min) and claim in arguments(truth):
        compare = d.ge if isinstance(truth, nodes.Max) else d.le
        return d.all_of(compare(claim, other) for other in arguments(truth))
    return d.eq(claim, truth)


def _text(dtype: str, shape: Sequence[object] | None) -> str:
    dtype = "unknown" if dtype == UNKNOWN_DTYPE else dtype
    if shape is None:
        return f"{dtype}[...]"
    listed = ", ".join("?" if dim is None else str(dim) for dim in shape)
    return f"{dtype}[{listed}]" if listed else dtype
