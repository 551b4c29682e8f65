"""Training: runs, batches, losses and the optimiser."""
