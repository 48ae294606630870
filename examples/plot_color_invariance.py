"""
Invariances of the color descriptors
====================================

A descriptor that is invariant to a change of illumination returns the same values before and after
it. This example applies three changes to one photograph, and measures how far each descriptor
moves. :doc:`/stages` has the table for all descriptors.
"""

# %%
# Three changes of illumination
# -----------------------------
# An intensity scale multiplies R, G and B by one factor, an intensity shift adds one offset to all
# three, and a color change gives each its own factor. The contrast is reduced first, because no
# descriptor is invariant to values that are clipped at 0 or 1.

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import chelsea

import skcolor as sc

original = 0.05 + 0.65 * sc.read_image(chelsea(), as_float=True)
changed_images = {
    "intensity scale": 0.6 * original,
    "intensity shift": original + 0.25,
    "color change": original * [0.7, 1.0, 1.4],
}

figure, axes = plt.subplots(2, 2, figsize=(6.5, 4.8), layout="constrained")
for ax, (title, image) in zip(axes.flat, {"original": original, **changed_images}.items()):
    ax.imshow(image)
    ax.set_title(title)
    ax.set_axis_off()

# %%
# The change in each descriptor
# -----------------------------
# All four images use the same grid of keypoints, so only the descriptor is measured. Each cell is
# the norm of the change in the descriptors, divided by the norm of the original descriptors. Zero
# means invariant.

describers = {
    "SIFT": sc.SIFT(),
    "OpponentSIFT": sc.OpponentSIFT(),
    "WSIFT": sc.WSIFT(),
    "RGSIFT": sc.RGSIFT(),
    "RGBSIFT": sc.RGBSIFT(),
    "RGB histogram": sc.ColorHistogram("rgb"),
    "hue histogram": sc.ColorHistogram("hue"),
    "rg histogram": sc.ColorHistogram("rg"),
    "transformed color histogram": sc.ColorHistogram("transformed"),
    "ColorMoments": sc.ColorMoments(),
}
keypoints = sc.DenseSampler(24, 4).transform([original, *changed_images.values()])

relative_changes = np.empty((len(describers), len(changed_images)))
for row_index, describer in enumerate(describers.values()):
    reference, *changed = (descriptors.values for descriptors in describer.transform(keypoints))
    distances = [np.linalg.norm(values - reference) for values in changed]
    relative_changes[row_index] = distances / np.linalg.norm(reference)

figure, ax = plt.subplots(figsize=(7, 4.8), layout="constrained")
heatmap = ax.imshow(relative_changes, cmap="Blues", vmin=0, vmax=1, aspect="auto")
for (row_index, column_index), change in np.ndenumerate(relative_changes):
    text_color = "white" if change > 0.6 else "black"
    ax.text(column_index, row_index, f"{change:.3f}", ha="center", va="center", color=text_color)
ax.set_xticks(range(len(changed_images)), changed_images)
ax.set_yticks(range(len(describers)), describers)
figure.colorbar(heatmap, label="relative change", extend="max")
plt.show()

# %%
# An invariant descriptor also discards information: one that ignores the color of the light cannot
# distinguish objects that differ by the same factors. Choose the invariances that your images need,
# or combine several descriptors, as in :doc:`plot_kernel_combination`.
