"""Train one system on VOC2007, and save its test scores and its cost.

python benchmarks/voc_runs.py VOC_DIRECTORY WORK_DIRECTORY SYSTEM {full,fifth}
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import load_voc_split, measure_cost
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import presets


def make_single_channel_classifier(descriptor, **execution_params):
    """Return an EMD classifier on HarrisLaplace and `descriptor`, with default parameters."""
    return make_pipeline(
        sc.HarrisLaplace(),
        descriptor,
        sc.SignatureClusterer(**execution_params),
        sc.EMDKernel(**execution_params),
        sc.OneVsRestSVC(),
    )


SYSTEMS = {
    "sift": partial(make_single_channel_classifier, sc.SIFT()),
    "opponent-sift": partial(make_single_channel_classifier, sc.OpponentSIFT()),
    "color-emd": presets.make_color_emd_classifier,
    "auto": presets.make_auto_classifier,
    "auto-thorough": partial(presets.make_auto_classifier, thorough=True),
    "fisher": presets.make_fisher_classifier,
    "fisher-thorough": partial(presets.make_fisher_classifier, thorough=True),
    "region-boost": presets.make_region_boost_classifier,
}
SUBSET_STRIDES = {"full": 1, "fifth": 5}


def get_result_path(work_directory, system_name, subset):
    return Path(work_directory, f"{system_name}-{subset}.npz")


def get_cache_directory(work_directory, system_name, subset):
    """Return a directory for one system only, so that its time includes no hit on another's."""
    return Path(work_directory, f"cache-{system_name}-{subset}")


def main(voc_directory, work_directory, system_name, subset):
    train_paths, train_labels = load_voc_split(voc_directory, "trainval", SUBSET_STRIDES[subset])
    test_paths, _ = load_voc_split(voc_directory, "test", SUBSET_STRIDES[subset])
    # Only the EMD preset takes long enough to need resuming. voc_channels.py reads its cache too.
    is_resumable = system_name == "color-emd"
    cache_directory = (
        get_cache_directory(work_directory, system_name, subset) if is_resumable else None
    )
    model = SYSTEMS[system_name](memory=cache_directory, n_jobs=-1, verbose=sys.stderr.isatty())
    with measure_cost() as cost:
        scores = model.fit(train_paths, train_labels).decision_function(test_paths)
    np.savez(get_result_path(work_directory, system_name, subset), scores=scores, **cost)


if __name__ == "__main__":
    main(*sys.argv[1:])
