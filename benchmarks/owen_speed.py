"""The time and memory of exact Owen values, against the model's own time and PartitionExplainer.

Run `python -m benchmarks.owen_speed`. It needs shap and scikit-learn, and takes about a minute.
Times are CPU seconds on one thread. The model's own time is that inside its function, without the
share of the rows that only time or check it. Memory is the peak that `tracemalloc` sees in another
run. The exit code is 1 if shap disagrees with `exact`, or if memory is over the limit.
"""

from itertools import pairwise

import numpy as np
import shap
from scipy.cluster.hierarchy import linkage
from sklearn.ensemble import HistGradientBoostingClassifier

import shapcheck
from benchmarks.harness import finish, goal, memory, peak_memory, require, row, table, timed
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
    tabular = rows[:10], rows[10:110], linkage(rows.T, "ward")
    yield "a booster's probability", lambda X: booster.predict_proba(X)[:, 1], *tabular, True
    balanced = linkage([[int(f"{j:b}", 3)] for j in range(116)], "complete")
    tokens = np.ones((1, 116)), np.zeros((1, 116)), balanced
    yield "a network on tokens", network(116, 512, 512, 1), *tokens, True
    pixels = shap.maskers.Image(np.zeros((28, 28, 1)), (28, 28, 1)).clustering
    image = RANDOM.random((1, 784)), np.zeros((1, 784)), pixels
    yield "a network on an image", network(784, 256, 64, 1), *image, True
    yield "the sum of an image", lambda X: X.sum(axis=1), *image, False


def measure(name, function, X, background, hierarchy, has_goal):
    inside = seen = 0.0

    def clocked(rows):
        nonlocal inside, seen
        seconds, found = timed(function, rows, runs=1)
        inside += seconds
        seen += len(rows)
        return found

    peak = peak_memory(shapcheck.exact, function, X, background, hierarchy=hierarchy)
    ours, truth = timed(shapcheck.exact, clocked, X, background, hierarchy=hierarchy, runs=1)

    count = coalition_count(merges_of(hierarchy, X.shape[1]))
    masker = shap.maskers.Partition(background, clustering=hierarchy)
    explainer = shap.PartitionExplainer(function, masker)
    explainer(X[:1], max_evals=10, silent=True)  # numba compiles on the first call.
    theirs, found = timed(explainer, X, max_evals=count, batch_size=500, silent=True, runs=1)
    agrees = np.allclose(truth.values, found.values, rtol=1e-7, atol=1e-9)
    require(agrees, f"{name}: shap differs from exact.")
    ratio = ours / (inside * count * len(X) * len(background) / seen)
    wanted = goal(str(GOAL), ratio <= GOAL) if has_goal else "none"
    times = f"{ours:.2f} s", f"{ratio:.2f}", wanted, f"{ours / theirs:.2f}"
    row(name, X.shape[1], f"{count:,}", *times, memory(name, peak))


if __name__ == "__main__":
    table("Model", "Players", "Coalitions", "exact", "÷ the model", "Goal", "÷ shap", "Memory")
    for case in cases():
        measure(*case)
    finish()
