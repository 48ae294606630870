"""Restricting keypoints and segments to the mask of their image."""

from typing import Any

import numpy as np

from skcolor.image._pixels import get_region_image, read_mask
from skcolor.records import NO_SEGMENT, Descriptors, Keypoints, Regions, Segmentation


def find_inside_points(
    xy: np.ndarray, mask: np.ndarray, margins: np.ndarray | None = None
) -> np.ndarray:
    """Return whether each point is in `mask`, and more than its margin from any outside pixel."""
    height, width = mask.shape
    columns, rows = np.floor(xy + 0.5).clip(0, [width - 1, height - 1]).astype(np.intp).T
    if margins is None or mask.all():
        return mask[rows, columns]
    from scipy.ndimage import distance_transform_edt

    return distance_transform_edt(mask)[rows, columns] > margins


def restrict_labels(labels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return `labels` with `NO_SEGMENT` outside `mask`, and consecutive in the same order."""
    if mask is None:
        return labels
    is_labeled = mask & (labels != NO_SEGMENT)
    inside_labels = labels[is_labeled]
    label_map = np.cumsum(np.bincount(inside_labels) > 0) - 1
    restricted_labels = np.full(labels.shape, NO_SEGMENT, np.int32)
    restricted_labels[is_labeled] = label_map[inside_labels]
    return restricted_labels


def restrict_result(result: Any) -> Any:
    """Return a stage's `result` without the regions, or their parts, outside their image's mask."""
    regions = result.regions if isinstance(result, Descriptors) else result
    if not isinstance(regions, Regions) or regions.image is None:
        return result
    if (mask := read_mask(get_region_image(regions))) is None:
        return result
    if isinstance(regions, Keypoints):
        is_inside = find_inside_points(regions.xy, mask)
        return result if is_inside.all() else result.select(is_inside)
    if regions.labels.shape != mask.shape:
        raise ValueError(
            f"The labels have shape {regions.labels.shape}, but the masked image has shape "
            f"{mask.shape}. Segment the pixels that read_image returns."
        )
    segmentation = Segmentation(regions.image, restrict_labels(regions.labels, mask))
    if result is regions:
        return segmentation
    remaining_labels = np.setdiff1d(regions.labels[mask], [NO_SEGMENT])
    return Descriptors(result.values[remaining_labels], segmentation, result.is_color_sift)
