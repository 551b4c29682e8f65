"""Reading and writing PLY and LAS/LAZ."""
