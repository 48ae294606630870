"""Collections of records in one file.

The manifest's "items" are trees as `_serialization` defines them. An "image" that is a 1-D array
holds the bytes of an encoded file. The optional "sources" give, for each item whose image is a
path, the absolute path and the hash of that file. For a `MaskedImage` that refers to a file, the
path is null, and the hash covers the image, the mask and the box. A NumPy masked array is the
record "MaskedArray", with the fields "data" and "mask".
"""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image

from skcolor._serialization import TreeDecoder, TreeEncoder
from skcolor._utils import (
    FilePath,
    annotate_sample_error,
    as_sample_list,
    freeze_array,
    is_path,
    to_object_array,
)
from skcolor.image import (
    ImageSource,
    convert_to_array,
    get_masked_image_paths,
    get_unmasked_image,
    is_container,
)
from skcolor.io._archive import create_archive, open_archive
from skcolor.records import RECORD_TYPES, MaskedImage, Record, get_source_image

_FORMAT = "features", 2  # Version 1 lacks fields that have defaults, so it needs no migration.


class _FeatureEncoder(TreeEncoder):
    source: ImageSource | None = None  # That of the item that is being encoded.

    def __init__(self, write_array: Callable[[int, np.ndarray], Any]) -> None:
        super().__init__(write_array)
        # By id: each masked image, whose reference keeps that id unique, and its node.
        self._masked_nodes: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, MaskedImage | np.ma.MaskedArray):
            if id(value) not in self._masked_nodes:
                self._masked_nodes[id(value)] = value, self._encode_masked(value)
            return self._masked_nodes[id(value)][1]
        if isinstance(value, Record) and "image" in (fields := value._get_fields()):
            value = value._from_fields(fields | {"image": self._load_image(fields["image"])})
        if is_path(value):
            return os.fspath(value)
        return super().encode(convert_to_array(value) if isinstance(value, Image.Image) else value)

    def _encode_masked(self, image: MaskedImage | np.ma.MaskedArray) -> Any:
        if isinstance(image, MaskedImage):
            type_name = "MaskedImage"
            box = None if image.box is None else np.array(image.box)
            fields = {"image": self._load_image(image.image), "mask": self._load_image(image.mask)}
            fields["box"] = box
        else:
            type_name = "MaskedArray"
            fields = {"data": np.ma.getdata(image), "mask": np.ma.getmaskarray(image)}
        field_nodes = {name: self.encode(field) for name, field in fields.items()}
        return {"record": type_name, "fields": field_nodes}

    def _load_image(self, image: Any) -> Any:
        """Return `image` as a type that can be saved. Encoded bytes become a 1-D array."""
        if is_container(image) and not isinstance(image, MaskedImage | np.ma.MaskedArray):
            is_source = self.source is not None and self.source.image is image
            source: Any = self.source if is_source else ImageSource.from_image(image)
            image = ImageSource(image, None, source.digest).load_content()
        if isinstance(image, bytes):
            return np.frombuffer(image, np.uint8)
        is_converted = hasattr(image, "__array__") and not isinstance(image, np.ma.MaskedArray)
        return np.asarray(image) if is_converted else image


class _FeatureDecoder(TreeDecoder):
    """Decode equal nodes of masked images to one object, which the records of an item share."""

    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        constructors: dict[str, Callable[..., Any]] = {
            name: functools.partial(_build_record, record_type)
            for name, record_type in RECORD_TYPES.items()
        }
        constructors |= {"MaskedImage": _build_masked_image, "MaskedArray": np.ma.MaskedArray}
        super().__init__(read_array, constructors)
        self._masked_images: dict[str, Any] = {}

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict) or node.get("record") not in ("MaskedImage", "MaskedArray"):
            return super().decode(node)
        if (key := repr(node)) not in self._masked_images:
            self._masked_images[key] = super().decode(node)
        return self._masked_images[key]


def _build_masked_image(image: Any, mask: Any, box: Any) -> MaskedImage:
    image, mask = (
        part.tobytes() if isinstance(part, np.ndarray) and part.ndim == 1 else part
        for part in (image, mask)
    )
    return MaskedImage(image, mask, box)


def _describe_masked_source(image: MaskedImage, source: ImageSource) -> dict[str, Any] | None:
    """Return the hash that `image` has once it is saved and loaded."""
    source.verify(allow_missing=True)

    def convert_part(part: Any) -> Any:
        part = ImageSource.from_image(part).load_content() if is_container(part) else part
        return convert_to_array(part) if isinstance(part, Image.Image) else part

    saved_image = MaskedImage(convert_part(image.image), convert_part(image.mask), image.box)
    digest = ImageSource.from_image(saved_image).digest or source.digest
    return None if digest is None else {"path": None, "digest": digest.hex()}


def _describe_source(item: Any) -> dict[str, Any] | None:
    image, source = get_source_image(item)
    if isinstance(item, Record) and get_masked_image_paths(image):
        return _describe_masked_source(image, source or ImageSource.from_image(image))
    if not isinstance(item, Record) or not is_path(image):
        if source is not None:
            source.verify()  # The pixels are about to be saved.
        return None
    source = source or ImageSource.from_image(image)
    return None if source.digest is None else {"path": source.path, "digest": source.digest.hex()}


def _set_source(value: Any, source: ImageSource) -> None:
    if isinstance(value, Record):
        value._set_fields(_source=source)
        value = value._get_fields()
    for child in value.values() if isinstance(value, dict) else ():
        _set_source(child, source)


def _restore_source(item: Any, description: dict[str, str]) -> None:
    image, path = get_source_image(item)[0], description["path"]
    # The images may have moved along with the working directory.
    if path is not None and not os.path.exists(path):
        path = os.path.join(os.getcwd(), image)
    _set_source(item, ImageSource(image, path, bytes.fromhex(description["digest"])))


def _build_record(record_type: type, **fields: Any) -> Record:
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and name != "image":
            freeze_array(value)  # The record then adopts it without a copy.
        elif isinstance(value, np.ndarray) and value.ndim == 1:
            fields[name] = value.tobytes()
    return record_type(**fields)


def save_features(path: FilePath, features: Iterable[Any]) -> None:
    """Save records or arrays in one versioned file that contains no pickle.

    An image that is an array is saved as its pixels, and one that is bytes or a file object as its
    bytes. A path is saved with a hash of the file's content, so that its regions are never applied
    to other pixels. The same holds for the image and the mask of a :class:`~skcolor.MaskedImage`.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced only once the new file is complete.
    features : array-like of records or arrays
        The result of any stage's `transform`.

    See Also
    --------
    load_features : Read the file.
    """
    is_table = isinstance(features, np.ndarray) and not features.dtype.hasobject
    with create_archive(path, *_FORMAT) as archive:
        encoder, items, sources = _FeatureEncoder(archive.write_array), [], []
        for index, item in enumerate([features] if is_table else as_sample_list(features)):
            image, encoder.source = get_source_image(item)
            with annotate_sample_error(index, get_unmasked_image(image)):
                sources.append(_describe_source(item))
                items.append(encoder.encode(item))
        archive.manifest |= {"items": items[0] if is_table else items, "sources": sources}


def load_features(path: FilePath) -> np.ndarray:
    """Load the records or arrays that :func:`save_features` saved.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_features)
        An object array, or the table that was saved.
    """
    with open_archive(path, *_FORMAT) as archive:
        decoder, nodes = _FeatureDecoder(archive.read_array), archive.manifest["items"]
        if not isinstance(nodes, list):
            return decoder.decode(nodes)
        items = [decoder.decode(node) for node in nodes]
        for item, description in zip(items, archive.manifest.get("sources", ())):
            if description is not None:
                _restore_source(item, description)
        return to_object_array(items)
