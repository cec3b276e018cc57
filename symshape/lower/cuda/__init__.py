"""The CUDA emitter of the loop IR."""
