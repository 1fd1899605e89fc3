"""Gets the explainer into a regression test: as a copy, by an import, or as a place to edit."""

import os
from collections.abc import Iterable
from pathlib import Path

from shapcheck.contract import extensions
from shapcheck.reports.regression.copying import Copier
from shapcheck.reports.regression.syntax import Uncopyable
from shapcheck.reports.regression.text import comment
from shapcheck.runners.targets import Locator, Target

_IMPORTED = """\
import pkgutil
import sys

sys.path.insert(0, {folder!r})
explainer = pkgutil.resolve_name({name!r})"""
_MISSING = """\
def explainer(**arguments):
    raise NotImplementedError("EDIT: replace this function with the explainer, or import it.")"""


def include(target: Target, imports: Iterable[str], reserved: Iterable[str]) -> tuple[str, Copier]:
    """The name to call the explainer by, and the code behind it."""
    function = target.explainer.function
    home = getattr(getattr(function, "func", function), "__module__", None)
    own = getattr(function, "__name__", "")
    copier = Copier(home, imports, reserved)
    try:
        return copier.name(function, own if own.isidentifier() else "explainer"), copier
    except (Uncopyable, SyntaxError, ValueError, RecursionError) as reason:
        note = comment(f"The explainer could not be copied: {reason}.")
    copier = Copier(None, imports, reserved)
    code = _import(target.locator) if target.locator else _MISSING
    copier.definitions.append(f"{note}\n{code}")
    return "explainer", copier


def _import(locator: Locator) -> str:
    source, colon, attribute = locator.name.replace("::", ":").rpartition(":")
    if not colon:
        offered = extensions.offered("explainers").get(locator.name)
        return _IMPORTED.format(folder=".", name=offered.value) if offered else _MISSING
    path = locator.files[-1][1] if locator.files else source
    if not path.endswith(".py"):
        return _IMPORTED.format(folder=".", name=f"{source}:{attribute}")
    file = Path(path).resolve()
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    module = ".".join(file.relative_to(root).with_suffix("").parts)
    return _IMPORTED.format(folder=os.path.relpath(root), name=f"{module}:{attribute}")
