"""A worked explainer. Check it with `pytest --shapcheck examples/brute_force.py`.

Then break it, for instance with `background[:100]`, and read what shapcheck says.
"""

from math import comb

import numpy as np

import shapcheck


@shapcheck.explainer(
    game="interventional",
    models="callable",
    max_features=14,
    unsupported=["sparse"],
    precision="float64",
)
def brute_force(model, X, background, interactions):
    """Shapley values from their definition, by evaluating every coalition."""
    X, background = np.asarray(X, dtype=float), np.asarray(background, dtype=float)
    M = X.shape[1]
    # Coalition number s holds feature i if bit i of s is set.
    members = (np.arange(2**M)[:, None] >> np.arange(M) & 1).astype(bool)

    def game(x):
        hybrids = np.where(members[:, None], x, background)
        return model(hybrids.reshape(-1, M)).reshape(2**M, -1).mean(axis=1)

    v = np.array([game(x) for x in X])

    def index(*group):
        """The Shapley value of one feature, or the whole interaction of a pair."""
        others = np.flatnonzero(~members[:, group].any(axis=1))
        n = M - len(group)
        weights = np.array([1 / ((n + 1) * comb(n, size)) for size in range(n + 1)])
        gains = v
        for i in group:
            gains = gains[:, np.arange(2**M) | 1 << i] - gains
        return gains[:, others] @ weights[members[others].sum(axis=1)]

    values = np.column_stack([index(i) for i in range(M)])
    if not interactions:
        return values, v[:, 0]
    pairs = np.zeros((len(X), M, M))
    for i in range(M):
        for j in range(i):
            pairs[:, i, j] = pairs[:, j, i] = index(i, j)
    return values, v[:, 0], shapcheck.from_whole_pairs(pairs, values)
