"""Connected components of a graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def graph_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Each of `count` nodes' component, numbered from 0, given the links [pairs, 2]."""
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return connected_components(links, directed=False)[1]
