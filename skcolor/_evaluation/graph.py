"""The lineage of one image's results, and their evaluation."""

import collections
import functools
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from skcolor._cache import Cache, Reference, combine_keys, count_bytes, hash_value
from skcolor._config import get_cache
from skcolor._evaluation.steps import Step
from skcolor._evaluation.templates import (
    SOURCE_REFERENCE,
    bind_template,
    is_storable,
    make_template,
    refers_to_input,
)
from skcolor._utils import LazyImage, annotate_sample_error
from skcolor.image import ImageSource, get_unmasked_image, is_image
from skcolor.records import RECORD_TYPES, Record, Signature, WorkingImage, get_source_image

MISSING: Any = ...  # A stage may return None. Unlike object(), this survives pickling.
_MAX_RETAINED_BYTES = 32 << 20
_MAX_RETAINED_COUNT = 1024
_MIN_RETAINED_COUNT = 2


class Node:
    """The result of `step` on the result of `parent`. A root has neither, and holds a sample.

    `key` hashes the source's content and every step since. It is None if a step is uncacheable.
    `template` is `MISSING` unless the node holds its result.
    """

    def __init__(
        self, source: ImageSource, index: int, step: Any = None, parent: "Node | None" = None
    ) -> None:
        self.source, self.index, self.step, self.parent = source, index, step, parent
        self.key: bytes | None = None if parent is None else combine_keys(step.key, parent.key)
        self.template = MISSING
        self.get_record: Any = None  # Returns the record that the caller holds, if it is alive.
        self.retained_template = MISSING

    @classmethod
    def from_sample(cls, sample: Any, index: int) -> "Node":
        """Return the node that computes `sample`, or a new root for it."""
        if isinstance(sample, Record) and sample._node is not None:
            return sample._node
        image, source = get_source_image(sample)
        with annotate_sample_error(index, get_unmasked_image(image)):
            root = cls(source or ImageSource.from_image(image), index)
            root.template = SOURCE_REFERENCE
            if isinstance(sample, Record):
                root.template = make_template(sample, MISSING, root.source)
                root.key = root.hash_content(root.template, None)
                root.get_record = weakref.ref(sample)
            else:
                root.key = root.source.digest
        return root

    @classmethod
    def from_dataset(cls, dataset: Any, index: int) -> "Node":
        """Return the node of `dataset[index]`. An image is hashed, and loaded again when needed."""
        name = f"{type(dataset).__name__}[{index}]"
        lazy_image = LazyImage(lambda: dataset[index], name)
        with annotate_sample_error(index, lazy_image):
            sample = lazy_image.load()
        node = cls.from_sample(sample, index)
        if node.source.path is None and is_image(sample):
            node.source.image = lazy_image
        return node

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"get_record": None, "retained_template": MISSING}
        if self.template is not MISSING:
            state["step"] = None
        return state

    def append_steps(self, steps: Sequence[Step], index: int) -> "Node":
        return functools.reduce(
            lambda node, step: Node(self.source, index, step, node), steps, self
        )

    def iter_pending(self) -> Iterator["Node"]:
        """Yield this node and its ancestors, up to the first that holds its result."""
        node: Any = self
        while node.template is MISSING:
            yield node
            node = node.parent

    def hash_content(self, template: Any, parent_key: bytes | None) -> bytes | None:
        """Return a key that depends on the result itself, and not on how it was computed."""
        if not is_storable(template):
            return None
        input_key = parent_key if refers_to_input(template) else self.source.digest
        return combine_keys(hash_value((type(template).__name__, template)), input_key)

    def get_output(self, type_name: str | None = None) -> Any:
        """Return the result for the caller. Without a template, it is a deferred `type_name`."""
        if (output := self.get_record and self.get_record()) is not None:
            return output
        if self.template is MISSING:
            for node in self.iter_pending():
                node.step.detach()
            load = functools.partial(self._load_deferred, str(type_name))
            output = RECORD_TYPES[str(type_name)]._defer(load, self.source)
        else:
            output = self._bind_output(self.template)
        if is_deferrable(output):
            output._set_fields(_node=self)
            self.get_record = weakref.ref(output)
        return output

    def _bind_output(self, template: Any) -> Any:
        if isinstance(template, Signature):
            return template
        get_input: Any = self.parent and self.parent.get_output
        return bind_template(template, get_input, self.source.image, self.source)

    def _load_deferred(self, type_name: str) -> Record:
        template = self.retained_template if self.template is MISSING else self.template
        if template is MISSING:
            image = get_unmasked_image(self.source.image)
            with annotate_sample_error(self.index, image), Scope(self) as scope:
                template = scope.get_template(self, get_cache())
            self.retained_template = template
            _retain(self, count_bytes(template))
        output = self._bind_output(template)
        if type(output).__name__ != type_name:
            raise TypeError(
                f"{self.step.name} must return one type of record, got {type_name} and, for "
                f"sample {self.index}, {type(output).__name__}."
            )
        return output

    def release(self) -> None:
        self.retained_template = MISSING


def is_deferrable(value: Any) -> bool:
    """Return whether `value` is an intermediate record, which a later stage reduces."""
    return isinstance(value, Record) and not isinstance(value, Signature)


def get_type_key(key: bytes | None) -> bytes | None:
    """Return the key under which the type of a result is cached, once it has been computed."""
    return combine_keys(key, b"type")


_retained: collections.OrderedDict[weakref.ref[Any], int] = collections.OrderedDict()
_retained_lock = threading.Lock()


def _retain(owner: Node | ImageSource, byte_count: int) -> None:
    """Let `owner` keep its latest payload, and release the oldest ones beyond a fixed total.

    Consecutive reads of a record, or of a file, then share one evaluation without any cache.
    """
    with _retained_lock:
        _retained[weakref.ref(owner)] = max(byte_count, _MAX_RETAINED_BYTES // _MAX_RETAINED_COUNT)
        excess_bytes = sum(_retained.values()) - _MAX_RETAINED_BYTES
        while excess_bytes > 0 and len(_retained) > _MIN_RETAINED_COUNT:
            reference, released_bytes = _retained.popitem(last=False)
            excess_bytes -= released_bytes
            if (oldest_owner := reference()) is not None:
                oldest_owner.release()


class Scope:
    """Evaluates nodes of one image. They share its decoded file and their common ancestors."""

    def __init__(self, node: Node, retain_pixels: bool = False) -> None:
        self._source, self._retain_pixels = node.source, retain_pixels
        self._image = node.source.get_stage_input()
        self.templates: dict[Node, Any] = {}
        self._keys: dict[Node, bytes | None] = {}

    def __enter__(self) -> "Scope":
        self._source.is_in_scope = True
        return self

    def __exit__(self, *exception: Any) -> None:
        self._source.is_in_scope = False
        if self._retain_pixels and self._source.shared_values:
            _retain(self._source, self._source.count_shared_bytes())
        else:
            self._source.release()

    def get_key(self, node: Node, cache: Cache) -> bytes | None:
        """Return the key of `node`. After an uncacheable step, that needs the step's result."""
        if node.key is not None or node.parent is None or node.template is not MISSING:
            return node.key
        if node not in self._keys:
            parent_key = self.get_key(node.parent, cache)
            if node.step.key is not None:
                self._keys[node] = combine_keys(node.step.key, parent_key)
            else:
                self._keys[node] = node.hash_content(self.get_template(node, cache), parent_key)
        return self._keys[node]

    def load_template(self, node: Node, cache: Cache) -> bool:
        """Look up the template of a pending `node`, and return whether it is now held."""
        if node not in self.templates:
            cache = cache.with_directory(node.step.directory)
            template = cache.get(
                self._get_cache_key(node, cache), write_bulk=node.step.writes_bulk_results
            )
            if template is not None:
                self.templates[node] = template
        return node in self.templates

    def _get_cache_key(self, node: Node, cache: Cache) -> bytes | None:
        return None if node.step.key is None else self.get_key(node, cache)

    def get_template(self, node: Any, cache: Cache) -> Any:
        """Return the template of `node`. A cache hit skips every earlier step."""
        if node.template is not MISSING:
            return node.template
        if not self.load_template(node, cache):
            sample = self.get_value(node.parent, cache.with_directory(node.step.directory))
            self.add_result(node, node.step.apply(sample), sample, cache)
        return self.templates[node]

    def get_value(self, node: Node, cache: Cache) -> Any:
        """Return the result of `node`, as the next stage receives it."""
        parent: Any = node.parent

        def get_input(type_name: str) -> Record:
            load = functools.cache(lambda: self.get_value(parent, cache))
            return self._share_source(RECORD_TYPES[type_name]._defer(load, None))

        template = self.get_template(node, cache)
        return self._share_source(bind_template(template, get_input, self._image, None))

    def _share_source(self, value: Any) -> Any:
        """Let a `WorkingImage` of an array, which cannot refer to its source, share its planes."""
        if isinstance(value, WorkingImage):
            value._set_fields(_source=self._source)
        return value

    def add_result(self, node: Node, result: Any, sample: Any, cache: Cache) -> None:
        """Hold and cache `result`, which the step of `node` returned for `sample`."""
        template = make_template(result, sample, self._source)
        # Reading verifies all but an array, unless another package's step opens a file directly.
        is_read_directly = self._image is self._source.image or node.step.may_open_files
        is_lazy = isinstance(self._source.image, LazyImage)  # Steps receive a verified copy.
        if node.step.reads_images and is_read_directly and not is_lazy:
            self._source.verify(allow_missing=True)
        cache = cache.with_directory(node.step.directory)
        store_template(cache, self._get_cache_key(node, cache), template, node.step)
        self.templates[node] = template


def store_template(cache: Cache, key: bytes | None, template: Any, step: Step) -> None:
    """Cache `template`, and the type of an intermediate record, which outlives its eviction."""
    is_trivial = isinstance(template, WorkingImage) and isinstance(template.image, Reference)
    if key is None or is_trivial or not is_storable(template):
        return
    if step.stores_results:
        cache.put(key, template, write_bulk=step.writes_bulk_results)
    if is_deferrable(template):
        cache.put(get_type_key(key), type(template).__name__)
