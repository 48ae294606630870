"""
Combining kernels
=================

:class:`~skcolor.MultiFeatureKernelSum` combines pipelines that each end in a kernel. Each kernel
divides its distances by their mean on the training images, so channels with different units
combine without further scaling.
"""

# %%
# Two channels
# ------------
# The texture channel compares signatures of grayscale SIFT descriptors with the earth mover's
# distance. The color channel compares histograms of visual words with the χ² distance.

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.datasets import load_sample_categories
from skcolor.plot import plot_kernel

data = load_sample_categories()
X_train, y_train = data.images[data.train], data.target[data.train]
X_test, y_test = data.images[data.test], data.target[data.test]

sampler = sc.DenseSampler(8, 2)
texture = make_pipeline(sampler, sc.SIFT(), sc.SignatureClusterer(8), sc.EMDKernel())
color = make_pipeline(sampler, sc.ColorMoments(), sc.BagOfWords(32), sc.ExponentialKernel("chi2"))
combined = sc.MultiFeatureKernelSum([("texture", texture), ("color", color)])

# %%
# The kernel matrices
# -------------------
# With the images sorted by class, a good kernel has bright blocks on its diagonal. By default the
# combination is the geometric mean, which is high only where both channels are.

class_names = np.array(data.target_names)[y_train]
kernels = {"texture": texture, "color": color, "combined": combined}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
for ax, (kernel_name, kernel) in zip(axes, kernels.items()):
    plot_kernel(kernel.fit_transform(X_train), class_names, ax=ax)
    ax.set_title(kernel_name)

# %%
# The channel weights
# -------------------
# Changing `weights` reuses the cached distances. The curve is scored on the test crops, because the
# training crops overlap each other, which inflates a cross-validated score. It shows the effect of
# the weights, but its maximum is not an unbiased score: tune `weights` on validation data.
# A combination does not always beat its best channel.

model = make_pipeline(combined, sc.OneVsRestSVC())
color_weights = np.linspace(0, 1, 6)
accuracies = []
for color_weight in color_weights:
    combined.set_params(weights={"texture": 1 - color_weight, "color": color_weight})
    accuracies.append(model.fit(X_train, y_train).score(X_test, y_test))

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(color_weights, accuracies, marker="o")
ax.set(xlabel="weight of color (0: texture only, 1: color only)", ylabel="test accuracy")
plt.show()
