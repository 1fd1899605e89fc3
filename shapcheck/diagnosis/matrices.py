"""Interaction matrices of another convention or another index."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shapcheck import games
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.diagnosis.observation import Guess, Observation


def _of(name: str) -> Callable[[Ints], Floats]:
    return lambda t: games.MOBIUS_INDICES[name].shares(2, int(t.max()))[t]


# A whole pair's share of the Möbius coefficient of t features. Shapley's is 1 / (t − 1).
_INDICES: dict[str, Callable[[Ints], Floats]] = {
    "the Banzhaf interaction index": _of("banzhaf"),
    "the Shapley–Taylor index": _of("stii"),
    "the faithful Shapley index (Faith-Shap)": _of("fsii"),
    "the pair's own effect, v(ij) − v(i) − v(j) + v(∅)": lambda t: (t == 2) * 1.0,
    "the pair's effect with all other features present": lambda t: np.ones(t.shape),
    "an index with the weights of Shapley values": lambda t: 1 / t,
}


def guesses(seen: Observation) -> Iterator[Guess]:
    if seen.part != "interactions" or not isinstance(seen.problem.index, games.Shapley):
        return
    width, true = seen.problem.n_players, seen.true
    on_diagonal = np.eye(width, dtype=np.bool_)[:, :, None]
    upper = np.triu(np.ones((width, width)), 1)[:, :, None]

    def pairs(key: str, text: str, compute: Callable[[], Floats]) -> Guess:
        # Wrong pairs explain the failure, whatever was then put on the diagonal.
        return Guess(key, text, lambda: np.where(on_diagonal, seen.actual, compute()))

    def diagonal(key: str, text: str, compute: Callable[[], Floats]) -> Guess:
        return Guess(key, text, lambda: np.where(on_diagonal, compute()[:, :, None], true))

    if not seen.equals(np.where(on_diagonal, seen.actual, true)) or not seen.is_wrong:
        text = "The entries hold whole pairs. Each must hold half (shapcheck.from_whole_pairs)."
        yield pairs("whole pairs", text, lambda: 2 * true)
        yield pairs("no pairs", "Every off-diagonal entry is zero.", lambda: 0 * true)
        yield pairs("quarter pairs", "The pairs are halved twice.", lambda: true / 2)
        for half in (upper, upper.swapaxes(0, 1), 2 * upper):
            text = "Only one triangle of the matrix is filled."
            yield pairs("one triangle", text, partial(np.multiply, true, half))
        for name, share in _INDICES.items() if seen.problem.has_table else ():
            text = f"The pairs follow {name}, which is not the Shapley interaction index."
            for part in (0.5, 1.0):
                yield pairs(name, text, partial(_index, seen, share, part))
    values = true.sum(axis=2)
    main = np.einsum("niik->nik", true)
    text = "The diagonal holds the Shapley values. The interactions must be subtracted from them."
    yield diagonal("diagonal values", text, lambda: values)
    yield diagonal(
        "diagonal zero", "The diagonal is zero. It must hold the main effects.", lambda: 0 * main
    )
    text = "Whole pairs are subtracted from the diagonal, where halves belong."
    yield diagonal("diagonal twice", text, lambda: 2 * main - values)
    if seen.problem.has_table:
        text = "The diagonal holds v(i) − v(∅). That is no main effect if three features interact."
        singles = [1 << feature for feature in range(width)]
        yield diagonal("diagonal marginal", text, lambda: _coefficients(seen)[:, singles])


def _coefficients(seen: Observation) -> Floats:
    return np.moveaxis(games.mobius(seen.problem.table), 1, -1)


def _index(seen: Observation, share: Callable[[Ints], Floats], part: float) -> Floats:
    members = games.coalitions(seen.problem.n_players)
    shares = part * share(np.maximum(members.sum(axis=1), 2))
    return np.asarray(np.einsum("nsk,s,si,sj->nijk", _coefficients(seen), shares, members, members))
