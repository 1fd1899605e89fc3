"""Hazards in what a model is asked to predict."""

from shapcheck.scenarios.fitted import data
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.recipe import Recipe

_CART = "*.DecisionTree* *.RandomForest* *.ExtraTrees*"
# XGBoost takes only 0, 1, 2, … as labels.
_ANY_LABELS = "sklearn.*Classifier *.LGBMClassifier *.CatBoostClassifier"
_VECTOR = {"multi_strategy": "multi_output_tree", "monotone_constraints": None}
# LightGBM refuses constraints where it sets the leaves to quantiles.
_FREE = {"monotone_constraints": None}

default = Hazard(
    "fitted-default",
    None,
    "Default options, with a target near 100 or two classes",
    [Recipe("*", training=data.near_100)],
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
        Recipe("xgboost.*", _VECTOR, "two numbers", since=(3, 2), mixes=False),
        Recipe("*.XGBClassifier", _VECTOR, "classes", since=(3, 2), mixes=False),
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
            "lightgbm.*", {"objective": ["regression_l1", "quantile", "huber"], **_FREE}, "number"
        ),
        Recipe("*.GradientBoosting*", {"loss": ["absolute_error", "huber", "quantile"]}, "number"),
        Recipe("*.Hist*", {"loss": "absolute_error"}, "number"),
        Recipe(_CART, {"criterion": "absolute_error"}, "number"),
        Recipe(_CART, {"criterion": "poisson", "max_depth": 5}, "positive"),
        Recipe("catboost.*", {"loss_function": ["MAE", "Quantile"]}, "number"),
    ],
    search=0.125,
)
