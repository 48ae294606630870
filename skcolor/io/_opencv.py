"""Conversion between `Keypoints` and ``cv2.KeyPoint``, whose angle is clockwise and in degrees."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from skcolor.image import map_to_original_image, map_to_working_image
from skcolor.records import Keypoints

_NO_ANGLE = -1.0
_SIFT_SIZE_FACTOR = 2.0
_HARRIS_LAPLACE_SIZE_FACTOR = 6.0
_HARRIS_LAPLACE_LAYER_COUNT = 4
# The defaults of cv2.SIFT_create. Octave -1 is the image at twice its size.
_SIFT_BASE_SIGMA = 1.6
_SIFT_LAYER_COUNT = 3
_SIFT_FIRST_OCTAVE = -1


def _is_harris_laplace(keypoints: Sequence[Any]) -> bool:
    """Return whether every keypoint has the fields that OpenCV's Harris-Laplace detector sets.

    Its angle is 0, and its sigma is 2 ** (octave - 1 + layer / 4) for a layer from 1 to 4.
    """
    if not keypoints or not all(point.angle == 0 and point.response > 0 for point in keypoints):
        return False
    sizes, octaves = np.transpose([(point.size, point.octave) for point in keypoints])
    with np.errstate(all="ignore"):  # Keypoints rejects a size that is not positive.
        exponents = np.log2(sizes / _HARRIS_LAPLACE_SIZE_FACTOR) - octaves + 1
    layers = np.round(_HARRIS_LAPLACE_LAYER_COUNT * exponents, 3)
    return bool(np.isin(layers, np.arange(1, _HARRIS_LAPLACE_LAYER_COUNT + 1)).all())


def from_opencv(
    keypoints: Sequence[Any], image: Any, *, size_factor: float | None = None
) -> Keypoints:
    """Convert ``cv2.KeyPoint`` objects to a record.

    Parameters
    ----------
    keypoints : sequence of cv2.KeyPoint
        The keypoints, in the coordinates of the original image.
    image : path, ndarray, Pillow image or WorkingImage
        The image in which they were detected. An array must be RGB, whereas OpenCV loads BGR. For
        a :class:`~skcolor.WorkingImage`, the keypoints are mapped to its reduced size, and with a
        :class:`~skcolor.MaskedImage`, to its box.
    size_factor : float, default=None
        The ratio of OpenCV's `size` to `scale`. None means 6 for the output of OpenCV's
        Harris-Laplace detector, which is recognized by its discrete sizes and octaves, and
        otherwise 2, as in OpenCV's SIFT. Raise it to make the regions smaller.

    Returns
    -------
    Keypoints
        The keypoints. `angle` is None if the detector assigns no orientations.

    See Also
    --------
    to_opencv : The inverse conversion.
    """
    if size_factor is not None and not (isinstance(size_factor, Real) and size_factor > 0):
        raise ValueError(f"size_factor must be a positive number or None, got {size_factor!r}.")
    keypoints = list(keypoints)
    is_harris_laplace = _is_harris_laplace(keypoints)
    if size_factor is None:
        size_factor = _HARRIS_LAPLACE_SIZE_FACTOR if is_harris_laplace else _SIFT_SIZE_FACTOR
    rows = [(*point.pt, point.size, point.response, point.angle) for point in keypoints]
    x, y, sizes, responses, degrees = np.reshape(rows, (-1, 5)).T
    angles = None
    if (degrees != _NO_ANGLE).any() and not is_harris_laplace:
        angles = np.where(degrees == _NO_ANGLE, 0, np.radians(-degrees % 360))
    xy = np.column_stack([x, y])
    return map_to_working_image(Keypoints(image, xy, sizes / size_factor, responses, angles))


def _pack_sift_octaves(scales: np.ndarray) -> np.ndarray:
    """Return the `octave` field that selects the level of SIFT's pyramid nearest to each scale.

    A level has sigma = 1.6 * 2 ** (octave + layer / 3), and the detector uses layers 1 to 3. The
    field's lowest byte is the signed octave, and the next is the layer.
    """
    levels = np.rint(_SIFT_LAYER_COUNT * np.log2(scales / _SIFT_BASE_SIGMA)).astype(int)
    octaves = np.maximum((levels - 1) // _SIFT_LAYER_COUNT, _SIFT_FIRST_OCTAVE)
    layers = np.maximum(levels - _SIFT_LAYER_COUNT * octaves, 0)
    return (octaves & 0xFF) | (layers << 8)


def to_opencv(keypoints: Keypoints, *, sift_octaves: bool = True) -> list[Any]:
    """Convert a record to ``cv2.KeyPoint`` objects. This requires OpenCV.

    Parameters
    ----------
    keypoints : Keypoints
        The keypoints. An ellipse becomes the circle of its `scale`.
    sift_octaves : bool, default=True
        Whether to set `octave` to the pyramid level from which ``cv2.SIFT.compute`` must read each
        keypoint. False sets it to 0, for ORB, which interprets that field differently.

    Returns
    -------
    list of cv2.KeyPoint
        The keypoints in the coordinates of the original image, also after
        :class:`~skcolor.Shrink` or with a box. `size` is twice the scale, and `angle` is -1 if
        there is none.

    See Also
    --------
    from_opencv : The inverse conversion.
    """
    import cv2

    keypoints = map_to_original_image(keypoints)
    count = len(keypoints)
    degrees = np.full(count, _NO_ANGLE)
    if keypoints.angle is not None:
        degrees = -np.degrees(keypoints.angle) % 360
    responses = np.zeros(count) if keypoints.response is None else keypoints.response
    octaves = _pack_sift_octaves(keypoints.scale) if sift_octaves else np.zeros(count, int)
    rows = np.column_stack([keypoints.xy, _SIFT_SIZE_FACTOR * keypoints.scale, degrees, responses])
    return [
        cv2.KeyPoint(x, y, size, angle, response, octave)
        for (x, y, size, angle, response), octave in zip(rows.tolist(), octaves.tolist())
    ]
