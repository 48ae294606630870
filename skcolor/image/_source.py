"""The identity of an image's content, so that deferred work never reads other pixels."""

import os
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from skcolor._cache import hash_file
from skcolor._utils import LazyImage, NamedBytes, as_rereadable, is_path
from skcolor.image._arrays import DecodedImage
from skcolor.image._containers import (
    get_masked_image_paths,
    hash_sample,
    is_container,
    unwrap_image,
)
from skcolor.image._decoding import decode
from skcolor.records import MaskedImage

ValueT = TypeVar("ValueT")


class ImageSource:
    """A path, an array or any other input, with the hash that it had when a stage received it.

    `digest` is None for a missing file, and for an object that cannot be hashed.
    """

    def __init__(self, image: Any, path: str | None, digest: bytes | None) -> None:
        self.image = image  # As the caller passed it, except for `as_rereadable`.
        self.path = path  # Absolute, so a later change of the working directory has no effect.
        self.digest = digest
        self.is_in_scope = False  # Whether the evaluator will call `release`.
        self.shared_values: dict[Hashable, Any] = {}  # Verified content, pixels and planes.

    @classmethod
    def from_image(cls, image: Any) -> "ImageSource":
        if isinstance(image, SourcePath | SourceHandle):
            return image.source
        # abspath would collapse "link/..", which the operating system resolves differently.
        path = None
        if is_path(image):
            path = os.fspath(image) if os.path.isabs(image) else os.path.join(os.getcwd(), image)
        source = cls(as_rereadable(image), path, None)
        source.digest = source._compute_digest()
        return source

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageSource, (self.image, self.path, self.digest)

    def _compute_digest(self) -> bytes | None:
        if self.path is None:
            return _hash_if_present(self._load_sample())
        try:
            return hash_file(self.path)
        except FileNotFoundError:
            return None

    def find_missing_paths(self) -> list[str]:
        """Return the image and mask files that did not exist when a stage received them."""
        if self.digest is not None:
            return []
        if self.path is not None:
            return [self.image]
        return [path for path in get_masked_image_paths(self.image) if not os.path.exists(path)]

    def _load_sample(self) -> Any:
        return self.image.load() if isinstance(self.image, LazyImage) else self.image

    def _check_digest(self, digest: bytes | None) -> None:
        if digest == self.digest:
            return
        if self.path is not None:
            raise OSError(
                f"The file {self.path} was changed or removed after a stage received it. Transform "
                "it again, or use PerImage, which computes its results immediately."
            )
        if get_masked_image_paths(self.image):
            raise OSError(
                f"The image or mask of {self.image!r} was changed or removed after a stage "
                "received it. Transform it again, or use PerImage, which computes its results "
                "immediately."
            )
        if isinstance(self.image, LazyImage):
            raise ValueError(
                f"{self.image!r} was modified after a stage received it. A dataset must return the "
                "same item every time: remove random transforms, or pass list(dataset)."
            )
        raise ValueError(
            f"The {type(self.image).__name__} was modified after a stage received it. "
            "Pass a copy of a buffer that is reused, and do not modify a sample in place."
        )

    def verify(self, allow_missing: bool = False) -> None:
        """Raise an error if the content has changed since a stage received it."""
        digest = self._compute_digest()
        if digest is not None or not allow_missing:
            self._check_digest(digest)

    def load_verified_sample(self) -> Any:
        """Return the sample that was hashed, which a dataset loads again."""
        sample = self._load_sample()
        self._check_digest(_hash_if_present(sample))
        return sample

    def get_stage_input(self) -> Any:
        """Return the image as built-in stages receive it."""
        if self.path is not None:
            return SourcePath(self)
        return SourceHandle(self) if is_container(self.image) else self.image

    def get_or_compute(self, key: Hashable, compute: Callable[[], ValueT]) -> ValueT:
        """Return `compute()`, which later stages share until `release` is called."""
        if (value := self.shared_values.get(key)) is None:
            value = self.shared_values[key] = compute()
        return value

    def load_content(self) -> Any:
        """Return the verified content of a source that is not a path, with files as bytes."""

        def read_content() -> Any:
            sample = self._load_sample()
            content = _copy_content(sample)
            self._check_digest(hash_sample(sample))
            return content

        return self.get_or_compute("content", read_content)

    def decode(self, max_pixels: int | None) -> DecodedImage:
        """Return the verified pixels of a file, or of bytes."""

        def decode_verified() -> DecodedImage:
            if self.path is None:
                return decode(self.load_content(), max_pixels)
            try:
                return decode(self.path, max_pixels)
            finally:
                self.verify()

        return self.get_or_compute(("decoded", max_pixels), decode_verified)

    def count_shared_bytes(self) -> int:
        return sum(map(_count_bytes, list(self.shared_values.values())))

    def release(self) -> None:
        self.shared_values = {}


def _hash_if_present(sample: Any) -> bytes | None:
    """Return `hash_sample(sample)`, or None if a file of a `MaskedImage` is missing."""
    has_files = all(map(os.path.exists, get_masked_image_paths(sample)))
    return hash_sample(sample) if has_files else None


def _copy_content(sample: Any) -> Any:
    """Return `unwrap_image(sample)`, independent of later changes to a file or an array."""
    content = unwrap_image(sample)
    if isinstance(content, MaskedImage):
        mask = _copy_content(content.mask) if is_path(content.mask) else content.mask
        return MaskedImage(_copy_content(content.image), mask, content.box)
    if is_path(content):
        with open(content, "rb") as file:
            return NamedBytes(file.read(), os.fspath(content))
    return content.copy() if isinstance(content, np.ndarray) else content


def _count_bytes(value: Any) -> int:
    if isinstance(value, MaskedImage):
        return sum(_count_bytes(part) for part in (value.image, value.mask) if part is not None)
    if isinstance(value, Image.Image):
        return 4 * value.width * value.height
    return len(value) if isinstance(value, bytes) else value.nbytes


class SourcePath(str):
    """An absolute path whose pixels are read through its `source`."""

    source: ImageSource

    def __new__(cls, source: ImageSource) -> Self:
        path = super().__new__(cls, source.path)
        path.source = source
        return path

    def __reduce__(self) -> tuple[Any, ...]:
        return SourcePath, (self.source,)


class SourceHandle:
    """Bytes, a dict or an item of a dataset, whose pixels are read through its `source`."""

    def __init__(self, source: ImageSource) -> None:
        self.source = source
