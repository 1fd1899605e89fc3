"""The last part of a report, "What the values mean", answers the usual doubts about right values.

Doubt - Answer:
    The values do not add up to `predict`: The report names their scale, such as the log-odds, the
        logarithm, or the square root under `reg_sqrt`. For an isolation forest, it says which
        direction is anomalous.
    The base is not the mean prediction: The report names the reasons that apply: class or sample
        weights, the bootstrap, subsampling, rows held out for early stopping, hessians, target
        statistics or an offset. It cannot see whole-number sample weights in XGBoost and CatBoost.
    A leading feature has values of one sign: Your rows differ from those behind the base.
    Two similar features have different values: The values describe the fitted model, which may
        prefer one of them.

Implementation:

What an audit tells about the model, beside its verdict: what the values mean, and its rules.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from shapcheck.audits.case import SAMPLE, spread
from shapcheck.audits.results import Audit
from shapcheck.causes.conventions import COLUMNS_SUMMED, NETWORK_METHOD
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import TooCostly
from shapcheck.engine.results import Result
from shapcheck.games import PathDependent, Shapley, Work
from shapcheck.games.indices import NetworkMethod
from shapcheck.models import with_output
from shapcheck.models.composed import INVERSES
from shapcheck.models.registry import library_of
from shapcheck.patterns.relations import Structure, strongest_pairs
from shapcheck.tables.containers import is_frame, is_sparse, take
from shapcheck.truth import Problem, Truth, refusal

# For each link: what the sum stands for, the formula that gives it, and the name of the scale.
_BACK = {
    "logit": ("probability", "1 / (1 + exp(−sum))", "log-odds"),
    "log": ("prediction", "exp(sum)", "logarithm"),
}
# On this many rows, values of one sign are no accident.
_MANY_ROWS = 20
# Surprises are sought in this many leading features, and among the first columns of a wide table.
_LEADING, _WIDE = 3, 300


def meaning_of(truth: Truth) -> Iterator[str]:
    """Yield sentences on what the true values add up to, and on where the base comes from."""
    problem = truth.problem
    origin = problem.model.origin
    assert origin is not None
    is_margin = origin.output.startswith("margin") and origin.model_output == "raw"
    link = problem.game.link or (origin.link if is_margin else None)
    text = problem.index.describe_sum(problem.meaning)
    if link in _BACK and not problem.index.variant:
        text += " The {} is {}.".format(*_BACK[link])
    yield text
    last = origin.last_step if origin.is_pipeline else origin.source
    if output := library_of(last).describe_output(last, is_raw=origin.model_output == "raw"):
        yield output
    if problem.offset is not None:
        yield "The offset is part of the base, so each row has a base of its own."
        return
    if isinstance(problem.index, NetworkMethod) and np.ptp(truth.base, axis=0).any():
        yield "Each row has a base of its own."
        return
    yield _base(truth, last)
    yield from _surprises(truth)
    if link in _BACK and truth.base.ndim == 1 and not problem.game.link:
        name, _, scale = _BACK[link]
        own, each = INVERSES[link](truth.base[0]), INVERSES[link](truth.prediction)
        if f"{own:.3g}" != f"{each.mean():.3g}":
            yield (
                f"The base value stands for a {name} of {own:.3g}, and the mean {name} of your "
                f"rows is {each.mean():.3g}. These need not agree, since the base averages the "
                f"{scale}."
            )


def _base(truth: Truth, estimator: Any) -> str:
    """Say what the base is, and why it is not the mean output if it is not."""
    game, is_single = truth.problem.game, truth.base.ndim == 1
    base = f"The base value, {truth.base[0]:.4g}," if is_single else "The base value of each output"
    text = f"{base} is {game.describe_base()}."
    mean = truth.prediction.mean(axis=0)
    if np.allclose(mean, truth.base[0], rtol=1e-5, atol=1e-5 * truth.prediction.std()):
        return f"{text} That is also the mean over your rows."
    figure = f", which is {mean:.4g}" if is_single else ""
    text += f" It is not the mean over your rows{figure}."
    if not isinstance(game, PathDependent):
        return text
    if not (reasons := library_of(estimator).reweighting(estimator, truth.problem.model.trees)):
        return f"{text} It reflects the training rows, as the model counted them."
    return (
        f"{text} It also differs from the mean over the training rows, because of "
        f"{', and '.join(reasons)}."
    )


def _surprises(truth: Truth) -> Iterator[str]:
    """Explain the patterns in right values that people most often take for a bug."""
    problem = truth.problem
    if truth.margin is not None or problem.index.variant:
        return
    values = truth.values if truth.values.ndim == 2 else truth.values[..., -1]
    names = problem.player_names or [f"x{at}" for at in range(values.shape[1])]
    output = "" if truth.values.ndim == 2 else " for the last output"
    sizes, low, high = np.abs(values).mean(axis=0), values.min(axis=0), values.max(axis=0)
    leading = [at for at in np.argsort(-sizes)[:_LEADING] if sizes[at] > sizes.max() / 4]
    for at in [at for at in leading if low[at] * high[at] > 0 and len(truth) >= _MANY_ROWS][:1]:
        yield (
            f"The true values of {names[at]} are {'positive' if low[at] > 0 else 'negative'} on "
            f"all {len(truth):,} rows{output}. That is no error: a SHAP value compares a row with "
            "the background or training rows, and your rows all differ from those in the same "
            "direction."
        )
    columns = _numeric_columns(problem)
    pairs = ((i, j) for i in leading if i in columns for j in columns if sizes[j] < sizes[i] / 2)
    for i, j in islice((p for p in pairs if _are_alike(columns[p[0]], columns[p[1]])), 1):
        yield (
            f"{names[i]} and {names[j]} are alike in your rows, yet their true values have mean "
            f"sizes of {sizes[i]:.3g} and {sizes[j]:.3g}{output}. That is no error: SHAP values "
            "describe how the fitted model uses each feature, and a model can rely on one of two "
            "similar features."
        )


def _numeric_columns(problem: Problem) -> dict[int, Floats]:
    """Some rows of each numeric column that is a player, by its position."""
    X = problem.X
    if problem.game.groups is not None or is_sparse(X) or X.shape[1:] != (problem.n_players,):
        return {}
    rows = take(X, spread(X.shape[0], SAMPLE))
    every = (rows.iloc[:, j] if is_frame(rows) else rows[:, j] for j in range(_WIDE)[: X.shape[1]])
    return {
        j: np.asarray(c, float)
        for j, c in enumerate(map(np.asarray, every))
        if c.dtype.kind in "biuf"
    }


def _are_alike(a: Floats, b: Floats) -> bool:
    """Whether two columns are nearly copies, or are correlated and could change places."""
    known = np.isfinite(a) & np.isfinite(b)
    a, b = a[known], b[known]
    if not (len(a) >= 5 and a.std() and b.std()):
        return False
    correlation = abs(np.corrcoef(a, b)[0, 1])
    if correlation > 0.9 and len(a) >= _MANY_ROWS:
        return True
    return bool(correlation > 0.5 and (np.sort(a + 1j * b) == np.sort(b + 1j * a)).all())


# The most rows, and the most numbers in their interactions.
_ROWS, _NUMBERS = 2000, 2**25


def rules_of(
    problem: Problem, names: tuple[str, ...], work: Work
) -> tuple[tuple[Structure, ...], str]:
    """Return the rules of the strongest pairs, and a note on which rows and output they are of."""
    if problem.game.groups is not None:
        return (
            (),
            "The strongest pairs are not shown, since a group of columns has no single value to "
            "split on.",
        )
    model = with_output(problem.model, problem.model.n_outputs - 1)
    count = max(1, min(_ROWS, _NUMBERS // len(names) ** 2))
    rows = take(problem.X, spread(problem.X.shape[0], count))
    try:
        asked = replace(problem, model=model, X=rows, index=Shapley(True), offset=None)
        exact = Truth.of(asked, work)
    except TooCostly:
        return (
            (),
            "The strongest pairs are not shown, since the exact interactions would take too long.",
        )
    found = strongest_pairs(rows, exact.values, exact.interactions, feature_names=names)
    assert model.origin is not None
    source = f"the exact interactions of {rows.shape[0]:,} rows ({model.origin.output})"
    return tuple(found), f"The rules say where the output is higher. They are read from {source}."


# Conventions that leave the user without the Shapley values that they asked about.
_NOT_SHAPLEY = (COLUMNS_SUMMED.name, NETWORK_METHOD.name)


def with_way_to_true_values(found: Audit, problem: Problem, *, has_exact: bool) -> Audit:
    """End the advice of each result that needs other values with where to get them.

    Remedies are written for any model, so they do not say that. Only here is it known whether
    `exact` would refuse this problem, or would explain another model than the audit did.
    """

    def needs_values(result: Result) -> bool:
        if result.fault:
            return result.fault.kind != "changed" and result.check != "prediction"
        if result is not found.own or result.status != "unjudged":
            return False
        if result.convention:
            return result.convention.partition(":")[0] in _NOT_SHAPLEY
        return not found.reference  # A sampled truth has its own advice.

    results = (found.own, *found.generated)
    if not any(map(needs_values, results)):
        return found
    if isinstance(problem.index, NetworkMethod):  # `exact` would give Shapley values.
        problem = replace(problem, index=Shapley())
    is_refused, notes = refusal.is_refused(problem), found.notes
    if not (is_refused or found.explained):
        way = f"For exact {problem.index.title}, use shapcheck.exact or --write-exact."
    elif has_exact:
        way = "The true values are in report.exact, and --write-exact saves them."
    else:
        way = "Compute the values in another way, and audit those."
        why = [f"Exact values would take too long. {refusal.explanation(problem)}"]
        notes = (*notes, *(why if is_refused else []))

    def advised(result: Result) -> Result:
        if not needs_values(result):
            return result
        if failure := result.failure:
            remedy = f"{failure.remedy} {way}".strip()
            return replace(result, failure=replace(failure, remedy=remedy))
        return replace(result, reason=f"{result.reason} {way}".strip())

    own, *generated = map(advised, results)
    return replace(found, own=own, generated=tuple(generated), notes=notes)
