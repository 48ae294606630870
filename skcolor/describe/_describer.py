"""Base classes of the built-in describers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skcolor._utils import freeze_array
from skcolor.base import Describer
from skcolor.describe._runs import Runs, iter_run_batches
from skcolor.image import read_region_planes
from skcolor.records import Descriptors, Keypoints, Regions


class PlanarDescriber(Describer):
    """Base class of descriptors that are computed from float32 planes, usually RGB."""

    def _compute_descriptors(self, rgb: np.ndarray, regions: Regions) -> np.ndarray:
        """Return shape (n_regions, n_features), from `rgb` of shape (n_bands, height, width)."""
        raise NotImplementedError

    def describe_regions(self, regions: Regions) -> np.ndarray:
        # Descriptors stores a read-only array without copying it.
        return freeze_array(self._compute_descriptors(read_region_planes(regions), regions))

    def _iter_shared_descriptors(
        self, describers: Sequence[Any], rgb: np.ndarray, keypoints: Keypoints
    ) -> Iterator[np.ndarray]:
        """Yield the result of each of `describers`, which have this one's sharing key."""
        return (describer._compute_descriptors(rgb, keypoints) for describer in describers)

    def _iter_shared_results(
        self, describers: Sequence[Any], samples: Sequence[Keypoints]
    ) -> Iterator[Descriptors]:
        """Yield the result of every describer on every set of circles, which are of one image.

        A row depends on no other keypoint, so the sets are described as one.
        """
        xy = np.concatenate([keypoints.xy for keypoints in samples])
        scales = np.concatenate([keypoints.scale for keypoints in samples])
        boundaries = np.cumsum([len(keypoints) for keypoints in samples[:-1]], dtype=int)
        rgb = read_region_planes(samples[0])
        merged_values = self._iter_shared_descriptors(describers, rgb, Keypoints(None, xy, scales))
        for describer, values in zip(describers, merged_values):
            for part, keypoints in zip(np.split(freeze_array(values), boundaries), samples):
                yield Descriptors(part, keypoints, describer._is_color_sift())


class PixelDescriber(PlanarDescriber):
    """Base class of statistics of the pixels in each segment, or in each keypoint's ellipse."""

    def _compute_planes(self, rgb: np.ndarray) -> Any:
        """Return the `planes` argument of `_compute_features`. This runs once per image."""
        raise NotImplementedError

    def _compute_features(self, planes: Any, runs: Runs) -> list[np.ndarray]:
        """Return the feature columns of one batch, each of shape (n_regions,) or (n_regions, k)."""
        raise NotImplementedError

    def _compute_descriptors(self, rgb: np.ndarray, regions: Regions) -> np.ndarray:
        planes = self._compute_planes(rgb)
        descriptor_batches = [
            np.column_stack(self._compute_features(planes, runs))
            for runs in iter_run_batches(regions, *rgb.shape[1:])
        ]
        return np.vstack(descriptor_batches, dtype=np.float32)
