"""The CUDA back end: kernels scheduled for a grid, under a plan in Python."""
