"""The index that an audit holds values to: Shapley values, or one with an order."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.audits.stored import Stored
from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.errors import BadOutput, UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.terms import side_by_side
from shapcheck.games import MobiusIndex, declared_index, index_of
from shapcheck.models import Problem


def options_of(index: str | None, order: int | None) -> dict[str, Any]:
    """The user's arguments as options of a declaration, once they are seen to be sound."""
    if index is None and order is None:
        return {}
    return {"index": index or "shapley", "order": index_of(index or "shapley", order).order}


def posed(problem: Problem, explainer: Explainer, options: dict[str, Any]) -> Problem:
    """The problem with the explainer's own index, which the options must not contradict."""
    declared = declared_index(explainer.index, explainer.order)
    if options and declared != declared_index(options["index"], options["order"]):
        raise UsageError(
            f"{explainer.name} gives {declared.title} of order {declared.order}. Leave out index "
            "and order, or pass a function of the rows that gives the index that you want."
        )
    if not isinstance(declared, MobiusIndex):
        return problem
    # The pairs are among the terms, which are all judged.
    return replace(problem, index=declared)


def with_terms(stored: Stored, given: Any, options: dict[str, Any]) -> Stored:
    """The stored values as the terms of the index that the options name."""
    index = declared_index(options.get("index", "shapley"), options.get("order"))
    terms = given.terms if isinstance(given, Attribution) else None
    if not isinstance(index, MobiusIndex):
        return stored
    found = stored.attribution
    # Other forms are matched to X by their labels, or have their values derived from a matrix.
    is_whole = terms is not None and np.array_equal(found.values, given.values, equal_nan=True)
    if (index.order > 1 and not is_whole) or stored.is_summed:
        raise UsageError(
            f"Stored {index.title} of order {index.order} must be a shapcheck.Attribution with "
            "`terms`, whose rows and features are in the order of X."
        )
    try:
        found = replace(found, interactions=None, terms=terms if is_whole else None)
        found = side_by_side(as_attribution(found, found.values.shape), index.order)
    except BadOutput as error:
        raise UsageError(str(error)) from None
    return replace(stored, problem=replace(stored.problem, index=index), attribution=found)
