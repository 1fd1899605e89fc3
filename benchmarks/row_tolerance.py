"""Is each row judged by its own size, whatever the shape of the target?

Run `python -m benchmarks.row_tolerance`. For each target, library and game, a right explainer's
values must not fail, and a 1% error in any one row must not pass. The exit code is 1 otherwise.
"""

import sys
from collections import Counter
from itertools import product

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

import shapcheck
from benchmarks.harness import finish, require, row, table
from shapcheck import adapters
from shapcheck.trees import formats

ROWS, BACKGROUND = 40, 30
TARGETS = {
    "plain": lambda signal: signal,
    "heavy tail": lambda signal: np.exp(2.5 * signal),
    "mostly zero": lambda signal: np.where(signal > 2, 1e3 * np.exp(signal), 0),
    "one outlier": lambda signal: np.r_[signal[:-1], 1e9],
    "offset of 1e3": lambda signal: signal + 1e3,
    "offset of 1e6": lambda signal: signal + 1e6,
    "tiny": lambda signal: 1e-3 * signal,
}
# The model, and a right explainer of it for each game.
LIBRARIES = {
    "sklearn": (lambda: RandomForestRegressor(10, random_state=0), "shap.tree"),
    "xgboost": (lambda: XGBRegressor(n_estimators=100, max_depth=5), "xgboost"),
    "lightgbm": (lambda: LGBMRegressor(n_estimators=60, verbose=-1), "lightgbm"),
    "catboost": (lambda: CatBoostRegressor(60, verbose=0, allow_writing_files=False), "catboost"),
}


def measure(library, target, game):
    """The verdict on the right values, and those on each row with an error."""
    random = np.random.default_rng(0)
    # Multiples of 1/64 and their midpoints are exact in float32, so no library misroutes a row.
    X = (64 * random.normal(size=(1000, 6))).round() / 64
    make, name = LIBRARIES[library]
    model = make().fit(X, TARGETS[target](X[:, 0] + X[:, 1] * X[:, 2]))
    rows, background = X[:ROWS], None
    if game == "interventional":
        background = X[ROWS : ROWS + BACKGROUND]
        name = "catboost.interventional" if library == "catboost" else "shap.tree_interventional"
    offered = {"model": model, "X": rows, "background": background, "interactions": False}
    values, base, *_ = adapters.get(name).run(**offered)
    read = formats.read(model)
    right = shapcheck.audit(read, rows, background, values=values, base=base)

    # The error keeps the sum, so that only the values can show it.
    true, verdicts = right.exact.values, Counter()
    wrong = true + 0.01 * np.abs(true).max(axis=1, keepdims=True) * [1, -1, 0, 0, 0, 0]
    failed = shapcheck.audit(read, rows, background, values=wrong).own.wrong_rows
    for at in np.flatnonzero(true.any(axis=1)):
        if at in failed:
            verdicts["failed"] += 1
        else:
            one = np.where(np.arange(ROWS)[:, None] == at, wrong, true)
            verdicts[shapcheck.audit(read, rows, background, values=one).own.status] += 1
    return right.own.status, verdicts


def main():
    of_right_values = "Right: passed", "no verdict", "FAILED"
    table("Target", *of_right_values, "1% off: failed", "no verdict", "PASSED")
    for target in TARGETS:
        right, wrong = Counter(), Counter()
        for library, game in product(LIBRARIES, ("path-dependent", "interventional")):
            status, verdicts = measure(library, target, game)
            right[status] += 1
            wrong += verdicts
            if status != "passed":
                print(f"{target}, {library}, {game}: right values are {status}", file=sys.stderr)
        cells = [right[each] for each in ("passed", "unjudged", "failed")]
        cells += [wrong[each] for each in ("failed", "unjudged", "passed")]
        row(target, *cells)
        require(not right["failed"], f"{target}: right values failed.")
        require(not wrong["passed"], f"{target}: a wrong row passed.")


if __name__ == "__main__":
    main()
    finish()
