"""A game: who the players are, and what a coalition S is worth for a row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.games.hierarchy import Merges, linkage, pruned
from shapcheck.games.table import coalitions
from shapcheck.tables.containers import take


class Playable(Protocol):
    """What games ask of a model. Rows are encoded."""

    def evaluate(self, rows: Floats) -> Floats: ...

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Game(ABC):
    """A subclass defines v(S) in `values`, and has a `stored_as` tag so that cases can hold it.

    Attributes:
        waived: The names of the checks that do not hold in it.
        background: The rows that the game draws on, if any, in the same form as the explained rows.
        groups: The columns of each player. With None, each column is a player.
        hierarchy: The clusters of the columns, if Owen values are wanted.
    """

    name: ClassVar[str]
    waived: ClassVar[frozenset[str]] = frozenset()

    background: Floats | None = None
    groups: tuple[tuple[int, ...], ...] | None = None
    hierarchy: Merges | None = field(default=None, kw_only=True)

    @abstractmethod
    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        """v(S) as `(n, K, C)`, for C coalitions whose columns the `(C, M)` matrix marks."""

    def table(self, model: Playable, X: Floats) -> Floats:
        """v(S) for all coalitions of the P players, as `(n, K, 2^P)`."""
        width = X.shape[1]
        return self.values(model, X, coalitions(self.player_count(width))[:, self.players(width)])

    def total(self, prediction: Floats) -> Floats:
        """v(all players), from the model's prediction."""
        return prediction

    def amplified(self, size: Floats, total: Floats) -> Floats:
        """The size on which the rounding of a `total` depends, from that of its prediction."""
        return size

    def stand_ins(self, X: Floats) -> Floats:
        """Rows whose cells are as large as any that take the place of an unknown feature."""
        return X if self.background is None else self.background

    def arguments(self) -> dict[str, Any]:
        """What an explainer is told of the game, by the names of its arguments."""
        groups = None if self.groups is None else list(map(list, self.groups))
        hierarchy = None if self.hierarchy is None else linkage(self.hierarchy)
        return {"background": self.background, "groups": groups, "hierarchy": hierarchy}

    @property
    def is_plain(self) -> bool:
        """Whether it has no setting but its background."""
        return all(v is None for name, v in vars(self).items() if name != "background")

    @property
    def background_size(self) -> int:
        return 0 if self.background is None else int(self.background.shape[0])

    def player_count(self, width: int) -> int:
        return width if self.groups is None else len(self.groups)

    def players(self, width: int) -> Ints:
        """The player of each column."""
        players = np.arange(width)
        for player, columns in enumerate(self.groups or ()):
            players[list(columns)] = player
        return players

    def with_background_rows(self, keep: Sequence[int]) -> Self:
        return replace(self, background=take(self.background, np.array(keep)))

    def with_columns(self, keep: Sequence[int]) -> Self:
        """The game over only these columns, numbered anew."""
        place = {column: at for at, column in enumerate(keep)}
        kept = (tuple(place[j] for j in group if j in place) for group in self.groups or ())
        background = None if self.background is None else self.background[:, list(keep)]
        groups, hierarchy = tuple(filter(None, kept)), pruned(self.hierarchy or (), keep)
        return replace(
            self, background=background, groups=groups or None, hierarchy=hierarchy or None
        )
