import itertools

import numpy as np
import pytest

from shapcheck import UsageError, games, structure
from shapcheck.oracles import and_model, or_model, sum_threshold
from shapcheck.patterns import decompose, strongest_pairs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DIRECTIONS = list(itertools.product("><", repeat=2))
DISTRIBUTIONS = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "discrete": lambda rng, shape: rng.poisson(4, size=shape).astype(float),
    "correlated": lambda rng, shape: rng.normal(size=shape) + rng.normal(size=(shape[0], 1)) / 2,
}


def rows(distribution="uniform", count=300, features=2):
    return DISTRIBUTIONS[distribution](np.random.default_rng(1), (count, features))


def explain(f, X):
    """X, values and interactions of a function of the columns, over a small background."""
    mixed = np.where(games.coalitions(X.shape[1])[:, None], X[:, None, None], X[:30])
    matrices = games.interaction_matrix(np.mean(f(*np.moveaxis(mixed, -1, 0)), axis=-1))
    return X, matrices.sum(axis=2), matrices


def both(x, y):
    return 1.0 * ((x > 0.6) & (y < 0.4))


@pytest.mark.parametrize("directions", DIRECTIONS)
@pytest.mark.parametrize(("relation", "make"), [("and", and_model), ("or", or_model)])
def test_logical_rules(relation, make, directions):
    X, oracle = rows(), make([0.8, 0.3], directions)
    found = structure(X, oracle.values(X), oracle.interactions(X))
    assert (found.relation, found.directions) == (relation, directions)
    assert found.thresholds == pytest.approx((0.8, 0.3), abs=0.01)
    assert found.quality == pytest.approx(1)


@pytest.mark.parametrize("direction", "><")
@pytest.mark.parametrize("threshold", [0.3, 1.0, 1.6])
def test_sums(threshold, direction):
    X, oracle = rows(), sum_threshold(threshold, direction).uniform()
    found = structure(X, oracle.values(X), oracle.interactions(X))
    assert (found.relation, found.directions, found.weights) == ("sum", (direction,) * 2, (1, 1))
    assert found.thresholds == pytest.approx((threshold,), abs=0.02)


@pytest.mark.parametrize(
    ("oracle", "text"),
    [
        (and_model([0.8, 0.4], [">", "<"]), "x0 > 0.8 AND x1 < 0.4"),
        (or_model([0.8, 0.4]), "x0 > 0.8 OR x1 > 0.4"),
        (sum_threshold(1.2), "x0 + x1 > 1.2"),
    ],
)
def test_an_oracles_own_grid(oracle, text):
    X = oracle.background
    assert str(structure(X, oracle.values(X), oracle.interactions(X))) == text


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("relation", ["and", "or", "sum"])
def test_the_rule_parts_the_rows_as_the_model_does(relation, distribution):
    X = rows(distribution, features=4)
    s, t = np.quantile(X[:, 0], [0.6, 0.35]) + 0.01

    def rule(x, y):
        return {"and": (x > s) & (y < t), "or": (x > s) | (y < t), "sum": x - 2 * y > s - 2 * t}

    def model(a, y, b, x):
        return 50 + 1e-3 * (rule(x, y)[relation] + x / 2 + y**2 / 9 + a * b + a * x)

    found = structure(*explain(model, X), pair=(3, 1))
    assert (found.relation, found.directions, found.pair) == (relation, (">", "<"), (3, 1))
    x, y = X[:, 3], X[:, 1]
    if relation == "sum":
        read = x + found.weights[1] * y > found.thresholds[0]
    else:
        combine = np.logical_and if relation == "and" else np.logical_or
        read = combine(x > found.thresholds[0], y < found.thresholds[1])
    np.testing.assert_array_equal(read, rule(x, y)[relation])


def test_thresholds_part_every_row_rightly():
    rng = np.random.default_rng(0)
    for _ in range(60):
        thresholds = rng.uniform(0.3, 0.7, 2)
        # A row at the crossing can trap a search that moves one threshold at a time.
        X = np.r_[rng.uniform(size=(150, 2)), [thresholds + 1e-6]]
        oracle = and_model(thresholds).uniform()
        found = structure(X, oracle.values(X), oracle.interactions(X))
        np.testing.assert_array_equal(found.thresholds < X, thresholds < X)


def test_a_negative_and_is_the_or_of_the_negations():
    assert str(structure(*explain(lambda x, y: -both(x, y), rows()))) == "x0 < 0.6 OR x1 > 0.4"


def test_a_step_of_a_features_own_next_to_the_threshold():
    found = structure(*explain(lambda x, y: both(x, y) - 3 * (x > 0.63), rows()))
    assert (found.relation, found.directions) == ("and", (">", "<"))


@pytest.mark.parametrize(
    ("join", "relation"), [(np.minimum, "and"), (np.maximum, "or"), (np.not_equal, "unknown")]
)
def test_binary_features(join, relation):
    assert structure(*explain(join, rows().round())).relation == relation


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    X, values, interactions = explain(lambda x, y: x - y > 0.2, rows())
    found = structure(X * [1e-6, 1e3] + [0, 1.7e9], values * unit, interactions * unit)
    assert (found.relation, found.directions) == ("sum", (">", "<"))
    assert found.weights == pytest.approx((1, -1e-9), rel=0.03)


NO_RULE = {
    "xor": lambda x, y: (x > 0.3) ^ (y > 0.6),
    "xor and slopes": lambda x, y: ((x > 0.3) ^ (y > 0.6)) + 2 * x - y,
    "product": lambda x, y: x * y,
    "weak product": lambda x, y: x + y + x * y / 5,
    "min": np.minimum,
    "hinge in a corner": lambda x, y: np.maximum(x + y - 1.5, 0),
    "gated slope": lambda x, y: (x > 0.5) * y,
    "band": lambda x, y: abs(x + y - 1.2) < 0.35,
    "band and step": lambda x, y: (x > 0.3) & (x < 0.93) & (y > 0.5),
    "circle": lambda x, y: np.hypot(x - 0.5, y - 0.5) < 0.35,
    "arc": lambda x, y: np.hypot(x, y) > 0.8,
    "hyperbola": lambda x, y: x * y > 0.25,
}


@pytest.mark.parametrize("name", NO_RULE)
def test_other_interactions_are_unknown(name):
    found = structure(*explain(NO_RULE[name], rows()))
    assert (found.relation, found.directions, found.quality) == ("unknown", (), 0)
    assert found.reason in str(found)


def test_noise_alone_is_unknown():
    noise = np.random.default_rng(2).normal(size=(300, 2, 2))
    assert structure(rows(), noise.sum(axis=2), noise).relation == "unknown"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_additive_models_have_no_interaction(dtype):
    X, values, interactions = explain(lambda x, y: np.sin(20 * x) + (y > 0.5), rows())
    assert structure(X, values.astype(dtype), interactions.astype(dtype)).relation == "none"
    assert structure(X, values, 0 * interactions).relation == "none"


def test_zero_interactions_with_values_that_interact():
    X, values, interactions = explain(both, rows())
    assert "all zero" in structure(X, values, 0 * interactions).reason


def test_rows_that_are_not_finite_are_left_out():
    X, values, interactions = (array.copy() for array in explain(both, rows()))
    X[:9, 0], X[9, 1], values[10, 0], interactions[11] = np.nan, np.inf, np.nan, -np.inf
    found = structure(X, values, interactions)
    assert found.thresholds == structure(X[12:], values[12:], interactions[12:]).thresholds
    assert found.relation == "and"


@pytest.mark.parametrize(
    ("X", "reason"),
    [
        (rows()[:10], "only 10 finite rows"),
        (rows() * [1, np.nan], "only 0 finite rows"),
        (rows() * [1, 0], "x1 is constant"),
        (rows()[(rows()[:, 0] < 0.6) | (rows()[:, 1] > 0.4)], "do not cover"),
    ],
)
def test_too_little_evidence_is_unknown(X, reason):
    oracle = and_model([0.6, 0.4], [">", "<"])
    found = structure(X, oracle.values(X), oracle.interactions(X))
    assert found.relation == "unknown"
    assert reason in found.reason


def test_a_sum_of_two_copies_has_no_readable_directions():
    X, oracle = rows()[:, [0, 0]], sum_threshold(1.0).uniform()
    assert "do not cover" in structure(X, oracle.values(X), oracle.interactions(X)).reason


def test_a_huge_sentinel_does_not_hide_the_rule():
    X, oracle = np.r_[rows(), [[1e300, 0.5]]], sum_threshold(1.0).uniform()
    assert structure(X, oracle.values(X), oracle.interactions(X)).weights == (1, 1)


def test_many_rows_in_grid_order():
    levels = (np.arange(200) + 0.5) / 200
    X = np.array(list(itertools.product(levels, levels)))
    game = decompose(or_model([0.7, 0.2]), X)
    assert str(structure(X, game.values, game.interactions)) == "x0 > 0.7 OR x1 > 0.2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.zeros((299, 2))}, "same rows"),
        ({"values": np.zeros((300, 2, 3))}, r"several outputs.*\[\.\.\., 1\]"),
        ({"values": [np.zeros((300, 2))] * 3}, r"several outputs.*values\[1\]"),
        ({"interactions": np.zeros((300, 3, 3))}, "Drop the bias"),
        ({"interactions": None}, "interactions=True"),
        ({"values": "text"}, "array of numbers"),
        ({"X": np.zeros(300)}, "rows, features"),
        ({"pair": (1, 1)}, "two different"),
        ({"pair": 1}, "two different"),
        ({"pair": (0, 2)}, "from 0 to 1"),
        ({"pair": ("x0", "x11")}, "Did you mean 'x1'"),
        ({"feature_names": ["a"]}, "1 feature names for 2"),
    ],
)
def test_bad_input(change, message):
    given = dict(zip(("X", "values", "interactions"), explain(both, rows()), strict=True))
    with pytest.raises(UsageError, match=message):
        structure(**given | change)


def test_strongest_pairs_of_a_dataframe():
    pd = pytest.importorskip("pandas")
    X, values, interactions = explain(
        lambda a, b, c, d, e: 3 * both(c, a) + 2 * (b - 2 * d > -0.5) + both(e, d) / 2,
        rows(features=5),
    )
    frame = pd.DataFrame(X, columns=["dose", "b", "age", "d", "site"])
    frame["age"] = (frame["age"] * 100 // 1).astype("Int64")
    frame.loc[0, "age"] = pd.NA
    frame["site"] = np.where(X[:, 4] > 0.6, "north", "south")
    found = strongest_pairs(frame, values, interactions, top=4)
    assert [one.relation for one in found] == ["and", "sum", "unknown", "none"]
    assert [one.pair for one in found[:3]] == [(0, 2), (1, 3), (3, 4)]
    assert str(found[0]) == "dose < 0.4 AND age > 59.5"
    assert str(found[1]).startswith("b - 2 * d > -0.")
    assert found[0].strength == pytest.approx(np.sqrt(np.mean((2 * interactions[:, 0, 2]) ** 2)))
    assert structure(frame, values, interactions, pair=("dose", "age")) == found[0]
    coded = frame.assign(age=frame["age"].astype("category"))
    assert "numeric" in structure(coded, values, interactions, pair=("dose", "age")).reason


def test_strongest_pairs_needs_a_positive_count():
    with pytest.raises(UsageError, match="positive"):
        strongest_pairs(*explain(both, rows()), top=0)
