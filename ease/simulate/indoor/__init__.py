"""Simulated scans of furnished rooms."""

from ease.simulate.indoor.catalogue import load_catalogue
from ease.simulate.indoor.labels import BACKGROUND_KINDS, CLASSES
from ease.simulate.indoor.simulation import simulate

__all__ = ["BACKGROUND_KINDS", "CLASSES", "load_catalogue", "simulate"]
