"""SIFT and its color variants."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skcolor._numba import allocate_aligned_zeros
from skcolor._utils import (
    NON_NEGATIVE,
    PARALLEL_CONSTRAINTS,
    inherit_parameter_docs,
    make_real_interval,
    normalize_l2,
)
from skcolor.describe._describer import PlanarDescriber
from skcolor.describe._histogram import ColorHistogram
from skcolor.describe._orientation import canonicalize_mirror, compute_dominant_angles
from skcolor.describe._sift_core import (
    SIFT_LENGTH,
    WINDOW_RADIUS,
    allocate_scratch_buffers,
    compute_patch_size,
    convert_to_tile_units,
    describe_upright_points,
    describe_warped_points,
)
from skcolor.image import (
    ScaleSpace,
    check_rgb_planes,
    convert_color_space,
    iter_pyramid_levels,
    split_channel_groups,
)
from skcolor.records import Keypoints, Regions, as_keypoints

_MAX_BIN_TO_BLUR_RATIO = 16  # Bounds the pixel count of a window at its pyramid level.


class _Blocks(NamedTuple):
    """The descriptors of each channel, before `min_contrast` and `mirror` are applied."""

    values: np.ndarray  # (n_keypoints, n_channels, SIFT_LENGTH)
    contrasts: np.ndarray  # (n_keypoints, n_channels)

    @classmethod
    def allocate(cls, keypoint_count: int, channel_count: int) -> "_Blocks":
        shape = keypoint_count, channel_count
        return cls(np.empty((*shape, SIFT_LENGTH), np.float32), np.empty(shape))


@inherit_parameter_docs
class SIFT(PlanarDescriber):
    """Describe regions by 4 × 4 histograms of 8 gradient orientations of the intensity.

    The features are ordered by row, column and orientation, counterclockwise on screen from +x.
    Each channel's 128 features are L2-normalized, clipped at 0.2 and normalized again. Elliptical
    keypoints are first affine-normalized, and a segment is described by its circle of equal area.
    The intensity is the mean of the bands, of which there may be any number.

    Parameters
    ----------
    bin_size : float, default=7.0
        The width of a spatial bin, in units of the keypoint's `scale`, from 0.1 to 100. Raise it
        to cover more context at a lower spatial resolution. ``bin_size=3, blur=0.7`` is the classic
        window, which suits matching and fine textures.
    blur : float, default=0.5
        The Gaussian sigma at which gradients are computed, in units of the keypoint's `scale`, up
        to 100. The sigma is rounded to a quarter octave. Lower it for finer detail; raise it to
        suppress noise. A value below ``bin_size / 16`` is raised to that, with a warning.
    upright : bool, default=True
        Whether to ignore the keypoints' orientation. Set it to False for rotation invariance: the
        grid is then rotated by the keypoints' `angle` or, if that is None, by the dominant gradient
        orientation.
    mirror : bool, default=False
        Whether a region and its left-right mirror image get the same descriptor: that of the
        version whose first channel has a positive total x gradient. Set it if the class does not
        depend on a horizontal flip.
    root : bool, default=False
        Whether to return RootSIFT, the square root of the L1-normalized features. Set it to make
        Euclidean distances proportional to Hellinger distances between the histograms.
    min_contrast : float, default=1e-4
        The approximate change in a channel across one bin, for pixel values from 0 to 1, below
        which its 128 features are zero. Raise it so that noise in uniform regions is not amplified.

    See Also
    --------
    OpponentSIFT : SIFT on the opponent color channels.
    ColorGrid : Color statistics on the same grid.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import SIFT, Keypoints
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> SIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=128)
    """

    _parameter_constraints = {
        "bin_size": [make_real_interval(0.1, 100)],
        "blur": [make_real_interval(0, 100)],
        "upright": ["boolean"],
        "mirror": ["boolean"],
        "root": ["boolean"],
        "min_contrast": [NON_NEGATIVE],
        **PARALLEL_CONSTRAINTS,
    }
    _color_space = "grey"
    # The first channel's ratio to the gray image, which is described in its place, or None.
    _intensity_gain: float | None = 1.0

    def __init__(
        self,
        *,
        bin_size: float = 7.0,
        blur: float = 0.5,
        upright: bool = True,
        mirror: bool = False,
        root: bool = False,
        min_contrast: float = 1e-4,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.bin_size = bin_size
        self.blur = blur
        self.upright = upright
        self.mirror = mirror
        self.root = root
        self.min_contrast = min_contrast
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _is_color_sift(self) -> bool:
        # A user's subclass may return other features.
        return type(self) in (OpponentSIFT, WSIFT, RGSIFT)

    def _check_params(self) -> None:
        super()._check_params()
        if self.blur < (min_blur := self.bin_size / _MAX_BIN_TO_BLUR_RATIO):
            warnings.warn(
                f"{type(self).__name__} raised blur={self.blur} to "
                f"bin_size / {_MAX_BIN_TO_BLUR_RATIO} = {min_blur:g}. "
                "Raise blur, or lower bin_size.",
                stacklevel=3,
            )

    def _compute_planes(self, rgb: np.ndarray) -> np.ndarray:
        """Return the channels to describe, with shape (n_channels, height, width)."""
        return convert_color_space(rgb, self._color_space)

    def _compute_frames(self, rgb: np.ndarray, keypoints: Keypoints) -> np.ndarray | None:
        """Return the (n, 2, 2) maps from descriptor axes to image axes, or None for identities."""
        frames = None if keypoints.shape is None else keypoints.shape.astype(np.float64, order="C")
        if self.upright:
            return frames
        if frames is None:
            frames = np.tile(np.eye(2), (len(keypoints), 1, 1))
        angles = keypoints.angle
        if angles is None:
            gray = convert_color_space(rgb, "grey")
            angles = compute_dominant_angles(gray, keypoints.xy, keypoints.scale, frames)
        cos, sin = np.cos(angles), np.sin(angles)
        rotations = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
        return frames @ rotations

    def _fill_blocks(
        self,
        planes: np.ndarray,
        keypoints: Keypoints,
        frames: np.ndarray | None,
        out: _Blocks,
        first_channel: int,
    ) -> None:
        """Write the descriptors of `planes[i]` to channel `first_channel + i` of `out`."""
        root = bool(self.root)
        # Rows are (x, y, bin size), in image pixels.
        image_points = np.column_stack([keypoints.xy, keypoints.scale]) * [1.0, 1.0, self.bin_size]
        window_bottoms = image_points[:, 1] + WINDOW_RADIUS * image_points[:, 2]
        blur = max(self.blur, self.bin_size / _MAX_BIN_TO_BLUR_RATIO)
        levels = iter_pyramid_levels(ScaleSpace(planes), keypoints.scale * blur)
        for level, pixel_size, sigma, indices in levels:
            indices = indices[np.argsort(window_bottoms[indices], kind="stable")]
            points = image_points[indices] / pixel_size
            max_bin_size = points[:, 2].max()
            if frames is None:
                # tile_size depends only on the level, so keypoints do not affect each other.
                points, tile_size = convert_to_tile_units(points, sigma * self.bin_size / blur)
                _, height, width = level.shape
                buffers = allocate_scratch_buffers(
                    height, width, tile_size, max_bin_size / tile_size
                )
                for channel, plane in enumerate(level, first_channel):
                    describe_upright_points(
                        plane, points, tile_size, indices, root, buffers, *out, channel
                    )
            else:
                level_frames = frames[indices].reshape(-1, 4)
                patch_size = compute_patch_size(max_bin_size)
                patch = allocate_aligned_zeros(patch_size, patch_size)
                patch_point = np.empty((1, 3))
                buffers = allocate_scratch_buffers(patch_size, patch_size, 1, max_bin_size)
                scratch = patch, patch_point, buffers
                for channel, plane in enumerate(level, first_channel):
                    describe_warped_points(
                        plane, points, level_frames, indices, root, *scratch, *out, channel
                    )

    def _compute_descriptors(
        self, rgb: np.ndarray, regions: Regions, intensity: _Blocks | None = None
    ) -> np.ndarray:
        """Return the descriptors. `intensity` holds those of the gray image, if they are known."""
        keypoints = as_keypoints(regions)
        frames = self._compute_frames(rgb, keypoints)
        planes = self._compute_planes(rgb)
        blocks, first_channel = _Blocks.allocate(len(keypoints), len(planes)), 0
        if intensity is not None:
            blocks.values[:, :1], blocks.contrasts[:, :1] = intensity
            planes, first_channel = planes[1:], 1
        elif self._intensity_gain not in (None, 1):
            planes[:1] = convert_color_space(rgb, "grey")
        del rgb
        for group in split_channel_groups(planes):
            self._fill_blocks(planes[group], keypoints, frames, blocks, first_channel + group.start)
        descriptors, contrasts = blocks
        contrasts[:, 0] *= self._intensity_gain or 1
        descriptors[contrasts <= self.min_contrast] = 0
        if self.mirror:
            canonicalize_mirror(descriptors)
        return descriptors.reshape(len(keypoints), descriptors.shape[1] * SIFT_LENGTH)

    def _get_sharing_key(self) -> Hashable:
        has_intensity = type(self) in (SIFT, OpponentSIFT, WSIFT, RGSIFT)
        return (
            ("SIFT", self.bin_size, self.blur, self.root)
            if has_intensity and self.upright
            else None
        )

    def _iter_shared_descriptors(
        self, describers: Sequence[Any], rgb: np.ndarray, keypoints: Keypoints
    ) -> Iterator[np.ndarray]:
        intensity = _Blocks.allocate(len(keypoints), 1)
        self._fill_blocks(convert_color_space(rgb, "grey"), keypoints, None, intensity, 0)
        for describer in describers:
            yield describer._compute_descriptors(rgb, keypoints, intensity)


@inherit_parameter_docs
class OpponentSIFT(SIFT):
    """Describe regions by SIFT on the three opponent color channels.

    The channels are O3 = (R + G + B) / √3, O1 = (R - G) / √2 and O2 = (R + G - 2B) / √6, in that
    order. The 384 features are invariant to a scale and a shift of the intensity.

    See Also
    --------
    SIFT : The descriptor of each channel.
    WSIFT : SIFT on opponent channels that are divided by the intensity.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Keypoints, OpponentSIFT
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> OpponentSIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=384)
    """

    _color_space = "opponent"
    _intensity_gain = 3**0.5


@inherit_parameter_docs
class WSIFT(SIFT):
    """Describe regions by SIFT on the intensity and the W color invariants.

    The channels are O3, O1 / O3 and O2 / O3, as :class:`OpponentSIFT` defines them. The 384
    features are invariant to a scale of the intensity. This descriptor is also known as C-SIFT.

    See Also
    --------
    SIFT : The descriptor of each channel.
    OpponentSIFT : SIFT on O3, O1 and O2.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import WSIFT, Keypoints
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> WSIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=384)
    """

    _color_space = "w"
    _intensity_gain = 3**0.5


@inherit_parameter_docs
class RGSIFT(SIFT):
    """Describe regions by SIFT on the intensity and the r and g chromaticities.

    The chromaticities are R / (R + G + B) and G / (R + G + B). The 384 features are invariant to a
    scale of the intensity.

    See Also
    --------
    SIFT : The descriptor of each channel.
    WSIFT : SIFT on opponent channels that are divided by the intensity.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import RGSIFT, Keypoints
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> RGSIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=384)
    """

    _color_space = "rg"


@inherit_parameter_docs
class RGBSIFT(SIFT):
    """Describe regions by SIFT on R, G and B.

    Each channel is normalized separately, so the 384 features are invariant to a gain and an offset
    of each channel.

    See Also
    --------
    SIFT : The descriptor of each channel.
    OpponentSIFT : SIFT on the opponent color channels.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import RGBSIFT, Keypoints
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> RGBSIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=384)
    """

    _intensity_gain = None

    def _compute_planes(self, rgb: np.ndarray) -> np.ndarray:
        return check_rgb_planes(rgb)


@inherit_parameter_docs
class HSVSIFT(SIFT):
    """Describe regions by SIFT on the value, the hue and the saturation.

    The 384 features are invariant to a scale of the intensity. Hue is discontinuous at red, where
    it wraps from 1 to 0, and is unstable near gray.

    See Also
    --------
    SIFT : The descriptor of each channel.
    HueSIFT : SIFT concatenated with a hue histogram that is weighted by chroma.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import HSVSIFT, Keypoints
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> HSVSIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=384)
    """

    _intensity_gain = None

    def _compute_planes(self, rgb: np.ndarray) -> np.ndarray:
        return convert_color_space(rgb, "hsv")[[2, 0, 1]]


@inherit_parameter_docs
class HueSIFT(SIFT):
    """Describe regions by SIFT on the intensity, concatenated with a hue histogram.

    The histogram has 36 bins and unit L2 norm, or is zero for a gray region. The 164 features are
    invariant to a scale and a shift of the intensity.

    See Also
    --------
    SIFT : The first 128 features.
    ColorHistogram : The hue histogram alone.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import HueSIFT, Keypoints
    >>> image = np.random.default_rng(0).random((32, 32, 3))
    >>> HueSIFT().transform([Keypoints(image, [[16, 16], [10, 20]], scale=2.0)])[0]
    Descriptors(n=2, d=164)
    """

    def _compute_descriptors(
        self, rgb: np.ndarray, regions: Regions, intensity: _Blocks | None = None
    ) -> np.ndarray:
        hue_histograms = ColorHistogram("hue")._compute_descriptors(rgb, regions)
        hue_histograms = np.sqrt(hue_histograms) if self.root else normalize_l2(hue_histograms)
        return np.hstack([super()._compute_descriptors(rgb, regions, intensity), hue_histograms])
