"""A pyfunc of scikit-learn, XGBoost, LightGBM or CatBoost stands for the model inside it.

The raw output is then that model's. A pyfunc enforces its signature before it predicts, which can
reorder or cast the columns and add default parameters. If that changes a prediction, the pyfunc is
enumerated as a function, and so is any other kind of pyfunc.
"""

from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError, refusals
from shapcheck.models.function import GivenRows
from shapcheck.models.library import Library, fitted_names
from shapcheck.models.sums import hybrid_rows
from shapcheck.tables.containers import is_frame

# The wrappers of these flavors only pass the rows on to their model.
_FLAVORS = ("mlflow.sklearn", "mlflow.xgboost", "mlflow.lightgbm", "mlflow.catboost")


class Mlflow(Library):
    """The `PyFuncModel` that `mlflow.pyfunc.load_model` returns."""

    name = "mlflow"

    def unwrapped(self, model: Any, given: GivenRows) -> Any:
        flavor = type(getattr(model, "_model_impl", None)).__module__
        if flavor not in _FLAVORS or given.X is None or self.overrides(model):
            return model
        inner, names = model.get_raw_model(), self.columns(model, given)[0]
        # The signature puts the columns in order, which the model alone does only by its own names.
        is_moved = names is not None and is_frame(given.X) and list(given.X.columns) != names
        if is_moved and fitted_names(inner) != names:
            return model
        schema = self.schema(model, given)
        try:
            with refusals(schema.model_class):
                rows = hybrid_rows(given.samples(schema))
                is_same = np.array_equal(model.predict(rows.copy()), model._predict_fn(rows))
        except UsageError:
            return model  # It is read as a function, which reports MLflow's own objection.
        return inner if is_same else model

    def columns(self, model: Any, given: GivenRows) -> tuple[Any, int | None]:
        inputs = model.metadata.get_input_schema()
        has_names = inputs and inputs.has_input_names() and not inputs.is_tensor_spec()
        return inputs.input_names() if has_names else None, None


LIBRARY = Mlflow()
