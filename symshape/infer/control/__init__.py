"""What the rules of control flow share: inferring bodies, and merging their types."""
