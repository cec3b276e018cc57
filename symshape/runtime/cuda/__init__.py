"""Running emitted CUDA C through CuPy, which is imported only when a program needs it."""
