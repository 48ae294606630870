"""The plot of an evidence map."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike

from skcolor.image import make_thumbnail, read_box, read_original_size
from skcolor.plot._canvas import LITERAL_TEXT, add_colorbar, get_or_create_axes

_MAX_DRAWN_SIZE = 1024  # In pixels.
_MAX_OPACITY = 0.75


def plot_evidence_map(
    image: Any, evidence_map: ArrayLike, *, class_label: Any = None, ax: Axes | None = None
) -> Axes:
    """Overlay an evidence map on a gray copy of its image.

    Red supports the class, and blue opposes it. The colors are scaled to this map's largest
    magnitude, so compare two maps by their color bars.

    Parameters
    ----------
    image : path, ndarray or Pillow image
        The image that the map explains.
    evidence_map : array-like of shape (height, width)
        The result of :func:`~skcolor.inspection.compute_evidence_map`.
    class_label : int or str, default=None
        The class's name in the title. None omits the title.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot. Their coordinates are the original image's pixels.
    """
    evidence, (width, height) = np.asarray(evidence_map, np.float32), read_original_size(image)
    if evidence.shape != (height, width):
        raise ValueError(
            f"evidence_map must have the image's shape {(height, width)}, got {evidence.shape}. "
            "Pass the image from which it was computed."
        )
    if not np.isfinite(evidence).all():
        raise ValueError("evidence_map must be finite, got NaN or infinity. Replace those by 0.")
    gray = np.asarray(make_thumbnail(image, _MAX_DRAWN_SIZE).convert("L"))
    max_magnitude = float(np.abs(evidence).max()) or 1.0
    stride = max(max(height, width) // _MAX_DRAWN_SIZE, 1)
    evidence = evidence[stride // 2 :: stride] if height > stride else evidence
    evidence = evidence[:, stride // 2 :: stride] if width > stride else evidence
    color_mapper = matplotlib.cm.ScalarMappable(Normalize(-max_magnitude, max_magnitude), "bwr")
    colors = color_mapper.to_rgba(np.copysign(max_magnitude, evidence))
    colors[..., 3] = _MAX_OPACITY * np.abs(evidence) / max_magnitude
    ax, extent = get_or_create_axes(ax), (-0.5, width - 0.5, height - 0.5, -0.5)
    left, top, right, bottom = np.subtract(read_box(image) or (0, 0, width, height), 0.5)
    # Black is drawn as dark gray, on which both colors are visible.
    ax.imshow(gray, cmap="gray", vmin=-64, vmax=255, extent=(left, right, bottom, top))
    ax.imshow(colors, extent=extent)
    ax.set_axis_off()
    colorbar = add_colorbar(ax, color_mapper, "score per pixel")
    ticks = [-max_magnitude, 0, max_magnitude]
    colorbar.set_ticks(ticks, labels=[f"{ticks[0]:.1e}\nagainst", "0", f"{ticks[2]:.1e}\nfor"])
    if class_label is not None:
        ax.set_title(f"Evidence for {class_label}", **LITERAL_TEXT)
    return ax
