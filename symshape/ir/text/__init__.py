"""The text form of a graph, `.ssir`. docs/formats.md has its grammar."""

from symshape.ir.text.parser import parse_graph
from symshape.ir.text.printer import print_graph

__all__ = ["parse_graph", "print_graph"]
