"""The checks of what an explainer returns: its values, its base and its interaction matrix.

The first checks compare the output with the truth. The others test the axioms and patterns that
follow from it, so that a report can say which properties still hold when the values are wrong.

The first line of each check's docstring is shown to users. A check raises `NotApplicable` where its
property promises nothing.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from shapcheck import games
from shapcheck.cases import Analytic, ViewCase
from shapcheck.checks.check import (
    EFFICIENCY,
    EXACT_MATRIX,
    EXACT_VALUES,
    FURTHER,
    Equality,
    assertion,
    declare,
    wrong_output,
)
from shapcheck.checks.tolerance import (
    MATRICES,
    PREDICTIONS,
    VALUES,
    Comparison,
    NotApplicable,
    Verdict,
)
from shapcheck.checks.trial import Trial
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.attribution import Attribution, term_sets
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Fault
from shapcheck.oracles import Product, least_squares_effects
from shapcheck.patterns import relations

# The call and its values


@declare(samplers="each run", regression="explain(make_model(), *rows(), **options)")
def runs(trial: Trial) -> Verdict:
    """The call ends without an exception, a crash or a hang."""
    outcome = trial.reply().outcome
    if isinstance(outcome, Fault):
        return None if outcome.kind == "malformed" else outcome
    trial.answer()
    return None


@declare(
    samplers="each run",
    regression="assert_finite(copies(explain(make_model(), *rows(), **options)))",
)
def shape(trial: Trial) -> Verdict:
    """The output has the right type and shape, and is finite."""
    outcome = trial.reply().outcome
    if isinstance(outcome, Fault) and outcome.kind == "malformed":
        return outcome
    return not_finite(trial.answer(), "values", "base")


@declare(part="values", regression=EXACT_VALUES)
def values(trial: Trial) -> Verdict:
    """The values equal the exact Shapley values, or every term of the declared index."""
    actual = trial.values
    trial.require_truth()
    index = trial.declared if isinstance(trial.case, ViewCase) else trial.index
    message = f"The {index.title} are wrong."
    if trial.explainer.index == "owen" and any(each.hierarchy is None for each in trial.players):
        message += " No hierarchy gives them, and the expected values are those of the nearest."
    return trial.compare(message, trial.truth.values, actual, VALUES)


@declare(part="base", regression=Equality("result.base", "BASE"))
def base(trial: Trial) -> Verdict:
    """The base value equals v(∅)."""
    return trial.compare("The base value is wrong.", trial.truth.base, trial.base, PREDICTIONS)


def not_finite(answer: Attribution, *parts: str) -> Fault | None:
    """Return a fault for the first NaN or infinity in these parts of the answer."""
    for part in parts:
        array = getattr(answer, part)
        if array is not None and not np.isfinite(array).all():
            where = np.argwhere(~np.isfinite(array))[0].tolist()
            found = f"{part}{where} is {array[tuple(where)]}"
            return Fault(
                "wrong",
                "The explainer's output is not finite, though the model's predictions are: "
                f"{found}.",
            )
    return None


# The four axioms that define Shapley values


@declare(part="values", regression=EFFICIENCY)
def efficiency(trial: Trial) -> Verdict:
    """The base and the values add up to the model's own prediction."""
    answer, truth = trial.answer(), trial.truth
    total = answer.values.sum(axis=1) + (truth.base if answer.base is None else answer.base)
    message = "The base and the values do not add up to the model's prediction."
    added = 1 + answer.values.shape[1]
    return trial.compare(message, truth.prediction, total, PREDICTIONS, terms=2, added=added)


def _twin_equality(fault: Fault, truth: Attribution) -> Equality:
    """Write a regression test's comparison of the faulty feature with its earlier twin."""
    twin = 0
    if found := fault.mismatch:
        row, feature, *output = found.where
        earlier: tuple[int | slice, ...] = (row, slice(feature), *output)
        apart = found.actual[earlier] - found.expected[found.where]
        gaps = np.nan_to_num(abs(apart))
        twin = int((gaps + np.abs(truth.values[earlier] - truth.values[found.where])).argmin())
    return Equality(
        "result.values", f"result.values[:, [{twin}] * result.values.shape[1]]", terms=None
    )


@declare("axioms", part="values", regression=_twin_equality)
def symmetry(trial: Trial) -> Verdict:
    """Features that are interchangeable in every coalition get equal values."""
    actual = trial.values
    trial.require_truth()
    if trial.players:
        raise NotApplicable("the explainer's own players or hierarchy tell the features apart")
    expected = actual.copy()
    twins = _twins(trial)
    if not twins:
        raise NotApplicable("no two features are interchangeable")
    for (row, feature), first in twins.items():
        expected[row, feature] = actual[row, first]
    message = "Two features are interchangeable, but get different values."
    return trial.compare(message, expected, actual, VALUES, terms=2)


@declare(
    "axioms",
    part="values",
    regression=Equality("result.values", "np.zeros(result.values.shape)", terms=None),
)
def unused(trial: Trial) -> Verdict:
    """A feature that the model never reads gets zero."""
    actual, features = trial.values, trial.truth.problem.unused
    for own in trial.players:  # A column may also hold the values of cells that the model reads.
        features = [j for j in features if {*np.flatnonzero(own.places == j)} <= {*features}]
    if not features:
        raise NotApplicable("the model uses every feature")
    expected = actual.copy()
    sets = term_sets(trial.truth.problem.n_players, actual.shape[1])
    expected[:, [not {*features}.isdisjoint(each) for each in sets]] = 0
    return trial.compare(
        "A feature that the model never reads has a nonzero value.", expected, actual, VALUES
    )


_EXPLAIN_PARTS = """\
models = make_first_part(), make_second_part()
parts = [explain(model, *rows(), **options).values.copy() for model in models]"""


def _linearity_statements(fault: Fault, truth: Attribution) -> Equality | str:
    if fault.name == FURTHER:
        return assertion(fault, f"explain(make_{fault.variation}_part(), *rows())")
    return Equality("result.values", "np.add(*parts, dtype=float)", None, _EXPLAIN_PARTS)


@declare("axioms", part="values", regression=_linearity_statements)
def linearity(trial: Trial) -> Verdict:
    """The values of a sum of two models are the sum of their values."""
    whole, parts = trial.values, trial.case.model.parts()
    if parts is None:
        raise NotApplicable("the model has one term")
    first, second = (trial.follow_up(replace(trial.case, model=part)) for part in parts)
    message = "The values of a sum of two models differ from the sum of their values."
    compared = trial.compare(message, first.values + second.values, whole, VALUES)
    # A sampler needs the full bound, because its other runs reuse it and may have larger errors.
    error = None if trial.explainer.sampling else trial.truth.gathered(compared.error)
    bound = trial.bound_for(error) + first.bound_for(error) + second.bound_for(error)
    compared = replace(compared, bound=trial.truth.spread(bound, whole), passing=None)
    for name, part in () if compared.wrong.any() else (("first", first), ("second", second)):
        if fault := wrong_output(trial, part, part.answer(), f"A call on the {name} part"):
            return replace(fault, variation=name)
    return compared


def _twins(trial: Trial) -> dict[tuple[int, int], int]:
    """Find interchangeable features, for which v(S ∪ i) = v(S ∪ j) whenever S has neither.

    Returns:
        A map from a row and a feature j to the first such feature i.
    """
    problem = trial.truth.problem
    if not problem.has_table:
        return {}
    members = games.coalitions(problem.n_players)
    # This is far finer than any bound, so that a near miss never counts as interchangeable.
    slack = trial.truth.scale.reshape(len(trial.truth), -1, 1) * 2.0**-48
    twins: dict[tuple[int, int], int] = {}
    for i, j in combinations(range(problem.n_players), 2):
        with_i = problem.table[..., members[:, i] & ~members[:, j]]
        with_j = problem.table[..., members[:, j] & ~members[:, i]]
        for row in np.flatnonzero((np.abs(with_i - with_j) <= slack).all(axis=(1, 2))).tolist():
            twins.setdefault((row, j), i)
    return twins


# The interaction matrix

_CALL = "explain(make_model(), *rows(), interactions=True, **options)"
_TOTAL = "total(result.interactions, (1, 2)) + base_of(result, BASE)"
_WITH_OWN_DIAGONAL = """\
exact, each = INTERACTIONS.copy(), np.arange(X.shape[1])
exact[:, each, each] = diagonal(result.interactions)"""


def _shape_statements(fault: Fault, truth: Attribution) -> str:
    return assertion(fault, _CALL) if fault.name == FURTHER else f"assert_finite(copies({_CALL}))"


@declare(part="interactions", samplers="each run", regression=_shape_statements)
def matrix_shape(trial: Trial) -> Verdict:
    """A call for interactions gives a finite matrix of the right shape, and right values."""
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


# Main effects: the diagonal of the matrix

_DIAGONAL = Equality("diagonal(result.interactions)", "diagonal(INTERACTIONS)", terms=2)


@declare(part="interactions", regression=_DIAGONAL)
def main_effects(trial: Trial) -> Verdict:
    """The diagonal equals the exact main effects."""
    actual = diagonal(trial.matrix)
    trial.require_truth()
    message = "The main effects, on the diagonal of the interaction matrix, are wrong."
    return trial.compare(message, diagonal(trial.true_matrix), actual, VALUES, terms=2)


@declare("axioms", part="interactions", regression=_DIAGONAL)
def marginal_effects(trial: Trial) -> Verdict:
    """The diagonal equals v(i) − v(∅), where no three features interact."""
    actual, problem = diagonal(trial.matrix), trial.truth.problem
    trial.require_truth()
    if not problem.has_table:
        raise NotApplicable("the model has too many features to enumerate its coalitions")
    dividends = np.moveaxis(games.mobius(problem.table), 1, -1)
    sizes = games.coalitions(problem.n_players).sum(axis=1)
    higher = np.abs(dividends[:, sizes > 2]).sum(axis=1).reshape(trial.bound.shape)
    if (higher > trial.bound / 4).any():
        raise NotApplicable("three features interact, so main effects are not v(i) − v(∅)")
    expected = dividends[:, sizes == 1].reshape(actual.shape)
    message = "The main effects differ from v(i) − v(∅), though no three features interact."
    return trial.compare(message, expected, actual, VALUES, terms=3)


@declare("factorial", part="interactions", regression=_DIAGONAL)
def least_squares(trial: Trial) -> Verdict:
    """The diagonal equals the effects of a linear fit, on a factorial design."""
    actual, case = diagonal(trial.matrix), trial.case
    reason = "the main effects of this model and design are not those of a linear fit"
    if not isinstance(case.model, Analytic):
        raise NotApplicable(reason)
    oracle = case.model.oracle
    design = next(iter(case.game.backgrounds), oracle.background)
    expected = least_squares_effects(case.X, design, oracle(design))
    if trial.compare(reason, expected, diagonal(trial.true_matrix), VALUES).fault():
        raise NotApplicable(reason)
    message = "The main effects differ from the least-squares effects, coefficient · (x − mean)."
    return trial.compare(message, expected, actual, VALUES, terms=3)


def diagonal(matrix: Floats) -> Floats:
    features = np.arange(matrix.shape[1])
    return matrix[:, features, features]


# The patterns by which people read AND, OR and sum relations from Shapley values. These checks ask
# only for signs and orders, so an approximation that fails the exact checks can meet them.

# How far a threshold that is read from the output may lie from the one in the exact values.
_THRESHOLD_SLACK = 0.03


@dataclass(frozen=True)
class _Rule:
    """A two-feature AND or OR. `holds` says for each row which inequalities hold."""

    is_and: bool
    holds: Bools

    @classmethod
    def of(cls, trial: Trial) -> "_Rule":
        """Read the rule of a trial's model, or raise NotApplicable if it has none."""
        model, (X, *backgrounds) = trial.case.model, trial.case.tables
        terms = model.oracle.terms if isinstance(model, Analytic) else ()
        term = terms[0] if len(terms) == 1 else None
        if not isinstance(term, Product) or term.join == "xor" or term.weight <= 0:
            raise NotApplicable("the model is not an AND or an OR")
        if [step.feature for step in term.steps] != [0, 1] or model.n_features != 2:
            raise NotApplicable("the model is not a rule over two features")

        def holds(rows: Floats) -> Bools:
            return np.column_stack([step(rows[:, step.feature]) for step in term.steps])

        if any(len(np.unique(holds(rows), axis=0)) < 4 for rows in backgrounds):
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
    """Under AND or OR, a value is larger where the other feature leaves the outcome open."""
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
                    f"x{1 - j} lets x{j} change the output in row {large}, but not in row "
                    f"{small}. So x{j} must have the larger absolute value in row {large}. It has "
                    f"{actual[large, j]:.6g} there, and {actual[small, j]:.6g} in row {small}.",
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
    return Fault(
        "wrong",
        f"The exact values show the rule `{true}`, but the explainer's values show `{found}`.",
    )


def _signs(
    message: str, positive: Bools, true: Floats, actual: Floats, axes: tuple[str, ...]
) -> Comparison:
    """Compare signs with a pattern, provided that the true values show that pattern."""
    expected = np.where(positive, 1.0, -1.0)
    if (np.sign(true) != expected).any():
        raise NotApplicable("the background hides the pattern")
    return Comparison(message, expected, np.sign(actual), np.zeros(expected.shape), axes)
