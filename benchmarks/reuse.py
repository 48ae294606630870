"""Time and memory of plain pipelines, with no options.

python benchmarks/reuse.py VOC_DIRECTORY {search,workers,overhead,capacity,memory,dense} [IMAGES]
"""

import sys
import tempfile
import time

import psutil
from common import PERSON_COLUMN, load_voc_split, measure_cost, print_table
from joblib.externals.loky import get_reusable_executor
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc

DEFAULT_IMAGE_COUNT = 500
C_GRID = {"svc__C": [0.1, 1, 10, 100]}


def make_color_pipeline():
    stages = sc.ColorHarrisLaplace(), sc.OpponentSIFT(), sc.SignatureClusterer()
    return make_pipeline(*stages, sc.EMDKernel(), SVC(kernel="precomputed"))


def make_region_pipeline(n_estimators=100):
    stages = sc.SimilarityMeasureSegmenter(), sc.TextureMoments(), sc.PrototypeDistances()
    return make_pipeline(*stages, AdaBoostClassifier(n_estimators=n_estimators))


def load_task(voc_directory, image_count):
    """Return trainval images and whether each shows a person, after compiling the pipelines."""
    images, labels = load_voc_split(voc_directory, "trainval")
    has_person = labels[:, PERSON_COLUMN] == 1
    for model in make_color_pipeline(), make_region_pipeline():
        model.fit(images[-8:], has_person[-8:])
    return images[:image_count], has_person[:image_count]


def measure_fit(model, X, y, clear_cache=True):
    """Return the CPU seconds of this process for one fit."""
    if clear_cache and hasattr(sc, "clear_cache"):  # `overhead` also runs against 0.1.0.
        sc.clear_cache()
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def print_ratios(baseline_seconds, rows):
    rows = [["one fit", baseline_seconds], *rows]
    cells = [
        [name, f"{seconds:.1f}", f"{seconds / baseline_seconds:.2f}"] for name, seconds in rows
    ]
    print_table(["", "CPU seconds", "in fits"], cells)


def run_search(X, y):
    baseline_seconds = measure_fit(make_color_pipeline(), X, y)
    search = GridSearchCV(make_color_pipeline(), C_GRID, cv=5)
    cluster_grid = {"signatureclusterer__n_clusters": [20, 40]}
    rows = [
        ["4 values of C x 5 folds", measure_fit(search, X, y)],
        ["the same search again", measure_fit(search, X, y, clear_cache=False)],
        ["2 values of n_clusters", measure_fit(search.set_params(param_grid=cluster_grid), X, y)],
    ]
    print_ratios(baseline_seconds, rows)
    # AdaBoost's own time repeats in every fit, so only the stages are timed.
    stages = make_region_pipeline().set_params(adaboostclassifier="passthrough")
    stages.steps.append(("svc", SVC(max_iter=1)))
    search = GridSearchCV(stages, C_GRID, cv=5)
    baseline_seconds = measure_fit(stages, X, y)
    print_ratios(baseline_seconds, [["region stages, 4 x 5", measure_fit(search, X, y)]])


def run_workers(X, y):
    """Time a search in two new workers, including their start-up and the final refit."""
    baseline_seconds, rows = measure_fit(make_color_pipeline(), X, y), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, directory in ("no directory", None), ("a directory", temporary_directory):
            with sc.config_context(cache_directory=directory):
                search = GridSearchCV(make_color_pipeline(), C_GRID, cv=5, n_jobs=2)
                parent_seconds = measure_fit(search, X, y)
            worker_seconds = [sum(child.cpu_times()[:2]) for child in psutil.Process().children()]
            get_reusable_executor(reuse=True).shutdown()
            rows.append([f"{name}: the slower worker", max(worker_seconds)])
            rows.append([f"{name}: all processes", parent_seconds + sum(worker_seconds)])
    print_ratios(baseline_seconds, rows)


def run_overhead(X, y):
    """Print the best of three cold fits. Run it against two versions to compare them."""
    for name, model in ("color", make_color_pipeline()), ("region", make_region_pipeline(10)):
        print(f"{name}: {min(measure_fit(model, X, y) for _ in range(3)):.2f} CPU seconds")


def run_capacity(X, y):
    """Time the search with a cache that holds only a fraction of the signatures."""
    baseline_seconds, rows = measure_fit(make_color_pipeline(), X, y), []
    signature_bytes = len(X) * 40 * 128 * 4
    for fraction in 2, 0.75, 0.5, 0:
        with sc.config_context(cache_max_bytes=int(fraction * signature_bytes)):
            search = GridSearchCV(make_color_pipeline(), C_GRID, cv=5)
            rows.append([f"cap = {fraction} x the signatures", measure_fit(search, X, y)])
    print_ratios(baseline_seconds, rows)


def run_memory(X, y):
    with measure_cost() as cost:
        make_color_pipeline().fit(X, y)
    print(f"{len(X)} images: {cost['cpu']:.0f} CPU seconds, peak {cost['peak']:.2f} GB")


def run_dense(X, y):
    with measure_cost() as cost:
        rows = make_pipeline(sc.DenseSampler(), sc.SIFT(), sc.FisherVector()).fit_transform(X)
    print(f"{len(X)} images: output {rows.nbytes / 1e9:.2f} GB, peak {cost['peak']:.2f} GB")


if __name__ == "__main__":
    voc_directory, study, image_count = (*sys.argv[1:], DEFAULT_IMAGE_COUNT)[:3]
    globals()[f"run_{study}"](*load_task(voc_directory, int(image_count)))
