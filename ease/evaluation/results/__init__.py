"""Scoring results that are already in files, whichever tool wrote them. Needs no torch."""
