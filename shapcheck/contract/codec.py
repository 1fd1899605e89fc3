"""shapcheck writes five kinds of JSON file. Each starts with the fields `format` and `version`.

Files of earlier versions still open. Floats are stored exactly, and NaN and the infinities as the
strings `"nan"`, `"inf"` and `"-inf"`. A nested record names its kind in the field `type`. Nothing
in a file is ever run or imported. A file of more than 64 MB is refused.

Implementation:

`encode` and `decode` convert between a dataclass and JSON data, guided by its type hints. A
`Format` adds the name and version of a kind of file, and migrates files of earlier versions.
"""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError, one_line
from shapcheck.contract.files import Name, read_bytes, write_text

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
    """Convert a value to JSON data. NaN and the infinities become "nan", "inf" and "-inf"."""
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
    elif named := _tagged_class(hint, data):
        return _instance(named, data)
    raise ValueError(f"{where} cannot be {data!r:.60}")


def _one_of(choices: tuple[Any, ...], data: Any, where: str) -> Any:
    if data is None and NoneType in choices:
        return None
    *others, last = (choice for choice in choices if choice is not NoneType)
    for choice in others:
        if _tagged_class(choice, data):
            return decode(choice, data, where)
        try:
            return decode(choice, data, where)
        except ValueError:
            continue
    return decode(last, data, where)


def _tagged_class(hint: Any, data: Any) -> type | None:
    """Find the dataclass whose tag the data has, if that class is `hint` or a subclass."""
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
    """Return the type of each field, and the names of the fields without a default."""
    hints, fields, absent = get_type_hints(cls), dataclasses.fields(cls), dataclasses.MISSING
    required = {f.name for f in fields if f.default is absent and f.default_factory is absent}
    return {field.name: hints[field.name] for field in fields}, required


# Edits the JSON data of one version into that of the next.
Migration = Callable[[dict[str, Any]], None]
# A migration runs before the data is validated, so a damaged file can raise any of these.
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError
_MOST_MEGABYTES = 64


@dataclass(frozen=True)
class Format(Generic[T]):
    """One kind of file, which holds one dataclass.

    Attributes:
        depth: The levels of nesting that get a line for each item. Deeper data stays on one line.
        migrations: One for each earlier version, from version 1.
        width: For a file that people review: the columns at which a long line is wrapped.
    """

    name: str
    body: type[T]
    depth: int
    migrations: tuple[Migration, ...] = ()
    width: int | None = None

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def dumps(self, value: T) -> str:
        data = {"format": f"shapcheck-{self.name}", "version": self.version, **encode(value)}
        del data["type"]
        lines = _indented(data, self.depth).split("\n")
        return "".join(f"{_wrapped(line, self.width) if self.width else line}\n" for line in lines)

    def save(self, value: T, path: Name) -> None:
        write_text(path, self.dumps(value))

    def is_kind_of(self, path: Name) -> bool:
        """Whether the file declares this format, even if `load` would refuse it."""
        try:
            return bool(json.loads(self._read(path))["format"] == f"shapcheck-{self.name}")
        except _DAMAGE:
            return False

    def load(self, path: Name) -> T:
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

    def _read(self, path: Name) -> bytes:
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
    """Migrate to a version that only adds fields with defaults, which needs no edit."""


class _OtherFormat(UsageError):
    """The file has another format or version. It may be intact, so never advise deleting it."""


def _indented(data: Any, depth: int, indent: str = "") -> str:
    """Write JSON that is indented down to `depth` only, which `json.dumps` cannot do."""
    if not (depth and data and isinstance(data, dict | list)):
        return json.dumps(data, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    if isinstance(data, list):
        brackets, items = "[]", [_indented(item, depth - 1, inner) for item in data]
    else:
        brackets = "{}"
        items = [f"{_indented(k, 0)}: {_indented(v, depth - 1, inner)}" for k, v in data.items()]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"


# A piece of a line of JSON, up to the next comma that is not inside a string.
_PIECE = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^",])+,?')


def _wrapped(line: str, width: int) -> str:
    """Break a line of JSON after commas, so that only a long string can exceed the width."""
    if len(line) <= width:
        return line
    first, *others = _PIECE.findall(line)
    indent, lines = " " * (len(line) - len(line.lstrip())), [first]
    for piece in others:
        if len(lines[-1] + piece) <= width:
            lines[-1] += piece
        else:
            lines.append(indent + piece)
    return "\n".join(lines)
