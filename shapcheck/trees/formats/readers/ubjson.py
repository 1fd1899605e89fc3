"""The part of Universal Binary JSON that XGBoost writes. Its typed arrays become NumPy arrays.

Printing and parsing the same numbers as text takes ten times as long.
"""

import struct
from typing import Any

import numpy as np

_NUMBERS = {
    ord(marker): struct.Struct(f">{code}")
    for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _TYPE, _COUNT, _STRING = b"{}[]$#S"


def loads(data: bytes | bytearray) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes | bytearray, at: int) -> tuple[Any, int]:
    """The value that starts here, and its end."""
    marker, at = data[at], at + 1
    if number := _NUMBERS.get(marker):
        return number.unpack_from(data, at)[0], at + number.size
    if marker == _STRING:
        return _string(data, at)
    if marker == _ARRAY:
        return _array(data, at)
    if marker != _OBJECT:
        return _CONSTANTS[marker], at
    fields = {}
    while data[at] != _OBJECT_END:
        key, at = _string(data, at)
        fields[key], at = _value(data, at)
    return fields, at + 1


def _string(data: bytes | bytearray, at: int) -> tuple[str, int]:
    size, at = _value(data, at)
    return data[at : at + size].decode(), at + size


def _array(data: bytes | bytearray, at: int) -> tuple[Any, int]:
    """It has a type and a count, a count alone, or an end marker."""
    if data[at] == _TYPE:
        kind, (count, at) = _NUMBERS[data[at + 1]], _value(data, at + 3)
        return np.frombuffer(data, kind.format, count, at), at + count * kind.size
    count, at = _value(data, at + 1) if data[at] == _COUNT else (None, at)
    items: list[Any] = []
    while data[at] != _ARRAY_END if count is None else len(items) < count:
        item, at = _value(data, at)
        items.append(item)
    return items, at + (count is None)
