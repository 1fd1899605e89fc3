"""A check, and the decorator that makes one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shapcheck.checks.regression import Regression
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import Verdict
from shapcheck.contract.attribution import Part

Samplers = Literal["on average", "each run", "only", "never"]


@dataclass(frozen=True)
class Check:
    """One property. See `declare` for the fields."""

    name: str
    summary: str
    judge: Callable[[Trial], Verdict]
    group: str
    part: Part | None
    samplers: Samplers
    regression: Regression | None

    def suits(self, *, sampling: bool) -> bool:
        return self.samplers != ("never" if sampling else "only")


def declare(
    group: str = "core",
    *,
    part: Part | None = None,
    samplers: Samplers = "on average",
    regression: Regression | None = None,
) -> Callable[[Callable[[Trial], Verdict]], Check]:
    """Make a check of a function. Its name and the first line of its docstring describe it.

    Args:
        group: It runs in the scenarios that list this group. All of them list "core".
        part: The output for which a failure is diagnosed. It must be "interactions" if the check
            asks for them, since that call has its own cost.
        samplers: Whether a sampler must meet it on average over seeds or in each run, or whether
            it is only or never for samplers.
        regression: The check as code for a standalone regression test. Without it, that test
            compares the output with the exact values.
    """

    def make(judge: Callable[[Trial], Verdict]) -> Check:
        summary = (judge.__doc__ or "").strip().partition("\n")[0]
        name = judge.__name__.replace("_", "-")
        return Check(name, summary, judge, group, part, samplers, regression)

    return make
