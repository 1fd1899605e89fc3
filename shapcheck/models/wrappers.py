"""Takes scikit-learn's pipelines, searches and other wrappers apart."""

from typing import Any

from shapcheck.models.origin import ModelOutput

_TRUSTED = ("sklearn.", "imblearn.")
_METHODS = ("predict", "predict_proba", "decision_function", "transform")
# Each wrapper that predicts as an inner estimator does, and the attribute that holds it.
_INNER = {
    "BaseSearchCV": "best_estimator_",
    "FrozenEstimator": "estimator",
    "RANSACRegressor": "estimator_",
    "SelfTrainingClassifier": "estimator_",
}
# These only change `predict`.
_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def kinds_of(estimator: Any) -> set[str]:
    """The names of its classes in scikit-learn, unless a subclass changes what it computes."""
    found = set()
    for each in type(estimator).__mro__:
        if each.__module__.startswith(_TRUSTED):
            found.add(each.__name__)
        elif any(name in vars(each) for name in _METHODS):
            return set()
    return found


def steps_of(estimator: Any, model_output: ModelOutput = "raw") -> list[Any]:
    """The objects that rows pass through, in order. Of anything else, that is itself alone."""
    kinds = kinds_of(estimator)
    if "Pipeline" in kinds:
        steps = (step for _, step in estimator.steps if not _is_idle(step))
        return [inner for step in steps for inner in steps_of(step, model_output)]
    names = [name for kind, name in _INNER.items() if kind in kinds]
    if model_output != "response" and kinds.intersection(_THRESHOLDS):
        names = ["estimator_", "estimator"]
    inner = (vars(estimator)[name] for name in names if name in vars(estimator))
    return next((steps_of(each, model_output) for each in inner), [estimator])


def parts_of(estimator: Any, model_output: ModelOutput) -> tuple[list[Any], Any]:
    """The transformers, and the estimator that takes their rows."""
    *transformers, last = steps_of(estimator, model_output) or [estimator]
    if "RFE" not in kinds_of(last) or not hasattr(last, "estimator_"):
        return transformers, last
    inner, final = parts_of(last.estimator_, model_output)
    return [*transformers, last, *inner], final


def _is_idle(step: Any) -> bool:
    """A sampler of imbalanced-learn only acts in training."""
    return step is None or isinstance(step, str) or hasattr(step, "fit_resample")
