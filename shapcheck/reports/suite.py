"""The report of a run has one bug report for each finding, and says what was not checked.

After a pass, the verdict names the sizes that were not reached, the kinds of model that were mostly
refused, and the number of items in doubt. Items about interactions are not listed for an explainer
that returns none, unless you select them by their check or id.

Form - Contents:
    `-q`: The findings and the verdict, with no progress bar.
    The default: Also each explainer's counts, up to three remarks on it, and the notes.
    `-v`: Also a mark for each scenario and check, every remark, and the known findings.
    HTML: A matrix with a row for each scenario and a column for each explainer. A cell shows the
        worst status of its items, and links to their findings. The first 60 findings are shown in
        full. With matplotlib, the first three with wrong values on two features get a comparison
        plot.
    Markdown: The same without figures. All but the verdict and the first six findings is folded,
        and parts are left out to stay within GitHub's limit of 1 MiB. A word that could become a
        link, HTML, emphasis or a mention is written as code.

Implementation:

There are two documents. The full one, for a page or a job summary, begins with the verdict. The one
for a terminal ends with the verdict, because that is where its reader starts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from shapcheck.contract.words import counted, listed
from shapcheck.engine.results import Result
from shapcheck.engine.session import GIVEN_UP
from shapcheck.reports import bug
from shapcheck.reports.blocks import (
    Block,
    Bullet,
    Code,
    Facts,
    Figure,
    Heading,
    Items,
    Line,
    Paragraph,
    Section,
    Span,
    Table,
    Title,
    clipped,
    first_items,
)
from shapcheck.reports.figures import plane_figure
from shapcheck.reports.run import Finding, Run, is_about_interactions, limits_of_pass
from shapcheck.reports.writers import WIDTH

# These limits keep a page small, however large the run is.
_MAX_FULL, _MAX_PLANES, _MAX_LISTED, _MAX_LINKS = 60, 3, 50, 4
# These findings fit on the first screen of a page, below the verdict.
_LEADING, _MAX_HEADLINE = 6, 200
# These limits hold in a terminal.
_MAX_ERRORS, _MAX_REMARKS, _REMARK_LENGTH = 4, 3, 190

# A cell with several items shows the first of their statuses in this order.
_WORDS = {
    "failed": "failed",
    "error": "errors in shapcheck",
    "known": "known failures",
    "doubtful": "in doubt",
    "passed": "passed",
    "refused": "refused",
    "skipped": "did not apply",
}
_SINGULAR = {"error": "error in shapcheck", "known": "known failure"}
_SIGNS = dict(zip(_WORDS, "✗!◆?✓○–", strict=True))
_MARKS = dict(zip(_WORDS, "FEx?.r-", strict=True))


def verdict(run: Run) -> Title:
    """Return the verdict, with the reasons for it or the limits of a pass."""
    if findings := run.findings():
        return Title(
            "FAILED", "; ".join([counted(len(findings), "finding"), *run.obstacles]), False
        )
    if obstacles := run.obstacles:
        return Title("COULD NOT JUDGE", "; ".join(obstacles), False)
    word = "PASSED, apart from known failures" if run.counts()["known"] else "PASSED"
    return Title(word, "; ".join(limits_of_pass(run.results)), True)


def finding_report(finding: Finding, *, full: bool = False) -> list[Block]:
    """Return the bug report of a finding's first item, and name its other items."""
    if finding.failure.limit:
        return list(bug.limit_document(finding.results))
    first, blocks = finding.first, list(bug.document(finding.first, full=full))
    # The baseline's reason repeats the report, unless the user has written one.
    repeats = "", finding.failure.fault.message, finding.failure.cause, finding.failure.headline
    if first.status == "known" and first.reason not in repeats:
        blocks.insert(1, Paragraph(Span(first.reason, "known")))
    if others := [result.name for result in finding.results if result is not first]:
        also, names = f"Also fails: {finding.other_items}.", first_items(others, _MAX_LISTED)
        blocks.append(Section(also, [names], is_folded=True) if full else Items([Bullet(also)]))
    return blocks


def _errors(run: Run) -> list[Section]:
    """Return a section for each distinct error of shapcheck itself."""
    ids = {result.reason: result.id for result in run.results if result.status == "error"}
    return [
        Section(("Error in shapcheck: ", Span(item, "code")), [Code(reason)], is_folded=True)
        for reason, item in ids.items()
    ]


# The full report


def document(run: Run) -> Iterator[Block]:
    """Yield the full report. The verdict and the first findings fill one screen."""
    findings = run.all_findings()
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    yield verdict(run)
    yield Paragraph(Span(f"Profile {run.profile}, seed {run.seed}; {versions}", "faint"))
    yield Facts({name: _tally(run.of(name)) for name in run.explainers})
    index = [_index_item(number, each) for number, each in enumerate(findings, 1)]
    if index:
        yield Heading("Findings")
        yield Items(index[:_LEADING])
    if rest := index[_LEADING:]:
        yield Section(counted(len(rest), "more finding"), [Items(rest)], is_folded=True)
    if run.notes:
        yield Section(counted(len(run.notes), "note"), [Paragraph(note) for note in run.notes])
    yield _matrix(run, findings)
    yield from _full_findings(findings)
    yield from _errors(run)[:_MAX_LISTED]
    for name in run.explainers:
        if lines := _remarks(run, name):
            about = ("What was not checked: ", Span(name, "code"))
            yield Section(about, [first_items(lines, _MAX_LISTED)], is_folded=True)


def _index_item(number: int, finding: Finding) -> Bullet:
    """List a finding in the index. If it has no section of its own, the matrix links here."""
    link, own = (_anchor(number), None) if number <= _MAX_FULL else (None, _anchor(number))
    return Bullet(_name(number, finding, link), [clipped(finding.headline, _MAX_HEADLINE)], own)


def _name(number: int, finding: Finding, link: str | None = None) -> tuple[Span, Span]:
    status = finding.first.status
    label = f"{_SIGNS[status]} {'Known finding' if status == 'known' else 'Finding'} {number}: "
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
        yield Section(_name(number, finding), blocks, _anchor(number))
    if len(findings) > _MAX_FULL:
        yield Paragraph(f"These are the first {_MAX_FULL}. The JSON report has them all.")


def _anchor(number: int) -> str:
    return f"finding-{number}"


# The report for a terminal


def terminal_document(run: Run, verbosity: int = 0) -> Iterator[Block]:
    """Yield the bug reports, and then the summary."""
    findings = run.findings()
    for number, finding in enumerate(findings, 1):
        title = f"Finding {number} of {len(findings)}: {finding.first.id}"
        yield Section(title, finding_report(finding))
    yield from _errors(run)[:_MAX_ERRORS]
    yield from summary(run, verbosity)


def summary(run: Run, verbosity: int = 0) -> Iterator[Block]:
    """Yield the counts, the findings' headlines and the verdict.

    `verbosity` is pytest's. Above 0 it adds the matrix and every remark. Below 0 it leaves only the
    findings and the verdict.
    """
    if verbosity > 0:
        yield from _terminal_matrix(run)
    for name in run.explainers if verbosity >= 0 else ():
        tally, lines = f"{name}: {_tally(run.of(name))}", _terminal_remarks(run, name, verbosity)
        yield Heading(tally) if lines else Paragraph(tally)
        yield Items([Bullet(line) for line in lines])
    if verbosity >= 0 or not run.passed:
        yield from map(Paragraph, run.notes)
    for finding in [*(run.findings("known") if verbosity > 0 else ()), *run.findings()]:
        word = "known" if finding.first.status == "known" else "fails"
        yield Heading(f"{word} {finding.first.id}")
        yield Items([Bullet(finding.headline)])
    # Code is never wrapped, so a search of a log for the verdict also finds the limits of a pass.
    yield Code(f"{verdict(run)} (profile {run.profile}, seed {run.seed})")


def _terminal_remarks(run: Run, explainer: str, verbosity: int) -> list[str]:
    if verbosity > 0:
        return _remarks(run, explainer)
    lines = _remarks(run, explainer, brief=any(r.is_verdict for r in run.of(explainer)))
    shown = [clipped(line, _REMARK_LENGTH) for line in lines[:_MAX_REMARKS]]
    return [*shown, "… and more, which -v shows"] if len(lines) > len(shown) else shown


# The matrix of statuses


def _status(result: Result) -> str:
    """Return the status to show, which sets items in doubt apart from other skipped ones."""
    return "doubtful" if result.is_doubtful else result.status


def _tally(results: Sequence[Result]) -> str:
    """Count the results by status, as in "2 failed, 40 passed"."""
    counts = Counter(map(_status, results))
    words = _WORDS | {each: word for each, word in _SINGULAR.items() if counts[each] == 1}
    return ", ".join(f"{counts[each]:,} {word}" for each, word in words.items() if counts[each])


def _matrix(run: Run, findings: Sequence[Finding]) -> Section:
    """Tabulate scenarios against explainers for a page, with links to the findings.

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
        parts = [Span(_SIGNS[status], status, hint=_tally(results))]
        for number in linked[:_MAX_LINKS]:
            parts += [Span(" "), Span(str(number), status, _anchor(number))]
        return (*parts, " …" if len(linked) > _MAX_LINKS else "")

    scenarios = dict.fromkeys(result.scenario for result in run.results)
    rows = [[row, *(cell(cells[row, *column]) for column in columns)] for row in scenarios]
    key = " · ".join(f"{_SIGNS[status]} {word}" for status, word in _WORDS.items())
    legend = Paragraph(Span(f"{key}. A number refers to a finding.", "faint"))
    return Section("Scenarios", [legend, Table(["Scenario", *names], rows, is_matrix=True)])


def _terminal_matrix(run: Run) -> Iterator[Block]:
    """Yield a line for each scenario and check, with a mark for each explainer and model kind."""
    kinds = {name: dict.fromkeys(r.kind for r in run.of(name)) for name in run.explainers}
    if not kinds:
        return
    legend = " | ".join(f"{name} on {', '.join(each)}" for name, each in kinds.items())
    yield Heading(f"A line has one mark for each kind of model: {legend}")
    seen = set(map(_status, run.results))
    key = "   ".join(f"{_MARKS[status]} {_WORDS[status]}" for status in _WORDS if status in seen)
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
    return min(map(_status, results), key=list(_WORDS).index)


def _in_columns(entries: list[str]) -> str:
    width = max(map(len, entries))
    height = -(-len(entries) // max(1, WIDTH // (width + 2)))
    lines = ("".join(f"  {each:<{width}}" for each in entries[at::height]) for at in range(height))
    return "\n".join(line.rstrip() for line in lines)


# Remarks on what was not checked

# The remarks that matter most come first.
_LABELS = {
    "doubtful": _WORDS["doubtful"],
    "refused": _WORDS["refused"],
    "passed": "passed in part",
    "skipped": _WORDS["skipped"],
}


def _remarks(run: Run, explainer: str, *, brief: bool = False) -> list[str]:
    """Say what the run did not check for one explainer, and why.

    `brief` leaves out what the user knows already: items that the declaration rules out, and sizes
    that the verdict line names.
    """
    results = run.of(explainer)
    reasons: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        is_slow = result.shortfall and result.shortfall.is_slow
        does_not_apply = _status(result) == "skipped" and result.reason != GIVEN_UP
        is_minor = does_not_apply or (result.status == "passed" and is_slow)
        if result.reason and _status(result) in _LABELS and not (brief and is_minor):
            reasons.setdefault((_status(result), result.reason), []).append(result)
    lines = _on_sampling(results)
    for status, reason in sorted(reasons, key=lambda key: list(_LABELS).index(key[0])):
        alike = reasons[status, reason]
        checks = dict.fromkeys(result.check for result in alike)
        scenarios = dict.fromkeys(result.scenario for result in alike)
        where = listed(checks if len(checks) < len(scenarios) else scenarios, 4)
        lines.append(f"{len(alike):,} {_LABELS[status]} ({where}): {reason}")
    if any(each.rpartition("::")[0] == explainer for each in run.left_out):
        has_some = any(r.is_verdict and is_about_interactions(r) for r in results)
        where = " in some scenarios" if has_some else ""
        lines.append(f"interactions were not checked{where}, since the explainer returned none")
    return lines


def _on_sampling(results: Sequence[Result]) -> list[str]:
    """Say how small a bias the run could have detected in a sampler."""
    seen = {r.scenario: r.resolution for r in results if r.check == "values" and r.resolution}
    if any(r.scenario == "bias" and r.status in ("failed", "known") for r in results):
        return []
    if seen:
        finest = min(seen, key=seen.__getitem__)
        return [
            f"the run would have detected a sampling bias of {seen[finest]:.1%} of the model's "
            f"scale (scenario {finest})"
        ]
    if any(r.scenario == "bias" and r.check == "values" and r.is_verdict for r in results):
        return ["no case forced the explainer to sample, so a bias may have gone unseen"]
    return []
