"""Color saliency boosting: a linear transform of RGB that amplifies rare color derivatives."""

import numpy as np

from skcolor._numba import LANES, compiled, full, lane_sum
from skcolor.image import OPPONENT, compute_gradient, mix_channels

DEFAULT_OPPONENT_WEIGHTS = (0.850, 0.524, 0.065)  # For O1, O2 and O3, from van de Sande et al.
_MAX_WEIGHT_RATIO = 30  # Bounds the fitted weights: a gray image's moment matrix is singular.


@compiled
def _accumulate_derivative_moments(rgb: np.ndarray, moments: np.ndarray) -> None:
    """Add the outer products of the RGB derivatives in x and y to `moments`, of shape (9,)."""
    for y in range(1, rgb.shape[1] - 1):
        rr = rg = rb = gg = gb = bb = full(0.0, LANES)
        for x in range(1, rgb.shape[2] - 1, LANES):
            red_x, red_y = compute_gradient(rgb[0], y, x)
            green_x, green_y = compute_gradient(rgb[1], y, x)
            blue_x, blue_y = compute_gradient(rgb[2], y, x)
            for red, green, blue in (red_x, green_x, blue_x), (red_y, green_y, blue_y):
                rr = rr + red * red
                rg = rg + red * green
                rb = rb + red * blue
                gg = gg + green * green
                gb = gb + green * blue
                bb = bb + blue * blue
        for index, row_sums in enumerate((rr, rg, rb, rg, gg, gb, rb, gb, bb)):
            moments[index] += lane_sum(row_sums)


def compute_derivative_moments(rgb: np.ndarray) -> np.ndarray:
    """Return the mean 3 x 3 second-moment matrix of the color derivatives."""
    moments = np.zeros(9)
    _accumulate_derivative_moments(rgb, moments)
    return moments.reshape(3, 3) / rgb[0].size


def make_boosting_matrix(opponent_weights: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 transform of RGB that scales the opponent channels by `opponent_weights`."""
    return OPPONENT.T @ np.diag(opponent_weights) @ OPPONENT


def compute_whitening_matrix(moments: np.ndarray) -> np.ndarray:
    """Return the inverse square root of `moments`, scaled to unit Frobenius norm."""
    eigenvalues, eigenvectors = np.linalg.eigh(moments)
    min_eigenvalue = max(eigenvalues[-1] / _MAX_WEIGHT_RATIO**2, 1e-30)
    weights = np.maximum(eigenvalues, min_eigenvalue) ** -0.5
    normalized_weights = weights / np.linalg.norm(weights)
    return eigenvectors @ np.diag(normalized_weights) @ eigenvectors.T


def boost_colors(rgb: np.ndarray, boosting_matrix: np.ndarray) -> np.ndarray:
    """Return `boosting_matrix @ rgb`, scaled to preserve the image's gradient energy.

    Without the scaling, the default weights multiply a gray image's Harris response by 0.065^4.
    """
    moments = compute_derivative_moments(rgb)
    input_energy = np.trace(moments)
    boosted_energy = np.trace(boosting_matrix @ moments @ boosting_matrix.T)
    rounding_error_bound = 1e-6 * input_energy * (boosting_matrix**2).sum()
    if boosted_energy > rounding_error_bound:
        boosting_matrix = boosting_matrix * np.sqrt(input_energy / boosted_energy)
    return mix_channels(boosting_matrix, rgb)
