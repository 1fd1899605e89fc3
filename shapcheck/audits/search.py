"""Looks for wrong answers on generated rows, one hazard at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapcheck.audits.auditor import Auditor
from shapcheck.audits.hazards import HAZARDS
from shapcheck.audits.probes import Probes
from shapcheck.audits.results import Aspect, Outcome
from shapcheck.audits.runners import work
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.engine.causes import Setting
from shapcheck.tables.cells import Cells, built

CONTROL = Setting("ordinary values")
_STOPPED = "No hazard was searched, since that takes right answers on these rows."
# The sites and the mixed rows where a row costs up to `_WORK`. Costlier rows get fewer.
_SITES, _MIXED, _WORK = 96, 24, 20_000
_ORDINARY_ROWS = 8


def prepare(auditor: Auditor) -> Probes | None:
    """The probes for the user's model, if it has splits. The auditor gets some ordinary rows."""
    if auditor.columns is None:
        return None
    effort, sample = min(1.0, _WORK / work(auditor.case)), auditor.sample
    counts = int(_SITES * effort) + 1, int(_MIXED * effort)
    probes = Probes.of(sample.model.read(), sample.X, auditor.columns, *counts, auditor.seed)
    if not probes.sites:
        return None
    auditor.ordinary = sample.with_other_rows(built(probes.anchors[:_ORDINARY_ROWS], sample.X))
    return probes


def search(auditor: Auditor, probes: Probes, own: Outcome) -> Iterator[Outcome]:
    """Ordinary rows come first, so that a general fault is not blamed on a hazard."""
    # A base that is wrong on the user's rows would be wrong for every hazard, and hide it.
    has_wrong_base = any(each.aspect == "base" and each.wrong == own.rows for each in own.tallies)
    aspects: Sequence[Aspect] = ["values"] if has_wrong_base else ["values", "base", "sum"]
    control = _outcome(auditor, CONTROL, probes.anchors, aspects)
    sound = np.delete(np.arange(len(probes.anchors)), control.wrong_rows)
    if not control.rows or len(sound) <= len(probes.anchors) / 2:
        yield replace(control, reason=f"{control.reason} {_STOPPED}".strip())
        return
    yield control
    probes = replace(
        probes, sites=[probes.sites[at] for at in sound], anchors=probes.anchors[sound]
    )
    origin = probes.model.origin
    for hazard in HAZARDS:
        auditor.advance(0.2 / len(HAZARDS))
        if auditor.runner.has_hung or (origin and hazard.trait in origin.refuses):
            continue
        if not len(cells := probes.rows(hazard)):
            continue
        if hazard.trait in auditor.runner.explainer.unsupported:
            yield Outcome(hazard.name, "skipped", "The explainer does not claim them.")
        else:
            yield _outcome(auditor, Setting(hazard.name, hazard.name), cells, aspects)


def _outcome(
    auditor: Auditor, setting: Setting, cells: Cells, aspects: Sequence[Aspect]
) -> Outcome:
    trial = auditor.trial(auditor.case.with_other_rows(built(cells, auditor.case.X)))
    try:
        found = auditor.outcome(setting, [trial], aspects)
    except OracleError as error:
        return Outcome(setting.name, "unjudged", str(error))
    except UsageError as error:
        return Outcome(setting.name, "skipped", f"The model does not take these rows. {error}")
    return found if found.rows or found.fault else replace(found, status="skipped")
