"""Distances and kernels between summaries."""

from skcolor.kernels._batch import SignatureBatch
from skcolor.kernels._block import FAST_METRIC
from skcolor.kernels._emd_kernel import EMDDistance, EMDKernel
from skcolor.kernels._exponential import ExponentialKernel
from skcolor.kernels._nystroem import EMDNystroem
from skcolor.kernels._pairwise import pairwise_emd
from skcolor.kernels._pot import solve_with_pot
from skcolor.kernels._sum import MultiFeatureKernelSum
from skcolor.kernels._union import WeightedFeatureUnion

__all__ = [
    "FAST_METRIC",
    "EMDDistance",
    "EMDKernel",
    "EMDNystroem",
    "ExponentialKernel",
    "MultiFeatureKernelSum",
    "SignatureBatch",
    "WeightedFeatureUnion",
    "pairwise_emd",
    "solve_with_pot",
]
