"""A run of the test suite, for a terminal. It ends on the findings and the verdict."""

from collections.abc import Iterator

from shapcheck.reports import matrix, suite
from shapcheck.reports.blocks import (
    Block,
    Bullet,
    Code,
    Heading,
    Items,
    Paragraph,
    Section,
    clipped,
)
from shapcheck.reports.remarks import remarks
from shapcheck.reports.run import Run

_MAX_ERRORS, _MAX_REMARKS, _REMARK_LENGTH = 4, 3, 190


def document(run: Run, verbosity: int = 0) -> Iterator[Block]:
    """The bug reports, and then the summary."""
    findings = run.findings()
    for number, finding in enumerate(findings, 1):
        title = f"Finding {number} of {len(findings)}: {finding.first.id}"
        yield Section(title, suite.finding_report(finding))
    yield from suite.errors(run)[:_MAX_ERRORS]
    yield from summary(run, verbosity)


def summary(run: Run, verbosity: int = 0) -> Iterator[Block]:
    """`verbosity` is as pytest's: above 0 for the matrix and every remark, below 0 for none."""
    if verbosity > 0:
        yield from matrix.compact(run)
    for name in run.explainers if verbosity >= 0 else ():
        tally, lines = f"{name}: {matrix.tally(run.of(name))}", _remarks(run, name, verbosity)
        yield Heading(tally) if lines else Paragraph(tally)
        yield Items([Bullet(line) for line in lines])
    if verbosity >= 0 or not run.passed:
        yield from map(Paragraph, run.notes)
    for finding in [*(run.findings("known") if verbosity > 0 else ()), *run.findings()]:
        word = "known" if finding.first.status == "known" else "fails"
        yield Heading(f"{word} {finding.first.id}")
        yield Items([Bullet(finding.headline)])
    # Not wrapped, so that a search of a log for the verdict also finds its limits.
    yield Code(f"{suite.verdict(run)} (profile {run.profile}, seed {run.seed})")


def _remarks(run: Run, explainer: str, verbosity: int) -> list[str]:
    if verbosity > 0:
        return remarks(run, explainer)
    lines = remarks(run, explainer, brief=any(r.is_verdict for r in run.of(explainer)))
    shown = [clipped(line, _REMARK_LENGTH) for line in lines[:_MAX_REMARKS]]
    return [*shown, "… and more, which -v shows"] if len(lines) > len(shown) else shown
