"""What an enumeration would cost, before it starts."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import TooCostly
from shapcheck.contract.words import counted
from shapcheck.games.interventional import batch_size
from shapcheck.games.table import MAX_FEATURES
from shapcheck.models.model import Model

if TYPE_CHECKING:
    from shapcheck.models.problem import Problem

# Up to this many predictions, the time is not estimated first.
_FEW = 2**16
# A batch that takes this many seconds shows the model's pace.
_TIMED = 0.05
_UNITS = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_FEWER_PLAYERS = "join columns with groups=, which halves the time for each player less"
_AUDIT = "shapcheck.audit can still judge values, by a sampled reference."


@dataclass(frozen=True, eq=False)
class Cost:
    """Arrays have one entry for each row.

    Attributes:
        predictions: The hybrid rows that the model must predict.
        players: The most that take part in one table of coalitions.
        pace: Measures the seconds of one prediction.
    """

    predictions: Floats
    players: Ints
    pace: Callable[[], float]

    @property
    def seconds(self) -> Floats:
        """An estimate. It is infinite for a row with too many players."""
        return np.where(self.players > MAX_FEATURES, np.inf, self.predictions * self.pace())

    def check(self, limit: float, rows: int) -> None:
        """Refuse `rows` rows like these, if they would take longer than the limit, in seconds."""
        total, widest = float(self.predictions.mean()) * rows, int(self.players.max())
        if total <= _FEW and widest <= MAX_FEATURES:
            return
        seconds = total * self.pace()
        estimate = f"Exact values would take about {duration(seconds)} ({total:.2g} predictions)."
        if widest > MAX_FEATURES:
            raise TooCostly(f"{estimate} {self.too_wide(widest)}")
        if seconds > limit:
            fitting = int(rows * limit / seconds)
            fewer = f"Explain about {counted(fitting, 'row')}, use" if fitting else "Use"
            raise TooCostly(
                f"{estimate} The limit is {duration(limit)}. {fewer} fewer background rows, "
                f"{_FEWER_PLAYERS}, or raise time_limit. {_AUDIT}"
            )

    @staticmethod
    def too_wide(players: int) -> TooCostly:
        return TooCostly(
            f"There is no closed form for this model and game, and enumeration takes at most "
            f"{MAX_FEATURES} players, but a row has {players:,}. You can {_FEWER_PLAYERS}. {_AUDIT}"
        )


def cost_of(problem: "Problem") -> Cost:
    """What the truth of each row costs. With a closed form it counts as nothing."""
    if not problem.has_closed_form and (enumeration := problem.enumeration()):
        return enumeration.cost
    count = problem.X.shape[0]
    return Cost(np.zeros(count), np.zeros(count, dtype=np.int64), lambda: 0.0)


def seconds_per_prediction(model: Model, X: Floats, background: Floats) -> float:
    """Timed on ever larger batches, until the overhead of a call no longer counts."""
    random, most, count = np.random.default_rng(0), batch_size(model.width), 8
    while True:
        count = min(8 * count, most)
        rows = np.concatenate([random.choice(each, -(-count // 2)) for each in (X, background)])
        start = time.perf_counter()
        model.evaluate(rows)
        seconds = time.perf_counter() - start
        if count == most or (seconds > _TIMED and count > 64) or seconds > 20 * _TIMED:
            return seconds / len(rows)


def duration(seconds: float) -> str:
    """Such as "3 hours"."""
    unit = next((name for name, size in _UNITS.items() if seconds >= 2 * size), "second")
    count = seconds / _UNITS[unit]
    return counted(round(count), unit) if 1 <= count < 1e6 else f"{count:.1g} {unit}s"
