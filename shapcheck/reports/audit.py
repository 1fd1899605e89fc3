"""The report of an audit: its verdict in one sentence, the finding, and then the background."""

from collections.abc import Iterator

from shapcheck.audits.results import Audit
from shapcheck.causes.conventions import NOT_RULED_OUT
from shapcheck.contract.words import counted, percent
from shapcheck.engine.results import Noise, Result
from shapcheck.reports import bug, masked, review
from shapcheck.reports.blocks import (
    Block,
    Bullet,
    Facts,
    Heading,
    Items,
    Line,
    Paragraph,
    Section,
    Span,
    Table,
    Title,
    prose,
)
from shapcheck.reports.review import off_word
from shapcheck.truth.enumeration import duration
from shapcheck.truth.estimate import FALSE_ALARMS

# The checks that fail if the call on the user's rows gives no answer. Old files name no check.
_OF_ANSWER = ("runs", "shape", "matrix-shape", "")
_STATUSES = {
    "passed": Span("right", "passed"),
    "failed": Span("WRONG", "failed"),
    "unjudged": Span("not judged", "known"),
    "skipped": Span("skipped", "skipped"),
}
# The most wrong rows that are listed, and the most failed probes that the short report details.
_MAX_ROWS, _MAX_SHORT = 8, 3
# The verdict on a sample states the share of wrong rows that is missed with this chance.
_MISSED = 0.05


def document(audit: Audit, *, full: bool) -> Iterator[Block]:
    """Yield the report's blocks. The answer comes first, since pytest cuts a message short."""
    yield Title(*_headline(audit), audit.passed, is_undecided=not (audit.passed or audit.failures))
    yield from _finding(audit, full)
    if audit.masked and audit.masked.example and (full or not audit.passed):
        yield from masked.example(audit.masked.example, full=full)
    anchors = _detailed_probes(audit, full)
    for each, anchor in anchors.items():
        yield Section(f"Generated: {each.name}", list(bug.document(each, full=full)), anchor)
    yield from (Paragraph(prose(note, full=full)) for note in audit.notes)
    yield from _own_rows(audit, full)
    if full:
        yield from review.evidence(audit)
    if audit.generated:
        yield from _generated(audit, anchors, full)
    if audit.rules:
        yield Heading("Strongest pairs")
        rows = [
            [f"{rule.strength:.3g}", f"{rule.quality:.0%}" if rule.directions else "", str(rule)]
            for rule in audit.rules
        ]
        yield Table(["strength", "fit", "rule"], rows, numeric=(0, 1))
    yield from _meaning(audit, full)
    if full:
        yield from review.subject(audit)
        yield from review.method(audit)
        versions = ", ".join(f"{name} {version}" for name, version in audit.versions.items())
        yield Paragraph(Span(f"Seed {audit.seed}; {versions}", "faint"))


def _finding(audit: Audit, full: bool) -> Iterator[Block]:
    """Yield what is amiss on the user's rows, and what to do about it."""
    own = audit.own
    rows = {f"{off_word(own)} rows": _wrong_rows(audit)} if own.wrong_rows else {}
    if own.failure:
        further = {**rows, "note": own.reason}
        yield from bug.document(own, full=full, further=further, key=audit.key_name)
    elif own.reason:
        yield Paragraph(prose(own.reason, full=full))
        yield from [Facts({**rows})] if rows else []


def _wrong_rows(audit: Audit) -> str:
    rows = audit.own.wrong_rows
    shown = audit.wrong_keys or tuple(map(str, rows[:_MAX_ROWS]))
    more = f" and {len(rows) - len(shown):,} more" if len(rows) > len(shown) else ""
    by = f" (by {audit.key_name or 'index label'})" if audit.wrong_keys else ""
    return f"{', '.join(shown)}{more}{by}"


def _own_rows(audit: Audit, full: bool) -> Iterator[Block]:
    if audit.masked:
        yield from masked.rows(audit.masked, audit.own)
        return
    facts = _estimates(audit)
    if not (full and audit.review) and (reasons := review.reasons_in_short(audit)):
        facts["reasons"] = reasons
    # If the rows passed, the table has only zeros and rounding errors, so a short report omits it.
    has_table = audit.own.tallies and (full or audit.own.status != "passed")
    if facts or has_table:
        yield Heading("Your rows")
    if has_table:
        yield _tallies(audit.own)
    if facts:
        yield Facts({**facts})


def _meaning(audit: Audit, full: bool) -> Iterator[Block]:
    game = "The true values are path-dependent (no background)"
    if audit.background is not None:
        game = f"The true values are interventional ({counted(audit.background, 'background row')})"
    yield Heading("What the values mean")
    model = f"{audit.model} with {counted(len(audit.features), 'feature')}. {game}."
    model = f"{audit.model}." if audit.masked else model
    yield Paragraph(prose(" ".join([model, *audit.meaning]), full=full))


def _tallies(result: Result) -> Table:
    has_doubts = any(tally.doubtful for tally in result.tallies)
    counts = [f"{off_word(result)} rows", *(["in doubt"] if has_doubts else [])]
    heads = ["", *counts, "largest error", "share of top value", "allowed"]
    rows = [
        [
            tally.aspect,
            *[f"{tally.wrong:,} of {result.rows:,}", f"{tally.doubtful:,}"][: len(counts)],
            f"{tally.error:.3g}",
            percent(tally.share),
            f"{tally.bound:.2g}",
        ]
        for tally in result.tallies
    ]
    return Table(heads, rows, numeric=range(1, len(heads)))


def _detailed_probes(audit: Audit, full: bool) -> dict[Result, str]:
    """The failed probes that get a section of their own, each with its anchor."""
    failed = audit.failures if full else _distinct_failures(audit)
    shown = [each for each in failed if each is not audit.own][: None if full else _MAX_SHORT]
    return {each: f"hazard-{at}" for at, each in enumerate(shown)}


def _generated(audit: Audit, anchors: dict[Result, str], full: bool) -> Iterator[Block]:
    rows: list[list[Line]] = [
        [_STATUSES[each.status], Span(each.name, link=anchors.get(each)), _fault_in_short(each)]
        for each in audit.generated
    ]
    yield Heading("Generated rows")
    if full or not audit.passed:
        yield Table(["verdict", "kind of row", ""], rows)
    elif passed := [each.name for each in audit.generated if each.status == "passed"]:
        yield Paragraph(f"These kinds of row were tried: {'; '.join(passed)}.")
    reasons = (f"{each.name}: {each.reason}" for each in audit.generated if each.reason)
    yield Items([Bullet(prose(reason, full=full)) for reason in reasons])


def _fault_in_short(result: Result) -> str:
    if result.fault is None:
        return ""
    if result.fault.kind != "wrong":
        return result.fault.kind
    # The failure's numbers are of this aspect too.
    worst = next(tally for tally in result.tallies if tally.wrong)
    return f"off by up to {worst.error:.3g}"


def _distinct_failures(audit: Audit) -> list[Result]:
    """The failures, without those that repeat an earlier cause, hazard or exception."""
    first: dict[str, Result] = {}
    for each in audit.failures:
        assert each.fault is not None
        key = each.name if each.fault.kind == "wrong" else each.fault.key
        first.setdefault(each.cause_key or key, each)
    return list(first.values())


def _headline(audit: Audit) -> tuple[str, str]:
    """The verdict's word, and its one sentence."""
    word, sentence = _verdict(audit)
    sentence = sentence.removesuffix(".")
    if audit.explained:
        sentence += f", as values of {audit.explained}"
    if audit.scope:
        joint = ". They were read" if word == "COULD NOT JUDGE" else ","
        sentence += f"{joint} {audit.scope}"
    if word == "PASSED" and audit.sample:
        share = 1 - _MISSED ** (1 / audit.sample)
        sentence += (
            f"; up to {percent(share)} of your rows could be wrong and missed by this sample "
            f"({1 - _MISSED:.0%} confidence)"
        )
    return word, f"{sentence}."


def _verdict(audit: Audit) -> tuple[str, str]:
    own, generated_fail = audit.own, any(each.status == "failed" for each in audit.generated)
    who = audit.explainer or "the stored values"
    who_is = f"{who} {'is' if audit.explainer else 'are'}"
    yours = f"your {counted(own.rows, 'row')}"
    if audit.given_rows and own.rows < audit.given_rows:
        yours = f"the {own.rows:,} of your {audit.given_rows:,} rows that were judged"
    if audit.sample == own.rows:
        yours = f"a random {own.rows:,} of your {audit.given_rows:,} rows"
    if not own.distance:
        yours += _reference(audit)
    if audit.masked and (verdict := masked.verdict(audit, who, yours)):
        return verdict
    if own.fault and own.fault.kind == "changed":
        return "FAILED", f"{who} changes the data that it is given."
    if own.fault and own.fault.kind != "wrong" and own.check in _OF_ANSWER:
        return "FAILED", f"{who} gave no answer for your rows."
    if own.fault and not own.wrong_rows:
        return (
            "FAILED",
            f"{who} {'fails' if audit.explainer else 'fail'} the check {own.check} on your rows.",
        )
    if own.noise and own.noise.bias is not None:
        mean = f"its mean over many runs is off by {percent(own.noise.bias)}"
        return "FAILED", f"{who_is} biased: {mean} of a typical row's largest value."
    if own.fault:
        return "FAILED", f"{who_is} wrong on {len(own.wrong_rows):,} of {yours}."
    if own.status != "passed":
        word = "FAILED on generated rows" if generated_fail else "COULD NOT JUDGE"
        if own.wrong_rows and audit.reference:
            rows = f"{len(own.wrong_rows):,} of your {counted(audit.given_rows or own.rows, 'row')}"
            return word, f"{who_is} in doubt on {rows}."
        if own.convention and own.convention != NOT_RULED_OUT.key:
            return (
                word,
                f"{who} may be right, but not for the options that this audit was given.",
            )
        return word, f"there is no verdict on {who} for your rows."
    if far := own.distance:
        on_average = " on average" if own.noise and own.noise.tested_rows else ""
        return "PASSED", (
            f"{who} adds up{on_average}{_fineness(audit)} on {yours}, as {far.title} must, "
            f"and is typically {percent(far.typical)} of a row's largest value away from the "
            "Shapley values."
        )
    if own.noise and own.noise.unseen is not None and not audit.tolerance:
        return "PASSED", (
            f"{who_is} an estimate with no bias above {percent(own.noise.unseen)} on {yours}. Its "
            f"typical error is {percent(own.noise.typical)} of a row's largest value."
        )
    right = f"{who_is} right{_fineness(audit)} on {yours}"
    if audit.reference and audit.reference.sampled_rows:
        right = f"no error is seen in {who}{_fineness(audit)} on {yours}"
    if generated_fail:
        return "FAILED", f"{right}, but not on generated rows that this model also accepts."
    if not audit.passed:
        return "COULD NOT JUDGE", f"{right}, but some generated rows got no verdict."
    generated = sum(each.rows for each in audit.generated)
    return "PASSED", f"{right} and on {generated:,} generated ones." if generated else f"{right}."


def _estimates(audit: Audit) -> dict[str, str]:
    """Describe what was sampled, in the truth and by the explainer, as labelled facts."""
    facts = {}
    if (reference := audit.reference) is not None:
        seconds = duration(reference.seconds)
        facts["true values"] = f"Exact values for all rows would take about {seconds}."
        if reference.exact_rows:
            facts["true values"] += (
                f" They were computed for {counted(reference.exact_rows, 'row')}."
            )
        if reference.sampled_rows:
            facts["true values"] += (
                f" For {counted(reference.sampled_rows, 'row')} the true values were estimated by "
                "sampling, and the audit allows for that error. The chance of a false alarm is "
                f"below 1 in {round(1 / FALSE_ALARMS):,}."
            )
        if (left := audit.own.rows - reference.exact_rows - reference.sampled_rows) > 0:
            facts["true values"] += (
                f" For {counted(left, 'row')} no true values were computed, so only their sum and "
                "base value are judged."
            )
    if (far := audit.own.distance) is not None:
        facts["distance"] = (
            f"{far.title} need not equal the Shapley values, so only their sum and base are "
            f"judged. In a row, they differ from those by typically {percent(far.typical)} of "
            f"the largest, and at most by {percent(far.worst)}."
        )
    if (noise := audit.own.noise) is not None:
        facts["noise"] = (
            f"In one run at a budget of {noise.budget:,}, a row's largest error is typically "
            f"{percent(noise.typical)} of its largest value, and at most {percent(noise.worst)}."
        )
        facts["bias"] = _bias(noise)
    return facts


def _bias(noise: Noise) -> str:
    if not noise.tested_rows:
        return "There is none: that run is exact up to rounding."
    runs = f"many runs at larger budgets, on the {counted(noise.tested_rows, 'worst row')}"
    if noise.bias is not None:
        return f"The mean is off by {percent(noise.bias)} over {runs}."
    least = (
        ""
        if noise.unseen is None
        else f" A bias of {percent(noise.unseen)} would have been detected."
    )
    return f"No bias was seen in {runs}.{least}"


def _reference(audit: Audit) -> str:
    if (reference := audit.reference) is None or not reference.sampled_rows:
        return ""
    sampled = "by a sampled reference"
    if reference.resolution < 1:
        sampled += (
            f", which detects errors above {percent(reference.resolution)} of a row's largest value"
        )
    if not reference.exact_rows:
        return f" ({sampled})"
    return f" ({reference.exact_rows:,} exactly, and {reference.sampled_rows:,} {sampled})"


def _fineness(audit: Audit) -> str:
    """Say which error the user has allowed beyond rounding."""
    parts = [] if audit.decimals is None else [f"to {counted(audit.decimals, 'decimal')}"]
    if audit.tolerance:
        parts.append(f"within {100 * audit.tolerance:g}% of each row's largest value")
    return f" ({' and '.join(parts)})" if parts else ""
