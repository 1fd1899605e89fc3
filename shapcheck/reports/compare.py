"""`shapcheck compare` lists the versions and the items that differ between two JSON reports.

If each report has one explainer, their names may differ, as with a fork. A known failure counts as
a failure. The new run is worse if:

- An item fails that did not fail before, or is new and fails.
- An item that passed is now refused or not checked, since a refusal can hide a fault.
- An item still passes, but now has refused cases.
- There is a new error in shapcheck.

The run is not worse if a failure is fixed, is now refused or is still there, or if an item is only
in the old report. Two reports with no item in common cannot be compared.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from shapcheck.contract.errors import UsageError
from shapcheck.engine.results import Result
from shapcheck.reports.blocks import Block, Bullet, Heading, Items, Paragraph, Span, first_items
from shapcheck.reports.run import Finding, Run

_FAILING = ("failed", "known")
_LISTED = 10

NEW_FAILURES = "New failures"
NEW_ERRORS = "New errors in shapcheck"
UNCHECKED = "Passed before, and now refused or not checked"
PARTLY_REFUSED = "Still pass, but now refuse some cases"
FIXED = "Fixed"
HIDDEN = "Failed before, and now refused or not checked"
OTHER_FAULT = "Still fail, in another way"
STILL_FAILING = "Still fail"
NEWLY_CHECKED = "Not checked before, and now pass"
ONLY_OLD = "Only in the old report"
ONLY_NEW = "Only in the new report"
_WORSE = (NEW_FAILURES, NEW_ERRORS, UNCHECKED, PARTLY_REFUSED)
_OTHERS = (FIXED, HIDDEN, OTHER_FAULT, STILL_FAILING, NEWLY_CHECKED, ONLY_OLD, ONLY_NEW)


@dataclass(frozen=True, eq=False)
class Changes:
    """The differences between an old run and a new one.

    If each run has only one explainer, the two may have different names, as with a fork.
    """

    old: Run
    new: Run

    def __post_init__(self) -> None:
        if not self._shared:
            raise UsageError(
                "The reports have no item in common. Compare runs of the same explainers, or of "
                "one explainer each, on the same scenarios."
            )

    @cached_property
    def items(self) -> dict[str, list[Result]]:
        """The results under each heading. They are the new run's, except under `ONLY_OLD`."""
        old, new = self._by_item
        found: dict[str, list[Result]] = {heading: [] for heading in (*_WORSE, *_OTHERS)}
        for key, result in new.items():
            if heading := _change(old.get(key), result):
                found[heading].append(result)
        found[ONLY_OLD] = [result for key, result in old.items() if key not in new]
        return {heading: results for heading, results in found.items() if results}

    @property
    def is_worse(self) -> bool:
        return any(heading in self.items for heading in _WORSE)

    def document(self) -> Iterator[Block]:
        if settings := self._settings():
            yield Heading("The runs differ")
            yield Items([Bullet(line) for line in settings])
        for heading, results in self.items.items():
            yield Heading(f"{heading}: {len(results):,}")
            if heading in (NEW_FAILURES, OTHER_FAULT):
                findings = replace(self.new, results=tuple(results)).all_findings()
                yield Items([_finding(each) for each in findings])
            else:
                yield first_items([_result(each) for each in results], _LISTED)
        verdict = "WORSE" if self.is_worse else "Nothing got worse"
        yield Paragraph(f"{verdict} (items in both reports: {self._shared:,})")

    @cached_property
    def _by_item(self) -> list[dict[str, Result]]:
        """The old results and the new ones, under keys that match an item in both."""
        runs = self.old, self.new
        alone = all(len(run.explainers) == 1 for run in runs)
        old, new = ({r.name if alone else r.id: r for r in run.results} for run in runs)
        # An explainer that stops returning interactions loses those items, which must count.
        for item_id in self.new.left_out:
            explainer, _, name = item_id.rpartition("::")
            if before := old.get(key := name if alone else item_id):
                names = explainer, before.kind, before.scenario, before.check
                new[key] = Result(*names, "skipped", "the explainer returns no interactions")
        return [old, new]

    @property
    def _shared(self) -> int:
        old, new = self._by_item
        return len(old.keys() & new.keys())

    def _settings(self) -> list[str]:
        """List the differences in explainers, profile, seed and library versions."""
        old, new = (
            {
                "explainers": ", ".join(sorted(run.explainers)),
                "profile": run.profile,
                "seed": str(run.seed),
            }
            | dict(run.versions)
            for run in (self.old, self.new)
        )
        changed = [name for name in old | new if old.get(name) != new.get(name)]
        lines = [f"{name}: {old.get(name, 'none')} → {new.get(name, 'none')}" for name in changed]
        if {"profile", "seed"} & set(changed):
            lines.append("The runs tried different cases, so a change may come from that alone.")
        return lines


def _change(old: Result | None, new: Result) -> str | None:
    """Return the heading for one item, or None if nothing changed. A known failure is a failure."""
    before = old.status if old else None
    if new.status == "error":
        return None if before == "error" else NEW_ERRORS
    if old is None:
        return NEW_FAILURES if new.status in _FAILING else ONLY_NEW
    if new.status in _FAILING:
        if before not in _FAILING:
            return NEW_FAILURES
        return STILL_FAILING if _fault(old) == _fault(new) else OTHER_FAULT
    if before in _FAILING:
        return FIXED if new.status == "passed" else HIDDEN
    if before != "passed":
        return NEWLY_CHECKED if new.status == "passed" else None
    if new.status != "passed":
        return UNCHECKED
    return PARTLY_REFUSED if new.refused and not old.refused else None


def _fault(result: Result) -> object:
    return result.failure and (result.failure.fault.kind, result.failure.cause_key)


def _finding(finding: Finding) -> Bullet:
    below = [Span(finding.headline)]
    if len(finding.results) > 1:
        below.append(Span(f"Also: {finding.other_items}"))
    if finding.failure.command:
        below.append(Span(finding.failure.command, "code"))
    known = " (known)" if finding.first.status == "known" else ""
    return Bullet((Span(finding.first.id, "code"), known), below)


def _result(result: Result) -> str:
    reason = result.reason.partition("\n")[0]
    return f"{result.id} ({result.status}{f': {reason}' if reason else ''})"
