"""The C emitter of the `native` back end."""
