"""A saved Paddle program as a graph. Each op is typed as it is added, for the next to rely on."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from symshape.base.errors import Error, Notice
from symshape.formats.paddle.op_writer import OpInput, OpWriter, ProgramBuilder, Translation
from symshape.formats.paddle.ops import TRANSLATIONS
from symshape.formats.paddle.ops.reshape import MOST_FOLLOWED
from symshape.formats.paddle.program import PARAMETER, Operation, Stated, read_program
from symshape.formats.paddle.weights import read_weights
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Graph, Value
from symshape.ir.requirements import Origin
from symshape.ir.types import TensorType, UnknownShapeError

# What operands or attributes of the wrong kind or number lead to, in any translation.
_MISFITS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, AssertionError)


def import_program(path: Path) -> Graph:
    operations = read_program(path)
    try:
        importer = _Importer(path, operations, follows_empty_reshapes=False)
        graph = importer.graph()
        if not 0 < importer.builder.doubtful_reshapes <= MOST_FOLLOWED:
            return graph
        with warnings.catch_warnings(action="ignore", category=Notice):
            return _Importer(path, operations, follows_empty_reshapes=True).graph()
    except Error as error:
        raise type(error)(f"{path}: {error}") from None


class _Importer:
    def __init__(
        self, path: Path, operations: Sequence[Operation], follows_empty_reshapes: bool
    ) -> None:
        self.operations = operations
        self.builder = ProgramBuilder(path.stem, follows_empty_reshapes)
        self.values: dict[int, OpInput | None] = {0: None}
        self.read = {number for op in operations for number in op.operands}
        self.fetched: list[tuple[int, str, Value]] = []
        stated = {op.attrs["name"]: op.results[0] for op in operations if op.kind == PARAMETER}
        self.weights = read_weights(path, stated)

    def graph(self) -> Graph:
        for op in self.operations:
            scope = op.attrs.get("struct_name", "")
            number = f"_{op.results[0].id}" if op.results else ""
            origin = Origin(f"{scope}{op.kind.removeprefix('0.').rstrip('_')}{number}", op.kind)
            try:
                self.add(op, origin)
            except UnknownShapeError:
                raise Error(f"{origin} needs the rank of an operand, which is unknown") from None
            except _MISFITS as error:
                raise Error(f"{origin}: its operands or attributes do not fit it") from error
        if not self.fetched:
            raise Error("the program has no outputs")
        graph = self.builder.graph
        for _, name, value in sorted(self.fetched, key=lambda entry: entry[0]):
            if name in graph.output_names:
                raise Error(f"the output {name!r} is defined twice")
            self.builder.output(value, name)
        read = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
        graph.nodes = [n for n in graph.nodes if n.op != "Constant" or n.output in read]
        # Inference finds the others again, for the sizes that the user gives.
        graph.requirements = [r for r in graph.requirements if r.reason in self.builder.reasons]
        return graph

    def add(self, op: Operation, origin: Origin) -> None:
        for number in op.operands:
            if number not in self.values:
                raise Error(f"{origin} reads the value {number}, which nothing before it defines")
        operands = [self.values[number] for number in op.operands]
        if op.kind == "fetch":
            (value,) = operands
            assert isinstance(value, Value)
            self.fetched.append((int(op.attrs["col"]), str(op.attrs["name"]), value))
            return
        wanted = max((i + 1 for i, r in enumerate(op.results) if r.id in self.read), default=1)
        step = OpWriter(self.builder, origin, op.kind.rstrip("_"), op.results, wanted)
        results = self.translate(step, op, operands)
        if len(results) < wanted:
            step.refuse(f"reading its result number {len(results)}")
        for index, (stated, result) in enumerate(zip(step.stated, results, strict=False)):
            if stated.id in self.values:
                raise Error(f"the value {stated.id} is defined twice")
            self.values[stated.id] = result
            if isinstance(result, Value):
                if stated.dtype not in (result.dtype, UNKNOWN_DTYPE):
                    step.refuse(f"a result of dtype {stated.dtype}")
                result.name = result.name or origin.name + f"_{index}" * bool(index)
        if op.kind.endswith("_") and op.kind != "batch_norm_" and op.operands[0]:
            self.values[op.operands[0]] = results[0]  # it has worked in place

    def translate(
        self, step: OpWriter, op: Operation, operands: Sequence[OpInput | None]
    ) -> Sequence[OpInput]:
        if op.kind == "data":
            return [self.input(str(op.attrs["name"]), op.results[0])]
        if op.kind == PARAMETER:
            name = op.attrs["name"]
            attrs = {"value": self.weights[name]}
            return self.builder.add("Constant", (), attrs, Origin(name, op.kind), [name]).outputs
        if (translation := TRANSLATIONS.get(step.kind)) is None:
            return _opaque(step, operands)
        attrs = {key: op.attrs[key] for key in _attributes_of(translation) if key in op.attrs}
        results = translation(step, *operands, **attrs)
        return results if isinstance(results, tuple) else [results]

    def input(self, name: str, stated: Stated) -> Value:
        if any(value.name == name for value in self.builder.graph.inputs):
            raise Error(f"the input {name!r} is defined twice")
        if not name or stated.shape is None or stated.dtype == UNKNOWN_DTYPE:
            raise Error(f"the input {name!r} is not a named tensor of a known dtype")
        dims = (
            dim if dim >= 0 else self.builder.symbols.fresh(f"{name[-16:]}_{axis}")
            for axis, dim in enumerate(stated.shape)
        )
        return self.builder.input(name, TensorType(stated.dtype, tuple(dims)))


@cache
def _attributes_of(translation: Translation) -> list[str]:
    parameters = inspect.signature(translation).parameters.values()
    return [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]


def _opaque(step: OpWriter, operands: Sequence[OpInput | None]) -> list[Value]:
    """An op that we do not know cannot run. Analysis goes on from the types that Paddle stated."""
    inputs = [x for item in operands for x in (item if isinstance(item, list) else [item])]
    names = [""] * len(step.stated)
    node = step.builder.add(f"paddle.{step.kind}", inputs, {}, step.origin, names)
    results = []
    for result, (_, dtype, shape) in zip(node.outputs[: step.wanted], step.stated, strict=False):
        if shape is None or dtype == UNKNOWN_DTYPE:
            step.refuse("this op")
        sizes = [d if d >= 0 else step.Gather(step.Shape(result), [i]) for i, d in enumerate(shape)]
        results.append(step.Reshape(step.Cast(result, to=dtype), step.vector(sizes), allowzero=1))
    return results
