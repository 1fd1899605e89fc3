"""The terms of an index side by side, as the columns of one array.

The single players come first, then the pairs, and so on. Each size is in lexicographic order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, islice
from math import comb

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import BadOutput

_FORMS = (
    "Return a shapcheck.Attribution whose `terms` maps each sorted tuple of players to its whole "
    "term, and whose `values` are the terms of single players. For order 2, "
    "(values, base, a matrix of half pairs) will do too."
)


def term_count(players: int, order: int) -> int:
    return sum(comb(players, size) for size in range(1, min(order, players) + 1))


def term_sets(players: int, count: int) -> Iterator[tuple[int, ...]]:
    """The players of each of the first `count` columns."""
    by_size = (combinations(range(players), size) for size in range(1, players + 1))
    return islice(chain.from_iterable(by_size), count)


def term_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    return tuple(" × ".join(names[j] for j in each) for each in term_sets(len(names), count))


def side_by_side(found: Attribution, order: int) -> Attribution:
    """An explainer's answer, with every term among its values. One that `terms` lacks is zero.

    Raises:
        BadOutput: if it has no terms for sets of players, or terms of no such index.
    """
    values, matrix = found.values, found.interactions if order == 2 else None
    players = values.shape[1]
    if found.terms is not None:
        return Attribution(_from_terms(found, order), found.base, matrix)
    if matrix is not None:
        first, second = np.triu_indices(players, 1)
        values = np.concatenate([values, 2 * matrix[:, first, second]], axis=1)
    elif min(order, players) > 1:
        problem = f"The declared order is {order}, and there are terms for single players only."
        raise BadOutput("no terms", problem, _FORMS)
    return Attribution(values, found.base, matrix)


def taken_apart(found: Attribution, players: int) -> Attribution:
    """The reverse of `side_by_side`."""
    columns = found.values.swapaxes(0, 1)
    terms = dict(zip(term_sets(players, len(columns)), columns, strict=True))
    return replace(found, values=found.values[:, :players], terms=terms)


def with_players(found: Attribution, players: Ints) -> Attribution:
    """With the players in another order, also where every term is among the values."""
    count = found.values.shape[1]
    if count == len(players):
        return found.with_columns(players)
    places = {each: at for at, each in enumerate(term_sets(len(players), count))}
    columns = [places[tuple(sorted(players[list(each)].tolist()))] for each in places]
    return Attribution(found.values[:, columns], found.base)


def _from_terms(found: Attribution, order: int) -> Floats:
    assert found.terms is not None
    values, players = found.values, found.values.shape[1]
    columns = dict.fromkeys(
        term_sets(players, term_count(players, order)), np.zeros_like(values[:, 0])
    )
    for members in found.terms:
        if members not in columns:
            problem = f"`terms` has {members!r}, which is no sorted tuple of 1 to {order} players."
            raise BadOutput("terms key", problem, _FORMS)
    columns |= {(j,): values[:, j] for j in range(players)} | dict(found.terms)
    every = np.stack(list(columns.values()), axis=1)
    # They may be two copies in different precisions.
    if not np.allclose(every[:, :players], values, rtol=1e-6, atol=0, equal_nan=True):
        raise BadOutput(
            "single terms", "`values` differs from the single players' `terms`.", _FORMS
        )
    return every
