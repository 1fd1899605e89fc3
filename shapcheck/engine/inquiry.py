"""Finds the likely cause of a failure, and the group of failures that share it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from shapcheck.checks import CHECKS, Check, Fault, NotApplicable, Trial
from shapcheck.checks.statistics import RARE, SEEDS, reseeded
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.errors import OracleError, Unsupported
from shapcheck.contract.faults import Faulted
from shapcheck.diagnosis import Cause, Observation, diagnose
from shapcheck.engine.grouping import unexplained
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.sweep import Sweep

_EVIDENCE = 8
_SAMPLER_BUDGET = 256


@dataclass(frozen=True)
class Suspicion:
    """What seems to be behind a failure.

    Attributes:
        is_general: Whether ordinary cases go wrong too, so that no size is to blame.
        part: The output that equals a known wrong answer, if one does.
    """

    group: str
    cause: str | None = None
    is_general: bool = False
    part: Part | None = None

    def holds_for(self, trial: Trial) -> bool:
        """Whether a smaller case still shows the cause that is going to be printed above it."""
        if self.part is None or trial.explainer.sampling:
            return True
        observation = _observe(trial, self.part)
        return bool(observation and diagnose([observation], only=self.group))


_STATE = Suspicion(
    "state",
    "The same call does not always give the same result. It depends on earlier calls, as through "
    "a cache, or on random numbers that do not come from its seed.",
    is_general=True,
)
_BATCH = Suspicion(
    "batch", "A row's result depends on the other rows of its call.", is_general=True
)


class Inquiry:
    """Serves one explainer and kind. Ordinary cases tell a general fault from a hazard's."""

    def __init__(self, ordinary: Sweep | None) -> None:
        self._ordinary = ordinary.fixed if ordinary else []
        self._general: dict[Part, tuple[bool, Cause | None]] = {}
        self._searched: dict[tuple[str, Part], Cause | None] = {}
        self._habits: dict[str, bool] = {}

    def suspicion(self, sweep: Sweep, check: Check, trial: Trial, fault: Fault) -> Suspicion:
        if fault.kind != "wrong":
            return Suspicion(_signature(fault))
        if check.samplers == "only":
            return Suspicion(check.name)
        parts: list[Part] = [check.part or "values", "values", "base"]
        seen = {part: _observe(trial, part) for part in dict.fromkeys(parts)}
        wrong = {part: each for part, each in seen.items() if each and each.is_wrong}
        # What depends on earlier calls can look like any other mistake.
        if self._has_habit("repeatable") or self._has_habit("history"):
            return _STATE
        for part, observation in wrong.items():
            if cause := self._cause(sweep, part, observation):
                return Suspicion(cause.key, cause.text, cause == self._in_general(part)[1], part)
        if "values" in wrong and _is_erratic(trial):
            return _STATE
        if self._has_habit("batch"):
            return _BATCH
        blamed = "values" if "values" in wrong else next(iter(wrong), parts[0])
        scenario, (is_general, cause) = sweep.unit.scenario, self._in_general(blamed)
        # Until a general fault is mended, a second one cannot be told from it.
        if cause:
            return Suspicion(cause.key, is_general=True)
        if is_general or scenario.is_plain or "deep" in scenario.groups:
            return Suspicion(unexplained(blamed), is_general=is_general)
        hazard = f"{scenario.hazard or scenario.name} in {sweep.unit.kind.partition('_')[0]}"
        return Suspicion(unexplained(blamed, hazard))

    def _cause(self, sweep: Sweep, part: Part, observation: Observation) -> Cause | None:
        is_general, cause = self._in_general(part)
        if is_general:
            if cause and diagnose([observation], only=cause.key):
                return cause
            # Small plain cases fit many a wrong answer by chance.
            if cause is None or sweep.unit.scenario.is_plain or not observation.is_telling:
                return None
        key = sweep.unit.scenario.name, part
        cause = self._searched.get(key)
        if key not in self._searched or (cause and not diagnose([observation], only=cause.key)):
            alone = sweep.unit.scenario.ladder or sweep.unit.target.explainer.sampling
            others = [] if alone else _observed(sweep.trials(interactions=False), part)
            cause = self._searched[key] = diagnose([observation, *others]) or (
                diagnose([observation]) if observation.is_telling else None
            )
        return cause

    def _in_general(self, part: Part) -> tuple[bool, Cause | None]:
        """Whether the part is wrong on ordinary cases, and why."""
        if part not in self._general:
            seen = _observed(self._ordinary, part)
            is_wrong = any(observation.is_wrong for observation in seen)
            self._general[part] = is_wrong, diagnose(seen) if is_wrong else None
        return self._general[part]

    def _has_habit(self, name: str) -> bool:
        if name not in self._habits:
            verdicts = (verdict_of(CHECKS[name], trial) for trial in self._ordinary)
            self._habits[name] = any(isinstance(v, Fault) and v.kind == "wrong" for v in verdicts)
        return self._habits[name]


def at_boundary(check: Check, trial: Trial, boundary: str) -> Suspicion:
    """Just past a limit, a guess may fit that did not further out. Else the limit is the group."""
    observation = _observe(trial, check.part or "values")
    cause = diagnose([observation]) if observation and observation.is_telling else None
    return Suspicion(boundary, cause.text if cause else None)


def _is_erratic(trial: Trial) -> bool:
    again = trial.reply(again=True).outcome
    if not isinstance(again, Attribution) or np.array_equal(trial.values, again.values, True):
        return False
    return trial.compare("", trial.values, again.values, (), terms=2).fault() is not None


def _observed(trials: Iterable[Trial], part: Part) -> list[Observation]:
    seen = (_observe(trial, part) for trial in islice(trials, _EVIDENCE))
    return [observation for observation in seen if observation]


def _observe(trial: Trial, part: Part) -> Observation | None:
    runs = reseeded(trial, SEEDS, _SAMPLER_BUDGET) if trial.explainer.sampling else [trial]
    try:
        trial.require_shapley()
        outputs = [getattr(run.answer(interactions=part == "interactions"), part) for run in runs]
        if outputs[0] is None:
            return None
        true = trial.true_matrix if part == "interactions" else getattr(trial.truth, part)
    except (NotApplicable, Unsupported, Faulted, OracleError):
        return None
    slack = 2 * trial.truth.spread(trial.bound, true)
    if len(runs) > 1:
        slack = slack + 5 * np.std(outputs, axis=0, ddof=1) / np.sqrt(len(runs))
        slack += RARE / 4 / _SAMPLER_BUDGET * trial.truth.spread(trial.truth.scale, true)
    return Observation.of(trial.truth.subject, part, true, np.mean(outputs, axis=0), slack)


def _signature(fault: Fault) -> str:
    """Faults are alike if they differ only in numbers, or if one line raised them."""
    frames = re.findall(r'File "(.*)", line (\d+)', fault.detail)
    if fault.kind == "raised" and frames:
        file, line = frames[-1]
        return f"{fault.message.partition(':')[0]} at {Path(file).name}:{line}"
    return re.sub(r"\([\d, ]*\)|\d[\d.]*", "…", fault.message.partition(". ")[0].rstrip("."))
