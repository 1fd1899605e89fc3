"""Compares the accuracy of estimators."""

from collections.abc import Iterable
from itertools import product
from numbers import Integral
from typing import Any

from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.curves import Curves, Point, check_estimator, curve, seeds_from
from shapcheck.reports.accuracy import AccuracyReport
from shapcheck.reports.run import installed_versions
from shapcheck.runners.targets import Target, resolve, target_of
from shapcheck.scenarios.benchmark_games import GAMES
from shapcheck.trees.shapley import Progress

_MAX_FEATURES, _MAX_SEEDS = 1000, 10_000


def accuracy(
    estimators: Explainer | str | Iterable[Explainer | str],
    *,
    budgets: int | Iterable[int] = (4, 16, 64),
    features: int | Iterable[int] = (10, 50, 200),
    games: str | Iterable[str] = tuple(GAMES),
    seeds: int = 8,
    seed: int = 0,
    progress: Progress | None = None,
) -> AccuracyReport:
    """Measure each estimator's error against the model evaluations that it spends.

    The games have closed forms, and nothing depends on time, so a seed gives the same numbers on
    any machine load. The estimators run in this process.

    Args:
        estimators: Explainers that are declared with `sampling=True`, or their names.
        budgets: The values of their `budget` argument, in evaluations for each feature.
        features: The widths of the games, from 3 to 1,000.
        games: "triples" has products of up to three features, and "rules" ANDs of up to six.
        seeds: How many runs make one point.
        seed: The runs' own seeds derive from it.
        progress: Called with the points done and their total.

    Returns:
        A report with `table`, `plot()` and `save(path)`. A point that could not be measured, as
        after an exception, is left out and listed.

    Raises:
        UsageError: for an explainer that is no estimator, or if no point could be measured.
    """
    targets, steps = _targets(estimators), _whole("budgets", budgets, 1)
    widths = _whole("features", features, 3, _MAX_FEATURES)
    names = list(dict.fromkeys([games] if isinstance(games, str) else games))
    for name in set(names) - GAMES.keys():
        raise unknown("game", name, GAMES)
    (count,), (first,) = _whole("seeds", [seeds], 2, _MAX_SEEDS), _whole("seed", [seed], 0)
    plan, found = list(product(names, widths, targets)), []
    for game, width, target in plan:
        for each in curve(target, game, width, steps, seeds_from(first, count)):
            found.append(each)
            if progress is not None:
                progress(len(found), len(plan) * len(steps))
    points = tuple(each for each in found if isinstance(each, Point))
    notes = tuple(dict.fromkeys(each for each in found if isinstance(each, str)))
    if not points:
        raise UsageError(f"Nothing was measured. {notes[0] if notes else 'Name an estimator.'}")
    return AccuracyReport(Curves(first, count, installed_versions(), notes, points))


def _targets(estimators: Any) -> list[Target]:
    is_one = isinstance(estimators, str) or not isinstance(estimators, Iterable)
    targets: dict[str, Target] = {}
    for given in [estimators] if is_one else estimators:
        found = resolve(given) if isinstance(given, str) else [target_of(given)]
        # Of the names that a pattern matches, only the estimators are meant.
        for target in [each for each in found if each.explainer.sampling] or found:
            check_estimator(target)
            if targets.setdefault(target.label, target).explainer is not target.explainer:
                raise UsageError(f"Two estimators are named {target.label}. Give one a `name`.")
    return list(targets.values())


def _whole(name: str, given: Any, least: int, most: int = 2**31) -> list[int]:
    numbers = list(given) if isinstance(given, Iterable) else [given]
    if not numbers or not all(isinstance(n, Integral) and least <= int(n) <= most for n in numbers):
        raise UsageError(f"{name} takes whole numbers from {least} to {most:,}, not {given!r}.")
    return sorted(set(map(int, numbers)))
