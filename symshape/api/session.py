"""`InferenceSession`, which stands in for onnxruntime's."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from symshape.analysis.defaults import default_types, freed
from symshape.api.files import Model, read_onnx
from symshape.base.errors import Error, Notice, ShapeError
from symshape.base.wording import unknown_name
from symshape.formats.onnx.importer import import_model
from symshape.formats.onnx.interface import ModelMetadata, NodeArg, interface_of
from symshape.infer import infer
from symshape.ir.dtypes import DType
from symshape.ir.graph import Graph
from symshape.ir.types import TensorType, Type
from symshape.lower.backends.registry import compile_graph
from symshape.runtime.program import Program
from symshape.symbolic import dims as d

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None


class InferenceSession:
    """onnxruntime's session, on a program that is compiled once.

    Of the session options, it follows `intra_op_num_threads`.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        source = read_onnx(path_or_bytes)
        self._interface, self._graph = interface_of(source[0]), import_model(*source)
        self._positions = {name: i for i, name in enumerate(self._graph.output_names)}
        self._defaults = {argument.name: argument for argument in self._interface.defaults}
        self._options = sess_options
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Choose the CPU, or a GPU where CUDA's provider comes first and CuPy is installed."""
        listed = [providers] if isinstance(providers, str) else providers or ()
        names = [name if isinstance(name, str) else name[0] for name in listed]
        usable = [name for name in names if name == _CPU or (name == _CUDA and find_spec("cupy"))]
        if absent := [name for name in names if name not in usable]:
            warnings.warn(f"these providers are not available: {absent}", Notice, stacklevel=2)
        self._providers = [_CUDA, _CPU] if usable[:1] == [_CUDA] else [_CPU]
        backend = "cuda" if _CUDA in self._providers else "auto"
        threads = getattr(self._options, "intra_op_num_threads", 0) or None
        graph = self._graph

        @cache
        def program(overridden: frozenset[str], independent: bool) -> Program:
            if not overridden and not independent:
                return compile_graph(graph, backend, threads, typed=False)
            return compile_graph(_variant(graph, overridden, independent), backend, threads)

        self._program = program
        program(frozenset(), False)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """These outputs, or all of them. A feed that needs another program compiles it, once."""
        if isinstance(output_names, str) or not isinstance(input_feed, Mapping):
            raise Error("run takes a list of output names or None, then a mapping of the inputs")
        for name in (name for name in output_names or () if name not in self._positions):
            raise unknown_name("output", str(name), self._positions)
        overridden = frozenset(self._defaults.keys() & input_feed.keys())
        try:
            results = self._program(overridden, False).run(input_feed)
        except ShapeError:
            if not _only_names_disagree(self._graph, input_feed):
                raise
            results = self._program(overridden, True).run(input_feed)
        return (
            [results[self._positions[name]] for name in output_names] if output_names else results
        )

    def get_inputs(self) -> list[NodeArg]:
        """Each has a `name`, a `type` and a `shape`, as the file declares them."""
        return list(self._interface.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """As the file declares them."""
        return list(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a feed may replace."""
        return list(self._interface.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        """The producer, the version, `custom_metadata_map` and so on."""
        return self._interface.metadata

    def get_providers(self) -> list[str]:
        """The providers in use."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """No provider has any."""
        return {name: {} for name in self._providers}

    def get_session_options(self) -> Any:
        """The options that the session was given."""
        return self._options

    def enable_fallback(self) -> None:
        """Does nothing: a session never changes its provider by itself."""

    disable_fallback = enable_fallback


def _only_names_disagree(graph: Graph, feed: Mapping[str, Any]) -> bool:
    """Whether the feed has the declared ranks and numbers, yet gives some name two sizes."""
    axes: list[tuple[d.Dim, int]] = []
    for value in (value for value in graph.inputs if value.name in feed):
        if value.shape is not None:
            if len(shape := np.shape(feed[value.name])) != len(value.shape):
                return False
            axes += zip(value.shape, shape, strict=True)
    sizes = {dim: size for dim, size in axes if isinstance(dim, d.Symbol)}
    wrong = [dim for dim, size in axes if d.substitute(dim, sizes) != size]
    return bool(wrong) and not any(isinstance(dim, int) for dim in wrong)


def _variant(graph: Graph, overridden: frozenset[str], independent: bool) -> Graph:
    """The typed graph with some weights as inputs, and maybe with a symbol for each named axis."""

    def own_symbols(name: str, dtype: DType, shape: Iterable[object]) -> Type:
        dims = (x if isinstance(x, int) else d.symbol(f"{name}[{i}]") for i, x in enumerate(shape))
        return TensorType(dtype, tuple(dims))

    types = {
        x.name: own_symbols(x.name, x.dtype, x.shape)
        for x in graph.inputs
        if independent and x.shape
    }
    types |= {name: type_ for name, type_ in default_types(graph).items() if name in overridden}
    return infer(freed(graph, overridden), inputs=types)
