"""The parts of an audit's report that are about texts or images.

A report shows the contents of one row at most, and a short report that passed shows none. Texts
are quoted as Python would, so that a line break or a changed space can be seen.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from shapcheck.audits.masked.records import Masked, MaskedExample, MaskedRow
from shapcheck.audits.results import Audit
from shapcheck.causes.conventions import STOPPED_EARLY
from shapcheck.causes.maskers import OUTPUTS_REORDERED, RANDOM_ORDERS, TOP_LABELS_ONLY
from shapcheck.contract.arrays import Floats
from shapcheck.contract.words import large_count, percent, showing_error
from shapcheck.engine.results import Result
from shapcheck.reports.blocks import (
    Block,
    Code,
    Facts,
    Figure,
    Heading,
    Line,
    Paragraph,
    Span,
    Table,
)
from shapcheck.reports.figures import picture
from shapcheck.reports.writers import Markup, tag

_STATUSES = {
    "right": Span("right", "passed"),
    "wrong": Span("WRONG", "failed"),
    "differing": Span("differs", "known"),
    "unjudged": Span("not judged", "known"),
}
_CHECKED = {
    "unmasked": "with nothing masked, the output is that for your input",
    "masking": "masking leaves the other players as they were",
    "base": "the base is the output with all masked",
    "sum": "the values add up to the output for your input",
    "values": "the values are the Owen values",
    "groups": "after an early stop, the groups have their right shares",
}
# The most tokens in a table, and the most characters of a text in the short and the full report.
_TOKENS, _CHARACTERS = 10, (70, 2000)
# style.css has this many shades for each sign.
_SHADES = 4
_UP, _DOWN = np.array([214, 39, 64]), np.array([20, 110, 220])


def verdict(audit: Audit, who: str, yours: str) -> tuple[str, str] | None:
    """Return the verdict's word and sentence, unless those of a table say it as well."""
    own = audit.own
    rows = f"{len(own.wrong_rows):,} of {yours}"
    if own.check in ("runs", "shape"):
        return "FAILED", f"{who} gave no usable answer on {rows}."
    if own.check in ("unmasked", "masking"):
        return "FAILED", f"the masker changes what the model sees, on {rows}."
    if own.check == "bias":
        return "FAILED", f"{who} is biased on {rows}."
    if own.convention == OUTPUTS_REORDERED.key:
        return "COULD NOT JUDGE", "the columns of the values are not in the model's order."
    if own.convention == TOP_LABELS_ONLY.key:
        return "COULD NOT JUDGE", "the values are right for the top label's score alone."
    if own.convention in (STOPPED_EARLY.key, RANDOM_ORDERS.key):
        how = "estimated" if own.convention == RANDOM_ORDERS.key else "cut short"
        return "COULD NOT JUDGE", f"no fault was seen, but the values of {rows} are {how}."
    return None


def example(found: MaskedExample, *, full: bool) -> Iterator[Block]:
    """Yield the row, what the model got in its place, and its values beside the true ones."""
    yield Heading(f"Row {found.position}" + (f", output {found.output}" if found.output else ""))
    outputs = [each.output for each in found.inputs]
    size, error = max(map(abs, outputs)), abs(outputs[-1] - outputs[max(-2, -len(outputs))])
    numbers = showing_error(outputs, size, error)
    texts = [each.content for each in found.inputs if isinstance(each.content, str)]
    quoted = _quoted(texts, _CHARACTERS[full]) or ["the image"] * len(outputs)
    lines = zip(found.inputs, quoted, numbers, strict=True)
    yield Facts({x.role: Code(f"{text} gives {y}", wraps=True) for x, text, y in lines})
    pairs = (("given", found.given), ("true", found.true))
    values = {name: each for name, each in pairs if each is not None}
    scale = max((float(np.abs(each).max(initial=0)) for each in values.values()), default=0) or 1.0
    if len(values) == 2 and not np.allclose(values["given"], values["true"], 1e-3, 1e-6 * scale):
        values["error"] = values["given"] - values["true"]
        scale = max(scale, float(np.abs(values["error"]).max()))
    legend = f"Red raises the output and blue lowers it, by up to {scale:.3g}."
    if not texts:
        pictures = {each.role: np.asarray(each.content) for each in found.inputs}
        pictures |= {f"{name} values": _coloured(each / scale) for name, each in values.items()}
        caption = f"{legend} A pixel's value is the sum over its channels." if values else ""
        yield Figure(caption, lambda: _pictures(pictures))
    elif values and found.tokens:
        yield Figure(legend, lambda: _shaded(found.tokens, values, scale))
        yield _token_table(found.tokens, values)
        if len(texts) > 1 and "true" in values:
            yield Paragraph("The true values are those of a masker that keeps its promises.")


def _quoted(texts: Sequence[str], most: int) -> list[str]:
    """Quote the texts. Long ones are cut around the place where the last two first differ."""
    pairs = zip(*texts[-2:], strict=False) if len(texts) > 1 else ()
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    start = max(0, same - most // 2) if any(len(text) > most for text in texts) else 0
    return [
        "…" * bool(start) + repr(text[start : start + most]) + "…" * (len(text) > start + most)
        for text in texts
    ]


def _token_table(tokens: Sequence[str], values: dict[str, Floats]) -> Table:
    """List the tokens with the largest errors, or else values, in the order of the text."""
    sizes = np.abs(values.get("error", values["given"]))
    least = 1e-9 * np.abs(values["given"]).max()
    values = {name: np.where(np.abs(each) <= least, 0, each) for name, each in values.items()}
    columns = [name for name in ("true", "given") if name in values]
    rows: list[list[Line]] = [
        [
            str(at),
            Span(repr(tokens[at].strip()), "code"),
            *(f"{values[c][at]:.4g}" for c in columns),
        ]
        for at in sorted(np.argsort(-sizes, kind="stable")[:_TOKENS].tolist())
    ]
    if more := len(tokens) - len(rows):
        rows.append(["", f"… and {more:,} more", *[""] * len(columns)])
    return Table(["", "token", *columns], rows, numeric=(0, 2, 3))


def _shaded(tokens: Sequence[str], values: dict[str, Floats], scale: float) -> Markup:
    def line(numbers: Floats) -> Iterator[Markup]:
        for token, value in zip(tokens, numbers.tolist(), strict=True):
            shade = f"{'up' if value > 0 else 'down'}{round(_SHADES * abs(value) / scale)}"
            yield tag("span", token.strip() or "·", class_=f"token {shade}", title=f"{value:.4g}")

    return tag("dl", ((tag("dt", name), tag("dd", line(each))) for name, each in values.items()))


def _coloured(shares: Floats) -> Floats:
    colours = np.where(shares[..., None] > 0, _UP, _DOWN)
    return np.asarray(255 + np.abs(shares)[..., None] * (colours - 255))


def _pictures(pictures: dict[str, Floats]) -> Markup:
    each = (
        tag("div", picture(pixels, name), tag("div", name)) for name, pixels in pictures.items()
    )
    return tag("div", each, class_="pictures")


def rows(masked: Masked, own: Result) -> Iterator[Block]:
    """Yield each row's verdict and figures, and then what was checked."""
    count = own.rows
    yield Heading("Your rows")
    heads = ["row", "tokens" if masked.kind == "text" else "cells", "verdict", ""]
    heads += ["error", "distance from Shapley", "max_evals needed"]
    yield Table(heads, list(map(_cells, masked.rows)), numeric=(0, 1, 4, 5, 6))
    more = f" {count - len(masked.rows):,} more rows were judged." * (count > len(masked.rows))
    yield Paragraph(
        Span(
            "The percentages are a row's largest difference, as a share of its largest true value. "
            f"A dash marks a figure that does not apply, or that would take too long.{more}",
            "faint",
        )
    )
    checks: list[list[Line]] = [
        [
            _CHECKED[each.aspect],
            f"{each.wrong:,} of {masked.counts[each.aspect]:,}",
            f"{each.error:.3g}",
            f"{each.bound:.2g}",
        ]
        for each in own.tallies
    ]
    if checks:
        yield Table(["check", "wrong rows", "largest error", "allowed"], checks, numeric=(1, 2, 3))


def _cells(row: MaskedRow) -> list[Line]:
    shares = ("–" if each is None else percent(each) for each in (row.error, row.distance))
    return [
        str(row.position),
        f"{row.players:,}",
        _STATUSES[row.status],
        row.finding,
        *shares,
        large_count(row.budget),
    ]
