import numpy as np


def agreement(first, second):
    """Each of the first's objects' best IoU with one of the second's, weighted by its points."""
    own = [first == index for index in range(first.max() + 1)]
    other = [second == index for index in range(second.max() + 1)]
    best = [max((a & b).sum() / (a | b).sum() for b in other) for a in own]
    return np.average(best, weights=[mask.sum() for mask in own])
