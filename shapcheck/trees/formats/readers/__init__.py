"""One reader for each library. A reader's `encode` and `native` take aligned rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.quiet import quietly, refusals
from shapcheck.trees.formats.classes import class_of
from shapcheck.trees.formats.readers import catboost, lightgbm, sklearn, xgboost
from shapcheck.trees.model import TreeModel

_READERS = {
    "catboost": catboost.read,
    "lightgbm": lightgbm.read,
    "sklearn": sklearn.read,
    "xgboost": xgboost.read,
}


def read(model: Any) -> TreeModel:
    """The neutral form of a fitted tree model.

    Raises:
        UnreadableModel: for a model that cannot be read exactly.
    """
    model_class = class_of(model)
    with quietly():
        bare = _READERS[model_class.partition(".")[0]](model, model_class)

    def native(rows: Any) -> Floats:
        with refusals(model_class):
            rows = bare.schema.aligned(rows)
            return np.asarray(bare.native(rows), dtype=np.float64).reshape(rows.shape[0], -1)

    def encode(rows: Any) -> Floats:
        with refusals(model_class):
            encoded = bare.encode(bare.schema.aligned(rows))
        doubtful_nan = not bare.takes_nan and np.isnan(encoded).any()
        if doubtful_nan or (not bare.takes_inf and np.isinf(bare.ensemble.rounded(encoded)).any()):
            native(rows)  # The library decides, and gives its reason.
        return encoded

    return replace(bare, encode=encode, native=native, source=model)
