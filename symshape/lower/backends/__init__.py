"""The back ends, each behind one protocol."""
