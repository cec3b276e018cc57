"""The hand-written files of a library. Their public names start with `model_`."""

from __future__ import annotations

import re
from importlib.resources import files
from string import Template


def support_file(file: str, name: str, /, **fields: object) -> str:
    """With the library's own prefix. What goes into a `$field` is left as it is."""
    text = files(__package__).joinpath("support", file).read_text("utf-8")
    prefixes = {"model_": f"{name}_", "MODEL_": f"{name.upper()}_"}
    renamed = re.sub(r"\b(model|MODEL)_", lambda found: prefixes[found[0]], text)
    return Template(renamed).substitute(fields, name=name)
