"""Fusion: deciding which nodes share a kernel."""
