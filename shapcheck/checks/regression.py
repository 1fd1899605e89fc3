"""How a check is written in a regression test, which runs without shapcheck.

docs/reference.md lists the names that this code may use.
"""

from collections.abc import Callable
from dataclasses import dataclass

from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault


@dataclass(frozen=True)
class Equality:
    """Two expressions that must be equal, given the explainer's `result`.

    Attributes:
        terms: How many times the rounding bound they may differ by. With None, only the entry
            that failed is compared, within the bound that it had.
        before: The statements that the expressions need.
    """

    actual: str
    expected: str
    terms: int | None = 1
    before: str = ""


# A string holds statements. A function chooses the code for a fault and the true answer.
Regression = Equality | str | Callable[[Fault, Attribution], Equality | str]

EXACT_VALUES = Equality("result.values", "VALUES")
EXACT_MATRIX = Equality("result.interactions", "INTERACTIONS", terms=2)
EFFICIENCY = Equality("total(result.values, 1) + base_of(result, BASE)", "PREDICTIONS", terms=2)
