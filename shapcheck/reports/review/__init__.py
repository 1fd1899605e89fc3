"""The parts of an audit's report that are for a reviewer. Version 1 audits have none of them."""

from collections.abc import Iterator

from shapcheck.audits.results import Audit
from shapcheck.reports.blocks import Block, Bullet, Fact, Facts, Heading, Span
from shapcheck.reports.review import coverage, errors, reasons, words
from shapcheck.reports.review.reasons import reasons_in_short

__all__ = ["evidence", "method", "reasons_in_short", "subject"]


def subject(audit: Audit) -> Iterator[Block]:
    """The date, and the names and hashes of what was audited."""
    if audit.review is None:
        return
    facts: dict[str, Fact] = {"date": f"{audit.review.date} (UTC)"}
    if audit.explainer:
        facts["explainer"] = audit.explainer
    for each in audit.review.inputs:
        digest = Span(f"SHA-256 of {each.hashed}: ", "faint"), Span(each.sha256, "code")
        facts[each.role] = Bullet(each.name, [digest])
    yield Heading("What was audited")
    yield Facts(facts)


def evidence(audit: Audit) -> Iterator[Block]:
    if audit.review and audit.review.reasons:
        yield from reasons.blocks(audit.review.reasons)
    if audit.review and audit.review.errors:
        yield from errors.blocks(audit.review.errors, audit.own)


def method(audit: Audit) -> Iterator[Block]:
    if audit.review:
        yield from coverage.blocks(audit, audit.review.method)
        yield from words.blocks(audit, audit.review.method)
