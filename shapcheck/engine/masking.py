"""Diagnoses the masker of a text or image explainer, from the inputs that its model got.

A wrong output cannot show that the model saw "don’’t" for "don’t". So the explainer is called once
more with a model that records its inputs, and a cause is named only if one of them explains the
failure.
"""

from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from shapcheck.cases.views import Sentence, ViewCase
from shapcheck.causes import Cause
from shapcheck.causes.maskers import CHANGES_INPUT, CHANGES_OTHERS, INPAINTS_BYTES, UNDECLARED_OWEN
from shapcheck.checks import CHECKS, Check, Trial
from shapcheck.contract.attribution import Attribution
from shapcheck.engine.judging import verdict_of


def masker_at_fault(check: Check, trial: Trial) -> Cause | None:
    """Return the promise that the masker breaks on this case, or its undeclared hierarchy."""
    case = trial.case
    if not isinstance(case, ViewCase) or check.part not in ("values", "base"):
        return None
    if check.name in ("values", "symmetry") and _has_owen_values(trial):
        return UNDECLARED_OWEN
    reply = trial.runner.call(replace(trial.request(), wants_received=True))
    if not (isinstance(reply.outcome, Attribution) and reply.received):
        return None
    found = _changed_input(trial, case, reply.outcome, reply.received)
    return found or _glued_mask(check, trial, case, reply.received)


def _has_owen_values(trial: Trial) -> bool:
    """Tell if the explainer would be right, had it declared Owen values."""
    if trial.explainer.index == "owen" or trial.explainer.sampling:
        return False
    other = replace(trial, explainer=replace(trial.explainer, index="owen"))
    return bool(other.players) and verdict_of(CHECKS["values"], other) is True


def _changed_input(
    trial: Trial, case: ViewCase, answer: Attribution, received: tuple[Any, ...]
) -> Cause | None:
    """Find a row that the model never got, whose values add up to the output for another input."""
    totals = answer.values.sum(axis=1) + (trial.truth.base if answer.base is None else answer.base)
    outputs = case.build()(received)
    for row, original in enumerate(case.shown()[0]):
        slack = 2 * (case.n_features + 1) * trial.bound[row]
        if np.all(np.abs(totals[row] - trial.truth.prediction[row]) <= slack):
            continue
        if any(np.array_equal(original, each) for each in received):
            continue
        is_match = (np.abs(outputs - totals[row]) <= slack).reshape(len(outputs), -1).all(axis=1)
        if matches := [received[at] for at in np.flatnonzero(is_match)]:
            if isinstance(case.model, Sentence):
                return _changed_text(str(original), sorted({*map(str, matches)}))
            is_cast = any(np.array_equal(each, original.astype(np.uint8)) for each in matches)
            if is_cast and case.settings().get("mask", "").startswith("inpaint"):
                return INPAINTS_BYTES
    return None


def _changed_text(original: str, matches: list[str]) -> Cause:
    """Name the nearest text. Each kind of change is a finding of its own."""
    got = max(
        matches, key=lambda text: SequenceMatcher(None, original.lower(), text.lower()).ratio()
    )
    change = {-1: "shorter", 0: "other", 1: "longer"}[int(np.sign(len(got) - len(original)))]
    change = "whitespace" if got.split() == original.split() else change
    return CHANGES_INPUT.filled(change, original=repr(original), received=repr(got))


def _glued_mask(
    check: Check, trial: Trial, case: ViewCase, received: tuple[Any, ...]
) -> Cause | None:
    """Find a word that touches a mask, if the check passes with a model that does not mind."""
    model = case.model
    if not (isinstance(model, Sentence) and model.reading == "spaced"):
        return None
    lenient = replace(case, model=replace(model, reading="anywhere"))
    if verdict_of(check, trial.with_case(lenient)) is not True:
        return None
    for chunk in sorted({chunk for text in received for chunk in str(text).split()}):
        for piece in (each for each in model.pieces if each in chunk and each != chunk):
            return CHANGES_OTHERS.filled(original=repr(piece), received=repr(chunk))
    return None
