"""Simulated scans of towns, open country and forest, with their ground truth."""

from ease.simulate.aerial.site import BACKGROUND_KINDS, CLASSES
from ease.simulate.aerial.tiles import simulate

__all__ = ["BACKGROUND_KINDS", "CLASSES", "simulate"]
