"""What a compiled program needs when it runs: kernels, input checks and the native loader."""
