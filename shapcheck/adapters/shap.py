"""shap's explainers, or those of a fork that has another import name."""

from contextlib import redirect_stderr
from functools import partial
from importlib import import_module
from io import StringIO
from typing import Any

import numpy as np

from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.adapters.seeding import seeded
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import Explainer, explainer
from shapcheck.contract.kinds import CALLABLES, LINEAR, TREE_LIBRARIES
from shapcheck.contract.layouts import from_class_first


def explainers(module: str) -> tuple[Explainer, ...]:
    """The adapters, for the package that is imported as `module`."""

    def shap_tree(model: Any, X: Any, background: Any, interactions: bool) -> Any:
        return _tree(import_module(module), model, X, interactions)

    def shap_tree_interventional(
        model: Any,
        X: Any,
        background: Any,
        interactions: bool,
        link: Any = None,
        model_output: Any = None,
    ) -> Any:
        if model_output and interactions:
            raise Unsupported("It gives interactions only for the raw output.")
        shap = import_module(module)
        options = {"model_output": model_output or "raw", **_link(shap, link)}
        return _tree(shap, model, X, interactions, data=_masker(shap, background), **options)

    def shap_tree_expected_value(model: Any, X: Any) -> Any:
        return _tree(import_module(module), model, X, interactions=False, early=True)

    def shap_exact(
        model: Any, X: Any, background: Any, interactions: bool, link: Any = None
    ) -> Any:
        return _exact(import_module(module), model, X, background, interactions, link)

    def shap_kernel(
        model: Any, X: Any, background: Any, background_weights: Any = None, link: Any = None
    ) -> Any:
        kernel = _kernel(import_module(module), model, background, background_weights, link)
        return _regression(kernel, X, 2 ** X.shape[1])

    def shap_kernel_sampled(
        model: Any,
        X: Any,
        background: Any,
        seed: int,
        budget: int,
        background_weights: Any = None,
        link: Any = None,
    ) -> Any:
        kernel = _kernel(import_module(module), model, background, background_weights, link)
        return seeded(seed, lambda: _regression(kernel, X, budget * X.shape[1]))

    def shap_permutation(
        model: Any, X: Any, background: Any, seed: int, budget: int, link: Any = None
    ) -> Any:
        shap = import_module(module)
        # A round goes through a permutation forwards and backwards.
        evaluations = max(1, budget // 2) * (2 * X.shape[1] + 1)
        masker, options = _masker(shap, background), _link(shap, link)
        make = partial(shap.PermutationExplainer, model, masker, seed=seed, **options)
        return seeded(seed, lambda: make()(X, max_evals=evaluations, silent=True))

    def shap_sampling(
        model: Any, X: Any, background: Any, seed: int, budget: int, background_weights: Any = None
    ) -> Any:
        shap = import_module(module)
        sampler = shap.SamplingExplainer(model, _data(shap, background, background_weights))
        options = {"nsamples": max(2, budget) * X.shape[1], "silent": True}
        return seeded(seed, lambda: sampler.shap_values(X, **options)), sampler.expected_value

    def shap_linear(model: Any, X: Any, background: Any, link: Any = None) -> Any:
        shap = import_module(module)
        linear = shap.LinearExplainer(model, _masker(shap, background), **_link(shap, link))
        return linear.shap_values(X), linear.expected_value

    def shap_linear_conditional(
        model: Any, X: Any, mean: Any, covariance: Any, seed: int, budget: int
    ) -> Any:
        shap = import_module(module)
        masker = shap.maskers.Impute({"mean": mean, "cov": covariance})
        # It samples while it is built, and its progress bar has no switch.
        with redirect_stderr(StringIO()):
            linear = seeded(seed, lambda: shap.LinearExplainer(model, masker, nsamples=budget))
        return linear.shap_values(X), linear.expected_value

    def shap_additive(model: Any, X: Any, background: Any, link: Any = None) -> Any:
        shap = import_module(module)
        additive = shap.AdditiveExplainer(model, _masker(shap, background), **_link(shap, link))
        return additive(X, silent=True)

    def shap_partition(
        model: Any, X: Any, background: Any, link: Any = None, hierarchy: Any = None
    ) -> Any:
        return _partition(import_module(module), model, X, background, link, hierarchy)

    full = partial(explainer, game="interventional", precision="float64", requires=module)
    full = partial(full, models=CALLABLES)
    dense = partial(full, unsupported="sparse")
    trees = partial(dense, models=TREE_LIBRARIES)
    boosters = partial(dense, game="path_dependent", models=("xgboost", "lightgbm", "catboost"))
    return (
        trees(name="shap.tree", game="path_dependent")(shap_tree),
        trees(name="shap.tree_interventional", precision="float32", probability="rescaled")(
            shap_tree_interventional
        ),
        boosters(name="shap.tree_expected_value")(shap_tree_expected_value),
        dense(name="shap.exact", max_features=15, pairs="stii")(shap_exact),
        full(name="shap.kernel", max_features=13)(shap_kernel),
        full(name="shap.kernel_sampled", sampling=True)(shap_kernel_sampled),
        dense(name="shap.permutation", sampling=True)(shap_permutation),
        dense(name="shap.sampling", sampling=True)(shap_sampling),
        full(name="shap.linear", models=LINEAR)(shap_linear),
        dense(name="shap.linear_conditional", game="conditional", models=LINEAR, sampling=True)(
            shap_linear_conditional
        ),
        full(name="shap.additive", models="callable", unsupported=("sparse", "interacting"))(
            shap_additive
        ),
        dense(name="shap.partition", index="owen")(shap_partition),
    )


def _masker(shap: Any, background: Any) -> Any:
    """By default shap keeps 100 of the rows."""
    return shap.maskers.Independent(background, max_samples=background.shape[0])


def _data(shap: Any, background: Any, weights: Any) -> Any:
    """Weighted rows go in the form that `shap.kmeans` returns, which is always dense."""
    if weights is None:
        return background
    rows = background.toarray() if hasattr(background, "toarray") else np.asarray(background)
    names = list(getattr(background, "columns", map(str, range(rows.shape[1]))))
    return shap.utils._legacy.DenseData(rows, names, None, weights / weights.sum())


def _link(shap: Any, link: Any) -> dict[str, Any]:
    """By default shap puts a linear approximation in the place of the link."""
    return {"link": shap.links.logit, "linearize_link": False} if link else {}


def _kernel(shap: Any, model: Any, background: Any, weights: Any, link: Any) -> Any:
    return shap.KernelExplainer(model, _data(shap, background, weights), link=link or "identity")


def _tree(
    shap: Any, model: Any, X: Any, interactions: bool, early: bool = False, **options: Any
) -> Any:
    """With `early`, the base is read before the first call, which can replace it."""
    with refusing_if_deliberate():
        game = "interventional" if "data" in options else "tree_path_dependent"
        tree = shap.TreeExplainer(model, feature_perturbation=game, **options)
        before, values = tree.expected_value, tree.shap_values(X, check_additivity=False)
        base = before if early else tree.expected_value
        matrix = tree.shap_interaction_values(X) if interactions else None
    # The documentation allows a list, with one array for each output.
    return values, base, from_class_first(matrix) if isinstance(matrix, list) else matrix


def _exact(shap: Any, model: Any, X: Any, background: Any, interactions: bool, link: Any) -> Any:
    exact = shap.ExactExplainer(model, _masker(shap, background), **_link(shap, link))
    found = exact(X, silent=True)
    if not interactions:
        return found
    return found.values, found.base_values, exact(X, interactions=2, silent=True).values


def _regression(kernel: Any, X: Any, coalitions: int) -> Any:
    """By default `l1_reg` keeps 10 of the features."""
    with refusing_if_deliberate(AssertionError):
        values = kernel.shap_values(X, nsamples=coalitions, l1_reg=False, silent=True)
    return values, kernel.expected_value


def _partition(shap: Any, model: Any, X: Any, background: Any, link: Any, hierarchy: Any) -> Any:
    from scipy.cluster.hierarchy import linkage

    # The promises of Owen values hold for any hierarchy. A balanced one is cheap, and
    # binary numbers that are read in base 3 cluster into one.
    width = X.shape[1]
    evaluations = 8 * width**2 if hierarchy is None else 2 ** (width + 2)
    if hierarchy is None:
        places = [[int(f"{j:b}", 3)] for j in range(width)]
        hierarchy = linkage(places, "complete") if width > 1 else np.empty((0, 4))
    masker = shap.maskers.Partition(background, max_samples=len(background), clustering=hierarchy)
    # By default it stops after 500 evaluations, and shares out what is left evenly.
    partition = shap.PartitionExplainer(model, masker, **_link(shap, link))
    return partition(X, max_evals=evaluations, silent=True)
