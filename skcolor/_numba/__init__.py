"""Compilation and explicit vectors: the only imports of numba and llvmlite."""

from skcolor._numba.simd import FOUR_REGISTERS
from skcolor._numba.simd import LANES
from skcolor._numba.simd import Lanes
from skcolor._numba.simd import REGISTER
from skcolor._numba.simd import TWO_REGISTERS
from skcolor._numba.simd import absolute
from skcolor._numba.jit import allocate_aligned_zeros
from skcolor._numba.jit import as_contiguous_array
from skcolor._numba.simd import bits_as_float
from skcolor._numba.simd import bits_to_mask
from skcolor._numba.jit import compiled
from skcolor._numba.vector_math import compute_angle_in_turns
from skcolor._numba.simd import even_lanes
from skcolor._numba.vector_math import exp
from skcolor._numba.simd import float_as_bits
from skcolor._numba.simd import full
from skcolor._numba.simd import get_processor_name
from skcolor._numba.jit import inlined
from skcolor._numba.vector_math import interpolate_peak
from skcolor._numba.simd import lane_max
from skcolor._numba.simd import lane_min
from skcolor._numba.simd import lane_sum
from skcolor._numba.simd import load
from skcolor._numba.simd import load_masked
from skcolor._numba.simd import lowest_bit
from skcolor._numba.simd import mask_to_bits
from skcolor._numba.simd import maximum
from skcolor._numba.simd import minimum
from skcolor._numba.simd import odd_lanes
from skcolor._numba.simd import ramp
from skcolor._numba.jit import round_up
from skcolor._numba.simd import sqrt
from skcolor._numba.simd import store
from skcolor._numba.simd import store_masked
from skcolor._numba.simd import to_float
from skcolor._numba.simd import truncate
from skcolor._numba.simd import where
from skcolor._numba.simd import zip_high
from skcolor._numba.simd import zip_low

__all__ = ['FOUR_REGISTERS', 'LANES', 'Lanes', 'REGISTER', 'TWO_REGISTERS', 'absolute', 'allocate_aligned_zeros', 'as_contiguous_array', 'bits_as_float', 'bits_to_mask', 'compiled', 'compute_angle_in_turns', 'even_lanes', 'exp', 'float_as_bits', 'full', 'get_processor_name', 'inlined', 'interpolate_peak', 'lane_max', 'lane_min', 'lane_sum', 'load', 'load_masked', 'lowest_bit', 'mask_to_bits', 'maximum', 'minimum', 'odd_lanes', 'ramp', 'round_up', 'sqrt', 'store', 'store_masked', 'to_float', 'truncate', 'where', 'zip_high', 'zip_low']
