"""The parts of a report. A document is a series of blocks, and its strings are plain text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """Part of a line.

    Attributes:
        style: "code", "faint", or a status, which gives the colour.
        link: The anchor of a section or an item.
        hint: What a browser shows under the pointer.
    """

    text: str
    style: str | None = None
    link: str | None = None
    hint: str | None = None


Line = str | Span | tuple[str | Span, ...]


@dataclass(frozen=True)
class Title:
    """The verdict, such as "FAILED", and the words that follow it."""

    verdict: str
    detail: str
    passed: bool
    is_undecided: bool = False

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}" if self.detail else self.verdict


@dataclass(frozen=True)
class Heading:
    text: Line


@dataclass(frozen=True)
class Paragraph:
    text: Line


@dataclass(frozen=True)
class Code:
    """Text whose lines and columns are kept. With `wraps`, a page folds long lines."""

    text: str
    language: str = "text"
    wraps: bool = False


@dataclass(frozen=True)
class Bullet:
    """An entry of a list, with further lines below it."""

    text: Line
    below: Sequence[Line] = ()
    anchor: str | None = None


Fact = str | Code | Bullet


@dataclass(frozen=True)
class Facts:
    """Values by their labels."""

    values: Mapping[str, Fact]


@dataclass(frozen=True)
class Items:
    items: Sequence[Bullet]


@dataclass(frozen=True)
class Table:
    """`numeric` columns are aligned right. A matrix has a name and then marks in each row."""

    heads: Sequence[Line]
    rows: Sequence[Sequence[Line]]
    numeric: Sequence[int] = ()
    is_matrix: bool = False


@dataclass(frozen=True)
class Figure:
    """Only a page shows it. `draw` gives an SVG or an image made with `tags`, or None."""

    caption: str
    draw: Callable[[], str | None]


@dataclass(frozen=True)
class Section:
    """Blocks that belong together. Markdown folds every section, and a page those so marked."""

    title: Line
    blocks: Sequence["Block"]
    anchor: str | None = None
    is_folded: bool = False


Block = Title | Heading | Paragraph | Code | Facts | Items | Table | Figure | Section
Document = Iterable[Block]


def spans(line: Line) -> list[Span]:
    parts = line if isinstance(line, tuple) else (line,)
    return [Span(part) if isinstance(part, str) else part for part in parts]


def first_items(lines: Sequence[str], most: int) -> Items:
    more = [f"… and {len(lines) - most:,} more"] if len(lines) > most else []
    return Items([Bullet(clipped(line, 400)) for line in (*lines[:most], *more)])


def clipped(text: str, most: int = 50_000) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
