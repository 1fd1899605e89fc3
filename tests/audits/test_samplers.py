"""A sampler's run agrees, on every row, with the noise that the sampler shows."""

import numpy as np
import pytest

import shapcheck

DATA = np.random.default_rng(3).normal(size=(604, 4))
BACKGROUND = DATA[600:]


def model(x):
    return x[:, 0] * x[:, 1] + 2 * x[:, 2] + x[:, 3]


def rare(x):
    return x[:, 0] + 3.0 * (x > 0.4).all(axis=1)


def permutations(model, X, background, seed, budget):
    """Each row has its own orders, and each order its own background row."""
    random, (n, width) = np.random.default_rng(seed), X.shape
    ranks = random.random((n, budget, width)).argsort(axis=-1)
    drawn = background[random.integers(len(background), size=(n, budget))]
    known = ranks[:, :, None] < np.arange(width + 1)[:, None]
    outputs = model(np.where(known, X[:, None, None], drawn[:, :, None]).reshape(-1, width))
    gains = np.diff(outputs.reshape(n, budget, -1))
    return np.take_along_axis(gains, ranks, axis=-1).mean(axis=1)


def audit(estimate, rows=100, function=model, **options):
    @shapcheck.explainer(game="interventional", sampling=True)
    def sampler(model, X, background, seed, budget):
        return estimate(model, X, background, seed, budget), model(background).mean()

    return shapcheck.audit(function, DATA[:rows], BACKGROUND, explainer=sampler, **options)


def spoiled(change):
    def estimate(model, X, background, seed, budget):
        values = permutations(model, X, background, seed, budget)
        return change(values, X, seed)

    return estimate


def place(values):
    return np.arange(len(values))[:, None]


@pytest.mark.parametrize("function", [model, rare])
@pytest.mark.parametrize("seed", range(4))
def test_a_right_sampler_passes_on_many_rows(function, seed):
    report = audit(permutations, 600, function, seed=seed)
    assert report, report


@pytest.mark.parametrize("own_seed", range(4))
def test_a_right_sampler_that_ignores_its_seed_is_not_accused(own_seed):
    def estimate(model, X, background, seed, budget):
        return permutations(model, X, background, own_seed, budget)

    assert not audit(estimate, 200).failures


@pytest.mark.parametrize(
    ("change", "is_wrong"),
    [
        (lambda values, X, seed: values * (place(values) < 64), lambda row: row >= 64),
        (lambda values, X, seed: values[np.roll(place(values)[:, 0], 32 * (len(X) > 32))], None),
        (lambda values, X, seed: np.where(place(values) == 77, -values, values), (77).__eq__),
    ],
    ids=["zeros after 64 rows", "chunks out of order", "one row negated"],
)
def test_a_fault_of_a_large_call_fails(change, is_wrong):
    own = audit(spoiled(change)).own
    assert own.status == "failed"
    assert own.cause_key == "batch"
    assert own.failure.excerpt.position in own.wrong_rows
    assert is_wrong is None or all(map(is_wrong, own.wrong_rows))


def test_a_fault_that_moves_with_the_seed_gets_no_pass():
    def lose_a_row(values, X, seed):
        return values + 20 * (place(values) == 10 + seed % 90)

    own = audit(spoiled(lose_a_row)).own
    assert own.status == "unjudged"
    assert "larger than the sampler's noise" in own.reason


def test_a_bias_on_a_quiet_row_does_not_hide_behind_noisy_rows():
    def change(values, X, seed):
        is_marked = X[:, :1] == DATA[41, 0]
        return values + np.where(is_marked, [0.6, -0.6, 0, 0], 0)

    def estimate(model, X, background, seed, budget):
        noise = np.random.default_rng(seed).normal(size=X.shape) * 8 / np.sqrt(budget)
        true = shapcheck.exact(model, X, background).values
        return change(true + np.where(X[:, 3:] > 1, noise, noise / 100), X, seed)

    assert DATA[41, 3] < 1
    assert audit(estimate).own.wrong_rows == (41,)


def test_one_row_that_is_not_finite_fails():
    def lose_a_row(values, X, seed):
        return np.where((place(values) == 70) & (seed == 0), np.nan, values)

    report = audit(spoiled(lose_a_row))
    assert report.own.wrong_rows == (70,)
    assert "not finite" in str(report)
    assert "FAILED" in report.to_html()


def test_noise_as_large_as_the_values_gets_no_pass():
    def estimate(model, X, background, seed, budget):
        noise = np.random.default_rng(seed).normal(size=X.shape) * 5.4 / np.sqrt(budget)
        return shapcheck.exact(model, X, background).values + noise

    own = audit(estimate).own
    assert own.status == "unjudged"
    assert "could hide in so much noise" in own.reason


def test_a_bias_of_the_run_gets_no_pass_where_larger_budgets_enumerate():
    def estimate(model, X, background, seed, budget):
        noise = np.random.default_rng(seed).normal(0, 0.01, X.shape)
        true = shapcheck.exact(model, X, background).values
        return true if budget > 100 else 0.6 * true + noise

    assert audit(estimate, rows=3).own.status == "unjudged"
