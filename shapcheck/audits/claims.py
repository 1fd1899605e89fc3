"""Holds an audit to what the explainer declares."""

from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import TRAITS, Explainer
from shapcheck.runners.targets import Target
from shapcheck.tables.containers import is_frame, is_sparse
from shapcheck.trees.ensemble import LEAF
from shapcheck.trees.model import TreeModel


def check_claims(target: Target, read: TreeModel, X: Any, background: Any) -> None:
    """Raise UsageError unless the explainer claims exact values for this model and these rows."""
    if problem := _method(target.explainer, background) or _scope(
        target.explainer, read, X, background
    ):
        raise UsageError(f"{target.label} {problem}")


def _method(explainer: Explainer, background: Any) -> str | None:
    if explainer.sampling or explainer.index != "shapley":
        kind = "is a sampler" if explainer.sampling else "gives Owen values"
        return (
            f"{kind}, so its values need not equal the exact ones, and an audit cannot judge it. "
            "Check it with shapcheck.check or `shapcheck run`."
        )
    if explainer.game == "interventional" and background is None:
        return "plays the interventional game, which needs a background. Pass one."
    if explainer.game == "path_dependent" and background is not None:
        return (
            "plays the path-dependent game, which has no background. "
            "Leave it out, or choose an interventional explainer."
        )
    return None


def _scope(explainer: Explainer, read: TreeModel, X: Any, background: Any) -> str | None:
    if read.model_class not in explainer.classes:
        return (
            f"does not claim a {read.model_class}. It declares models={list(explainer.models)}. "
            "Choose another explainer, or add this class."
        )
    width, count = X.shape[1], 0 if background is None else background.shape[0]
    if width > (explainer.max_features or width):
        return f"claims at most {explainer.max_features} features, and the model has {width}."
    if count > (explainer.max_background or count):
        return f"claims at most {explainer.max_background} background rows. Pass that few."
    for trait in sorted(explainer.unsupported):
        if _model_has(read, trait) or any(_rows_have(rows, trait) for rows in (X, background)):
            return f"does not claim {TRAITS[trait]}. Change the input, or choose another explainer."
    if background is not None and not claimed_rows(explainer, read, background).all():
        return "does not claim the background's missing or infinite values. Leave those rows out."
    return None


def claimed_rows(explainer: Explainer, read: TreeModel, rows: Any) -> Bools:
    """Which rows are free of the values that the explainer declares unsupported."""
    claimed = np.ones(rows.shape[0], dtype=np.bool_)
    for trait, test in (("nan", np.isnan), ("inf", np.isinf)):
        if trait in explainer.unsupported:
            claimed &= ~test(read.encode(rows)).any(axis=1)
    return claimed


def _model_has(read: TreeModel, trait: str) -> bool:
    trees = read.ensemble.trees
    if trait == "interacting":
        return any(len(np.unique(tree.feature[tree.feature != LEAF])) > 1 for tree in trees)
    found = {"categorical": bool(read.categories), "multi_output": read.ensemble.n_outputs > 1}
    return found.get(trait, False)


def _rows_have(rows: Any, trait: str) -> bool:
    if rows is None or is_frame(rows):
        return rows is not None and trait == "dataframe"
    found = {"integer": rows.dtype.kind in "iu", "float32": rows.dtype == np.float32}
    return is_sparse(rows) if trait == "sparse" else bool(found.get(trait, False))
