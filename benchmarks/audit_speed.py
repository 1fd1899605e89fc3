"""The time of a default audit of 100 rows, as a ratio to shap's time on those rows.

Run `python benchmarks/audit_speed.py [TREES]`. It needs shap, scikit-learn and XGBoost. Times are
CPU seconds on one thread, without imports, so the explainer runs in this process. The exit code is
1 if an audit takes more than 4 times shap's time and more than 3 seconds.
"""

import os

# These are read when the libraries load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import sys
import time

import numpy as np
import shap
import xgboost
from sklearn.ensemble import RandomForestRegressor

from shapcheck import audit

RATIO, SECONDS, ROWS = 4, 3, 100


def timed(work, *arguments, **options):
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def by_shap(model, X, background):
    return shap.TreeExplainer(model, background).shap_values(X, check_additivity=False)


def main(trees=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 25))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2:8]).sum(axis=1) + rng.normal(size=len(X))
    forest = RandomForestRegressor(trees, max_features=0.3, random_state=0).fit(X, y)
    booster = xgboost.XGBRegressor(n_jobs=1).fit(X, y)
    narrow, missed = X.astype(np.float32), False
    works = {
        "Full forest, path-dependent": (forest, X[:ROWS], None),
        "Full forest, 100 background rows, float32": (forest, narrow[:ROWS], narrow[-100:]),
        "Full forest, 100 background rows, float64": (forest, X[:ROWS], X[-100:]),
        "Default XGBoost, path-dependent": (booster, X[:ROWS], None),
    }
    print("| Work | Generated rows | Failing hazards | shap | Audit | Ratio |")
    print("|---|---|---|---|---|---|")
    for name, inputs in works.items():
        theirs, _ = timed(by_shap, *inputs)
        ours, report = timed(audit, *inputs, isolate=False)
        generated = sum(outcome.rows for outcome in report.generated)
        cells = generated, len(report.failures), f"{theirs:.2f} s", f"{ours:.2f} s"
        print(f"| {name} | {' | '.join(map(str, cells))} | {ours / theirs:.1f} |")
        missed |= ours > max(RATIO * theirs, SECONDS)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
