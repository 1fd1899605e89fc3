"""Named families of cases, as Hypothesis strategies: plain, with one hazard, or with several."""

from collections.abc import Iterator

from shapcheck.scenarios import (
    analytic,
    backgrounds,
    containers,
    correlations,
    estimators,
    players,
    scales,
    settings,
    shapes,
    sizes,
    values,
)
from shapcheck.scenarios.composition import ordinary_case, ordinary_cases
from shapcheck.scenarios.fitted import categories, inputs, options, targets
from shapcheck.scenarios.fitted import sizes as fitted_sizes
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.mixed import mixed_scenarios
from shapcheck.scenarios.networks.catalogue import NETWORK_SCENARIOS
from shapcheck.scenarios.scenario import Ladder, Scenario, declare
from shapcheck.scenarios.scope import Scope

_MODULES = (
    analytic,
    estimators,
    backgrounds,
    values,
    scales,
    containers,
    shapes,
    sizes,
    targets,
    options,
    inputs,
    categories,
    fitted_sizes,
    settings,
    players,
    correlations,
)


def _scenarios() -> Iterator[Scenario]:
    declared = [each for module in _MODULES for each in vars(module).values()]
    for each in declared:
        if isinstance(each, Hazard):
            yield from each.scenarios()
        elif isinstance(each, Scenario):
            yield each
    yield from NETWORK_SCENARIOS.values()
    yield from mixed_scenarios([each for each in declared if isinstance(each, Hazard)])


SCENARIOS = {scenario.name: scenario for scenario in _scenarios()}

__all__ = ["SCENARIOS", "Ladder", "Scenario", "Scope", "declare", "ordinary_case", "ordinary_cases"]
