"""The time and memory of exact Owen values, against the model's own time and PartitionExplainer.

Run `python -m benchmarks.owen_speed`. It needs shap and scikit-learn, and takes about a minute.
Times are CPU seconds on one thread. The model's own time is that inside its function, without the
share of the rows that only time or check it. Memory is the peak that `tracemalloc` sees in another
run. The exit code is 1 if a goal is missed.
"""

import os

# These are read when the libraries load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import sys
import time
import tracemalloc
from itertools import pairwise

import numpy as np
import shap
from scipy.cluster.hierarchy import linkage
from sklearn.ensemble import HistGradientBoostingClassifier

import shapcheck
from shapcheck.games.hierarchies import coalition_count, merges_of

GOAL = 1.2
RANDOM = np.random.default_rng(0)


def network(*widths):
    layers = [RANDOM.normal(size=each) / each[0] ** 0.5 for each in pairwise(widths)]

    def predict(rows):
        for layer in layers:
            rows = np.tanh(rows @ layer)
        return rows[:, 0]

    return predict


def cases():
    """Yield a name, a function, rows, a background, a hierarchy, and whether the goal applies."""
    rows = RANDOM.normal(size=(1000, 30)) @ RANDOM.normal(size=(30, 30))
    booster = HistGradientBoostingClassifier(random_state=0).fit(rows, rows[:, 0] * rows[:, 1] > 0)
    table = rows[:10], rows[10:110], linkage(rows.T, "ward")
    yield "a booster's probability", lambda X: booster.predict_proba(X)[:, 1], *table, True
    balanced = linkage([[int(f"{j:b}", 3)] for j in range(116)], "complete")
    tokens = np.ones((1, 116)), np.zeros((1, 116)), balanced
    yield "a network on tokens", network(116, 512, 512, 1), *tokens, True
    pixels = shap.maskers.Image(np.zeros((28, 28, 1)), (28, 28, 1)).clustering
    image = RANDOM.random((1, 784)), np.zeros((1, 784)), pixels
    yield "a network on an image", network(784, 256, 64, 1), *image, True
    yield "the sum of an image", lambda X: X.sum(axis=1), *image, False


def measure(function, X, background, hierarchy):
    inside = seen = 0.0

    def timed(rows):
        nonlocal inside, seen
        start = time.process_time()
        found = function(rows)
        inside += time.process_time() - start
        seen += len(rows)
        return found

    tracemalloc.start()
    shapcheck.exact(function, X, background, hierarchy=hierarchy)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    start = time.process_time()
    ours = shapcheck.exact(timed, X, background, hierarchy=hierarchy).values
    seconds = time.process_time() - start

    count = coalition_count(merges_of(hierarchy, X.shape[1]))
    masker = shap.maskers.Partition(background, clustering=hierarchy)
    explainer = shap.PartitionExplainer(function, masker)
    explainer(X[:1], max_evals=10, silent=True)  # numba compiles on the first call.
    start = time.process_time()
    theirs = explainer(X, max_evals=count, batch_size=500, silent=True).values
    other = time.process_time() - start
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
    own = inside * count * len(X) * len(background) / seen
    return count, seconds, seconds / own, seconds / other, peak


def main():
    print("| Model | Players | Coalitions | Seconds | To the model | To shap | MB |")
    print("|---|---|---|---|---|---|---|")
    all_met = True
    for name, function, X, background, hierarchy, has_goal in cases():
        count, seconds, own, other, peak = measure(function, X, background, hierarchy)
        all_met &= own <= GOAL or not has_goal
        figures = f"{count:,} | {seconds:.2f} | {own:.2f} | {other:.2f} | {peak:.0f}"
        print(f"| {name} | {X.shape[1]} | {figures} |", flush=True)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
