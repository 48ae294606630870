"""Images with a region of interest, or with pending preprocessing."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from skcolor._utils import as_frozen_array, as_rereadable, is_path
from skcolor.records._arrays import check_numeric_array
from skcolor.records._record import (
    Record,
    define_record,
)

Box = tuple[int, int, int, int]  # Left, top, and the exclusive right and bottom.


def check_bands(bands: Any) -> np.ndarray:
    """Return band indices as a read-only array, or raise `ValueError`."""
    array = np.asarray(bands)
    if array.ndim != 1 or array.size == 0 or array.dtype.kind not in "iu" or array.min() < 0:
        raise ValueError(f"bands must be a non-empty list of indices from 0, got {bands!r}.")
    return as_frozen_array(array, np.int64)


def check_in_range(in_range: Any) -> np.ndarray:
    """Return a range of pixel values as a read-only array, or raise `ValueError`."""
    array = check_numeric_array("in_range", in_range, (2,), np.float64)
    if array[0] >= array[1]:
        raise ValueError(f"in_range must be (low, high) with low < high, got {in_range!r}.")
    return array


def _check_box(box: Any) -> Box:
    """Return `box` as four integers, or raise `ValueError`."""
    array = np.asarray(box)
    has_four_numbers = array.shape == (4,) and array.dtype.kind in "iuf"
    if not (has_four_numbers and np.isfinite(array).all() and (array == np.rint(array)).all()):
        raise ValueError(
            f"box must be four integers (left, top, right, bottom), in pixels, got {box!r}."
        )
    left, top, right, bottom = map(int, array)
    if not (0 <= left < right and 0 <= top < bottom):
        raise ValueError(
            "box must have 0 <= left < right and 0 <= top < bottom, got "
            f"{left=}, {top=}, {right=} and {bottom=}. right and bottom are not a width and height."
        )
    return left, top, right, bottom


def _check_mask(mask: Any) -> Any:
    """Return an array as read-only Booleans of shape (height, width), and an image as given."""
    if is_path(mask) or isinstance(mask, bytes | Image.Image):
        return mask
    array = np.asarray(np.ma.filled(mask, 0))
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"mask must be a path or an array of Booleans or numbers, got {type(mask).__name__} "
            f"of dtype {array.dtype}."
        )
    if array.ndim != 2 and array.shape[2:] not in ((1,), (3,)):
        raise ValueError(
            f"mask must have shape (height, width), got {array.shape}. Pass a rectangle as box=."
        )
    if array.dtype.kind == "f" and (nan_count := np.isnan(array).sum()):
        raise ValueError(f"mask must not contain NaN, got {nan_count}. Use 0 for the outside.")
    return as_frozen_array(array if array.ndim == 2 else np.asarray(array.any(axis=2)), bool)


def _as_absolute_path(value: Any) -> Any:
    """Return a relative path joined to the working directory, and any other value as given."""
    is_relative = is_path(value) and not os.path.isabs(value)
    return os.path.join(os.getcwd(), value) if is_relative else value


@dataclass(frozen=True, eq=False, repr=False)
class MaskedImage:
    """An image with a region of interest, to which every stage is restricted.

    No pixel outside the region affects any result. The image is cropped to `box` before any
    :class:`Shrink`, and regions are in the coordinates of the crop. Pixels outside `mask` are
    filled smoothly from those inside, hold no keypoint, and belong to no segment.

    Parameters
    ----------
    image : path, ndarray, Pillow image, bytes or file object
        The whole image. A relative path is made absolute.
    mask : array-like of shape (height, width) or path, default=None
        True or nonzero inside the region, which is the opposite of a NumPy masked array's mask.
        It has the size of the whole upright image, also with `box`. In a file, which should be
        lossless, black and transparent pixels are outside. None includes every pixel.
    box : (int, int, int, int), default=None
        The left, top, right and bottom of the region, in pixels of the upright image. Right and
        bottom are exclusive. None includes the whole image.

    See Also
    --------
    read_image : Return the cropped and filled pixels.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import DenseSampler, MaskedImage, read_image
    >>> image = np.zeros((8, 12))
    >>> read_image(MaskedImage(image, box=(2, 0, 12, 4))).shape
    (4, 10, 3)
    >>> mask = np.zeros((8, 12), bool)
    >>> mask[:4, 4:] = True
    >>> DenseSampler(step=4, scales=1).transform([MaskedImage(image, mask)])[0].xy.tolist()
    [[5.0, 1.0], [9.0, 1.0]]
    """

    image: Any
    mask: Any = None
    box: Box | None = None

    def __post_init__(self) -> None:
        if self.image is None or isinstance(self.image, Record | MaskedImage):
            raise TypeError(
                f"image must be an original image, got {type(self.image).__name__}. Pass mask and "
                "box to one MaskedImage, and apply stages such as Shrink to that."
            )
        mask = None if self.mask is None else _check_mask(as_rereadable(self.mask))
        vars(self).update(
            image=_as_absolute_path(as_rereadable(self.image)),
            mask=_as_absolute_path(mask),
            box=None if self.box is None else _check_box(self.box),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return MaskedImage, (self.image, self.mask, self.box)

    def __repr__(self) -> str:
        def format_part(part: Any) -> str:
            if part is None or is_path(part):
                return repr(part and os.fspath(part))
            return f"<{type(part).__name__}>"

        image, mask = format_part(self.image), format_part(self.mask)
        return f"MaskedImage({image}, mask={mask}, box={self.box})"


@define_record
class WorkingImage(Record):
    """An image with the band selection, rescaling and reduction to apply whenever it is read.

    :class:`Shrink`, :class:`SelectBands` and :class:`RescaleIntensity` return these, and
    :func:`read_image` returns their pixels. Regions that are found in one are in the coordinates
    of the reduced image.

    Parameters
    ----------
    image : path, ndarray, Pillow image, bytes, file object or MaskedImage
        The original image.
    max_pixels : int or None
        The maximum pixel count. A larger image is reduced, and keeps its aspect ratio. None keeps
        the original size.
    grey : bool, default=False
        Whether to replace the selected bands by their mean.
    bands : array-like of int, default=None
        The indices of the bands to keep. None keeps all.
    in_range : (float, float), default=None
        The stored values that become 0 and 1. None means the standard range of the dtype.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import WorkingImage, read_image
    >>> read_image(WorkingImage(np.zeros((40, 60)), max_pixels=600)).shape
    (20, 30, 3)
    """

    image: Any
    max_pixels: int | None
    grey: bool = False
    bands: np.ndarray | None = None
    in_range: np.ndarray | None = None

    _missing_steps = "a detector or a segmenter, a descriptor, and an encoder such as FisherVector"

    def __post_init__(self) -> None:
        if self.max_pixels is not None and not self.max_pixels >= 1:
            raise ValueError(f"max_pixels must be None or at least 1, got {self.max_pixels!r}.")
        self._set_fields(
            image=as_rereadable(self.image),
            bands=None if self.bands is None else check_bands(self.bands),
            in_range=None if self.in_range is None else check_in_range(self.in_range),
        )

    def _format(self) -> str:
        arrays = {"bands": self.bands, "in_range": self.in_range}
        options = [f"max_pixels={self.max_pixels}", f"grey={self.grey}"]
        options += [f"{name}={item.tolist()}" for name, item in arrays.items() if item is not None]
        return f"WorkingImage({', '.join(options)})"
