"""Matches the headings of a table with names, as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Sequence

from shapcheck.contract.errors import UsageError

# How pandas heads an index that it wrote, and one that it read back.
_INDEX = re.compile(r"(Unnamed: \d+)?")
# A spreadsheet runs such a cell. A name that only looks escaped gets another apostrophe too.
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")


def is_index(head: str) -> bool:
    return _INDEX.fullmatch(head) is not None


def escaped(name: str) -> str:
    """The name as a cell of a CSV file that a spreadsheet shows as text."""
    return f"'{name}" if _FORMULA.match(name) else name


def folded(name: str) -> str:
    """The name without what people, spreadsheets and LightGBM change: case, blanks and escapes."""
    name = name.lstrip("'") if _FORMULA.match(name) else name
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


def matches(table: object, heads: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The column of each name that the header has. An exact spelling goes before a loose one."""
    exact = {head: at for at, head in enumerate(heads)}
    if all(escaped(name) in exact for name in names):
        return {name: exact[escaped(name)] for name in names}
    found = {name: exact[name] for name in names if name in exact}
    loose: dict[str, list[int]] = {}
    for at in sorted(set(range(len(heads))) - set(found.values())):
        loose.setdefault(folded(heads[at]), []).append(at)
    rivals: dict[str, str] = {}
    for name in (name for name in names if name not in exact):
        if not (places := loose.get(folded(name))):
            continue
        if len(places) > 1:
            both = " and ".join(repr(heads[at]) for at in places[:2])
            raise UsageError(f"Several columns of {table} match {name!r}: {both}. Keep one.")
        if (rival := rivals.setdefault(folded(name), name)) != name:
            raise UsageError(
                f"The column {heads[places[0]]!r} of {table} can be {rival!r} or {name!r}. "
                "Spell the names as the model does."
            )
        found[name] = places[0]
    return found
