"""The scenarios of this package, by name."""

from shapcheck.scenarios.networks import exact, general
from shapcheck.scenarios.scenario import Scenario

_DECLARED = (
    *exact.EACH_ACTIVATION,
    *vars(exact).values(),
    *vars(general).values(),
    *general.EACH_CELL,
)

NETWORK_SCENARIOS = {each.name: each for each in _DECLARED if isinstance(each, Scenario)}
