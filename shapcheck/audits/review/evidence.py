"""Collects the evidence for a reviewer while the user's rows are judged.

Beside the errors and reason codes, it records how the true values were found, and a SHA-256 of the
model, the rows and any stored values. The hashes tie a report to its inputs without disclosing
them. They are taken of the contents and not of a file, so they also serve objects in memory.
"""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from shapcheck.audits.results import Audit
from shapcheck.audits.review.differences import Batch, ErrorSums, Reasons, by_prediction
from shapcheck.audits.review.records import Input, Method, Review
from shapcheck.audits.stored import Stored
from shapcheck.audits.stored.records import Listing, Ranking
from shapcheck.checks import Comparison, Trial
from shapcheck.contract.arrays import Ints, coarser
from shapcheck.contract.explainer import Precision
from shapcheck.contract.words import counted
from shapcheck.models import Model
from shapcheck.models.steps import parts_of
from shapcheck.patterns.inputs import names_of
from shapcheck.tables.containers import as_table, is_frame, is_sparse
from shapcheck.truth import Truth


class ReviewCollector:
    """Builds an audit's `Review` from its batches. `names` has one name for each value of a row."""

    def __init__(self, X: Any, names: Sequence[str], top: int, by: Ranking) -> None:
        self._X, self.reasons, self._errors = X, Reasons(X, names, top, by), ErrorSums(X, names)
        self._precision: Precision = "float32"
        self._is_partial = False

    def compare_with(self, listing: Listing, *, is_partial: bool) -> None:
        """Take the reason codes from an export's own list. If partial, it has no other values."""
        self.reasons.listing, self._is_partial = listing, is_partial
        self.reasons.top = min(listing.features.shape[1], len(self.reasons.names))

    def add(self, trial: Trial, positions: Ints, compared: Comparison | None) -> None:
        """Add the rows at these positions of X. `compared` is their verdict, if they got one."""
        self._precision = trial.tolerance.precision
        batch = Batch.of(trial, positions, compared)
        self.reasons.add(batch)
        if not self._is_partial:
            self._errors.add(batch)
        elif compared is not None:
            self._errors.add(batch, by_prediction(np.isfinite(compared.bound)))

    def added_to(self, audit: Audit, truth: Truth, stored: Stored | None) -> Audit:
        """Return the audit with its review, and with any notes on how stored values were read."""
        date, reasons = datetime.now(UTC).date().isoformat(), self.reasons.summary()
        inputs = _inputs(truth, self._X, stored)
        review = Review(
            date, inputs, _method(truth, self._precision), reasons, self._errors.summary()
        )
        own, notes = audit.own, (*(stored.notes if stored else ()), *audit.notes)
        if reasons:
            own = replace(own, reranked=reasons.reranked, flipped=reasons.sign)
        return with_keys(replace(audit, own=own, notes=notes, review=review), self._X)


_LISTED_KEYS = 8


def with_keys(audit: Audit, X: Any) -> Audit:
    """Name the wrong rows and the example as their owner does. A key has become the index of X."""
    rows = list(audit.own.wrong_rows[:_LISTED_KEYS])
    if not hasattr(X, "iloc") or (labels := X.index[rows].tolist()) == rows:
        return audit
    own, failure = audit.own, audit.own.failure
    # The rows that were judged may be a pipeline's transformed ones, which have no key.
    if failure and (excerpt := failure.excerpt) and excerpt.position is not None:
        excerpt = replace(excerpt, label=_key_text(X.index[excerpt.position]))
        own = replace(own, failure=replace(failure, excerpt=excerpt))
    name = " and ".join(str(each) for each in X.index.names if each is not None)
    return replace(audit, own=own, wrong_keys=tuple(map(_key_text, labels)), key_name=name)


def _key_text(key: Any) -> str:
    return f"({', '.join(map(str, key))})" if isinstance(key, tuple) else str(key)


def _method(truth: Truth, precision: Precision) -> Method:
    """Record the game's settings, and how its true values were computed."""
    problem, model, X = truth.problem, truth.problem.model, truth.problem.X
    assert model.origin is not None
    columns = names_of(X, None if is_frame(X) else model.schema.names, X.shape[1])
    players = zip(problem.names or (), problem.game.groups or (), strict=False)
    closed: Literal["formula", "trees"] = "formula" if model.trees is None else "trees"
    solver: Literal["formula", "trees", "enumeration"]
    solver = closed if truth.seen is None else "enumeration"
    return Method(
        solver=solver if truth.margin is None else "sampling",
        precision=coarser(precision, model.precision),
        is_weighted=problem.game.weights is not None,
        link=problem.game.link,
        has_offset=problem.offset is not None,
        groups=tuple((name, tuple(columns[j] for j in own)) for name, own in players if own[1:]),
        is_pipeline=model.origin.is_pipeline,
        outputs=model.origin.all_outputs or model.n_outputs,
        output=model.origin.chosen_output,
        index=problem.index.variant,
    )


ROLES = MODEL, ROWS, BACKGROUND, VALUES = "model", "rows", "background", "stored values"
# If only a pipeline's last step was judged, its inputs are listed under these roles.
_INNER = {MODEL: "last step", ROWS: "transformed rows", BACKGROUND: "transformed background"}
_CELLS = 2**20


def _inputs(truth: Truth, X: Any, stored: Stored | None) -> tuple[Input, ...]:
    """Name and hash the model, the rows, the background and any stored values."""
    found = [_model(truth.problem.model, truth), _rows(ROWS, X)]
    found += [_rows(BACKGROUND, rows) for rows in truth.problem.game.backgrounds]
    if stored is not None:
        given, listing = stored.attribution, stored.listing
        lists: tuple[Any, ...] = (listing.features, listing.values, listing.rest) if listing else ()
        every = None if stored.is_partial else given.values, given.base, given.interactions, *lists
        parts = [each for each in every if each is not None]
        digest = _digest(chunk for part in parts for chunk in _numbers(part))
        size = _size(lists[0], "reason") if stored.is_partial else _size(given.values)
        found.append(Input(VALUES, size, digest, "their numbers"))
    return tuple(found)


def with_pipeline(audit: Audit, given: Any, X: Any, background: Any) -> Audit:
    """Add the whole pipeline and its own rows to the inputs of an audit of its last step."""
    steps, last = parts_of(given, "raw")
    if audit.review is None:
        return audit
    tables = {ROWS: X, BACKGROUND: background}
    rows = [_rows(role, as_table(each)) for role, each in tables.items() if each is not None]
    # Stored values are matched with the given rows, so those can be listed already.
    judged = (each for each in audit.review.inputs if each not in rows)
    inner = [replace(each, role=_INNER.get(each.role, each.role)) for each in judged]
    name = type(given).__name__
    name += f"({', '.join(type(each).__name__ for each in (*steps, last))})" if steps else ""
    # A pipeline that cannot be pickled is identified by what it does to the rows.
    chunks = (each.sha256.encode() for each in (*rows, *inner) if each.role != VALUES)
    model = _pickled(given, name) or Input(
        MODEL, name, _digest(chunks), "its last step, and the rows before and after its other steps"
    )
    return replace(audit, review=replace(audit.review, inputs=(model, *rows, *inner)))


def _pickled(source: Any, name: str) -> Input | None:
    """Hash a model's pickle, or return None if it cannot be pickled."""
    try:
        return Input(MODEL, name, _digest([pickle.dumps(source, protocol=5)]), "its pickle")
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        return None


def _model(model: Model, truth: Truth) -> Input:
    """Hash a model by its trees or its pickle.

    A function's pickle is only its name, so a function is hashed by its predictions.
    """
    assert model.origin is not None
    source = model.origin.source
    name = getattr(source, "__qualname__", model.schema.model_class)
    if model.trees is not None and not model.origin.is_pipeline:
        arrays = (getattr(tree, f.name) for tree in model.trees.trees for f in fields(tree))
        parts = [model.trees.base, *arrays]
        chunks = (p.tobytes() if isinstance(p, np.ndarray) else repr(p).encode() for p in parts)
        return Input(MODEL, name, _digest(chunks), "its trees")
    if not hasattr(source, "__qualname__") and (found := _pickled(source, name)):
        return found
    return Input(MODEL, name, _digest(_numbers(truth.prediction)), "its predictions for the rows")


def _rows(role: str, rows: Any) -> Input:
    return Input(role, _size(rows), _digest(_cells(rows)), "their cells")


def _size(rows: Any, unit: str = "column") -> str:
    return f"{counted(rows.shape[0], 'row')} of {counted(rows.shape[1], unit)}"


def _cells(rows: Any) -> Iterator[Any]:
    yield repr(rows.shape).encode()
    if is_sparse(rows):
        for part in (rows.indptr, rows.indices, rows.data):
            yield from _numbers(part)
    elif is_frame(rows):
        for name, column in rows.items():
            yield repr(str(name)).encode()
            yield from _numbers(np.asarray(column))
    else:
        yield from _numbers(rows)


def _numbers(array: Any) -> Iterator[Any]:
    """Yield an array's bytes in chunks, to avoid a large copy. Labels are hashed as text."""
    step = max(1, _CELLS * len(array) // max(1, array.size))
    for start in range(0, len(array), step):
        part = array[start : start + step]
        is_text = part.dtype.kind not in "biuf"
        yield repr(part.tolist()).encode() if is_text else np.ascontiguousarray(part, "<f8").data


def _digest(chunks: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
