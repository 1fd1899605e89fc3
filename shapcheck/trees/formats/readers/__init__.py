"""One reader for each library. A reader's `encode` and `native` take aligned rows."""

import contextlib
import io
import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.trees.formats.classes import class_of
from shapcheck.trees.formats.readers import catboost, lightgbm, sklearn, xgboost
from shapcheck.trees.model import TreeModel

_READERS = {
    "catboost": catboost.read,
    "lightgbm": lightgbm.read,
    "sklearn": sklearn.read,
    "xgboost": xgboost.read,
}
# The streams and the warning filters belong to the process, so threads take turns to swap them.
_SILENCE = threading.RLock()


def read(model: Any) -> TreeModel:
    """The neutral form of a fitted tree model.

    Raises:
        UnreadableModel: for a model that cannot be read exactly.
    """
    model_class = class_of(model)
    with _quietly():
        bare = _READERS[model_class.partition(".")[0]](model, model_class)

    def native(rows: Any) -> Floats:
        with _refusals(model_class):
            rows = bare.schema.aligned(rows)
            return np.asarray(bare.native(rows), dtype=np.float64).reshape(rows.shape[0], -1)

    def encode(rows: Any) -> Floats:
        with _refusals(model_class):
            encoded = bare.encode(bare.schema.aligned(rows))
        doubtful_nan = not bare.takes_nan and np.isnan(encoded).any()
        if doubtful_nan or (not bare.takes_inf and np.isinf(bare.ensemble.rounded(encoded)).any()):
            native(rows)  # The library decides, and gives its reason.
        return encoded

    return replace(bare, encode=encode, native=native, source=model)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """A verbose model logs as it predicts, and scikit-learn warns of rows without names."""
    sink = io.StringIO()
    with (
        _SILENCE,
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(sink),
        contextlib.redirect_stderr(sink),
    ):
        yield


@contextlib.contextmanager
def _refusals(model_class: str) -> Iterator[None]:
    try:
        with _quietly():
            yield
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # LightGBM's and CatBoost's errors derive from Exception alone.
        reason = str(error).partition("Stack trace:")[0].strip()
        raise UsageError(f"This {model_class} cannot take these rows: {reason}") from error
