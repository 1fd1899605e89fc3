"""Loads what the command line names, as the arguments of `shapcheck.audit`."""

import argparse
import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shapcheck.cli.files.intake import intake_of
from shapcheck.cli.files.models import load_model
from shapcheck.cli.files.rows import Roles, load_rows, with_missing
from shapcheck.cli.files.sheets import Dialect
from shapcheck.cli.files.values import flattened, load_base, load_numbers, load_values
from shapcheck.contract.errors import UsageError
from shapcheck.tables.headings import matches

_MARKS = {"point": ".", "comma": ","}


def load_inputs(args: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    """The arguments by name, and notes on how the files were read."""
    if args.background_weights and not args.background:
        raise UsageError("--background-weights needs --background.")
    model, notes = load_model(args.model, allow_pickle=args.allow_pickle, rounds=args.rounds)
    # XGBoost's wrappers take rows with the marker in them. Every other model takes NaN.
    marker = args.missing
    if marker is not None and hasattr(model, "missing"):
        model.missing, marker = marker, None
    intake, dialect = intake_of(model), Dialect(args.encoding, _MARKS.get(args.decimal_mark))
    inputs = {"model": model, "base": None if args.base is None else load_base(args.base, dialect)}
    weights = [args.background_weights] if args.background_weights else []
    tables = (
        ("X", args.data, "offset", args.offset),
        ("background", args.background, "background_weights", weights),
    )
    for name, path, numbers, sources in tables:
        if not path:
            continue
        is_file = len(sources) == 1 and os.path.exists(sources[0]) and not os.path.isdir(sources[0])
        roles = Roles(args.key, args.text, () if is_file else sources)
        found = load_rows(path, intake, dialect, roles, like=inputs.get("X"))
        inputs[name] = found.rows if marker is None else with_missing(found.rows, marker, intake)
        notes += found.notes
        if sources:
            inputs[numbers] = (
                load_numbers(Path(sources[0]), dialect) if is_file else flattened(found.numbers)
            )
    if args.group:
        inputs["groups"] = _groups(args.group, args.data, inputs["X"])
    if args.values:
        inputs["values"], more = load_values(
            args.values, inputs["X"], intake.schema, args.key, dialect
        )
        notes += more
    return inputs, list(dict.fromkeys(notes))


def _groups(given: Sequence[str], path: Path, X: Any) -> dict[str, list[Any]]:
    """A group's columns are a line of CSV. Without a header, they are positions from 0."""
    labels = list(getattr(X, "columns", range(X.shape[1])))
    groups: dict[str, list[Any]] = {}
    for text in given:
        name, _, line = text.partition("=")
        columns = [column.strip() for column in next(csv.reader([" ".join(line.splitlines())]), [])]
        if not (name and columns) or name in groups:
            raise UsageError(f"--group takes a new name and columns, as in job=a,b. Got {text!r}.")
        places = matches(path, list(map(str, labels)), columns)
        groups[name] = [labels[places[each]] if each in places else each for each in columns]
    return groups
