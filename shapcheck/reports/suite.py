"""The full report of a run of the test suite, for a page or a job summary."""

from collections.abc import Iterator, Sequence

from shapcheck.contract.words import counted
from shapcheck.reports import bug, limits, matrix
from shapcheck.reports.blocks import (
    Block,
    Bullet,
    Code,
    Facts,
    Figure,
    Heading,
    Items,
    Paragraph,
    Section,
    Span,
    Title,
    clipped,
    first_items,
)
from shapcheck.reports.doubts import limits_of_pass
from shapcheck.reports.figures import plane_figure
from shapcheck.reports.matrix import SIGNS, anchor, tally
from shapcheck.reports.remarks import remarks
from shapcheck.reports.run import Finding, Run

# However large a run is, its page stays small.
_MAX_FULL, _MAX_PLANES, _MAX_LISTED = 60, 3, 50
# What fits on the first screen, beside the verdict.
_LEADING, _MAX_HEADLINE = 6, 200


def document(run: Run) -> Iterator[Block]:
    """The verdict and the first findings fill one screen. Markdown folds all that follows."""
    findings = run.all_findings()
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    yield verdict(run)
    yield Paragraph(Span(f"Profile {run.profile}, seed {run.seed}; {versions}", "faint"))
    yield Facts({name: tally(run.of(name)) for name in run.explainers})
    index = [_index_item(number, each) for number, each in enumerate(findings, 1)]
    if index:
        yield Heading("Findings")
        yield Items(index[:_LEADING])
    if rest := index[_LEADING:]:
        yield Section(counted(len(rest), "more finding"), [Items(rest)], is_folded=True)
    if run.notes:
        yield Section(counted(len(run.notes), "note"), [Paragraph(note) for note in run.notes])
    yield matrix.table(run, findings)
    yield from _full_findings(findings)
    yield from errors(run)[:_MAX_LISTED]
    for name in run.explainers:
        if lines := remarks(run, name):
            about = ("What was not checked: ", Span(name, "code"))
            yield Section(about, [first_items(lines, _MAX_LISTED)], is_folded=True)


def finding_report(finding: Finding, *, full: bool = False) -> list[Block]:
    """The bug report of its first item, and the other items that fail with it."""
    if finding.failure.limit:
        return list(limits.document(finding.results))
    first, blocks = finding.first, list(bug.document(finding.first, full=full))
    if first.reason and first.status == "known" and first.reason != finding.failure.fault.message:
        blocks.insert(1, Paragraph(Span(first.reason, "known")))
    if others := [result.name for result in finding.results if result is not first]:
        also, names = f"Also fails: {finding.other_items}.", first_items(others, _MAX_LISTED)
        blocks.append(Section(also, [names], is_folded=True) if full else Items([Bullet(also)]))
    return blocks


def verdict(run: Run) -> Title:
    if findings := run.findings():
        return Title(
            "FAILED", "; ".join([counted(len(findings), "finding"), *run.obstacles]), False
        )
    if obstacles := run.obstacles:
        return Title("COULD NOT JUDGE", "; ".join(obstacles), False)
    word = "PASSED, apart from known failures" if run.counts()["known"] else "PASSED"
    return Title(word, "; ".join(limits_of_pass(run.results)), True)


def _index_item(number: int, finding: Finding) -> Bullet:
    """Where a finding is not shown in full, the matrix links to this item."""
    link, own = (anchor(number), None) if number <= _MAX_FULL else (None, anchor(number))
    return Bullet(_name(number, finding, link), [clipped(finding.headline, _MAX_HEADLINE)], own)


def _name(number: int, finding: Finding, link: str | None = None) -> tuple[Span, Span]:
    status = finding.first.status
    label = f"{SIGNS[status]} {'Known finding' if status == 'known' else 'Finding'} {number}: "
    return Span(label, status), Span(finding.first.id, "code", link)


def _full_findings(findings: Sequence[Finding]) -> Iterator[Block]:
    planes = 0
    for number, finding in enumerate(findings[:_MAX_FULL], 1):
        blocks = finding_report(finding, full=True)
        if (
            planes < _MAX_PLANES
            and not finding.failure.limit
            and (plane := plane_figure(finding.first))
        ):
            blocks.insert(1 + [type(block) for block in blocks].index(Figure), plane)
            planes += 1
        yield Section(_name(number, finding), blocks, anchor(number))
    if len(findings) > _MAX_FULL:
        yield Paragraph(f"These are the first {_MAX_FULL}. The JSON report has them all.")


def errors(run: Run) -> list[Section]:
    """One for each way in which shapcheck itself failed."""
    ids = {result.reason: result.id for result in run.results if result.status == "error"}
    return [
        Section(("Error in shapcheck: ", Span(item, "code")), [Code(reason)], is_folded=True)
        for reason, item in ids.items()
    ]
