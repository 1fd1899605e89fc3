"""These are shapiq's explainers and approximators.

A call of shapiq explains one row and one class, so models with several targets are refused. shapiq
returns the whole term of a pair, and shap's interaction matrix has half of it on either side of the
diagonal, so the adapters halve the pairs. shapiq keeps 100 background rows by default, and the
adapters pass a `sample_size` that keeps them all. An approximator gets M coalitions for each unit
of budget. `PermutationSamplingSTII` gets at least one permutation for 16 units.

`shapiq.tree` leaves CatBoost out. For shapiq, the root of a symmetric tree is its first split, and
for CatBoost and shapcheck it is the last. Neither is wrong. The interventional game does not depend
on the root, so `shapiq.tree_interventional` is checked on CatBoost's symmetric trees.

Implementation:

This module also reads the explainer objects of shapiq that users build.
"""

import copy
import inspect
import json
import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from shapcheck.adapters.interface import (
    BuiltExplainer,
    BuiltIn,
    Lines,
    Usage,
    built_in,
    translate_refusals,
    way_of,
    written_out,
)
from shapcheck.contract.attribution import from_class_first, from_whole_pairs
from shapcheck.contract.errors import Unsupported, UsageError
from shapcheck.contract.explainer import IndexName
from shapcheck.contract.kinds import TREE_LIBRARIES
from shapcheck.tables.containers import is_sparse

_SINGLE_TERMS = "np.array([[each[(j,)] for j in range(X.shape[1])] for each in explanations])"
_HALVED_PAIRS = """\
interaction_values = np.zeros((len(X), X.shape[1], X.shape[1]))
for row, i, j in np.ndindex(interaction_values.shape):
    term = explanations[row][tuple(sorted({i, j}))]
    interaction_values[row, i, j] = term if i == j else term / 2"""


_declare = partial(built_in, unsupported=("sparse", "dataframe"), requires="shapiq")


# TreeExplainer and TabularExplainer


def _tree(model: Any, X: Any, background: Any, interactions: bool, is_batch: bool = False) -> Any:
    """Calls `TreeExplainer`, with `mode="interventional"` if the game has a background."""
    import shapiq

    options = _index(X, interactions)
    if background is not None:
        # Versions without this mode would ignore the two arguments.
        if "reference_dataset" not in inspect.signature(shapiq.TreeExplainer).parameters:
            raise Unsupported("This version of shapiq has no interventional tree explainer.")
        options |= {"mode": "interventional", "reference_dataset": np.asarray(background)}
    per_class = []
    for index in _class_indices(model):
        with translate_refusals():
            tree = shapiq.TreeExplainer(model, class_index=index, **options)
            rows = np.asarray(X)
            explained = tree.explain_X(rows) if is_batch else map(tree.explain, rows)
            per_class.append(_arrays(list(explained), X, interactions))
    if len(per_class) == 1:
        return per_class[0]
    return tuple(map(from_class_first, zip(*per_class, strict=True)))


def _tabular(
    model: Any, X: Any, background: Any, interactions: bool, is_batch: bool = False
) -> Any:
    """Calls `TabularExplainer` on every coalition."""
    import shapiq

    options = _index(X, interactions) | {"sample_size": len(background), "random_state": 0}
    tabular = shapiq.TabularExplainer(model, background, **options)
    if is_batch:
        return _arrays(tabular.explain_X(X, budget=2 ** X.shape[1]), X, interactions)
    return _arrays([tabular.explain(row, budget=2 ** len(row)) for row in X], X, interactions)


def _index(X: Any, interactions: bool) -> dict[str, Any]:
    """Choose the index to ask for. The single terms of SII are the Shapley values."""
    pairs = interactions and X.shape[1] > 1
    return {"index": "SII", "max_order": 2} if pairs else {"index": "SV", "max_order": 1}


def _arrays(explained: list[Any], X: Any, interactions: bool) -> tuple[Any, ...]:
    """Return the values, the base and any interactions, from shapiq's result for each row."""
    rows, width = X.shape
    values = np.array([[each[(j,)] for j in range(width)] for each in explained])
    base = np.array([each.baseline_value for each in explained])
    if not interactions:
        return values, base
    pairs = np.zeros((rows, width, width))
    for i, j in combinations(range(width), 2):
        pairs[:, i, j] = pairs[:, j, i] = [each[(i, j)] for each in explained]
    return values, base, from_whole_pairs(pairs, values)


def _class_indices(model: Any) -> list[int | None]:
    """List the `class_index` of each output. A binary booster has one output, and a forest two."""
    model = model.get_booster() if hasattr(model, "get_booster") else model
    model = getattr(model, "booster_", model)
    classes, targets = getattr(model, "n_trees_per_iteration_", 1), 1
    if hasattr(model, "n_outputs_"):  # A scikit-learn tree or forest.
        classes, targets = len(getattr(model, "classes_", ())), model.n_outputs_
    elif hasattr(model, "save_config"):  # XGBoost.
        sizes = json.loads(model.save_config())["learner"]["learner_model_param"]
        classes, targets = int(sizes["num_class"]), int(sizes["num_target"])
    elif hasattr(model, "num_model_per_iteration"):  # LightGBM.
        classes = model.num_model_per_iteration()
    elif hasattr(model, "get_leaf_values"):  # CatBoost.
        outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
        is_multiclass = "MultiClass" in model.get_all_params().get("loss_function", "")
        classes, targets = (outputs, 1) if is_multiclass else (1, outputs)
    if targets > 1:
        raise Unsupported("shapiq can choose a class, but not one of several targets.")
    return list(range(classes)) if classes > 1 else [None]


def _explainer_snippet(usage: Usage, *, is_tree: bool, is_batch: bool = False) -> Lines:
    yield "import shapiq"
    index = 'index="SV", max_order=1'
    if usage.interactions:
        yield 'index, order = ("SII", 2) if X.shape[1] > 1 else ("SV", 1)'
        index = "index=index, max_order=order"
    if not is_tree:
        make = f"TabularExplainer(model, background, {index}, sample_size=len(background), "
        make += "random_state=0)"
    elif "background" in usage.given:
        make = f'TreeExplainer(model, {index}, mode="interventional", reference_dataset=background)'
    else:
        make = f"TreeExplainer(model, {index})"
    budget = "" if is_tree else ", budget=2 ** X.shape[1]"
    by_row = f"[explainer.explain(row{budget}) for row in X]"
    lines = [
        f"explainer = shapiq.{make[:-1]}{', class_index=k' if usage.outputs else ''})",
        "explanations = " + (f"list(explainer.explain_X(X{budget}))" if is_batch else by_row),
        f"values = {_SINGLE_TERMS}",
        "base_value = np.array([each.baseline_value for each in explanations])",
    ]
    names = "values, base_value"
    if usage.interactions:
        names += ", interaction_values"
        lines += _HALVED_PAIRS.splitlines()
        lines += ["for j in range(X.shape[1]):  # Each row of the matrix sums to a Shapley value."]
        lines += [
            "    interaction_values[:, j, j] += values[:, j] - interaction_values[:, j].sum(1)"
        ]
    if not usage.outputs:
        yield from lines
        return
    yield "per_class = []"
    yield f"for k in range({usage.outputs}):"
    yield from (f"    {line}" for line in [*lines, f"per_class.append(({names}))"])
    yield f"{names} = (np.stack(each, axis=-1) for each in zip(*per_class))"


# Approximators, each on the interventional game of one row


def _approximate(
    kind: str, options: dict[str, Any], model: Any, X: Any, background: Any, seed: int, budget: int
) -> Any:
    import shapiq

    width, base = X.shape[1], np.mean(model(background))
    evaluations = budget * width
    if kind == "PermutationSamplingSTII":
        # It returns zeros unless the budget covers the single features and a whole permutation.
        permutation = 2 * width * (width - 1)
        evaluations = max(evaluations, width + 1 + permutation * max(1, budget // 16))

    def game(row: Any, coalitions: Any) -> Any:
        """Return v(S) − v(∅) for each coalition, as a `shapiq.Game` does by default."""
        known = np.atleast_2d(coalitions)[:, None]
        outputs = model(np.where(known, row, background).reshape(-1, width))
        return outputs.reshape(len(known), len(background)).mean(axis=1) - base

    make = partial(getattr(shapiq.approximator, kind), n=width, random_state=seed, **options)
    found = [make().approximate(evaluations, partial(game, row)) for row in X]
    values = np.array([[each[(j,)] for j in range(width)] for each in found])
    if "max_order" not in options:
        return values, base
    halves = np.zeros((len(X), width, width))
    for i, j in zip(*np.triu_indices(width), strict=True):
        whole = np.array([each[tuple(sorted({int(i), int(j)}))] for each in found])
        halves[:, i, j] = halves[:, j, i] = whole if i == j else whole / 2
    return values, base, halves


def _approximator_snippet(kind: str, options: dict[str, Any], usage: Usage) -> Lines:
    yield "import shapiq"
    yield "n, base_value = X.shape[1], np.mean(model(background))"
    evaluations = "budget * n"
    if kind == "PermutationSamplingSTII":
        evaluations = "max(budget * n, n + 1 + 2 * n * (n - 1) * max(1, budget // 16))"
    written = "".join(f", {name}={json.dumps(value)}" for name, value in options.items())
    yield f"""\
explanations = []
for row in X:

    def game(coalitions):
        mixed = np.where(np.atleast_2d(coalitions)[:, None], row, background)
        return model(mixed.reshape(-1, n)).reshape(mixed.shape[:2]).mean(axis=1) - base_value

    approximator = shapiq.approximator.{kind}(n=n, random_state=seed{written})
    explanations.append(approximator.approximate({evaluations}, game))
values = {_SINGLE_TERMS}"""
    if "max_order" in options:
        yield _HALVED_PAIRS


def _approximator(
    name: str, index: IndexName, kind: str, /, max_features: int | None = None, **options: Any
) -> BuiltIn:
    """Declare the class `shapiq.approximator.<kind>`, which is constructed with `options`."""
    adapter = partial(_approximate, kind, options)
    adapter.__doc__ = f"Calls the approximator `{kind}`."
    return _declare(
        f"shapiq.{name}",
        adapter,
        partial(_approximator_snippet, kind, options),
        game="interventional",
        sampling=True,
        index=index,
        order=options.get("max_order", 1),
        min_features=2,
        max_features=max_features,
    )


def _with_batches(whole: BuiltIn) -> tuple[BuiltIn, BuiltIn]:
    """Add the way `explain_X`, which takes all rows at once and changes its method for many."""
    scenarios = "ordinary", "fitted-multiclass", "many-rows", "many-pairs-of-rows"
    checks = "runs", "shape", "values", "base", "off-diagonals"
    pair: Any = whole.explainer.function, whole.snippet
    adapter, snippet = (partial(each, is_batch=True) for each in pair)
    adapter.__doc__ = "Calls `explain_X` on all rows at once."
    return whole, way_of(whole, "explain_X", adapter, snippet, select=scenarios + checks)


def _large_batch(shapiq: Any, model: Any, X: Any, background: Any) -> Any:
    """Passes 100,000 pairs of float32 rows, which shapiq hands to woodelf."""
    if "reference_dataset" not in inspect.signature(shapiq.TreeExplainer).parameters:
        raise Unsupported("This version of shapiq has no interventional tree explainer.")
    # From 100,000 pairs of a row and a background row on, shapiq hands the work to woodelf.
    data = np.tile(background, (-(-1000 // len(background)), 1)).astype(np.float32)
    options = {"mode": "interventional", "reference_dataset": data}
    explainer = shapiq.TreeExplainer(model, index="SV", max_order=1, **options)
    found = list(explainer.explain_X(np.resize(X, (100, X.shape[1])).astype(np.float32)))[: len(X)]
    values = np.array([[each[(j,)] for j in range(X.shape[1])] for each in found])
    return values, np.array([each.baseline_value for each in found])


_EXPLAINERS = (
    _declare(
        "shapiq.tree",
        _tree,
        partial(_explainer_snippet, is_tree=True),
        game="path_dependent",
        models=("sklearn", "xgboost", "lightgbm"),
    ),
    _declare(
        "shapiq.tree_interventional",
        _tree,
        partial(_explainer_snippet, is_tree=True),
        game="interventional",
        models=TREE_LIBRARIES,
    ),
    _declare(
        "shapiq.tabular",
        _tabular,
        partial(_explainer_snippet, is_tree=False),
        game="interventional",
        max_features=11,
    ),
)
BUILT_INS = (
    *(each for whole in _EXPLAINERS for each in _with_batches(whole)),
    way_of(
        _EXPLAINERS[1],
        "large_batch",
        *written_out(_large_batch, "shapiq"),
        models=("lightgbm.LGBMRegressor", "sklearn.HistGradientBoostingRegressor"),
        unsupported=("sparse", "dataframe", "float64"),
        select=("fitted-default", "fitted-decimals", "fitted-ties", "runs", "values", "base"),
    ),
    _approximator("kernel_shap", "shapley", "KernelSHAP"),
    _approximator("permutation_sv", "shapley", "PermutationSamplingSV"),
    _approximator("svarm", "shapley", "SVARM"),
    _approximator("svarm_banzhaf", "banzhaf", "SVARM", index="BV"),
    _approximator("kernel_shap_iq", "k-sii", "KernelSHAPIQ", index="k-SII", max_order=2),
    _approximator("shap_iq", "sii", "SHAPIQ", index="SII", max_order=2),
    # It visits every coalition for every pair. On 17 features, the test for bias takes too long.
    _approximator("svarm_iq", "k-sii", "SVARMIQ", index="k-SII", max_order=2, max_features=12),
    _approximator("permutation_stii", "stii", "PermutationSamplingSTII", max_order=2),
    _approximator("regression_fsii", "fsii", "RegressionFSII", max_order=2),
)


# Explainer objects that the user built

# An object has no budget of its own. It gets all coalitions, or this many if there are more.
_COALITIONS = 2048
# Shapley values can be read from the terms of these indices.
INDICES = ("SV", "SII", "k-SII")
# These approximators are exact once they have every coalition. Any other is judged as a sampler.
_ENUMERATING = {"KernelSHAP", "KernelSHAPIQ", "MonteCarlo"}


def read(given: Any) -> BuiltExplainer | None:
    """Read the object, or return None if it is no TreeExplainer or TabularExplainer of shapiq."""
    kind = next(iter(_classes(given) & {"TreeExplainer", "TabularExplainer"}), None)
    if kind is None:
        return None
    name = f"shapiq.{kind}"
    if given.index not in INDICES:
        raise UsageError(
            f"This {name} computes the index {given.index}, which does not hold Shapley values. "
            f"Build it with one of {', '.join(INDICES)}."
        )
    if kind == "TreeExplainer":
        return _read_tree(name, copy.copy(given))
    return _read_tabular(name, given)


def _read_tree(name: str, tree: Any) -> BuiltExplainer:
    def batch(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        with translate_refusals():
            return arrays_of(tree.explain_X(_array(X)), tree.index, interactions)

    def by_row(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        with translate_refusals():
            return arrays_of(list(map(tree.explain, _array(X))), tree.index, interactions)

    if tree._min_order > 1:
        raise UsageError(f"This {name} gives no value for a single feature. Leave out min_order.")
    # Before version 1.5, shapiq has only the path-dependent game.
    has_background = getattr(tree, "mode", None) == "interventional"
    # A bare booster has no classes. From version 1.8 on, shapiq marks the trees that it negated.
    is_binary = len(getattr(tree.model, "classes_", ())) == 2 or any(
        getattr(each, "negated_class_one", False) for each in tree._trees
    )
    return BuiltExplainer(
        name=name,
        calls={"explain_X(X)": batch, "explain(x)": by_row},
        background=tree._reference_dataset if has_background else None,
        output=1 if tree._class_label is None else tree._class_label,
        is_first_class=is_binary and tree._class_label == 0,
    )


def _read_tabular(name: str, given: Any) -> BuiltExplainer:
    # A call reseeds the imputer and the approximator, so copy everything but the model.
    tabular = copy.deepcopy(given, {id(given.model): given.model})
    imputer = tabular.imputer
    if type(imputer).__name__ == "BaselineImputer":
        background = np.reshape(imputer.baseline_values, (1, -1))
    elif type(imputer).__name__ == "MarginalImputer" and imputer.joint_marginal_distribution:
        background = imputer.data
    else:
        raise UsageError(
            f"This {name} fills in features with a {type(imputer).__name__} that does not keep "
            "background rows whole, so its values are not interventional. Build it with "
            'imputer="marginal".'
        )
    # A sampler of permutations is never exact, and gains from any larger budget.
    can_enumerate = bool(_classes(tabular.approximator) & _ENUMERATING)
    every = 2 ** background.shape[1] if can_enumerate else math.inf
    usual = int(min(every, _COALITIONS))
    remark = (
        f"This explainer has no budget of its own, so it was called with budget={usual}. To judge "
        "a run at your own budget, pass its results as values."
    )
    if is_drawn := len(background) > (imputer.sample_size or len(background)):
        remark += (
            f" It draws {imputer.sample_size:,} of its {len(background):,} background rows, which "
            f"is part of its noise. Pass sample_size={len(background)} to use them all."
        )

    def by_row(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        options = {"budget": min(every, coalitions or usual), "random_state": seed}
        explained = [tabular.explain(row, **options) for row in _array(X)]
        return arrays_of(explained, tabular.index, interactions)

    def batch(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        options = {"budget": min(every, coalitions or usual), "random_state": seed}
        return arrays_of(tabular.explain_X(_array(X), **options), tabular.index, interactions)

    # `explain_X` calls `explain` for each row, so the slow test for bias need not run on both.
    is_sampler = is_drawn or usual < every
    return BuiltExplainer(
        name=name,
        calls={"explain_X(X)": batch, **({} if is_sampler else {"explain(x)": by_row})},
        background=background,
        function=lambda rows: tabular.predict(np.asarray(rows)),
        coalitions=usual if is_sampler else None,
        remark=remark,
    )


def _classes(given: Any) -> set[str]:
    """Return the names of the shapiq classes of which the object is an instance."""
    return {c.__name__ for c in type(given).__mro__ if c.__module__.startswith("shapiq.")}


def _array(rows: Any) -> Any:
    if is_sparse(rows):
        raise Unsupported("shapiq takes only dense rows.")
    return np.asarray(rows)


def arrays_of(results: Sequence[Any], index: str, interactions: bool) -> tuple[Any, ...]:
    """Return the values, the base and any interactions, from results of any index in `INDICES`.

    Under k-SII, a Shapley value is the sum of equal shares of the terms that hold its player.
    """
    explained = list(results)
    width = max(each.n_players for each in explained)
    values, pairs = np.zeros((len(explained), width)), np.zeros((len(explained), width, width))
    for row, each in enumerate(explained):
        for players, term in each.dict_values.items():
            if len(players) == 1 or (players and index == "k-SII"):
                values[row, list(players)] += term / len(players)
            if len(players) == 2:
                pairs[row, players, players[::-1]] = term
    base = np.array([each.baseline_value for each in explained])
    has_pairs = interactions and explained[0].max_order == 2
    return values, base, from_whole_pairs(pairs, values) if has_pairs else None
