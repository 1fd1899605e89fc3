"""Runs one saved case again."""

import os
import shlex
import sys
from contextlib import nullcontext
from dataclasses import replace

from shapcheck import adapters
from shapcheck.api.outputs import Finisher, Outputs
from shapcheck.api.roster import Roster
from shapcheck.contract import extensions, kinds
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.plan import Catalogue, Item, Unit, extension_names
from shapcheck.engine.saved import CASE_FORMAT, SavedCase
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
    """Put one saved failing case to an explainer again.

    Args:
        path: The case's JSON file, which a failure names. By default it is under .shapcheck/cases.
        explainer: A declared explainer or its name. The default is the one that the file names,
            if that is built in or imported already. The file can have no other module imported.
        isolate: Whether to call the explainer in a worker, so that a crash or a hang is a failure.
        timeout: In a worker, the seconds that one call may take.
        memory: In a worker, the megabytes that it may hold.

    Returns:
        A report of that one item, as from `check`. It is true if the case now passes.

    Raises:
        UsageError: for a damaged file, or a case that the explainer does not claim.
    """
    try:
        with nullcontext() if explainer else extensions.barred():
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
    return Outputs().conclude(settings, [Finisher(Outputs()).finish(target, result)], Roster())


def _named_in(path: object, saved: SavedCase) -> str:
    """The file's explainer, if it is built in or has been imported already."""
    name = saved.explainer
    if not (name and name.isprintable()):
        raise UsageError(
            f"{path} names no explainer. Give one: --explainer package.module:function"
        )
    module, _, attribute = name.partition(":")
    imported = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    if name in adapters.NAMES or (isinstance(imported, Explainer) and not module.endswith(".py")):
        return name
    raise UsageError(
        f"{path} names an explainer that is not built in, and importing it can run any code. "
        f"If you trust it, add: --explainer {shlex.quote(name)}"
    )
