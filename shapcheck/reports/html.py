"""A run as one HTML page. However large the run is, the page stays small."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from shapcheck import patterns
from shapcheck.contract.errors import UsageError
from shapcheck.engine.results import Plane, Result
from shapcheck.reports import markup, summary
from shapcheck.reports.bug import facts
from shapcheck.reports.chart import chart
from shapcheck.reports.markup import Markup, tag
from shapcheck.reports.overview import LEGEND, SIGNS, Overview, clipped, excuse
from shapcheck.reports.run import Finding, Run, overall

# The findings that are shown in full, and those of them that may get a matplotlib figure.
_MAX_FULL, _MAX_FIGURES = 60, 3
_MAX_LISTED, _MAX_LINKS = 50, 4
_MAX_LINE, _MAX_BLOCK = 400, 50_000
_PROSE = ("cause", "boundary", "note", "error")


def page(run: Run) -> str:
    return markup.page(f"shapcheck: {summary.verdict(run)}", _body(Overview(run)))


def fragment(run: Run) -> str:
    return markup.fragment(_body(Overview(run)))


def _body(view: Overview) -> Iterator[Markup]:
    run = view.run
    yield tag("h1", summary.verdict(run), class_="passed" if run.passed else "failed")
    yield tag("p", view.setting, class_="faint")
    tallies = ((tag("code", name), summary.tally(run.counts(name))) for name in run.explainers)
    yield tag("dl", ((tag("dt", name), tag("dd", tally)) for name, tally in tallies))
    yield from (tag("p", note) for note in run.notes)
    if view.findings:
        yield tag("h2", "Findings")
        yield tag("ol", (_entry(number, each) for number, each in view.findings.items()))
    yield tag("h2", "Scenarios")
    yield tag("p", LEGEND, class_="faint")
    yield _matrix(view)
    if view.findings:
        yield tag("h2", "The findings in full")
        yield from _sections(view)
    if view.errors:
        yield tag("h2", "Errors in shapcheck")
        yield from (_folded(result.id, result.reason) for result in view.errors[:_MAX_LISTED])
    yield tag("h2", "Remarks, and what was not checked")
    for name in run.explainers:
        if lines := summary.remarks(run, name):
            yield tag("details", tag("summary", tag("code", name)), _list(lines))


def _entry(number: int, finding: Finding) -> Markup:
    """The entry of a finding that is not shown in full is what the matrix links to."""
    is_full, first = number <= _MAX_FULL, finding.first
    name = tag("a", first.id, href=f"#finding-{number}") if is_full else first.id
    known = tag("span", " (known)", class_="known") if first.status == "known" else None
    about = tag("div", clipped(summary.headline(finding), _MAX_LINE))
    return tag("li", tag("code", name), known, about, id=None if is_full else f"finding-{number}")


def _matrix(view: Overview) -> Markup:
    heads = (tag("th", name, scope="col") for name in view.run.explainers)
    head = tag("tr", tag("th", "Scenario", scope="col", class_="scenario"), heads)
    rows = (
        tag("tr", tag("th", name, scope="row", class_="scenario"), (_cell(view, c) for c in cells))
        for name, cells in view.matrix.items()
    )
    table = tag("table", tag("thead", head), tag("tbody", rows), class_="matrix")
    return tag("div", table, class_="scroll")


def _cell(view: Overview, results: list[Result]) -> Markup:
    status, numbers = overall(results), view.numbers(results)
    if status is None:
        return tag("td")
    links = [(" ", tag("a", number, href=f"#finding-{number}")) for number in numbers[:_MAX_LINKS]]
    more = " …" if len(numbers) > _MAX_LINKS else None
    tally = summary.tally(Counter(result.status for result in results))
    return tag("td", SIGNS[status], links, more, class_=status, title=tally)


def _sections(view: Overview) -> Iterator[Markup]:
    drawn = 0
    for number, finding in list(view.findings.items())[:_MAX_FULL]:
        figure = _figure(finding.first) if drawn < _MAX_FIGURES else None
        drawn += figure is not None
        yield tag("section", _section(number, finding, figure), id=f"finding-{number}")
    if len(view.findings) > _MAX_FULL:
        yield tag("p", f"These are the first {_MAX_FULL}. The JSON report has them all.")


def _section(number: int, finding: Finding, figure: Markup | None) -> Iterator[Markup | None]:
    first, failure = finding.first, finding.failure
    label = "Known finding" if first.status == "known" else "Finding"
    yield tag("h3", tag("span", f"{label} {number}: ", class_=first.status), first.id)
    yield tag("p", clipped(failure.fault.message, _MAX_BLOCK))
    yield tag("p", excuse(finding), class_="known") if excuse(finding) else None
    yield tag("dl", (_fact(label, text) for label, text in facts(failure) if text))
    yield chart(failure.fault.mismatch) if failure.fault.mismatch else None
    yield figure
    if failure.fault.detail:
        yield _folded("Traceback", failure.fault.detail)
    if failure.test:
        long = "It is too long for this page. Add --write-test FILE to the replay command."
        yield _folded("Regression test", failure.test if len(failure.test) <= _MAX_BLOCK else long)
    if others := [result.name for result in finding.results if result is not first]:
        yield tag("details", tag("summary", f"Also fails: {summary.reach(finding)}"), _list(others))


def _fact(label: str, text: str) -> tuple[Markup, Markup]:
    # Numbers keep their columns, and scroll.
    shown = tag("pre", text, class_="wrapped" if label in ("model", "replay") else None)
    return tag("dt", label), tag("dd", text if label in _PROSE else shown)


def _figure(result: Result) -> Markup | None:
    """The values of a two-feature model, in the plane of its features."""
    failure = result.failure
    if result.check != "values" or not failure or not (mismatch := failure.fault.mismatch):
        return None
    if mismatch.actual.shape[1:] != (2,):
        return None
    shown = failure.plane or Plane(failure.case.X, mismatch.expected, mismatch.actual)
    if not np.isfinite(shown.X).all():
        return None
    try:
        drawing = patterns.comparison(shown.X, shown.expected, shown.actual)
    except UsageError:
        # matplotlib is optional.
        return None
    return markup.figure(drawing, "The true values, the explainer's values and their difference")


def _folded(title: str, text: str) -> Markup:
    return tag("details", tag("summary", title), tag("pre", clipped(text, _MAX_BLOCK)))


def _list(lines: Sequence[str]) -> Markup:
    more = len(lines) - _MAX_LISTED
    shown = [*lines[:_MAX_LISTED], *([f"… and {more:,} more"] if more > 0 else [])]
    return tag("ul", (tag("li", clipped(line, _MAX_LINE)) for line in shown))
