"""Cuts a request into tiles of bounded size, and adds up their results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.games.table import with_main_effects
from shapcheck.trees.ensemble import Block, Ensemble
from shapcheck.trees.formats.order import summands
from shapcheck.trees.shapley.memory import check_room, row_size
from shapcheck.trees.shapley.tile import Background, Tile
from shapcheck.trees.shapley.workers import solve_in_order

Progress = Callable[[int, int], object]

# The most that a tile holds: rows, numbers in or out, and one bit a node and row.
_ROWS = 2**13
_NUMBERS = 2**22
_BITS = 2**28
# A larger tree is cut, so that its tables take little memory.
_TREE_NODES = 2**15


class Rows(Protocol):
    """A float64 matrix, or something that makes one part of such a matrix at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, part: slice, /) -> Floats: ...


@dataclass(frozen=True)
class _Place:
    """Where a tile's sums go, and the work it ends."""

    rows: slice
    outputs: slice
    work: int


def explain(
    ensemble: Ensemble,
    X: Rows,
    background: Rows | None = None,
    *,
    interactions: bool = False,
    players: Ints | None = None,
    player_count: int | None = None,
    weights: Floats | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Attribution:
    """Exact values `(n, M, K)`, base `(n, K)` and, if asked for, interactions `(n, M, M, K)`.

    Args:
        X: Encoded rows. They are rounded here, if the ensemble says so.
        background: Encoded rows for the interventional game, or None for the path-dependent one.
        players: The player of each column, from 0 to M − 1. By default, each column is a player.
        player_count: M, if it is more than the largest of `players` plus one.
        weights: One weight for each background row. Only their ratios matter.
        n_jobs: As in joblib. The tiles and the order of their sum do not depend on it.
        progress: Called with the work done and the total, both counted in rows × trees.
    """
    players, player_count = _checked_players(ensemble, players, player_count)
    check_request(ensemble, X, background, interactions, player_count)
    shares = _background_shares(background, weights)
    count, axes = X.shape[0], 1 + interactions
    total = np.zeros((count, *[player_count] * axes, ensemble.n_outputs))
    base, done = np.zeros((count, 1)) + ensemble.base, 0
    plan = _plan(ensemble, X, background, shares, players, interactions)
    for sums, place in solve_in_order(plan, n_jobs):
        base[place.rows, place.outputs] += sums.base
        cells: Any = (place.rows, *np.ix_(*[sums.players] * axes), place.outputs)
        total[cells] += sums.amounts
        done += place.work
        if progress is not None:
            progress(done, count * len(ensemble.trees))
    if not interactions:
        return Attribution(total, base)
    values = np.einsum("niik->nik", total).copy()
    for rows in slices(count, _NUMBERS // row_size(ensemble, interactions, player_count)):
        total[rows] += total[rows].swapaxes(1, 2)
        with_main_effects(total[rows].transpose(0, 3, 1, 2), values[rows].transpose(0, 2, 1))
    return Attribution(values, base, total)


def check_request(
    ensemble: Ensemble,
    X: Rows,
    background: Rows | None,
    interactions: bool,
    player_count: int | None = None,
) -> None:
    """Refuse rows of the wrong shape, a game that is not defined, and a result that cannot fit."""
    for name, rows in (("X", X), ("background", background)):
        if rows is not None and (rows.shape[1:] != (ensemble.n_features,) or not rows.shape[0]):
            raise UsageError(
                f"{name} has the shape {rows.shape}. It must be a matrix with at least one row, "
                f"and with the model's {ensemble.n_features} columns."
            )
    if background is None and not all(block.nodes.cover.min() >= 0 for block in ensemble.blocks):
        raise UsageError(
            "This model has negative or missing covers, so it has no path-dependent game. "
            "Pass a background for the interventional game."
        )
    check_room(X.shape[0], player_count or ensemble.n_features, ensemble.n_outputs, interactions)


def _checked_players(
    ensemble: Ensemble, players: Ints | None, count: int | None
) -> tuple[Ints, int]:
    players = np.arange(ensemble.n_features) if players is None else np.asarray(players)
    if players.shape != (ensemble.n_features,) or players.dtype.kind not in "iu":
        raise UsageError(f"players must hold {ensemble.n_features} integers, one for each column.")
    count = int(players.max()) + 1 if count is None else count
    if players.min() < 0 or players.max() >= count:
        raise UsageError(f"Each player must be from 0 to {count - 1}.")
    return players.astype(np.int64), count


def _background_shares(background: Rows | None, weights: Floats | None) -> Floats | None:
    """The weight of each background row, scaled to add up to 1."""
    if background is None:
        if weights is not None:
            raise UsageError("Weights need a background. The path-dependent game has none.")
        return None
    count = background.shape[0]
    weights = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    if weights.shape != (count,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise UsageError(
            f"The background needs {count} finite weights, one for each row. None may be "
            "negative, and one must be positive."
        )
    return np.asarray(weights / weights.sum())


def _plan(
    ensemble: Ensemble,
    X: Rows,
    background: Rows | None,
    shares: Floats | None,
    players: Ints,
    interactions: bool,
) -> Iterator[tuple[Tile, _Place]]:
    blocks = ensemble.blocks
    nodes = max((len(block.nodes.feature) for block in blocks), default=1)
    size = min(_ROWS, _BITS // min(nodes, _TREE_NODES), _NUMBERS // ensemble.n_features)
    width = max((block.nodes.value.shape[1] for block in blocks), default=1)
    numbers = width * (int(players.max()) + 1) ** (1 + interactions)
    # The values are linear in the background, so its parts can be added up.
    others = 1 if background is None else background.shape[0]
    for rows in slices(X.shape[0], min(size, _NUMBERS // numbers)):
        columns = ensemble.rounded(X[rows]).T
        for part in slices(others, size):
            against = None
            if background is not None and shares is not None:
                against = Background(ensemble.rounded(background[part]).T, shares[part])
            for block in blocks:
                work = (rows.stop - rows.start) * len(block.roots)
                ended = work * part.stop // others - work * part.start // others
                for each, following in pairwise(chain(_bounded(block), [None])):
                    assert each is not None
                    place = _Place(rows, block.nodes.outputs, 0 if following else ended)
                    yield Tile(each, players, columns, against, interactions), place


def _bounded(block: Block) -> Iterator[Block]:
    """The block, or the summands of its one large tree."""
    if len(block.nodes.feature) <= _TREE_NODES or len(block.roots) > 1:
        return iter([block])
    return (Block.of([tree], block.strict) for tree in summands(block.nodes, _TREE_NODES // 4))
