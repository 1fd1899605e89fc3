"""The statuses of a run's items at a glance: a table for a page, and marks for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from shapcheck.engine.results import Result
from shapcheck.reports.blocks import Block, Code, Heading, Line, Paragraph, Section, Span, Table
from shapcheck.reports.doubts import is_about_interactions
from shapcheck.reports.run import Finding, Run
from shapcheck.reports.writers.text import WIDTH

# A cell with several items shows the first of their statuses in this order.
WORDS = {
    "failed": "failed",
    "error": "errors in shapcheck",
    "known": "known failures",
    "doubtful": "in doubt",
    "passed": "passed",
    "refused": "refused",
    "skipped": "did not apply",
}
SIGNS = dict(zip(WORDS, "✗!◆?✓○–", strict=True))
_MARKS = dict(zip(WORDS, "FEx?.r-", strict=True))
_MAX_LINKS = 4


def standing(result: Result) -> str:
    """The key of WORDS for a result."""
    return "doubtful" if result.is_doubtful else result.status


def tally(results: Sequence[Result]) -> str:
    counts = Counter(map(standing, results))
    return ", ".join(f"{counts[each]:,} {word}" for each, word in WORDS.items() if counts[each])


def anchor(number: int) -> str:
    return f"finding-{number}"


def table(run: Run, findings: Sequence[Finding]) -> Section:
    """A row for each scenario and a column for each explainer, with links to the findings.

    Interactions have columns of their own, since one fault there can fail every scenario.
    """
    numbers = {result: n for n, finding in enumerate(findings, 1) for result in finding.results}
    cells: dict[tuple[str, str, bool], list[Result]] = defaultdict(list)
    for result in run.results:
        cells[result.scenario, result.explainer, is_about_interactions(result)].append(result)
    filled = {(name, interactions) for _, name, interactions in cells}
    columns = [c for c in product(run.explainers, (False, True)) if c in filled]
    names = [f"{name} interactions" if interactions else name for name, interactions in columns]

    def cell(results: list[Result]) -> Line:
        if not results:
            return ""
        status, linked = _worst(results), sorted({numbers[r] for r in results if r in numbers})
        parts = [Span(SIGNS[status], status, hint=tally(results))]
        for number in linked[:_MAX_LINKS]:
            parts += [Span(" "), Span(str(number), status, anchor(number))]
        return (*parts, " …" if len(linked) > _MAX_LINKS else "")

    scenarios = dict.fromkeys(result.scenario for result in run.results)
    rows = [[row, *(cell(cells[row, *column]) for column in columns)] for row in scenarios]
    key = " · ".join(f"{SIGNS[status]} {word}" for status, word in WORDS.items())
    legend = Paragraph(Span(f"{key}. The numbers are those of the findings.", "faint"))
    return Section("Scenarios", [legend, Table(["Scenario", *names], rows, is_matrix=True)])


def compact(run: Run) -> Iterator[Block]:
    """For each scenario and each check, a mark for each explainer and kind of model."""
    kinds = {name: dict.fromkeys(r.kind for r in run.of(name)) for name in run.explainers}
    if not kinds:
        return
    legend = " | ".join(f"{name} on {', '.join(each)}" for name, each in kinds.items())
    yield Heading(f"One mark for each of: {legend}")
    seen = set(map(standing, run.results))
    key = "   ".join(f"{_MARKS[status]} {WORDS[status]}" for status in WORDS if status in seen)
    yield Paragraph(f"({key})")
    for field in ("scenario", "check"):
        cells = _cells(run, field, "explainer", "kind")
        marks = {place: _MARKS[_worst(results)] for place, results in cells.items()}
        entries = []
        for row in dict.fromkeys(row for row, _, _ in cells):
            groups = (
                "".join(marks.get((row, name, k), " ") for k in kinds[name]) for name in kinds
            )
            entries.append(f"{'|'.join(groups)} {row}")
        yield Heading(f"{field.capitalize()}s")
        yield Code(_in_columns(entries))


def _cells(run: Run, *fields: str) -> dict[tuple[str, ...], list[Result]]:
    cells = defaultdict(list)
    for result in run.results:
        cells[tuple(getattr(result, field) for field in fields)].append(result)
    return cells


def _worst(results: Sequence[Result]) -> str:
    return min(map(standing, results), key=list(WORDS).index)


def _in_columns(entries: list[str]) -> str:
    width = max(map(len, entries))
    height = -(-len(entries) // max(1, WIDTH // (width + 2)))
    lines = ("".join(f"  {each:<{width}}" for each in entries[at::height]) for at in range(height))
    return "\n".join(line.rstrip() for line in lines)
