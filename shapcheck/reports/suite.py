"""The report of a run of the test suite."""

from collections.abc import Iterator, Sequence

from shapcheck.contract.words import counted, listed
from shapcheck.engine.results import Result, Status
from shapcheck.reports import bug, matrix
from shapcheck.reports.blocks import (
    Block,
    Code,
    Facts,
    Figure,
    Heading,
    Item,
    Items,
    Paragraph,
    Section,
    Span,
    Title,
    clipped,
    first_items,
)
from shapcheck.reports.figures import plane_figure
from shapcheck.reports.matrix import SIGNS, WORDS, anchor, tally
from shapcheck.reports.run import Finding, Run

# However large a run is, its page stays small.
_MAX_FULL, _MAX_PLANES, _MAX_LISTED, _MAX_HEADLINE = 60, 3, 50, 400
_FEW = 4


def document(run: Run, *, full: bool) -> Iterator[Block]:
    """The full report starts with the verdict. The short one, for a terminal, ends with it."""
    errors = _errors(run)
    if not full:
        findings = run.findings()
        for number, finding in enumerate(findings, 1):
            title = f"Finding {number} of {len(findings)}: {finding.first.id}"
            yield Section(title, finding_report(finding))
        yield from errors[:_FEW]
        yield from summary(run)
        return
    findings = run.all_findings()
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    yield _verdict(run)
    yield Paragraph(Span(f"Profile {run.profile}, seed {run.seed}; {versions}", "faint"))
    yield Facts({name: tally(run.of(name)) for name in run.explainers})
    yield from map(Paragraph, run.notes)
    if findings:
        yield Heading("Findings")
        yield Items([_index_item(number, each) for number, each in enumerate(findings, 1)])
    yield matrix.table(run, findings)
    yield from _full_findings(findings)
    yield from errors[:_MAX_LISTED]
    for name in run.explainers:
        if remarks := _remarks(run, name, findings):
            about = ("Remarks, and what was not checked: ", Span(name, "code"))
            yield Section(about, [first_items(remarks, _MAX_LISTED)], is_folded=True)


def summary(run: Run) -> Iterator[Block]:
    """What a terminal shows after the bug reports."""
    findings = run.all_findings()
    yield from matrix.compact(run)
    for name in run.explainers:
        yield Heading(f"{name}: {tally(run.of(name))}")
        yield Items([Item(line) for line in _remarks(run, name, findings)])
    yield from map(Paragraph, run.notes)
    yield Paragraph(f"{_verdict(run)} (profile {run.profile}, seed {run.seed})")


def finding_report(finding: Finding, *, full: bool = False) -> list[Block]:
    """The bug report of its first item, and the other items that fail with it."""
    first, blocks = finding.first, list(bug.document(finding.first, full=full))
    if first.reason and first.status == "known" and first.reason != finding.failure.fault.message:
        blocks.insert(1, Paragraph(Span(first.reason, "known")))
    if others := [result.name for result in finding.results if result is not first]:
        also, names = f"Also fails: {finding.other_items}.", first_items(others, _MAX_LISTED)
        blocks.append(Section(also, [names], is_folded=True) if full else Items([Item(also)]))
    return blocks


def _verdict(run: Run) -> Title:
    if run.passed:
        return Title(
            "PASSED, apart from known failures" if run.counts()["known"] else "PASSED", "", True
        )
    if findings := run.findings():
        detail = counted(len(findings), "finding")
    elif run.counts()["error"]:
        detail = "shapcheck could not judge some items"
    else:
        detail = f"nothing was checked for {', '.join(run.unchecked) or 'any explainer'}"
    return Title("FAILED", detail, False)


def _index_item(number: int, finding: Finding) -> Item:
    """Where a finding is not shown in full, the matrix links to this item."""
    link, own = (anchor(number), None) if number <= _MAX_FULL else (None, anchor(number))
    return Item(_name(number, finding, link), [clipped(finding.headline, _MAX_HEADLINE)], own)


def _name(number: int, finding: Finding, link: str | None = None) -> tuple[Span, Span]:
    status = finding.first.status
    label = f"{SIGNS[status]} {'Known finding' if status == 'known' else 'Finding'} {number}: "
    return Span(label, status), Span(finding.first.id, "code", link)


def _full_findings(findings: Sequence[Finding]) -> Iterator[Block]:
    planes = 0
    for number, finding in enumerate(findings[:_MAX_FULL], 1):
        blocks = finding_report(finding, full=True)
        if planes < _MAX_PLANES and (plane := plane_figure(finding.first)):
            blocks.insert(1 + [type(block) for block in blocks].index(Figure), plane)
            planes += 1
        yield Section(_name(number, finding), blocks, anchor(number))
    if len(findings) > _MAX_FULL:
        yield Paragraph(f"These are the first {_MAX_FULL}. The JSON report has them all.")


def _errors(run: Run) -> list[Section]:
    """One for each way in which shapcheck itself failed."""
    ids = {result.reason: result.id for result in run.results if result.status == "error"}
    return [
        Section(("Error in shapcheck: ", Span(item, "code")), [Code(reason)], is_folded=True)
        for reason, item in ids.items()
    ]


def _remarks(run: Run, explainer: str, findings: Sequence[Finding]) -> list[str]:
    """The explainer's findings, and what was not checked and why."""
    results = run.of(explainer)
    lines = [
        f"{'known' if first.status == 'known' else 'fails'} {first.name}: {finding.headline}"
        for finding in findings
        if (first := finding.first).explainer == explainer
    ]
    reasons: dict[tuple[Status, str], list[Result]] = {}
    for result in results:
        if result.reason and result.status in ("refused", "skipped", "passed"):
            reasons.setdefault((result.status, result.reason), []).append(result)
    for (status, reason), alike in reasons.items():
        checks = dict.fromkeys(result.check for result in alike)
        scenarios = dict.fromkeys(result.scenario for result in alike)
        where = listed(checks if len(checks) < len(scenarios) else scenarios, _FEW)
        label = "passed in part" if status == "passed" else WORDS[status]
        lines.append(f"{len(alike):,} {label} ({where}): {reason}")
    return lines + _sampling_remark(results)


def _sampling_remark(results: Sequence[Result]) -> list[str]:
    seen = {r.scenario: r.resolution for r in results if r.check == "values" and r.resolution}
    if not seen:
        return []
    finest = min(seen, key=seen.__getitem__)
    return [
        f"sampling: a bias of {seen[finest]:.1%} of the model's scale would have been seen in the "
        f"scenario {finest}, and one of {max(seen.values()):.0%} in any scenario that passed"
    ]
