"""Linear scores, with an optional second stage on the scores of all classes.

One class's score ignores that other classes exclude it or occur with it. The second stage is a
kernel ridge regression from all held-out scores to the labels, and its output is added to the
scores. Its Gaussian kernel is approximated by Nyström's method, so its cost is linear in the
number of samples.
"""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_is_fitted, validate_data

from skcolor.ensemble._base import BaseOneVsRestClassifier, ScoreProblems, Targets
from skcolor.ensemble._calibration import iter_splits
from skcolor.ensemble._ridge_solver import RidgeSolver

_FOLD_COUNT = 10  # With fewer, held-out scores differ more from those of the final model.
_MIN_CLASS_SIZE = 5
_MAX_LANDMARKS = 1000
_GAMMA = 1.5  # The kernel's decay per mean squared distance.
_C = 0.4
_MIN_RELATIVE_EIGENVALUE = 1e-6
_MIN_SCORE_DEVIATION = 1e-6  # Scores are in units of the margin. Less variation is rounding error.


def _compute_kernel(scores: np.ndarray, landmarks: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.exp(-cdist(scores * scale, landmarks * scale, "sqeuclidean"))


def _compute_inverse_root(kernel: np.ndarray) -> np.ndarray:
    """Return the map from kernel rows to features whose dot products approximate the kernel."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    is_significant = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    return eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant])


def _find_rarest_labels(targets: Targets) -> np.ndarray:
    """Return each sample's positive problem with the fewest samples, or -1 if it has none."""
    is_positive = targets.is_positive & (targets.weights > 0)
    label_counts = np.where(is_positive, is_positive.sum(axis=0), np.inf)
    return np.where(is_positive.any(axis=1), label_counts.argmin(axis=1), -1)


class BaseStackedClassifier(BaseOneVsRestClassifier):
    """Base class of a classifier whose first stage is linear in `X`.

    Parameters
    ----------
    stacking : bool, default=False
        Whether to add a second stage, which learns from held-out scores which classes exclude or
        accompany each other. It takes ten more fits, or one for each fold of a `cv` that is not a
        number. It is skipped for two classes, for a class of fewer than five samples, and unless
        every sample can be held out while its class remains in training.
    """

    coef_: np.ndarray
    stacking: bool
    stacking_coef_: Any

    def _compute_held_out_scores(
        self, targets: Targets, score_problems: ScoreProblems
    ) -> np.ndarray | None:
        """Return every problem's score of every sample, or None if there is no second stage."""
        problem_count, weights = targets.is_positive.shape[1], targets.weights.max(axis=1)
        strata = _find_rarest_labels(targets) + 1
        class_sizes = np.bincount(strata, minlength=problem_count + 1)[1:]
        if problem_count == 1 or (self._is_multiclass() and class_sizes.min() < _MIN_CLASS_SIZE):
            return None
        cv = _FOLD_COUNT if isinstance(targets.cv, int | np.integer | None) else targets.cv
        scores = np.zeros(targets.is_positive.shape)
        is_pending = weights > 0
        for train, test in iter_splits(cv, strata, weights, targets.groups):
            lacks_class = self._is_multiclass() and len(np.unique(strata[train])) < problem_count
            if len(train) and len(test) and not lacks_class:
                scores[test] = score_problems(list(range(problem_count)), train, test)
                is_pending[test] = False
        return None if is_pending.any() or not weights.any() else scores

    def _fit_outputs(
        self, intercepts: np.ndarray, targets: Targets, score_problems: ScoreProblems
    ) -> None:
        """Fit the second stage and the calibration, given the first stage's `intercepts`."""
        self.stacking_coef_ = None
        scores = self._compute_held_out_scores(targets, score_problems) if self.stacking else None
        if scores is None:
            self.intercept_ = intercepts + self._calibrate(targets, score_problems)
            return
        used_scores = scores[targets.weights.any(axis=1)]
        # Standardized scores have a mean squared distance of twice their number.
        deviations = used_scores.std(axis=0) * np.sqrt(2 * scores.shape[1] / _GAMMA)
        scale = 1 / np.where(deviations > _MIN_SCORE_DEVIATION, deviations, np.inf)
        landmark_indices = np.random.default_rng(0).permutation(len(used_scores))[:_MAX_LANDMARKS]
        landmarks = used_scores[landmark_indices]
        feature_map = _compute_inverse_root(_compute_kernel(landmarks, landmarks, scale))
        solver = RidgeSolver(_compute_kernel(scores, landmarks, scale) @ feature_map, targets, _C)
        duals, biases, _ = solver.fit(list(range(scores.shape[1])), slice(None))
        coefficients = solver.compute_coefficients(duals)

        def score_both_stages(problems: list[int], train: Any, test: Any) -> np.ndarray:
            return scores[np.ix_(test, problems)] + solver.score_fold(problems, train, test)

        offsets = biases - coefficients @ solver.mean + self._calibrate(targets, score_both_stages)
        self.intercept_ = intercepts + offsets
        self.stacking_coef_ = coefficients @ feature_map.T
        self.stacking_landmarks_ = landmarks + offsets  # As `intercept_` shifts the scores.
        self.stacking_scale_ = scale

    def _has_second_stage(self) -> bool:
        return getattr(self, "stacking_coef_", None) is not None

    def _compute_gradients(self, row: np.ndarray) -> np.ndarray:
        """Return each problem's gradient with respect to the first stage's scores of `row`."""
        gradients = np.eye(len(self.coef_))
        if self._has_second_stage():
            scores = self.coef_ @ row + self.intercept_
            landmarks, scale = self.stacking_landmarks_, self.stacking_scale_
            terms = self.stacking_coef_ * _compute_kernel(scores[None], landmarks, scale)
            gradients += terms @ (2 * scale**2 * (landmarks - scores))
        return gradients

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, which are higher for more probable classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows or, for a precomputed kernel, the kernel to the training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores. For two classes, a positive one predicts ``classes_[1]``.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        scores = X @ self.coef_.T + self.intercept_
        if self._has_second_stage():
            kernel = _compute_kernel(scores, self.stacking_landmarks_, self.stacking_scale_)
            scores += kernel @ self.stacking_coef_.T
        return self._squeeze_binary_scores(scores)
