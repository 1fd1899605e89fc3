"""The reviewer's part of an audit, as plain data. These fields are in its JSON report."""

from dataclasses import dataclass
from typing import Literal

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.explainer import Precision

Change = Literal["features", "order", "sign"]
Status = Literal["right", "doubtful", "wrong"]


@stored_as("Place")
@dataclass(frozen=True)
class Place:
    """One prediction. `label` is the row's key or index, if that differs from its position."""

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
    """How many rows have other reason codes: their `top` features, by the size of the value.

    Attributes:
        rows: How many were compared.
        changed: Those that differ in any way.
        features: Those with another feature among them.
        order: Those with the same features in another order.
        sign: Those in which a true reason has the opposite sign.
        reranked: Those with other features or another order.
        first: The first few of the changed rows.
    """

    top: int
    rows: int
    changed: int
    features: int
    order: int
    sign: int
    reranked: int
    first: tuple[ReasonRow, ...]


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
    """The given values beside the true ones.

    Attributes:
        count: How many values were compared.
        points: Some of them, each as its true value, its error, and its `Status`, from 0.
        features: Those with the largest errors.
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
        groups: The players that hold several columns, each with the names of those.
        is_pipeline: Whether the rows are transformed before the model's last step sees them.
        outputs: How many the model has, of which `output` may be the only one that was checked.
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
    """`date` is the day of the audit in UTC. With no answer, there are no reasons or errors."""

    date: str
    inputs: tuple[Input, ...]
    method: Method
    reasons: ReasonCodes | None
    errors: Errors | None
