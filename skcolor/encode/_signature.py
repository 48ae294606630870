"""Clustering each image's descriptors into a signature."""

from typing import Any

import numpy as np

from skcolor._algorithms import KMEANS_BATCH_SIZE, fit_kmeans
from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    POSITIVE_INTEGER,
    RANDOM_STATE_CONSTRAINTS,
    Memory,
    inherit_parameter_docs,
    make_real_interval,
)
from skcolor.base import Stage
from skcolor.encode._projection import project_color_sift
from skcolor.records import Descriptors, Keypoints, Signature, as_descriptors


def _resample_by_response(descriptors: Descriptors, exponent: float) -> np.ndarray | None:
    """Return the row indices of a systematic resample by abs(response) ** exponent, or None."""
    regions = descriptors.regions
    if not exponent or not isinstance(regions, Keypoints) or regions.response is None:
        return None
    cumulative_weights = np.cumsum(np.abs(regions.response, dtype=np.float64) ** exponent)
    if not cumulative_weights[-1]:
        return None
    quantiles = (np.arange(len(descriptors)) + 0.5) / len(descriptors)
    return np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])


@inherit_parameter_docs
class SignatureClusterer(Stage):
    """Cluster each image's descriptors into a signature with k-means.

    Each center's weight is the fraction of the descriptors in its cluster, in which strong
    keypoints count more. An image without descriptors gets a single center at the origin. Every
    image is clustered with the same seed, so its signature does not depend on the batch.

    Parameters
    ----------
    n_clusters : int, default=40
        The number of clusters per image. More clusters lower the inertia, and make the Earth
        Mover's Distance slower to compute. An image with fewer distinct descriptors gets fewer
        clusters.
    response_exponent : float, default=0.125
        If the regions have a `response`, descriptors are resampled in proportion to this power of
        it, from 0 to 1. For Harris corners, 0.125 is the square root of the contrast. Raise it to
        discount faint background; lower it if faint texture identifies the class. 0 counts every
        descriptor once.
    project : bool, default=True
        Whether to project the centers of OpponentSIFT, WSIFT and RGSIFT from 384 features onto 128
        fixed, partly whitened principal axes. That makes the Earth Mover's Distance faster, and
        usually more accurate. Other descriptors are never projected.

    See Also
    --------
    Signature : The record that this stage returns.
    EMDKernel : The kernel between signatures.
    BagOfWords : A histogram over one codebook for all images.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> from skcolor import Descriptors, SignatureClusterer
    >>> SignatureClusterer().transform([Descriptors([[0, 0], [0, 0], [1, 1]])])[0]
    Signature(k=2, d=2)
    """

    _parameter_constraints = {
        "n_clusters": [POSITIVE_INTEGER],
        "response_exponent": [make_real_interval(0, 1)],
        "project": ["boolean"],
        **RANDOM_STATE_CONSTRAINTS,
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }
    _reads_images = False
    _reduces = True
    _batch_size = KMEANS_BATCH_SIZE  # A model from 0.1.0 overrides this.

    def __init__(
        self,
        n_clusters: int = 40,
        *,
        response_exponent: float = 0.125,
        project: bool = True,
        random_state: Any = 0,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.response_exponent = response_exponent
        self.project = project
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> Signature:
        descriptors = as_descriptors(sample, "SignatureClusterer")
        centers, sizes = np.zeros((1, descriptors.values.shape[1]), np.float32), np.ones(1)
        if descriptors.values.size:
            indices = _resample_by_response(descriptors, self.response_exponent)
            centers, sizes = fit_kmeans(
                descriptors.values, self.n_clusters, self._get_seed(), self._batch_size, indices
            )
        if self.project and descriptors.is_color_sift:
            centers = project_color_sift(centers)
        return Signature(centers, sizes)
