"""Judges a sampler: does a comparison hold on average, as the budget grows?

The first stage picks the entries that look biased. Later stages test only those, with fresh seeds
and larger budgets. docs/sampling.md derives the thresholds.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapcheck.checks.trial import FIRST_BUDGET, Trial
from shapcheck.checks.verdicts import Comparison, Judgement, Verdict
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.faults import Fault
from shapcheck.contract.terms import term_count

SEEDS = 32
# Student's t with 31 degrees of freedom exceeds this size with a chance below 1e-10.
ACCUSE_T = 9.6
SUSPECT_T = 2.5
# In units of scale / budget: room for events too rare to be seen, and for a vanishing bias.
RARE = 8.0
SUSPECTS = 3
UNIT = "One unit of budget is one permutation of the M features, or M coalitions."

# The same two for an explainer whose output does not vary with the seed, so that it has one run.
_LOG_ODDS = 24.0
_SINGLE_BOOST = 16
_MAX_NUMBERS = 2**26

Stages = Sequence[tuple[int, int]]
BRIEF: Stages = ((8, FIRST_BUDGET), (8, 32), (SEEDS, 64), (SEEDS, 256))
DEEP: Stages = ((SEEDS, 512), (SEEDS, 2048), (SEEDS, 8192))
# A sampler that is exact in this many runs of a stage enumerates, or has no noise on the model.
_EXACT_RUNS = 8
# Below this budget, a run is too far from normal for the deep stages to be moved there.
_LEAST_DEEP = 100
# With more terms than this, the room for a vanishing bias grows in proportion.
_TERMS_PER_PLAYER = 4


@dataclass(frozen=True)
class _Sample:
    """One comparison for each seed."""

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


def sampled_budget(trial: Trial) -> int:
    """The largest budget that does not pay for every coalition, so that a sampler must sample."""
    players = min(trial.case.game.player_count(trial.case.n_features), 62)
    return int((2**players - 3) // players)


def stages_for(trial: Trial, *, deep: bool) -> Stages:
    """On a wide model, the deep stages stay below the budget at which a sampler can enumerate."""
    most = sampled_budget(trial)
    if not deep or most < _LEAST_DEEP:
        return DEEP if deep else BRIEF
    return [(count, min(budget, most >> 2 - at)) for at, (count, budget) in enumerate(DEEP)]


def bias_in(trial: Trial, runs: Sequence[Comparison]) -> Fault | None:
    """The fault, if the mean of these runs at the trial's budget is wrong in any entry."""
    sample, first = _Sample(runs, trial.budget), runs[0]
    scale = trial.truth.spread(trial.truth.scale, first.expected)
    allowed = RARE * scale / trial.budget + ACCUSE_T * sample.standard_error
    if sample.is_constant:
        allowed = 2 * scale * np.sqrt(_LOG_ODDS / trial.budget / 2)
    return _accusation(sample, np.ones(scale.shape, dtype=np.bool_), first.bound + allowed)


def spaced_seeds(seed: int, count: int, budget: int) -> list[int]:
    """Seeds that lie far apart, since samplers often use `seed + 1` themselves."""
    source = random.Random(f"{seed}/{budget}")
    return [source.randrange(2**31) for _ in range(count)]


def reseeded(trial: Trial, count: int, budget: int) -> list[Trial]:
    trials = [trial.at(seed, budget) for seed in spaced_seeds(trial.seed, count, budget)]
    return [trial, *trials[1:]] if budget == trial.budget else trials


def on_average(
    judge: Callable[[Trial], Verdict], trial: Trial, stages: Stages, span: float | None = None
) -> Judgement:
    """`span` is the largest contribution of one draw, if a finer one is known than the scale."""
    first = judge(trial)
    if not isinstance(first, Comparison):
        return Judgement(first)
    size = trial.truth.scale if span is None else np.full_like(trial.truth.size, span)
    players = trial.truth.problem.n_players
    # A unit of budget grows with the players, and the bias of a regression with its terms.
    crowding = max(1.0, term_count(players, trial.index.order) / (_TERMS_PER_PLAYER * players))
    scale = trial.truth.spread(crowding * size, first.expected)
    judged = _in_stages(judge, trial, stages, first, scale)
    return replace(judged, resolution=judged.resolution and crowding * judged.resolution)


def _in_stages(
    judge: Callable[[Trial], Verdict],
    trial: Trial,
    stages: Stages,
    first: Comparison,
    scale: Floats,
) -> Judgement:
    # A small budget can hit the truth by chance, so the deep stages always run.
    if first.fault() is None and stages[0][1] == trial.budget:
        return Judgement()

    def sample(count: int, budget: int) -> _Sample:
        verdicts = map(judge, reseeded(trial, count, budget))
        return _Sample([run for run in verdicts if isinstance(run, Comparison)], budget)

    if not any(run.wrong.any() for run in sample(_EXACT_RUNS, stages[0][1]).runs):
        return Judgement()
    screen = sample(*stages[0])
    if not np.isfinite(screen.errors).all():
        return Judgement(next(run.fault() for run in screen.runs if np.isinf(run.error).any()))
    if screen.is_constant:
        if screen.runs[0].fault() is None:
            return Judgement()
        budgets = _affordable(trial, _boosted(trial, stages))
        judged = _without_seeds(screen, [sample(2, budgets[0])], budgets[1:], sample, scale)
        if judged is not None:
            return judged
    return _with_seeds(screen, stages[1:], sample, scale)


def _with_seeds(
    screen: _Sample, stages: Stages, sample: Callable[[int, int], _Sample], scale: Floats
) -> Judgement:
    rounding, last = screen.runs[0].bound, stages[-1][1]
    floor = rounding + RARE * scale / last
    suspects = _most_suspect(screen, floor)
    for count, budget in stages:
        if not suspects.any():
            break
        latest = sample(count, budget)
        allowed = rounding + RARE * scale / budget + ACCUSE_T * latest.standard_error
        if count >= SEEDS and (fault := _accusation(latest, suspects, allowed)):
            return Judgement(fault)
        alike = latest.mean * np.sign(screen.mean)
        suspects &= ~(alike <= np.maximum(floor, SUSPECT_T * latest.standard_error))
    # A bias two standard errors past both the first and the last threshold is nearly always seen.
    gain = np.sqrt(len(screen.runs) * screen.budget / (SEEDS * last))
    seen = np.maximum(SUSPECT_T + 2, (ACCUSE_T + 2) * gain) * screen.standard_error + floor
    return Judgement(resolution=_share(seen, scale))


def _without_seeds(
    screen: _Sample,
    taken: list[_Sample],
    budgets: Sequence[int],
    sample: Callable[[int, int], _Sample],
    scale: Floats,
) -> Judgement | None:
    """Judge by single runs at large budgets. None if the seed turns out to matter."""
    rounding, waiting = screen.runs[0].bound, list(budgets)
    while (latest := taken[-1]).is_constant:
        # An error that stays put can hide only an unseen event. Otherwise, Hoeffding's bound.
        still = np.ptp([each.mean for each in (screen, *taken)], axis=0) <= rounding
        odds = _LOG_ODDS / latest.budget
        allowed = rounding + 2 * scale * np.where(still & (len(taken) > 1), odds, np.sqrt(odds / 2))
        if fault := _accusation(latest, np.ones(scale.shape, dtype=np.bool_), allowed):
            return Judgement(fault)
        if not waiting or (np.abs(latest.mean) <= rounding + RARE * scale / latest.budget).all():
            return Judgement(resolution=_share(allowed, scale))
        taken.append(sample(2, waiting.pop(0)))
    return None


def _most_suspect(screen: _Sample, floor: Floats) -> Bools:
    size, noise = np.abs(screen.mean), screen.standard_error
    excess = size - np.maximum(floor, SUSPECT_T * noise)
    chosen = np.zeros(excess.shape, dtype=np.bool_)
    chosen.flat[np.argsort(-excess, axis=None, kind="stable")[:SUSPECTS]] = True
    return chosen & (excess > 0)


def _accusation(sample: _Sample, suspects: Bools, allowed: Floats) -> Fault | None:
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
    """The budgets for single runs. If the stages force a sampler to sample, these do too."""
    room = sampled_budget(trial) / stages[-1][1]
    boost = min(_SINGLE_BOOST, room) if room >= 1 else _SINGLE_BOOST
    return [int(boost * budget) for _, budget in stages[1:]]


def _affordable(trial: Trial, budgets: Sequence[int]) -> list[int]:
    """The budgets, cut down so that a vectorised sampler's inputs still fit in memory."""
    case = trial.case
    rows = case.X.shape[0] * max(1, case.game.background_size)
    most = max(256, _MAX_NUMBERS // (rows * case.n_features**2))
    return sorted({min(budget, most) for budget in budgets})


def _share(bias: Floats, scale: Floats) -> float:
    judged = (scale > 0) & np.isfinite(bias)
    return float((bias[judged] / scale[judged]).max(initial=0))
