"""Built-in explainers."""

from shapcheck.contract.explainer import Explainer

NAMES: tuple[str, ...] = ()


def get(name: str) -> Explainer:
    raise KeyError(name)
