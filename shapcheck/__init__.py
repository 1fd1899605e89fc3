"""Tells whether a SHAP explainer is right.

    explainer   Declares a function, for `pytest --shapcheck` or `check`.
    command     Declares a program in another language, such as an R script.
    check       Tests an explainer on generated models.
    audit       Tests an explainer, or stored values, on your own model and rows.
    exact       Gives the true values of your model.
    replay      Runs a saved failing case again.
    accuracy    Compares estimators by their error for the same work.
    structure   Reads AND, OR and sum rules from interaction values.

For n rows and M features, values are `(n, M)`, the base is `(n,)` and interactions are `(n, M, M)`.
A model with several outputs adds a last axis to each.
"""

# pytest imports this module in every run, so each name is loaded on first use.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapcheck.api.auditing import audit as audit
    from shapcheck.api.checking import accuracy as accuracy
    from shapcheck.api.checking import check as check
    from shapcheck.api.checking import replay as replay
    from shapcheck.cases.case import Case as Case
    from shapcheck.contract.attribution import Attribution as Attribution
    from shapcheck.contract.attribution import as_attribution as as_attribution
    from shapcheck.contract.attribution import from_bias_column as from_bias_column
    from shapcheck.contract.attribution import from_class_first as from_class_first
    from shapcheck.contract.attribution import from_whole_pairs as from_whole_pairs
    from shapcheck.contract.errors import OracleError as OracleError
    from shapcheck.contract.errors import ShapcheckError as ShapcheckError
    from shapcheck.contract.errors import UnreadableModel as UnreadableModel
    from shapcheck.contract.errors import Unsupported as Unsupported
    from shapcheck.contract.errors import UsageError as UsageError
    from shapcheck.contract.explainer import Explainer as Explainer
    from shapcheck.contract.explainer import explainer as explainer
    from shapcheck.patterns.relations import structure as structure
    from shapcheck.reports.report import Report as Report
    from shapcheck.runners.command import command as command
    from shapcheck.truth.exact import exact as exact

_HOMES = {
    "Attribution": "contract.attribution",
    "Case": "cases.case",
    "Explainer": "contract.explainer",
    "OracleError": "contract.errors",
    "Report": "reports.report",
    "ShapcheckError": "contract.errors",
    "UnreadableModel": "contract.errors",
    "Unsupported": "contract.errors",
    "UsageError": "contract.errors",
    "accuracy": "api.checking",
    "as_attribution": "contract.attribution",
    "audit": "api.auditing",
    "check": "api.checking",
    "command": "runners.command",
    "exact": "truth.exact",
    "explainer": "contract.explainer",
    "from_bias_column": "contract.attribution",
    "from_class_first": "contract.attribution",
    "from_whole_pairs": "contract.attribution",
    "replay": "api.checking",
    "structure": "patterns.relations",
}
_PACKAGES = (
    "adapters",
    "cases",
    "causes",
    "checks",
    "games",
    "oracles",
    "patterns",
    "scenarios",
    "models",
    "trees",
)

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES]
