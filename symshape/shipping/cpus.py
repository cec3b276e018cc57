"""The CPUs that a library's kernels can be built for. `support/cpus.c` tells which one is here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from symshape.base.errors import Error
from symshape.base.wording import listed


class Cpu(NamedTuple):
    name: str
    flags: tuple[str, ...] = ()
    macro: str = ""  # by default it is built only for a model whose routines ask for this
    by_default: bool = True


_AVX2 = ("-march=x86-64", "-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt")
_AVX512 = (*_AVX2, *(f"-mavx512{x}" for x in ("f", "bw", "dq", "vl")), "-mprefer-vector-width=512")
# The slowest first.
_CPUS = {
    "x86_64": (
        Cpu("baseline", ("-march=x86-64",)),
        Cpu("avx2", _AVX2),
        Cpu("avxvnni", (*_AVX2, "-mavxvnni"), by_default=False),  # gcc has it only from 11 on
        Cpu("avx512", _AVX512),
        Cpu("avx512vnni", (*_AVX512, "-mavx512vnni"), "__AVX512VNNI__"),
    ),
    "aarch64": (
        Cpu("baseline", ("-march=armv8-a",)),
        Cpu("dotprod", ("-march=armv8.2-a+dotprod",), "__ARM_FEATURE_DOTPROD"),
    ),
}
ARCHITECTURES = tuple(_CPUS)


def cpus_of(architecture: str) -> tuple[Cpu, ...]:
    """The first is the baseline, which every CPU of the architecture can run."""
    return _CPUS.get(architecture, (Cpu("baseline"),))


def named_cpus(architecture: str, given: Iterable[str] | str) -> list[Cpu]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    wanted = {part.strip().lower() for name in names for part in str(name).split(",")}
    known = cpus_of(architecture)
    if unknown := sorted(wanted - {cpu.name for cpu in known}):
        raise Error(
            f"there is no CPU {unknown[0]!r} for {architecture}, which the C compiler builds for; "
            f"choose from {listed([cpu.name for cpu in known])}"
        )
    return [cpu for cpu in known if cpu.name in wanted]


def default_cpus(architecture: str, routines: Iterable[str]) -> list[Cpu]:
    """`routines` are the hand-written C files that the model uses."""
    text = "".join(routines)
    return [cpu for cpu in cpus_of(architecture) if cpu.by_default and cpu.macro in text]
