"""Plain functions, by enumeration."""

import numpy as np
import pytest

import shapcheck
from fixtures.tables import assert_equals_definition, loans
from shapcheck import models
from shapcheck.contract.errors import TooCostly, UnreadableModel, UsageError
from shapcheck.games import coalitions, interaction_matrix, interventional_table
from shapcheck.truth import Truth, cost_of, problem_of

RANDOM = np.random.default_rng(0)
# Cells often agree, so pairs of rows differ in various sets of columns.
X, BACKGROUND = np.split(RANDOM.integers(-2, 3, size=(15, 5)) / 2, [6])
BACKGROUND[:2] = X[0]


def curved(Z):
    return np.sin(Z[:, 0] * Z[:, 1]) + Z[:, 2] * Z[:, 3] * Z[:, 0] + np.abs(Z[:, 4])


def chance(Z):
    return 1 / (1 + np.exp(-curved(Z)))


def logit(p):
    return np.log(p / (1 - p))


def problem(function, X, background, **options):
    return problem_of(models.read(function, X, background), X, background, **options)


@pytest.mark.parametrize("function", [curved, lambda Z: np.c_[curved(Z), chance(Z)]])
def test_values_and_interactions_equal_the_definition(function):
    found = shapcheck.exact(function, X, BACKGROUND, interactions=True)
    assert_equals_definition(found, function, X, BACKGROUND)
    matrix = interaction_matrix(interventional_table(function, X, BACKGROUND))
    matrix = matrix if matrix.ndim == 3 else np.moveaxis(matrix, 1, -1)
    np.testing.assert_allclose(found.interactions, matrix, atol=1e-12)


@pytest.mark.parametrize("link", [None, "logit"])
def test_groups_weights_and_link(link):
    weights = np.arange(9.0)
    options = {"groups": {"pair": [3, 1]}, "background_weights": weights, "link": link}
    found = shapcheck.exact(chance, X, BACKGROUND, **options)
    assert found.feature_names == ("x0", "pair", "x2", "x4")
    game = {"groups": [[0], [1, 3], [2], [4]], "weights": weights}
    assert_equals_definition(
        found, chance, X, BACKGROUND, **game, **({"link": logit} if link else {})
    )


@pytest.mark.parametrize("link", [None, "logit"])
def test_only_the_columns_that_differ_cost_time(link):
    places, calls = [3, 50, 120, 121, 299], []
    rows, background = np.ones((6, 300)), np.ones((9, 300))
    rows[:, places], background[:, places] = X, BACKGROUND
    found = shapcheck.exact(
        lambda Z: chance(Z[:, places]),
        rows,
        background,
        link=link,
        progress=lambda *a: calls.append(a),
    )
    narrow = shapcheck.exact(chance, X, BACKGROUND, link=link)
    np.testing.assert_allclose(found.values[:, places], narrow.values, atol=1e-12)
    assert not np.delete(found.values, places, axis=1).any()
    needed = (2 ** (X[:, None] != np.unique(BACKGROUND, axis=0)).sum(axis=2)).sum(axis=1)
    assert calls == sorted(calls)
    assert calls[-1] == (needed.sum(), needed.sum())
    assert cost_of(problem(chance, X, BACKGROUND)).predictions.tolist() == needed.tolist()


def test_a_table_larger_than_one_batch():
    sizes = []

    def product(Z):
        sizes.append(len(Z))
        return Z[:, 0] * Z[:, 16] + Z[:, 15]

    found = shapcheck.exact(product, np.full((1, 17), 2.0), np.zeros((1, 17)))
    np.testing.assert_allclose(found.values[0], [2, *[0] * 14, 2, 2], atol=1e-12)
    assert max(sizes) <= 2**15


def test_chosen_coalitions_with_an_offset():
    posed = problem(curved, X, BACKGROUND, offset=np.arange(6))
    table = interventional_table(curved, X, BACKGROUND) + np.arange(6)[:, None]
    np.testing.assert_allclose(posed.values(coalitions(5)[[3, 20]])[:, 0], table[:, [3, 20]])
    np.testing.assert_allclose(posed.with_rows(slice(2, 4)).table[:, 0], table[2:4])


@pytest.mark.parametrize(
    ("width", "message"), [(19, "The limit is 10 minutes"), (60, "at most 20")]
)
def test_too_costly_is_said_before_the_work(width, message):
    rows, predicted = np.random.default_rng(0).normal(size=(5000, width)), []

    def total(Z):
        predicted.append(len(Z))
        return Z.sum(axis=1)

    with pytest.raises(TooCostly, match=f"would take about .*{message}"):
        shapcheck.exact(total, rows, rows[:500] + 1)
    assert sum(predicted) < 200_000


def test_a_function_of_a_frame_gets_its_dtypes_and_missing_cells():
    pd = pytest.importorskip("pandas")
    rows = (
        loans(12)[0]
        .assign(
            day=pd.date_range("2020-01-01", periods=12, tz="UTC"),
            key=2**60 + np.arange(12),
            count=pd.array([1, None, 3] * 4, dtype="Int64"),
        )
        .drop(columns="income")
    )

    def score(Z):
        assert Z.dtypes.equals(rows.dtypes)
        extra = Z.day.dt.day * (Z.key % 2) + Z["count"].fillna(7).astype(float) * Z.debt.isna()
        return Z.job.str.len().fillna(-1) * Z.region.cat.codes + Z.age * extra

    found = shapcheck.exact(score, rows[:3], rows.iloc[3:, ::-1])
    assert_equals_definition(found, score, rows[:3], rows[3:])


def test_a_function_that_changes_its_rows_harms_nothing():
    def careless(Z):
        Z *= 2
        return curved(Z)

    rows = X.copy()
    found = shapcheck.exact(careless, rows, BACKGROUND)
    assert_equals_definition(found, lambda Z: curved(2 * Z), X, BACKGROUND)
    assert np.array_equal(rows, X)


@pytest.mark.parametrize("scale", [np.float32(1), np.float64(1.1)])
def test_the_bound_covers_a_float32_network_whose_terms_cancel(scale):
    random = np.random.default_rng(1)
    first, second = (random.normal(size=s).astype(np.float32) for s in [(5, 200), 200])
    rows = random.normal(size=(40, 5))

    def network(Z):
        return np.tanh(Z.astype(np.float32) @ first) @ second

    zero = network(rows)[0]

    def centred(Z):
        return (network(Z) - zero) * scale

    truth = Truth.of(problem(centred, rows[:3], rows[30:]))
    alone = lambda Z: np.concatenate([centred(z[None]) for z in Z])  # noqa: E731
    other = shapcheck.exact(alone, rows[:3], rows[30:]).values
    assert (np.abs(other - truth.values).max(axis=1) <= truth.bound("float64")).all()
    assert truth.bound("float64").max() < 1e-3 * np.abs(truth.values).max()


def test_the_bound_grows_with_the_slope_of_the_link():
    def sure(Z, dtype=np.float32):
        return (1 / (1 + np.exp(-11 - np.tanh(curved(Z))))).astype(dtype)

    truth = Truth.of(problem(sure, X, BACKGROUND, link="logit"))
    fine = shapcheck.exact(lambda Z: sure(Z, np.float64), X, BACKGROUND, link="logit")
    error = np.abs(fine.values - truth.values).max(axis=1)
    assert error.max() > 5e-4
    assert (error <= truth.bound("float64", error)).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda Z: RANDOM.normal(size=len(Z)), "from call to call"),
        (lambda Z: Z[:, 0] - Z[:, 0].mean(), "from call to call"),
        (lambda Z: Z.sum(), "gives the shape"),
        (lambda Z: np.where(Z[:, 0] > 0, "yes", "no"), "only numbers"),
        (lambda Z: np.where(Z[:, 0] > 0, np.nan, 1), "missing or infinite output"),
        (lambda Z: Z["age"], "cannot take these rows"),
        ("model.json", "is not a model"),
    ],
)
def test_what_is_no_function_of_a_row_is_refused(function, message):
    with pytest.raises((UsageError, UnreadableModel), match=message):
        shapcheck.exact(function, X, BACKGROUND)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": None}, "Pass a background"),
        ({"background": None, "link": "logit"}, "link needs a background"),
        ({"link": "logit"}, "above 0 and below 1"),
        ({"link": "probit"}, "Unknown link"),
        ({"model_output": "probability"}, "gives no probabilities"),
        ({"model_output": "proba"}, "Did you mean 'probability'"),
        ({"groups": [[0, 1]]}, "maps names"),
        ({"groups": {"a": [0, 1], "b": [1]}}, "in the groups 'a' and 'b'"),
        ({"groups": {"a": [5]}}, "Unknown column"),
        ({"groups": {"a": []}}, "must be a list"),
        ({"groups": {"x0": [1, 2]}}, "name of a column"),
        ({"background_weights": [1, 2]}, "one entry for each row"),
        ({"background_weights": np.zeros(9)}, "must be positive"),
        ({"offset": np.full(6, np.nan)}, "missing or infinite"),
        ({"offset": np.ones((6, 2))}, "2 numbers for each row"),
        ({"time_limit": 0}, "time_limit must be"),
    ],
)
def test_unclear_arguments_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        shapcheck.exact(curved, X, **{"background": BACKGROUND} | options)


def test_weights_go_by_their_index():
    pd = pytest.importorskip("pandas")
    rows, background = pd.DataFrame(X), pd.DataFrame(BACKGROUND, index=list("abcdefghi"))
    weights = pd.Series(np.arange(9.0), background.index)
    found = shapcheck.exact(
        lambda Z: curved(Z.to_numpy()), rows, background, background_weights=weights[::-1]
    )
    assert_equals_definition(found, curved, X, BACKGROUND, weights=weights.to_numpy())


def test_workers_give_the_same_result():
    joblib = pytest.importorskip("joblib")
    with joblib.parallel_config(backend="threading"):
        spread = shapcheck.exact(curved, X, BACKGROUND, n_jobs=2)
    assert np.array_equal(spread.values, shapcheck.exact(curved, X, BACKGROUND).values)


def test_rows_in_float32_beside_a_background_in_float64():
    rows = (X + 0.1).astype(np.float32)
    found = shapcheck.exact(curved, rows, BACKGROUND + 0.1)
    assert_equals_definition(found, curved, rows, BACKGROUND + 0.1)
