"""Time each stage and its peers in other libraries, on one core, on VOC2007 test images.

python benchmarks/speed.py VOC_DIRECTORY [PATTERN_OF_ROWS]
"""

import itertools
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
from common import disable_cache, load_voc_split, print_table, transform_eagerly
from scipy.spatial.distance import cdist
from skimage.segmentation import felzenszwalb
from sklearn.ensemble import AdaBoostClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from voc_runs import make_single_channel_classifier

import skcolor as sc
from skcolor.io import from_opencv, read_descriptors, write_descriptors

REPEAT_TIMEOUT_SECONDS = 3
# The peers' end-to-end time is extrapolated from this many images, and from the pairs between their
# two halves.
PEER_SAMPLE_COUNT = 200
EMD_SIGNATURE_COUNT = 160


class Comparison(NamedTuple):
    """The time of skcolor on `item_count` items, and a function that times each peer on them."""

    skcolor_seconds: float
    peer_timers: dict[str, Callable[[], float]]
    item_count: int


class Case(NamedTuple):
    """A table row. `compare` is called only if the row is selected."""

    name: str
    target_speedup: float
    compare: Callable[[], Comparison]


def measure_min_seconds(function, max_repeats=7):
    """Return the minimum wall seconds of `function`, repeating it until the timeout."""
    min_seconds = np.inf
    deadline = time.perf_counter() + REPEAT_TIMEOUT_SECONDS
    for _ in range(max_repeats):
        start = time.perf_counter()
        function()
        min_seconds = min(min_seconds, time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return min_seconds


def make_peer_timer(make_peer, samples, *factory_arguments):
    """Return a function that creates a peer and times it on `samples`. Tuples are unpacked."""
    calls = [sample if isinstance(sample, tuple) else (sample,) for sample in samples]

    @cache  # Rows that share a peer share its measurement.
    def time_peer():
        peer = make_peer(*factory_arguments)
        return measure_min_seconds(lambda: [peer(*arguments) for arguments in calls])

    return time_peer


def compare_transform(transform, samples, peer_timers):
    transform(samples[:1])  # Compile first.
    return Comparison(measure_min_seconds(lambda: transform(samples)), peer_timers, len(samples))


def compare_stage(stage, samples, peer_timers):
    return compare_transform(sc.PerImage(stage).transform, samples, peer_timers)


def make_dense_sift():
    """Return SIFT on a grid with a step of 4 pixels and bins of 8 pixels."""
    return make_pipeline(sc.DenseSampler(4, 8 / 3), sc.SIFT(bin_size=3.0))


def extract_descriptor_arrays(extractor, images):
    return [descriptors.values for descriptors in transform_eagerly(extractor, images)]


def iter_detector_cases(images):
    harris_timers = {
        "OpenCV": make_peer_timer(peers.make_opencv_harris_laplace, images),
        "VLFeat": make_peer_timer(peers.make_vlfeat_harris_laplace, images),
    }
    dog_timers = {"OpenCV": make_peer_timer(peers.make_opencv_dog, images)}
    for detector, target_speedup, peer_timers in (
        (sc.HarrisLaplace(), 5, harris_timers),
        (sc.ColorHarrisLaplace(), 3, harris_timers),
        (sc.DifferenceOfGaussians(), 2, dog_timers),
    ):
        compare = partial(compare_stage, detector, images, peer_timers)
        yield Case(f"`{type(detector).__name__}`", target_speedup, compare)


def compare_opponent_sift(images, upright):
    """Describe OpenCV's DoG keypoints with both libraries, both upright or both oriented."""
    detect_keypoints = peers.make_opencv_dog()
    opencv_samples = [(image, detect_keypoints(image)) for image in images]
    if upright:
        for keypoint in itertools.chain.from_iterable(points for _, points in opencv_samples):
            keypoint.angle = 0
    keypoints = [from_opencv(opencv_keypoints, image) for image, opencv_keypoints in opencv_samples]
    peer_timers = {"OpenCV": make_peer_timer(peers.make_opencv_opponent_sift, opencv_samples)}
    return compare_stage(
        sc.OpponentSIFT(bin_size=3.0, blur=0.7, upright=upright), keypoints, peer_timers
    )


def compare_dense_sift(images):
    peer_timers = {
        "VLFeat": make_peer_timer(peers.make_vlfeat_dense_sift, images, 4, 8),
        "OpenCV": make_peer_timer(peers.make_opencv_dense_sift, images, 4, 8),
    }
    return compare_stage(make_dense_sift(), images, peer_timers)


def iter_descriptor_cases(images):
    for name, target_speedup, upright in ("upright", 8, True), ("oriented", 4, False):
        compare = partial(compare_opponent_sift, images, upright)
        yield Case(f"`OpponentSIFT`, classic window, both {name}", target_speedup, compare)
    yield Case("dense SIFT, step 4, bins of 8", 2, partial(compare_dense_sift, images[:6]))


def compute_total_inertia(descriptor_arrays, center_arrays):
    return sum(
        cdist(values, centers, "sqeuclidean").min(axis=1).sum()
        for values, centers in zip(descriptor_arrays, center_arrays)
    )


def compare_clusterer(images, n_clusters=40):
    extractor = make_pipeline(sc.HarrisLaplace(1500), sc.OpponentSIFT())
    descriptor_arrays = extract_descriptor_arrays(extractor, images)
    clusterer = sc.SignatureClusterer(n_clusters, project=False)
    cluster_with_sklearn = peers.make_sklearn_kmeans(n_clusters)

    skcolor_centers = [signature.centers for signature in clusterer.transform(descriptor_arrays)]
    sklearn_centers = [centers for centers, _ in map(cluster_with_sklearn, descriptor_arrays)]
    skcolor_inertia = compute_total_inertia(descriptor_arrays, skcolor_centers)
    sklearn_inertia = compute_total_inertia(descriptor_arrays, sklearn_centers)
    print(f"Inertia over scikit-learn's: {skcolor_inertia / sklearn_inertia:.3f}", file=sys.stderr)

    peer_timers = {
        "faiss": make_peer_timer(peers.make_faiss_kmeans, descriptor_arrays, n_clusters),
        "OpenCV": make_peer_timer(peers.make_opencv_kmeans, descriptor_arrays, n_clusters),
        "scikit-learn": make_peer_timer(peers.make_sklearn_kmeans, descriptor_arrays, n_clusters),
    }
    return compare_stage(clusterer, descriptor_arrays, peer_timers)


def compare_encoder(encoder, images, peer_factories):
    descriptor_arrays = extract_descriptor_arrays(make_dense_sift(), images)
    encoder.fit(descriptor_arrays)
    peer_timers = {
        name: make_peer_timer(make_peer, descriptor_arrays, encoder)
        for name, make_peer in peer_factories.items()
    }
    # An encoder never defers its rows, so it needs no PerImage.
    return compare_transform(encoder.transform, descriptor_arrays, peer_timers)


def iter_encoder_cases(images):
    fisher_peers = {"VLFeat": peers.make_vlfeat_fisher, "scikit-image": peers.make_skimage_fisher}
    vlad_peers = {"VLFeat": peers.make_vlfeat_vlad}
    compare_fisher = partial(compare_encoder, sc.FisherVector(), images[:6], fisher_peers)
    yield Case("`SignatureClusterer`", 2, partial(compare_clusterer, images))
    yield Case("`FisherVector`", 2, compare_fisher)
    yield Case("`VLAD`", 2, partial(compare_encoder, sc.VLAD(), images[:6], vlad_peers))


def compare_emd(image_paths, n_clusters, solver_only=False):
    """Time skcolor on all pairs and the peers on a subset, and scale our time to that subset.

    With `solver_only`, the peers receive the ground distances, which skcolor still computes.
    """
    clusterer = sc.SignatureClusterer(n_clusters, project=False)
    extractor = make_pipeline(sc.HarrisLaplace(1000), sc.OpponentSIFT(), clusterer)
    signatures = transform_eagerly(extractor, image_paths[:EMD_SIGNATURE_COUNT])
    sc.pairwise_emd(signatures[:2])  # Compile first.
    pair_count = len(signatures) * (len(signatures) - 1) / 2
    seconds_per_pair = measure_min_seconds(lambda: sc.pairwise_emd(signatures)) / pair_count
    pairs = list(itertools.pairwise(signatures)) * 3
    peer_timers = {"POT, pair by pair": make_peer_timer(peers.make_pot_emd, pairs)}
    if solver_only:
        problems = [(*pair, cdist(*(item.centers for item in pair))) for pair in pairs]
        peer_timers = {
            "POT": make_peer_timer(peers.make_pot_solver, problems),
            "pylmcf": make_peer_timer(peers.make_pylmcf_solver, problems),
        }
    return Comparison(seconds_per_pair * len(pairs), peer_timers, len(pairs))


def iter_emd_cases(image_paths):
    for n_clusters, target_speedup in (40, 15), (10, 5), (100, 5):
        name = f"`pairwise_emd`, {n_clusters}×{n_clusters}×384, a pair"
        yield Case(name, target_speedup, partial(compare_emd, image_paths, n_clusters))
    name = "`pairwise_emd`, 40×40×384, against solvers that are given the ground distances"
    yield Case(name, 2, partial(compare_emd, image_paths, 40, solver_only=True))


def compare_text_file(image_paths, file_format, is_reading):
    """Time one image's OpponentSIFT file against NumPy's text functions on the same numbers."""
    extractor = make_pipeline(sc.HarrisLaplace(), sc.OpponentSIFT())
    (descriptors,) = transform_eagerly(extractor, image_paths[:1])
    with tempfile.TemporaryDirectory() as directory:
        path, numpy_path = Path(directory, "descriptors"), Path(directory, "numbers")
        write_descriptors(path, descriptors, "oxford")
        numbers = np.loadtxt(path, skiprows=2)
        functions = (
            partial(write_descriptors, path, descriptors, file_format),
            partial(np.savetxt, numpy_path, numbers, "%.9g"),
        )
        seconds, peer_seconds = map(measure_min_seconds, functions)
        if is_reading:
            functions = partial(read_descriptors, path), partial(np.loadtxt, numpy_path)
            seconds, peer_seconds = map(measure_min_seconds, functions)
    peer_name = "`np.loadtxt`" if is_reading else "`np.savetxt`"
    return Comparison(seconds, {peer_name: lambda: peer_seconds}, 1)


def iter_text_file_cases(image_paths):
    for is_reading, file_format in itertools.product((False, True), ("koen1", "oxford")):
        name = f"`{'read' if is_reading else 'write'}_descriptors`, {file_format}"
        yield Case(name, 1, partial(compare_text_file, image_paths, file_format, is_reading))


def compare_boosting(image_paths):
    stages = sc.Shrink(60_000), sc.SimilarityMeasureSegmenter(), sc.TextureMoments()
    X = transform_eagerly(make_pipeline(*stages), image_paths)
    y = np.arange(len(X)) % 2
    region_boost = sc.RegionBoostClassifier(max_prototypes=5000)
    adaboost = make_pipeline(sc.PrototypeDistances(5000), AdaBoostClassifier(n_estimators=100))
    peer_timers = {"`AdaBoostClassifier`": lambda: measure_min_seconds(lambda: adaboost.fit(X, y))}
    sc.RegionBoostClassifier(1).fit(X[:2], y[:2])  # Compile first.
    return Comparison(measure_min_seconds(lambda: region_boost.fit(X, y)), peer_timers, 1)


def iter_region_cases(images, image_paths):
    graph_timers = {
        "`felzenszwalb`, another algorithm,": make_peer_timer(lambda: felzenszwalb, images[:10])
    }
    mean_shift_timers = {"pymeanshift": partial(peers.time_pymeanshift, images[:5])}
    for segmenter, target_speedup, samples, peer_timers in (
        (sc.SimilarityMeasureSegmenter(), 5, images[:10], graph_timers),
        (sc.MeanShiftSegmenter(), 4, images[:5], mean_shift_timers),
    ):
        compare = partial(compare_stage, segmenter, samples, peer_timers)
        yield Case(f"`{type(segmenter).__name__}`", target_speedup, compare)
    name = "`RegionBoostClassifier.fit`, 120 images, 5,000 prototypes"
    yield Case(name, 10, partial(compare_boosting, image_paths[:120]))


def estimate_peer_pipeline_seconds(train_count, test_paths):
    """Time OpenCV, faiss and POT on a sample of the images and of the pairs, and extrapolate."""
    cv2 = peers.import_opencv()
    detect_keypoints = peers.make_opencv_harris_laplace()
    describe_keypoints = peers.make_opencv_opponent_sift()
    cluster_descriptors = peers.make_faiss_kmeans(40)
    compute_emd = peers.make_pot_emd()

    start = time.perf_counter()
    signatures = []
    for path in test_paths[:PEER_SAMPLE_COUNT]:
        image = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
        centers, labels = cluster_descriptors(describe_keypoints(image, detect_keypoints(image)))
        signatures.append(sc.Signature(centers, np.bincount(labels, minlength=len(centers))))
    seconds_per_image = (time.perf_counter() - start) / len(signatures)

    midpoint = len(signatures) // 2
    pairs = list(itertools.product(signatures[:midpoint], signatures[midpoint:]))
    pair_seconds = measure_min_seconds(lambda: [compute_emd(*pair) for pair in pairs], 1)
    seconds_per_pair = pair_seconds / len(pairs)

    image_count = train_count + len(test_paths)
    pair_count = train_count * (len(test_paths) + (train_count - 1) / 2)
    return seconds_per_image * image_count + seconds_per_pair * pair_count


def compare_end_to_end(voc_directory):
    train_paths, train_labels = load_voc_split(voc_directory, "trainval", stride=5)
    test_paths, _ = load_voc_split(voc_directory, "test", stride=5)
    model = make_single_channel_classifier(sc.OpponentSIFT())
    model.fit(train_paths[:20], train_labels[:20])  # Compile first.
    skcolor_seconds = measure_min_seconds(
        lambda: model.fit(train_paths, train_labels).decision_function(test_paths), max_repeats=1
    )
    peer_timer = partial(estimate_peer_pipeline_seconds, len(train_paths), test_paths)
    return Comparison(skcolor_seconds, {"OpenCV + faiss + POT, extrapolated": peer_timer}, 1)


def format_duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def run_case(case):
    """Return the table row of `case`. A peer that is not installed is reported as missing."""
    target_cell = f"{case.target_speedup}x"
    try:
        skcolor_seconds, peer_timers, item_count = case.compare()
    except ImportError as error:
        return [case.name, "", f"missing: {error}", "", target_cell]
    peer_seconds, peer_cells = [], []
    for peer_name, time_peer in peer_timers.items():
        try:
            peer_seconds.append(time_peer())
            peer_cells.append(f"{peer_name} {format_duration(peer_seconds[-1] / item_count)}")
        except ImportError:
            peer_cells.append(f"{peer_name} missing")
    skcolor_cell = format_duration(skcolor_seconds / item_count)
    speedup_cell = f"{min(peer_seconds) / skcolor_seconds:.2f}x" if peer_seconds else ""
    return [case.name, skcolor_cell, ", ".join(peer_cells), speedup_cell, target_cell]


def main(voc_directory, row_pattern=""):
    disable_cache()
    image_paths, _ = load_voc_split(voc_directory, "test", stride=20)
    images = [sc.read_image(path) for path in image_paths[:20]]
    cases = [
        *iter_detector_cases(images),
        *iter_descriptor_cases(images),
        *iter_encoder_cases(images),
        *iter_emd_cases(image_paths),
        *iter_text_file_cases(image_paths),
        *iter_region_cases(images, image_paths),
        Case(
            "files → scores, OpponentSIFT, VOC fifth",
            10,
            partial(compare_end_to_end, voc_directory),
        ),
    ]
    with threadpool_limits(1):
        rows = (run_case(case) for case in cases if re.search(row_pattern, case.name))
        print_table(["stage", "skcolor", "peers", "speedup over the fastest", "target"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
