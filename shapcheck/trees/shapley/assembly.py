"""Cuts a request into tiles of bounded size, and adds up their results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Protocol

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.games.table import with_main_effects
from shapcheck.trees.ensemble import Ensemble, Tree
from shapcheck.trees.shapley.bits import slices
from shapcheck.trees.shapley.memory import check_room, row_size
from shapcheck.trees.shapley.tile import Sums, Tile
from shapcheck.trees.shapley.workers import solve_in_order

Progress = Callable[[int, int], object]

# The most that a tile holds: nodes, rows, numbers in its result, and one bit a node and row.
_NODES = 2**13
_ROWS = 2**13
_NUMBERS = 2**22
_BITS = 2**28


class Rows(Protocol):
    """A float64 matrix, or something that makes one part of such a matrix at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, part: slice, /) -> Floats: ...


@dataclass(frozen=True)
class _Place:
    """Where a tile's sums go, the share of the background that it has, and the work it ends."""

    rows: slice
    weight: float
    work: int


def explain(
    ensemble: Ensemble,
    X: Rows,
    background: Rows | None = None,
    *,
    interactions: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Attribution:
    """Exact values `(n, M, K)`, base `(n, K)` and, if asked for, interactions `(n, M, M, K)`.

    Args:
        X: Encoded rows. They are rounded here, if the ensemble says so.
        background: Encoded rows for the interventional game, or None for the path-dependent one.
        n_jobs: As in joblib. The tiles and the order of their sum do not depend on it.
        progress: Called with the work done and the total, both counted in rows × trees.
    """
    check_request(ensemble, X, background, interactions)
    count, features, outputs = X.shape[0], ensemble.n_features, ensemble.n_outputs
    values, base = np.zeros((count, features, outputs)), np.tile(ensemble.base, (count, 1))
    matrix = np.zeros((count, features, features, outputs)) if interactions else None
    done = 0
    for sums, place in solve_in_order(_plan(ensemble, X, background, interactions), n_jobs):
        base[place.rows] += place.weight * sums.base
        _add(values, matrix, sums, place)
        done += place.work
        if progress is not None:
            progress(done, count * len(ensemble.trees))
    if matrix is not None:
        for rows in slices(count, _NUMBERS // (features * outputs)):
            with_main_effects(matrix[rows].transpose(0, 3, 1, 2), values[rows].transpose(0, 2, 1))
    return Attribution(values, base, matrix)


def check_request(ensemble: Ensemble, X: Rows, background: Rows | None, interactions: bool) -> None:
    """Refuse rows of the wrong shape, and a result that cannot fit in memory."""
    for name, rows in (("X", X), ("background", background)):
        if rows is not None and (rows.shape[1:] != (ensemble.n_features,) or not rows.shape[0]):
            raise UsageError(
                f"{name} has the shape {rows.shape}. Give at least one row, as a matrix with the "
                f"model's {ensemble.n_features} columns. For one row, slice as in {name}[:1]."
            )
    check_room(X.shape[0], ensemble, interactions)


def _plan(
    ensemble: Ensemble, X: Rows, background: Rows | None, interactions: bool
) -> Iterator[tuple[Tile, _Place]]:
    for trees in _blocks(ensemble.trees):
        block = replace(ensemble, trees=tuple(trees))
        nodes = sum(len(tree.feature) for tree in trees)
        size = min(_ROWS, _BITS // nodes, _NUMBERS // row_size(ensemble, interactions))
        for rows in slices(X.shape[0], size):
            work = (rows.stop - rows.start) * len(trees)
            if background is None:
                yield Tile(block, X[rows], None, interactions), _Place(rows, 1.0, work)
                continue
            # The values are linear in the background, so its parts can be averaged.
            total = background.shape[0]
            for part in slices(total, size):
                weight = (part.stop - part.start) / total
                ended = work * part.stop // total - work * part.start // total
                tile = Tile(block, X[rows], background[part], interactions)
                yield tile, _Place(rows, weight, ended)


def _blocks(trees: tuple[Tree, ...]) -> Iterator[list[Tree]]:
    """Groups of trees with equally wide values, and with `_NODES` nodes or one tree at most."""
    ordered = sorted(trees, key=lambda tree: (tree.value.shape[1], tree.output))
    for _, alike in groupby(ordered, key=lambda tree: tree.value.shape[1]):
        block: list[Tree] = []
        nodes = 0
        for tree in alike:
            if block and nodes + len(tree.feature) > _NODES:
                yield block
                block, nodes = [], 0
            block.append(tree)
            nodes += len(tree.feature)
        yield block


def _add(values: Floats, matrix: Floats | None, sums: Sums, place: _Place) -> None:
    _, features, outputs = values.shape
    i, j, k = np.unravel_index(sums.cells, (features, features, outputs))
    amounts = place.weight * sums.amounts.T
    # Cells repeat only where vector leaves overlap in their outputs, which `+=` would miss.
    own = i == j
    np.add.at(values[place.rows], (slice(None), i[own], k[own]), amounts[:, own])
    if matrix is not None:
        np.add.at(matrix[place.rows], (slice(None), i, j, k), amounts)
        matrix[place.rows, j, i, k] = matrix[place.rows, i, j, k]
