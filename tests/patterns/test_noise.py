import numpy as np
import pytest

import shapcheck
from shapcheck import UsageError
from shapcheck.oracles import and_model, linear, or_model, sum_threshold, xor_model
from shapcheck.patterns import LEARNERS, fit_noisy, noisy_labels, regression_function

AND = and_model([0.8, 0.4])
X = np.random.default_rng(3).uniform(size=(300, 2))


def read(fit):
    found = shapcheck.exact(fit.model, X, interactions=True)
    return shapcheck.structure(X, found.values, found.interactions)


@pytest.fixture(scope="module")
def forest():
    pytest.importorskip("sklearn")
    return fit_noisy(AND, rows=4000, n_estimators=10)


def test_noise_only_switches_labels_on():
    # The rows and the labels share a seed, and must still be independent.
    rows = np.random.default_rng(0).uniform(size=(20_000, 1))
    labels = noisy_labels(and_model([0.5]), rows, 0.2, seed=0)
    assert labels[rows[:, 0] > 0.5].all()
    assert labels[rows[:, 0] < 0.5].mean() == pytest.approx(0.2, abs=0.015)


def test_the_regression_function_has_shrunken_values():
    truth = regression_function(AND, 0.2)
    assert truth([[0.9, 0.5], [0.1, 0.5]]) == pytest.approx([1, 0.2])
    assert truth.values([[0.9, 0.5]])[0] == pytest.approx([0.8 * 0.64, 0.8 * 0.24])


@pytest.mark.parametrize("game", ["interventional", "path_dependent"])
def test_the_two_questions_stay_apart(forest, game):
    declare = shapcheck.explainer(game=game, models="sklearn")
    right = declare(lambda model, X, background: shapcheck.exact(model, X, background))
    # It is nearer to the truth than the right one, and still wrong.
    wishful = declare(lambda X, background: forest.truth.values(X, background))
    good, bad = forest.assess(right, X), forest.assess(wishful, X)
    assert (good.exact, bad.exact) == (True, False)
    assert 0.002 < good.fit_error == bad.fit_error < 0.04
    assert "WRONG" in str(bad)


@pytest.mark.parametrize("model_class", LEARNERS)
def test_every_learner_keeps_the_structure(model_class):
    pytest.importorskip("sklearn")
    pytest.importorskip(model_class.partition(".")[0])
    found = read(fit_noisy(or_model([0.7, 0.4], [">", "<"]), model_class, rows=3000))
    assert (found.relation, found.directions) == ("or", (">", "<"))
    assert found.thresholds == pytest.approx((0.7, 0.4), abs=0.03)


@pytest.mark.parametrize(
    ("oracle", "noise", "relation"),
    [
        (AND, 0.2, "and"),
        (sum_threshold(1.2), 0.2, "sum"),
        (xor_model([0.5, 0.4]), 0.2, "unknown"),
        (and_model([0.999, 0.999]), 0.5, "unknown"),
        (and_model([0.5]).placed([0], 2), 0.2, "none"),
    ],
)
def test_forests_are_told_apart(oracle, noise, relation):
    pytest.importorskip("sklearn")
    assert read(fit_noisy(oracle, noise=noise, rows=6000, n_estimators=15)).relation == relation


def test_a_tree_of_two_separate_steps_has_no_interaction():
    model = pytest.importorskip("sklearn.tree").DecisionTreeRegressor()
    # On a few levels both branches split at the same place, so the tree is exactly additive.
    rows = X.round(1)
    model.fit(rows, 2 * (rows[:, 0] > 0.5) + (rows[:, 1] > 0.3))
    found = shapcheck.exact(model, rows, interactions=True)
    assert np.abs(found.interactions[:, 0, 1]).max() > 1e-4
    assert shapcheck.structure(rows, found.values, found.interactions).relation == "none"


def test_bad_input(forest):
    with pytest.raises(UsageError, match="0 and 1"):
        noisy_labels(linear([1, 2]), X)
    with pytest.raises(UsageError, match="from 0 to 1"):
        noisy_labels(AND, X, 1.5)
    with pytest.raises(UsageError, match="Unknown learner"):
        fit_noisy(AND, "forest")
    with pytest.raises(UsageError, match="does not claim"):
        forest.assess(shapcheck.explainer(game="interventional")(lambda X: X), X)
