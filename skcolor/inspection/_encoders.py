"""Derivatives of an image's summary with respect to the weight of each descriptor."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from skcolor._algorithms import find_nearest_rows, make_panels
from skcolor._numba import as_contiguous_array
from skcolor._utils import compute_signed_root, normalize_l2, split_into_chunks
from skcolor.encode import VLAD, BagOfWords, FisherVector, SignatureClusterer, project_color_sift
from skcolor.inspection._rows import backpropagate_l2_normalization
from skcolor.inspection._trace import Contributions, Trace
from skcolor.records import Descriptors, Keypoints, Signature, as_descriptors

_POINTS_PER_CHUNK = 512  # Their responsibilities stay in the L2 cache.
_MIN_LOG_DENSITY_RATIO = -40.0  # Clipping avoids subnormal numbers, which are slow.
# The derivative of the signed root is unbounded at 0, so it is evaluated no closer to 0 than this
# fraction of the block's root mean square.
_MIN_RELATIVE_MAGNITUDE = 1e-4

PointScorer = Callable[[np.ndarray], np.ndarray]


def _find_nearest_centers(centers: np.ndarray, points: np.ndarray) -> np.ndarray:
    return find_nearest_rows(as_contiguous_array(centers), make_panels(points), len(points))[0]


def _make_mixture_scorer(
    weights: np.ndarray, means: np.ndarray, variances: np.ndarray, coefficients: np.ndarray
) -> PointScorer:
    """Return the function Σ q (a z + b z² + c), where z is a point's standardized residual.

    q is a component's responsibility, and `coefficients` has its (a, b, c) in one row.
    """
    origin = (weights @ means).astype(np.float32)  # Centering limits the cancellation error.
    sigmas = np.sqrt(variances, dtype=np.float64)
    offsets = (means - origin) / sigmas

    def expand_polynomial(linear: Any, quadratic: Any, constants: np.ndarray) -> np.ndarray:
        """Return the coefficients of (x, x², 1), from those of z = x / sigma - offset."""
        intercepts = constants + ((quadratic * offsets - linear) * offsets).sum(axis=1)
        terms = (linear - 2 * quadratic * offsets) / sigmas, quadratic / variances, intercepts
        return np.column_stack(terms).astype(np.float32)

    log_density_terms = expand_polynomial(0, -0.5, np.log(weights) - np.log(sigmas).sum(axis=1))
    linear, quadratic = np.hsplit(coefficients[:, :-1], 2)
    score_terms = expand_polynomial(linear, quadratic, coefficients[:, -1])
    # The last column sums the densities in the same matrix product.
    score_terms = np.column_stack([score_terms, np.ones(len(weights), np.float32)])

    def score_points(points: np.ndarray) -> np.ndarray:
        centered = points - origin
        statistics = np.hstack([centered, centered**2, np.ones((len(points), 1), np.float32)])
        densities = log_density_terms @ statistics.T
        densities -= densities.max(axis=0)
        np.exp(np.maximum(densities, _MIN_LOG_DENSITY_RATIO, out=densities), out=densities)
        sums = densities.T @ score_terms
        return np.einsum("ij,ij->i", sums[:, :-1], statistics) / sums[:, -1]

    return score_points


def _make_point_scorer(encoder: Any, gradient: np.ndarray) -> PointScorer:
    """Return the dot product of `gradient` with a single point's unnormalized encoding."""
    if isinstance(encoder, FisherVector):
        linear, quadratic = np.hsplit(gradient / np.sqrt(encoder.weights_)[:, None], 2)
        quadratic = quadratic / np.sqrt(2)
        coefficients = np.column_stack([linear, quadratic, -quadratic.sum(axis=1)])
        return _make_mixture_scorer(
            encoder.weights_, encoder.means_, encoder.variances_, coefficients
        )
    words = encoder.words_
    if isinstance(encoder, BagOfWords) and encoder.soft_variance_ is not None:
        coefficients = np.column_stack([np.zeros((len(words), 2 * words.shape[1])), gradient])
        weights = np.full(len(words), 1 / len(words))
        variances = np.full(words.shape, encoder.soft_variance_)
        return _make_mixture_scorer(weights, words, variances, coefficients)

    def score_points(points: np.ndarray) -> np.ndarray:
        word_indices = _find_nearest_centers(words, points)
        if isinstance(encoder, VLAD):
            return np.einsum("ij,ij->i", points - words[word_indices], gradient[word_indices])
        return gradient[word_indices, 0]

    return score_points


def _backpropagate_normalization(
    blocks: np.ndarray, gradient: np.ndarray, normalization: str | None
) -> np.ndarray:
    """Return the gradient with respect to one cell's `blocks`, from that to their normalization."""
    if normalization is None:
        return gradient
    roots = compute_signed_root(blocks)
    scaled_roots = normalize_l2(roots) if normalization == "intra" else roots
    gradient = backpropagate_l2_normalization(scaled_roots.ravel(), gradient.ravel())
    gradient = gradient.reshape(blocks.shape)
    if normalization == "intra":
        gradient = backpropagate_l2_normalization(roots, gradient)
    min_magnitudes = _MIN_RELATIVE_MAGNITUDE * np.sqrt((blocks**2).mean(axis=1, keepdims=True))
    magnitudes = np.maximum(np.abs(blocks), min_magnitudes)
    return gradient / (2 * np.sqrt(np.where(blocks != 0, magnitudes, np.inf)))


def attribute_cell_means(
    encoder: Any, descriptors: Descriptors, scorers: list[PointScorer]
) -> np.ndarray:
    """Return each descriptor's contribution to the sum of each cell's mean over its scorer."""
    level_count = len(encoder._get_grid_shapes())
    positions = np.zeros((len(descriptors), 2), np.float32)
    if encoder.position or len(scorers) > level_count:
        # With position=True, the last two columns of the training rows are the positions.
        locator = copy.copy(encoder)
        locator.position = True
        placeholder = Descriptors(descriptors.values[:, :1], descriptors.regions)
        positions = locator._get_training_rows(placeholder)[:, -2:]
    scores = np.zeros((level_count, len(descriptors)))
    cells = np.zeros(scores.shape, int)
    for cell_indices, row_indices in encoder._group_by_cells(positions):
        values = descriptors.values[row_indices]
        points = encoder._project_descriptors(values, positions[row_indices])
        chunks = split_into_chunks(points, _POINTS_PER_CHUNK)
        for level, cell_index in enumerate(cell_indices):
            scores[level, row_indices] = np.concatenate(list(map(scorers[cell_index], chunks)))
            cells[level, row_indices] = cell_index
    counts = np.bincount(cells.ravel())[cells]
    means = np.bincount(cells.ravel(), scores.ravel())[cells] / counts
    return ((scores - means) / counts).sum(axis=0)


def trace_codebook_encoder(encoder: Any, sample: Any) -> Trace:
    """Trace FisherVector, VLAD or BagOfWords, whose cells are normalized means over descriptors."""
    descriptors = as_descriptors(sample, type(encoder).__name__)
    normalization = getattr(encoder, "normalization", None)
    unnormalized_encoder = copy.copy(encoder)
    unnormalized_encoder.normalization = None
    cell_count = int(encoder._get_grid_shapes().prod(axis=1).sum())
    cell_weight = encoder._get_cell_weight(cell_count)
    row = unnormalized_encoder.encode_descriptors(descriptors).astype(np.float64)
    cell_means = row.reshape(cell_count, encoder._get_word_count(), -1) / cell_weight
    if normalization is not None:
        row = cell_weight * np.concatenate(list(map(encoder._normalize_blocks, cell_means)))

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> float:
        if len(descriptors):
            cell_gradients = [
                _backpropagate_normalization(blocks, cell_weight * block_gradient, normalization)
                for blocks, block_gradient in zip(cell_means, gradient.reshape(cell_means.shape))
            ]
            scorers = [_make_point_scorer(encoder, item) for item in cell_gradients]
            values = attribute_cell_means(encoder, descriptors, scorers)
            contributions.append(Contributions(descriptors.regions, values))
        return 0.0

    return Trace(row, backpropagate)


@functools.cache
def _get_projection_matrix(n_features: int) -> np.ndarray:
    return project_color_sift(np.eye(n_features, dtype=np.float32))


def _compute_sampling_weights(descriptors: Descriptors, exponent: float) -> np.ndarray:
    """Return each descriptor's expected fraction of the clusterer's resample."""
    regions, weights = descriptors.regions, np.ones(len(descriptors))
    if isinstance(regions, Keypoints) and regions.response is not None and regions.response.any():
        weights = np.abs(regions.response, dtype=np.float64) ** exponent
    return weights / weights.sum()


def trace_clusterer(clusterer: SignatureClusterer, sample: Any) -> Trace:
    """Trace the clustering, in which a descriptor adds weight to its cluster and moves its center.

    The assignment of descriptors to clusters is held fixed.
    """
    descriptors = as_descriptors(sample, "SignatureClusterer")
    unprojected_clusterer = copy.copy(clusterer)
    unprojected_clusterer.project = False
    signature = unprojected_clusterer.transform_sample(descriptors)
    centers = signature.centers
    is_projected = clusterer.project and descriptors.is_color_sift
    if is_projected:
        signature = Signature(project_color_sift(centers), signature.weights)

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> float:
        if not len(descriptors):
            return 0.0
        center_gradients, weight_gradients = gradient[:, :-1], gradient[:, -1]
        if is_projected:
            center_gradients = center_gradients @ _get_projection_matrix(centers.shape[1]).T
        labels = _find_nearest_centers(centers, descriptors.values)
        weights = _compute_sampling_weights(descriptors, clusterer.response_exponent)
        cluster_weights = np.maximum(np.bincount(labels, weights), np.finfo(float).tiny)[labels]
        weight_terms = weight_gradients[labels] - weights @ weight_gradients[labels]
        member_gradients = center_gradients.astype(np.float32)[labels]
        center_terms = np.einsum("ij,ij->i", descriptors.values, member_gradients).astype(float)
        center_terms -= np.bincount(labels, weights * center_terms)[labels] / cluster_weights
        values = weights * weight_terms + weights / cluster_weights * center_terms
        contributions.append(Contributions(descriptors.regions, values))
        return 0.0

    return Trace(signature, backpropagate)
