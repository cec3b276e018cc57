"""Running a folder that `build` wrote. Nothing here may import sympy or onnx, which are slow."""
