"""The IoU of each class, over points."""

import numpy as np


def class_overlaps(label: np.ndarray, predicted: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """int [3, classes]: each class's true points, those of them found, and those found wrongly.

    `allowed` is bool [labels, classes + 1], and `predicted` is -1 for that last column. A label
    that allows several classes counts only against predictions outside them.
    """
    labels, outputs = allowed.shape
    pairs = label.astype(np.int64) % labels * outputs + predicted % outputs
    counts = np.bincount(pairs, minlength=allowed.size).reshape(allowed.shape)
    exact = allowed & (allowed.sum(axis=1, keepdims=True) == 1)
    true = counts.sum(axis=1) @ exact
    return np.stack([true, (counts * exact).sum(axis=0), (counts * ~allowed).sum(axis=0)])[:, :-1]


def class_ious(overlaps: np.ndarray) -> list[float | None]:
    """In percent, from the sum of some `class_overlaps`. None for a class with no true points."""
    return [
        100 * right / (true + wrong) if true else None for true, right, wrong in overlaps.T.tolist()
    ]
