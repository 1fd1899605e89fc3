"""Owen values in `exact`, against the mean over the orders that keep each cluster together."""

from itertools import product

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.errors import TooCostly, UsageError
from shapcheck.games import OwenValues, game


def orders(merges, node=None):
    count = len(merges) + 1
    node = 2 * count - 2 if node is None else int(node)
    if node < count:
        return [[node]]
    left, right = (orders(merges, each) for each in merges[node - count][:2])
    return [each for a, b in product(left, right) for each in (a + b, b + a)]


def by_orders(worth, merges):
    """Average each player's contribution. `worth` takes a mask of the known players."""
    found, every = [0] * (len(merges) + 1), orders(merges)
    for order in every:
        known = np.zeros(len(order), dtype=bool)
        for player in order:
            before = worth(known)
            known[player] = True
            found[player] = found[player] + (worth(known) - before) / len(every)
    return np.array(found)


def interventional(f, X, background, merges, weights=None, link=lambda p: p, columns=slice(None)):
    def of_row(x):
        def worth(known):
            return link(np.average(f(np.where(known[columns], x, background)), 0, weights))

        return by_orders(worth, merges)

    return np.array([of_row(x) for x in X])


def random_merges(count, seed):
    random, left, merges = np.random.default_rng(seed), [*range(count)], []
    while len(left) > 1:
        merges.append([left.pop(random.integers(len(left))) for _ in range(2)])
        left.append(count + len(merges) - 1)
    return np.array(merges).reshape(-1, 2)


def balanced(count):
    return np.arange(2 * count - 2).reshape(-1, 2)


def chain(count):
    return [[0, 1]] + [[count + j - 2, j] for j in range(2, count)]


def probabilities(rows):
    weights = np.random.default_rng(0).normal(size=(rows.shape[1], 2))
    return 1 / (1 + np.exp(-np.sin(rows @ weights) - rows.prod(axis=1, keepdims=True) / 20))


def rows_that_share_cells(width, seed=0):
    rows = np.random.default_rng(seed).integers(0, 3, (7, width)).astype(float)
    return rows[:3], rows[2:]


@pytest.mark.parametrize("link", [None, "logit"])
@pytest.mark.parametrize(("width", "batch"), [(1, 99), (2, 99), (4, 4), (5, 16), (6, 2**15)])
def test_a_function_with_weights_a_link_and_two_outputs(width, batch, link, monkeypatch):
    monkeypatch.setattr(game, "_BATCH_ROWS", batch)
    (X, background), merges = rows_that_share_cells(width, width), random_merges(width, width)
    weights = [1, 0, 2, 3, 0.5]
    found = shapcheck.exact(
        probabilities, X, background, hierarchy=merges, link=link, background_weights=weights
    )
    scale = (lambda p: np.log(p / (1 - p))) if link else (lambda p: p)
    wanted = interventional(probabilities, X, background, merges, weights, scale)
    np.testing.assert_allclose(found.values, wanted, atol=1e-13)
    assert found.terms is None


def test_drawn_orders_are_those_that_keep_the_clusters_together():
    merges = random_merges(5, 3)
    index = OwenValues(hierarchy=tuple(map(tuple, merges.tolist())))
    ranks = index.draw_ranks(np.random.default_rng(0), 4000, 5)
    drawn, counts = np.unique(ranks.argsort(axis=1), axis=0, return_counts=True)
    assert drawn.tolist() == sorted(orders(merges))
    assert counts.min() > 200


def test_the_hierarchy_is_over_the_groups():
    (X, background), merges = rows_that_share_cells(6), random_merges(4, 1)
    groups = {"a": [1, 4], "b": [3, 5]}
    found = shapcheck.exact(probabilities, X, background, hierarchy=merges, groups=groups)
    wanted = interventional(probabilities, X, background, merges, columns=[0, 1, 2, 3, 1, 3])
    np.testing.assert_allclose(found.values, wanted, atol=1e-13)


def test_trees_by_their_leaves_in_both_games_and_with_columns_in_another_order():
    pandas, ensemble = pytest.importorskip("pandas"), pytest.importorskip("sklearn.ensemble")
    rows = pandas.DataFrame(np.random.default_rng(0).normal(size=(200, 5)), columns=[*"abcde"])
    target = (rows.a > 0) * (rows.c > 0) * rows.e + rows.b * rows.d
    model = ensemble.ExtraTreesRegressor(2, max_depth=5, random_state=0).fit(rows, target)
    shuffled, merges = rows[[*"cdaeb"]], random_merges(5, 2)

    def predict(cells):
        return model.predict(pandas.DataFrame(cells, columns=shuffled.columns)[rows.columns])

    X, background = shuffled[:1], shuffled[5:25]
    found = shapcheck.exact(model, X, background, hierarchy=merges).values
    wanted = interventional(predict, X.to_numpy(), background.to_numpy(), merges)
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    assert np.abs(found - shapcheck.exact(model, X, background).values).max() > 1e-3

    def by_cover(tree, known, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node, 0, 0]
        if known[tree.feature[node]]:
            is_left = rows.iat[0, tree.feature[node]] <= tree.threshold[node]
            return by_cover(tree, known, left if is_left else right)
        means = [by_cover(tree, known, each) for each in (left, right)]
        return np.average(means, weights=tree.weighted_n_node_samples[[left, right]])

    wanted = by_orders(lambda known: np.mean([by_cover(t.tree_, known) for t in model]), merges)
    found = shapcheck.exact(model, rows[:1], hierarchy=merges).values[0]
    np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_a_tree_too_deep_for_tables_of_its_leaves_is_enumerated():
    rows = np.vstack([np.eye(24), np.zeros(24)])
    model = pytest.importorskip("sklearn.tree").DecisionTreeRegressor()
    model.fit(rows, 3.0 ** np.arange(25, 0, -1))
    assert model.get_depth() > 20
    X, background = rows[-3:].sum(axis=0, keepdims=True), rows[[20, 21, 24]]
    found = shapcheck.exact(model, X, background, hierarchy=balanced(24)).values
    plain = shapcheck.exact(lambda R: model.predict(R), X, background, hierarchy=balanced(24))
    np.testing.assert_allclose(found, plain.values)


def test_a_wide_model_sees_each_coalition_once_and_in_batches():
    batches = []

    def both_ends(rows):
        batches.append(np.packbits(rows > 0, axis=1))
        return rows[:, 0] * rows[:, 1] * rows[:, 127] + 2 * rows[:, 64]

    found = shapcheck.exact(
        both_ends, np.ones((1, 128)), np.zeros((1, 128)), hierarchy=balanced(128)
    )
    wanted = np.zeros(128)
    wanted[[0, 1, 127, 64]] = 0.25, 0.25, 0.5, 2
    np.testing.assert_allclose(found.values[0], wanted, atol=1e-15)
    seen = np.concatenate(batches)
    mixed = seen[seen.any(axis=1) & (~seen).any(axis=1)]
    assert len(mixed) == len(np.unique(mixed, axis=0)) == sum(2 * 4**depth for depth in range(7))
    assert len(batches) < 30


def test_a_chain_is_refused_unless_few_players_differ():
    X, background = np.ones((1, 60)), np.zeros((1, 60))
    with pytest.raises(TooCostly, match=r"1.2e\+18 predictions.*this one has 59.*more balanced"):
        shapcheck.exact(lambda rows: rows.max(axis=1), X, background, hierarchy=chain(60))
    X[0, 3:] = 0
    found = shapcheck.exact(lambda rows: rows.max(axis=1), X, background, hierarchy=chain(60))
    assert found.values[0].tolist() == [0.25, 0.25, 0.5, *[0] * 57]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hierarchy": "correlation"}, "linkage matrix with 4 columns, and is a str"),
        ({"hierarchy": np.eye(3)}, r"has the shape \(3, 3\)"),
        ({"hierarchy": balanced(5)}, "joins 5 features, and there are 3"),
        ({"hierarchy": [[1, 2], [3, 4]]}, "Row 1 of hierarchy merges 4"),
        ({"hierarchy": [[-1, 2], [3, 1]]}, "Row 0 of hierarchy merges -1"),
        ({"hierarchy": [[0.5, 2], [3, 1]]}, "merges 0.5"),
        ({"hierarchy": [[np.nan, 2], [3, 1]]}, "merges nan"),
        ({"hierarchy": [[0, 1], [1, 3]]}, "merges 1 twice"),
        ({"hierarchy": balanced(3), "interactions": True}, "no interactions"),
        ({"hierarchy": balanced(3), "index": "banzhaf"}, "no other index"),
    ],
)
def test_a_wrong_hierarchy_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        shapcheck.exact(probabilities, *rows_that_share_cells(3), **options)
