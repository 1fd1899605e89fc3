"""List the built-in hazards and scenarios, and load the hazards of other packages.

A hazard or scenario is listed by being assigned to a name in one of the modules below. Their order
is the order of the test items. It also decides which hazards the covering design mixes, and
baselines hold fingerprints of those cases.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import ModuleType

from shapcheck.contract import extensions
from shapcheck.contract.errors import UsageError
from shapcheck.scenarios import estimates, networks, plain, sizes, views
from shapcheck.scenarios.hazards import arguments, containers, data, fitting, rows, trees, values
from shapcheck.scenarios.mixtures import mixed_scenarios
from shapcheck.scenarios.recipes import Hazard
from shapcheck.scenarios.scenario import Scenario

_MODULES = plain, estimates, rows, values, containers, trees, sizes, fitting, data, arguments


def declared_in(*modules: ModuleType) -> Iterator[Scenario]:
    """Yield the scenarios of these modules, with those of their hazards."""
    for each in (each for module in modules for each in vars(module).values()):
        if isinstance(each, Hazard):
            yield from each.scenarios()
        elif isinstance(each, Scenario):
            yield each


HAZARDS = tuple(h for module in _MODULES for h in vars(module).values() if isinstance(h, Hazard))
NETWORK_SCENARIOS = {
    each.name: each
    for each in (*networks.EACH_ACTIVATION, *declared_in(networks), *networks.EACH_CELL)
}
VIEW_SCENARIOS = {each.name: each for each in declared_in(views)}
SCENARIOS = {
    each.name: each
    for each in (*declared_in(*_MODULES), *NETWORK_SCENARIOS.values(), *mixed_scenarios(HAZARDS))
} | VIEW_SCENARIOS
# The control: a fault that shows here too is not due to a hazard.
ORDINARY = plain.ordinary


def control_for(kind: str) -> Scenario:
    """Return the scenario without a hazard for this kind of model."""
    return views.CONTROLS.get(kind, ORDINARY)


def load_hazard(name: str) -> Hazard:
    """Import an entry point of `shapcheck.hazards`. Its scenarios and its probe get that name."""
    loaded: Hazard = extensions.load("hazards", name, Hazard)
    hazard = replace(loaded, name=name, probes=[replace(each, name=name) for each in loaded.probes])
    taken = {*SCENARIOS, *(probe.name for each in HAZARDS for probe in each.probes)}
    if clashes := taken & {name, *(each.name for each in hazard.scenarios())}:
        raise UsageError(f"{min(clashes)!r} is built in. Give the hazard {name!r} another name.")
    return hazard


def hazards_including(names: str | Iterable[str]) -> tuple[Hazard, ...]:
    """Return the built-in hazards, and those of the extensions with these names."""
    added = [names] if isinstance(names, str) else dict.fromkeys(names)
    return *HAZARDS, *map(load_hazard, added)
