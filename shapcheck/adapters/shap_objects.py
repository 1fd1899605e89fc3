"""Reads an explainer object that the user built with shap, or with a fork that has its classes.

An audit must judge the object by the game that it really plays. So each reader takes the
background, output and link from the object's attributes, and lists the calls that users make on it.
A setting that has no exact answer is refused with a `UsageError`. Every call goes to a copy, so the
user's object never changes. `torch_objects` reads the explainers of torch modules.
"""

import copy
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from shapcheck.adapters.interface import (
    BuiltExplainer,
    EarlyStop,
    seeded,
    translate_refusals,
)
from shapcheck.adapters.shap import stacked
from shapcheck.contract.errors import UsageError
from shapcheck.games.hierarchies import coalition_count, merges_of
from shapcheck.models.model import ModelOutput
from shapcheck.tables.containers import is_frame

# shap's default for `max_evals`, and the largest that is advised, which takes minutes for each row.
USUAL_BUDGET, LARGEST_BUDGET = 500, 10**6
# The setting of `has_closed_clusters` and its fix, in the words of a report.
CLOSED_CLUSTERS = "negative distances in the clustering"
OPEN_CLUSTERS = "a clustering without negative distances"

_LINEARISED = (
    "The explainer replaces its link by a linear approximation, so it explains another quantity. "
    "Build it with linearize_link=False."
)
_CALL, _SHAP_VALUES = "explainer(X)", "shap_values(X)"
_KEPT_FEATURES = 10  # KernelExplainer's default.
_FEW_FEATURES = (
    f"By default, KernelExplainer gives a value to only {_KEPT_FEATURES} features of each row. "
    "Call it with l1_reg=False, and audit those values."
)
_OUTPUTS: dict[str, ModelOutput] = {
    "raw": "raw",
    "predict": "response",
    "probability": "probability",
    "predict_proba": "probability",
}


def read(given: Any) -> BuiltExplainer | None:
    """Read the object, or return None if it is not one of shap's explainers for tables."""
    if (kind := class_in(given, ".explainers.", _READERS)) is None:
        return None
    # The reader gets a copy, because a call replaces attributes such as `expected_value`.
    return _READERS[kind.__name__](name_of(kind), copy.copy(given))


# What the explainers of tables, texts and images share


def class_in(given: Any, package: str, names: Collection[str]) -> type | None:
    """Find the object's nearest class of one of these names. A fork has them in its own package."""
    bases = type(given).__mro__
    return next((c for c in bases if c.__name__ in names and package in c.__module__), None)


def name_of(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def link_of(name: str, explainer: Any) -> Literal["logit"] | None:
    if (link := getattr(explainer.link, "__name__", "")) not in ("identity", "logit"):
        raise UsageError(
            f"This {name} has a custom link function. An audit takes only the identity and logit "
            "links."
        )
    return "logit" if link == "logit" else None


def defaults_of(explainer: Any) -> dict[str, Any]:
    """Return the default arguments of the call, which shap lets users set when they build it."""
    return {k: v.default for k, v in inspect.signature(explainer.__call__).parameters.items()}


def budget_of(options: Mapping[str, Any]) -> int:
    """Read `max_evals` from the arguments of a call. It may be infinite."""
    stated = options.get("max_evals")
    return USUAL_BUDGET if stated in (None, "auto") else int(min(stated, sys.maxsize))


def has_closed_clusters(clustering: Any) -> bool:
    """Tell if a cluster has a negative distance, which tells shap not to split it."""
    return bool((np.asarray(clustering)[..., 2:3] < 0).any())


# The explainers of tables


def _tree(name: str, tree: Any) -> BuiltExplainer:
    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        with translate_refusals():
            found = tree(X, check_additivity=False)
            matrix = tree(X, interactions=True).values if interactions else None
        return found.values, found.base_values, matrix

    def shap_values(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        with translate_refusals():
            values, base = tree.shap_values(X, check_additivity=False), tree.expected_value
            matrix = tree.shap_interaction_values(X) if interactions else None
        return stacked(values), base, stacked(matrix)

    if tree.model_output not in _OUTPUTS:
        raise UsageError(
            f"This {name} explains model_output={tree.model_output!r}, which is not an output of "
            f"the model. An audit takes {', '.join(map(repr, _OUTPUTS))}."
        )
    calls = {_CALL: call, _SHAP_VALUES: shap_values}
    found = BuiltExplainer(name=name, calls=calls, model_output=_OUTPUTS[tree.model_output])
    if tree.feature_perturbation == "interventional":
        return _with_masker(found, tree.masker, getattr(tree, "data_feature_names", None))
    unused = "The explainer was given a background, which the path-dependent game does not use."
    return found if tree.data is None else replace(found, remark=unused)


def _linear(name: str, linear: Any) -> BuiltExplainer:
    if linear.feature_perturbation != "interventional":
        raise UsageError(
            f"This {name} plays the conditional game, in which a feature also gets credit for "
            "those that it is correlated with. An audit judges by the interventional game. "
            "Build it with shap.maskers.Independent."
        )
    if (link := getattr(linear.link, "__name__", "of its own")) != "identity":
        raise UsageError(
            f"This {name} was given the link {link}, which shap accepts and ignores. Its values "
            "explain the model's margin, such as the log-odds of a logistic regression. If that "
            "is what you want, build it without link. If not, use shap.KernelExplainer."
        )
    calls = {
        _CALL: lambda X, *_: linear(X),
        _SHAP_VALUES: lambda X, *_: (stacked(linear.shap_values(X)), linear.expected_value),
    }
    found = BuiltExplainer(name=name, calls=calls)
    if getattr(linear.masker, "data", None) is None:
        # It was built on (mean, covariance). A linear model needs only the background's mean.
        return replace(found, background=np.reshape(np.asarray(linear.mean), (1, -1)))
    return _with_masker(found, linear.masker)


def _masked(name: str, explainer: Any) -> BuiltExplainer:
    """Read an explainer that calls a function on rows that its masker fills in."""
    # The masker caches the last rows that it filled in, so the copy needs its own.
    explainer.masker = copy.deepcopy(explainer.masker)
    link = link_of(name, explainer)
    takes_frames = getattr(explainer.masker, "output_dataframe", False)
    found = BuiltExplainer(
        name=name,
        calls={_CALL: lambda X, *_: explainer(X, silent=True)},
        function=lambda rows: explainer.model(rows if takes_frames else _array(rows)),
        link=link,
        remark=_LINEARISED if link and explainer.linearize_link else "",
    )
    found = _with_masker(found, explainer.masker)
    if (clustering := getattr(explainer.masker, "clustering", None)) is None:
        return found
    if callable(clustering):
        raise UsageError(
            f"This {name} clusters the columns of each row anew. Audit the values of one row at a "
            "time, with that row's hierarchy=."
        )
    return replace(found, hierarchy=merges_of(clustering, found.background.shape[1]))


def _partition(name: str, explainer: Any) -> BuiltExplainer:
    """Read a PartitionExplainer, with any settings that stop it short of the Owen values."""

    def call(
        own: Any, X: Any, interactions: bool, seed: int, count: int | None, **more: Any
    ) -> Any:
        # Ties between clusters are broken at random, which decides where an early stop falls.
        with seeded(seed):
            return own(X, silent=True, **more)

    found = replace(_masked(name, explainer), calls={_CALL: partial(call, explainer)})
    needed, defaults = coalition_count(found.hierarchy or ()), defaults_of(explainer)
    own = {"max_evals": budget_of(defaults), "fixed_context": defaults.get("fixed_context")}
    full: dict[str, Any] = {"max_evals": needed} if budget_of(defaults) < needed else {}
    full |= {"fixed_context": None} if own["fixed_context"] in (0, 1) else {}
    stops, unstopped = {f"{k}={own[k]}": f"{k}={full[k]}" for k in full}, copy.copy(explainer)
    if has_closed_clusters(clustering := explainer.masker.clustering):
        stops[CLOSED_CLUSTERS], unstopped._clustering = OPEN_CLUSTERS, np.abs(clustering)
    setting, fix = " and ".join(stops), " and ".join(stops.values())
    stop = EarlyStop(setting, needed, fix, partial(call, unstopped, **full))
    return replace(found, early_stop=stop) if stops else found


def _coalition(name: str, explainer: Any) -> BuiltExplainer:
    """Read a CoalitionExplainer, whose `partition_tree` takes the place of any clustering."""
    found, names = _masked(name, explainer), [*getattr(explainer.masker, "feature_names", ())]
    merges: list[tuple[int, int]] = []

    def branches(tree: Any) -> list[Any]:
        """List the features and the groups in a tree. A group of one stands for its member."""
        if isinstance(tree, dict):
            inner = {key: branches(each) for key, each in tree.items()}
            return [each[0] if len(each) == 1 else each or key for key, each in inner.items()]
        items = tree if isinstance(tree, list) else []
        return [b for each in items for b in (branches(each) if isinstance(each, dict) else [each])]

    def cluster(group: Any) -> int:
        if group in names:
            return names.index(group)
        if not isinstance(group, list) or len(group) != 2:
            raise UsageError(
                f"The partition_tree of this {name} holds {group!r}. An audit takes a tree with "
                "all features in one group, or with two features or groups in each group."
            )
        merges.append((cluster(group[0]), cluster(group[1])))
        return len(names) + len(merges) - 1

    (root,) = branches({"root": explainer.partition_tree})
    if isinstance(root, list) and len(root) == len(names) and all(each in root for each in names):
        return replace(found, hierarchy=None)
    cluster(root)
    return replace(found, hierarchy=merges_of(np.reshape(merges, (-1, 2)), len(names)))


def _permutation(name: str, explainer: Any) -> BuiltExplainer:
    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        # shap runs only whole rounds, of 2M + 1 evaluations, so round the budget up.
        effort = {} if coalitions is None else {"max_evals": coalitions + 2 * X.shape[1] + 1}
        with seeded(seed):
            return explainer(X, silent=True, **effort)

    budget = budget_of(defaults_of(explainer))
    return replace(_masked(name, explainer), calls={_CALL: call}, coalitions=budget)


def _kernel(name: str, kernel: Any) -> BuiltExplainer:
    """Read a KernelExplainer, which is exact if its default budget covers all coalitions."""
    found, width = _with_data(name, kernel), kernel.data.data.shape[1]
    found = replace(found, remark=_FEW_FEATURES) if width > _KEPT_FEATURES else found
    usual = 2 * width + 2**11
    # shap 0.46 has no such argument.
    quiet = {"silent": True} if "silent" in inspect.signature(kernel).parameters else {}
    if 2**width - 2 > usual:
        # The test for bias raises the budget, and only `shap_values` takes one.
        return replace(found, coalitions=usual)
    return replace(found, calls={**found.calls, _CALL: lambda X, *_: kernel(X, **quiet)})


def _sampling(name: str, sampler: Any) -> BuiltExplainer:
    """Read a SamplingExplainer, which ignores weights and draws 1,000 samples for each feature."""
    found = _with_data(name, sampler)
    return replace(found, weights=None, coalitions=1000 * sampler.data.data.shape[1])


def _with_data(name: str, explainer: Any) -> BuiltExplainer:
    """Read an explainer that has no masker, and holds its whole background with weights."""

    def call(X: Any, interactions: bool, seed: int, coalitions: int | None) -> Any:
        with seeded(seed):
            values = explainer.shap_values(X, nsamples=coalitions or "auto", silent=True)
        return stacked(values), explainer.expected_value

    data = explainer.data
    if data.groups is not None and len(data.groups) != data.data.shape[1]:
        raise UsageError(f"This {name} has groups of columns. Audit its values, with groups=.")
    return BuiltExplainer(
        name=name,
        calls={_SHAP_VALUES: call},
        background=data.data,
        columns=_names(data.group_names),
        weights=np.array(data.weights) if np.ptp(data.weights) else None,
        function=lambda rows: explainer.model.f(rows if explainer.keep_index else _array(rows)),
        link=None if str(explainer.link) == "identity" else str(explainer.link),
    )


def _with_masker(found: BuiltExplainer, masker: Any, names: Any = None) -> BuiltExplainer:
    """Add the masker's background to what was read so far."""
    if len(getattr(getattr(masker, "data", None), "shape", ())) != 2:
        raise UsageError(
            f"This {found.name} uses a {type(masker).__name__} as its masker, which holds no "
            "background rows. An audit takes shap.maskers.Independent, or a table."
        )
    return replace(
        found,
        background=masker.data,
        columns=_names(getattr(masker, "feature_names", names)),
        is_cut=masker.data.shape[0] == masker.max_samples == 100,
    )


def _array(rows: Any) -> Any:
    return rows.to_numpy() if is_frame(rows) else rows


def _names(columns: Any) -> tuple[str, ...] | None:
    return None if columns is None else tuple(map(str, columns))


_READERS: dict[str, Callable[[str, Any], BuiltExplainer]] = {
    "TreeExplainer": _tree,
    "LinearExplainer": _linear,
    "ExactExplainer": _masked,
    "AdditiveExplainer": _masked,
    "PartitionExplainer": _partition,
    "CoalitionExplainer": _coalition,
    "PermutationExplainer": _permutation,
    "KernelExplainer": _kernel,
    "SamplingExplainer": _sampling,
}
