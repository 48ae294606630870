"""Evaluating several describers, on the regions of several detectors, from shared work."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from skcolor._cache import Cache, Reference
from skcolor._evaluation.graph import Node, Scope
from skcolor.records import Keypoints

_MAX_SHARED_ROWS = 1 << 17  # A group's descriptors are in memory together: at most 200 MB.


def _iter_missing_describers(
    scope: Scope, nodes: Sequence[Node], cache: Cache
) -> Iterator[tuple[Node, Cache]]:
    """Yield the nodes that can share work, and that `nodes` need despite the cache."""
    for node in nodes:
        node_cache = cache
        for pending in node.iter_pending():
            if pending.key is None or scope.load_template(pending, node_cache):
                break
            node_cache = node_cache.with_directory(pending.step.directory)
            if pending.step.sharing_key is not None:
                yield pending, node_cache


def _identify_image(regions_node: Node, template: Keypoints) -> Any:
    """Return a value that is equal only for keypoints of the same image."""
    input_key = regions_node.parent and regions_node.parent.key
    if isinstance(template.image, Reference) and input_key:
        return input_key, template.image.type_name
    return regions_node.key


def _evaluate_group(scope: Scope, group: dict[Any, Cache]) -> None:
    """Evaluate nodes that apply each of several steps to each of several sets of keypoints."""
    steps = {node.step.key: node.step for node in group}
    samples = {node.parent.key: scope.get_value(node.parent, group[node]) for node in group}
    row_count = len(steps) * sum(map(len, samples.values()))
    if len(group) == 1 or row_count > _MAX_SHARED_ROWS:
        return
    describers = [step.transformer for step in steps.values()]
    try:
        results = list(describers[0]._iter_shared_results(describers, list(samples.values())))
    except Exception as error:
        error.add_note(f"Raised by the stage {' or '.join(step.name for step in steps.values())}.")
        raise
    results_by_keys = dict(zip(itertools.product(steps, samples), results))
    for node, cache in group.items():
        result = results_by_keys[node.step.key, node.parent.key]
        scope.add_result(node, result, samples[node.parent.key], cache)


def evaluate_shared_describers(scope: Scope, nodes: Sequence[Node], cache: Cache) -> None:
    """Add to `scope` the descriptors that `nodes` need and that can be computed together."""
    node: Any
    nodes_by_step: dict[Any, dict[Any, Cache]] = collections.defaultdict(dict)
    for node, node_cache in _iter_missing_describers(scope, nodes, cache):
        regions = scope.get_template(node.parent, node_cache)
        if isinstance(regions, Keypoints) and regions.shape is None:
            image_key = _identify_image(node.parent, regions)
            nodes_by_step[node.step.sharing_key, image_key, node.step.key][node] = node_cache
    groups: dict[Any, dict[Any, Cache]] = collections.defaultdict(dict)
    for (sharing_key, _, _), step_nodes in nodes_by_step.items():
        groups[sharing_key, frozenset(node.parent.key for node in step_nodes)] |= step_nodes
    for group in groups.values():
        _evaluate_group(scope, group)
