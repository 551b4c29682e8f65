"""Simulated scans of furnished rooms."""

from ease.simulate.indoor.catalogue import load_catalogue
from ease.simulate.indoor.gazebo import catalogue_with, model_files
from ease.simulate.indoor.labels import BACKGROUND_KINDS, CLASSES
from ease.simulate.indoor.simulation import simulate

__all__ = [
    "BACKGROUND_KINDS",
    "CLASSES",
    "catalogue_with",
    "load_catalogue",
    "model_files",
    "simulate",
]
