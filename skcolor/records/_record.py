"""The base class of the records, and their deferred fields."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar, dataclass_transform

import numpy as np

from skcolor._utils import as_frozen_array, is_called_from

RECORD_TYPES: dict[str, type["Record"]] = {}
RecordT = TypeVar("RecordT", bound="Record")


class FrozenDict(dict[str, Any]):
    """A dict that raises `TypeError` on modification."""

    def _raise_read_only(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("sets is read-only. Build a new DescriptorSets instead.")

    __setitem__ = __delitem__ = __ior__ = _raise_read_only
    clear = pop = popitem = setdefault = update = _raise_read_only

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Record:
    """Base class of the records.

    A deferred record holds no fields. Reading one calls `_load`, which returns an evaluated record.
    """

    _source: Any = None  # The ImageSource that identifies the pixels of the record's image.
    _node: Any = None  # The Node that computes this record, if a stage returned it.

    @classmethod
    def _from_fields(cls, field_values: dict[str, Any], source: Any = None) -> Self:
        """Build a record from values that have been validated."""
        record = object.__new__(cls)
        vars(record).update(field_values, _source=source)
        if "sets" in field_values:
            vars(record)["sets"] = FrozenDict(field_values["sets"])
        return record

    @classmethod
    def _defer(cls, load: Callable[[], "Record"], source: Any) -> Self:
        return cls._from_fields({"_load": load}, source)

    def _get_fields(self) -> dict[str, Any]:
        record: Any = vars(self)["_load"]() if "_load" in vars(self) else self
        return {name: getattr(record, name) for name in record.__dataclass_fields__}

    def _set_fields(self, **field_values: Any) -> None:
        vars(self).update(field_values)

    if not TYPE_CHECKING:  # mypy would accept any attribute name.

        def __getattr__(self, name: str) -> Any:
            if name in self.__dataclass_fields__ and "_load" in vars(self):
                return getattr(vars(self)["_load"](), name)
            if getattr(self.__dataclass_fields__.get(name), "default", ...) is None:
                return None  # The record was stored before this optional field existed.
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_record, (type(self), self._get_fields(), self._source)

    def _make_tabular_error(self) -> TypeError:
        return TypeError(
            f"Got {type(self).__name__} where a row of numbers is expected. "
            f"Put {self._missing_steps} before this estimator."
        )

    def __float__(self) -> NoReturn:
        # NumPy calls this when a tabular estimator converts an array of records to floats.
        raise self._make_tabular_error()

    def _format(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        # An estimator that validates with dtype=None, such as AdaBoostClassifier, touches a record
        # only to print it in "Expected 2D array", whose advice to reshape would be wrong.
        if is_called_from("sklearn.utils.validation", "check_array"):
            raise self._make_tabular_error()
        return self._format()

    _missing_steps = (
        "a descriptor such as TextureMoments or SIFT, and then an encoder such as "
        "PrototypeDistances, BagOfWords or FisherVector"
    )


def _unpickle_record(record_type: type[Record], field_values: dict[str, Any], source: Any) -> Any:
    for name, value in field_values.items():
        if isinstance(value, np.ndarray) and name != "image":
            field_values[name] = as_frozen_array(value)
    return record_type._from_fields(field_values, source)


@dataclass_transform(frozen_default=True, eq_default=False)
def define_record(record_type: type[RecordT]) -> type[RecordT]:
    """Make `record_type` a frozen dataclass whose fields can be deferred."""
    dataclass(record_type, frozen=True, eq=False, repr=False)
    for field in fields(record_type):  # type: ignore[arg-type]
        if field.name in vars(record_type):  # A class-level default would bypass __getattr__.
            delattr(record_type, field.name)
    RECORD_TYPES[record_type.__name__] = record_type
    return record_type


def make_input_type_error(
    stage_name: str, expected_input: str, missing_step: str, sample: object
) -> TypeError:
    """Return the error for a stage that received the wrong type of sample."""
    return TypeError(
        f"{stage_name} needs {expected_input}: put {missing_step} before it. "
        f"Got {type(sample).__name__}."
    )
