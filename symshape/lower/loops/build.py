"""From a fused node to kernels of the loop IR."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

from symshape.infer.facts import Facts
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.graph import Node, Value
from symshape.lower.loops import indices
from symshape.lower.loops.arrange import arrange
from symshape.lower.loops.elements import REDUCERS, Elements, gathered_index, operands, permutation
from symshape.lower.loops.indices import Index, Variable, flatten, unflatten, variable
from symshape.lower.loops.ir import Buffer, Contraction, Expr, Kernel, Nest, Product, expression

COMBINERS = {"none": None, "add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}


@dataclass(frozen=True)
class Launch:
    """Kernels to run one after another, and the value that each of their buffers holds."""

    kernels: tuple[Kernel, ...]
    buffers: dict[Buffer, Value]


def build_launch(fused: Node, facts: Facts, weights: Container[Value] = ()) -> Launch:
    """`weights` are the results of Constant nodes, which a product may ask to have packed."""
    return _Lowering(fused, facts, weights).launch()


def _loops(index: Index) -> tuple[Variable, ...]:
    return tuple(counter for counter in index if isinstance(counter, Variable))


class _Lowering:
    def __init__(self, fused: Node, facts: Facts, weights: Container[Value]) -> None:
        self.weights = weights
        self.fused, self.body, self.facts = fused, fused.bodies["body"], facts
        self.buffers: dict[tuple[Value, bool, bool], Buffer] = {}
        self.e = Elements(self.body.producers(), facts, self.buffer)

    def buffer(self, value: Value, packed: bool = False, transposed: bool = False) -> Buffer:
        new = Buffer(
            len(self.buffers), value.dtype, value in self.fused.outputs, packed, transposed
        )
        return self.buffers.setdefault((value, packed, transposed), new)

    def launch(self) -> Launch:
        kind = self.fused.attrs["kind"]
        build = {"loops": self.loops, "scatter": self.scatter}.get(kind, self.contraction)
        kernels = tuple(arrange(k, self.facts) if isinstance(k, Nest) else k for k in build())
        return Launch(kernels, {buffer: value for (value, _, _), buffer in self.buffers.items()})

    def store(self, result: Value, offset: Dim, element: Expr, combine: str | None = None) -> Expr:
        return self.e.make("store", result.dtype, (self.buffer(result), combine), [element], offset)

    def loops(self) -> Sequence[Kernel]:
        shape = self.fused.output.dims
        # A reduction is computed once a row only if the loops have the rows' shape.
        for node in self.body.nodes:
            if node.op in REDUCERS and self.facts.equal(
                d.prod(shape), operands(node)[0].tensor.size
            ):
                shape = operands(node)[0].dims
        index = indices.counters(shape)
        stores = (
            self.store(
                result,
                flatten(index, shape),
                self.e.at(value, indices.reindex(self.facts, index, shape, value.dims)),
            )
            for value, result in zip(self.body.outputs, self.fused.outputs, strict=True)
        )
        return [Nest(_loops(index), tuple(stores))]

    def scatter(self) -> Sequence[Kernel]:
        node, result = self.body.nodes[-1], self.fused.output
        x, positions, updates = operands(node)
        everywhere, index = indices.counters(x.dims), indices.counters(updates.dims)
        copy = self.store(result, flatten(everywhere, x.dims), self.e.at(x, everywhere))
        # The kernel runs only if the result has elements, so no axis is empty.
        place, _ = gathered_index(self.e, node, index, ())
        combine = COMBINERS[node.attrs["reduction"]]
        write = self.store(result, flatten(place, x.dims), self.e.at(updates, index), combine)
        serial = (
            index[: len(positions.dims) - 1]
            if node.op == "ScatterND"
            else (index[node.attrs["axis"]],)
        )
        return [
            Nest(_loops(everywhere), (copy,)),
            Nest(_loops(index), (write,), frozenset(_loops(serial))),
        ]

    def contraction(self) -> Sequence[Kernel]:
        matmuls = [node for node in self.body.nodes if node.op == "MatMul"]
        last = matmuls[-1]
        (a, b), (*leading, rows, _) = operands(last), last.output.dims
        alone = len(matmuls) == 1
        if alone and a in self.weights and b not in self.weights:
            return [self.transposed_contraction(last)]
        # One right-hand matrix for the whole batch makes the batch more rows.
        shared = alone and d.prod(b.dims[:-2]) == 1
        batch = variable(1 if shared else d.prod(leading), "batch")
        row = variable(d.prod([*leading, rows]) if shared else rows, "row")
        products = []
        for number, node in enumerate(matmuls):
            shape = node.output.dims
            if shared:
                outer = unflatten(self.facts, row, shape[:-1])
            else:
                outer = (*unflatten(self.facts, batch, shape[:-2]), row)
            products.append(self.product(node, number, outer, row))
        store = self.finish(last, (*outer, products[-1].column))
        return [Contraction(batch, row, tuple(products), store)]

    def transposed_contraction(self, node: Node) -> Contraction:
        """Weights on the left, as in a convolution, change sides: only the right side is packed."""
        (a, b), (*leading, columns, rows) = operands(node), node.output.dims
        batch, row = variable(d.prod(leading), "batch"), variable(rows, "row")
        depth, column = variable(a.dims[-1], "depth"), variable(columns, "column")
        outer = unflatten(self.facts, batch, leading)
        weights, other = (self.e.broadcast_index(x.dims[:-2], leading, outer) for x in (a, b))
        matrix = self.packed(a, weights, transposed=True)
        product = Product(self.e.at(b, (*other, depth, row)), matrix, depth, column)
        self.e.given[node.output] = lambda _: self.e.make("product", a.dtype, 0, (), row, column)
        return Contraction(batch, row, (product,), self.finish(node, (*outer, column, row)))

    def product(self, node: Node, number: int, outer: Index, row: Variable) -> Product:
        (a, b), shape = operands(node), node.output.dims
        # The second product sums over the first one's columns, with the variable that rows use.
        depth = variable(a.dims[-1], "0" if number else "depth")
        column = variable(shape[-1], f"column {number}")
        left, right = (self.e.broadcast_index(x.dims[:-2], shape[:-2], outer[:-1]) for x in (a, b))
        matrix = (
            self.packed(b, right) if b in self.weights else self.e.at(b, (*right, depth, column))
        )
        product = Product(self.e.at(a, (*left, outer[-1], depth)), matrix, depth, column)
        ends = node is [n for n in self.body.nodes if n.op == "MatMul"][-1]
        self.e.given[node.output] = lambda at: self.e.make(
            "product", a.dtype, number, (), row, column if ends else at[-1]
        )
        return product

    def packed(self, weight: Value, index: Index, transposed: bool = False) -> Expr:
        buffer = self.buffer(weight, packed=True, transposed=transposed)
        return expression("load", weight.dtype, buffer, (), (flatten(index, weight.dims[:-2]),))

    def finish(self, product: Node, index: Index) -> Expr:
        index, value = self.index_of_result(product.output, index), self.body.outputs[0]
        return self.store(self.fused.output, flatten(index, value.dims), self.e.at(value, index))

    def index_of_result(self, product: Value, index: Index) -> Index:
        """Where an element of the last product ends up, after the reshapes and transposes."""
        places = {product: index}
        for node in self.body.nodes:
            x = next((value for value in operands(node) if value in places), None)
            if x is not None and node.op == "Transpose":
                places[node.output] = tuple(places[x][axis] for axis in permutation(node))
            elif x is not None:
                places[node.output] = indices.reindex(
                    self.facts, places[x], x.dims, node.output.dims
                )
        return places[self.body.outputs[0]]
