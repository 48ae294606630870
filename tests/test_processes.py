"""joblib backends, Dask clusters, signals and restricted environments."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from PIL import Image
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor._cache.disk import DiskStore
from skcolor.kernels import _pairwise
from tests.helpers import make_signatures

REPOSITORY_ROOT = Path(__file__).parents[1]
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def disable_memory_cache(use_empty_cache):
    """A cache hit would hide a difference between backends."""
    sc.set_config(cache_max_bytes=0)


def count_cache_entries(cache_directory):
    return DiskStore(cache_directory, 0).find_keys([])[1]


def run_script(script, **subprocess_options):
    """Return the standard output of `script` in a new interpreter."""
    return subprocess.check_output([sys.executable, "-c", script], text=True, **subprocess_options)


def compute_emd_matrix(images, n_jobs=None, memory=None):
    pipeline = make_pipeline(sc.HarrisLaplace(), sc.SIFT(), sc.SignatureClusterer())
    signatures = sc.PerImage(pipeline, memory, n_jobs).transform(images)
    return sc.pairwise_emd(signatures, n_jobs=n_jobs, memory=memory)


def compute_parallel_outputs(crops, n_jobs):
    """Return the EMD matrix, the Fisher vectors and the boosting scores, stacked by column."""
    images, labels = crops
    fisher_pipeline = make_pipeline(sc.DenseSampler(), sc.SIFT(), sc.FisherVector(3, pca=8))
    descriptors = sc.SIFT().transform(sc.DenseSampler().transform(images))
    classifier = sc.RegionBoostClassifier(3, n_jobs=n_jobs).fit(descriptors, labels)
    return np.hstack(
        [
            compute_emd_matrix(images, n_jobs),
            sc.PerImage(fisher_pipeline, n_jobs=n_jobs).fit_transform(images),
            classifier.decision_function(descriptors),
        ]
    )


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_results_are_independent_of_backend(crops, backend):
    with joblib.parallel_config(backend):
        np.testing.assert_array_equal(
            compute_parallel_outputs(crops, 2), compute_parallel_outputs(crops, None)
        )


@requires_posix
def test_dask_results_are_independent_of_worker_failure(crops, monkeypatch):
    signatures = make_signatures(150, 20, 16)
    expected = sc.pairwise_emd(signatures)
    original_take = _pairwise.SignatureBatch.take
    worker_killed, batch_sizes = threading.Event(), []
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        np.testing.assert_array_equal(
            compute_parallel_outputs(crops, 2), compute_parallel_outputs(crops, 1)
        )
        worker_pid = next(iter(client.run(os.getpid).values()))

        def take_and_kill_worker(batch, indices):
            batch_sizes.append(len(indices))
            if len(batch_sizes) == 12:
                os.kill(worker_pid, signal.SIGKILL)
                worker_killed.set()
            return original_take(batch, indices)

        monkeypatch.setattr(_pairwise.SignatureBatch, "take", take_and_kill_worker)
        np.testing.assert_array_equal(sc.pairwise_emd(signatures, n_jobs=2), expected)
    assert worker_killed.is_set()
    assert max(batch_sizes) < len(signatures) / 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "start_method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_cache_directory_supports_concurrent_processes(crops, tmp_path, start_method):
    images, _ = crops
    expected = compute_emd_matrix(images, n_jobs=2)
    with ProcessPoolExecutor(2, multiprocessing.get_context(start_method)) as pool:
        futures = [pool.submit(compute_emd_matrix, images, memory=tmp_path) for _ in range(2)]
        for future in futures:
            np.testing.assert_array_equal(future.result(), expected)


def start_emd_process(cache_directory, signature_count):
    """Start `pairwise_emd` in a subprocess, and return it once two blocks are cached."""
    script = (
        # A shell ignores SIGINT in its background jobs, and their children inherit that.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "import skcolor; from tests.helpers import make_signatures;"
        f"signatures = make_signatures({signature_count}, 40);"
        f"skcolor.pairwise_emd(signatures, memory={str(cache_directory)!r}, n_jobs=2)"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", script], cwd=REPOSITORY_ROOT, stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and count_cache_entries(cache_directory) < 2:
        time.sleep(0.02)
    return process


@requires_posix
def test_pairwise_emd_resumes_after_sigkill(tmp_path, monkeypatch):
    with start_emd_process(tmp_path, 700) as process:
        process.kill()
    signatures = make_signatures(700, 40)
    expected = sc.pairwise_emd(signatures[::10])
    original_solve_block, solved_pair_counts = _pairwise.solve_block, []

    def count_and_solve_block(rows, columns, pending_mask, metric):
        solved_pair_counts.append(pending_mask.sum())
        return original_solve_block(rows, columns, pending_mask, metric)

    monkeypatch.setattr(_pairwise, "solve_block", count_and_solve_block)
    distances = sc.pairwise_emd(signatures, memory=tmp_path)
    np.testing.assert_array_equal(distances[::10, ::10], expected)
    assert 0 < sum(solved_pair_counts) < 700 * 699 / 2


@requires_posix
def test_pairwise_emd_stops_within_four_blocks_of_sigint(tmp_path):
    with start_emd_process(tmp_path, 4000) as process:
        process.send_signal(signal.SIGINT)
        entry_count_at_signal = count_cache_entries(tmp_path)
        _, stderr = process.communicate()
        assert "KeyboardInterrupt" in stderr
    assert count_cache_entries(tmp_path) <= entry_count_at_signal + 4


@requires_posix
def test_cache_lock_wait_is_interruptible(tmp_path):
    count_cache_entries(tmp_path)  # Creates the database.
    with closing(sqlite3.connect(DiskStore(tmp_path, 0).path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            count_cache_entries(tmp_path)
        signal.signal(signal.SIGALRM, previous_handler)


def test_reused_workers_receive_config_and_working_directory(tmp_path, monkeypatch, crops):
    def predict_scores(X, n_jobs):
        stages = sc.DenseSampler(), sc.ColorMoments(), sc.SignatureClusterer(3), sc.EMDKernel()
        model = make_pipeline(*stages, SVC(kernel="precomputed"))
        return cross_val_predict(
            model, X, crops[1], cv=2, n_jobs=n_jobs, method="decision_function"
        )

    paths = [f"{index}.png" for index in range(30)]
    for name, images in ("cached", crops[0]), ("uncached", crops[0][::-1]):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        for path, image in zip(paths, images):
            Image.fromarray(image).save(path)
        with sc.config_context(cache_directory=tmp_path / "cache" if name == "cached" else None):
            scores = predict_scores(paths, 2)
        np.testing.assert_array_equal(scores, predict_scores(images, None))
        assert (tmp_path / "cache").exists() == (name == "cached")
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def test_signatures_are_independent_of_vector_width():
    script_template = (
        "import numpy, skcolor; from skcolor import _numba;"
        "_numba.simd.REGISTER, _numba.TWO_REGISTERS = {0}, 2 * {0};"
        "values = numpy.random.default_rng(0).random((1000, 50));"
        "print(skcolor.SignatureClusterer().transform([values])[0].centers.tolist())"
    )
    outputs = [run_script(script_template.format(lane_count)) for lane_count in (8, 16)]
    assert outputs[0] == outputs[1]


def test_progress_bar_shows_remaining_time(crops, capsys):
    sc.HarrisLaplace(verbose=True).transform(crops[0])
    sc.pairwise_emd(make_signatures(5), verbose=True)
    stderr = capsys.readouterr().err
    assert "0/30 [00:00<" in stderr
    assert "0/10 [00:00<" in stderr


def test_read_only_installation(tmp_path):
    package_directory, home_path = tmp_path / "skcolor", tmp_path / "home"
    shutil.copytree(
        Path(sc.__file__).parent, package_directory, ignore=shutil.ignore_patterns("__pycache__")
    )
    # The root user ignores permissions, so regular files occupy the cache directories' paths.
    for init_path in package_directory.rglob("__init__.py"):
        init_path.with_name("__pycache__").touch()
    home_path.touch()
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    script = (
        "import numpy, skcolor;"
        "print(skcolor.__file__, skcolor.HarrisLaplace(1).transform([numpy.eye(30)])[0])"
    )
    output = run_script(script, cwd=tmp_path, env=environment | {"HOME": str(home_path)})
    assert str(tmp_path) in output
    assert "Keypoints(n=1)" in output


def test_star_import_does_not_require_matplotlib():
    script = "import sys; sys.modules['matplotlib'] = None; from skcolor import *; print(SIFT())"
    assert run_script(script).strip() == "SIFT()"


def test_import_does_not_load_slow_dependencies():
    script = "import sys, skcolor; print({'numba', 'ot', 'cv2', 'matplotlib'} & set(sys.modules))"
    assert run_script(script).strip() == "set()"
