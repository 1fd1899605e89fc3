"""The speed of `shapcheck.exact` on pipelines, links, kernel machines and functions, beside shap.

Run `python -m benchmarks.models_speed`, or add `pipeline`, `functions`, `derived` or `products`. It
needs XGBoost, scikit-learn and shap. Times are as in `exact_speed.py`. The exit code is 1 if the
values of `exact` are wrong, or if memory is over the limit.
"""

import warnings

import numpy as np
import pandas as pd
import shap
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVR

import shapcheck
from benchmarks.exact_speed import by_shap, rows, training_set
from benchmarks.harness import goal, memory, peak_memory, require, row, run_tables, table, timed

BACKGROUND = 100
# shap's time is linear in the rows, so it explains only one in this many.
SHARE = 10


def with_labels(X):
    """The first 6 of 20 columns become text, with 8 labels each."""
    frame = pd.DataFrame(X).add_prefix("x")
    codes = np.digitize(X[:, :6], np.linspace(-1.2, 1.2, 7))
    return frame.assign(**{f"x{j}": np.array(list("hbfdagce"))[codes[:, j]] for j in range(6)})


def pipeline():
    training, target = training_set(20_000, 20)
    one_hot = OneHotEncoder(sparse_output=False), [f"x{j}" for j in range(6)]
    encoder = make_column_transformer(one_hot, remainder="passthrough")
    booster = xgboost.XGBRegressor(n_estimators=200, max_depth=6, learning_rate=0.1, n_jobs=1)
    model = make_pipeline(encoder, booster).fit(with_labels(training), target)
    X, background = with_labels(rows(2000, 1, 20)), with_labels(rows(BACKGROUND, 2, 20))
    encoded, others = encoder.transform(X), encoder.transform(background)
    ours, _ = timed(shapcheck.exact, model, X, background, runs=5)
    bare, _ = timed(shapcheck.exact, booster, encoded, others, runs=5)
    theirs = SHARE * timed(by_shap, booster, encoded[::SHARE], others, False, runs=1)[0]
    table("exact", "On the bare booster", "Ratio", "Goal", "shap", "Speed-up", "Goal")
    row(f"{ours:.2f} s", *beside_bare(ours, bare, 1.5), *beside_shap(ours, theirs, 10))


def beside_bare(ours, bare, most):
    """Return the cells that compare a pipeline's time with that of its booster alone."""
    return f"{bare:.2f} s", f"{ours / bare:.1f}", goal(str(most), ours <= most * bare)


def beside_shap(ours, theirs, least):
    """Return the cells that compare the time of `exact` with shap's."""
    return f"{theirs:.3g} s", f"{theirs / ours:.1f} ×", goal(f"{least} ×", theirs >= least * ours)


def largest_error(found, true):
    """The largest error of any row, as a share of that row's largest true value."""
    return (np.abs(found - true).max(axis=1) / np.abs(true).max(axis=1)).max()


def with_ratios(X):
    return np.column_stack([X[:, 0:10:2] / np.exp(X[:, 1:10:2]), X])


def derived_race(width, count=200):
    """The target follows the five ratios and the other columns in about equal parts."""
    random, sources = np.random.default_rng(0), {k: [2 * k, 2 * k + 1] for k in range(5)}
    training, X, background = (random.normal(size=(n, width)) for n in (5000, count, BACKGROUND))
    target = np.tanh(with_ratios(training)[:, :5]).sum(axis=1) + training[:, 10] * training[:, 11]
    target += training @ random.normal(size=width) / np.sqrt(width)
    booster = xgboost.XGBRegressor(n_estimators=200, max_depth=6, learning_rate=0.1, n_jobs=1)
    model = make_pipeline(FunctionTransformer(with_ratios), booster).fit(training, target)
    ours, truth = timed(shapcheck.exact, model, X, background, sources=sources, runs=1)
    bare, _ = timed(shapcheck.exact, booster, with_ratios(X), with_ratios(background), runs=2)
    explainer = shap.Explainer(model.predict, background, seed=0)
    explainer(X[:1], silent=True)  # It compiles first.
    theirs, found = timed(explainer, X[:4], silent=True, runs=1)
    theirs, error = theirs * count / 4, largest_error(found.values, truth.values[:4])
    peak = peak_memory(shapcheck.exact, model, X[:64], background, sources=sources)
    times = f"{ours:.1f} s", *beside_bare(ours, bare, 3), *beside_shap(ours, theirs, 10)
    row(width, *times, f"{error:.0%}", memory(f"Ratios in {width} columns", peak))


def derived():
    beside = "Bare", "Ratio", "Goal", "shap", "Speed-up", "Goal"
    table("Columns", "exact", *beside, "Its error", "Memory")
    for width in (40, 200):
        derived_race(width)


def product_race(name, width, least):
    random = np.random.default_rng(0)
    training, X, background = (random.normal(size=(n, width)) for n in (3000, 6, BACKGROUND))
    score = 2 * training @ random.normal(size=width) / np.sqrt(width)
    if name == "Logistic probability":
        model = LogisticRegression().fit(training, score > random.logistic(size=len(score)))
        options, function = {"model_output": "probability"}, lambda Z: model.predict_proba(Z)[:, 1]
    else:
        model = SVR() if name == "SVR" else KernelRidge(kernel="rbf")
        options, function = {}, model.fit(training[:300], score[:300]).predict
    ours, truth = timed(shapcheck.exact, model, X, background, **options, runs=2)
    explainer = shap.KernelExplainer(function, background)
    np.random.seed(0)
    theirs, found = timed(explainer.shap_values, X[:1], silent=True, runs=1 if not options else 3)
    ours, peak = ours / len(X), peak_memory(shapcheck.exact, model, X[:2], background, **options)
    # Our own error is measured by how far the values are from adding up.
    gaps = np.abs(truth.base + truth.values.sum(axis=1) - function(X))
    gap, title = (gaps / abs(truth.values).max(axis=1)).max(), f"{name}, {width} columns"
    require(gap < 1e-9, f"{title}: the values of exact miss the prediction by {gap:.0e}.")
    times = f"{ours:.3f} s", *beside_shap(ours, theirs, least)
    errors = f"{gap:.0e}", f"{largest_error(found, truth.values[:1]):.0%}"
    row(name, width, *times, *errors, memory(title, peak))


def products():
    table("Model", "Columns", "exact", "shap", "Speed-up", "Goal", "Our gap", "Its error", "Memory")
    for name, least in {"Logistic probability": 2, "SVR": 10, "KernelRidge": 10}.items():
        for width in (40, 200):
            product_race(name, width, least)


def formula(X):
    return np.tanh(X[:, 0] * X[:, 1]) + X @ np.arange(12.0) * X[:, 2]


def race(name, function):
    X, background = rows(100, 1, 12), rows(BACKGROUND, 2, 12)
    overheads = []

    def run():
        inside = []

        def clocked(Z):
            seconds, outputs = timed(function, Z, runs=1)
            inside.append(seconds)
            return outputs

        seconds, truth = timed(shapcheck.exact, clocked, X, background, runs=1)
        overheads.append(seconds / sum(inside))
        return truth

    ours, truth = timed(run)
    explainer = shap.ExactExplainer(function, shap.maskers.Independent(background, BACKGROUND))
    explainer(X[:1], silent=True)  # It compiles first.
    theirs, found = timed(explainer, X[::SHARE], silent=True)
    gap = np.abs(found.values - truth.values[::SHARE]).max() / np.abs(truth.values).max()
    require(gap < 1e-4, f"{name}: shap differs from exact by {gap:.0e}.")
    peak = peak_memory(shapcheck.exact, function, X[::SHARE], background)
    speed_up, overhead = SHARE * theirs / ours, min(overheads)
    times = f"{ours:.1f} s", f"{overhead:.2f}", f"{SHARE * theirs:.1f} s", f"{speed_up:.1f} ×"
    wanted = goal("2 × or a ratio of 1.2", speed_up >= 2 or overhead <= 1.2)
    row(name, *times, wanted, memory(name, peak), f"{gap:.0e}")


def functions():
    network = MLPRegressor(hidden_layer_sizes=(64,), max_iter=20, random_state=0)
    network.fit(*training_set(2000, 12))
    table("Function", "exact", "÷ the function", "shap", "Speed-up", "Goal", "Memory", "Gap")
    race("A NumPy formula", formula)
    race("An MLP with 64 units", network.predict)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = {
        "pipeline": pipeline,
        "functions": functions,
        "derived": derived,
        "products": products,
    }
    run_tables(tables)
