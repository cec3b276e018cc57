"""How packed codes lie in memory, which shape rules and kernels both need."""

from __future__ import annotations

from typing import NamedTuple

# The elements and the bytes of one block, in each GGUF format.
GGUF_BLOCKS = {
    f"gguf:{name}": (elements, size)
    for elements, sizes in {
        32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
        | {"iq4_nl": 18, "mxfp4": 17},
        64: {"nvfp4": 36, "q2_0": 18},
        128: {"q1_0": 18},
        256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
        | {"iq1_s": 50, "iq1_m": 56, "iq2_xxs": 66, "iq2_xs": 74, "iq2_s": 82, "iq3_xxs": 98}
        | {"iq3_s": 110, "iq4_xs": 136, "tq1_0": 54, "tq2_0": 66},
    }.items()
    for name, size in sizes.items()
}


class Coding(NamedTuple):
    """Each `group` codes are the digits, in base `radix`, of a number that takes `width` bits."""

    radix: int
    group: int
    width: int


def coding_of(bits: int | None, radix: int | None, group_size: int | None) -> Coding:
    """The coding that the attributes of Pack and Unpack spell, or a ValueError."""
    if bits is not None and radix is None and group_size is None and 1 <= bits <= 8:
        return Coding(2**bits, 1, bits)
    if bits is not None or radix is None or group_size is None:
        raise ValueError("it takes either bits, from 1 to 8, or both radix and group_size")
    if not (2 <= radix <= 256 and 1 <= group_size < 63 and radix**group_size < 2**63):
        raise ValueError("the radix must be from 2 to 256, and a group must fit in int64")
    return Coding(radix, group_size, (radix**group_size - 1).bit_length())
