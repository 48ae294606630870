"""Base classes of the codebook encoders: descriptor sampling, PCA and the spatial pyramid."""

import functools
import warnings
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from skcolor._algorithms import make_panels, project_points
from skcolor._evaluation import LazySamples
from skcolor._numba import as_contiguous_array
from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    POSITIVE_INTEGER,
    RANDOM_STATE_CONSTRAINTS,
    Constraints,
    Memory,
    Samples,
    check_feature_count,
    compute_signed_root,
    make_string_options,
    normalize_l2,
    split_into_chunks,
)
from skcolor.base import Encoder
from skcolor.encode._sampling import sample_rows
from skcolor.image import get_region_image, read_image_size
from skcolor.records import Descriptors, Segmentation, as_descriptors, as_keypoints

_DESCRIPTORS_PER_BATCH = 4096


def _get_normalized_positions(descriptors: Descriptors) -> np.ndarray:
    """Return the regions' centers (x, y) as fractions of the image's width and height."""
    regions = descriptors.regions
    if regions is None:
        raise ValueError(
            "pyramid and position=True need Descriptors with regions, got regions=None. "
            "Pass Descriptors(values, regions), or set pyramid=None and position=False."
        )
    if isinstance(regions, Segmentation):
        image_size = regions.labels.shape[::-1]
    else:
        image_size = read_image_size(get_region_image(regions))
    coordinates = np.add(as_keypoints(regions).xy.T, np.float32(0.5), order="C")
    return (coordinates / np.array(image_size, np.float32)[:, None]).T


class CodebookEncoder(Encoder):
    """Base class of encoders that pool additive statistics of descriptors over a codebook.

    A subclass implements `_fit_codebook`, `_compute_statistics`, `_normalize_statistics` and
    `_get_cell_column_names`, and inherits the descriptions of these parameters.

    Parameters
    ----------
    pca : int, default=None
        The number of principal components onto which descriptors are projected before encoding.
        Fewer are faster and discard more variance. It is reduced, with a warning, if it exceeds
        the number of features or of training descriptors. None disables the projection.
    pyramid : list of (int, int), default=None
        The levels of a spatial pyramid, as grids of (rows, columns), such as ``[(1, 1), (3, 1)]``.
        Each cell is encoded separately, and the results are concatenated with equal weights, level
        by level in row-major order. More cells retain more of the spatial layout, and multiply the
        output's length. None means ``[(1, 1)]``.
    position : bool, default=False
        Whether to append each region's normalized (x, y) position to its descriptor, after PCA.
        This encodes the spatial layout in fewer columns than `pyramid`.
    max_samples : int, default=100000
        The maximum number of descriptors that are sampled to fit the PCA and the codebook. Raise
        it for a large `n_words`; lower it to fit faster and in less memory.
    """

    _parameter_constraints: Constraints = {
        "n_words": [POSITIVE_INTEGER],
        "pca": [POSITIVE_INTEGER, None],
        "pyramid": ["array-like", None],
        "position": ["boolean"],
        "max_samples": [POSITIVE_INTEGER],
        **RANDOM_STATE_CONSTRAINTS,
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }
    n_words: int
    pca: int | None
    pyramid: Any
    position: bool
    max_samples: int
    random_state: Any

    def _fit_codebook(self, points: np.ndarray, n_jobs: int | None) -> None:
        """Set the codebook's attributes from `points`, the projected training descriptors."""
        raise NotImplementedError

    def _compute_statistics(self, points: np.ndarray) -> np.ndarray:
        """Return statistics of `points` that are additive over disjoint subsets."""
        raise NotImplementedError

    def _normalize_statistics(self, statistics: np.ndarray, descriptor_count: int) -> np.ndarray:
        """Return the encoding of one pyramid cell, from the `statistics` of its descriptors."""
        raise NotImplementedError

    def _get_cell_column_names(self) -> list[str]:
        """Return the column names of one pyramid cell, without a prefix."""
        raise NotImplementedError

    def _get_cell_weight(self, cell_count: int) -> float:
        """Return the factor that gives `cell_count` concatenated unit vectors a norm of 1."""
        return cell_count**-0.5

    def _check_params(self) -> None:
        super()._check_params()
        grid_shapes = self._get_grid_shapes()
        is_integer_pairs = grid_shapes.shape[1:] == (2,) and grid_shapes.dtype.kind in "iu"
        if not is_integer_pairs or grid_shapes.min() < 1:
            raise ValueError(
                "pyramid must be a list of (rows, columns) pairs of positive integers, such as "
                f"[(1, 1), (3, 1)], got {self.pyramid!r}."
            )

    def _get_grid_shapes(self) -> np.ndarray:
        """Return the (rows, columns) of each pyramid level."""
        return np.asarray([(1, 1)] if self.pyramid is None else self.pyramid)

    def _get_training_rows(self, sample: Any) -> np.ndarray:
        """Return the descriptors of `sample`, with two position columns if `position` is set."""
        descriptors = as_descriptors(sample, type(self).__name__)
        values = descriptors.values
        if self.position and values.shape[1]:
            return np.hstack([values, _get_normalized_positions(descriptors)])
        return values

    def _get_fit_key(self, samples: LazySamples) -> Any:
        return samples.get_sorted_keys()

    def _finish_fit(self, X: Samples) -> None:
        name, word_count = type(self).__name__, self._get_word_count()
        if word_count < self.n_words:
            warnings.warn(
                f"{name} reduced n_words={self.n_words} to {word_count}, the number of clusters "
                "that the training descriptors support. Lower n_words, or add descriptors.",
                stacklevel=3,
            )
        component_count = 0 if self.pca_components_ is None else len(self.pca_components_)
        if self.pca is not None and component_count < self.pca:
            warnings.warn(
                f"{name} reduced pca={self.pca} to {component_count}, because of the number of "
                f"training descriptors or their {self.descriptor_width_} features. Lower pca.",
                stacklevel=3,
            )

    def _get_word_count(self) -> int:
        return len(vars(self)["words_"])

    @functools.cached_property
    def _pca_panels(self) -> np.ndarray:
        return make_panels(np.asarray(self.pca_components_))

    def fit_samples(self, samples: Any, y: Any) -> None:
        rows = sample_rows(samples, self._get_training_rows, self.max_samples, self._seed)
        self.descriptor_width_ = rows.shape[1] - 2 * self.position
        values, positions = np.hsplit(rows, [self.descriptor_width_])
        self.pca_components_ = self.pca_mean_ = None
        if self.pca is not None and len(values) > 1:
            with np.errstate(invalid="ignore", divide="ignore"):  # Constant data have no variance.
                pca = PCA(min(self.pca, *values.shape), svd_solver="covariance_eigh")
                pca.fit(values.astype(np.float64))
            self.pca_components_ = as_contiguous_array(pca.components_)
            self.pca_mean_ = as_contiguous_array(pca.mean_)
        total_variance = values.var(axis=0, dtype=np.float64).sum()
        self.position_scale_ = float(np.sqrt(total_variance)) or 1.0
        self._fit_codebook(self._project_descriptors(values, positions), samples.execution.n_jobs)

    def _project_descriptors(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Apply the PCA to `values` and append the scaled `positions`, each if it is enabled."""
        components = self.pca_components_
        if components is None and not self.position:
            return values
        n_features = values.shape[1] if components is None else len(components)
        points = np.empty((len(values), n_features + 2 * self.position), np.float32)
        if components is not None:
            project_points(values, self.pca_mean_, self._pca_panels, points)
        else:
            points[:, :n_features] = values
        if self.position:
            for axis in range(2):  # NumPy is slow on rows of two elements.
                points[:, n_features + axis] = (positions[:, axis] - 0.5) * self.position_scale_
        return points

    def _group_by_cells(self, positions: np.ndarray) -> list[tuple[np.ndarray, np.ndarray | slice]]:
        """Return batches of descriptors that lie in the same cell at every pyramid level.

        Each batch is a pair: one cell index per level, and the descriptors' row indices.
        """
        grid_shapes = self._get_grid_shapes()
        if grid_shapes.max() == 1:  # Slices avoid a copy of the descriptors.
            return [
                (np.arange(len(grid_shapes)), slice(start, start + _DESCRIPTORS_PER_BATCH))
                for start in range(0, len(positions), _DESCRIPTORS_PER_BATCH)
            ]
        cell_counts = grid_shapes.prod(axis=1)
        level_offsets = np.cumsum(cell_counts) - cell_counts
        cell_indices = np.empty((len(grid_shapes), len(positions)), int)
        for level, (row_count, column_count) in enumerate(grid_shapes):
            grid_positions = positions * (column_count, row_count)
            max_indices = column_count - 1, row_count - 1
            columns, rows = np.clip(grid_positions, 0, max_indices).astype(int).T
            cell_indices[level] = level_offsets[level] + rows * column_count + columns
        order = np.lexsort(cell_indices)
        is_boundary = np.diff(cell_indices[:, order]).any(axis=0)
        groups = np.split(order, np.flatnonzero(is_boundary) + 1)
        return [
            (cell_indices[:, row_indices[0]], row_indices)
            for group in groups
            for row_indices in split_into_chunks(group, _DESCRIPTORS_PER_BATCH)
        ]

    def encode_descriptors(self, descriptors: Descriptors) -> np.ndarray:
        values = check_feature_count(descriptors.values, self.descriptor_width_)
        grid_shapes = self._get_grid_shapes()
        cell_count = int(grid_shapes.prod(axis=1).sum())
        needs_positions = self.position or grid_shapes.max() > 1
        if needs_positions and len(values):
            positions = _get_normalized_positions(descriptors)
        else:
            positions = np.zeros((len(values), 2), np.float32)
        empty_points = self._project_descriptors(values[:0], positions[:0])
        empty_statistics = self._compute_statistics(empty_points)
        cell_statistics = np.zeros((cell_count, *empty_statistics.shape))
        descriptor_counts = np.zeros(cell_count, int)
        for cell_indices, row_indices in self._group_by_cells(positions):
            points = self._project_descriptors(values[row_indices], positions[row_indices])
            cell_statistics[cell_indices] += self._compute_statistics(points)
            descriptor_counts[cell_indices] += len(points)
        encodings = [
            self._normalize_statistics(statistics, max(descriptor_count, 1)).ravel()
            for statistics, descriptor_count in zip(cell_statistics, descriptor_counts)
        ]
        return (np.concatenate(encodings) * self._get_cell_weight(cell_count)).astype(np.float32)

    def _get_column_names(self) -> list[str]:
        prefix = type(self).__name__.lower()
        cell_names = [
            f"{row_count}x{column_count}_{cell_index}"
            for row_count, column_count in self._get_grid_shapes()
            for cell_index in range(row_count * column_count)
        ]
        suffixes = self._get_cell_column_names()
        return [f"{prefix}_{cell_name}_{suffix}" for cell_name in cell_names for suffix in suffixes]


class ResidualEncoder(CodebookEncoder):
    """Base class of encoders that return one block of aggregated residuals per visual word.

    Parameters
    ----------
    normalization : {"sqrt", "intra"} or None, default="sqrt"
        The normalization of each pyramid cell. "sqrt" applies the signed square root (power
        normalization), and then L2 normalization. "intra" also L2-normalizes each word's block
        between these two steps, so that no word dominates. None only divides by the number of
        descriptors.
    """

    _parameter_constraints = {
        **CodebookEncoder._parameter_constraints,
        "normalization": [make_string_options("sqrt", "intra"), None],
    }

    def __init__(
        self,
        n_words: int = 64,
        *,
        normalization: str | None = "sqrt",
        pca: int | None = None,
        pyramid: Any = None,
        position: bool = False,
        max_samples: int = 100_000,
        random_state: Any = 0,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_words = n_words
        self.normalization = normalization
        self.pca = pca
        self.pyramid = pyramid
        self.position = position
        self.max_samples = max_samples
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _normalize_blocks(self, blocks: np.ndarray) -> np.ndarray:
        """Apply `normalization` to `blocks` (n_words, block_size), and return a flat vector."""
        if self.normalization is None:
            return blocks.ravel()
        blocks = compute_signed_root(blocks)
        if self.normalization == "intra":
            blocks = normalize_l2(blocks)
        return normalize_l2(blocks.ravel())
