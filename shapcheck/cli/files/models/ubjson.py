"""Universal Binary JSON, as XGBoost writes it. XGBoost's own reader trusts every length."""

import io
from typing import Any

import numpy as np

_NUMBERS = {
    b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8",
}  # fmt: skip
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(contents: bytes) -> Any:
    file = io.BytesIO(contents)

    def take(count: int) -> bytes:
        if not 0 <= count <= len(contents) - file.tell():
            raise ValueError("it is cut short, or a length in it is wrong")
        return file.read(count)

    def skip(marker: bytes) -> bool:
        return contents.startswith(marker, file.tell()) and bool(take(1))

    def numbers(marker: bytes, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"byte {file.tell():,} is not valid UBJSON")
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(take(count * dtype.itemsize), dtype).tolist()

    def length() -> int:
        return int(numbers(take(1), 1)[0])

    def until(end: bytes, item: Any) -> list[Any]:
        items = []
        while not skip(end):
            items.append(item())
        return items

    def array() -> Any:
        typed = take(1) if skip(b"$") else None
        if not skip(b"#"):
            return until(b"]", value)
        return numbers(typed, length()) if typed else [value() for _ in range(length())]

    def value() -> Any:
        marker = take(1)
        if marker == b"{":
            return dict(until(b"}", lambda: (take(length()).decode(), value())))
        if marker == b"[":
            return array()
        if marker == b"S":
            return take(length()).decode()
        return _CONSTANTS[marker] if marker in _CONSTANTS else numbers(marker, 1)[0]

    return value()
