"""Compares an answer with the truth, row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapcheck.audits.reference import MATERIAL, Reference, Tolerance
from shapcheck.audits.results import Aspect, Outcome, Tally
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault

TOP = 3

_MESSAGES: dict[Aspect, str] = {
    "values": "The values differ from the exact Shapley values.",
    "base": "The base value is wrong.",
    "sum": "The base and the values do not add up to the model's prediction.",
    "interactions": "The interactions differ from the exact ones.",
}
_DOUBT = (
    f"Some values are off by over {MATERIAL:.0%} of the largest one. The model's output is so "
    "large beside its variation that float32 rounding can do that. Compute the values in float64 "
    "and declare that precision, or fit the model to a centred target."
)


@dataclass(frozen=True, eq=False)
class Gap:
    """One aspect of an answer beside the truth. `bound` has one number for each output."""

    aspect: Aspect
    expected: Floats
    actual: Floats
    bound: Floats

    @property
    def error(self) -> Floats:
        """The largest for each row and output. That of a NaN is infinite."""
        error = np.abs(self.actual - self.expected)
        largest = error.max(axis=tuple(range(1, error.ndim - 1)))
        return np.where(np.isnan(largest), np.inf, largest)

    @property
    def wrong(self) -> Bools:
        return np.asarray((self.error > self.bound).any(axis=1))


def gaps(truth: Reference, answer: Attribution, tolerance: Tolerance) -> Iterator[Gap]:
    yield Gap("values", truth.exact.values, answer.values, tolerance.bound)
    if answer.base is not None:
        yield Gap("base", truth.base, answer.base, tolerance.bound)
    with np.errstate(invalid="ignore", over="ignore"):
        total = answer.values.sum(axis=1) + (truth.base if answer.base is None else answer.base)
    yield Gap("sum", truth.prediction, total, 2 * tolerance.bound + tolerance.summing)
    if answer.interactions is not None and truth.exact.interactions is not None:
        yield Gap("interactions", truth.exact.interactions, answer.interactions, tolerance.bound)


@dataclass(frozen=True, eq=False)
class Marks:
    """What is kept of one answer, so that the answer itself need not be.

    Attributes:
        errors: For each wrong row, its largest error, in bounds.
    """

    rows: int
    wrong: Ints
    errors: Floats
    tallies: tuple[Tally, ...]
    reranked: int
    flipped: int

    @classmethod
    def of(
        cls, positions: Ints, truth: Reference, answer: Attribution, tolerance: Tolerance
    ) -> "Marks":
        found = list(gaps(truth, answer, tolerance))
        sizes = np.maximum(np.abs(truth.exact.values).max(axis=(1, 2)), tolerance.material.max())
        wrong = np.any([gap.wrong for gap in found], axis=0)
        errors = np.max([_ratio(gap.error, gap.bound).max(axis=1) for gap in found], axis=0)
        tallies = tuple(_tally(gap, sizes, tolerance) for gap in found)
        changes = _changes(truth.exact.values[wrong], answer.values[wrong], tolerance.bound)
        return cls(len(wrong), positions[wrong], errors[wrong], tallies, *changes)


def _tally(gap: Gap, sizes: Floats, tolerance: Tolerance) -> Tally:
    largest = gap.error.max(axis=1)
    # The base and the sum are as large as the output, so they cannot be finer than its rounding.
    material = (gap.error > tolerance.material).any(axis=1) & (gap.expected.ndim > 2)
    counts = int(gap.wrong.sum()), int((material & ~gap.wrong).sum())
    figures = largest.max(), _ratio(largest, sizes).max(), gap.bound.max()
    return Tally(gap.aspect, *counts, *map(float, figures))


def _ratio(error: Floats, unit: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(error > 0, error / unit, 0)


def _changes(true: Floats, actual: Floats, bound: Floats) -> tuple[int, int]:
    """The rows with other top features, and with an opposite sign. Near ties count as ties."""
    ours, theirs = (np.argsort(-np.abs(a), axis=1, kind="stable")[:, :TOP] for a in (true, actual))
    top = np.take_along_axis(true, ours, axis=1)
    reranked = np.abs(np.abs(top) - np.abs(np.take_along_axis(true, theirs, axis=1))) > 2 * bound
    opposite = np.sign(top) * np.sign(np.take_along_axis(actual, ours, axis=1)) < 0
    flipped = opposite & (np.abs(top) > bound)
    return int(reranked.any(axis=(1, 2)).sum()), int(flipped.any(axis=(1, 2)).sum())


def outcome_of(name: str, marks: Sequence[Marks], fault: Fault | None, reason: str) -> Outcome:
    """`fault` is that of a call that went wrong, and `reason` says what was left unchecked."""
    by_aspect: dict[Aspect, list[Tally]] = {}
    for tally in (tally for each in marks for tally in each.tallies):
        by_aspect.setdefault(tally.aspect, []).append(tally)
    tallies = tuple(map(_merged, by_aspect.values()))
    faults = (Fault("wrong", _MESSAGES[tally.aspect]) for tally in tallies if tally.wrong)
    fault = fault or next(faults, None)
    is_doubtful = fault is None and any(tally.doubtful for tally in tallies)
    return Outcome(
        name,
        "failed" if fault else "passed" if marks and not is_doubtful else "unjudged",
        _DOUBT if is_doubtful else reason,
        rows=sum(each.rows for each in marks),
        wrong_rows=tuple(row for each in marks for row in each.wrong.tolist()),
        tallies=tallies,
        reranked=sum(each.reranked for each in marks),
        flipped=sum(each.flipped for each in marks),
        fault=fault,
    )


def _merged(parts: list[Tally]) -> Tally:
    counts = sum(part.wrong for part in parts), sum(part.doubtful for part in parts)
    figures = np.max([(part.error, part.share, part.bound) for part in parts], axis=0)
    return Tally(parts[0].aspect, *counts, *figures.tolist())


def worst_rows(marks: Sequence[Marks], most: int) -> Ints:
    """The positions of the wrong rows, from the largest error down."""
    order = np.argsort(-np.concatenate([each.errors for each in marks]), kind="stable")
    return np.concatenate([each.wrong for each in marks])[order[:most]]
