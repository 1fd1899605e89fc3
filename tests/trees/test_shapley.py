"""The tree oracle on hand-built ensembles, against slow and plain references."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.reference import by_enumeration, by_recursion, rational
from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.shapley import assembly, explain, pairwise, paths, tables, terms, tile

GAMES = ["path_dependent", "interventional"]
# 0.1 is no float32, so rounding moves a row off that threshold.
THRESHOLDS = [-1.0, 0.0, 0.1, 1.0, 2.0, np.inf]
CELLS = [*THRESHOLDS, 0.5, 3.0, -np.inf, np.nan]

SMALL_CHUNKS = {
    (assembly, "_NODES"): 12,
    (assembly, "_ROWS"): 3,
    (assembly, "_NUMBERS"): 100,
    (paths, "_COMPARISONS"): 4,
    (tile, "_BATCH"): 30,
    (terms, "_LOOK_UP"): 5,
}
NO_TABLES = {(tables, "MAX_SLOTS"): 0}
STRATEGIES = {
    "default": {},
    "tables": {(tile.Tile, "_use_table"): lambda self, slots: True},
    "no tables": NO_TABLES,
    "distinct patterns": {**NO_TABLES, (pairwise, "_WORTH_SORTING"): 1},
    "few pairs": {**NO_TABLES, (pairwise, "_PAIRS"): 4, (pairwise, "_FEWEST_ROWS"): 2},
    "runs": {(terms, "_WORTH_A_CALL"): 0},
    "small chunks": SMALL_CHUNKS,
    "small runs, no tables": {**SMALL_CHUNKS, **NO_TABLES, (terms, "_WORTH_A_CALL"): 0},
}


def grow(rng, splits, features, *, width=1, output=0, newest=0.5):
    """A tree with each hazard. `newest` is the chance to split the last leaf, which adds depth."""
    size = 2 * splits + 1
    feature, left = np.full(size, LEAF), np.full(size, LEAF)
    leaves = [0]
    for child in range(1, size, 2):
        node = leaves.pop(-1 if rng.random() < newest else rng.integers(len(leaves)))
        feature[node], left[node] = rng.integers(features), child
        leaves += rng.permutation([child, child + 1]).tolist()
    categorical = np.flatnonzero((feature != LEAF) & (rng.random(size) < 0.2)).tolist()
    return Tree(
        feature=feature,
        threshold=rng.choice(THRESHOLDS, size),
        left=left,
        right=np.where(feature == LEAF, LEAF, left + 1),
        cover=rng.choice([0, 0.25, 1, 3, 1000], size),
        value=rng.normal(size=(size, width)),
        nan_left=rng.random(size) < 0.5,
        output=output,
        zero_missing=rng.random(size) < 0.3 if rng.random() < 0.5 else None,
        categories={node: frozenset(rng.integers(4, size=2).tolist()) for node in categorical},
    )


def chain(rng, features):
    """One path that tests the given features in turn. A row of ones follows it to the end."""
    size = 2 * len(features) + 1
    feature = np.full(size, LEAF)
    feature[:-1:2] = features
    cover = rng.integers(1, 20, size).astype(float)
    # The deep leaves only matter if most of the cover goes down the path.
    cover[::2] *= 40
    nodes, value = np.arange(size), rng.normal(size=(size, 1))
    tree = Tree(feature, rng.random(size), nodes + 1, nodes + 2, cover, value, nodes < 0)
    return Ensemble((tree,), max(features) + 1, np.zeros(1))


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    features, outputs = draw(st.integers(1, 7)), draw(st.integers(1, 3))
    trees = []
    for splits in draw(st.lists(st.integers(0, 14), max_size=4)):
        width = draw(st.integers(1, outputs))
        output = draw(st.integers(0, outputs - width))
        trees.append(grow(rng, splits, features, width=width, output=output))
    strict, float32 = draw(st.booleans()), draw(st.booleans())
    ensemble = Ensemble(tuple(trees), features, rng.normal(size=outputs), strict, float32)
    X, background = (rng.choice(CELLS, (draw(st.integers(1, 10)), features)) for _ in range(2))
    return ensemble, X, background


def truth(ensemble, X, background):
    if background is None:
        return by_recursion(ensemble, X)
    return by_enumeration(ensemble.predict, X, background)


def assert_same(found, expected, parts=("values", "base", "interactions")):
    for part in parts:
        assert getattr(found, part).shape == getattr(expected, part).shape
        np.testing.assert_allclose(getattr(found, part), getattr(expected, part), 0, 1e-11)


@pytest.mark.parametrize("game", GAMES)
@settings(max_examples=60)
@given(cases())
def test_every_strategy_equals_the_definition(game, case):
    ensemble, X, background = case
    background = background if game == "interventional" else None
    expected = truth(ensemble, X, background)
    for name, limits in STRATEGIES.items():
        with pytest.MonkeyPatch.context() as patch:
            for (owner, attribute), limit in limits.items():
                patch.setattr(owner, attribute, limit)
            print("strategy:", name)
            assert_same(explain(ensemble, X, background, interactions=True), expected)
            plain = explain(ensemble, X, background)
            assert plain.interactions is None
            assert_same(plain, expected, ("values", "base"))
