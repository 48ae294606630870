"""Plots of signatures, in which image regions represent the clusters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.spatial.distance import cdist

from skcolor.encode import SignatureClusterer, project_color_sift
from skcolor.image import get_region_image, read_float_pixels
from skcolor.kernels import FAST_METRIC, solve_with_pot
from skcolor.plot._canvas import add_colorbar, draw_pixels
from skcolor.records import Descriptors, Keypoints, Signature, as_keypoints

_PATCH_SIZE = 32  # In pixels, like the padding.
_PADDING = 2
_CELL_SIZE = _PATCH_SIZE + _PADDING


def _compute_center_distances(
    descriptors: Descriptors, signature: Signature | None, parameter_name: str
) -> tuple[Keypoints, Signature, np.ndarray]:
    """Return the regions, the signature, and the distances of shape (n_clusters, n_regions)."""
    if (
        not isinstance(descriptors, Descriptors)
        or descriptors.regions is None
        or not len(descriptors)
    ):
        raise ValueError(
            f"{parameter_name} must be Descriptors with at least one region, got {descriptors!r}. "
            "Pass the output of a descriptor stage for one image."
        )
    signature = signature or SignatureClusterer().transform([descriptors])[0]
    values = descriptors.values
    if descriptors.is_color_sift and signature.centers.shape[1] != values.shape[1]:
        values = project_color_sift(values)
    distances = cdist(signature.centers, values)
    return as_keypoints(descriptors.regions), signature, distances


def _extract_patch(pixels: np.ndarray, center: np.ndarray, ellipse: np.ndarray) -> np.ndarray:
    """Return a square patch of twice the region's radius, by nearest-neighbor sampling."""
    coordinates = np.linspace(-2, 2, _PATCH_SIZE)
    offsets = np.stack(np.meshgrid(coordinates, coordinates), axis=-1) @ ellipse.T
    max_xy = np.array(pixels.shape[1::-1]) - 1
    xy = np.rint(center + offsets).clip(0, max_xy).astype(int)
    return pixels[xy[..., 1], xy[..., 0]]


def plot_signature(
    descriptors: Descriptors,
    signature: Signature | None = None,
    *,
    n_clusters: int = 16,
    n_patches: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Draw the clusters of a signature as columns of image patches.

    Each column is labeled with its cluster's weight, and shows the regions whose descriptors are
    nearest to the cluster's center.

    Parameters
    ----------
    descriptors : Descriptors
        The descriptors of one image, with their regions.
    signature : Signature, default=None
        The signature of `descriptors`. None computes it with the default
        :class:`~skcolor.SignatureClusterer`.
    n_clusters : int, default=16
        The maximum number of columns. Raise it to include clusters of lower weight.
    n_patches : int, default=8
        The maximum number of patches per column. Raise it to include regions that are farther from
        the center.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    keypoints, signature, distances = _compute_center_distances(
        descriptors, signature, "descriptors"
    )
    pixels = read_float_pixels(get_region_image(keypoints))
    ellipses = keypoints.ellipses()
    labels = distances.argmin(axis=0)
    cluster_indices = np.argsort(-signature.weights, kind="stable")[:n_clusters]
    montage = np.ones((n_patches, _CELL_SIZE, len(cluster_indices), _CELL_SIZE, 3), np.float32)
    for column, cluster_index in enumerate(cluster_indices):
        member_indices = np.flatnonzero(labels == cluster_index)
        order = np.argsort(distances[cluster_index, member_indices])
        for row, region_index in enumerate(member_indices[order[:n_patches]]):
            patch = _extract_patch(pixels, keypoints.xy[region_index], ellipses[region_index])
            montage[row, :_PATCH_SIZE, column, :_PATCH_SIZE] = patch
    ax = draw_pixels(montage.reshape(n_patches * _CELL_SIZE, -1, 3), ax)
    for column, weight in enumerate(signature.weights[cluster_indices]):
        x = column * _CELL_SIZE + _PATCH_SIZE / 2
        text = f"{weight:.1%}"
        ax.text(x, -2 * _PADDING, text, ha="center", va="bottom", rotation=90, fontsize="x-small")
    ax.set_title("Clusters, by weight", pad=32)  # In points, above the weights.
    return ax


def _concatenate_images(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a horizontal montage of two RGB arrays, and the x offset of `right` in it."""
    x_offset = left.shape[1] + 4 * _PADDING
    montage = np.ones((max(len(left), len(right)), x_offset + right.shape[1], 3), np.float32)
    montage[: len(left), : left.shape[1]] = left
    montage[: len(right), x_offset:] = right
    return montage, x_offset


def plot_emd_flow(
    first: Descriptors,
    second: Descriptors,
    signatures: tuple[Signature, Signature] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the optimal flow of the Earth Mover's Distance between two images.

    Each cluster is drawn at the region whose descriptor is nearest to its center. A line's width
    is proportional to the transported mass, and its color shows the ground distance.

    Parameters
    ----------
    first : Descriptors
        The descriptors of the left image, with their regions.
    second : Descriptors
        The descriptors of the right image, with their regions.
    signatures : tuple of (Signature, Signature), default=None
        The signatures of `first` and `second`. None computes them with the default
        :class:`~skcolor.SignatureClusterer`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    source, target = signatures or (None, None)
    first_keypoints, source, first_distances = _compute_center_distances(first, source, "first")
    second_keypoints, target, second_distances = _compute_center_distances(second, target, "second")
    montage, x_offset = _concatenate_images(
        read_float_pixels(get_region_image(first_keypoints)),
        read_float_pixels(get_region_image(second_keypoints)),
    )
    source_xy = first_keypoints.xy[first_distances.argmin(axis=1)]
    target_xy = second_keypoints.xy[second_distances.argmin(axis=1)] + (x_offset, 0)
    flow, total_cost = solve_with_pot(source, target, FAST_METRIC)
    source_indices, target_indices = np.nonzero(flow)
    lines = LineCollection(
        list(np.stack([source_xy[source_indices], target_xy[target_indices]], axis=1)),
        linewidths=3 * flow[source_indices, target_indices] / flow.max(),
        array=cdist(source.centers, target.centers)[source_indices, target_indices],
        cmap="spring",
    )
    ax = draw_pixels(montage, ax)
    ax.add_collection(lines)
    ax.set_title(f"EMD = {total_cost:.3g}")
    add_colorbar(ax, lines, "ground distance")
    return ax
