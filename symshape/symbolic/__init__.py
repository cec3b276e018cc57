"""Dims, conditions, the prover and solving. It knows nothing of tensors."""
