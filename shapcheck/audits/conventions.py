"""Documented readings of a model that differ from its `predict`. Values by them are not wrong."""

from collections.abc import Iterator
from dataclasses import replace

from shapcheck import models
from shapcheck.models import Problem


def conventions(problem: Problem) -> Iterator[tuple[Problem, str]]:
    """Each other reading, with what to tell a user whose values follow it."""
    yield from _best_iteration(problem)


def _best_iteration(problem: Problem) -> Iterator[tuple[Problem, str]]:
    origin = problem.model.origin
    if origin is None or origin.schema.model_class != "xgboost.Booster":
        return
    booster = origin.source
    if booster.attr("best_iteration") is None:
        return
    rounds, every = int(booster.attr("best_iteration")) + 1, booster.num_boosted_rounds()
    if rounds < every:
        text = (
            f"These values explain the first {rounds:,} of the model's {every:,} rounds, up to its "
            "best iteration, as shap and R's xgboost do. Python's Booster.predict uses every "
            f"round. If you predict with the first {rounds:,}, pass model[:{rounds}], or "
            f"--rounds {rounds}."
        )
        stopped = models.read(booster[:rounds], output=origin.chosen_output)
        yield replace(problem, model=stopped), text
