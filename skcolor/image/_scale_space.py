"""Gradients, and the pyramid that detectors and descriptors share."""

import math

import numpy as np

from skcolor._numba import LANES, Lanes, inlined, load_masked, ramp, where
from skcolor.image._blur import blur_planes

CAMERA_BLUR = 0.5  # The assumed sigma of an input image, in pixels.
_OCTAVE_BASE_SIGMA = 0.7  # The anti-aliasing sigma of a downsampled octave, in its own pixels.
DOWNSAMPLING_SIGMA = 2 * _OCTAVE_BASE_SIGMA


@inlined
def compute_gradient(plane: np.ndarray, y: int, x: int) -> tuple[Lanes, Lanes]:
    """Return the central differences at the pixels `plane[y, x : x + LANES]`.

    Parameters
    ----------
    plane : ndarray of shape (height, width)
        One channel of the image.
    y, x : int
        The row and column of the first pixel, which must not be on the border.

    Returns
    -------
    gradient_x, gradient_y : Lanes
        The derivatives, with x right and y down. Lanes at or beyond the last column are zero.
    """
    is_interior = ramp(LANES) < plane.shape[1] - 1 - x
    x_difference = load_masked(plane, (y, x + 1), LANES) - load_masked(plane, (y, x - 1), LANES)
    y_difference = load_masked(plane, (y + 1, x), LANES) - load_masked(plane, (y - 1, x), LANES)
    return where(is_interior, x_difference * 0.5, 0.0), where(is_interior, y_difference * 0.5, 0.0)


def compute_incremental_sigma(target_sigma: float, current_sigma: float) -> float:
    """Return the sigma of the Gaussian that blurs an image from `current_sigma` to `target_sigma`.

    Parameters
    ----------
    target_sigma : float
        The total blur after the convolution, in pixels.
    current_sigma : float
        The total blur before it, in pixels.

    Returns
    -------
    float
        The sigma, which is 0 if `current_sigma` is at least `target_sigma`.
    """
    return math.sqrt(max(target_sigma**2 - current_sigma**2, 0.0))


class ScaleSpace:
    """A Gaussian scale space whose octaves are computed on demand.

    Pixel (x, y) of an octave is pixel (x, y) * 2**octave of the image.

    Parameters
    ----------
    planes : ndarray of shape (n_channels, height, width)
        The float32 image, which is the base of octave 0.
    initial_sigma : float, default=CAMERA_BLUR
        The blur that `planes` already has, in pixels.
    """

    def __init__(self, planes: np.ndarray, initial_sigma: float = CAMERA_BLUR) -> None:
        self._octave_bases = [planes]
        self._initial_sigma = initial_sigma

    def add_octave(self, level: np.ndarray) -> None:
        """Downsample a level of the last octave into the base of a new one.

        Parameters
        ----------
        level : ndarray of shape (n_channels, octave_height, octave_width)
            The result of `level` for that octave and `DOWNSAMPLING_SIGMA`.
        """
        self._octave_bases.append(level[:, ::2, ::2].copy())

    def count_octaves(self) -> int:
        """Return the number of octaves whose base has been computed."""
        return len(self._octave_bases)

    def base(self, octave: int) -> tuple[np.ndarray, float]:
        """Return the least blurred level of `octave`, which is cached.

        Parameters
        ----------
        octave : int
            The number of times that the image is downsampled by 2.

        Returns
        -------
        planes : ndarray of shape (n_channels, octave_height, octave_width)
            The level.
        sigma : float
            Its blur, in the octave's pixels.
        """
        while len(self._octave_bases) <= octave:
            self.add_octave(self.level(len(self._octave_bases) - 1, DOWNSAMPLING_SIGMA))
        base_sigma = _OCTAVE_BASE_SIGMA if octave else self._initial_sigma
        return self._octave_bases[octave], base_sigma

    def level(self, octave: int, sigma: float) -> np.ndarray:
        """Return the planes of `octave` at a total blur of `sigma`.

        Parameters
        ----------
        octave : int
            The number of times that the image is downsampled by 2.
        sigma : float
            The total blur, in the octave's pixels.

        Returns
        -------
        ndarray of shape (n_channels, octave_height, octave_width)
            The level. It is the octave's base, not a copy, if that has a blur of at least `sigma`.
        """
        planes, base_sigma = self.base(octave)
        if sigma > base_sigma:
            return blur_planes(planes, compute_incremental_sigma(sigma, base_sigma))
        return planes
