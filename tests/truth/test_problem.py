"""Each game's shortcuts agree with its table of all coalitions."""

import numpy as np
import pytest

from shapcheck.games import Conditional, Interventional, PathDependent, index_of
from shapcheck.models import Trees
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.nodes import Leaf, Split, flatten
from shapcheck.truth import Problem

ROOT = Split(0, 0.5, Leaf(0.1, 3), Split(1, 0.5, Leaf(0.3, 1), Leaf(0.8, 2)))
MODEL = Trees(Ensemble((flatten(ROOT),), 2, np.array([0.05])))
X = np.array([[1.0, 1.0], [0.0, 1.0], [1.0, 0.0]])
BACKGROUND = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
# Each game, and whether trees have a closed form in it.
GAMES = {
    "interventional": (Interventional(BACKGROUND), True),
    "weighted": (Interventional(BACKGROUND, weights=np.arange(1.0, 5)), True),
    "logit": (Interventional(BACKGROUND, link="logit"), False),
    "path-dependent": (PathDependent(), True),
    "conditional": (Conditional(mean=np.full(2, 0.4), covariance=np.eye(2) + 0.5), False),
}


@pytest.mark.parametrize("offset", [None, np.array([[0.01], [0.02], [-0.03]])], ids=["", "offset"])
@pytest.mark.parametrize("name", GAMES)
def test_the_base_and_the_totals_are_the_ends_of_the_table(name, offset):
    problem = Problem(MODEL, X, GAMES[name][0], offset=offset)
    empty, full = problem.table[..., 0], problem.table[..., -1]
    assert problem.base().shape == problem.totals().shape == empty.shape
    np.testing.assert_allclose(problem.base(), empty, atol=1e-14)
    np.testing.assert_allclose(problem.totals(), full - empty, atol=1e-14)


@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
@pytest.mark.parametrize("name", GAMES)
def test_a_game_picks_a_closed_form_only_where_that_is_right(name, index):
    game, has_closed_form = GAMES[name]
    problem = Problem(MODEL, X, game, index_of(index))
    assert problem.has_closed_form == has_closed_form
    expected = problem.index.of_table(problem.table)
    np.testing.assert_allclose(problem.solve().values, expected.values, atol=1e-14)


@pytest.mark.parametrize(("name", "tables"), [("weighted", [X, BACKGROUND]), ("conditional", [X])])
def test_a_function_is_mapped_over_every_table_of_rows(name, tables):
    game = GAMES[name][0]
    mapped = Problem(MODEL, X, game).map_rows(lambda rows: rows + 1)
    assert [rows.tolist() for rows in mapped.tables] == [(rows + 1).tolist() for rows in tables]
    assert mapped.game.weights is game.weights
