"""Faults of explainers on CatBoost's models, and of CatBoost's own values."""

import numpy as np
import pytest

from tests.findings.common import (
    Crash,
    assert_close,
    printed_by,
    sample,
    shap,
    shapiq,
    shapley,
    tree_explainer,
    woodelf,
)
from tests.findings.releases import fault, wrong_on

catboost = pytest.importorskip("catboost")
pytest.importorskip("shap")  # woodelf reads CatBoost's models through it.

QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}


def fitted(X, y, **options):
    options = {"iterations": 3, "depth": 2, "learning_rate": 0.5, **QUIET, **options}
    return catboost.CatBoostRegressor(**options).fit(X, y)


def own_values(model, X):
    return model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)


@pytest.mark.parametrize("explain", [shap, shapiq, woodelf])
def test_brute_force_agrees_on_plain_input(explain):
    X, y = sample()
    model = fitted(X, y)
    assert_close(explain(model, X[:3], X[3:9]), shapley(model.predict, X[:3], X[3:9]))


@fault("shap", "catboost")
def test_base():
    X, y = sample()
    model = fitted(X, y + 100)
    assert_close(tree_explainer(model, X).expected_value, model.predict(X).mean())


@fault("shap", "catboost")
def test_expected_value_before_the_first_call():
    X, y = sample()
    model = fitted(X, y + 100)
    assert_close(tree_explainer(model).expected_value, model.predict(X).mean())


@wrong_on("catboost", shap, woodelf)
def test_nan_as_the_largest_value(explain):
    X = np.array([[0.0], [1.0], [np.nan]])
    model = fitted(X, [0, 1, 1], nan_mode="Max")
    assert_close(explain(model, X, X[:1]), shapley(model.predict, X, X[:1]))


@wrong_on("catboost", woodelf)
def test_row_on_a_threshold(explain):
    model = fitted([[0.0], [1.0]], [0, 1])
    X, background = np.array([[0.5]]), np.array([[0.0]])
    assert_close(explain(model, X, background), shapley(model.predict, X, background))


@wrong_on("catboost", woodelf)
def test_scale(explain):
    X, y = sample()
    model = fitted(X, y)
    model.set_scale_and_bias(2.5, 0.0)
    assert_close(explain(model, X[:3], X[3:9]), shapley(model.predict, X[:3], X[3:9]))


@wrong_on("catboost", shap, woodelf)
def test_one_hot_splits(explain):
    X = pytest.importorskip("pandas").DataFrame({0: [1, 2, 3] * 9})
    model = fitted(X, [0, 1, 0] * 9, cat_features=[0], one_hot_max_size=8)
    predictions = model.predict(X)
    assert_close(explain(model, X, X[:1])[:, 0], predictions - predictions[0])


@fault("woodelf", "catboost")
def test_empty_leaves_in_woodelf():
    X, y = sample()
    model = fitted(X, y, depth=6)
    assert_close(woodelf(model, X).sum(axis=1) + model.predict(X).mean(), model.predict(X))


@fault("catboost")
@pytest.mark.parametrize("policy", ["Depthwise", "Lossguide"])
def test_grow_policy(policy):
    X, y = sample()
    model = fitted(X, y, grow_policy=policy, depth=4)
    assert_close(own_values(model, X).sum(axis=1), model.predict(X))


@fault("catboost")
def test_values_do_not_depend_on_the_batch():
    X, _ = sample()
    model = fitted(X, X[:, 0], iterations=12, learning_rate=0.1, monotone_constraints=[1, 1])
    assert_close(own_values(model, X[:1]), own_values(model, X)[:1])


@wrong_on("catboost", shap, raises=AttributeError)
def test_trees_that_are_not_symmetric(explain):
    X, y = sample()
    model = fitted(X, y, grow_policy="Depthwise")
    assert_close(explain(model, X[:3], X[3:9]), shapley(model.predict, X[:3], X[3:9]))


@fault("shap", "catboost", raises=(Crash, AssertionError))
def test_several_classes():
    script = f"""if True:
        import catboost, numpy, shap
        X = numpy.random.default_rng(0).normal(size=(60, 2))
        model = catboost.CatBoostClassifier(iterations=3, depth=3, **{QUIET})
        model.fit(X, numpy.arange(60) % 3)
        values = shap.TreeExplainer(model, X).shap_values(X, check_additivity=False)
        margins = model.predict(X, prediction_type="RawFormulaVal")
        gains = margins - margins.mean(axis=0)
        print(values.shape == (60, 2, 3) and numpy.allclose(values.sum(axis=1), gains, atol=1e-4))
    """
    assert printed_by(script) == "True"


@pytest.mark.parametrize("scale", [1.0, pytest.param(2.0, marks=fault("catboost"))])
def test_scale_with_several_outputs(scale):
    X, y = sample()
    model = fitted(X, np.column_stack([y, -y]), loss_function="MultiRMSE")
    model.set_scale_and_bias(scale, [0.0, 0.0])
    assert_close(own_values(model, X).sum(axis=-1), model.predict(X))
