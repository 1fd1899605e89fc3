"""A sampler is right if its error goes to zero as its budget grows.

Below, M is the number of features, and the scale is that of the rounding bound.

### The test for bias

A check must hold on average over seeds, so a sampler need not add up in a single run. The first
stage picks up to three entries whose mean error exceeds 2.5 standard errors. Later stages test only
those entries, with fresh seeds. A sampler that is exact in 8 runs of the first stage passes at
once.

Stages, as seeds × budget:

- The scenario `bias` runs 32 × 512, 32 × 2,048 and 32 × 8,192.
- Its wide model has 17 features, and keeps the budgets below 2^M / M, so that the sampler cannot
  enumerate the coalitions. A `max_features` of 10 to 16 makes that model narrower and its budgets
  smaller: 85, 170 and 341 for 12 features.
- Other scenarios run 8 × 16, 8 × 32, 32 × 64 and 32 × 256.

A later stage with 32 seeds finds an error if the mean error exceeds:

    9.6 × standard error + 8 × scale / budget + rounding bound

Half of the second term covers events that are too rare to be seen, by Bernstein's inequality. The
other half leaves room for a bias of order 1 / budget, as KernelSHAP has. That half grows for an
interaction index: a regression that fits T terms to M × budget coalitions may lose the share T / (M
× budget) of their true size.

A right sampler's bias can be larger still, as that of a median of blocks is on a wide AND. So
shapcheck confirms each error with 8 fresh seeds at 4, 16 and 64 times the budget, up to 32,768:

- If the error falls within the second term, or faster than the cube root of the budget, the check
  passes. The pass then admits a bias of the size that was found.
- If it falls more slowly, the check fails. This is decided at a budget of at least 16 M, or at the
  last one that fits in memory.
- If the sampler enumerates at those budgets or refuses them, the check fails.

An explainer that ignores its seed has no standard error. It is judged by single runs at up to 16
times the budget, against Hoeffding's bound. If its error stays the same over three budgets, only an
unseen event is allowed for. Its errors are confirmed in the same way.

A pass states the bias that it would have seen: one that lies two standard errors past both the
first and the last threshold. Only cases in which the sampler had to sample count for that, and a
`max_features` below 10 leaves none.

### The test for convergence

The check `convergence` compares the error at budgets of 256 and 4,002. It should fall to a quarter.
If it stays above 42%, fresh seeds at 8,002 decide.

Failure:
    The noise stalls: The standard deviation over 32 seeds is at 8,002 still 51% of that at 256. It
        should be 18%.
    The budget is capped: The output varies with the seed, but is the same at 2,002 and 4,002.
    Large budgets go wrong: The mean of 32 seeds at 8,002 is wrong, by the test for bias.

A sampler that enumerates 4 features is also tested on 16, where 4,095 and 71% take the place of
8,002 and 51%.

### The chance of a false alarm

A right sampler fails a whole run with a chance below 1 in 10,000, if its bias vanishes at least as
fast as its noise. docs/figures.md#false-alarms-on-samplers measures that by simulation.

- Student's t with 31 degrees of freedom exceeds 9.6 with a chance below 1e-10. This assumes that
  one run, a mean of at least 64 draws, is near normal. The second term covers rare events, for
  which it is not.
- One comparison makes at most six such tests, on three entries in two stages. So even 150,000
  comparisons, far more than a default run makes, stay below 1e-4.
- A false failure of `convergence` needs a variance ratio of 2.75 times its expected value, and then
  another of 8 times. Under the F distribution, that chance is below 1e-9 for each of at most 40
  cases.

Implementation:

`on_average` turns any check into a test for bias.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from shapcheck.checks import outputs
from shapcheck.checks.check import EXACT_VALUES, Equality, declare
from shapcheck.checks.tolerance import Comparison, Judgement, NotApplicable, Verdict
from shapcheck.checks.trial import FIRST_BUDGET, Trial
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.attribution import Attribution, term_count
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.faults import Fault, Faulted

# The seeds behind a failure.
SEEDS = 32
# Student's t with 31 degrees of freedom exceeds this size with a chance below 1e-10.
ACCUSE_T = 9.6
# An entry whose mean error has at least this t is tested further.
SUSPECT_T = 2.5
# In units of scale / budget: room for events too rare to be seen, and for a vanishing bias.
RARE = 8.0
# The most entries that are tested further.
SUSPECTS = 3
UNIT = "One unit of budget is one permutation of the M features, or M coalitions."
# An explainer that ignores its seed has only one run for each budget. It gets Hoeffding's bound at
# these log-odds, and budgets that are this many times larger.
_LOG_ODDS = 24.0
_SINGLE_BOOST = 16
# The most numbers that a vectorised sampler may have to hold for one call.
_MAX_NUMBERS = 2**26
# Each stage is a number of seeds and a budget.
Stages = Sequence[tuple[int, int]]
# A sampler that is exact in this many runs of a stage enumerates, or has no noise on the model.
_EXACT_RUNS = 8
# Below this budget, a run is too far from normal for the deep stages to be moved there.
_LEAST_DEEP = 100
# An accusation is confirmed with this many seeds, at these multiples of its budget.
_CONFIRMING_SEEDS, _CONFIRMING, _LARGEST_BUDGET = 8, (4, 16, 64), 2**15
# In a wide AND, a feature counts only when it comes last, which is once in M permutations. A run
# needs this many such events for each feature before an error that stays tells of a bias.
_EVENTS = 16
# The budgets of `convergence`.
_SMALL, _LARGEST = 256, 8002
# These two are chosen so that means over them are not equal by chance.
_HALF, _LARGE = 2002, 4002
# A variance this many times larger than a right sampler's is suspect, and is a failure.
_SUSPECT, _ACCUSE = 2.75, 8
# The features of a case that is narrow enough to show whether a sampler enumerates.
_NARROW = 4
_STALLS = """\
model, seed = make_model(), options["seed"]

def values(seed, budget):
    return copies(explain(model, *rows(), seed=seed, budget=budget))[0]

def spread(budget):
    runs = [values(each, budget) for each in spaced_seeds(seed + 1, {seeds}, budget)]
    return np.sqrt(np.var(runs, axis=0, ddof=1).mean())

if np.array_equal(values(seed, {half}), values(seed, {large})):
    # The budget no longer matters, so the seed must not.
    assert_within(values(seed + 1, {large}), values(seed, {large}), 2 * BOUND)
small, large = spread({small}), spread({largest})
assert large <= max({share:.3f} * small, BOUND.max()), ("the spread stays", small, large)"""


BRIEF: Stages = ((8, FIRST_BUDGET), (8, 32), (SEEDS, 64), (SEEDS, 256))
DEEP: Stages = ((SEEDS, 512), (SEEDS, 2048), (SEEDS, 8192))


@dataclass(frozen=True)
class _Sample:
    """The runs of one check at one budget, with one comparison for each seed."""

    runs: Sequence[Comparison]
    budget: int

    @property
    def errors(self) -> Floats:
        return np.array([run.actual - run.expected for run in self.runs])

    @property
    def mean(self) -> Floats:
        return np.asarray(self.errors.mean(axis=0))

    @property
    def standard_error(self) -> Floats:
        return np.asarray(self.errors.std(axis=0, ddof=1) / np.sqrt(len(self.runs)))

    @property
    def is_constant(self) -> bool:
        return bool((np.ptp(self.errors, axis=0) <= self.runs[0].bound).all())


# Runs the check with a number of seeds at a budget.
_Sampler = Callable[[int, int], _Sample]
# Tells whether the error in some entries of a sample persists at larger budgets.
_Confirmer = Callable[[_Sample, Bools], bool]


def sampled_budget(trial: Trial) -> int:
    """Return the largest budget that cannot cover every coalition, and so forces sampling."""
    players = min(trial.case.game.player_count(trial.case.n_features), 62)
    return int((2**players - 3) // players)


def stages_for(trial: Trial, *, deep: bool) -> Stages:
    """Choose the stages. On a wide model, deep ones stay below the budget that could enumerate."""
    most = sampled_budget(trial)
    if not deep or most < _LEAST_DEEP:
        return DEEP if deep else BRIEF
    return [(count, min(budget, most >> 2 - at)) for at, (count, budget) in enumerate(DEEP)]


def bias_in(trial: Trial, runs: Sequence[Comparison]) -> Fault | None:
    """Return a fault if the mean of these runs, at the trial's budget, is wrong in any entry."""
    sample, first = _Sample(runs, trial.budget), runs[0]
    scale = trial.truth.spread(trial.truth.scale, first.expected)
    allowed = RARE * scale / trial.budget + ACCUSE_T * sample.standard_error
    if sample.is_constant:
        allowed = 2 * scale * np.sqrt(_LOG_ODDS / trial.budget / 2)
    return _accusation(sample, np.ones(scale.shape, dtype=np.bool_), first.bound + allowed)


def spaced_seeds(seed: int | str, count: int, budget: int) -> list[int]:
    """Derive seeds that lie far apart, because samplers often use `seed + 1` themselves."""
    source = random.Random(f"{seed}/{budget}")
    return [source.randrange(2**31) for _ in range(count)]


def reseeded(trial: Trial, count: int, budget: int) -> list[Trial]:
    """Return follow-ups with `count` seeds. At its own budget, the trial itself is the first."""
    trials = [trial.with_seed(seed, budget) for seed in spaced_seeds(trial.seed, count, budget)]
    return [trial, *trials[1:]] if budget == trial.budget else trials


def on_average(
    judge: Callable[[Trial], Verdict], trial: Trial, stages: Stages, span: float | None = None
) -> Judgement:
    """Judge whether a check holds for the mean of a sampler's runs.

    Args:
        span: The largest contribution of one draw, if that is known to be below the scale.
    """
    first = judge(trial)
    if not isinstance(first, Comparison):
        return Judgement(first)
    size = trial.truth.scale if span is None else np.full_like(trial.truth.size, span)
    room = _room_for_terms(trial, size)
    judged = _in_stages(
        judge, trial, stages, first, trial.truth.spread(room * size, first.expected)
    )
    return replace(judged, resolution=judged.resolution and float(room.max()) * judged.resolution)


def _room_for_terms(trial: Trial, scale: Floats) -> Floats:
    """For each prediction, how many times `RARE × scale / budget` an estimate may be biased.

    Half of that allowance is Bernstein's bound for unseen events, and half is for a vanishing
    bias. That half must grow where a regression fits T terms to N = M × budget coalitions. Its fit
    is the truth projected onto the directions that were sampled, or shrunk by a ridge that stands
    in for the missing ones. With sampled directions spread evenly, the mean fit keeps the share
    min(1, N / T) of the truth, or N / (N + T) with the ridge. Both lose at most the share T / N.
    So a term or a sum of true size s has a bias of at most (T / M) × s / budget.
    """
    truth, players = trial.truth, trial.truth.problem.n_players
    true_size = np.maximum(truth.largest, np.abs(truth.prediction - truth.base))
    bias = term_count(players, trial.index.order) / players * true_size
    return np.asarray(np.maximum(1, 1 / 2 + bias / (RARE * np.where(scale > 0, scale, np.inf))))


def _in_stages(
    judge: Callable[[Trial], Verdict],
    trial: Trial,
    stages: Stages,
    first: Comparison,
    scale: Floats,
) -> Judgement:
    """Run the first stage, and go on by seeds or by single runs, as the sampler allows."""
    # A small budget can hit the truth by chance, so the deep stages always run.
    if first.fault() is None and stages[0][1] == trial.budget:
        return Judgement()

    def sample(count: int, budget: int) -> _Sample:
        verdicts = map(judge, reseeded(trial, count, budget))
        return _Sample([run for run in verdicts if isinstance(run, Comparison)], budget)

    def stays(found: _Sample, accused: Bools) -> bool:
        return trial.is_screening or _error_persists(trial, found, accused, sample, scale)

    if not any(run.wrong.any() for run in sample(_EXACT_RUNS, stages[0][1]).runs):
        return Judgement()
    screen = sample(*stages[0])
    if not np.isfinite(screen.errors).all():
        return Judgement(next(run.fault() for run in screen.runs if np.isinf(run.error).any()))
    if screen.is_constant:
        if screen.runs[0].fault() is None:
            return Judgement()
        budgets = _affordable(trial, _boosted(trial, stages))
        judged = _without_seeds(screen, budgets, sample, stays, scale)
        if judged is not None:
            return judged
    return _with_seeds(screen, stages[1:], sample, stays, scale)


def _with_seeds(
    screen: _Sample, stages: Stages, sample: _Sampler, stays: _Confirmer, scale: Floats
) -> Judgement:
    """Test the first stage's suspects in the later stages, until each is cleared or proven."""
    rounding, last = screen.runs[0].bound, stages[-1][1]
    floor = rounding + RARE * scale / last
    suspects, excused = _most_suspect(screen, floor), np.zeros(scale.shape)
    for count, budget in stages:
        if not suspects.any():
            break
        latest = sample(count, budget)
        allowed = rounding + RARE * scale / budget + ACCUSE_T * latest.standard_error
        if count >= SEEDS and (fault := _accusation(latest, suspects, allowed)):
            accused = suspects & ~(np.abs(latest.mean) <= allowed)
            if stays(latest, accused):
                return Judgement(fault)
            suspects &= ~accused
            excused = np.where(accused, np.abs(latest.mean), excused)
        alike = latest.mean * np.sign(screen.mean)
        suspects &= ~(alike <= np.maximum(floor, SUSPECT_T * latest.standard_error))
    # A bias two standard errors past both the first and the last threshold is nearly always seen.
    gain = np.sqrt(len(screen.runs) * screen.budget / (SEEDS * last))
    seen = np.maximum(SUSPECT_T + 2, (ACCUSE_T + 2) * gain) * screen.standard_error + floor
    return Judgement(resolution=_share_of_scale(np.maximum(seen, excused), scale))


def _without_seeds(
    screen: _Sample, budgets: Sequence[int], sample: _Sampler, stays: _Confirmer, scale: Floats
) -> Judgement | None:
    """Judge by single runs at large budgets. Return None if the seed turns out to matter."""
    rounding, waiting = screen.runs[0].bound, list(budgets[1:])
    taken = [sample(2, budgets[0])]
    while (latest := taken[-1]).is_constant:
        # If the error does not move, only an unseen event can explain it. Otherwise Hoeffding's
        # bound applies.
        still = np.ptp([each.mean for each in (screen, *taken)], axis=0) <= rounding
        odds = _LOG_ODDS / latest.budget
        allowed = rounding + 2 * scale * np.where(still & (len(taken) > 1), odds, np.sqrt(odds / 2))
        if fault := _accusation(latest, np.ones(scale.shape, dtype=np.bool_), allowed):
            if stays(latest, ~(np.abs(latest.mean) <= allowed)):
                return Judgement(fault)
            allowed = np.maximum(allowed, np.abs(latest.mean))
        if not waiting or (np.abs(latest.mean) <= rounding + RARE * scale / latest.budget).all():
            return Judgement(resolution=_share_of_scale(allowed, scale))
        taken.append(sample(2, waiting.pop(0)))
    return None


def _error_persists(
    trial: Trial, found: _Sample, accused: Bools, sample: _Sampler, scale: Floats
) -> bool:
    """Return whether the error of an accused entry persists at larger budgets, and so is a bias.

    A right sampler's bias may be far above the allowance, as that of a median of blocks is, but it
    falls at least as its noise does, with the square root of the budget. A wrong sampler's error
    stays. The cube root lies between the two. Where no larger budget can be run, the accusation
    stands.
    """
    size, sign, is_above = np.abs(found.mean), np.sign(found.mean), accused
    if not np.isfinite(size).all():
        return True
    with suppress(Faulted, Unsupported):
        for budget in _larger_budgets(trial, found.budget, sample):
            later = sample(min(_CONFIRMING_SEEDS, len(found.runs)), budget)
            if not np.isfinite(later.mean).all():
                return True
            error, noise = sign * later.mean, SUSPECT_T * later.standard_error
            accused = accused & (error > found.runs[0].bound + RARE * scale / budget)
            beyond = error - size * (found.budget / budget) ** (1 / 3)
            is_above = accused & (beyond > 0)
            is_telling = budget >= _EVENTS * trial.truth.problem.n_players
            if not accused.any() or (is_telling and (is_above & (beyond > noise)).any()):
                break
    return bool(is_above.any())


def _larger_budgets(trial: Trial, budget: int, sample: _Sampler) -> Iterator[int]:
    """Yield the budgets at which to confirm an error that was found at this budget.

    A run that enumerates most coalitions says nothing of a sampler's sampling branch, and so must
    not clear it.
    """
    wanted = [min(multiple * budget, _LARGEST_BUDGET) for multiple in _CONFIRMING]
    most = sampled_budget(trial)
    for larger in (each for each in _affordable(trial, wanted) if each >= 2 * budget):
        may_enumerate = budget <= most < 2 * larger
        if may_enumerate and not any(run.wrong.any() for run in sample(2, most + 2).runs):
            return
        yield larger


def _most_suspect(screen: _Sample, floor: Floats) -> Bools:
    """Mark the few entries whose mean error most exceeds both their noise and the floor."""
    size, noise = np.abs(screen.mean), screen.standard_error
    excess = size - np.maximum(floor, SUSPECT_T * noise)
    chosen = np.zeros(excess.shape, dtype=np.bool_)
    chosen.flat[np.argsort(-excess, axis=None, kind="stable")[:SUSPECTS]] = True
    return chosen & (excess > 0)


def _accusation(sample: _Sample, suspects: Bools, allowed: Floats) -> Fault | None:
    """Return a fault if the sample's mean is beyond what is allowed in a suspect entry."""
    first = sample.runs[0]
    expected = np.mean([run.expected for run in sample.runs], axis=0)
    actual = np.mean([run.actual for run in sample.runs], axis=0)
    message = (
        f"{first.message} This is the mean of {len(sample.runs)} seeds at a budget of "
        f"{sample.budget}, and the bound includes the sampling error. {UNIT}"
    )
    fault = Comparison(message, expected, actual, allowed, first.axes).without(~suspects).fault()
    return fault and replace(fault, budget=sample.budget)


def _boosted(trial: Trial, stages: Stages) -> list[int]:
    """Choose budgets for single runs. If the stages force a sampler to sample, so do these."""
    room = sampled_budget(trial) / stages[-1][1]
    boost = min(_SINGLE_BOOST, room) if room >= 1 else _SINGLE_BOOST
    return [int(boost * budget) for _, budget in stages[1:]]


def _affordable(trial: Trial, budgets: Sequence[int]) -> list[int]:
    """Cap the budgets, so that a vectorised sampler's inputs still fit in memory."""
    case = trial.case
    rows = case.X.shape[0] * max(1, case.game.background_size)
    most = max(256, _MAX_NUMBERS // (rows * case.n_features**2))
    return sorted({min(budget, most) for budget in budgets})


def _share_of_scale(bias: Floats, scale: Floats) -> float:
    judged = (scale > 0) & np.isfinite(bias)
    return float((bias[judged] / scale[judged]).max(initial=0))


def _convergence_statements(fault: Fault, truth: Attribution) -> Equality | str:
    if fault.mismatch:
        return EXACT_VALUES
    largest = fault.budget or _LARGE
    budgets = {"small": _SMALL, "half": _HALF, "large": _LARGE, "largest": largest}
    return _STALLS.format(seeds=SEEDS, share=_error_ratio(_ACCUSE, largest), **budgets)


@declare("sampling", samplers="only", regression=_convergence_statements)
def convergence(trial: Trial) -> Verdict:
    """The error falls as the budget grows."""
    trial.answer()
    largest = _LARGEST
    if sampled_budget(trial) >= _LARGE:
        largest = min(largest, sampled_budget(trial))
        _require_enumeration(trial)
    small, large = reseeded(trial, 12, _SMALL), reseeded(trial, 3, _LARGE)
    is_seeded = _deviation(large) > _floor(trial, _LARGE)
    if is_seeded and np.array_equal(large[0].values, trial.with_seed(large[0].seed, _HALF).values):
        message = f"Its values change with the seed, but are identical at budgets of {_HALF} and"
        return _stall(f"{message} {_LARGE}", _LARGE)
    if _error(large) <= max(_error_ratio(_SUSPECT, _LARGE) * _error(small), _floor(trial, _LARGE)):
        return None
    if _deviation(large) <= trial.bound.max():
        return _bias(large)
    if _error(reseeded(trial, 8, largest)) <= _error_ratio(_SUSPECT, largest) * _error(small):
        return None
    before = _deviation(reseeded(trial.with_seed(trial.seed + 1, trial.budget), SEEDS, _SMALL))
    after = _deviation(runs := reseeded(trial, SEEDS, largest))
    if after <= max(_error_ratio(_ACCUSE, largest) * before, _floor(trial, largest)):
        return _bias(runs)
    message = f"Its standard deviation over {SEEDS} seeds is {before:.3g} at a budget of {_SMALL}"
    return _stall(f"{message}, and still {after:.3g} at {largest}", largest)


def _require_enumeration(trial: Trial) -> None:
    """Skip a costly wide case, unless the sampler enumerates narrow ones and so needs it."""
    narrow = trial.case.with_features(range(_NARROW))
    if narrow and _deviation(reseeded(trial.follow_up(narrow), 3, _SMALL)) > trial.bound.max():
        raise NotApplicable(
            "the sampler also samples on models with few features, so a wide model adds nothing"
        )


def _stall(evidence: str, budget: int) -> Fault:
    return Fault("wrong", f"The sampler does not converge. {evidence}. {UNIT}", budget=budget)


def _bias(runs: Sequence[Trial]) -> Fault | None:
    """Return a fault if runs at a large budget are biased."""
    try:
        compared = [outputs.values.judge(run) for run in runs]
    except NotApplicable:
        return None
    fault = bias_in(runs[0], [each for each in compared if isinstance(each, Comparison)])
    return fault and replace(fault, name="large budget")


def _error_ratio(multiple: float, budget: int) -> float:
    """Return the error at this budget over that at `_SMALL`, for a multiple of the due variance."""
    return float(np.sqrt(multiple * _SMALL / budget))


def _error(runs: Sequence[Trial]) -> float:
    """Return the root mean square error, or the deviation where the truth does not apply."""
    try:
        runs[0].require_truth()
    except NotApplicable:
        return _deviation(runs)
    errors = np.array([run.values - run.truth.values for run in runs])
    return float(np.sqrt(np.mean(errors**2)))


def _deviation(runs: Sequence[Trial]) -> float:
    """Return the root mean square of the entries' standard deviations over the runs."""
    return float(np.sqrt(np.var([run.values for run in runs], axis=0, ddof=1).mean()))


def _floor(trial: Trial, budget: int) -> float:
    """Return the error that rounding and rare events can explain at this budget."""
    return float((trial.bound + RARE * trial.truth.scale / budget).max())
