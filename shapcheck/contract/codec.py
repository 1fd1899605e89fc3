"""Dataclasses as plain JSON data and back. Floats stay exact, and nothing read is ever run."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from shapcheck.contract.arrays import Floats

T = TypeVar("T")

_TAGS: dict[type, str] = {}


def stored_as(tag: str) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be stored under this tag. The class can be renamed, and the tag cannot.

    A field with a default can be added freely. Any other change needs a migration in its `Format`.
    """

    def pin(cls: type[T]) -> type[T]:
        _TAGS[cls] = tag
        return cls

    return pin


def tag_of(cls: type) -> str:
    if cls not in _TAGS:
        raise TypeError(f"A {cls.__name__} cannot be stored, since it has no `stored_as` tag.")
    return _TAGS[cls]


def encode(value: Any) -> Any:
    """JSON has no NaN or infinity, so these become "nan", "inf" and "-inf"."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"type": tag_of(type(value)), **fields}
    return value


def decode(hint: Any, data: Any, where: str = "the file") -> Any:
    """Rebuild a value of the type `hint`.

    Raises:
        ValueError: naming the field that is missing or has the wrong type.
    """
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return data
    if hint == Floats:
        cells = np.array(data, dtype=object)
        numbers = [c if type(c) is float else decode(float, c, where) for c in cells.ravel()]
        return np.array(numbers, dtype=np.float64).reshape(cells.shape)
    if origin in (Union, UnionType):
        return _one_of(arguments, data, where)
    if origin is tuple and isinstance(data, list):
        hints = arguments[:1] * len(data) if arguments[-1] is Ellipsis else arguments
        if len(hints) == len(data):
            return tuple(decode(h, item, where) for h, item in zip(hints, data, strict=True))
    elif origin in (dict, Mapping) and isinstance(data, dict):
        return {key: decode(arguments[1], item, key) for key, item in data.items()}
    elif hint is float and (type(data) in (int, float) or data in ("nan", "inf", "-inf")):
        return float(data)
    elif type(data) is hint or (origin is Literal and data in arguments):
        return data
    elif named := _named(hint, data):
        return _instance(named, data)
    raise ValueError(f"{where} cannot be {data!r:.60}")


def _one_of(choices: tuple[Any, ...], data: Any, where: str) -> Any:
    if data is None and NoneType in choices:
        return None
    *others, last = (choice for choice in choices if choice is not NoneType)
    for choice in others:
        if _named(choice, data):
            return decode(choice, data, where)
        try:
            return decode(choice, data, where)
        except ValueError:
            continue
    return decode(last, data, where)


def _named(hint: Any, data: Any) -> type | None:
    """The dataclass that the data names, if it is `hint` or a subclass."""
    if not (isinstance(data, dict) and isinstance(hint, type)):
        return None
    tagged = (cls for cls, tag in _TAGS.items() if tag == data.get("type"))
    return next((cls for cls in tagged if issubclass(cls, hint)), None)


def _instance(cls: type, data: dict[str, Any]) -> Any:
    hints, required = _fields(cls)
    given = {name: item for name, item in data.items() if name != "type"}
    for name in sorted(required - given.keys()):
        raise ValueError(f"a {tag_of(cls)} lacks the field {name!r}")
    for name in sorted(given.keys() - hints.keys()):
        raise ValueError(f"a {tag_of(cls)} has the unknown field {name!r}")
    return cls(**{name: decode(hints[name], item, repr(name)) for name, item in given.items()})


@cache
def _fields(cls: Any) -> tuple[dict[str, Any], set[str]]:
    """The type of each field, and the fields that have no default."""
    hints, fields, absent = get_type_hints(cls), dataclasses.fields(cls), dataclasses.MISSING
    required = {f.name for f in fields if f.default is absent and f.default_factory is absent}
    return {field.name: hints[field.name] for field in fields}, required
