"""The descriptors of an image, and their signature."""

from typing import Any

import numpy as np

from skcolor._utils import freeze_array
from skcolor.records._arrays import check_numeric_array, resolve_selection
from skcolor.records._record import FrozenDict, Record, define_record, make_input_type_error
from skcolor.records._regions import Regions

_COLOR_SIFT_LENGTH = 384


@define_record
class Descriptors(Record):
    """One row of values for each region of an image.

    Parameters
    ----------
    values : array-like of shape (n_regions, n_features)
        The descriptors, which are stored as float32.
    regions : Keypoints or Segmentation, default=None
        The regions that the rows describe. Spatial pyramids and plots need them.
    is_color_sift : bool, default=False
        Whether each row is 384 SIFT features, of the intensity and then two chromatic channels.
        :class:`SignatureClusterer` projects the centers of such descriptors.

    Examples
    --------
    >>> from skcolor import Descriptors
    >>> Descriptors([[0.5, 1.0, 0.0], [0.2, 0.0, 0.4]])
    Descriptors(n=2, d=3)
    """

    values: np.ndarray
    regions: Regions | None = None
    is_color_sift: bool = False

    _missing_steps = "an encoder such as PrototypeDistances, BagOfWords or FisherVector"

    def __post_init__(self) -> None:
        self._set_fields(values=check_numeric_array("values", self.values, ("n", "d")))
        if self.is_color_sift and self.values.shape[1] != _COLOR_SIFT_LENGTH:
            raise ValueError(
                f"is_color_sift=True needs {_COLOR_SIFT_LENGTH} features, got "
                f"{self.values.shape[1]}. Pass is_color_sift=False."
            )
        if not isinstance(self.regions, Regions | None):
            raise TypeError(
                f"regions must be Keypoints or a Segmentation, got {type(self.regions).__name__}."
            )
        if self.regions is not None and len(self.regions) != len(self):
            raise ValueError(
                f"values must have one row per region, got {len(self)} rows for "
                f"{len(self.regions)} regions."
            )

    def __len__(self) -> int:
        return len(self.values)

    def _format(self) -> str:
        return f"Descriptors(n={len(self)}, d={self.values.shape[1]})"

    def select(self, which: Any) -> "Descriptors":
        """Return a subset of the rows, with their regions.

        Parameters
        ----------
        which : slice, Boolean mask or array-like of indices
            The rows to keep. The row of a segment can be selected only once.

        Returns
        -------
        Descriptors
            The selected rows and regions, in the same image.
        """
        indices = resolve_selection(which, len(self))
        regions = None if self.regions is None else self.regions.select(indices)
        descriptors = Descriptors(freeze_array(self.values[indices]), regions, self.is_color_sift)
        descriptors._set_fields(_source=self._source)
        return descriptors


@define_record
class DescriptorSets(Record):
    """Several named sets of descriptors of one image, as :class:`DescriptorUnion` returns them.

    Parameters
    ----------
    sets : dict of str to Descriptors
        The descriptors of each set, by name.

    Examples
    --------
    >>> from skcolor import Descriptors, DescriptorSets
    >>> DescriptorSets({"shape": Descriptors([[1.0]]), "color": Descriptors([[0.2, 0.4]])})
    DescriptorSets(shape, color)
    """

    sets: dict[str, Descriptors]

    _missing_steps = "PrototypeDistances"

    def __post_init__(self) -> None:
        sets = {name: as_descriptors(value, f"sets[{name!r}]") for name, value in self.sets.items()}
        self._set_fields(sets=FrozenDict(sets))

    def _format(self) -> str:
        return f"DescriptorSets({', '.join(self.sets)})"


@define_record
class Signature(Record):
    """A weighted set of cluster centers.

    Parameters
    ----------
    centers : array-like of shape (n_clusters, n_features)
        The centers. float32 is kept, and any other type becomes float64.
    weights : array-like of shape (n_clusters,)
        Non-negative counts or fractions, which are normalized to sum to 1.

    Examples
    --------
    >>> from skcolor import Signature
    >>> Signature([[0.0], [1.0]], [3, 1]).weights
    array([0.75, 0.25])
    """

    centers: np.ndarray
    weights: np.ndarray

    _missing_steps = "EMDKernel or EMDNystroem"

    def __post_init__(self) -> None:
        given_centers = np.asarray(self.centers)
        dtype = np.float32 if given_centers.dtype == np.float32 else np.float64
        centers = check_numeric_array("centers", given_centers, ("k", "d"), dtype)
        weights = check_numeric_array("weights", self.weights, (len(centers),), np.float64)
        if len(centers) == 0:
            raise ValueError(f"centers must not be empty, got shape {centers.shape}.")
        if weights.min() < 0:
            raise ValueError(f"weights must not be negative, got {weights.min()}.")
        if weights.max() == 0:
            raise ValueError(f"weights must not all be zero, got {len(weights)} zeros.")
        # Normalized weights are not divided again, so that a saved signature loads bit for bit.
        if weights.max() > 1 or abs(weights.sum() - 1) > 1e-13:
            weights = weights / weights.max()
            weights /= weights.sum()
        self._set_fields(centers=centers, weights=freeze_array(weights))

    def __len__(self) -> int:
        return len(self.centers)

    def _format(self) -> str:
        return f"Signature(k={len(self)}, d={self.centers.shape[1]})"

    def select(self, which: Any) -> "Signature":
        """Return a subset of the clusters.

        Parameters
        ----------
        which : slice, Boolean mask or array-like of indices
            The clusters to keep. At least one must have a positive weight.

        Returns
        -------
        Signature
            The selected clusters, with their weights normalized to sum to 1.
        """
        indices = resolve_selection(which, len(self))
        signature = Signature(self.centers[indices], self.weights[indices])
        signature._set_fields(_source=self._source)
        return signature


def as_descriptors(sample: object, stage_name: str) -> Descriptors:
    """Return `sample`, which may be a matrix, as descriptors, or raise `TypeError`."""
    if isinstance(sample, np.ndarray | list) and np.ndim(sample) == 2:
        sample = Descriptors(np.asarray(sample))
    if not isinstance(sample, Descriptors):
        raise make_input_type_error(stage_name, "descriptors", "a descriptor such as SIFT", sample)
    if len(sample) and not sample.values.size:
        raise ValueError(
            f"{stage_name} got {len(sample)} regions without values. "
            "Describe their `.regions` first."
        )
    return sample


def get_source_image(sample: Any) -> tuple[Any, Any]:
    """Return the original image of `sample`, and its ImageSource if known."""
    while isinstance(sample, Record):
        if sample._source is not None:
            return sample._source.image, sample._source
        if isinstance(sample, DescriptorSets):
            sample = next(iter(sample.sets.values()), None)
        else:
            sample = getattr(
                sample, "regions" if isinstance(sample, Descriptors) else "image", None
            )
    return sample, None
