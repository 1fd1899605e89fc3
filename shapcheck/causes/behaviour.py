"""Causes that no single output can show: state, batching, noise, long paths and a network's layers.

The evidence for these comes from further calls of the explainer, or from the statistics of many
rows.
"""

import heapq
from typing import Any

import numpy as np

from shapcheck.causes.cause import Cause, Observation
from shapcheck.contract.arrays import Floats
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.truth.estimate import paired_orders

STATE = Cause(
    "state",
    "The same call does not always give the same result. It depends on earlier calls, as through "
    "a cache, or on random numbers that do not come from its seed.",
    "Key each cache on all of its inputs, return new arrays from each call, and draw all random "
    "numbers from the seed.",
)
BATCH = Cause(
    "batch",
    "A row's result depends on the other rows of its call.",
    "Reset every buffer between rows, and check how the rows of a call are split and joined.",
    "Explain one row in each call.",
)
LAYER = Cause(
    "layer",
    "The layer at fault is {layer}. With {instead} instead, the check passes on the same rows.",
    "Add or fix the rule for that layer, or raise shapcheck.Unsupported for a model that has it.",
    "Use an explainer that supports that layer.",
)
NOISE = Cause(
    "sampling-noise",
    "The errors look like sampling noise: the values add up, and their errors have no mean, do "
    "not follow the true values, and are not alike in similar rows.",
    "Draw more samples.",
    "Give the sampler a larger budget, or audit the explainer to test it for a bias.",
)
NOISE_ABOVE_TOLERANCE = Cause(
    "noise-above-tolerance",
    "Sampling noise: one run is further off than the tolerance, and no bias was seen.",
    "Draw more samples.",
    "Give the sampler a larger budget.",
)
LONG_PATHS = Cause(
    "rounding-on-long-paths",
    "Rounding piles up on long paths. One path of this model splits on {features} different "
    "features, and on such paths the usual TreeSHAP recursion makes errors of this size.",
    "Do not unwind the path's weights by division. Integrate each leaf's polynomial by Gauss "
    "quadrature, which is stable.",
    "Refit with shallower trees, such as max_depth=20.",
)

# The words for the suspects that are not named after a class of torch.
_SUSPECTS = {
    "functional": "an activation that `forward` calls as a function",
    "in place": "an activation with inplace=True",
    "shared": "an activation module that is used twice",
    "residual": "a residual connection",
    "product": "a product of two tensors",
    "overlapping pool": "nn.MaxPool1d with windows that overlap",
}

_LEAST_ROWS = 30
# Noise is smaller than the values. Each statistic is near standard normal if the errors are noise.
_LARGEST_SHARE, _LIMIT = 0.5, 3.5
_ORDERS, _PREDICTIONS = 8, 2**20


def blame_layer(suspect: str, instead: str) -> Cause:
    """The cause that names a suspect layer, and says what made the check pass in its place."""
    return LAYER.filled(suspect, layer=_SUSPECTS.get(suspect, suspect), instead=instead)


def is_noise(seen: Observation) -> bool:
    """Whether the values of many rows differ from the truth by a sampler's noise.

    Noise cannot be reproduced, so this is a statistical test. Another method's error is a function
    of the row: it has a mean, follows the true value or the error of a fixed order of the features,
    or is alike in similar rows. Noise does none of that.
    """
    errors, true, X = seen.actual - seen.true, seen.true, seen.X
    if not seen.problem.game.background_size or len(X) < _LEAST_ROWS:
        return False
    is_wrong = np.abs(errors) > seen.slack
    if (
        is_wrong.any(axis=(1, 2)).mean() < 0.9
        or not seen.adds_up_to(true.sum(axis=1))
        or np.linalg.norm(errors) > _LARGEST_SHARE * np.linalg.norm(true)
        # A sampler gives every feature that matters a value.
        or (is_wrong & (seen.actual == 0)).mean() > 0.05
    ):
        return False
    # The classes of one model share their noise, so one of them is tested.
    signs, true = (np.sign(errors) * is_wrong)[..., -1], true[..., -1]
    by_value = np.take_along_axis(signs, np.argsort(true, axis=0, kind="stable"), axis=0)
    ranks = np.argsort(np.argsort(np.nan_to_num(X), axis=0), axis=0) / len(X)
    if ranks.shape == true.shape:
        ranks = ranks * true.std(axis=0)
    evidence = [
        _trend(errors[..., -1]),
        _trend(signs * np.sign(true - np.median(true, axis=0))),
        _score(signs * np.sign(true)),
        _score(by_value[1:] * by_value[:-1]),
        _score(_beside_nearest(signs, ranks)),
    ]
    return max(evidence) < _LIMIT and _follows_orders(seen) < _LIMIT


def _follows_orders(seen: Observation) -> float:
    """How strongly the errors follow those of fixed orders, as the errors of Owen values do."""
    players, background = seen.problem.n_players, seen.problem.game.background_rows
    rows = slice(2 * _LEAST_ROWS)
    size = max(1, _PREDICTIONS // (2 * _LEAST_ROWS * 2 * _ORDERS * (players + 1)))
    problem = seen.with_background(background[:size]).with_rows(rows)
    ranks, known = paired_orders(np.random.default_rng(0), _ORDERS, players)
    steps = problem.values(known.reshape(-1, players))[:, -1].reshape(-1, *known.shape[:3])
    gains = np.take_along_axis(np.diff(steps), ranks[None], axis=-1).mean(axis=2)
    apart = gains - gains.mean(axis=1, keepdims=True)
    apart[np.abs(apart) <= seen.slack[rows, None, :, -1]] = 0
    # Each feature's errors are compared with the first principal component of its orders.
    main = np.linalg.svd(np.sign(apart).transpose(2, 0, 1), full_matrices=False)[0][..., 0].T
    errors = (seen.actual - seen.true)[rows, :, -1]
    return _trend(np.sign(errors) * main * apart.any(axis=(0, 1)))


def _score(products: Floats) -> float:
    """The sum of the products in standard errors. The terms of one row may be correlated."""
    rows = products.sum(axis=1)
    return float(abs(rows.sum()) / (np.linalg.norm(rows) or 1))


def _trend(terms: Floats) -> float:
    """How far the columns' sums are from zero, as the normal score of a χ² statistic."""
    lengths = np.linalg.norm(terms, axis=0)
    squares = (terms.sum(axis=0)[lengths > 0] / lengths[lengths > 0]) ** 2
    if not squares.size:
        return 0.0
    variance = 2 / (9 * len(squares))
    return float((np.cbrt(squares.mean()) - 1 + variance) / np.sqrt(variance))


def _beside_nearest(signs: Floats, places: Floats) -> Floats:
    """The product of each row's signs with those of its nearest row, each pair once."""
    squares = (places**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * places @ places.T
    np.fill_diagonal(distances, np.inf)
    pairs = np.column_stack([np.arange(len(places)), distances.argmin(axis=1)])
    first, second = np.unique(np.sort(pairs, axis=1), axis=0).T
    return np.asarray(signs[first] * signs[second])


# Rounding on long paths

# Shorter paths lose too few digits to matter. The longest paths are tried on a few rows.
_LEAST_DEPTH, _PATHS, _PATH_ROWS = 20, 48, 4
# Each implementation rounds in its own order, so only the error's magnitude can agree.
_MAGNITUDE = 300


def rounding_on_long_paths(seen: Observation) -> Cause | None:
    """The cause, if TreeSHAP's recursion on the longest paths is about as far off as the values.

    The recursion is run here in floating point, and is compared with a stable formula.
    """
    model, game = seen.trees, seen.problem.game
    if model is None or game.background is not None or game.groups is not None:
        return None
    if not (paths := _longest_paths(model)):
        return None
    errors = np.abs(seen.actual - seen.true)[:_PATH_ROWS]
    rows, observed = model.rounded(seen.X[:_PATH_ROWS]), errors.max()
    # Such errors do not cancel, while a misrouted or misplaced value leaves the sum near right.
    drift = np.abs((seen.actual - seen.true)[:_PATH_ROWS].sum(axis=1)).max()
    if drift < observed / _MAGNITUDE:
        return None
    for dtype in (np.float64, np.float32):
        lost = max(_lost_on_path(tree, nodes, rows, model.strict, dtype) for tree, nodes in paths)
        if observed / _MAGNITUDE < lost < observed * _MAGNITUDE and lost > seen.slack.min():
            longest = max(len(set(tree.feature[nodes[:-1]])) for tree, nodes in paths)
            return LONG_PATHS.filled(features=longest)
    return None


def _longest_paths(model: Ensemble) -> list[tuple[Tree, list[int]]]:
    """The deepest leaves, each as its tree and the nodes from the root down to it."""
    found = []
    for at, tree in enumerate(model.trees):
        level, depth = np.zeros(1, dtype=np.int64), 0
        while level.size:
            is_leaf = tree.feature[level] == LEAF
            if depth >= _LEAST_DEPTH:
                found += [(depth, at, leaf) for leaf in level[is_leaf].tolist()]
            inner = level[~is_leaf]
            level, depth = np.concatenate([tree.left[inner], tree.right[inner]]), depth + 1
    paths = []
    for _, at, leaf in heapq.nlargest(_PATHS, found):
        tree, nodes = model.trees[at], [leaf]
        inner = np.flatnonzero(tree.feature != LEAF)
        parent = np.zeros_like(tree.left)
        parent[tree.left[inner]] = parent[tree.right[inner]] = inner
        while nodes[-1]:
            nodes.append(int(parent[nodes[-1]]))
        paths.append((tree, nodes[::-1]))
    return paths


def _lost_on_path(tree: Tree, nodes: list[int], rows: Floats, strict: bool, dtype: Any) -> float:
    """The largest error that the recursion makes in one leaf's share of these rows' values."""
    splits, children = np.array(nodes[:-1]), np.array(nodes[1:])
    features, place = np.unique(tree.feature[splits], return_inverse=True)
    d = len(features)
    # For each feature: the share of the cover that follows the path, and whether the row does.
    zero, one = np.ones(d), np.ones((len(rows), d))
    covers = tree.cover[tree.left[splits]] + tree.cover[tree.right[splits]]
    np.multiply.at(zero, place, tree.cover[children] / covers)
    left = tree.goes_left(splits, rows[:, tree.feature[splits]], strict=strict)
    np.multiply.at(one.T, place, (left == (tree.left[splits] == children)).T)

    z, o = zero.astype(dtype), one.astype(dtype)
    weights, steps = (
        np.eye(1, d + 1, dtype=dtype).repeat(len(rows), 0),
        np.arange(d + 1, dtype=dtype),
    )
    for n in range(1, d + 1):
        shifted = np.roll(weights, 1, axis=1)
        weights = (z[n - 1] * weights * (n - steps) + o[:, [n - 1]] * shifted * steps) / (n + 1)
    # Only a feature that the row follows is unwound by the subtraction that loses digits.
    unwound, rest = np.zeros_like(o), weights[:, [d]] + np.zeros_like(o)
    for i in range(d - 1, -1, -1):
        part = rest * (d + 1) / (i + 1)
        unwound, rest = unwound + part, weights[:, [i]] - part * z * (d - i) / (d + 1)

    points, masses = np.polynomial.legendre.leggauss(d // 2 + 1)
    t = (points[:, None, None] + 1) / 2
    factors = zero * (1 - t) + one * t
    stable = np.tensordot(masses / 2, factors.prod(axis=2, keepdims=True) / factors, axes=1)
    lost = np.nan_to_num(np.abs(unwound - stable) * one * (1 - zero), nan=np.inf)
    return float(lost.max() * np.abs(tree.value[nodes[-1]]).max())
