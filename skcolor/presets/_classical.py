"""The presets of the two papers, and the Fisher vector preset."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline

import skcolor
from skcolor._utils import Memory, inherit_parameter_docs
from skcolor.presets._input import make_input_steps

_COLOR_GRID_WEIGHT = 0.3  # Relative to one SIFT channel.
_DESCRIPTORS_PER_GAUSSIAN = 400


def _clone_with_names(stages: Sequence[Any], parameter_name: str) -> list[tuple[str, Any]]:
    """Return clones under their lowercase class names, which are numbered if they repeat."""
    if not isinstance(stages, list | tuple) or not stages:
        raise ValueError(f"{parameter_name} must be a non-empty list of stages, got {stages!r}.")
    class_names = [type(stage).__name__.lower() for stage in stages]
    total_counts, seen_counts = Counter(class_names), Counter[str]()
    named_stages = []
    for name, stage in zip(class_names, stages):
        seen_counts[name] += 1
        unique_name = f"{name}-{seen_counts[name]}" if total_counts[name] > 1 else name
        named_stages.append((unique_name, clone(stage)))
    return named_stages


def _make_emd_channel(descriptor: Any, execution_params: dict[str, Any]) -> Pipeline:
    clusterer = skcolor.SignatureClusterer(**execution_params)
    kernel = skcolor.EMDKernel(**execution_params)
    return Pipeline([("descriptor", descriptor), ("clusterer", clusterer), ("kernel", kernel)])


def _make_detector_branch(
    detector: Any, descriptors: Sequence[Any], weights: Any, execution_params: dict[str, Any]
) -> Pipeline:
    channels = [
        (name, _make_emd_channel(descriptor, execution_params))
        for name, descriptor in _clone_with_names(descriptors, "descriptors")
    ]
    return Pipeline(
        [("regions", detector), ("kernel", skcolor.MultiFeatureKernelSum(channels, weights))]
    )


@inherit_parameter_docs
def make_color_emd_classifier(
    detectors: Sequence[Any] | None = None,
    descriptors: Sequence[Any] | None = None,
    C: float = 10.0,
    memory: Memory = None,
    n_jobs: int | None = None,
    verbose: int = False,
    *,
    class_weight: Any = None,
) -> Pipeline:
    """Return SVMs on the EMD kernels of every detector with every descriptor.

    Parameters
    ----------
    detectors : list of stages, default=None
        The detectors or segmenters. None means :class:`~skcolor.HarrisLaplace` and
        :class:`~skcolor.ColorHarrisLaplace`.
    descriptors : list of stages, default=None
        The descriptors. None means SIFT and WSIFT with ``mirror=True``, OpponentSIFT, RGSIFT, and
        ColorGrid at 0.3 of their weight.
    C : float, default=10.0
        The SVMs' inverse regularization strength. Lower it if the labels are noisy.

    Returns
    -------
    Pipeline
        Its steps are "shrink", "rescale", "kernel" and "svc".

    References
    ----------
    K. van de Sande, T. Gevers and C. Snoek, "Color Descriptors for Object Category Recognition".

    Examples
    --------
    >>> from skcolor.presets import make_color_emd_classifier
    >>> list(make_color_emd_classifier().named_steps)
    ['shrink', 'rescale', 'kernel', 'svc']
    """
    if detectors is None:
        detectors = [skcolor.HarrisLaplace(), skcolor.ColorHarrisLaplace()]
    weights = None
    if descriptors is None:
        # Mirrored channels match an object that faces either way, and the others tell which way.
        descriptors = [
            skcolor.SIFT(mirror=True),
            skcolor.OpponentSIFT(),
            skcolor.WSIFT(mirror=True),
            skcolor.RGSIFT(),
            skcolor.ColorGrid(bin_size=7.0),
        ]
        weights = {"colorgrid": _COLOR_GRID_WEIGHT}
    execution_params = {"memory": memory, "n_jobs": n_jobs, "verbose": verbose}
    branches = [
        (name, _make_detector_branch(detector, descriptors, weights, execution_params))
        for name, detector in _clone_with_names(detectors, "detectors")
    ]
    kernel = skcolor.MultiFeatureKernelSum(branches)
    svc = skcolor.OneVsRestSVC(C, class_weight=class_weight)
    return Pipeline([*make_input_steps(n_jobs), ("kernel", kernel), ("svc", svc)])


def _make_fisher_channel(
    descriptor: Any, *, step: int, n_scales: int, n_words: int, pca: int, **execution_params: Any
) -> Pipeline:
    scales = [4 / 3 * 2 ** (level / 2) for level in range(n_scales)]  # From bins 4 pixels wide.
    encoder = skcolor.FisherVector(
        n_words,
        normalization="intra",
        pca=pca,
        position=True,
        max_samples=_DESCRIPTORS_PER_GAUSSIAN * n_words,
        **execution_params,
    )
    sampler = skcolor.DenseSampler(step, scales)
    return Pipeline([("regions", sampler), ("descriptor", descriptor), ("encoder", encoder)])


@inherit_parameter_docs
def make_fisher_classifier(
    C: float = 10.0,
    memory: Memory = None,
    n_jobs: int | None = None,
    verbose: int = False,
    *,
    thorough: bool = False,
    class_weight: Any = None,
) -> Pipeline:
    """Return linear SVMs on Fisher vectors of dense RootSIFT and of local color.

    This is the fastest preset, and its model does not grow with the training set. It
    accepts images with any number of bands.

    Parameters
    ----------
    C : float, default=10.0
        The SVMs' inverse regularization strength. Lower it if the labels are noisy.
    thorough : bool, default=False
        Whether to use twice the Gaussians and more axes for SIFT, and to add OpponentSIFT. It is
        slightly more accurate, and takes about twice the time and memory.

    Returns
    -------
    Pipeline
        Its steps are "shrink", "rescale", "features" and "svc".

    Examples
    --------
    >>> from skcolor.presets import make_fisher_classifier
    >>> list(make_fisher_classifier().named_steps)
    ['shrink', 'rescale', 'features', 'svc']
    """
    make_channel = functools.partial(
        _make_fisher_channel, memory=memory, n_jobs=n_jobs, verbose=verbose
    )
    sift = skcolor.SIFT(bin_size=3, blur=0.4, mirror=True, root=True, min_contrast=0.005)
    n_words, pca = (512, 78) if thorough else (256, 62)
    channels = [
        ("sift", make_channel(sift, step=4, n_scales=7, n_words=n_words, pca=pca)),
        ("color", make_channel(skcolor.ColorGrid(), step=6, n_scales=5, n_words=256, pca=46)),
    ]
    if thorough:
        opponent_sift = skcolor.OpponentSIFT(bin_size=3, blur=0.3, mirror=True)
        channel = make_channel(opponent_sift, step=6, n_scales=5, n_words=256, pca=94)
        channel.steps.insert(0, ("bands", skcolor.SelectBands("auto")))
        channels.append(("opponent", channel))
    features = FeatureUnion(channels, transformer_weights={"sift": 2**0.5})
    svc = skcolor.OneVsRestSVC(C, kernel="linear", class_weight=class_weight)
    return Pipeline([*make_input_steps(n_jobs), ("features", features), ("svc", svc)])


@inherit_parameter_docs
def make_region_boost_classifier(
    n_estimators: int = 1000,
    memory: Memory = None,
    n_jobs: int | None = None,
    verbose: int = False,
    *,
    class_weight: Any = None,
) -> Pipeline:
    """Return boosting that chooses among segments, corners and grid cells in each round.

    It suits up to a few hundred images, and can show which regions decided.

    Parameters
    ----------
    n_estimators : int, default=1000
        The number of boosting rounds. Fewer are faster, and less accurate.

    Returns
    -------
    Pipeline
        Its steps are "shrink", "rescale", "regions" and "boost".

    References
    ----------
    M. Fussenegger, A. Opelt, A. Pinz and P. Auer, "Object Recognition Using Segmentation for
    Feature Detection".

    Examples
    --------
    >>> from skcolor.presets import make_region_boost_classifier
    >>> list(make_region_boost_classifier().named_steps)
    ['shrink', 'rescale', 'regions', 'boost']
    """
    segment_descriptors = skcolor.DescriptorUnion(
        [("structure", skcolor.RegionStructure()), ("color", skcolor.ColorMoments())]
    )
    corners = skcolor.HarrisLaplace(1000, scale_tolerance=0.02, min_scale=1.0, magnification=2.0)
    corner_sift = skcolor.SIFT(bin_size=3, blur=0.4, upright=False, root=True)
    grid_sift = skcolor.SIFT(bin_size=3, blur=0.4, root=True)
    branches = [
        ("segments", make_pipeline(skcolor.SimilarityMeasureSegmenter(), segment_descriptors)),
        ("corners", make_pipeline(corners, corner_sift)),
        ("grid", make_pipeline(skcolor.DenseSampler(16, (4, 8)), grid_sift)),
    ]
    regions = skcolor.DescriptorUnion(branches, memory=memory, n_jobs=n_jobs, verbose=verbose)
    boost = skcolor.RegionBoostClassifier(
        n_estimators,
        learning_rate=0.1,
        subsample=0.01,
        max_prototypes=12_000,
        class_weight=class_weight,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return Pipeline([*make_input_steps(n_jobs), ("regions", regions), ("boost", boost)])
