"""From scenes to batches: augmentation, features and targets."""
