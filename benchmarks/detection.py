"""Does shapcheck catch every wrong explainer in fixtures/mutants, and accuse no right one?

Run `python -m benchmarks.detection`. It needs all four tree libraries. Each run is on
the default profile, and stops at its first failure. Two usual tests are measured beside it, on the
same explainers and seeds: a sum check, and one comparison with brute force on ordinary data. The
exit code is 0 if every verdict of shapcheck is right, apart from the known misses, and 1 otherwise.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from multiprocessing import get_context
from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble, linear_model, tree

import shapcheck
from benchmarks.harness import row
from fixtures.mutants import RIGHT, WRONG, blackbox
from shapcheck.contract.kinds import VIEWS
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import plan
from shapcheck.engine.session import Session
from shapcheck.reports.run import Run
from shapcheck.runners.targets import target_of

EXPLAINERS = WRONG | RIGHT
TESTS = ("shapcheck", "sum check", "brute force")
# docs/figures.md says why these are missed.
KNOWN_MISSES = {"model_outputs_not_copied", "pool_unless_it_enumerates"}
FEATURES, BUDGET = 5, 1024
# Usual tolerances. A sampler gets a twentieth of the largest true value.
CLOSE, LOOSE = {"rtol": 1e-4, "atol": 1e-5}, 0.05
LIBRARIES = {"sklearn": ensemble, "xgboost": xgboost, "lightgbm": lightgbm, "catboost": catboost}
REGRESSORS = {"xgboost": "XGBRegressor", "lightgbm": "LGBMRegressor"}
SMALL = {"n_estimators": 10, "max_depth": 4, "random_state": 0}
QUIET = {
    "lightgbm": {"verbose": -1},
    "catboost": {"verbose": False, "allow_writing_files": False, "thread_count": 1},
}


class Verdicts(NamedTuple):
    """Whether each of the tests failed, and what shapcheck said."""

    failed: tuple[bool, bool, bool]
    remark: str
    has_error: bool


def target(X):
    return X[:, 0] * X[:, 1] * X[:, 2] + np.sin(X[:, 3]) + (X[:, 0] > 0) * X[:, 3]


def additive_target(X):
    return X[:, 0] - 2 * X[:, 1] + np.sin(X[:, 3])


def ordinary_model(explainer, rng):
    if "callable" in explainer.classes:
        return additive_target if "interacting" in explainer.unsupported else target
    # One output is the usual case, so regressors come first.
    name = min(explainer.classes, key=lambda name: ("Regressor" not in name, "Booster" in name))
    library, _, kind = name.partition(".")
    X = rng.normal(size=(500, FEATURES))
    module = next((m for m in (tree, linear_model) if hasattr(m, kind)), LIBRARIES[library])
    estimator = getattr(module, REGRESSORS[library] if kind == "Booster" else kind)
    options = {
        key: SMALL[key] for key in SMALL if library != "sklearn" or hasattr(estimator(), key)
    }
    model = estimator(**options | QUIET.get(library, {}))
    is_classifier = "Classifier" in kind or "Logistic" in kind
    model.fit(X, target(X) > 0 if is_classifier else target(X))
    if kind == "Booster":
        return model.get_booster() if library == "xgboost" else model.booster_
    return model


def truth(model, X, background):
    if callable(model):
        return shapcheck.Attribution(*blackbox.exact(model, X, background, interactions=True))
    return shapcheck.exact(model, X, background, interactions=True)


def usual_tests(explainer, seed):
    """Whether a sum check fails, and whether a comparison of all that is returned does.

    Neither has a truth for another game or index, or for texts and images.
    """
    if explainer.classes[0] in VIEWS:
        return False, False
    if explainer.game == "conditional" or explainer.index != "shapley":
        return False, False
    rng = np.random.default_rng(seed)
    model = ordinary_model(explainer, rng)
    X = rng.normal(size=(10, min(FEATURES, explainer.max_features or FEATURES)))
    background = rng.normal(size=(explainer.max_background or 20, X.shape[1]))
    if explainer.game == "path_dependent":
        background = None
    true = truth(model, X, background)
    predictions = true.values.sum(axis=1) + true.base
    close = {"rtol": 0, "atol": LOOSE * abs(true.values).max()} if explainer.sampling else CLOSE

    def differ(actual, expected):
        is_misshapen = np.shape(actual) not in ((), expected.shape)
        return is_misshapen or not np.allclose(actual, expected, **close)

    arguments = {"model": model, "X": X, "background": background, "interactions": True}
    answer = explainer.run(**arguments, seed=seed, budget=BUDGET)
    parts = answer if isinstance(answer, tuple) else (answer, true.base)
    return (
        differ(parts[0].sum(axis=1) + parts[1], predictions),
        any(map(differ, parts, (true.values, true.base, true.interactions))),
    )


def up_to_first_failure(explainer, seed):
    """Run the default profile until an item fails."""
    settings, results = RunConfig(seed=seed, isolate=False, cases_dir=None), []
    with Session(settings) as session:
        for result in map(session.run, plan(target_of(explainer), settings)):
            results.append(result)
            if result.status == "failed":
                break
    return Run(settings.profile, seed, versions={}, notes=(), results=tuple(results))


def measure(name, seed):
    run = up_to_first_failure(EXPLAINERS[name], seed)
    failed = next(iter(run.failures), None)
    errors = [result for result in run.results if result.status == "error"]
    remarks = [f"ERROR in {error.name}: {error.reason}" for error in errors[:1]]
    if failed:
        remarks += [failed.name, failed.failure.cause, failed.failure.boundary]
    verdicts = failed is not None, *usual_tests(EXPLAINERS[name], seed)
    return Verdicts(verdicts, "; ".join(filter(None, remarks)), bool(errors))


def table(pool, names, seeds, heading):
    """Print a row for each explainer. Return its failures by test, and whether we had an error."""
    runs = {name: [pool.submit(measure, name, seed) for seed in range(seeds)] for name in names}
    print(f"\n{heading}, of {seeds} seeds\n")
    row("Explainer", *TESTS, "First failure")
    row(*["---"] * 5)
    counts, has_error = np.zeros((len(names), len(TESTS)), dtype=int), False
    for count, (name, futures) in zip(counts, runs.items(), strict=True):
        verdicts = [future.result() for future in futures]
        count += np.sum([each.failed for each in verdicts], axis=0)
        has_error |= any(each.has_error for each in verdicts)
        row(name, *count, max(verdicts, key=lambda v: (v.has_error, v.failed[0])).remark)
    return counts, has_error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, help="default: 3 if wrong, and 10 if right")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for explainers' names")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()
    wrong, right = (
        [name for name in names if any(fnmatchcase(name, pattern) for pattern in options.only)]
        for names in (WRONG, RIGHT)
    )
    if not wrong + right:
        parser.error("no explainer matches --only")
    few, many = options.seeds or 3, options.seeds or 10
    # A fork after LightGBM has trained can hang.
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        catches, wrong_errors = table(pool, wrong, few, "Wrong explainers: runs that caught it")
        alarms, right_errors = table(pool, right, many, "Right explainers: false alarms")
    caught, accused = (catches == few).sum(axis=0), (alarms > 0).sum(axis=0)
    print()
    row("", *TESTS)
    row(*["---"] * 4)
    row(f"Caught on each of {few} seeds, of {len(wrong)} wrong", *caught)
    row(f"Accused on any of {many} seeds, of {len(right)} right", *accused)
    missed = {name for name, count in zip(wrong, catches[:, 0], strict=True) if count < few}
    return int(bool(missed - KNOWN_MISSES) or accused[0] > 0 or wrong_errors or right_errors)


if __name__ == "__main__":
    sys.exit(main())
