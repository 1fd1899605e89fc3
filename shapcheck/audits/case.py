"""A user's model and rows as a `Case`, so that the engine treats them like generated ones.

Unlike a generated case, it holds a live object, so it is never saved, and only its rows and its
background can be cut down.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from shapcheck.cases import Case, ModelSpec
from shapcheck.cases.case import Dimension
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.errors import BadOutput, Unsupported
from shapcheck.contract.kinds import CALLABLE, TORCH
from shapcheck.games import Index
from shapcheck.models import Model
from shapcheck.models.libraries.torch import users_module
from shapcheck.tables.cells import Codebook
from shapcheck.tables.containers import container_traits, take
from shapcheck.truth import Problem, Truth

# The values of two classes are negatives of each other, up to the float32 rounding of 1 - p.
_MIRRORED = 1e-3
# Enough of the user's rows to learn from.
SAMPLE = 500


@dataclass(frozen=True, eq=False)
class UserModel(ModelSpec):
    """The user's model as the model of a case.

    A worker has its own copy of the user's object, so a pickle of this class leaves `model` out.

    Attributes:
        outputs: How many outputs the user's object has.
        output: The one output that is audited, if the user chose one.
        is_passed: Whether the explainer is handed the whole object, with all of its outputs.
    """

    model: Model | None
    outputs: int
    output: int | None = None
    is_passed: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        return UserModel, (None, self.outputs, self.output, self.is_passed)

    @property
    def n_features(self) -> int:
        return self.read().schema.width

    @cached_property
    def traits(self) -> frozenset[str]:
        return self.read().traits | ({"multi_output"} if self.outputs > 1 else set())

    @property
    def classes(self) -> tuple[str]:
        return (self.read().schema.model_class,)

    @property
    def containers(self) -> tuple[str, str]:
        return "array", "as given"

    def build(self, model_class: str = "") -> Any:
        origin = self.read().origin
        return origin and origin.source

    def read(self, built: Any = None, model_class: str = "") -> Model:
        assert self.model is not None
        return self.model

    def describe(self) -> str:
        model = self.read()
        assert model.origin is not None
        kind = type(users_module(model.origin.source))
        facts = "; ".join(filter(None, [model.describe(), model.origin.output]))
        if model.schema.model_class == CALLABLE:
            return f"The function {getattr(model.origin.source, '__name__', kind.__name__)}"
        if kind in (list, tuple):
            return f"A list of models ({facts})"
        if model.schema.model_class == TORCH:
            return f"The torch module {kind.__name__}"
        return f"{model.schema.model_class.partition('.')[0]}.{kind.__name__} ({facts})"

    def source(self, model_class: str) -> str:
        raise NotImplementedError("A user's model has no source text.")

    def attribution(self, returned: object, shape: tuple[int, ...]) -> Attribution:
        """Read what an explainer returned. With a chosen output, it may give one or all."""
        if self.is_passed and self.outputs > 1 and (first := self._first_output(returned, shape)):
            return first
        try:
            return as_attribution(returned, shape)
        except BadOutput:
            if not self.is_passed and (one := self._other_outputs(returned, shape)):
                return one
            if self.output is None or self.outputs == 1:
                raise
        return as_attribution(returned, (*shape, self.outputs)).indexed(..., self.output)

    def _other_outputs(self, returned: object, shape: tuple[int, ...]) -> Attribution | None:
        """A user's function may give both classes of one margin, or one output of several."""
        with suppress(BadOutput):
            if self.outputs == 1:
                both = as_attribution(returned, (*shape, 2))
                slack = _MIRRORED * np.abs(both.values).max()
                is_mirrored = np.abs(both.values.sum(axis=-1)).max() <= slack
                return both.indexed(..., 1) if is_mirrored else None
            if self.output is None:
                as_attribution(returned, shape[:2])
                raise Unsupported(
                    f"It explains one of the model's {self.outputs} outputs. Say which one, as "
                    "with output=1."
                )
        return None

    def _first_output(self, returned: object, shape: tuple[int, ...]) -> Attribution | None:
        """Read values of the first output alone, as CatBoost gives for an uncertainty model."""
        try:
            first = as_attribution(returned, (*shape[:2], 1)).indexed(..., 0)
        except BadOutput:
            return None
        if self.output != 0:
            raise Unsupported(
                f"It explains only the first of the model's {self.outputs} outputs. Pass output=0."
            )
        return first

    def present(self, rows: Any, container: str) -> object:
        if isinstance(rows, np.ndarray):
            return rows.copy(order="C" if container == "array" else "K")
        return rows.copy()


@dataclass(frozen=True, eq=False, kw_only=True)
class UserFunction(UserModel):
    """The user's model for an explainer of functions. It gets float64 rows, with coded labels."""

    book: Codebook

    def __reduce__(self) -> tuple[Any, ...]:
        """The pickle is only a cache key, since the function never leaves this process."""
        return UserModel, (None, self.outputs)

    def build(self, model_class: str = "") -> Any:
        model, book = self.read(), self.book

        def predict(rows: Any) -> Floats:
            found = model.predict(book.decode(np.atleast_2d(np.asarray(rows, dtype=np.float64))))
            return found[:, 0] if model.n_outputs == 1 else found

        return predict

    def present(self, rows: Any, container: str) -> object:
        return np.array(self.book.encode(rows), order="C")


@dataclass(frozen=True, eq=False, kw_only=True)
class UserCase(Case):
    """A case whose X and background stay in the user's containers, in the model's column order.

    Attributes:
        positions: The places of its rows among those that are judged together.
        background_positions: The places of its background rows in the user's background.
        is_background_fixed: True for a function that holds the background itself.
        offset: The offset of each row, as in `Problem`.
    """

    model: UserModel
    X: Any
    background: Any
    positions: Ints
    background_positions: Ints = field(default_factory=lambda: np.arange(0))
    is_background_fixed: bool = False
    offset: Floats | None = None

    @cached_property
    def traits(self) -> frozenset[str]:
        """The traits without NaN and infinity, since an audit leaves out only those rows."""
        found = set().union(*map(container_traits, self.tables))
        if isinstance(self.model, UserFunction):
            return (self.model.traits - {"categorical"}) | (found & {"float32"})
        return self.model.traits | found

    @property
    def cost(self) -> int:
        return 1

    @property
    def counted_features(self) -> int:
        """A group counts once, so that an explainer that enumerates can take a masked image."""
        return self.game.player_count(self.n_features)

    def reference(self, declared: Index) -> Index:
        """A user's module is seldom additive, so each method is held to its own definition."""
        return declared

    def solve(self, model: Model, index: Index) -> Truth:
        return Truth.of(Problem(model, self.X, self.game, index, self.offset))

    def with_rows(self, keep: Sequence[int] | Ints) -> Self:
        rows = np.asarray(keep)
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, X=take(self.X, rows), positions=self.positions[rows], offset=offset)

    def with_other_rows(self, X: Any) -> Self:
        return replace(self, X=X, positions=np.arange(X.shape[0]))

    def with_background(self, keep: Sequence[int]) -> Self:
        positions = self.background_positions[list(keep)]
        return replace(super().with_background(keep), background_positions=positions)

    def dimensions(self) -> Iterator[Dimension[Self]]:
        units = ("explained rows", None if self.is_background_fixed else "background rows")
        return (dimension for dimension in super().dimensions() if dimension.unit in units)

    def variations(self) -> Iterator[tuple[str, Self]]:
        yield "X", self.with_rows(range(len(self.positions) - 1, -1, -1))


def spread(count: int, most: int) -> Ints:
    """Pick at most `most` of `range(count)` at random. A stride could match a pattern in X."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
