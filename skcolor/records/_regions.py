"""The keypoints and the segments of an image."""

from typing import Any

import numpy as np

from skcolor._utils import as_frozen_array, as_rereadable, freeze_array
from skcolor.records._arrays import check_numeric_array, resolve_selection
from skcolor.records._record import Record, define_record, make_input_type_error

REGION_RADIUS = 3.0  # The radius of a keypoint's region, in units of its scale.
NO_SEGMENT = -1  # The label of a pixel that belongs to no segment.


@define_record
class Keypoints(Record):
    """Circular or elliptical regions of one image.

    Parameters
    ----------
    image : path, ndarray, Pillow image or WorkingImage
        The image in which the regions lie.
    xy : array-like of shape (n_regions, 2)
        The centers, in pixels. x runs right and y down, from the center of the top-left pixel.
    scale : float or array-like of shape (n_regions,)
        The Gaussian sigma, in pixels. A region's radius is three times this.
    response : array-like of shape (n_regions,), default=None
        The detector's response, which is higher for stronger keypoints.
    angle : array-like of shape (n_regions,), default=None
        The orientation, in radians counterclockwise on screen from +x.
    shape : array-like of shape (n_regions, 2, 2), default=None
        The linear map from the circle to the region's ellipse. Detectors give it determinant 1.

    Examples
    --------
    >>> from skcolor import Keypoints
    >>> Keypoints("photo.jpg", [[10, 20], [30, 5]], scale=2.0)
    Keypoints(n=2)
    """

    image: Any
    xy: np.ndarray
    scale: np.ndarray
    response: np.ndarray | None = None
    angle: np.ndarray | None = None
    shape: np.ndarray | None = None

    def __post_init__(self) -> None:
        given_xy = self.xy if np.size(self.xy) else np.empty((0, 2))
        xy = check_numeric_array("xy", given_xy, ("n", 2))
        count = len(xy)
        given_scale = self.scale if np.ndim(self.scale) else np.full(count, self.scale)
        scale = check_numeric_array("scale", given_scale, (count,))
        if (scale <= 0).any():
            raise ValueError(f"scale must be positive, got {scale.min()}.")
        self._set_fields(image=as_rereadable(self.image), xy=xy, scale=scale)
        optional_shapes = {"response": (count,), "angle": (count,), "shape": (count, 2, 2)}
        for name, shape in optional_shapes.items():
            if (values := getattr(self, name)) is not None:
                self._set_fields(**{name: check_numeric_array(name, values, shape)})
        if self.shape is not None and ((determinants := np.linalg.det(self.shape)) <= 0).any():
            raise ValueError(
                f"Every matrix in shape must have a positive determinant, got {determinants.min()}."
            )

    def __len__(self) -> int:
        return len(self.xy)

    def _format(self) -> str:
        return f"Keypoints(n={len(self)})"

    def select(self, which: Any) -> "Keypoints":
        """Return a subset of the keypoints.

        Parameters
        ----------
        which : slice, Boolean mask or array-like of indices
            The keypoints to keep.

        Returns
        -------
        Keypoints
            The selected keypoints, in the same image.
        """
        indices = resolve_selection(which, len(self))
        arrays = self.xy, self.scale, self.response, self.angle, self.shape
        selected: list[Any] = [
            None if array is None else array.take(indices, 0) for array in arrays
        ]
        keypoints = Keypoints(self.image, *selected)
        keypoints._set_fields(_source=self._source)
        return keypoints

    def ellipses(self) -> np.ndarray:
        """Return the linear maps from the unit circle to each region's outline.

        Returns
        -------
        ndarray of shape (n_regions, 2, 2)
            The maps, in pixels.
        """
        shape = np.eye(2) if self.shape is None else self.shape
        return REGION_RADIUS * self.scale.astype(np.float64)[:, None, None] * shape


@define_record
class Segmentation(Record):
    """A partition of one image into regions, which may be disconnected.

    Parameters
    ----------
    image : path, ndarray, Pillow image or WorkingImage
        The image that is partitioned.
    labels : array-like of shape (height, width)
        Each pixel's region. Every integer from 0 to ``n_regions - 1`` must occur. -1 marks a pixel
        that belongs to no region, such as one outside the mask of a :class:`MaskedImage`.

    Examples
    --------
    >>> import numpy as np
    >>> from skcolor import Segmentation
    >>> Segmentation(np.eye(2), [[0, 0], [1, 1]])
    Segmentation(n=2, shape=(2, 2))
    """

    image: Any
    labels: np.ndarray

    def __post_init__(self) -> None:
        labels = np.asarray(self.labels)
        if labels.ndim != 2 or labels.size == 0 or labels.dtype.kind not in "biu":
            raise ValueError(
                "labels must be integers of shape (height, width), "
                f"got dtype {labels.dtype} and shape {labels.shape}."
            )
        min_label, max_label = int(labels.min()), int(labels.max())
        if min_label in (NO_SEGMENT, 0) and max_label < labels.size:
            labels = as_frozen_array(labels, np.int32)
            is_used = np.zeros(max_label + 2, bool)  # The last element is for NO_SEGMENT.
            is_used[labels] = True
            if is_used[:-1].all():
                self._set_fields(image=as_rereadable(self.image), labels=labels)
                return
        raise ValueError(
            f"labels must use every integer from 0 to n - 1, got gaps or an offset in {min_label} "
            f"to {max_label}. Renumber them with np.unique(labels, return_inverse=True)."
        )

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    def _format(self) -> str:
        return f"Segmentation(n={len(self)}, shape={self.labels.shape})"

    def select(self, which: Any) -> "Segmentation":
        """Return a subset of the regions.

        Parameters
        ----------
        which : slice, Boolean mask or array-like of indices
            The regions to keep, each at most once.

        Returns
        -------
        Segmentation
            The selected regions, numbered in the order of `which`. Other pixels have the label -1.
        """
        region_count = len(self)
        indices = resolve_selection(which, region_count)
        if (occurrence_counts := np.bincount(indices, minlength=1)).max() > 1:
            raise ValueError(
                f"which must not repeat a segment, got index {occurrence_counts.argmax()} "
                f"{occurrence_counts.max()} times. Select from circles() to repeat regions."
            )
        label_map = np.full(region_count + 1, NO_SEGMENT, np.int32)  # NO_SEGMENT indexes the last.
        label_map[indices] = np.arange(len(indices))
        segmentation = Segmentation(self.image, freeze_array(label_map[self.labels]))
        segmentation._set_fields(_source=self._source)
        return segmentation

    def circles(self) -> Keypoints:
        """Return a circle for each region.

        Returns
        -------
        Keypoints
            The circles that have the regions' centroids and areas.
        """
        flat_labels = self.labels.ravel() + np.intp(1)  # Bin 0 collects NO_SEGMENT.
        areas = np.bincount(flat_labels)[1:]
        height, width = self.labels.shape
        rows, columns = np.arange(height)[:, None], np.arange(width)
        coordinate_sums = [
            np.bincount(flat_labels, np.broadcast_to(coordinate, self.labels.shape).ravel())[1:]
            for coordinate in (columns, rows)
        ]
        radii = np.sqrt(areas / np.pi)
        keypoints = Keypoints(self.image, (coordinate_sums / areas).T, radii / REGION_RADIUS)
        keypoints._set_fields(_source=self._source)
        return keypoints


Regions = Keypoints | Segmentation


def as_regions(sample: object, stage_name: str) -> Regions:
    """Return `sample` if it is a set of regions, and otherwise raise `TypeError`."""
    if not isinstance(sample, Regions):
        raise make_input_type_error(stage_name, "regions", "a detector or a segmenter", sample)
    return sample


def as_keypoints(regions: Regions) -> Keypoints:
    """Return `regions` as keypoints. A segment becomes its circle of equal area."""
    return regions if isinstance(regions, Keypoints) else regions.circles()
