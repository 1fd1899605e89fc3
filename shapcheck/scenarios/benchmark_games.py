"""The fixed games on which estimators are compared. Their closed forms hold at any width.

The row is all ones and the one background row all minus ones, so a model evaluation is a coalition.
"""

import random
from collections.abc import Callable

import numpy as np

from shapcheck.cases import Analytic, Case
from shapcheck.oracles import Oracle, Power, Product, Step

_LEVELS = (-1.0, 1.0)
_LONGEST_RULE = 6


def _triples(width: int, source: random.Random) -> list[Product]:
    """An effect for each feature, and half as many products of two and of three features."""
    sets = [[j] for j in range(width)]
    sets += [source.sample(range(width), size) for size in (2, 3) for _ in range(width // 2)]
    return [Product(_weight(source), tuple(map(Power, sorted(each)))) for each in sets]


def _rules(width: int, source: random.Random) -> list[Product]:
    """As many ANDs of one to six inequalities as there are features, like the leaves of trees."""
    sets = (source.sample(range(width), 1 + at % min(width, _LONGEST_RULE)) for at in range(width))
    return [
        Product(_weight(source), tuple(Step(j, source.choice("<>"), 0.0) for j in sorted(each)))
        for each in sets
    ]


GAMES: dict[str, Callable[[int, random.Random], list[Product]]] = {
    "triples": _triples,
    "rules": _rules,
}


def benchmark_case(game: str, width: int) -> Case:
    terms = GAMES[game](width, random.Random(f"{game} {width}"))
    oracle = Oracle(tuple(terms), (_LEVELS,) * width)
    return Case(Analytic(oracle), np.ones((1, width)), -np.ones((1, width)))


def _weight(source: random.Random) -> float:
    return source.choice((-1, 1)) * source.randint(1, 16) / 8
