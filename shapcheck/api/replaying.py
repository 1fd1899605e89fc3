"""Runs one saved case again."""

import os
from dataclasses import replace

from shapcheck.api.outputs import Finisher, Outputs
from shapcheck.contract import kinds
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.plan import Catalogue, Item, Unit, extension_names
from shapcheck.engine.saved import CASE_FORMAT
from shapcheck.engine.session import Session
from shapcheck.engine.settings import Settings
from shapcheck.reports.report import CheckReport
from shapcheck.runners.targets import target_of
from shapcheck.scenarios import Scope


def replay(
    path: str | os.PathLike[str],
    explainer: Explainer | str | None = None,
    *,
    isolate: bool = False,
    timeout: float = Settings.timeout,
    memory: float = Settings.memory,
) -> CheckReport:
    """Put a saved case to the explainer that it names, or to another one."""
    saved = CASE_FORMAT.load(path)
    chosen = explainer or saved.explainer
    if chosen is None:
        raise UsageError(
            f"{path} names no explainer. Give one: --explainer package.module:function"
        )
    target, case = target_of(chosen), saved.case
    names = {saved.scenario, saved.check}
    catalogue = Catalogue.including(name for name in extension_names() if name in names)
    if saved.check not in catalogue.checks:
        raise UsageError(f"{path} is for the check {saved.check!r}, which is not installed.")
    # A case outlives the scenario that found it.
    scenario = catalogue.scenarios.get(saved.scenario, catalogue.scenarios["ordinary"])
    scope = Scope.of(target.explainer, case.model_class)
    alone = replace(scenario, name=saved.scenario, edges=(), ladder=None, search=0)
    item = Item(
        Unit(target, kinds.KIND_OF[case.model_class], alone, (scope,)),
        catalogue.checks[saved.check],
    )
    settings = Settings(isolate=isolate, timeout=timeout, memory=memory, cases_dir=None)
    with Session(settings) as session:
        trial = session.sweep(item.unit).stored(case, saved.seed)
        if trial is None or case.model_class not in target.explainer.classes:
            raise UsageError(
                f"{target.label} does not claim this case, of a {case.model_class}. "
                "Compare its game, models and limits with the case."
            )
        result = session.run(item, only=[trial])
    return Outputs().conclude(settings, [Finisher(Outputs()).finish(target, result)], (), ())
