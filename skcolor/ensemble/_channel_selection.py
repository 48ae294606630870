"""Choosing feature channels for each class."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skcolor._algorithms import check_distances, compute_combined_kernel, compute_mean_distance
from skcolor._utils import (
    PARALLEL_CONSTRAINTS,
    POSITIVE,
    RANDOM_STATE_CONSTRAINTS,
    draw_seed,
    inherit_parameter_docs,
    make_integer_interval,
    map_classes,
)
from skcolor.ensemble._base import CLASSIFIER_CONSTRAINTS, BaseOneVsRestClassifier, Targets
from skcolor.ensemble._calibration import Split
from skcolor.ensemble._svm import fit_svms, score_svm_fold


@inherit_parameter_docs
class ChannelSelectionSVC(BaseOneVsRestClassifier):
    """One SVM per class, each on the feature channels that suit that class.

    For each class, an inner cross-validation ranks the channels by average precision, and then
    chooses how many of the best to combine by exp(-gamma * mean(D / A)). Ties go to more channels,
    and a class with fewer than two samples keeps all of them. Scores are calibrated, and labels
    are masked, as in :class:`OneVsRestSVC`.

    Parameters
    ----------
    C : float, default=10.0
        The inverse regularization strength. Lower it if the labels are noisy.
    gamma : float, default=1.0
        The kernel's decay per mean distance. Raise it for a more local kernel.
    cv : int, default=3
        The number of inner folds, for both the selection and the calibration. More are slower, and
        less noisy.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels or, for a multilabel target, the column indices.
    weights_ : ndarray of shape (n_problems, n_channels)
        Equal for the chosen channels, and zero for the others. Two classes make one problem.
    mean_distance_ : ndarray of shape (n_channels,)
        A, the mean distance between different training samples.
    dual_coef_ : ndarray of shape (n_problems, n_training_samples)
        The weight of each training sample.
    intercept_ : ndarray of shape (n_problems,)
        The constant of each score, including its calibrated offset.
    probability_scale_ : ndarray of shape (n_problems,)
        The factor from a score to a logit.
    multilabel_ : bool
        Whether the target is multilabel.

    See Also
    --------
    OneVsRestSVC : One SVM per class, on one kernel.
    pairwise_emd : Computes one channel's distances.

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import ChannelSelectionSVC
    >>> y = np.arange(30) % 2
    >>> features = np.column_stack([y, np.random.default_rng(0).random(30)])
    >>> distances = np.abs(features[:, None] - features)
    >>> ChannelSelectionSVC().fit(distances, y).score(distances, y)
    1.0
    """

    _parameter_constraints = {
        "C": [POSITIVE],
        "gamma": [POSITIVE],
        **CLASSIFIER_CONSTRAINTS,
        "cv": [make_integer_interval(2, 1000)],
        **RANDOM_STATE_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }

    def __init__(
        self,
        C: float = 10.0,
        gamma: float = 1.0,
        *,
        cv: int = 3,
        class_weight: Any = None,
        class_prior: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _compute_kernel(self, distances: np.ndarray, channel_weights: np.ndarray) -> np.ndarray:
        return compute_combined_kernel(distances, channel_weights / self.mean_distance_, self.gamma)

    def _make_selection_splits(self, targets: Targets, problem: int, seed: int) -> list[Split]:
        """Return the inner folds that have both classes on both sides."""
        labels = targets.is_positive[:, problem]
        if targets.groups is not None:
            splits = targets.iter_splits(self.cv, problem)
            return [split for split in splits if all(len(set(labels[part])) == 2 for part in split)]
        used = np.flatnonzero(targets.weights[:, problem])
        if (fold_count := min(self.cv, *np.bincount(labels[used], minlength=2))) < 2:
            return []
        splitter = StratifiedKFold(fold_count, shuffle=True, random_state=seed)
        return [(used[train], used[test]) for train, test in splitter.split(used, labels[used])]

    def _select_channels(
        self, distances: np.ndarray, targets: Targets, problem: int, splits: list[Split]
    ) -> np.ndarray:
        single_channels = np.eye(np.size(self.mean_distance_))
        if not splits or len(single_channels) == 1:
            return single_channels.mean(axis=0)

        def compute_precision(channel_weights: np.ndarray) -> float:
            kernel, precisions = self._compute_kernel(distances, channel_weights), []
            for train, test in splits:
                scores = score_svm_fold(kernel, targets, self.C, [problem], train, test)[:, 0]
                labels, weights = targets.is_positive[test, problem], targets.weights[test, problem]
                precisions.append(average_precision_score(labels, scores, sample_weight=weights))
            return float(np.mean(precisions))

        single_precisions = np.array([compute_precision(channel) for channel in single_channels])
        ranked_channels = single_channels[np.argsort(-single_precisions, kind="stable")]
        counts = range(len(ranked_channels), 0, -1)
        candidates = [ranked_channels[:count].mean(axis=0) for count in counts]
        precisions = [*map(compute_precision, candidates[:-1]), single_precisions.max()]
        return candidates[np.argmax(precisions)]

    def _fit_problem(
        self, distances: np.ndarray, targets: Targets, problem: int, splits: list[Split]
    ) -> tuple[Any, ...]:
        channel_weights = self._select_channels(distances, targets, problem, splits)
        kernel = self._compute_kernel(distances, channel_weights)
        dual_coefficients, intercepts = fit_svms(kernel, targets, [problem], self.C)
        return channel_weights, dual_coefficients[0], intercepts[0]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the channels, fit the SVMs, and calibrate their scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_samples, n_channels)
            The distances between the training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels or, for each label, 1 (present), 0 (absent) or -1 (ignored).
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A sample with zero weight affects only `mean_distance_`.
        groups : array-like of shape (n_samples,), default=None
            Samples of one group, such as one patient, stay in one inner fold.

        Returns
        -------
        object
            This classifier.
        """
        self._validate_params()
        X = check_distances(self, X, training=True)
        targets, seed = (
            self._make_targets(X, y, sample_weight, groups),
            draw_seed(self.random_state),
        )
        self.mean_distance_ = compute_mean_distance(X)
        tasks = [
            (X, targets, problem, self._make_selection_splits(targets, problem, seed))
            for problem in range(targets.is_positive.shape[1])
        ]
        min_fold_count = min(len(task[-1]) for task in tasks)
        if min_fold_count < self.cv and np.size(self.mean_distance_) > 1:
            warnings.warn(
                f"ChannelSelectionSVC reduced cv={self.cv} to {min_fold_count} for a class that "
                "has too few samples or groups. Lower cv, or add samples.",
                stacklevel=2,
            )
        self.weights_, self.dual_coef_, intercepts = map_classes(
            self._fit_problem, tasks, "Channels", self.n_jobs, self.verbose
        )

        def score_problems(problems: list[int], train: np.ndarray, test: np.ndarray) -> np.ndarray:
            scores = np.empty((len(test), len(problems)))
            for kernel, columns in self._iter_kernels(X, problems):
                shared_problems = [problems[column] for column in columns]
                scores[:, columns] = score_svm_fold(
                    kernel, targets, self.C, shared_problems, train, test
                )
            return scores

        self.intercept_ = intercepts + self._calibrate(targets, score_problems)
        return self

    def _iter_kernels(
        self, distances: np.ndarray, problems: list[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each distinct kernel of `problems`, and the positions of those that use it."""
        problem_weights = self.weights_[problems]
        for channel_weights in np.unique(problem_weights, axis=0):
            positions = np.flatnonzero((problem_weights == channel_weights).all(axis=1))
            yield self._compute_kernel(distances, channel_weights), positions

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, which are higher for more probable classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_training_samples, n_channels)
            The distances to the training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores. For two classes, a positive one predicts ``classes_[1]``.
        """
        check_is_fitted(self)
        X = check_distances(self, X, training=False)
        scores = np.empty((len(X), len(self.weights_)))
        for kernel, columns in self._iter_kernels(X, list(range(len(self.weights_)))):
            scores[:, columns] = kernel @ self.dual_coef_[columns].T
        return self._squeeze_binary_scores(scores + self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags
