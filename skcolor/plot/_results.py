"""Plots of kernel matrices, scores and rankings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from PIL import ImageOps
from sklearn.utils import check_consistent_length

from skcolor._utils import Samples, as_sample_list
from skcolor.image import make_thumbnail
from skcolor.metrics import voc_average_precision
from skcolor.plot._canvas import LITERAL_TEXT, add_colorbar, draw_pixels, get_or_create_axes

_THUMBNAIL_SIZE = 128  # In pixels, like the cell sizes.
_CELL_WIDTH = _THUMBNAIL_SIZE + 6
_CELL_HEIGHT = _THUMBNAIL_SIZE + 56  # Includes the caption.
_CAPTION_SUFFIXES = {1: "\npresent", 0: "\nabsent"}


def plot_kernel(kernel: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a square kernel matrix as a heat map, with its samples sorted by class.

    Discriminative features give blocks of high values on the diagonal.

    Parameters
    ----------
    kernel : array-like of shape (n_samples, n_samples)
        The kernel between all pairs of samples.
    y : array-like of shape (n_samples,)
        The class label of each sample.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    kernel, y = np.asarray(kernel), np.asarray(y)
    if y.ndim != 1 or kernel.shape != (len(y), len(y)):
        raise ValueError(
            "kernel and y must have the shapes (n_samples, n_samples) and (n_samples,), "
            f"got {kernel.shape} and {y.shape}. Pass the training kernel and its labels."
        )
    ax = get_or_create_axes(ax)
    order = np.argsort(y, kind="stable")
    classes, class_counts = np.unique(y, return_counts=True)
    # Exclude the diagonal, whose values would dominate the color scale.
    off_diagonal = kernel[~np.eye(len(y), dtype=bool)] if len(y) > 1 else kernel
    min_value, max_value = np.percentile(off_diagonal, [1, 99.5])
    heat_map = ax.imshow(kernel[np.ix_(order, order)], vmin=min_value, vmax=max_value)
    add_colorbar(ax, heat_map, "kernel value")
    class_boundaries = np.cumsum(class_counts) - 0.5
    tick_positions = class_boundaries - class_counts / 2
    ax.set_xticks(tick_positions, map(str, classes), rotation=90, **LITERAL_TEXT)
    ax.set_yticks(tick_positions, map(str, classes), **LITERAL_TEXT)
    for boundary in class_boundaries[:-1]:
        ax.axhline(boundary, color="white", linewidth=0.5)
        ax.axvline(boundary, color="white", linewidth=0.5)
    return ax


def _get_class_names(y_true: Any, class_count: int, target_names: Any, labels: Any) -> list[str]:
    """Return the tick label of each of the `class_count` score columns."""
    if target_names is not None:
        names = list(target_names)
        if len(names) != class_count:
            raise ValueError(
                f"target_names has {len(names)} names, but y_score has {class_count} columns. "
                "Pass one name per class."
            )
    elif labels is not None:
        names = list(labels)
    elif np.ndim(y_true) == 1 and class_count > 1:
        names = np.unique(y_true).tolist()
    else:
        names = list(range(class_count))
    return [str(name) for name in names]


def plot_average_precision(
    y_true: ArrayLike,
    y_score: Any,
    target_names: Sequence[str] | None = None,
    *,
    labels: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's :func:`~skcolor.metrics.voc_average_precision` as a bar.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Either indicators with the shape of `y_score` (1 for present, 0 for absent, and -1 for
        ignored), or 1-D class labels (integers or strings) with a 2-D `y_score`. Each class is
        then evaluated against the rest, even if there are only two.
    y_score : array-like of shape (n_samples, n_classes), or dict of str to array-like
        The decision values or probabilities. For class labels, the columns are in sorted class
        order. A dict compares several models, and its keys are their names in the legend.
    target_names : list of str, default=None
        The tick label of each class. None uses the class labels or, for indicators, the column
        indices.
    labels : array-like of shape (n_classes,), default=None
        The class of each column of `y_score`, in sorted order, such as a classifier's `classes_`.
        It applies to class labels only, and is required if a class is absent from `y_true` or if
        `y_true` contains -1. Samples labeled -1 are ignored unless `labels` contains -1. None uses
        the distinct values of `y_true`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    scores_by_model = y_score if isinstance(y_score, dict) else {"": y_score}
    if not scores_by_model:
        raise ValueError("y_score is an empty dict. Pass the scores of at least one model.")
    precisions_by_model = {
        model_name: voc_average_precision(y_true, scores, average=None, labels=labels)
        for model_name, scores in scores_by_model.items()
    }
    class_counts = {name: len(precisions) for name, precisions in precisions_by_model.items()}
    class_count = max(class_counts.values())
    if min(class_counts.values()) != class_count:
        raise ValueError(
            f"The models in y_score have different numbers of columns: {class_counts}. "
            "Pass one column per class for every model."
        )
    tick_labels = _get_class_names(y_true, class_count, target_names, labels)
    ax = get_or_create_axes(ax)
    class_indices = np.arange(class_count)
    bar_width = 0.8 / len(scores_by_model)
    for model_index, (model_name, precisions) in enumerate(precisions_by_model.items()):
        bar_positions = class_indices + (model_index + 0.5) * bar_width - 0.4
        legend_label = f"{model_name} (mean {np.nanmean(precisions):.3f})".strip()
        ax.bar(bar_positions, precisions, bar_width, label=legend_label)
    ax.set_xticks(class_indices, tick_labels, rotation=90, **LITERAL_TEXT)
    ax.set(xlabel="class", ylabel="average precision", ylim=(0, 1))
    legend = ax.legend(  # Above the axes, where no bar can reach it.
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        fontsize="small",
        frameon=False,
    )
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
    return ax


def plot_ranking(
    images: Samples,
    y_score: ArrayLike,
    y_true: ArrayLike | None = None,
    *,
    n_images: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row of the images with the highest scores for one class, above those with the lowest.

    Parameters
    ----------
    images : array-like of shape (n_samples,)
        The images, as paths, arrays or Pillow images.
    y_score : array-like of shape (n_samples,)
        Each image's decision value or probability for the class.
    y_true : array-like of shape (n_samples,), default=None
        Whether the class is present (1) or absent (0), which is added to the captions.
    n_images : int, default=6
        The maximum number of images per row. More images are drawn smaller.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    samples, scores = as_sample_list(images), np.asarray(y_score)
    check_consistent_length(samples, scores, y_true)
    if scores.ndim != 1:
        raise ValueError(
            f"y_score must have shape (n_samples,), got {scores.shape}. Select one class's column."
        )
    order = np.argsort(-scores, kind="stable")
    sample_indices = np.stack([order[:n_images], order[::-1][:n_images]])
    montage = np.full((2 * _CELL_HEIGHT, sample_indices.shape[1] * _CELL_WIDTH, 3), 255, np.uint8)
    captions = []
    for row, column in np.ndindex(sample_indices.shape):
        index = sample_indices[row, column]
        top, left = row * _CELL_HEIGHT, column * _CELL_WIDTH
        thumbnail = make_thumbnail(samples[index], _THUMBNAIL_SIZE)
        thumbnail = ImageOps.pad(thumbnail, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), color="white")
        montage[top : top + _THUMBNAIL_SIZE, left : left + _THUMBNAIL_SIZE] = np.asarray(thumbnail)
        caption = f"{scores[index]:.2f}"
        if y_true is not None:
            caption += _CAPTION_SUFFIXES.get(np.asarray(y_true).item(index), "")
        captions.append((left + _THUMBNAIL_SIZE / 2, top + _THUMBNAIL_SIZE + 4, caption))
    ax = draw_pixels(montage, ax)
    for x, y, caption in captions:
        ax.text(x, y, caption, ha="center", va="top", fontsize="x-small")
    for row, row_title in enumerate(("highest\nscores", "lowest\nscores")):
        y = row * _CELL_HEIGHT + _THUMBNAIL_SIZE / 2
        ax.text(-6, y, row_title, ha="right", va="center", ma="center", rotation=90)
    return ax
