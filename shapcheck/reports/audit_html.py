"""An audit as the body of an HTML page."""

from collections.abc import Iterator

from shapcheck.audits.results import Audit, Outcome
from shapcheck.reports import audit_text as words
from shapcheck.reports.markup import Markup, table, tag

_CLASSES = {"passed": "passed", "failed": "failed", "unjudged": "known", "skipped": "skipped"}


def body(audit: Audit) -> Iterator[Markup]:
    word, _, sentence = words.verdict(audit).partition(": ")
    yield tag("h1", word, class_="passed" if audit.passed else "failed")
    yield tag("p", sentence)
    yield tag("p", words.setting(audit), class_="faint")
    yield tag("h2", "Your rows")
    yield from _table(words.tallies(audit.own))
    yield from _details(audit, audit.own)
    if audit.generated:
        yield tag("h2", "Generated rows")
        yield table(["Verdict", "Hazard", ""], _hazards(audit))
    for at, outcome in enumerate(audit.generated):
        if outcome.status == "failed":
            yield tag(
                "section", tag("h3", outcome.name), _details(audit, outcome), id=f"hazard-{at}"
            )
    if audit.rules:
        yield tag("h2", "Strongest pairs")
        yield from _table(words.rules(audit))
    yield from (tag("p", note) for note in audit.notes)
    versions = ", ".join(f"{name} {version}" for name, version in audit.versions.items())
    yield tag("p", f"Seed {audit.seed}; {versions}", class_="faint")


def _hazards(audit: Audit) -> Iterator[list[object]]:
    lines = zip(audit.generated, words.hazards(audit), strict=True)
    for at, (outcome, (status, name, detail)) in enumerate(lines):
        link = tag("a", name, href=f"#hazard-{at}") if outcome.status == "failed" else name
        yield [tag("span", status, class_=_CLASSES[outcome.status]), link, detail or outcome.reason]


def _details(audit: Audit, outcome: Outcome) -> Iterator[Markup]:
    facts = words.facts(audit, outcome)
    yield tag("dl", ((tag("dt", label), tag("dd", text)) for label, text in facts))
    if outcome.example and outcome.example.entries:
        heads, *lines = words.entries(outcome.example)
        yield table(heads, ([*line[:-1], tag("span", line[-1], class_="failed")] for line in lines))
    if outcome.fault and outcome.fault.detail:
        yield tag("details", tag("summary", "Traceback"), tag("pre", outcome.fault.detail))


def _table(lines: words.Table) -> Iterator[Markup]:
    if lines:
        yield table(lines[0], lines[1:])
