import numpy as np

from skcolor._numba import (
    LANES,
    compiled,
    compute_angle_in_turns,
    exp,
    interpolate_peak,
    load_masked,
    store_masked,
)


@compiled
def evaluate_functions(x, y, exponentials, angles):
    for start in range(0, len(x), LANES):
        x_values, y_values = load_masked(x, start, LANES), load_masked(y, start, LANES)
        store_masked(exponentials, start, exp(x_values))
        store_masked(angles, start, compute_angle_in_turns(x_values, y_values))


@compiled
def find_peak_offset(samples):
    return interpolate_peak(samples[0], samples[1], samples[2])


def test_exp_matches_numpy():
    x = np.linspace(-100, 0, 1001, dtype=np.float32)
    exponentials = np.empty_like(x)
    evaluate_functions(x, x, exponentials, np.empty_like(x))
    np.testing.assert_allclose(exponentials, np.exp(np.maximum(x, -80), dtype=float), rtol=1e-5)


def test_angle_matches_arctan2():
    x, y = np.random.default_rng(0).standard_normal((2, 1001), np.float32)
    angles = np.empty_like(x)
    evaluate_functions(x, y, np.empty_like(x), angles)
    np.testing.assert_allclose(angles, np.arctan2(y, x) / (2 * np.pi) % 1, atol=3e-6)


def test_peak_offset_is_clipped_parabola_vertex():
    for vertex in np.linspace(-1, 1, 9):
        samples = -((np.arange(-1, 2) - vertex) ** 2)
        np.testing.assert_allclose(find_peak_offset(samples), np.clip(vertex, -0.5, 0.5))
    assert find_peak_offset(np.ones(3)) == 0
