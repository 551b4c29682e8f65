"""Points that lie far from the rest of their cloud, such as a missed return written as zero."""

import numpy as np

from ease.geometry.summary import summarise_cloud


def among_the_rest(xyz: np.ndarray) -> np.ndarray:
    """Per point: it is finite, and no gap longer than the cloud's middle parts it from there.

    Gaps decide, not distances, because a ground scanner's real points thin out far past the middle.
    """
    summary = summarise_cloud(xyz)
    widest_gap = summary.size.max() or np.inf
    kept = np.isfinite(xyz).all(axis=1)
    for values, low, high in zip(xyz.T, summary.low, summary.high, strict=True):
        for beyond in (low - values, values - high):
            steps = np.sort(np.append(beyond[kept & (beyond > 0)], 0))
            for gap in np.flatnonzero(np.diff(steps) > widest_gap)[:1]:
                kept &= beyond <= steps[gap]
    return kept
