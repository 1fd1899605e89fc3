"""The properties of a right explainer. Each check is a function from a trial to a verdict."""

from shapcheck.checks import (
    axioms,
    behaviour,
    effects,
    history,
    interactions,
    output,
    patterns,
    sampling,
)
from shapcheck.checks.check import Check, declare
from shapcheck.checks.regression import Equality
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import Comparison, NotApplicable
from shapcheck.contract.faults import Fault

_MODULES = (output, axioms, interactions, effects, patterns, behaviour, history, sampling)

CHECKS = {
    check.name: check
    for module in _MODULES
    for check in vars(module).values()
    if isinstance(check, Check)
}

__all__ = [
    "CHECKS",
    "Check",
    "Comparison",
    "Equality",
    "Fault",
    "NotApplicable",
    "Trial",
    "declare",
]
