"""The speed and memory of `shapcheck.exact`, beside the explainers that it judges.

Run `python -m benchmarks.exact_speed`, or add the names of some tables: `grid`, `others`, `hard`,
`one-row` or `scaling`. It needs the four model libraries, shap, shapiq and woodelf. Times are CPU
seconds on one thread, the best of a few runs, and they start from the fitted model. The exit code
is 1 if a peer disagrees with `exact`, or if memory is over the limit.
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from multiprocessing import get_context

import numpy as np
import pandas as pd
import xgboost
from scipy import sparse

import shapcheck
from benchmarks.harness import goal, memory, peak_memory, require, row, run_tables, table, timed
from shapcheck.trees import formats

FEATURES = 30


def rows(count, seed, features=FEATURES):
    """Numbers that float32 holds exactly, so that no peer is misled by rounding at a split."""
    drawn = np.random.default_rng(seed).normal(size=(count, features))
    return drawn.astype(np.float32).astype(np.float64)


def training_set(count, features=FEATURES, classes=0):
    X, rng = rows(count, 0, features), np.random.default_rng(0)
    target = X @ rng.normal(size=features) + (np.sin(2 * X) * np.roll(X, 1, axis=1)).sum(axis=1)
    target += rng.normal(size=count)
    return X, target.argsort().argsort() * classes // count if classes else target


@cache
def booster(trees, depth=6, features=FEATURES, count=20_000, **options):
    options |= {"max_depth": depth, "eta": min(0.3, 20 / trees), "nthread": 1}
    return xgboost.train(options, xgboost.DMatrix(*training_set(count, features)), trees)


@cache
def forest(trees, features=FEATURES, classes=0):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if classes else RandomForestRegressor
    return kind(trees, random_state=0).fit(*training_set(10_000, features, classes))


@cache
def catboost_model(**options):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(thread_count=1, silent=True, allow_writing_files=False, **options)
    return model.fit(*training_set(3000))


def sparse_rows(count, seed, features):
    """One cell in a hundred is filled."""
    rng = np.random.default_rng(seed)
    return sparse.random(count, features, 0.01, "csr", np.float32, rng)


def sparse_booster(trees, features):
    X = sparse_rows(3000, 0, features)
    target = X @ np.random.default_rng(0).normal(size=features)
    return xgboost.train({"max_bin": 16, "nthread": 1}, xgboost.DMatrix(X, target), trees)


def text_rows(count, seed, features):
    """The last four columns hold text, with 3 to 50 labels."""
    X = pd.DataFrame(rows(count, seed, features)).add_prefix("x")
    for column, labels in zip(X.columns[-4:], (3, 8, 20, 50), strict=True):
        X[column] = [f"label {code}" for code in (X[column] * labels // 4 % labels).astype(int)]
    return X


def catboost_with_text(trees, features):
    from catboost import CatBoostRegressor

    X, (_, target) = text_rows(2000, 0, features), training_set(2000, features)
    model = CatBoostRegressor(trees, thread_count=1, silent=True, allow_writing_files=False)
    return model.fit(X, target, cat_features=list(X.columns[-4:]))


@cache
def lightgbm_model(leaves):
    import lightgbm

    options = {"num_leaves": leaves, "verbose": -1, "num_threads": 1}
    return lightgbm.train(options, lightgbm.Dataset(*training_set(20_000)), 100)


def by_xgboost(model, X, background, interactions):
    if interactions:
        return model.predict(xgboost.DMatrix(X), pred_interactions=True)[:, :-1, :-1]
    return model.predict(xgboost.DMatrix(X), pred_contribs=True)[:, :-1]


def by_lightgbm(model, X, background, interactions):
    return model.predict(X, pred_contrib=True)[:, :-1]


def by_catboost(model, X, background, interactions):
    from catboost import Pool

    pool = Pool(X, cat_features=model.get_cat_feature_indices())
    return model.get_feature_importance(pool, type="ShapValues", thread_count=1)[:, :-1]


def by_shap(model, X, background, interactions):
    import shap

    if background is not None:
        background = shap.maskers.Independent(background, max_samples=len(background))
    return shap.TreeExplainer(model, background).shap_values(X, check_additivity=False)


def by_shapiq(model, X, background, interactions):
    """Of a classifier, it explains only the class 1."""
    import shapiq

    explained = shapiq.TreeExplainer(model, index="SV", max_order=1).explain_X(X)
    return np.array([[each[j,] for j in range(X.shape[1])] for each in explained])


def by_woodelf(model, X, background, interactions):
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model, None if background is None else pd.DataFrame(background))
    return explainer.shap_values(pd.DataFrame(X), verbose=False)


@dataclass(frozen=True)
class Race:
    """`peers` can be the fastest at this work. `fit` gives the model, and `draw` gives rows."""

    name: str
    fit: object
    sizes: tuple
    peers: tuple
    goal: float = 2
    background: int = 0
    interactions: bool = False
    features: int = FEATURES
    draw: object = rows

    def run(self, count):
        """Time `exact` and its peers on `count` rows, and print a row of the table."""
        model, X = self.fit(), self.draw(count, 1, self.features)
        background = self.draw(self.background, 2, self.features) if self.background else None
        exact = partial(shapcheck.exact, model, X, background, interactions=self.interactions)
        ours, truth = timed(exact)
        expected = truth.interactions if self.interactions else truth.values
        results = {
            peer: timed(peer, model, X, background, self.interactions) for peer in self.peers
        }
        peer = min(results, key=lambda peer: results[peer][0])
        theirs, found = results[peer]
        same_outputs = expected if found.ndim == expected.ndim else expected[..., 1]
        gap = np.abs(found - same_outputs).max() / np.abs(expected).max()
        name, peer_name = f"{self.name}, {count:,} rows", peer.__name__.removeprefix("by_")
        require(gap < 1e-4, f"{name}: {peer_name} differs from exact by {gap:.0e}.")
        times = f"{ours:.2f} s", peer_name, f"{theirs:.2f} s", f"{theirs / ours:.1f} ×"
        wanted = goal(f"{self.goal} ×", theirs / ours >= self.goal)
        peak = memory(name, peak_memory(exact) - expected.nbytes)
        row(self.name, f"{count:,}", *times, wanted, peak, f"{gap:.0e}")


GRID = [
    Race("Default CatBoost", catboost_model, (500, 8000), (by_catboost,)),
    Race("XGBoost, depth 12", partial(booster, 20, 12), (100, 500, 1000), (by_xgboost, by_shapiq)),
    Race(
        "The same, interactions",
        partial(booster, 20, 12),
        (50, 500),
        (by_xgboost,),
        interactions=True,
    ),
    Race("Fully grown forest", partial(forest, 10), (50, 500), (by_shapiq,)),
    Race(
        "The same, 100 background rows", partial(forest, 10), (50, 500), (by_shap,), background=100
    ),
    Race("XGBoost, depth 6", partial(booster, 200), (2000, 8000), (by_xgboost,), goal=4),
    Race(
        "The same, 1,000 background rows",
        partial(booster, 200),
        (2000,),
        (by_woodelf,),
        background=1000,
    ),
]
# Other shapes, which show whether the kernel's choices hold beyond the grid.
OTHERS = [
    Race(
        "XGBoost, depth 5, 40 features",
        partial(booster, 300, 5, 40),
        (2000,),
        (by_xgboost,),
        goal=4,
        features=40,
    ),
    Race("XGBoost, depth 8", partial(booster, 50, 8), (2000,), (by_xgboost,)),
    Race(
        "XGBoost, depth 11, 25 features",
        partial(booster, 20, 11, 25),
        (700,),
        (by_xgboost,),
        features=25,
    ),
    Race(
        "XGBoost, depth 6, interactions",
        partial(booster, 200),
        (1000,),
        (by_xgboost,),
        interactions=True,
    ),
    Race("LightGBM, 127 leaves", partial(lightgbm_model, 127), (1000,), (by_lightgbm, by_shapiq)),
    Race(
        "CatBoost, depth 8",
        partial(catboost_model, depth=8, iterations=200),
        (4000,),
        (by_catboost,),
    ),
    Race("Forest, 2 classes", partial(forest, 20, classes=2), (300,), (by_shapiq,)),
    Race("Forest, 10 classes", partial(forest, 5, classes=10), (300,), (by_shapiq,)),
]
# Shapes on which reading, the checks or the width take much of the time.
HARD = [
    Race(
        "XGBoost, 2,000 trees",
        partial(booster, 2000, count=2000, max_bin=32),
        (100,),
        (by_xgboost,),
        goal=1,
    ),
    Race(
        "XGBoost, 1,000 trees of depth 3",
        partial(booster, 1000, 3, count=2000, max_bin=32),
        (100,),
        (by_xgboost,),
        goal=1,
    ),
    Race(
        "XGBoost, 5,000 sparse columns",
        partial(sparse_booster, 100, 5000),
        (1000,),
        (by_xgboost,),
        features=5000,
        draw=sparse_rows,
    ),
    Race(
        "XGBoost, 2,000 sparse columns, 300 trees",
        partial(sparse_booster, 300, 2000),
        (2000,),
        (by_xgboost,),
        features=2000,
        draw=sparse_rows,
    ),
    Race(
        "CatBoost, 4 text columns of 16",
        cache(partial(catboost_with_text, 300, 16)),
        (500, 4000),
        (by_catboost,),
        features=16,
        draw=text_rows,
    ),
    Race(
        "Forest, 100 features, 100 background rows",
        partial(forest, 5, 100),
        (300,),
        (by_shap,),
        background=100,
        features=100,
    ),
]


def races(listed):
    table("Work", "Rows", "exact", "Fastest peer", "Its time", "Speed-up", "Goal", "Memory", "Gap")
    for race in listed:
        for count in race.sizes:
            race.run(count)


def one_row():
    import shap

    table("Model", "exact", "The library", "Ratio", "Goal")
    explainer, X = shap.TreeExplainer(forest(10)), rows(1, seed=1)
    models = {
        "XGBoost, depth 6": (booster(200), by_xgboost),
        "XGBoost, depth 12": (booster(20, 12), by_xgboost),
        "LightGBM, 31 leaves": (lightgbm_model(31), by_lightgbm),
        "Default CatBoost": (catboost_model(), by_catboost),
        "Fully grown forest, against shap": (forest(10), lambda *_: explainer.shap_values(X)),
    }
    for name, (model, peer) in models.items():
        ours, _ = timed(shapcheck.exact, formats.read(model), X, runs=20)
        theirs, _ = timed(peer, model, X, None, False, runs=20)
        times = f"{1e3 * ours:.1f} ms", f"{1e3 * theirs:.1f} ms", f"{ours / theirs:.1f}"
        row(name, *times, goal("5", ours <= 5 * theirs))


def alone(model, count, others):
    """Return the time, and the peak bytes of this whole process less the input and the result."""
    X, background = rows(count, seed=1), rows(others, seed=2)
    seconds, truth = timed(shapcheck.exact, model, X, background if others else None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return seconds, peak - X.nbytes - background.nbytes - truth.values.nbytes


def scaling():
    table("Game", "Ten times the", "Before", "After", "Ratio", "Goal", "Peak memory")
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
                times = f"{before:.2f} s", f"{after:.2f} s", f"{after / before:.1f}"
                wanted = goal("12", after <= 12 * before)
                row(game, part, *times, wanted, memory(f"{game}, ten times the {part}", peak))


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    libraries = (
        "numpy",
        "shap",
        "shapiq",
        "scikit-learn",
        "lightgbm",
        "catboost",
        "woodelf-explainer",
    )
    print(f"xgboost {xgboost.__version__}", *(f"{n} {version(n)}" for n in libraries), sep=", ")
    tables = {
        "grid": partial(races, GRID),
        "others": partial(races, OTHERS),
        "hard": partial(races, HARD),
        "one-row": one_row,
        "scaling": scaling,
    }
    run_tables(tables)
