"""By default, CatBoost splits on target statistics (CTRs), which can each read several columns.

With a background, such a model has true Shapley values and interactions at any width. Without one,
shapcheck follows CatBoost's convention, which has no interactions: the splits on one set of
categorical features are one player, whose value those features share equally. Any other feature in
such a combination gets nothing for it.

An audit says when it judged by that convention. It generates no rows for such a model.

Implementation:

No hash or counter is read. `calc_leaf_indexes` tells the outcome of every split for a row, and the
model is a plain ensemble over those outcomes.

The interventional game is the sum of the games of the trees. A tree whose splits each read one
column goes to the tree kernel. Any other tree has few players, so its v(S) is tabulated: a split on
one column takes its outcome from the row or from the background row, and a joint split is evaluated
on their hybrids. The path-dependent game has no definition here, and follows CatBoost's convention.

Joint splits keep their own tables, and are no `models.derived` columns. Their rows fall into few
kinds, and solving them pair by pair took 4.5 times as long.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UnreadableModel, UsageError, refusals
from shapcheck.contract.extensions import require
from shapcheck.games import (
    SHAPLEY,
    Game,
    Interventional,
    PathDependent,
    Shapley,
    TermSums,
    Work,
    coalitions,
)
from shapcheck.models.derived import distinct_rows
from shapcheck.models.formats import damaged
from shapcheck.models.function import GivenRows, validated
from shapcheck.models.libraries.catboost.trees import (
    features_by_index,
    margin_of,
    symmetric_tree,
)
from shapcheck.models.model import Model, Origin
from shapcheck.models.trees import Trees
from shapcheck.tables.cells import Cells, Codebook, cells_of
from shapcheck.tables.schema import Schema
from shapcheck.trees.ensemble import LEAF, Ensemble
from shapcheck.trees.shapley.assembly import Rows

# The most outcomes of splits that are held at one time.
_BATCH_OUTCOMES = 2**23
# The most leaves that are looked up at one time.
_BATCH_LOOKUPS = 2**21
_ONLY_VALUES = (
    "Interactions and other indices need a background for this model, since it uses target "
    "statistics of categorical features. Pass a background, such as X[:100]."
)
_CONVENTION = (
    "The model splits on target statistics, so its path-dependent values follow CatBoost's "
    "convention: a combination of categorical features counts as one feature, and its value is "
    "shared equally among them. Any other feature in that combination gets nothing for it. These "
    "are not Shapley values of the columns. Pass a background to get those."
)


@dataclass(frozen=True)
class _SplitInputs:
    """What one split reads.

    Attributes:
        columns: All the columns that its outcome depends on.
        owners: Those to which CatBoost's own SHAP values give its effect.
        borders: Each numeric column inside a statistic, with a border at which it is cut.
    """

    columns: tuple[int, ...]
    owners: tuple[int, ...]
    borders: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True, eq=False)
class _DistinctSplits:
    """The distinct splits of a model of symmetric trees.

    Attributes:
        ensemble: The trees, over one column for each split: 1 where the split holds, else 0.
        of_trees: For each tree, its splits. The kth sets bit k of the leaf index.
        places: For each split, a tree that has it, and its bit there.
    """

    model: Any
    ensemble: Ensemble
    inputs: tuple[_SplitInputs, ...]
    of_trees: tuple[tuple[int, ...], ...]
    places: Ints

    def outcomes(
        self, rows: Any, splits: Sequence[int] | None = None, order: Literal["C", "F"] = "F"
    ) -> Floats:
        """Return, for each of the user's rows and each split, 1 if the split holds and else 0.

        Args:
            order: The layout in memory. The kernel reads by column, and a prediction by row.
        """
        trees, bits = (self.places if splits is None else self.places[list(splits)]).T
        catboost = require("catboost", "Reading a CatBoost model")
        first, last = int(trees.min()), int(trees.max())
        with refusals("CatBoost model"):
            pool = catboost.Pool(rows, cat_features=self.model.get_cat_feature_indices())
            leaves = self.model.calc_leaf_indexes(pool, first, last + 1, thread_count=1)
        # Masks in the smallest integer type make this several times as fast as shifts.
        masks = 1 << bits
        kind = np.min_scalar_type(masks.max())
        held = leaves.astype(kind)[:, trees - first] & masks.astype(kind) != 0
        return np.asarray(np.asarray(held, order=order), dtype=np.float64)


def _read_splits(model: Any, dump: Any) -> _DistinctSplits:
    if "oblivious_trees" not in dump:
        raise UnreadableModel(
            "This model has target statistics (CTRs) in trees that are not symmetric, and "
            "CatBoost does not tell the outcome of each of their splits."
        )
    every = _all_inputs(dump)
    number: dict[int, int] = {}
    places, of_trees = [], []
    for at, tree in enumerate(dump["oblivious_trees"]):
        indices = [split["split_index"] for split in tree["splits"] or ()]
        for bit, index in enumerate(indices):
            if not 0 <= index < len(every):
                raise damaged("has a split that the model does not list")
            if index not in number:
                number[index] = len(number)
                places.append((at, bit))
        of_trees.append(tuple(number[index] for index in indices))
    scale, bias = dump["scale_and_bias"]
    trees = tuple(
        symmetric_tree(tree, [(split, 0.5, True, -1) for split in splits], scale)
        for tree, splits in zip(dump["oblivious_trees"], of_trees, strict=True)
    )
    ensemble = Ensemble(trees, len(number), np.zeros(trees[0].value.shape[1]) + (bias or 0))
    inputs = tuple(every[index] for index in number)
    return _DistinctSplits(model, ensemble, inputs, tuple(of_trees), np.array(places))


def _all_inputs(dump: dict[str, Any]) -> list[_SplitInputs]:
    """List the inputs by `split_index`: borders, one-hot values, then statistics' borders."""
    floats, labels = features_by_index(dump).values()
    found = [
        _SplitInputs((each["flat_feature_index"],), (each["flat_feature_index"],))
        for each in (*floats.values(), *labels.values())
        for _ in each.get("borders") or each.get("values") or ()
    ]
    for statistic in dump["features_info"]["ctrs"]:
        columns, owners, borders = set(), set(), []
        for element in statistic["elements"]:
            if element["combination_element"] == "float_feature":
                column = floats[element["float_feature_index"]]["flat_feature_index"]
                borders.append((column, element["border"]))
            else:
                column = labels[element["cat_feature_index"]]["flat_feature_index"]
            columns.add(column)
            if element["combination_element"] == "cat_feature_value":
                owners.add(column)
        inputs = _SplitInputs(tuple(sorted(columns)), tuple(sorted(owners)), tuple(borders))
        found += [inputs] * len(statistic["borders"])
    return found


@dataclass(frozen=True, eq=False)
class TargetStatistics(Model):
    """A model with target statistics. `inner` is the same model over its splits' outcomes."""

    splits: _DistinctSplits
    inner: Trees
    codebook: Codebook
    n_columns: int

    @classmethod
    def read(cls, model: Any, dump: Any, schema: Schema, given: GivenRows) -> "TargetStatistics":
        """Read a model from its JSON export. Labels are encoded as they occur in the given rows."""
        splits, codebook = _read_splits(model, dump), Codebook(given.tables(schema))
        origin = Origin(
            model,
            schema,
            lambda rows: codebook.encode(schema.aligned(rows)),
            validated(lambda rows: margin_of(model, rows, splits.ensemble.n_outputs), schema),
            "margin",
            categories=dict.fromkeys(model.get_cat_feature_indices(), ()),
        )
        return cls(splits, Trees(splits.ensemble), codebook, schema.width, origin=origin)

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def n_outputs(self) -> int:
        return self.inner.n_outputs

    @property
    def used(self) -> set[int]:
        return {column for each in self.splits.inputs for column in each.columns}

    @property
    def intercept(self) -> Floats:
        return self.inner.intercept

    @property
    def term_counts(self) -> tuple[int, int]:
        return self.inner.term_counts

    def describe(self) -> str:
        return f"{self.inner.describe()} with target statistics"

    def convention(self, game: Game) -> str | None:
        return _CONVENTION if isinstance(game, PathDependent) else None

    def evaluate(self, rows: Floats) -> Floats:
        return self.evaluate_with_size(rows)[0]

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        found = np.empty((2, len(rows), self.n_outputs))
        for part in self._parts(len(rows)):
            outcomes = self.splits.outcomes(self.codebook.decode(rows[part]), order="C")
            found[:, part] = self.inner.evaluate_with_size(outcomes)
        return found[0], found[1]

    def extent(self, X: Floats, game: Game) -> Floats:
        return self.inner.extent(X, game)

    def reach(self, X: Floats, game: Game) -> Floats:
        if isinstance(game, PathDependent):
            return self.inner.reach(self._outcomes(X), PathDependent())
        return self._joint(game).largest_terms(X)

    def solve_interventional(
        self, X: Rows, game: Interventional, index: Shapley, work: Work
    ) -> Attribution | None:
        joint = self._joint(game)
        return self._in_batches(lambda rows: joint.solve(rows, index), X, work)

    def solve_path_dependent(
        self, X: Rows, game: PathDependent, index: Shapley, work: Work
    ) -> Attribution | None:
        if index != SHAPLEY:
            raise UsageError(_ONLY_VALUES)
        return self._in_batches(lambda rows: self._by_convention(rows, game), X, work)

    def add_path_dependent_parts(self, sums: TermSums, X: Rows, game: PathDependent) -> bool:
        raise UsageError(_ONLY_VALUES)

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats:
        """A split follows the row if all of its owners are known."""
        follows = [known[:, list(each.owners)].all(axis=1) for each in self.splits.inputs]
        return self.inner.mean_by_covers(self._outcomes(X), np.column_stack(follows))

    def one_output(self, output: int) -> "TargetStatistics":
        return replace(self, inner=self.inner.one_output(output))

    def _in_batches(
        self, solve: Callable[[Floats], Attribution], X: Rows, work: Work
    ) -> Attribution:
        found = []
        for part in self._parts(X.shape[0]):
            found.append(solve(X[part]))
            if work.progress:
                work.progress(part.stop, X.shape[0])
        return Attribution.joined(found)

    def _by_convention(self, X: Floats, game: Game) -> Attribution:
        players = game.players(self.width)
        sets: dict[frozenset[int], list[int]] = {}
        for split, each in enumerate(self.splits.inputs):
            sets.setdefault(frozenset(players[list(each.owners)].tolist()), []).append(split)
        by_set = PathDependent(groups=tuple(map(tuple, sets.values())))
        found = by_set.solve(self.inner, self._outcomes(X), SHAPLEY, Work())
        assert found is not None
        shares = np.zeros((game.player_count(self.width), len(sets)))
        for at, members in enumerate(sets):
            shares[list(members), at] = 1 / len(members)
        return Attribution(shares @ found.values, found.base)

    def _joint(self, game: Game) -> "_JointTrees":
        game = game.map_background(lambda rows: rows[:])
        return _JointTrees(self.splits, self.inner, game, self.codebook.decode)

    def _outcomes(self, rows: Floats) -> Floats:
        return self.splits.outcomes(self.codebook.decode(rows))

    def _parts(self, count: int) -> list[slice]:
        return list(slices(count, _BATCH_OUTCOMES // self.inner.width))


@dataclass(frozen=True, eq=False)
class _JointTrees:
    """Solves the interventional game. `decode` turns encoded rows into the user's."""

    splits: _DistinctSplits
    inner: Trees
    game: Game
    decode: Callable[[Floats], Any]

    def solve(self, X: Floats, index: Shapley) -> Attribution:
        mine = self.splits.outcomes(self.decode(X))
        plain, game = self._plain_part(X.shape[1])
        total = game.solve(plain, mine, index, Work())
        assert total is not None
        for players, table, kinds in self._tables(X, mine, sizes=False):
            found = index.of_table(table).indexed(kinds)
            places = {"values": (players,), "base": (), "interactions": np.ix_(players, players)}
            for part, place in places.items():
                if (summed := getattr(total, part)) is not None:
                    summed[:, *place] += getattr(found, part)
        return total

    def largest_terms(self, X: Floats) -> Floats:
        """Return, for each row, the size of the terms that its game adds up."""
        mine = self.splits.outcomes(self.decode(X))
        plain, game = self._plain_part(X.shape[1])
        tables = self._tables(X, mine, sizes=True)
        joint = (table.max(axis=-1)[kinds] for _, table, kinds in tables)
        return sum(joint, plain.reach(mine, game))

    @cached_property
    def _theirs(self) -> Floats:
        return self.splits.outcomes(self.decode(self.game.background_rows))

    def _is_joint(self, tree: int) -> bool:
        return any(len(self.splits.inputs[each].columns) > 1 for each in self.splits.of_trees[tree])

    def _plain_part(self, width: int) -> tuple[Trees, Game]:
        """Return the trees without a joint split, and their game over the splits' outcomes."""
        ensemble = self.inner.ensemble
        trees = tuple(tree for at, tree in enumerate(ensemble.trees) if not self._is_joint(at))
        owners = self.game.players(width)[[each.columns[0] for each in self.splits.inputs]]
        groups = tuple(
            tuple(np.flatnonzero(owners == player).tolist())
            for player in range(self.game.player_count(width))
        )
        game = replace(self.game, background=self._theirs, groups=groups)
        return Trees(replace(ensemble, trees=trees)), game

    def _tables(
        self, X: Floats, mine: Floats, *, sizes: bool
    ) -> Iterator[tuple[Ints, Floats, Ints]]:
        """Yield the players, v(S) by kind of row, and each row's kind, of each joint tree.

        Rows are of one kind if the tree cannot tell them apart. With `sizes`,
        every leaf counts with its absolute value.
        """
        player_of, both = self.game.players(X.shape[1]), np.vstack([X, self.game.background_rows])
        cells = cells_of(self.decode(both))
        weights = (
            np.ones(len(self.game.background_rows))
            if self.game.weights is None
            else self.game.weights
        )
        for at in filter(self._is_joint, range(len(self.splits.of_trees))):
            tree, splits = self.inner.ensemble.trees[at], self.splits.of_trees[at]
            leaves = tree.value[tree.feature == LEAF]
            inputs = [self.splits.inputs[split] for split in splits]
            players = np.unique(player_of[[j for each in inputs for j in each.columns]])
            # Whether each coalition holds each column that the tree reads.
            places = np.minimum(np.searchsorted(players, player_of), len(players) - 1)
            known = coalitions(len(players))[:, places]
            bits = [
                self._bit(split, both, cells, known) if len(each.columns) > 1
                else _single(mine[:, split], self._theirs[:, split], known[:, each.columns[0]])
                for split, each in zip(splits, inputs, strict=True)
            ]  # fmt: skip
            rows, kinds = distinct_rows([bit.of_rows for bit in bits])
            others, groups = distinct_rows([bit.of_background for bit in bits])
            shares = np.bincount(groups, weights) / weights.sum()
            table = np.empty((len(rows), leaves.shape[1], len(known)))
            for part in slices(len(rows), _BATCH_LOOKUPS // (len(others) * len(known))):
                leaf = sum(bit.at(rows[part], others) << k for k, bit in enumerate(bits))
                reached = (np.abs(leaves) if sizes else leaves).T[:, leaf]
                table[part] = np.moveaxis(shares @ reached, 0, 1)
            yield players, table, kinds

    def _bit(self, split: int, both: Floats, cells: Cells, known: np.ndarray) -> "_Bit":
        """Evaluate a joint split on the hybrids of each kind of row and of background row.

        `both` has the rows and then the background, and `cells` the same as the caller wrote them.
        """
        inputs = self.splits.inputs[split]
        columns, count = list(inputs.columns), len(both) - len(self.game.background_rows)
        # The cells that the split cannot tell apart have one code, and one cell stands for them.
        firsts, codes = zip(
            *(distinct_rows(_seen(both, j, inputs).T) for j in columns), strict=True
        )
        coded = np.column_stack(codes)
        (rows, of_rows), (others, of_others) = (
            distinct_rows(coded[:count].T),
            distinct_rows(coded[count:].T),
        )
        subsets = coalitions(len(columns))
        hybrids = np.where(subsets, coded[rows, None, None], coded[count + others, None])
        hybrids = hybrids.reshape(-1, len(columns))
        asked, which = distinct_rows(hybrids.T)
        probes = np.tile(cells[0], (len(asked), 1))
        for k, j in enumerate(columns):
            probes[:, j] = cells[firsts[k][hybrids[asked, k]], j]
        held = self.splits.outcomes(probes, [split])[which, 0].astype(np.int32)
        subset = known[:, columns] @ (1 << np.arange(len(columns)))
        return _Bit(held.reshape(len(rows), len(others), -1), of_rows, of_others, subset)


@dataclass(frozen=True, eq=False)
class _Bit:
    """A split's outcome by kind of row, kind of background row, and subset of its columns.

    The other fields give those three for each row, background row and coalition.
    """

    outcomes: np.ndarray
    of_rows: Ints
    of_background: Ints
    of_coalitions: Ints

    def at(self, rows: Ints, others: Ints) -> np.ndarray:
        pairs = self.outcomes[self.of_rows[rows, None], self.of_background[others]]
        return np.asarray(pairs.take(self.of_coalitions, axis=2))


# The outcome of a split on one column: the background row's, or the row's if the column is known.
_EITHER = np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]], dtype=np.int32)


def _single(mine: Floats, theirs: Floats, is_known: np.ndarray) -> _Bit:
    return _Bit(_EITHER, *(each.astype(np.int64) for each in (mine, theirs, is_known)))


def _seen(rows: Floats, column: int, inputs: _SplitInputs) -> Ints:
    """Return what a statistic sees of a column: its label, or the side of each border."""
    cells, borders = rows[:, [column]], [border for j, border in inputs.borders if j == column]
    if not borders:
        return np.unique(cells, return_inverse=True)[1].reshape(-1, 1)
    with np.errstate(over="ignore"):
        sides = cells.astype(np.float32) > np.array(borders, dtype=np.float32)
    return np.hstack([sides, np.isnan(cells)]).astype(np.int64)
