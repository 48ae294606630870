"""Tracing one sample through pipelines, unions and kernel sums."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from skcolor._cache import hash_computation
from skcolor._utils import to_object_array
from skcolor.compose import PerImage
from skcolor.inspection._encoders import trace_clusterer, trace_codebook_encoder
from skcolor.inspection._pooling import trace_mean_pooling, trace_second_order_pooling
from skcolor.inspection._rows import (
    trace_exponential_kernel,
    trace_normalizer,
    trace_standard_scaler,
)
from skcolor.inspection._trace import (
    Contributions,
    Trace,
    get_builtin_name,
    make_unsupported_step_error,
)
from skcolor.kernels import EMDKernel, MultiFeatureKernelSum
from skcolor.records import Signature

NamedStep = tuple[str, Any]
# The input and output of each region step, so that branches share their equal leading steps.
# Holding the input keeps its id, which is part of the key, from being reused.
Memo = dict[tuple[int, Any], tuple[Any, Any]]
_MIN_KERNEL_EXPONENT = 1e-9  # gamma * D / A below this means that two signatures are equal.


def iter_named_steps(name: str, estimator: Any) -> Iterator[NamedStep]:
    """Yield the fitted steps inside pipelines and wrappers, named as in `set_params`."""
    if isinstance(estimator, FrozenEstimator):
        yield from iter_named_steps(name, estimator.estimator)
    elif isinstance(estimator, PerImage):
        yield from iter_named_steps(name, estimator._get_fitted_transformer())
    elif isinstance(estimator, Pipeline):
        for step_name, step in estimator.steps:
            yield from iter_named_steps(f"{name}__{step_name}" if name else step_name, step)
    elif hasattr(estimator, "best_estimator_"):
        yield from iter_named_steps(name, estimator.best_estimator_)
    elif estimator not in (None, "passthrough"):
        yield name, estimator


def is_summary(sample: Any) -> bool:
    """Return whether `sample` is a signature or a row, which has no regions."""
    return isinstance(sample, Signature) or (isinstance(sample, np.ndarray) and sample.ndim == 1)


def trace_steps(named_steps: Sequence[NamedStep], sample: Any, memo: Memo) -> Trace:
    """Apply `named_steps` in order. Those before the first summary need no derivative."""
    traces = []
    for name, step in named_steps:
        if (class_name := get_builtin_name(step)) in _BRANCH_TRACERS:
            traces.append(_BRANCH_TRACERS[class_name](name, step, sample, memo))
            sample = traces[-1].output
        elif class_name in _TRACERS:
            traces.append(_TRACERS[class_name](step, sample))
            sample = traces[-1].output
        else:
            key = id(sample), hash_computation(step) or id(step)
            if key not in memo:
                memo[key] = sample, _apply_region_step(name, step, sample)
            _, sample = memo[key]

    def backpropagate(gradient: Any, contributions: list[Contributions]) -> Any:
        for trace in reversed(traces):
            gradient = trace.backpropagate(gradient, contributions)
        return gradient

    return Trace(sample, backpropagate)


def _apply_region_step(name: str, step: Any, sample: Any) -> Any:
    """Return the image, regions or descriptors that `step` computes, or raise `TypeError`."""
    if not is_summary(sample):
        outputs = step.transform(to_object_array([sample]))
        is_table = getattr(outputs, "ndim", 1) == 2
        if not is_table and not is_summary(outputs[0]):
            return outputs[0]
    supported_names = ", ".join(map(str, [*_TRACERS, *_BRANCH_TRACERS]))
    remedy = f"Between the descriptors and the classifier, use only {supported_names}."
    raise make_unsupported_step_error(name, step, remedy)


def _trace_branch(name: str, branch: Any, sample: Any, memo: Memo) -> Trace:
    return trace_steps(list(iter_named_steps(name, branch)), sample, memo)


def _trace_feature_union(name: str, union: FeatureUnion, sample: Any, memo: Memo) -> Trace:
    traces, weights = [], []
    for branch_name, branch in union.transformer_list:
        if branch != "drop":
            traces.append(_trace_branch(f"{name}__{branch_name}", branch, sample, memo))
            weights.append((union.transformer_weights or {}).get(branch_name, 1))
    return _concatenate_traces(traces, weights)


def _trace_weighted_union(name: str, union: Any, sample: Any, memo: Memo) -> Trace:
    traces = [
        _trace_branch(f"{name}__{branch_name}", branch, sample, memo)
        for branch_name, branch in union.branches_
    ]
    return _concatenate_traces(traces, union.scales_)


def _concatenate_traces(traces: list[Trace], weights: Sequence[float]) -> Trace:
    rows = [weight * trace.output for weight, trace in zip(weights, traces)]
    boundaries = np.cumsum([len(row) for row in rows])[:-1]

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> Any:
        return sum(
            trace.backpropagate(weight * branch_gradient, contributions)
            for trace, weight, branch_gradient in zip(
                traces, weights, np.split(gradient, boundaries)
            )
        )

    return Trace(np.concatenate(rows), backpropagate)


def _trace_kernel_sum(
    name: str, kernel_sum: MultiFeatureKernelSum, sample: Any, memo: Memo
) -> Trace:
    traces = [
        _trace_branch(f"{name}__{branch_name}", branch, sample, memo)
        for branch_name, branch in kernel_sum.branches_
    ]
    kernels = np.array([trace.output for trace in traces], np.float64)
    weights = kernel_sum.weights_[:, None]
    if kernel_sum.combine == "kernels":
        combined_kernel, derivatives = (weights * kernels).sum(axis=0), weights
    else:
        combined_kernel = (kernels**weights).prod(axis=0)
        derivatives = weights * combined_kernel / np.where(kernels > 0, kernels, np.inf)

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> Any:
        return sum(
            trace.backpropagate(gradient * derivative, contributions)
            for trace, derivative in zip(traces, derivatives)
        )

    return Trace(combined_kernel, backpropagate)


def _trace_emd_kernel(kernel: EMDKernel, signature: Signature) -> Trace:
    (row,) = kernel.transform([signature])

    def backpropagate(gradient: np.ndarray, contributions: list[Contributions]) -> np.ndarray:
        distance_gradient = -kernel.gamma / kernel.mean_distance_ * row * gradient
        # A distance of zero is a minimum without a derivative, and 0 is a subgradient there.
        distance_gradient[row > 1 - _MIN_KERNEL_EXPONENT] = 0
        return kernel._compute_distance_gradient(signature, distance_gradient)

    return Trace(row, backpropagate)


# The keys are results of get_builtin_name.
_TRACERS: dict[str | None, Callable[[Any, Any], Trace]] = {
    "FisherVector": trace_codebook_encoder,
    "VLAD": trace_codebook_encoder,
    "BagOfWords": trace_codebook_encoder,
    "MeanPooling": trace_mean_pooling,
    "SecondOrderPooling": trace_second_order_pooling,
    "SignatureClusterer": trace_clusterer,
    "EMDKernel": _trace_emd_kernel,
    "ExponentialKernel": trace_exponential_kernel,
    "StandardScaler": trace_standard_scaler,
    "Normalizer": trace_normalizer,
}
_BRANCH_TRACERS: dict[str | None, Callable[[str, Any, Any, Memo], Trace]] = {
    "FeatureUnion": _trace_feature_union,
    "WeightedFeatureUnion": _trace_weighted_union,
    "MultiFeatureKernelSum": _trace_kernel_sum,
}
