"""A problem is a question with one exact answer: a model, rows, a game and an index.

`Problem.solve` tries three methods in turn:

1. The model's closed form for this game and index, which takes any number of features.
2. For the interventional game, the enumeration of hybrid rows.
3. For any other game, the table of all coalitions.

A problem keeps the rows as the caller gave them, and its players follow the columns of X, whatever
order or encoding the model uses inside. Nothing here checks an answer. `Truth.of` does that.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import TooCostly, UsageError
from shapcheck.games import SHAPLEY, Game, Index, OwenValues, Work, coalitions, declared_index
from shapcheck.games.hierarchies import Merges, pruned
from shapcheck.models import Model, read
from shapcheck.tables.containers import is_frame, take
from shapcheck.truth.enumeration import Cost, Enumeration, OwenEnumeration

MAX_TABLE_FEATURES = 12
# With more rows than this, the cost is first estimated from a sample of the second size.
_MANY_ROWS, _SAMPLE = 4096, 256


@dataclass(frozen=True, eq=False)
class Problem:
    """Asks for an index of a game, for each row of X.

    Attributes:
        offset: What is added to the model's margins for each row of X, as `(n, margins)`.
        names: The names of the players, if they differ from the names of the columns.
    """

    model: Model
    X: Any
    game: Game
    index: Index = SHAPLEY
    offset: Floats | None = None
    names: tuple[str, ...] | None = None

    @property
    def n_players(self) -> int:
        return self.game.player_count(self.X.shape[1])

    @property
    def player_names(self) -> tuple[str, ...] | None:
        """The names of the players, or None if neither the rows nor the model have names."""
        if self.game.groups is not None or (self.names and not is_frame(self.X)):
            return self.names
        return tuple(map(str, self.X.columns)) if is_frame(self.X) else self.model.schema.names

    @cached_property
    def unused(self) -> list[int]:
        """The players that the model is known never to read."""
        players = self._encoded_game(lambda rows: rows).players(self.model.width)
        return sorted({*range(self.n_players)} - {int(players[j]) for j in self.model.used})

    @property
    def meaning(self) -> str:
        """What the base and the values of a row add up to, in plain words."""
        text = "the model's output" if self.model.origin is None else self.model.origin.meaning
        if self.game.link:
            text = f"the log-odds of {text}"
        return text if self.offset is None else f"{text}, with the row's offset"

    # The rows

    @property
    def tables(self) -> tuple[Any, ...]:
        """X, and then the background if the game has one."""
        return self.game.tables(self.X)

    def map_rows(self, function: Callable[[Any], Any]) -> "Problem":
        """Return the problem with `function` applied to X and to the background."""
        return replace(self, X=function(self.X), game=self.game.map_background(function))

    def with_rows(self, rows: slice | Ints) -> "Problem":
        """Return the problem for only these rows of X."""
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, X=take(self.X, rows), offset=offset)

    def aligned(self) -> "Problem":
        """Return the problem with its columns in the model's order. Groups keep their order."""
        schema, game = self.model.schema, self.game
        places = schema.places("X", self.X).tolist()
        groups = game.groups and tuple(tuple(places[j] for j in each) for each in game.groups)
        problem = replace(self, game=replace(game, groups=groups)).map_rows(schema.aligned)
        if game.hierarchy is None or groups:
            return problem
        return problem.with_hierarchy(pruned(game.hierarchy, np.argsort(places).tolist()))

    def with_hierarchy(self, hierarchy: Merges | None) -> "Problem":
        """Ask for the Owen values of this hierarchy of the players, or with None for Shapley's."""
        game = replace(self.game, hierarchy=hierarchy or None)
        return replace(self, game=game, index=declared_index("shapley", 1, game))

    @cached_property
    def encoded(self) -> "Problem":
        """The same problem in float64 matrices, and without the object that the model came from."""
        game = self._encoded_game(self.model.encode)
        model = replace(self.model, origin=None, sources=None)
        return replace(self, model=model, X=self.model.encode(self.X), game=game)

    def _encoded_game(self, encode: Callable[[Any], Any]) -> Game:
        """Return the game on the model's encoded columns, with the same players."""
        in_x = np.argsort(self.model.schema.places("X", self.X))[self.model.columns]
        players = self.game.players(self.X.shape[1])[in_x]
        groups = None
        if not np.array_equal(players, np.arange(self.n_players)):
            groups = tuple(
                tuple(np.flatnonzero(players == each).tolist()) for each in range(self.n_players)
            )
        # The index has the hierarchy, which does not change what a coalition is worth.
        return replace(self.game.map_background(encode), groups=groups, hierarchy=None)

    # The worth of coalitions

    def values(self, known: Bools) -> Floats:
        """Compute v(S) as `(n, K, C)`, for C coalitions whose players `known` marks as `(C, P)`."""
        model, X, game = self.encoded.model, self.encoded.X, self.encoded.game
        columns = known[:, game.players(model.width)]
        if self.offset is None:
            return game.values(model, X, columns)
        return game.shifted_values(model, X, columns, self.offset)

    def base(self) -> Floats:
        """Compute v(∅) for each row, as `(n, K)`, without solving the problem."""
        if self.offset is not None:
            return self.values(np.zeros((1, self.n_players), dtype=np.bool_))[..., 0]
        model, X, game = self.encoded.model, self.encoded.X, self.encoded.game
        return np.repeat(game.base(model, X), len(X), axis=0)

    def totals(self) -> Floats:
        """Compute v(all) − v(∅), to which each row's Shapley values add up, as `(n, K)`."""
        if self.offset is None:
            return self.encoded.game.totals(self.encoded.model, self.encoded.X)
        ends = self.values(np.repeat([[False], [True]], self.n_players, axis=1))
        return np.asarray(ends[..., 1] - ends[..., 0])

    @property
    def has_table(self) -> bool:
        """Whether the table of all coalitions is quick to compute."""
        rows = self.X.shape[0] * max(1, self.game.background_size)
        return self.n_players <= MAX_TABLE_FEATURES and rows << self.n_players <= 2**18

    @cached_property
    def table(self) -> Floats:
        """v(S) for all coalitions, as `(n, K, 2^P)`."""
        enumeration = self.enumeration()
        return enumeration.table() if enumeration else self.values(coalitions(self.n_players))

    # The answer

    def solve(self, work: Work | None = None) -> Attribution:
        """Compute the exact answer, with an axis of outputs. It is not checked."""
        return self.solve_with_size(work)[0]

    def solve_with_size(self, work: Work | None = None) -> tuple[Attribution, Floats | None]:
        """Compute the answer and, if hybrid rows were enumerated, the largest term of each row.

        Raises:
            TooCostly: if the enumeration would take longer than `work` allows.
        """
        if found := self.closed_form(work):
            return found, None
        if enumeration := self.enumeration(work):
            with self._adding_advice(TooCostly):
                return enumeration.solve()
        # A model that lacks this game should say so before the table is refused for its size.
        with self._adding_advice(UsageError):
            self.with_rows(slice(1)).values(np.ones((1, self.n_players), dtype=np.bool_))
        return self.index.of_table(self.table), None

    def closed_form(self, work: Work | None = None) -> Attribution | None:
        """Compute the answer by the model's closed form, or return None if it has none."""
        shifted = None if self.offset is None else self.model.with_offset(self.offset)
        model, X = shifted or self.model, _EncodedOnDemand(self.model, self.X)
        game = self._encoded_game(partial(_EncodedOnDemand, model))
        found = self.index.closed_form(
            partial(game.solve, model, X, work=work or Work()),
            partial(game.add_parts, model, X),
            (X.shape[0], self.n_players, model.n_outputs),
        )
        if found is None or found.base is None or self.offset is None or shifted:
            return found
        return replace(found, base=found.base + self.offset)

    @property
    def has_closed_form(self) -> bool:
        """Whether the closed form works for the first row and the first background row."""
        first = self.with_rows(slice(1))
        for background in self.game.backgrounds:
            first = replace(first, game=self.game.with_background(take(background, np.array([0]))))
        return first.closed_form() is not None

    def enumeration(self, work: Work | None = None) -> Enumeration | None:
        """Prepare the enumeration, or return None if the game is not a mean over hybrid rows."""
        if not self.game.averages_outputs:
            return None
        model, X, game = self.encoded.model, self.encoded.X, self.encoded.game
        kind = OwenEnumeration if isinstance(self.index, OwenValues) else Enumeration
        return kind(model, X, game, self.index, self.offset, work or Work())

    def check_cost(self, work: Work) -> None:
        """Raise TooCostly from a sample of the rows, before many rows are predicted or encoded."""
        count = self.X.shape[0]
        if count <= _MANY_ROWS:
            return
        sample = self.with_rows(np.random.default_rng(0).choice(count, _SAMPLE, replace=False))
        if not self.has_closed_form and (enumeration := sample.enumeration(work)):
            with self._adding_advice(TooCostly):
                enumeration.cost.check(work.seconds, count)

    @property
    def advice(self) -> str:
        """A sentence that names the `sources` which would give a closed form, or else ""."""
        origin = self.model.origin
        return origin.advice() if origin and not self.game.link else ""

    @contextmanager
    def _adding_advice(self, refusal: type[UsageError]) -> Iterator[None]:
        try:
            yield
        except refusal as error:
            error.args = (f"{error} {self.advice}".rstrip(),)
            raise


@dataclass(frozen=True, eq=False)
class _EncodedOnDemand:
    """Encodes the caller's rows one slice at a time, which avoids a dense copy of all of them."""

    model: Model
    rows: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], self.model.width

    def __getitem__(self, part: slice) -> Floats:
        return self.model.encode(take(self.rows, part))


def cost_of(problem: Problem) -> Cost:
    """Estimate what the truth of each row costs. A closed form counts as free."""
    if not problem.has_closed_form and (enumeration := problem.enumeration()):
        return enumeration.cost
    count = problem.X.shape[0]
    return Cost(np.zeros(count), np.zeros(count, dtype=np.int64), lambda: 0.0)


def on_encoded_columns(problem: Problem) -> Problem | None:
    """Restate a pipeline's problem for its last step, with each transformed column as a player.

    The background's weights, the link, the offset and the chosen output stay the same.
    `encoded_players` maps the new players to the old ones. Returns None if there is no pipeline,
    or if there is a hierarchy, which does not hold for those columns.
    """
    origin = problem.model.origin
    if origin is None or not origin.is_pipeline or problem.game.hierarchy:
        return None
    transformed = problem.map_rows(origin.transform)
    X, background = transformed.X, transformed.game.background
    output, scale = origin.chosen_output, origin.model_output
    last = read(origin.last_step, X, background, output=output, model_output=scale)
    X, background = last.schema.tables(X, background)
    game = replace(problem.game, background=background, groups=None)
    return replace(problem, model=last, X=X, game=game, names=origin.transformed_names)


def encoded_players(problem: Problem) -> Ints | None:
    """Return the player behind each transformed column, or None if the steps mix columns.

    A column that is the same in all rows may be assigned to any player.
    """
    origin = problem.model.origin
    if origin is None or origin.transformed_sources is None:
        return None
    in_x = np.argsort(origin.schema.places("X", problem.X))
    columns: Ints = in_x[np.maximum(origin.transformed_sources, 0)]
    return problem.game.players(len(in_x))[columns]
