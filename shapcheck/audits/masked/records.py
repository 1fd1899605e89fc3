"""What a report keeps of an audit of texts or images. These fields are part of the JSON format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as


@stored_as("MaskedRow")
@dataclass(frozen=True)
class MaskedRow:
    """The figures of one text or image, without its contents.

    Attributes:
        status: "differing" values have a known reason, such as an early stop, that is no fault.
        finding: The key of the cause, or else the name of the check that failed.
        budget: The `max_evals` at which PartitionExplainer gives the Owen values.
        error: The largest difference from the Owen values, as a share of the largest of those.
        distance: The same figure for the Owen values, beside the Shapley values.
    """

    position: int
    players: int
    status: Literal["right", "wrong", "differing", "unjudged"]
    finding: str
    budget: int
    error: float | None = None
    distance: float | None = None


@stored_as("ModelInput")
@dataclass(frozen=True, eq=False)
class ModelInput:
    """A text, or the pixels of a small picture from 0 to 255, with the model's output for it."""

    role: str
    content: str | Floats
    output: float


@stored_as("MaskedExample")
@dataclass(frozen=True, eq=False)
class MaskedExample:
    """The one row that a report shows. It is the one furthest off, and the rest stay private.

    Attributes:
        output: The name of the output that the numbers are of, if there are several.
        inputs: The original and, if the masker is at fault, what it promises and what it gives.
        given: The value of each token, or of each pixel in the small picture.
        true: The same for the Owen values, if they are known. If the masker is at fault, they are
            those of one that keeps its promises.
    """

    position: int
    output: str
    inputs: tuple[ModelInput, ...]
    tokens: tuple[str, ...]
    given: Floats | None
    true: Floats | None


@stored_as("Masked")
@dataclass(frozen=True, eq=False)
class Masked:
    """All that is particular to an audit of texts or images.

    Attributes:
        rows: The figures of the first rows, with those that are not right before the others.
        counts: For each aspect of the result's tallies, the number of rows that it was judged on.
    """

    kind: Literal["text", "image"]
    rows: tuple[MaskedRow, ...]
    counts: Mapping[str, int]
    example: MaskedExample | None
