"""Model files: ONNX in and out, Paddle in."""
