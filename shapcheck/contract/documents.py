"""Versioned JSON files: saved cases, baselines and reports."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shapcheck.contract.codec import decode, encode, tag_of
from shapcheck.contract.errors import UsageError
from shapcheck.contract.reading import one_line, read_bytes
from shapcheck.contract.writing import write_text

T = TypeVar("T")
# Edits the JSON data of one version into that of the next.
Migration = Callable[[dict[str, Any]], None]
# A migration meets the data before the codec has checked it.
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError
_MOST_MEGABYTES = 64


@dataclass(frozen=True)
class Format(Generic[T]):
    """One kind of file, which holds one dataclass.

    Attributes:
        depth: The levels of nesting that get a line for each item. Deeper data stays on one line.
        migrations: One for each earlier version, from version 1.
    """

    name: str
    body: type[T]
    depth: int
    migrations: tuple[Migration, ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def dumps(self, value: T) -> str:
        data = {"format": f"shapcheck-{self.name}", "version": self.version, **encode(value)}
        del data["type"]
        return _layout(data, self.depth) + "\n"

    def save(self, value: T, path: str | os.PathLike[str]) -> None:
        write_text(path, self.dumps(value))

    def is_kind_of(self, path: str | os.PathLike[str]) -> bool:
        """Whether the file says that it is of this kind. `load` says why it cannot be read."""
        try:
            return bool(json.loads(self._read(path))["format"] == f"shapcheck-{self.name}")
        except _DAMAGE:
            return False

    def load(self, path: str | os.PathLike[str]) -> T:
        contents = self._read(path)
        try:
            return self._parse(json.loads(contents), path)
        except _OtherFormat:
            raise
        except _DAMAGE as error:
            raise UsageError(
                f"The {self.name} {path} is damaged: {one_line(error)}. "
                "Restore the file, or delete it and run shapcheck again."
            ) from None

    def _read(self, path: str | os.PathLike[str]) -> bytes:
        return read_bytes(path, self.name, _MOST_MEGABYTES)

    def _parse(self, data: Any, path: object) -> T:
        if not isinstance(data, dict) or data.pop("format", None) != f"shapcheck-{self.name}":
            raise _OtherFormat(f"{path} is not a shapcheck {self.name}.")
        version = decode(int, data.pop("version", None), "'version'")
        if not 1 <= version <= self.version:
            advice = " Upgrade shapcheck." if version > self.version else ""
            raise _OtherFormat(
                f"The {self.name} {path} has format version {version}, and this shapcheck reads "
                f"up to version {self.version}.{advice}"
            )
        for migrate in self.migrations[version - 1 :]:
            migrate(data)
        body: T = decode(self.body, {**data, "type": tag_of(self.body)})
        return body


def unchanged(data: dict[str, Any]) -> None:
    """The migration to a version that only adds fields with defaults."""


class _OtherFormat(UsageError):
    """The file may be whole, so the user must not be told to delete it."""


def _layout(data: Any, depth: int, indent: str = "") -> str:
    if not (depth and data and isinstance(data, dict | list)):
        return json.dumps(data, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    if isinstance(data, list):
        brackets, items = "[]", [_layout(item, depth - 1, inner) for item in data]
    else:
        brackets = "{}"
        items = [f"{_layout(k, 0)}: {_layout(v, depth - 1, inner)}" for k, v in data.items()]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"
