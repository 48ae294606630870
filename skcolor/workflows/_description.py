"""Describing images of any bit depth, for other programs."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skcolor._utils import Samples, as_sample_list
from skcolor.preprocess import RescaleIntensity


def describe_images(images: Samples, detector: Any, describer: Any) -> np.ndarray:
    """Return the descriptors of images at their full size.

    Images with more than 8 bits share one intensity range, which is fitted to all of `images`.

    Parameters
    ----------
    images : array-like of shape (n_images,)
        The images.
    detector : stage
        A detector or a segmenter. It is not modified.
    describer : stage
        A descriptor. It is not modified.

    Returns
    -------
    ndarray of shape (n_images,)
        One :class:`~skcolor.Descriptors` for each image.
    """
    pipeline = make_pipeline(RescaleIntensity(), clone(detector), clone(describer))
    return pipeline.fit_transform(as_sample_list(images))
