"""Hazards compose: every class meets them, every pair meets, and Hypothesis searches among them."""

from itertools import combinations

import numpy as np
import pytest

import shapcheck
from fixtures.mutants.blackbox import dense, exact
from shapcheck.contract import kinds
from shapcheck.contract.extensions import installed
from shapcheck.engine import mixtures
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import plan
from shapcheck.engine.session import Session
from shapcheck.games import SHAPLEY
from shapcheck.reports.bug import bug_report
from shapcheck.runners.targets import target_of
from shapcheck.scenarios import SCENARIOS, Scope
from shapcheck.scenarios.mixtures import CoveringDesign, Mixture
from shapcheck.scenarios.recipes import compose_case

TREES = [c for c in kinds.TREE_CLASSES if all(map(installed, kinds.needs(c)))]


def declared(function=None, unsupported=(), **options):
    """Without most containers, which keeps the design small."""
    options["unsupported"] = ["dataframe", "sparse", "strided", *unsupported]

    def right(model, X, background):
        return exact(model, X, background)

    return shapcheck.explainer(game="interventional", **{"max_features": 6} | options)(
        function or right
    )


def trials(explainer, scenario, **options):
    settings = RunConfig(select=(scenario, "values"), isolate=False, cases_dir=None, **options)
    (item,) = plan(target_of(explainer), settings)
    return list(Session(settings).sweep(item.unit).trials(interactions=False))


def designed(scenario, scopes):
    choices = {scope: scenario.choices(scope) for scope in scopes}
    design, found = CoveringDesign(choices, scenario.fitted, "test"), []
    for mixture in design:
        design.met(mixture)
        found.append(mixture)
    return choices, found


@pytest.mark.parametrize(
    ("name", "kind"), [("mixed", "callable"), ("mixed", "xgboost"), ("fitted-mixed", "lightgbm")]
)
def test_every_two_hazards_that_agree_meet_in_few_cases(name, kind):
    scenario = SCENARIOS[name]
    choices, found = designed(scenario, filter(scenario.fits, map(Scope, kinds.KINDS[kind])))
    met = {frozenset(pair) for mixture in found for pair in combinations(mixture.parts, 2)}
    wanted = {
        frozenset((one, other))
        for hazards in choices.values()
        for one, other in combinations(hazards, 2)
        if one.aspect != other.aspect or one.aspect == "value"
        if any(a.agrees_with(b.constraints) for a in hazards[one] for b in hazards[other])
    }
    assert wanted <= met
    assert len(found) < len(wanted) / 4


def test_each_hazard_of_a_mixture_is_in_its_case():
    _, found = designed(SCENARIOS["mixed"], [Scope()])
    seen = {"nan": np.isnan, "inf": np.isinf, "zeros": lambda rows: rows == 0}
    shown = [
        is_there(np.vstack([mixture.case.X, mixture.case.background])).any()
        for mixture in found
        for name, is_there in seen.items()
        if name in mixture.case.hazards
    ]
    assert len(shown) > 10
    assert all(shown)


@pytest.mark.parametrize("model_class", TREES)
def test_every_class_meets_the_hazards_of_values_containers_and_rows(model_class):
    scope = Scope(model_class)
    names = ["ties-rows", "zeros-background", "integers", "memory-order", "repeated-background"]
    names += [f"{value}-rows" for value in ("nan", "inf") if scope.can(value)]
    names += ["many-rows", "many-background-rows", "fitted-mixed"]
    assert [name for name in names if not SCENARIOS[name].fits(scope)] == []


def test_each_edge_and_each_class_of_a_kind_gets_a_fixed_case():
    pytest.importorskip("lightgbm")
    pytest.importorskip("sklearn")
    edges, explainer = SCENARIOS["near-ties-rows"].edges, declared(models="lightgbm")
    cases = [trial.case for trial in trials(explainer, "near-ties-rows", profile="quick")]
    assert {case.model_class for case in cases} == set(explainer.classes)
    assert len(cases) == len(edges) + 2 * (len(explainer.classes) - 1)


def test_a_mixture_is_cut_to_the_hazards_that_are_needed():
    choices = SCENARIOS["mixed"].choices(Scope())
    parts = {h: r[0] for h, r in choices.items() if h.name in ("nan", "inf", "zeros", "many-rows")}
    least = Mixture(Scope(), False, 0, parts).needed(
        lambda fewer: np.isnan(fewer.case.X).any() and len(fewer.case.X) > 100
    )
    assert least.case.hazards == ("many-rows", "nan")


def test_the_report_of_a_mixed_failure_names_its_hazards():
    def infinity_beside_nan(model, X, background):
        X = dense(X)
        return exact(model, np.nan_to_num(X, nan=np.nan) if np.isnan(X).any() else X, background)

    explainer, select = declared(infinity_beside_nan), ["mixed", "values"]
    (result,) = shapcheck.check(explainer, select=select, cases_dir=None).results
    assert "inf + nan: it failed only with all of these" in bug_report(result)


def test_the_design_goes_round_what_the_explainer_refuses():
    def refuses_nan(model, X, background):
        if np.isnan(dense(X)).any() or np.isnan(dense(background)).any():
            raise shapcheck.Unsupported("no missing values")
        return exact(model, X, background)

    def pairs(found):
        answered = (t for t in found if not isinstance(t.reply().outcome, str))
        return {pair for trial in answered for pair in combinations(trial.case.hazards, 2)}

    by_declaration = pairs(trials(declared(unsupported=["nan"]), "mixed"))
    assert pairs(trials(declared(refuses_nan), "mixed")) == by_declaration


def test_the_default_profile_has_the_same_mixtures_in_every_run():
    first, second = ([t.case.key for t in trials(declared(), "mixed")] for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("limit", "scenario"),
    [
        ({"max_background": 1}, "many-background-rows"),
        ({"max_background": 1}, "repeated-background"),
        ({"max_features": 3}, "many-features"),
    ],
)
def test_a_scenario_whose_hazard_a_limit_removes_did_not_apply(limit, scenario):
    report = shapcheck.check(declared(**limit), select=[scenario, "values"], cases_dir=None)
    ((option, value),) = limit.items()
    assert [result.status for result in report.results] == ["skipped"]
    assert f"declares {option}={value}" in report.results[0].reason


def test_the_steered_search_finds_what_no_hazard_holds():
    def flushes_tiny_values(model, X, background):
        values, base = exact(model, X, background)
        return np.where((dense(X) != 0) & (np.abs(dense(X)) < 1e-60), 0, values), base

    def failures(**options):
        explainer, select = declared(flushes_tiny_values), ["mixed", "values"]
        return shapcheck.check(explainer, select=select, cases_dir=None, seed=0, **options).failures

    assert not failures(search_time=600)
    (found,) = failures(profile="thorough", search_time=600)
    # Hypothesis's draws depend on the modules that are loaded, and so do the other hazards.
    assert "drawn-values" in found.failure.case.hazards
    assert ((found.failure.case.X != 0) & (np.abs(found.failure.case.X) < 1e-60)).any()


def test_the_search_is_steered_by_the_share_of_the_bound_and_ends_with_its_time(monkeypatch):
    def slightly_off(model, X, background):
        values, base = exact(model, X, background)
        return values * (1 + 1e-7), base

    shares, ticks = [], iter(range(10**6))
    monkeypatch.setattr(mixtures, "target", shares.append)
    monkeypatch.setattr(mixtures, "time", type("Clock", (), {"monotonic": ticks.__next__}))
    found = trials(declared(slightly_off), "mixed", profile="thorough", search_time=30)
    assert 20 < len(shares) <= 30
    assert 0 < max(shares) < 1
    assert max(map(mixtures.error_share, found[-16:])) == max(shares)


def own_output(model, rows):
    """By the library alone, with the rows exactly as an explainer gets them."""
    library = type(model).__module__.partition(".")[0]
    if library == "xgboost" and not hasattr(model, "get_booster"):
        rows = pytest.importorskip("xgboost").DMatrix(rows, enable_categorical=True)
    options = {
        "xgboost": {"output_margin": True},
        "lightgbm": {"raw_score": True},
        "catboost": {"prediction_type": "RawFormulaVal"},
    }
    return model.predict(rows, **options.get(library, {}))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_class", [c for c in TREES if c.endswith(("Regressor", "Booster"))])
def test_a_library_itself_takes_each_container_as_the_truth_does(model_class):
    scope = Scope(model_class)
    for hazard in (h for h in SCENARIOS["mixed"].hazards if h.aspect == "container"):
        for recipe in (r for r in hazard.recipes if r.fits(scope)):
            case = compose_case(scope, 0, {hazard.name: recipe})
            model = case.build()
            truth = case.solve(case.model.read(model, model_class), SHAPLEY)
            own = own_output(model, case.inputs()[0])
            np.testing.assert_allclose(own, truth.prediction, 1e-6, err_msg=case.containers[0])


def test_a_leaf_that_was_nearly_a_split_on_categories_is_read_as_a_leaf():
    pytest.importorskip("sklearn", minversion="1.10")
    hazards = {hazard.name: hazard for hazard in SCENARIOS["mixed"].hazards}
    scope = Scope("sklearn.ExtraTreesRegressor")
    recipes = {
        name: hazards[name].for_mixing(scope)[0] for name in ("fitted-growth", "fitted-categories")
    }

    def has_such_a_leaf(case):
        nodes = np.hstack([tree.tree_.__getstate__()["nodes"] for tree in case.build().estimators_])
        return ((nodes["split_kind"] > 0) & (nodes["left_child"] < 0)).any()

    case = next(filter(has_such_a_leaf, (compose_case(scope, seed, recipes) for seed in range(40))))
    assert case.truth().values.any()
