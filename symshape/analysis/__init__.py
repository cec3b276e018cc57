"""Answers about a typed graph: its valid sizes, where a dim comes from, what objects to a size."""
