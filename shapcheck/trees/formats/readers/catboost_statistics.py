"""CatBoost with target statistics (CTRs), whose splits can each read several columns.

No hash or counter is read. `calc_leaf_indexes` tells the outcome of every split for a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import UnreadableModel
from shapcheck.contract.extras import require
from shapcheck.contract.quiet import refusals
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.formats.readers.catboost import json_dump, symmetric_tree
from shapcheck.trees.formats.readers.links import damaged


@dataclass(frozen=True)
class Inputs:
    """What one split reads.

    Attributes:
        columns: All the columns that its outcome depends on.
        owners: Those to which CatBoost's own SHAP values give its effect.
        borders: Each numeric column inside a statistic, with a border at which it is cut.
    """

    columns: tuple[int, ...]
    owners: tuple[int, ...]
    borders: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True, eq=False)
class DistinctSplits:
    """The distinct splits of a model of symmetric trees.

    Attributes:
        ensemble: The trees, over one column for each split: 1 where the split holds, else 0.
        of_trees: For each tree, its splits. The kth sets bit k of the leaf index.
        places: For each split, a tree that has it, and its bit there.
    """

    model: Any
    ensemble: Ensemble
    inputs: tuple[Inputs, ...]
    of_trees: tuple[tuple[int, ...], ...]
    places: Ints

    def outcomes(self, rows: Any, splits: Sequence[int] | None = None) -> Floats:
        """1 where a split holds for one of the caller's rows, else 0."""
        trees, bits = (self.places if splits is None else self.places[list(splits)]).T
        catboost = require("catboost", "Reading a CatBoost model")
        first, last = int(trees.min()), int(trees.max())
        with refusals("CatBoost model"):
            pool = catboost.Pool(rows, cat_features=self.model.get_cat_feature_indices())
            leaves = self.model.calc_leaf_indexes(pool, first, last + 1, thread_count=1)
        return np.asarray(
            leaves[:, trees - first] >> bits.astype(leaves.dtype) & 1, dtype=np.float64
        )


def read_splits(model: Any) -> DistinctSplits:
    dump = json_dump(model)
    if "oblivious_trees" not in dump:
        raise UnreadableModel(
            "This model has target statistics (CTRs) in trees that are not symmetric, and "
            "CatBoost does not tell the outcome of each of their splits."
        )
    every = _all_inputs(dump["features_info"])
    number: dict[int, int] = {}
    places, of_trees = [], []
    for at, tree in enumerate(dump["oblivious_trees"]):
        indices = [split["split_index"] for split in tree["splits"] or ()]
        for bit, index in enumerate(indices):
            if not 0 <= index < len(every):
                raise damaged("has a split that the model does not list")
            if index not in number:
                number[index] = len(number)
                places.append((at, bit))
        of_trees.append(tuple(number[index] for index in indices))
    scale, bias = dump["scale_and_bias"]
    trees = tuple(
        symmetric_tree(tree, [(split, 0.5, True, -1) for split in splits], scale)
        for tree, splits in zip(dump["oblivious_trees"], of_trees, strict=True)
    )
    ensemble = Ensemble(trees, len(number), np.zeros(trees[0].value.shape[1]) + (bias or 0))
    inputs = tuple(every[index] for index in number)
    return DistinctSplits(model, ensemble, inputs, tuple(of_trees), np.array(places))


def _all_inputs(features: dict[str, Any]) -> list[Inputs]:
    """By `split_index`: the borders, the one-hot values, and the statistics' borders."""
    floats, labels = (
        {each["feature_index"]: each for each in features.get(kind, ())}
        for kind in ("float_features", "categorical_features")
    )
    found = [
        Inputs((each["flat_feature_index"],), (each["flat_feature_index"],))
        for each in (*floats.values(), *labels.values())
        for _ in each.get("borders") or each.get("values") or ()
    ]
    for statistic in features["ctrs"]:
        columns, owners, borders = set(), set(), []
        for element in statistic["elements"]:
            if element["combination_element"] == "float_feature":
                column = floats[element["float_feature_index"]]["flat_feature_index"]
                borders.append((column, element["border"]))
            else:
                column = labels[element["cat_feature_index"]]["flat_feature_index"]
            columns.add(column)
            if element["combination_element"] == "cat_feature_value":
                owners.add(column)
        inputs = Inputs(tuple(sorted(columns)), tuple(sorted(owners)), tuple(borders))
        found += [inputs] * len(statistic["borders"])
    return found
