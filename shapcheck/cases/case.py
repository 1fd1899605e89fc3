"""Define a case: one input for an explainer, as plain data.

A case must be saved to a file, sent to a worker, shrunk, and printed as a regression test. A
library's model object allows none of that. So a case holds a `ModelSpec`, which describes the model
as data and builds a fresh object for each use. The truth is computed from that built object, so it
is about the same model that the explainer gets.

Cases and specs never change. A method such as `with_rows` returns a new one.
"""

import hashlib
import inspect
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np

from shapcheck.cases.containers import CONTAINERS, plain_container
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats, needs_float64
from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Probability
from shapcheck.games import Game, Index, Shapley, game_of
from shapcheck.models import Function, Model, registry
from shapcheck.models.libraries.table import read_table
from shapcheck.models.reading import probability_of
from shapcheck.tables.containers import contents
from shapcheck.truth import Problem, Truth

T = TypeVar("T")


@dataclass(frozen=True)
class Dimension(Generic[T]):
    """A size that the shrinker can cut down, such as the background rows or the trees.

    Attributes:
        unit: What is counted, in the plural.
        keep: Returns a copy with only the items at these indices, or None if there is no such copy.
        least: The smallest size to try.
        aside: Another size that grows with this one and may be the real limit, as "67 nodes".
        axis: The axis of a `Mismatch` that counts these items, if there is one.
    """

    unit: str
    size: int
    keep: Callable[[Sequence[int]], T | None]
    least: int = 1
    aside: str = ""
    axis: str | None = None


@dataclass(frozen=True)
class Suspect:
    """A part of a model that an explainer may mishandle, such as an unusual layer.

    Attributes:
        instead: The name of a plainer part.
        without: The model with the plainer part in its place.
    """

    name: str
    instead: str
    without: "ModelSpec"


@dataclass(frozen=True, eq=False)
class ModelSpec(ABC):
    """A model as data. The fields of each subclass are stored in saved cases.

    The methods that derive another model are optional. The shrinker and the checks do without
    whatever a spec does not offer.
    """

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @property
    @abstractmethod
    def traits(self) -> frozenset[str]:
        """The model's traits, such as "interacting", "multi_output" or "categorical"."""

    @property
    def classes(self) -> Collection[str]:
        """The model classes that `build` takes."""
        return kinds.KIND_OF

    @property
    def containers(self) -> Collection[str]:
        """The containers that `present` takes."""
        return CONTAINERS

    @abstractmethod
    def build(self, model_class: str) -> Any:
        """Return a new model object, as an explainer gets it."""

    @abstractmethod
    def describe(self) -> str:
        """Return the model in readable form, for a report."""

    @abstractmethod
    def source(self, model_class: str) -> str:
        """Return Python code that defines `make_model()`. It may use `np`, but not shapcheck."""

    def read(self, built: Any, model_class: str) -> Model:
        """Return the `Model` that the truth is computed from, given the result of `build`."""
        if model_class == kinds.ENSEMBLE:
            return read_table(built, self.n_features)
        return registry.read_trees(built)

    def game_of_truth(self, game: Game) -> Game:
        """Return the game of the truth, which differs only if the model does not define `game`."""
        return game

    def confirm(self, truth: Truth) -> None:  # noqa: B027
        """Raise OracleError if a second source of truth disagrees."""

    def attribution(self, returned: object, shape: tuple[int, ...]) -> Attribution:
        """Convert what an explainer returned, given the shape of the true values."""
        return as_attribution(returned, shape)

    def present(self, rows: Floats, container: str) -> object:
        """Return a fresh copy of the rows in a container, as the explainer gets them."""
        return CONTAINERS[container].convert(rows)

    def present_source(self, container: str) -> str:
        """Return the code of one function that does to an array what `present` does."""
        return inspect.getsource(CONTAINERS[container].convert)

    def restricted(self, features: Sequence[int]) -> "ModelSpec | None":
        """Return a similar model of only these features, or None."""
        return None

    def dimensions(self) -> "Sequence[Dimension[ModelSpec]]":
        return ()

    def simpler(self, model_class: str) -> "Iterator[ModelSpec]":
        """Yield models that are one small edit simpler, for the shrinker."""
        return iter(())

    def suspects(self) -> Iterator[Suspect]:
        """Yield the parts that an explainer may mishandle, the likeliest first."""
        return iter(())

    def scaled(self, factor: float) -> "ModelSpec | None":
        """Return a model of the same shape with outputs `factor` times as large, or None."""
        return None

    def parts(self) -> "tuple[ModelSpec, ModelSpec] | None":
        """Return two models whose sum is this one, or None."""
        return None

    @cached_property
    def key(self) -> bytes:
        """A key for caches. Equal keys mean equal models. It is never stored."""
        return hashlib.sha256(pickle.dumps(self)).digest()


# An ordinary case is no larger than this when pickled.
_ORDINARY_BYTES = 100_000
# The checks that need no true values, and those of them that need only a finite prediction.
_CHECKS_OF_FORM = frozenset({"runs", "shape", "matrix-shape", "inputs-unchanged"})
_CHECKS_OF_SUMS = _CHECKS_OF_FORM | {"efficiency", "matrix-symmetry", "row-sums", "matrix-total"}
_NEARLY_ZERO = 2.0**-40


def _short_of_certainty(model: Model, rows: Floats) -> Floats:
    return np.clip(model.evaluate(rows), _NEARLY_ZERO, 1 - _NEARLY_ZERO)


@stored_as("Case")
@dataclass(frozen=True, eq=False)
class Case:
    """A model, rows to explain, and a background, or None for the path-dependent game.

    A scenario draws cases, and a failure holds its smallest one. `build()` gives the model object,
    `inputs()` the rows and background as an explainer gets them, and `truth()` the exact answer.

    Attributes:
        model: The model as data: a formula, trees, or a recipe with training data.
        X: The rows to explain, `(n, M)`.
        background: The background rows, if the game has any.
        model_class: What the model is built as: "callable", or a class such as "xgboost.Booster".
        containers: The containers of X and of the background, such as "array" or "csr".
        model_output: What is explained, if not the raw output.
        probability: The rule to which the values of a probability are held.
        variant: The game without its background, if it has weights, a link, groups or the like.
        hazards: The names of the hazards that it was mixed from, if it comes from a mixture.
        has_infinite_odds: Whether the link meets a mean probability of exactly 0 or 1. Each
            explainer may clip that in its own way, so there are no true values.
    """

    model: ModelSpec
    X: Floats
    background: Floats | None
    model_class: str = kinds.CALLABLE
    containers: tuple[str, str] = ("array", "array")
    variant: Game | None = None
    _: KW_ONLY
    model_output: Literal["probability"] | None = None
    probability: Probability = "exact"
    hazards: tuple[str, ...] = ()
    has_infinite_odds: bool = False

    def __post_init__(self) -> None:
        if self.model_class not in self.model.classes:
            kinds.kind_of(self.model_class)  # This refuses it, unless a package registers it.
        for container in set(self.containers).difference(self.model.containers):
            raise unknown("container", container, self.model.containers)
        if self.game.name == "path_dependent" and not kinds.is_tree(self.model_class):
            raise UsageError(
                "This model needs a background: the rows that its explainer compares with. Pass "
                "them as the background. Only a tree model can do without one."
            )
        for rows in self.tables:
            if rows.shape[1:] != (self.n_features,) or 0 in rows.shape:
                raise UsageError(
                    f"The rows have shape {rows.shape}. A case needs at least one row, "
                    f"with {self.n_features} columns."
                )

    @property
    def n_features(self) -> int:
        return self.model.n_features

    @property
    def counted_features(self) -> int:
        """The number that an explainer's `max_features` is compared with."""
        return self.n_features

    @property
    def game(self) -> Game:
        if self.variant is None:
            return game_of(self.background)
        return replace(self.variant, background=self.background)

    @property
    def tables(self) -> tuple[Floats, ...]:
        """X, and then the background if the game has one."""
        return self.game.tables(self.X)

    def map_rows(self, function: Callable[[Floats], Floats]) -> Self:
        """Return the case with `function` applied to X and then to the background."""
        X = function(self.X)
        return replace(self, X=X, background=self.game.map_background(function).background)

    @cached_property
    def traits(self) -> frozenset[str]:
        """The traits of the model, the rows and the containers. An explainer can decline each."""
        passed = self.containers[: len(self.tables)]
        found = {trait for container in passed for trait in CONTAINERS[container].traits}
        found |= {"nan" for rows in self.tables if np.isnan(rows).any()}
        found |= {"inf" for rows in self.tables if np.isinf(rows).any()}
        found |= {"float64" for rows in self.tables if needs_float64(rows).any()}
        return self.model.traits | found | ({"certainty"} if self.has_infinite_odds else set())

    def waiver(self, check: str) -> str | None:
        """Say why the check with this name cannot judge the case, or return None if it can."""
        if check in self.game.waived:
            return f"it does not hold in the {self.game.name} game"
        if self.has_infinite_odds and check not in _CHECKS_OF_FORM:
            return "the log-odds of 0 and 1 are infinite, so the values need only be finite"
        is_undefined = "linear_parts" in self.traits and self.game.name == "path_dependent"
        if is_undefined and check not in _CHECKS_OF_SUMS:
            return "covers define no game for linear parts, so the values need only add up"
        return None

    @cached_property
    def key(self) -> tuple[object, ...]:
        return *self.game_key, contents(self.X)

    @property
    def game_key(self) -> tuple[object, ...]:
        """A key that is the same for cases that differ only in their explained rows."""
        variant = self.variant and pickle.dumps(self.variant)
        scale = self.model_output, self.probability, self.has_infinite_odds
        background = tuple(map(contents, self.game.backgrounds))
        return self.model.key, self.model_class, self.containers, variant, scale, background

    @property
    def cost(self) -> int:
        """How many ordinary cases could be tried in the time that this one takes."""
        return 1 + len(pickle.dumps(self)) // _ORDINARY_BYTES

    def inputs(self) -> tuple[Any, Any]:
        """Return fresh copies of X and of the background, in their containers."""
        X = self.model.present(self.X, self.containers[0])
        game = self.game.map_background(lambda rows: self.model.present(rows, self.containers[1]))
        return X, game.background

    def shown(self) -> tuple[Any, Any]:
        """Return X and the background as the arrays that `inputs` puts into the containers."""
        return self.X, self.background

    def with_plain_containers(self) -> Self:
        """Return the case in containers on which its model predicts, such as no DMatrix."""
        first, second = map(plain_container, self.containers)
        return replace(self, containers=(first, second))

    def settings(self) -> dict[str, Any]:
        """Return fresh copies of the optional arguments that the case sets, such as `link`."""
        given = self.game.arguments() | {"background": None, "model_output": self.model_output}
        return {name: value for name, value in given.items() if value is not None}

    def build(self) -> Any:
        """Return a new model object, as an explainer gets it."""
        return self.model.build(self.model_class)

    def truth(self, *, interactions: bool = True) -> Truth:
        """Return the exact answer, with `values`, `base` and the model's own `prediction`."""
        return self.solve(self.model.read(self.build(), self.model_class), Shapley(interactions))

    def reference(self, declared: Index) -> Index:
        """Return the index against which an explainer of the declared one is judged here."""
        return declared.reference

    def solve(self, model: Model, index: Index) -> Truth:
        """Compute the truth for an index, given the model that was built and read for this case."""
        X, background = self.with_plain_containers().inputs()
        if self.has_infinite_odds:
            model = Function(partial(_short_of_certainty, model), model.width, model.n_outputs)
        if self.model_output:
            model = probability_of(model, X, background, is_rescaled=self.probability == "rescaled")
        game = self.model.game_of_truth(replace(self.game, background=background))
        truth = Truth.of(Problem(model, X, game, index))
        self.model.confirm(truth)
        return truth

    def with_game(self, game: Game) -> Self:
        is_plain = game.is_plain and game.name == game_of(game.background).name
        variant = None if is_plain else replace(game, background=None)
        return replace(self, background=game.background, variant=variant)

    def with_rows(self, keep: Sequence[int]) -> Self:
        return replace(self, X=self.X[list(keep)])

    def with_background(self, keep: Sequence[int]) -> Self:
        return self.with_game(self.game.with_background_rows(keep))

    def with_features(self, keep: Sequence[int]) -> Self | None:
        """Return the case with only these features, or None if its model cannot drop any."""
        model = self.model.restricted(keep)
        if model is None:
            return None
        game = self.game.with_columns(keep)
        narrow = replace(self, model=model, X=self.X[:, list(keep)], background=game.background)
        return narrow.with_game(game)

    def dimensions(self) -> Iterator[Dimension[Self]]:
        yield Dimension("explained rows", self.X.shape[0], self.with_rows, axis="row")
        for background in self.game.backgrounds:
            yield Dimension("background rows", background.shape[0], self.with_background)
        # A single feature gets the whole prediction, which would hide what went wrong.
        yield Dimension("features", self.n_features, self.with_features, least=2)
        for own in self.model.dimensions():
            yield Dimension(
                own.unit, own.size, partial(self._with_smaller_model, own), own.least, own.aside
            )

    def simpler(self) -> Iterator[Self]:
        return (replace(self, model=model) for model in self.model.simpler(self.model_class))

    def variations(self) -> Iterator[tuple[str, Self]]:
        """Yield cases of the same shapes with one argument changed, each with that argument's name.

        An explainer with a careless cache confuses them with this case.
        """
        if (model := self.model.scaled(-2.0)) is not None:
            yield "model", replace(self, model=model)
        for background in self.game.backgrounds:
            yield "background", replace(self, background=np.resize(self.X, background.shape))
        yield "X", replace(self, X=np.column_stack([self.X[::-1, 0], self.X[:, 1:]]))

    def _with_smaller_model(
        self, dimension: Dimension[ModelSpec], keep: Sequence[int]
    ) -> Self | None:
        model = dimension.keep(keep)
        return None if model is None else replace(self, model=model)
