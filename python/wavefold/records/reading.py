"""Reads the core's objects as records, so that no field is copied by hand."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args

_Record = TypeVar("_Record")


def _read(hint: Any, value: Any) -> Any:
    """Convert a field's value to the dataclass in `hint`, which may be a list or optional."""
    kind: Any = next(filter(is_dataclass, (hint, *get_args(hint))), None)
    if kind is None or value is None:
        return value
    return records_of(kind, value) if isinstance(value, list) else record_of(kind, value)


def record_of(kind: type[_Record], source: object, /, **given: Any) -> _Record:
    """Build a `kind` from the keywords in `given`, and the same-named attributes of `source`."""
    record: Any = kind
    rest = (field for field in fields(record) if field.name not in given)
    return kind(**{f.name: _read(f.type, getattr(source, f.name)) for f in rest}, **given)


def records_of(kind: type[_Record], sources: Iterable[object]) -> list[_Record]:
    return [record_of(kind, source) for source in sources]
