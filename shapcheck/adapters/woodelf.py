"""woodelf's tree explainer, with and without a background.

The adapter returns no base value, because woodelf's `expected_value` only asks shap for one.
"""

from functools import partial
from typing import Any

from shapcheck.adapters.interface import Lines, Usage, built_in, translate_refusals
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.kinds import TREE_LIBRARIES


def _tree(model: Any, X: Any, background: Any, interactions: bool) -> Any:
    """Calls `WoodelfExplainer`, with the background if the game has one."""
    import pandas as pd
    from woodelf import WoodelfExplainer

    rows = pd.DataFrame(X)
    with translate_refusals():
        try:
            tree = WoodelfExplainer(model, None if background is None else pd.DataFrame(background))
            values = tree.shap_values(rows, verbose=False)
            matrix = tree.shap_interaction_values(rows, verbose=False) if interactions else None
        except ImportError as error:  # woodelf reads CatBoost models through shap.
            raise Unsupported(f"woodelf needs another package for this model: {error}") from error
    return values, None, matrix


def _snippet(usage: Usage) -> Lines:
    yield "import pandas as pd"
    yield "from woodelf import WoodelfExplainer"
    background = "pd.DataFrame(background)" if "background" in usage.given else "None"
    yield f"explainer = WoodelfExplainer(model, {background})"
    yield "values = explainer.shap_values(pd.DataFrame(X), verbose=False)"
    if usage.interactions:
        call = "explainer.shap_interaction_values(pd.DataFrame(X), verbose=False)"
        yield f"interaction_values = {call}"


_declare = partial(
    built_in, models=TREE_LIBRARIES, unsupported=("sparse", "multi_output"), requires="woodelf"
)
BUILT_INS = (
    _declare("woodelf", _tree, _snippet, game="path_dependent"),
    _declare("woodelf.interventional", _tree, _snippet, game="interventional"),
)
