"""Creating axes, and drawing images on them."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colorbar import Colorbar
from matplotlib.patheffects import withStroke

from skcolor.image import read_float_pixels

# Text properties that disable mathtext, so that a "$" in a class name is drawn literally.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False}


def get_or_create_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def add_colorbar(ax: Axes, mappable: Any, label: str) -> Colorbar:
    """Add a color bar of the same height as the image in `ax`, to its right."""
    colorbar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    colorbar.set_label(label, fontsize="small")
    colorbar.ax.tick_params(labelsize="small")
    return colorbar


def add_outlined_lines(ax: Axes, lines: LineCollection) -> None:
    """Add `lines` with a dark border, so that they are visible on light and dark pixels."""
    if not lines.get_path_effects():
        border_width = np.max(lines.get_linewidth()) + 1
        lines.set_path_effects([withStroke(linewidth=border_width, foreground="black", alpha=0.7)])
    ax.add_collection(lines)


def draw_pixels(pixels: np.ndarray, ax: Axes | None) -> Axes:
    """Draw an RGB array without axis decorations, and fix the axis limits to its extent."""
    ax = get_or_create_axes(ax)
    ax.imshow(pixels)
    ax.set_axis_off()
    ax.set_autoscale_on(False)
    return ax


def draw_image(image: Any, ax: Axes | None) -> Axes:
    """Draw `image` at its working size, which is the coordinate system of its regions."""
    return draw_pixels(read_float_pixels(image), ax)
