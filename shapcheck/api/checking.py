"""The Python functions that test explainers on generated models: `check`, `replay` and `accuracy`.

Each one validates its arguments, hands the work to the engine, and returns a report. A wrong
explainer raises nothing here. `auditing` has the function for a user's own model.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

from shapcheck import adapters
from shapcheck.api.suite_run import Outputs, SuiteRun
from shapcheck.contract import extensions, kinds
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.config import CASES_DIR, RunConfig, chosen_seed
from shapcheck.engine.curves import Curves, Point, check_estimator, curve, seeds_from
from shapcheck.engine.plan import Catalogue, Item, Unit, extension_names
from shapcheck.engine.saved import CASE_FORMAT, SavedCase
from shapcheck.reports.accuracy import AccuracyReport
from shapcheck.reports.report import CheckReport
from shapcheck.reports.run import installed_versions
from shapcheck.runners.command import Command
from shapcheck.runners.targets import Target, resolve, target_of
from shapcheck.scenarios import ORDINARY, Scope
from shapcheck.scenarios.estimates import GAMES
from shapcheck.trees.shapley import Progress

_MAX_FEATURES, _MAX_SEEDS = 1000, 10_000


def check(
    explainer: Explainer | str,
    *,
    seed: int | None = None,
    profile: str = "default",
    search_time: float = RunConfig.search_time,
    select: str | Iterable[str] = (),
    deselect: str | Iterable[str] = (),
    include: str | Iterable[str] = (),
    isolate: bool = False,
    cases_dir: str | os.PathLike[str] | None = CASES_DIR,
) -> CheckReport:
    """Test an explainer on generated models, with the items that `pytest --shapcheck` runs.

    A wrong explainer raises no exception. Its failures are in the report.

    Args:
        explainer: A function that is declared with `shapcheck.explainer`, a built-in name such as
            "shap.tree", or a name such as "package.module:function".
        seed: The seed of the random cases. The default is 0, or random in the thorough profile.
        profile: "quick", "default" or "thorough".
        search_time: How many seconds the thorough profile spends searching for large errors.
        select: Patterns for the model kinds, scenarios and checks to run, such as "nan-*".
        deselect: Patterns for the model kinds, scenarios and checks to leave out.
        include: The names of other packages' oracles, scenarios, hazards and checks to add.
        isolate: Whether to call the explainer in a worker, so that a crash or a hang is a failure.
        cases_dir: The folder in which failing cases are saved, to be tried first in later runs.
            With None, no case is saved or read.

    Returns:
        A report that is true if it passed. Print it, or read `findings` (the failures, grouped by
        cause) and `results` (one for each item). `save(path)` writes JSON, Markdown or HTML.

    Raises:
        UsageError: for an unknown name or option, or if no item is selected.

    Example:
        report = shapcheck.check("shap.linear", profile="quick")
        assert report, report
    """
    target = target_of(explainer)
    if isolate and target.locator is None and not isinstance(target.explainer.function, Command):
        raise UsageError(
            f"With isolate=True, a worker process must import {target.label}. Define it at the "
            "top level of a module, or pass isolate=False."
        )
    config = RunConfig(
        seed=chosen_seed(seed, profile),
        profile=profile,
        search_time=search_time,
        select=_names(select),
        deselect=_names(deselect),
        include=_names(include),
        isolate=isolate,
        cases_dir=None if cases_dir is None else Path(cases_dir),
    )
    return run_targets([target], config, Outputs())


def run_targets(
    targets: Sequence[Target],
    config: RunConfig,
    outputs: Outputs,
    track: Callable[[list[Item]], Iterable[Item]] = iter,
) -> CheckReport:
    """Run the suite for these explainers. `track` wraps the items, as a progress bar does."""
    results = []
    with closing(SuiteRun(config, outputs)) as suite:
        every = {way.label: way for target in targets for way in target.with_ways()}
        items = [item for target in every.values() for item in suite.add(target)]
        if not items:
            patterns = [*config.select, *(f"not {each}" for each in config.deselect)]
            raise UsageError(f"No item matches {', '.join(patterns)} for these explainers.")
        optional = suite.optional(items)
        for item in track(items):
            result = suite.run(item)
            if not (item in optional and suite.leave_out(item, result)):
                results.append(result)
    return suite.conclude(results)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def replay(
    path: str | os.PathLike[str],
    explainer: Explainer | str | None = None,
    *,
    isolate: bool = False,
    timeout: float = RunConfig.timeout,
    memory: float = RunConfig.memory,
) -> CheckReport:
    """Run an explainer again on one saved failing case.

    Args:
        path: The case's JSON file, which a failure names. By default it is under .shapcheck/cases.
        explainer: A declared explainer or its name. The default is the one that the file names,
            if that is built in or imported already. A case file never causes an import, and
            never starts a command.
        isolate: Whether to call the explainer in a worker, so that a crash or a hang is a failure.
        timeout: In a worker, the seconds that one call may take.
        memory: The megabytes that a worker may use.

    Returns:
        A report of that one item, as from `check`. It is true if the case now passes.

    Raises:
        UsageError: for a damaged file, or a case that the explainer does not claim.
    """
    guard = nullcontext if explainer else extensions.barred
    try:
        with guard():
            saved = CASE_FORMAT.load(path)
            names = {saved.scenario, saved.check}
            extensions.check_allowed(names)
    except extensions.BarredImport as name:
        raise UsageError(
            f"{path} needs the extension {name}, and a case file may import only what is built "
            "in. If you trust the file, name the explainer: --explainer NAME"
        ) from None
    target, case = target_of(explainer or _named_in(path, saved)), saved.case
    catalogue = Catalogue.including(name for name in extension_names() if name in names)
    if saved.check not in catalogue.checks:
        raise UsageError(f"{path} is for the check {saved.check!r}, which is not installed.")
    # The scenario that found the case may have been renamed or removed since.
    scenario = catalogue.scenarios.get(saved.scenario, ORDINARY)
    scope = Scope.of(target.explainer, case.model_class)
    alone = replace(scenario, name=saved.scenario, edges=(), ladder=None, search=0)
    item = Item(
        Unit(target, kinds.kind_of(case.model_class), alone, (scope,)),
        catalogue.checks[saved.check],
    )
    config = RunConfig(isolate=isolate, timeout=timeout, memory=memory, cases_dir=None)
    with closing(SuiteRun(config)) as suite:
        trial = suite.session.sweep(item.unit).stored(case, saved.seed)
        if trial is None or case.model_class not in target.explainer.classes:
            raise UsageError(
                f"The declaration of {target.label} does not cover this case, whose model is a "
                f"{case.model_class}. Compare its game, models and limits with the case."
            )
        with guard():
            result = suite.run(item, only=[trial])
    return suite.conclude([result])


def _named_in(path: object, saved: SavedCase) -> str:
    """Return the name of the file's explainer, if using it imports and starts nothing new."""
    name = saved.explainer
    if not (name and name.isprintable()):
        raise UsageError(
            f"{path} names no explainer. Give one: --explainer package.module:function"
        )
    module, _, attribute = name.partition(":")
    imported = getattr(sys.modules.get(module), "__dict__", {}).get(attribute.partition("+")[0])
    if isinstance(imported, Explainer) and any(
        isinstance(each.function, Command) for each in (imported, *imported.ways.values())
    ):
        raise UsageError(
            f"{path} names a command, and a case file never starts one. If you trust it, pass the "
            f"explainer to replay, or add: --explainer {shlex.quote(name)}"
        )
    if name in adapters.LABELS or (isinstance(imported, Explainer) and not module.endswith(".py")):
        return name
    raise UsageError(
        f"{path} names an explainer that is not built in, and importing it can run any code. "
        f"If you trust it, add: --explainer {shlex.quote(name)}"
    )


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

    The true values come from closed forms. Work is counted and never timed, so a seed always gives
    the same numbers. The estimators run in this process.

    Args:
        estimators: Explainers that are declared with `sampling=True`, or their names.
        budgets: The values of their `budget` argument, in evaluations for each feature.
        features: The numbers of features to try, from 3 to 1,000.
        games: "triples" has products of up to three features, and "rules" ANDs of up to six.
        seeds: How many runs are averaged for one point.
        seed: The seed from which the seeds of those runs are derived.
        progress: Called with the number of points done and the total.

    Returns:
        A report with `table`, `plot()` and `save(path)`. A point that could not be measured, as
        after an exception, is left out and listed.

    Raises:
        UsageError: for an explainer that is no estimator, or if no point could be measured.
    """
    targets, steps = _estimators(estimators), _integers("budgets", budgets, 1)
    widths = _integers("features", features, 3, _MAX_FEATURES)
    names = list(dict.fromkeys([games] if isinstance(games, str) else games))
    for name in set(names) - GAMES.keys():
        raise unknown("game", name, GAMES)
    (count,), (first,) = _integers("seeds", [seeds], 2, _MAX_SEEDS), _integers("seed", [seed], 0)
    plan, found = list(product(names, widths, targets)), []
    with ExitStack() as processes:
        for target in targets:
            if isinstance(target.explainer.function, Command):
                processes.callback(target.explainer.function.stop)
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


def _estimators(estimators: Any) -> list[Target]:
    """Resolve names and patterns, and refuse an explainer that does not sample."""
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


def _integers(name: str, given: Any, least: int, most: int = 2**31) -> list[int]:
    """Validate an argument that is one integer or several, and return them sorted."""
    numbers = list(given) if isinstance(given, Iterable) else [given]
    if not numbers or not all(isinstance(n, Integral) and least <= int(n) <= most for n in numbers):
        raise UsageError(f"{name} takes whole numbers from {least} to {most:,}, not {given!r}.")
    return sorted(set(map(int, numbers)))
