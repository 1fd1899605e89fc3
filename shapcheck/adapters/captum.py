"""These are captum's explainers for torch modules. None of them returns a base value.

`groups` reaches captum as `feature_mask`.

Implementation:

captum's objects hold only a module, and get everything else in the call. `METHODS` says how each
class is called for a whole background, and `attribute` makes that call, both for the built-ins and
for the objects that users built. captum explains one output, which it calls the target, in each
call. So each snippet defines `attribute(target)`, and stacks the results.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from shapcheck.adapters.interface import (
    LAYER_SCENARIOS,
    SEED_NUMPY,
    BuiltIn,
    Lines,
    Usage,
    behind_a_layer,
    built_in,
    drop_single_output,
    layer_snippet,
    seeded_with_torch,
    tensors,
    tensors_snippet,
    way_of,
)
from shapcheck.contract.explainer import IndexName
from shapcheck.contract.kinds import TORCH

Inputs = tuple[Any, ...]
# The most cells of rows in one call, which an integral takes once for each of its steps.
_CELLS = 2**17


# The ways to explain rows against a whole background. Each returns one flat tensor.


def _each_pair(method: Any, inputs: Inputs, baselines: Inputs, **options: Any) -> Any:
    """Explain each row against each background row, and average over the background."""
    count = len(baselines[0])

    def mean(batch: Inputs) -> Any:
        rows = tuple(each.repeat_interleave(count, dim=0) for each in batch)
        others = tuple(each.repeat(len(batch[0]), *[1] * (each.ndim - 1)) for each in baselines)
        found = _flat(method.attribute(rows, others, **options))
        return found.unflatten(0, (-1, count)).mean(dim=1)

    return _in_batches(mean, inputs, min(2048, _CELLS // _flat(inputs).shape[1]) // count)


def _all_at_once(method: Any, inputs: Inputs, baselines: Inputs, **options: Any) -> Any:
    """Pass the background as captum's distribution of baselines."""
    if len(baselines[0]) == 1:  # captum refuses a distribution of one row.
        baselines = tuple(each.repeat_interleave(2, dim=0) for each in baselines)
    copies = options.get("n_samples", len(baselines[0]))
    size = 64 * _CELLS // _flat(inputs).shape[1] // copies
    return _in_batches(lambda b: _flat(method.attribute(b, baselines, **options)), inputs, size)


def _one_regression(method: Any, inputs: Inputs, baselines: Inputs, **options: Any) -> Any:
    """Call KernelShap on a function that averages over the background itself.

    That function takes the mask of known cells. captum would else fit once for each baseline.
    """
    import torch

    def mean_output(row: Inputs, *known: Any) -> Any:
        parts = zip(known, row, baselines, strict=True)
        hybrids = (torch.where(k[:, None] > 0, x, b).flatten(0, 1) for k, x, b in parts)
        return method.forward_func(*hybrids).unflatten(0, (-1, len(baselines[0]))).mean(dim=1)

    def fitted(row: Inputs) -> Any:
        own = copy.copy(method)
        own.forward_func = partial(mean_output, row)
        return _flat(own.attribute(tuple(torch.ones(each.shape) for each in row), **options))

    return _in_batches(fitted, inputs, 1)


def _in_batches(explain: Callable[[Inputs], Any], inputs: Inputs, size: int) -> Any:
    import torch

    batches = zip(*(each.split(max(1, size)) for each in inputs), strict=True)
    return torch.cat([explain(batch).detach() for batch in batches])


def _flat(found: Any) -> Any:
    import torch

    parts = found if isinstance(found, tuple) else (found,)
    return torch.cat([each.reshape(len(each), -1) for each in parts], dim=1)


@dataclass(frozen=True)
class Method:
    """How one of captum's classes is called. Those that give Shapley values take a feature mask.

    Attributes:
        options: Gives the further options of `attribute` for a budget and a number of players.
        budget: For a sampler, the budget at which an audit calls a user's object.
    """

    index: IndexName
    call: Callable[..., Any]
    options: Callable[[int, int], dict[str, int]] = lambda budget, players: {}
    budget: int | None = None


def _orders(budget: int, players: int) -> dict[str, int]:
    return {"n_samples": max(1, budget // 16), "perturbations_per_eval": min(players, 64)}


def _coalitions(budget: int, players: int) -> dict[str, int]:
    return {"n_samples": 2 + players * max(1, budget // 16), "perturbations_per_eval": 64}


_GRADIENT_METHODS = {
    "DeepLift": Method("deeplift", _each_pair),
    "DeepLiftShap": Method("deeplift", _all_at_once),
    "IntegratedGradients": Method("aumann_shapley", _each_pair),
    "GradientShap": Method("aumann_shapley", _all_at_once, lambda n, _: {"n_samples": n}, 200),
}
METHODS = {
    "ShapleyValues": Method("shapley", _each_pair, lambda _, n: {"perturbations_per_eval": n}),
    "ShapleyValueSampling": Method("shapley", _each_pair, _orders, 400),
    "KernelShap": Method("shapley", _one_regression, _coalitions, 400),
    **_GRADIENT_METHODS,
    **{f"Layer{name}": method for name, method in _GRADIENT_METHODS.items()},
}


def attribute(
    method: Method,
    explainer: Any,
    inputs: Inputs,
    baselines: Inputs,
    *,
    groups: Any = None,
    output: int | None = None,
    seed: int = 0,
    budget: int = 0,
    **options: Any,
) -> Any:
    """Call one of captum's objects, and return `(n, players)` or `(n, players, outputs)`.

    Args:
        groups: The cells of each player, as positions in a flat row. Without a feature mask, a
            player gets the sum of its cells.
        output: The only output to explain, if there are several.
    """
    import torch

    with torch.no_grad():
        shape = explainer.forward_func(*(each.clone() for each in baselines)).shape
    count = shape[1] if len(shape) > 1 else 0
    targets = [output] if output is not None and count > 1 else [*range(count)] or [None]
    sizes, has_mask = [each[0].numel() for each in inputs], groups and method.index == "shapley"
    if has_mask:
        mask = torch.zeros(sum(sizes), dtype=torch.int64)
        for player, cells in enumerate(groups):
            mask[list(cells)] = player
        parts = zip(mask.split(sizes), inputs, strict=True)
        options["feature_mask"] = tuple(m.reshape(x[:1].shape).to(x.device) for m, x in parts)
    options |= method.options(budget, len(groups) if groups else sum(sizes))
    with seeded_with_torch(seed):
        found = [method.call(explainer, inputs, baselines, target=k, **options) for k in targets]
    values = torch.stack(found, dim=-1).cpu().numpy()
    if groups:
        # With a mask, captum repeats the value of a group in each of its cells.
        summed = (list(cells[:1] if has_mask else cells) for cells in groups)
        values = np.stack([values[:, cells].sum(axis=1) for cells in summed], axis=1)
    return drop_single_output(values)


# The built-ins


def _call(name: str, model: Any, X: Any, background: Any, **options: Any) -> Any:
    rows, baselines = tensors(model, X, background)
    built_on = [model]
    if name.startswith("Layer"):
        model, rows, baselines = behind_a_layer(model, rows, baselines)
        built_on = [model, model[0]]
    explainer = getattr(import_module("captum.attr"), name)(*built_on)
    return attribute(METHODS[name], explainer, (rows,), (baselines,), **options)


def _shapley_values(model: Any, X: Any, background: Any, groups: Any = None) -> Any:
    """Calls `ShapleyValues` for each background row."""
    return _call("ShapleyValues", model, X, background, groups=groups)


def _sampling(
    model: Any, X: Any, background: Any, seed: int, budget: int, groups: Any = None
) -> Any:
    """Calls `ShapleyValueSampling` for each background row.

    It gets one permutation for 16 units of budget.
    """
    options = {"groups": groups, "seed": seed, "budget": budget}
    return _call("ShapleyValueSampling", model, X, background, **options)


def _kernel_shap(
    model: Any, X: Any, background: Any, seed: int, budget: int, groups: Any = None
) -> Any:
    """Calls `KernelShap` on the mean over the background.

    It gets M coalitions for 16 units of budget.
    """
    return _call("KernelShap", model, X, background, groups=groups, seed=seed, budget=budget)


def _deep_lift_shap(model: Any, X: Any, background: Any) -> Any:
    """Calls `DeepLiftShap`, or `DeepLift` if there is one background row."""
    return _call("DeepLiftShap", model, X, background)


def _layer_deep_lift_shap(model: Any, X: Any, background: Any) -> Any:
    """`LayerDeepLiftShap`, for the output of a layer that is put before the network."""
    return _call("LayerDeepLiftShap", model, X, background)


def _gradient_shap(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
    """Calls `GradientShap` with one sample for each unit of budget."""
    return _call("GradientShap", model, X, background, seed=seed, budget=budget)


def _layer_gradient_shap(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
    """`LayerGradientShap`, for the output of a linear layer that is put before the network."""
    return _call("LayerGradientShap", model, X, background, seed=seed, budget=budget)


def _integrated_gradients(model: Any, X: Any, background: Any) -> Any:
    """Calls `IntegratedGradients` with its 50 steps, for each background row."""
    return _call("IntegratedGradients", model, X, background)


def _layer_integrated_gradients(model: Any, X: Any, background: Any) -> Any:
    """`LayerIntegratedGradients`, for the output of a layer that is put before the network."""
    return _call("LayerIntegratedGradients", model, X, background)


# Their snippets. A body holds the statements of `attribute(target)`, in which METHOD stands for
# the explainer, and MASK for the option `feature_mask`, which only a case with groups needs.

_EACH_PAIR = """\
method, found = METHOD, []
for batch in inputs.split(max(1, 2048 // len(baselines))):
    pairs = batch.repeat_interleave(len(baselines), dim=0), baselines.repeat(len(batch), 1)
    each = method.attribute(*pairs, target=target{})
    found.append(each.reshape(len(batch), len(baselines), -1).mean(dim=1))
return torch.cat(found)"""

_KERNEL_SHAP = """\
found = []
for row in inputs:

    def mean_output(known):
        outputs = model(torch.where(known[:, None] > 0, row, baselines).flatten(0, 1))
        return outputs.unflatten(0, (len(known), len(baselines))).mean(dim=1)

    method, ones = captum.attr.KernelShap(mean_output), torch.ones_like(row[None])
    options = {"n_samples": 2 + PLAYERS * max(1, budget // 16), "perturbations_per_eval": 64}
    found.append(method.attribute(ones, target=target, **optionsMASK))
return torch.cat(found)"""

_ALL_AT_ONCE = """\
several = baselines if len(baselines) > 1 else baselines.repeat(2, 1)
return METHOD.attribute(inputs, several, target=target{})"""

_BODIES = {
    "ShapleyValues": _EACH_PAIR.format(", perturbations_per_eval=X.shape[1]MASK"),
    "ShapleyValueSampling": _EACH_PAIR.format(", n_samples=max(1, budget // 16)MASK"),
    "KernelShap": _KERNEL_SHAP,
    "DeepLiftShap": _ALL_AT_ONCE.format(""),
    "GradientShap": _ALL_AT_ONCE.format(", n_samples=budget"),
    "IntegratedGradients": _EACH_PAIR.format(""),
}


def _snippet(name: str, usage: Usage) -> Lines:
    has_groups, has_layer = "groups" in usage.given, name.startswith("Layer")
    yield "import captum.attr"
    yield from layer_snippet() if has_layer else tensors_snippet()
    if has_groups:
        yield "group_of = {j: group for group, columns in enumerate(groups) for j in columns}"
        yield "mask = torch.tensor([[group_of[j] for j in range(X.shape[1])]])"
    method = f"captum.attr.{name}({'whole, whole[0]' if has_layer else 'model'})"
    body = _BODIES[name.removeprefix("Layer")].replace("METHOD", method)
    body = body.replace("MASK", ", feature_mask=mask" if has_groups else "")
    body = body.replace("PLAYERS", "len(groups)" if has_groups else "len(row)")
    yield "\ndef attribute(target):"
    yield from (f"    {line}".rstrip() for line in [*body.splitlines(), ""])
    if METHODS[name].budget:
        yield SEED_NUMPY
        yield "torch.manual_seed(seed)"
    if usage.outputs:
        each = f"[attribute(k) for k in range({usage.outputs})]"
        yield f"values = torch.stack({each}, dim=-1).detach().numpy()"
    else:
        yield "values = attribute(0 if model(inputs[:1]).ndim > 1 else None).detach().numpy()"
    if has_groups:
        yield "values = values[:, [columns[0] for columns in groups]]"


def _declare(
    label: str, name: str, adapter: Any, on_layer: Any = None, **own: Any
) -> list[BuiltIn]:
    """Declare the built-in for one of captum's classes, and its way through the Layer class."""
    options = {"game": "interventional", "models": TORCH, "requires": "captum.attr"} | own
    options |= {"index": METHODS[name].index, "sampling": bool(METHODS[name].budget)}
    whole = built_in(f"captum.{label}", adapter, partial(_snippet, name), **options)
    if on_layer is None:
        return [whole]
    snippet = partial(_snippet, f"Layer{name}")
    return [whole, way_of(whole, "layer", on_layer, snippet, select=LAYER_SCENARIOS)]


BUILT_INS = (
    # ShapleyValues visits all M! orders of the features.
    *_declare("shapley_values", "ShapleyValues", _shapley_values, max_features=6),
    *_declare("shapley_value_sampling", "ShapleyValueSampling", _sampling),
    *_declare("kernel_shap", "KernelShap", _kernel_shap, requires=("captum.attr", "sklearn")),
    *_declare("deep_lift_shap", "DeepLiftShap", _deep_lift_shap, _layer_deep_lift_shap),
    *_declare("gradient_shap", "GradientShap", _gradient_shap, _layer_gradient_shap),
    *_declare(
        "integrated_gradients",
        "IntegratedGradients",
        _integrated_gradients,
        _layer_integrated_gradients,
    ),
)
