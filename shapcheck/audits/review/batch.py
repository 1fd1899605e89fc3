"""The values of some rows beside the true ones, with a line for each prediction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.audits.review.records import Place
from shapcheck.checks import Comparison, Trial
from shapcheck.checks.tolerance import PASSING_SHARE
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.tables.containers import is_frame

# The float64 rounding of the truth itself, as a share of the prediction's terms.
_NOISE = 2.0**-40


@dataclass(frozen=True, eq=False)
class Batch:
    """Matrices are `(predictions, features)`. A row has one prediction for each output.

    Attributes:
        positions: For each prediction, its row's place in X.
        rounding: For each prediction, a difference that is too small to mean anything.
    """

    true: Floats
    given: Floats
    wrong: Bools
    doubtful: Bools
    positions: Ints
    outputs: int
    rounding: Floats

    @classmethod
    def of(cls, trial: Trial, positions: Ints, compared: Comparison | None) -> "Batch":
        truth = trial.truth
        unmarked = np.zeros(truth.values.shape, dtype=np.bool_)
        marks = (unmarked, unmarked) if compared is None else (compared.wrong, compared.doubtful)
        bound = truth.bound(trial.tolerance.precision, np.zeros_like(truth.largest))
        bound = bound if compared is None else np.minimum(bound, truth.gathered(compared.bound))
        rounding = np.minimum(bound, PASSING_SHARE * truth.largest) + _NOISE * truth.size
        rounding = rounding if truth.margin is None else rounding + truth.margin
        outputs = rounding.size // len(truth)
        true, given, wrong, doubtful = map(_lines, (truth.values, trial.values, *marks))
        rows = np.repeat(positions, outputs)
        return cls(true, given, wrong, doubtful, rows, outputs, rounding.ravel())

    @cached_property
    def status(self) -> Any:
        """For each value, the place of its `Status`."""
        return np.where(self.wrong, np.int8(2), self.doubtful)

    @cached_property
    def error(self) -> Floats:
        """That of a NaN is infinite."""
        return np.nan_to_num(np.abs(self.given - self.true), nan=np.inf, posinf=np.inf)


def place_in(X: Any, position: int, output: int | None) -> Place:
    label = X.index[position : position + 1].tolist()[0] if is_frame(X) else position
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return Place(position, None if text == str(position) else text, output)


def shortened(number: float, digits: int = 6) -> float:
    """So that the JSON report stays small."""
    return float(f"{number:.{digits}g}")


def _lines(array: Any) -> Any:
    return np.moveaxis(array, 1, -1).reshape(-1, array.shape[1])
