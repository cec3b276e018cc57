"""Building graphs in Python, and their gradients."""
