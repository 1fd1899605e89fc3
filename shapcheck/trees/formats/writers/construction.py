"""A model as a call of self-contained functions on plain data."""

import inspect
import pprint
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# All that a loader may take from its module, by the pattern that shows its use.
_IMPORTS = {
    r"\bcopy\.": "import copy",
    r"\bjson\.": "import json",
    r"@lru_cache": "from functools import lru_cache",
    r"\bPath\(": "from pathlib import Path",
    r"\bTemporaryDirectory\(": "from tempfile import TemporaryDirectory",
    r"\bAny\b": "from typing import Any",
    r"\bnp\.": "import numpy as np",
    r"\binf\b": "from numpy import inf",
}


@dataclass(frozen=True)
class Construction:
    """`load(**arguments)` is the model. `helpers` are the functions that `load` calls."""

    load: Callable[..., Any]
    arguments: dict[str, Any]
    helpers: tuple[Callable[..., Any], ...] = ()

    def build(self) -> Any:
        return self.load(**self.arguments)

    def text(self) -> str:
        lines = "".join(_argument(name, value) for name, value in self.arguments.items())
        call = f"return {self.load.__name__}(\n{textwrap.indent(lines, '    ')})\n"
        functions = [inspect.getsource(function) for function in (*self.helpers, self.load)]
        body = "\n\n".join([*functions, f"def make_model():\n{textwrap.indent(call, '    ')}"])
        imports = [line for pattern, line in _IMPORTS.items() if re.search(pattern, body)]
        return "\n".join([*imports, "", "", body])


def _argument(name: str, value: Any) -> str:
    literal = pprint.pformat(value, width=88, compact=True, sort_dicts=False)
    if "\n" in literal:
        literal = f"(\n{textwrap.indent(literal, '    ')}\n)"
    return f"{name}={literal},\n"
