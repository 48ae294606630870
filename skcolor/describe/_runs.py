"""Run-length encoding of regions, so that the same loops process keypoints and segments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skcolor._numba import as_contiguous_array, compiled
from skcolor._utils import split_into_chunks
from skcolor.image import get_region_image, read_mask
from skcolor.records import NO_SEGMENT, Keypoints, Regions

_REGION_BATCH_SIZE = 8192
_MIN_SQUARED_RADIUS = 0.51  # Every point is within sqrt(0.5) of a pixel center.


class Runs(NamedTuple):
    """Horizontal runs of a batch of regions. Region i has `spans[offsets[i]:offsets[i + 1]]`."""

    spans: np.ndarray  # (n_runs, 3): y, start x and exclusive stop x.
    offsets: np.ndarray  # (n_regions + 1,)


@compiled
def _fill_spans(labels: np.ndarray, write_indices: np.ndarray, spans: np.ndarray) -> None:
    """Write each run of `labels` to `spans[write_indices[label]]`, and increment that index."""
    for y in range(len(labels)):
        row = labels[y]
        start_x = 0
        for x in range(1, len(row) + 1):
            if x == len(row) or row[x] != row[start_x]:
                label = row[start_x]
                if label != NO_SEGMENT:
                    run_index = write_indices[label]
                    spans[run_index, 0], spans[run_index, 1], spans[run_index, 2] = y, start_x, x
                    write_indices[label] = run_index + 1
                start_x = x


def _iter_segment_runs(labels: np.ndarray) -> Iterator[Runs]:
    """Yield the runs of the segments in `labels`, one batch at a time."""
    run_labels = np.concatenate([labels[:, 0], labels[:, 1:][labels[:, 1:] != labels[:, :-1]]])
    run_labels = run_labels[run_labels != NO_SEGMENT]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(run_labels))])
    spans = np.empty((len(run_labels), 3), np.int32)
    _fill_spans(as_contiguous_array(labels, np.int32), offsets.copy(), spans)
    for start in range(0, max(len(offsets) - 1, 1), _REGION_BATCH_SIZE):
        yield Runs(spans, offsets[start : start + _REGION_BATCH_SIZE + 1])


def _rasterize_ellipses(keypoints: Keypoints, height: int, width: int) -> Runs:
    """Return the runs of the pixels whose centers are in each keypoint's ellipse."""
    # An ellipse is the set of offsets p with p.T @ inv([[xx, xy], [xy, yy]]) @ p <= 1.
    axes = keypoints.ellipses()
    (xx, xy), (_, yy) = np.einsum("nik,njk->ijn", axes, axes)
    min_eigenvalue = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    diagonal_loading = np.maximum(_MIN_SQUARED_RADIUS - min_eigenvalue, 0)
    xx, yy = xx + diagonal_loading, yy + diagonal_loading

    center_x, center_y = keypoints.xy.astype(np.float64).T
    start_y = np.ceil(center_y - np.sqrt(yy)).clip(0, height).astype(int)
    stop_y = np.floor(center_y + np.sqrt(yy) + 1).clip(0, height).astype(int)
    run_counts = stop_y - start_y
    offsets = np.concatenate([[0], np.cumsum(run_counts)])
    region_indices = np.repeat(np.arange(len(keypoints)), run_counts)
    run_y = np.arange(offsets[-1]) + (start_y - offsets[:-1])[region_indices]

    dy = run_y - center_y[region_indices]
    midpoint_x = center_x[region_indices] + (xy / yy)[region_indices] * dy
    max_squared_half_length = xx - xy * xy / yy
    half_length = np.sqrt(
        np.maximum(max_squared_half_length[region_indices] * (1 - dy**2 / yy[region_indices]), 0)
    )
    start_x, stop_x = np.clip(
        [np.ceil(midpoint_x - half_length), np.floor(midpoint_x + half_length + 1)], 0, width
    )
    return Runs(as_contiguous_array(np.column_stack([run_y, start_x, stop_x]), np.int32), offsets)


def _intersect_runs(runs: Runs, mask: np.ndarray) -> Runs:
    """Return the parts of `runs` that are inside `mask`."""
    # Positions index the flattened mask, in which a column of padding ends each row's last run.
    stride = mask.shape[1] + 1
    transitions = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
    mask_starts, mask_stops = transitions[::2], transitions[1::2]
    y, start_x, stop_x = runs.spans.astype(np.int64).T
    starts, stops = y * stride + start_x, y * stride + stop_x
    first_indices = np.searchsorted(mask_stops, starts, "right")
    part_counts = np.maximum(np.searchsorted(mask_starts, stops) - first_indices, 0)
    part_offsets = np.concatenate([[0], np.cumsum(part_counts)])
    run_indices = np.repeat(np.arange(len(y)), part_counts)
    mask_indices = np.arange(part_offsets[-1]) + (first_indices - part_offsets[:-1])[run_indices]
    part_starts = np.maximum(starts[run_indices], mask_starts[mask_indices])
    part_stops = np.minimum(stops[run_indices], mask_stops[mask_indices])
    spans = np.column_stack([y[run_indices], part_starts % stride, part_stops % stride])
    return Runs(as_contiguous_array(spans, np.int32), part_offsets[runs.offsets])


def iter_run_batches(regions: Regions, height: int, width: int) -> Iterator[Runs]:
    """Yield the runs of up to `_REGION_BATCH_SIZE` regions at a time, or else one empty batch.

    The runs exclude the pixels outside the mask of the regions' image.
    """
    mask = None if regions.image is None else read_mask(get_region_image(regions))
    for runs in _iter_unmasked_runs(regions, height, width):
        yield runs if mask is None else _intersect_runs(runs, mask)


def _iter_unmasked_runs(regions: Regions, height: int, width: int) -> Iterator[Runs]:
    if not isinstance(regions, Keypoints):
        yield from _iter_segment_runs(regions.labels)
        return
    for indices in split_into_chunks(np.arange(len(regions)), _REGION_BATCH_SIZE) or [slice(0)]:
        yield _rasterize_ellipses(regions.select(indices), height, width)
