"""Data as Python text."""

import textwrap

import numpy as np

from shapcheck.contract.arrays import Floats

_WIDTH = 100


def array(numbers: Floats) -> str:
    """Every float is exact. The text may name `nan` and `inf`."""
    return f"np.array({nested(np.asarray(numbers).tolist())})"


def nested(items: object, indent: str = "") -> str:
    """Lists of numbers, with a line for each row where they do not fit on one."""
    text, inner = repr(items), indent + "    "
    if not isinstance(items, list) or len(inner + text) < _WIDTH - 20:
        return text
    if isinstance(items[0], list):
        lines = [f"{inner}{nested(item, inner)}," for item in items]
    else:
        wrapped = textwrap.wrap(f"{text[1:-1]},", _WIDTH - len(inner), break_on_hyphens=False)
        lines = [inner + line for line in wrapped]
    return "\n".join(["[", *lines, f"{indent}]"])


def indented(code: str) -> str:
    return textwrap.indent(code.strip(), "    ")


def comment(text: str) -> str:
    """No character of the text can end the comment."""
    lines = (
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in text.split("\n")
    )
    wrapped = (part for line in lines for part in textwrap.wrap(line, _WIDTH - 2) or [""])
    return "\n".join(f"# {line}".rstrip() for line in wrapped)
