"""The file of known failures, so that CI is green today and red on the first new fault."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from shapcheck.cases import Case
from shapcheck.contract.codec import stored_as
from shapcheck.contract.documents import Format
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Kind
from shapcheck.engine.migrations import baseline_from_1
from shapcheck.engine.results import Symptom, Unexplained

# An item's kind of model, scenario and check.
Name = tuple[str, str, str]


@stored_as("Items")
@dataclass(frozen=True)
class KnownItems:
    """Each of the checks in each of the scenarios. `symptoms` has a word for each, in order."""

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
        """One for the scenarios of a kind in which the same checks fail."""
        checks: dict[tuple[str, str], list[str]] = {}
        for kind, scenario, check in sorted(symptoms):
            checks.setdefault((kind, scenario), []).append(check)
        lines: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        for (kind, scenario), failing in checks.items():
            lines.setdefault((kind, tuple(failing)), []).append(scenario)
        packed = []
        for (kind, alike), scenarios in sorted(lines.items()):
            words = (str(symptoms[name]) for name in product([kind], scenarios, alike))
            packed.append(cls(kind, alike, tuple(scenarios), " ".join(words)))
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
        reason: The user's to edit. It starts as `summary`, which is shapcheck's own wording.
        cases: The finding's smallest case, and then one for each item whose symptom has no
            position among the standard cases.
    """

    explainer: str
    reason: str
    summary: str | None
    kind: Kind
    group: str
    cause: str | None
    boundary: str | None
    unexplained: Unexplained | None
    items: tuple[KnownItems, ...]
    cases: tuple[KnownCase, ...]

    @cached_property
    def symptoms(self) -> dict[Name, Symptom]:
        return dict(pair for line in self.items for pair in line)

    @cached_property
    def case_of(self) -> dict[str, KnownCase]:
        return {known.item: known for known in self.cases}


@dataclass(frozen=True)
class KnownItem:
    finding: KnownFinding
    name: Name

    @property
    def id(self) -> str:
        return f"{self.finding.explainer}::{'-'.join(self.name)}"

    @property
    def symptom(self) -> Symptom:
        return self.finding.symptoms[self.name]

    @property
    def case(self) -> KnownCase | None:
        return self.finding.case_of.get("-".join(self.name))


@stored_as("Baseline")
@dataclass(frozen=True, eq=False)
class Baseline:
    entries: tuple[KnownFinding, ...] = ()

    def __post_init__(self) -> None:
        for known in self._items():
            if self.by_id[known.id] != known:
                raise UsageError(f"It lists {known.id} twice.")
            if known.symptom.position is None and known.case is None:
                raise UsageError(f"It lacks the case of {known.id}.")

    @classmethod
    def load(cls, path: Path, *, updating: bool) -> "Baseline":
        if path.exists():
            return BASELINE_FORMAT.load(path)
        if not updating:
            raise UsageError(f"The baseline {path} does not exist. Update the baseline to make it.")
        return cls()

    @cached_property
    def by_id(self) -> dict[str, KnownItem]:
        return {known.id: known for known in self._items()}

    @cached_property
    def crashing(self) -> set[tuple[str, str]]:
        """The pairs of explainer and model kind that are known to crash."""
        crashes = (entry for entry in self.entries if entry.kind == "crashed")
        return {(entry.explainer, line.kind) for entry in crashes for line in entry.items}

    def _items(self) -> Iterator[KnownItem]:
        return (KnownItem(entry, name) for entry in self.entries for name in entry.symptoms)


BASELINE_FORMAT = Format("baseline", Baseline, depth=4, migrations=(baseline_from_1,))
