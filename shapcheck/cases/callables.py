"""A model as the plain function that an explainer gets."""

from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.models import Model
from shapcheck.tables.containers import dense

CALLABLE_SOURCE = """\
def make_model():
    def model(X):
        X = np.atleast_2d(np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float))
        return np.zeros(len(X)) + {}

    return model
"""


class CallableModel:
    """It offers nothing but the call, and it can be pickled, as for multiprocessing."""

    __name__ = "model"

    def __init__(self, model: Model) -> None:
        self.__evaluate = model.evaluate

    def __call__(self, X: Any) -> Floats:
        outputs = self.__evaluate(np.atleast_2d(dense(X)))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
