"""Stored values and base values in files."""

from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.audits.running import feature_names
from shapcheck.audits.stored import as_frame, headings
from shapcheck.cli.files.rows import listed
from shapcheck.cli.files.sheets import Sheet, is_index, is_number, read_sheet
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.containers import is_frame
from shapcheck.trees.model import TreeModel

SUFFIXES = (".csv", ".parquet", ".npy")


def load_values(path: Path, read: TreeModel, X: Any, outputs: int) -> tuple[Any, list[str]]:
    """An array in the column order of X, or a frame, and notes on how it was read."""
    names = feature_names(read.schema, X)
    wanted, bases = headings(names, outputs)
    sheet = read_sheet(path, wanted)
    if not isinstance(sheet, Sheet) or sheet.heads is None:
        values = _matrix(sheet) if isinstance(sheet, Sheet) else sheet
        order = f"The columns of {path} are taken in the data's order: {listed(names)}."
        is_reordered = is_frame(X) and (np.diff(read.schema.places("X", X)) < 0).any()
        return values, [*getattr(sheet, "notes", ()), *[order] * bool(is_reordered)]
    # LightGBM's names have an underscore for each space.
    spelled = {name.replace(" ", "_"): name for name in wanted}
    heads = [h if h in wanted else spelled.get(h.replace(" ", "_"), h) for h in sheet.heads]
    kept = [at for at, head in enumerate(heads) if not is_index(head)]
    if set(wanted) <= set(heads):
        kept = [at for at in kept if heads[at] in (*wanted, *bases)]
    extra = [head or "(index)" for at, head in enumerate(heads) if at not in kept]
    notes = [f"These columns of {path} are not checked: {listed(extra)}."] * bool(extra)
    columns = {heads[at]: sheet.numbers(at) for at in kept}
    return require("pandas", "Reading a table").DataFrame(columns), [*sheet.notes, *notes]


def load_base(given: str) -> Any:
    """One number, one for each output with commas between, or a file with a row for each row."""
    if all(map(is_number, parts := given.split(","))):
        base = np.array([float(part) for part in parts])
        return base[0] if len(base) == 1 else base
    if not Path(given).exists():
        raise UsageError(
            f"--base takes numbers, such as 0.25 or 0.7,0.3, or a file. Got {given!r}."
        )
    sheet = read_sheet(Path(given), ())
    base = _matrix(sheet) if isinstance(sheet, Sheet) else sheet
    return base[:, 0] if base.shape[1:] == (1,) else base


def write_exact(path: Path, exact: Attribution) -> None:
    """A table also holds the base value, and a .npy file only the values."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, exact.values)
            elif path.suffix.lower() == ".csv":
                as_frame(exact).to_csv(file, index=False)
            else:
                as_frame(exact).to_parquet(file, index=False)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _matrix(sheet: Sheet) -> Any:
    kept = (
        at for at in range(len(sheet.columns)) if not (sheet.heads and is_index(sheet.heads[at]))
    )
    return np.column_stack([sheet.numbers(at) for at in kept])
