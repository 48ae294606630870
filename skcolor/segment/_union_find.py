"""A disjoint-set forest, stored as an array of parent indices with `parents[node] <= node`."""

import numpy as np

from skcolor._numba import compiled, inlined


@inlined
def _find_root(parents: np.ndarray, node: int) -> int:
    """Return the root of `node`, and apply path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@inlined
def union_sets(parents: np.ndarray, node_a: int, node_b: int) -> None:
    """Merge the sets of `node_a` and `node_b` under the root that has the lower index."""
    root_a = _find_root(parents, np.int64(node_a))
    root_b = _find_root(parents, np.int64(node_b))
    parents[node_a] = parents[node_b] = parents[max(root_a, root_b)] = min(root_a, root_b)


@compiled
def compress_paths(parents: np.ndarray) -> None:
    """Set each node's parent to its root. One pass suffices, as a parent precedes its children."""
    for node in range(len(parents)):
        parents[node] = parents[np.uint32(parents[node])]


@compiled
def label_sets(parents: np.ndarray) -> None:
    """Overwrite `parents` with consecutive set labels, in order of first occurrence."""
    set_count = 0
    for node in range(len(parents)):
        is_root = parents[node] == node
        parents[node] = set_count if is_root else parents[np.uint32(parents[node])]
        set_count += is_root
