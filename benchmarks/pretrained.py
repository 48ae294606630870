"""Compare the pretrained preset with a tuned linear probe of the same network, on the VOC fifth.

python benchmarks/pretrained.py VOC_DIRECTORY

domains.py compares the same systems on the few-label sets.
"""

import sys
from functools import partial

import numpy as np
from common import LARGE_CACHE_BYTES, load_voc_split, measure_cost, print_table
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline

import skcolor as sc
from skcolor.metrics import voc_average_precision, voc_average_precision_scorer
from skcolor.presets import make_pretrained_classifier

C_CANDIDATES = 0.3, 1, 3, 10, 100
INNER_FOLD_COUNT = 3
VOC_STRIDE = 5


class TunedLinearSVC(ClassifierMixin, BaseEstimator):
    """Linear one-vs-rest SVMs, with C chosen by inner cross-validation that respects `groups`."""

    __metadata_request__fit = {"groups": True}

    def fit(self, X, y, groups=None):
        if np.ndim(y) == 2:
            splitter_type, scoring = KFold, voc_average_precision_scorer
        else:
            splitter_type = StratifiedKFold if groups is None else StratifiedGroupKFold
            scoring = "balanced_accuracy"
        splitter = splitter_type(INNER_FOLD_COUNT, shuffle=True, random_state=0)
        search = GridSearchCV(
            sc.OneVsRestSVC(cv=None),
            {"C": C_CANDIDATES},
            scoring=scoring,
            cv=list(splitter.split(X, y, groups)),
            refit=False,
        )
        self.C_ = search.fit(X.astype(np.float64) @ X.T, y).best_params_["C"]
        self.svc_ = sc.OneVsRestSVC(self.C_, kernel="linear").fit(X, y, groups=groups)
        self.classes_ = self.svc_.classes_
        return self

    def decision_function(self, X):
        return self.svc_.decision_function(X)

    def predict(self, X):
        return self.svc_.predict(X)


def make_linear_probe(**descriptor_params):
    """Return tuned linear SVMs on the unit-length class token of the preset's network."""
    network = make_pretrained_classifier()[:-2]
    network["descriptor"].set_params(**descriptor_params)
    features = make_pipeline(sc.SelectDescriptors("class"), sc.MeanPooling())
    return Pipeline([*network.steps, ("features", features), ("svc", TunedLinearSVC())])


def make_mean_token_classifier():
    """Return SVMs on the exponential kernel of the class token and the mean patch token."""
    channels = [
        (name, make_pipeline(sc.SelectDescriptors(name), sc.MeanPooling(), sc.ExponentialKernel()))
        for name in ("class", "blocks")
    ]
    return make_pretrained_classifier().set_params(kernel=sc.MultiFeatureKernelSum(channels))


# These read the forward passes that the preset, which precedes them, has cached.
CONTROLS = {"whole_image_probe": make_linear_probe, "mean_token": make_mean_token_classifier}
SYSTEMS = {
    "pretrained": make_pretrained_classifier,
    **CONTROLS,
    "linear_probe": partial(make_linear_probe, image_size=None),  # The model's own preprocessing.
}


def iter_rows(voc_directory):
    train = load_voc_split(voc_directory, "trainval", VOC_STRIDE)
    test_paths, test_labels = load_voc_split(voc_directory, "test", VOC_STRIDE)
    for name, make_system in SYSTEMS.items():
        with measure_cost() as cost:
            scores = make_system().fit(*train).decision_function(test_paths)
        cpu_cell = "" if name in CONTROLS else f"{cost['cpu']:.0f}"
        yield name, voc_average_precision(test_labels, scores), cpu_cell


if __name__ == "__main__":
    sc.set_config(cache_max_bytes=LARGE_CACHE_BYTES, cache_directory=None)
    print_table(["system", "mAP", "CPU seconds"], iter_rows(*sys.argv[1:]))
