"""Reads shap's DeepExplainer and GradientExplainer, as they were built on a torch module."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

from shapcheck.adapters.built import BuiltExplainer
from shapcheck.adapters.seeding import seeded
from shapcheck.adapters.tensors import tensors
from shapcheck.contract.errors import UsageError
from shapcheck.models.torch_forward import for_evaluation, forward, is_module

# GradientExplainer's default number of samples for a row.
_SAMPLES = 200


def deep(name: str, explainer: Any) -> BuiltExplainer:
    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        own = _copy(explainer)
        return own.shap_values(*tensors(own.model, X), check_additivity=False), own.expected_value

    return replace(_read(name, explainer, call), index="deeplift")


def gradient(name: str, explainer: Any) -> BuiltExplainer:
    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        own, options = _copy(explainer), {"nsamples": coalitions or _SAMPLES, "rseed": seed}
        return seeded(seed, partial(own.shap_values, *tensors(own.model, X), **options)), None

    return replace(_read(name, explainer, call), index="aumann_shapley", coalitions=_SAMPLES)


def _read(name: str, explainer: Any, call: Any) -> BuiltExplainer:
    inner = explainer.explainer
    is_plain = is_module(inner.model) and not (inner.multi_input or inner.interim)
    if not is_plain or inner.data[0].ndim != 2 or getattr(inner, "local_smoothing", 0):
        raise UsageError(
            f"An audit takes a {name} of a whole torch module with one table for its input, "
            "and without local_smoothing."
        )
    background = inner.data[0].detach().cpu().numpy()
    function = partial(forward, for_evaluation(inner.model))
    return BuiltExplainer(name=name, call=call, background=background, function=function)


def _copy(explainer: Any) -> Any:
    """A call sets hooks on the module, and leaves them there if it raises."""
    own = copy.copy(explainer.explainer)
    own.model = copy.deepcopy(own.model).eval()
    return own
