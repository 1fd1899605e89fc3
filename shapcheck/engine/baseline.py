"""Known failures, so that CI is green today and red on the first new fault."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shapcheck.cases import Case
from shapcheck.contract.codec import stored_as
from shapcheck.contract.documents import Format
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Kind
from shapcheck.engine.migrations import baseline_from_1
from shapcheck.engine.results import Result, Unexplained


@stored_as("Entry")
@dataclass(frozen=True, eq=False)
class KnownFailure:
    """One item that is known to fail. `reason` is the user's to edit."""

    id: str
    reason: str
    group: str
    cause: str | None
    seed: int
    case: Case
    kind: Kind
    unexplained: Unexplained | None = None

    @property
    def explainer(self) -> str:
        return self.id.rpartition("::")[0]


@dataclass(frozen=True)
class Review:
    """The ids of the entries that no longer do their job.

    Attributes:
        fixed: Those whose item now passes, or is cleanly refused.
        stale: Those that name no item of their explainer.
        unvisited: Those that this run did not judge.
    """

    fixed: tuple[str, ...]
    stale: tuple[str, ...]
    unvisited: tuple[str, ...]


@stored_as("Baseline")
@dataclass(frozen=True, eq=False)
class Baseline:
    entries: tuple[KnownFailure, ...] = ()

    def __post_init__(self) -> None:
        if len(self.by_id) < len(self.entries):
            twice = next(e.id for e in self.entries if self.by_id[e.id] is not e)
            raise UsageError(f"It lists {twice} twice.")

    @classmethod
    def load(cls, path: Path, *, updating: bool) -> "Baseline":
        if path.exists():
            return BASELINE_FORMAT.load(path)
        if not updating:
            raise UsageError(f"The baseline {path} does not exist. Update the baseline to make it.")
        return cls()

    @cached_property
    def by_id(self) -> dict[str, KnownFailure]:
        return {entry.id: entry for entry in self.entries}

    @cached_property
    def crashing(self) -> set[tuple[str, str]]:
        """The pairs of explainer and model kind that are known to crash."""
        return {_kind_of(entry.id) for entry in self.entries if entry.kind == "crashed"}

    def review(self, results: Iterable[Result], planned: Collection[str]) -> Review:
        """`planned` has the ids of all the items of the run's explainers, selected or not."""
        statuses = {result.id: result.status for result in results}
        kinds = {_kind_of(planned_id) for planned_id in planned}
        ids = [entry.id for entry in self.entries]
        fixed = [each for each in ids if statuses.get(each) in ("passed", "refused")]
        # A kind that is missing as a whole may only lack its library here.
        stale = [each for each in ids if _kind_of(each) in kinds and each not in planned]
        judged = {*fixed, *stale, *(i for i in ids if statuses.get(i) in ("known", "failed"))}
        return Review(tuple(fixed), tuple(stale), tuple(i for i in ids if i not in judged))

    def updated(self, results: Collection[Result], planned: Collection[str]) -> "Baseline":
        """With the run's failures, and without the entries that are fixed or stale."""
        review = self.review(results, planned)
        gone = {*review.fixed, *review.stale}
        entries = {entry.id: entry for entry in self.entries if entry.id not in gone}
        for result in results:
            if failure := result.failure:
                old = entries.get(result.id)
                reason = old.reason if old else failure.cause or failure.fault.message
                fields = failure.group, failure.cause, failure.seed, failure.case
                entries[result.id] = KnownFailure(
                    result.id, reason, *fields, failure.fault.kind, failure.unexplained
                )
        return Baseline(tuple(entries[each] for each in sorted(entries)))


BASELINE_FORMAT = Format("baseline", Baseline, depth=3, migrations=(baseline_from_1,))


def _kind_of(item_id: str) -> tuple[str, str]:
    explainer, _, name = item_id.rpartition("::")
    return explainer, name.partition("-")[0]
