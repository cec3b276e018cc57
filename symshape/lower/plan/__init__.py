"""The plan: the host program as an IR, which every back end runs."""
