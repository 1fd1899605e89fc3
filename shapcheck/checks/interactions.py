"""The interaction matrix."""

from dataclasses import replace

import numpy as np

from shapcheck.checks.check import declare
from shapcheck.checks.further import FURTHER, assertion, wrong_output
from shapcheck.checks.output import not_finite
from shapcheck.checks.regression import Equality
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import MATRICES, PREDICTIONS, VALUES, Verdict
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault

_CALL = "explain(make_model(), *rows(), interactions=True, **options)"
_TOTAL = "total(result.interactions, (1, 2)) + base_of(result, BASE)"
_WITH_OWN_DIAGONAL = """\
exact, each = INTERACTIONS.copy(), np.arange(X.shape[1])
exact[:, each, each] = diagonal(result.interactions)"""


def _shape_statements(fault: Fault, truth: Attribution) -> str:
    return assertion(fault, _CALL) if fault.name == FURTHER else f"assert_finite(copies({_CALL}))"


@declare(part="interactions", samplers="each run", regression=_shape_statements)
def matrix_shape(trial: Trial) -> Verdict:
    """Asked for interactions, it gives a finite matrix of the right shape, and right values."""
    values = trial.values
    outcome = trial.reply(interactions=True).outcome
    if isinstance(outcome, Fault):
        return outcome
    fault = not_finite(Attribution(values, None, trial.matrix), "interactions")
    rest = replace(trial.answer(interactions=True), interactions=None)
    return fault or wrong_output(trial, trial, rest, "The call that asks for interactions")


@declare(
    part="interactions",
    regression=Equality("result.interactions", "exact", before=_WITH_OWN_DIAGONAL),
)
def off_diagonals(trial: Trial) -> Verdict:
    """Each off-diagonal entry equals half of its pair's Shapley interaction."""
    actual = trial.matrix
    trial.require_truth()
    # The diagonal has its own check.
    whole = trial.compare("The interaction values are wrong.", trial.true_matrix, actual, MATRICES)
    is_diagonal = np.zeros(actual.shape, dtype=np.bool_)
    is_diagonal[:, np.arange(actual.shape[1]), np.arange(actual.shape[1])] = True
    return whole.without(is_diagonal)


@declare(
    "axioms",
    part="interactions",
    regression=Equality("result.interactions", "result.interactions.swapaxes(1, 2)", terms=2),
)
def matrix_symmetry(trial: Trial) -> Verdict:
    """The matrix equals its transpose."""
    message = "The interaction matrix differs from its transpose."
    return trial.compare(message, trial.matrix.swapaxes(1, 2), trial.matrix, MATRICES, terms=2)


@declare(
    "axioms",
    part="interactions",
    regression=Equality("total(result.interactions, 2)", "result.values", terms=2),
)
def row_sums(trial: Trial) -> Verdict:
    """Each row of the matrix adds up to the explainer's own value for that feature."""
    sums, own = trial.matrix.sum(axis=2), trial.answer(interactions=True).values
    message = "The rows of the interaction matrix do not add up to the explainer's values."
    return trial.compare(message, own, sums, VALUES, terms=2)


@declare("axioms", part="interactions", regression=Equality(_TOTAL, "PREDICTIONS", terms=4))
def matrix_total(trial: Trial) -> Verdict:
    """The base and the whole matrix add up to the model's own prediction."""
    total, base = trial.matrix.sum(axis=(1, 2)), trial.answer(interactions=True).base
    total += trial.truth.base if base is None else base
    message = "The base and the interaction matrix do not add up to the model's prediction."
    return trial.compare(message, trial.truth.prediction, total, PREDICTIONS, terms=4)
