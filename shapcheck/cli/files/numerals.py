"""Numbers as people write them: with a decimal point or comma, and with grouped thousands."""

import re
from typing import Any

from shapcheck.contract.extras import require

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
FLAGS = {"true": "1", "false": "0"}

_SPACERS = " \u00a0\u202f'’"
_GROUPERS = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}
# For each decimal mark, a pattern that both Python and Arrow read.
_FORMS = {
    mark: (
        rf"(?i)^[+−-]?((([0-9]+|[1-9][0-9]{{0,2}}({grouper}[0-9]{{3}})+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)$"
    )
    for mark, grouper in _GROUPERS.items()
}


def arrow(part: str = "") -> Any:
    return require(f"pyarrow{part}", "Reading a table")


def is_number(text: str, marks: str = ".,") -> bool:
    """Whether it is a number with one of these decimal marks."""
    return any(re.match(_FORMS[mark], text.strip()) for mark in marks)


def tidied(column: Any) -> Any:
    """A column of text without outer blanks, with flags as 1 and 0, and null where missing."""
    compute, array = arrow(".compute"), arrow().array
    text = compute.utf8_trim_whitespace(column).cast(arrow().string())
    flags = compute.take(
        list(FLAGS.values()), compute.index_in(compute.ascii_lower(text), array(FLAGS.keys()))
    )
    return compute.if_else(compute.is_in(text, array(MISSING)), None, compute.coalesce(flags, text))


def marks_of(text: Any) -> str:
    """The decimal marks with which every cell is a number. Both fit 12 and 1,234."""
    compute = arrow(".compute")
    matches = {mark: compute.match_substring_regex(text, form) for mark, form in _FORMS.items()}
    return "".join(m for m, found in matches.items() if compute.all(found, min_count=0).as_py())


def first_marked(text: Any) -> int:
    """The first row that has a point or a comma, or −1."""
    compute = arrow(".compute")
    return int(compute.index(compute.match_substring_regex(text, "[.,]"), True).as_py())


def parsed(text: Any, mark: str) -> Any:
    compute = arrow(".compute")
    text = compute.replace_substring_regex(text, _GROUPERS[mark], "")
    text = compute.replace_substring(compute.replace_substring(text, mark, "."), "−", "-")
    return text.cast(arrow().float64()).to_numpy()
