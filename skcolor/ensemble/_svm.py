"""One SVM per class, on a shared kernel."""

import functools
import itertools
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skcolor._utils import (
    POSITIVE,
    check_kernel_memory,
    inherit_parameter_docs,
    make_string_options,
)
from skcolor.ensemble._base import CLASSIFIER_CONSTRAINTS, Targets
from skcolor.ensemble._stacking import BaseStackedClassifier

_GRAM_BLOCK_ROWS = 512


def _compute_gram_matrix(rows: np.ndarray) -> np.ndarray:
    """Return `rows @ rows.T`, in blocks so that Ctrl-C can interrupt it."""
    gram = np.empty((len(rows), len(rows)))
    blocks = [
        slice(start, start + _GRAM_BLOCK_ROWS) for start in range(0, len(rows), _GRAM_BLOCK_ROWS)
    ]
    for row_block, column_block in itertools.combinations_with_replacement(blocks, 2):
        gram[row_block, column_block] = rows[row_block] @ rows[column_block].T
        gram[column_block, row_block] = gram[row_block, column_block].T
    return gram


def fit_svms(
    kernel: np.ndarray,
    targets: Targets,
    problems: list[int],
    C: float,
    train: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return dual coefficients of shape (n_problems, n_samples), and the intercepts.

    Only the samples in `train` that have a positive weight are used.
    """
    dual_coefficients, intercepts = np.zeros((len(problems), len(kernel))), np.empty(len(problems))
    train = np.arange(len(kernel)) if train is None else train
    used, used_kernel = np.arange(len(kernel)), kernel
    for row, problem in enumerate(problems):
        weights = targets.weights[:, problem]
        if not np.array_equal(problem_used := train[weights[train] > 0], used):
            used, used_kernel = problem_used, kernel[np.ix_(problem_used, problem_used)]
        labels = targets.is_positive[used, problem]
        if labels.all() or not labels.any():
            intercepts[row] = 1.0 if labels.any() else -1.0
            continue
        with config_context(assume_finite=True):  # The kernel has been validated once.
            svm = SVC(kernel="precomputed", C=C).fit(used_kernel, labels, np.array(weights[used]))
        dual_coefficients[row, used[svm.support_]] = svm.dual_coef_[0]
        intercepts[row] = svm.intercept_[0]
    return dual_coefficients, intercepts


def score_svm_fold(
    kernel: np.ndarray,
    targets: Targets,
    C: float,
    problems: list[int],
    train: np.ndarray,
    test: np.ndarray,
) -> np.ndarray:
    """Fit on the `train` indices, and return the scores of the `test` indices."""
    dual_coefficients, intercepts = fit_svms(kernel, targets, problems, C, train)
    return kernel[test] @ dual_coefficients.T + intercepts


@inherit_parameter_docs
class OneVsRestSVC(BaseStackedClassifier):
    """One support vector machine per class, for binary, multiclass and multilabel targets.

    Out-of-fold scores set the decision offsets and the probabilities, so rare classes are
    predicted too. In a multilabel `y`, -1 ignores that sample for that label, as VOC does with
    "difficult" images.

    Parameters
    ----------
    C : float, default=10.0
        The inverse regularization strength. Lower it if the labels are noisy.
    kernel : {"precomputed", "linear"}, default="precomputed"
        "precomputed" means that `X` is a kernel to the training samples. "linear" suits rows that
        have many more features than there are samples, such as Fisher vectors: it computes their
        Gram matrix once, and keeps one weight vector per class.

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
    ChannelSelectionSVC : Also chooses feature channels for each class.
    sklearn.svm.SVC : The binary solver.

    Examples
    --------
    >>> from skcolor import OneVsRestSVC
    >>> model = OneVsRestSVC(kernel="linear").fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [6]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints = {
        "C": [POSITIVE],
        "kernel": [make_string_options("precomputed", "linear")],
        "stacking": ["boolean"],
        **CLASSIFIER_CONSTRAINTS,
    }

    def __init__(
        self,
        C: float = 10.0,
        kernel: str = "precomputed",
        *,
        stacking: bool = False,
        class_weight: Any = None,
        class_prior: str = "auto",
        cv: Any = 5,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.stacking = stacking
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.cv = cv

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the SVMs, and calibrate their scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_samples) or (n_samples, n_features)
            The training kernel or, with ``kernel="linear"``, the rows.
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
        if self.kernel == "linear":
            check_kernel_memory(len(X), len(X), copies=2)
        elif X.shape[0] != X.shape[1]:
            raise ValueError(
                f"With kernel='precomputed', X must be square, got shape {X.shape}. "
                "For rows of features, use kernel='linear'."
            )
        kernel = _compute_gram_matrix(X) if self.kernel == "linear" else np.asarray(X, np.float64)
        problems = list(range(targets.is_positive.shape[1]))
        dual_coefficients, intercepts = fit_svms(kernel, targets, problems, self.C)
        is_linear = self.kernel == "linear"
        self.coef_ = dual_coefficients.astype(X.dtype) @ X if is_linear else dual_coefficients
        score_problems = functools.partial(score_svm_fold, kernel, targets, self.C)
        self._fit_outputs(intercepts, targets, score_problems)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
