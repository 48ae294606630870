"""Reuse of work, and its limits."""

import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skcolor as sc
from skcolor._cache.disk import DiskStore
from skcolor._cache.memory import MEMORY_STORE, Entry, MemoryStore, Tier
from skcolor.datasets import load_image_folder
from skcolor.presets import make_color_emd_classifier
from tests.helpers import assert_identical, make_signatures

PAIR_COUNT = 30 * 29 // 2


def make_color_pipeline():
    stages = sc.ColorHarrisLaplace(), sc.OpponentSIFT(), sc.SignatureClusterer()
    return make_pipeline(*stages, sc.EMDKernel(), SVC(kernel="precomputed"))


def make_fisher_pipeline():
    return make_pipeline(sc.DenseSampler(), sc.SIFT(), sc.FisherVector(2, max_samples=500))


@pytest.fixture
def dataset(image_directory):
    data = load_image_folder(image_directory)
    return data.images, data.target


@pytest.fixture(params=["eager", "deferred"])
def either_evaluation(request):
    if request.param == "deferred":
        request.getfixturevalue("defer_all")


@pytest.mark.usefixtures("either_evaluation")
def test_nested_search_computes_each_result_once(dataset, call_counts):
    grid = {"svc__C": [1, 10], "signatureclusterer__n_clusters": [5, 8]}
    search = GridSearchCV(make_color_pipeline(), grid, cv=2)
    cross_val_score(search, *dataset, cv=3)
    search.fit(*dataset)
    assert call_counts["detections"] == call_counts["descriptions"] == 30
    assert call_counts["signatures"] == 60
    assert PAIR_COUNT < call_counts["pairs"] <= 2 * PAIR_COUNT
    call_counts.clear()
    search.fit(*dataset)
    assert not call_counts


@pytest.mark.usefixtures("either_evaluation")
def test_region_pipeline_segments_each_image_once(dataset, call_counts):
    stages = sc.SimilarityMeasureSegmenter(), sc.TextureMoments(), sc.PrototypeDistances(50)
    cross_val_score(make_pipeline(*stages, AdaBoostClassifier(n_estimators=3)), *dataset, cv=3)
    assert call_counts["segmentations"] == call_counts["descriptions"] == 30


@pytest.mark.parametrize("cache_max_bytes", [0, 10**9])
def test_emd_preset_decodes_each_file_once(dataset, call_counts, cache_max_bytes):
    images, labels = dataset
    with sc.config_context(cache_max_bytes=cache_max_bytes):
        make_color_emd_classifier().fit(images[::2], labels[::2]).predict(images[1::2])
    assert (call_counts["decodes"], call_counts["detections"]) == (30, 60)


@pytest.mark.usefixtures("either_evaluation")
@pytest.mark.parametrize("cache_max_bytes", [0, 300_000, 10**9], ids=["off", "full", "on"])
@pytest.mark.parametrize("use_directory", [False, True])
def test_scores_are_independent_of_the_cache(dataset, tmp_path, cache_max_bytes, use_directory):
    def compute_scores():
        return cross_val_predict(make_color_pipeline(), *dataset, cv=2, method="decision_function")

    with sc.config_context(cache_max_bytes=0):
        expected = compute_scores()
    directory = tmp_path / "cache" if use_directory else None
    with sc.config_context(cache_max_bytes=cache_max_bytes, cache_directory=directory):
        for _ in range(2):
            np.testing.assert_array_equal(compute_scores(), expected)
        assert MEMORY_STORE.byte_count <= cache_max_bytes
    assert (tmp_path / "cache").exists() == use_directory


@pytest.mark.parametrize("make_model", [make_color_pipeline, make_fisher_pipeline])
def test_directory_serves_any_order_and_name(dataset, tmp_path, call_counts, make_model):
    images, labels = dataset
    sc.set_config(cache_directory=tmp_path / "cache")
    make_model().fit(images, labels)
    expected = make_model()[:3].fit_transform(images)
    sc.clear_cache()
    call_counts.clear()
    renamed = [Path(path).rename(f"{path}.moved") for path in images[::-1]]
    assert_identical(make_model().fit(renamed, labels[::-1])[:3].transform(renamed), expected[::-1])
    assert not call_counts


def test_encoder_fit_is_independent_of_the_order(crops, monkeypatch):
    monkeypatch.setattr("skcolor.encode._sampling._IMAGES_PER_ROUND", 10)
    sc.set_config(cache_max_bytes=0)
    first, second = (make_fisher_pipeline().fit(crops[0][::step])[-1] for step in (1, -1))
    np.testing.assert_array_equal(first.means_, second.means_)


def test_directory_receives_results_that_were_in_memory(dataset, tmp_path, call_counts):
    make_color_pipeline().fit(*dataset)
    sc.set_config(cache_directory=tmp_path / "cache")
    make_color_pipeline().fit(*dataset)
    sc.clear_cache()
    make_color_pipeline().fit(*dataset)
    assert (call_counts["signatures"], call_counts["pairs"]) == (30, PAIR_COUNT)


@pytest.mark.parametrize("wrap_path", [str, lambda path: joblib.Memory(path, verbose=0)])
def test_memory_parameter_names_a_directory(crops, tmp_path, call_counts, wrap_path):
    stage = sc.PerImage(make_pipeline(sc.HarrisLaplace(), sc.SIFT()), wrap_path(tmp_path))
    expected = stage.transform(crops[0])
    sc.clear_cache()
    assert_identical(stage.transform(crops[0]), expected)
    assert call_counts["detections"] == call_counts["descriptions"] == 30


def test_environment_variable_names_a_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("skcolor._config._overrides", {})
    monkeypatch.setenv("SKCOLOR_CACHE_DIRECTORY", str(tmp_path))
    assert sc.get_config()["cache_directory"] == str(tmp_path)
    with sc.config_context(cache_directory=None):
        sc.pairwise_emd(make_signatures(3))
        assert os.listdir(tmp_path) == []
    sc.pairwise_emd(make_signatures(3))
    assert os.listdir(tmp_path) == ["skcolor-cache.sqlite"]


@pytest.mark.parametrize("settings", [{"cache_max_bytes": -1}, {"cache_directory": 3}])
def test_invalid_setting_is_rejected(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        sc.set_config(**settings)


def count_scan_hits(store, keys, max_bytes, tier=Tier.FINAL):
    hit_count = 0
    for key in keys:
        if store.get(key) is None:
            store.put(key, Entry(None, 10, tier), max_bytes)
        else:
            hit_count += 1
    return hit_count


@given(st.integers(1, 120))
def test_cyclic_scan_hits_in_proportion_to_the_cap(capacity):
    store = MemoryStore()
    hit_counts = [count_scan_hits(store, range(100), 10 * capacity) for _ in range(4)]
    assert hit_counts == [0, *[min(capacity, 100)] * 3]
    new_keys = range(1000, 1000 + capacity)
    assert [count_scan_hits(store, new_keys, 10 * capacity) for _ in range(2)] == [0, capacity]


def test_bulk_entries_yield_to_other_entries():
    store = MemoryStore()
    count_scan_hits(store, range(100, 200), 300, tier=Tier.BULK)
    assert store.byte_count == 100
    count_scan_hits(store, range(30), 300)
    count_scan_hits(store, range(200, 300), 300, tier=Tier.BULK)
    assert count_scan_hits(store, range(30), 300) == 30


def test_keypoints_do_not_displace_signatures(crops, call_counts):
    model = make_pipeline(sc.DenseSampler(1, 1), sc.ColorMoments(), sc.SignatureClusterer(2))
    sc.set_config(cache_max_bytes=300_000)  # The keypoints of six images.
    for _ in range(3):
        model.transform(crops[0])
    assert call_counts["signatures"] == call_counts["descriptions"] == 30


def test_pairs_are_reused_in_any_order_and_by_metric(call_counts):
    signatures = make_signatures(12)
    with sc.config_context(cache_max_bytes=0):
        expected = sc.pairwise_emd(signatures)
        expected_cityblock = sc.pairwise_emd(signatures, metric="cityblock")
    call_counts.clear()
    np.testing.assert_array_equal(sc.pairwise_emd(signatures[:4], signatures[4:]), expected[:4, 4:])
    np.testing.assert_array_equal(sc.pairwise_emd(signatures[::-1]), expected[::-1, ::-1])
    assert call_counts["pairs"] == 66
    assert_identical(sc.pairwise_emd(signatures, metric="cityblock"), expected_cityblock)


def zero_value_tails(path):
    with closing(sqlite3.connect(path)) as database, database:
        for entry_id, value in database.execute("SELECT id, value FROM entries").fetchall():
            query = "UPDATE entries SET value = ? WHERE id = ?"
            database.execute(query, (value[:-60] + bytes(60), entry_id))
    return path.read_bytes()


CORRUPTIONS = {
    "values": zero_value_tails,
    "header": lambda path: b"x" * 99 + path.read_bytes()[99:],
    "truncated": lambda path: path.read_bytes()[:9000],
    "pages": lambda path: path.read_bytes()[:4096] + b"x" * 30000 + path.read_bytes()[34096:],
    "column_name": lambda path: path.read_bytes().replace(b"checksum", b"checksul", 1),
    "non_ascii_schema": lambda path: path.read_bytes().replace(b"TABLE tags", b"T\xc1BLE tags", 1),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_directory_is_recomputed_with_a_warning(tmp_path, crops, corruption, call_counts):
    def compute_kernel():
        return make_color_pipeline()[:-1].fit_transform(crops[0][:6])

    sc.set_config(cache_directory=tmp_path, cache_max_bytes=0)
    expected = compute_kernel()
    (path,) = tmp_path.iterdir()
    path.write_bytes(CORRUPTIONS[corruption](path))
    with pytest.warns(UserWarning, match="corrupt"):
        np.testing.assert_array_equal(compute_kernel(), expected)
    compute_kernel()
    call_counts.clear()
    np.testing.assert_array_equal(compute_kernel(), expected)
    assert not call_counts


def test_cache_entry_is_never_unpickled(tmp_path, monkeypatch):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    monkeypatch.setattr(DiskStore, "get", lambda store, key: pickle.dumps(DirectoryCreator()))
    with pytest.warns(UserWarning, match="corrupt"):
        sc.PerImage(sc.DenseSampler(), tmp_path).transform([np.eye(9)])
    assert not (tmp_path / "marker").exists()


def test_directory_stays_within_its_limit(tmp_path):
    store = DiskStore(tmp_path, 1_000_000)
    for index in range(100):
        store.put(bytes([index]), bytes(50_000), [b"tag"])
    store.put(b"oversized", bytes(1_000_001))
    assert store.path.stat().st_size <= 1_000_000
    assert 15 <= len(store.find_keys([b"tag"])[0]) < 20


@pytest.mark.parametrize("pragma", ["max_page_count = 1", "query_only = ON"])
def test_unwritable_directory_raises_and_keeps_its_work(tmp_path, monkeypatch, call_counts, pragma):
    signatures, connect = make_signatures(90), sqlite3.connect
    sc.set_config(cache_max_bytes=0)
    sc.pairwise_emd(signatures[:10], memory=tmp_path)

    def connect_with_pragma(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute(f"PRAGMA {pragma}")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect_with_pragma)
    with pytest.raises(OSError, match="finished work is kept"):
        sc.pairwise_emd(signatures, memory=tmp_path)
    call_counts.clear()
    sc.pairwise_emd(signatures[:10], memory=tmp_path)
    assert not call_counts
