"""Results without their inputs.

A result refers to its image or to its regions. In its template, a `Reference` replaces them. A
template therefore serves every sample with the same content, and does not keep an earlier stage's
payload in memory.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skcolor._cache import Reference
from skcolor._utils import as_frozen_array, is_path
from skcolor.image import ImageSource, SourceHandle, SourcePath
from skcolor.records import Record

SOURCE_REFERENCE = Reference()


def _map_fields(value: Any, function: Callable[[Any], Any], source: ImageSource | None) -> Any:
    """Return a copy of the record `value`, with `function` applied to each field or set."""
    fields = value._get_fields()
    if "sets" in fields:
        fields = {"sets": {name: function(item) for name, item in fields["sets"].items()}}
    else:
        fields = {name: function(item) for name, item in fields.items()}
    return value._from_fields(fields, source)


def _is_source_image(value: Any, source: ImageSource) -> bool:
    if isinstance(value, SourcePath):
        return value.source.path == source.path
    if isinstance(value, SourceHandle):
        return value.source.image is source.image
    if all(is_path(image) or isinstance(image, bytes) for image in (value, source.image)):
        return value == source.image
    return value is not None and value is source.image


def replace_image(result: Any, image: Any, replacement: Any) -> Any:
    """Return `result` with `replacement` wherever it holds `image`."""
    if isinstance(result, Record):
        return _map_fields(result, lambda field: replace_image(field, image, replacement), None)
    return replacement if result is image else result


def make_template(result: Any, sample: Any, source: ImageSource) -> Any:
    """Return an immutable `result`, with references in place of `sample` and the source image."""
    if _is_source_image(result, source):
        return SOURCE_REFERENCE
    if isinstance(result, Record):
        if result is sample:
            return Reference(type(sample).__name__)
        return _map_fields(result, lambda field: make_template(field, sample, source), None)
    return as_frozen_array(result) if type(result) is np.ndarray and result.ndim else result


def bind_template(
    template: Any, get_input: Callable[[str], Record], image: Any, source: ImageSource | None
) -> Any:
    """Return the result of `template`. `get_input` receives the name of the input's type."""
    if isinstance(template, Reference):
        return image if template.type_name is None else get_input(template.type_name)
    if isinstance(template, Record):
        return _map_fields(
            template, lambda field: bind_template(field, get_input, image, source), source
        )
    return template


def _get_leaves(template: Any) -> list[Any]:
    if isinstance(template, Record):
        template = template._get_fields()
    elif not isinstance(template, dict):
        return [template]
    return [leaf for item in template.values() for leaf in _get_leaves(item)]


def refers_to_input(template: Any) -> bool:
    return any(isinstance(leaf, Reference) and leaf.type_name for leaf in _get_leaves(template))


def is_storable(template: Any) -> bool:
    """Return whether `template` is immutable and complete. A path to another file is neither."""
    return not isinstance(template, dict | None) and all(
        isinstance(leaf, Reference | int | float | np.integer | np.bool_ | None)
        or (type(leaf) is np.ndarray and leaf.dtype.kind in "biufc")
        for leaf in _get_leaves(template)
    )
