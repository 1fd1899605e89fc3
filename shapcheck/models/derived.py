"""A derived column, such as a ratio or a product, reads several original columns.

The original columns still get the values. These are exact at any width if the last step is a tree
model, a linear model, a link or a kernel machine. They need a background, and the time grows with
rows × background rows.

Step:
    A step of your own: A column reads what `sources` states.
    `PolynomialFeatures`: A column reads its factors.
    A step to which a `ColumnTransformer` gives a few columns: A column reads all of those.
    A linear map: A column may read any number of columns, if only scalers, selectors and linear
        maps follow, and then a linear model or its link. The linear maps are `PCA`,
        `IncrementalPCA`, `TruncatedSVD`, `FastICA`, `FactorAnalysis`, random projections, LDA and
        `PLSRegression`.

Except after a linear map, a column may read at most 10 original columns. If derived columns share
an original column, all that they read counts towards that limit. For trees, that applies along each
path, and for a link or a kernel to the whole model. Beyond that limit the pipeline is enumerated,
and so is CatBoost with target statistics after such a step.

Implementation:

The players are the original columns. A derived column that reads several players is *joint*, and
its value on a hybrid is neither the row's nor the background row's. So the steps are run on a few
hybrids of each pair, which show every joint column all subsets of its players (`products.Layout`).

| Last step | Its game |
|---|---|
| A linear model | One small game for each set of players that a column reads |
| A link on a linear score, or a kernel machine | Products, whose components the columns join |
| Trees | A product of tables for each leaf below a joint split. The tree kernel has the rest |

A column that is a sum of one term for each source, as after PCA, joins no players in a linear
score. It may read any number of columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, coarser, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.games import (
    Game,
    Interventional,
    Products,
    Shapley,
    TermSums,
    Work,
    batch_size,
    coalitions,
)
from shapcheck.models.function import Function, GivenRows, encoder
from shapcheck.models.hybrids import CONSTANT, Mix, sources_of, try_hybrids
from shapcheck.models.model import Model, Origin
from shapcheck.models.parametric import Linear
from shapcheck.models.products import (
    MAX_JOINED,
    Layout,
    LinkedScore,
    Members,
    Pairs,
    ProductModel,
    Totals,
)
from shapcheck.models.sums import Part, Sum
from shapcheck.models.trees import MAX_PATH_PLAYERS, Trees
from shapcheck.tables.cells import Codebook
from shapcheck.trees.ensemble import LEAF, Block, Ensemble
from shapcheck.trees.shapley.assembly import Rows
from shapcheck.trees.shapley.paths import NO_TEST, Bits, find_paths

# The leaves × pairs in one batch, and the most table entries of all joint leaves of a model.
_BATCH, _MAX_ENTRIES = 2**19, 2**24
# One tree predicts a row in the time that this many entries of a table take.
_ENTRIES_PER_PREDICTION = 32
# The most keys that are numbered by a table, and not by sorting.
_TABLE_KEYS = 2**21


@dataclass(frozen=True, eq=False)
class Derived(Model):
    """f(x) = last(derive(x)).

    Attributes:
        reads: For each column of `last`, the one column of x that it reads, or several.
        function: The whole model as its library computes it, which is quicker to enumerate.
        hidden: The size of the steps' inner terms, as for a `Function`.
    """

    last: Model
    derive: Callable[[Floats], Floats]
    reads: Sequence[int | Mix]
    n_columns: int
    function: Callable[[Floats], Floats]
    hidden: Floats | float = 0.0
    _plans: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def n_outputs(self) -> int:
        return self.last.n_outputs

    @property
    def used(self) -> set[int]:
        return {source for j in self.last.used for source in sources_of(self.reads[j])}

    @property
    def intercept(self) -> Floats:
        return self.last.intercept

    @property
    def term_counts(self) -> tuple[int, int]:
        return self.last.term_counts

    def describe(self) -> str:
        return f"{self.last.describe()} on derived columns"

    def evaluate(self, rows: Floats) -> Floats:
        return self.function(rows)

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        parts = slices(len(rows), batch_size(self.last.width))
        found = [self.last.evaluate_with_size(self.derive(rows[part])) for part in parts]
        outputs, sizes = np.concatenate(found, axis=1)
        return outputs, np.maximum(sizes, self.hidden)

    def evaluate_shifted(self, rows: Floats, offset: Floats) -> Floats:
        return self.last.evaluate_shifted(self.derive(rows), offset)

    def with_offset(self, offset: Floats) -> "Derived | None":
        last = self.last.with_offset(offset)
        return None if last is None else replace(self, last=last)

    def one_output(self, output: int) -> "Derived":
        return replace(
            self,
            last=self.last.one_output(output),
            function=lambda rows: self.function(rows)[:, [output]],
            hidden=np.broadcast_to(self.hidden, self.n_outputs)[[output]],
            _plans={},
        )

    def extent(self, X: Floats, game: Game) -> Floats:
        if isinstance(self.last, Trees):
            return self.last.extent(X, game)
        last, layout = self._on_players(game)
        if isinstance(last, ProductModel):
            return last.extent_on(layout, X, game)
        # A hybrid's ratio can be far larger than that of either row.
        assert isinstance(last, Linear)
        extent, sizes = np.zeros((len(X), self.n_outputs)), np.abs(last.coefficients)
        for pairs in layout.pairs(X, game, Work(seconds=np.inf)):
            cells = np.maximum(
                np.abs(pairs.ours) * pairs.shares.sum(), pairs.shares @ abs(pairs.theirs)
            )
            if layout.sets:
                cells[:, layout.joint] = (np.abs(pairs.hybrids) @ pairs.shares).max(axis=1).T
            extent[pairs.rows] += cells @ sizes
        return extent + np.abs(last.constant)

    def reach(self, X: Floats, game: Game) -> Floats:
        """A joint leaf counts with the share of the background with which a row can reach it."""
        extent = self.extent(X, game)
        if not isinstance(self.last, Trees) or not (plan := self._plan(game)):
            return extent
        reach = plan.plain.reach(self.derive(X), plan.plain_game(game))
        for pairs, leaves, missed in plan.batches(X, game, Work(seconds=np.inf)):
            shares = leaves.reached(leaves.tables(missed), missed)[..., : len(pairs.shares)]
            reach[pairs.rows, leaves.outputs] += (shares @ pairs.shares).T @ np.abs(leaves.values)
        return np.minimum(reach, extent)

    def solve_interventional(
        self, X: Rows, game: Interventional, index: Shapley, work: Work
    ) -> Attribution | None:
        if isinstance(self.last, Trees):
            plan = self._plan(game)
            return None if plan is None else plan.solve(X, game, index, work)
        last, layout = self._on_players(game)
        if isinstance(last, ProductModel):
            return last.solve_on(layout, X, game, index, work)
        assert isinstance(last, Linear)
        sums = index.sums(X.shape[0], layout.count, self.n_outputs)
        for rows, players, table in _linear_games(last, layout, X, game, work):
            sums.add(rows, players, table)
        found = sums.attribution()
        assert found.base is not None
        return replace(found, base=found.base + last.constant)

    def add_interventional_parts(self, sums: TermSums, X: Rows, game: Interventional) -> bool:
        if isinstance(self.last, Trees):
            plan = self._plan(game)
            return plan is not None and plan.add_parts(sums, X, game)
        last, layout = self._on_players(game)
        if not isinstance(last, Linear):
            return False
        sums.base += last.constant
        for rows, players, table in _linear_games(last, layout, X, game, Work()):
            sums.add(rows, players, table)
        return True

    def _layout(self, game: Game, reads: Sequence[int | Mix]) -> Layout:
        """Lay out the columns of the last step. One that it does not use goes to any player."""
        players, count = game.players(self.width), game.player_count(self.width)
        owners, sets = np.zeros(len(reads), dtype=np.int64), dict[Members, int]()
        for j in self.last.used:
            own = tuple(sorted({int(players[source]) for source in sources_of(reads[j])})) or (0,)
            owners[j] = own[0] if len(own) == 1 else count + sets.setdefault(own, len(sets))
        return Layout(count, players, owners, tuple(sets), self.derive, self.derive)

    def _plan(self, game: Game) -> "_TreePlan | None":
        """Prepare the trees for these players. Only the last plan is cached."""
        assert isinstance(self.last, Trees)
        if (key := game.groups) not in self._plans:
            self._plans.clear()
            self._plans[key] = _TreePlan.of(self.last.ensemble, self._layout(game, self.reads))
        plan: _TreePlan | None = self._plans[key]
        return plan

    def _on_players(self, game: Game) -> tuple[Model, Layout]:
        """Return the last step and its layout. In a linear score, each sum is split into terms."""
        last = self.last
        score = last.score if isinstance(last, LinkedScore) else last
        sums = [j for j, each in enumerate(self.reads) if isinstance(each, Mix) and each.is_sum]
        if not (sums and isinstance(score, Linear)):
            return last, self._layout(game, self.reads)
        reference, weights = game.background_rows[:1], score.coefficients[sums]
        sources = sorted({source for j in sums for source in sources_of(self.reads[j])})

        def total(rows: Floats) -> Floats:
            return np.asarray(self.derive(rows)[:, sums] @ weights)

        def derive(rows: Floats) -> Floats:
            terms = _terms_of_sum(total, rows, reference, np.array(sources), score.width)
            return np.hstack([self.derive(rows), terms.reshape(len(rows), -1)])

        own = score.coefficients.copy()
        own[sums] = 0
        coefficients = np.vstack([own, np.tile(np.eye(self.n_outputs), (len(sources), 1))])
        score = Linear(coefficients, score.constant + total(reference)[0])
        is_sum = set(sums)
        layout = self._layout(game, [0 if j in is_sum else r for j, r in enumerate(self.reads)])
        owners = np.append(layout.owners, layout.players[sources].repeat(self.n_outputs))
        last = replace(last, score=score) if isinstance(last, LinkedScore) else score
        return last, replace(layout, owners=owners, derive=derive)


def read_derived(
    last: Model, reads: Sequence[int | Mix], origin: Origin, given: GivenRows, box: Function
) -> Model | None:
    """Return the model of `last` on derived columns, if it has a closed form and is not refuted.

    Args:
        reads: What each encoded column of `last` reads.
        origin: The whole object. Its `encode` gives those columns.
        box: The whole object as a black box, which has measured its rounding.
    """
    if isinstance(last, Sum):
        return _sum_of_derived(last, reads, origin, given, box)
    schema, is_linear = origin.schema, isinstance(last, Linear | LinkedScore)
    mixes = {j: each for j in last.used if isinstance(each := reads[j], Mix)}
    sums = [j for j, each in mixes.items() if each.is_sum] if is_linear else []
    joined = max((len(mixes[j].sources) for j in mixes.keys() - {*sums}), default=0)
    is_known = isinstance(last, Linear | ProductModel | Trees) and given.background is not None
    if not is_known or joined > min(MAX_JOINED, schema.width - 1):
        return None
    book, samples, used = Codebook(given.tables(schema)), given.samples(schema), sorted(last.used)

    encode = encoder(book, schema)

    def derive(rows: Floats) -> Floats:
        return origin.encode(book.decode(rows))

    stated = {at: sorted(sources_of(reads[j])) for at, j in enumerate(used)}
    claimed = np.full(len(used), CONSTANT)
    if (
        used
        and try_hybrids(
            claimed, lambda rows: origin.encode(rows)[:, used], samples, stated, is_proven=True
        ).refuted.any()
    ):
        return None
    if sums and not _is_additive(lambda rows: derive(rows)[:, sums], *map(encode, samples)):
        return None
    return Derived(
        last,
        derive,
        reads,
        schema.width,
        lambda rows: origin.predict(book.decode(rows)),
        0.0 if isinstance(last, Trees) or box.hidden is None else box.hidden,
        precision=coarser(box.precision, last.precision),
        origin=replace(origin, encode=encode),
    )


def _sum_of_derived(
    last: Sum, reads: Sequence[int | Mix], origin: Origin, given: GivenRows, box: Function
) -> Sum | None:
    """Put each part of a sum on the derived columns. See `read_derived` for the arguments."""
    schema, book = origin.schema, Codebook(given.tables(origin.schema))

    def derived(part: Part) -> Part | None:
        def encode(rows: Any) -> Floats:
            return part.encode(last.book.decode(origin.encode(rows)))

        own = [reads[j] for j in part.owners]
        if part.model.origin is not None and part.model.origin.is_pipeline:
            # After the part's own steps, a sum of terms need no longer be one.
            own = [replace(each, is_sum=False) if isinstance(each, Mix) else each for each in own]
        alone = replace(origin, encode=encode, predict=lambda X: part.model.evaluate(encode(X)))
        noise = 0 if box.hidden is None else box.hidden.max() / np.abs(part.weights).max()
        hidden = np.full(part.model.n_outputs, noise)
        model = read_derived(part.model, own, alone, given, replace(box, hidden=hidden))
        if model is None:
            return None
        return Part(model, part.weights, model.encode, np.arange(schema.width))

    encode = encoder(book, schema)

    parts = tuple(filter(None, map(derived, last.parts)))
    if len(parts) < len(last.parts):
        return None
    precision, own = coarser(box.precision, last.precision), replace(origin, encode=encode)
    return Sum(parts, last.constant, book, schema.width, precision=precision, origin=own)


def _is_additive(function: Callable[[Floats], Floats], X: Floats, background: Floats) -> bool:
    """Test that two rows give the same sum after they exchange some of their cells."""
    random = np.random.default_rng(0)
    X, background = (random.choice(rows, 64) for rows in (X, background))
    known = random.random(X.shape) < 0.5
    four = X, background, np.where(known, X, background), np.where(known, background, X)
    found = np.array([function(rows) for rows in four])
    gap = np.abs(found[0] + found[1] - found[2] - found[3])
    return bool((gap <= 1e-5 * np.abs(found).max(axis=(0, 1))).all())


# A linear last step


def _terms_of_sum(
    total: Callable[[Floats], Floats], rows: Floats, reference: Floats, sources: Ints, width: int
) -> Floats:
    """Split an additive function into what each source adds to its value at a reference row.

    The cells of a row replace those of the reference one after the other. An equal cell adds
    nothing and is skipped, so sparse rows are quick. The result is `(rows, sources, K)`.
    """
    first = total(reference)
    terms = np.zeros((len(rows), len(sources), first.shape[1]))
    row, at = np.nonzero(rows[:, sources] != reference[:, sources])
    columns, found = np.arange(rows.shape[1]), [first]
    for part in slices(len(row), batch_size(max(width, len(columns)))):
        known = columns <= sources[at[part], None]
        found.append(total(np.where(known, rows[row[part]], reference)))
    totals = np.concatenate(found)
    is_first = np.diff(row, prepend=-1) > 0
    terms[row, at] = totals[1:] - np.where(is_first[:, None], first, totals[:-1])
    return terms


def _linear_games(
    last: Linear, layout: Layout, X: Rows, game: Game, work: Work
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield the game of each column for each row, as `games.indices.Sums.add` takes them."""
    used = np.flatnonzero(last.coefficients.any(axis=1))
    members = {j: layout.members(owner) for j, owner in zip(used, layout.owners[used], strict=True)}
    by_size = []
    for size, some in groupby(
        sorted(used, key=lambda j: len(members[j])), lambda j: len(members[j])
    ):
        columns = np.array(list(some))
        owners = layout.owners[columns].tolist() if size > 1 else []
        found = [layout.masks_of(owner, layout.members(owner)) for owner in owners]
        by_size.append((columns, np.array([members[j] for j in columns]), np.array(found)))
    for pairs in layout.pairs(X, game, work):
        rows = np.arange(pairs.rows.start, pairs.rows.stop)
        for columns, players, masks in by_size:
            if masks.size:
                places = layout.joint.searchsorted(columns)[:, None]
                means = (pairs.hybrids @ pairs.shares)[places, masks].swapaxes(1, 2)
            else:
                ends = (pairs.shares @ pairs.theirs)[:, None], pairs.shares.sum() * pairs.ours.T
                means = np.stack(np.broadcast_arrays(*ends), axis=-1)[columns]
            table = means[:, :, None] * last.coefficients[columns, None, :, None]
            flat = table.reshape(-1, *table.shape[2:])
            yield np.tile(rows, len(columns)), players.repeat(len(rows), axis=0), flat


# Trees as the last step


@dataclass(frozen=True, eq=False)
class _DerivedRows:
    """Derives the columns of one slice of rows at a time."""

    layout: Layout
    rows: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], len(self.layout.owners)

    def __getitem__(self, part: slice) -> Floats:
        return self.layout.derive(self.rows[part])


@dataclass(frozen=True, eq=False)
class _TreePlan:
    """An ensemble in two parts.

    Attributes:
        plain: The trees with a zero leaf in place of each joint split.
        blocks: The leaves below those splits.
    """

    ensemble: Ensemble
    layout: Layout
    plain: Trees
    blocks: list["_JointBlock"]

    @classmethod
    def of(cls, ensemble: Ensemble, layout: Layout) -> "_TreePlan | None":
        """Return None if the tables would be too large, or slower than an enumeration."""
        is_joint, plain = np.append(layout.owners >= layout.count, False), []
        for tree in ensemble.trees:
            cut = is_joint[tree.feature]
            feature, value = np.where(cut, LEAF, tree.feature), tree.value * ~cut[:, None]
            plain += [] if cut[0] else [replace(tree, feature=feature, value=value)]
        enumerated = _ENTRIES_PER_PREDICTION * len(ensemble.trees) << min(layout.count, 32)
        blocks, room = [], min(_MAX_ENTRIES, enumerated)
        for block in ensemble.blocks:
            if is_joint[block.nodes.feature].any():
                blocks.append(_JointBlock(block, layout, room))
                if (room := room - blocks[-1].entries) < 0:
                    return None
        return cls(ensemble, layout, Trees(replace(ensemble, trees=tuple(plain))), blocks)

    def plain_game(self, game: Game) -> Game:
        owners = np.where(self.layout.owners < self.layout.count, self.layout.owners, 0)
        groups = (np.flatnonzero(owners == each).tolist() for each in range(self.layout.count))
        background = self.layout.derive(game.background_rows[:])
        return replace(game, background=background, groups=tuple(map(tuple, groups)))

    def batches(self, X: Rows, game: Game, work: Work) -> Iterator[tuple[Pairs, "_Leaves", Bits]]:
        """Yield each batch of pairs with each batch of leaves, and the edges that hybrids miss."""
        nodes = max((len(block.paths.player) for block in self.blocks), default=0)
        for pairs in self.layout.pairs(X, game, work, cost=nodes // 128 + 1):
            for block in self.blocks:
                missed = block.misses(pairs, self.ensemble)
                for leaves in block.leaves:
                    size = _BATCH // (missed[0].size * max(8, leaves.lines.shape[1] // 2))
                    for part in slices(len(leaves.values), size):
                        yield pairs, leaves[part], missed

    def solve(self, X: Rows, game: Game, index: Shapley, work: Work) -> Attribution:
        own, rows = self.plain_game(game), _DerivedRows(self.layout, X)
        found = own.solve(self.plain, rows, index, replace(work, progress=None))
        assert found is not None
        totals = Totals(0, 0, 0, interactions=False)
        totals.values, totals.matrix = found.values, found.interactions
        for pairs, leaves, missed in self.batches(X, game, work):
            leaves.add_to(totals, pairs, missed)
        theirs = self.ensemble.predict(own.background_rows)
        return totals.attribution(np.average(theirs, axis=0, weights=game.weights))

    def add_parts(self, sums: TermSums, X: Rows, game: Game) -> bool:
        every = (leaves for block in self.blocks for leaves in block.leaves)
        if any(each.players.shape[1] > MAX_PATH_PLAYERS for each in every):
            return False
        self.plain_game(game).add_parts(self.plain, _DerivedRows(self.layout, X), sums)
        for pairs, leaves, missed in self.batches(X, game, Work()):
            for players, table, value in leaves.games(pairs, missed):
                weights = np.zeros((self.ensemble.n_outputs, 1))
                weights[leaves.outputs, 0] = value
                sums.add(pairs.rows, players, table[:, None] * weights)
        return True


class _JointLeaf(NamedTuple):
    """One leaf below a joint split, before `_JointBlock` puts it into arrays.

    Attributes:
        place: Its place among the leaves of the block.
        singles: The edge of each player on its path that is in no component.
        tests: For each component and each owner in it, the first line of the owner's edge, and
            the mask that each entry of the component's table uses. See `_Leaves` for lines.
        joined: The players of the components.
    """

    place: int
    singles: dict[int, int]
    tests: list[list[tuple[int, Ints]]]
    joined: list[int]


class _JointBlock:
    """The leaves of a block that lie below a joint split. See `trees.shapley.paths` for the words.

    Attributes:
        leaves: Those leaves, grouped by the sizes of their components.
        entries: The entries of all their tables. It is above `room` if they could not be made.
    """

    def __init__(self, block: Block, layout: Layout, room: int) -> None:
        self.paths, self.layout = find_paths(block, layout.owners), layout
        self.leaves, self.entries = list[_Leaves](), 0
        paths, n_masks = self.paths, len(layout.masks)
        # Most leaves differ only in players that no joint column reads, so they share components.
        components_of, masks_of = cache(layout.components), cache(layout.masks_of)
        can_join = {player for players in layout.sets for player in players}
        can_join.update(range(layout.count, layout.count + len(layout.sets)))
        owners = np.where(paths.edges == NO_TEST, -1, paths.players[paths.player[paths.edges]])
        by_sizes: dict[Members, list[_JointLeaf]] = {}
        for leaf in np.flatnonzero(owners.max(axis=1) >= layout.count).tolist():
            edges = dict(zip(owners[leaf].tolist(), paths.edges[leaf].tolist(), strict=True))
            edges.pop(-1, None)
            components = components_of(tuple(sorted(can_join.intersection(edges))))
            sizes = tuple(len(players) for players, _ in components)
            self.entries += room + 1 if sizes[-1] > MAX_JOINED else sum(1 << s for s in sizes)
            if self.entries > room:
                return
            # The components take their edges out, which leaves those of the single players.
            tests = [
                [(edges.pop(owner) * n_masks, masks_of(owner, players)) for owner in inside]
                for players, inside in components
            ]
            joined = [player for players, _ in components for player in players]
            by_sizes.setdefault(sizes, []).append(_JointLeaf(leaf, edges, tests, joined))
        for sizes, leaves in by_sizes.items():
            leaves.sort(key=lambda each: len(each.singles))
            self.leaves.append(self._stacked(sizes, leaves))

    def _stacked(self, sizes: Members, leaves: list[_JointLeaf]) -> "_Leaves":
        """Put leaves into arrays. A leaf with fewer slots or tests is padded with `NO_TEST`."""
        slots = max(2, *(len(leaf.singles) for leaf in leaves))
        starts = np.cumsum([0, *(1 << size for size in sizes)]).tolist()
        depth = max(len(tests) for leaf in leaves for tests in leaf.tests)
        singles = np.zeros((len(leaves), slots), dtype=np.int64)
        players = np.zeros((len(leaves), sum(sizes) + slots), dtype=np.int64)
        lines = np.zeros((len(leaves), starts[-1], depth), dtype=np.int32)
        for at, leaf in enumerate(leaves):
            singles[at, : len(leaf.singles)] = list(leaf.singles.values())
            players[at, : len(leaf.joined) + len(leaf.singles)] = [*leaf.joined, *leaf.singles]
            for start, tests in zip(starts, leaf.tests, strict=False):
                for k, (line, masks) in enumerate(tests):
                    lines[at, start : start + len(masks), k] = line + masks
        nodes = self.paths.nodes
        values = nodes.value[self.paths.leaves[[leaf.place for leaf in leaves]]]
        return _Leaves(
            sizes, singles * len(self.layout.masks), lines, players, values, nodes.outputs
        )

    def misses(self, pairs: Pairs, ensemble: Ensemble) -> Bits:
        """Return which hybrids miss each edge, as `(edges × masks, rows, bytes of background)`."""
        paths, rows = self.paths, len(pairs.ours)
        theirs, ours = (
            paths.goes_left(paths.splits, ensemble.rounded(each).T)
            for each in (pairs.theirs, pairs.ours)
        )
        left = np.zeros((len(ours), len(self.layout.masks), rows, theirs.shape[1]), dtype=np.uint8)
        left[:, 0] = theirs[:, None]
        left[:, 1] = 255 * np.unpackbits(ours, axis=1, count=rows)[..., None]
        features, hybrids = (
            paths.nodes.feature[paths.splits],
            ensemble.rounded(pairs.hybrids[:, 2:]),
        )
        joint = np.flatnonzero(self.layout.owners[features] >= self.layout.count)
        for part in slices(len(joint), 2**16 // hybrids[0].size):
            at = joint[part]
            cells = hybrids[self.layout.joint.searchsorted(features[at])]
            flags = paths.nodes.goes_left(
                paths.splits[at, None, None, None], cells, strict=paths.strict
            )
            left[at, 2:] = np.packbits(flags, axis=-1)
        return paths.misses(left.reshape(len(left), -1)).reshape(-1, *left.shape[2:])


@dataclass(frozen=True, eq=False)
class _Leaves:
    """Leaves whose components of several players have the same `sizes`.

    A line is a place on the first axis of `_JointBlock.misses`.

    Attributes:
        singles: `(leaves, slots)`: for each player outside those components, the line of its edge
            for the background row. The line for the row is the next one.
        lines: `(leaves, entries, tests)`: the lines that decide each entry of the tables.
        players: Those of the components, and then those of the slots.
    """

    sizes: Members
    singles: Ints
    lines: Any
    players: Ints
    values: Floats
    outputs: slice

    def __getitem__(self, part: slice) -> "_Leaves":
        slots = max(2, int(self.singles[part].any(axis=0).sum()))
        arrays = (
            self.singles[part, :slots],
            self.lines[part],
            self.players[part, : sum(self.sizes) + slots],
        )
        return _Leaves(self.sizes, *arrays, self.values[part], self.outputs)

    def tables(self, missed: Bits) -> Bits:
        """Return which pairs miss each entry, as `(entries, leaves, rows, bytes of background)`."""
        found: Bits = missed.take(self.lines[..., 0].T, axis=0)
        for lines in self.lines.T[1:]:
            found |= missed.take(lines, axis=0)
        return found

    def reached(self, tables: Bits, missed: Bits) -> Bits:
        """Flag the pairs of which some hybrid reaches the leaf, as `(leaves, rows, background)`."""
        never = np.bitwise_or.reduce(missed[self.singles.T] & missed[self.singles.T + 1], axis=0)
        for table in self._by_component(tables):
            never |= np.bitwise_and.reduce(table, axis=0)
        return _flags(~never)

    def add_to(self, totals: Totals, pairs: Pairs, missed: Bits) -> None:
        """Add the leaves' values, and their interactions if those are wanted.

        Few pairs reach a leaf, and their games repeat. A game depends only on its tables, and on
        how many slots the row and the background row miss. So each such *kind* is solved once.
        A *visit* is a leaf with a row and a background row of which some hybrid reaches it.
        """
        tables, slots, joined = self.tables(missed), self.singles.shape[1], sum(self.sizes)
        reached = self.reached(tables, missed)
        reached[..., len(pairs.shares) :] = 0  # These bits only fill the last byte.
        if not (visits := np.flatnonzero(reached.view(np.bool_))).size:
            return
        # Both are `(leaves, slots, rows)`. A slot that the row misses is a loss when its player
        # joins a coalition, and one that the background row misses is a gain.
        is_loss, is_gain = missed[self.singles + 1, :, 0] & 1, _flags(missed[self.singles, 0])
        counts = (slots + 1) * is_loss.sum(axis=1, dtype=np.int32)[..., None]
        counts = (counts + is_gain.sum(axis=1, dtype=np.int32)[:, None]).take(visits)
        codes = [_code(tables[k : k + 8]).take(visits) for k in range(0, len(tables), 8)]
        examples, kinds = distinct_rows([counts, *codes])
        losses, gains = np.divmod(counts[examples], slots + 1)
        games = self._games_of_kinds(losses, gains, np.array([code[examples] for code in codes]))
        solved = games.solve(totals.matrix is not None)

        # The visits of one leaf and one row are adjacent, and are summed as one run.
        leaf_and_row = visits // reached.shape[2]
        background_row = visits - leaf_and_row * reached.shape[2]
        starts = np.flatnonzero(np.diff(leaf_and_row, prepend=-1))
        runs, shares = leaf_and_row[starts], pairs.shares.take(background_row)
        gain_flags = is_gain.astype(np.float64)

        def spread(by_kind: Floats, loss: int, gain: int, weights: Floats) -> Floats:
            """Sum `(kinds, players)` over the background, as `(leaves, players, rows)`.

            Every loss gets the amount of the slot `loss`, and every gain that of the slot `gain`.
            """
            sums = np.zeros((joined + 1, len(self.values) * len(pairs.ours)))
            for total, column in zip(sums, [*range(joined), joined + loss], strict=True):
                total[runs] = np.add.reduceat(by_kind[:, column].take(kinds) * weights, starts)
            by_leaf = sums.reshape(joined + 1, len(self.values), -1).swapaxes(0, 1)
            gained = np.zeros(reached.shape)
            gained.ravel()[visits] = by_kind[:, gain].take(kinds) * weights
            by_slot = is_loss * by_leaf[:, joined:] + gain_flags @ gained.swapaxes(1, 2)
            return np.concatenate([by_leaf[:, :joined], by_slot], axis=1)

        values = spread(solved.values[..., 0], 0, -1, shares)
        self._scatter(totals.values[pairs.rows], self.players, values)
        if totals.matrix is None or solved.interactions is None:
            return
        # The first slot stands for a loss and the last for a gain. Two of one sort need the
        # slot next to it as well.
        matrix, leaf = solved.interactions[..., 0], leaf_and_row // len(pairs.ours)
        with_loss = spread(matrix[:, joined], 1, -1, shares)
        for at in range(joined + slots):
            if at < joined:
                amounts = spread(matrix[:, at], 0, -1, shares)
            else:
                weights = shares * is_gain[leaf, at - joined, background_row]
                amounts = spread(matrix[:, -1], 0, -2, weights)
                amounts += is_loss[:, at - joined, None] * with_loss
            places_in_row = self.players[:, at, None] * totals.values.shape[1] + self.players
            self._scatter(totals.matrix[pairs.rows], places_in_row, amounts)

    def _games_of_kinds(self, losses: Ints, gains: Ints, codes: Bits) -> Products:
        """Make one game for each kind, with its losses in the first slots and its gains last.

        Args:
            losses, gains: How many slots the row misses, and how many the background row misses.
            codes: `(bytes, kinds)`, whose bits flag the missed entries of the components' tables.
        """
        slots = self.singles.shape[1]
        slot = np.arange(slots)[:, None]
        singles = np.array([slot < slots - gains, slot >= losses])
        passed = np.unpackbits(~codes, axis=0, bitorder="little")
        components = [table[:, None] for table in self._by_component(passed)]
        tables = tuple(table[..., None].astype(np.float64) for table in (*components, singles))
        return Products(tables, np.ones((1, 1, 1)))

    def games(self, pairs: Pairs, missed: Bits) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield each leaf's ascending players, its table `(rows, 2^players)` and its value."""
        tables = self._by_component(self.tables(missed))
        for leaf, singles in enumerate(self.singles):
            own = [*(each[:, leaf] for each in tables), *(missed[s : s + 2] for s in singles if s)]
            players = self.players[leaf, : sum(self.sizes) + np.count_nonzero(singles)]
            known = coalitions(len(players))[:, players.argsort().argsort()]
            table = np.empty((len(known), len(pairs.ours)))
            for part in slices(len(known), _BATCH // (8 * missed[0].size)):
                entries = known[part] @ (1 << np.arange(len(players)))
                fails = np.zeros((len(entries), *missed.shape[1:]), dtype=np.uint8)
                for each in own:
                    entries, entry = np.divmod(entries, len(each))
                    fails |= each[entry]
                table[part] = _flags(~fails)[..., : len(pairs.shares)] @ pairs.shares
            yield np.sort(players), table.T, self.values[leaf]

    def _by_component(self, entries: Bits) -> list[Bits]:
        return np.split(entries, np.cumsum([1 << size for size in self.sizes]))[:-1]

    def _scatter(self, sums: Floats, cells: Ints, amounts: Floats) -> None:
        """Add `(leaves, players, rows)` amounts, times the leaves' values, to each row's cells."""
        places = cells[..., None] * sums.shape[-1] + sums[0].size * np.arange(len(sums))
        for output, values in enumerate(self.values.T, self.outputs.start):
            weighted = amounts * values[:, None, None]
            np.add.at(sums.reshape(-1), places.ravel() + output, weighted.ravel())


def _flags(bits: Bits) -> Bits:
    """Unpack the last axis. NumPy unpacks one long array much faster than many short ones."""
    return np.unpackbits(bits.ravel()).reshape(*bits.shape[:-1], -1)


def _code(entries: Bits) -> Bits:
    """Return one byte for each pair, whose bit k is the pair's bit in the kth entry."""
    code = _flags(entries[-1])
    for entry in entries[-2::-1]:
        code += code
        code += _flags(entry)
    return code


def distinct_rows(codes: Sequence[Any] | Ints) -> tuple[Ints, Ints]:
    """Return the position of one of each distinct row of these columns, and which each row is."""

    def numbered(keys: Ints, count: int) -> tuple[Ints, Ints]:
        if count > min(_TABLE_KEYS, 32 * len(keys)):
            return np.unique(keys, return_index=True, return_inverse=True)[1:]
        table = np.full(count, -1)
        table[keys] = np.arange(len(keys))
        seen = np.flatnonzero(table >= 0)
        examples, table[seen] = table[seen], np.arange(len(seen))
        return examples, table.take(keys)

    keys, count = codes[0].astype(np.int64), int(codes[0].max()) + 1
    for code in codes[1:]:
        if count * (size := int(code.max()) + 1) > 2**16:
            examples, keys = numbered(keys, count)
            count = len(examples)
        keys, count = keys * size + code, count * size
    return numbered(keys, count)
