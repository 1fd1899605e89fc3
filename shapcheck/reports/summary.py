"""A run as plain text: its findings, and a compact matrix of what was checked."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from shapcheck.engine.results import Result, Status
from shapcheck.reports.bug import bug_report
from shapcheck.reports.run import Finding, Run, overall

MARKS: dict[Status | None, str] = {
    "passed": ".",
    "failed": "F",
    "known": "x",
    "refused": "r",
    "skipped": "-",
    "error": "E",
    None: " ",
}
_WORDS: dict[Status, str] = {
    "failed": "failed",
    "error": "errors in shapcheck",
    "known": "known failures",
    "passed": "passed",
    "refused": "refused",
    "skipped": "did not apply",
}
_WIDTH = 100
_LISTED = 4


def whole(run: Run) -> str:
    """Each finding once, and then the summary."""
    findings = run.findings()
    sections = [
        f"Finding {number} of {len(findings)}: {finding.first.id}\n\n{finding_report(finding)}"
        for number, finding in enumerate(findings, 1)
    ]
    errors = {result.reason: result for result in reversed(run.results) if result.status == "error"}
    sections += [f"Error: {result.id}\n\n{reason}" for reason, result in errors.items()][-_LISTED:]
    return "\n\n".join([*sections, summary(run)])


def finding_report(finding: Finding) -> str:
    others = len(finding.results) - 1
    also = f"\n\n{_filled(f'Also fails: {reach(finding)}.', '  ')}" if others else ""
    return bug_report(finding.first) + also


def reach(finding: Finding) -> str:
    """Where a finding shows, in a few words."""
    results = finding.results
    parts = [
        f"{noun} {_some(getattr(result, field) for result in results)}"
        for noun, field in (("checks", "check"), ("scenarios", "scenario"), ("models", "kind"))
    ]
    return f"{len(results) - 1:,} more item{'s' * (len(results) > 2)} ({'; '.join(parts)})"


def headline(finding: Finding) -> str:
    failure = finding.failure
    boundary = f" ({failure.boundary})" if failure.boundary else ""
    return f"{failure.cause or failure.fault.message}{boundary}"


def summary(run: Run) -> str:
    lines = [*_matrix(run), ""]
    for explainer in run.explainers:
        lines.append(f"{explainer}: {tally(run.counts(explainer))}")
        lines += [_filled(remark, "  ") for remark in remarks(run, explainer)]
    lines += [_filled(note, "") for note in run.notes]
    lines.append(f"{verdict(run)} (profile {run.profile}, seed {run.seed})")
    return "\n".join(lines).strip("\n")


def tally(counts: Counter[Status]) -> str:
    return ", ".join(
        f"{counts[status]:,} {word}" for status, word in _WORDS.items() if counts[status]
    )


def verdict(run: Run) -> str:
    if findings := len(run.findings()):
        return f"FAILED: {findings} finding{'s' * (findings > 1)}"
    if run.counts()["error"]:
        return "FAILED: shapcheck could not judge some items"
    if not run.passed:
        return f"FAILED: nothing was checked for {', '.join(run.unchecked) or 'any explainer'}"
    return "PASSED, apart from known failures" if run.counts()["known"] else "PASSED"


def remarks(run: Run, explainer: str) -> list[str]:
    """The explainer's findings, and what was not checked and why."""
    results = run.of(explainer)
    lines = [
        f"{label} {finding.first.name}: {headline(finding)}"
        for label, findings in (("fails", run.findings()), ("known", run.findings("known")))
        for finding in findings
        if finding.first.explainer == explainer
    ]
    reasons: dict[tuple[Status, str], list[Result]] = {}
    for result in results:
        if result.reason and result.status in ("refused", "skipped", "passed"):
            reasons.setdefault((result.status, result.reason), []).append(result)
    for (status, reason), alike in reasons.items():
        checks, scenarios = (
            {getattr(r, field): 0 for r in alike} for field in ("check", "scenario")
        )
        where = _some(checks if len(checks) < len(scenarios) else scenarios)
        label = "passed in part" if status == "passed" else _WORDS[status]
        lines.append(f"{len(alike):,} {label} ({where}): {reason}")
    return lines + _resolution(results)


def _resolution(results: Sequence[Result]) -> list[str]:
    seen = {r.scenario: r.resolution for r in results if r.check == "values" and r.resolution}
    if not seen:
        return []
    finest = min(seen, key=seen.__getitem__)
    return [
        f"sampling: a bias of {seen[finest]:.1%} of the model's scale would have been seen in the "
        f"scenario {finest}, and one of {max(seen.values()):.0%} in any scenario that passed"
    ]


def _matrix(run: Run) -> list[str]:
    """A mark for each scenario or check, explainer and kind of model."""
    columns = {name: list(dict.fromkeys(r.kind for r in run.of(name))) for name in run.explainers}
    if not columns:
        return []
    legend = " | ".join(f"{name} on {', '.join(kinds)}" for name, kinds in columns.items())
    key = "   ".join(
        f"{MARKS[status]} {_WORDS[status]}" for status in _WORDS if run.counts()[status]
    )
    lines = [_filled(f"One mark for each of: {legend}", ""), f"({key})"]
    for field in ("scenario", "check"):
        cells: dict[tuple[str, str, str], list[Result]] = {}
        for result in run.results:
            cells.setdefault((getattr(result, field), result.explainer, result.kind), []).append(
                result
            )
        entries = [
            "|".join(
                "".join(MARKS[overall(cells.get((row, name, kind), ()))] for kind in kinds)
                for name, kinds in columns.items()
            )
            + f" {row}"
            for row in dict.fromkeys(row for row, _, _ in cells)
        ]
        lines += ["", f"{field.capitalize()}s", *_in_columns(entries)]
    return lines


def _in_columns(entries: list[str]) -> list[str]:
    room = max(map(len, entries)) + 2
    height = -(-len(entries) // max(1, _WIDTH // room))
    return [
        "".join(f"  {e:<{room - 2}}" for e in entries[at::height]).rstrip() for at in range(height)
    ]


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _LISTED
    return ", ".join(distinct[:_LISTED]) + (f" and {more} more" if more > 0 else "")


def _filled(text: str, indent: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )
