"""The one list of hazards: each recipe and each probe applies somewhere, and new ones work."""

from itertools import product

import numpy as np
import pytest

import shapcheck
from shapcheck.contract import kinds
from shapcheck.contract.explainer import TRAITS
from shapcheck.engine.sweep import examples
from shapcheck.scenarios import HAZARDS, SCENARIOS, Scope, declare_hazard

ARGUMENTS = (
    "background_weights",
    "link",
    "model_output",
    "groups",
    "hierarchy",
    "mean",
    "covariance",
    "mask",
)
SCOPES = [
    Scope(
        model_class,
        game,
        sampling=sampling,
        settings=ARGUMENTS,
        reads_layers=reads_layers,
        supported=frozenset(TRAITS),
    )
    for model_class, game, sampling in product(
        kinds.KIND_OF, ("interventional", "path_dependent", "conditional"), (False, True)
    )
    for reads_layers in {False, model_class == kinds.TORCH}
    if game != "path_dependent" or kinds.is_tree(model_class)
]


def drawn(scenario, scope, edges):
    return [case for case in examples(scenario.attempts(scope, edges), 1, "test") if case]


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_edge_gives_a_case_for_some_explainer(name, monkeypatch):
    """Drawing a case builds no model, so this holds whatever libraries are installed."""
    monkeypatch.setattr("shapcheck.scenarios.recipes._installed_version", lambda library: (99,))
    monkeypatch.setattr("shapcheck.scenarios.recipes.installed", lambda library: True)
    scenario = SCENARIOS[name]
    scopes = [scope for scope in SCOPES if scenario.runs_in(scope, [scope.model_class])]
    for edge in scenario.edges[: 1 if scenario.ladder else None]:
        able = (scope for scope in scopes if edge in scenario.edges_for(scope))
        assert any(drawn(scenario, scope, [edge]) for scope in able), edge


def test_an_audit_judges_rows_of_every_probe():
    lightgbm = pytest.importorskip("lightgbm")
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(200, 2)), random.integers(5, size=200)])
    data = lightgbm.Dataset(X, X[:, 0] * X[:, 1] + X[:, 2] % 2, categorical_feature=[2])
    model = lightgbm.train({"verbose": -1, "min_data_per_group": 2, "num_leaves": 6}, data, 3)
    report = shapcheck.audit(model, X[:20], explainer=lambda X: _contributions(model, X))
    assert report, report
    judged = {each.name for each in report.generated if each.rows}
    probes = {probe.name for hazard in HAZARDS for probe in hazard.probes}
    assert len(probes) == 10
    assert judged == {"ordinary values", *probes}


def _contributions(model, X):
    found = model.predict(X, pred_contrib=True)
    return found[:, :-1], found[:, -1]


def test_a_declared_hazard_puts_each_value_on_its_own_side():
    @declare_hazard
    def odd_values(threshold):
        """Values near a threshold, and infinity."""
        return [threshold + 2.0**-10, np.inf]

    in_rows, in_background = odd_values.scenarios()
    assert (in_rows.name, in_background.name) == ("odd-values-rows", "odd-values-background")
    assert in_rows.summary == "Values near a threshold, and infinity, in the rows."
    assert in_rows.traits == {"inf"}
    for side, scenario in enumerate([in_rows, in_background]):
        near, infinite = (drawn(scenario, Scope(), [edge])[0] for edge in scenario.edges)
        for at in (0, 1):
            assert (near.tables[at] % 0.25 == 2.0**-10).any() == (at == side)
            assert np.isinf(infinite.tables[at]).any() == (at == side)


@pytest.mark.parametrize("returned", [[], 1.0, None, ["text"]])
def test_a_declared_hazard_must_return_numbers(returned):
    with pytest.raises(shapcheck.UsageError, match="must return a list of one or more numbers"):
        declare_hazard(lambda threshold: returned)
