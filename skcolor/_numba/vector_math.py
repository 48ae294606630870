"""Elementary functions for compiled loops."""

import math

from skcolor._numba.jit import inlined
from skcolor._numba.simd import (
    Lanes,
    absolute,
    bits_as_float,
    floor,
    maximum,
    minimum,
    truncate,
    where,
)

_LN_2 = math.log(2)


@inlined
def exp(x: Lanes) -> Lanes:
    """Return e^x for x <= 0, with x clipped from below at -80."""
    x = maximum(x, -80.0)
    # Range reduction: e^x = 2^exponent * e^remainder, with a Taylor series for the second factor.
    exponent = floor(x * (1 / _LN_2) + 0.5)
    remainder = x - exponent * _LN_2
    high_order_terms = 1 / 6 + remainder * (1 / 24 + remainder * (1 / 120 + remainder * (1 / 720)))
    series = 1.0 + remainder * (1.0 + remainder * (0.5 + remainder * high_order_terms))
    power_of_two = bits_as_float((truncate(exponent) + 127) << 23)  # The float32 exponent field.
    return series * power_of_two


@inlined
def compute_octant_angle(x: Lanes, y: Lanes) -> Lanes:
    """Return the angle between (x, y) and the nearest axis, in radians from 0 to about π / 4."""
    abs_x, abs_y = absolute(x), absolute(y)
    ratio = minimum(abs_x, abs_y) / maximum(maximum(abs_x, abs_y), 1e-30)
    squared_ratio = ratio * ratio
    # Abramowitz and Stegun 4.4.47: arctangent on [0, 1], to 1e-5 radians.
    high_order_terms = 0.1801410 + squared_ratio * (-0.0851330 + squared_ratio * 0.0208351)
    return ratio * (0.9998660 + squared_ratio * (-0.3302995 + squared_ratio * high_order_terms))


@inlined
def compute_angle_in_turns(x: Lanes, y: Lanes) -> Lanes:
    """Return the direction of (x, y) as a fraction of a full turn, from 0 to 1."""
    angle = compute_octant_angle(x, y) * (0.5 / math.pi)
    angle = where(absolute(y) > absolute(x), 0.25 - angle, angle)
    angle = where(x < 0.0, 0.5 - angle, angle)
    return where(y < 0.0, 1.0 - angle, angle)


@inlined
def interpolate_peak(previous_value: float, peak_value: float, next_value: float) -> float:
    """Return the offset, from -0.5 to 0.5, of the maximum of the parabola through 3 samples."""
    curvature = 2 * peak_value - previous_value - next_value
    if curvature > 0:
        offset = 0.5 * (next_value - previous_value) / curvature
        return min(max(offset, -0.5), 0.5)
    return 0.0
