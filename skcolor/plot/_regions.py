"""Plots of regions, overlaid on their images."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, hsv_to_rgb

from skcolor.detect import ColorHarrisLaplace
from skcolor.image import get_region_image, read_planes
from skcolor.plot._canvas import (
    LITERAL_TEXT,
    add_colorbar,
    add_outlined_lines,
    draw_image,
    draw_pixels,
)
from skcolor.records import DescriptorSets, Keypoints, Segmentation, get_source_image

_UNIT_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 33)).view(float).reshape(-1, 2)
_HUE_STEP = (5**0.5 - 1) / 2  # The inverse golden ratio distributes any number of hues evenly.


def _compute_outlines(keypoints: Keypoints) -> np.ndarray:
    """Return each region's outline as a polyline, in shape (n_regions, n_vertices, 2)."""
    vertices = np.broadcast_to(_UNIT_CIRCLE, (len(keypoints), *_UNIT_CIRCLE.shape))
    if keypoints.angle is not None:  # Prepend the center, so that a radius shows the orientation.
        rotations = np.exp(-1j * keypoints.angle)[:, None]
        rotated_vertices = np.append(0, _UNIT_CIRCLE.view(complex)) * rotations
        vertices = np.stack([rotated_vertices.real, rotated_vertices.imag], axis=-1)
    return keypoints.xy[:, None] + vertices @ keypoints.ellipses().transpose(0, 2, 1)


def plot_keypoints(
    keypoints: Keypoints, *, max_points: int | None = 300, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw keypoints on their image as circles or ellipses.

    If the keypoints have an `angle`, a radial line shows it.

    Parameters
    ----------
    keypoints : Keypoints
        The keypoints of one image.
    max_points : int or None, default=300
        The maximum number of keypoints to draw: those of highest response, or a fixed random
        sample if they have no response. Lower it to reduce overplotting. None draws all.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.
    **style : dict
        Properties of the :class:`~matplotlib.collections.LineCollection`, such as `color`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    ax = draw_image(get_region_image(keypoints), ax)
    if keypoints.response is None:
        order = np.random.default_rng(0).permutation(len(keypoints))
    else:
        order = np.argsort(-keypoints.response)
    outlines = _compute_outlines(keypoints.select(order[:max_points]))
    lines = LineCollection(list(outlines), colors="yellow", linewidths=0.7)
    lines.set(**style)
    add_outlined_lines(ax, lines)
    ax.set_title(f"{len(outlines)} of {len(keypoints)} keypoints")
    return ax


def plot_boosted_image(
    image: Any, detector: ColorHarrisLaplace | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw an image after the color saliency boosting of a detector.

    The boosted channels are drawn as R, G and B. Zero is mid-gray, and values are clipped at the
    99.5th percentile of their magnitude.

    Parameters
    ----------
    image : path, ndarray or Pillow image
        The image to boost.
    detector : ColorHarrisLaplace, default=None
        The detector whose color space and boosting are applied. It must be fitted if
        ``boosting="learn"``. None uses ``ColorHarrisLaplace()``.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    rgb = read_planes(image)
    boosted = (detector or ColorHarrisLaplace())._apply_boosting(rgb - rgb.mean())
    max_magnitude = np.percentile(np.abs(boosted), 99.5) or 1
    planes = np.clip(0.5 + boosted / (2 * max_magnitude), 0, 1)
    ax = draw_pixels(np.moveaxis(planes, 0, -1), ax)
    ax.set_title("Boosted color channels")
    return ax


def plot_segments(
    segmentation: Segmentation, *, alpha: float = 0.7, ax: Axes | None = None
) -> Axes:
    """Overlay each region of a segmentation on its image, in one color per region.

    All connected components of a region have the same color.

    Parameters
    ----------
    segmentation : Segmentation
        The segmentation of one image.
    alpha : float, default=0.7
        The overlay's opacity, from 0 to 1. Lower it to show more of the image.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    ax = draw_image(get_region_image(segmentation), ax)
    region_indices = np.arange(len(segmentation))
    hues = region_indices * _HUE_STEP % 1
    saturations = 0.9 - region_indices % 2 * 0.4
    brightnesses = 1 - region_indices % 3 * 0.2
    palette = hsv_to_rgb(np.column_stack([hues, saturations, brightnesses]))
    palette = np.vstack([palette, np.ones(3)])  # The label -1, of a masked pixel, is white.
    ax.imshow(palette.astype(np.float32)[segmentation.labels], alpha=alpha, interpolation="nearest")
    ax.set_title(f"{len(segmentation)} segments")
    return ax


def _select_problem_index(classifier: Any, descriptors: Any, label: Any) -> int:
    """Return the index of the binary problem for `label`, or of the one with the highest score."""
    problem_count = len(classifier.votes_)
    positive_classes = np.asarray(classifier.classes_)[-problem_count:].tolist()
    if label is None:
        return classifier.decision_function([descriptors]).argmax() if problem_count > 1 else 0
    if label not in positive_classes:
        raise ValueError(
            f"The classifier has votes for {positive_classes}, and not for {label!r}. "
            "Set label to one of these classes, or to None."
        )
    return positive_classes.index(label)


def _sum_region_votes(
    fired_rules: np.ndarray, descriptor_sets: dict[str, Any]
) -> dict[str, np.ndarray]:
    """Return the sum of the votes of `fired_rules` for each region, by descriptor set."""
    votes = {}
    for name, descriptor_set in descriptor_sets.items():
        set_rules = fired_rules[fired_rules["set"] == name]
        votes[name] = np.bincount(set_rules["region"], set_rules["vote"], len(descriptor_set))
    return votes


def _keep_largest_votes(votes: dict[str, np.ndarray], count: int | None) -> dict[str, np.ndarray]:
    """Return `votes` with all but the `count` largest, over all descriptor sets, set to zero."""
    all_votes = np.concatenate(list(votes.values()))
    if count is not None:
        all_votes[np.argsort(-all_votes, kind="stable")[count:]] = 0
    boundaries = np.cumsum([len(set_votes) for set_votes in votes.values()])[:-1]
    return dict(zip(votes, np.split(all_votes, boundaries)))


def plot_fired_regions(
    classifier: Any,
    descriptors: Any,
    *,
    label: Any = None,
    target_names: Sequence[str] | None = None,
    max_regions: int | None = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw the regions that voted most for a class, colored by the sum of their votes.

    Parameters
    ----------
    classifier : RegionBoostClassifier
        A fitted classifier.
    descriptors : Descriptors or DescriptorSets
        The descriptors of one image, with their regions, such as
        ``pipeline[:-1].transform([image])[0]``.
    label : int or str, default=None
        The class whose votes are drawn, from ``classifier.classes_``. None selects the class with
        the highest score. A binary classifier has votes for ``classes_[1]`` only.
    target_names : list of str, default=None
        The name of each of ``classifier.classes_``, for the title. None uses the class labels.
    max_regions : int or None, default=10
        The maximum number of regions to draw: those with the largest votes. Lower it to reduce
        overplotting. None draws all.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    if max_regions is not None and max_regions < 1:
        raise ValueError(f"max_regions must be None or at least 1, got {max_regions!r}.")
    default_names = [f"class {class_label}" for class_label in classifier.classes_]
    class_names = list(default_names if target_names is None else target_names)
    if len(class_names) != len(classifier.classes_):
        raise ValueError(
            f"target_names has {len(class_names)} names, but classifier has "
            f"{len(classifier.classes_)} classes. Pass one name per class."
        )
    problem_index = _select_problem_index(classifier, descriptors, label)
    descriptor_sets: dict[str, Any] = (
        descriptors.sets if isinstance(descriptors, DescriptorSets) else {"": descriptors}
    )
    if any(get_source_image(item)[0] is None for item in descriptor_sets.values()):
        raise ValueError(
            f"descriptors must have regions and an image, got {descriptors!r} without them. "
            "Pass the output of a descriptor stage."
        )
    fired_rules = classifier.fired_regions([descriptors])[0]
    votes = _sum_region_votes(fired_rules[fired_rules["problem"] == problem_index], descriptor_sets)
    fired_count = sum(np.count_nonzero(region_votes) for region_votes in votes.values())
    votes = _keep_largest_votes(votes, max_regions)
    max_vote = max(region_votes.max(initial=0) for region_votes in votes.values())
    color_mapper = matplotlib.cm.ScalarMappable(Normalize(0, max_vote or 1), "autumn_r")
    gray_images = {
        name: read_planes(get_region_image(descriptor_set.regions)).mean(axis=0)
        for name, descriptor_set in descriptor_sets.items()
    }
    background = next(iter(gray_images.values()))
    ax = draw_pixels(np.dstack([background] * 3), ax)
    for name, descriptor_set in descriptor_sets.items():
        regions, has_votes = descriptor_set.regions, votes[name] > 0
        if isinstance(regions, Segmentation):
            colors = color_mapper.to_rgba(votes[name], alpha=0.6 * has_votes)
            colors = np.vstack([colors, np.zeros(4)])  # The label -1 is transparent.
            extent = ax.images[0].get_extent()
            ax.imshow(colors[regions.labels], extent=extent, interpolation="nearest")
        elif regions is not None:
            outlines = _compute_outlines(regions.select(has_votes))
            # Each descriptor set may have a different working size.
            outlines = (outlines + 0.5) * len(background) / len(gray_images[name]) - 0.5
            colors = color_mapper.to_rgba(votes[name][has_votes])
            add_outlined_lines(ax, LineCollection(list(outlines), colors=colors))
    add_colorbar(ax, color_mapper, "sum of votes")
    class_name = class_names[problem_index - len(classifier.votes_)]
    drawn_count = min(fired_count, max_regions or fired_count)
    ax.set_title(f"Votes for {class_name}\n{drawn_count} of {fired_count} regions", **LITERAL_TEXT)
    return ax
