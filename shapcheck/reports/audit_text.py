"""An audit in words. The HTML page shows the same sentences and tables."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np

from shapcheck.audits.judging import TOP
from shapcheck.audits.results import Audit, Entry, Example, Outcome, Tally

Table = list[list[str]]

STATUS = {"passed": "right", "failed": "WRONG", "unjudged": "not judged", "skipped": "skipped"}
_WIDTH, _LABEL = 100, 14
_MAX_ENTRIES, _MAX_CELLS, _MAX_ROWS, _MAX_FULL = 10, 12, 8, 3


def whole(audit: Audit) -> str:
    """The verdict comes first, since pytest cuts a long message short."""
    parts = [f"{_filled(verdict(audit))}\n{_filled(setting(audit))}"]
    parts.append(_section("Your rows", audit, audit.own, tallies(audit.own)))
    if audit.generated:
        parts.append(f"Generated rows\n{_aligned(hazards(audit), numeric=())}")
        reasons = dict.fromkeys(f"{o.name}: {o.reason}" for o in audit.generated if o.reason)
        parts.append("\n".join(_filled(reason, 2) for reason in reasons))
    parts += [_section(f"Generated: {o.name}", audit, o, []) for o in telling(audit)[:_MAX_FULL]]
    if audit.rules:
        parts.append(f"Strongest pairs\n{_aligned(rules(audit), numeric=(0, 1))}")
    return "\n\n".join(filter(None, [*parts, "\n".join(map(_filled, audit.notes))]))


def verdict(audit: Audit) -> str:
    own, hazardous = audit.own, sum(each.status == "failed" for each in audit.generated)
    who = audit.explainer or "the stored values"
    is_ = f"{who} {'is' if audit.explainer else 'are'}"
    if own.fault and own.fault.kind != "wrong":
        return f"FAILED: {who} gave no answer for your rows."
    if own.fault:
        return f"FAILED: {is_} wrong on {len(own.wrong_rows):,} of your {_rows(own.rows)}."
    if own.status != "passed":
        lead = "FAILED on generated rows" if hazardous else "COULD NOT JUDGE"
        return f"{lead}: there is no verdict on {who} for your rows."
    right = f"{is_} right on your {_rows(own.rows)}"
    if hazardous:
        return f"FAILED: {right}, but not on generated rows that this model also accepts."
    if not audit.passed:
        return f"COULD NOT JUDGE: {right}, but some generated rows got no verdict."
    generated = sum(each.rows for each in audit.generated)
    return f"PASSED: {right}" + (f" and on {generated:,} generated ones." if generated else ".")


def setting(audit: Audit) -> str:
    game = "Path-dependent game"
    if audit.background is not None:
        game = f"Interventional game, with a background of {_rows(audit.background)}"
    return f"{audit.model} with {len(audit.features):,} features. {game}."


def tallies(outcome: Outcome) -> Table:
    def line(tally: Tally) -> list[str]:
        figures = f"{tally.error:.3g}", _share(tally.share), f"{tally.bound:.2g}"
        return [tally.aspect, f"{tally.wrong:,} of {outcome.rows:,}", *figures]

    heads = ["", "wrong rows", "largest error", "of the row's top value", "allowed"]
    return [heads, *map(line, outcome.tallies)] if outcome.tallies else []


def hazards(audit: Audit) -> Table:
    def detail(outcome: Outcome) -> str:
        if outcome.fault is None:
            return ""
        if outcome.fault.kind != "wrong":
            return outcome.fault.kind
        worst = max(outcome.tallies, key=lambda tally: (tally.wrong > 0, tally.error))
        return f"off by up to {worst.error:.3g}"

    return [[STATUS[each.status], each.name, detail(each)] for each in audit.generated]


def rules(audit: Audit) -> Table:
    lines = [
        [f"{rule.strength:.3g}", f"{rule.quality:.0%}" if rule.directions else "", str(rule)]
        for rule in audit.rules
    ]
    return [["strength", "fit", "rule"], *lines]


def telling(audit: Audit) -> list[Outcome]:
    """The failures on generated rows, without those that repeat an earlier cause or exception."""
    first: dict[str, Outcome] = {}
    for each in audit.failures:
        assert each.fault is not None
        # Messages can differ in a shape or a value alone.
        habit = re.split(r"[:(]", each.fault.message)[0]
        own_words = each.name if each.fault.kind == "wrong" else habit
        first.setdefault(each.cause or own_words.removesuffix(", in the background"), each)
    return [each for each in first.values() if each is not audit.own]


def facts(audit: Audit, outcome: Outcome) -> list[tuple[str, str]]:
    """Labelled sentences about a failure. Those that do not apply are left out."""
    is_own, example = outcome is audit.own, outcome.example
    found = [
        ("fault", outcome.fault.message if outcome.fault else ""),
        ("likely cause", outcome.cause or ""),
        ("effect", _effect(outcome) if is_own else ""),
        ("wrong rows", _some([str(row) for row in outcome.wrong_rows], _MAX_ROWS) * is_own),
        *(_example(audit, example) if example else []),
        ("note", outcome.reason * is_own),
    ]
    return [(label, text) for label, text in found if text]


def entries(example: Example) -> Table:
    """The numbers with the largest errors, in the order of the features."""
    errors = np.nan_to_num([abs(e.actual - e.expected) for e in example.entries], nan=np.inf)
    shown = [example.entries[at] for at in sorted(np.argsort(-errors)[:_MAX_ENTRIES])]
    # Enough digits to show the error.
    size = max(abs(entry.expected) for entry in shown)
    digits = int(np.clip(np.log10(size / errors.max() + 1) + 3, 5, 17))

    def line(entry: Entry) -> list[str]:
        numbers = (entry.expected, entry.actual)
        tidy = (f"{0 if abs(n) < errors.max() * 1e-6 < np.inf else n:.{digits}g}" for n in numbers)
        return [entry.name, entry.given, *tidy, "wrong" * entry.is_wrong]

    more = len(example.entries) - len(shown)
    rest = [[f"… and {more:,} more", "", "", "", ""]] if more else []
    return [
        ["", "value" if shown[0].given else "", "expected", "actual", ""],
        *map(line, shown),
        *rest,
    ]


def _effect(outcome: Outcome) -> str:
    if not any(tally.aspect == "values" and tally.wrong for tally in outcome.tallies):
        return ""
    if not (outcome.reranked or outcome.flipped):
        return f"The top {TOP} features keep their order and their signs on every row."
    return (
        f"The top {TOP} features, or their order, change on {_rows(outcome.reranked)}. "
        f"One of them changes its sign on {_rows(outcome.flipped)}."
    )


def _example(audit: Audit, example: Example) -> list[tuple[str, str]]:
    which = "a generated row" if example.position is None else f"row {example.position}"
    which += f" (index {example.label})" * (example.label is not None)
    which += f", output {example.output}" * (example.output is not None)
    which += f", in a call with {_rows(example.rows)}" * (example.rows > 1)
    has_cells = any(entry.given for entry in example.entries)
    background = ""
    if example.background_size == 1:
        place = "".join(f"row {at}: " for at in example.background_positions)
        background = place + _cells(audit.features, example.background[0])
    elif example.background_size and audit.explainer:
        places = "".join(f", from row {at} on" for at in example.background_positions[:1])
        background = f"It fails with {_rows(example.background_size)}{places}."
    return [
        ("example", which if has_cells else f"{which}: {_cells(audit.features, example.row)}"),
        ("trigger", _some(example.culprits, _MAX_CELLS)),
        ("background", background),
    ]


def _cells(names: Sequence[str], cells: Sequence[str]) -> str:
    return _some([f"{name}={cell}" for name, cell in zip(names, cells, strict=True)], _MAX_CELLS)


def _section(title: str, audit: Audit, outcome: Outcome, table: Table) -> str:
    lines = [
        textwrap.fill(
            text,
            _WIDTH,
            initial_indent=f"  {label:<{_LABEL}}",
            subsequent_indent=" " * (_LABEL + 2),
        )
        for label, text in facts(audit, outcome)
    ]
    example, fault = outcome.example, outcome.fault
    blocks = [
        _aligned(table, numeric=(1, 2, 3, 4)),
        "\n".join(lines),
        _aligned(entries(example), numeric=(1, 2, 3)) if example and example.entries else "",
        textwrap.indent(fault.detail, "  ") if fault else "",
    ]
    return f"{title}\n" + "\n\n".join(filter(None, blocks))


def _aligned(table: Table, numeric: Sequence[int]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    cells = (
        (c.rjust(widths[j]) if j in numeric else c.ljust(widths[j]) for j, c in enumerate(line))
        for line in table
    )
    return "\n".join(f"  {'  '.join(line)}".rstrip() for line in cells)


def _share(share: float) -> str:
    return "under 0.01%" if share < 1e-4 else f"{100 * share:,.{2 if share < 0.1 else 0}f}%"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _some(items: Sequence[str], most: int) -> str:
    more = len(items) - most
    return ", ".join(items[:most]) + f" and {more:,} more" * (more > 0)


def _filled(text: str, indent: int = 0) -> str:
    return textwrap.indent(textwrap.fill(text, _WIDTH - indent), " " * indent)
