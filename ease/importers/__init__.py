"""Published checkpoints, converted into our model file."""
