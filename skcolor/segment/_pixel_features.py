"""The pixel features of Similarity-Measure segmentation.

Each extractor accepts RGB planes of shape (3, height, width) with values from 0 to 255. It returns
planes of shape (n_planes, height, width) and a divisor: the feature is `planes / divisor`. The
division is deferred so that the sums are exact for 8-bit images.
"""

from collections.abc import Callable

import numpy as np

ScaledFeature = tuple[np.ndarray, float]  # The planes and their divisor.


def _compute_box_sum(plane: np.ndarray) -> np.ndarray:
    """Return the sum over each 3 x 3 neighborhood, with edge padding."""
    padded = np.pad(plane, 1, "edge")
    vertical_sums = padded[:-2] + padded[1:-1] + padded[2:]
    return vertical_sums[:, :-2] + vertical_sums[:, 1:-1] + vertical_sums[:, 2:]


def extract_intensity(rgb: np.ndarray) -> ScaledFeature:
    """Return the mean of R, G and B."""
    return rgb.sum(axis=0, keepdims=True), 3


def _extract_color(rgb: np.ndarray) -> ScaledFeature:
    """Return R, G and B."""
    return rgb, 1


def _extract_brightness(rgb: np.ndarray) -> ScaledFeature:
    """Return the maximum of R, G and B."""
    return rgb.max(axis=0, keepdims=True), 1


def _extract_high_pass(rgb: np.ndarray) -> ScaledFeature:
    """Return the intensity's 3 x 3 Laplacian with center weight 8."""
    channel_sum = rgb.sum(axis=0)
    return (9 * channel_sum - _compute_box_sum(channel_sum))[None], 3


def _extract_texture(rgb: np.ndarray) -> ScaledFeature:
    """Return the intensity's standard deviation over 3 x 3 pixels."""
    channel_sum = rgb.sum(axis=0, dtype=np.float64)
    # The intensity's variance times 27², for 3 channels and 9 pixels.
    scaled_variance = np.maximum(
        9 * _compute_box_sum(channel_sum**2) - _compute_box_sum(channel_sum) ** 2, 0
    )
    return np.sqrt(scaled_variance, dtype=np.float32)[None], 27


def _extract_local_binary_pattern(rgb: np.ndarray) -> ScaledFeature:
    """Return the 8 bit planes of the intensity's local binary pattern."""
    from skimage.feature import local_binary_pattern

    # The factor 256 preserves 16-bit precision. Edge padding overrides scikit-image's zero padding.
    gray_levels = np.pad(np.rint(rgb.sum(axis=0) * 256).astype(np.int32), 1, "edge")
    codes = local_binary_pattern(gray_levels, 8, 1)[1:-1, 1:-1].astype(np.uint8)
    return np.unpackbits(codes[None], axis=0).astype(np.float32), 1


def _extract_wavelet_details(rgb: np.ndarray) -> ScaledFeature:
    """Return the three detail subbands of the intensity's undecimated CDF 5/3 wavelet transform."""
    import pywt

    height, width = rgb.shape[1:]
    # swt2 requires even dimensions, and extends the image periodically.
    padded = np.pad(rgb.sum(axis=0), ((4, 4 + height % 2), (4, 4 + width % 2)), "edge")
    _, detail_subbands = pywt.swt2(padded, "bior2.2", level=1)[0]
    return np.array(detail_subbands)[:, 4 : 4 + height, 4 : 4 + width], 3


FEATURE_EXTRACTORS: dict[str, Callable[[np.ndarray], ScaledFeature]] = {
    "intensity": extract_intensity,
    "color": _extract_color,
    "brightness": _extract_brightness,
    "high_pass": _extract_high_pass,
    "texture": _extract_texture,
    "lbp": _extract_local_binary_pattern,
    "wavelets": _extract_wavelet_details,
}
