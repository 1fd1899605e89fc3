"""A library's model, read into the neutral form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from shapcheck.contract.arrays import Floats
from shapcheck.contract.explainer import Precision
from shapcheck.contract.tolerance import check_reading, relative_bound
from shapcheck.tables.schema import Schema
from shapcheck.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class TreeModel:
    """The neutral ensemble, with the two links back to the object that it was read from.

    Attributes:
        model_class: Its name in `contract.kinds`, such as "xgboost.Booster".
        encode: Turns the caller's rows (array, DataFrame or sparse matrix) into the float64 matrix
            that the ensemble reads: the model's column order, categories as codes, NaN for
            missing. It leaves the rounding to float32 to the ensemble.
        native: The library's own output for the caller's rows, as `(n, K)`.
        output: What is explained, such as "margin" or "predict_proba".
        precision: The precision in which the library adds up its trees.
        categories: For each categorical column, the values that the caller may put in it: labels
            if the model stores them, or else codes. Empty if it keeps only hashes of the labels.
        takes_nan: Whether the library predicts on missing values in its numeric columns.
        takes_inf: Whether it predicts on infinite values there, by every route.
        source: The library's object.
    """

    ensemble: Ensemble
    model_class: str
    encode: Callable[[Any], Floats]
    native: Callable[[Any], Floats]
    output: str
    precision: Precision = "float64"
    feature_names: tuple[str, ...] | None = None
    categories: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    takes_nan: bool = True
    takes_inf: bool = True
    source: Any = None

    @property
    def schema(self) -> Schema:
        return Schema(self.ensemble.n_features, self.feature_names, self.model_class)

    def verified(self, rows: Any) -> tuple[Floats, Floats]:
        """The encoded rows and the library's prediction, once the ensemble is seen to agree."""
        encoded, theirs = self.encode(rows), self.native(rows)
        ours, size = self.ensemble.predict_with_size(encoded)
        chain = len(self.ensemble.trees)
        bound = size * relative_bound(self.precision, chain=chain, scattered=0)
        check_reading(self.model_class, ours, theirs, bound)
        return encoded, theirs
