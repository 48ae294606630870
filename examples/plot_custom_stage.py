"""
Writing a custom stage
======================

A stage is a function of one sample. This example writes a detector and a descriptor, verifies
them, and combines them with built-in stages. :doc:`/extending` describes the base classes.
"""

# %%
# A detector
# ----------
# A subclass of :class:`~skcolor.base.Stage` implements `transform_sample`. Declaring
# `algorithm_version` enables caching: increment it whenever a change to the code changes a result.

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage.data import coffee
from skimage.feature import peak_local_max
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor.base import Describer, Stage
from skcolor.datasets import load_sample_categories
from skcolor.plot import plot_keypoints
from skcolor.testing import check_stage


class ColorBlobDetector(Stage):
    """Detect local maxima of the norm of the RGB Laplacian, at a sigma of `scale` pixels."""

    algorithm_version = 1

    def __init__(self, scale=2.0):
        self.scale = scale

    def transform_sample(self, sample):
        rgb = sc.read_image(sample, as_float=True)
        laplacians = [ndimage.gaussian_laplace(rgb[..., index], self.scale) for index in range(3)]
        response = np.linalg.norm(laplacians, axis=0)
        rows, columns = peak_local_max(response, min_distance=round(self.scale)).T
        xy = np.column_stack([columns, rows])
        return sc.Keypoints(sample, xy, self.scale, response=response[rows, columns])


keypoints = ColorBlobDetector(scale=5.0).transform([coffee()])[0]
plot_keypoints(keypoints, max_points=60, linewidth=1.2).set_title("The strongest color blobs")

# %%
# A descriptor
# ------------
# A subclass of :class:`~skcolor.base.Describer` returns one row for each region. It must also
# accept an image without regions.


class RingColors(Describer):
    """Describe a keypoint by the mean RGB values on `n_rings` concentric circles."""

    algorithm_version = 1

    def __init__(self, n_rings=3):
        self.n_rings = n_rings

    def describe_regions(self, regions):
        keypoints = regions.circles() if isinstance(regions, sc.Segmentation) else regions
        rgb = sc.read_image(keypoints.image, as_float=True)
        height, width, _ = rgb.shape

        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        # A keypoint's region has a radius of three times its scale.
        radii = np.outer(keypoints.scale, np.linspace(0, 3, self.n_rings))[..., None]
        x = keypoints.xy[:, 0, None, None] + radii * np.cos(angles)
        y = keypoints.xy[:, 1, None, None] + radii * np.sin(angles)
        rows = y.round().clip(0, height - 1).astype(int)
        columns = x.round().clip(0, width - 1).astype(int)

        ring_colors = rgb[rows, columns].mean(axis=2)  # Shape (n_regions, n_rings, 3).
        return ring_colors.reshape(len(keypoints), 3 * self.n_rings)


descriptors = RingColors(n_rings=8).transform([keypoints])[0]
strongest_indices = np.argsort(-keypoints.response)[:40]
ring_colors = descriptors.values[strongest_indices].reshape(-1, 8, 3)

figure, ax = plt.subplots(figsize=(7, 2.2), layout="constrained")
ax.imshow(ring_colors.transpose(1, 0, 2).clip(0, 1))
ax.set(xlabel="keypoint, strongest first", ylabel="ring", title="RingColors descriptors")
plt.show()

# %%
# Verify the stages, and use them
# -------------------------------
# :func:`~skcolor.testing.check_stage` raises an error if a stage breaks the contract, for example
# if its result for an image depends on the rest of the batch.

check_stage(ColorBlobDetector())
check_stage(RingColors())

# %%
# The model is scored on the test crops, which share no pixels with the training crops.

data = load_sample_categories()
model = make_pipeline(
    ColorBlobDetector(),
    RingColors(),
    sc.SignatureClusterer(8),
    sc.EMDKernel(),
    SVC(kernel="precomputed", C=10),
)
model.fit(data.images[data.train], data.target[data.train])
print(f"Test accuracy: {model.score(data.images[data.test], data.target[data.test]):.2f}")
