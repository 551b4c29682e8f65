"""From a user's cloud to its segmentation."""
