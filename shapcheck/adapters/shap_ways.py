"""shap's further entry points, defaults and modes, called as its users call them.

The adapters in `shap` make one call of each explainer, with its approximations turned off, and meet
every hazard. The functions here reach the rest of shap's Python code. Each runs on the few
scenarios that can tell it from that first call, and within the limits in which a default is exact.

Each function is its own snippet (see `interface.written_out`), so it may use only its arguments,
NumPy and the helpers at the top of this file. An `assert` states what shap documents about a part
of the result that no check covers, or about input that it must refuse.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shapcheck.contract.errors import Unsupported
from shapcheck.contract.kinds import CALLABLE, LINEAR, LINEARS, MULTI_OUTPUT

# Helpers, which a snippet copies


def reloaded(explainer: Any) -> Any:
    import io

    file = io.BytesIO()
    explainer.save(file)
    file.seek(0)
    return type(explainer).load(file)


def clustered(shap: Any, background: Any, hierarchy: Any) -> Any:
    width = background.shape[1]
    if hierarchy is None:  # Each feature in turn joins the cluster of those before it.
        merges = [[j + 1, width + j - 1 if j else 0, j + 1, j + 2] for j in range(width - 1)]
        hierarchy = np.array(merges, dtype=float).reshape(-1, 4)
    return shap.maskers.Partition(background, clustering=hierarchy)


def as_table(rows: Any) -> Any:
    import pandas as pd

    table = pd.DataFrame(np.asarray(rows), columns=[f"x{j}" for j in range(rows.shape[1])])
    return table.rename_axis("id")


def for_plots(explanation: Any) -> Any:
    assert explanation.data is not None, "the Explanation has no data"
    assert not hasattr(explanation.data, "iloc"), "shap's plots need an array for `data`"
    return explanation


def assert_refused(what: str, call: Callable[[], Any]) -> None:
    try:
        call()
    except (AttributeError, LookupError, NameError):  # These are accidents, and no refusals.
        raise
    except Exception:
        return
    raise AssertionError(f"shap should raise an error for {what}, but accepts it")


def is_at_least(shap: Any, release: str) -> bool:
    # An older release, or a fork without a version, is not held to what a newer one promises.
    found, wanted = (
        [int(part) for part in text.split(".")[:2] if part.isdigit()]
        for text in (getattr(shap, "__version__", ""), release)
    )
    return found >= wanted


# TreeExplainer


def tree_call(shap: Any, model: Any, X: Any, interactions: bool) -> Any:
    """Calls `explainer(X)`, which returns an Explanation."""
    explanation = for_plots(shap.TreeExplainer(model)(X))
    if interactions:
        pairs = shap.TreeExplainer(model)(X, interactions=True)
        return explanation.values, pairs.base_values, pairs.values
    return explanation


def tree_row(shap: Any, model: Any, X: Any, interactions: bool) -> Any:
    """Calls `shap_values` on one row at a time."""
    explainer = shap.TreeExplainer(model)
    values = np.array([explainer.shap_values(row) for row in X])
    if interactions:
        matrix = np.array([explainer.shap_interaction_values(row) for row in X])
        return values, explainer.expected_value, matrix
    return values, explainer.expected_value


def tree_with_data(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `explainer(X)` with a background and every default."""
    return for_plots(shap.TreeExplainer(model, background)(X))


def tree_predict_proba(shap: Any, model: Any, X: Any, background: Any, model_output: Any) -> Any:
    """Passes `model_output="predict_proba"`, whose two classes must be opposite."""
    if model_output is None or len(model.classes_) > 2:
        raise Unsupported("This call is for the probabilities of two classes.")
    explanation = shap.TreeExplainer(model, background, model_output="predict_proba")(X)
    values, base = explanation.values, explanation.base_values
    assert np.allclose(values[..., 0], -values[..., 1]), "the two classes are not opposite"
    assert np.allclose(base.sum(axis=1), 1), "the base values do not add up to 1"
    return values[..., 1], base[..., 1]


def tree_log_loss(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Explains the log loss. The values for two labels must differ by those of the margin."""
    explainer = shap.TreeExplainer(model, background, model_output="log_loss")
    if explainer.model.num_outputs > 1:
        raise Unsupported("A loss is explained for a model with one output.")
    # The losses for these two labels differ by the margin, and so must their values.
    is_squared = explainer.model.objective == "squared_error"
    labels = np.array([-0.25, 0.25] if is_squared else [0.0, 1.0])
    odd = np.arange(len(X)) % 2
    values = explainer.shap_values(X, labels[odd]) - explainer.shap_values(X, labels[1 - odd])
    base = explainer.expected_value(labels[0]) - explainer.expected_value(labels[1])
    return values * (1 - 2 * odd[:, None]), base


def tree_limit(shap: Any, model: Any, X: Any) -> Any:
    """Passes `tree_limit`, for the first tree and for all trees."""
    if hasattr(model, "staged_predict"):
        first = next(model.staged_predict(X))
    elif hasattr(model, "get_booster"):
        first = model.predict(X, iteration_range=(0, 1))
    else:
        first = model.predict(X, num_iteration=1)
    explainer = shap.TreeExplainer(model)
    sums = explainer.shap_values(X, tree_limit=1, check_additivity=False).sum(axis=1)
    assert np.ptp(first - sums) < 1e-3, "tree_limit=1 does not explain the first tree"
    return explainer.shap_values(X, tree_limit=model.n_estimators), explainer.expected_value


def tree_dictionary(shap: Any, model: Any, X: Any) -> Any:
    """Gives the trees as a dictionary of arrays."""
    nodes = model.tree_
    tree = {
        "children_left": nodes.children_left,
        "children_right": nodes.children_right,
        "children_default": nodes.children_left,
        "features": nodes.feature,
        "thresholds": nodes.threshold,
        "values": nodes.value[:, 0] - 1,
        "node_sample_weight": nodes.weighted_n_node_samples,
    }
    types = {"input_dtype": np.float32, "internal_dtype": np.float64}
    output = {"objective": "squared_error", "tree_output": "raw_value", "base_offset": 1}
    return shap.TreeExplainer({"trees": [tree], **types, **output})(X)


def tree_refusals(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes input that shap documents as an error, which must raise one."""

    def make(data: Any = background, **options: Any) -> Any:
        return shap.TreeExplainer(model, data, **options)

    assert_refused("a hierarchy", lambda: make(shap.maskers.Partition(background)))
    assert_refused("an unknown game", lambda: make(feature_perturbation="other"))
    assert_refused("an unknown output", lambda: make(model_output="other"))
    assert_refused("a loss without data", lambda: make(None, model_output="log_loss"))
    assert_refused("a regressor's probability", lambda: make(model_output="probability"))
    assert_refused("a loss without labels", lambda: make(model_output="log_loss").shap_values(X))
    assert_refused("too few labels", lambda: make(model_output="log_loss").shap_values(X, []))
    assert_refused("Saabas pairs", lambda: make(None)(X, interactions=True, approximate=True))
    shifted = make(None, feature_perturbation="interventional")
    shifted.expected_value = shifted.expected_value + 1e3
    assert_refused("a wrong sum", lambda: shifted.assert_additivity(0 * X, model.predict(X)))
    return make()(X)


def tree_approximate(shap: Any, model: Any, X: Any) -> Any:
    """Calls `TreeExplainer` with `approximate=True`, which gives Saabas values."""
    if "approximate" not in shap.TreeExplainer.__call__.__code__.co_varnames:
        raise Unsupported("In this release, a call of the explainer has no option `approximate`.")
    return shap.TreeExplainer(model)(X, approximate=True)


def tree_path_data(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `TreeExplainer` with `"tree_path_dependent"` and a background.

    It is judged on backgrounds of independent features, on which the two games agree.
    """
    explainer = shap.TreeExplainer(model, background, feature_perturbation="tree_path_dependent")
    if not _is_factorial(background) or _has_empty_node(explainer.model.trees):
        raise Unsupported("Covers give interventional values only if the features are independent.")
    return explainer.shap_values(X), explainer.expected_value


def tree_uncovered(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses a background that misses some leaves. Only the base and the sum are judged."""
    explainer = shap.TreeExplainer(model, background, feature_perturbation="tree_path_dependent")
    return explainer.shap_values(X), explainer.expected_value


def _is_factorial(rows: Any) -> bool:
    """Tell whether the rows are a sample of independent features, without any sampling error."""
    rows = np.asarray(rows)
    shares = np.prod([(column == column[:, None]).mean(axis=1) for column in rows.T], axis=0)
    return bool(np.allclose((rows == rows[:, None]).all(axis=2).mean(axis=1), shares))


def _has_empty_node(trees: Any) -> bool:
    return any((tree.node_sample_weight < 1).any() for tree in trees)


# ExactExplainer


def exact_default(shap: Any, model: Any, X: Any, background: Any, link: Any) -> Any:
    """Calls `ExactExplainer` with every default, which linearises a link."""
    options = {"link": shap.links.logit} if link else {}
    return for_plots(shap.ExactExplainer(model, background, **options)(X))


def exact_clustered(shap: Any, model: Any, X: Any, background: Any, hierarchy: Any) -> Any:
    """Uses a `Partition` masker with a given hierarchy."""
    masker = clustered(shap, background, hierarchy)
    explanation = shap.ExactExplainer(model, masker)(X)
    assert np.array_equal(explanation.clustering[-1], masker.clustering), "another clustering"
    return explanation


def exact_masker(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses a function as the masker."""
    return shap.ExactExplainer(model, lambda mask, row: np.where(mask, row, background))(X)


def exact_main_effects(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes `main_effects=True`."""
    explanation = shap.ExactExplainer(model, background)(X, main_effects=True)
    assert explanation.main_effects is not None, "main_effects=True gave no main effects"
    return explanation


def exact_saved(shap: Any, model: Any, X: Any, background: Any, link: Any) -> Any:
    """Saves the explainer and loads it again before the call."""
    options = {"link": shap.links.logit, "linearize_link": False} if link else {}
    return reloaded(shap.ExactExplainer(model, background, **options))(X)


def exact_correlated(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses a `Partition` masker that finds its own hierarchy."""
    from scipy.cluster.hierarchy import cophenet, linkage

    if not np.ptp(background, axis=0).all():
        raise Unsupported("A constant column has no correlation with the others.")
    for options in ({"clustering": "euclidean"}, {}):
        masker = shap.maskers.Partition(background, **options)
        wanted = linkage(background.T, "single", options.get("clustering", "correlation"))
        distances = cophenet(masker.clustering), cophenet(wanted)
        assert np.allclose(*distances, atol=1e-5), "the masker has another clustering"
    return shap.ExactExplainer(model, masker)(X)


def exact_sampled(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Lets the masker sample the background, with `max_samples`."""
    numbered = np.arange(260.0).reshape(130, 2)
    for kept, count in (
        (shap.maskers.Independent(numbered).data, 100),
        (shap.sample(numbered, 9), 9),
    ):
        assert len(kept) == len({*kept[:, 0]} & {*numbered[:, 0]}) == count, "another sample"
    masker = shap.maskers.Independent(np.repeat(background, 9, axis=0), max_samples=3)
    assert len(masker.data) == 3, "max_samples=3 keeps another number of rows"
    return shap.ExactExplainer(model, masker)(X)


def exact_refusals(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes input that shap documents as an error, which must raise one."""
    rows, other = np.ones((1, X.shape[1])), np.zeros((1, X.shape[1]))
    plain = shap.ExactExplainer(model, other)
    nested = shap.ExactExplainer(model, clustered(shap, other, None))
    assert_refused("too few evaluations", lambda: plain(rows, max_evals=2))
    assert_refused("too few evaluations for a hierarchy", lambda: nested(rows, max_evals=2))
    assert_refused("interactions of three features", lambda: plain(rows, interactions=3))
    assert_refused("too few columns", lambda: plain(rows[:, 1:]))
    assert_refused("a short row", lambda: plain.masker(rows[0] > 0, rows[0, 1:]))
    assert_refused("a number for a clustering", lambda: shap.maskers.Partition(other, clustering=1))
    return shap.ExactExplainer(model, background)(X, max_evals=2 ** X.shape[1])


# KernelExplainer and SamplingExplainer


def kernel_default(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `KernelExplainer.shap_values(X)` with the default `l1_reg` and budget."""
    explainer = shap.KernelExplainer(model, background)
    return explainer.shap_values(X), explainer.expected_value


def kernel_call(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `explainer(X)`, which returns an Explanation."""
    return for_plots(shap.KernelExplainer(model, background)(X))


def kernel_wide(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses more than 10 features, of which the default keeps at most 10."""
    explainer = shap.KernelExplainer(model, background)
    values = explainer.shap_values(X)
    assert (values != 0).sum(axis=1).max() <= 10, "the default keeps at most 10 features"
    return values, explainer.expected_value


def kernel_l1_reg(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Tries the other settings of `l1_reg`."""
    explainer = shap.KernelExplainer(model, background)
    # With a penalty near zero, a feature is dropped only if it has no effect.
    values = explainer.shap_values(X, l1_reg=1e-12, gc_collect=False)
    fewer = explainer.shap_values(X, l1_reg="num_features(2)")
    assert (fewer != 0).sum(axis=1).max() <= 2, "num_features(2) kept more than two features"
    for criterion in ("aic", "bic"):
        chosen = explainer.shap_values(X, l1_reg=criterion)
        is_right = np.isclose(chosen.sum(axis=1), values.sum(axis=1)) | ~chosen.any(axis=1)
        assert is_right.all(), f"with l1_reg={criterion!r} the values have another sum"
    return values, explainer.expected_value


def kernel_row(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `shap_values` on one row at a time."""
    explainer = shap.KernelExplainer(model, background)
    rows = [row for _, row in X.iterrows()] if hasattr(X, "iloc") else X
    return np.array(
        [explainer.shap_values(row, l1_reg=0) for row in rows]
    ), explainer.expected_value


def kernel_kmeans(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses `shap.kmeans` as the background."""
    # With a cluster for each distinct row, the summary loses nothing.
    summary = shap.kmeans(background, len(np.unique(background, axis=0)))
    explainer = shap.KernelExplainer(model, summary)
    return explainer.shap_values(X, l1_reg=False), explainer.expected_value


def kernel_keep_index(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes DataFrames with `keep_index=True`."""

    def predict(table: Any) -> Any:
        return table.iloc[:, 0] * 0 + model(table.to_numpy())  # A Series.

    explainer = shap.KernelExplainer(predict, as_table(background), keep_index=True)
    return explainer.shap_values(as_table(X), l1_reg=False), explainer.expected_value


def kernel_groups(shap: Any, model: Any, X: Any, background: Any, groups: Any) -> Any:
    """Makes groups of columns the players, through `DenseData`."""
    members = [np.array(each) for each in groups or np.arange(X.shape[1])[:, None]]
    data = shap.utils._legacy.DenseData(background, list(map(str, members)), members)
    explainer = shap.KernelExplainer(model, data)
    return explainer.shap_values(X, l1_reg=False), explainer.expected_value


def kernel_saved(shap: Any, model: Any, X: Any, background: Any, link: Any) -> Any:
    """Saves the explainer and loads it again before the call."""
    explainer = reloaded(shap.KernelExplainer(model, background, link=link or "identity"))
    return explainer.shap_values(X, l1_reg=False), explainer.expected_value


def kernel_refusals(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes input that shap documents as an error, which must raise one."""
    rows, table = as_table(X), as_table(background)
    explainer, twice = shap.KernelExplainer(model, table), rows.iloc[:, [0] * X.shape[1]]
    if is_at_least(shap, "0.54"):
        assert_refused("a repeated column", lambda: explainer.shap_values(twice))
        assert_refused("a repeated background column", lambda: shap.KernelExplainer(model, twice))
        assert_refused("other columns", lambda: explainer.shap_values(rows.add_prefix("other ")))
    assert_refused("three axes", lambda: explainer.shap_values(X[None]))
    assert_refused(
        "a link for sampling", lambda: shap.SamplingExplainer(model, table, link="logit")
    )
    return explainer.shap_values(rows, l1_reg=False), explainer.expected_value


def kernel_named(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes `feature_names`."""
    names = [f"feature {-j}" for j in range(X.shape[1])]
    explanation = shap.KernelExplainer(model, background, feature_names=names)(X, l1_reg="auto")
    assert list(explanation.feature_names) == names, "the features have the wrong names"
    return explanation


def kernel_sparse(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes sparse rows against a dense background."""
    from scipy import sparse

    # Sparse rows against a dense background, whose every column the explainer must compare.
    explainer = shap.KernelExplainer(model, background)
    return explainer.shap_values(sparse.csr_matrix(X), l1_reg=False), explainer.expected_value


def sampling_call(shap: Any, model: Any, X: Any, background: Any, seed: int, budget: int) -> Any:
    """Calls `explainer(X)`, which returns an Explanation."""
    explainer = shap.SamplingExplainer(model, background)
    return for_plots(explainer(X, nsamples=max(2, budget) * X.shape[1]))


def sampling_keep_index(
    shap: Any, model: Any, X: Any, background: Any, seed: int, budget: int
) -> Any:
    """Passes DataFrames with `keep_index=True`."""

    def predict(rows: Any) -> Any:  # It returns a Series for a DataFrame.
        outputs = model(np.asarray(rows))
        return rows.iloc[:, 0] * 0 + outputs if hasattr(rows, "iloc") else outputs

    explainer = shap.SamplingExplainer(predict, as_table(background), keep_index=True)
    values = explainer.shap_values(as_table(X), nsamples=max(2, budget) * X.shape[1])
    return values, explainer.expected_value


def sampling_default(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Makes one run with the default budget, which must add up to the prediction."""
    # Each run adds up. On an additive model with one background row, each run is also exact.
    explainer = shap.SamplingExplainer(model, background)
    return explainer.shap_values(X), explainer.expected_value


# PermutationExplainer. One round, forwards and backwards, is exact if no three features interact.


def permutation_pairs(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `shap_values` with one round, which is exact if no three features interact."""
    values = shap.PermutationExplainer(model, background, seed=0).shap_values(X, npermutations=1)
    return values  # noqa: RET504


def permutation_default(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `explainer(X)` with every default. Each run must add up to the prediction."""
    return for_plots(shap.PermutationExplainer(model, background, seed=0)(X))


def permutation_error_bounds(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes `error_bounds=True`, and checks `error_std`."""
    explanation = shap.PermutationExplainer(model, background, seed=0)(X, error_bounds=True)
    # With at most one pair that interacts, each draw is as far from the value as the main effect.
    alone = np.eye(X.shape[1], dtype=bool)
    worths = [[model(np.where(j, x, background)).mean() for j in alone] for x in X]
    spread = abs(explanation.values - worths + model(background).mean())
    assert np.allclose(explanation.error_std, spread), "error_std is not the spread of the draws"
    return explanation


def permutation_masker(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses a function as the masker, for one round."""
    explainer = shap.PermutationExplainer(model, lambda mask, x: np.where(mask, x, background))
    return explainer(X, max_evals=2 * X.shape[1] + 1, batch_size=3)


def permutation_clustered(
    shap: Any, model: Any, X: Any, background: Any, seed: int, budget: int, hierarchy: Any
) -> Any:
    """Uses a `Partition` masker, which gives Owen values."""
    masker = clustered(shap, background, hierarchy)
    max_evals = max(1, budget // 2) * (2 * X.shape[1] + 1)
    return shap.PermutationExplainer(model, masker, seed=seed, max_evals=max_evals)(X)


def permutation_saved(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Saves the explainer and loads it again before the call."""
    explainer = reloaded(shap.PermutationExplainer(model, clustered(shap, background, None)))
    return explainer(X, max_evals="auto")


# PartitionExplainer and CoalitionExplainer


def partition_default(
    shap: Any, model: Any, X: Any, background: Any, hierarchy: Any, link: Any
) -> Any:
    """Calls `PartitionExplainer` with every default, which linearises a link."""
    options = {"link": shap.links.logit} if link else {}
    masker = clustered(shap, background, hierarchy)
    explanation = shap.PartitionExplainer(model, masker, **options)(X)
    assert np.array_equal(explanation.clustering[-1], masker.clustering), "another clustering"
    sums = explanation.hierarchical_values.sum(axis=1), explanation.values.sum(axis=1)
    assert np.allclose(*sums), "the hierarchical values have another sum than the values"
    return for_plots(explanation)


def partition_outputs(shap: Any, model: Any, X: Any, background: Any, hierarchy: Any) -> Any:
    """Chooses the outputs by their positions."""
    names = [f"class {k}" for k in range(model(background).shape[1])]
    masker, backwards = clustered(shap, background, hierarchy), np.arange(len(names))[::-1]
    explainer = shap.PartitionExplainer(model, masker, output_names=names, max_evals=2**12)
    explanation = explainer(X, outputs=backwards)
    assert list(explanation.output_names) == names[::-1], "the outputs have the wrong names"
    return explanation.values[..., ::-1], explanation.base_values[..., ::-1]


def partition_ranked(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Chooses each row's largest output."""
    explainer = shap.PartitionExplainer(model, clustered(shap, background, None))
    explanation = explainer(X, max_evals="auto", fixed_context="auto")
    best = explainer(X, outputs=shap.Explanation.argsort.flip[:1])
    predictions = best.values.sum(axis=1) + best.base_values
    assert np.allclose(predictions[:, 0], model(X).max(axis=1)), "another output is explained"
    assert_refused("an unknown context", lambda: explainer(X, fixed_context=2))
    assert_refused("no hierarchy", lambda: shap.PartitionExplainer(model, explainer.model))
    return explanation


def partition_context(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes both values of `fixed_context`, and takes their mean."""
    # If no three features interact, the mean of the two fixed contexts is the Shapley value.
    explainer = shap.PartitionExplainer(model, clustered(shap, background, None))
    absent, present = (explainer(X, fixed_context=context) for context in (0, 1))
    return (absent.values + present.values) / 2, absent.base_values


def partition_cut_short(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes a small `max_evals`, which must go to the cluster that gains most."""
    # Eight evaluations divide the pair that gains more. The other pair shares its gain evenly.
    for first, second in ((4, 5), (5, 4)):
        pairs = np.array([[0, 1, 1, 2], [2, 3, 1, 2], [first, second, 2, 4.0]])
        explainer = shap.PartitionExplainer(model, clustered(shap, background, pairs))
        explanation = explainer(X)
        short = explainer(X, max_evals=8, batch_size=2).values.reshape(-1, 2, 2)
        for whole, found in zip(explanation.values.reshape(-1, 2, 2), short, strict=True):
            sizes = abs(whole.sum(axis=1))
            wanted = np.where(sizes[:, None] == sizes.max(), whole, whole.mean(axis=1)[:, None])
            assert np.isclose(*sizes) or np.allclose(found, wanted), "max_evals=8 is spent wrongly"
    return explanation


def partition_budget(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes a small `max_evals`, and counts the evaluations."""
    explainer = shap.PartitionExplainer(model, clustered(shap, background, None))
    explanation = explainer(X, max_evals=14)
    assert explainer.last_eval_count == 12, "max_evals=14 leaves 12 evaluations for clusters"
    return explanation


def coalition(shap: Any, model: Any, X: Any, background: Any, hierarchy: Any) -> Any:
    """Calls `CoalitionExplainer` on the given hierarchy, or else on one group."""
    table = as_table(background)
    names = list(table.columns)
    # Without a hierarchy all features are in one group, whose Winter values are Shapley values.
    tree = {"all": names}
    if hierarchy is not None:
        tree = shap.explainers._coalition.create_partition_hierarchy(hierarchy, names)
    masker = clustered(shap, table, hierarchy)
    return for_plots(shap.CoalitionExplainer(model, masker, partition_tree=tree)(X))


# LinearExplainer and AdditiveExplainer


def linear_call(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Calls `explainer(X)`, which returns an Explanation."""
    return for_plots(shap.LinearExplainer(model, background)(X))


def linear_moments(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Gives the coefficients and the background's mean as tuples."""
    moments = background.mean(axis=0), np.eye(X.shape[1])
    explainer = shap.LinearExplainer((model.coef_, model.intercept_), moments)
    return np.array([explainer.shap_values(row) for row in X]), explainer.expected_value


def linear_clustered(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses a `Partition` masker."""
    return shap.LinearExplainer(model, clustered(shap, background, None))(X)


def linear_refusals(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes input that shap documents as an error, which must raise one."""
    from scipy import sparse

    def make(data: Any = background, **options: Any) -> Any:
        return shap.LinearExplainer(model, data, **options)

    moments = shap.maskers.Impute({"mean": X[0], "cov": np.eye(X.shape[1])})
    conditional, rows = make(moments, nsamples=1), sparse.csr_matrix(X)
    assert_refused("an unknown game", lambda: make(feature_perturbation="other"))
    assert_refused("a renamed option", lambda: make(feature_dependence="independent"))
    assert_refused("a function for a masker", lambda: make(np.where))
    assert_refused("a function for a model", lambda: shap.LinearExplainer(np.sum, background))
    assert_refused("three axes", lambda: make().shap_values(X[None]))
    assert_refused("sparse rows with correlations", lambda: conditional.shap_values(rows))
    assert_refused("a sparse background with them", lambda: make(shap.maskers.Impute(rows)))
    return make(nsamples=1)(X)


def linear_arithmetic(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Takes sums, means and cohorts of the Explanation."""
    whole = shap.LinearExplainer(model, background)(X)
    for name in ("mean", "max", "min", "sum"):
        for axis in (0, 1):
            found, wanted = getattr(whole.abs, name)(axis), getattr(abs(whole.values), name)(axis)
            assert np.allclose(found.values, wanted), f"abs.{name}({axis}) is wrong"
    importance = whole.abs.mean(0)
    assert importance.feature_names == whole.feature_names, "a mean has the wrong names"
    assert np.array_equal(importance.argsort.values, importance.values.argsort()), "another order"
    assert importance[0].feature_names == whole.feature_names[0], "a mean loses its labels when cut"
    assert importance.main_effects.ndim < whole.main_effects.ndim, "a mean keeps the axis of rows"
    assert np.shape(importance.base_values) == (), "a mean over rows has a base for each row"
    assert np.allclose(whole.mean(0).data, whole.data.mean(0)), "a mean has the wrong data"
    assert np.allclose((whole + whole * 2).data, 3 * whole.data), "a sum has the wrong data"
    assert np.array_equal(whole[whole.data[:, 0] >= X[0, 0]].data, X[X[:, 0] >= X[0, 0]])
    assert (whole.shape, len(whole)) == (X.shape, len(X)), "another shape"
    first = whole.cohorts(["first"] + ["rest"] * (len(X) - 1)).cohorts["first"]
    assert np.array_equal(first.values, whole.values[:1]), "a cohort has the wrong rows"
    return ((whole + whole) * 4 - whole * 6) / 2


def linear_conditional_call(
    shap: Any, model: Any, X: Any, mean: Any, covariance: Any, seed: int, budget: int
) -> Any:
    """Calls `explainer(X)`, with a mean and a covariance as a tuple."""
    options = {"feature_perturbation": "correlation_dependent", "nsamples": budget}
    return shap.LinearExplainer(model, (mean, covariance), **options)(X)


def linear_conditional_data(
    shap: Any, model: Any, X: Any, mean: Any, covariance: Any, seed: int, budget: int
) -> Any:
    """Lets shap estimate the covariance from rows."""
    # These rows have exactly this mean and this sample covariance.
    steps = np.linalg.cholesky(covariance).T * np.sqrt(len(mean) - 0.5)
    options = {"feature_perturbation": "correlation_dependent", "nsamples": budget}
    explainer = shap.LinearExplainer(model, as_table(mean + np.vstack([steps, -steps])), **options)
    return explainer.shap_values(X), explainer.expected_value


# shap.Explainer, which chooses the method


def front(shap: Any, model: Any, X: Any, background: Any, link: Any) -> Any:
    """Calls `shap.Explainer` on a function, and lets it choose its method."""
    options = {"link": shap.links.logit} if link else {}
    return for_plots(shap.Explainer(model, background, **options)(X))


def front_model(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Lets `shap.Explainer` choose its method for this model and a background."""
    return for_plots(shap.Explainer(model, background, seed=0)(X))


def front_paths(shap: Any, model: Any, X: Any) -> Any:
    """Passes a tree model without a background."""
    return for_plots(shap.Explainer(model)(X))


def front_named(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes `feature_names`."""
    names = [f"feature {-j}" for j in range(X.shape[1])]
    explanation = shap.Explainer(model, background, feature_names=names)(X)
    assert list(explanation.feature_names) == names, "the features have the wrong names"
    return explanation


def front_masker(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Uses a function as the masker."""
    return shap.Explainer(model, lambda mask, row: np.where(mask, row, background))(X)


def front_refusals(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes input that shap documents as an error, which must raise one."""

    def make(**options: Any) -> Any:
        return shap.Explainer(model, background, **options)

    rows, masker = background[:1] + 1, clustered(shap, as_table(background), None)
    assert_refused("a name for a link", lambda: make(link="logit"))
    assert_refused("an unknown method", lambda: make(algorithm="other"))
    assert_refused("a number for a model", lambda: shap.Explainer(1, background))
    assert_refused("no masker", lambda: shap.Explainer(model, algorithm="permutation"))
    assert_refused("half a round", lambda: make(algorithm="permutation")(rows, max_evals=1))
    assert_refused("no groups", lambda: shap.CoalitionExplainer(model, masker))
    data = {"mean": background[0]} if is_at_least(shap, "0.54") else background
    return shap.Explainer(model, data)(X)


def front_output_names(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes `output_names`."""
    names = [f"class {k}" for k in range(model(background).shape[1])]
    explanation = shap.Explainer(model, background, output_names=names)(X)
    assert list(explanation.output_names) == names, "the outputs have the wrong names"
    return explanation


def front_permutation(
    shap: Any, model: Any, X: Any, background: Any, seed: int, budget: int, link: Any
) -> Any:
    """Passes `algorithm="permutation"`."""
    options = {"link": shap.links.logit} if link else {}
    explainer = shap.Explainer(model, background, algorithm="permutation", seed=seed, **options)
    return explainer(X, max_evals=max(1, budget // 2) * (2 * X.shape[1] + 1))


def front_partition(
    shap: Any, model: Any, X: Any, background: Any, hierarchy: Any, link: Any
) -> Any:
    """Passes `algorithm="partition"`."""
    options = {"link": shap.links.logit, "linearize_link": False} if link else {}
    masker = clustered(shap, background, hierarchy)
    return shap.Explainer(model, masker, algorithm="partition", **options)(X)


def front_clustered(shap: Any, model: Any, X: Any, background: Any, hierarchy: Any) -> Any:
    """Uses a `Partition` masker."""
    return shap.Explainer(model, clustered(shap, background, hierarchy))(X)


def front_additive(shap: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes `algorithm="additive"`."""
    return shap.Explainer(model, background, algorithm="additive")(X)


# The declarations

_RUNS = ("runs", "shape", "base", "efficiency")
_RIGHT = ("runs", "shape", "values", "base", "inputs-unchanged")
_WHOLE = (*_RIGHT, "explanation-*")
_MATRIX = ("matrix-shape", "off-diagonals", "main-effects")
_LABELS = ("ordinary", "small-shapes", "dataframes", "callable-outputs")
_FITTED = ("fitted-default", "fitted-multiclass", "fitted-dataframes")
_SAME_CELLS = ("row-in-background", "constant-columns")
_PAIRS = ("and", "or", "additive", "linear-product")
# shap damages memory on CatBoost models with several outputs, and these calls share its reader.
_TREES = ("sklearn", "xgboost", "lightgbm")
_BINARY = ("xgboost.XGBClassifier", "sklearn.HistGradientBoostingClassifier")
_BOOSTED = ("sklearn.GradientBoostingRegressor", "xgboost.XGBRegressor", "lightgbm.LGBMRegressor")

Declaration = tuple[Callable[..., Any], dict[str, Any]]


def _on(function: Callable[..., Any], *select: str, **options: Any) -> Declaration:
    """Declare a function for these scenarios and checks. By default shap keeps 100 rows."""
    return function, {"select": select, "max_background": 100, **options}


_PATHS = {"game": "path_dependent", "precision": "float32"}
_OWEN = {"index": "owen", "pairs": "sii", "max_features": 8, "min_features": 2}
_EXACTLY = {"sampling": False}
_LINEARIZED = {"approximation": "linearized_link"}

# The built-ins for modes that answer another question than an explainer's first call.
MODES: dict[str, Declaration] = {
    "tree_approximate": _on(
        tree_approximate,
        *("ordinary", "fitted-default", "fitted-multiclass", *_RIGHT),
        models=("sklearn", "xgboost"),
        approximation="saabas",
        **_PATHS,
    ),
    "tree_path_data": _on(
        tree_path_data, "and", "or", "many-way", *_RIGHT, models=_TREES, precision="float32"
    ),
    "exact_default": _on(
        exact_default,
        *(*_LABELS, *_SAME_CELLS, "link", "many-background-rows", *_WHOLE),
        max_features=15,
        **_LINEARIZED,
    ),
    "kernel_default": _on(
        kernel_default,
        *("ordinary", "many-way", "mixture", "many-features", *_SAME_CELLS, *_RIGHT),
        max_features=10,
    ),
    "partition_default": _on(
        partition_default, *_LABELS, "hierarchy", "link", *_WHOLE, **_OWEN, **_LINEARIZED
    ),
    "coalition": _on(
        coalition,
        *("ordinary", "many-way", "callable-outputs", "hierarchy", *_SAME_CELLS, *_WHOLE),
        max_features=8,
        min_features=2,
    ),
    "explainer": _on(front, *_LABELS, "link", *_WHOLE, max_features=10, **_LINEARIZED),
}

# For each built-in, the other ways to ask its question.
WAYS: dict[str, dict[str, Declaration]] = {
    "tree": {
        "call": _on(tree_call, "ordinary", *_FITTED, *_WHOLE, *_MATRIX, models=_TREES),
        "row": _on(
            tree_row,
            *("sklearn_forest", "fitted-default", *_RIGHT, *_MATRIX),
            models="sklearn",
        ),
        "tree_limit": _on(tree_limit, "fitted-default", *_RIGHT, models=_BOOSTED),
        "dictionary": _on(
            tree_dictionary, "ordinary", *_RIGHT, models="sklearn.DecisionTreeRegressor"
        ),
    },
    "tree_interventional": {
        "call": _on(tree_with_data, *_FITTED, *_WHOLE, models=_TREES),
        "predict_proba": _on(tree_predict_proba, "fitted-probability", *_RIGHT, models=_BINARY),
        "refusals": _on(tree_refusals, "ordinary", *_RIGHT, models="xgboost.XGBRegressor"),
        "log_loss": _on(tree_log_loss, "fitted-default", *_RIGHT, models=("xgboost", "lightgbm")),
    },
    "tree_path_data": {"uncovered": _on(tree_uncovered, "ordinary", "fitted-default", *_RUNS)},
    "exact": {
        "clustered": _on(exact_clustered, "hierarchy", *_RIGHT, **_OWEN),
        "masker": _on(exact_masker, "ordinary", *_WHOLE),
        "main_effects": _on(exact_main_effects, "callable-outputs", "runs", "explanation-effects"),
        "saved": _on(exact_saved, "ordinary", "dataframes", "link", *_WHOLE),
        "refusals": _on(exact_refusals, "ordinary", *_RIGHT, min_features=2),
        "correlated": _on(exact_correlated, "ordinary", *_RUNS, **_OWEN),
        "sampled": _on(exact_sampled, "additive", *_RIGHT, max_background=1),
    },
    "kernel": {
        "row": _on(kernel_row, "ordinary", "dataframes", *_RIGHT),
        "refusals": _on(kernel_refusals, "ordinary", *_RIGHT, min_features=2),
        "named": _on(kernel_named, "ordinary", *_RIGHT),
        "sparse": _on(kernel_sparse, "ordinary", "zeros-*", *_RIGHT),
        "kmeans": _on(kernel_kmeans, "repeated-background", *_RIGHT),
        "keep_index": _on(kernel_keep_index, "ordinary", *_RIGHT, models=CALLABLE),
        "groups": _on(kernel_groups, "groups", *_RIGHT, models=CALLABLE),
        "saved": _on(kernel_saved, "ordinary", "link", *_RIGHT, models=CALLABLE),
    },
    "kernel_default": {
        "call": _on(kernel_call, *_LABELS, *_WHOLE),
        "wide": _on(kernel_wide, "many-features", *_RUNS, min_features=11, max_features=13),
        "unused": _on(
            kernel_wide, "many-unused-features", *_RIGHT, min_features=11, max_features=11
        ),
        "l1_reg": _on(kernel_l1_reg, "many-way", "polynomial", *_RIGHT),
    },
    "sampling": {
        "call": _on(sampling_call, *_LABELS, "runs", "shape", "explanation-*"),
        "sum": _on(sampling_default, "ordinary", *_RUNS, precision="float32", **_EXACTLY),
        "keep_index": _on(sampling_keep_index, "additive", *_RIGHT, models=CALLABLE),
        "default": _on(
            sampling_default, "additive", *_RIGHT, models=CALLABLE, max_background=1, **_EXACTLY
        ),
    },
    "permutation": {
        "pairs": _on(permutation_pairs, *_PAIRS, *_RIGHT, **_EXACTLY),
        "default": _on(permutation_default, *_PAIRS, *_RIGHT, **_EXACTLY),
        "error_bounds": _on(permutation_error_bounds, *_PAIRS, *_RIGHT, **_EXACTLY),
        "masker": _on(permutation_masker, "linear-product", *_RIGHT, **_EXACTLY),
        "sum": _on(permutation_default, *_LABELS, *_RUNS, "explanation-*", **_EXACTLY),
        "clustered": _on(permutation_clustered, "hierarchy", *_RIGHT, models=CALLABLE, **_OWEN),
        "saved": _on(permutation_saved, "linear-product", *_RIGHT, **_EXACTLY),
    },
    "partition": {
        "outputs": _on(partition_outputs, "hierarchy", *_RIGHT, models=MULTI_OUTPUT, **_OWEN),
        "ranked": _on(partition_ranked, "ordinary", *_RUNS, models=MULTI_OUTPUT, min_features=2),
        "context": _on(partition_context, "and", "or", "additive", *_RIGHT, index="shapley"),
        "cut_short": _on(
            partition_cut_short,
            *("ordinary", *_RIGHT),
            models=CALLABLE,
            min_features=4,
            max_features=4,
            unsupported=("sparse", "interacting"),
        ),
        "budget": _on(partition_budget, "ordinary", *_RUNS, min_features=6),
    },
    "linear": {
        "call": _on(linear_call, *_LABELS, "linear-classes", "many-background-rows", *_WHOLE),
        "refusals": _on(linear_refusals, "ordinary", *_RIGHT, models=LINEAR),
        "moments": _on(linear_moments, "ordinary", *_RIGHT, models=LINEAR),
        "clustered": _on(linear_clustered, "ordinary", *_RIGHT),
        "arithmetic": _on(linear_arithmetic, "ordinary", *_RIGHT, models=LINEAR),
    },
    "linear_conditional": {
        "call": _on(linear_conditional_call, "correlations", *_RIGHT),
        "data": _on(linear_conditional_data, "correlations", *_RIGHT),
    },
    "explainer": {
        "model": _on(
            front_model,
            *("ordinary", *_WHOLE),
            models=(*LINEARS, "sklearn.RandomForestRegressor", "xgboost.XGBRegressor"),
            precision="float32",
        ),
        "paths": _on(
            front_paths,
            *("fitted-default", *_RIGHT),
            models=("sklearn.RandomForestClassifier", "xgboost.XGBRegressor", "lightgbm.Booster"),
            approximation=None,
            **_PATHS,
        ),
        "named": _on(
            front_named,
            *("ordinary", *_WHOLE),
            models=(CALLABLE, LINEAR, "sklearn.RandomForestRegressor"),
            precision="float32",
        ),
        "masker": _on(front_masker, "linear-product", *_RIGHT),
        "refusals": _on(front_refusals, "ordinary", *_RIGHT, max_background=1, min_features=2),
        "output_names": _on(front_output_names, "ordinary", *_RIGHT, models=MULTI_OUTPUT),
        "wide": _on(
            front_model, "ordinary", *_RUNS, models=CALLABLE, min_features=11, max_features=None
        ),
        "permutation": _on(
            front_permutation,
            *("link", "ordinary", *_RUNS, "repeatable"),
            models=CALLABLE,
            sampling=True,
        ),
        "partition": _on(
            front_partition, "hierarchy", "link", *_RIGHT, approximation=None, **_OWEN
        ),
        "clustered": _on(front_clustered, "hierarchy", *_RIGHT, models=CALLABLE, **_OWEN),
        "additive": _on(
            front_additive,
            *("additive", *_RIGHT),
            models=CALLABLE,
            unsupported=("sparse", "interacting"),
        ),
    },
}
