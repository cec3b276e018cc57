"""Lowering: the passes, and the emitters of each back end."""
