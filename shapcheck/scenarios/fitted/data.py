"""Training sets and rows to explain, and the edits that put a hazard into them.

Ordinary training values are odd quarters, so a fitted threshold is a multiple of a quarter. The
explained rows lie a sixteenth beside those. So they meet no threshold, and are exact in float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.scenarios.draws import VALUES, Axis

ClassTask = Literal[
    "binary",
    "classes",
    "many classes",
    "labels",
    "long labels",
    "two long labels",
    "text labels",
    "text flags",
    "two flags",
    "flag and classes",
]
Task = Literal["number", "positive", "share", "two numbers", ClassTask]
CLASS_TASKS = get_args(ClassTask)

_TRAINING, _BESIDE = 72, 1 / 16
# Not the first column, to which HistGradientBoosting moves the categorical ones.
_CATEGORY = 1


@dataclass
class Data:
    """A training set, and rows for the model that is fitted to it.

    Attributes:
        plain: The training rows before the axis and any edit moved them.
        score: The target rises with it.
        rows: The explained rows and then the background.
        special: The cells of `rows` that an edit has set.
    """

    random: np.random.Generator
    axis: Axis
    plain: Floats
    X: Floats
    score: Floats
    rows: Floats
    special: Bools
    explained: int
    weights: Floats | None = None
    categorical: tuple[int, ...] = ()

    @classmethod
    def ordinary(cls, seed: int, width: int, explained: int, background: int, axis: Axis) -> "Data":
        """A target in which three features interact. The first and the last matter most."""
        random = np.random.default_rng(seed)
        X = random.choice(VALUES, (_TRAINING, width))
        above = np.greater(X, random.choice((-0.5, 0.0, 0.5), width))
        slopes = np.linspace(2, 1, width) / np.where(np.arange(width) % (width - 1 or 1) > 2, 8, 1)
        score = 3 * above[:, :3].all(axis=1) + above @ slopes + X[:, 0] / 2
        score += random.integers(16, size=len(X)) / 32 + 3 * above[:, -1] * (width > 4)
        rows = random.choice(VALUES, (explained + background, width)) + _BESIDE
        special = np.zeros(rows.shape, dtype=np.bool_)
        return cls(random, axis, X, axis(X), score, axis(rows), special, explained)

    def target(self, task: Task) -> Floats:
        ranks = np.argsort(np.argsort(self.score, kind="stable")) / len(self.score)
        binary, other = ranks >= 0.625, self.plain[:, -1] > 0
        classes = np.digitize(ranks, (0.45, 0.8))
        # As text, 10 and 100 come before 9.
        long, two_long = np.take((10, 100, 9), classes), np.where(binary, 10, 9)
        targets = {
            "number": self.score,
            "positive": np.round(np.exp(3 * ranks), 2),
            "share": np.round(0.05 + 0.9 * ranks**2, 2),
            "two numbers": np.column_stack([self.score, 2 * other - 4 * binary * ~other]),
            "binary": binary,
            "classes": classes,
            "many classes": np.floor(11 * ranks),
            "labels": np.take((-1, 1, 5), classes),
            "long labels": long,
            "two long labels": two_long,
            "text labels": long,
            "text flags": two_long,
            "two flags": np.column_stack([binary, other]),
            "flag and classes": np.column_stack([other, classes]),
        }
        return np.asarray(targets[task], dtype=np.float64)

    def some(self, rows: Floats, share: float) -> Bools:
        """A mask of random cells."""
        return self.random.random(rows.shape) < share

    def scatter(self, value: float) -> None:
        """Put the value into every numeric column of the explained rows and of the background."""
        chosen, every = self.some(self.rows, 0.15), np.arange(self.rows.shape[1])
        # Each further value begins a row later, so that it finds free cells.
        places = every + self.special.any(axis=0)
        chosen[places % self.explained, every] = True
        chosen[-1 - places % (len(self.rows) - self.explained), every] = True
        chosen[:, list(self.categorical)] = False
        self.rows[chosen & ~self.special] = value
        self.special |= chosen

    def set_rows(self, explained: Floats, background: Floats) -> None:
        self.rows, self.explained = np.vstack([explained, background]), len(explained)
        self.special = np.zeros(self.rows.shape, dtype=np.bool_)


DataEdit = Callable[[Data], None]


def near_100(data: Data) -> None:
    data.score += 98


def weighted(data: Data) -> None:
    """Weights that differ from leaf to leaf, so that covers differ from row counts."""
    data.weights = data.random.choice((0.75, 1.0, 1.25), len(data.X))
    by_first: Floats = 3.0 ** np.sign(data.plain[:, 0])
    by_last: Floats = np.where(data.plain[:, -1] > 0, 2.5, 1.0)
    data.weights *= by_first * by_last


def partly_weightless(data: Data) -> None:
    """Weights that add up to about 1, of which some are zero."""
    data.weights = data.random.choice((0.0, 1.0, 2.0, 3.0), len(data.X)) / 128


def on_grid(digits: int) -> DataEdit:
    """Rows on the training values and halfway between them, where the thresholds are."""

    def move(data: Data) -> None:
        halves = data.axis(np.arange(-7, 8) / 4).round(digits)
        every = np.column_stack([data.random.permutation(halves) for _ in data.X.T])
        data.X = data.X.round(digits)
        data.set_rows(every, data.random.choice(halves, data.rows[data.explained :].shape))

    return move


def in_training(value: float, *beside: float) -> DataEdit:
    """A value that goes with a high target in the first column, and a low one in the others.

    Args:
        beside: Other values, which only the rows get.
    """

    def put(data: Data) -> None:
        chosen = data.some(data.X, 0.2)
        chosen[:, list(data.categorical)] = False
        data.X[chosen] = value
        data.score += 4 * chosen[:, 0] - 3 * chosen[:, 1:4].sum(axis=1)
        for each in (*beside, value):
            data.scatter(each)

    return put


def only_in_rows(value: float) -> DataEdit:
    return lambda data: data.scatter(value)


def categories(codes: tuple[float, ...], strange: tuple[float, ...] = ()) -> DataEdit:
    """Alternate codes raise the target, so that no threshold can stand in for a set of them."""

    def put(data: Data) -> None:
        column = min(_CATEGORY, data.X.shape[1] - 1)
        places = data.random.permutation(len(data.X)) % len(codes)
        data.X[:, column], data.categorical = np.array(codes)[places], (column,)
        data.score += 8 * (places % 2 == 0) + 3 * (places % 3 == 1) * (data.plain[:, 0] > 0)
        data.rows[:, column] = np.resize([*strange, *codes[::-1]], len(data.rows))
        data.special[: len(strange), column] = True

    return put


def two_categories(data: Data) -> None:
    """The last column is categorical too, with other codes."""
    categories((0, 1, 2, 3))(data)
    last, codes = data.X.shape[1] - 1, np.array([2, 7, 4, 35, 9])
    places = data.random.permutation(len(data.X)) % len(codes)
    data.X[:, last], data.rows[:, last] = codes[places], np.resize(codes, len(data.rows))
    data.score += 9 * (places % 2)
    data.categorical = tuple(sorted({*data.categorical, last}))


def idle_category(data: Data) -> None:
    column = min(_CATEGORY, data.X.shape[1] - 1)
    data.X[:, column], data.rows[:, column], data.categorical = 2, 2, (column,)


def constant_target(data: Data) -> None:
    data.score[:] = 2.5


def constant_column(data: Data) -> None:
    data.X[:, 0] = data.axis(0.25)


def one_slope(data: Data) -> None:
    """A symmetric tree then asks twice about one feature, and no row can give some answers."""
    data.score += 32 * data.plain[:, 0]


def random_target(data: Data) -> None:
    """Only a deep tree can fit it."""
    data.score = data.random.permutation(data.score)


def noisy(rule: Callable[[Floats, Floats], np.ndarray]) -> DataEdit:
    """Labels on the unit square that follow the rule, or with probability 0.1 are 1."""

    def label(data: Data) -> None:
        data.X = data.plain = _square(16, 16)
        data.score = 1.0 * (rule(*data.X.T) | data.some(data.X[:, 0], 0.1))
        data.set_rows(_square(8, 16) + 1 / 128, _square(8, 4) + 1 / 128)

    return label


def _square(*cells: int) -> Floats:
    midpoints = [(np.arange(count) + 0.5) / count for count in cells]
    return np.column_stack([each.ravel() for each in np.meshgrid(*midpoints)])
