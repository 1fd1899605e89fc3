"""The patterns by which people read AND, OR and sum relations from Shapley values.

They ask only for signs and orders, so an approximation that fails the exact checks can meet them.
"""

from dataclasses import dataclass

import numpy as np

from shapcheck.cases import Analytic
from shapcheck.checks.check import declare
from shapcheck.checks.effects import diagonal
from shapcheck.checks.regression import EXACT_MATRIX, EXACT_VALUES
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import PREDICTIONS, VALUES, Comparison, NotApplicable, Verdict
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Fault
from shapcheck.oracles import Product
from shapcheck.patterns import relations

_THRESHOLD_SLACK = 0.03


@dataclass(frozen=True)
class _Rule:
    """A two-feature AND or OR. `holds` says for each row which inequalities hold."""

    is_and: bool
    holds: Bools

    @classmethod
    def of(cls, trial: Trial) -> "_Rule":
        model, X, background = trial.case.model, trial.case.X, trial.case.background
        terms = model.oracle.terms if isinstance(model, Analytic) else ()
        term = terms[0] if len(terms) == 1 else None
        if not isinstance(term, Product) or term.join == "xor" or term.weight <= 0:
            raise NotApplicable("the model is not an AND or an OR")
        if [step.feature for step in term.steps] != [0, 1] or model.n_features != 2:
            raise NotApplicable("the model is not a rule over two features")

        def holds(rows: Floats) -> Bools:
            return np.column_stack([step(rows[:, step.feature]) for step in term.steps])

        if background is not None and len(np.unique(holds(background), axis=0)) < 4:
            raise NotApplicable("the background does not reach all four regions of the rule")
        return cls(term.join == "and", holds(X))


@declare("patterns", part="interactions", samplers="never", regression=EXACT_MATRIX)
def effect_signs(trial: Trial) -> Verdict:
    """A main effect is positive where its inequality holds, and negative where it fails."""
    actual, rule = diagonal(trial.matrix), _Rule.of(trial)
    message = "The sign of a main effect does not follow its inequality."
    return _signs(message, rule.holds, diagonal(trial.true_matrix), actual, VALUES)


@declare("patterns", part="interactions", samplers="never", regression=EXACT_MATRIX)
def interaction_signs(trial: Trial) -> Verdict:
    """Where both inequalities agree, the interaction is positive under AND, negative under OR."""
    actual, rule = trial.matrix[:, 0, 1], _Rule.of(trial)
    positive = (rule.holds[:, 0] == rule.holds[:, 1]) == rule.is_and
    message = f"The sign of the interaction is not that of an {'AND' if rule.is_and else 'OR'}."
    return _signs(message, positive, trial.true_matrix[:, 0, 1], actual, PREDICTIONS)


@declare("patterns", part="values", samplers="never", regression=EXACT_VALUES)
def magnification(trial: Trial) -> Verdict:
    """A value is larger in size where the other feature lets its feature matter."""
    actual, rule = np.abs(trial.values), _Rule.of(trial)
    expected, margin = np.abs(trial.truth.values), 2 * trial.bound.max()
    compared = False
    for j in (0, 1):
        matters = rule.holds[:, 1 - j] == rule.is_and
        pairs = (rule.holds[:, j, None] == rule.holds[:, j]) & matters[:, None] & ~matters
        for large, small in np.argwhere(pairs & (expected[:, j, None] > expected[:, j] + margin)):
            compared = True
            if not actual[large, j] > actual[small, j]:
                return Fault(
                    "wrong",
                    f"x{1 - j} lets x{j} matter in row {large} and not in row {small}, but the "
                    f"size of its value is {actual[large, j]:.6g} there, against "
                    f"{actual[small, j]:.6g}.",
                )
    if not compared:
        raise NotApplicable("no two rows differ in just one inequality")
    return None


@declare("structure", part="interactions", samplers="never", regression=EXACT_MATRIX)
def structure(trial: Trial) -> Verdict:
    """The rule behind a model that was fitted to noisy labels can be read from the output."""
    matrix, X = trial.matrix, trial.case.X
    try:
        true = relations.structure(X, trial.truth.values, trial.true_matrix)
    except UsageError:
        raise NotApplicable("no rule can be read from these rows") from None
    if true.relation not in ("and", "or", "sum"):
        raise NotApplicable("the exact values show no rule")
    values = trial.answer(interactions=True).values
    if not (np.isfinite(values).all() and np.isfinite(matrix).all()):
        raise NotApplicable("the explainer gave no usable output")
    found = relations.structure(X, values, matrix)
    alike = (found.relation, found.directions) == (true.relation, true.directions)
    if alike and np.allclose(found.thresholds, true.thresholds, rtol=0, atol=_THRESHOLD_SLACK):
        return None
    return Fault("wrong", f"The exact values read as `{true}`, and the output as `{found}`.")


def _signs(
    message: str, positive: Bools, true: Floats, actual: Floats, axes: tuple[str, ...]
) -> Comparison:
    expected = np.where(positive, 1.0, -1.0)
    if (np.sign(true) != expected).any():
        raise NotApplicable("the background hides the pattern")
    return Comparison(message, expected, np.sign(actual), np.zeros(expected.shape), axes)
