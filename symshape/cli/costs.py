"""What `symshape cost` prints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from symshape._cost import Cost
from symshape.infer.analysis.shorthand import Shorthand
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.wording import section


def costed(cost: Cost, fit: str | None, memory: str | None) -> tuple[dict[str, Any], str]:
    """The JSON data and the text. With a dim to `fit`, the figures are those at its best size."""
    if fit is None or memory is None:
        return cost.to_dict(), "\n".join(_lines(cost)[1:])
    fit, memory = fit.strip(), memory.strip()
    size = cost.fit(fit, memory)
    if size is None:
        title = f"Every valid size of {fit} fits in {memory}"
    else:
        title = f"The largest valid size that fits in {memory}: {fit}={size}"
        cost = cost.at({fit: size})
    data = cost.to_dict() | {"fit": {"dim": fit, "size": size}}
    return data, "\n".join([title, *_lines(cost)])


def _lines(cost: Cost) -> list[str]:
    # Ops that only move data would bury the rest.
    ranked = sorted(cost.by_op.items(), key=lambda pair: -_weight(pair[1].flops))
    ops = {name: op for name, op in ranked if op.flops != 0 or op.parameter_bytes >= 1024}
    shorthand = Shorthand([cost.flops, cost.peak_bytes, *(op.flops for op in ops.values())])

    def figure(dim: Dim, scaled: Callable[[int], str]) -> str:
        return scaled(dim) if isinstance(dim, int) else shorthand.show(dim)

    def both(dim: Dim, scaled: Callable[[int], str]) -> str:
        exact = f" ({dim:,})" if isinstance(dim, int) and dim >= 1000 else ""
        return figure(dim, scaled) + exact

    totals = [
        ("FLOPs", both(cost.flops, _flops)),
        ("Parameters", both(cost.parameter_bytes, _bytes)),
        (
            "Peak memory",
            both(cost.peak_bytes, _bytes) + " bytes" * (not isinstance(cost.peak_bytes, int)),
        ),
    ]
    rows = [
        (name, f"{op.nodes:,}", _bytes(op.parameter_bytes), figure(op.flops, _flops))
        for name, op in ops.items()
    ]
    return [
        *section("Total", totals),
        *section("By op", [("op", "nodes", "parameters", "FLOPs"), *rows] if rows else []),
        *section("Where", ((" = ".join(pair),) for pair in shorthand.definitions)),
        *section("Notes", ((note,) for note in cost.notes)),
    ]


def _weight(flops: Dim) -> int:
    """The figure at middling sizes, by which formulas are ranked."""
    return d.evaluate(flops, dict.fromkeys(d.symbols_in(flops), 128))


def _scaled(number: int, base: int, units: list[str]) -> str:
    power = max(p for p in range(len(units)) if p == 0 or number >= base**p)
    amount = f"{number / base**power:.1f}" if power else str(number)
    return f"{amount} {units[power]}".rstrip()


def _flops(number: int) -> str:
    return _scaled(number, 1000, ["", "k", "M", "G", "T", "P"])


def _bytes(number: int) -> str:
    return _scaled(number, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
