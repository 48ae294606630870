"""Metrics of pooled predictions, with jackknife intervals over groups and chance levels."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special, stats

CONFIDENCE_LEVEL = 0.95
# More groups are merged into this many blocks, which are as independent as the groups.
_MAX_BLOCK_COUNT = 200
# The jackknife variance is zero if no group has an error. This term is the variance that half an
# unobserved group with the opposite outcome would add, in units of 1 / group_count ** 2.
_PRIOR_VARIANCE = 0.5
_MAX_VARIANCE = 0.25  # Of any value from 0 to 1.
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"


class Estimate(NamedTuple):
    """A metric with its 95% confidence interval. All fields are NaN if it is undefined.

    Parameters
    ----------
    value : float
        The metric on the pooled predictions.
    low, high : float
        The ends of the confidence interval.
    chance : float
        The expected value for a classifier that disregards the images.
    """

    value: float
    low: float
    high: float
    chance: float


class Statistic(NamedTuple):
    """A metric, with what its interval is computed from."""

    value: float
    replicates: np.ndarray  # The value without each block of groups.
    group_count: float  # The effective number of groups in its denominator.
    chance: float
    unobserved_variance: float = 0.0  # Of classes that occur in one block only.


def _divide(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    quotients = np.full(numerators.shape, np.nan)
    return np.divide(numerators, denominators, out=quotients, where=denominators > 0)


def average_statistics(statistics: Sequence[Statistic]) -> Statistic:
    """Return the unweighted mean of those `statistics` that are defined."""
    defined = [statistic for statistic in statistics if not np.isnan(statistic.value)]
    if not defined:
        return statistics[0]
    values, replicates, group_counts, chances, variances = map(np.array, zip(*defined))
    count = len(defined)
    return Statistic(
        values.mean(),
        replicates.mean(axis=0),
        count**2 / np.sum(1 / group_counts),
        chances.mean(),
        variances.sum() / count**2,
    )


class Jackknife:
    """Computes statistics on all images, and without each block of groups in turn."""

    def __init__(self, groups: np.ndarray) -> None:
        _, self._groups = np.unique(groups, return_inverse=True)
        blocks = self._groups % _MAX_BLOCK_COUNT
        # Row 0 keeps every image.
        self._is_kept = blocks != np.arange(-1, blocks.max() + 1)[:, None]

    def _count_groups(self, mask: np.ndarray) -> float:
        """Return Kish's effective number of groups, which is lower if their sizes differ."""
        sizes = np.bincount(self._groups[mask])
        return sizes.sum() ** 2 / max(np.square(sizes).sum(), 1)

    def _make_statistic(self, values: np.ndarray, group_count: float, chance: float) -> Statistic:
        is_undefined = np.isnan(values[1:])
        replicates = np.where(is_undefined, values[0], values[1:])
        return Statistic(
            values[0], replicates, group_count, chance, _MAX_VARIANCE * is_undefined.any()
        )

    def compute_rate(self, is_success: np.ndarray, mask: np.ndarray, chance: float) -> Statistic:
        """Return the mean of `is_success` over `mask`."""
        success_counts = self._is_kept[:, is_success & mask].sum(axis=1)
        rates = _divide(success_counts, self._is_kept[:, mask].sum(axis=1))
        return self._make_statistic(rates, self._count_groups(mask), chance)

    def compute_ranking(
        self, is_positive: np.ndarray, scores: np.ndarray
    ) -> tuple[Statistic, Statistic]:
        """Return the average precision without interpolation, and the area under the ROC curve."""
        order = np.argsort(-scores)
        sorted_keys, is_kept = -scores[order], self._is_kept[:, order]
        counts = np.pad(is_kept.cumsum(axis=1, dtype=np.int32), ((0, 0), (1, 0)))
        is_kept_positive = is_kept[:, is_positive[order]]
        positive_counts = np.pad(is_kept_positive.cumsum(axis=1), ((0, 0), (1, 0)))
        # For each positive, the numbers of images and of positives that score higher than it,
        # and that score at least as high.
        keys = sorted_keys[is_positive[order]]
        higher, at_least = (counts[:, sorted_keys.searchsorted(keys, s)] for s in _SIDES)
        true_higher, true_at_least = (
            positive_counts[:, keys.searchsorted(keys, s)] for s in _SIDES
        )
        positive_totals = positive_counts[:, -1]
        negative_totals = counts[:, -1] - positive_totals
        precisions = true_at_least / np.maximum(at_least, 1)
        average_precisions = _divide((precisions * is_kept_positive).sum(axis=1), positive_totals)
        inversions = (higher - true_higher + at_least - true_at_least) / 2
        pair_counts = positive_totals * negative_totals
        areas = 1 - _divide((inversions * is_kept_positive).sum(axis=1), pair_counts)
        positive_groups, negative_groups = map(self._count_groups, (is_positive, ~is_positive))
        all_groups = self._count_groups(np.ones_like(is_positive))
        chance = _compute_chance_average_precision(is_positive.mean(), all_groups)
        return (
            self._make_statistic(average_precisions, positive_groups, chance),
            self._make_statistic(areas, min(positive_groups, negative_groups), 0.5),
        )


def _compute_chance_average_precision(prevalence: float, group_count: float) -> float:
    """Return the expected average precision of a random ranking of equally large groups.

    A positive at rank k has the expected precision (1 + (k - 1) (m - 1) / (n - 1)) / k, with m
    positives among n. Its mean over k exceeds the prevalence m / n, most of all for a small n.
    """
    if group_count <= 1:
        return prevalence
    harmonic_number = special.digamma(group_count + 1) + np.euler_gamma
    return prevalence + (1 - prevalence) * (harmonic_number - 1) / (group_count - 1)


def _compute_variance(statistic: Statistic) -> float:
    jackknife_variance = (len(statistic.replicates) - 1) * statistic.replicates.var()
    prior_variance = _PRIOR_VARIANCE / statistic.group_count**2
    return jackknife_variance + statistic.unobserved_variance + prior_variance


def _compute_quantile(statistic: Statistic) -> float:
    # Wilson's interval widens for a small count by itself, so this counts all classes' blocks.
    return stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, max(len(statistic.replicates) - 1, 1))


def make_estimate(statistic: Statistic, variance_factor: float) -> Estimate:
    """Return Wilson's interval, for the number of trials that has the statistic's variance."""
    value = statistic.value
    if np.isnan(value):
        return Estimate(np.nan, np.nan, np.nan, np.nan)
    trial_variance = value * (1 - value) + _PRIOR_VARIANCE / statistic.group_count
    trial_count = trial_variance / (variance_factor * _compute_variance(statistic))
    ratio = _compute_quantile(statistic) ** 2 / trial_count
    center = (value + ratio / 2) / (1 + ratio)
    radius = np.sqrt(ratio * value * (1 - value) + ratio**2 / 4) / (1 + ratio)
    low, high = np.clip([center - radius, center + radius], [0, value], [value, 1])
    return Estimate(*map(float, (value, low, high, statistic.chance)))


def estimate_difference(first: Statistic, second: Statistic, variance_factor: float) -> Estimate:
    """Return the paired interval of `first` minus `second`, which have the same blocks."""
    value = first.value - second.value
    paired = first._replace(replicates=first.replicates - second.replicates)
    radius = _compute_quantile(paired) * np.sqrt(variance_factor * _compute_variance(paired))
    return Estimate(*map(float, (value, max(value - radius, -1), min(value + radius, 1), 0)))
