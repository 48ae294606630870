"""Color space conversions of float32 planes of shape (n_channels, height, width)."""

from collections.abc import Callable

import numpy as np

from skcolor._numba import LANES, as_contiguous_array, compiled, load_masked, store_masked

# Equation 4 of van de Sande et al., with O1 corrected. The rows are orthonormal.
OPPONENT = np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])
_BAND_PIXELS = 1 << 20  # The pixel count of one band of rows, which bounds temporary arrays.
_MIN_DENOMINATOR = np.float32(1e-20)
_GRAY_WEIGHTS = np.full((1, 3), 1 / 3)
_OPPONENT_INTENSITY_FIRST = OPPONENT[[2, 0, 1]]


def check_rgb_planes(planes: np.ndarray) -> np.ndarray:
    """Return `planes` if there are three, and otherwise raise `ValueError`."""
    if len(planes) != 3:
        raise ValueError(
            f"This step needs a gray or RGB image, got {len(planes)} bands. Put SelectBands first, "
            "with the indices of three bands or of one."
        )
    return planes


@compiled
def _mix_pixels(weights: np.ndarray, rgb: np.ndarray, out: np.ndarray) -> None:
    """Write `weights @ (R - G, G, B - G)` to `out`. `rgb` has shape (3, n_pixels)."""
    for pixel_index in range(0, rgb.shape[1], LANES):
        green = load_masked(rgb, (1, pixel_index), LANES)
        red_minus_green = load_masked(rgb, (0, pixel_index), LANES) - green
        blue_minus_green = load_masked(rgb, (2, pixel_index), LANES) - green
        for channel in range(len(weights)):
            mixed = (
                red_minus_green * weights[channel, 0]
                + green * weights[channel, 1]
                + blue_minus_green * weights[channel, 2]
            )
            store_masked(out, (channel, pixel_index), mixed)


def mix_channels(matrix: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Apply a linear color transform to each pixel.

    Parameters
    ----------
    matrix : ndarray of shape (n_channels, 3)
        The weights of R, G and B in each output channel.
    rgb : ndarray of shape (3, height, width)
        The float32 planes of R, G and B, from 0 to 1.

    Returns
    -------
    ndarray of shape (n_channels, height, width)
        The float32 planes `matrix @ rgb`.
    """
    # In the basis (R - G, G, B - G), gray pixels have a chroma of exactly zero.
    weights = np.column_stack([matrix[:, 0], matrix.sum(axis=1).round(12), matrix[:, 2]])
    out = np.empty((len(matrix), *rgb.shape[1:]), np.float32)
    _mix_pixels(as_contiguous_array(weights), rgb.reshape(3, -1), out.reshape(len(out), -1))
    return out


def _divide_by_first_plane(planes: np.ndarray) -> np.ndarray:
    """Divide `planes[1:]` by `planes[0]`, in place. Black pixels get 0, as gray pixels do."""
    planes[1:] /= np.maximum(planes[0], _MIN_DENOMINATOR)
    return planes


def _convert_to_intensity_rg(rgb: np.ndarray) -> np.ndarray:
    """Return the intensity and the chromaticities r and g."""
    # r - 1/3 = (R - mean) / (3 mean), which is zero for black and gray pixels.
    matrix = np.vstack([_GRAY_WEIGHTS, (np.eye(3)[:2] - _GRAY_WEIGHTS) / 3])
    planes = _divide_by_first_plane(mix_channels(matrix, rgb))
    planes[1:] += np.float32(1 / 3)
    return planes


def compute_hue_and_chroma(rgb: np.ndarray) -> np.ndarray:
    """Return the polar coordinates of the opponent chroma vector (O2, O1).

    Parameters
    ----------
    rgb : ndarray of shape (3, height, width)
        The float32 planes of R, G and B, from 0 to 1.

    Returns
    -------
    ndarray of shape (2, height, width)
        The hue, in turns from 0 to 1, and the chroma, which is the vector's norm.
    """
    planes = mix_channels(OPPONENT[:2], rgb)
    angle = np.arctan2(planes[0], planes[1]) / np.float32(2 * np.pi)
    np.sqrt(planes[0] ** 2 + planes[1] ** 2, out=planes[1])
    np.add(angle, angle < 0, out=planes[0])
    return planes


def _convert_to_hsv(rgb: np.ndarray) -> np.ndarray:
    """Return the hue in turns, the saturation and the value."""
    red, green, blue = rgb
    hue, saturation, value = planes = np.empty_like(rgb)
    rgb.max(axis=0, out=value)
    chroma = value - rgb.min(axis=0)
    np.divide(chroma, np.maximum(value, _MIN_DENOMINATOR), out=saturation)
    np.add(red - green, 4 * chroma, out=hue)
    np.copyto(hue, blue - red + 2 * chroma, where=green == value)
    np.copyto(hue, green - blue, where=red == value)
    hue /= np.maximum(6 * chroma, _MIN_DENOMINATOR)
    hue += hue < 0
    return planes


def _convert_to_luv(rgb: np.ndarray) -> np.ndarray:
    """Return CIE L*u*v* under D65, divided by 100."""
    rgb_to_xyz = np.array(
        [
            [0.412453, 0.357580, 0.180423],
            [0.212671, 0.715160, 0.072169],
            [0.019334, 0.119193, 0.950227],
        ]
    )
    linear_rgb = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    # u' = 4X / S and v' = 9Y / S, with S = X + 15Y + 3Z. The white point's u', v' are subtracted.
    denominator_weights = np.array([1, 15, 3]) @ rgb_to_xyz
    numerator_weights = rgb_to_xyz[:2] * [[4], [9]]
    white_point_uv = numerator_weights.sum(axis=1) / denominator_weights.sum()
    centered_weights = numerator_weights - np.outer(white_point_uv, denominator_weights)
    planes = _divide_by_first_plane(
        mix_channels(np.vstack([denominator_weights, centered_weights]), linear_rgb)
    )
    luminance = mix_channels(rgb_to_xyz[1:2], linear_rgb)[0]
    planes[0] = np.where(luminance > 0.008856, 1.16 * np.cbrt(luminance) - 0.16, 9.033 * luminance)
    planes[1:] *= 13 * planes[0]
    return planes


COLOR_SPACES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "grey": lambda rgb: mix_channels(_GRAY_WEIGHTS, rgb),
    "rgb": lambda rgb: rgb,
    "opponent": lambda rgb: mix_channels(_OPPONENT_INTENSITY_FIRST, rgb),
    "w": lambda rgb: _divide_by_first_plane(mix_channels(_OPPONENT_INTENSITY_FIRST, rgb)),
    "rg": _convert_to_intensity_rg,
    "hsv": _convert_to_hsv,
    "luv": _convert_to_luv,
}


# The (minimum, maximum) of each channel, for the color spaces whose range is not 0 to 1.
_CHANNEL_RANGES = {
    "opponent": [(0, 3**0.5), (-(0.5**0.5), 0.5**0.5), (-2 / 6**0.5, 2 / 6**0.5)],
    "w": [(0, 3**0.5), (-(1.5**0.5), 1.5**0.5), (-(2**0.5), 0.5**0.5)],
    "luv": [(0, 1), (-0.84, 1.76), (-1.35, 1.08)],
}


def convert_to_unit_range(rgb: np.ndarray, color_space: str) -> np.ndarray:
    """Convert `rgb` to `color_space`, and rescale each channel's full range to [0, 1].

    Parameters
    ----------
    rgb : ndarray of shape (3, height, width)
        The float32 planes of R, G and B, from 0 to 1. "grey" and "rgb" accept any number of bands.
    color_space : str
        A key of `COLOR_SPACES`.

    Returns
    -------
    ndarray of shape (n_channels, height, width)
        The rescaled planes. For "rgb", this is `rgb` itself.
    """
    planes = convert_color_space(rgb, color_space)
    for plane, (min_value, max_value) in zip(planes, _CHANNEL_RANGES.get(color_space, ())):
        plane -= min_value
        plane /= max_value - min_value
    return planes


def convert_color_space(rgb: np.ndarray, color_space: str) -> np.ndarray:
    """Convert `rgb` to `color_space`.

    Parameters
    ----------
    rgb : ndarray of shape (3, height, width)
        The float32 planes of R, G and B, from 0 to 1. "grey" and "rgb" accept any number of bands.
    color_space : str
        A key of `COLOR_SPACES`.

    Returns
    -------
    ndarray of shape (n_channels, height, width)
        One plane for "grey", and otherwise three. For "rgb", this is `rgb` itself.
    """
    _, height, width = rgb.shape
    if len(rgb) != 3 and color_space == "grey":
        return rgb.mean(axis=0, keepdims=True)
    if color_space != "rgb":
        check_rgb_planes(rgb)
    convert_planes = COLOR_SPACES[color_space]
    band_height = -(-_BAND_PIXELS // width)  # Ceiling division.
    if height <= band_height or color_space == "rgb":
        return convert_planes(rgb)
    channel_count = 1 if color_space == "grey" else 3
    out = np.empty((channel_count, height, width), np.float32)
    for top in range(0, height, band_height):
        band_rows = slice(top, top + band_height)
        out[:, band_rows] = convert_planes(as_contiguous_array(rgb[:, band_rows]))
    return out
