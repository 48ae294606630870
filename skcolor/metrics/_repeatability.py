"""The repeatability of a keypoint detector between two views of a planar scene."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from skcolor._utils import split_into_chunks
from skcolor.image import get_region_image, read_image_size
from skcolor.records import Keypoints

_NORMALIZED_RADIUS = 30  # In pixels.
# The y coordinates of the 64 horizontal chords that integrate the unit disk by the midpoint rule.
_CHORD_Y = (np.arange(64) + 0.5) / 32 - 1
_REGIONS_PER_CHUNK = 256
_ROUNDING_TOLERANCE = 1e-9

_Correspondence = tuple[float, int, int]  # The overlap error, and the region's index in each image.


def _project_regions(keypoints: Keypoints, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the projected centers, and the ellipses under the homography's local affine map."""
    homogeneous = np.column_stack([keypoints.xy, np.ones(len(keypoints))]) @ homography.T
    xy = homogeneous[:, :2] / homogeneous[:, 2:]
    perspective_terms = xy[:, :, None] * homography[2, :2]
    jacobians = (homography[:2, :2] - perspective_terms) / homogeneous[:, 2:, None]
    return xy, jacobians @ keypoints.ellipses()


def _is_inside_image(xy: np.ndarray, keypoints: Keypoints) -> np.ndarray:
    """Return whether each row of `xy` lies in the image of `keypoints`."""
    image_size = np.array(read_image_size(get_region_image(keypoints)))
    return ((xy >= -0.5) & (xy <= image_size - 0.5)).all(axis=1)


def _select_covisible(source: Keypoints, target: Keypoints, homography: np.ndarray) -> Keypoints:
    """Return the keypoints of `source` whose centers lie in both images."""
    projected_xy, _ = _project_regions(source, homography)
    is_covisible = _is_inside_image(source.xy, source) & _is_inside_image(projected_xy, target)
    return source.select(is_covisible)


def _compute_disk_overlaps(centers: np.ndarray, ellipses: np.ndarray) -> np.ndarray:
    """Return the intersection over union of the unit disk with each ellipse."""
    areas = np.abs(np.linalg.det(ellipses))  # All areas are relative to the disk's.
    covariance_xy, variance_y = np.einsum("nik,nk->in", ellipses, ellipses[:, 1])
    y_offsets = _CHORD_Y[:, None] - centers[:, 1]
    midpoints = centers[:, 0] + y_offsets * covariance_xy / variance_y
    half_widths = areas / variance_y * np.sqrt(np.maximum(variance_y - y_offsets**2, 0))
    disk_half_widths = np.sqrt(1 - _CHORD_Y[:, None] ** 2)
    chord_starts = np.maximum(midpoints - half_widths, -disk_half_widths)
    chord_stops = np.minimum(midpoints + half_widths, disk_half_widths)
    chord_lengths = np.maximum(chord_stops - chord_starts, 0)
    intersections = chord_lengths.sum(axis=0) / (2 * disk_half_widths.sum())
    return intersections / (1 + areas - intersections)


def _find_correspondences(
    first: Keypoints, second: Keypoints, inverse_homography: np.ndarray, max_error: float
) -> list[_Correspondence]:
    """Return every pair of regions whose overlap error is at most `max_error`."""
    first_ellipses = first.ellipses()
    second_xy, second_ellipses = _project_regions(second, inverse_homography)
    first_areas = np.linalg.det(first_ellipses)
    second_areas = np.abs(np.linalg.det(second_ellipses))
    scale_factors = _NORMALIZED_RADIUS / np.sqrt(first_areas)
    inverse_ellipses = np.linalg.inv(first_ellipses)
    # Two ellipses whose overlap exceeds 0.5 contain each other's centers.
    radius_factor = 1 if max_error < 0.5 else 1 + 1 / (1 - max_error)
    search_radii = scale_factors * np.linalg.norm(first_ellipses, 2, axis=(1, 2)) * radius_factor
    # The overlap is at most the ratio of the smaller area to the larger.
    max_log_area_ratio = _ROUNDING_TOLERANCE - np.log1p(-max_error)
    tree = KDTree(second_xy)
    correspondences: list[_Correspondence] = []
    for chunk in split_into_chunks(np.arange(len(first)), _REGIONS_PER_CHUNK):
        neighbors = tree.query_ball_point(first.xy[chunk], search_radii[chunk])
        first_indices = np.repeat(chunk, list(map(len, neighbors)))
        second_indices = np.concatenate(neighbors).astype(int)
        area_ratios = first_areas[first_indices] / second_areas[second_indices]
        is_candidate = np.abs(np.log(area_ratios)) <= max_log_area_ratio
        first_indices, second_indices = first_indices[is_candidate], second_indices[is_candidate]
        # Change to coordinates in which the first region is the unit disk.
        transforms = inverse_ellipses[first_indices]
        offsets = second_xy[second_indices] - first.xy[first_indices]
        centers = np.einsum("nij,nj->ni", transforms, offsets) / scale_factors[first_indices, None]
        errors = 1 - _compute_disk_overlaps(centers, transforms @ second_ellipses[second_indices])
        is_match = errors <= max_error + _ROUNDING_TOLERANCE
        columns = errors, first_indices, second_indices
        correspondences += zip(*(column[is_match].tolist() for column in columns))
    return correspondences


def _count_greedy_matches(correspondences: list[_Correspondence]) -> int:
    """Return the size of the one-to-one matching that accepts pairs in order of overlap error."""
    matched_first, matched_second = set(), set()
    for _, first_index, second_index in sorted(correspondences):
        if first_index not in matched_first and second_index not in matched_second:
            matched_first.add(first_index)
            matched_second.add(second_index)
    return len(matched_first)


def repeatability(
    first: Keypoints, second: Keypoints, homography: ArrayLike, *, max_error: float = 0.4
) -> float:
    """Compute the fraction of regions that are detected in both of two views.

    Only regions whose centers lie in both images are counted. The regions of each pair are scaled
    about their centers, so that the first has the area of a circle of radius 30 pixels. Pairs are
    then matched one to one, in order of increasing overlap error.

    Parameters
    ----------
    first : Keypoints
        The regions that were detected in the first image.
    second : Keypoints
        The regions that were detected in the second image.
    homography : array-like of shape (3, 3)
        The invertible map from homogeneous pixel coordinates (x, y, 1) in the first image to those
        in the second.
    max_error : float, default=0.4
        The maximum overlap error of a match, 1 - intersection / union, in [0, 1). Lower it to
        require more accurate localization.

    Returns
    -------
    float
        The number of matches divided by the smaller of the two region counts, from 0 to 1. It is 0
        if either count is 0.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Keypoints
    >>> from skcolor.metrics import repeatability
    >>> keypoints = Keypoints(np.zeros((50, 50)), [[10, 10], [40, 40]], scale=2)
    >>> repeatability(keypoints, keypoints, np.eye(3))
    1.0
    """
    matrix = np.asarray(homography, float)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or not np.linalg.det(matrix):
        raise ValueError(f"homography must be an invertible 3 x 3 matrix, got {homography!r}.")
    if not 0 <= max_error < 1:
        raise ValueError(f"max_error must be in the range [0, 1), got {max_error!r}.")
    inverse_matrix = np.linalg.inv(matrix)
    first_visible = _select_covisible(first, second, matrix)
    second_visible = _select_covisible(second, first, inverse_matrix)
    region_count = min(len(first_visible), len(second_visible))
    if region_count == 0:
        return 0.0
    pairs = _find_correspondences(first_visible, second_visible, inverse_matrix, max_error)
    return _count_greedy_matches(pairs) / region_count
