"""The right game, shared out by a rule that is not Shapley's."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shapcheck import games
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.models import Problem
from shapcheck.trees.ensemble import LEAF, Ensemble

# From the `(2^M, M)` membership matrix, each member's share of its coalition's Möbius coefficient.
Shares = Callable[[Bools], Floats]


def _size(members: Bools) -> Floats:
    return np.asarray(members.sum(axis=1, keepdims=True), dtype=np.float64)


def _banzhaf(members: Bools) -> Floats:
    shares = games.MOBIUS_INDICES["banzhaf"].shares(1, members.shape[1])
    return np.asarray(members * shares[members.sum(axis=1, keepdims=True)])


def _last(members: Bools) -> Floats:
    return np.asarray(members & (members.cumsum(axis=1) == _size(members)), dtype=np.float64)


def _first(members: Bools) -> Floats:
    return _last(members[:, ::-1])[:, ::-1]


_RULES: dict[str, Shares] = {
    "Banzhaf values, which weigh all coalitions alike": _banzhaf,
    "leave-one-out effects, v(all) − v(all but i)": lambda m: m.astype(np.float64),
    "single-feature effects, v(i) − v(∅)": lambda m: m * (_size(m) == 1) * 1.0,
    "the contributions in one fixed order, first feature to last": _last,
    "the contributions in one fixed order, last feature to first": _first,
    "the mean over two orders, forwards and backwards": lambda m: (_first(m) + _last(m)) / 2,
}


def guesses(seen: Observation) -> Iterator[Guess]:
    problem = seen.problem
    if seen.part != "values" or not isinstance(problem.index, games.Shapley):
        return
    if problem.model.trees is not None and problem.game.groups is None:
        text = (
            "These are Saabas values, which follow the row's own path and are not Shapley values. "
            "Turn off approximate=True or approx_contribs."
        )
        yield Guess("saabas", text, partial(_saabas, problem.model.trees, problem.X))
    if not problem.has_table:
        return
    total = seen.true.sum(axis=1, keepdims=True)
    mends: dict[str, Callable[[Floats], Floats]] = {
        "": lambda raw: raw,
        ", rescaled to add up": lambda raw: _rescaled(seen, raw, total),
        ", shifted to add up": lambda raw: raw + (total - raw.sum(1, keepdims=True)) / raw.shape[1],
    }
    for mended, mend in mends.items():
        for name, rule in _RULES.items():
            text = f"These are {name}{mended}. They are not Shapley values."
            yield Guess(name + mended, text, partial(_shared, problem, rule, mend))


def _shared(problem: Problem, rule: Shares, mend: Callable[[Floats], Floats]) -> Floats:
    values = games.mobius(problem.table) @ rule(games.coalitions(problem.n_players))
    return mend(np.moveaxis(values, 1, -1))


def _rescaled(seen: Observation, raw: Floats, total: Floats) -> Floats:
    """Where the sum is zero there is no factor, so any output fits."""
    sums = raw.sum(axis=1, keepdims=True)
    has_factor = np.abs(sums) > seen.slack.max(axis=1, keepdims=True)
    return np.where(has_factor | ~has_factor.any(), raw * total / sums, seen.actual)


def _saabas(model: Ensemble, X: Floats) -> Floats:
    rows, values = model.rounded(X), np.zeros((*X.shape, model.n_outputs))
    for tree in model.trees:
        means = tree.value.copy()
        for node in np.flatnonzero(tree.feature != LEAF)[::-1]:
            children = [tree.left[node], tree.right[node]]
            means[node] = tree.cover[children] @ means[children] / tree.cover[children].sum()
        outputs = slice(tree.output, tree.output + means.shape[1])
        at = np.zeros(len(X), dtype=np.int64)
        while (moving := np.flatnonzero(tree.feature[at] != LEAF)).size:
            nodes = at[moving]
            left = tree.goes_left(nodes, rows[moving, tree.feature[nodes]], strict=model.strict)
            at[moving] = np.where(left, tree.left[nodes], tree.right[nodes])
            values[moving, tree.feature[nodes], outputs] += means[at[moving]] - means[nodes]
    return values
