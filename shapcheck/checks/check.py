"""How a check is declared, and the helpers for checks that call the explainer more than once.

A check also says how it is written in a regression test, which runs without shapcheck.
`declare` lists the names that this code may use.

A *follow-up* is a further call that a check makes, such as one with a single row. Its output is
held to its own truth too, so that two wrong answers cannot pass by agreeing with each other.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapcheck.checks.tolerance import (
    MATRICES,
    PREDICTIONS,
    VALUES,
    Comparison,
    NotApplicable,
    Verdict,
)
from shapcheck.checks.trial import Trial
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.faults import Fault

# How a check applies to samplers. See `declare`.
Samplers = Literal["on average", "each run", "only", "never"]
# The name of a fault in which a follow-up call differs from its own truth.
FURTHER = "further call"


@dataclass(frozen=True)
class Equality:
    """Two Python expressions that must be equal in a regression test, given its `result`.

    Attributes:
        actual, expected: The two expressions.
        terms: By how many times the rounding bound they may differ. With None, only the entry that
            failed is compared, within the bound that it had.
        before: The statements that the expressions need.
    """

    actual: str
    expected: str
    terms: int | None = 1
    before: str = ""


# A check's code in a regression test: an equality, a string of statements, or a function that
# chooses between them, given the fault and the true answer.
Regression = Equality | str | Callable[[Fault, Attribution], Equality | str]

EXACT_VALUES = Equality("result.values", "VALUES")
EXACT_MATRIX = Equality("result.interactions", "INTERACTIONS", terms=2)
EFFICIENCY = Equality("total(result.values, 1) + base_of(result, BASE)", "PREDICTIONS", terms=2)


@dataclass(frozen=True)
class Check:
    """One property of a right explainer. See `declare` for the fields."""

    name: str
    summary: str
    judge: Callable[[Trial], Verdict]
    group: str
    part: Part | None
    samplers: Samplers
    regression: Regression | None

    def suits(self, *, sampling: bool) -> bool:
        """Return whether the check applies to a sampler, or to an exact explainer."""
        return self.samplers != ("never" if sampling else "only")


def declare(
    group: str = "core",
    *,
    part: Part | None = None,
    samplers: Samplers = "on average",
    regression: Regression | None = None,
) -> Callable[[Callable[[Trial], Verdict]], Check]:
    """Turn a function into a check, named after it and described by its docstring's first line.

    The function gets a `Trial`. It returns `trial.compare(...)`, a `Fault` or None, or it raises
    `NotApplicable`.

    The code of `regression` is a string of statements, or an `Equality` of two expressions over the
    explainer's `result`, such as `Equality("result.base", "BASE")`. It may also be a function of
    the fault and the true answer that returns either.

    Name in that code:
        `explain(make_model(), *rows(), **options)`: One call, which gives `values`, `base` and
            `interactions`. `options` has a sampler's seed and budget.
        `np`, `X`, `BACKGROUND`: NumPy, and the case's rows as arrays.
        `VALUES`, `BASE`, `INTERACTIONS`, `PREDICTIONS`: The exact answer.
        `BOUND`: The rounding error that is allowed for each row.
        `assert_within`, `assert_finite`: These and the other functions of
            `reports.regression.harness`.

    Args:
        group: The check runs in the scenarios that list this group. All scenarios list "core".
        part: The output in which the cause of a failure is looked for. It must be "interactions"
            if the check asks for interactions, because that call has its own cost.
        samplers: Whether a sampler must meet the check "on average" over seeds or in "each run",
            or whether the check is "only" or "never" for samplers.
        regression: The check as code for a standalone regression test. Without it, that test
            compares the output with the exact values.
    """

    def make(judge: Callable[[Trial], Verdict]) -> Check:
        summary = (judge.__doc__ or "").strip().partition("\n")[0]
        name = judge.__name__.replace("_", "-")
        return Check(name, summary, judge, group, part, samplers, regression)

    return make


AXES: dict[Part, tuple[str, ...]] = {
    "values": VALUES,
    "base": PREDICTIONS,
    "interactions": MATRICES,
}
_WRONG: dict[Part, str] = {
    "values": "wrong values",
    "base": "a wrong base value",
    "interactions": "wrong interactions",
}


def wrong_output(trial: Trial, other: Trial, answer: Attribution, call: str) -> Fault | None:
    """Return the fault in a follow-up's answer, if the same part is right in the first trial.

    If that part is wrong in the first trial too, the check of that part reports it. A single run
    of a sampler is not judged.

    Args:
        other: The follow-up, which gave `answer`.
        call: The words for the follow-up call, with which the message begins.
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
    """Return a fault if two answers to the same call differ by more than rounding."""
    for part, axes in AXES.items():
        old, new = getattr(first, part), getattr(second, part)
        if old is None or new is None or np.array_equal(old, new, equal_nan=True):
            continue
        if fault := trial.compare(message, old, new, axes, terms=2).fault():
            return fault
    return None


def part_of(fault: Fault) -> Part:
    """Return the output in which a fault's numbers differ."""
    assert fault.mismatch is not None
    axes = tuple(axis for axis in fault.mismatch.axes if axis != "output")
    return next(part for part in AXES if AXES[part] == axes)


def assertion(fault: Fault, result: str) -> str:
    """Write the statement for a regression test that checks the faulty entry of `result`."""
    found = fault.mismatch
    assert found is not None
    entry, expected = f"{result}.{part_of(fault)}{list(found.where)}", found.expected[found.where]
    return f"assert_within({entry}, {float(expected)!r}, {found.bound!r})"


def _comparisons(trial: Trial, answer: Attribution, call: str) -> Iterator[tuple[Part, Comparison]]:
    """Compare each part of an answer with the truth, where the truth applies to it."""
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
