"""The evidence map of one image and one class."""

from numbers import Real
from typing import Any

import numpy as np

from skcolor.image import read_original_size
from skcolor.inspection._classifiers import attribute_score
from skcolor.inspection._rendering import render_contributions


def compute_evidence_map(
    model: Any, image: Any, class_label: Any, *, smoothing: float = 0.025
) -> np.ndarray:
    """Return how much each pixel's regions raise a model's score for a class.

    A region's contribution is the derivative of the score with respect to its weight in the image's
    summary: to first order, the score that is lost without it. Contributions are therefore relative
    to the image's other regions, and sum to zero. In boosting, the regions that satisfy a rule
    share what the score gains when it fires.

    Parameters
    ----------
    model : Pipeline, or a search over one
        A fitted classifier of images, such as a preset. See :doc:`/inspection` for the steps that
        it may contain.
    image : path, ndarray or Pillow image
        One image, of any type that `model` accepts.
    class_label : int or str
        One of ``model.classes_``, which are column indices for a multilabel target. The maps of a
        binary classifier's two classes differ only in sign.
    smoothing : float, default=0.025
        The standard deviation of a Gaussian blur, as a fraction of the square root of the image's
        area, from 0 to 1. Lower it for small objects, and raise it for a less noisy map. With 0,
        each contribution covers only its own region.

    Returns
    -------
    ndarray of shape (height, width)
        The float32 evidence, at the image's size before any :class:`~skcolor.Shrink`, in units of
        the score per pixel. A positive value supports the class, and a negative one opposes it.

    Raises
    ------
    TypeError
        If `model` has an unsupported step. The message names it.
    ValueError
        If `class_label` is not a class of `model`.

    See Also
    --------
    skcolor.plot.plot_evidence_map : Draw the map on its image.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skcolor import BagOfWords, ColorMoments, DenseSampler
    >>> from skcolor.inspection import compute_evidence_map
    >>> dark, light = np.zeros((32, 32)), np.ones((32, 32))
    >>> steps = DenseSampler(8, 1), ColorMoments(), BagOfWords(2), LogisticRegression()
    >>> model = make_pipeline(*steps).fit([dark, light], ["dark", "light"])
    >>> evidence = compute_evidence_map(model, np.hstack([dark, light]), "light")
    >>> evidence.shape
    (32, 64)
    >>> bool(evidence[:, :32].sum() < 0 < evidence[:, 32:].sum())
    True
    """
    if not (isinstance(smoothing, Real) and 0 <= smoothing <= 1):
        raise ValueError(f"smoothing must be a number from 0 to 1, got {smoothing!r}.")
    image_size = read_original_size(image)
    return render_contributions(attribute_score(model, image, class_label), image_size, smoothing)
