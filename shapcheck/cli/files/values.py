"""Stored values and base values in files."""

import contextlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.audits.running import feature_names
from shapcheck.audits.stored import as_frame, headings
from shapcheck.cli.files.headers import escaped, is_index, matches
from shapcheck.cli.files.rows import listed
from shapcheck.cli.files.sheets import Dialect, Expected, Sheet
from shapcheck.cli.files.tables import read_table
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.contract.writing import is_stream, write_bytes
from shapcheck.tables.containers import is_frame
from shapcheck.trees.model import TreeModel

_SUFFIXES = (".csv", ".parquet", ".npy")


def load_values(
    path: Path, read: TreeModel, X: Any, outputs: int, dialect: Dialect
) -> tuple[Any, list[str]]:
    """An array in the column order of X, or a frame, and notes on how it was read."""
    names = feature_names(read.schema, X)
    wanted, bases = headings(names, outputs)
    sheet = read_table(path, Expected(wanted), dialect)
    if not isinstance(sheet, Sheet) or sheet.heads is None:
        values = _matrix(sheet) if isinstance(sheet, Sheet) else sheet
        order = f"The columns of {path} are taken in the data's order: {listed(names)}."
        is_reordered = is_frame(X) and (np.diff(read.schema.places("X", X)) < 0).any()
        return values, [*getattr(sheet, "notes", ()), *([order] if is_reordered else [])]
    found = matches(path, sheet.heads, wanted) | matches(path, sheet.heads, bases)
    spelled = {at: name for name, at in found.items()}
    heads = [spelled.get(at, head.strip()) for at, head in enumerate(sheet.heads)]
    kept = set(spelled)
    if not set(wanted) <= found.keys():
        kept |= {at for at, head in enumerate(heads) if not is_index(head)}
    extra = [head or "(index)" for at, head in enumerate(heads) if at not in kept]
    notes = [f"These columns of {path} are not checked: {listed(extra)}."] if extra else []
    columns = {heads[at]: sheet.numbers(at) for at in sorted(kept)}
    return require("pandas", "Reading a table").DataFrame(columns), [*sheet.notes, *notes]


def load_base(given: str, dialect: Dialect) -> Any:
    """One number, one for each output with commas between, or a file with a row for each row."""
    with contextlib.suppress(ValueError):
        base = np.array([float(part) for part in given.split(",")])
        return base[0] if len(base) == 1 else base
    if not os.path.exists(given):
        raise UsageError(
            f"--base takes numbers, such as 0.25 or 0.7,0.3, or a file. Got {given!r}."
        )
    sheet = read_table(Path(given), Expected(), dialect)
    base = _matrix(sheet) if isinstance(sheet, Sheet) else sheet
    return base[:, 0] if base.shape[1:] == (1,) else base


def exact_suffix(path: Path) -> str:
    """The format in which the exact values are written. A stream with no suffix gets CSV."""
    if (suffix := path.suffix.lower()) in _SUFFIXES:
        return suffix
    if is_stream(path):
        return ".csv"
    raise UsageError(f"--write-exact needs a file name that ends in {', '.join(_SUFFIXES)}.")


def write_exact(path: Path, exact: Attribution) -> None:
    """A table also holds the base value, and a .npy file only the values."""
    file, suffix = io.BytesIO(), exact_suffix(path)
    if suffix == ".npy":
        np.save(file, exact.values)
    elif suffix == ".csv":
        as_frame(exact).rename(columns=escaped).to_csv(file, index=False)
    else:
        as_frame(exact).to_parquet(file, index=False)
    write_bytes(path, file.getvalue())


def _matrix(sheet: Sheet) -> Any:
    kept = [
        at for at in range(len(sheet.columns)) if not (sheet.heads and is_index(sheet.heads[at]))
    ]
    if not kept:
        raise UsageError(f"{sheet.path} has no column but an index.")
    return np.column_stack([sheet.numbers(at) for at in kept])
