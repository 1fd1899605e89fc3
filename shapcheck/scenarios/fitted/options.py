"""Hazards in what a model is asked to predict, and in the options with which it is fitted."""

from shapcheck.scenarios.fitted import data
from shapcheck.scenarios.fitted.recipe import Recipe, table

# Most options do the same in a classifier, so they are tried on the other classes.
_XGBOOST, _LIGHTGBM = "xgboost.* -*Classifier", "lightgbm.* -*Classifier"
_CATBOOST = "*.CatBoostRegressor"
_TREE, _FORESTS = "*.DecisionTreeRegressor", "*.RandomForestRegressor *.ExtraTreesRegressor"
_BOOSTING, _HIST = "*.GradientBoostingRegressor", "*.HistGradientBoostingRegressor"
_ISOLATION = "*.IsolationForest"
_BAGGING = {"subsample": [0.6, 0.8], "subsample_freq": 1}
_STOPPING = {"n_estimators": 10, "learning_rate": 0.5, "early_stopping_rounds": 2}
_VECTOR = {"multi_strategy": "multi_output_tree"}
_SIGNS = [(1, 0, -1, 0), (-1, 1, 0, 1)]

default = table(
    "default",
    "Default options, with a target near 100 or two classes.",
    Recipe("*", hazard=data.near_100),
    groups=["axioms", "behaviour"],
    search=0.5,
)
binary = table(
    "binary",
    "Two classes, under each objective.",
    Recipe("*.Booster", task="binary"),
    Recipe("xgboost.Booster", {"objective": ["binary:logitraw", "binary:hinge"]}, "binary"),
    Recipe("*.LGBMClassifier", {"sigmoid": [2.0, 0.5]}),
    Recipe("*.GradientBoostingClassifier", {"loss": "exponential"}),
    Recipe("*.CatBoostClassifier", {"loss_function": "CrossEntropy"}),
)
multiclass = table(
    "multiclass",
    "Three classes, whose labels are their positions or are not.",
    Recipe("*Classifier *.Booster", task="classes"),
    Recipe("sklearn.*Classifier *.LGBMClassifier *.CatBoostClassifier", task="labels"),
    Recipe("xgboost.Booster", {"objective": "multi:softmax"}, "classes"),
    Recipe("*.LGBMClassifier", {"objective": "multiclassova"}, "classes"),
    Recipe("*.CatBoostClassifier", {"loss_function": "MultiClassOneVsAll"}, "classes"),
    traits=["multi_output"],
)
multi_output = table(
    "multi-output",
    "Two targets.",
    Recipe(f"{_TREE} {_FORESTS} {_XGBOOST} {_CATBOOST}", task="two numbers"),
    Recipe("*.XGBClassifier *.CatBoostClassifier", task="two flags"),
    traits=["multi_output"],
)
vector_leaves = table(
    "vector-leaves",
    "XGBoost trees whose leaves hold every output.",
    Recipe(_XGBOOST, _VECTOR, "two numbers", since=(3, 2)),
    Recipe("*.XGBClassifier", _VECTOR, "classes", since=(3, 2)),
    traits=["multi_output"],
)
links = table(
    "links",
    "Objectives whose margin is the logarithm or the root of the prediction.",
    Recipe(_XGBOOST, {"objective": "count:poisson"}, "positive"),
    Recipe("*.XGBRegressor", {"objective": ["reg:gamma", "reg:tweedie"]}, "positive"),
    Recipe("xgboost.Booster", {"objective": "survival:cox"}, "positive"),
    Recipe("*.XGBRegressor", {"objective": "reg:logistic"}, "binary"),
    Recipe(_LIGHTGBM, {"objective": ["poisson", "gamma", "tweedie"]}, "positive"),
    Recipe("*.LGBMRegressor", {"reg_sqrt": True}, "positive"),
    Recipe(_HIST, {"loss": ["poisson", "gamma"]}, "positive"),
    Recipe(_CATBOOST, {"loss_function": "Poisson", "learning_rate": 0.1}, "positive"),
)
losses = table(
    "losses",
    "Robust losses, whose leaves are not the means of their rows.",
    Recipe(_XGBOOST, {"objective": "reg:absoluteerror"}),
    Recipe("*.XGBRegressor", {"objective": "reg:quantileerror", "quantile_alpha": [0.25, 0.75]}),
    Recipe(_LIGHTGBM, {"objective": ["regression_l1", "quantile", "huber"]}),
    Recipe(_BOOSTING, {"loss": ["absolute_error", "huber", "quantile"]}),
    Recipe(_HIST, {"loss": "absolute_error"}),
    Recipe(f"{_TREE} *.RandomForestRegressor", {"criterion": "absolute_error"}),
    Recipe(_CATBOOST, {"loss_function": ["MAE", "Quantile"]}),
)
base_score = table(
    "base-score",
    "An intercept that is given, or is zero.",
    Recipe(_XGBOOST, {"base_score": [-1.0, 4.0]}),
    Recipe("*.XGBClassifier", {"base_score": [0.125, 0.875]}),
    Recipe(f"{_LIGHTGBM} {_CATBOOST}", {"boost_from_average": False}, "positive"),
    Recipe("*.CatBoostClassifier", {"boost_from_average": True}),
    Recipe("*.GradientBoosting*", {"init": "zero"}),
)
weights = table(
    "weights",
    "Sample and class weights, which make covers differ from row counts.",
    Recipe("* -*Classifier", hazard=data.weighted),
    Recipe("sklearn.*Classifier *.LGBMClassifier -*.Gradient*", {"class_weight": "balanced"}),
    Recipe("*.XGBClassifier", {"scale_pos_weight": [3.0, 0.5]}),
    Recipe("*.CatBoostClassifier", {"auto_class_weights": "Balanced"}),
)
subsampling = table(
    "subsampling",
    "Trees that each see some of the rows.",
    Recipe(f"{_XGBOOST} {_BOOSTING}", {"subsample": [0.5, 0.75]}),
    Recipe(_LIGHTGBM, _BAGGING),
    Recipe("*.LGBMRegressor", {"data_sample_strategy": "goss", "learning_rate": 1.0}),
    Recipe(f"{_FORESTS} {_ISOLATION}", {"bootstrap": True, "max_samples": [0.5, 0.75]}),
    Recipe(_CATBOOST, {"bootstrap_type": "Bernoulli", "subsample": [0.5, 0.75]}),
)
column_subsampling = table(
    "column-subsampling",
    "Trees or splits that each see some of the features.",
    Recipe(f"{_XGBOOST} {_LIGHTGBM}", {"colsample_bytree": [0.5, 0.7]}),
    Recipe(f"{_TREE} {_FORESTS} {_BOOSTING} {_ISOLATION}", {"max_features": [0.5, 0.7]}),
    Recipe(_ISOLATION, {"max_features": 1}),
    Recipe(_HIST, {"max_features": 0.5}),
    Recipe(_CATBOOST, {"rsm": [0.5, 0.7]}),
)
dart = table(
    "dart",
    "Trees that are scaled after they were grown.",
    Recipe(_XGBOOST, {"booster": "dart", "rate_drop": [1.0, 0.9]}),
    Recipe(_LIGHTGBM, {"boosting_type": "dart", "skip_drop": 0.0, "drop_rate": 0.9}),
    Recipe(_CATBOOST, {"model_shrink_rate": [0.25, 0.5], "learning_rate": 0.5}),
)
forest_mode = table(
    "forest-mode",
    "A booster that grows a random forest, or several trees in a round.",
    Recipe("lightgbm.*", {"boosting_type": "rf", **_BAGGING}),
    Recipe(_XGBOOST, {"num_parallel_tree": [2, 3], "subsample": 0.75}),
    Recipe("*.XGBClassifier", {"num_parallel_tree": 2, "subsample": 0.75}, "classes"),
)
early_stopping = table(
    "early-stopping",
    "A best iteration that is not the last.",
    # No xgboost.Booster: its `predict` uses every tree, and shap documents that it stops at the
    # best one. Both are right.
    Recipe(f"*.XGBRegressor {_LIGHTGBM} {_CATBOOST}", _STOPPING, stops=True),
    Recipe("*.XGBClassifier", _STOPPING, "classes", stops=True),
    Recipe("lightgbm.Booster", {**_STOPPING, "keep_training_booster": True}, stops=True),
    Recipe(_BOOSTING, {"n_estimators": 10, "n_iter_no_change": 1, "tol": 100.0}),
    Recipe(_HIST, {"max_iter": 10, "early_stopping": True, "n_iter_no_change": 2, "tol": 100.0}),
)
split_methods = table(
    "split-methods",
    "Other ways to find splits, which fill a model's arrays in other ways.",
    Recipe(_XGBOOST, {"tree_method": "exact"}),
    Recipe(_TREE, {"splitter": "random"}),
    Recipe(_CATBOOST, {"boosting_type": "Ordered"}),
)
pruning = table(
    "pruning",
    "Trees that lose splits, which can stay behind in their arrays.",
    Recipe(_XGBOOST, {"tree_method": "exact", "max_depth": 5, "gamma": [3.0, 6.0]}),
    Recipe(_LIGHTGBM, {"min_split_gain": [3.0, 6.0]}),
    Recipe(f"{_TREE} {_FORESTS} {_BOOSTING}", {"max_depth": 6, "ccp_alpha": [0.05, 0.1]}),
)
growth = table(
    "growth",
    "Trees that grow leaf by leaf, and CatBoost trees that are not symmetric.",
    Recipe(_XGBOOST, {"grow_policy": "lossguide", "max_depth": 6, "max_leaves": [5, 9]}),
    Recipe(_LIGHTGBM, {"max_depth": 8, "num_leaves": [7, 12]}),
    Recipe(f"{_TREE} {_FORESTS} {_BOOSTING} {_HIST}", {"max_depth": 8, "max_leaf_nodes": [7, 12]}),
    Recipe("catboost.*", {"grow_policy": "Depthwise", "max_depth": 4}),
    Recipe(_CATBOOST, {"grow_policy": "Lossguide", "max_depth": 4, "max_leaves": [6, 9]}),
)
regularisation = table(
    "regularisation",
    "Penalties, under which a node's value is not the mean of its leaves.",
    Recipe(f"{_XGBOOST} {_LIGHTGBM}", {"reg_alpha": [1.0, 3.0], "reg_lambda": [5.0, 20.0]}),
    Recipe("*.LGBMRegressor", {"path_smooth": [5.0, 20.0]}),
    Recipe(_HIST, {"l2_regularization": [5.0, 20.0]}),
)
monotone = table(
    "monotone",
    "Monotone constraints, which clip the leaves.",
    Recipe(f"{_XGBOOST} {_LIGHTGBM}", {"monotone_constraints": _SIGNS}),
    # CatBoost fills its empty leaves. Below an empty split, covers would define no game.
    Recipe(_CATBOOST, {"monotone_constraints": _SIGNS, "max_depth": 2}),
    Recipe(f"{_TREE} *.RandomForest* {_HIST}", {"monotonic_cst": _SIGNS}),
)
