"""Scheduled statements: loops, tiles and threads, as a tree that C and CUDA both render."""
