"""Find objects in point clouds."""
