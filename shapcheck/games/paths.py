"""The error of a quadrature along the straight path from a background row to a row.

By Koksma's inequality, a Riemann sum or a Gauss rule with n steps is off by at most V / n, where V
is the total variation of the integrand. It is zero for a linear model.
"""

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.games.game import Playable
from shapcheck.games.interventional import batch_size

# V is measured on a grid, which can miss part of a narrow peak of the integrand.
COARSE, FINE = 64, 1024


def variation(
    model: Playable, X: Floats, background: Floats, *, by_feature: bool, steps: int = COARSE
) -> Floats:
    """The mean of V over the background, as `(n, 1 + M, K)`.

    The first integrand is the slope of f along the path. The others are the features' parts of it,
    which are left out unless they are asked for.
    """
    width = X.shape[1]
    moved = np.vstack([np.ones(width), np.eye(width)])[: 1 + width * by_feature]
    # One step beyond each end, since a rule may take the slope at an end.
    times = np.arange(-1, steps + 1)[:, None] / steps
    pairs = np.arange(len(X) * len(background))
    found = []
    for part in np.array_split(
        pairs, min(len(pairs), 1 + len(pairs) * len(times) // batch_size(width))
    ):
        start = background[part % len(background), None]
        way = X[part // len(background), None] - start
        points = (start + times * way).reshape(-1, width)
        step, here = np.repeat(way[:, 0] / steps, len(times), axis=0), model.evaluate(points)
        gains = np.stack([model.evaluate(points + each * step) - here for each in moved], axis=1)
        slopes = steps * gains.reshape(len(part), len(times), len(moved), -1)
        found.append(np.abs(np.diff(slopes, axis=1)).sum(axis=1))
    each_pair = np.concatenate(found)
    return np.asarray(each_pair.reshape(len(X), len(background), len(moved), -1).mean(axis=1))
