"""Training MaskGXT: data, loss, optimisers and the run."""
