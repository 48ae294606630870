"""Selecting the bands of multispectral and multichannel images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skcolor._utils import PARALLEL_CONSTRAINTS, inherit_parameter_docs, make_string_options
from skcolor.base import Stage
from skcolor.image import as_working_image, check_band_indices, read_band_count
from skcolor.records import WorkingImage, check_bands


@inherit_parameter_docs
class SelectBands(Stage):
    """Keep some bands of each image, in a given order.

    Three bands serve as R, G and B for the stages that need color, and one as gray. The selection
    is applied when a later stage reads the image.

    Parameters
    ----------
    bands : sequence of int or "auto"
        The indices of the bands, from 0. With indices, an array of shape (height, width, 4) has
        four bands, and is not RGBA. "auto" keeps a gray or RGB image unchanged, and takes the
        first, middle and last band of any other.

    See Also
    --------
    RescaleIntensity : Map the values of the bands to the range that stages expect.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import SelectBands, read_image
    >>> (image,) = SelectBands([4, 2, 0]).transform([np.array([[[0, 0.1, 0.5, 0.7, 1]]])])
    >>> read_image(image).tolist()
    [[[1.0, 0.5, 0.0]]]
    """

    _parameter_constraints = {
        "bands": ["array-like", make_string_options("auto")],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self, bands: Sequence[int] | str, *, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.bands = bands
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        if not isinstance(self.bands, str):
            check_bands(self.bands)

    def _prepare_snapshot(self) -> None:
        if not isinstance(self.bands, str):  # A range has no cache key.
            self.bands = check_bands(self.bands).tolist()

    def transform_sample(self, sample: Any) -> WorkingImage:
        image = as_working_image(sample)
        if not isinstance(self.bands, str):
            bands = check_bands(self.bands)
        elif (band_count := read_band_count(image)) != 3:
            bands = np.array([0, band_count // 2, band_count - 1])
        else:
            return image
        if image.grey or (image.bands is not None and len(image.bands) == 1):
            check_band_indices(bands, 3)  # A gray image counts as three equal bands.
            return image
        if image.bands is not None:
            check_band_indices(bands, len(image.bands))
            bands = image.bands[bands]
        return as_working_image(image, bands=bands)
