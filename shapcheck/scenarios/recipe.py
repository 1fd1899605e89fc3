"""One way to switch a hazard on. Recipes that agree can be applied to the same case."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from functools import cache, cached_property
from importlib import metadata
from random import Random
from typing import Any, Literal

from shapcheck.cases import Case
from shapcheck.cases.containers import CONTAINERS
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.extras import installed
from shapcheck.scenarios.draws import Axis
from shapcheck.scenarios.fitted.data import CLASS_TASKS, DataEdit, Task
from shapcheck.scenarios.scenario import Fits, any_model, every_class
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.trees import Grower
from shapcheck.trees.nodes import Node

_DISTRIBUTIONS = {"sklearn": ("scikit-learn",), "xgboost": ("xgboost", "xgboost-cpu")}
_NEEDED = {"dataframe": "pandas", "sparse": "scipy"}


@dataclass(frozen=True)
class Context:
    """What an edit of a case may use. `axis` is where the case's ordinary values lie."""

    random: Random
    scope: Scope
    axis: Axis


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """What is settled before the model is made. None leaves the choice to other recipes.

    Attributes:
        fitted: Whether the library fits the model. By default, only if it cannot be written.
        smooth: Whether a callable may have polynomial terms. Without them it is finite everywhere.
        trees: Grows the trees of a written model of a given width.
        containers: The forms of X and of the background.
        whole: Whether every value must be a small whole number.
        missing: Whether some value is NaN.
        trained_on: The form of the training rows.
        categorical: The edit that makes a column categorical, or False if none may be.
        labels: The form in which a DataFrame holds the categories.
        stops: Whether there is a validation set, on which the fit soon gets worse.
    """

    fitted: bool | None = None
    axis: Axis | None = None
    smooth: bool | None = None
    features: int | None = None
    rows: int | None = None
    background: int | None = None
    outputs: int | None = None
    covers: tuple[float, ...] | None = None
    trees: Callable[[Grower, int], tuple[Node, ...]] | None = None
    containers: tuple[str, str] | None = None
    whole: bool | None = None
    missing: bool | None = None
    trained_on: str | None = None
    categorical: DataEdit | Literal[False] | None = None
    labels: Literal["text", "integers"] | None = None
    stops: bool | None = None


@dataclass(frozen=True, eq=False)
class Recipe(Setup):
    """A `Setup`, and edits of the case that it gives.

    Attributes:
        classes: Patterns for tree classes, with spaces between. "-" in front rules one out. A
            recipe that names classes is for models that the library fits.
        options: The library's options. Of a list, one is drawn. None keeps an option out.
        task: The default is "binary" for a classifier, and "number" for the others.
        training: An edit of the training set and the rows.
        afterwards: What is done with the fitted model.
        edit: An edit of the case.
        cells: A value for each column, which goes into some cells of each of `sides`.
        where: The scopes that can have it.
        needs: What the class must be able to do, by `Scope.can`.
        since: The first version of the library that has the options.
        mixes: False for an extreme that would hide the faults of other hazards.
    """

    classes: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    task: Task | None = None
    training: DataEdit | None = None
    afterwards: str | None = None
    edit: Callable[[Context, Case], Case] | None = None
    cells: Callable[[Context, Case], Floats] | None = None
    sides: tuple[str, ...] = ("X", "background")
    where: Fits = every_class
    needs: str | None = None
    since: tuple[int, ...] = ()
    mixes: bool = True

    @cached_property
    def demands(self) -> dict[str, Any]:
        """All that it settles. Two recipes agree if they settle nothing differently."""
        settled = {each.name: getattr(self, each.name) for each in fields(Setup)}
        settled |= {"task": self.task} | ({"fitted": True} if self.classes else {})
        options = {f"option {name}": value for name, value in self.options.items()}
        return {name: value for name, value in settled.items() if value is not None} | options

    @cached_property
    def traits(self) -> frozenset[str]:
        """Those of its containers."""
        return frozenset(t for name in self.containers or () for t in CONTAINERS[name].traits)

    @property
    def _needs_background(self) -> bool:
        return self.sides == ("background",) or len(set(self.containers or ())) > 1

    def agrees_with(self, demands: Mapping[str, Any]) -> bool:
        return all(demands.get(name, value) == value for name, value in self.demands.items())

    def fits(self, scope: Scope) -> bool:
        name = scope.model_class
        return (
            (not self.classes or _is_among(name, self.classes))
            and (self.fitted is not False or any_model(scope))
            and (self.task in (None, *CLASS_TASKS) or not name.endswith("Classifier"))
            and (scope.game == "interventional" or not self._needs_background)
            and self.where(scope)
            # A module's rows become tensors, and a network's weights suit ordinary values alone.
            and not (name == kinds.TORCH and self.containers)
            and not (scope.reads_layers and (self.axis or self.cells))
            and all(installed(_NEEDED[trait]) for trait in self.traits & _NEEDED.keys())
            and (not self.since or _version(name.partition(".")[0]) >= self.since)
            and (self.needs is None or scope.can(self.needs))
        )


@cache
def _is_among(model_class: str, classes: str) -> bool:
    patterns = classes.split()
    return (
        kinds.is_tree(model_class)
        and any(fnmatchcase(model_class, pattern) for pattern in patterns)
        and not any(fnmatchcase(f"-{model_class}", p) for p in patterns if p.startswith("-"))
    )


@cache
def _version(library: str) -> tuple[int, ...]:
    """The installed version, read without importing the library. It is empty if unknown."""
    names = _DISTRIBUTIONS.get(library, (library,))
    found = (each.version for name in names for each in metadata.distributions(name=name))
    return tuple(map(int, re.findall(r"\d+", next(found, ""))[:2]))
