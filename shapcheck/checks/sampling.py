"""A sampler's noise falls as its budget grows."""

import numpy as np

from shapcheck.checks.check import declare
from shapcheck.checks.statistics import RARE, SEEDS, reseeded
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import Verdict
from shapcheck.contract.faults import Fault

# Sixteen times the budget should leave a quarter of the spread.
_SUSPECT_SHARE = 7**-0.5
_ACCUSE_SHARE = 2**-0.5
# No mean over the one equals a mean over the other by chance.
_LARGE_BUDGETS = (2002, 6002)
_REGRESSION = f"""\
model, seed = make_model(), options["seed"]

def values(seed, budget):
    return copies(explain(model, *rows(), seed=seed, budget=budget))[0]

def spread(budget):
    runs = [values(each, budget) for each in spaced_seeds(seed + 1, {SEEDS}, budget)]
    return np.sqrt(np.var(runs, axis=0, ddof=1).mean())

small, large = spread(256), spread(4096)
assert large <= max(small / np.sqrt(2), BOUND.max()), ("the spread stays", small, large)
if np.array_equal(values(seed, 2002), values(seed, 6002)):
    # The budget no longer matters, so the seed must not.
    assert_within(values(seed + 1, 6002), values(seed, 6002), 2 * BOUND)"""


@declare("sampling", samplers="only", regression=_REGRESSION)
def convergence(trial: Trial) -> Verdict:
    """The spread over seeds falls as the budget grows."""
    trial.answer()
    if _spread(trial, 256, trial.seed) > _SUSPECT_SHARE * _spread(trial, 16, trial.seed):
        small, large = (_spread(trial, budget, trial.seed + 1) for budget in (256, 4096))
        if large > max(_ACCUSE_SHARE * small, _floor(trial, 4096)):
            return Fault(
                "wrong",
                f"The sampler does not converge. Its standard deviation over {SEEDS} seeds is "
                f"{small:.3g} at a budget of 256, and still {large:.3g} at 4096.",
            )
    low, high = (trial.at(trial.seed, budget).values for budget in _LARGE_BUDGETS)
    if np.array_equal(low, high):
        other = trial.at(trial.seed + 1, _LARGE_BUDGETS[1]).values
        if np.abs(other - high).max() > _floor(trial, _LARGE_BUDGETS[1]):
            return Fault(
                "wrong",
                "The sampler does not converge. Its values depend on the seed, and are the same "
                "at budgets of {} and {}.".format(*_LARGE_BUDGETS),
            )
    return None


def _spread(trial: Trial, budget: int, seed: int) -> float:
    """The root mean square of the standard deviations, or 0 if that is only rounding."""
    runs = [each.values for each in reseeded(trial.at(seed, trial.budget), SEEDS, budget)]
    spread = float(np.sqrt(np.var(runs, axis=0, ddof=1).mean()))
    return spread if spread > trial.bound.max() else 0.0


def _floor(trial: Trial, budget: int) -> float:
    return float((trial.bound + RARE * trial.truth.scale / budget).max())
