"""The options that a stored model may have.

Saved cases come from strangers. So no option here names a file, a host or code, and no value can
smuggle in another option: LightGBM joins its options into one string, with spaces between.
"""

import re
from collections.abc import Mapping

from shapcheck.contract.errors import UsageError, unknown

Option = bool | int | float | str | tuple[int, ...] | tuple[float, ...]

_BOOSTING = (
    "n_estimators max_depth learning_rate subsample monotone_constraints early_stopping_rounds "
)
_SHARED = "objective num_class colsample_bytree scale_pos_weight reg_alpha reg_lambda "
_ALLOWED = {
    "sklearn": """
        n_estimators max_iter max_depth learning_rate subsample bootstrap ccp_alpha class_weight
        criterion early_stopping init l2_regularization loss max_features
        max_leaf_nodes max_samples min_samples_leaf monotonic_cst n_iter_no_change
        splitter tol""",
    "xgboost": _BOOSTING
    + _SHARED
    + """
        base_score booster gamma grow_policy max_cat_to_onehot max_leaves missing
        max_bin max_delta_step min_child_weight multi_strategy normalize_type num_parallel_tree
        quantile_alpha rate_drop tree_method""",
    "lightgbm": _BOOSTING
    + _SHARED
    + """
        boost_from_average boosting_type cat_smooth class_weight data_sample_strategy drop_rate
        keep_training_booster max_cat_to_onehot min_child_samples min_data_per_group min_split_gain
        num_leaves path_smooth reg_sqrt sigmoid skip_drop subsample_freq use_missing
        extra_trees max_delta_step zero_as_missing""",
    "catboost": _BOOSTING
    + """
        auto_class_weights boost_from_average boosting_type bootstrap_type grow_policy
        loss_function max_leaves model_shrink_rate nan_mode one_hot_max_size rsm
        class_names ignored_features use_best_model""",
}
# These have one entry for each feature.
PER_FEATURE = ("monotone_constraints", "monotonic_cst")
SIZES = ("n_estimators", "max_iter", "max_depth")
_LARGEST = 1000
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_:]{0,39}")


def check_options(library: str, options: Mapping[str, Option]) -> None:
    allowed = _ALLOWED[library].split()
    for name, value in options.items():
        if name not in allowed:
            raise unknown(f"{library} option", name, sorted(allowed))
        if not _is_harmless(value) or (name in SIZES and not (type(value) is int and value > 0)):
            raise UsageError(
                f"The option {name} cannot be {value!r:.60}. An option is one word, a number up "
                f"to {_LARGEST} or a tuple of such numbers, and a size is a positive integer."
            )


def dispensable(options: Mapping[str, Option]) -> list[str]:
    """The options that can go by themselves. LightGBM prints its errors, whatever it is told."""
    needed = set(SIZES)
    if "num_class" in options:
        needed |= {"num_class", "objective"}
    if options.get("boosting_type") == "rf":
        needed |= {"subsample", "subsample_freq"}
    return [name for name in options if name not in needed]


def _is_harmless(value: object) -> bool:
    if isinstance(value, str):
        return _WORD.fullmatch(value) is not None
    numbers = value if isinstance(value, tuple) else (value,)
    return all(type(each) in (bool, int, float) and abs(each) <= _LARGEST for each in numbers)
