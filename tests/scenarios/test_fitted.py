"""Fitted scenarios: each recipe builds, is stored exactly, and has the hazard that it names."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from shapcheck import UsageError, models, structure
from shapcheck.cases import Case, Fitted
from shapcheck.contract import codec, kinds
from shapcheck.contract.extensions import installed
from shapcheck.engine.sweep import examples
from shapcheck.scenarios import SCENARIOS, Scope
from shapcheck.scenarios.recipes import Recipe
from shapcheck.truth import Truth, problem_of

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = [
    name.removeprefix("fitted-")
    for name, scenario in SCENARIOS.items()
    if name.startswith("fitted-") and isinstance(scenario.edges[0], Recipe)
    if "linear_parts" not in scenario.traits  # These are no trees. See test_inputs.py.
]
CLASSES = [name for name in kinds.TREE_CLASSES if all(map(installed, kinds.needs(name)))]


@cache
def edges(name):
    """Each recipe of a scenario, with one case of it and its model, for each class that it fits."""
    scenario = SCENARIOS[f"fitted-{name}"]
    found = [
        (recipe, case, models.read(case.build()))
        for scope in (Scope(model_class, settings=("model_output",)) for model_class in CLASSES)
        for recipe in scenario.edges_for(scope)
        for case in examples(scenario.attempts(scope, [recipe]), 1, name + scope.model_class)
        if case is not None
    ]
    if not found:
        for library in ("sklearn", "lightgbm", "catboost"):
            pytest.importorskip(library)
        pytest.importorskip("xgboost", minversion="3.2" if name == "vector-leaves" else None)
    assert found, "no model class has this scenario"
    return found


def trees(built):
    return built.trees.trees


def gaps(case, built):
    """The distances between the values of the rows and the thresholds of their features."""
    rows = np.vstack([case.X, case.background])
    return np.hstack([(rows[:, t.feature] - t.threshold)[:, t.feature >= 0] for t in trees(built)])


def small(model_class="lightgbm.Booster", **changes):
    X = np.arange(16.0).reshape(8, 2)
    return Fitted(**{"model_class": model_class, "X": X, "y": X[:, 0], "options": {}} | changes)


@pytest.mark.parametrize("name", NAMES)
def test_each_edge_has_a_truth_and_the_traits_that_it_declares(name):
    for _, case, built in edges(name):
        X, background = case.inputs()
        for reference in (background, None):
            values = Truth.of(problem_of(built, X, reference)).values
            assert values.any() or name == "constants", case.model.describe()
        assert ("multi_output" in case.traits) == (values.ndim == 3)
        assert SCENARIOS[f"fitted-{name}"].traits <= case.traits


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_case_and_its_source_give_the_same_model(name, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _, case, built in edges(name):
        stored = codec.decode(Case, json.loads(json.dumps(codec.encode(case), allow_nan=False)))
        assert stored.model.options == case.model.options
        text, namespace, presented = stored.model.source(case.model_class), {"np": np}, {}
        assert "shapcheck" not in text
        exec(text, namespace)
        exec(stored.model.present_source(case.containers[0]), {"np": np}, presented)
        (present,) = presented.values()
        again = models.read(namespace["make_model"]())
        np.testing.assert_array_equal(
            again.predict(present(stored.X)), built.predict(case.inputs()[0])
        )
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def own_options(recipe):
    """The options that a recipe sets, apart from the model's size."""
    given = {name for name, value in recipe.options.items() if value is not None}
    return given - {"n_estimators", "max_iter", "max_depth"}


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in NAMES
        if any(map(own_options, SCENARIOS[f"fitted-{name}"].edges))
        and not re.search("noisy|stopping|categor|split|unseen", name)
    ],
)
def test_the_options_of_each_recipe_change_its_model(name):
    changed = {}
    for recipe, case, built in edges(name):
        own = own_options(recipe)
        # These two objectives differ from the default only in what they take or predict.
        if not own or {"multi:softmax", "CrossEntropy"} & set(case.model.options.values()):
            continue
        options = {key: value for key, value in case.model.options.items() if key not in own}
        plain = models.read(replace(case.model, options=options).build(case.model_class))
        one, other = (Truth.of(problem_of(each, case.X, None)) for each in (plain, built))
        changed[recipe] = changed.get(recipe) or not np.array_equal(one.values, other.values)
    assert [recipe.options for recipe, has in changed.items() if not has] == []


@pytest.mark.parametrize("model_class", CLASSES)
def test_every_class_gets_the_default_ties_and_missing_values(model_class):
    scope = Scope(model_class)
    fitting = {name for name in NAMES if SCENARIOS[f"fitted-{name}"].fits(scope)}
    assert {"default", "ties", "decimals"} <= fitting
    assert ("nan" in fitting) == scope.can("nan")


@pytest.mark.parametrize("model_class", [c for c in CLASSES if "Isolation" not in c])
def test_stated_limits_still_leave_a_default_case(model_class):
    scope = Scope(model_class, max_features=1, unsupported=frozenset({"interacting"}))
    (case,) = examples(SCENARIOS["fitted-default"].attempts(scope), 1, "limits")
    assert case.truth().values.shape[1] == 1


def test_default_rows_meet_no_threshold():
    for _, case, built in edges("default"):
        assert np.abs(gaps(case, built)).min() > 1e-4


def test_ties_lie_on_thresholds_and_decimals_within_rounding_of_them():
    for name, most in (("ties", 0), ("decimals", 1e-6), ("epoch-seconds", 128)):
        for _, case, built in edges(name):
            drawn_at_random = "Extra" in case.model_class or "Isolation" in case.model_class
            assert drawn_at_random or np.abs(gaps(case, built)).min() <= most + 1e-12


@pytest.mark.parametrize("name", [name for name in NAMES if "categories" in name])
def test_categorical_models_split_on_categories(name):
    for _, case, built in edges(name):
        assert any(tree.categories for tree in trees(built)), case.model.describe()
        rows, trained = (set(each[:, 1]) for each in (case.X, case.model.X))
        assert (rows <= trained) == (not re.match("unseen|missing|fractional", name))


def test_an_idle_category_has_no_split():
    for _, _, built in edges("idle-category"):
        assert not any(tree.categories for tree in trees(built))


def test_pruning_leaves_nodes_behind():
    pytest.importorskip("xgboost")
    (built,) = (each for _, case, each in edges("pruning") if case.model_class == "xgboost.Booster")
    dumped = json.loads(built.origin.source.save_raw("json"))["learner"]["gradient_booster"][
        "model"
    ]
    assert any(int(tree["tree_param"]["num_deleted"]) for tree in dumped["trees"])


def test_early_stopping_stops():
    for _, case, built in edges("early-stopping"):
        rounds = len(trees(built)) // built.trees.n_outputs
        best = getattr(built.origin.source, "best_iteration", None)
        assert rounds < 10, case.model.describe()
        if case.model_class.startswith("xgboost."):
            assert best + 1 == rounds < built.origin.source.get_booster().num_boosted_rounds()
        if case.model.options.get("keep_training_booster"):
            assert best < built.origin.source.current_iteration()


def test_empty_leaves_are_empty():
    for recipe, _, built in edges("empty-leaves"):
        empty = np.vstack([tree.value[tree.cover == 0] for tree in trees(built)])
        assert len(empty)
        assert empty.any() == ("monotone_constraints" in recipe.options)


def test_no_game_depends_on_how_an_empty_split_is_shared():
    for name in ("default", "monotone", "empty-leaves", "losses", "dart"):
        for _, case, built in edges(name):
            for tree in trees(built):
                inner = np.flatnonzero((tree.cover == 0) & (tree.feature >= 0))
                below = np.concatenate([tree.left[inner], tree.right[inner]])
                assert not tree.value[below[tree.feature[below] < 0]].any(), case.model.describe()


def test_each_noisy_rule_can_be_read_from_exact_values():
    pytest.importorskip("sklearn")
    read = set()
    for _, case, built in edges("noisy"):
        truth = Truth.of(problem_of(built, case.X, None, interactions=True))
        read.add(structure(case.X, truth.values, truth.interactions).relation)
    assert read >= {"and", "or", "sum"}


def test_a_recipe_shrinks_to_smaller_ones_that_still_fit(capfd):
    for name in ("forest-mode", "monotone"):
        _, case, _ = edges(name)[0]
        narrow = case.with_features([2, 0])
        assert narrow.truth().values.shape[1] == 2
        smaller = list(case.simpler())
        assert len({each.key for each in (case, *smaller)}) == len(smaller) + 1
        assert min(len(each.model.X) for each in smaller) == len(case.model.X) // 2
        for each in smaller:
            each.truth()
    assert capfd.readouterr() == ("", "")


def test_restriction_moves_categories_and_constraints():
    model = small(options={"monotone_constraints": (1, 0)}, categorical=(1,)).restricted([1])
    assert (model.categorical, model.options) == ((0,), {"monotone_constraints": (0,)})


def test_description():
    model = small("lightgbm.LGBMRegressor", options={"zero_as_missing": True}, weights=np.ones(8))
    assert model.describe() == (
        "LGBMRegressor(zero_as_missing=True)\nfitted on 8 rows, with sample weights"
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"options": {"forcedsplits_filename": "x"}}, "Unknown lightgbm option"),
        ({"options": {"objective": "regression output_model=x"}}, "cannot be"),
        ({"options": {"objective": "regression\n"}}, "cannot be"),
        ({"options": {"objective": print}}, "cannot be"),
        ({"options": {"monotone_constraints": ("1 a=b",)}}, "cannot be"),
        ({"options": {"n_estimators": 10**9}}, "cannot be"),
        ({"options": {"n_estimators": 2.5}}, "cannot be"),
        ({"options": {"learning_rate": float("nan")}}, "cannot be"),
        ({"model_class": "catboost.CatBoostRegressor", "options": {"train_dir": "x"}}, "Unknown"),
        ({"model_class": "sklearn.BaggingRegressor"}, "Unknown tree model class"),
        ({"container": "exec"}, "Unknown container"),
        ({"y": np.zeros(3)}, "as many targets"),
        ({"categorical": (2,)}, "outside"),
        ({"categorical": (0,), "X": np.full((8, 2), 2.0**31)}, "code of a category"),
    ],
)
def test_hostile_recipes_are_refused(changes, message):
    with pytest.raises(UsageError, match=message):
        small(**changes)


def test_drawing_a_case_imports_no_model_library():
    script = """
import sys
from shapcheck.engine.sweep import examples
from shapcheck.scenarios import SCENARIOS, Scope
from shapcheck.scenarios.recipes import Recipe

for name in ("fitted-default", "fitted-vector-leaves", "fitted-categories"):
    examples(SCENARIOS[name].attempts(Scope("xgboost.XGBRegressor")), 1, "")
print(sorted({"xgboost", "sklearn", "pandas"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
