"""Holds the output of a check's further calls to the truth."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import MATRICES, PREDICTIONS, VALUES, Comparison, NotApplicable
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.faults import Fault

AXES: dict[Part, tuple[str, ...]] = {
    "values": VALUES,
    "base": PREDICTIONS,
    "interactions": MATRICES,
}
# The name of a fault in which a further call differs from its own truth.
FURTHER = "further call"
_WRONG: dict[Part, str] = {
    "values": "wrong values",
    "base": "a wrong base value",
    "interactions": "wrong interactions",
}


def wrong_output(trial: Trial, other: Trial, answer: Attribution, call: str) -> Fault | None:
    """How an answer for the other trial is wrong, in a part that is right for the first trial.

    A part that is wrong for the first trial too is for the checks of that part to report. One run
    of a sampler is not judged.

    Args:
        call: The words for the other call, with which the message begins.
    """
    if trial.explainer.sampling:
        return None
    for part, compared in _comparisons(other, answer, call):
        if fault := compared.fault():
            first = trial.reply(interactions=answer.interactions is not None).outcome
            own = dict(_comparisons(trial, first, "")) if isinstance(first, Attribution) else {}
            if part in own and not own[part].wrong.any():
                return Fault("wrong", fault.message, mismatch=fault.mismatch, name=FURTHER)
    return None


def difference(trial: Trial, first: Attribution, second: Attribution, message: str) -> Fault | None:
    """How two answers to the same call differ beyond rounding."""
    for part, axes in AXES.items():
        old, new = getattr(first, part), getattr(second, part)
        if old is None or new is None or np.array_equal(old, new, equal_nan=True):
            continue
        if fault := trial.compare(message, old, new, axes, terms=2).fault():
            return fault
    return None


def part_of(fault: Fault) -> Part:
    assert fault.mismatch is not None
    axes = tuple(axis for axis in fault.mismatch.axes if axis != "output")
    return next(part for part in AXES if AXES[part] == axes)


def assertion(fault: Fault, result: str) -> str:
    """For a regression test: the statement that the wrong entry of `result` is right."""
    found = fault.mismatch
    assert found is not None
    entry, expected = f"{result}.{part_of(fault)}{list(found.where)}", found.expected[found.where]
    return f"assert_within({entry}, {float(expected)!r}, {found.bound!r})"


def _comparisons(trial: Trial, answer: Attribution, call: str) -> Iterator[tuple[Part, Comparison]]:
    for part, axes in AXES.items():
        if (actual := getattr(answer, part)) is None:
            continue
        with suppress(NotApplicable):
            if part != "base":
                trial.require_truth()
            is_matrix = part == "interactions"
            true = trial.true_matrix if is_matrix else getattr(trial.truth, part)
            message = f"{call} gave {_WRONG[part]}."
            yield part, trial.compare(message, true, actual, axes, terms=1 + is_matrix)
