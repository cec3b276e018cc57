"""Loading the op families of a layer, so that adding a family means adding its files only."""

from __future__ import annotations

import importlib
import pkgutil
import sys


def import_families(package: str) -> None:
    for module in pkgutil.iter_modules(sys.modules[package].__path__):
        importlib.import_module(f"{package}.{module.name}")
