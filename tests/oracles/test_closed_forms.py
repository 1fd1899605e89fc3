"""Each closed form against enumeration over the model's own predictions."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapcheck
from shapcheck import games, oracles
from shapcheck.contract.kinds import needs
from shapcheck.trees.formats import WRITABLE

DIRECTIONS = st.sampled_from([">", ">=", "<", "<="])
RULES = [oracles.and_model, oracles.or_model, oracles.xor_model]


@st.composite
def rules(draw):
    thresholds = draw(st.lists(st.sampled_from([0.25, 0.5, 0.75]), min_size=1, max_size=4))
    return draw(st.sampled_from(RULES))(thresholds, [draw(DIRECTIONS) for _ in thresholds])


@st.composite
def mixtures(draw, smooth=True):
    monomials = st.lists(st.integers(0, 2), max_size=4).map(tuple)
    weights = st.integers(-3, 3)
    polynomials = st.dictionaries(monomials, weights, min_size=1, max_size=3).map(
        lambda terms: oracles.polynomial(terms, levels=(0.25, 0.75))
    )
    sums = st.builds(
        oracles.sum_threshold, st.sampled_from([0.5, 1.5]), DIRECTIONS, cells=st.just(2)
    )
    parts = draw(
        st.lists(rules() | polynomials | sums if smooth else rules(), min_size=1, max_size=3)
    )
    placed = [p.placed(draw(st.permutations(range(5)))[: p.n_features], 5) for p in parts]
    return oracles.weighted_sum([(draw(weights), part) for part in placed], draw(weights))


def rows(count):
    cells = st.integers(0, 8).map(lambda eighths: eighths / 8)
    return st.lists(st.lists(cells, min_size=5, max_size=5), min_size=1, max_size=count).map(
        np.array
    )


@given(mixtures(), rows(2), st.none() | rows(4))
def test_closed_forms_equal_enumeration(oracle, X, background):
    table = games.interventional_table(
        oracle, X, oracle.background if background is None else background
    )
    exact = oracle.explain(X, background)
    np.testing.assert_allclose(oracle.table(X, background), table, atol=1e-12)
    np.testing.assert_allclose(exact.base, table[:, 0], atol=1e-12)
    np.testing.assert_allclose(exact.values, games.shapley_values(table), atol=1e-12)
    np.testing.assert_allclose(exact.interactions, games.interaction_matrix(table), atol=1e-12)


@pytest.mark.parametrize(("threshold", "direction"), list(product([0.75, 1.0, 1.25], "><")))
def test_the_sum_grid_reproduces_the_continuous_formulas(threshold, direction):
    oracle = oracles.sum_threshold(threshold, direction, cells=8)
    X = np.array(list(product(np.arange(9) / 8, repeat=2)))
    np.testing.assert_allclose(oracle.values(X), oracle.uniform().values(X), atol=1e-15)


def test_a_wide_and_shares_its_gain_equally():
    oracle = oracles.and_model([0.5] * 200)
    np.testing.assert_allclose(oracle.values(np.ones(200)), (1 - 0.5**200) / 200, rtol=1e-12)


@pytest.mark.parametrize("model_class", WRITABLE)
@given(oracle=mixtures(smooth=False), X=rows(2))
def test_an_oracle_as_a_tree_model_keeps_its_values_in_both_games(model_class, oracle, X):
    for library in needs(model_class):
        pytest.importorskip(library)
    model, true = oracles.as_tree_model(oracle, model_class), oracle.explain(X)
    for background in (None, oracle.background):
        exact = shapcheck.exact(model, X, background, interactions=True)
        np.testing.assert_allclose(exact.base, true.base, atol=1e-6)
        np.testing.assert_allclose(exact.interactions, true.interactions, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: oracles.and_model([0.5, 1.5]), "between 0 and 1"),
        (lambda: oracles.and_model([0.5], "=>"), "Unknown direction"),
        (lambda: oracles.and_model([0.5] * 40).background, "the limit is"),
        (lambda: oracles.linear([1, 2]).values(np.zeros((1, 3))), "rows of shape"),
        (lambda: oracles.linear([1, 2]).placed([0, 0]), "different columns"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        make()
