"""A pretrained network's local features as descriptors."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from skcolor._utils import (
    MEMORY_CONSTRAINTS,
    PARALLEL_CONSTRAINTS,
    Memory,
    inherit_parameter_docs,
    make_integer_interval,
    make_string_options,
    normalize_l2,
)
from skcolor.base import Stage
from skcolor.describe._checkpoint import (
    Checkpoint,
    check_dependencies,
    find_checkpoint,
    get_dependency_versions,
    resolve_model_name,
)
from skcolor.describe._network import LayerOutput, load_network
from skcolor.image import read_float_pixels, restrict_result
from skcolor.records import REGION_RADIUS, Descriptors, DescriptorSets, Keypoints

_HIDDEN_DEPTHS = 2 / 3, 5 / 6  # Fractions of the number of layers.
# For each `output`, the sets of regions and their sides in patches. Blocks of 2 x 2 patches are
# small enough not to be a bulk entry of the cache.
_BLOCK_SIZES = {"all": {"patches": 1, "blocks": 2}, "pooled": {"blocks": 2}}


def _make_cell_keypoints(image: Any, x_edges: np.ndarray, y_edges: np.ndarray) -> Keypoints:
    """Return the ellipse that is inscribed in each cell of a grid, in row-major order."""
    x, y = np.meshgrid((x_edges[:-1] + x_edges[1:]) / 2, (y_edges[:-1] + y_edges[1:]) / 2)
    widths, heights = np.meshgrid(np.diff(x_edges), np.diff(y_edges))
    semi_axes = np.column_stack([widths.ravel(), heights.ravel()]) / 2
    radii = np.sqrt(semi_axes.prod(axis=1))
    shapes = (semi_axes / radii[:, None])[:, :, None] * np.eye(2)
    xy = np.column_stack([x.ravel(), y.ravel()])
    return Keypoints(image, xy, radii / REGION_RADIUS, shape=shapes)


def _describe_blocks(
    image: Any, grid: np.ndarray, crop_box: np.ndarray, block_size: int
) -> Descriptors:
    """Return the normalized sum of each block of `grid`. The last blocks may be incomplete."""
    edges = []
    for axis, (start, end) in enumerate(crop_box.T[::-1]):
        length = grid.shape[axis]
        first_indices = np.arange(0, length, block_size)
        if block_size > 1:
            grid = np.add.reduceat(grid, first_indices, axis)
        edges.append(start + (end - start) * np.append(first_indices, length) / length)
    y_edges, x_edges = edges
    values = normalize_l2(grid.reshape(-1, grid.shape[2]))
    return restrict_result(Descriptors(values, _make_cell_keypoints(image, x_edges, y_edges)))


def _concatenate_unit_vectors(vectors: Sequence[np.ndarray]) -> np.ndarray:
    """Return one row of unit length, in which each of `vectors` has the same norm."""
    return normalize_l2(np.concatenate([normalize_l2(vector) for vector in vectors]))[None]


def _describe_layers(
    image: Any, layers: list[LayerOutput], crop_box: np.ndarray, block_sizes: dict[str, int]
) -> DescriptorSets:
    *hidden_layers, last_layer = layers
    global_vectors = {
        "class": [last_layer.class_token],
        "maximum": [last_layer.grid.max(axis=(0, 1))],
        "minimum": [last_layer.grid.min(axis=(0, 1))],
        "hidden_class": [layer.class_token for layer in hidden_layers],
        "hidden_mean": [layer.grid.mean(axis=(0, 1)) for layer in hidden_layers],
    }
    sets = {
        name: _describe_blocks(image, last_layer.grid, crop_box, block_size)
        for name, block_size in block_sizes.items()
    }
    for name, vectors in global_vectors.items():
        sets[name] = Descriptors(_concatenate_unit_vectors(vectors))
    return DescriptorSets(sets)


@inherit_parameter_docs
class PretrainedDescriptor(Stage):
    """Describe an image by the patch tokens or the feature map of a pretrained network.

    It takes images, and needs no detector. By default, the model's own preprocessing resizes and
    crops them. Each descriptor has unit length, and its region is its cell of the network's grid,
    in the coordinates of the image. It needs ``pip install 'skcolor[pretrained]'``.

    Only safetensors weights are loaded, and no code of the model's repository runs. The network is
    loaded once per process, and is not part of this estimator: `fit` records a hash of its files,
    and `transform` raises `ValueError` for other files. Without `fit`, any files are accepted.

    Parameters
    ----------
    model_name : str or path-like, default="facebook/dinov2-small"
        A vision transformer or a convolutional network of the `transformers` library: its name on
        huggingface.co, from which it is downloaded once, or a directory that `save_pretrained`
        wrote for both the model and its image processor.
    device : str, default=None
        The PyTorch device, such as "cuda". None means the CPU, where each of the `n_jobs` workers
        uses one thread.
    output : {"patches", "all", "pooled"}, default="patches"
        "patches" returns :class:`Descriptors` with one row for each cell, in row-major order. "all"
        returns :class:`DescriptorSets` from the same forward pass, with these sets:

        - "patches", as above;
        - "blocks", their means over blocks of 2 × 2 cells;
        - "class", one row: the class token, or the mean of the grid if the network has none;
        - "maximum" and "minimum", one row each: every feature's extreme value over the grid;
        - "hidden_class", one row: "class" of the layers at 2/3 and 5/6 of the depth, concatenated;
        - "hidden_mean", one row: the means of those layers' grids, concatenated.

        The sets of one row have no regions. "pooled" omits "patches", so the cache holds many more
        images.
    image_size : int, default=None
        If given, the network sees the whole image, resized to about ``image_size ** 2`` pixels in
        place of the model's own resizing and cropping. The aspect ratio is kept up to 4:1. Raise
        it, up to 2048, for smaller objects; the time grows at least with its square.
    revision : str, default=None
        The branch, tag or commit of a hub model. None means its main branch. Pass a commit so that
        an update of the repository does not invalidate a fitted model.

    Attributes
    ----------
    checkpoint_digest_ : str
        The 128-bit hash of the weights, the configuration and the preprocessing settings.

    See Also
    --------
    SelectDescriptors : Select one set of ``output="all"``.
    skcolor.presets.make_pretrained_classifier : A complete classifier.

    Examples
    --------
    >>> from skcolor import PretrainedDescriptor
    >>> stage = PretrainedDescriptor()
    >>> stage.model_name
    'facebook/dinov2-small'
    >>> stage.fit_transform(["photo.jpg"])[0]  # doctest: +SKIP
    Descriptors(n=256, d=384)
    """

    _parameter_constraints = {
        "model_name": [str, os.PathLike],
        "device": [str, None],
        "output": [make_string_options("patches", *_BLOCK_SIZES)],
        "image_size": [make_integer_interval(16, 2048), None],
        "revision": [str, None],
        **MEMORY_CONSTRAINTS,
        **PARALLEL_CONSTRAINTS,
    }
    _writes_bulk_results = True

    def __init__(
        self,
        model_name: str | os.PathLike[str] = "facebook/dinov2-small",
        device: str | None = None,
        *,
        output: str = "patches",
        image_size: int | None = None,
        revision: str | None = None,
        memory: Memory = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.model_name = model_name
        self.device = device
        self.output = output
        self.image_size = image_size
        self.revision = revision
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        check_dependencies()

    def fit_samples(self, samples: Sequence[Any], y: Any) -> None:
        self.checkpoint_digest_ = find_checkpoint(self.model_name, self.revision).digest

    def __sklearn_is_fitted__(self) -> bool:
        # `transform` works without `fit`. The requires_fit tag stays set, so that DescriptorUnion
        # and PerImage fit this stage, and the digest enters their keys and saved models.
        return True

    def _find_verified_checkpoint(self) -> Checkpoint:
        checkpoint = find_checkpoint(self.model_name, self.revision)
        expected_digest = getattr(self, "checkpoint_digest_", checkpoint.digest)
        if checkpoint.digest != expected_digest:
            raise ValueError(
                f"model_name={os.fspath(self.model_name)!r} has other weights or settings than "
                f"expected: their digest is {checkpoint.digest}, and checkpoint_digest_ is "
                f"{expected_digest}. Set model_name or revision to the original files, or fit "
                "again."
            )
        return checkpoint

    def _prepare_snapshot(self) -> None:
        """Add what determines a result to the attributes, of which the cache key is a hash."""
        self.checkpoint_digest_ = self._find_verified_checkpoint().digest
        self.model_name = resolve_model_name(self.model_name)
        self._dependency_versions = get_dependency_versions()

    def transform_sample(self, sample: Any) -> Descriptors | DescriptorSets:
        pixels = np.rint(255 * read_float_pixels(sample)).astype(np.uint8)
        network = load_network(self._find_verified_checkpoint(), self.device or "cpu")
        height, width, _ = pixels.shape
        if self.image_size is None:
            crop_box = network.get_crop_box(width, height)
        else:
            crop_box = np.array([[0, 0], [width, height]]) - 0.5
        if self.output in _BLOCK_SIZES:
            layers = network.compute_layers(pixels, _HIDDEN_DEPTHS, self.image_size)
            return _describe_layers(sample, layers, crop_box, _BLOCK_SIZES[self.output])
        (last_layer,) = network.compute_layers(pixels, (), self.image_size)
        return _describe_blocks(sample, last_layer.grid, crop_box, 1)
