"""The loop IR: what a fused kernel computes, before a back end decides how to run it."""
