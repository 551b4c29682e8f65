"""CLIP vectors of class names."""
