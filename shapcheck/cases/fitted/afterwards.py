"""What users do with a model after it is fitted.

Each function gets the model, and `fit`, which fits the recipe again with further options.
Regression tests copy the source of these functions, so each one stands alone.
"""

from typing import Any


def trained_further(model: Any, fit: Any) -> Any:
    return fit(start=model, learning_rate=0.75)


def rescaled(model: Any, fit: Any) -> Any:
    import numpy as np

    _, bias = model.get_scale_and_bias()
    outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
    model.set_scale_and_bias(2.5, (np.add(bias, 1.5) - np.arange(outputs)).tolist())
    return model


def saved_and_loaded(model: Any, fit: Any) -> Any:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model.ubj")
        if type(model).__name__ == "Booster":
            return type(model)(model_file=f"{folder}/model.ubj")
        loaded = type(model)()
        loaded.load_model(f"{folder}/model.ubj")
        return loaded


AFTERWARDS = {
    "trained further": trained_further,
    "given a scale and a bias": rescaled,
    "saved and loaded": saved_and_loaded,
}
