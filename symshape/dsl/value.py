"""The value that array code computes with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

from symshape.dsl.arguments import DType, ShapeLike, as_shape
from symshape.dsl.calls import Handle
from symshape.dsl.functions import arithmetic, create, index, layout, linalg, logic
from symshape.dsl.operands import Operand
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.errors import Error, ShapeError
from symshape.ir.types import Shape, TensorType

Operator: TypeAlias = Callable[["Value", Operand], "Value"]


def _reflected(function: Callable[[Operand, Operand], Value]) -> Operator:
    return lambda self, other: function(other, self)


class _Shape(tuple[Dim, ...]):
    """Compares in our normal form, since sympy's own `n // 2` is another expression than ours."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, tuple) and tuple(self) == as_shape(other)
        except Error:
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"({', '.join(map(d.show, self))}{',' if len(self) == 1 else ''})"


class Value(Handle):
    """A tensor of a graph: a dtype and a symbolic shape, with NumPy's operators and indexing."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `array + value` comes here

    @property
    def dtype(self) -> str:
        """The name of the dtype, such as "float32"."""
        return self._ir.dtype

    @property
    def shape(self) -> Shape:
        """Integers and formulas, simplified by all that the graph requires so far."""
        type_ = self._draft.type_of(self._ir)
        if not isinstance(type_, TensorType) or type_.shape is None:
            raise ShapeError(f"{self!r} is not a tensor of known rank")
        return _Shape(type_.shape)

    @property
    def ndim(self) -> int:
        """The rank."""
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return d.prod(self.shape)

    @property
    def T(self) -> Value:
        """The axes reversed."""
        return layout.permute_dims(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Value:
        """The last two axes swapped."""
        return layout.matrix_transpose(self)

    def astype(self, dtype: DType) -> Value:
        """The value in another dtype."""
        return create.astype(self, dtype)

    def reshape(self, *shape: ShapeLike) -> Value:
        """The value in another shape, given as one sequence or as separate sizes."""
        return layout.reshape(self, shape[0] if len(shape) == 1 else shape)

    __add__, __radd__ = arithmetic.add, _reflected(arithmetic.add)
    __sub__, __rsub__ = arithmetic.subtract, _reflected(arithmetic.subtract)
    __mul__, __rmul__ = arithmetic.multiply, _reflected(arithmetic.multiply)
    __truediv__, __rtruediv__ = arithmetic.divide, _reflected(arithmetic.divide)
    __floordiv__, __rfloordiv__ = arithmetic.floor_divide, _reflected(arithmetic.floor_divide)
    __mod__, __rmod__ = arithmetic.remainder, _reflected(arithmetic.remainder)
    __pow__, __rpow__ = arithmetic.pow, _reflected(arithmetic.pow)
    __matmul__, __rmatmul__ = linalg.matmul, _reflected(linalg.matmul)
    __and__, __rand__ = logic.bitwise_and, _reflected(logic.bitwise_and)
    __or__, __ror__ = logic.bitwise_or, _reflected(logic.bitwise_or)
    __xor__, __rxor__ = logic.bitwise_xor, _reflected(logic.bitwise_xor)
    __lshift__, __rlshift__ = logic.bitwise_left_shift, _reflected(logic.bitwise_left_shift)
    __rshift__, __rrshift__ = logic.bitwise_right_shift, _reflected(logic.bitwise_right_shift)
    __neg__, __pos__, __abs__ = arithmetic.negative, arithmetic.positive, arithmetic.abs
    __invert__ = logic.bitwise_invert
    __lt__, __le__ = logic.less, logic.less_equal
    __gt__, __ge__ = logic.greater, logic.greater_equal
    __eq__, __ne__ = logic.equal, logic.not_equal  # type: ignore[assignment]
    __hash__ = Handle.__hash__
    __getitem__ = index.index

    def __iter__(self) -> Iterator[Value]:
        return iter(layout.unstack(self))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise Error("a value cannot be changed in place: use where() or scatter_add()")

    def __bool__(self) -> NoReturn:
        raise Error(f"{self!r} has no elements until its graph runs: choose with where()")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise Error(f"{self!r} has no elements until its graph runs: use symshape's functions")

    def __repr__(self) -> str:
        return f"<Value {self._ir.name}: {self._draft.type_of(self._ir)}>"
