"""Tree models have exact values in both games.

The path-dependent game weights the branches of a split by their *covers*. shapcheck uses the same
covers as the library's own SHAP values, and for scikit-learn the same as shap.

| Model | Raw output | Covers |
|---|---|---|
| XGBoost `Booster` and its wrappers | Margin | Sums of hessians |
| LightGBM `Booster` and its wrappers | Margin | Row counts |
| CatBoost, with any grow policy | Margin (`RawFormulaVal`) | Sums of sample weights |
| scikit-learn's single trees and forests | `predict` or `predict_proba` | Weighted row counts |
| `GradientBoosting` | Margin | Weighted row counts |
| `HistGradientBoosting` | Margin | Row counts |
| `IsolationForest` | Mean path length | Weighted row counts |

Special case:
    Early stopping: LightGBM and XGBoost's wrappers stop at the best iteration. An `xgboost.Booster`
        uses every tree, as its `predict` does.
    A classifier with several targets: The outputs are the classes of all targets, side by side.
    LightGBM in `rf` mode: The output is the mean of the trees, although `raw_score` is their sum.
    XGBoost dart: Each tree counts with its weight.
    `base_margin`, `init_score`, `baseline`: These are not part of the model. Pass them as `offset`.
    A CatBoost class that training never saw: It has no output, as in CatBoost's own SHAP values,
        because its margin is −∞.
    CatBoost after `drop_unused_features`: Pass the columns of training, in their order. A model
        from a file takes them up to the last one that it uses.
    A symmetric CatBoost tree: The last split that it lists is the root, as in shap and in
        CatBoost's default SHAP values.
    Two children without any cover: They count equally. A model with a negative cover is refused.

The models below cannot be read as trees. With a background they are enumerated, and without one
they raise `UnreadableModel`.

| Model | To have it read as trees |
|---|---|
| XGBoost `gblinear`, LightGBM `linear_tree` | Not possible, because the leaves are not constant |
| A LightGBM wrapper with `pred_early_stop` | Turn that option off |
| XGBoost vector leaves without stored covers | Fit with a newer XGBoost |
| CatBoost target statistics in Depthwise or Lossguide trees | Fit symmetric trees |
| CatBoost text or embedding features | Not possible |
| A tree model with its own `predict` | Pass a model of the library's class |
| `GradientBoosting` with an `init` that is not constant | Fit with the default `init` |
| One tree of a forest that has categorical features | Pass the forest |

Implementation:

The neutral tree model, to which every library's trees are converted.

`tree_model` ties an `Ensemble` to the object that it was read from. Shapley values then come from
the kernel in `shapcheck.trees.shapley`. Other indices are summed leaf by leaf, since each leaf is a
small game of the players on its path:

    v(S) = the leaf's value × [the row passes the tests of S] × the weight that passes the others

That weight is a share of the background, or the product of the shares of cover.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import TooCostly, refusals
from shapcheck.contract.explainer import Precision
from shapcheck.contract.words import counted
from shapcheck.games import SHAPLEY, Game, Interventional, PathDependent, Shapley, TermSums, Work
from shapcheck.models.model import Model, Origin
from shapcheck.tables.containers import numbers
from shapcheck.tables.schema import Schema
from shapcheck.trees import shapley
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.order import levels
from shapcheck.trees.shapley.assembly import Rows

MAX_PATH_PLAYERS = 16
# Beyond this many entries in the tables of all leaves, Owen values are enumerated instead.
_MOST_ENTRIES = 2**24
# The kernel keeps its tables for each ensemble object, so these are made once.
_SIZES = WeakKeyDictionary[Ensemble, tuple[Ensemble, Ensemble]]()


@dataclass(frozen=True, eq=False)
class Trees(Model):
    """A sum of trees. For a library's model, `shapcheck.trees.formats.read` returns one."""

    ensemble: Ensemble

    @property
    def output(self) -> str:
        """The name of what the trees add up to, such as "margin" or "predict_proba"."""
        return "predict" if self.origin is None else self.origin.output

    def verified(self, rows: Any) -> tuple[Floats, Floats]:
        """Return the encoded rows and the library's own prediction, if the trees agree with it.

        Raises:
            OracleError: if they do not agree.
        """
        return self.encode(rows), self.checked_prediction(rows)[0]

    @property
    def width(self) -> int:
        return self.ensemble.n_features

    @property
    def n_outputs(self) -> int:
        return self.ensemble.n_outputs

    @property
    def trees(self) -> Ensemble:
        return self.ensemble

    @property
    def used(self) -> set[int]:
        return {j for tree in self.ensemble.trees for j in tree.feature.tolist()} - {LEAF}

    @property
    def intercept(self) -> Floats:
        return self.ensemble.base

    @property
    def is_interacting(self) -> bool:
        return any(len({*tree.feature.tolist(), LEAF}) > 2 for tree in self.ensemble.trees)

    @cached_property
    def term_counts(self) -> tuple[int, int]:
        added = sum(len(block.roots) * block.nodes.value.shape[1] for block in self.ensemble.blocks)
        return added // self.n_outputs, self.ensemble.n_leaves

    def describe(self) -> str:
        return counted(len(self.ensemble.trees), "tree")

    def evaluate(self, rows: Floats) -> Floats:
        return self.ensemble.predict(rows)

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        return self.ensemble.predict_with_size(rows)

    def extent(self, X: Floats, game: Game) -> Floats:
        return np.tile(self.ensemble.scale, (len(X), 1))

    def reach(self, X: Floats, game: Game) -> Floats:
        """Compute |base| + Σ |leaf| × the leaf's mean weight in v(S), over coalitions of all sizes.

        That sum is the Shapley value of an added player, without whom every tree gives zero.
        """
        sizes, gated = _sizes(self.ensemble)
        wider = replace(
            game.map_background(lambda rows: _with_column(rows, 1)),
            groups=game.groups and (*game.groups, (self.width,)),
        )
        found = wider.solve(Trees(gated), _with_column(X, 0), SHAPLEY, Work())
        if found is None:
            return self.extent(X, game)
        total: Floats = np.abs(found.values).sum(axis=1)
        total += sizes.base
        return np.maximum(total, game.base(Trees(sizes), X))

    def _solve(self, X: Rows, game: Game, index: Shapley, work: Work) -> Attribution | None:
        return shapley.explain(
            self.ensemble,
            X,
            game.background,
            interactions=index.interactions,
            players=game.players(self.width) if game.groups else None,
            player_count=game.player_count(self.width),
            weights=game.weights,
            n_jobs=work.n_jobs,
            progress=work.progress,
        )

    # The kernel plays both games.
    solve_interventional = solve_path_dependent = _solve

    def add_interventional_parts(self, sums: TermSums, X: Rows, game: Interventional) -> bool:
        if not sums.needs_all_coalitions and _is_deep(self.ensemble, game.player_count(self.width)):
            return False
        _add_leaves(sums, self.ensemble, X[:], game, partial(_share_of_background, game))
        return True

    def add_path_dependent_parts(self, sums: TermSums, X: Rows, game: PathDependent) -> bool:
        _add_leaves(sums, self.ensemble, X[:], game, _share_of_cover)
        return True

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats:
        ensemble = self.ensemble
        rows = ensemble.rounded(X)
        table = np.zeros((len(X), ensemble.n_outputs, len(known))) + ensemble.base[:, None]
        for tree in ensemble.trees:
            outputs = slice(tree.output, tree.output + tree.value.shape[1])
            waiting = [(0, np.ones((len(X), len(known))))]
            while waiting:
                node, weight = waiting.pop()
                feature, left, right = tree.feature[node], tree.left[node], tree.right[node]
                if feature == LEAF:
                    table[:, outputs] += weight[:, None] * tree.value[node, :, None]
                    continue
                follows = tree.goes_left(np.array([node]), rows[:, feature], strict=ensemble.strict)
                both = tree.cover[left] + tree.cover[right]
                by_cover = tree.cover[left] / both if both else 0.5
                share = np.where(known[:, feature], follows[:, None], by_cover)
                waiting += [(left, weight * share), (right, weight * (1 - share))]
        return table

    def one_output(self, output: int) -> "Trees":
        trees = tuple(
            replace(tree, value=tree.value[:, [output - tree.output]], output=0)
            for tree in self.ensemble.trees
            if 0 <= output - tree.output < tree.value.shape[1]
        )
        ensemble = replace(self.ensemble, trees=trees, base=self.ensemble.base[[output]])
        return replace(self, ensemble=ensemble)


def tree_model(
    source: Any,
    ensemble: Ensemble,
    predict: Callable[[Any], Any],
    *,
    model_class: str | None = None,
    output: str = "predict",
    precision: Precision = "float64",
    encode: Callable[[Any], Floats] = numbers,
    feature_names: Iterable[str] | None = None,
    stored_name: Callable[[Any], str] = str,
    categories: Mapping[int, tuple[Any, ...]] | None = None,
    refuses: Iterable[str] = (),
) -> Trees:
    """Describe a tree model of any class, so that `exact` and `audit` can use its structure.

    `predict` and `encode` get an array, a DataFrame or a CSR matrix, in the model's column order.

    Args:
        source: The model object, which explainers are given.
        ensemble: The model's trees.
        predict: Gives the object's own output, as `(n,)` or `(n, K)`. Every use of the ensemble is
            checked against it.
        model_class: The model's name in messages. The default is "<package>.<class name>".
        output: The name of that output, such as "margin" or "predict_proba".
        precision: The precision in which the object adds up its trees.
        encode: Turns rows into the float64 matrix that the ensemble reads, with categories as
            codes and NaN for missing values. It leaves any rounding to float32 to the ensemble.
        feature_names: The names by which the columns of a DataFrame are matched.
        stored_name: Spells a column's name as it stands in `feature_names`.
        categories: For each categorical column, the labels or codes that it takes.
        refuses: Which of "nan" and "inf" the object may refuse to predict on.
    """
    name = model_class or f"{type(source).__module__.partition('.')[0]}.{type(source).__name__}"
    names = None if feature_names is None else tuple(feature_names)
    schema, refused = Schema(ensemble.n_features, names, name, stored_name), frozenset(refuses)

    def predict_aligned(rows: Any) -> Floats:
        with refusals(name):
            rows = schema.aligned(rows)
            return np.asarray(predict(rows), dtype=np.float64).reshape(rows.shape[0], -1)

    def encode_aligned(rows: Any) -> Floats:
        with refusals(name):
            encoded = encode(schema.aligned(rows))
        has_nan = "nan" in refused and np.isnan(encoded).any()
        if has_nan or ("inf" in refused and np.isinf(ensemble.narrowed(encoded)).any()):
            predict_aligned(rows)  # The library decides, and gives its reason.
        return encoded

    origin = Origin(
        source,
        schema,
        encode_aligned,
        predict_aligned,
        output,
        categories or {},
        refuses=refused,
        split_precision="float32" if ensemble.float32 else "float64",
    )
    return Trees(ensemble, precision=precision, origin=origin)


def _sizes(ensemble: Ensemble) -> tuple[Ensemble, Ensemble]:
    """Return the ensemble with absolute leaves, and the same with a gate on each tree."""
    if ensemble not in _SIZES:
        trees = tuple(replace(tree, value=np.abs(tree.value)) for tree in ensemble.trees)
        sizes = replace(ensemble, trees=trees, base=np.abs(ensemble.base))
        width = ensemble.n_features
        gated = tuple(_gated(tree, width) for tree in trees)
        _SIZES[ensemble] = sizes, replace(sizes, trees=gated, n_features=width + 1)
    return _SIZES[ensemble]


def _with_column(rows: Floats, value: float) -> Floats:
    return np.column_stack([rows, np.full(len(rows), value)])


def _gated(tree: Tree, feature: int) -> Tree:
    """Put a split on a new feature above the tree: 0 leads to the tree, and 1 to a zero leaf.

    The zero leaf has all the cover, so the tree gives zero wherever the new feature is unknown.
    """

    def after(first: list[Any], rest: Any) -> Any:
        return np.concatenate([np.array(first, dtype=rest.dtype), rest])

    moved = np.where(tree.feature == LEAF, LEAF, np.array([tree.left, tree.right]) + 2)
    return Tree(
        feature=after([feature, LEAF], tree.feature),
        threshold=after([0.5, 0], tree.threshold),
        left=after([2, LEAF], moved[0]),
        right=after([1, LEAF], moved[1]),
        cover=after([1, 1, 0], tree.cover[1:]),
        value=np.pad(tree.value, ((2, 0), (0, 0))),
        nan_left=after([False, False], tree.nan_left),
        output=tree.output,
        zero_missing=None if tree.zero_missing is None else after([0, 0], tree.zero_missing),
        categories={node + 2: codes for node, codes in tree.categories.items()},
    )


def _is_deep(ensemble: Ensemble, players: int) -> bool:
    """Whether the tables of the leaves may be too large, as in a forest without a `max_depth`."""
    entries = 0
    for tree in ensemble.trees:
        for depth, nodes in enumerate(levels(tree)):
            entries += len(nodes) << min(depth, players)
            if min(depth, players) > MAX_PATH_PLAYERS or entries > _MOST_ENTRIES:
                return True
    return False


def _add_leaves(
    sums: TermSums,
    ensemble: Ensemble,
    X: Floats,
    game: Game,
    share: Callable[[Ints, list[float]], Floats],
) -> None:
    """Add the game of every leaf. The rows and the game's background are encoded.

    Args:
        share: For each S, the weight that passes the tests of the players outside S. It gets the
            tests that each background row fails, as bits, and each player's share of the cover.
    """
    rows = ensemble.rounded(np.vstack([table[:] for table in game.tables(X)]))
    owners = game.players(X.shape[1])
    sums.base += ensemble.base
    for tree in ensemble.trees:
        for node, tests in _paths(tree, rows, owners, strict=ensemble.strict):
            players = sorted(tests)
            if len(players) > MAX_PATH_PLAYERS:
                raise TooCostly(
                    f"A path in this model's trees splits on {len(players)} features, and this "
                    f"index takes at most {MAX_PATH_PLAYERS}. Use `groups`, or ask for Shapley "
                    "values."
                )
            failed = np.zeros(len(rows), dtype=np.int64)
            for bit, player in enumerate(players):
                failed |= ~tests[player][0] << bit
            passing = share(failed[len(X) :], [tests[player][1] for player in players])
            patterns, kinds = np.unique(failed[: len(X)], return_inverse=True)
            reached = ((patterns[:, None] & np.arange(len(passing))) == 0) * passing
            value = np.zeros(ensemble.n_outputs)
            value[tree.output : tree.output + tree.value.shape[1]] = tree.value[node]
            members = np.array(players, dtype=np.int64)
            sums.add(slice(None), members, reached[:, None] * value[:, None], kinds)


def _paths(
    tree: Tree, rows: Floats, owners: Ints, *, strict: bool
) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield each leaf, with the rows and the share of cover that pass each player's tests."""
    waiting: list[tuple[int, dict[int, Any]]] = [(0, {})]
    while waiting:
        node, tests = waiting.pop()
        if (feature := tree.feature[node]) == LEAF:
            yield node, tests
            continue
        left = tree.goes_left(np.array([node]), rows[:, feature], strict=strict)
        children, player = (tree.left[node], tree.right[node]), int(owners[feature])
        passes, share = tests.get(player, (True, 1.0))
        both = tree.cover[list(children)].sum()
        for child, side in zip(children, (left, ~left), strict=True):
            part = tree.cover[child] / both if both else 0.5
            waiting.append((child, tests | {player: (passes & side, share * part)}))


def _share_of_background(game: Game, failed: Ints, covers: list[float]) -> Floats:
    """For each S, return the share of the background rows that fail only tests of S."""
    weights = np.ones(len(failed)) if game.weights is None else game.weights
    total = np.bincount(failed, weights / weights.sum(), 2 ** len(covers)).astype(np.float64)
    for bit in range(len(covers)):
        halves = total.reshape(-1, 2, 2**bit)
        halves[:, 1] += halves[:, 0]
    return total


def _share_of_cover(failed: Ints, covers: list[float]) -> Floats:
    """For each S, return the product of the cover shares of the players outside it."""
    table = np.ones(1)
    for share in covers:
        table = np.concatenate([share * table, table])
    return table
