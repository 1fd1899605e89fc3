"""Measures a sampler's error against the number of model evaluations that it spends."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shapcheck.cases import Analytic, Case
from shapcheck.checks import Trial
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.codec import Format, stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.runners.host import Host
from shapcheck.runners.targets import Target
from shapcheck.scenarios import Scope
from shapcheck.scenarios.estimates import benchmark_case

_RESAMPLES = 2000


@stored_as("Point")
@dataclass(frozen=True)
class Point:
    """One estimator on one game at one budget, over all the seeds.

    Attributes:
        evaluations: The mean number of rows that it passed to the model.
        error: The mean over seeds of ‖estimate − truth‖ / ‖truth‖.
        low: With `high`, a 95% bootstrap interval for that mean.
    """

    estimator: str
    game: str
    features: int
    budget: int
    evaluations: float
    error: float
    low: float
    high: float


@stored_as("Curves")
@dataclass(frozen=True, eq=False)
class Curves:
    """The errors of estimators, as the JSON report of `accuracy` holds them.

    Attributes:
        seed: The seed from which the seeds of the runs are derived.
        seeds: How many runs are averaged for one point.
        versions: The versions of Python and of the installed libraries.
        notes: Which points are missing, and why.
        points: One point for each estimator, game, number of features and budget.
    """

    seed: int
    seeds: int
    versions: Mapping[str, str]
    notes: tuple[str, ...]
    points: tuple[Point, ...]


CURVES_FORMAT = Format("accuracy", Curves, depth=2)


@dataclass(frozen=True, eq=False)
class _Counted(Analytic):
    """An oracle whose callable notes the number of rows in each call."""

    counts: list[int] = field(default_factory=list)

    def build(self, model_class: str) -> Any:
        model = super().build(model_class)

        def counted(X: Any) -> Any:
            outputs = model(X)
            self.counts.append(len(outputs))
            return outputs

        return counted


def check_estimator(target: Target) -> None:
    """Raise UsageError unless the explainer is a sampler whose evaluations can be counted."""
    explainer = target.explainer
    if not explainer.sampling:
        raise UsageError(
            f"{target.label} is not declared with sampling=True, so it has no budget to vary."
        )
    if kinds.CALLABLE not in explainer.classes or explainer.game != "interventional":
        raise UsageError(
            f"{target.label} must take callables in the interventional game, since its model "
            "evaluations are counted."
        )


def curve(
    target: Target, game: str, width: int, budgets: Sequence[int], seeds: Sequence[int]
) -> Iterator[Point | str]:
    """Yield a point for each budget, or a sentence that says why it has none."""
    plain = benchmark_case(game, width)
    assert isinstance(plain.model, Analytic)
    model, where = _Counted(plain.model.oracle), f"{target.label} on {game}, {width} features"
    case: Case = replace(plain, model=model)
    if excess := Scope.of(target.explainer, kinds.CALLABLE).excess(case):
        yield from [f"{where}: it {excess}."] * len(budgets)
        return
    trial = Trial(target.explainer, case, Host(target.explainer))
    for budget in budgets:
        errors, counts = [], []
        for seed in seeds:
            model.counts.clear()
            outcome = trial.with_seed(seed, budget).reply(again=True).outcome
            if problem := _problem(outcome, sum(model.counts)):
                yield f"{where}, budget {budget}: {problem}"
                break
            assert isinstance(outcome, Attribution)
            true = trial.truth.values
            errors.append(np.linalg.norm(outcome.values - true) / np.linalg.norm(true))
            counts.append(sum(model.counts))
        else:
            spent = float(np.mean(counts))
            yield Point(target.label, game, width, budget, spent, *_mean(np.array(errors)))


def seeds_from(seed: int, count: int) -> list[int]:
    """Seeds that lie far apart, since samplers often use `seed + 1` themselves."""
    return random.Random(seed).sample(range(2**31), count)


def _problem(outcome: Any, evaluations: int) -> str | None:
    if isinstance(outcome, str):
        return f'it refused: "{outcome}"'
    if not isinstance(outcome, Attribution):
        return str(outcome.message)
    if not np.isfinite(outcome.values).all():
        return "its values are not finite."
    return (
        None
        if evaluations
        else "it never called the model in this process, so its evaluations cannot be counted."
    )


def _mean(errors: Floats) -> tuple[float, float, float]:
    """The mean, and the ends of its interval."""
    means = np.random.default_rng(0).choice(errors, (_RESAMPLES, len(errors))).mean(axis=1)
    low, high = np.quantile(means, (0.025, 0.975))
    return float(errors.mean()), float(low), float(high)
