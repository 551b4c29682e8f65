"""Segmented clouds as pages, pictures, map layers and tables."""
