"""Whether the reason codes are the true ones."""

from collections.abc import Iterator, Sequence

from shapcheck.audits.results import Audit
from shapcheck.audits.review.reasons import TOP
from shapcheck.audits.review.records import ReasonCodes
from shapcheck.contract.words import counted
from shapcheck.reports.blocks import Block, Heading, Paragraph, Table
from shapcheck.reports.review.places import place_columns

_WHOLE_TABLE = "report.reason_codes() or --write-reasons"


def reasons_in_short(audit: Audit) -> str:
    own, codes = audit.own, audit.review.reasons if audit.review else None
    if codes:
        return _counts(codes) + (f" For those rows, use {_WHOLE_TABLE}." if codes.changed else "")
    if not (own.reranked or own.flipped):
        return ""
    return (
        f"The top {TOP} features, or their order, change on {counted(own.reranked, 'row')}. "
        f"One of them changes its sign on {counted(own.flipped, 'row')}."
    )


def blocks(codes: ReasonCodes) -> Iterator[Block]:
    yield Heading("Reason codes")
    yield Paragraph(
        "A row's reason codes are the features whose values are furthest from zero. "
        + _counts(codes)
    )
    if not codes.first:
        return
    heads, places = place_columns([row.place for row in codes.first])
    rows = [
        [*place, ", ".join(row.changes), _listed(row.true), _listed(row.given)]
        for place, row in zip(places, codes.first, strict=True)
    ]
    yield Table([*heads, "differs in", "true reasons", "given reasons"], rows, numeric=(0,))
    if codes.changed > len({row.place.position for row in codes.first}):
        yield Paragraph(f"These are the first of them. For all, use {_WHOLE_TABLE}.")


def _counts(codes: ReasonCodes) -> str:
    top, rows = f"The top {codes.top} reasons", counted(codes.rows, "row")
    if not codes.changed:
        return f"{top}, their order and their signs are the true ones: 0 of {rows} differ."
    return (
        f"{top} differ from the true ones on {codes.changed:,} of {rows}: other features on "
        f"{codes.features:,}, the same in another order on {codes.order:,}, and an opposite sign "
        f"on {codes.sign:,}."
    )


def _listed(reasons: Sequence[tuple[str, float]]) -> str:
    # A name and its value stay on one line.
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{value:+.3g}" for name, value in reasons) or "none"
