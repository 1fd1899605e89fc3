"""Other indices, groups, hierarchies and the conditional game, as declarations of an explainer."""

import re
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

import shapcheck
from fixtures import games
from fixtures.mutants import WRONG, blackbox
from shapcheck import UsageError
from shapcheck.cases import Analytic, Case
from shapcheck.contract.codec import decode, encode
from shapcheck.games import Conditional, Interventional, declared_index
from shapcheck.games.hierarchies import linkage, pruned
from shapcheck.models import Function
from shapcheck.oracles import Oracle, Power, Product, Step
from shapcheck.truth import Problem, Truth

declare = partial(shapcheck.explainer, game="interventional", max_features=7, precision="float64")
conditional = partial(declare, game="conditional")
RANDOM = np.random.default_rng(0)
X, BACKGROUND = RANDOM.normal(size=(3, 5)), RANDOM.normal(size=(4, 5))
MERGES = ((1, 3), (0, 4), (2, 5), (6, 7))


def check(explainer, *select, **options):
    options = {"profile": "quick", "cases_dir": None} | options
    return shapcheck.check(explainer, select=select, **options)


def failure_of(report):
    assert not report.passed
    return max((r.failure for r in report.results if r.failure), key=lambda each: each.insight)


def analytic(*terms, width=5):
    return Analytic(Oracle(terms, ((-1.0, 1.0),) * width))


def truth_of(case, index="shapley"):
    return case.solve(case.model.read(None, "callable"), declared_index(index, None, case.game))


def by_rule(rule, index, order, change=lambda found: found):
    @declare(index=index, order=order)
    def explain(model, X, background):
        return change(games.terms_of(rule, games.table_of(model, X, background), order))

    return explain


def as_matrix(found, share=0.5):
    matrix = found.values[:, None] * np.eye(found.values.shape[1])
    for members, term in found.terms.items():
        if len(members) == 2:
            matrix[:, members[0], members[1]] = matrix[:, members[1], members[0]] = share * term
    return found.values, found.base, matrix


def test_owen_values_equal_the_mean_over_the_orders_that_keep_clusters_together():
    steps = tuple(Step(j, ">", 0.0) for j in (4, 1, 2, 0))
    model = analytic(Product(2.0, steps, "xor"), Product(1.0, (Power(3), Power(1), Power(2))))
    background = np.vstack([BACKGROUND, np.where([1, 0, 1, 0, 0], X[0], 2)])
    game = Interventional(background, hierarchy=MERGES)
    expected, _ = games.owen(games.table_of(model.oracle, X, background), linkage(MERGES))
    closed = truth_of(Case(model, X, background).with_game(game))
    function = Function(lambda rows: model.oracle(rows)[:, None], 5)
    for truth in (closed, Truth.of(Problem(function, X, game, closed.problem.index))):
        np.testing.assert_allclose(truth.values, expected, atol=1e-12)
    assert np.abs(expected - model.oracle.values(X, background)).max() > 0.01


def test_a_hierarchy_is_a_linkage_matrix_with_any_of_its_players():
    scipy = pytest.importorskip("scipy.cluster.hierarchy")
    assert pruned(MERGES, [3, 2, 0]) == ((1, 0), (2, 3))
    assert scipy.is_valid_linkage(linkage(MERGES))
    assert scipy.to_tree(linkage(MERGES)).count == 5


def test_the_conditional_game_equals_the_integral_of_the_density():
    terms = Product(2.0, (Power(0), Power(1))), Product(-1.0, (Power(1, 2),))
    model = analytic(*terms, Product(0.5, (Power(0),)), width=3)
    mean, covariance = X[1, :3], np.array([[1, 0.5, -0.3], [0.5, 2, 0.6], [-0.3, 0.6, 0.7]])
    x, table = X[0, :3], []
    for known in games.masks_of(3):
        axes = [[x[j]] if known[j] else mean[j] + np.linspace(-12, 12, 49) for j in range(3)]
        points = np.array(list(product(*axes)))
        distances = ((points - mean) @ np.linalg.inv(covariance) * (points - mean)).sum(axis=1)
        table.append(np.average(model.oracle(points), weights=np.exp(-distances / 2)))
    case = Case(model, x[None], x[None]).with_game(Conditional(mean=mean, covariance=covariance))
    truth = truth_of(decode(Case, encode(case)))
    np.testing.assert_allclose(truth.problem.table[0, 0], table, atol=1e-9)
    np.testing.assert_allclose(truth.values, games.shapley(np.array([table]))[0], atol=1e-9)
    assert abs(truth.values[0, 2]) > 0.01, "an unused feature gets credit"


@pytest.mark.parametrize(
    "explainer",
    [
        by_rule(games.banzhaf, "banzhaf", 1, lambda found: found.values),
        by_rule(games.banzhaf, "banzhaf", 2),
        by_rule(games.sii, "sii", 3),
        by_rule(games.sii, "sii", 2, as_matrix),
        by_rule(games.stii, "stii", 2, as_matrix),
        by_rule(games.stii, "stii", 3),
    ],
)
def test_an_index_from_its_definition_passes(explainer):
    report = check(explainer, "ordinary", "symmetric", "and", "small-shapes")
    assert report.passed, report


@pytest.mark.parametrize(("index", "order"), [("k-sii", 3), ("fsii", 2)])
def test_the_result_of_exact_passes(index, order):
    @declare(index=index, order=order, models="multi_output_callable")
    def explain(model, X, background):
        return shapcheck.exact(model, X, background, index=index, order=order)

    report = check(explain, "ordinary")
    assert report.passed, report


def without_triples(found):
    return replace(found, terms={each: t for each, t in found.terms.items() if len(each) < 3})


@pytest.mark.parametrize(
    ("explainer", "key"),
    [
        (by_rule(games.sii, "stii", 2), "other-index:SII"),
        (by_rule(games.sii, "k-sii", 2), "other-index:SII"),
        (by_rule(games.stii, "fsii", 2), "other-index:STII"),
        (by_rule(games.stii, "sii", 3), "other-index:STII"),
        (by_rule(games.sii, "banzhaf", 1), "other-index:Shapley values"),
        (by_rule(games.sii, "sii", 2, partial(as_matrix, share=1)), "pair-terms:doubled"),
    ],
)
def test_another_index_is_named(explainer, key):
    assert failure_of(check(explainer, "ordinary", "values", "shape")).cause_key == key


@pytest.mark.parametrize(
    ("explainer", "words"),
    [
        (by_rule(games.sii, "sii", 2, lambda found: found.values), "for single players only"),
        (by_rule(games.sii, "sii", 3, without_triples), "indices are wrong"),
        (by_rule(games.sii, "sii", 2, lambda f: replace(f, values=-f.values)), "`values` differs"),
        (by_rule(games.sii, "sii", 2, lambda f: replace(f, terms={(1, 0): f.base})), "(1, 0)"),
    ],
)
def test_wrong_or_missing_terms_fail(explainer, words):
    assert words in failure_of(check(explainer, "ordinary", "values", "shape")).headline


@pytest.mark.parametrize(("rule", "passes"), [(games.stii, True), (games.sii, False)])
def test_a_sampler_is_judged_on_every_term(rule, passes):
    @declare(index="stii", sampling=True, max_features=4)
    def explain(model, X, background, seed, budget):
        found = games.by_sampling(games.stii, model, X, background, seed, budget)
        pairs = games.by_sampling(rule, model, X, background, seed, budget).terms
        return replace(found, terms={each: t for each, t in pairs.items() if len(each) == 2})

    assert check(explain, "bias", "values").passed is passes


def test_a_matrix_of_shapley_taylor_indices_beside_shapley_values():
    def explain(model, X, background):
        table = games.table_of(model, X, background)
        return *games.shapley(table), as_matrix(games.terms_of(games.stii, table, 2))[2]

    assert check(declare(pairs="stii")(explain), "ordinary").passed
    failure = failure_of(check(declare()(explain), "ordinary", "off-diagonals"))
    assert failure.cause_key == "other-pair-index:stii"


def test_groups_and_hierarchies_pass_from_their_definitions():
    @declare(models=["callable", "multi_output_callable"], max_features=9)
    def explain(model, X, background, groups, hierarchy):
        table = games.table_of(model, X, background, groups)
        return games.shapley(table) if hierarchy is None else games.owen(table, hierarchy)

    report = check(explain, "groups", "hierarchy")
    assert report.passed, report
    assert {r.scenario for r in report.results if r.cases} == {"groups", "hierarchy"}


def gaussian(covariance_of=lambda given: given, **options):
    @conditional()
    def explain(model, X, mean, covariance):
        table = games.gaussian_table(model, X, mean, covariance_of(covariance), **options)
        return games.shapley(table)

    return explain


def test_the_conditional_game_passes_from_its_definition():
    report = check(gaussian())
    assert report.passed, report
    assert not any(r.cases for r in report.results if r.check == "unused")


@pytest.mark.parametrize(
    ("explainer", "scenario", "key"),
    [
        (WRONG["columns_summed_by_group"], "groups", "groups-summed"),
        (WRONG["groups_sorted"], "groups", "features-permuted"),
        (WRONG["hierarchy_ignored"], "hierarchy", "hierarchy-ignored"),
        (gaussian(lambda given: np.diag(np.diag(given))), "ordinary", "correlations-ignored"),
        (gaussian(with_variance=False), "ordinary", "variance-ignored"),
    ],
)
def test_a_wrong_game_fails_and_is_named(explainer, scenario, key):
    assert failure_of(check(explainer, scenario, "values")).cause_key == key


@pytest.mark.parametrize(
    ("wrong", "right", "scenario"),
    [
        (by_rule(games.sii, "stii", 2), by_rule(games.stii, "stii", 2), "ordinary"),
        (WRONG["columns_summed_by_group"], None, "groups"),
        (WRONG["hierarchy_ignored"], None, "hierarchy"),
        (gaussian(with_variance=False), gaussian(), "ordinary"),
    ],
)
def test_a_failure_is_saved_and_has_a_regression_test(wrong, right, scenario, tmp_path):
    def of_players(model, X, background, groups=None, hierarchy=None):
        table = games.table_of(model, X, background, groups)
        return games.shapley(table) if hierarchy is None else games.owen(table, hierarchy)

    failure = failure_of(check(wrong, scenario, "values", cases_dir=tmp_path))
    assert failure.case.n_features <= 3
    assert failure_of(check(wrong, scenario, "values", cases_dir=tmp_path)).saved == failure.saved
    test = {"__name__": "test"}
    exec(failure.test, test)
    name = re.search(r"returned = (\w+)\(", failure.test)[1]
    test[name] = wrong
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        test["test_values"]()
    test[name] = right or of_players
    test["test_values"]()


def test_a_regression_test_compares_the_terms():
    @declare(index="sii", max_features=2)
    def doubled(model, X, background):
        found = games.terms_of(games.sii, games.table_of(model, X, background), 2)
        pairs = {each: 2 * term for each, term in found.terms.items() if each[1:]}
        return shapcheck.Attribution(found.values, found.base, terms=pairs)

    text = failure_of(check(doubled, "and", "values")).test
    wrong, mended = {"__name__": "test"}, {"__name__": "test"}
    exec(text, wrong)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        wrong["test_values"]()
    exec(text.replace("2 * term for", "term for"), mended)
    mended["test_values"]()


def test_a_plain_declaration_gets_none_of_these_scenarios():
    explainer = declare()(lambda model, X, background: blackbox.exact(model, X, background))
    report = check(explainer, "and", "groups", "hierarchy", "correlations", "values")
    assert {result.scenario for result in report.results} == {"and"}


@pytest.mark.parametrize(
    ("options", "function", "words"),
    [
        ({"order": 2}, lambda X: X, "needs one of the indices"),
        ({"index": "sii", "order": 0}, lambda X: X, "positive integer"),
        ({"index": "sii"}, lambda X, hierarchy: X, "defines Owen values"),
        ({"index": "sii", "pairs": "stii"}, lambda X: X, "needs index=.shapley"),
        ({"game": "conditional"}, lambda X, background: X, "must take `mean`"),
        ({"game": "conditional", "models": "xgboost"}, lambda mean, covariance: 0, "quadratic"),
    ],
)
def test_an_unclear_declaration_is_refused(options, function, words):
    with pytest.raises(UsageError, match=words):
        declare(**options)(function)
