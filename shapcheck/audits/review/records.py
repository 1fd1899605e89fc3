"""The evidence for a reviewer, as plain data. These fields are part of an audit's JSON report."""

from dataclasses import dataclass
from typing import Literal

from shapcheck.audits.stored.records import Ranking
from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.explainer import Precision

Change = Literal["features", "order", "sign"]
Status = Literal["right", "doubtful", "wrong"]


@stored_as("Place")
@dataclass(frozen=True)
class Place:
    """Identifies a prediction. `label` is the row's key or index, if that is not its position."""

    position: int
    label: str | None
    output: int | None


@stored_as("ReasonRow")
@dataclass(frozen=True)
class ReasonRow:
    """A prediction whose reason codes differ. A reason is a feature's name and its value."""

    place: Place
    changes: tuple[Change, ...]
    true: tuple[tuple[str, float], ...]
    given: tuple[tuple[str, float], ...]


@stored_as("ReasonCodes")
@dataclass(frozen=True)
class ReasonCodes:
    """Counts of the rows whose reason codes, the `top` strongest features, are wrong.

    Attributes:
        rows: The rows that were compared.
        changed: The rows whose reason codes differ in any way.
        features: The rows with a wrong feature among their reason codes.
        order: The rows with the same features in another order.
        sign: The rows in which a true reason has the opposite sign.
        reranked: The rows with a wrong feature or another order.
        first: The first few of the changed rows.
        by: How the features are ranked: by "size", or by "positive" or "negative" value.
        is_listed: Whether the export lists its reasons, which may then have no order or no signs.
    """

    top: int
    rows: int
    changed: int
    features: int
    order: int
    sign: int
    reranked: int
    first: tuple[ReasonRow, ...]
    by: Ranking = "size"
    is_listed: bool = False


@stored_as("FeatureError")
@dataclass(frozen=True)
class FeatureError:
    """The errors in one feature's values. `size` is the mean of its absolute true values."""

    name: str
    wrong_rows: int
    largest: float
    mean: float
    size: float


@stored_as("WorstValue")
@dataclass(frozen=True)
class WorstValue:
    """A row's largest error. `share` is that as a share of the row's largest true value."""

    place: Place
    feature: str
    true: float
    given: float
    share: float
    status: Status


@stored_as("Errors")
@dataclass(frozen=True, eq=False)
class Errors:
    """A summary of the errors of the given values.

    Attributes:
        count: How many values were compared.
        points: A sample to plot. Each row is a true value, its error, and 0 for right, 1 for
            doubtful or 2 for wrong.
        features: The features with the largest errors.
        worst: The largest error in each of the worst rows.
    """

    count: int
    points: Floats
    features: tuple[FeatureError, ...]
    worst: tuple[WorstValue, ...]

    def __post_init__(self) -> None:
        if self.points.shape[1:] != (3,):
            raise ValueError("a point of the plot must have three numbers")


@stored_as("Input")
@dataclass(frozen=True)
class Input:
    """Something that was audited, such as the model. `hashed` says what the SHA-256 is of."""

    role: str
    name: str
    sha256: str
    hashed: str


@stored_as("Method")
@dataclass(frozen=True)
class Method:
    """The game's settings, and how its true values were found.

    Attributes:
        solver: "trees" and "formula" are closed forms.
        precision: The arithmetic whose rounding is allowed for.
        groups: The name of each group of several columns, with the names of its columns.
        is_pipeline: Whether the rows are transformed before the model's last step sees them.
        outputs: How many outputs the model has.
        output: The one output that was checked, or None if all were.
        index: What the values are, in words, if not Shapley values.
    """

    solver: Literal["trees", "formula", "enumeration", "sampling"]
    precision: Precision
    is_weighted: bool
    link: str | None
    has_offset: bool
    groups: tuple[tuple[str, tuple[str, ...]], ...]
    is_pipeline: bool
    outputs: int
    output: int | None
    index: str | None = None


@stored_as("Review")
@dataclass(frozen=True, eq=False)
class Review:
    """All the evidence of one audit.

    `date` is the day in UTC. `reasons` and `errors` are None if the explainer returned no values.
    """

    date: str
    inputs: tuple[Input, ...]
    method: Method
    reasons: ReasonCodes | None
    errors: Errors | None
