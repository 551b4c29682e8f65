"""Segmenting clouds and files of any size: windows, tiles and stitching."""
