"""A question with one exact answer: a model, rows, a game and an index."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.games import SHAPLEY, Game, Index
from shapcheck.models.model import Model, Work
from shapcheck.tables.containers import take

MAX_TABLE_FEATURES = 12


@dataclass(frozen=True, eq=False)
class Problem:
    """X and the game's background are the caller's rows. Players follow the columns of X."""

    model: Model
    X: Any
    game: Game
    index: Index = SHAPLEY

    @property
    def n_players(self) -> int:
        return self.game.player_count(self.X.shape[1])

    @cached_property
    def encoded(self) -> "Problem":
        """The same problem in float64 matrices, and without the object that the model came from."""
        game = self._game_over(self.model.encode)
        return Problem(
            replace(self.model, origin=None), self.model.encode(self.X), game, self.index
        )

    @property
    def has_table(self) -> bool:
        """Whether the table of all coalitions is quick to compute."""
        rows = self.X.shape[0] * max(1, self.game.background_size)
        return self.n_players <= MAX_TABLE_FEATURES and rows << self.n_players <= 2**18

    @cached_property
    def table(self) -> Floats:
        """v(S) as `(n, K, 2^P)`."""
        encoded = self.encoded
        return encoded.game.table(encoded.model, encoded.X)

    @property
    def unused(self) -> list[int]:
        """The players that the model is known never to read."""
        players = self.encoded.game.players(self.model.width)
        return sorted({*range(self.n_players)} - {int(players[j]) for j in self.model.used})

    def solve(self, work: Work | None = None) -> Attribution:
        """The exact answer, unchecked, with an axis of outputs. `Truth.of` also checks it."""
        game = self._game_over(lambda rows: _Encoded(self.model, rows))
        found = self.model.solve(_Encoded(self.model, self.X), game, self.index, work or Work())
        return found or self.index.of_table(self.table)

    def _game_over(self, encode: Any) -> Game:
        """The game in terms of the encoded columns."""
        game, model = self.game, self.model
        in_x = np.argsort(model.schema.places("X", self.X))[model.columns]
        players = game.players(self.X.shape[1])[in_x]
        groups = None
        if not np.array_equal(players, np.arange(self.n_players)):
            groups = tuple(
                tuple(np.flatnonzero(players == each).tolist()) for each in range(self.n_players)
            )
        background = None if game.background is None else encode(game.background)
        return replace(game, background=background, groups=groups)


@dataclass(frozen=True, eq=False)
class _Encoded:
    """The caller's rows, encoded one part at a time, so that no dense copy of all is made."""

    model: Model
    rows: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], self.model.width

    def __getitem__(self, part: slice) -> Floats:
        return self.model.encode(take(self.rows, part))
