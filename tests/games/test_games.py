"""The fast formulas against the defining sums, in rational arithmetic."""

from fractions import Fraction
from itertools import combinations
from math import factorial, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapcheck import UsageError, games

fractions = st.fractions(-4, 4, max_denominator=8)


def subsets(players):
    for size in range(len(players) + 1):
        yield from ((size, sum(1 << p for p in chosen)) for chosen in combinations(players, size))


def by_definition(v, m):
    def value(i):
        return sum(
            Fraction(factorial(s) * factorial(m - s - 1), factorial(m)) * (v[S | 1 << i] - v[S])
            for s, S in subsets([p for p in range(m) if p != i])
        )

    def pair(i, j):
        return sum(
            Fraction(factorial(s) * factorial(m - s - 2), 2 * factorial(m - 1))
            * (v[S | 1 << i | 1 << j] - v[S | 1 << i] - v[S | 1 << j] + v[S])
            for s, S in subsets([p for p in range(m) if p not in (i, j)])
        )

    values = [value(i) for i in range(m)]
    matrix = [[0 if i == j else pair(i, j) for j in range(m)] for i in range(m)]
    for i in range(m):
        matrix[i][i] = values[i] - sum(matrix[i])
    return np.array(values, dtype=float), np.array(matrix, dtype=float)


@given(st.data(), st.integers(1, 5))
def test_table_formulas(data, m):
    table = data.draw(st.lists(fractions, min_size=2**m, max_size=2**m))
    values, matrix = by_definition(table, m)
    np.testing.assert_allclose(games.shapley_values(table), values, atol=1e-13)
    np.testing.assert_allclose(games.interaction_matrix(table), matrix, atol=1e-13)
    np.testing.assert_allclose(games.main_effects(table), np.diag(matrix), atol=1e-13)


@given(st.lists(st.tuples(fractions, fractions), min_size=1, max_size=7))
def test_product_kernel(pairs):
    m = len(pairs)
    table = [prod(a if S >> j & 1 else b for j, (a, b) in enumerate(pairs)) for S in range(2**m)]
    values, matrix = by_definition(table, m)
    a, b = np.array(pairs, dtype=float).T
    bound = 1e-14 * float(max(map(abs, table)))
    np.testing.assert_allclose(games.product_values(a, b), values, atol=bound)
    np.testing.assert_allclose(games.product_interactions(a, b), matrix, atol=bound)


def test_product_kernel_is_stable_when_wide():
    values = games.product_values(np.ones(200), np.full(200, 0.5))
    np.testing.assert_allclose(values, (1 - 0.5**200) / 200, rtol=1e-12)


def test_leading_axes_are_kept():
    tables = np.random.default_rng(0).normal(size=(3, 2, 16))
    whole = games.interaction_matrix(tables)
    np.testing.assert_allclose(whole[2, 1], games.interaction_matrix(tables[2, 1]))


def test_interventional_table_keeps_background_rows_whole():
    background = np.array([[1.0, 1.0, 1.0], [-1.0, -1.0, -1.0]])
    table = games.interventional_table(lambda Z: Z.prod(axis=1), np.full((1, 3), 2.0), background)
    assert table.tolist() == [[0, 2, 2, 0, 2, 0, 0, 8]]


def test_bad_tables_are_refused():
    with pytest.raises(UsageError, match="2\\^M entries"):
        games.shapley_values([1, 2, 3])
    with pytest.raises(UsageError, match="limit is 20"):
        games.coalitions(40)
