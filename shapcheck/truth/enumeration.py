"""Solves the interventional game of any model, from its outputs on hybrid rows.

A hybrid row takes some players from an explained row, and the others from a background row. The
game of a row is the weighted mean of one game for each background row. Only the d players in which
the two rows differ take part in that game, so a pair costs 2^d predictions, however wide it is.

`Enumeration` finds those players, batches the pairs that have the same d, predicts their hybrid
rows, and passes each small table of v(S) to the index's accumulator. `Cost` counts the predictions
first, so that hopeless work is refused before it starts.

`OwenEnumeration` predicts only the hybrid rows that the Owen values of a hierarchy need, which for
a balanced one are about d² and not 2^d. See `games.hierarchies`.

The batches depend only on the rows, and are added up in order, so `n_jobs` never changes a result.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import TooCostly
from shapcheck.contract.words import counted
from shapcheck.games import Game, Index, OwenValues, Work, batch_size
from shapcheck.games.formulas import MAX_FEATURES
from shapcheck.models.model import Model
from shapcheck.trees.shapley.resources import count_workers, solve_in_order

# Up to this many predictions, the time is not estimated first.
_FEW_PREDICTIONS = 2**16
# A batch that takes this many seconds is long enough to measure the model's speed.
_TIMED_SECONDS = 0.05
# The most cells that are compared at one time.
_CELLS = 2**22
# Up to this many players, several rows of a game with a link share one batch.
_NARROW = 12

_UNITS = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
# Advice leaves room for a model that is this many times slower than it was timed.
_ROOM = 3


@dataclass(frozen=True, eq=False)
class Cost:
    """What the enumeration of each row would cost.

    Attributes:
        predictions: For each row, the number of hybrid rows that the model must predict.
        players: For each row, the most players in any one of its tables.
        pace: Measures the seconds that one prediction takes.
        background: The number of distinct background rows.
        has_hierarchy: Whether `players` counts the levels of a hierarchy instead.
    """

    predictions: Floats
    players: Ints
    pace: Callable[[], float]
    background: int = 1
    has_hierarchy: bool = False

    @property
    def seconds(self) -> Floats:
        """The estimated time for each row. It is infinite for a row with too many players."""
        return np.where(self.players > MAX_FEATURES, np.inf, self.predictions * self.pace())

    def check(self, limit: float, rows: int) -> None:
        """Raise TooCostly if this many rows like these would take more than `limit` seconds."""
        total, widest = float(self.predictions.mean()) * rows, int(self.players.max())
        if total <= _FEW_PREDICTIONS and widest <= MAX_FEATURES:
            return
        seconds = total * self.pace()
        estimate = f"Exact values would take about {duration(seconds)} ({total:.2g} predictions)."
        if widest > MAX_FEATURES:
            deep = f"A hierarchy may have {MAX_FEATURES} levels, and this one has {widest:,}."
            why = deep if self.has_hierarchy else _too_wide(widest)
            raise TooCostly(f"{estimate} {why} {self._ways_out(limit, rows, None)}")
        if seconds > limit:
            ways = self._ways_out(limit, rows, seconds)
            raise TooCostly(f"{estimate} The limit is {duration(limit)}. {ways}")

    def _ways_out(self, limit: float, rows: int, seconds: float | None) -> str:
        """List the changes that would each fit the limit alone, with room for a slower call."""
        ways, room = [], limit / _ROOM
        if seconds is not None:
            if fitting := int(rows * room / seconds):
                ways.append(f"explain {counted(fitting, 'row')}")
            if fitting := int(self.background * room / seconds):
                ways.append(f"use {counted(fitting, 'background row')}")
            ways.append(f"pass time_limit={float(f'{_ROOM * seconds:.1g}'):.15g}")
        if self.has_hierarchy:
            ways.append('use a more balanced hierarchy, such as linkage(X.T, "ward")')
            return (
                f"You can {', or '.join(ways)}. Each level of a hierarchy doubles the cost, and a "
                "balanced one of P features needs only about P² coalitions."
            )
        coalitions = room / (self.pace() * rows * self.background)
        if coalitions >= 4:
            most = min(int(np.log2(coalitions)), MAX_FEATURES)
            ways.append(f"use groups= to join all columns into {most} groups, with one value each")
        can = f"You can {', or '.join(ways)}. " if ways else ""
        return f"{can}shapcheck.audit can still check your own values, against a sampled estimate."


def duration(seconds: float) -> str:
    """Format a time in the largest unit that fits, such as "3 hours"."""
    unit = next((name for name, size in _UNITS.items() if seconds >= 2 * size), "second")
    count = seconds / _UNITS[unit]
    return counted(round(count), unit) if 1 <= count < 1e6 else f"{count:.1g} {unit}s"


def _too_wide(players: int) -> str:
    return (
        f"Trying every subset of features works for at most {MAX_FEATURES} features, and a row "
        f"has {players:,}."
    )


# A task, with the row, the players and the weight of each of its pairs.
_Batch = tuple["_Pairs", tuple[Ints, Ints, Floats]]


@dataclass(frozen=True, eq=False)
class _Games:
    """Weighted games of d players. Before any link, the games of one row add up to its whole game.

    Attributes:
        rows: The row of each game.
        players: `(games, d)`, in ascending order.
        table: v(S) as `(games, K, 2^d)`.
    """

    rows: Ints
    players: Ints
    table: Floats


class Enumeration:
    """One enumeration of an interventional game. X and the background are encoded."""

    def __init__(
        self, model: Model, X: Floats, game: Game, index: Index, offset: Floats | None, work: Work
    ) -> None:
        self._model, self._X, self._game, self._index = model, X, game, index
        self._offset, self._work = offset, work
        self._owners, self._n_players = game.players(model.width), game.player_count(model.width)
        # Only the columns that the model may read are compared, sorted by player.
        self._columns = np.array(sorted(model.used, key=self._owners.__getitem__), dtype=np.int64)
        # Equal background rows are merged, and those without weight are dropped.
        first, group = _distinct(np.asarray(game.background_rows, dtype=np.float64))
        weights = np.bincount(group, game.weights)
        self._background = game.background_rows[first[weights > 0]]
        self._shares = weights[weights > 0] / weights.sum()
        self._largest, self._done = np.zeros((len(X), model.n_outputs)), 0

    @cached_property
    def cost(self) -> Cost:
        counts, widths = [], []
        for batch in self._row_batches(len(self._X)):
            differs = self._differences(self._X[batch])
            sizes = differs.sum(axis=2)
            counts.append(np.exp2(np.minimum(sizes, 900)).sum(axis=1))
            widths.append(differs.any(axis=1).sum(axis=1) if self._game.link else sizes.max(axis=1))
        return Cost(
            np.concatenate(counts), np.concatenate(widths), lambda: self._pace, len(self._shares)
        )

    def solve(self) -> tuple[Attribution, Floats]:
        """Return the answer, and the size of the largest term behind each row and output."""
        count = len(self._X)
        self.cost.check(self._work.seconds, count)
        sums = self._index.sums(count, self._n_players, self._model.n_outputs)
        plan = self._plan(slice(0, count))
        for games in self._whole_games() if self._game.link else self._games(plan):
            sums.add(games.rows, games.players, games.table)
        return sums.attribution(), self._largest

    def table(self) -> Floats:
        """Return v(S) for all coalitions, as `(n, K, 2^P)`."""
        if self._n_players > MAX_FEATURES:
            raise TooCostly(_too_wide(self._n_players))
        return self._table(slice(0, len(self._X)), np.arange(self._n_players))

    def _whole_games(self) -> Iterator[_Games]:
        """Yield one game for each row. A link needs that, because it is applied after the mean."""
        players = np.arange(self._n_players)
        is_narrow = len(players) <= _NARROW
        for batch in slices(len(self._X), 2**20 >> len(players) if is_narrow else 1):
            if not is_narrow:
                players = np.flatnonzero(self._differences(self._X[batch]).any(axis=(0, 1)))
            rows = np.arange(batch.start, batch.stop)
            yield _Games(rows, np.tile(players, (len(rows), 1)), self._table(batch, players))

    def _table(self, rows: slice, players: Ints) -> Floats:
        """Return v(S) for some rows. `players` must include every player in which they differ."""
        table = np.zeros((rows.stop - rows.start, self._model.n_outputs, *[2] * len(players)))
        for games in self._games(self._plan(rows)):
            # A small table broadcasts over the other players. The last axis is the lowest bit.
            shapes = 1 + (games.players[..., None] == players[::-1]).any(axis=1)
            for row, shape, small in zip(games.rows, shapes, games.table, strict=True):
                table[row - rows.start] += small.reshape(-1, *shape)
        total = self._game.total(table.reshape(*table.shape[:2], -1))
        self._largest[rows] = self._game.amplified(self._largest[rows], np.abs(total).max(axis=2))
        return total

    def _games(self, plan: Iterator[_Batch]) -> Iterator[_Games]:
        """Yield the games of a plan. Pairs with the same row and players make one game."""
        # The last batch is held back, because the next batch may continue its game.
        pending: _Games | None = None
        for outputs, (rows, players, shares) in solve_in_order(plan, self._work.n_jobs):
            np.maximum.at(self._largest, rows, np.maximum(outputs.max(2), -outputs.min(2)))
            changes = np.diff(np.column_stack([rows, players]), axis=0, prepend=-1)
            starts = np.flatnonzero(changes.any(axis=1))
            if starts[-1]:
                table = np.add.reduceat(outputs * shares[:, None, None], starts)
            else:
                table = np.tensordot(shares[None], outputs, 1)
            if (
                pending
                and pending.rows.tolist() == [rows[0]]
                and np.array_equal(pending.players[0], players[0])
            ):
                table[0] += pending.table[0]
            elif pending:
                yield pending
            pending = _Games(rows[starts], players[starts], table)
            self._done += outputs.shape[0] * outputs.shape[2]
            if self._work.progress is not None:
                self._work.progress(self._done, int(self.cost.predictions.sum()))
        if pending:
            yield pending

    def _plan(self, span: slice) -> Iterator[_Batch]:
        """Yield batches of pairs, each with the row, the players and the weight of every pair."""
        for part in self._row_batches(span.stop - span.start):
            differs = self._differences(self._X[span][part])
            sizes = differs.sum(axis=2)
            for d in np.unique(sizes).tolist():
                places, others = np.nonzero(sizes == d)
                masks, rows = differs[places, others], span.start + part.start + places
                players = np.nonzero(masks)[1].reshape(len(rows), d)
                order = np.argsort(_distinct(np.column_stack([rows, players]))[1], kind="stable")
                for batch in slices(len(order), batch_size(self._model.width) >> d):
                    at = order[batch]
                    bits = np.where(masks[at], masks[at].cumsum(axis=1) - 1, -1)[:, self._owners]
                    offset = None if self._offset is None else self._offset[rows[at]]
                    both = self._X[rows[at]], self._background[others[at]]
                    tag = rows[at], players[at], self._shares[others[at]]
                    yield _Pairs(self._model, *both, bits, d, offset), tag

    def _row_batches(self, count: int) -> Iterator[slice]:
        """Split rows into batches whose differences fit in memory."""
        width = max(self._X.shape[1], self._n_players)
        return iter(slices(count, _CELLS // (len(self._shares) * width)))

    def _differences(self, X: Floats) -> Bools:
        """Return where each row differs from each background row, as `(n, background rows, P)`."""
        # Cells are compared by their bits, so that NaN equals NaN.
        rows, others = (_bits(each[:, self._columns]) for each in (X, self._background))
        found = np.zeros((len(rows), len(others), self._n_players), dtype=np.bool_)
        if self._columns.size:
            players, starts = np.unique(self._owners[self._columns], return_index=True)
            found[..., players] = np.logical_or.reduceat(rows[:, None] != others, starts, axis=2)
        return found

    @cached_property
    def _pace(self) -> float:
        """The seconds per prediction, timed on growing batches until a call's overhead is small."""
        random, most, count = np.random.default_rng(0), batch_size(self._model.width), 8
        while True:
            count = min(8 * count, most)
            halves = [random.choice(each, -(-count // 2)) for each in (self._X, self._background)]
            rows, start = np.concatenate(halves), time.perf_counter()
            self._model.evaluate(rows)
            seconds = time.perf_counter() - start
            if count == most or seconds > _TIMED_SECONDS * (1 if count > 64 else 20):
                return seconds / len(rows) / count_workers(self._work.n_jobs)


class OwenEnumeration(Enumeration):
    """Computes Owen values from the lead of each cluster.

    Each pair of a row and a background row is a game of its own, over the players in which the two
    differ. A link is applied after the mean over the background, so then each row is one game.

    The coalitions behind one lead are a table: one bit for each sibling of an ancestor, and a last
    bit that chooses between the cluster's two branches. Tables are summed as they come, so the
    memory does not grow with the number of coalitions.
    """

    _index: OwenValues

    @cached_property
    def cost(self) -> Cost:
        counts, levels = [], []
        for batch in self._row_batches(len(self._X)):
            depths, is_needed = self._index.dendrogram.depths(self._players_that_matter(batch))
            bits = np.where(is_needed, depths + 1, 0).reshape(batch.stop - batch.start, -1)
            sizes = np.exp2(np.minimum(bits, 900)) * (bits > 0)
            counts.append(sizes.sum(axis=1) * (len(self._shares) if self._game.link else 1))
            levels.append(bits.max(axis=1))
        arrays = np.concatenate(counts), np.concatenate(levels)
        return Cost(*arrays, lambda: self._pace, len(self._shares), has_hierarchy=True)

    def solve(self) -> tuple[Attribution, Floats]:
        (count, outputs), players = self._largest.shape, self._n_players
        self.cost.check(self._work.seconds, count)
        values, base = np.zeros((count, players, outputs)), np.zeros((count, outputs))
        totals, cells = np.zeros((count, outputs)), max(self._X.shape[1], players * outputs)
        for batch in slices(count, _CELLS // (len(self._shares) * cells)):
            matters = self._players_that_matter(batch)
            leads = np.zeros((*matters.shape, outputs))
            for games in self._games(self._plan_of_leads(batch, matters)):
                table, (own, clusters) = self._game.total(games.table), games.players.T
                right, left = np.split(table, 2, axis=2)
                with np.errstate(invalid="ignore"):
                    leads[own, clusters] = (left - right).mean(axis=2)
                is_top = clusters == players - 1
                np.add.at(base, games.rows[is_top], table[is_top, :, 0])
                if self._game.link:
                    np.maximum.at(totals, games.rows, np.abs(table).max(axis=2))
            with np.errstate(invalid="ignore"):
                each = self._index.dendrogram.values(leads, matters)
            values[batch] = each.reshape(batch.stop - batch.start, -1, players, outputs).sum(axis=1)
        return Attribution(values, base), self._game.amplified(self._largest, totals)

    def _players_that_matter(self, rows: slice) -> Bools:
        """Return the players of each game of these rows, as `(games, P)`."""
        differs = self._differences(self._X[rows])
        games = np.asarray(differs.any(axis=1)) if self._game.link else differs
        return games.reshape(-1, self._n_players)

    def _plan_of_leads(self, span: slice, matters: Bools) -> Iterator[_Batch]:
        """Yield batches of pairs. The "players" of a pair are its game and its cluster."""
        tree, size = self._index.dendrogram, len(self._shares)
        depths, is_needed = tree.depths(matters)
        for depth in np.unique(depths[is_needed]).tolist():
            tables = np.argwhere(is_needed & (depths == depth))
            room = batch_size(self._model.width) >> depth + 1
            for some in slices(len(tables), room // size if self._game.link else room):
                games, clusters = tables[some].T
                levels = tree.levels(depths[games], clusters)[:, self._owners]
                is_right = (levels == depth) & (tree.places[self._owners] > clusters[:, None])
                for at, rows, others in self._pairs_of(games, room):
                    rows = span.start + rows
                    both = self._X[rows], self._background[others]
                    # Swapping the right branch lets the last bit choose between the two branches.
                    X = np.where(is_right[at], both[1], both[0])
                    background = np.where(is_right[at], *both)
                    offset = None if self._offset is None else self._offset[rows]
                    task = _Pairs(self._model, X, background, levels[at], depth + 1, offset)
                    yield task, (rows, tables[some][at], self._shares[others])

    def _pairs_of(self, games: Ints, room: int) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Yield the pairs of some games in batches: each one's game, row and background row."""
        size, at = len(self._shares), np.arange(len(games))
        if not self._game.link:
            yield at, games // size, games % size
            return
        for part in slices(size, room):
            others = np.arange(size)[part]
            yield at.repeat(len(others)), games.repeat(len(others)), np.tile(others, len(games))


@dataclass(frozen=True, eq=False)
class _Pairs:
    """One task for a worker: pairs of a row and a background row, each differing in d players.

    Attributes:
        bits: For each pair and column, the position of the column's player among the d, or −1.
        offset: The offset of each pair's row, if there is one.
    """

    model: Model
    X: Floats
    background: Floats
    bits: Ints
    d: int
    offset: Floats | None

    def solve(self) -> Floats:
        """Return the model's output for every hybrid row of each pair, as `(pairs, K, 2^d)`."""
        model, (count, width) = self.model, self.X.shape
        # One call of the model takes all settings of the low bits, for one setting of the others.
        low = min(self.d, batch_size(width).bit_length() - 1)
        offset = None if self.offset is None else np.tile(self.offset, (2**low, 1))
        outputs = np.empty((count, model.n_outputs, 2 ** (self.d - low), 2**low))
        for high in range(outputs.shape[2]):
            rows = self._hybrids(low, high).reshape(-1, width)
            found = model.consume(rows) if offset is None else model.evaluate_shifted(rows, offset)
            outputs[:, :, high] = np.moveaxis(found.reshape(2**low, count, -1), 0, -1)
        return outputs.reshape(count, model.n_outputs, -1)

    def _hybrids(self, low: int, high: int) -> Floats:
        """Build the hybrid rows for all settings of the low bits, as `(2^low, pairs, width)`.

        Each bit doubles the rows in one pass, because b XOR (x XOR b) is exactly x.
        """
        X, background = _bits(self.X), _bits(self.background)
        hybrids = np.empty((2**low, *X.shape), dtype=np.int64)
        is_known = (self.bits >= low) & (high >> np.maximum(self.bits - low, 0) & 1 == 1)
        hybrids[0] = np.where(is_known, X, background)
        for bit in range(low):
            change = np.where(self.bits == bit, X ^ background, 0)
            np.bitwise_xor(hybrids[: 2**bit], change, out=hybrids[2**bit : 2 ** (bit + 1)])
        return hybrids.view(np.float64)


def _bits(rows: Floats) -> Ints:
    return rows.astype(np.float64).view(np.int64)


def _distinct(rows: Floats | Ints) -> tuple[Ints, Ints]:
    """Group equal rows. Return the first row of each group, and the group of each row."""
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.itemsize * rows.shape[1])))
    _, first, group = np.unique(whole.ravel(), return_index=True, return_inverse=True)
    return first, group
