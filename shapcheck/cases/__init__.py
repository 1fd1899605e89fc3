"""A case as plain data: a model that can be built, its rows, and the truth about them."""

from shapcheck.cases.analytic import Analytic, Factorial
from shapcheck.cases.case import Case
from shapcheck.cases.fitted import Fitted
from shapcheck.cases.foreign import ClosedForm, Foreign
from shapcheck.cases.network import Network
from shapcheck.cases.spec import ModelSpec
from shapcheck.cases.stacked import Stacked
from shapcheck.cases.written import Written
from shapcheck.models import Truth

__all__ = [
    "Analytic",
    "Case",
    "ClosedForm",
    "Factorial",
    "Fitted",
    "Foreign",
    "ModelSpec",
    "Network",
    "Stacked",
    "Truth",
    "Written",
]
