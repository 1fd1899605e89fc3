"""shap's explainers, or those of a fork that has another import name."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from shapcheck.adapters.refusals import refuse_if_deliberate
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import Explainer, explainer
from shapcheck.contract.kinds import LINEAR, TREE_LIBRARIES
from shapcheck.contract.layouts import from_class_first


def explainers(module: str) -> tuple[Explainer, ...]:
    """The adapters, for the package that is imported as `module`."""

    def shap_tree(model: Any, X: Any, background: Any, interactions: bool) -> Any:
        return _tree(import_module(module), model, X, background, interactions)

    def shap_tree_expected_value(model: Any, X: Any) -> Any:
        return _tree(import_module(module), model, X, None, interactions=False, early=True)

    def shap_exact(model: Any, X: Any, background: Any, interactions: bool) -> Any:
        return _exact(import_module(module), model, X, background, interactions)

    def shap_kernel(model: Any, X: Any, background: Any) -> Any:
        kernel = import_module(module).KernelExplainer(model, background)
        return _regression(kernel, X, 2 ** X.shape[1])

    def shap_kernel_sampled(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
        kernel = import_module(module).KernelExplainer(model, background)
        return _seeded(seed, lambda: _regression(kernel, X, budget * X.shape[1]))

    def shap_permutation(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
        shap = import_module(module)
        # A round goes through a permutation forwards and backwards.
        evaluations = max(1, budget // 2) * (2 * X.shape[1] + 1)
        make = partial(shap.PermutationExplainer, model, _masker(shap, background), seed=seed)
        return _seeded(seed, lambda: make()(X, max_evals=evaluations, silent=True))

    def shap_sampling(model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
        sampler = import_module(module).SamplingExplainer(model, background)
        options = {"nsamples": max(2, budget) * X.shape[1], "silent": True}
        return _seeded(seed, lambda: sampler.shap_values(X, **options)), sampler.expected_value

    def shap_linear(model: Any, X: Any, background: Any) -> Any:
        shap = import_module(module)
        linear = shap.LinearExplainer(model, _masker(shap, background))
        return linear.shap_values(X), linear.expected_value

    def shap_additive(model: Any, X: Any, background: Any) -> Any:
        shap = import_module(module)
        return shap.AdditiveExplainer(model, _masker(shap, background))(X, silent=True)

    def shap_partition(model: Any, X: Any, background: Any) -> Any:
        return _partition(import_module(module), model, X, background)

    full = partial(explainer, game="interventional", precision="float64", requires=module)
    dense = partial(full, unsupported="sparse")
    trees = partial(dense, models=TREE_LIBRARIES)
    boosters = partial(dense, game="path_dependent", models=("xgboost", "lightgbm", "catboost"))
    return (
        trees(name="shap.tree", game="path_dependent")(shap_tree),
        trees(name="shap.tree_interventional", precision="float32")(shap_tree),
        boosters(name="shap.tree_expected_value")(shap_tree_expected_value),
        dense(name="shap.exact", max_features=15)(shap_exact),
        full(name="shap.kernel", max_features=13)(shap_kernel),
        full(name="shap.kernel_sampled", sampling=True)(shap_kernel_sampled),
        dense(name="shap.permutation", sampling=True)(shap_permutation),
        dense(name="shap.sampling", sampling=True)(shap_sampling),
        full(name="shap.linear", models=LINEAR)(shap_linear),
        full(name="shap.additive", unsupported=("sparse", "interacting"))(shap_additive),
        dense(name="shap.partition", index="owen")(shap_partition),
    )


def _masker(shap: Any, background: Any) -> Any:
    """By default shap keeps 100 of the rows."""
    return shap.maskers.Independent(background, max_samples=background.shape[0])


def _tree(
    shap: Any, model: Any, X: Any, background: Any, interactions: bool, early: bool = False
) -> Any:
    """With `early`, the base is read before the first call, which can replace it."""
    try:
        if background is None:
            tree = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
        else:
            masker = _masker(shap, background)
            tree = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
        before, values = tree.expected_value, tree.shap_values(X, check_additivity=False)
        base = before if early else tree.expected_value
        matrix = tree.shap_interaction_values(X) if interactions else None
    except Exception as error:
        refuse_if_deliberate(error)
        raise
    # The documentation allows a list, with one array for each output.
    return values, base, from_class_first(matrix) if isinstance(matrix, list) else matrix


def _exact(shap: Any, model: Any, X: Any, background: Any, interactions: bool) -> Any:
    exact = shap.ExactExplainer(model, _masker(shap, background))
    found = exact(X, silent=True)
    if not interactions:
        return found
    varying = (np.asarray(X)[:, None] != np.asarray(background)).any(axis=1)
    if varying.sum(axis=1).max() > 2:
        raise Unsupported(
            "Its interactions are Shapley-Taylor indices, which equal Shapley interactions only "
            "where at most two features differ from the background."
        )
    return found.values, found.base_values, exact(X, interactions=2, silent=True).values


def _regression(kernel: Any, X: Any, coalitions: int) -> Any:
    """By default `l1_reg` keeps 10 of the features."""
    values = kernel.shap_values(X, nsamples=coalitions, l1_reg=False, silent=True)
    return values, kernel.expected_value


def _partition(shap: Any, model: Any, X: Any, background: Any) -> Any:
    from scipy.cluster.hierarchy import linkage

    # The promises of Owen values hold for any hierarchy. A balanced one is cheap, and
    # binary numbers that are read in base 3 cluster into one.
    width = X.shape[1]
    places = [[int(f"{j:b}", 3)] for j in range(width)]
    hierarchy = linkage(places, "complete") if width > 1 else np.empty((0, 4))
    masker = shap.maskers.Partition(background, max_samples=len(background), clustering=hierarchy)
    # By default it stops after 500 evaluations, and shares out what is left evenly.
    return shap.PartitionExplainer(model, masker)(X, max_evals=8 * width**2, silent=True)


def _seeded(seed: int, call: Callable[[], Any]) -> Any:
    """shap draws from NumPy's global generator, which is put back as it was."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        return call()
    finally:
        np.random.set_state(state)
