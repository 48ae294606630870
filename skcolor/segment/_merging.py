"""Merging of the regions that have fewer than `min_size` pixels."""

import numpy as np

from skcolor._numba import as_contiguous_array, compiled
from skcolor.segment._union_find import label_sets, union_sets

_NO_NEIGHBOR_KEY = np.iinfo(np.int64).max


@compiled
def _find_adjacency_edges(labels: np.ndarray, is_small: np.ndarray, edges: np.ndarray) -> int:
    """Write the label pairs of adjacent regions to `edges`, and return their count.

    Only pairs that include a small region are written, once per pair of 4-connected pixels.
    """
    height, width = labels.shape
    edge_count = np.uint64(0)
    for y in range(height):
        row, next_row = labels[y], labels[min(y + 1, height - 1)]
        for x in range(width):
            region = np.uint32(row[x])
            for neighbor in np.uint32(row[min(x + 1, width - 1)]), np.uint32(next_row[x]):
                edges[edge_count, 0], edges[edge_count, 1] = region, neighbor
                edge_count += np.uint64(
                    (region != neighbor) & (is_small[region] | is_small[neighbor])
                )
    return int(edge_count)


@compiled
def _union_most_similar_neighbors(
    edges: np.ndarray,
    means: np.ndarray,
    is_small: np.ndarray,
    neighbor_keys: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Merge each small region's set with that of the adjacent region of closest mean.

    A key packs the squared distance into the high 32 bits and the neighbor's label into the low 32
    bits, so the minimum key resolves ties in favor of the lowest label.
    """
    for edge_index in range(len(edges)):
        region, neighbor = edges[edge_index, 0], edges[edge_index, 1]
        squared_distance = np.float32(0)
        for channel in range(len(means)):
            squared_distance += (means[channel, region] - means[channel, neighbor]) ** 2
        # Non-negative floats have the same order as their bit patterns.
        distance_bits = np.int64(np.float32(squared_distance).view(np.int32)) << 32
        neighbor_keys[region] = min(neighbor_keys[region], distance_bits | np.int64(neighbor))
        neighbor_keys[neighbor] = min(neighbor_keys[neighbor], distance_bits | np.int64(region))
    for label in range(len(is_small)):
        if is_small[label] and neighbor_keys[label] != _NO_NEIGHBOR_KEY:  # A mask can isolate it.
            union_sets(parents, label, neighbor_keys[label] & 0xFFFFFFFF)


@compiled
def _relabel_edges(edges: np.ndarray, label_map: np.ndarray, is_small: np.ndarray) -> int:
    """Apply `label_map` to `edges` in place, and return the count of remaining edges.

    Self-loops and edges between two large regions are removed by compacting the array.
    """
    edge_count = np.uint64(0)
    for edge_index in range(len(edges)):
        region = np.uint32(label_map[edges[edge_index, 0]])
        neighbor = np.uint32(label_map[edges[edge_index, 1]])
        edges[edge_count, 0], edges[edge_count, 1] = region, neighbor
        edge_count += np.uint64((region != neighbor) & (is_small[region] | is_small[neighbor]))
    return int(edge_count)


def merge_regions_by_mean(
    labels: np.ndarray, planes: np.ndarray, min_size: int, mask: np.ndarray | None = None
) -> np.ndarray:
    """Merge each region below `min_size` pixels with the adjacent region of closest mean.

    The means are those of `planes`, of shape (n_planes, height, width). Each iteration merges all
    small regions simultaneously, until none is small or only one region remains. Return consecutive
    labels of shape (height, width). A region must be entirely inside or outside `mask`, and those
    outside are not merged.
    """
    flat_labels = labels.ravel().astype(np.intp)
    sizes = np.bincount(flat_labels)
    sums = np.array([np.bincount(flat_labels, plane.ravel()) for plane in planes])
    edges = np.empty((2 * labels.size + 1, 2), np.uint32)
    edge_count = _find_adjacency_edges(labels, sizes < min_size, edges)
    if mask is not None:
        is_inside = np.bincount(flat_labels, mask.ravel()) > 0
        edges = edges[:edge_count]
        edges = edges[is_inside[edges[:, 0]] & is_inside[edges[:, 1]]]
        edge_count = len(edges)
    label_maps = []
    while edge_count:
        edges = edges[:edge_count]
        parents = np.arange(len(sizes), dtype=np.int32)
        neighbor_keys = np.full(len(sizes), _NO_NEIGHBOR_KEY)
        _union_most_similar_neighbors(
            edges, as_contiguous_array(sums / sizes), sizes < min_size, neighbor_keys, parents
        )
        label_sets(parents)
        label_map = parents  # `label_sets` has overwritten the parents with the merged labels.
        sizes = np.bincount(label_map, sizes)
        sums = np.array([np.bincount(label_map, plane_sums) for plane_sums in sums])
        edge_count = _relabel_edges(edges, label_map, sizes < min_size)
        label_maps.append(label_map)
    composed_map = np.arange(len(sizes), dtype=np.int32)
    for label_map in reversed(label_maps):
        composed_map = composed_map.take(label_map)
    return composed_map.take(flat_labels).reshape(labels.shape)


def merge_regions_by_distance(labels: np.ndarray, min_size: int) -> np.ndarray:
    """Merge each region below `min_size` pixels with the spatially nearest large region.

    Return consecutive labels of shape (height, width), which are all 0 if no region is large.
    """
    from scipy.ndimage import distance_transform_edt

    is_large = np.bincount(labels.ravel()) >= min_size
    if not is_large.any():
        return np.zeros_like(labels)
    small_region_mask = ~is_large[labels]
    y, x = np.nonzero(small_region_mask)
    nearest_y, nearest_x = distance_transform_edt(
        small_region_mask, return_distances=False, return_indices=True
    )[:, y, x]
    distance_order = np.argsort((nearest_y - y) ** 2 + (nearest_x - x) ** 2, kind="stable")
    # In that order, a small region's first pixel is the one nearest to a large region.
    small_labels, first_indices = np.unique(labels[y, x][distance_order], return_index=True)
    label_map = np.cumsum(is_large, dtype=np.int32) - 1
    nearest_labels = labels[nearest_y, nearest_x][distance_order[first_indices]]
    label_map[small_labels] = label_map[nearest_labels]
    return label_map[labels]
