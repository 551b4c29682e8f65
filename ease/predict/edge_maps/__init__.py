"""The edges of one file, written into a copy of it or drawn."""
