"""Diagnoses a failure: its cause, the group of failures that share it, and what to do.

`shapcheck.causes` can tell whether an output equals a known wrong answer. This module gathers the
evidence for that. It observes the failing trial, compares it with ordinary trials to tell a general
fault from one that needs a hazard, and draws fresh trials on which a cause must hold too. It also
makes the further calls that show state, batching, or a layer at fault.

One bug should read as one finding, so every failure gets a group, even if no cause is known. A
diagnosis never changes a verdict, and an error during one is only logged.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapcheck.causes import Cause, Observation, behaviour
from shapcheck.causes.search import Confirmation, explains, find_cause
from shapcheck.checks import CHECKS, Check, Fault, NotApplicable, Trial, explanations, variations
from shapcheck.checks.check import FURTHER, part_of
from shapcheck.checks.sampling import RARE, SEEDS, reseeded
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.errors import OracleError, Unsupported
from shapcheck.contract.faults import Faulted, Kind
from shapcheck.engine.judging import keeping_the_verdict, verdict_of
from shapcheck.engine.masking import masker_at_fault
from shapcheck.engine.results import Result, Unexplained
from shapcheck.scenarios import SCENARIOS

# Enough trials, and enough wrong rows of one trial, to tell causes apart.
_TRIALS, _ROWS = 8, 12
_SAMPLER_BUDGET = 256
_CHECKS_OF_STATE = ("repeatable", "history", "caches")


@dataclass(frozen=True)
class FailureContext:
    """Where a failure was found: in a scenario of the suite, or in some rows of an audit.

    Attributes:
        hazard: What is unusual about the input there, if anything is.
        fresh: Gives new trials like the failing one, on which a cause must be confirmed. With
            None, a cause is confirmed on the failing trial's other rows.
        is_mixed: Whether the new trials may have other faults too.
        related: Gives other trials from the same place, which help to tell causes apart.
        is_editable: Whether the explainer may be called on edits of the case, to the same end.
        needs: What sets these cases apart from the ordinary ones, in words for a report.
    """

    name: str
    hazard: str | None = None
    fresh: Callable[[Trial], Iterable[Trial]] | None = None
    is_mixed: bool = False
    related: Callable[[], Iterable[Trial]] = tuple
    is_editable: bool = False
    needs: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """What seems to be behind a failure.

    Attributes:
        group: Equal for the failures that seem to come from one bug.
        unexplained: For wrong numbers without a known cause, the wrong part and its hazard.
        is_general: Whether ordinary cases go wrong too, so that no size is to blame.
        part: The part of the output that the cause reproduces, if it reproduces one.
        needs: Without a cause, what the failure needs, if ordinary cases pass.
    """

    group: str
    cause: Cause | None = None
    unexplained: Unexplained | None = None
    is_general: bool = False
    part: Part | None = None
    needs: str | None = None

    def holds_for(self, trial: Trial) -> bool:
        """Whether another trial, such as a shrunk one, still shows the cause."""
        if self.part is None or trial.explainer.sampling:
            return True
        return cause_shown(trial, self.part, self.group) is not None


_STATE = Diagnosis(behaviour.STATE.key, behaviour.STATE, is_general=True)
_BATCH = Diagnosis(behaviour.BATCH.key, behaviour.BATCH, is_general=True)


class Diagnoser:
    """Diagnoses the failures of one explainer on one kind of model, and caches what it finds.

    Args:
        ordinary: Trials without a hazard. They tell a general fault from a hazard's.
        searches: How often all causes may be tried. After that, only those already found are.
        plain: The context of the ordinary trials.
    """

    def __init__(
        self,
        ordinary: Sequence[Trial],
        searches: float = math.inf,
        plain: FailureContext | None = None,
    ) -> None:
        self._plain = plain or FailureContext("ordinary")
        self._ordinary, self._searches = ordinary, searches
        self._general: dict[Part, tuple[bool, Cause | None]] = {}
        self._found: dict[tuple[str, Part], Cause | None] = {}
        self._failing_checks: dict[str, bool] = {}

    def diagnose(
        self, check: Check, trial: Trial, fault: Fault, context: FailureContext
    ) -> Diagnosis:
        """Find the cause and the group of a failure. It never raises."""
        with keeping_the_verdict("search for the cause of a failure"):
            found = self._diagnose(check, trial, fault, context)
            if found.cause or found.is_general or not (context.needs or fault.variation):
                return found
            if fault.name == FURTHER and check.name in _CHECKS_OF_STATE:
                return replace(found, needs=fault.variation)
            return replace(
                found, needs=context.needs if self._passes_ordinary_cases(check) else None
            )
        if fault.kind != "wrong":
            return _by_kind(fault)
        unexplained = Unexplained(check.part or "values", context.hazard)
        return Diagnosis(str(unexplained), unexplained=unexplained)

    def _diagnose(
        self, check: Check, trial: Trial, fault: Fault, context: FailureContext
    ) -> Diagnosis:
        layer = _layer_at_fault(check, trial, fault)
        # A sampler with a general bias can pass on the changed model by chance.
        if layer and not (trial.explainer.sampling and self._on_ordinary_cases("values")[0]):
            return Diagnosis(layer.group, layer)
        if fault.kind != "wrong":
            return _by_kind(fault)
        if masker := masker_at_fault(check, trial):
            return Diagnosis(masker.group, masker)
        if check.samplers == "only" and not fault.mismatch:
            return Diagnosis(check.name)
        if check.name in _CHECKS_OF_STATE and fault.name == FURTHER:
            # One of the check's further calls is wrong by itself, whatever came before it.
            other = trial.with_case(variations.named(trial.case, fault.variation).case)
            varied_alike = _varied_alike(context, trial, fault.variation)
            return replace(self._diagnose_output(part_of(fault), other, varied_alike), part=None)
        # State can look like any other mistake, so it is ruled out first.
        if check.name in _CHECKS_OF_STATE or any(
            map(self._fails_on_ordinary_cases, ("repeatable", "history"))
        ):
            return _STATE
        return self._diagnose_output(check.part or "values", trial, context)

    def _diagnose_output(self, checked: Part, trial: Trial, context: FailureContext) -> Diagnosis:
        parts: list[Part] = ["values", checked, "base"]
        seen = {part: _observe(trial, part) for part in dict.fromkeys(parts)}
        wrong = {part: each for part, each in seen.items() if each and each[0].is_wrong}
        found: Diagnosis | None = None
        for part, observations in wrong.items():
            if (not found or part == checked) and (
                cause := self._cause(context, trial, part, observations)
            ):
                general = self._on_ordinary_cases(part)[1]
                is_general = general is not None and general.key == cause.key
                scoped = _scoped(cause, part, seen["values"])
                found = Diagnosis(cause.group, scoped, is_general=is_general, part=part)
                # One bug gets one cause: that of the values, if it also explains the checked part.
                if checked not in wrong or explains(cause, wrong[checked][0]):
                    break
        if found:
            return found
        if "values" in wrong and _varies_between_calls(trial):
            return _STATE
        if self._fails_on_ordinary_cases("batch"):
            return _BATCH
        blamed = next(iter(wrong), checked)
        is_general, cause = self._on_ordinary_cases(blamed)
        # Until a general fault is fixed, a second fault cannot be told from it.
        if cause:
            return Diagnosis(cause.group, is_general=True)
        unexplained = Unexplained(blamed, None if is_general else context.hazard)
        return Diagnosis(str(unexplained), unexplained=unexplained, is_general=is_general)

    def _cause(
        self, context: FailureContext, trial: Trial, part: Part, seen: list[Observation]
    ) -> Cause | None:
        """The general cause if it matches, or else the context's cached cause, or a new search."""
        is_general, cause = self._on_ordinary_cases(part)
        if is_general:
            if cause and find_cause(seen, only=cause.group):
                return cause
            # Small plain cases match many a wrong answer by chance.
            if cause is None or context.hazard is None or not seen[0].rules_out_chance:
                return None
        place = context.name, part
        cause = self._found.get(place)
        if place not in self._found or (cause and not find_cause(seen, only=cause.group)):
            cause = self._found[place] = self._search(context, trial, part, seen)
        return cause

    def _search(
        self, context: FailureContext, trial: Trial, part: Part, seen: list[Observation]
    ) -> Cause | None:
        confirm = _confirmation(context, trial, part, seen)
        if self._searches < 1:
            groups = sorted({cause.group for cause in self._found.values() if cause})
            return next(filter(None, (find_cause(seen, each, confirm) for each in groups)), None)
        self._searches -= 1
        others = [o for each in context.related() for o in _observe(each, part)]
        cause = find_cause([*seen, *others], confirm=confirm)
        return find_cause(seen, confirm=confirm) if cause is None and others else cause

    def _on_ordinary_cases(self, part: Part) -> tuple[bool, Cause | None]:
        """Whether this part of the output is wrong on ordinary cases, and why."""
        if part not in self._general:
            each = {trial: _observe(trial, part) for trial in self._ordinary[:_TRIALS]}
            first = next((trial for trial, own in each.items() if own and own[0].is_wrong), None)
            seen = [observation for own in each.values() for observation in own]
            cause = None
            if first is not None:
                cause = find_cause(seen, confirm=_confirmation(self._plain, first, part, seen))
            self._general[part] = first is not None, cause
        return self._general[part]

    def _passes_ordinary_cases(self, check: Check) -> bool:
        verdicts = (verdict_of(check, trial) for trial in self._ordinary[:_TRIALS])
        return not any(isinstance(each, Fault) for each in verdicts)

    def _fails_on_ordinary_cases(self, check: str) -> bool:
        if check not in self._failing_checks:
            verdicts = (verdict_of(CHECKS[check], trial) for trial in self._ordinary)
            faults = (each for each in verdicts if isinstance(each, Fault))
            # A further call that is wrong by itself is no sign of state.
            self._failing_checks[check] = any(
                each.kind == "wrong" and (check, each.name) != ("history", FURTHER)
                for each in faults
            )
        return self._failing_checks[check]


def diagnose_boundary(check: Check, trial: Trial, boundary: str, *, is_editable: bool) -> Diagnosis:
    """Diagnose a failure again at the size where it begins. That size is its group.

    Just past a limit, a cause can match that did not at larger sizes.
    """
    part = check.part or "values"
    seen = _observe(trial, part)
    if not (seen and seen[0].rules_out_chance):
        return Diagnosis(boundary)
    confirm = _confirmation(
        FailureContext(boundary, fresh=varied, is_editable=is_editable), trial, part, seen
    )
    return Diagnosis(boundary, find_cause(seen, confirm=confirm))


def cause_shown(trial: Trial, part: Part, group: str) -> Cause | None:
    """The cause of this group, which was confirmed before, if it reproduces the trial's output."""
    with keeping_the_verdict("confirm the cause of a failure"):
        return find_cause(_observe(trial, part), only=group)
    return None


def varied(trial: Trial) -> Iterator[Trial]:
    """Fresh trials made by editing the case, for a case that cannot be drawn anew."""
    return (trial.with_case(each.case) for each in variations.plain(trial.case))


def _by_kind(fault: Fault) -> Diagnosis:
    return Diagnosis(" ".join(filter(None, [fault.key, fault.place, *fault.inputs])))


def _layer_at_fault(check: Check, trial: Trial, fault: Fault) -> Cause | None:
    """The first part of the model that, replaced by a plainer one, lets the check pass."""
    if fault.kind == "hung" or check.samplers == "only":  # Each try would take long.
        return None
    for suspect in trial.case.model.suspects():
        if verdict_of(check, trial.with_case(replace(trial.case, model=suspect.without))) is True:
            return behaviour.blame_layer(suspect.name, suspect.instead)
    return None


def _confirmation(
    context: FailureContext, trial: Trial, part: Part, seen: list[Observation]
) -> Confirmation:
    if (fresh := context.fresh) is None:
        return Confirmation(seen, None)

    def observed(trials: Iterable[Trial]) -> Iterator[Observation]:
        return (observation for each in trials for observation in _observe(each, part))

    def experiments() -> Iterator[Observation]:
        edits = variations.experiments(trial.case) if context.is_editable else ()
        yield from observed(map(trial.with_case, edits))
        yield from observed(context.related())
        yield from observed(fresh(trial))

    return Confirmation(seen, lambda: observed(fresh(trial)), context.is_mixed, experiments)


def _varied_alike(context: FailureContext, trial: Trial, words: str) -> FailureContext:
    """The context of a failure that needs a variation of the trial, as its fresh cases do too."""

    def fresh(_: Trial) -> Iterator[Trial]:
        for each in context.fresh(trial) if context.fresh else ():
            every = (*variations.plain(each.case), *variations.near(each.case))
            yield from (each.with_case(other.case) for other in every if other.words == words)

    return replace(context, name=f"{context.name}: {words}", fresh=context.fresh and fresh)


def _scoped(cause: Cause, part: Part, values: list[Observation]) -> Cause:
    """Add to the sentence that the values are right, if the mistake would have spoilt them."""
    if not values or values[0].is_wrong or explains(cause, values[0]):
        return cause
    what = "base value" if part == "base" else "interactions"
    scope = f"The values are right, and the following mistake affects only the {what}."
    return replace(cause, sentence=f"{scope} {cause.sentence}")


def _varies_between_calls(trial: Trial) -> bool:
    again = trial.reply(again=True).outcome
    if not isinstance(again, Attribution) or np.array_equal(trial.values, again.values, True):
        return False
    return trial.compare("", trial.values, again.values, (), terms=2).fault() is not None


def _observe(trial: Trial, part: Part) -> list[Observation]:
    """Put the trial's output beside the truth. Of many rows, take some wrong and some right ones.

    The wrong rows come first. The list is empty if the explainer gave no such output.
    """
    runs = reseeded(trial, SEEDS, _SAMPLER_BUDGET) if trial.explainer.sampling else [trial]
    try:
        if part == "interactions":
            trial.require_truth()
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
        wrong, right = np.flatnonzero(is_wrong), np.flatnonzero(~is_wrong)
        # The first wrong rows suggest a cause, and the last ones test it.
        chosen = [r for r in (wrong[:_ROWS], wrong[_ROWS:][-_ROWS:], right[:_ROWS]) if r.size]
    slack = 2 * compared.bound
    if len(runs) > 1:
        slack = slack + 5 * np.std(outputs, axis=0, ddof=1) / np.sqrt(len(runs))
        slack += RARE / 4 / _SAMPLER_BUDGET * truth.spread(truth.scale, true)
    seen = [
        Observation.of(truth[rows].problem, part, true[rows], actual[rows], slack[rows])
        for rows in chosen
    ]
    is_sparse, marker = "sparse" in trial.case.traits, _marker_of(trial)
    seen = [replace(each, is_sparse=is_sparse, marker=marker) for each in seen]
    try:
        trial.require_truth()
    except NotApplicable:
        # Another index has other values, but the same base and the same sum.
        return [each.summed() for each in seen] if part == "values" else seen
    return seen


def _marker_of(trial: Trial) -> float | None:
    """The one number in the explainer's rows that the model reads as missing, if there is one."""
    found: set[float] = set()
    for given, read in zip(trial.case.tables, trial.truth.problem.encoded.tables, strict=False):
        if isinstance(given, np.ndarray) and given.dtype.kind == "f" and given.shape == read.shape:
            found |= set(given[np.isnan(read) & np.isfinite(given)].tolist())
    return found.pop() if len(found) == 1 and "categorical" not in trial.case.traits else None


# What to do

_REMEDIES: dict[Kind, str] = {
    "wrong": "Step through this case, and find where the explainer first goes wrong.",
    "malformed": "For n rows and M features, return finite values as (n, M), the base as (n,) and "
    "interactions as (n, M, M). A model with several outputs adds a last axis to each.",
    "changed": "Make the explainer copy each input before it changes that input.",
    "raised": "Find and fix the cause of this error.",
    "crashed": "Look for a read or write out of bounds in compiled code.",
    "hung": "Look for a loop that does not end. If the explainer is only slow, raise the timeout "
    "option, or declare a limit such as max_features.",
    "memory": "Work in smaller batches. If the explainer needs that much memory, raise the memory "
    "option, or declare a limit such as max_features.",
}
_CRASH_REMEDIES = {
    "exit": "Find what ends the process, such as exit() or an error that nothing catches.",
    "protocol": "Send only the messages of docs/reference/protocol.md on SHAPCHECK_OUT, each with "
    "exactly the numbers that it announces. Print anything else to stdout or stderr.",
}


def remedy_for(fault: Fault, diagnosis: Diagnosis, boundary: str | None = None) -> str:
    """What the explainer's author should do about a failure, also if no cause is known."""
    if diagnosis.cause and diagnosis.cause.remedy:
        return diagnosis.cause.remedy
    if boundary and fault.kind == "wrong":
        return (
            "Look for a limit, a batch size or a small integer type at the size where the fault "
            "begins."
        )
    if diagnosis.unexplained and diagnosis.unexplained.hazard:
        return "Look at the code that handles this kind of input."
    if fault.kind == "crashed" and fault.name in _CRASH_REMEDIES:
        return _CRASH_REMEDIES[fault.name]
    return explanations.REMEDIES.get(fault.name, _REMEDIES[fault.kind])


# Findings

# So many unrelated hazards are unlikely to hit as many separate bugs.
_MANY_HAZARDS = 5
# One change to the declaration settles all failures that have a limit.
_UNDECLARED = "undeclared limits"


def grouped(results: Iterable[Result]) -> list[list[Result]]:
    """Gather the failures into findings, so that one bug reads as one.

    Each failure starts in its own `group`. Those without a known cause are then merged if they
    share a scenario with a known boundary, if plain input fails too, or if many hazards fail.
    """
    failures = {result: result.failure for result in results if result.failure}
    groups = {r: _UNDECLARED if failure.limit else failure.group for r, failure in failures.items()}
    own_groups = {(r.explainer, group) for r, group in groups.items()}
    for result, failure in failures.items():
        # A check of caches may only have met an error or a shape that other items report too.
        plain = _by_kind(replace(failure.fault, inputs=())).group
        has_no_output = failure.fault.kind not in ("wrong", "changed")
        if failure.fault.variation and has_no_output and (result.explainer, plain) in own_groups:
            groups[result] = plain
    boundaries = {
        (r.explainer, r.kind, r.scenario): failure.group
        for r, failure in failures.items()
        if failure.boundary and not failure.limit
    }
    by_library: dict[tuple[str, str, Part], dict[Result, str | None]] = {}
    for result, failure in failures.items():
        if failure.unexplained is None:
            continue
        if (unit := (result.explainer, result.kind, result.scenario)) in boundaries:
            groups[result] = boundaries[unit]
        else:
            key = result.explainer, result.kind.partition("_")[0], failure.unexplained.part
            by_library.setdefault(key, {})[result] = failure.unexplained.hazard
    fitted = {name for name, scenario in SCENARIOS.items() if scenario.is_fitted}
    for (_, _, part), hazards in by_library.items():
        # Each option of a fitted model has its own code in a library, so those stay apart.
        unfitted = {r: each for r, each in hazards.items() if r.scenario not in fitted}
        if None in hazards.values():
            groups.update(dict.fromkeys(hazards, str(Unexplained(part))))
        elif len(set(unfitted.values())) >= _MANY_HAZARDS:
            groups.update(dict.fromkeys(unfitted, str(Unexplained(part))))
    findings: dict[tuple[str, str], list[Result]] = {}
    for result, group in groups.items():
        findings.setdefault((result.explainer, group), []).append(result)
    return list(findings.values())


def most_telling(results: Iterable[Result]) -> Result:
    """The failure that stands for its finding: one with a cause and a boundary, if there is one."""
    # On a tie, `max` gives the earliest, which is the one that was shrunk in full.
    return max(results, key=lambda result: result.failure.insight if result.failure else ())
