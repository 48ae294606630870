"""Adapters for the libraries that speed.py compares with skcolor.

Each `make_*` factory returns a function of one sample, or raises ImportError if its library is not
installed.
"""

import ctypes
import ctypes.util
import os
import subprocess
import tempfile
from ctypes import c_int, c_size_t, c_void_p

import numpy as np

# Values of VLFeat's constants for the data type, the detector, the distance and the normalizations.
_VL_TYPE_FLOAT = 1
_VL_HARRIS_LAPLACE = 4
_VL_DISTANCE_SQUARED_L2 = 1
_VL_FISHER_IMPROVED = 3
_VL_VLAD_SQUARE_ROOT = 2
# In the dense SIFT filter's struct, the flag follows 8 ints of sizes and 5 of descriptor geometry.
_VL_FLAT_WINDOW_OFFSET = 13 * ctypes.sizeof(c_int)
_TOTAL_MASS, _COST_SCALE = 1 << 30, 1 << 22


def import_opencv():
    """Return the cv2 module, limited to one thread."""
    import cv2

    cv2.setNumThreads(1)
    return cv2


def _convert_to_gray(image):
    cv2 = import_opencv()
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _load_vlfeat():
    """Return a function that calls VLFeat, passing arrays as pointers and integers as size_t."""
    library_name = ctypes.util.find_library("vl")
    if not library_name:
        raise ImportError("VLFeat")
    library = ctypes.CDLL(library_name)

    def call_vlfeat(function_name, *arguments):
        function = getattr(library, f"vl_{function_name}")
        function.restype = c_void_p
        c_arguments = [
            argument.ctypes if isinstance(argument, np.ndarray) else c_size_t(argument)
            for argument in arguments
        ]
        return function(*c_arguments)

    return call_vlfeat


def make_opencv_harris_laplace():
    detector = import_opencv().xfeatures2d.HarrisLaplaceFeatureDetector_create()
    return lambda image: detector.detect(_convert_to_gray(image))


def make_vlfeat_harris_laplace():
    call_vlfeat = _load_vlfeat()

    def detect_keypoints(image):
        height, width = image.shape[:2]
        gray = _convert_to_gray(image) / np.float32(255)
        detector = call_vlfeat("covdet_new", _VL_HARRIS_LAPLACE)
        call_vlfeat("covdet_set_first_octave", detector, 0)
        call_vlfeat("covdet_put_image", detector, gray, width, height)
        call_vlfeat("covdet_detect", detector)
        call_vlfeat("covdet_delete", detector)

    return detect_keypoints


def make_opencv_dog():
    sift = import_opencv().SIFT_create()
    return lambda image: sift.detect(_convert_to_gray(image))


def make_opencv_opponent_sift():
    cv2 = import_opencv()
    sift = cv2.SIFT_create()
    rgb_to_opponent = np.array(
        [[1 / 3, 1 / 3, 1 / 3, 0], [0.5, -0.5, 0, 128], [0.25, 0.25, -0.5, 128]]
    )

    def describe_keypoints(image, keypoints):
        channels = cv2.split(cv2.transform(image, rgb_to_opponent))
        if not keypoints:
            return np.zeros((1, 384), np.float32)
        return np.hstack([sift.compute(channel, keypoints)[1] for channel in channels])

    return describe_keypoints


def make_vlfeat_dense_sift(step, bin_size):
    """Use flat windows, which are VLFeat's fast mode. The flag is set in the filter's struct."""
    cv2, call_vlfeat = import_opencv(), _load_vlfeat()

    def describe_grid(image):
        height, width = image.shape[:2]
        sift_filter = call_vlfeat("dsift_new_basic", width, height, step, bin_size)
        c_int.from_address(sift_filter + _VL_FLAT_WINDOW_OFFSET).value = 1
        gray = _convert_to_gray(image).astype(np.float32)
        blurred = cv2.GaussianBlur(gray, (0, 0), bin_size / 4)
        call_vlfeat("dsift_process", sift_filter, blurred)
        call_vlfeat("dsift_delete", sift_filter)

    return describe_grid


def make_opencv_dense_sift(step, bin_size):
    cv2 = import_opencv()
    sift = cv2.SIFT_create()

    def describe_grid(image):
        rows, columns = (range(step // 2, length, step) for length in image.shape[:2])
        keypoints = [cv2.KeyPoint(x, y, bin_size / 1.5, 0) for y in rows for x in columns]
        return sift.compute(_convert_to_gray(image), keypoints)

    return describe_grid


def make_opencv_kmeans(n_clusters):
    cv2 = import_opencv()
    criteria = cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 10, 1e-4

    def cluster_descriptors(values):
        cluster_count = min(n_clusters, len(values))
        _, labels, centers = cv2.kmeans(
            values, cluster_count, None, criteria, 1, cv2.KMEANS_PP_CENTERS
        )
        return centers, labels

    return cluster_descriptors


def make_faiss_kmeans(n_clusters):
    import faiss

    def cluster_descriptors(values):
        cluster_count = min(n_clusters, len(values))
        kmeans = faiss.Kmeans(values.shape[1], cluster_count, niter=10, min_points_per_centroid=1)
        kmeans.train(values)
        _, labels = kmeans.assign(values)
        return kmeans.centroids, labels

    return cluster_descriptors


def make_sklearn_kmeans(n_clusters):
    from sklearn.cluster import KMeans

    def cluster_descriptors(values):
        kmeans = KMeans(min(n_clusters, len(values)), n_init=1, random_state=0).fit(values)
        return kmeans.cluster_centers_, kmeans.labels_

    return cluster_descriptors


def make_pot_emd():
    import ot

    def compute_emd(source, target):
        ground_distances = ot.dist(source.centers, target.centers, metric="euclidean")
        return ot.emd2(source.weights, target.weights, ground_distances)

    return compute_emd


def make_pot_solver():
    """Return POT's compiled solver, without its Python wrapper. It takes the cost matrix."""
    from ot.lp.emd_wrap import emd_c

    return lambda source, target, costs: emd_c(
        source.weights.copy(), target.weights.copy(), costs, 100_000, 1
    )


def make_pylmcf_solver():
    """Return pylmcf's network simplex, on costs and masses that are rounded to integers."""
    import pylmcf

    def solve_transport(source, target, costs):
        rows, columns = np.indices(costs.shape, np.int32).reshape(2, -1)
        graph = pylmcf.Graph(len(source) + len(target), rows, columns + len(source))
        supply, demand = (
            np.diff(np.rint(np.cumsum(signature.weights) * _TOTAL_MASS), prepend=0)
            for signature in (source, target)
        )
        graph.set_node_supply(np.concatenate([supply, -demand]).astype(np.int64))
        graph.set_edge_capacities(np.full(costs.size, _TOTAL_MASS, np.int64))
        graph.set_edge_costs(np.rint(costs.ravel() * _COST_SCALE).astype(np.int64))
        graph.solve()
        return graph.total_cost() / (_TOTAL_MASS * _COST_SCALE)

    return solve_transport


def time_pymeanshift(images):
    """Return the seconds to segment `images` in PYMEANSHIFT_PYTHON, an interpreter with NumPy 1."""
    interpreter = os.environ.get("PYMEANSHIFT_PYTHON")
    if not interpreter:
        raise ImportError("pymeanshift")
    script = (
        "import sys, time, numpy, pymeanshift;"
        "images = list(numpy.load(sys.argv[1]).values());"
        "start = time.perf_counter();"
        "[pymeanshift.segment(image, 7, 6.5, 50) for image in images];"
        "print(time.perf_counter() - start)"
    )
    with tempfile.NamedTemporaryFile(suffix=".npz") as image_file:
        np.savez(image_file.name, *images)
        return float(subprocess.check_output([interpreter, "-c", script, image_file.name]))


def make_vlfeat_fisher(encoder):
    """Use the Gaussian mixture of `encoder`, a fitted FisherVector."""
    call_vlfeat = _load_vlfeat()
    means, variances = np.float32(encoder.means_), np.float32(encoder.variances_)
    weights = np.float32(encoder.weights_)
    n_components, n_features = means.shape
    mixture = means, n_features, n_components, variances, weights
    output = np.empty(2 * means.size, np.float32)
    return lambda values: call_vlfeat(
        "fisher_encode", output, _VL_TYPE_FLOAT, *mixture, values, len(values), _VL_FISHER_IMPROVED
    )


def make_skimage_fisher(encoder):
    """Use the Gaussian mixture of `encoder`, a fitted FisherVector."""
    from skimage.feature import fisher_vector
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(len(encoder.weights_), covariance_type="diag")
    mixture.weights_ = np.float32(encoder.weights_)
    mixture.means_ = np.float32(encoder.means_)
    mixture.covariances_ = np.float32(encoder.variances_)
    mixture.precisions_cholesky_ = mixture.covariances_**-0.5
    return lambda values: fisher_vector(values, mixture, improved=True)


def make_vlfeat_vlad(encoder):
    """Use the codebook of `encoder`, a fitted VLAD."""
    call_vlfeat = _load_vlfeat()
    n_words, n_features = encoder.words_.shape
    codebook = encoder.words_, n_features, n_words
    kmeans = call_vlfeat("kmeans_new", _VL_TYPE_FLOAT, _VL_DISTANCE_SQUARED_L2)
    call_vlfeat("kmeans_set_centers", kmeans, *codebook)
    output = np.empty(n_words * n_features, np.float32)

    def encode_descriptors(values):
        row_count = len(values)
        word_indices = np.empty(row_count, np.uint32)
        call_vlfeat("kmeans_quantize", kmeans, word_indices, 0, values, row_count)
        assignments = np.zeros((row_count, n_words), np.float32)
        assignments[np.arange(row_count), word_indices] = 1
        inputs = values, row_count, assignments
        call_vlfeat("vlad_encode", output, _VL_TYPE_FLOAT, *codebook, *inputs, _VL_VLAD_SQUARE_ROOT)

    return encode_descriptors
