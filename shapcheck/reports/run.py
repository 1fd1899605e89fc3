"""A run of the suite has one of three verdicts: PASSED, FAILED or COULD NOT JUDGE.

A run is FAILED if any item failed. An explainer that refuses nearly everything has no failures, but
has proved nothing. So a run without a failure is COULD NOT JUDGE, and not PASSED, if:

- It was interrupted, was stopped by `-x`, or lost an item to an error.
- `select` and `deselect` leave an explainer no item, or none of its items came to a verdict.
- An explainer refused, or left in doubt, more than half of the plain cases. Each plain scenario
  weighs the same. In a run without plain scenarios, the limit is nine tenths of all cases.
- A case that failed or passed when the baseline was recorded is now refused or not judged.

Implementation:

`Run` holds the results and groups them into findings. `Run.obstacles` says why it cannot pass.
"""

import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata

from shapcheck.checks import CHECKS
from shapcheck.contract.codec import Format, stored_as
from shapcheck.contract.words import counted, listed
from shapcheck.engine.diagnosis import grouped, most_telling
from shapcheck.engine.migrations import report_from_1, report_from_2
from shapcheck.engine.results import Failure, Result, Status
from shapcheck.reports.bug import limit_headline

_LIBRARIES = (
    *("shapcheck", "numpy", "shap", "shapiq", "woodelf-explainer", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "lightgbm", "catboost", "torch", "captum"),
    *("transformers", "opencv-python", "opencv-python-headless"),
)
# A pass needs a verdict on this share of the plain cases, which have no hazards.
_PLAIN_SHARE = 0.5
# If only hazards were selected, many refusals are normal, and this share of all cases is enough.
_ANY_SHARE = 0.1
_DECLARE = (
    "Fix that, or declare its limits (models, min_features, max_features, max_background, "
    "unsupported)"
)


@dataclass(frozen=True, eq=False)
class Finding:
    """The failed items that seem to share one cause.

    Attributes:
        results: The result of each of those items.
    """

    results: tuple[Result, ...]

    @cached_property
    def first(self) -> Result:
        """The item to show, which is the one whose failure explains the most."""
        return most_telling(self.results)

    @property
    def failure(self) -> Failure:
        """The smallest failing `case`, with its `cause`, `truth` and regression `test`."""
        assert self.first.failure is not None
        return self.first.failure

    @property
    def headline(self) -> str:
        """One line with the cause if it is known, and otherwise with what went wrong."""
        return limit_headline(self.results) if self.failure.limit else self.failure.headline

    @property
    def other_items(self) -> str:
        """How many more items fail, and in which checks, scenarios and models."""
        parts = (
            f"{noun}: {listed(dict.fromkeys(getattr(r, field) for r in self.results), 4)}"
            for noun, field in (("checks", "check"), ("scenarios", "scenario"), ("models", "kind"))
        )
        return f"{counted(len(self.results) - 1, 'more item')} ({'; '.join(parts)})"


@stored_as("Run")
@dataclass(frozen=True, eq=False)
class Run:
    """All the results of one run. These fields are the format of the JSON report.

    Attributes:
        profile, seed: The options that decided the cases.
        versions: The versions of Python and of the installed libraries.
        notes: What the user must know beside the results, such as a missing library.
        results: One result for each item.
        without_items: The explainers for which no item was selected.
        left_out: The ids of items that were dropped because the explainer returns no interactions.
        is_unfinished: Whether the run ended before every selected item had its result.
    """

    profile: str
    seed: int
    versions: Mapping[str, str]
    notes: tuple[str, ...]
    results: tuple[Result, ...]
    without_items: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    is_unfinished: bool = False

    @property
    def passed(self) -> bool:
        return not (self.failures or self.obstacles)

    @property
    def obstacles(self) -> list[str]:
        """The reasons, other than failures, for which the run cannot pass."""
        found = [f"no item was selected for {name}" for name in self.without_items]
        if self.counts()["error"]:
            found.append("shapcheck itself failed on some items")
        if lost := [result for result in self.results if result.change == "unanswered"]:
            why = next((f"; {r.reason}" for r in lost if r.reason and not r.failure), "")
            found.append(
                f"the baseline has a verdict on {counted(len(lost), 'item')} whose cases are now "
                f"refused or not judged ({listed([r.id for r in lost], 2)}{why.rstrip('.')}). "
                "If that is intended, update the baseline"
            )
        if self.is_unfinished:
            return ["the run ended before every item had its result", *found]
        found += filter(None, (_lack_of_evidence(name, self.of(name)) for name in self.explainers))
        return found if found or self.results else ["nothing was checked for any explainer"]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def explainers(self) -> list[str]:
        return list(dict.fromkeys(result.explainer for result in self.results))

    def of(self, explainer: str) -> list[Result]:
        """Return the results of one explainer."""
        return [result for result in self.results if result.explainer == explainer]

    def counts(self, explainer: str | None = None) -> Counter[Status]:
        """Count the items of each status, for one explainer or for all."""
        results = self.results if explainer is None else self.of(explainer)
        return Counter(result.status for result in results)

    def findings(self, status: Status = "failed") -> list[Finding]:
        """Group the items of this status, "failed" or "known", by their cause."""
        failing = (result for result in self.results if result.status == status)
        return [Finding(tuple(results)) for results in grouped(failing)]

    def all_findings(self) -> list[Finding]:
        """Return the new findings, and then the known ones that the baseline lists."""
        return [*self.findings(), *self.findings("known")]


REPORT_FORMAT = Format("report", Run, depth=2, migrations=(report_from_1, report_from_2))


def installed_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that can affect a verdict."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    versions = {name.removesuffix("-cpu"): dist.version for name, dist in found.items() if dist}
    return {"python": platform.python_version(), **versions}


# How much evidence a pass needs


def _lack_of_evidence(explainer: str, results: Sequence[Result]) -> str | None:
    """Say why too few of an explainer's cases were judged for a pass, or return None."""
    if not any(result.is_verdict for result in results):
        is_refused = any(r.refused for r in results) and not any(r.doubtful for r in results)
        why = f", since it refused every case. {_DECLARE}" if is_refused else ""
        return f"nothing was checked for {explainer}{why}"
    main = _value_results(results)
    plain = [result for result in main if result.is_plain]
    cases, needed = (plain, _PLAIN_SHARE) if plain else (main, _ANY_SHARE)
    if _judged_share(cases) >= needed:
        return None
    refused, doubtful = sum(r.refused for r in cases), sum(r.doubtful for r in cases)
    noun = "plain cases" if plain else "cases"
    if doubtful > refused:
        return (
            f"in most {noun}, the errors of {explainer} are too large for a pass, but rounding "
            "could explain them"
        )
    return f"{explainer} refused most {noun}. {_DECLARE}"


def limits_of_pass(results: Sequence[Result]) -> Iterator[str]:
    """Yield what a passing run left untested, as clauses for the verdict line."""
    largest: dict[tuple[str, bool], tuple[int, str]] = {}
    for result in results:
        if short := result.shortfall:
            key, size = (result.scenario, is_about_interactions(result)), (short.size, short.unit)
            largest[key] = min(size, largest.get(key, size))
    sizes = [
        f"{size:,} {unit} ({scenario}{', interactions' if interactions else ''})"
        for (scenario, interactions), (size, unit) in largest.items()
        if not (interactions and (scenario, False) in largest)
    ]
    if sizes:
        yield f"sizes above {' and '.join(sizes)} were not reached"
    plain: dict[tuple[str, str], list[Result]] = {}
    for result in _value_results(results):
        if result.is_plain:
            plain.setdefault((result.explainer, result.kind), []).append(result)
    kinds = {kind: None for (_, kind), own in plain.items() if _judged_share(own) < _PLAIN_SHARE}
    if kinds:
        yield f"{listed(kinds, 3)} models were mostly refused"
    if doubtful := sum(result.is_doubtful for result in results):
        yield f"{counted(doubtful, 'item')} in doubt"


def is_about_interactions(result: Result) -> bool:
    """Tell whether the item judges interaction values."""
    # `inputs-unchanged` asks for interactions too, but only to see what that call does to X.
    check = None if result.check == "inputs-unchanged" else CHECKS.get(result.check)
    return check is not None and check.part == "interactions"


def _value_results(results: Sequence[Result]) -> list[Result]:
    """Pick the results that tell most directly whether the values are right."""
    return (
        [result for result in results if result.check == "values"]
        or [result for result in results if not is_about_interactions(result)]
        or list(results)
    )


def _judged_share(results: Sequence[Result]) -> float:
    """Return the share of cases that got a verdict. Each item counts the same, in every profile."""
    shares = [
        1.0 if r.failure else r.cases / (r.cases + r.refused + r.doubtful)
        for r in results
        if r.failure or r.cases or r.refused or r.doubtful
    ]
    return sum(shares) / len(shares) if shares else 1.0
