"""captum's explainers. None of them returns a base value."""

from functools import partial
from typing import Any

from shapcheck.adapters.seeding import seeded_with_torch
from shapcheck.adapters.tensors import by_output, over_pairs, tensors
from shapcheck.contract.explainer import explainer
from shapcheck.contract.kinds import TORCH

_declare = partial(explainer, game="interventional", models=TORCH, requires="captum.attr")


def _feature_mask(groups: Any) -> Any:
    """The group of each column."""
    import torch

    owners = {column: player for player, columns in enumerate(groups) for column in columns}
    return torch.tensor([[owners[column] for column in range(len(owners))]])


def _of_groups(values: Any, groups: Any) -> Any:
    """captum repeats the value of a group in each of its columns."""
    return values if groups is None else values[:, [columns[0] for columns in groups]]


def _each_baseline(
    method: Any, model: Any, X: Any, background: Any, groups: Any = None, **options: Any
) -> Any:
    rows, others = tensors(model, X, background)
    options |= {} if groups is None else {"feature_mask": _feature_mask(groups)}

    def explain(target: Any) -> Any:
        return over_pairs(rows, others, partial(method(model).attribute, target=target, **options))

    return _of_groups(by_output(model, rows, explain), groups)


# It goes through all M! orders.
@_declare(name="captum.shapley_values", max_features=6)
def shapley_values(model: Any, X: Any, background: Any, groups: Any = None) -> Any:
    from captum.attr import ShapleyValues

    return _each_baseline(
        ShapleyValues, model, X, background, groups, perturbations_per_eval=X.shape[1]
    )


@_declare(name="captum.shapley_value_sampling", sampling=True)
def shapley_value_sampling(
    model: Any, X: Any, background: Any, seed: int, budget: int, groups: Any = None
) -> Any:
    from captum.attr import ShapleyValueSampling

    options = {"n_samples": max(1, budget // 16), "perturbations_per_eval": X.shape[1]}
    explain = partial(_each_baseline, ShapleyValueSampling, model, X, background, groups, **options)
    return seeded_with_torch(seed, explain)


@_declare(name="captum.kernel_shap", sampling=True, requires=("captum.attr", "sklearn"))
def kernel_shap(
    model: Any, X: Any, background: Any, seed: int, budget: int, groups: Any = None
) -> Any:
    import torch
    from captum.attr import KernelShap

    rows, others = tensors(model, X, background)
    count = 2 + X.shape[1] * max(1, budget // 16)

    def one(row: Any, target: Any) -> Any:
        # It fits one regression for each baseline, so the mean is taken inside the function.
        def mean(known: Any) -> Any:
            outputs = model(torch.where(known[:, None] > 0, row, others).flatten(0, 1))
            return outputs.unflatten(0, (len(known), len(others))).mean(dim=1)

        options = {"target": target, "n_samples": count, "perturbations_per_eval": 64}
        options["feature_mask"] = groups and _feature_mask(groups)
        return KernelShap(mean).attribute(torch.ones_like(row[None]), **options)

    def explain(target: Any) -> Any:
        return torch.cat([one(row, target) for row in rows])

    return _of_groups(seeded_with_torch(seed, partial(by_output, model, rows, explain)), groups)


@_declare(name="captum.deep_lift_shap", index="deeplift")
def deep_lift_shap(model: Any, X: Any, background: Any) -> Any:
    import torch
    from captum.attr import DeepLift, DeepLiftShap

    rows, others = tensors(model, X, background)
    # DeepLiftShap refuses a single baseline, and says to use DeepLift for it.
    method = (DeepLiftShap if len(others) > 1 else DeepLift)(model)
    parts = rows.split(max(1, 2**14 // len(others)))

    def explain(target: Any) -> Any:
        return torch.cat([method.attribute(part, others, target=target) for part in parts])

    return by_output(model, rows, explain)


@_declare(name="captum.gradient_shap", index="aumann_shapley", sampling=True)
def gradient_shap(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
    from captum.attr import GradientShap

    rows, others = tensors(model, X, background)

    def explain(target: Any) -> Any:
        return GradientShap(model).attribute(rows, others, n_samples=budget, target=target)

    return seeded_with_torch(seed, partial(by_output, model, rows, explain))


@_declare(name="captum.integrated_gradients", index="aumann_shapley")
def integrated_gradients(model: Any, X: Any, background: Any) -> Any:
    from captum.attr import IntegratedGradients

    return _each_baseline(IntegratedGradients, model, X, background)


EXPLAINERS = (
    shapley_values,
    shapley_value_sampling,
    kernel_shap,
    deep_lift_shap,
    gradient_shap,
    integrated_gradients,
)
