"""Finds a table's header."""

from collections.abc import Collection, Sequence
from pathlib import Path

from shapcheck.cli.files.numerals import FLAGS, MISSING, is_number
from shapcheck.tables.headings import folded

Line = Sequence[str]

# The header is looked for in this many lines.
TOP_LINES = 50


def count_named(line: Line, names: Collection[str]) -> int:
    """How many of the names, which are folded, the line holds."""
    return len(set(map(folded, line)).intersection(names))


def find_header(
    path: Path, lines: Sequence[Line], names: Collection[str], labelled: Collection[int]
) -> tuple[int | None, list[str]]:
    """Which of a table's first lines is its header, if any, with notes if that can be mistaken.

    Args:
        names: Names that show that a line is the header.
        labelled: The columns in which text does not show that.
    """
    lines, wanted = [[cell.strip() for cell in line] for line in lines], set(map(folded, names))
    filled = [[j for j, cell in enumerate(line) if cell] for line in lines]
    width = max((places[-1] + 1 for places in filled if places), default=0)
    partial = None
    for at, line in enumerate(lines):
        above = f"The header of {path} is in row {at + 1}. What stands above it is left out."
        notes = [above] if any(filled[:at]) else []
        counted = line[1:] if line[:1] == [""] else line
        if len(line) > 1 and counted == [str(j) for j in range(len(counted))]:
            doubt = f"Row {at + 1} of {path} counts the columns, so it is read as the header."
            return at, [*notes, f"{doubt} If it is a row, put a header above it."]
        if wanted and count_named(line, wanted) == len(wanted):
            return at, notes
        plain = [cell for j, cell in enumerate(line) if j not in labelled and cell not in MISSING]
        words = [cell for cell in plain if not is_number(cell) and cell.lower() not in FLAGS]
        is_full = len(filled[at]) >= max(width - 1, min(width, 2))
        named = count_named(words, wanted)
        if partial and partial[0][1] and len(words) < len(plain):
            break  # A line of a long table, which has the name of a feature beside its number.
        if named or 0 < len(words) == len(plain):
            # Of lines that all may be the header, the fullest is.
            rank = named, is_full, len(filled[at])
            partial = max(partial or (rank, -at, notes), (rank, -at, notes))
        elif len(plain) - len(words) > (1 if line and line[0] in words else 0):
            break  # A row, which must not be left out as a title. "Year,2024" is a title.
        elif is_full and partial and partial[0][1]:
            break
    if partial and (partial[0][0] or partial[0][1] or len(lines[-partial[1]]) >= width):
        return -partial[1], partial[2]
    return None, [f"{path} has no header, so its first line is a row, and columns go by position."]
