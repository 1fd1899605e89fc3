"""Finds an explainer by its name, in this process and again in a worker.

A name is a built-in one, one that another package registered, "package.module:function" or
"file.py::function". With "+way" after it, it names one of that explainer's other ways. A `Target`
is the explainer that was found, with the `Locator` that finds it.
"""

import contextlib
import importlib.util
import os
import pickle
import sys
import traceback
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from types import ModuleType

from shapcheck import adapters
from shapcheck.contract import extensions, kinds
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Explainer, Program
from shapcheck.contract.extensions import installed, missing

EXAMPLE = """\
    import shapcheck

    @shapcheck.explainer(game="interventional", models="callable")
    def mine(model, X, background):
        ...
        return values, base"""


@dataclass(frozen=True)
class Locator:
    """The directions by which any process can load an explainer.

    Attributes:
        name: A built-in or registered name, "package.module:function" or "file.py::function".
        files: The module names and paths to import in order. The last one has the explainer.
        pickled: The explainer itself, if it is sent by value and not looked up.
    """

    name: str
    files: tuple[tuple[str, str], ...] = ()
    pickled: bytes = b""

    def load(self) -> Explainer:
        """Import or unpickle the explainer. Raise `UsageError` if the name leads to none."""
        if self.pickled:
            copy: Explainer = pickle.loads(self.pickled)
            return copy
        source, colon, attribute = self.name.replace("::", ":").rpartition(":")
        if not colon:
            return _by_name(self.name)
        try:
            modules = [_import_file(*file) for file in self.files] or [_import(source)]
        except (Exception, SystemExit) as error:
            raise UsageError(_import_problem(source, error)) from None
        found: object = modules[-1]
        attribute, _, way = attribute.partition("+")
        for part in attribute.split("."):
            found = getattr(found, part, None)
        if isinstance(found, Explainer):
            return _way_of(found, way)
        if found is not None:
            raise UsageError(
                f"{self.name} is not declared as an explainer. Declare it like this:\n\n{EXAMPLE}"
            )
        names = [name for name, value in vars(modules[-1]).items() if isinstance(value, Explainer)]
        raise unknown(f"explainer in {source}:", attribute, names or ["(it has none)"])


@dataclass(frozen=True, eq=False)
class Target:
    """An explainer with its label in reports. Without a locator, no worker can import it."""

    label: str
    explainer: Explainer
    locator: Locator | None = None

    def __post_init__(self) -> None:
        for module in self.explainer.requires:
            if not installed(module):
                raise missing(module, f"The explainer {self.label}")
        if isinstance(self.explainer.function, Program):
            self.explainer.check_arguments()

    def with_ways(self) -> "list[Target]":
        """List this target, and then one for each of its explainer's other ways."""
        found = [self]
        for name, way in self.explainer.ways.items():
            # A way may need libraries of its own, which need not be installed.
            has_models = any(all(map(installed, kinds.needs(each))) for each in way.classes)
            if has_models and all(map(installed, way.requires)):
                locator = self.locator and replace(
                    self.locator, name=_plus(self.locator.name, name)
                )
                found.append(Target(_plus(self.label, name), way, locator))
        return found


def _plus(name: str, way: str) -> str:
    """Add a way to an explainer's name. The name of a fork stays at the end."""
    plain, at, fork = (name, "", "") if ":" in name else name.partition("@")
    return f"{plain}+{way}{at}{fork}"


def _way_of(explainer: Explainer, way: str) -> Explainer:
    if way and way not in explainer.ways:
        raise unknown(f"way of {explainer.name}:", way, explainer.ways or ["(it has none)"])
    return explainer.ways[way] if way else explainer


def resolve(name: str) -> list[Target]:
    """Load the explainer of this name, or all that match a pattern such as "shap.*"."""
    pattern, at, fork = name.partition("@")
    matches = [] if ":" in name else [n for n in names() if fnmatchcase(n, pattern)]
    if not installed(kinds.TORCH):
        # Without torch, a pattern skips the explainers for networks, unless it matches only those.
        of_networks = {n for n in adapters.NAMES if kinds.TORCH in adapters.get(n).classes}
        matches = [match for match in matches if match not in of_networks] or matches
    locators = [Locator(match + at + fork) for match in matches] or [Locator(name)]
    return [Target(locator.name, locator.load(), locator) for locator in locators]


def target_of(explainer: Explainer | str) -> Target:
    """Make the target for a declared explainer or one name, as the Python functions take them."""
    if isinstance(explainer, str):
        locator = Locator(explainer)
        return Target(explainer, locator.load(), locator)
    if not isinstance(explainer, Explainer):
        raise UsageError(
            f"This {type(explainer).__name__} is not a declared explainer. Declare one like "
            f"this:\n\n{EXAMPLE}"
        )
    home = getattr(explainer.function, "__module__", None) or "__main__"
    if home != "__main__":
        for attribute, value in getattr(sys.modules.get(home), "__dict__", {}).items():
            if value is explainer:
                return Target(explainer.name, explainer, Locator(f"{home}:{attribute}"))
    built_in = adapters.is_built_in(explainer)
    return Target(explainer.name, explainer, Locator(explainer.name) if built_in else None)


def names() -> list[str]:
    """List the names of the built-in explainers, and of those that other packages register."""
    return [*adapters.NAMES, *extensions.offered("explainers")]


def _by_name(name: str) -> Explainer:
    if name.partition("@")[0].partition("+")[0] in adapters.NAMES:
        return adapters.get(name)
    plain, _, way = name.partition("+")
    if plain in extensions.offered("explainers"):
        return _way_of(extensions.load("explainers", plain, Explainer), way)
    raise unknown("explainer", name, [*names(), "package.module:function", "file.py::function"])


def _import(source: str) -> ModuleType:
    if not source.endswith(".py"):
        # A console script, unlike `python -m`, does not look in the working folder.
        sys.path += {os.getcwd()} - set(sys.path)
        return import_module(source)
    file = Path(source).resolve(strict=True)
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    sys.path += {str(root), os.getcwd()} - set(sys.path)
    return _import_file(".".join(file.relative_to(root).with_suffix("").parts), str(file))


def _import_file(name: str, path: str) -> ModuleType:
    # pytest can give a module a dotted name whose package does not exist.
    with contextlib.suppress(ImportError, ValueError):
        import_module(name.rpartition(".")[0])
    if getattr(sys.modules.get(name), "__file__", None) == path:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_problem(source: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.name == "<module>" and not f.filename.startswith("<")]
    where = f" (line {own[-1].lineno} of {own[-1].filename})" if own else ""
    return (
        f"{source} does not import: {type(error).__name__}: {error}{where}. "
        "Fix that, or run from the folder that holds it."
    )
