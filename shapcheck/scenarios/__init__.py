"""Named families of cases, each with at most one hazard, as Hypothesis strategies."""

from shapcheck.scenarios import (
    analytic,
    backgrounds,
    containers,
    estimators,
    shapes,
    sizes,
    values,
)
from shapcheck.scenarios.fitted import inputs, options
from shapcheck.scenarios.ordinary import ordinary_cases
from shapcheck.scenarios.scenario import Ladder, Scenario, declare
from shapcheck.scenarios.scope import Scope

_MODULES = (analytic, estimators, backgrounds, values, containers, shapes, sizes, options, inputs)

SCENARIOS = {
    scenario.name: scenario
    for module in _MODULES
    for scenario in vars(module).values()
    if isinstance(scenario, Scenario)
}

__all__ = ["SCENARIOS", "Ladder", "Scenario", "Scope", "declare", "ordinary_cases"]
