"""Encoding an image by its distances to prototype descriptors."""

import functools
from typing import Any

import numpy as np

from skcolor._algorithms import (
    PROTOTYPE_CONSTRAINTS,
    PrototypeSampler,
    get_descriptor_sets,
    match_prototypes,
)
from skcolor._evaluation import LazySamples
from skcolor._utils import PARALLEL_CONSTRAINTS, inherit_parameter_docs
from skcolor.base import Encoder


@inherit_parameter_docs
class PrototypeDistances(Encoder):
    """Encode an image by the distance from each prototype to the image's nearest descriptor.

    The prototypes are sampled from the training descriptors, and each gives one column. A decision
    stump on a column is the weak learner of Fussenegger et al., and any tabular classifier accepts
    the output. An image without regions gets a distance that exceeds the distance between any two
    prototypes.

    Parameters
    ----------
    max_prototypes : int or None, default=5000
        The maximum number of prototypes, which is divided equally among the descriptor sets. More
        prototypes cover rarer regions; the time and the output's length grow in proportion. None
        keeps every training descriptor.
    scaling : {"auto", "standard", "mahalanobis"} or None, default="auto"
        The scaling that is applied before Euclidean distances are computed. "standard" gives each
        feature unit variance, and "mahalanobis" also decorrelates the features. "auto"
        standardizes descriptors of fewer than 64 features, and does not scale longer ones, such as
        SIFT. None disables scaling.

    Attributes
    ----------
    prototypes_ : dict of str to Prototypes
        The prototypes of each descriptor set, whose name is "" without a :class:`DescriptorUnion`.
        Each has `values` of shape (n_prototypes, n_features), and `sources` of shape
        (n_prototypes, 2): the indices of the training image and of its region.

    See Also
    --------
    RegionBoostClassifier : Boosting on the same distances, which reports the matching regions.
    DescriptorUnion : Compute several descriptor sets per image.

    References
    ----------
    M. Fussenegger, A. Opelt, A. Pinz and P. Auer, "Object Recognition Using Segmentation for
    Feature Detection".

    Examples
    --------
    >>> from skcolor import Descriptors, PrototypeDistances
    >>> encoder = PrototypeDistances(scaling=None).fit([Descriptors([[0, 0], [3, 4]])])
    >>> encoder.transform([Descriptors([[0, 0], [9, 12]])]).tolist()
    [[0.0, 5.0]]
    """

    _parameter_constraints = {**PROTOTYPE_CONSTRAINTS, **PARALLEL_CONSTRAINTS}

    def __init__(
        self,
        max_prototypes: int | None = 5000,
        *,
        scaling: str | None = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.max_prototypes = max_prototypes
        self.scaling = scaling
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _get_fit_key(self, samples: LazySamples) -> Any:
        return [node.key for node in samples.nodes]  # `sources` depends on the order.

    def fit_samples(self, samples: Any, y: Any) -> None:
        sampler = PrototypeSampler(self.max_prototypes, self._seed)
        get_sets = functools.partial(get_descriptor_sets, type(self).__name__)
        for index, sets in samples.map(get_sets):
            with samples.annotate_error(index):
                sampler.add_image(index, sets)
        self.prototypes_ = sampler.make_prototypes(self.scaling)

    def transform_sample(self, sample: Any) -> np.ndarray:
        sets = get_descriptor_sets(type(self).__name__, sample)
        _, distances = match_prototypes(self.prototypes_, sets)
        return distances

    def encode_descriptors(self, descriptors: Any) -> np.ndarray:
        return self.transform_sample(descriptors)

    def _get_column_names(self) -> list[str]:
        return [
            f"{name or 'prototype'}_image{image_index}_region{region_index}"
            for name, prototypes in self.prototypes_.items()
            for image_index, region_index in prototypes.sources
        ]
