"""Audits of explainers whose mistakes are known, and of real ones against brute force."""

import os
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import shapcheck
from fixtures.fitted import CATALOGUE, fitted
from shapcheck import adapters, games, models
from shapcheck.audits import search, user_rows
from shapcheck.runners import worker
from shapcheck.runners.host import Host
from shapcheck.scenarios import HAZARDS
from shapcheck.scenarios.probes import ProbeBuilder, columns_of
from shapcheck.tables.cells import built
from shapcheck.trees import formats
from shapcheck.trees.ensemble import LEAF

LIBRARIES = ["sklearn", "xgboost", "lightgbm", "catboost"]


def declared(function, game="interventional", **options):
    return shapcheck.explainer(game=game, models=LIBRARIES, **options)(function)


def right(model, X, background, interactions):
    return shapcheck.exact(model, X, background, interactions=interactions)


def altering(change, where="X"):
    """An explainer that is exact for other rows than those that it gets."""

    def function(model, X, background):
        rows = {"X": X, "background": background}
        return shapcheck.exact(model, **rows | {where: change(rows[where])})

    return declared(function)


def failing(report):
    return {outcome.name for outcome in report.failures}


@pytest.mark.parametrize(
    "name",
    [
        "xgboost labels",
        "xgboost codes",
        "xgboost missing zero",
        "lightgbm labels",
        "lightgbm zero",
        "lightgbm stumps",
        "hist codes",
        "forest class sets",
        "boosting",
        "catboost one-hot",
    ],
)
def test_a_right_explainer_passes_and_gets_the_users_container(name):
    model, X = fitted(name)
    before = pickle.dumps(X)

    def function(model, X, background, like=X):
        for rows in (X, background):
            assert type(rows) is type(like)
            assert not hasattr(like, "dtypes") or rows.dtypes.equals(like.dtypes)
        return shapcheck.exact(model, X, background)

    report = shapcheck.audit(model, X[:30], X[30:40], explainer=declared(function))
    assert report, report
    assert len(report.generated) >= 4 or "stumps" in name
    assert pickle.dumps(X) == before
    np.testing.assert_array_equal(report.exact.values, right(model, X[:30], X[30:40], False).values)


@pytest.mark.parametrize(
    ("name", "change", "hazard"),
    [
        ("hist", lambda x: np.where(np.isnan(x), 1.0, x), "missing values"),
        ("hist", lambda x: np.where(np.isinf(x), 0.125, x), "infinite values"),
        ("hist", lambda x: np.where(x == 0, 5.0, x), "zeros"),
        ("lightgbm codes", lambda x: np.where(x == -2, 2, x), "negative categories"),
        ("lightgbm codes", lambda x: np.where(x == 370, 2, x), "unseen categories"),
    ],
)
def test_a_hazard_is_found_by_name_and_the_background_stays(name, change, hazard):
    model, X = fitted(name)
    clean = X[np.isfinite(X).all(axis=1) & (X != 0).all(axis=1)]
    assert shapcheck.audit(model, clean[:9], clean[9:14], explainer=altering(change, "background"))
    assert shapcheck.audit(model, clean[:9], clean[9:14], explainer=altering(change), search=False)
    report = shapcheck.audit(model, clean[:9], clean[9:14], explainer=altering(change))
    assert hazard in failing(report)
    for failure in report.failures:
        errors = abs(failure.fault.mismatch.actual - failure.fault.mismatch.expected)
        assert max(errors) == failure.tallies[0].error
        assert "shapcheck.exact" in failure.remedy
    assert "on a threshold" not in failing(report)
    assert report.own.status == "passed"
    assert not report
    assert "is right on your 9 rows, but not on generated rows" in " ".join(str(report).split())


def test_a_costly_model_gets_every_hazard_in_one_call(monkeypatch):
    def function(model, X, background):
        calls.append(len(X))
        return shapcheck.exact(model, change(X), background)

    def audit():
        return shapcheck.audit(model, clean[:9], clean[9:14], explainer=declared(function))

    model, X = fitted("hist")
    clean, calls, change = X[np.isfinite(X).all(axis=1) & (X != 0).all(axis=1)], [], np.copy
    full, many = audit(), sum(calls)
    monkeypatch.setattr(search, "_WORK", 1)
    monkeypatch.setattr(user_rows, "_SPOT_WORK", 1)
    calls.clear()
    short = audit()
    assert short, short
    assert [each.name for each in short.generated] == [each.name for each in full.generated]
    assert len(calls) == 2
    assert sum(calls) < many / 4
    for column in range(X.shape[1]):
        change = partial(_misread_nan, column)
        assert failing(audit()) == {"missing values"}
    change = _raise_on_inf
    assert failing(audit()) == {"infinite values"}


def _misread_nan(column, X):
    X[np.isnan(X[:, column]), column] = 0.125
    return X


def _raise_on_inf(X):
    if np.isinf(X).any():
        raise KeyError("no room")
    return X


def test_a_rounded_threshold_is_found_and_named():
    model, X = fitted("hist")
    X = X + np.random.default_rng(0).uniform(0.001, 0.002, X.shape)
    narrow = altering(lambda x: x.astype(np.float32).astype(np.float64))
    report = shapcheck.audit(model, X[:20], X[20:25], explainer=narrow)
    assert "one float64 step from a threshold" in failing(report)
    assert not failing(report) & {"missing values", "zeros", "infinite values", "your rows"}
    assert all(len(outcome.failure.excerpt.culprits) == 1 for outcome in report.failures)
    assert "inputs-in-float32" in {result.cause_key for result in report.failures}
    assert all("Cast the rows" in outcome.remedy for outcome in report.failures)


def test_the_users_wrong_rows_are_counted_and_shrunk():
    model, X = fitted("lightgbm nan")
    explainer = altering(lambda x: np.where(np.isnan(x), 0.0, x))
    background = X[np.isfinite(X).all(axis=1)][:20]
    true, given = (f(model, X, background) for f in (shapcheck.exact, explainer))
    errors = np.abs(given.values - true.values).max(axis=1)
    found = shapcheck.audit(model, X, background, explainer=explainer).own
    assert found.wrong_rows == tuple(np.flatnonzero(errors > 1e-9)) != ()
    assert found.tallies[0].error == pytest.approx(errors.max())
    assert found.failure.excerpt.position == errors.argmax()
    assert found.failure.excerpt.background_size == 1
    assert [culprit[2:] for culprit in found.failure.excerpt.culprits] == [" = nan in the row"]
    assert found.cause_key == "nan-as-zero"


def test_a_background_limit_is_found_at_its_size():
    model, X = fitted("tree")
    report = shapcheck.audit(model, X[:15], X, explainer=altering(lambda x: x[:50], "background"))
    assert report.own.cause_key == "background-first-rows:50"
    assert 50 < report.own.failure.excerpt.background_size < 60


@pytest.mark.parametrize("name", ["xgboost", "lightgbm nan", "catboost nan right", "forest"])
def test_generated_rows_reach_each_features_splits_and_each_rule_for_nan(name):
    model, X = fitted(name)
    read = formats.read(model)
    ours = models.read(read)
    (missing,) = next(hazard.probes for hazard in HAZARDS if hazard.name == "nan")
    probes = ProbeBuilder.of(ours, X, columns_of(ours, X), [missing], rows=1, seed=0)
    rows = read.encode(built(probes.rows(missing)[0], X))
    every, reached = set(), set()
    for tree in read.ensemble.trees:
        nodes = np.flatnonzero(tree.feature != LEAF)
        # A split that lies below one on the same feature can be closed to a missing value.
        every |= {(tree.feature[0], tree.nan_left[0])} | {(j, None) for j in tree.feature[nodes]}
        for row in read.ensemble.rounded(rows):
            at = 0
            while (j := tree.feature[at]) != LEAF:
                reached |= {(j, tree.nan_left[at]), (j, None)} if np.isnan(row[j]) else set()
                left = tree.goes_left(np.array([at]), row[[j]], strict=read.ensemble.strict)
                at = tree.left[at] if left[0] else tree.right[at]
    assert every <= reached


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float32", "Int64", "Float32", "bool", "csr"])
def test_generated_rows_keep_any_dtype(dtype):
    pandas, sparse = pytest.importorskip("pandas"), pytest.importorskip("scipy.sparse")
    model, X = fitted("tree pruned")
    rows = (X.abs() * 3).round()
    rows = sparse.csr_matrix(rows) if dtype == "csr" else rows.astype(dtype)
    seen = []

    def function(model, X):
        seen.append(set(map(str, X.dtypes)) if isinstance(X, pandas.DataFrame) else {X.format})
        return shapcheck.exact(model, X)

    assert shapcheck.audit(model, rows, explainer=declared(function, "path_dependent"))
    assert len(seen) > 2
    assert set.union(*seen) == {dtype}


def test_an_exception_is_a_failure_with_its_traceback():
    def function(model, X, background):
        if np.isinf(X).any():
            raise KeyError("no room")
        return shapcheck.exact(model, X, background)

    model, X = fitted("hist")
    (failure,) = shapcheck.audit(model, X[:5], X[:5], explainer=declared(function)).failures
    assert failure.name == "infinite values"
    assert 'raise KeyError("no room")' in failure.fault.detail
    assert failure.failure.excerpt.rows == len(failure.failure.excerpt.culprits) == 1


def test_a_refusal_of_everything_is_no_pass_and_no_failure():
    def function(X):
        raise shapcheck.Unsupported("not today")

    report = shapcheck.audit(*fitted("hist"), explainer=declared(function, "path_dependent"))
    assert not report
    assert not report.failures
    assert str(report).startswith("COULD NOT JUDGE")
    assert "not today" in str(report)


@pytest.mark.parametrize("unsupported", ["nan", ()])
def test_rows_that_are_declined_are_counted_and_stop_a_pass(unsupported):
    def function(model, X):
        if np.isnan(X).any():
            raise AssertionError if unsupported else shapcheck.Unsupported("NaN")
        return shapcheck.exact(model, X)

    model, X = fitted("hist")
    explainer = declared(function, "path_dependent", unsupported=unsupported)
    report = shapcheck.audit(model, X, explainer=explainer)
    assert report.own.status == "unjudged"
    assert report.own.rows == np.isfinite(X).all(axis=1).sum() < len(X)
    assert f"{len(X) - report.own.rows} rows got no verdict" in str(report)


def test_a_single_baseline_explainer_gets_one_background_row():
    model, X = fitted("tree")
    first = altering(lambda x: x[:1], "background")
    assert shapcheck.audit(model, X[:5], X[:1], explainer=replace(first, max_background=1))


def test_a_function_with_its_background_built_in_is_held_to_that_one():
    model, rows = fitted("tree")
    closure = declared(lambda X: shapcheck.exact(model, X, rows[:7]))
    assert shapcheck.audit(model, rows, rows[:7], explainer=closure)
    assert not shapcheck.audit(model, rows, rows[7:14], explainer=closure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"game": "path_dependent"}, "has no background"),
        ({"models": ("xgboost",)}, "does not support a sklearn.DecisionTreeRegressor"),
        ({"max_features": 3}, "at most 3 features"),
        ({"max_background": 2}, "at most 2 background rows"),
        ({"unsupported": frozenset({"interacting"})}, "features interact"),
        ({"unsupported": frozenset({"nan"})}, "background's values"),
        ({"index": "owen"}, "Owen"),
    ],
)
def test_what_an_explainer_does_not_claim_is_refused(options, message):
    model, X = fitted("tree")
    with pytest.raises(shapcheck.UsageError, match=message):
        shapcheck.audit(model, X, X, explainer=replace(declared(right), **options))


def test_an_explainer_cannot_change_the_users_model_or_rows():
    def function(model, X, background):
        found = shapcheck.exact(model, X, background)
        X[:] = background[:] = model.mark = 0
        return found

    model, X = CATALOGUE["tree"].fit()
    kept = X.copy()
    report = shapcheck.audit(model, X, X[:5], explainer=declared(function))
    assert (report.own.check, report.own.wrong_rows) == ("inputs-unchanged", ())
    assert report.failures == [report.own]
    assert "The call changed X and the background." in str(report)
    assert not hasattr(model, "mark")
    np.testing.assert_array_equal(X, kept)


def test_interactions_are_checked_only_when_asked():
    def whole_pairs(model, X, background, interactions):
        found = shapcheck.exact(model, X, background, interactions=True)
        return found.values, found.base, found.interactions * (2 - np.eye(4))

    def audit(function, **options):
        return shapcheck.audit(model, X[:9], X[:4], explainer=declared(function), **options)

    model, X = fitted("tree")
    assert audit(whole_pairs)
    assert audit(right, interactions=True)
    assert audit(whole_pairs, interactions=True).own.cause_key == "whole-pairs"
    assert audit(altering(np.copy).function, interactions=True).own.status == "unjudged"


def test_a_wrong_base_does_not_hide_a_hazard():
    def function(model, X):
        found = shapcheck.exact(model, np.where(np.isinf(X), 0.125, X))
        return found.values, found.base + 1

    report = shapcheck.audit(*fitted("hist"), explainer=declared(function, "path_dependent"))
    assert failing(report) == {"your rows", "infinite values"}
    assert [tally.wrong for tally in report.own.tallies] == [0, 120, 120]


def test_chunks_and_workers_change_nothing(monkeypatch, tmp_path):
    pytest.importorskip("joblib")

    def function(model, X):
        (tmp_path / str(os.getpid())).touch()
        return shapcheck.exact(model, np.nan_to_num(X, posinf=np.inf, neginf=-np.inf))

    model, X = fitted("tree")
    explainer, steps = declared(function, "path_dependent"), []
    alone = shapcheck.audit(model, X, explainer=explainer).own
    monkeypatch.setattr(user_rows, "_WORK", 1)
    report = shapcheck.audit(
        model, X, explainer=explainer, n_jobs=2, progress=lambda *step: steps.append(step)
    )
    assert report.own.wrong_rows == alone.wrong_rows != ()
    assert report.own.tallies[0].error == pytest.approx(alone.tallies[0].error)
    assert len(list(tmp_path.iterdir())) > 1
    assert steps == sorted(steps)
    assert steps[0][0] < steps[-1][0] == steps[-1][1]


@pytest.mark.parametrize(
    "name", ["xgboost dart", "lightgbm zero", "lightgbm forest", "forest", "hist", "catboost"]
)
def test_the_verdict_on_shap_is_that_of_brute_force(name):
    pytest.importorskip("shap")
    model, X = fitted(name)
    rows, background = X[:40], X[40:44]
    table = games.interventional_table(formats.read(model).predict, rows, background)
    true = np.moveaxis(games.shapley_values(table), 1, -1)
    report = shapcheck.audit(model, rows, background, isolate=False, search=False)
    try:
        values, base, _ = adapters.get("shap.tree_interventional")(model, rows, background, False)
    except shapcheck.Unsupported:
        assert (report.own.status, report.own.rows) == ("unjudged", 0)
        return
    except Exception as error:
        name = type(error).__name__
        assert (report.own.fault.kind, report.own.fault.name) == ("raised", name)
        return
    errors = np.abs(values.reshape(true.shape) - true).max(axis=(1, 2))
    errors = np.maximum(errors, np.abs(base - table[..., 0]).max(axis=1))
    assert report.own.wrong_rows == tuple(np.flatnonzero(errors > 1e-4))


@pytest.mark.skipif(not worker.AVAILABLE, reason="workers need fork")
def test_a_built_in_explainer_runs_in_a_worker_by_default(monkeypatch):
    model, X = fitted("lightgbm labels")
    monkeypatch.setattr(Host, "call", None)
    assert shapcheck.audit(model, X, explainer="lightgbm").own.rows == len(X)


@pytest.mark.parametrize("name", ["catboost", "shap.tree"])
def test_the_mean_of_an_uncertainty_model_is_its_only_explained_output(name):
    pytest.importorskip("shap")
    rows = np.random.default_rng(0).normal(size=(60, 3))
    model = pytest.importorskip("catboost").CatBoostRegressor(
        8, depth=3, loss_function="RMSEWithUncertainty", verbose=False, allow_writing_files=False
    )
    model.fit(rows, rows[:, 0] * rows[:, 1])

    def audit(output):
        return shapcheck.audit(model, rows, explainer=name, output=output, isolate=False)

    assert audit(0).passed
    for report in map(audit, (None, 1)):
        assert str(report).startswith("COULD NOT JUDGE")
        assert "Pass output=0." in " ".join(str(report).split())
