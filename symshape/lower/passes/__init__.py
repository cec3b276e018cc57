"""Passes. Each takes a typed graph and gives a new one, with every origin and requirement kept."""
