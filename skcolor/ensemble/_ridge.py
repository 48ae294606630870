"""One ridge regression per class."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from skcolor._utils import POSITIVE, inherit_parameter_docs
from skcolor.ensemble._base import CLASSIFIER_CONSTRAINTS
from skcolor.ensemble._ridge_solver import RidgeSolver
from skcolor.ensemble._stacking import BaseStackedClassifier


@inherit_parameter_docs
class OneVsRestRidge(BaseStackedClassifier):
    """One linear least-squares classifier per class, for long rows such as Fisher vectors.

    Each is a ridge regression on targets of -1 and 1. Scores are calibrated, and labels are masked,
    as in :class:`OneVsRestSVC`. Up to 6,000 samples it computes their Gram matrix once. Above that,
    the memory and the time of an iteration are linear in the number of samples.

    Parameters
    ----------
    C : float, default=100.0
        The inverse regularization strength: the penalty is the rows' total variance divided by
        `C`. Lower it if the labels are noisy.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels or, for a multilabel target, the column indices.
    coef_ : ndarray of shape (n_problems, n_features)
        The weight of each column of `X`. Two classes make one problem.
    intercept_ : ndarray of shape (n_problems,)
        The constant of each score, including its calibrated offset.
    probability_scale_ : ndarray of shape (n_problems,)
        The factor from a score to a logit.
    stacking_coef_ : ndarray of shape (n_problems, n_landmarks) or None
        The second stage's weight for each landmark, or None without a second stage.
    stacking_landmarks_ : ndarray of shape (n_landmarks, n_problems)
        The held-out scores of at most 1,000 training samples. Defined only with a second stage.
    stacking_scale_ : ndarray of shape (n_problems,)
        The factor of each score in the distance to a landmark. Defined only with a second stage.
    multilabel_ : bool
        Whether the target is multilabel.

    See Also
    --------
    OneVsRestSVC : The same interface with the hinge loss, and for precomputed kernels.

    Examples
    --------
    >>> from skcolor import OneVsRestRidge
    >>> model = OneVsRestRidge().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [6]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints = {"C": [POSITIVE], "stacking": ["boolean"], **CLASSIFIER_CONSTRAINTS}

    def __init__(
        self,
        C: float = 100.0,
        *,
        stacking: bool = False,
        class_weight: Any = None,
        class_prior: str = "auto",
        cv: Any = 5,
    ) -> None:
        self.C = C
        self.stacking = stacking
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.cv = cv

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the regressions, and calibrate their scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels or, for each label, 1 (present), 0 (absent) or -1 (ignored).
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Zero is the same as omitting the sample.
        groups : array-like of shape (n_samples,), default=None
            Samples of one group, such as one patient, stay in one inner fold.

        Returns
        -------
        object
            This classifier.
        """
        self._validate_params()
        X = validate_data(self, X, dtype=[np.float64, np.float32])
        targets = self._make_targets(X, y, sample_weight, groups)
        solver = RidgeSolver(X, targets, self.C)
        problems = list(range(targets.is_positive.shape[1]))
        duals, biases, _ = solver.fit(problems, slice(None))
        self.coef_ = solver.compute_coefficients(duals)
        intercepts = biases - self.coef_ @ solver.mean
        self._fit_outputs(intercepts, targets, solver.score_fold)
        return self
