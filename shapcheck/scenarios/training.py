"""Make the training set of a fitted case, and edit a hazard into it.

Ordinary training values are odd quarters, so every fitted threshold is a multiple of a quarter.
The explained rows lie a sixteenth beside those values. So they meet no threshold, and are exact in
float32. An edit changes the data in place, and marks the cells that later edits must leave alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.scenarios.generators import VALUES, FeatureScale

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

_TRAINING_ROWS, _ROW_OFFSET = 72, 1 / 16
# It is not the first column, to which HistGradientBoosting moves the categorical ones.
_CATEGORICAL_COLUMN = 1


@dataclass
class TrainingData:
    """A training set, with the rows and background for the model that is fitted to it.

    Attributes:
        plain: The training rows before the scale or any edit moved them.
        score: A number for each training row. Every kind of target is derived from it.
        rows: The explained rows, and then the background.
        special: The cells of `rows` that an edit has set.
        explained: How many of `rows` are explained rows.
    """

    random: np.random.Generator
    scale: FeatureScale
    plain: Floats
    X: Floats
    score: Floats
    rows: Floats
    special: Bools
    explained: int
    weights: Floats | None = None
    categorical: tuple[int, ...] = ()

    @classmethod
    def ordinary(
        cls, seed: int, width: int, explained: int, background: int, scale: FeatureScale
    ) -> "TrainingData":
        """Draw data in which three features interact, and the first and last matter most."""
        random = np.random.default_rng(seed)
        X = random.choice(VALUES, (_TRAINING_ROWS, width))
        above = np.greater(X, random.choice((-0.5, 0.0, 0.5), width))
        slopes = np.linspace(2, 1, width) / np.where(np.arange(width) % (width - 1 or 1) > 2, 8, 1)
        score = 3 * above[:, :3].all(axis=1) + above @ slopes + X[:, 0] / 2
        score += random.integers(16, size=len(X)) / 32 + 3 * above[:, -1] * (width > 4)
        rows = random.choice(VALUES, (explained + background, width)) + _ROW_OFFSET
        special = np.zeros(rows.shape, dtype=np.bool_)
        return cls(random, scale, X, scale(X), score, scale(rows), special, explained)

    def target(self, task: Task) -> Floats:
        """Return the training target for a task."""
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

    def random_cells(self, rows: Floats, share: float) -> Bools:
        """Return a mask that selects about this share of the cells."""
        return self.random.random(rows.shape) < share

    def scatter(self, value: float) -> None:
        """Put the value into every numeric column of the explained rows and of the background."""
        chosen, every = self.random_cells(self.rows, 0.15), np.arange(self.rows.shape[1])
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


DataEdit = Callable[[TrainingData], None]


def target_near_100(data: TrainingData) -> None:
    data.score += 98


def weighted(data: TrainingData) -> None:
    """Add sample weights that differ from leaf to leaf, so that covers differ from row counts."""
    data.weights = data.random.choice((0.75, 1.0, 1.25), len(data.X))
    by_first: Floats = 3.0 ** np.sign(data.plain[:, 0])
    by_last: Floats = np.where(data.plain[:, -1] > 0, 2.5, 1.0)
    data.weights *= by_first * by_last


def partly_weightless(data: TrainingData) -> None:
    """Add sample weights that sum to about 1, some of which are zero."""
    data.weights = data.random.choice((0.0, 1.0, 2.0, 3.0), len(data.X)) / 128


def on_grid(digits: int) -> DataEdit:
    """Put the rows on the training values and halfway between them, where the thresholds are."""

    def move(data: TrainingData) -> None:
        halves = data.scale(np.arange(-7, 8) / 4).round(digits)
        every = np.column_stack([data.random.permutation(halves) for _ in data.X.T])
        data.X = data.X.round(digits)
        data.set_rows(every, data.random.choice(halves, data.rows[data.explained :].shape))

    return move


def in_training(value: float, *beside: float) -> DataEdit:
    """Put a special value into the training set and the rows, so that the trees split on it.

    It goes with a high target in the first column, and with a low one in the others.

    Args:
        beside: Further values, which only the explained rows and the background get.
    """

    def put(data: TrainingData) -> None:
        chosen = data.random_cells(data.X, 0.2)
        chosen[:, list(data.categorical)] = False
        data.X[chosen] = value
        data.score += 4 * chosen[:, 0] - 3 * chosen[:, 1:4].sum(axis=1)
        for each in (*beside, value):
            data.scatter(each)

    return put


def only_in_rows(value: float) -> DataEdit:
    return lambda data: data.scatter(value)


def categories(codes: tuple[float, ...], strange: tuple[float, ...] = ()) -> DataEdit:
    """Make a column categorical.

    Every other code raises the target, so that no threshold can stand in for a set of codes.

    Args:
        strange: Values that only the explained rows get, such as unseen codes.
    """

    def put(data: TrainingData) -> None:
        column = min(_CATEGORICAL_COLUMN, data.X.shape[1] - 1)
        places = data.random.permutation(len(data.X)) % len(codes)
        data.X[:, column], data.categorical = np.array(codes)[places], (column,)
        data.score += 8 * (places % 2 == 0) + 3 * (places % 3 == 1) * (data.plain[:, 0] > 0)
        data.rows[:, column] = np.resize([*strange, *codes[::-1]], len(data.rows))
        data.special[: len(strange), column] = True

    return put


def two_categories(data: TrainingData) -> None:
    """Make two columns categorical, with different codes."""
    categories((0, 1, 2, 3))(data)
    last, codes = data.X.shape[1] - 1, np.array([2, 7, 4, 35, 9])
    places = data.random.permutation(len(data.X)) % len(codes)
    data.X[:, last], data.rows[:, last] = codes[places], np.resize(codes, len(data.rows))
    data.score += 9 * (places % 2)
    data.categorical = tuple(sorted({*data.categorical, last}))


def idle_category(data: TrainingData) -> None:
    """Make a column categorical and constant, so that no tree splits on it."""
    column = min(_CATEGORICAL_COLUMN, data.X.shape[1] - 1)
    data.X[:, column], data.rows[:, column], data.categorical = 2, 2, (column,)


def constant_target(data: TrainingData) -> None:
    data.score[:] = 2.5


def constant_column(data: TrainingData) -> None:
    data.X[:, 0] = data.scale(0.25)


def one_dominant_feature(data: TrainingData) -> None:
    """Make a symmetric tree split twice on one feature, which leaves some of its leaves empty."""
    data.score += 32 * data.plain[:, 0]


def empty_corner(data: TrainingData) -> None:
    """Keep the training rows out of a corner that the explained rows reach.

    The target rises with the first two features, which are never both high.
    """
    is_high = data.plain[:, :2] > 0
    data.plain[is_high.all(axis=1), 1] *= -1
    data.X = data.scale(data.plain)
    data.score += 32 * (data.plain[:, :2] > 0).sum(axis=1)
    data.rows[0, :2] = data.X[:, :2].max(axis=0)


def random_target(data: TrainingData) -> None:
    """Shuffle the target, so that only a deep tree can fit it."""
    data.score = data.random.permutation(data.score)


def noisy(rule: Callable[[Floats, Floats], np.ndarray]) -> DataEdit:
    """Label points of the unit square by a rule, and set a random tenth of the labels to 1."""

    def label(data: TrainingData) -> None:
        data.X = data.plain = _square(16, 16)
        data.score = 1.0 * (rule(*data.X.T) | data.random_cells(data.X[:, 0], 0.1))
        data.set_rows(_square(8, 16) + 1 / 128, _square(8, 4) + 1 / 128)

    return label


def _square(*cells: int) -> Floats:
    midpoints = [(np.arange(count) + 0.5) / count for count in cells]
    return np.column_stack([each.ravel() for each in np.meshgrid(*midpoints)])
