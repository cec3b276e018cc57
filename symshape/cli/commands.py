"""The commands. Each imports what it needs as it runs, so that `--help` is quick."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from symshape.cli import terminal
from symshape.cli.flags import Assume, Dims, Inputs, Json, Model, output, sizes

app = typer.Typer()


@app.callback()
def root() -> None:
    """symshape"""


@app.command()
def infer(
    model: Model,
    target: Annotated[Path | None, output("OUT.onnx", "Write")] = None,
    dim: Dims = None,
    input_: Inputs = None,
    assume: Assume = None,
    as_json: Json = False,
) -> None:
    import symshape as ss
    from symshape._analysis import analyze
    from symshape.formats.onnx.annotate import annotate
    from symshape.ir.dims import show

    typed = analyze(ss.load(model), **sizes(dim, input_, assume))._graph
    if target:
        annotate(model, typed, target)
    for value in (*typed.inputs, *typed.outputs):
        terminal.print_text(f"{value.name}: {value.type}")
    for requirement in typed.requirements:
        terminal.print_text(f"requires {show(requirement.condition)} {requirement.origin}")


@app.command()
def lower(
    model: Model,
    passes: str | None = None,
    emit: str = "ir",
    dim: Dims = None,
    input_: Inputs = None,
    assume: Assume = None,
) -> None:
    import symshape as ss
    from symshape._options import inferred
    from symshape.lower import backends

    typed = inferred(ss.load(model), **sizes(dim, input_, assume))
    names = None if passes is None else list(filter(None, passes.split(",")))
    if emit == "ir":
        from symshape.ir.text import print_graph

        terminal.write(print_graph(backends.lowered(typed, names)))
    else:
        terminal.write(backends.emit(typed, names, emit))


@app.command()
def prune(
    model: Model,
    target: Annotated[Path, output("OUT.onnx", "Write")],
    dim: Dims = None,
    input_: Inputs = None,
    assume: Assume = None,
) -> None:
    import symshape as ss
    from symshape._files import save
    from symshape._prune import prune

    save(prune(ss.load(model), **sizes(dim, input_, assume)), target)
