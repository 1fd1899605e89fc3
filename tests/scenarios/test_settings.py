"""Each setting meets every recipe of every hazard, and this file lists the pairs that cannot."""

from collections import defaultdict
from functools import cache
from itertools import product

import pytest

import shapcheck
from fixtures import games
from fixtures.mutants import RIGHT, WRONG
from fixtures.mutants.declare import CALLABLES, black_box
from fixtures.mutants.inputs import CLAIMED, by_name
from shapcheck.contract import kinds
from shapcheck.contract.explainer import OPTIONAL_ARGUMENTS, TRAITS
from shapcheck.scenarios import HAZARDS, SCENARIOS, Scope
from shapcheck.scenarios.recipes import compose_case
from shapcheck.scenarios.training import CLASS_TASKS

SETTINGS = {hazard.name: hazard for hazard in HAZARDS if hazard.is_setting}


def scope_of(model_class, game="interventional"):
    """The scope of an explainer that claims everything. Some recipes need `max_features`."""
    most = 13 if model_class in (kinds.MULTI_OUTPUT, "lightgbm.LGBMClassifier") else None
    claims = {"settings": OPTIONAL_ARGUMENTS, "supported": frozenset(TRAITS)}
    return Scope(model_class, game, most, **claims)


def needs_fitting(hazard, recipe):
    return recipe.constraints.get("fitted")


def is_for_no_classifier(hazard, recipe):
    classes = [name for name in kinds.TREE_CLASSES if name.endswith(("Classifier", "Booster"))]
    is_possible = recipe.fitted is not False and recipe.task in (None, *CLASS_TASKS)
    return not (is_possible and any(recipe.fits(scope_of(name)) for name in classes))


def is_outside_the_conditional_game(hazard, recipe):
    classes = *kinds.CALLABLES, *kinds.LINEARS
    return not any(recipe.fits(scope_of(name, "conditional")) for name in classes)


def is_not_quadratic(hazard, recipe):
    """A boolean rule, or a softmax."""
    if hazard.name != "callable-outputs":
        return recipe.returns == "bool"
    return compose_case(scope_of(kinds.MULTI_OUTPUT), 0, {"": recipe}).model.link is not None


# The only pairs that may never meet: a setting, a test of the other recipe, and the reason.
APART = [
    ("link", needs_fitting, "A fitted model's raw output is no probability."),
    ("link", lambda hazard, _: hazard.name == "linear-classes", "It gives log-odds already."),
    ("fitted-probability", is_for_no_classifier, "Only a fitted classifier has probabilities."),
    ("correlations", is_outside_the_conditional_game, "It needs trees, NaN or a background."),
    ("correlations", is_not_quadratic, "The truth is known for quadratic models alone."),
]


@cache
def met_recipes():
    """For each setting, the recipes that are in some case with it. No model is built."""
    met = defaultdict(set)
    games = "interventional", "conditional"
    for name, kind, game in product(("settings", "fitted-settings"), kinds.KINDS, games):
        every = (scope_of(each, game) for each in kinds.KINDS[kind])
        scopes = [each for each in every if SCENARIOS[name].runs_in(each, [each.model_class])]
        design = SCENARIOS[name].design(scopes, "test")
        for mixture in design:
            design.met(mixture)
            recipes = set(mixture.parts.values())
            for setting in (each for each in mixture.parts if each.is_setting):
                if not recipes <= met[setting.name] and (case := mixture.case):
                    # One feature has no hierarchy.
                    assert {*setting.arguments} <= {*case.settings()} or case.n_features == 1
                    met[setting.name] |= recipes
    return met


def test_every_optional_argument_is_set_by_one_setting():
    given = [name for hazard in SETTINGS.values() for name in hazard.arguments]
    # Only images have a mask, and they join no mixture.
    assert sorted([*given, "mask"]) == sorted(OPTIONAL_ARGUMENTS)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_meets_every_recipe_but_the_listed_ones(name, monkeypatch):
    monkeypatch.setattr("shapcheck.scenarios.recipes._installed_version", lambda library: (99,))
    monkeypatch.setattr("shapcheck.scenarios.recipes.installed", lambda library: True)
    never_met = [
        (hazard.name, recipe.constraints)
        for hazard in SCENARIOS["settings"].hazards
        if not hazard.is_setting and {*hazard.arguments}.isdisjoint(SETTINGS[name].arguments)
        for recipe in hazard.recipes
        if recipe not in met_recipes()[name]
        and not any(setting == name and holds(hazard, recipe) for setting, holds, _ in APART)
    ]
    assert never_met == []


def test_the_design_has_every_recipe_of_every_hazard():
    listed = {recipe for hazard in SCENARIOS["settings"].hazards for recipe in hazard.recipes}
    assert {recipe for hazard in HAZARDS for recipe in hazard.recipes} <= listed


@black_box(models=CALLABLES, supported=CLAIMED, max_features=8, precision="float64")
def with_weights_and_link(model, X, background, background_weights, link):
    return by_name(model, X, background, background_weights, link)


@black_box(models=CALLABLES, max_features=11)
def with_players(model, X, background, groups, hierarchy):
    table = games.table_of(model, X, background, groups)
    return games.shapley(table) if hierarchy is None else games.owen(table, hierarchy)


def conditional(precision):
    @shapcheck.explainer(game="conditional", max_features=8, precision=precision)
    def right(model, X, mean, covariance):
        gaussian = mean.astype(precision), covariance.astype(precision)
        return games.shapley(games.gaussian_table(model, X, *gaussian))

    return right


def judged(explainer, *select, **options):
    for library in {library for name in explainer.classes for library in kinds.needs(name)}:
        pytest.importorskip(library)
    return shapcheck.check(explainer, select=select, cases_dir=None, **options)


@pytest.mark.parametrize(
    ("explainer", "select"),
    [
        (with_weights_and_link, "settings link-certainty"),
        (with_players, "settings deep-hierarchy"),
        (conditional("float64"), "settings correlations"),
        (conditional("float32"), "correlations"),
        (RIGHT["with_probabilities"], "fitted-settings"),
        (RIGHT["with_rescaled_probabilities"], "fitted-settings"),
        (RIGHT["one_row_per_order"], "rare-gains"),
        (RIGHT["kernel_sampled"], "rare-gains"),
    ],
)
def test_a_right_explainer_passes_with_no_case_in_doubt(explainer, select):
    report = judged(explainer, *select.split(), "values", "base")
    assert report.passed, report
    assert {each.status for each in report.results} == {"passed"}


@pytest.mark.parametrize(
    ("mutant", "scenario", "without_hazard"),
    [
        ("sigmoid_ignored", "fitted-probability", "fitted-binary"),
        ("softmax_for_one_against_all", "fitted-settings", "fitted-probability"),
        ("tiny_weighted_games_skipped", "settings", "mixed"),
        ("hierarchy_cut_at_8_levels", "deep-hierarchy", "hierarchy"),
        ("fixed_ridge", "correlations", "ordinary"),
        ("condition_capped_at_1000", "correlations", "ordinary"),
        ("rare_gains_trimmed", "rare-gains", "bias"),
    ],
)
def test_a_fault_needs_the_combination(mutant, scenario, without_hazard):
    assert judged(WRONG[mutant], scenario, "values").failures
    assert judged(WRONG[mutant], without_hazard, "values").passed


def test_a_failure_names_the_setting_and_the_hazard():
    (found,) = judged(WRONG["softmax_for_one_against_all"], "fitted-settings", "values").failures
    assert found.failure.case.hazards == ("fitted-multiclass", "fitted-probability")


def test_the_quick_profile_runs_a_costly_scenario_only_by_its_name():
    def scenarios(*select):
        report = judged(with_players, *select, "base", profile="quick")
        return {each.scenario for each in report.results}

    assert scenarios("s*s") == {"small-shapes"}
    assert scenarios("settings") == {"settings"}
