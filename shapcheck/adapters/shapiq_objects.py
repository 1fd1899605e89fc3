"""Reads a tree or tabular explainer object of shapiq."""

import copy
from typing import Any

import numpy as np

from shapcheck.adapters.built import BuiltExplainer
from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.contract.errors import UsageError
from shapcheck.contract.layouts import from_whole_pairs

# An object has no budget of its own. It gets all coalitions, or this many if there are more.
_COALITIONS = 2048
_INDICES = ("SV", "SII", "k-SII")


def read(given: Any) -> BuiltExplainer | None:
    """None if the object is neither of these explainers."""
    classes = {c.__name__ for c in type(given).__mro__ if c.__module__.startswith("shapiq.")}
    kind = next(iter(classes & {"TreeExplainer", "TabularExplainer"}), None)
    if kind is None:
        return None
    name = f"shapiq.{kind}"
    if given.index not in _INDICES:
        raise UsageError(
            f"This {name} computes the index {given.index}, which does not hold Shapley values. "
            f"Build it with one of {', '.join(_INDICES)}."
        )
    return _tree(name, copy.copy(given)) if kind == "TreeExplainer" else _tabular(name, given)


def _tree(name: str, tree: Any) -> BuiltExplainer:
    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        with refusing_if_deliberate():
            return _arrays(tree, list(map(tree.explain, np.asarray(X))), interactions)

    has_background = getattr(tree, "_mode", None) == "interventional"
    return BuiltExplainer(
        name=name,
        call=call,
        background=tree._reference_dataset if has_background else None,
        output=1 if tree._class_label is None else tree._class_label,
    )


def _tabular(name: str, given: Any) -> BuiltExplainer:
    # A call seeds the imputer and the approximator. The model is shared.
    tabular = copy.deepcopy(given, {id(given.model): given.model})
    imputer, remark = tabular.imputer, ""
    if type(imputer).__name__ == "BaselineImputer":
        background = np.reshape(imputer.baseline_values, (1, -1))
    elif type(imputer).__name__ == "MarginalImputer" and imputer.joint_marginal_distribution:
        background = imputer.data
    else:
        raise UsageError(
            f"This {name} fills in features with a {type(imputer).__name__} that does not keep "
            'background rows whole, which is another game. Build it with imputer="marginal".'
        )
    every = 2 ** background.shape[1]
    usual = min(every, _COALITIONS)
    if is_drawn := len(background) > (imputer.sample_size or len(background)):
        remark = (
            f"It draws {imputer.sample_size:,} of its {len(background):,} background rows, which "
            f"is part of its noise. Pass sample_size={len(background)} to use them all."
        )

    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        options = {"budget": min(every, coalitions or usual), "random_state": seed}
        explained = [tabular.explain(row, **options) for row in np.asarray(X)]
        return _arrays(tabular, explained, interactions)

    return BuiltExplainer(
        name=name,
        call=call,
        background=background,
        function=lambda rows: tabular.predict(np.asarray(rows)),
        coalitions=usual if is_drawn or usual < every else None,
        remark=remark,
    )


def _arrays(explainer: Any, explained: list[Any], interactions: bool) -> tuple[Any, ...]:
    """Under k-SII, a Shapley value is the sum of equal shares of the terms that hold its player."""
    width = max(each.n_players for each in explained)
    values, pairs = np.zeros((len(explained), width)), np.zeros((len(explained), width, width))
    for row, each in enumerate(explained):
        for players, term in each.dict_values.items():
            if len(players) == 1 or (players and explainer.index == "k-SII"):
                values[row, list(players)] += term / len(players)
            if len(players) == 2:
                pairs[row, players, players[::-1]] = term
    base = np.array([each.baseline_value for each in explained])
    has_pairs = interactions and explainer.max_order == 2
    return values, base, from_whole_pairs(pairs, values) if has_pairs else None
