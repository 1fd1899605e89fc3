"""Training sets and rows to explain. A hazard is one function that edits the ordinary ones.

Ordinary training values are odd quarters, so a fitted threshold is a multiple of a quarter. The
explained rows lie a sixteenth beside those. So they meet no threshold, and are exact in float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.scenarios.draws import VALUES, Axis

Task = Literal["number", "positive", "two numbers", "binary", "classes", "labels", "two flags"]

_TRAINING, _EXPLAINED, _BACKGROUND = 64, 8, 5
_BESIDE = 1 / 16
# Not the first column, to which HistGradientBoosting moves the categorical ones.
_CATEGORY = 1


@dataclass
class Data:
    """`rows` holds the explained rows and then the background. The target rises with `score`."""

    random: np.random.Generator
    X: Floats
    score: Floats
    rows: Floats
    explained: int = _EXPLAINED
    weights: Floats | None = None
    categorical: tuple[int, ...] = ()

    @classmethod
    def ordinary(cls, seed: int, width: int) -> "Data":
        """A target in which three features interact."""
        random = np.random.default_rng(seed)
        X = random.choice(VALUES, (_TRAINING, width))
        rows = random.choice(VALUES, (_EXPLAINED + _BACKGROUND, width)) + _BESIDE
        above = np.greater(X, random.choice((-0.5, 0.0, 0.5), width))
        score = 3 * above[:, :3].all(axis=1) + above @ np.linspace(2, 1, width) + X[:, 0] / 2
        return cls(random, X, score + random.integers(16, size=len(X)) / 32, rows)

    def target(self, task: Task) -> Floats:
        ranks = np.argsort(np.argsort(self.score, kind="stable")) / len(self.score)
        binary, other = ranks >= 0.625, self.X[:, -1] > 0
        targets = {
            "number": self.score,
            "positive": np.round(np.exp(3 * ranks), 2),
            "two numbers": np.column_stack([self.score, 2 * other - 4 * binary * ~other]),
            "binary": binary,
            "classes": np.digitize(ranks, (0.45, 0.8)),
            "labels": np.take((-1, 1, 5), np.digitize(ranks, (0.45, 0.8))),
            "two flags": np.column_stack([binary, other]),
        }
        return np.asarray(targets[task], dtype=np.float64)

    def some(self, rows: Floats, share: float) -> np.ndarray:
        """A mask of random cells."""
        return self.random.random(rows.shape) < share

    def scatter(self, value: float) -> None:
        """Put the value into every column of the explained rows and of the background."""
        every = np.arange(self.rows.shape[1])
        self.rows[every, every] = self.rows[-1 - every, every] = value
        self.rows[self.some(self.rows, 0.15)] = value


DataEdit = Callable[[Data], None]


def near_100(data: Data) -> None:
    data.score += 98


def weighted(data: Data) -> None:
    """Weights that differ from leaf to leaf, so that covers differ from row counts."""
    data.weights = data.random.choice((0.75, 1.0, 1.25), len(data.X)) * 3.0 ** np.sign(data.X[:, 0])
    data.weights *= np.where(data.X[:, -1] > 0, 2.5, 1.0)


def on_grid(axis: Axis, digits: int) -> DataEdit:
    """Rows on the training values and halfway between them, where the thresholds are."""

    def move(data: Data) -> None:
        halves = np.arange(-7, 8) / 4
        every = np.column_stack([data.random.permutation(halves) for _ in data.X.T])
        rows = np.vstack([every, data.random.choice(halves, (_BACKGROUND, data.X.shape[1]))])
        data.X, data.rows, data.explained = axis(data.X).round(digits), axis(rows).round(digits), 15

    return move


def in_training(value: float) -> DataEdit:
    """A value that goes with a high target in the first column, and a low one in the others."""

    def put(data: Data) -> None:
        chosen = data.some(data.X, 0.2)
        data.X[chosen] = value
        data.score += 4 * chosen[:, 0] - 3 * chosen[:, 1:].sum(axis=1)
        data.scatter(value)

    return put


def only_in_rows(value: float) -> DataEdit:
    return lambda data: data.scatter(value)


def categories(codes: tuple[int, ...], strange: tuple[float, ...] = ()) -> DataEdit:
    """Alternate codes raise the target, so that no threshold can stand in for a set of them."""

    def put(data: Data) -> None:
        column = min(_CATEGORY, data.X.shape[1] - 1)
        places = data.random.permutation(len(data.X)) % len(codes)
        data.X[:, column], data.categorical = np.array(codes)[places], (column,)
        data.score += 6 * (places % 2 == 0) + 3 * (places % 3 == 1) * (data.X[:, 0] > 0)
        data.rows[:, column] = np.resize([*strange, *codes[::-1]], len(data.rows))

    return put


def idle_category(data: Data) -> None:
    column = min(_CATEGORY, data.X.shape[1] - 1)
    data.X[:, column], data.rows[:, column], data.categorical = 2, 2, (column,)


def constant_target(data: Data) -> None:
    data.score[:] = 2.5


def constant_column(data: Data) -> None:
    data.X[:, 0] = 0.25


def one_slope(data: Data) -> None:
    """A symmetric tree then asks twice about one feature, and no row can give some answers."""
    data.score += 32 * data.X[:, 0]


def noisy(rule: Callable[[Floats, Floats], np.ndarray]) -> DataEdit:
    """Labels on the unit square that follow the rule, or with probability 0.1 are 1."""

    def label(data: Data) -> None:
        data.X = _square(16, 16)
        data.score = 1.0 * (rule(*data.X.T) | data.some(data.X[:, 0], 0.1))
        explained = _square(8, 16) + 1 / 128
        data.rows, data.explained = np.vstack([explained, _square(8, 4) + 1 / 128]), len(explained)

    return label


def _square(*cells: int) -> Floats:
    midpoints = [(np.arange(count) + 0.5) / count for count in cells]
    return np.column_stack([each.ravel() for each in np.meshgrid(*midpoints)])
