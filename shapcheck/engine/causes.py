"""Finds the likely cause of a failure, and the group of failures that share it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from shapcheck.checks import CHECKS, Check, Fault, NotApplicable, Trial
from shapcheck.checks.statistics import RARE, SEEDS, reseeded
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.errors import OracleError, Unsupported
from shapcheck.contract.faults import Faulted
from shapcheck.diagnosis import Cause, Observation, diagnose
from shapcheck.engine.ablation import part_at_fault
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.results import Unexplained

# Enough trials, and enough wrong rows of one trial, to tell guesses apart.
_TRIALS, _ROWS = 8, 12
_SAMPLER_BUDGET = 256


@dataclass(frozen=True)
class Setting:
    """Where a failure was found: a scenario of the suite, or some rows of an audit.

    Attributes:
        hazard: What is unusual about its input, if anything is.
        related: Other trials of the same setting, as further evidence.
    """

    name: str
    hazard: str | None = None
    related: Callable[[], Iterable[Trial]] = tuple


@dataclass(frozen=True)
class Suspicion:
    """What seems to be behind a failure.

    Attributes:
        is_general: Whether ordinary cases go wrong too, so that no size is to blame.
        part: The output that equals a known wrong answer, if one does.
    """

    group: str
    cause: str | None = None
    unexplained: Unexplained | None = None
    is_general: bool = False
    part: Part | None = None

    def holds_for(self, trial: Trial) -> bool:
        """Whether a smaller case still shows the cause that is going to be printed above it."""
        if self.part is None or trial.explainer.sampling:
            return True
        return diagnose(_observe(trial, self.part), only=self.group) is not None


_STATE = Suspicion(
    "state",
    "The same call does not always give the same result. It depends on earlier calls, as through "
    "a cache, or on random numbers that do not come from its seed.",
    is_general=True,
)
_BATCH = Suspicion(
    "batch", "A row's result depends on the other rows of its call.", is_general=True
)


class Causes:
    """Diagnoses the failures of one explainer on one kind of model, and remembers the results.

    Args:
        ordinary: Trials without a hazard. They tell a general fault from a hazard's.
        searches: How often all known causes may be tried. After that, only those already met are.
    """

    def __init__(self, ordinary: Sequence[Trial], searches: float = math.inf) -> None:
        self._ordinary, self._searches = ordinary, searches
        self._general: dict[Part, tuple[bool, Cause | None]] = {}
        self._found: dict[tuple[str, Part], Cause | None] = {}
        self._habits: dict[str, bool] = {}

    def suspicion(self, check: Check, trial: Trial, fault: Fault, setting: Setting) -> Suspicion:
        cause = part_at_fault(check, trial, fault)
        # A sampler with a general bias can pass on another model by chance.
        if cause and not (trial.explainer.sampling and self._in_general("values")[0]):
            return Suspicion(cause.key, cause.text)
        if fault.kind != "wrong":
            return Suspicion(" ".join(filter(None, [fault.key, fault.place, *fault.inputs])))
        if check.samplers == "only":
            return Suspicion(check.name)
        # What depends on earlier calls can look like any other mistake.
        if self._has_habit("repeatable") or self._has_habit("history"):
            return _STATE
        parts: list[Part] = [check.part or "values", "values", "base"]
        seen = {part: _observe(trial, part) for part in dict.fromkeys(parts)}
        wrong = {part: each for part, each in seen.items() if each and each[0].is_wrong}
        for part, observations in wrong.items():
            if cause := self._cause(setting, part, observations):
                is_general = cause == self._in_general(part)[1]
                return Suspicion(cause.key, cause.text, is_general=is_general, part=part)
        if "values" in wrong and _is_erratic(trial):
            return _STATE
        if self._has_habit("batch"):
            return _BATCH
        blamed = "values" if "values" in wrong else next(iter(wrong), parts[0])
        is_general, cause = self._in_general(blamed)
        # Until a general fault is mended, a second one cannot be told from it.
        if cause:
            return Suspicion(cause.key, is_general=True)
        unexplained = Unexplained(blamed, None if is_general else setting.hazard)
        return Suspicion(str(unexplained), unexplained=unexplained, is_general=is_general)

    def _cause(self, setting: Setting, part: Part, seen: list[Observation]) -> Cause | None:
        is_general, cause = self._in_general(part)
        if is_general:
            if cause and diagnose(seen, only=cause.key):
                return cause
            # Small plain cases fit many a wrong answer by chance.
            if cause is None or setting.hazard is None or not seen[0].is_telling:
                return None
        key = setting.name, part
        cause = self._found.get(key)
        if key not in self._found or (cause and not diagnose(seen, only=cause.key)):
            cause = self._found[key] = self._search(seen, setting, part)
        return cause

    def _search(self, seen: list[Observation], setting: Setting, part: Part) -> Cause | None:
        if self._searches < 1:
            met = {cause.key for cause in self._found.values() if cause}
            return next(filter(None, (diagnose(seen, only=key) for key in sorted(met))), None)
        self._searches -= 1
        others = _observed(setting.related(), part)
        cause = diagnose([*seen, *others])
        return diagnose(seen) if cause is None and others and seen[0].is_telling else cause

    def _in_general(self, part: Part) -> tuple[bool, Cause | None]:
        """Whether the part is wrong on ordinary cases, and why."""
        if part not in self._general:
            seen = _observed(self._ordinary, part)
            self._general[part] = any(each.is_wrong for each in seen), diagnose(seen)
        return self._general[part]

    def _has_habit(self, name: str) -> bool:
        if name not in self._habits:
            verdicts = (verdict_of(CHECKS[name], trial) for trial in self._ordinary)
            self._habits[name] = any(isinstance(v, Fault) and v.kind == "wrong" for v in verdicts)
        return self._habits[name]


def at_boundary(check: Check, trial: Trial, boundary: str) -> Suspicion:
    """Just past a limit, a guess may fit that did not further out. Else the limit is the group."""
    seen = _observe(trial, check.part or "values")
    cause = diagnose(seen) if seen and seen[0].is_telling else None
    return Suspicion(boundary, cause.text if cause else None)


def _is_erratic(trial: Trial) -> bool:
    again = trial.reply(again=True).outcome
    if not isinstance(again, Attribution) or np.array_equal(trial.values, again.values, True):
        return False
    return trial.compare("", trial.values, again.values, (), terms=2).fault() is not None


def _observed(trials: Iterable[Trial], part: Part) -> list[Observation]:
    return [each for trial in islice(trials, _TRIALS) for each in _observe(trial, part)]


def _observe(trial: Trial, part: Part) -> list[Observation]:
    """The trial's output beside the truth. Of many rows: some wrong ones, then some right ones."""
    runs = reseeded(trial, SEEDS, _SAMPLER_BUDGET) if trial.explainer.sampling else [trial]
    try:
        trial.require_shapley()
        outputs = [getattr(run.answer(interactions=part == "interactions"), part) for run in runs]
        if outputs[0] is None:
            return []
        true = trial.true_matrix if part == "interactions" else getattr(trial.truth, part)
    except (NotApplicable, Unsupported, Faulted, OracleError):
        return []
    truth, actual = trial.truth, np.mean(outputs, axis=0)
    compared = trial.compare("", true, actual, ())
    chosen = [np.arange(len(truth))]
    if len(truth) > 2 * _ROWS:
        is_wrong = compared.wrong.reshape(len(truth), -1).any(axis=1)
        chosen = [np.flatnonzero(rows)[:_ROWS] for rows in (is_wrong, ~is_wrong) if rows.any()]
    slack = 2 * compared.bound
    if len(runs) > 1:
        slack = slack + 5 * np.std(outputs, axis=0, ddof=1) / np.sqrt(len(runs))
        slack += RARE / 4 / _SAMPLER_BUDGET * truth.spread(truth.scale, true)
    return [
        Observation.of(truth[rows].problem, part, true[rows], actual[rows], slack[rows])
        for rows in chosen
    ]
