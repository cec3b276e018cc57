"""A model as a C library in a folder, which runs with no Python and no compiler."""
