"""A baseline keeps CI green on known failures, and turns it red on the first new fault.

It lists each failing item with a *fingerprint*: one number for its errors or its exception, which
changes if another fault enters the same item. It lists the passing items too, because an explainer
that starts to refuse its input fails no check. An item that fails and is not listed is red, and an
update adds it. docs/reference/formats.md#baseline-file has the fields.

If a known failure - Then:
    Has the same fingerprint: It is an xfail. The fingerprint may move by 0.2% and by rounding.
    Has another fingerprint, but its recorded cause: It is an xfail. An update records the new
        fingerprint.
    Spreads to a case that passed, or past a guard: It is red. An update records the fault as it is
        now.
    Fails in any other way: It is red. An update moves it to its new finding, with your reason.
    Is refused, or gets no usable output: The run cannot be judged. An update removes the item.
    Passes: It is green, and reported as fixed. An update records it as a pass.
    No longer exists, or is ruled out by the declaration: It is reported as stale. An update removes
        it.
    Is not judged, as with `-k` or without its library: It is reported. An update keeps it. The same
        holds if the declaration drops its whole kind of model.

If an item that passed - Then:
    Is refused, is in doubt, or loses a part of its output: The run cannot be judged. An update
        removes the item.
    Has refused cases for the first time: The run cannot be judged. An update marks the item as
        partial.
    Is ruled out by the declaration, or its model is no longer claimed: The run cannot be judged,
        unless the scenario has a known failure. An update removes the item.
    Is not selected, lacks its library, or runs out of time at a smaller size: It is green. An
        update keeps it.

Another profile or seed does not change the result of a listed item. A known failure is always
judged on the cases of the default profile at seed 0, so a second fault in that item shows only if
it changes those. A lost pass is first tried again with the profile and seed that recorded it. But
new cases can meet an old fault in an item that is not listed as failing, so a run says when its
profile or seed differs from the baseline's.

Three things are excused more widely:

- A crash can come from damaged memory, whose effects vary. So once a kind of model is known to
  crash, each of its scenarios that is known to give no usable output may crash, raise or return a
  wrong shape in any check, and its known items may fail in another way. Wrong numbers in a check
  that is not listed stay red.
- An item whose wrong numbers differ from call to call has no fingerprint. It is held only to its
  kind of fault and its cause.
- So is each item of a version 1 baseline, until an update records its fingerprint. That update
  joins the reasons that you wrote for one finding with ` | `.

An update keeps your reasons, also works under xdist, and leaves a damaged file alone. If nothing
has changed, the file stays the same byte for byte.

Implementation:

The first half of this module is the file's data, and the second half updates it from a run.
`engine.known_failures` judges single items against the file, and `engine.guards` measures the
numbers that must not get worse.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from shapcheck.cases import Case
from shapcheck.causes import CAUSES, Cause
from shapcheck.contract.codec import Format, decode, encode, stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Kind
from shapcheck.engine.config import RunConfig
from shapcheck.engine.diagnosis import Diagnosis, grouped, most_telling
from shapcheck.engine.migrations import baseline_from_1, baseline_from_2
from shapcheck.engine.plan import Catalogue
from shapcheck.engine.results import Failure, Guard, Result, Symptom, Unexplained

# An item's kind of model, scenario and check.
Name = tuple[str, str, str]

# A short line can stand for very many passes. A built-in explainer has fewer than 10,000.
_MOST_PASSES = 1_000_000
# The columns of the file, and those that are left for a line's symptoms.
_WIDTH, _SYMPTOMS_WIDTH = 160, 134


def id_of(explainer: str, name: Name) -> str:
    """The item id, such as "shap.tree::xgboost-nan-rows-values"."""
    return f"{explainer}::{'-'.join(name)}"


def _lines(names: Iterable[Name]) -> Iterator[tuple[str, tuple[str, ...], tuple[str, ...]]]:
    """Pack item names into lines: a kind, some checks, and the scenarios with just those checks."""
    checks: dict[tuple[str, str], list[str]] = {}
    for kind, scenario, check in sorted(names):
        checks.setdefault((kind, scenario), []).append(check)
    lines: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (kind, scenario), alike in checks.items():
        lines.setdefault((kind, tuple(alike)), []).append(scenario)
    return ((*key, tuple(scenarios)) for key, scenarios in sorted(lines.items()))


def _runs_of(names: tuple[str, ...], size: int) -> Iterator[tuple[str, ...]]:
    return (names[start : start + size] for start in range(0, len(names), size))


@stored_as("Items")
@dataclass(frozen=True)
class KnownItems:
    """One line of failing items: each of these checks in each of these scenarios.

    Attributes:
        kind: The kind of model.
        symptoms: One word for each item, scenario by scenario, which records how the item fails:
            its fingerprint or `?`, then `@` and the position of its first failing case, then `/`
            and a hexadecimal mask of the cases that pass. `@case` means that `cases` has its case.
    """

    kind: str
    checks: tuple[str, ...]
    scenarios: tuple[str, ...]
    symptoms: str

    def __post_init__(self) -> None:
        if len(self.symptoms.split()) != len(self.scenarios) * len(self.checks):
            raise UsageError(
                f"A line of {self.kind} items does not have one symptom for each check in each "
                "scenario. Remove whole lines only, or update the baseline."
            )

    def __iter__(self) -> Iterator[tuple[Name, Symptom]]:
        names = product([self.kind], self.scenarios, self.checks)
        return zip(names, map(Symptom.parse, self.symptoms.split()), strict=True)

    @classmethod
    def packed(cls, symptoms: Mapping[Name, Symptom]) -> "tuple[KnownItems, ...]":
        """Pack the items into lines. Scenarios in which the same checks fail share a line."""
        packed = []
        for kind, all_checks, all_scenarios in _lines(symptoms):
            names = product([kind], all_scenarios, all_checks)
            room = _SYMPTOMS_WIDTH // max(len(f"{symptoms[name]} ") for name in names)
            for checks in _runs_of(all_checks, room):
                for scenarios in _runs_of(all_scenarios, room // len(checks)):
                    words = (str(symptoms[name]) for name in product([kind], scenarios, checks))
                    packed.append(cls(kind, checks, scenarios, " ".join(words)))
        return tuple(packed)


@stored_as("KnownCase")
@dataclass(frozen=True, eq=False)
class KnownCase:
    """A case that fails the item of this name."""

    item: str
    seed: int
    case: Case


@stored_as("Entry")
@dataclass(frozen=True, eq=False)
class KnownFinding:
    """One finding, and the items that are known to fail with it.

    Attributes:
        explainer: The explainer's name.
        reason: Free text for the user to edit. It starts as a copy of `summary`.
        summary: shapcheck's own description of the finding.
        kind: The kind of fault.
        group, cause, cause_key, boundary, unexplained: As in the finding's `Failure`.
        items: The items that fail.
        cases: The finding's smallest case. Then one for each item that fails on none of its
            standard cases.
    """

    explainer: str
    reason: str
    summary: str | None
    kind: Kind
    group: str
    cause: str | None
    cause_key: str | None = field(default=None, kw_only=True)
    boundary: str | None
    unexplained: Unexplained | None
    items: tuple[KnownItems, ...]
    cases: tuple[KnownCase, ...]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The recorded diagnosis, with today's remedy and today's name for the cause's group."""
        if self.cause_key is None:
            return Diagnosis(self.group, unexplained=self.unexplained)
        # The cause of an extension is not looked up, since a stored file must not import one.
        listed = CAUSES.get(self.cause_key.partition(":")[0])
        cause = replace(listed or Cause("", "", ""), key=self.cause_key, sentence=self.cause or "")
        return Diagnosis(
            cause.group if listed and self.group != self.boundary else self.group, cause
        )

    def has_cause_of(self, failure: Failure) -> bool:
        """Whether the failure has the recorded cause. It is False if no cause is known."""
        recorded = self.cause_key, self.diagnosis.group
        return self.cause_key is not None and (failure.cause_key, failure.group) == recorded

    @cached_property
    def symptoms(self) -> dict[Name, Symptom]:
        """The symptom of each of the finding's items."""
        return dict(pair for line in self.items for pair in line)

    @cached_property
    def case_of(self) -> dict[str, KnownCase]:
        """The stored cases, by the name of their item."""
        return {known.item: known for known in self.cases}


@dataclass(frozen=True)
class KnownItem:
    """One item of a known finding."""

    finding: KnownFinding
    name: Name

    @property
    def id(self) -> str:
        return id_of(self.finding.explainer, self.name)

    @property
    def symptom(self) -> Symptom:
        return self.finding.symptoms[self.name]

    @property
    def case(self) -> KnownCase | None:
        return self.finding.case_of.get("-".join(self.name))


@stored_as("Passes")
@dataclass(frozen=True)
class PassingItems:
    """One line of passing items: each of these checks in each of these scenarios, on each kind.

    Attributes:
        is_partial: Whether some of their cases were refused, or too slow to be tried.
    """

    kinds: tuple[str, ...]
    checks: tuple[str, ...]
    scenarios: tuple[str, ...]
    is_partial: bool = False


class Origin(NamedTuple):
    """The explainer of a recording, and the settings that decided its cases."""

    explainer: str
    profile: str
    seed: int


class KnownPass(NamedTuple):
    """One item of a recording. See `PassingItems` for `is_partial`."""

    origin: Origin
    name: Name
    is_partial: bool


@stored_as("Recording")
@dataclass(frozen=True)
class Recording:
    """The items of one explainer that passed in an update with this profile and seed."""

    explainer: str
    profile: str
    seed: int
    passing: tuple[PassingItems, ...] = ()

    def __post_init__(self) -> None:
        RunConfig(seed=self.seed, profile=self.profile)

    @property
    def origin(self) -> Origin:
        return Origin(self.explainer, self.profile, self.seed)

    def __iter__(self) -> Iterator[KnownPass]:
        for line in self.passing:
            for name in product(line.kinds, line.scenarios, line.checks):
                yield KnownPass(self.origin, name, line.is_partial)

    @classmethod
    def packed(cls, origin: Origin, passes: Iterable[KnownPass]) -> "Recording":
        """Pack the passes that have this origin into a recording."""
        own = [each for each in passes if each.origin == origin]
        kinds: dict[tuple[bool, tuple[str, ...], str], list[str]] = {}
        for is_partial in (False, True):
            names = (each.name for each in own if each.is_partial == is_partial)
            for kind, checks, scenarios in _lines(names):
                for scenario in scenarios:
                    kinds.setdefault((is_partial, checks, scenario), []).append(kind)
        # Scenarios in which the same checks pass on the same kinds share a line.
        lines: dict[tuple[bool, tuple[str, ...], tuple[str, ...]], list[str]] = {}
        for (is_partial, checks, scenario), alike in sorted(kinds.items()):
            lines.setdefault((is_partial, tuple(alike), checks), []).append(scenario)
        passing = (PassingItems(k, c, tuple(s), part) for (part, k, c), s in sorted(lines.items()))
        return cls(*origin, tuple(passing))


@stored_as("Baseline")
@dataclass(frozen=True, eq=False)
class Baseline:
    """The contents of a baseline file.

    Attributes:
        entries: The known failures, by finding.
        recordings: The known passes.
        crashes: Each "explainer::kind" on which any call crashed. The entries may not show such a
            crash, since it can happen on a shrunk case and not on an item's own.
        guards: Where known faults begin, and how large the errors of samplers are.
    """

    entries: tuple[KnownFinding, ...] = ()
    recordings: tuple[Recording, ...] = ()
    crashes: tuple[str, ...] = ()
    guards: tuple[Guard, ...] = ()

    def __post_init__(self) -> None:
        lines = (line for recording in self.recordings for line in recording.passing)
        counts = (len(line.kinds) * len(line.checks) * len(line.scenarios) for line in lines)
        if sum(counts) > _MOST_PASSES:
            raise UsageError(f"It lists more than the limit of {_MOST_PASSES:,} passing items.")
        for known in self._items():
            if self.by_id[known.id] != known:
                raise UsageError(f"It lists {known.id} twice.")
            if known.symptom.position is None and known.case is None:
                raise UsageError(f"It lacks the case of {known.id}.")

    @classmethod
    def load(cls, path: Path, *, updating: bool) -> "Baseline":
        """Read the file. Only a run that updates the baseline may start without one."""
        if path.exists():
            return BASELINE_FORMAT.load(path)
        if not updating:
            raise UsageError(
                f"The baseline {path} does not exist. To create it, add --update-baseline, or in "
                "pytest --shapcheck-update-baseline."
            )
        return cls()

    @cached_property
    def by_id(self) -> dict[str, KnownItem]:
        """The items that are known to fail, by their id."""
        return {known.id: known for known in self._items()}

    @cached_property
    def passes(self) -> dict[str, KnownPass]:
        """The items that passed, by their id."""
        every = (each for recording in self.recordings for each in recording)
        return {id_of(each.origin.explainer, each.name): each for each in every}

    @cached_property
    def guards_by_id(self) -> dict[str, list[Guard]]:
        """The guards of each item that has any."""
        found: dict[str, list[Guard]] = {}
        for guard in self.guards:
            found.setdefault(guard.item, []).append(guard)
        return found

    @cached_property
    def faulty_scenarios(self) -> set[tuple[str, str, str]]:
        """The explainer, model kind and scenario of each known failure."""
        return {(known.finding.explainer, *known.name[:2]) for known in self.by_id.values()}

    @cached_property
    def crashing(self) -> set[tuple[str, str]]:
        """The pairs of explainer and model kind that are known to crash."""
        recorded = (each.rpartition("::") for each in self.crashes)
        return {(explainer, kind) for explainer, _, kind in recorded} | self.kinds_with("crashed")

    def kinds_with(self, *faults: Kind) -> set[tuple[str, str]]:
        """The pairs of explainer and model kind that have a known fault of one of these kinds."""
        alike = (entry for entry in self.entries if entry.kind in faults)
        return {(entry.explainer, line.kind) for entry in alike for line in entry.items}

    def _items(self) -> Iterator[KnownItem]:
        return (KnownItem(entry, name) for entry in self.entries for name in entry.symptoms)


BASELINE_FORMAT = Format(
    "baseline", Baseline, depth=4, migrations=(baseline_from_1, baseline_from_2), width=_WIDTH
)


# Comparing the baseline with a run, and updating it


@dataclass(frozen=True)
class OutdatedItems:
    """The ids of the known failures that did not fail in this run.

    Attributes:
        fixed: Those that now pass.
        stale: Those that their explainer no longer has, claims or answers.
        unvisited: Those that this run did not judge.
    """

    fixed: tuple[str, ...]
    stale: tuple[str, ...]
    unvisited: tuple[str, ...]


def outdated_items(
    baseline: Baseline, results: Iterable[Result], planned: Collection[str]
) -> OutdatedItems:
    """Sort the known failures that did not fail in this run by the reason.

    Args:
        planned: The ids of all the items of the run's explainers, whether selected or not.
    """
    by_id, kinds = {result.id: result for result in results}, set(map(_kind_of, planned))
    fixed: list[str] = []
    stale: list[str] = []
    unvisited: list[str] = []
    for item_id, known in baseline.by_id.items():
        result = by_id.get(item_id)
        if result and result.change == "unanswered":
            # This makes the verdict COULD NOT JUDGE, and the report names the item there.
            continue
        if result and result.change == "dropped" and not result.is_verdict:
            stale.append(item_id)
        elif result and result.status == "passed":
            (unvisited if _survived_by_chance(known, by_id) else fixed).append(item_id)
        # If a whole model kind is missing, its library may just not be installed here.
        elif item_id not in planned and _kind_of(item_id) in kinds:
            stale.append(item_id)
        elif not (result and result.failure):
            unvisited.append(item_id)
    return OutdatedItems(*map(tuple, (fixed, stale, unvisited)))


def _survived_by_chance(known: KnownItem, results: Mapping[str, Result]) -> bool:
    """Whether a known crash turned into a known wrong shape, as happens with damaged memory."""
    shape = results.get(id_of(known.finding.explainer, (*known.name[:2], "shape")))
    return known.finding.kind == "crashed" and shape is not None and shape.status == "known"


def unclaimed_passes(
    baseline: Baseline, config: RunConfig, planned: Collection[str], absent: Collection[str]
) -> list[Result]:
    """Make a result for each selected item that once passed, and is no longer planned.

    Args:
        absent: Each "explainer::kind" whose library is not installed. Those are left out.
    """
    explainers = {explainer for explainer, _ in map(_kind_of, planned)}
    selected = Catalogue.including(config.include).narrowed(config.select, config.deselect)
    reason, results = "the declaration no longer claims it, or a library is missing", []
    for item_id, known in baseline.passes.items():
        explainer, (kind, scenario, check) = known.origin.explainer, known.name
        if item_id in planned or explainer not in explainers or f"{explainer}::{kind}" in absent:
            continue
        if (
            kind in selected.model_kinds
            and scenario in selected.scenarios
            and check in selected.checks
        ):
            is_settled = (explainer, kind, scenario) in baseline.faulty_scenarios
            result = Result(explainer, *known.name, "skipped", reason, change="unanswered")
            results.append(replace(result, change="dropped") if is_settled else result)
    return results


def updated_baseline(
    baseline: Baseline,
    results: Sequence[Result],
    planned: Collection[str],
    config: RunConfig,
    crashes: Iterable[str],
) -> Baseline:
    """Bring the baseline up to date with a run.

    Args:
        results: Those of the run, and those of `unclaimed_passes`.
        planned: The ids of all the items of the run's explainers, whether selected or not.
        crashes: Each "explainer::kind" on which a call of the run crashed.
    """
    failures = Baseline(_updated_entries(baseline, results, planned))
    # An earlier crash stays on record while its kind has a known crash or a known wrong shape.
    unsound = {"::".join(pair) for pair in failures.kinds_with("crashed", "malformed")}
    crashed = tuple(sorted({*crashes, *unsound.intersection(baseline.crashes)}))
    updated = Baseline(failures.entries, _updated_recordings(baseline, results, config), crashed)
    guards = baseline.guards_by_id | {r.id: list(r.guards) for r in results if r.is_verdict}
    listed = sorted(each for each in guards if each in updated.by_id or each in updated.passes)
    return replace(updated, guards=tuple(guard for each in listed for guard in guards[each]))


def _updated_recordings(
    baseline: Baseline, results: Sequence[Result], config: RunConfig
) -> tuple[Recording, ...]:
    """Update the recorded passes: add those of the run, and drop those that were lost."""
    passes, origins = dict(baseline.passes), set()
    for result in results:
        origins.add(origin := Origin(result.explainer, config.profile, config.seed))
        if result.status == "passed":
            is_partial = bool(result.refused or (result.shortfall and result.shortfall.is_slow))
            # A slower machine stops a climb sooner, which is no news.
            if (old := passes.get(result.id)) and old.origin == origin and not result.change:
                is_partial &= old.is_partial
            name = result.kind, result.scenario, result.check
            passes[result.id] = KnownPass(origin, name, is_partial)
        elif result.failure or result.change:
            passes.pop(result.id, None)
    origins |= {known.origin for known in passes.values()}
    # An explainer without any pass keeps its empty recording, which states its profile.
    in_run = {result.explainer for result in results}
    origins |= {each.origin for each in baseline.recordings if each.explainer not in in_run}
    return tuple(Recording.packed(origin, passes.values()) for origin in sorted(origins))


def _updated_entries(
    baseline: Baseline, results: Sequence[Result], planned: Collection[str]
) -> tuple[KnownFinding, ...]:
    """Update the entries: add the run's failures, and drop the items that no longer fail."""
    outdated, known = outdated_items(baseline, results, planned), baseline.by_id
    failing = {result.id: result for result in results if result.failure}
    # A new item, or one that fails in another way, moves to the entry of its present finding.
    moved = {
        item_id: result
        for item_id, result in failing.items()
        if item_id not in known or result.change or known[item_id].symptom != _symptom(result)
    }
    gone = {*outdated.fixed, *outdated.stale, *moved}
    drafts = {entry: _Draft(entry, list(entry.cases[:1])) for entry in baseline.entries}
    for item in known.values():
        if item.id not in gone:
            drafts[item.finding].add(item.name, item.symptom, item.case, failing.get(item.id))
    kept = [draft for draft in drafts.values() if draft.symptoms]
    for alike in _by_fault(moved.values()):
        new = _draft_of(most_telling(alike))
        draft = next((each for each in kept if each.key == new.key), new)
        kept += [new] if draft is new else []
        for result in alike:
            name = result.kind, result.scenario, result.check
            draft.add(name, _symptom(result), _case(result), result)
            if result.id in known:
                draft.inherit(known[result.id].finding, result)
    entries = (draft.finished() for draft in kept)
    return tuple(sorted(entries, key=lambda e: (e.explainer, e.group, min(e.symptoms))))


@dataclass
class _Draft:
    """An entry of the updated baseline, while its items are being gathered.

    Attributes:
        examples: Cases that could stand for the finding, the best first.
        needed: The cases of the items that have no position among the standard cases.
    """

    entry: KnownFinding
    examples: list[KnownCase]
    symptoms: dict[Name, Symptom] = field(default_factory=dict)
    needed: dict[str, KnownCase] = field(default_factory=dict)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two drafts of the same finding."""
        return (
            self.entry.explainer,
            self.entry.kind,
            self.entry.diagnosis.group,
            self.entry.cause_key,
        )

    def add(
        self, name: Name, symptom: Symptom, case: KnownCase | None, result: Result | None
    ) -> None:
        self.symptoms[name] = symptom
        if case and symptom.position is None:
            self.needed[case.item] = case
        if result:
            self.examples.append(_case(result))

    def inherit(self, old: KnownFinding, result: Result) -> None:
        """Carry over the reason that the user wrote for an item that has moved to this entry."""
        assert result.failure is not None
        own = old.summary, old.cause, result.failure.fault.message
        if old.reason not in own and old.reason not in self.entry.reason.split(" | "):
            is_ours = self.entry.reason == self.entry.summary
            reason = old.reason if is_ours else f"{self.entry.reason} | {old.reason}"
            self.entry = replace(self.entry, reason=reason)

    def finished(self) -> KnownFinding:
        names = set(map("-".join, self.symptoms))
        smallest = [case for case in self.examples if case.item in names][:1]
        cases = {case.item: case for case in smallest} | dict(sorted(self.needed.items()))
        items = KnownItems.packed(self.symptoms)
        return replace(self.entry, items=items, cases=tuple(cases.values()))


def _draft_of(result: Result) -> _Draft:
    failure = result.failure
    assert failure is not None
    about = failure.fault.kind, failure.group, failure.cause, failure.boundary, failure.unexplained
    hazard = failure.unexplained and failure.unexplained.hazard
    summary = f"{failure.headline} First seen with {hazard}." if hazard else failure.headline
    entry = KnownFinding(
        result.explainer, summary, summary, *about, (), (), cause_key=failure.cause_key
    )
    return _Draft(entry, [_case(result)])


def _by_fault(results: Iterable[Result]) -> Iterable[list[Result]]:
    """The findings, each split by the kind of fault, since an entry records one kind."""
    for finding in grouped(results):
        kinds = {result: result.failure and result.failure.fault.kind for result in finding}
        for kind in dict.fromkeys(kinds.values()):
            yield [result for result in finding if kinds[result] == kind]


def _symptom(result: Result) -> Symptom:
    return (result.failure and result.failure.symptom) or Symptom(None, None)


def _case(result: Result) -> KnownCase:
    assert result.failure is not None
    assert result.failure.case is not None
    # A whole number in a float field is read back as a float, which would change the next update.
    return KnownCase(result.name, result.failure.seed, decode(Case, encode(result.failure.case)))


def _kind_of(item_id: str) -> tuple[str, str]:
    """The explainer and the model kind in an item id."""
    explainer, _, name = item_id.rpartition("::")
    return explainer, name.partition("-")[0]
