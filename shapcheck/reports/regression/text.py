"""Data as Python text."""

import pprint
import textwrap

import numpy as np

from shapcheck.contract.arrays import Floats

_WIDTH = 100


def array(numbers: Floats) -> str:
    """Every float is exact. The text may name `nan` and `inf`."""
    text = pprint.pformat(np.asarray(numbers).tolist(), width=_WIDTH - 20, compact=True)
    return f"np.array(\n{indented(text)}\n)" if "\n" in text else f"np.array({text})"


def literal(value: object) -> str:
    return array(value) if isinstance(value, np.ndarray) else repr(value)


def indented(code: str) -> str:
    return textwrap.indent(code.strip(), "    ")


def comment(text: str) -> str:
    """No character of the text can end the comment."""
    lines = (
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in text.split("\n")
    )
    wrapped = (part for line in lines for part in textwrap.wrap(line, _WIDTH - 2) or [""])
    return "\n".join(f"# {line}".rstrip() for line in wrapped)
