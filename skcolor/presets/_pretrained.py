"""The preset that is built on a pretrained network. `skcolor.presets` exports it."""

import os
from typing import Any

from sklearn.pipeline import Pipeline

import skcolor
from skcolor._utils import Memory, inherit_parameter_docs
from skcolor.presets._input import make_input_steps

__all__ = ["make_pretrained_classifier"]

_CLUSTER_COUNT = 16
_GAMMA = 0.5
_IMAGE_SIZE = 280  # 400 of DINOv2's patches.
_GLOBAL_SET_NAMES = "class", "maximum", "minimum", "hidden_class", "hidden_mean"


def _make_emd_channel(set_name: str, execution_params: dict[str, Any]) -> Pipeline:
    return Pipeline(
        [
            ("select", skcolor.SelectDescriptors(set_name)),
            ("clusterer", skcolor.SignatureClusterer(_CLUSTER_COUNT, **execution_params)),
            ("kernel", skcolor.EMDKernel(gamma=_GAMMA, **execution_params)),
        ]
    )


def _make_global_channel(set_name: str, execution_params: dict[str, Any]) -> Pipeline:
    return Pipeline(
        [
            ("select", skcolor.SelectDescriptors(set_name)),
            ("encoder", skcolor.MeanPooling(**execution_params)),
            ("kernel", skcolor.ExponentialKernel(gamma=_GAMMA, n_jobs=execution_params["n_jobs"])),
        ]
    )


@inherit_parameter_docs
def make_pretrained_classifier(
    C: float = 4.0,
    memory: Memory = None,
    n_jobs: int | None = None,
    verbose: int = False,
    *,
    model_name: str | os.PathLike[str] = "facebook/dinov2-small",
    device: str | None = None,
    class_weight: Any = None,
) -> Pipeline:
    """Return SVMs on kernels between the features of a pretrained network.

    It combines the EMD kernel of the patch tokens with exponential kernels of the class token, of
    the tokens' extreme values and of two hidden layers, all from one forward pass over the whole
    image. ``model["kernel"].branch_weights_`` holds their learned weights. If images come in
    groups, pass `groups` with metadata routing, or else both ``kernel__groups`` and
    ``svc__groups``. It suits up to a few thousand training images. Fitting it needs
    ``pip install 'skcolor[pretrained]'``.

    Parameters
    ----------
    C : float, default=4.0
        The SVMs' inverse regularization strength. Lower it if the labels are noisy.
    model_name : str or path-like, default="facebook/dinov2-small"
        The network's hub name or local directory. See :class:`~skcolor.PretrainedDescriptor`.
    device : str, default=None
        The PyTorch device of the network, such as "cuda". None means the CPU.

    Returns
    -------
    Pipeline
        Its steps are "shrink", "rescale", "descriptor", "kernel" and "svc".

    Examples
    --------
    >>> from skcolor.presets import make_pretrained_classifier
    >>> list(make_pretrained_classifier().named_steps)
    ['shrink', 'rescale', 'descriptor', 'kernel', 'svc']
    """
    execution_params: dict[str, Any] = {"memory": memory, "n_jobs": n_jobs, "verbose": verbose}
    descriptor = skcolor.PretrainedDescriptor(
        model_name, device, output="pooled", image_size=_IMAGE_SIZE, **execution_params
    )
    # No stage after the network is fitted per fold, so every fold reuses the cached summaries.
    channels = [
        ("blocks", _make_emd_channel("blocks", execution_params)),
        *((name, _make_global_channel(name, execution_params)) for name in _GLOBAL_SET_NAMES),
    ]
    return Pipeline(
        [
            *make_input_steps(n_jobs),
            ("descriptor", descriptor),
            ("kernel", skcolor.MultiFeatureKernelSum(channels, "cv")),
            ("svc", skcolor.OneVsRestSVC(C, class_weight=class_weight)),
        ]
    )
