"""For a bare tree model, an audit also tries the explainer on rows that it generates.

Each row reaches some of the model's splits, and has one *hazard*, such as a value on a threshold or
a NaN. docs/reference/scenarios.md#generated-rows-of-an-audit lists them. The rows keep your
container, dtypes and categories, and a column of whole numbers or of two decimals stays so. They
are explained with your background. A sampler gets none.

Rows of ordinary values come first, and the search stops if half of them are wrong. Then every
feature that has a split is tried with every hazard, and with each direction in which its splits
send a missing value. Further splits follow in the order of their weight, up to about 100. The rows
cost the explainer about a second, or as much as your own rows. On a large model, the report does
not say which cells of a row cause its failure, and only the first failures get a cause.

A failure on generated rows fails the audit. If such rows cannot occur, pass `search=False`.

Implementation:

`scenarios.probes` builds rows that reach the model's splits. Rows with only ordinary values are
judged first, as a control, so that a general fault is never blamed on a hazard. Then each hazard
gets a result of its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapcheck.audits.runners import work
from shapcheck.audits.sources import UserSource, case_of, part_of
from shapcheck.audits.user_rows import UserRows
from shapcheck.checks import CHECKS, Trial
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.engine.diagnosis import FailureContext
from shapcheck.engine.judging import Discrepancy, Evidence
from shapcheck.engine.loop import Task, run_checks
from shapcheck.engine.results import Result
from shapcheck.scenarios import Hazard
from shapcheck.scenarios.probes import ProbeBuilder
from shapcheck.tables.cells import Cells, built

_CONTROL = "ordinary values"
_STOPPED = "No edge cases were tried, since the explainer must first be right on these rows."
# The units of `work` that a tree explainer does in about a second.
_WORK = 2.5e6
# A call on the user's rows that takes longer than this, in all and for each row, is a slow one.
_SLOW_CALL, _SLOW_ROW = 3.0, 0.01
# The ordinary rows that serve as evidence for a cause, and the same for a costly model.
_ORDINARY_ROWS, _ORDINARY_ROWS_IF_COSTLY = 8, 2


class ProbeRows(UserSource):
    """One set of generated rows: the control, or those of one hazard."""

    is_own = False

    def __init__(self, own: UserRows, name: str, trial: Trial, checks: Sequence[str]) -> None:
        hazard = None if name == _CONTROL else name
        super().__init__(FailureContext(name, hazard), own.budget, own.names)
        self._trial, self._checks = trial, [CHECKS[each] for each in checks]

    def tasks(self, evidence: Evidence) -> Iterator[Task]:
        return self.row_tasks([self._trial], self._checks)

    def conclude(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        result, found = super().conclude(evidence)
        return result if result.rows or found else replace(result, status="skipped"), found


def judge_with_probes(own: UserRows, hazards: Sequence[Hazard]) -> tuple[Result, list[Result]]:
    """Return the result for the user's rows, and those for the probes if the model has splits."""
    # The probes cost the explainer about a second, or else as much as the user's own rows.
    affordable = max(int(_WORK / work(own.case)), len(own.truth))
    try:
        builder = _builder(own, hazards, affordable)
        if builder is not None:
            count = _ORDINARY_ROWS_IF_COSTLY if builder.is_short else _ORDINARY_ROWS
            own.budget.ordinary = _trial(own, builder.anchors[:count])
    except UsageError as error:
        reason = f"No rows could be generated. {error}"
        return run_checks(own), [own.result("skipped", reason, _CONTROL)]
    result = run_checks(own)
    # After a refusal of all rows, or by another convention, generated rows would repeat that.
    is_settled = result.status == "unjudged" and (result.wrong_rows or not result.rows)
    if builder is None or is_settled or own.runner.has_hung:
        return result, []
    # Only a clear case goes by the clock, so that a report does not depend on the machine.
    if own.seconds > max(_SLOW_CALL, _SLOW_ROW * result.rows) and not builder.is_short:
        builder = _builder(own, hazards, result.rows) or builder
    return result, list(_probe(own, hazards, builder, _checks_after(own, result)))


def _builder(own: UserRows, hazards: Sequence[Hazard], rows: int) -> ProbeBuilder | None:
    """A builder of about this many rows in all, or None if the model has no splits to reach."""
    if (columns := own.budget.columns) is None:
        return None
    sample, probes = own.budget.sample, [probe for each in hazards for probe in each.probes]
    model, seed = sample.model.read(), own.options.seed
    builder = ProbeBuilder.of(model, sample.X, columns, probes, rows=rows, seed=seed)
    return builder if len(builder.anchors) else None


def _checks_after(own: UserRows, result: Result) -> list[str]:
    """The checks for the probes, without those that would fail at every hazard and hide it."""
    checks = ["values"]
    if not any(each.aspect == "base" and each.wrong == result.rows for each in result.tallies):
        checks += ["base", "efficiency"]
    return checks if "inputs-unchanged" in own.failed_checks else [*checks, "inputs-unchanged"]


def _probe(
    own: UserRows, hazards: Sequence[Hazard], builder: ProbeBuilder, checks: Sequence[str]
) -> Iterator[Result]:
    origin, unclaimed = builder.model.origin, own.runner.explainer.unsupported
    possible = [h for h in hazards if not origin or origin.refuses.isdisjoint(h.traits)]
    made = {probe.name: builder.rows(probe) for h in possible for probe in h.probes}
    claimed = {probe.name for h in possible if unclaimed.isdisjoint(h.traits) for probe in h.probes}
    sets = {_CONTROL: builder.anchors} | {n: rows for n, (rows, _) in made.items() if n in claimed}
    joint = _in_one_call(own, sets, checks) if builder.is_packed else {}

    control = _result(own, _CONTROL, joint.get(_CONTROL, builder.anchors), checks)
    is_mostly_wrong = 2 * len(control.wrong_rows) >= len(builder.anchors)
    if not control.rows or is_mostly_wrong or control.check == "inputs-unchanged":
        yield replace(control, reason=f"{control.reason} {_STOPPED}".strip())
        return
    yield control
    for name, (cells, anchors) in made.items():
        own.on_progress(0.2 / len(made))
        # A row says nothing about its hazard if it is wrong without that hazard too.
        telling = cells[~np.isin(anchors, control.wrong_rows)]
        if own.runner.has_hung or not len(telling):
            continue
        if name in claimed:
            yield _result(own, name, joint.get(name, telling), checks)
        else:
            yield own.result(
                "skipped", "The explainer declares that it does not support such rows.", name
            )


def _in_one_call(own: UserRows, sets: dict[str, Cells], checks: Sequence[str]) -> dict[str, Trial]:
    """Make a trial for each set of rows from one call, which saves a large model's set-up.

    There are none if the call gives no answer, changes its input or spoils the control, since any
    hazard could have done that. Each set then gets a call of its own.
    """
    with suppress(OracleError, UsageError):
        whole = _trial(own, np.vstack(list(sets.values())))
        reply, case = whole.reply(), case_of(whole)
        has_changed = reply.changed and "inputs-unchanged" in checks
        if has_changed or not isinstance(reply.outcome, Attribution):
            return {}
        trials, start = {}, 0
        for name, cells in sets.items():
            rows, start = np.arange(start, start + len(cells)), start + len(cells)
            if rows.size:
                trials[name] = part_of(whole, rows, case.with_other_rows(case.with_rows(rows).X))
        control = trials[_CONTROL]
        if not control.compare("", control.truth.values, control.values, ()).wrong.any():
            return trials
    return {}


def _result(own: UserRows, name: str, rows: Cells | Trial, checks: Sequence[str]) -> Result:
    try:
        trial = rows if isinstance(rows, Trial) else _trial(own, rows)
        return run_checks(ProbeRows(own, name, trial, checks))
    except OracleError as error:
        return own.result("unjudged", str(error), name)
    except UsageError as error:
        return own.result("skipped", f"The model does not take these rows. {error}", name)


def _trial(own: UserRows, cells: Cells) -> Trial:
    return own.trial(own.case.with_other_rows(built(cells, own.case.X)))
