"""Encoding an image by the mean of its descriptors."""

import numpy as np

from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    Memory,
    inherit_parameter_docs,
    normalize_l2,
)
from skcolor.base import Encoder
from skcolor.records import Descriptors


@inherit_parameter_docs
class MeanPooling(Encoder):
    """Encode an image by the mean of its descriptors, scaled to unit length.

    It suits a network's features, and needs no codebook. An image without descriptors gives zeros.

    See Also
    --------
    PretrainedDescriptor : The local features of a pretrained network.
    ExponentialKernel : The kernel between the rows.

    Examples
    --------
    >>> from skcolor import Descriptors, MeanPooling
    >>> MeanPooling().fit_transform([Descriptors([[6, 0], [0, 8]])])
    array([[0.6, 0.8]], dtype=float32)
    """

    _parameter_constraints = {**MEMORY_CONSTRAINTS, **PARALLEL_CONSTRAINTS}

    def __init__(
        self, *, memory: Memory = None, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def encode_descriptors(self, descriptors: Descriptors) -> np.ndarray:
        return normalize_l2(descriptors.values.sum(axis=0, dtype=np.float64))
