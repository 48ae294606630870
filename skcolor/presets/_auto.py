"""The preset that learns which features suit the training images."""

from typing import Any

from sklearn.pipeline import Pipeline

import skcolor
from skcolor._utils import Memory, inherit_parameter_docs
from skcolor.presets._input import make_input_steps

__all__ = ["make_auto_classifier"]

_CODEBOOK_IMAGE_COUNT = 100
_DESCRIPTORS_PER_GAUSSIAN = 250
_DESCRIPTORS_PER_PCA = 20_000


def _make_sampler(step: int, min_bin_size: int, scale_count: int, grow_step: bool = True) -> Any:
    scales = [min_bin_size / 3 * 2 ** (level / 2) for level in range(scale_count)]
    return skcolor.DenseSampler(step, scales, grow_step=grow_step)


def _make_fisher_vector(n_words: int, pca: int, position: bool = True) -> Any:
    max_samples = _DESCRIPTORS_PER_GAUSSIAN * n_words
    return skcolor.FisherVector(
        n_words, normalization="intra", pca=pca, position=position, max_samples=max_samples
    )


def _make_sift_steps(sampler: Any) -> dict[str, Any]:
    sift = skcolor.SIFT(bin_size=3, blur=0.4, root=True, min_contrast=0.005)
    return {"regions": sampler, "descriptor": sift}


def _make_branches(thorough: bool) -> list[tuple[str, Pipeline]]:
    """Return the channels. Those that share their descriptors are adjacent."""
    n_words, pca = (512, 78) if thorough else (256, 62)
    channels = {
        "upright": {
            **_make_sift_steps(_make_sampler(6, 6, 4, grow_step=False)),
            "encoder": _make_fisher_vector(256, 62),
        },
        "layout": {
            **_make_sift_steps(_make_sampler(6, 6, 4, grow_step=False)),
            "encoder": skcolor.SecondOrderPooling(
                pca=47, pyramid=[(4, 4)], max_samples=_DESCRIPTORS_PER_PCA
            ),
        },
        "mirrored": {
            **_make_sift_steps(_make_sampler(4, 4, 7)),
            "pose": skcolor.CanonicalizePose(rotate=False),
            "encoder": _make_fisher_vector(n_words, pca),
        },
        "invariant": {
            **_make_sift_steps(_make_sampler(4, 4, 7)),
            "pose": skcolor.CanonicalizePose(),
            "encoder": skcolor.SecondOrderPooling(pca=79, max_samples=_DESCRIPTORS_PER_PCA),
        },
        "color": {
            "regions": _make_sampler(6, 4, 5),
            "descriptor": skcolor.ColorGrid(bin_size=3),
            "encoder": _make_fisher_vector(256, 46),
        },
    }
    if thorough:
        channels["opponent"] = {
            "bands": skcolor.SelectBands("auto"),
            "regions": _make_sampler(6, 4, 5),
            "descriptor": skcolor.OpponentSIFT(bin_size=3, blur=0.3, mirror=True),
            "encoder": _make_fisher_vector(256, 94),
        }
    return [(name, Pipeline(list(steps.items()))) for name, steps in channels.items()]


@inherit_parameter_docs
def make_auto_classifier(
    C: float = 100.0,
    memory: Memory = None,
    n_jobs: int | None = None,
    verbose: int = False,
    *,
    thorough: bool = False,
    class_weight: Any = None,
) -> Pipeline:
    """Return a linear classifier on feature channels that are weighted to suit the training images.

    The channels are:

    - "upright": Fisher vectors of large RootSIFT regions, with their positions.
    - "layout": second moments of the same descriptors, in 4 × 4 cells of the image.
    - "mirrored": Fisher vectors of RootSIFT that is invariant to a left-right flip.
    - "invariant": second moments of RootSIFT that is invariant to quarter turns and flips.
    - "color": Fisher vectors of local color.

    After `fit`, ``model["features"].branch_weights_`` holds their weights, and prediction skips
    those of weight zero. If images come in groups, such as patients, pass `groups` with metadata
    routing, or else both ``features__groups`` and ``ridge__groups``. The images may have any number
    of bands, and the model does not grow with the training set.

    Parameters
    ----------
    C : float, default=100.0
        The inverse regularization strength. Lower it if the labels are noisy.
    thorough : bool, default=False
        Whether to use twice the Gaussians and more axes for "mirrored", and to add "opponent",
        Fisher vectors of OpponentSIFT. The rows are then nearly twice as long.

    Returns
    -------
    Pipeline
        Its steps are "shrink", "rescale", "features" and "ridge".

    Examples
    --------
    >>> from skcolor.presets import make_auto_classifier
    >>> [name for name, _ in make_auto_classifier()["features"].branches]
    ['upright', 'layout', 'mirrored', 'invariant', 'color']
    """
    features = skcolor.WeightedFeatureUnion(
        _make_branches(thorough),
        max_fit_samples=_CODEBOOK_IMAGE_COUNT,
        memory=memory,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return Pipeline(
        [
            *make_input_steps(n_jobs),
            ("features", features),
            ("ridge", skcolor.OneVsRestRidge(C, stacking=True, class_weight=class_weight)),
        ]
    )
