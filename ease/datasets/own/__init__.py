"""Datasets made from the user's own labelled PLY and LAS/LAZ files."""
