"""The results of a run, and what follows from them."""

import platform
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata

from shapcheck.contract.codec import stored_as
from shapcheck.contract.documents import Format
from shapcheck.contract.words import counted, listed
from shapcheck.engine.grouping import grouped
from shapcheck.engine.migrations import report_from_1
from shapcheck.engine.results import Failure, Result, Status

_LIBRARIES = (
    *("shapcheck", "numpy", "shap", "shapiq", "woodelf-explainer", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "lightgbm", "catboost"),
)


@dataclass(frozen=True, eq=False)
class Finding:
    """The failures that seem to share one cause. `first` is the one to show."""

    results: tuple[Result, ...]

    @cached_property
    def first(self) -> Result:
        # On a tie, `max` gives the earliest, which is the one that was shrunk in full.
        return max(self.results, key=lambda r: r.failure.insight if r.failure else ())

    @property
    def failure(self) -> Failure:
        assert self.first.failure is not None
        return self.first.failure

    @property
    def headline(self) -> str:
        failure = self.failure
        boundary = f" ({failure.boundary})" if failure.boundary else ""
        return f"{failure.cause or failure.fault.message}{boundary}"

    @property
    def other_items(self) -> str:
        """How many more items fail, and in which checks, scenarios and models."""
        parts = (
            f"{noun} {listed(dict.fromkeys(getattr(r, field) for r in self.results), 4)}"
            for noun, field in (("checks", "check"), ("scenarios", "scenario"), ("models", "kind"))
        )
        return f"{counted(len(self.results) - 1, 'more item')} ({'; '.join(parts)})"


@stored_as("Run")
@dataclass(frozen=True, eq=False)
class Run:
    """The body of the JSON report.

    Attributes:
        versions: Those of Python and of the installed libraries.
        notes: What the user must know beside the results, such as a library that is absent.
    """

    profile: str
    seed: int
    versions: Mapping[str, str]
    notes: tuple[str, ...]
    results: tuple[Result, ...]

    @property
    def passed(self) -> bool:
        """No failure, no error of ours, and something was checked for every explainer."""
        counts = self.counts()
        return bool(self.results) and not (counts["failed"] or counts["error"] or self.unchecked)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def explainers(self) -> list[str]:
        return list(dict.fromkeys(result.explainer for result in self.results))

    @property
    def unchecked(self) -> list[str]:
        """The explainers for which no item came to a verdict."""
        checked = {result.explainer for result in self.results if result.is_verdict}
        return [name for name in self.explainers if name not in checked]

    def of(self, explainer: str) -> list[Result]:
        return [result for result in self.results if result.explainer == explainer]

    def counts(self, explainer: str | None = None) -> Counter[Status]:
        results = self.results if explainer is None else self.of(explainer)
        return Counter(result.status for result in results)

    def findings(self, status: Status = "failed") -> list[Finding]:
        alike = (result for result in self.results if result.status == status)
        return [Finding(tuple(results)) for results in grouped(alike)]

    def all_findings(self) -> list[Finding]:
        """The new ones, and then those that the baseline lists."""
        return [*self.findings(), *self.findings("known")]


REPORT_FORMAT = Format("report", Run, depth=2, migrations=(report_from_1,))


def installed_versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    versions = {name.removesuffix("-cpu"): dist.version for name, dist in found.items() if dist}
    return {"python": platform.python_version(), **versions}
