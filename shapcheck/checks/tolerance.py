"""The tolerance decides how far an explainer's numbers may be from the truth.

The suite and an audit use the same two bounds. Both follow the size of each row, with no absolute
floor. No other row widens them, and neither does a leaf that the row cannot reach.

- Beyond the *rounding bound*, the numbers are wrong. No arithmetic of the stated precision could
  lose that much on this row's terms. A failure prints this bound.
- Within the *passing bound*, they pass. For values, it is 0.1% of the row's largest true value, or
  the rounding bound if that is smaller.

Between the two, rounding could explain an error that is too large to ignore, and there is no
verdict. The rounding bound is:

    scale × unit × (64 + 2 × chain + 8 × √scattered)

Term:
    scale: The size of the terms that the row's game adds up, such as the intercept and the leaves
        that the row can reach.
    unit: 2⁻²³ if the explainer, the model or the rows are float32. Otherwise 2⁻⁴², which leaves ten
        bits for a method such as least squares.
    chain: The number of terms whose errors can add up: features, background rows and trees.
    scattered: The number of terms whose errors mostly cancel: leaves and coalitions.

Rounding cannot swap two columns, so a row that has the true values in the wrong columns is allowed
only 16 × scale × unit. A check that compares two of the explainer's own numbers, or a sum of them,
allows two to four times the bound.

What the user declared (decimals, a tolerance, the steps of an integral) and the margin of a sampled
truth are added to both bounds.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, coarser, relative_bound
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Precision
from shapcheck.contract.faults import Fault, Mismatch
from shapcheck.truth import Truth
from shapcheck.truth.truth import FINE_GRID
from shapcheck.truth.truth import PASSING_SHARE as PASSING_SHARE

# The leading axes of the arrays that a comparison can hold.
PREDICTIONS = ("row",)
VALUES = ("row", "feature")
MATRICES = ("row", "feature", "feature")

# An allowance of this share of a row's largest true value would let almost any values pass.
_SWALLOWING_SHARE = 0.5
# However likely a method's own error is, a pass allows at most this share of a row's largest value.
_MOST_USUAL = 0.25
# The rounding bound is that of a sum over all M cells, about 10 M roundings of the output. One
# cell's gradient is no such sum, so above this many cells its bound is divided by the root of M.
# That leaves at least 80 roundings, which is more than the 64 that every bound starts from.
_MANY_CELLS = 64
# A few roundings of one number, as a share of the smallest relative rounding bound.
_FEW_ROUNDINGS = 1 / 4
# The float64 rounding of the truth itself, as a share of the terms.
_OWN_NOISE = 2.0**-46
# An integral's allowance is measured again on a fine grid if the error is within this many times
# the allowance, and at most this many rows are affected.
_NEAR, _FEW = 8, 16
# Values count as swapped if sorting them leaves at most this share of their error.
_LEFT_BY_SORTING = 2.0**-20
# The most cells in the coalitions of single players.
_MASK_CELLS = 2**26


class NotApplicable(Exception):
    """Raised by a check that cannot judge this case. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The claim that `actual` lies within `bound` of `expected`. A sampler must meet it on average.

    Attributes:
        message: What is wrong if they differ.
        axes: The names of the leading axes. A further axis, if there is one, counts outputs.
        passing: The finer bound that a pass needs, if there is one.
    """

    message: str
    expected: Floats
    actual: Floats
    bound: Floats
    axes: tuple[str, ...]
    passing: Floats | None = None

    @cached_property
    def error(self) -> Floats:
        """The absolute error of each entry. A NaN counts as an infinite error."""
        with np.errstate(all="ignore"):
            error = np.abs(self.actual - self.expected)
        return np.where(np.isnan(error), np.inf, error)

    @property
    def wrong(self) -> Bools:
        return np.asarray((self.error > self.bound) | (self.error == np.inf))

    @property
    def doubtful(self) -> Bools:
        """The entries that do not pass, though rounding could explain their error."""
        passing = self.bound if self.passing is None else self.passing
        return np.asarray((self.error > passing) & ~self.wrong)

    def without(self, ignored: Bools) -> "Comparison":
        """Return the comparison with no bound on the ignored entries."""
        passing = None if self.passing is None else np.where(ignored, np.inf, self.passing)
        return replace(self, bound=np.where(ignored, np.inf, self.bound), passing=passing)

    def fault(self) -> Fault | None:
        """Describe the entry that exceeds its bound by the largest factor, or return None."""
        if not (wrong := self.wrong).any():
            return None
        with np.errstate(all="ignore"):
            excess = np.where(wrong, np.nan_to_num(self.error / self.bound, nan=np.inf), 0)
        where = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        axes = (*self.axes, "output")[: len(where)]
        mismatch = Mismatch(self.expected, self.actual, axes, where, float(self.bound[where]))
        return Fault("wrong", self.message, mismatch=mismatch)


# What a check returns: numbers to compare, a fault that it found, or None for a pass.
Verdict = Comparison | Fault | None


@dataclass(frozen=True)
class Judgement:
    """The outcome of one check on one trial.

    Attributes:
        resolution: For a sampler that passed, the smallest bias that would have been detected, as a
            share of the truth's scale.
        comparison: The numbers behind the outcome, if it rests on one comparison.
    """

    fault: Fault | None = None
    resolution: float | None = None
    comparison: Comparison | None = None

    @property
    def is_doubtful(self) -> bool:
        """Whether it is neither a failure nor a pass."""
        compared = self.comparison
        return self.fault is None and compared is not None and bool(compared.doubtful.any())


@dataclass(frozen=True)
class Tolerance:
    """What is known about the accuracy of the numbers that are judged.

    Attributes:
        precision: The precision of the arithmetic that produced them.
        decimals: They were rounded to this many decimals.
        share: They are estimates, and may be off by this share of a row's largest true value.
        steps: They are integrals along paths, by a rule with at least this many steps.
    """

    precision: Precision
    decimals: int | None = None
    share: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        decimals, share = self.decimals, self.share
        is_whole = isinstance(decimals, Integral) and not isinstance(decimals, bool)
        if decimals is not None and not (is_whole and abs(decimals) <= 30):
            raise UsageError(f"decimals must be a whole number from -30 to 30, not {decimals!r}.")
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise UsageError(
                "tolerance is a share of each row's largest true value, above 0 and below 1, "
                f"such as 0.05, and not {share!r}."
            )

    def compare(
        self,
        truth: Truth,
        message: str,
        expected: Floats,
        actual: Floats,
        axes: tuple[str, ...],
        terms: int = 1,
        added: int = 1,
    ) -> Comparison:
        """Compare two arrays whose leading axis follows the truth's rows, with both bounds set.

        Args:
            terms: How many times the rounding bound an entry may be off.
            added: How many of the given numbers an entry adds up. Each has the declared error.
        """
        is_value = expected.ndim > truth.prediction.ndim
        declared = added * self.declared(truth.largest)
        unusual: Floats | float = 0.0
        if (self.steps or truth.accuracy) and expected is not truth.base:
            size = truth.largest
            if truth.accuracy and not is_value:
                # The errors of a sum's terms add up in their squares. This cap only limits the
                # measured error of the sum, and each value must still pass on its own.
                size = np.linalg.norm(truth.values, axis=1)
                truth = replace(truth, accuracy=truth.accuracy.of_sum)
            allowed = self.quadrature(truth, truth.gathered(np.abs(actual - expected)) / terms)
            usual = allowed
            if truth.accuracy:
                usual = np.minimum(allowed, truth.accuracy.usual).clip(max=_MOST_USUAL * size)
                if (
                    self.steps
                    and expected is truth.values
                    and truth.accuracy.is_systematic(expected, actual)
                ):
                    usual = np.zeros_like(usual)
            declared, unusual = declared + terms * usual, terms * (allowed - usual)
        if is_value and truth.margin is not None:
            declared = declared + truth.margin
        with np.errstate(invalid="ignore"):
            error = (truth.gathered(np.abs(actual - expected)) - declared) / terms
        is_spread = is_value and truth.accuracy and truth.problem.n_players > _MANY_CELLS
        cells = np.sqrt(truth.problem.n_players) if is_spread else 1
        bound = truth.bound(self.precision, cells * error) / cells
        if expected is truth.values:
            self._tighten_if_swapped(truth, actual, error, bound)
        passing = _passing_value(truth, error, bound) if is_value else self._passing_total(truth)
        coarse, fine = (
            truth.spread(each + declared, expected)
            for each in (terms * bound + unusual, terms * np.minimum(bound, passing))
        )
        return Comparison(message, expected, actual, coarse, axes, fine)

    def quadrature(self, truth: Truth, error: Floats | float = 0.0) -> Floats | float:
        """For each prediction, return the error that an integral with `steps` steps may have.

        On a user's module, this includes the error of the method's own truth.
        """
        if (accuracy := truth.accuracy) is not None:
            if self.steps is None:
                return accuracy.own
            return np.asarray(
                np.maximum(accuracy.own + accuracy.variation / self.steps, accuracy.usual)
            )
        if self.steps is None:
            return 0.0
        allowed = truth.path_variation / self.steps
        is_near = (error > allowed) & (error <= _NEAR * allowed)
        if 0 < (rows := np.flatnonzero(is_near.reshape(len(truth), -1).any(axis=1))).size <= _FEW:
            allowed[rows] = truth[rows].variation_on(FINE_GRID) / self.steps
        return allowed

    def declared(self, largest: Floats) -> Floats:
        """Return the error that `decimals` and `share` allow, given a row's largest true value."""
        rounded = 0.0 if self.decimals is None else 0.5 * 10.0**-self.decimals
        return rounded + (self.share or 0.0) * largest

    def swallowed(self, truth: Truth, errors: Floats) -> Bools:
        """Mark predictions that pass only by an allowance of half their top value or more."""
        plain = PASSING_SHARE * truth.largest + _OWN_NOISE * truth.size
        plain = plain if truth.margin is None else plain + truth.margin
        is_wide = self.declared(truth.largest) >= _SWALLOWING_SHARE * truth.largest
        is_declared = self.decimals is not None or self.share is not None
        return np.asarray(is_declared & is_wide & (truth.gathered(errors) > plain))

    def is_rounded(self, values: Floats) -> Bools:
        """Mark the values that have at most the stated decimals, as far as float32 can tell."""
        if self.decimals is None or self.share:
            return np.zeros(values.shape, dtype=np.bool_)
        return np.isclose(values, values.round(self.decimals), rtol=2.0**-22, atol=0)

    def _passing_total(self, truth: Truth) -> Floats:
        """Return the passing bound of a base or a sum, including the output's own rounding."""
        own = np.abs(truth.values.sum(axis=1) + truth.base - truth.prediction)
        few = self._few_roundings(truth) * np.maximum(truth.size, np.abs(truth.base))
        return np.asarray(PASSING_SHARE * np.abs(truth.values).sum(axis=1) + few + own)

    def _few_roundings(self, truth: Truth) -> float:
        coarsest = coarser(self.precision, truth.problem.model.precision)
        return _FEW_ROUNDINGS * relative_bound(coarsest, chain=0, scattered=0)

    def _tighten_if_swapped(
        self, truth: Truth, actual: Floats, error: Floats, bound: Floats
    ) -> None:
        """Lower the bound, in place, for rows that hold the exact values in the wrong columns.

        Accumulated rounding cannot swap two columns. Only a few roundings can, where two values
        are neighbouring floats, so that is all that such a row is allowed.
        """
        few = self._few_roundings(truth)
        is_open = (error > few * truth.largest) & (error <= bound)
        rows = np.flatnonzero(is_open.reshape(len(truth), -1).any(axis=1))
        left: Floats = np.sort(actual[rows], axis=1) - np.sort(truth.values[rows], axis=1)
        is_swapped = is_open[rows] & (truth.gathered(abs(left)) <= _LEFT_BY_SORTING * error[rows])
        if is_swapped.any():
            bound[rows] = np.where(is_swapped, few * truth[rows].reach, bound[rows])


def _passing_value(truth: Truth, error: Floats, bound: Floats) -> Floats:
    """Return the passing bound of values, which is a share of the row's largest true value.

    If all true values of a row are zero, it is a share of the largest effect of a single player.
    """
    passing: Floats = PASSING_SHARE * truth.largest
    is_open = (error > passing) & (error <= bound)
    if (rows := np.flatnonzero(is_open.reshape(len(truth), -1).any(axis=1))).size:
        part = truth[rows]
        noise = _OWN_NOISE * part.reach
        is_zero = part.largest <= noise
        if is_zero.any():
            passing[rows] += np.where(is_zero, PASSING_SHARE * _largest_single_effect(part), 0)
        passing[rows] += noise
    return passing


def _largest_single_effect(truth: Truth) -> Floats:
    """Return the largest |v(i) − v(∅)|, which gives a size to a row whose true values cancel."""
    problem = truth.problem.encoded
    # Of a large image, the first pixels must do.
    players = np.arange(min(problem.n_players, max(1, _MASK_CELLS // problem.model.width)))
    alone = players[:, None] == problem.game.players(problem.model.width)
    singles = problem.game.values(problem.model, problem.X, alone)
    effects = np.abs(singles - truth.base.reshape(len(truth), -1, 1)).max(axis=-1)
    return np.asarray(effects.reshape(truth.base.shape))
