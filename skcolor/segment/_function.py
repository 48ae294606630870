"""An adapter from a segmentation function to a stage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skcolor._utils import PARALLEL_CONSTRAINTS, inherit_parameter_docs
from skcolor.base import Stage
from skcolor.image import read_float_pixels, read_mask, restrict_labels
from skcolor.records import NO_SEGMENT, Segmentation


@inherit_parameter_docs
class FunctionSegmenter(Stage):
    """Segment images with a function, such as scikit-image's `felzenszwalb` or `slic`.

    Parameters
    ----------
    func : callable
        Accepts a float32 RGB image of shape (height, width, 3) with values from 0 to 1, and returns
        integer or Boolean labels of shape (height, width). They are relabeled consecutively from 0.
        The outside of a mask is filled in the image, and is removed from the segments afterwards.
    kw_args : dict, default=None
        Additional keyword arguments for `func`.

    See Also
    --------
    SimilarityMeasureSegmenter : Segmentation by thresholding a pairwise pixel similarity.
    MeanShiftSegmenter : Segmentation by mean shift in position and color.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import FunctionSegmenter
    >>> FunctionSegmenter(lambda image: image[..., 0] > 0.5).transform([np.eye(4)])[0]
    Segmentation(n=2, shape=(4, 4))
    """

    _parameter_constraints = {"func": [callable], "kw_args": [dict, None], **PARALLEL_CONSTRAINTS}

    def __init__(
        self,
        func: Callable[..., Any],
        kw_args: dict[str, Any] | None = None,
        *,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.func = func
        self.kw_args = kw_args
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> Segmentation:
        """Segment one image.

        Parameters
        ----------
        sample : path, ndarray, Pillow image or WorkingImage
            The image.

        Returns
        -------
        Segmentation
            The regions. `labels` has shape (height, width).
        """
        image = read_float_pixels(sample)
        mask = read_mask(sample)
        if mask is not None and not mask.any():
            return Segmentation(sample, np.full(mask.shape, NO_SEGMENT))
        labels = np.asarray(self.func(image, **(self.kw_args or {})))
        if labels.shape != image.shape[:2] or labels.dtype.kind not in "biu":
            raise ValueError(
                f"func must return integer labels of shape {image.shape[:2]}, "
                f"got dtype {labels.dtype} and shape {labels.shape}. Return one label per pixel."
            )
        consecutive_labels = np.searchsorted(np.unique(labels), labels)
        return Segmentation(sample, restrict_labels(consecutive_labels, mask))
