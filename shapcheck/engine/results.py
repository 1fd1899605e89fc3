"""An item is one check, on one scenario and one kind of model. Each item ends with a status.

An item's id is `EXPLAINER::KIND-SCENARIO-CHECK`. The statuses have these names in a JSON report:

Status:
    `passed`: At least one case passed, and none failed.
    `failed`: The explainer is wrong on a case.
    `known`: The item failed, and the baseline lists it. pytest shows it as xfailed.
    `refused`: The explainer raised `Unsupported` on every case. pytest shows it as skipped.
    `skipped`: The summary says "did not apply" if the check has nothing to test here, or the
        declaration rules the hazard out. It says "in doubt" if an error is too large for a pass,
        but rounding could explain it. `-v` gives the reason.
    `error`: shapcheck or an extension failed, or a saved case is damaged. pytest shows it as
        failed, but the explainer is not accused.
    `unjudged`: An audit could not judge these rows.

Implementation:

The suite and an audit share these types. Their fields are the format of the JSON reports.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from shapcheck.cases import Case
from shapcheck.causes import Cause
from shapcheck.checks import Fault
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.codec import stored_as

Status = Literal["passed", "failed", "known", "refused", "skipped", "unjudged", "error"]
Aspect = Literal[
    "values",
    "base",
    "sum",
    "interactions",
    "reasons",
    "prediction",
    "unmasked",
    "masking",
    "groups",
]


@stored_as("Plane")
@dataclass(frozen=True, eq=False)
class Plane:
    """The true values and the explainer's, at a grid of rows with two features."""

    X: Floats
    expected: Floats
    actual: Floats


@stored_as("Unexplained")
@dataclass(frozen=True)
class Unexplained:
    """A wrong part of the output that no known cause fits. Plain input has no hazard."""

    part: Part
    hazard: str | None = None

    def __str__(self) -> str:
        return f"unexplained {self.part}: {self.hazard or 'plain input'}"


@stored_as("Limit")
@dataclass(frozen=True)
class Limit:
    """What an explainer could add to its declaration, so as not to get a case that it fails on.

    Attributes:
        declaration: The options that it declares now.
        unsupported: The traits to add to `unsupported`.
        min_features: The `min_features` to declare.
    """

    declaration: Mapping[str, Any]
    unsupported: tuple[str, ...] = ()
    min_features: int | None = None


@stored_as("Symptom")
@dataclass(frozen=True)
class Symptom:
    """How an item fails, as a baseline records it.

    Attributes:
        position: The place of the first failing case among the item's standard cases. It is None
            if the baseline holds the case itself.
        fingerprint: A number for the errors. None if they vary or were never recorded.
        right: A bit for each of the fingerprint's cases that passes, and so must keep passing.
    """

    position: int | None
    fingerprint: float | None
    right: int = 0

    @classmethod
    def parse(cls, word: str) -> "Symptom":
        rest, _, right = word.partition("/")
        number, _, place = rest.partition("@")
        position = None if place == "case" else int(place or 0)
        fingerprint = None if number == "?" else float(number)
        if not (0 <= (position or 0) < 2**31 and math.isfinite(fingerprint or 0)):
            raise ValueError(f"a symptom cannot be {word!r:.60}")
        return cls(position, fingerprint, int(right or "0", 16))

    def __str__(self) -> str:
        place = "@case" if self.position is None else f"@{self.position}" if self.position else ""
        number = "?" if self.fingerprint is None else f"{self.fingerprint:.4g}"
        return number + place + (f"/{self.right:x}" if self.right else "")

    @property
    def is_recorded(self) -> bool:
        """False for an item from version 1, which an update measures."""
        return self.position is not None or self.fingerprint is not None


@stored_as("Guard")
@dataclass(frozen=True)
class Guard:
    """A number of an item that a baseline records, and that must not get worse.

    Attributes:
        item: The item's id.
        quantity: What the number measures.
        value: For a known fault, the nearest setting of the quantity at which the explainer is
            right. For a sampler, its typical error.
        noise: The standard error of a sampler's value, as a share of it.
    """

    item: str
    quantity: str
    value: float
    noise: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.value < math.inf and 0 <= self.noise < math.inf):
            raise ValueError(f"the guard of {self.item:.100} needs a positive value and noise")


@stored_as("Excerpt")
@dataclass(frozen=True)
class Excerpt:
    """The one row of a user's failing case that a report shows. Its cells are exact text.

    The case itself is never stored, since it holds the user's model and rows.

    Attributes:
        features: The names of the features.
        position: The row's place in X, or None for a generated row.
        label: Its label in a DataFrame's index, if that differs.
        row: The row's cells.
        rows: How many rows the call needs in order to fail.
        culprits: The cells that the failure needs, such as "age = nan in the row".
        background_size: How many background rows the call needs in order to fail.
        is_background_cut: Whether that is fewer than the user gave.
        background: The cells of the background, if one row is enough.
        background_positions: The places of the first few of those rows in the user's background.
        output: The output that the numbers are of, if the model has several.
        numbers: The name of each number in the fault's mismatch.
        wrong: The positions of the wrong ones among those numbers.
    """

    features: tuple[str, ...]
    position: int | None
    label: str | None
    row: tuple[str, ...]
    rows: int
    culprits: tuple[str, ...]
    background_size: int
    is_background_cut: bool
    background: tuple[tuple[str, ...], ...]
    background_positions: tuple[int, ...]
    output: int | None = None
    numbers: tuple[str, ...] = ()
    wrong: tuple[int, ...] = ()


@stored_as("Failure")
@dataclass(frozen=True, eq=False)
class Failure:
    """Everything that a bug report needs.

    Attributes:
        fault: What went wrong.
        case: The smallest failing case that was found. An audit has an `excerpt` in its place, and
            no `truth` or `bound`.
        seed: The seed from which a sampler's seeds are derived.
        truth: The exact answer for the case, with interactions if the check is about them.
        bound: The rounding error allowed, for each row and output.
        group: Equal for the failures of one explainer that seem to share a cause.
        cause: The sentence of the known cause, if one was found.
        boundary: The size at which the fault begins.
        saved: The path of the saved case.
        command: The command that replays it.
        test: A standalone regression test, for the failure that its finding shows.
        plane: The true and the actual values on a grid of rows. Only the first wrong values of a
            group have it, and only if the model has two features.
        unexplained: The wrong part and the hazard that define the group, if no cause is known.
        symptom: What the baseline records for the item, in a run that updates it.
        limit: What the declaration could state, if the explainer merely rejects such input.
        cause_key: The stable name of that cause, such as "background-first-rows:100". Scripts
            should compare this, since sentences get reworded.
        remedy: What to do.
        excerpt: In an audit, the one row that the report shows.
        growth: For a known fault that has grown, what was right when the baseline was recorded.
        needs: The hazard or scenario that the failure needs, if no cause is known and ordinary
            cases pass.
        is_program: Whether the explainer is a `shapcheck.command`, which needs other advice.
    """

    fault: Fault
    case: Case | None
    seed: int
    truth: Attribution | None
    bound: Floats | None
    group: str
    cause: str | None = None
    boundary: str | None = None
    saved: str | None = None
    command: str | None = None
    test: str | None = None
    plane: Plane | None = None
    unexplained: Unexplained | None = None
    symptom: Symptom | None = None
    limit: Limit | None = None
    cause_key: str | None = None
    remedy: str = ""
    excerpt: Excerpt | None = None
    growth: str | None = None
    needs: str | None = None
    is_program: bool = False

    def with_cause(self, cause: Cause | None) -> "Failure":
        """This failure in the group of the given cause, or unchanged for None."""
        if cause is None:
            return self
        return replace(self, group=cause.group, cause=cause.sentence, cause_key=cause.key)

    @property
    def headline(self) -> str:
        boundary = f" The explainer is {self.boundary}." if self.boundary else ""
        return f"{self.cause or self.fault.message}{boundary}"

    @property
    def insight(self) -> tuple[bool, bool]:
        """A key that sorts the failures of a group by how informative they are."""
        return self.cause is not None, self.boundary is not None


@stored_as("Shortfall")
@dataclass(frozen=True)
class Shortfall:
    """The largest size that was answered, in a scenario whose larger sizes were not.

    Attributes:
        size: The size.
        unit: What the size counts, in the plural.
        is_slow: Whether the next size would have taken too long. Otherwise it got no answer.
    """

    size: int
    unit: str
    is_slow: bool

    def __str__(self) -> str:
        return f"{self.size:,} {self.unit}"


@stored_as("Tally")
@dataclass(frozen=True)
class Tally:
    """One aspect of the output, over the rows that were judged.

    Attributes:
        aspect: "sum" compares the base plus the values with the model's own prediction.
        wrong: The rows with an error above the bound.
        doubtful: The other rows whose error is large beside the values, and can still be rounding,
            or the error of a sampled reference.
        error: The largest error of the wrong rows, or else of the doubtful ones, or else of all.
        share: The largest error as a share of its row's largest exact value.
        bound: What a pass allows for the number with the largest error.
    """

    aspect: Aspect
    wrong: int
    doubtful: int
    error: float
    share: float
    bound: float


@stored_as("Noise")
@dataclass(frozen=True)
class Noise:
    """How far a sampler is from the truth, in shares of a row's largest true value.

    Attributes:
        budget: The budget of the one run on the user's rows, in permutations or their like.
        typical: The median over the rows of that run's largest error.
        worst: The largest error of that run on any row.
        tested_rows: How many rows were run again with many seeds and larger budgets.
        bias: The error of the mean of those runs, if it is beyond chance.
        unseen: Otherwise, the size of a bias that they would have shown.
    """

    budget: int
    typical: float
    worst: float
    tested_rows: int = 0
    bias: float | None = None
    unseen: float | None = None


@stored_as("Distance")
@dataclass(frozen=True)
class Distance:
    """How far from the Shapley values a method is that does not promise them.

    Attributes:
        title: What its values are called.
        typical: The median over the rows of the largest difference, as a share of the row's
            largest Shapley value.
    """

    title: str
    typical: float
    worst: float


@stored_as("Result")
@dataclass(frozen=True, eq=False)
class Result:
    """The verdict on an item of the suite, or on the user's or the generated rows of an audit.

    Attributes:
        explainer: The explainer's name.
        kind: The kind of model. It is "" in an audit, whose model is the user's.
        scenario: The scenario. In an audit, it is "your rows" or the hazard of the generated rows.
        check: The item's check. An audit applies several, and names the one that failed.
        status: See docs/reference/statuses.md.
        reason: Why the item has that status. For a pass, what was left unchecked.
        cases: How many cases passed.
        refused: How many cases the explainer refused.
        resolution: For a sampler's pass, the bias that would have been seen, as a share of the
            model's scale.
        failure: The failure, if the status is "failed" or "known".
        doubtful: How many cases were too far off for a pass, though rounding could explain it. With
            any, the status is "skipped".
        is_plain: Whether the scenario is free of hazards.
        shortfall: For a scenario of sizes, the size at which it stopped early.
        change: For an item of the baseline: it "differs" if it fails in another way, and it has
            "grown" if its fault has spread or a sampler's error has risen. It is "unanswered" if a
            case that failed or passed now gets no verdict, or "dropped" if an update or the
            declaration has settled that.
        rows: How many rows were judged. Only an audit counts rows, here and in the next fields.
        wrong_rows: The positions of the wrong rows or, without a verdict, of those that differ.
        tallies: The counts of wrong rows for the values, the base, the sum and so on.
        further_checks: The checks that an audit applied in addition to those of its `tallies`.
        reranked: How many of the user's rows get other reason codes, or another order of them.
        flipped: How many of the user's rows have a true reason code with the opposite sign.
        noise: How far a sampler's estimates are from the truth. A sampler has `tallies` only if its
            one run was held to a tolerance.
        distance: Only in older files, for a method that was held to its sum alone.
        convention: The key of the other convention for which an audit could not judge the values.
        guards: The numbers that the baseline records for the item, in a run that updates it.
    """

    explainer: str
    kind: str
    scenario: str
    check: str
    status: Status
    reason: str = ""
    cases: int = 0
    refused: int = 0
    resolution: float | None = None
    failure: Failure | None = None
    doubtful: int = 0
    is_plain: bool = False
    shortfall: Shortfall | None = None
    change: Literal["differs", "grown", "unanswered", "dropped"] | None = None
    rows: int = 0
    wrong_rows: tuple[int, ...] = ()
    tallies: tuple[Tally, ...] = ()
    further_checks: tuple[str, ...] = ()
    reranked: int = 0
    flipped: int = 0
    noise: Noise | None = None
    distance: Distance | None = None
    convention: str | None = None
    guards: tuple[Guard, ...] = ()

    def following(self, convention: Cause) -> "Result":
        """This result without its verdict, since the values follow another convention."""
        unjudged = replace(self, status="unjudged", check="", failure=None)
        return replace(unjudged, reason=convention.reason, convention=convention.key)

    def __repr__(self) -> str:
        return " ".join(filter(None, [f"{self.id}: {self.status}.", self.reason, self.cause]))

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.scenario}-{self.check}" if self.kind else self.scenario

    @property
    def id(self) -> str:
        return f"{self.explainer}::{self.name}"

    @property
    def fault(self) -> Fault | None:
        return self.failure.fault if self.failure else None

    @property
    def cause(self) -> str | None:
        return self.failure.cause if self.failure else None

    @property
    def cause_key(self) -> str | None:
        return self.failure.cause_key if self.failure else self.convention

    @property
    def remedy(self) -> str:
        return self.failure.remedy if self.failure else ""

    @property
    def is_doubtful(self) -> bool:
        return self.status == "skipped" and self.doubtful > 0

    @property
    def is_verdict(self) -> bool:
        """Whether anything was checked."""
        return self.status in ("passed", "failed", "known")
