"""Here the library fits a small model to generated data, and `exact` gives the truth.

Most faults of released libraries lie in reading a model, so these scenarios find the most. The
first ones vary the target, the training options, and changes after training.

Implementation:

Each of them changes what the library stores, or how its trees add up to the output. A recipe names
the classes that have the option, and the test suite checks that the option changes the model.
"""

from functools import partial

from shapcheck.scenarios import training
from shapcheck.scenarios.recipes import Hazard, Recipe
from shapcheck.scenarios.training import Task

_CART = "*.DecisionTree* *.RandomForest* *.ExtraTrees*"
# XGBoost takes only 0, 1, 2, … as labels.
_ANY_LABELS = "sklearn.*Classifier *.LGBMClassifier *.CatBoostClassifier"
_VECTOR_LEAVES = {"multi_strategy": "multi_output_tree", "monotone_constraints": None}
# LightGBM refuses constraints where it sets the leaves to quantiles.
_NO_CONSTRAINTS = {"monotone_constraints": None}

default = Hazard(
    "fitted-default",
    None,
    "Default options, with a target near 100 or two classes",
    [Recipe("*", training=training.target_near_100)],
    groups=["axioms", "behaviour"],
    search=0.5,
)
binary = Hazard(
    "fitted-binary",
    "output",
    "Two classes, under each objective",
    [
        Recipe("*.Booster", task="binary"),
        Recipe("xgboost.Booster", {"objective": "binary:logitraw"}, "binary"),
        Recipe("xgboost.Booster", {"objective": "binary:hinge"}, "binary"),
        Recipe("*.XGBClassifier", {"objective": "binary:logitraw"}, "binary"),
        Recipe("*.LGBMClassifier", {"sigmoid": [2.0, 0.5]}, "binary"),
        Recipe("*.GradientBoostingClassifier", {"loss": "exponential"}, "binary"),
        Recipe("*.CatBoostClassifier", {"loss_function": "CrossEntropy"}, "binary"),
    ],
)
multiclass = Hazard(
    "fitted-multiclass",
    "output",
    "Three or eleven classes, and two classes that each have an output",
    [
        Recipe("*Classifier *.Booster", task="classes"),
        Recipe("*Classifier *.Booster", task="many classes", mixes=False),
        Recipe("xgboost.Booster", {"objective": "multi:softmax"}, "classes"),
        Recipe("*.LGBMClassifier", {"objective": "multiclassova"}, "classes"),
        Recipe("*.CatBoostClassifier", {"loss_function": "MultiClassOneVsAll"}, "classes"),
        Recipe("xgboost.Booster", {"objective": "multi:softprob", "num_class": 2}, "binary"),
        Recipe("lightgbm.Booster", {"objective": "multiclass", "num_class": 2}, "binary"),
        Recipe("*.CatBoostClassifier", {"loss_function": "MultiClass"}, "binary"),
    ],
    ["multi_output"],
    search=0.125,
    groups=["explanation"],
)
class_labels = Hazard(
    "fitted-class-labels",
    "output",
    "Labels that are not positions: negative, text, or in another order as text than as numbers",
    [
        *(
            Recipe(_ANY_LABELS, task=task)
            for task in ("labels", "long labels", "text labels", "two long labels", "text flags")
        ),
        Recipe("*.CatBoostClassifier", {"class_names": (2, 0, 1)}, "classes", mixes=False),
    ],
    search=0,
)
multi_output = Hazard(
    "fitted-multi-output",
    "output",
    "Two targets, which are numbers or classes",
    [
        Recipe(f"{_CART} xgboost.* catboost.*", task="two numbers"),
        Recipe("*.XGBClassifier *.CatBoostClassifier", task="two flags"),
        Recipe(f"{_CART} -*Regressor", task="two flags"),
        Recipe(f"{_CART} -*Regressor", task="flag and classes"),
        Recipe(
            "xgboost.*",
            {"objective": "reg:quantileerror", "quantile_alpha": (0.25, 0.75)},
            "number",
        ),
    ],
    ["multi_output"],
    search=0.125,
)
vector_leaves = Hazard(
    "fitted-vector-leaves",
    "output",
    "XGBoost trees whose leaves hold every output",
    [
        Recipe("xgboost.*", _VECTOR_LEAVES, "two numbers", since=(3, 2), mixes=False),
        Recipe("*.XGBClassifier", _VECTOR_LEAVES, "classes", since=(3, 2), mixes=False),
    ],
    ["multi_output"],
)
links = Hazard(
    "fitted-links",
    "output",
    "Objectives whose margin is the logarithm, the log-odds or the root of the prediction",
    [
        Recipe("xgboost.*", {"objective": "count:poisson"}, "positive"),
        Recipe("*.XGBRegressor", {"objective": "reg:gamma"}, "positive"),
        Recipe("*.XGBRegressor", {"objective": "reg:tweedie"}, "positive"),
        Recipe("xgboost.Booster", {"objective": "survival:cox"}, "positive"),
        Recipe("*.XGBRegressor", {"objective": "reg:logistic"}, "share"),
        Recipe("lightgbm.*", {"objective": "poisson"}, "positive"),
        Recipe("lightgbm.*", {"objective": ["gamma", "tweedie"]}, "positive"),
        Recipe("*.LGBMRegressor", {"objective": "cross_entropy"}, "share"),
        Recipe("*.LGBMRegressor", {"reg_sqrt": True}, "positive"),
        Recipe("*.Hist*", {"loss": "poisson"}, "positive"),
        Recipe("*.Hist*", {"loss": "gamma"}, "positive"),
        Recipe("catboost.*", {"loss_function": "Poisson", "learning_rate": 0.1}, "positive"),
    ],
    search=0.125,
)
losses = Hazard(
    "fitted-losses",
    "output",
    "Other losses, such as robust ones, whose leaves are not the means of their rows",
    [
        Recipe("xgboost.*", {"objective": "reg:absoluteerror"}, "number"),
        Recipe(
            "*.XGBRegressor",
            {"objective": "reg:quantileerror", "quantile_alpha": [0.25, 0.75]},
            "number",
        ),
        Recipe("*.XGBRegressor", {"objective": "reg:squaredlogerror"}, "positive"),
        Recipe("xgboost.Booster", {"objective": "rank:pairwise"}, "binary", mixes=False),
        Recipe(
            "lightgbm.*",
            {"objective": ["regression_l1", "quantile", "huber"], **_NO_CONSTRAINTS},
            "number",
        ),
        Recipe("*.GradientBoosting*", {"loss": ["absolute_error", "huber", "quantile"]}, "number"),
        Recipe("*.Hist*", {"loss": "absolute_error"}, "number"),
        Recipe(_CART, {"criterion": "absolute_error"}, "number"),
        Recipe(_CART, {"criterion": "poisson", "max_depth": 5}, "positive"),
        Recipe("catboost.*", {"loss_function": ["MAE", "Quantile"]}, "number"),
    ],
    search=0.125,
)


_XGBOOST, _LIGHTGBM, _CATBOOST = "xgboost.*", "lightgbm.*", "catboost.*"
_TREE, _FORESTS = "*.DecisionTree*", "*.RandomForest* *.ExtraTrees*"
_BOOSTING, _HIST = "*.GradientBoosting*", "*.HistGradientBoosting*"
_ISOLATION = "*.IsolationForest"
_BAGGING = {"subsample": [0.6, 0.8], "subsample_freq": 1}
_STOPPING = {"n_estimators": 10, "learning_rate": 0.625, "early_stopping_rounds": 2}
# Training cannot go on later under these options.
_ONLY_FROM_THE_START = (
    "boosting_type",
    "booster",
    "boost_from_average",
    "model_shrink_rate",
    "n_iter_no_change",
)
_DEEP, _deep = {"max_depth": 14}, partial(Recipe, training=training.random_target)
_BY_LEVEL = {"grow_policy": None, "multi_strategy": None}
_WITH_ONE_OUTPUT: list[tuple[str, Task]] = [
    (f"{_TREE} *.RandomForest* {_HIST}", "number"),
    (f"{_TREE} *.RandomForest* {_HIST} -*Regressor", "binary"),
]
_MONOTONE_SIGNS = [(1, 0, -1, 0), (-1, 1, 0, 1)]

base_score = Hazard(
    "fitted-base-score",
    "option",
    "An intercept that is given, or is zero",
    [
        Recipe(_XGBOOST, {"base_score": [-1.0, 4.0]}, "number"),
        Recipe("*.XGBClassifier xgboost.Booster", {"base_score": [0.125, 0.875]}, "binary"),
        Recipe("*.XGBClassifier", {"base_score": [0.125, 0.875]}, "classes"),
        Recipe("*.LGBMClassifier", {"boost_from_average": False}),
        Recipe(f"{_LIGHTGBM} {_CATBOOST}", {"boost_from_average": False}, "positive"),
        Recipe(
            "*.CatBoostClassifier", {"boost_from_average": True, "loss_function": None}, "binary"
        ),
        Recipe("*.GradientBoosting*", {"init": "zero"}),
    ],
)
weights = Hazard(
    "fitted-weights",
    "option",
    "Sample and class weights, which make covers differ from row counts",
    [
        Recipe("*", training=training.weighted),
        Recipe(
            "sklearn.* -*.Hist* -*.Isolation* catboost.*",
            training=training.partly_weightless,
            mixes=False,
        ),
        Recipe("sklearn.*Classifier *.LGBMClassifier -*.Gradient*", {"class_weight": "balanced"}),
        Recipe("*.XGBClassifier", {"scale_pos_weight": [3.0, 0.5]}, "binary"),
        Recipe(
            "*.CatBoostClassifier",
            {"auto_class_weights": "Balanced", "loss_function": None},
            "binary",
        ),
    ],
)
subsampling = Hazard(
    "fitted-subsampling",
    "option",
    "Trees that each see some of the rows",
    [
        Recipe(f"{_XGBOOST} {_BOOSTING}", {"subsample": [0.5, 0.75]}),
        Recipe(_LIGHTGBM, _BAGGING),
        Recipe(
            "*.LGBMRegressor",
            {"data_sample_strategy": "goss", "learning_rate": 1.0, "subsample": None},
        ),
        Recipe(f"{_FORESTS} {_ISOLATION}", {"bootstrap": True, "max_samples": [0.5, 0.75]}),
        Recipe(_CATBOOST, {"bootstrap_type": "Bernoulli", "subsample": [0.5, 0.75]}),
    ],
)
column_subsampling = Hazard(
    "fitted-column-subsampling",
    "option",
    "Trees or splits that each see some of the features",
    [
        Recipe(f"{_XGBOOST} {_LIGHTGBM}", {"colsample_bytree": [0.5, 0.7]}),
        # A forest of classifiers takes the root of the number of features by default.
        Recipe(
            f"{_TREE} {_FORESTS} {_BOOSTING} {_ISOLATION} -*ForestClassifier -*TreesClassifier",
            {"max_features": [0.5, 0.7]},
        ),
        Recipe(_ISOLATION, {"max_features": 1}),
        Recipe(_HIST, {"max_features": 0.5}),
        Recipe(_CATBOOST, {"rsm": [0.5, 0.7]}),
        Recipe("*.CatBoostRegressor", {"ignored_features": (0,)}, features=4),
    ],
)
dart = Hazard(
    "fitted-dart",
    "option",
    "Trees that are scaled after they were grown",
    [
        Recipe(_XGBOOST, {"booster": "dart", "rate_drop": [1.0, 0.9]}),
        Recipe(
            "xgboost.Booster", {"booster": "dart", "rate_drop": 1.0, "normalize_type": "forest"}
        ),
        Recipe(_LIGHTGBM, {"boosting_type": "dart", "skip_drop": 0.0, "drop_rate": 0.9}),
        Recipe(_CATBOOST, {"model_shrink_rate": [0.25, 0.5], "learning_rate": 0.5}),
    ],
)
forest_mode = Hazard(
    "fitted-forest-mode",
    "option",
    "A booster that grows a random forest, or several trees in a round",
    [
        Recipe("lightgbm.*", {"boosting_type": "rf", **_BAGGING}),
        Recipe(_XGBOOST, {"num_parallel_tree": [2, 3], "subsample": 0.75}),
        Recipe("*.XGBClassifier", {"num_parallel_tree": 2, "subsample": 0.75}, "classes"),
    ],
)
early_stopping = Hazard(
    "fitted-early-stopping",
    "option",
    "A best iteration that is not the last",
    [
        # xgboost.Booster is left out. Its `predict` uses every tree, while shap documents that it
        # stops at the best one, and both are right.
        Recipe(f"*.XGB* {_LIGHTGBM} {_CATBOOST}", _STOPPING, stops=True),
        Recipe("*.XGBClassifier", {**_STOPPING, "learning_rate": 1.0}, "classes", stops=True),
        Recipe("lightgbm.Booster", {**_STOPPING, "keep_training_booster": True}, stops=True),
        Recipe(_CATBOOST, {**_STOPPING, "use_best_model": False}, stops=True),
        Recipe(_BOOSTING, {"n_estimators": 10, "n_iter_no_change": 1, "tol": 100.0}),
        Recipe(
            _HIST, {"max_iter": 10, "early_stopping": True, "n_iter_no_change": 2, "tol": 100.0}
        ),
    ],
)
split_methods = Hazard(
    "fitted-split-methods",
    "option",
    "Other algorithms for finding splits, which store their trees differently",
    [
        Recipe(_XGBOOST, {"tree_method": "exact", **_BY_LEVEL}, categorical=False),
        Recipe("xgboost.Booster", {"tree_method": "approx", "max_bin": 4}),
        Recipe(_LIGHTGBM, {"extra_trees": True}),
        Recipe(_TREE, {"splitter": "random"}),
        Recipe(_CATBOOST, {"boosting_type": "Ordered", "grow_policy": None}),
    ],
)
pruning = Hazard(
    "fitted-pruning",
    "option",
    "Pruned trees, whose removed splits can stay in the model's arrays",
    [
        Recipe(
            _XGBOOST,
            {"tree_method": "exact", "max_depth": 5, "gamma": [3.0, 6.0], **_BY_LEVEL},
            categorical=False,
        ),
        Recipe(_LIGHTGBM, {"min_split_gain": [3.0, 6.0]}),
        Recipe(f"{_TREE} {_FORESTS} {_BOOSTING}", {"max_depth": 6, "ccp_alpha": [0.01, 0.03]}),
    ],
)
growth = Hazard(
    "fitted-growth",
    "option",
    "Trees that grow leaf by leaf, and CatBoost trees that are not symmetric",
    [
        Recipe(_XGBOOST, {"grow_policy": "lossguide", "max_depth": 6, "max_leaves": [5, 9]}),
        Recipe(_LIGHTGBM, {"max_depth": 8, "num_leaves": [7, 12]}),
        Recipe(
            f"{_TREE} {_FORESTS} {_BOOSTING} {_HIST}", {"max_depth": 8, "max_leaf_nodes": [5, 7]}
        ),
        Recipe("catboost.*", {"grow_policy": "Depthwise", "max_depth": 4}),
        Recipe(_CATBOOST, {"grow_policy": "Lossguide", "max_depth": 4, "max_leaves": [6, 9]}),
    ],
)
regularisation = Hazard(
    "fitted-regularisation",
    "option",
    "Penalties, under which a node's value is not the mean of its leaves",
    [
        Recipe(f"{_XGBOOST} {_LIGHTGBM}", {"reg_alpha": [1.0, 3.0], "reg_lambda": [5.0, 20.0]}),
        Recipe("*.LGBMRegressor", {"path_smooth": [5.0, 20.0]}),
        Recipe(_HIST, {"l2_regularization": [5.0, 20.0]}),
    ],
)
monotone = Hazard(
    "fitted-monotone",
    "option",
    "Monotone constraints, which clip the leaves",
    [
        Recipe(
            f"{_XGBOOST} {_LIGHTGBM}", {"monotone_constraints": _MONOTONE_SIGNS}, categorical=False
        ),
        # CatBoost fills its empty leaves. Below an empty split, covers would define no game.
        Recipe(_CATBOOST, {"monotone_constraints": _MONOTONE_SIGNS, "max_depth": 2}, mixes=False),
        *(
            Recipe(classes, {"monotonic_cst": _MONOTONE_SIGNS}, task, categorical=False)
            for classes, task in _WITH_ONE_OUTPUT
        ),
    ],
)
clipped_steps = Hazard(
    "fitted-step-sizes",
    "option",
    "A large learning rate, and steps that are clipped",
    [
        Recipe(f"{_XGBOOST} {_LIGHTGBM}", {"max_delta_step": 0.75, "learning_rate": 1.25}),
        Recipe(f"{_BOOSTING} {_HIST} {_CATBOOST}", {"learning_rate": [0.7, 0.9]}),
    ],
    search=0,
)
deep_trees = Hazard(
    "fitted-deep-trees",
    "option",
    "Fully grown trees, which split on each feature many times",
    [
        _deep(f"{_TREE} {_FORESTS} {_BOOSTING}", _DEEP),
        _deep(_HIST, _DEEP | {"min_samples_leaf": 1}),
        _deep(_XGBOOST, _DEEP | {"reg_lambda": 0, "min_child_weight": 0}, mixes=False),
        _deep(_LIGHTGBM, _DEEP | {"min_child_samples": 1}),
    ],
    ["interacting"],
    search=0,
)
trained_further = Hazard(
    "fitted-trained-further",
    "option",
    "A model that is trained for more rounds later, at another learning rate",
    [
        Recipe(
            f"{_XGBOOST} {_LIGHTGBM} {_CATBOOST} {_BOOSTING} {_HIST}",
            dict.fromkeys(_ONLY_FROM_THE_START),
            afterwards="trained further",
            stops=False,
        ),
        Recipe(_FORESTS, afterwards="trained further", categorical=False),
    ],
    search=0,
)
scale_and_bias = Hazard(
    "fitted-scale-and-bias",
    "option",
    "CatBoost's `set_scale_and_bias`",
    [
        Recipe(_CATBOOST, afterwards="given a scale and a bias"),
        Recipe("*.CatBoostClassifier", task="classes", afterwards="given a scale and a bias"),
    ],
    search=0,
)
reloaded = Hazard(
    "fitted-reloaded",
    "option",
    "A model that was loaded from its file, and so has lost its training options",
    # XGBoost's file does not keep `missing`.
    [Recipe("xgboost.* *.Booster catboost.*", {"missing": None}, afterwards="saved and loaded")],
    search=0,
)
linear_parts = Hazard(
    "fitted-linear-parts",
    None,
    "Linear leaves, a linear booster or a linear start, which the trees alone do not explain",
    [
        Recipe(
            "*.LGBMRegressor lightgbm.Booster",
            {"linear_tree": True, "min_child_samples": 12},
            "number",
        ),
        Recipe("*.XGBRegressor xgboost.Booster", {"booster": "gblinear"}, "number"),
        # Usual readers take the start for a constant, and few users pass an estimator as `init`.
        Recipe(
            "*.GradientBoostingRegressor",
            {"init": "linear"},
            where=lambda scope: "linear_parts" in scope.supported,
        ),
    ],
    ["linear_parts"],
    search=0,
)
