"""What an audit tells about the model, beside its verdict: what the values mean, and its rules."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from shapcheck.audits.case import SAMPLE, spread
from shapcheck.audits.results import Audit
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
from shapcheck.truth.problem import MAX_TABLE_FEATURES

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
                f"The base stands for a {name} of {own:.3g}, and the mean {name} of your rows is "
                f"{each.mean():.3g}. Even on the same rows these differ, since the base is a mean "
                f"of the {scale}."
            )


def _base(truth: Truth, estimator: Any) -> str:
    """Say what the base is, and why it is not the mean output if it is not."""
    game, is_single = truth.problem.game, truth.base.ndim == 1
    base = f"The base, {truth.base[0]:.4g}," if is_single else "The base of each output"
    text = f"{base} is {game.describe_base()}."
    mean = truth.prediction.mean(axis=0)
    if np.allclose(mean, truth.base[0], rtol=1e-5, atol=1e-5 * truth.prediction.std()):
        return f"{text} That is also the mean over your rows."
    figure = f", which is {mean:.4g}" if is_single else ""
    text += f" It is not the mean over your rows{figure}."
    if not isinstance(game, PathDependent):
        return text
    if not (reasons := library_of(estimator).reweighting(estimator, truth.problem.model.trees)):
        return f"{text} The covers stand for the training rows, as the model counted them."
    return f"{text} Even the training rows have another mean, because of {', and '.join(reasons)}."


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
            f"all {len(truth):,} rows{output}. That is no error: a value compares a row with the "
            "rows behind the base, and your rows differ from those in one direction."
        )
    columns = _numeric_columns(problem)
    pairs = ((i, j) for i in leading if i in columns for j in columns if sizes[j] < sizes[i] / 2)
    for i, j in islice((p for p in pairs if _are_alike(columns[p[0]], columns[p[1]])), 1):
        yield (
            f"{names[i]} and {names[j]} are alike in your rows, yet their true values have mean "
            f"sizes of {sizes[i]:.3g} and {sizes[j]:.3g}{output}. That is no error: the values "
            "describe how the fitted model uses each, and not the part that each plays in the data."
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
        return (), "No rules are read, since a group of columns has no one value to split on."
    model = with_output(problem.model, problem.model.n_outputs - 1)
    count = max(1, min(_ROWS, _NUMBERS // len(names) ** 2))
    rows = take(problem.X, spread(problem.X.shape[0], count))
    try:
        asked = replace(problem, model=model, X=rows, index=Shapley(True), offset=None)
        exact = Truth.of(asked, work)
    except TooCostly:
        return (), "No rules are read, since the exact interactions would take too long."
    found = strongest_pairs(rows, exact.values, exact.interactions, feature_names=names)
    assert model.origin is not None
    source = f"the exact interactions of {rows.shape[0]:,} rows ({model.origin.output})"
    return tuple(found), f"The rules say where the output is higher. They are read from {source}."


# A sentence of advice that sends the user to `exact`, and the clause that usually does so.
_SENDS = re.compile(r"(?:^|(?<=\. ))(?:(?!\. ).)*?shapcheck\.exact.*?(?:\. |\.$)")
_TAKE = re.compile(r"take the values from shapcheck\.exact(, or from --write-exact)?")


def with_advice_that_works(found: Audit, problem: Problem, *, has_exact: bool) -> Audit:
    """Reword all advice to call `exact` where that call would be refused, or be of another model.

    Remedies are written for any model. Only here is it known what is in reach for this one.
    """
    results = (found.own, *found.generated)
    if not any("shapcheck.exact" in f"{each.remedy} {each.reason}" for each in results):
        return found
    if isinstance(problem.index, NetworkMethod):  # `exact` would give Shapley values.
        problem = replace(problem, index=Shapley())
    is_refused = refusal.is_refused(problem)

    def reworded(match: re.Match[str]) -> str:
        sentence = match[0]
        if "model_output=" in sentence:  # Another scale is enumerated.
            return sentence if problem.n_players <= MAX_TABLE_FEATURES else ""
        if not (is_refused or found.explained):
            return sentence
        if has_exact:
            return sentence.replace("shapcheck.exact", "report.exact")
        other, count = _TAKE.subn("compute the values in another way and audit them", sentence)
        return other if count else ""

    def working(result: Result) -> Result:
        failure, reason = result.failure, result.reason and _SENDS.sub(reworded, result.reason)
        if failure is not None:
            failure = replace(failure, remedy=_SENDS.sub(reworded, failure.remedy).strip())
        return replace(result, failure=failure, reason=reason)

    own, *generated = map(working, results)
    why = [f"Exact values are out of reach. {refusal.explanation(problem)}"] if is_refused else []
    notes = found.notes if has_exact else (*found.notes, *why)
    return replace(found, own=own, generated=tuple(generated), notes=notes)
