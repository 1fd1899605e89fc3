"""Reads an explainer of a torch module that the user built with shap or captum.

Such an object can be called on another module than its own. An audit uses that to leave the user's
module alone, since explainers set hooks on it, and to try repairs of the module. `audits.networks`
makes the calls.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shapcheck.adapters import captum
from shapcheck.adapters.interface import drop_single_output, seeded_with_torch
from shapcheck.adapters.shap_objects import name_of
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import IndexName
from shapcheck.contract.words import listed
from shapcheck.models.libraries.torch import is_module

_GRADIENT_SAMPLES = 200  # GradientExplainer's default for each row.


@dataclass(frozen=True, eq=False, kw_only=True)
class Question:
    """One call of an explainer object.

    Attributes:
        module: Takes the place of the object's own module, as `layer` does of its layer.
        is_input: Whether to explain the layer's input, and not its output.
        inputs: The rows, as one tensor for each input of the module, like `baselines`.
        groups: The cells of each player, as positions in a flat row.
    """

    module: Any
    layer: Any
    is_input: bool
    inputs: tuple[Any, ...]
    baselines: tuple[Any, ...]
    groups: Any = None
    output: int | None = None
    seed: int = 0
    budget: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class ModuleExplainer:
    """What an explainer object of a torch module holds.

    Attributes:
        call: The call as a user would write it.
        explain: Returns flat values and the base, or None for a base. It calls a copy.
        module: The module. captum also takes any function of tensors.
        layer: The inner layer that it explains, if any.
        is_input: Whether it always explains that layer's input. If not, the call chooses.
        baselines: Its background, or None if the call gives one.
        budget: For a sampler, the budget of its run on the user's rows.
        options: Gives the options of the call that a report must name, for a number of players.
    """

    name: str
    call: str
    index: IndexName
    explain: Callable[[Question], tuple[Any, Any]]
    module: Any
    layer: Any = None
    is_input: bool = False
    baselines: tuple[Any, ...] | None = None
    budget: int | None = None
    options: Callable[[int], dict[str, int]] = lambda players: {}


def read(given: Any) -> ModuleExplainer | None:
    """Read the object, or return None if it is no such explainer."""
    if isinstance(given, type) and given.__module__.startswith("captum."):
        raise UsageError(f"Pass an object and not its class, as in {given.__name__}(model).")
    for kind in type(given).__mro__:
        if (name := name_of(kind)).startswith("captum."):
            return _of_captum(name, given)
        if ".explainers." in kind.__module__ and kind.__name__ in _OF_SHAP:
            return _of_shap(name, given, _OF_SHAP[kind.__name__])
    return None


_OF_SHAP: dict[str, IndexName] = {
    "DeepExplainer": "deeplift",
    "GradientExplainer": "aumann_shapley",
}


def _of_shap(name: str, explainer: Any, index: IndexName) -> ModuleExplainer:
    inner, is_deep = explainer.explainer, index == "deeplift"
    if not is_module(inner.model) or getattr(inner, "local_smoothing", None):
        raise UsageError(f"An audit takes a {name} of a torch module, without local_smoothing.")

    def explain(question: Question) -> tuple[Any, Any]:
        outer, own = copy.copy(explainer), copy.copy(inner)
        outer.explainer, own.model, own.layer = own, question.module, question.layer
        own.input_handle = None  # It belongs to the user's layer. shap then sets a new one.
        rows = [each.clone() for each in question.inputs]
        options = {"nsamples": question.budget, "rseed": question.seed}
        # The seed also fixes the dropout of a module in training mode.
        with seeded_with_torch(question.seed):
            found = outer.shap_values(
                rows if own.multi_input else rows[0],
                **{"check_additivity": False} if is_deep else options,
            )
        parts = found if isinstance(found, list) else [found]
        flat = [each.reshape(len(each), -1, each.shape[-1]) for each in parts]
        values = np.concatenate(flat, axis=1)
        if question.groups:
            sums = [values[:, list(cells)].sum(axis=1) for cells in question.groups]
            values = np.stack(sums, axis=1)
        return drop_single_output(values), own.expected_value if is_deep else None

    return ModuleExplainer(
        name=name,
        call="shap_values(X)",
        index=index,
        explain=explain,
        module=inner.model,
        layer=inner.layer,
        is_input=inner.interim,
        baselines=tuple(each.detach() for each in (inner.data if is_deep else inner.model_inputs)),
        budget=None if is_deep else _GRADIENT_SAMPLES,
    )


def _of_captum(name: str, explainer: Any) -> ModuleExplainer:
    if (method := captum.METHODS.get(name.partition(".")[2])) is None:
        raise UsageError(
            f"{name} does not compute SHAP values, so an audit has nothing to compare it with. An "
            f"audit takes captum's {listed(list(captum.METHODS), len(captum.METHODS))}."
        )
    if method.index != "shapley" and not explainer.multiplies_by_inputs:
        raise UsageError(
            f"This {name} has multiply_by_inputs=False, so it gives slopes, and not shares of the "
            "prediction. Build it without that option."
        )
    layer, function = getattr(explainer, "layer", None), explainer.forward_func
    if isinstance(layer, list):
        raise UsageError(f"This {name} has a list of layers. Build and audit one for each layer.")

    def explain(question: Question) -> tuple[Any, Any]:
        replaced = {id(function): question.module, id(layer): question.layer}
        found = captum.attribute(
            method,
            copy.deepcopy(explainer, replaced),
            tuple(each.clone() for each in question.inputs),
            tuple(each.clone() for each in question.baselines),
            groups=question.groups,
            output=question.output,
            seed=question.seed,
            budget=question.budget,
            **{"attribute_to_layer_input": True} if question.is_input else {},
        )
        return found, None

    is_forward = getattr(function, "__name__", "") == "forward" and hasattr(function, "__self__")
    return ModuleExplainer(
        name=name,
        call="attribute(X, baselines)",
        index=method.index,
        explain=explain,
        module=function.__self__ if is_forward else function,
        layer=layer,
        budget=method.budget,
        options=partial(method.options, method.budget or 0),
    )
