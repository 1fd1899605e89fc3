"""Loads the files that the command line names, as the arguments of `shapcheck.audit`.

Each file is read once, since it may be a pipe. The parsed sheets are kept, so that the rows can be
built again with other types of columns or another marker of missing values.
"""

import argparse
import csv
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from shapcheck.audits.results import Audit
from shapcheck.audits.review.evidence import ROLES
from shapcheck.audits.review.records import Input
from shapcheck.audits.stored.rows import without_key
from shapcheck.cli.files.models import load_model
from shapcheck.cli.files.rows import (
    Doubt,
    LoadedRows,
    Roles,
    read_rows,
    restored_rows,
    with_missing,
)
from shapcheck.cli.files.sheets import MISSING, Dialect, Sheet
from shapcheck.cli.files.values import (
    flattened,
    load_base,
    load_hierarchy,
    load_numbers,
    load_values,
)
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.models.model import Origin
from shapcheck.models.reading import describe
from shapcheck.models.registry import library_of
from shapcheck.tables.schema import matches

_MARKS = {"point": ".", "comma": ","}
_FLOATS = ("float32", "Float32", "float64")
_DTYPES = (*_FLOATS, "int8", "int16", "int32", "int64", "bool", "text", "category", "datetime")


class Inputs(NamedTuple):
    """What the files hold.

    Attributes:
        arguments: The keyword arguments for `shapcheck.audit`.
        origin: The description of the model.
        notes: How the files were read.
        doubts: The columns whose types are not known.
        lacks_marker: Whether the model may have a marker of missing values that nothing states.
        retyped: Builds the arguments again, with other types for some columns.
        marked: Builds the arguments again, with this number as the marker of missing values.
        tables: Gives X and any background, without the key.
        files: The path and SHA-256 of the file in each role. A pipe has no hash.
    """

    arguments: dict[str, Any]
    origin: Origin
    notes: list[str]
    doubts: dict[str, Doubt]
    lacks_marker: bool
    retyped: Callable[[Mapping[str, str]], dict[str, Any]]
    marked: Callable[[float], dict[str, Any]]
    tables: Callable[[], list[Any]]
    files: dict[str, tuple[Path, str | None]]


def load_inputs(args: argparse.Namespace) -> Inputs:
    stated, floats = _stated_dtypes(args)
    doubts: dict[str, Doubt] = {}
    if args.background_weights and not args.background:
        raise UsageError("--background-weights needs --background.")
    model, notes = load_model(args.model, allow_pickle=args.allow_pickle, rounds=args.rounds)
    # A model that knows its marker takes rows with the marker in them. Every other model takes NaN.
    library, marker = library_of(model), args.missing
    if marker is not None and library.set_missing(model, marker):
        marker = None
    origin = describe(model, MISSING)
    dialect = Dialect(args.encoding, _MARKS.get(args.decimal_mark))
    inputs = {"model": model, "base": None if args.base is None else load_base(args.base, dialect)}
    weights = [args.background_weights] if args.background_weights else []
    tables = (
        ("X", args.data, "offset", args.offset),
        ("background", args.background, "background_weights", weights),
    )
    sheets: dict[str, tuple[Path, Any, Roles]] = {}

    def rows_of(name: str, dtypes: Mapping[str, str]) -> LoadedRows:
        path, sheet, roles = sheets[name]
        roles = replace(roles, dtypes={**stated, **dtypes})
        found = restored_rows(path, sheet, origin, roles, like=inputs.get("X"))
        rows = found.rows if marker is None else with_missing(found.rows, marker, origin)
        return found._replace(rows=rows)

    def retyped(dtypes: Mapping[str, str]) -> dict[str, Any]:
        return inputs | {name: rows_of(name, dtypes).rows for name in sheets}

    def marked(number: float) -> dict[str, Any]:
        return inputs | {name: with_missing(inputs[name], number, origin) for name in sheets}

    def features() -> list[Any]:
        return [without_key(model, inputs[name], args.key) for name in sheets]

    for name, path, numbers, sources in tables:
        if not path:
            continue
        is_file = len(sources) == 1 and os.path.exists(sources[0]) and not os.path.isdir(sources[0])
        roles = Roles(args.key, stated, floats, () if is_file else sources)
        sheet = read_rows(path, origin, dialect)
        sheets[name] = path, sheet, roles
        if len(shape := getattr(inputs.get("X"), "shape", ())) > 2 and isinstance(sheet, Sheet):
            raise UsageError(
                f"Each row of {args.data} has the shape {shape[1:]}, and {path} is a flat table. "
                "Save the background with np.save, as a .npy file with rows of that shape."
            )
        found = rows_of(name, {})
        inputs[name] = found.rows
        notes += found.notes
        for head, doubt in found.doubts.items():
            doubts[head] = max(doubts.get(head, doubt), doubt, key=get_args(Doubt).index)
        if sources:
            inputs[numbers] = (
                load_numbers(Path(sources[0]), dialect) if is_file else flattened(found.numbers)
            )
    if args.sources is not None:
        inputs["sources"] = _sources(args.sources)
    if args.group:
        inputs["groups"] = _groups(args.group, args.data, inputs["X"])
    if args.hierarchy:
        inputs["hierarchy"], more = load_hierarchy(args.hierarchy, dialect)
        notes += more
    if args.values:
        inputs["values"], more = load_values(
            args.values, inputs["X"], origin.schema, args.key, dialect
        )
        notes += more
    paths = zip(ROLES, (args.model, args.data, args.background, args.values), strict=True)
    files = {role: (path, _sha256(path)) for role, path in paths if path}
    lacks_marker = args.missing is None and library.may_have_lost_missing(model, args.model)
    notes = list(dict.fromkeys(notes))
    return Inputs(inputs, origin, notes, doubts, lacks_marker, retyped, marked, features, files)


def _stated_dtypes(args: argparse.Namespace) -> tuple[dict[str, str], str | None]:
    """Parse --dtype and --text: the types of named columns, and of all others with decimals."""
    stated, floats = dict.fromkeys(args.text, "text"), None
    for text in args.dtype:
        name, _, dtype = text.rpartition("=")
        if dtype not in (choices := _DTYPES if name else _FLOATS):
            raise unknown("--dtype" if name else "--dtype for all columns", dtype, choices)
        if name:
            stated[name] = dtype
        else:
            floats = dtype
    return stated, floats


def _sources(text: str) -> dict[str | int, Any]:
    """Parse --sources. JSON's keys are always text, so a key of digits means a position."""
    try:
        stated = json.loads(text).items()
    except (ValueError, AttributeError):
        example = json.dumps({"ratio": ["debt", "income"]})
        raise UsageError(f"--sources takes JSON, as in '{example}'. Got {text!r}.") from None
    return {int(name) if name.isdecimal() else name: columns for name, columns in stated}


def _groups(given: Sequence[str], path: Path, X: Any) -> dict[str, list[Any]]:
    """Parse --group. Its columns are a line of CSV, and are positions if X has no header."""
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


def with_files(audit: Audit, files: Mapping[str, tuple[Path, str | None]]) -> Audit:
    """Name the files in the report, with the hashes that `sha256sum` gives for them."""

    def named(given: Input) -> Input:
        if given.role not in files:
            return given
        path, digest = files[given.role]
        given = replace(given, name=f"{path} ({given.name})")
        return replace(given, sha256=digest, hashed="the file") if digest else given

    assert audit.review is not None
    inputs = tuple(map(named, audit.review.inputs))
    return replace(audit, review=replace(audit.review, inputs=inputs))


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
