"""Bounds on what one model may ask of us, each far above what real models need."""

NODES = 500_000  # after local functions are inlined; analysing so many takes about 1 GiB
NESTING = 32  # bodies inside bodies, and functions that call functions
BODY_PASSES = 256  # over one body, while the loops around it settle
RANK = 64  # NumPy's own limit
OUTPUTS = 100_000  # results of one node
FORMULA_SIZE = 2_000  # symbols, numbers and operators in one dim
STATED_FORMULA_SIZE = 160  # a node's result with a longer dim gets a name for it
FORMULA_DEPTH = 48  # functions inside functions in one dim
FORMULA_TEXT = 20_000  # characters
INTEGER_BITS = 256  # of a number in a dim
TRACKED_ELEMENTS = 128  # tensors up to this size carry symbolic contents
FOLDED_BYTES = 1 << 20  # folding may grow the constants of a node by this much
