"""CatBoost models whose features or classes are fewer than those of their rows or predictions."""

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.errors import UsageError

catboost = pytest.importorskip("catboost")
pandas = pytest.importorskip("pandas")

OPTIONS = {
    "iterations": 4,
    "depth": 3,
    "silent": True,
    "allow_writing_files": False,
    "thread_count": 1,
}
X = np.random.default_rng(0).normal(size=(120, 5))
TARGET = X[:, 1] - X[:, 3]


def own_values(model, rows):
    return model.get_feature_importance(catboost.Pool(rows), type="ShapValues")[..., :-1]


@pytest.mark.parametrize(
    "rows", [X, pandas.DataFrame(X, columns=[*"abcde"])], ids=["array", "frame"]
)
@pytest.mark.parametrize("ignored", [[0], [2], [4], [0, 2, 4]], ids=str)
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_dropping_unused_features_changes_no_value(rows, ignored, policy):
    model = catboost.CatBoostRegressor(**OPTIONS, ignored_features=ignored, grow_policy=policy)
    before = shapcheck.exact(model.fit(rows, TARGET), rows).values
    model.drop_unused_features()
    np.testing.assert_allclose(shapcheck.exact(model, rows).values, before, 0, 1e-14)


def test_moved_columns_are_refused_after_a_drop():
    rows = pandas.DataFrame(X, columns=[*"abcde"])
    model = catboost.CatBoostRegressor(**OPTIONS, ignored_features=[0]).fit(rows, TARGET)
    model.drop_unused_features()
    with pytest.raises(UsageError, match="order of training"):
        shapcheck.exact(model, rows[[*"edcba"]])


def test_a_file_takes_the_columns_up_to_the_last_one_in_use(tmp_path):
    model = catboost.CatBoostRegressor(**OPTIONS, ignored_features=[0, 4]).fit(X, TARGET)
    before = shapcheck.exact(model, X).values
    model.drop_unused_features()
    model.save_model(tmp_path / "model.cbm")
    loaded = catboost.CatBoostRegressor().load_model(tmp_path / "model.cbm")
    np.testing.assert_allclose(shapcheck.exact(loaded, X[:, :4]).values, before[:, :4], 0, 1e-14)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([4, 0, 2], {"classes_count": 6}), ([*"czb"], {"class_names": [*"zabc"]})],
)
def test_a_class_that_training_never_saw_has_no_output(labels, classes):
    model = catboost.CatBoostClassifier(**OPTIONS, loss_function="MultiClass", **classes)
    model.fit(X, np.array(labels)[np.digitize(TARGET, [-0.5, 0.5])])
    found = shapcheck.exact(model, X).values
    np.testing.assert_allclose(found, own_values(model, X).swapaxes(1, 2), 0, 1e-12)
