"""The players in which a row differs from a background row. No others matter to that pair."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, slices
from shapcheck.games import Interventional
from shapcheck.models.model import Model

_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Differences:
    """Rows are encoded.

    Attributes:
        background: Its distinct rows that have any weight.
        shares: Their weights, which add up to 1.
        columns: Those that the model may read, sorted by player.
        players: The player of each of those.
    """

    background: Floats
    shares: Floats
    columns: Ints
    players: Ints
    n_players: int

    @classmethod
    def of(cls, model: Model, game: Interventional) -> "Differences":
        assert game.background is not None
        players = game.players(model.width)
        columns = np.array(sorted(model.used, key=players.__getitem__), dtype=np.int64)
        first, group = distinct(np.asarray(game.background, dtype=np.float64))
        weights = np.bincount(group, game.weights)
        rows, shares = game.background[first[weights > 0]], weights[weights > 0] / weights.sum()
        return cls(rows, shares, columns, players[columns], game.player_count(model.width))

    def parts(self, X: Floats) -> Iterator[slice]:
        """Runs of rows whose differences fit in memory."""
        return iter(slices(len(X), _CELLS // (len(self.shares) * max(X.shape[1], self.n_players))))

    def among(self, X: Floats) -> Bools:
        """`(n, background rows, P)`. Cells are compared by their bits, so NaN equals NaN."""
        rows, others = (
            each[:, self.columns].astype(np.float64).view(np.int64) for each in (X, self.background)
        )
        found = np.zeros((len(rows), len(others), self.n_players), dtype=np.bool_)
        if self.columns.size:
            players, starts = np.unique(self.players, return_index=True)
            found[..., players] = np.logical_or.reduceat(rows[:, None] != others, starts, axis=2)
        return found


def distinct(rows: Floats | Ints) -> tuple[Ints, Ints]:
    """The first of each set of equal rows, and the set of each row."""
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.itemsize * rows.shape[1])))
    _, first, group = np.unique(whole.ravel(), return_index=True, return_inverse=True)
    return first, group
