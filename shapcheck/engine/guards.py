"""A guard is a number in the baseline that must not get worse.

A known fault can spread to more inputs, and a right sampler can become twice as noisy, with no
verdict changing. So an update records these numbers too. If one gets worse, its item is red, with
`change` set to "grown".

Quantity:
    `smallest gap`: How far apart the values of a column must be for a right answer, to a factor of
        2.
    `largest input`, `size of outputs`: The most extreme magnitude that is still right, to a factor
        of 2.
    A size, such as `background rows`: The largest size that is still right.
    `error with …`, `error on case …`: A sampler's typical error on a fixed game, over 64 fixed
        seeds at a budget of 16.

The first three are boundaries of a known fault. A later run edits the failing case to the recorded
value, and makes one call. It is red if that call is now wrong by more than four times the rounding
bound. No boundary is recorded for a sampler, for a crash, or for numbers that vary.

A sampler's error belongs to its item `noise-convergence`. It is red if it has grown by a fifth, and
by 6.5 standard errors. So another stream of random numbers stays green, while half as many samples
or the loss of antithetic pairs is red. A sampler that ignores its seed has only one run to compare,
so its error may have to grow tenfold.

Implementation:

A `Dial` turns one quantity of the failing case towards ordinary input, and bisection finds the
first setting at which the explainer is right. One wrong answer at that setting is a proof, so a
later run need not repeat the bisection.

Nothing here depends on the run's seed, its profile or the order of its items.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapcheck.cases import Analytic, Case
from shapcheck.checks import Fault, NotApplicable, Trial
from shapcheck.checks.sampling import UNIT, spaced_seeds
from shapcheck.contract.arrays import Floats, in_float32
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.faults import Faulted
from shapcheck.contract.kinds import CALLABLES
from shapcheck.engine.diagnosis import Diagnosis
from shapcheck.engine.items import failure_of
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.plan import Item
from shapcheck.engine.results import Failure, Guard, Symptom
from shapcheck.engine.sweep import Sweep
from shapcheck.oracles import Product
from shapcheck.scenarios.estimates import benchmark_case

# Boundaries of known faults

# The other checks fail as a consequence of these, and would only repeat their boundaries.
_CHECKS = ("runs", "values", "base", "off-diagonals")
# Ordinary cases have no gaps or outputs below the first size, and no numbers above the second.
_SMALL, _LARGE = 2.0**-10, 2.0**16
# At a boundary the error may be just within its bound, where rounding can tip it over.
_BEYOND_BOUND = 4


@dataclass(frozen=True)
class Dial:
    """One quantity of a failing case that can be turned towards ordinary input.

    Attributes:
        settings: Its values, from the nearest to the failing case to the most ordinary.
        trial_at: Gives the trial with the quantity at a setting, if there is one.
    """

    quantity: str
    settings: Sequence[float]
    trial_at: Callable[[float], Trial | None]


def is_clear(verdict: Fault | bool) -> bool:
    """Whether the verdict is a fault that neither rounding nor a busy machine can have caused."""
    if not isinstance(verdict, Fault) or verdict.kind in ("hung", "memory"):
        return False
    if (found := verdict.mismatch) is None:
        return True
    error = abs(found.actual[found.where] - found.expected[found.where])
    return not error <= _BEYOND_BOUND * found.bound


def boundaries(item: Item, standard: Sweep, trial: Trial, symptom: Symptom) -> Iterator[Guard]:
    """Find where a known fault begins, along each quantity that is unusual in its failing trial."""
    is_steady = symptom.fingerprint is not None and not (
        trial.fatalities or trial.explainer.sampling
    )
    if item.check.name not in _CHECKS or not is_steady:
        return
    dials = list(_dials(trial))
    if standard.climber and (smaller := _size_before(item, standard, symptom.position)):
        dials.append(_size_dial(standard, trial, smaller))
    for dial in dials:
        if (setting := _first_right(item, dial)) is not None:
            yield Guard(item.id, dial.quantity, setting)


def crossed(
    item: Item, standard: Sweep, trial: Trial, guards: Sequence[Guard]
) -> Iterator[tuple[Guard, Trial, Fault]]:
    """Yield each recorded boundary at which the explainer is now wrong, with the evidence."""
    for guard in guards if item.check.name in _CHECKS else ():
        sizes = [_size_dial(standard, trial, int(guard.value))] if standard.climber else []
        for dial in (*_dials(trial), *sizes):
            if dial.quantity == guard.quantity and (turned := dial.trial_at(guard.value)):
                verdict = verdict_of(item.check, turned)
                if isinstance(verdict, Fault) and is_clear(verdict):
                    yield guard, turned, verdict


def _first_right(item: Item, dial: Dial) -> float | None:
    def is_right(at: int) -> bool:
        trial = dial.trial_at(dial.settings[at])
        return trial is not None and verdict_of(item.check, trial) is True

    wrong, right = -1, len(dial.settings) - 1
    if right < 0 or not is_right(right):
        return None
    while right - wrong > 1:
        # The sizes of a ladder lie just past round limits, so the first setting is often right.
        middle = (wrong + right) // 2 if wrong >= 0 else 0
        wrong, right = (wrong, middle) if is_right(middle) else (middle, right)
    return float(dial.settings[right])


def _dials(trial: Trial) -> Iterator[Dial]:
    """The dials of closeness and of magnitude, where the case is unusual in them."""
    cells = np.vstack(trial.case.tables)
    columns = [np.unique(column[np.isfinite(column)]) for column in cells.T]
    close = {
        j: column
        for j, column in enumerate(columns)
        if len(column) > 1 and np.diff(column).min() < _SMALL * max(1, np.abs(column).max())
    }
    if close:
        gap = min(np.diff(column).min() for column in close.values())
        size = max(1, *(np.abs(column).max() for column in close.values()))
        yield Dial("smallest gap", _doublings(gap, size / 8), partial(_spread, trial, close))
    if (widest := max(np.ptp(each) if each.size else 0 for each in columns)) > _LARGE:
        yield Dial("largest input", _doublings(widest / 2, 4), partial(_clipped, trial))
    scale = float(trial.truth.scale.max())
    if 0 < scale < _SMALL or _LARGE < scale < math.inf:
        yield Dial("size of outputs", _doublings(scale, 1), partial(_scaled, trial))


def _doublings(start: float, end: float) -> list[float]:
    """The powers of two after `start` and up to `end`, with three digits."""
    first, last = (round(math.log2(min(each, 2.0**1000))) for each in (start, end))
    step = 1 if last > first else -1
    return [float(f"{2.0**power:.3g}") for power in range(first + step, last + step, step)]


def _spread(trial: Trial, close: dict[int, Floats], gap: float) -> Trial:
    """Move the distinct values of these columns at least `gap` apart, and keep their order."""

    def spread(rows: Floats) -> Floats:
        rows = rows.copy()
        for j, values in close.items():
            shifts = np.append(0, np.maximum(gap - np.diff(values), 0).cumsum())
            is_finite = np.isfinite(rows[:, j])
            places = np.searchsorted(values, rows[is_finite, j])
            rows[is_finite, j] += shifts[places] - shifts[-1] / 2
        return rows

    return _with_cells(trial, spread)


def _clipped(trial: Trial, size: float) -> Trial:
    return _with_cells(trial, lambda rows: np.where(np.isinf(rows), rows, rows.clip(-size, size)))


def _with_cells(trial: Trial, change: Callable[[Floats], Floats]) -> Trial:
    case = trial.case.map_rows(change)
    return trial.with_case(case if "float64" in trial.case.traits else case.map_rows(in_float32))


def _scaled(trial: Trial, size: float) -> Trial | None:
    model = trial.case.model.scaled(2.0 ** round(math.log2(size / trial.truth.scale.max())))
    return None if model is None else trial.with_case(replace(trial.case, model=model))


def _size_before(item: Item, standard: Sweep, failing: int | None) -> int | None:
    """The ladder's size before the failing one. None if sizes between them may take too long."""
    climber, before = standard.climber, None
    assert climber is not None
    for size in map(climber.size_of, standard.trials(interactions=item.wants_interactions)):
        if size == failing:
            shortfall = climber.shortfall(interactions=item.wants_interactions)
            return None if shortfall and shortfall.is_slow and shortfall.size < size else before
        before = size
    return None


def _size_dial(standard: Sweep, trial: Trial, smallest: int) -> Dial:
    """Cut the failing case down item by item or, if it cannot be cut, take the ladder's size."""
    climber, ladder = standard.climber, standard.unit.scenario.ladder
    assert climber is not None
    assert ladder is not None
    whole = next((each for each in trial.case.dimensions() if each.unit == ladder.unit), None)
    if whole is None:
        return Dial(ladder.unit, [smallest], lambda size: climber.trial_at(int(size)))

    def cut(size: float) -> Trial | None:
        case = whole.keep(range(int(size))) if 0 < size < whole.size else None
        return None if case is None else trial.with_case(case)

    return Dial(ladder.unit, range(whole.size - 1, smallest - 1, -1), cut)


# A sampler's error

_SEEDS, _FIRST_SEEDS, _BUDGET = 64, 8, 16
_FEATURES = 12
# The error must grow by this factor, and by so many standard errors. Student's t with 63 degrees
# of freedom exceeds that with a chance below 1e-8.
_GROWTH, _T = 1.2, 6.5
# If the first seeds show less growth than this, the others are not run.
_SUSPECT = 1.1
# A sampler that ignores its seed has one run, whose error another stream moves by about this share.
_ONE_RUN = 0.25
_NOISIER = Diagnosis("sampler's error")
_REMEDY = (
    "Look for samples that are no longer drawn or used, such as the reversed half of each pair, or "
    "for a new bias. If the change is intended, update the baseline."
)


def sampler_errors(item: Item, standard: Sweep) -> Iterator[Guard]:
    """Measure a sampler's error on each of the item's games."""
    for quantity, trial in _games(item, standard).items():
        if measured := _error(trial, _SEEDS):
            yield Guard(item.id, quantity, *(float(f"{each:.3g}") for each in measured))


def grown_error(item: Item, standard: Sweep, guards: Sequence[Guard]) -> Failure | None:
    """The failure of a sampler whose error has grown beyond chance since it was recorded."""
    games = _games(item, standard)
    for guard in (each for each in guards if each.quantity in games):
        trial = games[guard.quantity]
        first = _error(trial, _FIRST_SEEDS)
        if not (first and first[0] > _SUSPECT * guard.value and (now := _error(trial, _SEEDS))):
            continue
        allowed = max(math.log(_GROWTH), _T * math.hypot(now[1], guard.noise))
        if math.log(now[0] / guard.value) > allowed:
            message = (
                f"The sampler's typical error has grown from {guard.value:.3g} to {now[0]:.3g}, "
                f"over {_SEEDS} seeds at a budget of {_BUDGET}. {UNIT}"
            )
            failure = failure_of(item, trial, Fault("wrong", message, budget=_BUDGET), _NOISIER)
            return replace(failure, remedy=_REMEDY)
    return None


def _games(item: Item, standard: Sweep) -> dict[str, Trial]:
    """The trials on which the error is measured, by the name of their guard."""
    if item.check.samplers != "only" or "sampling" not in item.unit.scenario.groups:
        return {}
    scope, found = item.unit.scopes[0], {}
    for name, case in _wide_games() if scope.model_class in CALLABLES else ():
        if (admitted := scope.admit(case)) and (trial := standard.stored(admitted, 0)):
            found[f"error with {name}"] = trial
    return found or {f"error on case {at}": each for at, each in enumerate(standard.fixed[:2])}


def _wide_games() -> Iterator[tuple[str, Case]]:
    """Games with many noisy values, so that few runs measure the error well."""
    case = benchmark_case("triples", _FEATURES)
    rows = np.random.RandomState(0).choice([0.5, 1.0, 1.5], (6, _FEATURES))
    yield "one background row", replace(case, X=rows[:3])
    # An order and its reverse are exact for pairs, so the loss of either shows at once.
    assert isinstance(case.model, Analytic)
    oracle = case.model.oracle
    pairs = tuple(t for t in oracle.terms if isinstance(t, Product) and len(t.factors) <= 2)
    yield "pairs only", replace(case, X=rows[:1], model=Analytic(replace(oracle, terms=pairs)))
    yield (
        "three background rows",
        replace(case, X=rows[:3], background=rows[3:] * [[-1], [-1], [1]]),
    )


def _error(trial: Trial, count: int) -> tuple[float, float] | None:
    """The geometric mean of the runs' root mean square errors, and its relative standard error."""
    # Below the rounding bound, one error is as good as another.
    least = max(float(trial.bound.max()), float(np.finfo(np.float64).tiny))
    logs = []
    try:
        trial.require_truth()
        for seed in spaced_seeds("guard", count, _BUDGET):
            errors = trial.with_seed(seed, _BUDGET).values - trial.truth.values
            logs.append(math.log(max(float(np.sqrt(np.mean(errors**2))), least)))
    except (NotApplicable, Unsupported, Faulted):
        return None
    if not np.isfinite(logs).all():
        return None
    noise = float(np.std(logs, ddof=1)) / math.sqrt(count) if np.ptp(logs) > 1e-6 else _ONE_RUN
    return math.exp(np.mean(logs)), noise
