"""Versioned JSON files: saved cases, baselines and reports."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from shapcheck.contract.codec import decode, encode, tag_of
from shapcheck.contract.errors import UsageError

T = TypeVar("T")
# Edits the JSON data of one version into that of the next.
Migration = Callable[[dict[str, Any]], None]
# A migration meets the data before the codec has checked it.
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError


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
            return bool(json.loads(Path(path).read_bytes())["format"] == f"shapcheck-{self.name}")
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            return False

    def load(self, path: str | os.PathLike[str]) -> T:
        try:
            return self._parse(json.loads(Path(path).read_bytes()), path)
        except OSError as error:
            raise UsageError(f"Cannot read the {self.name} {path}: {error.strerror}.") from None
        except _OtherFormat:
            raise
        except _DAMAGE as error:
            raise UsageError(
                f"The {self.name} {path} is damaged: {str(error).rstrip('.')}. "
                "Restore the file, or delete it and run shapcheck again."
            ) from None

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


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file in one step, so that an interrupted run leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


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
