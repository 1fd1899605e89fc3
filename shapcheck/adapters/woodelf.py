"""woodelf's tree explainer, in both games."""

from functools import partial
from typing import Any

from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import explainer
from shapcheck.contract.kinds import TREE_LIBRARIES


def woodelf_tree(model: Any, X: Any, background: Any, interactions: bool) -> Any:
    """There is no base value, since woodelf's `expected_value` only asks shap for one."""
    import pandas as pd
    from woodelf import WoodelfExplainer

    rows = pd.DataFrame(X)
    with refusing_if_deliberate():
        try:
            tree = WoodelfExplainer(model, None if background is None else pd.DataFrame(background))
            values = tree.shap_values(rows, verbose=False)
            matrix = tree.shap_interaction_values(rows, verbose=False) if interactions else None
        except ImportError as error:  # It reads CatBoost models through shap, which is optional.
            raise Unsupported(f"woodelf needs another package for this model: {error}") from error
    return values, None, matrix


_declare = partial(
    explainer, models=TREE_LIBRARIES, unsupported=("sparse", "multi_output"), requires="woodelf"
)
EXPLAINERS = (
    _declare(name="woodelf", game="path_dependent")(woodelf_tree),
    _declare(name="woodelf.interventional", game="interventional")(woodelf_tree),
)
