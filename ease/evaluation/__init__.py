"""Scoring a model on a dataset: figures, reports and submissions."""
