"""Audits of stored values, their tolerance, and the report."""

import numpy as np
import pytest

import shapcheck
from fixtures.fitted import fitted
from shapcheck.cli.files.values import as_frame
from shapcheck.trees.shapley import resources


def learner(library, is_classifier=False, trees=10):
    module = pytest.importorskip("sklearn.ensemble" if library in ("forest", "hist") else library)
    pytest.importorskip("sklearn")
    prefix, options = {
        "forest": ("RandomForest", {"n_estimators": trees, "random_state": 0}),
        "hist": ("HistGradientBoosting", {"max_iter": trees}),
        "xgboost": ("XGB", {"n_estimators": trees, "max_depth": 3}),
        "lightgbm": ("LGBM", {"n_estimators": trees, "num_leaves": 8, "verbose": -1}),
        "catboost": (
            "CatBoost",
            {"iterations": trees, "depth": 3, "verbose": 0, "allow_writing_files": False},
        ),
    }[library]
    return getattr(module, prefix + ("Classifier" if is_classifier else "Regressor"))(**options)


@pytest.mark.parametrize("data", ["diabetes", "breast_cancer", "digits"])
@pytest.mark.parametrize("library", ["forest", "xgboost", "lightgbm", "catboost"])
def test_real_data(library, data):
    pytest.importorskip("pandas")
    datasets = pytest.importorskip("sklearn.datasets")
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True, as_frame=True)
    model = learner(library, data != "diabetes", trees=2).fit(X[:200], y[:200])
    truth = shapcheck.exact(model, X[:20], X[20:30])
    values, base = truth.values.astype(np.float32), truth.base.astype(np.float32)
    assert shapcheck.audit(model, X[:20], X[20:30], values=values, base=base)
    values[7] *= 1.05
    assert shapcheck.audit(model, X[:20], X[20:30], values=values).own.wrong_rows == (7,)


@pytest.mark.parametrize(
    ("library", "trees", "intercept"),
    [("xgboost", 1000, 0), ("xgboost", 30, 1e4), ("lightgbm", 30, 1e4), ("forest", 5, 1e4)],
)
def test_a_large_model_or_intercept_hides_no_error_and_raises_no_alarm(library, trees, intercept):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=300) + intercept
    model = learner(library, trees=trees).fit(X, y)
    values = shapcheck.exact(model, X[:10]).values
    # What float32 makes of a sum of many terms of the size of the output.
    blurred = (values + np.float32(intercept)).astype(np.float32) - np.float32(intercept)
    assert not shapcheck.audit(model, X[:10], values=blurred).failures
    assert shapcheck.audit(model, X[:10], values=blurred, tolerance=0.01)
    if intercept:
        # Rounding could explain a few percent here, and that is no pass.
        assert not shapcheck.audit(model, X[:10], values=1.02 * values)
        return
    values[3, :2] += np.array([0.03, -0.03]) * np.abs(values).max()
    assert shapcheck.audit(model, X[:10], values=values).own.wrong_rows == (3,)


def test_a_large_error_that_float32_can_explain_gets_no_verdict():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = learner("hist").fit(X, X[:, 0] + 1e7)
    values = shapcheck.exact(model, X).values
    assert shapcheck.audit(model, X, values=values.astype(np.float32))
    assert shapcheck.audit(model, X, values=values * 1.2).own.status == "unjudged"
    assert shapcheck.audit(model, X, values=values * 1.2, precision="float64").failures


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: values.astype(np.float32).round(2), "rounded:2"),
        (np.negative, "sign-flipped"),
        (lambda values: values[:, ::-1], "features-reversed"),
    ],
)
def test_the_cause_is_named(change, cause):
    model, X = fitted("hist")
    report = shapcheck.audit(model, X, values=change(shapcheck.exact(model, X).values))
    assert report.own.cause_key == cause


def test_changes_of_rank_and_sign_are_counted():
    model, X = fitted("hist")
    values = shapcheck.exact(model, X).values
    tops = np.abs(values).argmax(axis=1)
    values[0, tops[0]] *= -1
    values[1, tops[1]] *= 1e-3
    values[2, tops[2]] *= 2
    values[3, 0] = np.nan
    found = shapcheck.audit(model, X[:3], values=values[:3]).own
    assert (found.wrong_rows, found.reranked, found.flipped) == ((0, 1, 2), 1, 1)
    report = shapcheck.audit(model, X, values=values)
    assert report.own.failure.excerpt.position == 3
    assert "nan" in str(report)


def test_every_form_of_values_is_matched_by_name():
    pytest.importorskip("shap")
    model, X = fitted("lightgbm frame")
    truth, turned = shapcheck.exact(model, X), X.iloc[:, [2, 0, 3, 1]]
    for values in (truth, truth.to_shap(), as_frame(truth), truth.values[:, [2, 0, 3, 1]]):
        report = shapcheck.audit(model, turned, values=values)
        assert report, report
        np.testing.assert_allclose(report.exact.values, truth.values[:, [2, 0, 3, 1]], atol=1e-12)
    assert not shapcheck.audit(model, turned, values=truth.values)
    assert not shapcheck.audit(model, X, values=truth, base=truth.base[0] + 0.1)


def test_one_class_must_be_named():
    model, X = fitted("tree binary")
    truth = shapcheck.exact(model, X)
    positive = {"values": truth.values[..., 1], "base": truth.base[0, 1]}
    with pytest.raises(shapcheck.UsageError, match="output=1"):
        shapcheck.audit(model, X, **positive)
    assert shapcheck.audit(model, X, **positive, output=1)
    assert not shapcheck.audit(model, X, **positive, output=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda frame: {"values": frame.to_numpy()[:, [0, 1, 2, 3, 0]]}, "last column is the base"),
        (lambda frame: {"values": frame[:5]}, r"shape \(5, 4\)"),
        (lambda frame: {"values": frame.drop(columns="size")}, "lack the columns 'size'"),
        (lambda frame: {"values": frame.astype(str)}, "does not hold numbers"),
        (lambda frame: {"values": "values.csv"}, "real numbers, not a str"),
        (lambda frame: {"values": frame, "explainer": "lightgbm"}, "only one of them"),
        (lambda frame: {"base": 0.0}, "Pass values too"),
        (lambda frame: {"values": frame, "output": 1}, "no output 1"),
        (lambda frame: {"values": frame, "precision": "half"}, "Unknown precision"),
    ],
)
def test_bad_input_is_named(options, message):
    model, X = fitted("lightgbm frame")
    with pytest.raises(shapcheck.UsageError, match=message):
        shapcheck.audit(model, X, **options(as_frame(shapcheck.exact(model, X))))


def test_a_request_that_cannot_fit_is_refused(monkeypatch):
    model, X = fitted("hist")
    monkeypatch.setattr(resources, "memory_limit", lambda: 1000)
    with pytest.raises(shapcheck.UsageError, match="there is room for"):
        shapcheck.audit(model, X, values=X)


def test_the_report_has_the_rules_keeps_text_as_text_and_loads_again(tmp_path):
    pandas, trees = pytest.importorskip("pandas"), pytest.importorskip("sklearn.tree")
    X = pandas.DataFrame(np.random.default_rng(0).random((400, 3)), columns=["<b>", "dose", "z"])
    model = trees.DecisionTreeRegressor().fit(X, (X["<b>"] > 0.5) & (X["dose"] < 0.4))
    report = shapcheck.audit(model, X, X, values=np.ones(X.shape), structure=True)
    assert isinstance(report, shapcheck.Report)
    assert (report.audit.rules[0].relation, report.audit.rules[0].directions) == ("and", (">", "<"))
    assert str(report.audit.rules[0]) in str(report)
    for page in (report.to_html(), report._repr_html_()):
        assert "&lt;b&gt; &gt; 0." in page
        assert "<b>" not in page
    report.save(tmp_path / "audit.json")
    assert str(shapcheck.Report.load(tmp_path / "audit.json")) == str(report)
