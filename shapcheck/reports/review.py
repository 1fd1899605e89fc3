"""An audit's HTML page is written for a reviewer who does not know SHAP, such as a model validator.

Part - Contents:
    The finding: What to do, a failing row, and the figures behind the verdict.
    Reason codes: The counts, and the first 10 rows that differ.
    Given against true values: A plot of the 100 largest errors and 400 random values.
    Errors by feature, and worst rows: At most 20 features and 10 rows.
    What was audited: The date, and the name and SHA-256 of the model, the rows, the background and
        the values. The command hashes the files. Python hashes the cells, and a model's trees, else
        its pickle, else its predictions. If only a pipeline's last step was judged, that step and
        its rows are listed too.
    What was checked, and the method: The game, the rule of the verdict, and the error that a pass
        allows.

The JSON report holds all of that, but neither `report.exact` nor the whole table of reason codes.
Only a saved report has the whole traceback of an explainer that raised.

Both files disclose the keys of the rows that they list, the cells of a failing row, and those of a
background row that shows the failure alone. They hold no other key or cell. The JSON also has the
positions of all wrong rows. For texts or images, both files show the contents of the one row that
is furthest off, even after a pass.

Implementation:

`audits.review` gathers the facts. An audit that was saved in format version 1 has none of them, and
gets none of these sections.
"""

import math
from collections.abc import Iterator, Sequence

from shapcheck.audits.results import Audit
from shapcheck.audits.review.differences import TOP
from shapcheck.audits.review.records import Errors, Method, Place, ReasonCodes, WorstValue
from shapcheck.checks.tolerance import PASSING_SHARE
from shapcheck.contract.words import counted, listed, percent, showing_error
from shapcheck.engine.results import Result
from shapcheck.reports.blocks import (
    Block,
    Bullet,
    Fact,
    Facts,
    Figure,
    Heading,
    Items,
    Line,
    Paragraph,
    Span,
    Table,
)
from shapcheck.reports.figures import error_chart


def subject(audit: Audit) -> Iterator[Block]:
    """Yield the date, and the names and hashes of what was audited."""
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
    """Yield the reason codes that differ, and the errors by feature and by row."""
    if audit.review and audit.review.reasons:
        yield from _reason_codes(audit.review.reasons)
    if audit.review and audit.review.errors:
        yield from _errors(audit.review.errors, audit.own)


def method(audit: Audit) -> Iterator[Block]:
    """Yield what was and was not checked, and how."""
    if audit.review:
        yield from _coverage(audit, audit.review.method)
        yield from _method_in_words(audit, audit.review.method)


# Reason codes

_WHOLE_TABLE = "report.reason_codes() or --write-reasons"
_FURTHEST = {"size": "from zero", "positive": "above zero", "negative": "below zero"}


def reasons_in_short(audit: Audit) -> str:
    """Say in a line on how many rows the reason codes differ."""
    own, codes = audit.own, audit.review.reasons if audit.review else None
    if codes:
        return _reason_counts(codes) + (
            f" To list those rows, use {_WHOLE_TABLE}." if codes.changed else ""
        )
    if not (own.reranked or own.flipped):
        return ""
    return (
        f"The top {TOP} features, or their order, change on {counted(own.reranked, 'row')}. "
        f"One of them changes its sign on {counted(own.flipped, 'row')}."
    )


def _reason_codes(codes: ReasonCodes) -> Iterator[Block]:
    yield Heading("Reason codes")
    yield Paragraph(
        f"A row's reason codes are the features whose values are furthest {_FURTHEST[codes.by]}. "
        + _reason_counts(codes)
    )
    if not codes.first:
        return
    heads, places = _place_columns([row.place for row in codes.first])
    rows = [
        [*place, ", ".join(row.changes), _reasons_text(row.true), _reasons_text(row.given)]
        for place, row in zip(places, codes.first, strict=True)
    ]
    yield Table([*heads, "differs in", "true reasons", "given reasons"], rows, numeric=(0,))
    if codes.changed > len({row.place.position for row in codes.first}):
        yield Paragraph(f"Only the first rows are shown. For all, use {_WHOLE_TABLE}.")


def _reason_counts(codes: ReasonCodes) -> str:
    sign = "" if codes.by == "size" else f" {codes.by}"
    top, rows = f"The top {codes.top}{sign} reasons", counted(codes.rows, "row")
    if not codes.changed and codes.is_listed:
        return f"{top} are the true ones: 0 of {rows} differ."
    if not codes.changed:
        return f"{top}, their order and their signs are the true ones: 0 of {rows} differ."
    kinds = {
        "other features": codes.features,
        "the same features in another order": codes.order,
        "an opposite sign": codes.sign,
    }
    counts = ", ".join(f"{kind} on {count:,}" for kind, count in kinds.items() if count)
    return f"{top} differ from the true ones on {codes.changed:,} of {rows}: {counts}."


def _reasons_text(reasons: Sequence[tuple[str, float]]) -> str:
    # A name and its value stay on one line.
    texts = (n if math.isnan(v) else f"{n}\N{NO-BREAK SPACE}{v:+.3g}" for n, v in reasons)
    return ", ".join(texts) or "none"


# Errors


def _errors(errors: Errors, own: Result) -> Iterator[Block]:
    word = off_word(own)
    statuses = {
        "right": Span("right", "passed"),
        "doubtful": Span("in doubt", "known"),
        "wrong": Span(word, "failed" if own.status == "failed" else "known"),
    }
    yield Heading("Given against true values")
    yield _chart(errors, word, has_failed=own.status == "failed")
    yield Heading("Errors by feature")
    rows = [
        [
            each.name,
            f"{each.wrong_rows:,}",
            *(f"{x:.3g}" for x in (each.largest, each.mean, each.size)),
        ]
        for each in errors.features
    ]
    yield Paragraph("The features with the largest errors, beside the mean size of their values:")
    heads = ["feature", f"{word} rows", "largest error", "mean error", "mean true size"]
    yield Table(heads, rows, numeric=(1, 2, 3, 4))
    if worst := [each for each in errors.worst if each.given != each.true]:
        yield Heading("Worst rows")
        yield Paragraph("Each row's largest error, as a share of that row's largest true value:")
        heads, places = _place_columns([each.place for each in worst])
        lines = [
            [*place, *_worst_cells(each), statuses[each.status]]
            for place, each in zip(places, worst, strict=True)
        ]
        numeric = 0, *range(len(heads) + 1, len(heads) + 4)
        yield Table([*heads, "feature", "true", "given", "error", ""], lines, numeric)


def off_word(result: Result) -> str:
    """Choose the word for values that are off: "wrong", "noisy" or "differing".

    A sampler's noise is not wrong, and neither are values that follow another convention.
    """
    if result.noise and result.status != "failed" and not result.tallies:
        return "noisy"
    return "differing" if result.status == "unjudged" and result.wrong_rows else "wrong"


def _chart(errors: Errors, word: str, *, has_failed: bool) -> Figure:
    legend = (
        "Dots are right.",
        "Rings are values that could not be judged.",
        f"Crosses are {word} values.",
    )
    note = ""
    if errors.count > len(errors.points):
        note = (
            f"Of {errors.count:,} values, the plot shows those with the largest errors, and "
            "others drawn at random."
        )
    return error_chart(errors.points, legend, note, has_failed=has_failed)


def _worst_cells(value: WorstValue) -> list[Line]:
    error = abs(value.given - value.true)
    numbers = showing_error([value.true, value.given], abs(value.true), error)
    return [value.feature, *numbers, percent(value.share)]


def _place_columns(places: Sequence[Place]) -> tuple[list[str], list[list[str]]]:
    """Return the headings and cells that identify rows in a table, without empty columns."""
    columns = {
        "row": [str(place.position) for place in places],
        "label": [place.label or str(place.position) for place in places],
        "output": [str(place.output) for place in places],
    }
    if not any(place.label for place in places):
        del columns["label"]
    if all(place.output is None for place in places):
        del columns["output"]
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))


# What was checked

# For each aspect, its entry in the list of what was checked, and in the list of what was not.
_ASPECTS = {
    "values": (
        "Every SHAP value that was given, against the true one",
        "The SHAP values themselves.",
    ),
    "base": ("The base value", "The base value."),
    "sum": ("That the values lead from the base to the model's own prediction", None),
    "interactions": ("Every interaction value", "Interaction values."),
    "reasons": ("That the stored reasons are the true ones", None),
    "prediction": ("The stored prediction, against the model's own", None),
}
_HAZARDS = 12


def _coverage(audit: Audit, method: Method) -> Iterator[Block]:
    yield Heading("What was checked")
    yield Items([Bullet(line) for line in _checked(audit)] or [Bullet("Nothing.")])
    yield Heading("What was not checked")
    yield Items([Bullet(line) for line in _unchecked(audit, method)])


def _checked(audit: Audit) -> Iterator[str]:
    for tally in audit.own.tallies:
        end = ", with no verdict" if audit.own.status == "unjudged" else ""
        what = _ASPECTS[tally.aspect][0]
        if tally.aspect == "values" and audit.reference and audit.reference.sampled_rows:
            what += " or a sampled estimate of it"
        yield f"{what}, on {counted(audit.own.rows, 'row')}{end}."
    if further := audit.own.further_checks:
        yield f"These further checks: {', '.join(further)}."
    if noise := audit.own.noise:
        yield f"How far one run of the sampler is off, on {counted(audit.own.rows, 'row')}."
        if noise.tested_rows:
            yield f"Whether its mean is biased, on {counted(noise.tested_rows, 'row')}."
    if judged := [each for each in audit.generated if each.rows]:
        rows = counted(sum(each.rows for each in judged), "generated row")
        yield f"The explainer on {rows}: {listed((each.name for each in judged), _HAZARDS)}."


def _unchecked(audit: Audit, method: Method) -> Iterator[str]:
    own = audit.own
    checked = {tally.aspect for tally in own.tallies}
    if own.noise and not checked:
        # A sampler's tallies are not kept, so nothing is claimed of its base.
        checked = {"values", "base"}
    yield from (text for name, (_, text) in _ASPECTS.items() if text and name not in checked)
    if {"values", "reasons"} <= checked and audit.scope:
        yield "The values of features that are not among a row's stored reasons."
    if left := (audit.given_rows or own.rows) - own.rows:
        yield f"{left:,} of the {audit.given_rows:,} rows that were given."
    if method.output is not None:
        yield f"All but output {method.output} of the model's {method.outputs} outputs."
    if not any(each.rows for each in audit.generated):
        yield "Any other rows. The same method can be wrong on rows with other values."
    elif others := [each.name for each in audit.generated if not (each.rows or each.fault)]:
        yield f"Generated rows with {listed(others, _HAZARDS)}."
    if audit.background is not None:
        yield "Whether the background suits the purpose. Another one gives other true values."
    yield (
        "Whether the model is accurate or fair. Right values describe the model, and not what "
        "causes the outcome."
    )


# The game and the method in plain words

_SHAPLEY = (
    "A SHAP value is a feature's share of the gap between a row's prediction and the base value: "
    "what knowing that feature adds, averaged over every order in which features can become known."
)
_SOLVERS = {
    "trees": "They are exact, and were computed from the model's trees.",
    "formula": "They are exact, and were computed from the model's parameters.",
    "enumeration": "They are exact: the model was called on every subset of the features.",
    "sampling": "Some or all are estimates from the model's predictions, with a stated error.",
}
_INDEPENDENT = (
    "No explainer library takes part, and they were checked to add up to the model's own "
    "predictions."
)
_LISTED = 8


def _method_in_words(audit: Audit, method: Method) -> Iterator[Block]:
    yield Heading("Method")
    yield Facts(
        {
            "SHAP values": f"Here they are {method.index}." if method.index else _SHAPLEY,
            "the game": " ".join(_game(audit, method)),
            "true values": f"{_SOLVERS[method.solver]} {_INDEPENDENT}",
            "the verdict": " ".join(_rule(audit, method)),
        }
    )


def _game(audit: Audit, method: Method) -> Iterator[str]:
    """Yield the sentences that say what it means for a feature to be unknown."""
    if audit.background is None:
        yield (
            "Path-dependent. At a split on a feature that is not known, both branches count, each "
            "by its weight in the training data, as the model recorded it."
        )
    else:
        yield (
            "Interventional. The features that are not known are filled in from each row of the "
            f"background ({counted(audit.background, 'row')}), and the predictions are averaged"
            + (" with the given weights." if method.is_weighted else ".")
        )
    if method.link:
        yield "That average is then turned into log-odds."
    if method.has_offset:
        yield "Each row's offset is part of its base value."
    if method.is_pipeline:
        yield "A feature is a column as the pipeline receives it, before any encoding."
    if method.groups:
        groups = (f"{name} ({listed(columns, _LISTED)})" for name, columns in method.groups)
        yield f"Each of these groups counts as one feature: {listed(groups, _LISTED)}."


def _rule(audit: Audit, method: Method) -> Iterator[str]:
    """Yield the sentences that say when a value passes."""
    if audit.own.noise and not audit.tolerance:
        yield (
            "A sampler passes if its mean over many seeds, at growing budgets, shows no bias. Its "
            "values stay estimates, with the noise that is stated above."
        )
        if (unseen := audit.own.noise.unseen) is not None:
            yield f"A bias below {percent(unseen)} of a row's largest value would not show."
        return
    yield from _resolution(audit, method)
    yield (
        "A larger error is FAILED, unless rounding could still explain it. Then the verdict is "
        "COULD NOT JUDGE, which is not a pass."
    )


def _resolution(audit: Audit, method: Method) -> Iterator[str]:
    """Yield the error that a pass allows, with the figures that the verdict gives."""
    allowed = []
    if audit.decimals is not None:
        allowed.append(f"rounding to {counted(audit.decimals, 'decimal')}, as declared")
    if audit.tolerance:
        allowed.append(f"{100 * audit.tolerance:g}% of its row's largest true value, as declared")
    reference = audit.reference
    is_sampled = bool(reference and reference.sampled_rows)
    if is_sampled:
        allowed.append("the error of the sampled reference")
    if allowed:
        yield f"A value passes if its error is within {' plus '.join(allowed)}."
    else:
        yield (
            f"A value passes if rounding in {method.precision} can explain its error, and that "
            f"error is at most {PASSING_SHARE:.1%} of its row's largest true value."
        )
    if reference and is_sampled:
        size = percent(reference.resolution) if reference.resolution < 1 else "all"
        yield f"A sampled row can hide an error of up to {size} of its largest value."
