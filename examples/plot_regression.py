"""
Predicting a number
===================

:class:`~skcolor.EMDKernel` works with any estimator that accepts ``kernel="precomputed"``. Here
:class:`~sklearn.svm.SVR` estimates how much a texture has been blurred.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import data
from sklearn.metrics import PredictionErrorDisplay
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

import skcolor as sc

rng = np.random.default_rng(0)


def sample_blurred_crops(texture, count):
    """Return random crops, and the standard deviation of each one's blur in pixels."""
    sigmas = rng.uniform(0.5, 3, count)
    corners = rng.integers(np.subtract(texture.shape, 64), size=(count, 2))
    crops = [texture[top : top + 64, left : left + 64] for top, left in corners]
    return [gaussian_filter(crop, sigma) for crop, sigma in zip(crops, sigmas)], sigmas


# The training and test crops come from different halves of the photograph.
X_train, y_train = sample_blurred_crops(data.gravel()[:256], 80)
X_test, y_test = sample_blurred_crops(data.gravel()[256:], 40)

model = make_pipeline(
    sc.DenseSampler(6, 1.0),
    sc.TextureMoments(),
    sc.SignatureClusterer(10),
    sc.EMDKernel(),
    SVR(kernel="precomputed", C=10),
).fit(X_train, y_train)

display = PredictionErrorDisplay.from_estimator(model, X_test, y_test, kind="actual_vs_predicted")
display.ax_.set(xlabel="predicted blur (pixels)", ylabel="true blur (pixels)")
display.ax_.set_title(f"Test R² = {model.score(X_test, y_test):.2f}")
plt.show()
