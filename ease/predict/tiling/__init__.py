"""Clouds of any size as overlapping windows, in memory or on disk."""
