"""What a model takes: its columns, and which of them hold labels, which a CSV file does not say."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UnreadableModel
from shapcheck.models import lineage, methods
from shapcheck.models.source import Source
from shapcheck.models.wrappers import kinds_of, parts_of, steps_of
from shapcheck.tables.schema import Schema
from shapcheck.trees import formats
from shapcheck.trees.formats.classes import is_tree_model
from shapcheck.trees.model import TreeModel

# The attributes in which an estimator keeps others that get its own columns.
_INNER = ("calibrated_classifiers_", "estimators_", "regressor_", "estimator_", "estimator")


@dataclass(frozen=True, eq=False)
class Intake:
    """Columns are counted in the model's order.

    Attributes:
        trees: The model as it was read, if it is a bare tree model.
        labels: For any other model, the labels that it knows of each column that has some.
        categorical: The columns of `labels` that must have pandas' category dtype.
    """

    schema: Schema
    trees: TreeModel | None
    labels: Mapping[int, Sequence[Any]]
    categorical: frozenset[int] = frozenset()


def intake_of(model: Any) -> Intake:
    """The schema has the width 0 if the model does not say how many columns it takes."""
    steps, last = parts_of(model, "raw")
    if not steps and is_tree_model(last):
        with suppress(UnreadableModel):
            read = formats.read(last)
            return Intake(read.schema, read, {})
    source = Source(model if steps else last, np.zeros((1, 1)), None, "raw")
    methods.check_fitted(source)
    schema = methods.schema_of(source)
    if schema.names is None and schema.width == 1 and not hasattr(model, "n_features_in_"):
        schema = Schema(0, None, schema.model_class)
    search = _LabelSearch()
    search.through([*steps, last], np.arange(schema.width))
    return Intake(schema, None, search.labels, frozenset(search.categorical))


class _LabelSearch:
    """Follows the columns through a model's steps, up to the first that encodes each."""

    def __init__(self) -> None:
        self.labels: dict[int, Sequence[Any]] = {}
        self.categorical: set[int] = set()

    def through(self, steps: Sequence[Any], sources: Ints) -> None:
        for step in steps:
            self._at(step, sources)
            if (following := lineage.traced([step], sources)) is None:
                return
            sources = following

    def _at(self, step: Any, sources: Ints) -> None:
        kinds = kinds_of(step)
        if "ColumnTransformer" in kinds:
            for name, branch, _ in step.transformers_:
                if not isinstance(branch, str) and (
                    taken := step._transformer_to_input_indices[name]
                ):
                    self.through(steps_of(branch), sources[taken])
        elif "FeatureUnion" in kinds:
            for _, branch in step.transformer_list:
                self.through(steps_of(branch), sources)
        elif hasattr(step, "categories_"):
            self._note(sources, dict(enumerate(step.categories_)))
        elif hasattr(step, "get_cat_feature_indices"):
            self._note(sources, dict.fromkeys(step.get_cat_feature_indices(), ()))
        elif is_tree_model(step):
            self._at_trees(step, sources)
        else:
            self._at_inner(step, sources)

    def _at_trees(self, model: Any, sources: Ints) -> None:
        """Where these models store text, they were fitted on a category dtype."""
        with suppress(UnreadableModel):
            found = formats.read(model).categories
            texts = {j: own for j, own in found.items() if any(isinstance(c, str) for c in own)}
            self.categorical |= self._note(sources, texts)

    def _at_inner(self, model: Any, sources: Ints) -> None:
        inner = next((vars(model)[n] for n in _INNER if n in getattr(model, "__dict__", ())), None)
        for each in inner if isinstance(inner, list) else [] if inner is None else [inner]:
            # The members of a bagged model each get other columns.
            if not hasattr(model, "estimators_features_"):
                self.through(steps_of(each), sources)

    def _note(self, sources: Ints, labels: Mapping[int, Any]) -> set[int]:
        """Keep the labels of columns that no earlier step encoded, and give those columns."""
        new = {int(sources[at]): own for at, own in labels.items() if at < len(sources)}
        new = {j: own for j, own in new.items() if j >= 0 and j not in self.labels}
        self.labels |= {j: np.asarray(own, dtype=object).tolist() for j, own in new.items()}
        return set(new)
