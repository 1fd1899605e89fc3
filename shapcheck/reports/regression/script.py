"""The part of a regression test that states what failed, and the numbers that it needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shapcheck.checks import Trial
from shapcheck.checks.statistics import ACCUSE_T, BRIEF, RARE, SEEDS, reseeded
from shapcheck.checks.trial import FIRST_BUDGET
from shapcheck.contract.arrays import Floats
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.results import Failure
from shapcheck.reports.regression import properties
from shapcheck.reports.regression.properties import PAIRS, STATEMENTS, Pair
from shapcheck.reports.regression.text import array, indented, nested
from shapcheck.runners.host import Host

_STAND_IN = "# The check is another package's. A comparison with the truth stands in for it.\n"


@dataclass(frozen=True)
class Script:
    explainer: Explainer
    check: str
    failure: Failure

    def body(self) -> str:
        """The statements of the test."""
        if self.check == "inputs-unchanged" and "model" in self.failure.fault.inputs:
            return self._with_options(properties.UNCHANGED_MODEL)
        if self.check == "history":
            return self._with_options(properties.history(self.failure.fault))
        if self.check in STATEMENTS:
            return self._with_options(STATEMENTS[self.check])
        if self.check in PAIRS:
            return self._comparison(PAIRS[self.check])
        exact = properties.VALUES if self.failure.truth.interactions is None else properties.MATRIX
        pair = properties.EFFICIENCY if self.explainer.index == "owen" else exact
        return _STAND_IN + self._comparison(pair)

    def constants(self) -> dict[str, Callable[[], str]]:
        """How to write each constant that the body may name."""
        truth, seed = self.failure.truth, self.failure.seed
        base, matrix = np.asarray(truth.base), np.asarray(truth.interactions)
        return {
            "VALUES": lambda: array(truth.values),
            "BASE": lambda: array(base),
            "INTERACTIONS": lambda: array(matrix),
            "PREDICTIONS": lambda: array(self._predictions()),
            "BOUND": lambda: f"{array(self.failure.bound)}  # The rounding allowed, by row.",
            "TWIN": lambda: (
                f"{self._twin()}  # It is interchangeable with the feature that failed."
            ),
            "SEEDS": lambda: nested(self._seeds(seed, SEEDS, self._budget or BRIEF[-1][1])),
            "SEEDS_BY_BUDGET": self._seeds_by_budget,
        }

    def _comparison(self, pair: Pair) -> str:
        wanted = "interactions=True, " * pair.interactions
        call = f"result = explain(make_model(), *rows(), {wanted}**options)"
        steps = "\n".join(filter(None, [call, pair.before, f"actual = {pair.actual}"]))
        steps += f"\nexpected = {pair.expected}" * (pair.expected != "expected")
        mismatch = self.failure.fault.mismatch if self.check in PAIRS else None
        at, bound = "", "BOUND" if pair.terms == 1 else f"{pair.terms} * BOUND"
        if mismatch and (pair.terms is None or self.explainer.sampling):
            at, bound = str(list(mismatch.where)), repr(mismatch.bound)
        if self.explainer.sampling:
            compare = f"{steps}\nreturn np.array([actual{at}, expected{at}])"
            return f"def compare(**options):\n{indented(compare)}\n\n{self._runs(bound)}"
        if pair.terms is None and not mismatch:
            return self._with_options(f"{steps}\nassert_finite([actual, expected])")
        return self._with_options(f"{steps}\nassert_within(actual{at}, expected{at}, {bound})")

    def _runs(self, bound: str) -> str:
        """A sampler is run with the seeds at which it failed."""
        budget = self._budget or BRIEF[-1][1]
        if self.check not in PAIRS:
            bound = f"BOUND.max() + {RARE} / {budget} * np.abs(runs).max()"
        elif not self._budget:
            # It was a single run that went wrong.
            return (
                "for budget, seeds in SEEDS_BY_BUDGET.items():\n"
                "    assert_finite(compare(seed=seed, budget=budget) for seed in seeds)"
            )
        return (
            f"runs = [compare(seed=seed, budget={budget}) for seed in SEEDS]\n"
            f"assert_mean_within(runs, {bound}, standard_errors={ACCUSE_T})"
        )

    def _with_options(self, statements: str) -> str:
        if not self.explainer.sampling:
            return statements.replace(", **options", "")
        options = {"seed": self.failure.seed, "budget": FIRST_BUDGET}
        if self.check == "repeatable":
            return f"for options in {options, options | {'seed': 0}}:\n{indented(statements)}"
        return f"options = {options}\n{statements}"

    @property
    def _budget(self) -> int | None:
        """That at which a sampler's mean was wrong."""
        found = re.search(r"seeds at a budget of (\d+)", self.failure.fault.message)
        return int(found[1]) if found else None

    def _seeds(self, seed: int, count: int, budget: int) -> list[int]:
        trial = Trial(self.explainer, self.failure.case, Host(self.explainer), seed)
        return [each.seed for each in reseeded(trial, count, budget)]

    def _seeds_by_budget(self) -> str:
        seed, stages = self.failure.seed, BRIEF
        if self.check == "convergence":
            seed, stages = seed + 1, ((SEEDS, 256), (SEEDS, 4096))
        lines = (f"    {b}: {nested(self._seeds(seed, n, b), '    ')},\n" for n, b in stages)
        return f"{{\n{''.join(lines)}}}"

    def _predictions(self) -> Floats:
        mismatch, truth = self.failure.fault.mismatch, self.failure.truth
        if mismatch and self.check in PAIRS:
            return mismatch.expected
        return np.asarray(truth.values.sum(axis=1) + np.asarray(truth.base))

    def _twin(self) -> int:
        """The earlier feature with the same true value, whose value the check expected."""
        mismatch, true = self.failure.fault.mismatch, self.failure.truth.values
        if mismatch is None:
            return 0
        row, feature, *output = where = mismatch.where
        earlier: tuple[int | slice, ...] = (row, slice(feature), *output)
        gaps = np.abs(mismatch.actual[earlier] - mismatch.expected[where])
        apart = np.nan_to_num(gaps)
        return int((apart + np.abs(true[earlier] - true[where])).argmin())
