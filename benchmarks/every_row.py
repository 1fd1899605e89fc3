"""Audits of 200 rows on models without a closed form: right values, and one row that is wrong.

Run `python -m benchmarks.every_row [seeds]`. Each model has 30 features and 100 background rows,
and every audit has the default time limit. In the wrong row, 30% of the top value has moved to
another feature, so the sum is still right. The true values do not come from sampling: a model
either reads few columns or wraps trees, which the audit is not told. The last model uses up the
time limit, so it gets one seed, which takes two minutes. The exit code is 1 if right values fail
or a wrong row passes.
"""

import logging
import sys
import warnings
from collections import Counter
from functools import partial

import lightgbm
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import shapcheck
from benchmarks.harness import finish, require, row, table, timed

RANDOM = np.random.default_rng(0)
DATA = RANDOM.normal(size=(2000, 30))
ROWS, BACKGROUND = DATA[:200], DATA[200:300]
TARGET = DATA @ np.linspace(1, 0, 30) ** 4 + DATA[:, 0] * DATA[:, 1] + DATA[:, 2:5].prod(axis=1)
# The columns that the narrow models read.
FEW = 7
SLOW = "A rate with very heavy tails"


def of_few_columns(function):
    values = shapcheck.exact(function, ROWS[:, :FEW], BACKGROUND[:, :FEW]).values
    return np.pad(values, [(0, 0), (0, ROWS.shape[1] - FEW)])


def subjects():
    """Each model's name, the model, its true values, and the options of its audit."""
    options = {"n_estimators": 30, "verbose": -1, "n_jobs": 1}
    booster = lightgbm.LGBMRegressor(**options).fit(DATA, TARGET)
    true = shapcheck.exact(booster, ROWS, BACKGROUND).values
    yield "A function around LightGBM", lambda rows: booster.predict(rows), true, {}

    # Constant columns get no splits.
    narrow = np.pad(DATA[:, :FEW], [(0, 0), (0, DATA.shape[1] - FEW)])
    classifier = lightgbm.LGBMClassifier(**options).fit(narrow, TARGET > 0)

    class Classifier:
        def predict_proba(self, rows):
            return classifier.predict_proba(rows)

    options = {"model_output": "probability"}
    true = shapcheck.exact(classifier, ROWS, BACKGROUND, **options).values
    yield "A classifier's probability", Classifier(), true, {"output": 1}

    network = MLPRegressor(hidden_layer_sizes=32, solver="lbfgs", random_state=0)
    network.fit(DATA[:, :FEW], TARGET)
    true = of_few_columns(network.predict)
    yield "A function around a network", lambda rows: network.predict(rows[:, :FEW]), true, {}

    for name, slope in (("A Poisson rate", 0.3), (SLOW, 1.0)):

        def rate(rows, slope=slope):
            return np.exp(slope * rows[:, :FEW].sum(axis=1) - 8)

        yield name, rate, of_few_columns(rate), {}


def with_one_wrong_row(true, seed):
    random, values = np.random.default_rng(seed), true.copy()
    at = random.integers(len(true))
    top = np.abs(true[at]).argmax()
    other = random.choice(np.delete(np.arange(true.shape[1]), top))
    values[at, [top, other]] += 0.3 * true[at, top] * random.choice([-1, 1]) * np.array([1, -1])
    return values


def main(seeds):
    logging.getLogger("shapcheck").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", ConvergenceWarning)
    table("Model", "Right values", "Resolution", "CPU seconds", "One wrong row")
    for name, model, true, options in subjects():
        right, wrong, resolutions, seconds = Counter(), Counter(), [], []
        audit = partial(shapcheck.audit, model, ROWS, BACKGROUND, **options)
        for seed in range(1 if name == SLOW else seeds):
            spent, report = timed(audit, values=true, seed=seed, runs=1)
            seconds.append(spent)
            resolutions.append(report.audit.reference.resolution)
            right[str(report).partition(":")[0]] += 1
            report = audit(values=with_one_wrong_row(true, seed), seed=seed)
            wrong[str(report).partition(":")[0]] += 1
        first, second = (", ".join(f"{n} {word}" for word, n in c.items()) for c in (right, wrong))
        figures = f"{max(resolutions):.0%}", f"{np.median(seconds):.0f}"
        row(name, first, *(figures if right["PASSED"] else ("", "")), second)
        require(not right["FAILED"], f"{name}: right values failed.")
        require(not wrong["PASSED"], f"{name}: a wrong row passed.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
    finish()
