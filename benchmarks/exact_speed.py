"""The speed and memory of `shapcheck.exact`, beside the explainers that it judges.

Run `python benchmarks/exact_speed.py`, or add `peers` or `scaling` for one table. It needs shap,
XGBoost, scikit-learn and woodelf. Times are CPU seconds on one thread, the best of a few runs, and
they start from the fitted model. The exit code is 1 if a goal is missed.
"""

import os

# These are read when the libraries load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context

import numpy as np
import pandas as pd
import xgboost

import shapcheck

FEATURES = 30
# shap's interventional cost is the same for each row, so a few rows are timed and scaled up.
SHAP_ROWS = 100


def rows(count, seed):
    """Numbers that float32 holds exactly, so that no peer is misled by rounding at a split."""
    drawn = np.random.default_rng(seed).normal(size=(count, FEATURES))
    return drawn.astype(np.float32).astype(np.float64)


def training_set(count):
    X, rng = rows(count, seed=0), np.random.default_rng(0)
    target = X @ rng.normal(size=FEATURES) + (np.sin(2 * X) * np.roll(X, 1, axis=1)).sum(axis=1)
    return X, target + rng.normal(size=count)


def booster(trees):
    options = {"max_depth": 6, "eta": 20 / trees, "nthread": 1}
    return xgboost.train(options, xgboost.DMatrix(*training_set(20_000)), trees)


def forest():
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(100, random_state=0).fit(*training_set(10_000))


def timed(work, *arguments, **options):
    """The best time of three runs, or of those that start within 8 seconds, and the result."""
    times = []
    while len(times) < 3 and sum(times) < 8:
        result = None
        start = time.process_time()
        result = work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times), result


def by_xgboost(model, X, background, interactions):
    if interactions:
        return model.predict(xgboost.DMatrix(X), pred_interactions=True)[:, :-1, :-1]
    return model.predict(xgboost.DMatrix(X), pred_contribs=True)[:, :-1]


def by_shap(model, X, background, interactions):
    import shap

    if background is None:
        return shap.TreeExplainer(model).shap_values(X, check_additivity=False)
    whole = shap.maskers.Independent(background, max_samples=len(background))
    return shap.TreeExplainer(model, whole).shap_values(X[:SHAP_ROWS], check_additivity=False)


def by_woodelf(model, X, background, interactions):
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model, pd.DataFrame(background))
    return explainer.shap_values(pd.DataFrame(X), verbose=False)


def race(work, goals, model, X, background=None, interactions=False):
    """Print a line for each peer, and yield whether it agrees and the goal is met."""
    ours, truth = timed(shapcheck.exact, model, X, background, interactions=interactions)
    expected = truth.interactions if interactions else truth.values
    for peer, goal in goals.items():
        theirs, found = timed(peer, model, X, background, interactions)
        theirs *= len(X) / len(found)
        gap = np.abs(found - expected[: len(found)]).max() / np.abs(expected).max()
        name = peer.__name__.removeprefix("by_")
        name += f" (scaled from {len(found)} rows)" if len(found) < len(X) else ""
        times = f"{ours:.2f} s | {name} | {theirs:.2f} s | {theirs / ours:.1f} ×"
        print(f"| {work} | {times} | {goal} × | {gap:.0e} |", flush=True)
        yield theirs / ours >= goal and gap < 1e-4


def peers():
    print("| Work | exact | Peer | Its time | Speed-up | Goal | Largest gap |\n" + "|---" * 7 + "|")
    model, X, background = booster(200), rows(5000, seed=1), rows(1000, seed=2)
    yield from race("Path-dependent, 5,000 rows", {by_xgboost: 2, by_shap: 3}, model, X)
    work = "Interventional, 2,000 rows, 1,000 background rows"
    yield from race(work, {by_shap: 100, by_woodelf: 3}, model, X[:2000], background)
    work = "Path-dependent interactions, 1,000 rows"
    yield from race(work, {by_xgboost: 1}, model, X[:1000], interactions=True)
    yield from race("Fully grown forest, 200 rows", {by_shap: 1}, forest(), X[:200])


def alone(model, count, others):
    """The time, and the peak gigabytes of this whole process less the input and the result."""
    X, background = rows(count, seed=1), rows(others, seed=2)
    seconds, truth = timed(shapcheck.exact, model, X, background if others else None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return seconds, (peak - X.nbytes - background.nbytes - truth.values.nbytes) / 1e9


def scaling():
    print("| Game | Ten times the | Before | After | Ratio | Peak memory |\n" + "|---" * 6 + "|")
    small, large = booster(200), booster(2000)
    games = {
        "Path-dependent": (5000, 0),
        "Interventional": (2000, 1000),
    }
    # Each run gets a new process, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for game, (count, others) in games.items():
            before, _ = pool.submit(alone, small, count, others).result()
            larger = {"rows": (small, 10 * count, others), "trees": (large, count, others)}
            if others:
                larger["background"] = (small, count, 10 * others)
            for part, request in larger.items():
                after, peak = pool.submit(alone, *request).result()
                times = f"{before:.2f} s | {after:.2f} s | {after / before:.1f}"
                print(f"| {game} | {part} | {times} | {peak:.2f} GB |", flush=True)
                yield after <= 12 * before and peak < 1


if __name__ == "__main__":
    libraries = ("numpy", "shap", "scikit-learn", "woodelf-explainer")
    print(f"xgboost {xgboost.__version__}", *(f"{n} {version(n)}" for n in libraries), sep=", ")
    tables = {"peers": peers, "scaling": scaling}
    met = [goal for name in sys.argv[1:] or tables for goal in tables[name]()]
    print(f"{sum(met)} of {len(met)} goals are met.")
    sys.exit(not all(met))
