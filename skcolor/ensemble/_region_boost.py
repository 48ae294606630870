"""Boosting on the regions of images."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skcolor._algorithms import (
    PROTOTYPE_CONSTRAINTS,
    Prototypes,
    PrototypeSampler,
    get_descriptor_sets,
    match_prototypes,
)
from skcolor._config import WorkerContextMixin
from skcolor._evaluation import LazySamples
from skcolor._utils import (
    FRACTION,
    PARALLEL_CONSTRAINTS,
    POSITIVE_INTEGER,
    Samples,
    SequenceInputMixin,
    check_memory,
    draw_seed,
    inherit_parameter_docs,
    map_classes,
    run_indexed_tasks,
    to_object_array,
)
from skcolor.ensemble._adaboost import (
    BoostingParams,
    Rules,
    fit_rules,
    iter_round_votes,
    rank_images,
)
from skcolor.ensemble._base import CLASSIFIER_CONSTRAINTS, BaseOneVsRestClassifier

_STAGE_NAME = "RegionBoostClassifier"
_FIRED_RULE_DTYPE = np.dtype(
    [
        ("problem", int),
        ("round", int),
        ("set", object),
        ("region", int),
        ("distance", float),
        ("vote", float),
    ]
)


def _match_sample(prototypes: dict[str, Prototypes], sample: Any) -> tuple[np.ndarray, np.ndarray]:
    return match_prototypes(prototypes, get_descriptor_sets(_STAGE_NAME, sample))


def _collect_distances(
    matches: Iterator[tuple[int, Any]], sample_count: int, prototypes: dict[str, Prototypes]
) -> np.ndarray:
    """Return the table of shape (n_samples, n_prototypes), from indexed matches."""
    shape = sample_count, sum(map(len, prototypes.values()))
    check_memory(8 * shape[0] * shape[1], "The table of distances", "Lower max_prototypes.")
    distances = np.empty(shape, np.float32)
    for index, (_, row) in matches:
        distances[index] = row
    return distances


@inherit_parameter_docs
class RegionBoostClassifier(SequenceInputMixin, WorkerContextMixin, BaseOneVsRestClassifier):
    """AdaBoost whose weak rules test whether an image has a region close to a prototype.

    Each round chooses the training descriptor and the distance threshold with the least weighted
    error. Several classes are boosted one against the rest. Scores are calibrated, and labels are
    masked, as in :class:`OneVsRestSVC`.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of rounds. Raise it when you lower `learning_rate` or `subsample`.
    learning_rate : float, default=1.0
        The factor of each round's vote, at most 1. Lower values overfit less.
    subsample : float, default=1.0
        The fraction of the prototypes from which each round chooses. Lower values are faster, and
        overfit less.
    max_prototypes : int or None, default=50000
        The size of the random sample of training descriptors from which rules are chosen. Fitting
        takes 8 bytes for each prototype and training image. None keeps all descriptors.
    scaling : {"auto", "standard", "mahalanobis"} or None, default="auto"
        The scaling of the descriptors' axes, as in :class:`PrototypeDistances`.
    cv : int, cross-validation splitter, iterable or None, default=3
        The inner folds whose scores set the decision offsets and the probabilities, as in
        :class:`OneVsRestSVC`. None skips this, so that a score is the plain sum of the votes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels or, for a multilabel target, the column indices.
    prototypes_ : dict
        The chosen prototypes of each descriptor set, as in :class:`PrototypeDistances`.
    rule_prototypes_ : ndarray of shape (n_problems, n_estimators)
        Each rule's prototype, counted through `prototypes_` in order. Two classes make one problem.
    thresholds_ : ndarray of shape (n_problems, n_estimators)
        The distance under which each rule fires.
    votes_ : ndarray of shape (n_problems, n_estimators)
        What each rule adds to the score if it fires, and subtracts otherwise.
    intercept_ : ndarray of shape (n_problems,)
        The calibrated offset of each score.
    probability_scale_ : ndarray of shape (n_problems,)
        The factor from a score to a logit.
    multilabel_ : bool
        Whether the target is multilabel.

    See Also
    --------
    PrototypeDistances : The same distances as a table, for any classifier.
    DescriptorUnion : Supplies several descriptor sets to choose from.

    References
    ----------
    M. Fussenegger, A. Opelt, A. Pinz and P. Auer, "Object Recognition Using Segmentation for
    Feature Detection".

    Examples
    --------
    >>> from skcolor import RegionBoostClassifier
    >>> descriptors = [[[0.0], [9.0]], [[1.0], [9.1]], [[0.0], [1.0]], [[0.5]]]
    >>> model = RegionBoostClassifier(2).fit(descriptors, ["object", "object", "none", "none"])
    >>> model.predict([[[0.3], [8.9]]]).tolist()
    ['object']
    """

    _parameter_constraints = {
        "n_estimators": [POSITIVE_INTEGER],
        "learning_rate": [FRACTION],
        "subsample": [FRACTION],
        **PROTOTYPE_CONSTRAINTS,
        **CLASSIFIER_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        learning_rate: float = 1.0,
        subsample: float = 1.0,
        max_prototypes: int | None = 50_000,
        scaling: str | None = "auto",
        class_weight: Any = None,
        class_prior: str = "auto",
        cv: Any = 3,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.max_prototypes = max_prototypes
        self.scaling = scaling
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_samples(self, X: Samples) -> LazySamples:
        return LazySamples.from_input(X, "Descriptors", self.n_jobs, self.verbose)

    def _draw_candidates(
        self, samples: LazySamples, is_used: np.ndarray, seed: int
    ) -> tuple[dict[str, Prototypes], np.ndarray]:
        """Return prototypes from the used samples, and their distances to every sample."""
        # The descriptors are read twice, and holding them costs about as much as the distances.
        sets_by_index = dict(samples.map(functools.partial(get_descriptor_sets, _STAGE_NAME)))
        sampler = PrototypeSampler(self.max_prototypes, seed)
        for index in np.flatnonzero(is_used).tolist():
            with samples.annotate_error(index):
                sampler.add_image(index, sets_by_index[index])
        candidates = sampler.make_prototypes(self.scaling)
        tasks = [(candidates, sets_by_index[index]) for index in range(len(samples))]
        matches = run_indexed_tasks(
            match_prototypes, tasks, "Distances", "image", self.n_jobs, self.verbose
        )
        return candidates, _collect_distances(matches, len(samples), candidates)

    def fit(self, X: Samples, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose a prototype and a threshold for each round, and calibrate the scores.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            Each image's :class:`Descriptors` or :class:`DescriptorSets`.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels or, for each label, 1 (present), 0 (absent) or -1 (ignored).
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative initial weights. Zero is the same as omitting the sample.
        groups : array-like of shape (n_samples,), default=None
            Samples of one group, such as one patient, stay in one inner fold.

        Returns
        -------
        object
            This classifier.
        """
        self._validate_params()
        samples, seed = self._make_samples(X), draw_seed(self.random_state)
        targets = self._make_targets(samples.nodes, y, sample_weight, groups)
        is_used = targets.weights.max(axis=1) > 0
        candidates, distances = self._draw_candidates(samples, is_used, seed)
        rankings = rank_images(distances)
        source_images = np.concatenate([item.sources[:, 0] for item in candidates.values()])
        params = BoostingParams(self.n_estimators, self.learning_rate, self.subsample, seed)

        def fit_problems(problems: list[int], train: np.ndarray) -> Rules:
            is_training = np.isin(np.arange(len(samples)), train)
            # A held-out image's prototypes are at distance zero from it. -1 marks a placeholder.
            pool = np.flatnonzero(is_training[source_images] | (source_images < 0))
            weights = targets.weights * is_training[:, None]
            tasks = [
                (
                    distances,
                    rankings,
                    targets.is_positive[:, index],
                    weights[:, index],
                    pool,
                    params,
                )
                for index in problems
            ]
            return Rules(*map_classes(fit_rules, tasks, "Boosting", self.n_jobs, self.verbose))

        def score_problems(problems: list[int], train: np.ndarray, test: np.ndarray) -> np.ndarray:
            rules = fit_problems(problems, train)
            return functools.reduce(np.add, iter_round_votes(distances[test], rules))

        rules = fit_problems(list(range(targets.weights.shape[1])), np.flatnonzero(is_used))
        self.intercept_ = self._calibrate(targets, score_problems)
        self._keep_chosen_prototypes(candidates, rules)
        return self

    def _keep_chosen_prototypes(self, candidates: dict[str, Prototypes], rules: Rules) -> None:
        chosen_indices, start = np.unique(rules.prototype_indices), 0
        self.rule_prototypes_ = np.searchsorted(chosen_indices, rules.prototype_indices)
        self.thresholds_, self.votes_, self.prototypes_ = rules.thresholds, rules.votes, {}
        for name, prototypes in candidates.items():
            is_in_set = (start <= chosen_indices) & (chosen_indices < start + len(prototypes))
            self.prototypes_[name] = prototypes.select_rows(chosen_indices[is_in_set] - start)
            start += len(prototypes)

    def _iter_matches(self, samples: LazySamples) -> Iterator[tuple[int, Any]]:
        return samples.map(functools.partial(_match_sample, self.prototypes_))

    def _iter_votes(self, X: Samples) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        samples = self._make_samples(X)
        distances = _collect_distances(self._iter_matches(samples), len(samples), self.prototypes_)
        return iter_round_votes(
            distances, Rules(self.rule_prototypes_, self.thresholds_, self.votes_)
        )

    def staged_decision_function(self, X: Samples) -> Iterator[np.ndarray]:
        """Yield the scores after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            Each image's descriptors.

        Yields
        ------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The sum of the votes so far, plus `intercept_`.
        """
        for vote_sums in itertools.accumulate(self._iter_votes(X)):
            yield self._squeeze_binary_scores(vote_sums + self.intercept_)

    def decision_function(self, X: Samples) -> np.ndarray:
        """Return the sum of the votes, plus `intercept_`.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            Each image's descriptors.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores. For two classes, a positive one predicts ``classes_[1]``.
        """
        vote_sums = functools.reduce(np.add, self._iter_votes(X))
        return self._squeeze_binary_scores(vote_sums + self.intercept_)

    def fired_regions(self, X: Samples) -> np.ndarray:
        """Return the regions of each image that satisfy a rule.

        Parameters
        ----------
        X : array-like of shape (n_samples,)
            Each image's descriptors.

        Returns
        -------
        ndarray of shape (n_samples,)
            For each image, a structured array with one row per rule that fired. Its fields are the
            rule's `problem` (a column of the scores), `round` and `vote`, and the `set`, index
            (`region`) and `distance` of the region nearest to the rule's prototype.
        """
        check_is_fitted(self)
        samples, rule_prototypes = self._make_samples(X), self.rule_prototypes_
        set_names = np.repeat(list(self.prototypes_), list(map(len, self.prototypes_.values())))
        results = to_object_array([None] * len(samples))
        for index, (region_indices, distances) in self._iter_matches(samples):
            # A rule without a finite threshold is a constant, and refers to no region.
            is_fired = (
                (distances[rule_prototypes] < self.thresholds_)
                & np.isfinite(self.thresholds_)
                & (region_indices[rule_prototypes] >= 0)
            )
            fired_prototypes = rule_prototypes[is_fired]
            columns = (
                *np.nonzero(is_fired),
                set_names[fired_prototypes],
                region_indices[fired_prototypes],
                distances[fired_prototypes],
                self.votes_[is_fired],
            )
            rows = list(zip(*(column.tolist() for column in columns)))
            results[index] = np.array(rows, _FIRED_RULE_DTYPE)
        return results
