"""These are shap's explainers.

Some of shap's defaults are documented approximations. An explainer's first call turns them off, so
that any difference is a fault. The ways, and the names that end in `_default`, leave them on. They
get at most 100 background rows, and only the few scenarios that can tell them apart.

What the first call passes - Why:
    A masker whose `max_samples` keeps all rows: By default, shap keeps 100 background rows.
    `linearize_link=False`: By default, shap replaces a link with a linear approximation.
    `l1_reg=False`: By default, `KernelExplainer` keeps 10 features.
    A `max_evals` that is never reached: By default, `PartitionExplainer` stops after 500
        evaluations.
    `check_additivity=False`: By default, `TreeExplainer` and `DeepExplainer` raise if their own
        check of the sum fails, and the report could not show the values.

The optional arguments reach shap in these forms:

Argument - Passed as:
    `background_weights`: The weighted rows that `shap.kmeans` returns.
    `link`: `link="logit"` or `shap.links.logit`. `SamplingExplainer` refuses a link.
    `model_output`: `model_output="probability"`.
    `hierarchy`: The `clustering` of a `Partition` masker.

shap explains an early-stopped `xgboost.Booster` up to its best iteration, as `tree_limit`
documents, while the booster's `predict` uses every tree. That is no fault. So the suite gives no
explainer such a `Booster`, and stops only XGBoost's wrappers early, where the two agree.

For tables, `shap.*` does not test:

- models of other libraries, such as PySpark, NGBoost and TensorFlow, and rankers;
- the `Composite` and `Fixed` maskers, `GPUTreeExplainer`, and `shap.explainers.other`;
- `explainer(X)` on CatBoost models, whose `shap_values` it does test;
- the path-dependent values with a background of dependent features, beyond their base and sum;
- which 10 features `KernelExplainer` keeps when more have an effect;
- plots, data sets, warnings and the words of errors.

Implementation:

A fork of shap may have another import name, so each adapter takes that name as its first argument,
and `built_ins` binds it. `shap_ways` has the calls with shap's defaults, and through its other
entry points. `shap_objects` reads the explainers that users build themselves.
"""

from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from importlib import import_module
from io import StringIO
from typing import Any

import numpy as np

from shapcheck.adapters import shap_views, shap_ways
from shapcheck.adapters.interface import (
    LAYER_SCENARIOS,
    SEED_NUMPY,
    BuiltIn,
    Lines,
    Snippet,
    Usage,
    behind_a_layer,
    built_in,
    drop_single_output,
    layer_snippet,
    seeded,
    tensors,
    tensors_snippet,
    translate_refusals,
    way_of,
    written_out,
)
from shapcheck.contract.attribution import from_class_first
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.kinds import CALLABLES, LINEAR, LINEARS, TORCH, TREE_LIBRARIES
from shapcheck.models.libraries.torch import unflattened

_EXPECTED_VALUE = "base_value = explainer.expected_value"
_FROM_EXPLANATION = "values, base_value = explanation.values, explanation.base_values"


# Options that several explainers take


def _masker(shap: Any, background: Any) -> Any:
    """Return a masker that keeps every background row. By default shap keeps 100."""
    return shap.maskers.Independent(background, max_samples=background.shape[0])


_MASKER = "masker = shap.maskers.Independent(background, max_samples=background.shape[0])"


def _link(shap: Any, link: Any) -> dict[str, Any]:
    """Return the options for a true logit link. By default shap uses a linear approximation."""
    return {"link": shap.links.logit, "linearize_link": False} if link else {}


def _link_text(usage: Usage) -> str:
    return ", link=shap.links.logit, linearize_link=False" if "link" in usage.given else ""


def _weighted(shap: Any, background: Any, weights: Any) -> Any:
    """Attach any weights to the background, in the dense form that `shap.kmeans` returns."""
    if weights is None:
        return background
    rows = background.toarray() if hasattr(background, "toarray") else np.asarray(background)
    names = list(getattr(background, "columns", map(str, range(rows.shape[1]))))
    return shap.utils._legacy.DenseData(rows, names, None, weights / weights.sum())


def _weighted_snippet(usage: Usage) -> Lines:
    if "background_weights" in usage.given:
        yield "# shap takes weighted rows in the form that shap.kmeans returns."
        yield 'names = list(getattr(background, "columns", map(str, range(X.shape[1]))))'
        yield 'data = background.toarray() if hasattr(background, "toarray") else background'
        yield "weights = background_weights / background_weights.sum()"
        yield "background = shap.utils._legacy.DenseData(np.asarray(data), names, None, weights)"


def stacked(values: Any) -> Any:
    """Return one array, also if shap gave the documented list with an array for each output."""
    return from_class_first(values) if isinstance(values, list) else values


# TreeExplainer


def _tree(module: str, model: Any, X: Any, background: Any, interactions: bool) -> Any:
    """Calls `TreeExplainer.shap_values` without a background."""
    options = {"feature_perturbation": "tree_path_dependent"}
    return _explain_trees(import_module(module), model, X, interactions, options)


def _tree_interventional(
    module: str,
    model: Any,
    X: Any,
    background: Any,
    interactions: bool,
    link: Any = None,
    model_output: Any = None,
) -> Any:
    """Calls `TreeExplainer.shap_values` with a background.

    For probabilities, shap rescales the margin's values for each background row. That is no fault,
    and the values are held to that rule.
    """
    if model_output and interactions:
        raise Unsupported("It gives interactions only for the raw output.")
    shap = import_module(module)
    options = {
        "feature_perturbation": "interventional",
        "data": _masker(shap, background),
        "model_output": model_output or "raw",
    }
    return _explain_trees(shap, model, X, interactions, options | _link(shap, link))


def _explain_trees(shap: Any, model: Any, X: Any, interactions: bool, options: Any) -> Any:
    with translate_refusals():
        explainer = shap.TreeExplainer(model, **options)
        values, base = explainer.shap_values(X, check_additivity=False), explainer.expected_value
        matrix = explainer.shap_interaction_values(X) if interactions else None
    return values, base, stacked(matrix)


def _tree_expected_value(module: str, model: Any, X: Any) -> Any:
    """Reads `TreeExplainer.expected_value` before the first call, which can replace it."""
    shap = import_module(module)
    with translate_refusals():
        explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
        base = explainer.expected_value
        return explainer.shap_values(X, check_additivity=False), base, None


def _tree_snippet(usage: Usage, *, base_first: bool = False) -> Lines:
    options = 'feature_perturbation="tree_path_dependent"'
    if "background" in usage.given:
        yield _MASKER
        options = f'masker, feature_perturbation="interventional"{_link_text(usage)}'
    if "model_output" in usage.given:
        options += ", model_output=model_output"
    yield f"explainer = shap.TreeExplainer(model, {options})"
    steps = ["values = explainer.shap_values(X, check_additivity=False)", _EXPECTED_VALUE]
    yield from reversed(steps) if base_first else steps
    if usage.interactions:
        yield "interaction_values = explainer.shap_interaction_values(X)"
        if usage.outputs:
            yield "if isinstance(interaction_values, list):"
            yield "    interaction_values = np.stack(interaction_values, axis=-1)"


# Explainers for any function


def _exact(
    module: str, model: Any, X: Any, background: Any, interactions: bool, link: Any = None
) -> Any:
    """Calls `ExactExplainer`.

    Its interactions are Shapley-Taylor indices, with v(i) − v(∅) on the diagonal. That is no fault,
    and the matrix is held to that index.
    """
    shap = import_module(module)
    explainer = shap.ExactExplainer(model, _masker(shap, background), **_link(shap, link))
    explanation = explainer(X, silent=True)
    if not interactions:
        return explanation
    matrix = explainer(X, interactions=2, silent=True).values
    return explanation.values, explanation.base_values, matrix


def _exact_snippet(usage: Usage) -> Lines:
    yield _MASKER
    yield f"explainer = shap.ExactExplainer(model, masker{_link_text(usage)})"
    yield "explanation = explainer(X, silent=True)"
    yield _FROM_EXPLANATION
    if usage.interactions:
        yield "interaction_values = explainer(X, interactions=2, silent=True).values"


def _kernel(
    module: str,
    model: Any,
    X: Any,
    background: Any,
    background_weights: Any = None,
    link: Any = None,
) -> Any:
    """Calls `KernelExplainer` on every coalition."""
    shap = import_module(module)
    data = _weighted(shap, background, background_weights)
    return _regress(shap.KernelExplainer(model, data, link=link or "identity"), X, 2 ** X.shape[-1])


def _kernel_sampled(
    module: str,
    model: Any,
    X: Any,
    background: Any,
    seed: int,
    budget: int,
    background_weights: Any = None,
    link: Any = None,
) -> Any:
    """Calls `KernelExplainer` with M coalitions for each unit of budget."""
    shap = import_module(module)
    data = _weighted(shap, background, background_weights)
    explainer = shap.KernelExplainer(model, data, link=link or "identity")
    with seeded(seed):
        return _regress(explainer, X, budget * X.shape[1])


def _regress(explainer: Any, X: Any, coalitions: int) -> Any:
    """Run a KernelExplainer on all features. By default `l1_reg` keeps only 10 of them."""
    with translate_refusals(AssertionError):
        values = explainer.shap_values(X, nsamples=coalitions, l1_reg=False, silent=True)
    return values, explainer.expected_value


def _kernel_snippet(usage: Usage, *, is_sampled: bool = False) -> Lines:
    yield from _weighted_snippet(usage)
    link = ", link=link" if "link" in usage.given else ""
    yield f"explainer = shap.KernelExplainer(model, background{link})"
    if is_sampled:
        yield SEED_NUMPY
    count = "budget * X.shape[1]" if is_sampled else "2 ** X.shape[-1]"
    yield f"values = explainer.shap_values(X, nsamples={count}, l1_reg=False, silent=True)"
    yield _EXPECTED_VALUE


def _permutation(
    module: str, model: Any, X: Any, background: Any, seed: int, budget: int, link: Any = None
) -> Any:
    """Calls `PermutationExplainer` with one round for two units of budget."""
    shap = import_module(module)
    masker = _masker(shap, background)
    # Each round walks one permutation forwards and backwards.
    max_evals = max(1, budget // 2) * (2 * X.shape[1] + 1)
    with seeded(seed):
        explainer = shap.PermutationExplainer(model, masker, seed=seed, **_link(shap, link))
        return explainer(X, max_evals=max_evals, silent=True)


def _permutation_snippet(usage: Usage) -> Lines:
    yield _MASKER
    yield f"explainer = shap.PermutationExplainer(model, masker, seed=seed{_link_text(usage)})"
    yield "max_evals = max(1, budget // 2) * (2 * X.shape[1] + 1)"
    yield "explanation = explainer(X, max_evals=max_evals, silent=True)"
    yield _FROM_EXPLANATION


def _sampling(
    module: str,
    model: Any,
    X: Any,
    background: Any,
    seed: int,
    budget: int,
    background_weights: Any = None,
) -> Any:
    """Calls `SamplingExplainer` with M samples for each unit of budget."""
    shap = import_module(module)
    explainer = shap.SamplingExplainer(model, _weighted(shap, background, background_weights))
    with seeded(seed):
        values = explainer.shap_values(X, nsamples=max(2, budget) * X.shape[1], silent=True)
    return values, explainer.expected_value


def _sampling_snippet(usage: Usage) -> Lines:
    yield from _weighted_snippet(usage)
    yield "explainer = shap.SamplingExplainer(model, background)"
    yield SEED_NUMPY
    yield "values = explainer.shap_values(X, nsamples=max(2, budget) * X.shape[1], silent=True)"
    yield _EXPECTED_VALUE


def _partition(
    module: str, model: Any, X: Any, background: Any, link: Any = None, hierarchy: Any = None
) -> Any:
    """Calls `PartitionExplainer` on the given hierarchy, or else on a balanced one.

    It gives Owen values, and is held to the exact ones of each given hierarchy.
    """
    from scipy.cluster.hierarchy import linkage

    shap, width = import_module(module), X.shape[1]
    # By default shap stops after 500 evaluations, and divides what is left evenly.
    max_evals = 8 * width**2 if hierarchy is None else 2 ** (width + 2)
    if hierarchy is None:
        # The properties of Owen values hold for any hierarchy, and a balanced one is cheap.
        # Binary numbers that are read in base 3 cluster into a balanced one.
        points = [[int(f"{j:b}", 3)] for j in range(width)]
        hierarchy = linkage(points, "complete") if width > 1 else np.empty((0, 4))
    masker = shap.maskers.Partition(background, max_samples=len(background), clustering=hierarchy)
    explainer = shap.PartitionExplainer(model, masker, **_link(shap, link))
    return explainer(X, max_evals=max_evals, silent=True)


def _partition_snippet(usage: Usage) -> Lines:
    max_evals = "2 ** (X.shape[1] + 2)"
    if "hierarchy" not in usage.given:
        max_evals = "8 * X.shape[1] ** 2"
        yield "from scipy.cluster.hierarchy import linkage"
        yield 'points = [[int(f"{j:b}", 3)] for j in range(X.shape[1])]  # A balanced hierarchy.'
        yield 'hierarchy = linkage(points, "complete") if len(points) > 1 else np.empty((0, 4))'
    yield "masker = shap.maskers.Partition(background, len(background), clustering=hierarchy)"
    yield f"explainer = shap.PartitionExplainer(model, masker{_link_text(usage)})"
    yield f"explanation = explainer(X, max_evals={max_evals}, silent=True)"
    yield _FROM_EXPLANATION


# Explainers for linear and additive models


def _linear(module: str, model: Any, X: Any, background: Any, link: Any = None) -> Any:
    """Calls `LinearExplainer`."""
    shap = import_module(module)
    explainer = shap.LinearExplainer(model, _masker(shap, background), **_link(shap, link))
    return explainer.shap_values(X), explainer.expected_value


def _linear_conditional(
    module: str, model: Any, X: Any, mean: Any, covariance: Any, seed: int, budget: int
) -> Any:
    """Calls `LinearExplainer` with the `Impute` masker, and one order for each unit of budget."""
    shap = import_module(module)
    masker = shap.maskers.Impute({"mean": mean, "cov": covariance})
    # The constructor does the sampling, and has no option to hide its progress bar.
    with seeded(seed), redirect_stderr(StringIO()):
        explainer = shap.LinearExplainer(model, masker, nsamples=budget)
    return explainer.shap_values(X), explainer.expected_value


def _linear_snippet(usage: Usage) -> Lines:
    if "covariance" in usage.given:
        yield 'masker = shap.maskers.Impute({"mean": mean, "cov": covariance})'
        yield SEED_NUMPY
        yield "explainer = shap.LinearExplainer(model, masker, nsamples=budget)"
    else:
        yield _MASKER
        yield f"explainer = shap.LinearExplainer(model, masker{_link_text(usage)})"
    yield "values = explainer.shap_values(X)"
    yield _EXPECTED_VALUE


def _additive(module: str, model: Any, X: Any, background: Any, link: Any = None) -> Any:
    """Calls `AdditiveExplainer`."""
    shap = import_module(module)
    explainer = shap.AdditiveExplainer(model, _masker(shap, background), **_link(shap, link))
    return explainer(X, silent=True)


def _additive_snippet(usage: Usage) -> Lines:
    yield _MASKER
    yield f"explanation = shap.AdditiveExplainer(model, masker{_link_text(usage)})(X, silent=True)"
    yield _FROM_EXPLANATION


# Explainers for torch modules


def _deep(module: str, model: Any, X: Any, background: Any, *, on_layer: bool = False) -> Any:
    """Calls `DeepExplainer`."""
    model, rows, baselines, flat = _network(model, X, background, on_layer)
    explainer = import_module(module).DeepExplainer(model, baselines)
    values = explainer.shap_values(rows, check_additivity=False)
    return drop_single_output(flat(values)), explainer.expected_value


def _deep_layer(module: str, model: Any, X: Any, background: Any) -> Any:
    """`DeepExplainer((model, layer), background)`, behind a layer put before the network."""
    return _deep(module, model, X, background, on_layer=True)


def _gradient(
    module: str,
    model: Any,
    X: Any,
    background: Any,
    seed: int,
    budget: int,
    *,
    on_layer: bool = False,
) -> Any:
    """Calls `GradientExplainer` with one sample for four units of budget."""
    model, rows, baselines, flat = _network(model, X, background, on_layer)
    explainer = import_module(module).GradientExplainer(model, baselines, batch_size=512)
    with seeded(seed):
        values = explainer.shap_values(rows, nsamples=max(2, budget // 4), rseed=seed)
    return drop_single_output(flat(values))


def _gradient_layer(
    module: str, model: Any, X: Any, background: Any, seed: int, budget: int
) -> Any:
    """`GradientExplainer((model, layer), background)`, behind a layer put before the network."""
    return _gradient(module, model, X, background, seed, budget, on_layer=True)


def _network(model: Any, X: Any, background: Any, on_layer: bool) -> tuple[Any, Any, Any, Any]:
    """Return the module, rows and baselines as users pass them, and what flattens the values."""
    rows, baselines = tensors(model, X, background)
    if on_layer:
        whole, rows, baselines = behind_a_layer(model, rows, baselines)
        return (whole, whole[1]), rows, baselines, np.asarray
    if unflattened(model) is model or not model.is_spread:
        return model, rows, baselines, np.asarray
    if any(model.whole):
        raise Unsupported("An input of whole numbers, such as token ids, has no gradient.")
    inputs = model.inputs(rows), model.inputs(baselines)
    rows, baselines = (each if each[1:] else each[0] for each in inputs)
    return model.original, rows, baselines, model.view.flat_values


def _network_snippet(usage: Usage, *, is_deep: bool, on_layer: bool = False) -> Lines:
    yield from layer_snippet() if on_layer else tensors_snippet()
    model = "(whole, whole[1])" if on_layer else "model"
    if is_deep:
        yield f"explainer = shap.DeepExplainer({model}, baselines)"
        yield "values = explainer.shap_values(inputs, check_additivity=False)"
        yield _EXPECTED_VALUE
    else:
        yield f"explainer = shap.GradientExplainer({model}, baselines, batch_size=512)"
        yield "values = explainer.shap_values(inputs, nsamples=max(2, budget // 4), rseed=seed)"
    if not usage.outputs:
        yield "values = values.squeeze(axis=2) if values.ndim == 3 else values"


def built_ins(module: str) -> tuple[BuiltIn, ...]:
    """Declare the adapters for the package that is imported as `module`: shap, or a fork of it."""

    usual = {"game": "interventional", "models": CALLABLES, "precision": "float64"}
    usual["requires"] = module

    def declare(name: str, adapter: Callable[..., Any], snippet: Snippet, **own: Any) -> BuiltIn:
        return built_in(f"shap.{name}", partial(adapter, module), snippet, **usual | own)

    dense = partial(declare, unsupported="sparse")
    network = partial(declare, models=TORCH, precision="float32", requires=(TORCH, module))
    outputs = "integer_output", "boolean_output", "pandas_output"
    first_calls = (
        dense(
            "tree",
            _tree,
            _tree_snippet,
            game="path_dependent",
            models=TREE_LIBRARIES,
            supported=("pd_na", "native"),
        ),
        dense(
            "tree_interventional",
            _tree_interventional,
            _tree_snippet,
            models=TREE_LIBRARIES,
            precision="float32",
            probability="rescaled",
        ),
        dense(
            "tree_expected_value",
            _tree_expected_value,
            partial(_tree_snippet, base_first=True),
            game="path_dependent",
            models=("xgboost", "lightgbm", "catboost"),
        ),
        dense("exact", _exact, _exact_snippet, max_features=15, pairs="stii", supported=outputs),
        declare(
            "kernel",
            _kernel,
            _kernel_snippet,
            max_features=13,
            supported=(*outputs, "single_row", "column_order", "certainty"),
        ),
        declare(
            "kernel_sampled",
            _kernel_sampled,
            partial(_kernel_snippet, is_sampled=True),
            sampling=True,
        ),
        dense("permutation", _permutation, _permutation_snippet, sampling=True),
        dense("sampling", _sampling, _sampling_snippet, sampling=True, supported="pandas_output"),
        declare("linear", _linear, _linear_snippet, models=LINEARS, supported="single_row"),
        dense(
            "linear_conditional",
            _linear_conditional,
            _linear_snippet,
            game="conditional",
            models=LINEAR,
            sampling=True,
        ),
        declare(
            "additive",
            _additive,
            _additive_snippet,
            models="callable",
            unsupported=("sparse", "interacting"),
        ),
        dense("partition", _partition, _partition_snippet, index="owen", supported=outputs),
        network("deep", _deep, partial(_network_snippet, is_deep=True), index="deeplift"),
        network(
            "gradient",
            _gradient,
            partial(_network_snippet, is_deep=False),
            index="aumann_shapley",
            sampling=True,
        ),
    )
    found = {each.explainer.name.removeprefix("shap."): each for each in first_calls}
    for name, (function, own) in (shap_ways.MODES | shap_views.MODES).items():
        options = usual | {"unsupported": "sparse"} | own
        adapter, snippet = written_out(function, module)
        found[name] = built_in(f"shap.{name}", adapter, snippet, **options)
    ways = [
        way_of(found[name], way, *written_out(function, module), **own)
        for name, declared in shap_ways.WAYS.items()
        for way, (function, own) in declared.items()
    ]
    for name, on_layer in (("deep", _deep_layer), ("gradient", _gradient_layer)):
        adapter = partial(on_layer, module)
        snippet = partial(_network_snippet, is_deep=name == "deep", on_layer=True)
        ways.append(way_of(found[name], "layer", adapter, snippet, select=LAYER_SCENARIOS))
    for name, declared in shap_views.WAYS.items():
        for way, (function, library, own) in declared.items():
            own = own | {"requires": (module, *library)}
            ways.append(way_of(found[name], way, *written_out(function, module), **own))
    return *found.values(), *ways


BUILT_INS = built_ins("shap")
