"""Error and CPU time of every system on every data set.

    python benchmarks/domains.py DATA_DIRECTORY RESULT_DIRECTORY

Each finished split is stored in RESULT_DIRECTORY, so an interrupted run resumes. Delete a system's
files after changing it. The error is one minus the mean recall over classes. Its 95% interval comes
from a bootstrap of the test images, or of the test patients, and so omits the variation between
training sets. CPU time is that of `fit` and `predict` on the first split, which starts with an
empty cache.
"""

import argparse
import functools
import itertools
from pathlib import Path

import numpy as np
import pretrained
from common import LARGE_CACHE_BYTES, measure_cost, print_table
from domain_data import SPLIT_SIZES, load_domain, make_split
from sklearn import config_context
from sklearn.model_selection import StratifiedKFold

import skcolor as sc
from skcolor import presets
from skcolor._utils import open_atomic
from skcolor.datasets import load_image_folder

SYSTEMS = {
    "fisher": presets.make_fisher_classifier,
    "auto": presets.make_auto_classifier,
    "color_emd": presets.make_color_emd_classifier,
    "region_boost": presets.make_region_boost_classifier,
    **pretrained.SYSTEMS,
}
FOLD_COUNT = 5
# BreakHis has few patients, so its error varies the most between splits.
SPLIT_COUNTS = {"ucmerced": 2, "kth_tips_gray": 2, "breakhis400": 5, "ucmerced_5fold": FOLD_COUNT}
RESAMPLE_COUNT = 2000


def load_few_label_split(name, data_directory, split_index):
    domain = load_domain(data_directory, name, "report")
    return domain, *make_split(domain, split_index)


def load_ucmerced_fold(data_directory, split_index):
    data = load_image_folder(Path(data_directory, "ucmerced"))
    splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=split_index // FOLD_COUNT)
    return data, *list(splitter.split(data.images, data.target))[split_index % FOLD_COUNT]


def load_caltech_split(data_directory, split_index):
    """Return 30 training images and at most 20 test images per class."""
    data = load_image_folder(Path(data_directory, "caltech101"))
    generator, train, test = np.random.default_rng(split_index), [], []
    for label in np.unique(data.target):
        indices = generator.permutation(np.flatnonzero(data.target == label))
        train += indices[:30].tolist()
        test += indices[30:50].tolist()
    return data, np.array(train), np.array(test)


# Each returns the data, and training and test indices. The last two include the tuning images.
DATA_SETS = {
    **{name: functools.partial(load_few_label_split, name) for name in SPLIT_SIZES},
    "ucmerced_5fold": load_ucmerced_fold,
    "caltech101_30": load_caltech_split,
}


@functools.cache
def compile_system(system_name):
    """Fit on noise, so that no timing includes compiling or loading code."""
    images = list(np.random.default_rng(0).integers(0, 256, (6, 64, 64, 3), np.uint8))
    SYSTEMS[system_name]().fit(images, [0, 1] * 3).predict(images)


def evaluate_split(system_name, is_timed, data, train, test):
    """Return each test image's label, group and correctness, and the CPU seconds."""
    if is_timed:
        compile_system(system_name)
        sc.clear_cache()
    model, groups = SYSTEMS[system_name](), data.get("groups")
    fit_params = {} if groups is None else {"groups": groups[train]}
    with measure_cost() as cost, config_context(enable_metadata_routing=groups is not None):
        model.fit(data.images[train], data.target[train], **fit_params)
        predictions = model.predict(data.images[test])
    return {
        "target": data.target[test],
        "groups": test if groups is None else groups[test],
        "is_correct": predictions == data.target[test],
        "cpu": cost["cpu"] if is_timed else np.nan,
    }


def load_or_evaluate(arguments, system_name, set_name, split_index):
    path = Path(arguments.result_directory, f"{system_name}-{set_name}-{split_index}.npz")
    if not path.exists():
        split = DATA_SETS[set_name](arguments.data_directory, split_index)
        is_timed = split_index == 0 and system_name not in pretrained.CONTROLS
        result = evaluate_split(system_name, is_timed, *split)
        with open_atomic(path) as file:
            np.savez(file, **result)
    return dict(np.load(path))


def compute_errors(results, seed):
    """Return the error in percent, followed by its value in each bootstrap resample.

    Groups are resampled within each class. A group that several splits test is drawn as a whole.
    """
    target, groups, is_correct = (
        np.concatenate([result[key] for result in results])
        for key in ("target", "groups", "is_correct")
    )
    generator, recalls = np.random.default_rng(seed), []
    for label in np.unique(target):
        _, group_indices = np.unique(groups[target == label], return_inverse=True)
        sizes = np.bincount(group_indices)
        correct_counts = np.bincount(group_indices, is_correct[target == label])
        draws = generator.integers(len(sizes), size=(1 + RESAMPLE_COUNT, len(sizes)))
        draws[0] = np.arange(len(sizes))
        recalls.append(correct_counts[draws].sum(axis=1) / sizes[draws].sum(axis=1))
    return 100 * (1 - np.mean(recalls, axis=0))


def format_cell(errors, cpu_seconds):
    low, high = np.percentile(errors[1:], [2.5, 97.5])
    cell = f"{errors[0]:.1f} ({low:.1f}–{high:.1f})"
    return cell if np.isnan(cpu_seconds) else f"{cell}, {cpu_seconds:.0f} s"


def summarize_system(arguments, system_name, set_name):
    """Return the result of `compute_errors`, and the CPU seconds."""
    results = [
        load_or_evaluate(arguments, system_name, set_name, split_index)
        for split_index in range(SPLIT_COUNTS.get(set_name, 1))
    ]
    return compute_errors(results, seed=list(DATA_SETS).index(set_name)), results[0]["cpu"]


def format_row(system_name, summaries):
    """Return the table's cells: one per data set, and the mean over the few-label sets."""
    mean_cell = "-"
    if set(SPLIT_SIZES) <= set(summaries):
        errors, cpu_seconds = zip(*(summaries[name] for name in SPLIT_SIZES))
        mean_cell = format_cell(np.mean(errors, axis=0), np.mean(cpu_seconds))
    return [system_name, *(format_cell(*summary) for summary in summaries.values()), mean_cell]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("result_directory", type=Path)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--sets", nargs="+", choices=DATA_SETS, default=list(SPLIT_SIZES))
    arguments = parser.parse_args()
    arguments.result_directory.mkdir(parents=True, exist_ok=True)
    sc.set_config(cache_max_bytes=LARGE_CACHE_BYTES, cache_directory=None)
    summaries = {system_name: {} for system_name in arguments.systems}
    for set_name, system_name in itertools.product(arguments.sets, arguments.systems):
        summaries[system_name][set_name] = summarize_system(arguments, system_name, set_name)
    print("Error in percent (95% interval) and CPU time\n")
    rows = itertools.starmap(format_row, summaries.items())
    print_table(["system", *arguments.sets, "few-label mean"], rows)


if __name__ == "__main__":
    main()
