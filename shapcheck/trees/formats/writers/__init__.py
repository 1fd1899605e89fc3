"""One writer for each library.

A writer gives a `Construction`: plain data, and a loader that needs only the library.
`write` calls the loader and `source` prints it, so both give the same model.
"""

from typing import Any

from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.extras import require
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.formats.classes import capabilities
from shapcheck.trees.formats.writers import catboost, lightgbm, sklearn, xgboost
from shapcheck.trees.formats.writers.construction import Construction
from shapcheck.trees.formats.writers.shapes import checked

_WRITERS = {
    "xgboost.Booster": xgboost.construction,
    "xgboost.XGBRegressor": xgboost.construction,
    "lightgbm.Booster": lightgbm.construction,
    "lightgbm.LGBMRegressor": lightgbm.construction,
    "sklearn.DecisionTreeRegressor": sklearn.forest_recipe,
    "sklearn.RandomForestRegressor": sklearn.forest_recipe,
    "sklearn.ExtraTreesRegressor": sklearn.forest_recipe,
    "sklearn.GradientBoostingRegressor": sklearn.boosting_recipe,
    "sklearn.HistGradientBoostingRegressor": sklearn.hist_recipe,
    "catboost.CatBoostRegressor": catboost.construction,
}
WRITABLE = tuple(_WRITERS)


def write(ensemble: Ensemble, model_class: str) -> Any:
    """A fitted model of the class, with the ensemble's trees.

    A format may round thresholds and leaves, so take the truth from `read(write(...))`.

    Raises:
        UsageError: if the format cannot hold the ensemble.
    """
    recipe = _recipe(ensemble, model_class)
    require(model_class.partition(".")[0], f"Writing a {model_class}")
    if model_class in ("xgboost.XGBRegressor", "lightgbm.LGBMRegressor"):
        require("sklearn", f"Writing a {model_class}")
    return recipe.build()


def source(ensemble: Ensemble, model_class: str) -> str:
    """Python text whose `make_model()` returns what `write` does, without shapcheck."""
    return _recipe(ensemble, model_class).text()


def _recipe(ensemble: Ensemble, model_class: str) -> Construction:
    if model_class not in _WRITERS:
        raise unknown("writable model class", model_class, WRITABLE)
    if ensemble.n_outputs > 1 and "multi_output" not in capabilities(model_class):
        raise UsageError(f"A {model_class} has one output, not {ensemble.n_outputs}.")
    return _WRITERS[model_class](checked(ensemble), model_class)
