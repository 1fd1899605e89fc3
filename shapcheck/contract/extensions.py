"""Another package adds to shapcheck through entry points.

Installing such a package adds no test by itself. `shapcheck list` shows what is on offer, and
examples/extension in the repository has one entry point of each group.

Entry point group:
    `shapcheck.explainers`: An `Explainer`. Use its name like that of a built-in explainer.
    `shapcheck.models`: A `models.Library`. Use its name in `models=`, or pass one of its models or
        model files.
    `shapcheck.oracles`: An `Oracle`, or any object with `background`, `predict(X)` and
        `explain(X)`, on up to 12 features. `--include NAME` makes it a scenario for callables, with
        rows drawn from the values of its background. Its closed form is compared with enumeration
        on every use, and no explainer is blamed for a mismatch.
    `shapcheck.scenarios`: A `Scenario`, from `scenarios.declare`. Add it with `--include NAME`.
    `shapcheck.hazards`: A `Hazard`, from `scenarios.declare_hazard`. Add it to a run or an audit
        with `--include NAME`.
    `shapcheck.checks`: A `Check`, from `checks.declare`. Add it with `--include NAME`.
    `shapcheck.causes`: A `Cause`, from `causes.declare`. It is tried on any failure that no
        built-in cause explains.

Implementation:

This module imports entry points and optional libraries.
Nothing is imported until it is needed, and a missing library gives an error that says how to
install it. A stored file may come from a stranger, so a name in one never imports an extension.
"""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal, get_args

from shapcheck.contract.errors import ShapcheckError, UsageError, unknown

# Import name: (distribution, the shapcheck extra that installs it).
_SOURCES = {
    "captum": ("captum", "captum"),
    "catboost": ("catboost", "catboost"),
    "cv2": ("opencv-python-headless", "image"),
    "joblib": ("joblib", "audit"),
    "lightgbm": ("lightgbm", "lightgbm"),
    "matplotlib": ("matplotlib", "plots"),
    "onnx": ("onnx", "onnx"),
    "onnxruntime": ("onnxruntime", "onnx"),
    "openpyxl": ("openpyxl", "audit"),
    "pandas": ("pandas", "audit"),
    "pyarrow": ("pyarrow", "audit"),
    "scipy": ("scipy", "sklearn"),
    "shap": ("shap", "shap"),
    "shapiq": ("shapiq", "shapiq"),
    "sklearn": ("scikit-learn", "sklearn"),
    "skops": ("skops", "audit"),
    "torch": ("torch", "torch"),
    "transformers": ("transformers", "text"),
    "woodelf": ("woodelf-explainer", "woodelf"),
    "xgboost": ("xgboost", "xgboost"),
}


def installed(module: str) -> bool:
    """Whether the module's package can be found, without importing it."""
    return find_spec(module.partition(".")[0]) is not None


def missing(module: str, purpose: str) -> UsageError:
    """Build the error for a library that `purpose` needs and that is not installed."""
    package = module.partition(".")[0]
    if package not in _SOURCES:
        return UsageError(f"{purpose} needs {package}, which is not installed.")
    distribution, extra = _SOURCES[package]
    return UsageError(
        f"{purpose} needs {distribution}, which is not installed. "
        f"Run `pip install {distribution}`, or install shapcheck with its [{extra}] extra."
    )


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    if not installed(module):
        raise missing(module, purpose)
    return import_module(module)


Group = Literal["explainers", "models", "oracles", "scenarios", "hazards", "checks", "causes"]
# An entry point of these groups is used only where `include` names it.
INCLUDABLE: tuple[Group, ...] = ("oracles", "scenarios", "hazards", "checks")

_BARRED = ContextVar("barred", default=False)


class BarredImport(ShapcheckError):
    """An entry point was requested inside `barred()`. The message is its name."""


@contextmanager
def barred() -> Iterator[None]:
    """Forbid importing entry points, while an untrusted file is read or replayed."""
    token = _BARRED.set(True)
    try:
        yield
    finally:
        _BARRED.reset(token)


def is_barred() -> bool:
    """Whether this code runs inside `barred()`."""
    return _BARRED.get()


def check_allowed(names: Collection[str]) -> None:
    """Inside `barred()`, refuse the name of any entry point whose module is not yet imported."""
    for group in get_args(Group) if _BARRED.get() else ():
        for name, point in offered(group).items():
            if name in names and point.module not in sys.modules:
                raise BarredImport(name)


def offered(group: Group) -> dict[str, EntryPoint]:
    """List the entry points of the group `shapcheck.<group>` by name, without loading them."""
    # Every model that is read asks for this, and a scan takes milliseconds. An installation
    # changes the time of its folder, which ends the cached answer.
    folders = tuple((each, os.path.getmtime(each)) for each in sys.path if os.path.exists(each))
    return dict(_scan(group, folders))


@lru_cache(maxsize=32)
def _scan(group: Group, folders: object) -> dict[str, EntryPoint]:
    points = entry_points(group=f"shapcheck.{group}")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def load(group: Group, name: str, expected: Any) -> Any:
    """Import the object behind an entry point, and check that it is an instance of `expected`."""
    points = offered(group)
    if name not in points:
        raise unknown(f"entry point of shapcheck.{group}", name, points or ["(none installed)"])
    check_allowed([name])
    about = f"The entry point {name} = {points[name].value}"
    try:
        found = points[name].load()
    except Exception as error:
        raise UsageError(f"{about} does not load: {type(error).__name__}: {error}") from None
    if not isinstance(found, expected):
        raise UsageError(f"{about} must be a {expected.__name__}, not a {type(found).__name__}.")
    return found
