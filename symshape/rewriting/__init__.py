"""Rewriting typed graphs: the rewriter, decompositions and gradient rules."""
