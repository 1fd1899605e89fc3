"""shap's explainers for torch modules, or those of a fork that has another import name."""

from functools import partial
from importlib import import_module
from typing import Any

from shapcheck.adapters.seeding import seeded
from shapcheck.adapters.tensors import squeezed, tensors
from shapcheck.contract.explainer import Explainer, explainer
from shapcheck.contract.kinds import TORCH


def explainers(module: str) -> tuple[Explainer, ...]:
    """The adapters, for the package that is imported as `module`."""

    def shap_deep(model: Any, X: Any, background: Any) -> Any:
        rows, others = tensors(model, X, background)
        deep = import_module(module).DeepExplainer(model, others)
        values = deep.shap_values(rows, check_additivity=False)
        return squeezed(values), deep.expected_value

    def shap_gradient(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
        rows, others = tensors(model, X, background)
        gradient = import_module(module).GradientExplainer(model, others, batch_size=512)
        explain = partial(gradient.shap_values, rows, nsamples=max(2, budget // 4), rseed=seed)
        return squeezed(seeded(seed, explain))

    declare = partial(explainer, game="interventional", models=TORCH, requires=(TORCH, module))
    return (
        declare(name="shap.deep", index="deeplift")(shap_deep),
        declare(name="shap.gradient", index="aumann_shapley", sampling=True)(shap_gradient),
    )
