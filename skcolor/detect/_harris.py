"""The Harris-Laplace detectors."""

from typing import Any

import numpy as np

from skcolor._evaluation import LazySamples
from skcolor._utils import (
    NON_NEGATIVE,
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    POSITIVE_INTEGER,
    Constraints,
    inherit_parameter_docs,
    make_real_interval,
    make_string_options,
)
from skcolor.base import Stage
from skcolor.detect._boosting import (
    DEFAULT_OPPONENT_WEIGHTS,
    boost_colors,
    compute_derivative_moments,
    compute_whitening_matrix,
    make_boosting_matrix,
)
from skcolor.detect._harris_laplace import detect_harris_laplace
from skcolor.detect._octave_search import make_sorted_keypoints
from skcolor.image import ScaleSpace, blur_planes, convert_color_space, read_planes
from skcolor.records import Keypoints


def _compute_image_moments(image: Any) -> np.ndarray:
    """Return the 3 x 3 second-moment matrix of the color derivatives of `image` at sigma 1."""
    return compute_derivative_moments(blur_planes(read_planes(image), 1.0))


@inherit_parameter_docs
class HarrisLaplace(Stage):
    """Detect Harris corners, each at the scale that maximizes the Laplacian of Gaussian.

    Corners are the spatial maxima of the Harris response det(M) - k trace(M)², where M is the
    second-moment matrix of the intensity, at four scales per octave. Positions and scales are
    interpolated. Each image yields one :class:`Keypoints`, sorted by decreasing response.

    Parameters
    ----------
    max_points : int, default=None
        The maximum number of keypoints per image; those with the highest response are kept. Lower
        it to speed up later stages. None keeps all.
    threshold : float, default=1e-14
        The minimum Harris response, for pixel values from 0 to 1. The response is proportional to
        the fourth power of contrast. Raise it to discard low-contrast corners.
    laplacian_threshold : float, default=0.0
        The minimum absolute scale-normalized Laplacian, for pixel values from 0 to 1. Raise it to
        discard corners with a weak response at their selected scale.
    scale_tolerance : float, default=0.1
        The fraction, from 0 to 1, by which the Laplacian may be lower than at an adjacent scale.
        At a sharp corner it is nearly constant over scale, so the strict maximum that 0 requires
        is sensitive to noise. Raise it for more keypoints, which recur at adjacent scales.
    k : float, default=0.05
        The weight of trace(M)² in the Harris response, from 0 to 0.25. Raise it to reject more
        edge-like points.
    min_scale : float, default=1.4
        The smallest integration scale, as a Gaussian sigma in pixels, from 0.75 to 8. Lower it to
        detect smaller and more numerous corners.
    magnification : float, default=1.0
        The ratio of a keypoint's `scale` to the integration scale at which it was detected. Raise
        it to describe a larger region around each corner.

    See Also
    --------
    ColorHarrisLaplace : The same detector on three color channels.
    HarrisAffine : The same corners with affine-adapted elliptical regions.
    DifferenceOfGaussians : A scale-invariant blob detector.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    K. Mikolajczyk and C. Schmid, "Scale and affine invariant interest point detectors", 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import HarrisLaplace
    >>> image = np.zeros((64, 64))
    >>> image[29:32, 19:22] = 1
    >>> keypoints = HarrisLaplace(max_points=1).transform([image])[0]
    >>> keypoints.xy.round().tolist()
    [[20.0, 30.0]]
    """

    _parameter_constraints: Constraints = {
        "max_points": [POSITIVE_INTEGER, None],
        "threshold": [NON_NEGATIVE],
        "laplacian_threshold": [NON_NEGATIVE],
        "scale_tolerance": [make_real_interval(0, 1)],
        "k": [make_real_interval(0, 0.25)],
        "min_scale": [make_real_interval(0.75, 8)],
        "magnification": [POSITIVE],
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        max_points: int | None = None,
        *,
        threshold: float = 1e-14,
        laplacian_threshold: float = 0.0,
        scale_tolerance: float = 0.1,
        k: float = 0.05,
        min_scale: float = 1.4,
        magnification: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.max_points = max_points
        self.threshold = threshold
        self.laplacian_threshold = laplacian_threshold
        self.scale_tolerance = scale_tolerance
        self.k = k
        self.min_scale = min_scale
        self.magnification = magnification
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _compute_channels(self, rgb: np.ndarray) -> np.ndarray:
        """Return the planes to search, of shape (n_channels, height, width)."""
        return convert_color_space(rgb, "grey")

    def _detect_keypoints(self, image: Any, scale_space: ScaleSpace) -> Keypoints:
        """Return all keypoints, sorted by decreasing response, without applying `max_points`."""
        points = detect_harris_laplace(
            scale_space,
            self.min_scale,
            self.k,
            self.threshold,
            self.laplacian_threshold,
            self.scale_tolerance,
        )
        return make_sorted_keypoints(image, points, self.magnification)

    def transform_sample(self, sample: Any) -> Keypoints:
        """Detect the corners in one image.

        Parameters
        ----------
        sample : path, ndarray, Pillow image or WorkingImage
            The image.

        Returns
        -------
        Keypoints
            The corners, sorted by decreasing response. `xy` has shape (n_regions, 2), and `scale`
            and `response` have shape (n_regions,).
        """
        scale_space = ScaleSpace(self._compute_channels(read_planes(sample)))
        return self._detect_keypoints(sample, scale_space).select(slice(self.max_points))


@inherit_parameter_docs
class ColorHarrisLaplace(HarrisLaplace):
    """Detect Harris-Laplace corners on three channels, after color saliency boosting.

    Boosting amplifies rare color transitions. The second-moment matrix and the absolute Laplacian
    are averaged over the channels. The boosted image is scaled to the original's gradient energy,
    so that boosting does not suppress the corners of a gray image.

    Parameters
    ----------
    boosting : bool, "learn" or array-like of shape (3,), default=True
        The non-negative relative weights of the opponent channels O1 (red-green), O2 (yellow-blue)
        and O3 (intensity). Raise a weight to favor corners in that channel. True uses the paper's
        (0.850, 0.524, 0.065), and False or None disables boosting. "learn" fits a transform that
        whitens the color derivatives of the images passed to `fit`.
    color_space : {"rgb", "opponent", "w", "rg", "hsv", "luv"}, default="rgb"
        The color space to which the boosted image is converted before detection.
    scale_tolerance : float, default=0.075
        The fraction, from 0 to 1, by which the Laplacian may be lower than at an adjacent scale.
        Raise it for more keypoints, which recur at adjacent scales. The default yields as many
        keypoints as that of :class:`HarrisLaplace`, on average over VOC2007.

    Attributes
    ----------
    boosting_matrix_ : ndarray of shape (3, 3)
        The fitted transform of RGB. It is defined only if ``boosting="learn"``.

    See Also
    --------
    HarrisLaplace : The same detector on intensity.
    skcolor.plot.plot_boosted_image : Display an image after boosting.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    J. van de Weijer and T. Gevers, "Boosting saliency in color image features", 2005.

    Examples
    --------
    A red square on a background of equal intensity is detected only in color.

    >>> import numpy as np
    >>> from skcolor import ColorHarrisLaplace, HarrisLaplace
    >>> image = np.full((64, 64, 3), 0.5)
    >>> image[29:32, 19:22] = [0.75, 0.25, 0.5]
    >>> ColorHarrisLaplace(max_points=1).transform([image])[0].xy.round().tolist()
    [[20.0, 30.0]]
    >>> HarrisLaplace().transform([image])[0]
    Keypoints(n=0)
    """

    _parameter_constraints = {
        **HarrisLaplace._parameter_constraints,
        "boosting": ["boolean", make_string_options("learn"), "array-like", None],
        "color_space": [make_string_options("rgb", "opponent", "w", "rg", "hsv", "luv")],
    }

    def __init__(
        self,
        max_points: int | None = None,
        *,
        boosting: Any = True,
        color_space: str = "rgb",
        threshold: float = 1e-14,
        laplacian_threshold: float = 0.0,
        scale_tolerance: float = 0.075,
        k: float = 0.05,
        min_scale: float = 1.4,
        magnification: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            max_points,
            threshold=threshold,
            laplacian_threshold=laplacian_threshold,
            scale_tolerance=scale_tolerance,
            k=k,
            min_scale=min_scale,
            magnification=magnification,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.boosting = boosting
        self.color_space = color_space

    def _check_params(self) -> None:
        super()._check_params()
        if np.ndim(self.boosting):
            weights = np.asarray(self.boosting, float)
            is_finite_triple = weights.shape == (3,) and np.isfinite(weights).all()
            if not is_finite_triple or weights.min() < 0 or weights.max() == 0:
                raise ValueError(
                    "boosting must be three non-negative weights, finite and not all zero, got "
                    f"{self.boosting!r}. Pass one per opponent channel, or True, False or 'learn'."
                )

    def _requires_fit(self) -> bool:
        return isinstance(self.boosting, str)

    def _get_fit_key(self, samples: LazySamples) -> Any:
        return samples.get_sorted_keys()

    def fit_samples(self, samples: Any, y: Any) -> None:
        """Fit `boosting_matrix_`. `fit` calls this method only if ``boosting="learn"``.

        Parameters
        ----------
        samples : sequence of length n_samples
            The training images, as the lazy sequence that `fit` creates.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), or None
            Ignored.
        """
        moments = [matrix for _, matrix in samples.map(_compute_image_moments)]
        moments.sort(key=np.ndarray.tobytes)  # The sum must not depend on the order of the images.
        self.boosting_matrix_ = compute_whitening_matrix(np.mean(moments, axis=0))

    def _has_boosting(self) -> bool:
        return bool(np.ndim(self.boosting) or self.boosting)

    def _apply_boosting(self, rgb: np.ndarray) -> np.ndarray:
        """Return the boosted planes, of shape (3, height, width), or `rgb` if boosting is off."""
        if not self._has_boosting():
            return rgb
        if self._requires_fit():
            return boost_colors(rgb, self.boosting_matrix_)
        weights = self.boosting if np.ndim(self.boosting) else DEFAULT_OPPONENT_WEIGHTS
        return boost_colors(rgb, make_boosting_matrix(np.asarray(weights, float)))

    def _compute_channels(self, rgb: np.ndarray) -> np.ndarray:
        if self.color_space in ("rgb", "opponent") or not self._has_boosting():
            return convert_color_space(self._apply_boosting(rgb), self.color_space)
        # Boosted values can be negative, and the other color spaces are undefined for those.
        clipped_rgb = np.clip(0.5 + self._apply_boosting(rgb - rgb.mean()), 0, 1)
        return convert_color_space(clipped_rgb, self.color_space)
