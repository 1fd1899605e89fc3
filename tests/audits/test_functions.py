"""A function of the rows may return old shap's list of classes, or a booster's contributions."""

import numpy as np
import pytest

import shapcheck

RANDOM = np.random.default_rng(0)
X, BACKGROUND = RANDOM.normal(size=(2, 6, 3))


def model_with(outputs):
    weights = np.random.default_rng(1).normal(size=(3, outputs))
    return lambda rows: np.tanh(rows @ weights)


def audit(model, rows, arrange, **options):
    def explain(rows):
        return arrange(shapcheck.exact(model, rows, BACKGROUND, **options))

    return shapcheck.audit(model, rows, BACKGROUND, explainer=explain, search=False, **options)


def by_class(array):
    return list(np.moveaxis(array, -1, 0))


@pytest.mark.parametrize("outputs", [2, 3])
@pytest.mark.parametrize("rows", [1, 2, 3, 6])
@pytest.mark.parametrize("as_list", [by_class, list], ids=["by class", "by row"])
def test_a_list_is_read_and_judged(outputs, rows, as_list):
    """With three rows, three features and three classes, the two lists have the same shape."""
    model = model_with(outputs)
    report = audit(model, X[:rows], lambda found: as_list(found.values))
    assert report, report
    assert audit(model, X[:rows], lambda found: as_list(found.values[..., ::-1])).failures


def test_the_base_and_interactions_can_be_lists_too():
    def arrange(found):
        return by_class(found.values), list(found.base[0]), by_class(found.interactions)

    report = audit(model_with(2), X, arrange, interactions=True)
    assert report, report


def test_both_classes_of_a_model_with_one_margin():
    def margin(rows):
        return rows[:, 0] * rows[:, 1]

    report = audit(margin, X, lambda found: [-found.values, found.values])
    assert report, report


@pytest.mark.parametrize("classes", [2, 3])
def test_a_boosters_contributions_are_split_from_their_base(classes):
    lightgbm = pytest.importorskip("lightgbm")
    training = np.random.default_rng(2).normal(size=(200, 3))
    labels = np.digitize(training.sum(axis=1), [0.4, 1.2][: classes - 1])
    settings = {"objective": "multiclass", "num_class": 3} if classes > 2 else {}
    model = lightgbm.train({**settings, "verbose": -1}, lightgbm.Dataset(training, labels), 3)

    def audited(factor):
        def explain(rows):
            return factor * model.predict(rows, pred_contrib=True)

        return shapcheck.audit(model, X, explainer=explain, search=False)

    assert audited(1), audited(1)
    assert "The Shapley values are wrong." in str(audited(1.1))
