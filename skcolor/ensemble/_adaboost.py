"""AdaBoost over thresholds on the distances from prototypes to images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skcolor._numba import compiled, inlined
from skcolor._utils import split_into_chunks

_TOTAL_WEIGHT = 1 << 52  # Integer weights add exactly, so equally good rules tie exactly.
_TIE_FLAG = 1 << 31  # Marks an image that no threshold separates from the next.
_INDEX_MASK = _TIE_FLAG - 1
_TIE_TOLERANCE_ULPS = 16  # Distances this many float32 steps apart count as equal.
_PROTOTYPES_PER_SORT = 1024
# A compiled call takes milliseconds: long enough for threads to overlap, short enough to interrupt.
_DISTANCES_PER_CALL = 1 << 22


class Rules(NamedTuple):
    """A rule adds its vote if the prototype's distance is under its threshold, or subtracts it."""

    prototype_indices: np.ndarray
    thresholds: np.ndarray
    votes: np.ndarray


class BoostingParams(NamedTuple):
    round_count: int
    learning_rate: float
    subsample: float
    seed: int


class _Problem(NamedTuple):
    """One binary problem's state. The arrays have one element per image."""

    signs: np.ndarray
    weights: np.ndarray
    signed_weights: np.ndarray  # The product of those two, as integers.
    learning_rate: float
    min_error: float  # The error that a perfect rule counts as.


def rank_images(distances: np.ndarray) -> np.ndarray:
    """Sort the images by each column of `distances` (n_images, n_prototypes), and flag ties."""
    rankings = np.empty(distances.shape[::-1], np.uint32)
    chunks = (split_into_chunks(array, _PROTOTYPES_PER_SORT) for array in (rankings, distances.T))
    for ranking_chunk, distance_chunk in zip(*chunks):
        # Positive floats sort as integers, and sorting packed keys is much faster than argsort.
        distance_bits = distance_chunk.view(np.int32).astype(np.int64, order="C")
        keys = distance_bits << 32 | np.arange(len(distances))
        keys.sort()
        ranking_chunk[:] = keys & _INDEX_MASK
        is_tied = np.diff(keys >> 32) <= _TIE_TOLERANCE_ULPS
        ranking_chunk[:, :-1] |= is_tied * np.uint32(_TIE_FLAG)
    return rankings


@inlined
def _find_best_prefix(ranking: np.ndarray, signed_weights: np.ndarray) -> tuple[int, int]:
    """Return the maximum prefix sum of `signed_weights` in `ranking`, and that prefix's length."""
    prefix_sum = max_sum = best_length = 0
    for rank in range(len(ranking)):
        prefix_sum += signed_weights[np.uint32(ranking[rank] & _INDEX_MASK)]
        gain = prefix_sum if ranking[rank] < _TIE_FLAG else 0
        best_length = rank + 1 if gain > max_sum else best_length
        max_sum = max(max_sum, gain)
    return max_sum, best_length


@inlined
def _find_threshold(
    distances: np.ndarray, ranking: np.ndarray, signed_weights: np.ndarray
) -> float:
    """Return the midpoint after the best prefix, which may be empty or hold every image."""
    _, prefix_length = _find_best_prefix(ranking, signed_weights)
    lower = -np.inf
    for rank in range(len(ranking)):
        image = ranking[rank] & _INDEX_MASK
        # An image without weight is ignored or held out, so it must not move the threshold.
        if signed_weights[image] != 0:
            if rank >= prefix_length:
                return (lower + distances[image]) / 2
            lower = np.float64(distances[image])
    return np.inf


@inlined
def _shuffle_prefix(pool: np.ndarray, uniform_draws: np.ndarray) -> None:
    """Move a random sample, with one element per draw, to the start of `pool` (Fisher-Yates)."""
    for index in range(len(uniform_draws)):
        other_index = index + int(uniform_draws[index] * (len(pool) - index))
        pool[index], pool[other_index] = pool[other_index], pool[index]


@inlined
def _select_prototype(rankings: np.ndarray, candidates: np.ndarray, problem: _Problem) -> int:
    """Normalize the weights, and return the index of the first candidate of lowest error."""
    signs, weights, signed_weights, _, _ = problem
    total_weight = 0.0
    for weight in weights:
        total_weight += weight
    for image in range(len(weights)):
        weights[image] /= total_weight
        signed_weights[image] = np.int64(np.ceil(weights[image] * _TOTAL_WEIGHT)) * signs[image]
    best_index, max_gain = 0, -1
    for index in range(len(candidates)):
        gain, _ = _find_best_prefix(rankings[candidates[index]], signed_weights)
        if gain > max_gain:
            best_index, max_gain = index, gain
    return best_index


@inlined
def _update_weights(
    distances: np.ndarray, threshold: float, problem: _Problem
) -> tuple[float, bool]:
    """Reweight the images by a rule. Return its vote, and whether it is perfect."""
    signs, weights, _, learning_rate, min_error = problem

    def is_correct(image: int) -> bool:
        return (distances[image] < threshold) == (signs[image] > 0)

    error = 0.0
    for image in range(len(weights)):
        error += 0.0 if is_correct(image) else weights[image]
    nonzero_error = error if error > 0 else min_error
    vote = learning_rate * 0.5 * np.log((1 - nonzero_error) / nonzero_error)
    correct_factor, incorrect_factor = np.exp(-vote), np.exp(vote)
    for image in range(len(weights)):
        weights[image] *= correct_factor if is_correct(image) else incorrect_factor
    return vote, error == 0


@compiled
def _run_rounds(
    distances: np.ndarray,
    rankings: np.ndarray,
    pool: np.ndarray,
    uniform_draws: np.ndarray,
    problem: _Problem,
    rules: Rules,
) -> int:
    """Fill `rules`, and return the number of prototypes that remain at the start of `pool`.

    Each round samples one candidate per column of `uniform_draws`, or takes all if it has none.
    """
    pool_size = len(pool)
    for round_index in range(len(rules.votes)):
        draws = uniform_draws[round_index, :pool_size]
        _shuffle_prefix(pool[:pool_size], draws)
        best_index = _select_prototype(rankings, pool[: len(draws) or pool_size], problem)
        prototype = pool[best_index]
        column = distances[:, prototype]
        threshold = _find_threshold(column, rankings[prototype], problem.signed_weights)
        rules.prototype_indices[round_index], rules.thresholds[round_index] = prototype, threshold
        rules.votes[round_index], is_perfect = _update_weights(column, threshold, problem)
        if is_perfect and pool_size > 1:
            # A perfect rule leaves the weights unchanged, and would win every round.
            pool_size -= 1
            for index in range(best_index, pool_size):
                pool[index] = pool[index + 1]
    return pool_size


def fit_rules(
    distances: np.ndarray,
    rankings: np.ndarray,
    is_positive: np.ndarray,
    weights: np.ndarray,
    pool: np.ndarray,
    params: BoostingParams,
) -> Rules:
    """Return discrete AdaBoost's rules from the initial `weights`, on the prototypes in `pool`."""
    round_count = params.round_count
    rules = Rules(np.zeros(round_count, int), np.zeros(round_count), np.zeros(round_count))
    if not (weights.any() and len(pool)):
        return rules
    problem = _Problem(
        signs=np.where(is_positive, 1, -1),
        weights=np.array(weights, float),
        signed_weights=np.empty(len(weights), np.int64),
        learning_rate=float(params.learning_rate),
        min_error=0.5 / max(int(np.count_nonzero(weights)), 2),
    )
    generator, pool = np.random.default_rng(params.seed), pool.copy()
    candidate_count = max(round(params.subsample * len(pool)), 1)
    draw_count = candidate_count if params.subsample < 1 else 0
    rounds_per_call = max(_DISTANCES_PER_CALL // (candidate_count * len(weights)), 1)
    for chunk in map(Rules, *(split_into_chunks(array, rounds_per_call) for array in rules)):
        uniform_draws = generator.random((len(chunk.votes), draw_count))
        pool = pool[: _run_rounds(distances, rankings, pool, uniform_draws, problem, chunk)]
    return rules


def iter_round_votes(distances: np.ndarray, rules: Rules) -> Iterator[np.ndarray]:
    """Yield each round's votes, of shape (n_images, n_problems), for stacked `rules`."""
    for prototype_indices, thresholds, votes in zip(*(array.T for array in rules)):
        yield np.where(distances[:, prototype_indices] < thresholds, votes, -votes)
