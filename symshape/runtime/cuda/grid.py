"""Launch sizes. They depend on no property of the device, so sums round alike on every one."""

from __future__ import annotations

from typing import NamedTuple

BLOCK = 256  # threads
PACK = 4  # elements that a thread loads or stores at once
_WARP = 32
_MOST_BLOCKS = 1 << 16  # loops stride over the grid, so any number would do
_FILLING_BLOCKS = 1024  # about as many as a large GPU holds at once
_LEAST_TRIPS = 8  # for each thread, to be worth the launches that dividing an item takes


class Teams(NamedTuple):
    """The grid of a kernel with reductions: see `ss_team`."""

    blocks: int
    parts: int  # teams for each item
    size: int
    spread: int


def _ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def blocks_for(items: int, each: int = BLOCK) -> int:
    return min(_ceildiv(items, each), _MOST_BLOCKS)


def teams_for(items: int, length: int, across: bool) -> Teams:
    """Neighbouring threads read neighbouring memory: of several items if it runs `across` them."""
    spread = min(_WARP, _power_of_two(items)) if across else 1
    filling = _power_of_two(_ceildiv(_FILLING_BLOCKS * BLOCK, items))
    # Along a row a team is a warp at least, and a long row stays in cache for a second pass.
    wanted = filling if across else max(filling, _WARP, _power_of_two(length // 4))
    size = min(wanted, _power_of_two(length), BLOCK // spread)
    blocks = blocks_for(items, BLOCK // size)
    parts = min(_FILLING_BLOCKS // blocks, length // (size * _LEAST_TRIPS))
    return Teams(blocks, max(parts, 1), size, spread)
