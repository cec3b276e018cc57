"""Writing a built model's folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from symshape.base.errors import Error
from symshape.formats.atomic import replacing_folder
from symshape.formats.onnx.tensors import DTYPE_CODES
from symshape.ir.graph import Graph
from symshape.lower.plan.state import state_pairs
from symshape.runtime.built.manifest import MANIFEST, Manifest, Tensor, read_manifest
from symshape.shipping.cpus import default_cpus, named_cpus
from symshape.shipping.description import description
from symshape.shipping.example import example_data, example_program, make_example
from symshape.shipping.header import header
from symshape.shipping.model import Model, Port, check_name
from symshape.shipping.sources import SourceTree
from symshape.shipping.toolchain import Toolchain
from symshape.shipping.weights import write_weights


def build_folder(
    graph: Graph, target: Path, name: str, cpu: Iterable[str] | str | None, state: object
) -> Manifest:
    """The graph is typed. The folder gets all of the new build, or stays as it was."""
    check_name(name)
    replaced, toolchain = _earlier_build(target), Toolchain()
    chosen = [] if cpu is None else named_cpus(toolchain.architecture, cpu)
    model = Model(graph, name, {} if state is None else state_pairs(graph, state))
    sources, example = model.host.sources, make_example(model)
    cpus = chosen or default_cpus(toolchain.architecture, sources.support)
    with replacing_folder(target) as folder:
        files = {f"{name}.h": header(model), "example.c": example_program(model, example)}
        weights = write_weights(folder / f"{name}.weights", model.host, files[f"{name}.h"])
        tree = SourceTree(name, sources, description(model, weights, cpus), cpus)
        manifest = Manifest(
            name=name,
            build_id=weights.build_id,
            architecture=toolchain.architecture,
            cpus=[each.name for each in cpus],
            max_rank=model.max_rank,
            inputs=list(map(_listed, model.inputs)),
            outputs=list(map(_listed, model.outputs)),
            kernels=[(kernel.op, kernel.node) for kernel in model.plan.info.kernels],
            example=example_data(model, example),
        )
        files |= tree.files
        files |= {"Makefile": toolchain.makefile(name, tree.units, cpus), MANIFEST: manifest.text()}
        (folder / "src").mkdir()
        for path, text in files.items():
            (folder / path).write_text(text, "utf-8")
        toolchain.build(folder, name, tree.units, cpus)
        _keep_other_files(target, folder, replaced)
    return manifest


def _listed(port: Port) -> Tensor:
    dtype = port.type.dtype
    return Tensor(port.name, str(port.type), dtype, DTYPE_CODES[dtype], port.type.rank, port.state)


def _earlier_build(target: Path) -> set[str]:
    """The names of its files. A folder that holds something else is not ours to replace."""
    if not os.path.exists(target):
        return set()
    if os.path.isdir(target) and os.access(target, os.R_OK) and not os.listdir(target):
        return set()
    if not os.path.exists(target / MANIFEST):
        raise Error(f"cannot write {target}: it is neither an empty folder nor an earlier build")
    earlier = read_manifest(target)
    return {earlier.library, earlier.weights, f"{earlier.name}.h", "example"}


def _keep_other_files(old: Path, new: Path, replaced: set[str]) -> None:
    """What the user has put beside an earlier build, such as their own program."""
    ours = replaced | set(os.listdir(new))
    for entry in old.iterdir() if replaced and not new.parent.samefile(old) else ():
        if entry.name in ours:
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, new / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, new / entry.name, follow_symlinks=False)
