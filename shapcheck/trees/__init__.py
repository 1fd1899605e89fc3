"""shapcheck reads every library's trees into one neutral form, the `Ensemble`.

`nodes` builds trees by hand, `ensemble` holds them, and `formats` converts an ensemble from and to
the models of XGBoost, LightGBM, CatBoost and scikit-learn.
"""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """Import a public module on first use, so that `import shapcheck` is enough to reach it."""
    if name in ("ensemble", "formats", "nodes"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
