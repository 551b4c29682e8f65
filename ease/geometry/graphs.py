"""Connected components, by union-find. A node's `parent` is itself if it is its set's root."""

import numpy as np
from numba import njit


def graph_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Each of `count` nodes' component, numbered from 0, given the links [pairs, 2]."""
    return _components(count, np.ascontiguousarray(pairs, np.int32))


@njit(cache=True, nogil=True)
def _components(count: int, pairs: np.ndarray) -> np.ndarray:
    parent = np.arange(count, dtype=np.int32)
    for pair in range(len(pairs)):
        a, b = find_root(parent, pairs[pair, 0]), find_root(parent, pairs[pair, 1])
        parent[max(a, b)] = min(a, b)
    return numbered_sets(parent)


@njit(inline="always")
def find_root(parent: np.ndarray, node: int) -> int:
    """With path halving."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@njit(cache=True, nogil=True)
def numbered_sets(parent: np.ndarray) -> np.ndarray:
    """int32 [nodes]: each one's set, numbered from 0 in the order of the roots."""
    number, roots = np.empty(len(parent), np.int32), 0
    for node in range(len(parent)):
        number[node] = roots
        roots += parent[node] == node
    for node in range(len(parent)):
        number[node] = number[find_root(parent, parent[node])]
    return number
