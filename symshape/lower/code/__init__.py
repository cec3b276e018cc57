"""The expressions of generated code: their tree, their text, and those of dims and scalar ops."""
