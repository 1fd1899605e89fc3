"""The built-in explainers, on cases that avoid every known fault of their libraries."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from shapcheck import Unsupported, UsageError, adapters, check, exact, models, oracles
from shapcheck.adapters.interface import translate_refusals
from shapcheck.adapters.shapiq import BUILT_INS, _class_indices
from shapcheck.cases import Analytic, Case
from shapcheck.contract import kinds
from shapcheck.contract.attribution import as_attribution
from shapcheck.engine.sweep import examples
from shapcheck.scenarios import SCENARIOS, Scope

pytestmark = pytest.mark.filterwarnings("ignore")

FOREST, CLASSIFIER = "sklearn.RandomForestRegressor", "sklearn.RandomForestClassifier"
ALL = ("values", "base", "interactions")


def explain(name, case, *, interactions=False, seed=0, budget=16):
    explainer = adapters.get(name)
    for module in (*explainer.requires, *kinds.needs(case.model_class)):
        pytest.importorskip(module)
    X, background = case.inputs()
    offered = {"interactions": interactions, "seed": seed, "budget": budget}
    returned = explainer.run(model=case.build(), X=X, background=background, **offered)
    return as_attribution(returned, case.truth().values.shape)


def drawn(name, model_class=kinds.CALLABLE, scenario="ordinary"):
    for module in kinds.needs(model_class):
        pytest.importorskip(module)
    scope, scenario = Scope.of(adapters.get(name), model_class), SCENARIOS[scenario]
    return next(filter(None, examples(scenario.attempts(scope), 5, "adapters")))


def assert_true(name, case, parts):
    found, truth = explain(name, case, interactions="interactions" in parts), case.truth()
    for part in parts:
        np.testing.assert_allclose(getattr(found, part), getattr(truth, part), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "model_class", "scenario", "parts"),
    [
        ("shap.tree", FOREST, "ordinary", ALL),
        ("shap.tree", CLASSIFIER, "fitted-multiclass", ALL),
        ("shap.tree", "catboost.CatBoostClassifier", "fitted-multiclass", ALL),
        ("shap.tree_interventional", FOREST, "ordinary", ALL[:2]),
        ("shap.tree_expected_value", "lightgbm.Booster", "ordinary", ALL[:2]),
        ("shap.exact", kinds.CALLABLE, "ordinary", ALL[:2]),
        ("shap.exact", kinds.CALLABLE, "and", ALL),
        ("shap.kernel", kinds.CALLABLE, "ordinary", ALL[:2]),
        ("shap.linear", kinds.LINEAR, "ordinary", ALL[:2]),
        ("shap.additive", kinds.CALLABLE, "ordinary", ALL[:2]),
        ("shap.partition", kinds.CALLABLE, "and", ALL[:2]),
        ("xgboost", "xgboost.Booster", "ordinary", ALL),
        ("xgboost", "xgboost.XGBClassifier", "fitted-multiclass", ALL),
        ("xgboost", "xgboost.XGBRegressor", "fitted-early-stopping", ALL),
        ("xgboost", "xgboost.XGBRegressor", "fitted-missing-marker", ALL),
        ("xgboost", "xgboost.XGBRegressor", "fitted-pandas-categories", ALL),
        ("lightgbm", "lightgbm.Booster", "fitted-multiclass", ALL[:2]),
        ("lightgbm", "lightgbm.LGBMRegressor", "fitted-sparse", ALL[:2]),
        ("lightgbm", "lightgbm.LGBMClassifier", "fitted-sparse", ALL[:2]),
        ("catboost", "catboost.CatBoostRegressor", "ordinary", ALL),
        ("catboost", "catboost.CatBoostClassifier", "fitted-multiclass", ALL),
        ("catboost.interventional", "catboost.CatBoostRegressor", "ordinary", ALL[:2]),
        ("catboost.interventional", "catboost.CatBoostClassifier", "fitted-default", ALL[:2]),
        ("shapiq.tree", FOREST, "ordinary", ALL),
        ("shapiq.tree", CLASSIFIER, "fitted-default", ALL),
        ("shapiq.tabular", kinds.CALLABLE, "and", ALL),
        ("woodelf", FOREST, "ordinary", ALL[::2]),
        ("woodelf.interventional", FOREST, "ordinary", ALL[::2]),
    ],
)
def test_true_values(name, model_class, scenario, parts):
    assert_true(name, drawn(name, model_class, scenario), parts)


def test_shapiq_is_interventional_or_says_that_it_cannot_be():
    name = "shapiq.tree_interventional"
    case = drawn(name, FOREST)
    if hasattr(pytest.importorskip("shapiq").TreeExplainer, "mode"):
        assert_true(name, case, ALL)
    else:
        with pytest.raises(Unsupported, match="no interventional"):
            explain(name, case)


@pytest.mark.parametrize(
    ("name", "model_class"),
    [
        ("shap.tree_interventional", FOREST),
        ("shap.exact", kinds.CALLABLE),
        ("shap.linear", kinds.LINEAR),
        ("shapiq.tabular", kinds.CALLABLE),
    ],
)
def test_every_background_row_counts(name, model_class):
    case = drawn(name, model_class)
    rows = np.repeat([case.X[0], -case.X[0]], [76, 75], axis=0)
    assert_true(name, replace(case, background=rows), ALL[:2])


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("shap.partition", "hierarchy"),
        ("shap.linear_conditional", "correlations"),
        ("captum.shapley_values", "groups"),
        ("captum.kernel_shap", "groups"),
        *((each.explainer.name, "ordinary") for each in BUILT_INS if each.explainer.sampling),
    ],
)
def test_other_games_and_indices(name, scenario):
    for module in (*adapters.get(name).requires, "sklearn"):
        pytest.importorskip(module)
    options = {"profile": "quick", "isolate": False, "cases_dir": None}
    report = check(name, select=[scenario, "values"], **options)
    assert report.passed, report


def test_kernel_keeps_more_than_ten_features():
    model = Analytic(oracles.linear(np.arange(1.0, 12).tolist()))
    assert_true("shap.kernel", Case(model, np.ones((1, 11)), np.zeros((1, 11))), ALL[:2])


@pytest.mark.parametrize("name", ["shap.kernel_sampled", "shap.permutation", "shap.sampling"])
def test_samplers_follow_their_seed_and_budget_and_leave_the_global_generator_alone(name):
    rule = oracles.and_model([0.5] * 3).placed([0, 1, 2], 7)
    case = Case(Analytic(rule), np.full((1, 7), 0.75), np.full((1, 7), 0.25))
    explain(name, case)  # Importing a library may draw numbers.
    state = np.random.get_state()
    first, again, *others = (explain(name, case, seed=s, budget=4).values for s in (0, 0, 1, 2, 3))
    np.testing.assert_equal(np.random.get_state(), state)
    np.testing.assert_array_equal(first, again)
    assert any((other != first).any() for other in others)
    np.testing.assert_allclose(
        explain(name, case, budget=1000).values, case.truth().values, atol=0.06
    )


def test_the_interactions_of_shap_exact_are_shapley_taylor_indices():
    case = drawn("shap.exact", scenario="ordinary")
    found = explain("shap.exact", case, interactions=True).interactions
    taylor = exact(case.build(), case.X, case.background, index="stii", interactions=True)
    np.testing.assert_allclose(found, taylor.interactions, atol=1e-12)
    assert not np.allclose(found, case.truth().interactions)


@pytest.mark.parametrize("model_class", kinds.TREE_CLASSES)
def test_shapiq_is_asked_for_each_class_and_refuses_several_targets(model_class):
    for scenario in ("fitted-default", "fitted-multiclass", "fitted-multi-output"):
        if not SCENARIOS[scenario].fits(Scope(model_class)):
            continue
        case = drawn("shapiq.tree_interventional", model_class, scenario)
        built = case.build()
        if scenario == "fitted-multi-output":
            with pytest.raises(Unsupported, match="several targets"):
                _class_indices(built)
        else:
            assert len(_class_indices(built)) == models.read(built).n_outputs


def test_catboost_is_not_asked_for_what_could_abort_it():
    case = drawn("catboost.interventional", "catboost.CatBoostRegressor", "fitted-growth")
    with pytest.raises(Unsupported, match="only for symmetric trees"):
        explain("catboost.interventional", case)


def test_shapiq_refuses_catboost_trees_that_are_not_symmetric():
    name = "shapiq.tree_interventional"
    with pytest.raises(Unsupported, match=r"oblivious_trees|no interventional"):
        explain(name, drawn(name, "catboost.CatBoostRegressor", "fitted-growth"))


def test_the_diagonal_of_shap_exact_is_its_own(monkeypatch):
    exact = pytest.importorskip("shap").ExactExplainer
    explain_row = exact.explain_row

    def with_sevens(self, *row, **options):
        found = explain_row(self, *row, **options)
        if found["values"].ndim == 2:
            np.fill_diagonal(found["values"], 7)
        return found

    monkeypatch.setattr(exact, "explain_row", with_sevens)
    found = explain("shap.exact", drawn("shap.exact", scenario="and"), interactions=True)
    assert (np.diagonal(found.interactions, axis1=1, axis2=2) == 7).all()


def test_woodelf_without_shap_refuses_catboost(monkeypatch):
    case = drawn("woodelf", "catboost.CatBoostRegressor")
    for name in ("shap", "shap.explainers", "shap.explainers._tree"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(Unsupported, match="another package"):
        explain("woodelf", case)


def test_a_library_refuses_linear_trees():
    lightgbm = pytest.importorskip("lightgbm")
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = lightgbm.train({"linear_tree": True, "verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 2)
    with pytest.raises(Unsupported, match="linear trees"):
        adapters.get("lightgbm")(model, X)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (NotImplementedError("Later."), "Later."),
        (ValueError("vector-leaf is not yet supported."), "vector-leaf is not yet supported."),
        (
            ValueError("[10:11:12] a.cc:1: It is not implemented\nStack trace: x"),
            "It is not implemented",
        ),
    ],
)
def test_deliberate_errors_are_refusals(error, reason):
    with pytest.raises(Unsupported) as refusal, translate_refusals():
        raise error
    assert str(refusal.value) == reason


@pytest.mark.parametrize(
    "accident",
    [
        lambda: 1 < "a",
        lambda: 1 + "a",
        lambda: np.isnan("a"),
        lambda: (0).__len__,
        lambda: np.float64(1)[1:],
    ],
)
def test_accidents_are_not_refusals(accident):
    with pytest.raises((TypeError, AttributeError, IndexError)), translate_refusals():
        accident()


def test_a_fork_is_called_in_place_of_shap(monkeypatch):
    def tree(model, feature_perturbation):
        return SimpleNamespace(expected_value=model, shap_values=lambda X, check_additivity: -X)

    monkeypatch.setitem(sys.modules, "myfork", SimpleNamespace(TreeExplainer=tree))
    fork = adapters.get("shap.tree@myfork")
    assert (fork.name, fork.requires) == ("shap.tree@myfork", ("myfork",))
    assert fork(7, 2, None, False) == (-2, 7, None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shap.tre", "Did you mean 'shap.tree'"),
        ("shapiq.tree@mine", "Only the shap explainers"),
        ("shap.tree@", "not the name of a module"),
        ("shap.tree@my-fork", "not the name of a module"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(UsageError, match=message):
        adapters.get(name)


def test_getting_an_adapter_imports_no_library():
    script = """
import sys
from shapcheck import adapters

found = [adapters.get(name) for name in adapters.NAMES]
assert [each.name for each in found] == list(adapters.NAMES)
print(sorted({module for each in found for module in each.requires} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
