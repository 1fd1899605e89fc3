"""The time of a default audit of 100 rows, as a ratio to shap's time on those rows.

Run `python -m benchmarks.audit_speed [TREES]`. It needs shap, scikit-learn and XGBoost. Times are
CPU seconds on one thread, without imports, so the explainer runs in this process. The goal is at
most 4 times shap's time, or at most 3 seconds.
"""

import sys

import numpy as np
import shap
import xgboost
from sklearn.ensemble import RandomForestRegressor

from benchmarks.harness import finish, goal, row, table, timed
from shapcheck import audit

RATIO, SECONDS, ROWS = 4, 3, 100


def by_shap(model, X, background):
    return shap.TreeExplainer(model, background).shap_values(X, check_additivity=False)


def main(trees=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 25))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2:8]).sum(axis=1) + rng.normal(size=len(X))
    forest = RandomForestRegressor(trees, max_features=0.3, random_state=0).fit(X, y)
    booster = xgboost.XGBRegressor(n_jobs=1).fit(X, y)
    narrow = X.astype(np.float32)
    works = {
        "Full forest, path-dependent": (forest, X[:ROWS], None),
        "Full forest, 100 background rows, float32": (forest, narrow[:ROWS], narrow[-100:]),
        "Full forest, 100 background rows, float64": (forest, X[:ROWS], X[-100:]),
        "Default XGBoost, path-dependent": (booster, X[:ROWS], None),
    }
    table("Work", "Generated rows", "Failing hazards", "shap", "Audit", "Ratio", "Goal")
    for name, inputs in works.items():
        theirs, _ = timed(by_shap, *inputs, runs=1)
        ours, report = timed(audit, *inputs, isolate=False, runs=1)
        generated = sum(outcome.rows for outcome in report.generated)
        times = f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.1f}"
        wanted = goal(f"{RATIO} × or {SECONDS} s", ours <= max(RATIO * theirs, SECONDS))
        row(name, generated, len(report.failures), *times, wanted)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    finish()
