"""Cases as plain data: rows, a game, and a spec from which the model is built."""

from shapcheck.cases.analytic import Analytic, ClosedForm, Factorial, Foreign, Stacked, Wrapped
from shapcheck.cases.case import Case, ModelSpec
from shapcheck.cases.fitted import Fitted
from shapcheck.cases.network import Network
from shapcheck.cases.views import ViewCase
from shapcheck.cases.written import Written
from shapcheck.truth import Truth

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
    "ViewCase",
    "Wrapped",
    "Written",
]
