"""Reducing large images to a working size."""

from typing import Any

from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    POSITIVE_INTEGER,
    inherit_parameter_docs,
)
from skcolor.base import Stage
from skcolor.image import as_working_image
from skcolor.records import WorkingImage


@inherit_parameter_docs
class Shrink(Stage):
    """Reduce large images to a working size. Smaller images are unchanged.

    No file is decoded here: later stages read the image at the reduced size, which for JPEG is
    much faster than reading all of it.

    Parameters
    ----------
    max_pixels : int or None, default=307200
        The maximum pixel count, by default that of 640 × 480. The aspect ratio is kept. Raise it
        for small objects or fine texture; later stages take time in proportion. None keeps the
        original size.
    grey : bool, default=False
        Whether to also replace the bands by their mean.

    See Also
    --------
    WorkingImage : The record that this stage returns.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Shrink, read_image
    >>> (image,) = Shrink(max_pixels=600).transform([np.zeros((40, 60))])
    >>> read_image(image).shape
    (20, 30, 3)
    """

    _parameter_constraints = {
        "max_pixels": [POSITIVE_INTEGER, None],
        "grey": ["boolean"],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        max_pixels: int | None = 640 * 480,
        *,
        grey: bool = False,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.max_pixels = max_pixels
        self.grey = grey
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> WorkingImage:
        image = as_working_image(sample)
        limits = [limit for limit in (image.max_pixels, self.max_pixels) if limit is not None]
        max_pixels = min(limits, default=None)
        return as_working_image(image, max_pixels=max_pixels, grey=image.grey or self.grey)
