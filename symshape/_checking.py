"""Given sizes, held against a model that stays symbolic, so that other sizes can be offered."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from symshape._options import Options, declared_types
from symshape.infer.analysis.audit import WrongAnnotation, audit
from symshape.infer.analysis.duties import Duty, duties
from symshape.infer.analysis.summary import computed, tensors_of
from symshape.infer.analysis.verdict import Objection, Verdict, judge
from symshape.ir import dims as d
from symshape.ir.dims import Dim, Symbol
from symshape.ir.errors import Notice, ShapeError
from symshape.ir.graph import Graph
from symshape.ir.requirements import Origin, Requirement
from symshape.ir.types import TensorType


class Generalized(NamedTuple):
    """A user's options with a symbol for each number. `declared` is what the inputs then ask."""

    options: Options
    sizes: dict[Symbol, int]
    declared: list[Duty]


def generalize(source: Graph, given: Options) -> Generalized:
    sizes = {symbol: dim for symbol, dim in given.dims.items() if isinstance(dim, int)}
    formulas = {symbol: dim for symbol, dim in given.dims.items() if symbol not in sizes}
    types, inputs, declared = declared_types(source), {}, []
    for name, type_ in given.inputs.items():
        before = getattr(types[name], "shape", None)
        origin, reason = Origin("", f"the input {name!r}"), f"it is declared {types[name]}"
        if before is not None and len(before) != type_.rank:
            declared.append(Duty(Requirement(False, origin, reason), False))
            before = None
        shape: list[Dim] = []
        for axis, new in enumerate(type_.dims):
            old = before and d.substitute(before[axis], formulas)
            if isinstance(new, int) and isinstance(old, Symbol):
                sizes.setdefault(old, new)
            if not isinstance(new, int):
                shape.append(new)
            elif old is not None and d.substitute(old, sizes) == new:
                shape.append(old)
            else:
                shape.append(own := d.symbol(f"{name}_axis{axis}"))
                sizes[own] = new
                if old is not None:
                    declared.append(
                        Duty(Requirement(d.eq(own, old), origin, reason), d.eq(own, old))
                    )
        if tuple(shape) != before:
            inputs[name] = TensorType(type_.dtype, tuple(shape))
    return Generalized(Options(formulas, inputs, given.assume), sizes, declared)


def check(source: Graph, given: Options, file: Path | None) -> Verdict:
    options, sizes, declared = generalize(source, given)
    named = {symbol.name: size for symbol, size in sizes.items()}
    try:
        graph = options.infer(source)
        verdict = judge(graph, [*duties(graph), *declared], sizes)
        unknown = [tensor for tensor in computed(tensors_of(graph)) if tensor.status != "exact"]
        if verdict.valid and unknown and any(sizes.values()):
            # Numbers settle some things that symbols leave open, such as a rank or a rounding.
            # A 0 stays a symbol, since `-1` in a Reshape cancels only those.
            numbers = {symbol: size for symbol, size in sizes.items() if size}
            with warnings.catch_warnings(action="ignore", category=Notice):
                settled = Options(numbers).infer(graph)
            again = judge(settled, duties(settled), sizes)
            verdict = replace(again, sizes=verdict.sizes)
            unknown = computed(tensors_of(settled))
    except ShapeError as error:
        return Verdict(False, named, Objection(str(error)))
    unchecked = sum(tensor.status == "unknown" for tensor in unknown)
    wrong = wrong_annotations(graph, options, file)
    return replace(verdict, unchecked=unchecked, wrong_annotations=wrong)


def wrong_annotations(
    graph: Graph, options: Options, file: Path | None
) -> tuple[WrongAnnotation, ...]:
    """A file's annotations say nothing about input shapes other than those that it declares."""
    if file is None or options.inputs:
        return ()
    from symshape.formats.onnx.annotate import stored_types

    return tuple(audit(graph, stored_types(file), options.dims))
