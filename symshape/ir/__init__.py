"""The IR: dim algebra, types, op definitions, graphs and their text form."""
