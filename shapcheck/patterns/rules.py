"""What was read from a pair of features, and its text."""

from dataclasses import dataclass
from typing import Literal

from shapcheck.contract.codec import stored_as
from shapcheck.contract.words import number

Relation = Literal["and", "or", "sum", "none", "unknown"]


@stored_as("Structure")
@dataclass(frozen=True)
class Structure:
    """The relation between two features. A rule says where the model's output is higher.

    Attributes:
        pair: The two columns.
        strength: The root mean square of the pair's whole interaction, in the output's units.
        directions: For each feature, ">" if the rule holds at its high values, or else "<".
        thresholds: One for each feature under "and" and "or", and one in all under "sum".
        weights: Under "sum", the rule is `weights · x directions[0] thresholds[0]`. The first is 1.
        quality: From 0 to 1, the share of the interaction's variance that the rule explains. Under
            "none", the share of the values' variance that is not this interaction.
        reason: Why there is no rule.
    """

    relation: Relation
    pair: tuple[int, int]
    names: tuple[str, str]
    strength: float
    directions: tuple[str, ...] = ()
    thresholds: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()
    quality: float = 0.0
    reason: str = ""

    def __str__(self) -> str:
        first, second = self.names
        if self.relation == "none":
            beyond = " that stands out from noise" if self.quality < 1 - 1e-6 else ""
            return f"{first} and {second}: no interaction{beyond}"
        if self.relation == "unknown":
            return f"{first} and {second}: unknown ({self.reason})"
        if self.relation == "sum":
            weight = self.weights[1]
            term = second if abs(weight) == 1 else f"{number(abs(weight))} * {second}"
            sign = "+" if weight > 0 else "-"
            return f"{first} {sign} {term} {self.directions[0]} {number(self.thresholds[0])}"
        tests = zip(self.names, self.directions, map(number, self.thresholds), strict=True)
        return f" {self.relation.upper()} ".join(" ".join(test) for test in tests)
