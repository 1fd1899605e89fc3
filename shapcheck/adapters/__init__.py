"""A built-in name, such as `shap.tree`, stands for a released explainer.

Use the name wherever an explainer is asked for, as in `shapcheck run shap.tree xgboost`. A pattern
such as `"shap.*"` stands for several names, and leaves out the explainers of networks if torch is
not installed. A fork that is imported as `shap` needs nothing more. For another import name, add it
after an `@`, as in `"shap.*@myfork"`.

An adapter calls its library as documented, and never repairs the output. If the library says that
it does not support a case, the case is refused, which is neither a pass nor a failure. Any other
exception is a failure.

A built-in also runs its ways, which are other entry points to the same answer. A name such as
`shap.tree+call` runs one way alone. Most ways get only a few scenarios and checks, which
`adapters.get(name).select` lists.

Each entry below gives the built-in's declaration, in the terms
of `shapcheck.explainer`. "Takes" lists the optional arguments that the built-in
is tested with, and M is the number of features.

Implementation:

Each explainer library has a module here, which imports the library only when it is called.

To add a built-in, write its adapter and its snippet in the library's module, and list the pair in
that module's `BUILT_INS`. `interface` describes both. A further way to call it is declared with
`interface.way_of`. An adapter's docstring says what it calls, for the reference.
"""

from dataclasses import replace
from functools import cache
from typing import Any

from shapcheck.adapters import (
    captum,
    catboost,
    lightgbm,
    shap,
    shap_objects,
    shapiq,
    woodelf,
    xgboost,
)
from shapcheck.adapters.interface import BuiltExplainer, BuiltIn, Usage
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Explainer

_BUILT_INS: dict[str, BuiltIn] = {
    each.explainer.name: each
    for library in (shap, xgboost, lightgbm, catboost, shapiq, woodelf, captum)
    for each in library.BUILT_INS
}
# The names of the built-ins with those of their other ways, such as "shap.tree+call", and without.
LABELS: tuple[str, ...] = tuple(_BUILT_INS)
NAMES: tuple[str, ...] = tuple(name for name in LABELS if "+" not in name)


@cache
def get(name: str) -> Explainer:
    """Return a built-in explainer. "shap.tree@myfork" is "shap.tree" on the module `myfork`."""
    plain, at, fork = name.partition("@")
    if plain not in _BUILT_INS:
        raise unknown("explainer", plain, LABELS if "+" in plain else NAMES)
    if not at:
        return _BUILT_INS[plain].explainer
    if not plain.startswith("shap."):
        raise UsageError(f"Only the shap explainers take a fork's name. Use {plain}, not {name}.")
    if not all(part.isidentifier() for part in fork.split(".")):
        raise UsageError(
            f"{fork!r} is not the name of a module. After the @, give the name by which the fork "
            f"is imported, as in {plain}@myfork."
        )
    of_fork = {each.explainer.name: each.explainer for each in shap.built_ins(fork)}
    ways = {way: get(f"{plain}+{way}@{fork}") for way in of_fork[plain].ways}
    return replace(of_fork[plain], name=name, ways=ways)


def is_built_in(explainer: Explainer) -> bool:
    """Tell a built-in explainer from a user's function, which may have the same name."""
    try:
        return get(explainer.name).function is explainer.function
    except UsageError:
        return False


def snippet(name: str, usage: Usage) -> str:
    """Return Python statements that make the call of a built-in explainer without shapcheck."""
    plain, _, fork = name.partition("@")
    lines = list(_BUILT_INS[plain].snippet(usage))
    if plain.startswith("shap."):
        lines.insert(0, f"import {fork} as shap" if fork else "import shap")
    elif plain.startswith("shapiq.") and "import shapiq" not in lines:
        lines.insert(0, "import shapiq")
    return "\n".join(lines)


def read_object(given: Any) -> BuiltExplainer | None:
    """Read an explainer object of shap or shapiq. Return None for anything else."""
    return shap_objects.read(given) or shapiq.read(given)
