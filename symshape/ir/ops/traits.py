"""What kind of op an op is. Passes ask for a trait, and not for a name."""

from __future__ import annotations

from enum import Flag, auto


class Trait(Flag):
    NONE = 0
    ELEMENTWISE = auto()  # each result element depends on the same, broadcast, position
    VIEW = auto()  # each result element is one of the first operand's, found by index arithmetic
    KEEPS_ORDER = auto()  # a view that changes the shape alone
    BROADCAST = auto()  # a view that repeats its operand as elementwise ops do
    OVERLAPPING = auto()  # a view that shows an element more than once, and is no broadcast
    GENERATOR = auto()  # the elements follow from attributes and sizes: it reads no tensor's
    REDUCTION = auto()  # it combines the first operand's elements along the axes in the second
    CONTRACTION = auto()  # it sums products of two operands
    GATHER = auto()  # it reads the first operand at the positions in the second
    SCATTER = auto()  # it writes the third operand into the first, at the positions in the second
    INDEX_ROWS = auto()  # the last axis of the positions holds an index for several axes
    CONTROL_FLOW = auto()  # it decides whether, or how often, its bodies run
    KERNEL = auto()  # its body is plain work that is compiled as one unit
    AS_STORED = auto()  # it copies or converts elements, so it takes narrow ones without widening
    RANDOM = auto()  # two runs may differ, so it is neither folded nor merged
