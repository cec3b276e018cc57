"""Choosing a nest's loops: split them where an index divides, and merge them where none cares."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from symshape.lower.loops import indices
from symshape.lower.loops.expressions import Rewrite, reductions_in, walk
from symshape.lower.loops.indices import Local, Variable, locals_in, variable
from symshape.lower.loops.kernels import Nest
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import atoms
from symshape.symbolic.facts import Facts

_MOST_SPLITS = 8


def arrange(nest: Nest, facts: Facts) -> Nest:
    for _ in range(_MOST_SPLITS):
        if (split := next(_splits(nest), None)) is None:
            break
        whole, outer, inner = split
        value = d.add(d.mul(outer, inner.extent), inner)
        nest = _changed(nest, facts, {whole: value}, {whole: (outer, inner)})
    return _merged(nest, facts)


def _dims(nest: Nest) -> list[Dim]:
    return list(dict.fromkeys(dim for expr in walk(nest.stores) for dim in expr.dims))


def _changed(
    nest: Nest,
    facts: Facts,
    values: Mapping[Local, Dim],
    loops: Mapping[Variable, tuple[Variable, ...]],
) -> Nest:
    def new_loops(old: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(new for counter in old for new in loops.get(counter, (counter,)))

    rewrite = Rewrite(lambda dim: indices.replace(facts, dim, values), new_loops)
    serial = frozenset(new_loops(tuple(nest.serial)))
    return Nest(
        new_loops(nest.loops), tuple(store.rewritten(rewrite) for store in nest.stores), serial
    )


def _splits(nest: Nest) -> Iterator[tuple[Variable, Variable, Variable]]:
    """A loop, and the two that it should become so that a division goes away."""
    for atom in (atom for dim in _dims(nest) for atom in atoms(dim)):
        if not isinstance(atom, nodes.FloorDiv) or not (
            linear := indices.slopes(arguments(atom)[0])
        ):
            continue
        for counter, slope in linear[0].items():
            inner = d.divide_exactly(arguments(atom)[1], slope)
            if isinstance(counter, Variable) and inner is not None and d.ge(inner, 0) is True:
                outer = d.divide_exactly(counter.extent, inner)
                if outer is not None and 1 not in (outer, inner):
                    name = counter.name
                    yield counter, variable(outer, f"{name}/"), variable(inner, f"{name}%")


def _merged(nest: Nest, facts: Facts) -> Nest:
    binders = {nest.loops, *(expr.loops for expr in reductions_in(nest.stores))}
    dims = _dims(nest)

    def joined(outer: Variable, inner: Variable) -> bool:
        if (outer in nest.serial) != (inner in nest.serial):
            return False
        for loops in binders:
            if (outer in loops or inner in loops) and (outer, inner) not in itertools.pairwise(
                loops
            ):
                return False
        for dim in dims:
            if outer in locals_in(dim) or inner in locals_in(dim):
                step = indices.stride(dim, inner)
                if step is None or indices.stride(dim, outer) != d.mul(step, inner.extent):
                    return False
        return True

    values: dict[Local, Dim] = {}
    loops: dict[Variable, tuple[Variable, ...]] = {}
    for binder in filter(None, binders):
        runs = [[binder[0]]]
        for outer, inner in itertools.pairwise(binder):
            if joined(outer, inner):
                runs[-1].append(inner)
            else:
                runs.append([inner])
        for *leading, last in (run for run in runs if len(run) > 1):
            whole = variable(d.prod(c.extent for c in (*leading, last)), f"{last.name}*")
            values |= {**dict.fromkeys(leading, 0), last: whole}
            loops |= {**dict.fromkeys(leading, ()), last: (whole,)}
    return _changed(nest, facts, values, loops) if values else nest
