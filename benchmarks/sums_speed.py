"""The speed of `shapcheck.exact` on sums of models, and of an audit of a fold average.

Run `python -m benchmarks.sums_speed`, or add `sums` or `folds`. It needs LightGBM, XGBoost and
scikit-learn. Times are as in `exact_speed.py`. The exit code is 1 for wrong values, a wrong
verdict, or memory over the limit.
"""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import datasets, ensemble
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import shapcheck
from benchmarks.exact_speed import rows, training_set
from benchmarks.harness import goal, memory, peak_memory, require, row, run_tables, table, timed

ROWS, BACKGROUND = 1000, 100
QUIET = {"verbose": -1, "n_jobs": 1}


def framed(X):
    return pd.DataFrame(X).add_prefix("x")


def fitted_sums(width):
    """Yield each sum's name, the sum, and its parts, each with the columns that it gets."""
    training, target = training_set(2000, width)
    training = framed(training)
    folds = [
        lightgbm.LGBMRegressor(**QUIET).fit(training.iloc[part], target[part])
        for part, _ in KFold().split(training)
    ]
    yield "A list of five LightGBM folds", folds, [(each, None) for each in folds]
    members = [
        ("xgboost", xgboost.XGBRegressor(n_estimators=50, max_bin=32, n_jobs=1)),
        ("lightgbm", folds[0]),
        ("ridge", make_pipeline(StandardScaler(), Ridge())),
    ]
    stack = ensemble.StackingRegressor(members, cv=2, passthrough=True).fit(training, target)
    yield "A stack of two boosters and a pipeline", stack, [(m, None) for m in stack.estimators_]
    tree = DecisionTreeRegressor(max_depth=8)
    bag = ensemble.BaggingRegressor(tree, 20, max_features=0.5, random_state=0)
    bag.fit(training, target)
    yield "A bag of 20 trees", bag, [*zip(bag.estimators_, bag.estimators_features_, strict=True)]


def one_by_one(parts, *tables):
    for part, columns in parts:
        shapcheck.exact(part, *(t if columns is None else t.to_numpy()[:, columns] for t in tables))


def sums():
    table("Sum", "Columns", "exact", "Its parts, one by one", "Ratio", "Goal", "Memory")
    for width in (40, 200):
        tables = framed(rows(ROWS, 1, width)), framed(rows(BACKGROUND, 2, width))
        for name, model, parts in fitted_sums(width):
            ours, alone = (
                timed(shapcheck.exact, model, *tables)[0],
                timed(one_by_one, parts, *tables)[0],
            )
            peak = memory(f"{name}, {width} columns", peak_memory(shapcheck.exact, model, *tables))
            times = f"{ours:.2f} s", f"{alone:.2f} s", f"{ours / alone:.2f}"
            row(name, width, *times, goal("1.2", ours <= 1.2 * alone), peak)


RATIOS = {
    f"{name} ratio": [f"worst {name}", f"mean {name}"]
    for name in ("radius", "texture", "perimeter", "area", "smoothness")
}


def with_ratios(data):
    return data.assign(**{name: data[a] / data[b] for name, (a, b) in RATIOS.items()})


def folds():
    """Audit the right values of five folds with five ratios, on the breast cancer data."""
    data, label = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    models = [
        make_pipeline(FunctionTransformer(with_ratios), lightgbm.LGBMClassifier(**QUIET)).fit(
            data.iloc[part], label.iloc[part]
        )
        for part, _ in KFold(shuffle=True, random_state=0).split(data)
    ]
    X = data.sample(ROWS, replace=True, random_state=0, ignore_index=True)
    background = data.sample(BACKGROUND, random_state=1)
    values = shapcheck.exact(models, X, background, sources=RATIOS).values
    seconds, report = timed(
        shapcheck.audit, models, X, background, values=values, sources=RATIOS, runs=1
    )
    # With all but 10 columns in one group, the pipelines' own margins can be enumerated.
    free = [column for pair in RATIOS.values() for column in pair]
    groups = {"rest": [column for column in data if column not in free]}

    def margin(rows):
        return np.mean([each.predict(rows, raw_score=True) for each in models], axis=0)

    closed = shapcheck.exact(models, X[:2], background[:5], sources=RATIOS, groups=groups)
    gap = np.abs(
        closed.values - shapcheck.exact(margin, X[:2], background[:5], groups=groups).values
    )
    table("Audit of five folds", "Time", "Goal", "Gap from an enumeration of 11 players")
    wanted = goal("60 s", seconds < 60)
    row(str(report).splitlines()[0], f"{seconds:.1f} s", wanted, f"{gap.max():.0e}")
    require(report.passed and report.exact is not None, "Right values did not pass an exact audit.")
    require(gap.max() < 1e-9, f"The folds' values differ from an enumeration by {gap.max():.0e}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_tables({"sums": sums, "folds": folds})
