"""A check tests one property of the explainer's output on one case.

A check's group decides the scenarios that it runs in. A sampler must meet a check either on average
over many seeds, or in each run. If the explainer returns no base value, `efficiency` and
`matrix-total` use the true one. v(S) is the model's expected output when only the features in S are
known, so v(∅) is the base value.

The `explanation-*` checks apply to an explainer that returns a `shap.Explanation`. A part that the
Explanation lacks is no failure, but a baseline notices its loss.

Implementation:

A `Check` is a function from a `Trial`, which is one case put to one explainer, to a verdict. The
built-in checks are in `outputs`, `explanations`, `behaviour` and `sampling`. `declare` makes one.
"""

from shapcheck.checks import behaviour, explanations, outputs, sampling
from shapcheck.checks.check import Check, Equality, declare
from shapcheck.checks.tolerance import Comparison, NotApplicable
from shapcheck.checks.trial import Trial
from shapcheck.contract.faults import Fault

# Every built-in check by name, in the order in which a report lists them.
CHECKS = {
    check.name: check
    for module in (outputs, explanations, behaviour, sampling)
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
