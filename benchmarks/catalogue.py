"""Rewrite the tables of checks and scenarios in docs/catalogue.md from the code.

Run `python -m benchmarks.catalogue` after you add, rename or describe a check or a scenario.
"""

import re
from pathlib import Path

from shapcheck import scenarios
from shapcheck.checks import CHECKS
from shapcheck.scenarios import SCENARIOS, Scenario, fitted
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.networks.catalogue import NETWORK_SCENARIOS

PAGE = Path(__file__).parents[1] / "docs" / "catalogue.md"
FOR_SAMPLERS = {"on average": "On average", "each run": "Each run", "only": "Only", "never": "No"}


def declared_in(*modules):
    for module in modules:
        for each in vars(module).values():
            if isinstance(each, Hazard):
                yield from each.scenarios()
            elif isinstance(each, Scenario):
                yield each


def table(heads, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def cells(entry):
    return f"`{entry.name}`", entry.summary.removesuffix(".").replace("|", r"\|")


def runs_in(group):
    if group == "core":
        return "Every scenario"
    names = [
        f"`{each.name}`"
        for each in SCENARIOS.values()
        if group in each.groups and not (group == "axioms" and each.name in NETWORK_SCENARIOS)
    ]
    return ", ".join(names) + (" and the networks" if group == "axioms" else "")


def tables():
    """The text between each pair of markers. A scenario of no listed module is under "declared"."""
    sections = {
        "plain": declared_in(scenarios.analytic),
        "estimates": declared_in(scenarios.estimators),
        "rows": declared_in(scenarios.backgrounds),
        "values": declared_in(scenarios.values, scenarios.scales),
        "containers": declared_in(scenarios.containers),
        "trees": declared_in(scenarios.shapes),
        "fitted": declared_in(fitted.targets, fitted.options, fitted.inputs, fitted.categories),
        "networks": NETWORK_SCENARIOS.values(),
        "mixtures": [SCENARIOS["mixed"], SCENARIOS["fitted-mixed"]],
    }
    sections = {name: list(found) for name, found in sections.items()}
    sizes = list(declared_in(scenarios.sizes, fitted.sizes))
    placed = {each.name for found in (sizes, *sections.values()) for each in found}
    sections["declared"] = [each for each in SCENARIOS.values() if each.name not in placed]
    groups = dict.fromkeys(check.group for check in CHECKS.values())
    return {
        "checks": table(
            ("Check", "Property", "Group", "For samplers"),
            [(*cells(c), c.group, FOR_SAMPLERS[c.samplers]) for c in CHECKS.values()],
        ),
        "groups": table(("Group", "Runs in"), [(group, runs_in(group)) for group in groups]),
        "sizes": table(
            ("Scenario", "Cases", "Largest if thorough"),
            [(*cells(s), f"{(*s.edges, *s.ladder.further)[-1]:,} {s.ladder.unit}") for s in sizes],
        ),
    } | {name: table(("Scenario", "Cases"), map(cells, found)) for name, found in sections.items()}


def refreshed(page):
    for name, text in tables().items():
        before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->)(.*)(?=<!-- /{name} -->)", page)
        page = f"{before}\n{text}\n{after}"
    return page


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text("utf-8")), "utf-8")
