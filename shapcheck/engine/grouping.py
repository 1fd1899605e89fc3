"""Gathers the failures that seem to share a cause, so that one bug reads as one finding."""

from collections.abc import Iterable

from shapcheck.contract.attribution import Part
from shapcheck.engine.results import Result, Unexplained

# So many unrelated hazards are unlikely to hit as many separate bugs.
_MANY_HAZARDS = 5
# One change to the declaration settles all of these.
_UNDECLARED = "undeclared limits"


def grouped(results: Iterable[Result]) -> list[list[Result]]:
    """By their own groups. Unexplained ones are merged where the whole run suggests it."""
    failures = {result: result.failure for result in results if result.failure}
    groups = {r: _UNDECLARED if failure.limit else failure.group for r, failure in failures.items()}
    limits = {
        _unit(r): failure.group
        for r, failure in failures.items()
        if failure.boundary and not failure.limit
    }
    families: dict[tuple[str, str, Part], dict[Result, str | None]] = {}
    for result, failure in failures.items():
        if failure.unexplained is None:
            continue
        if _unit(result) in limits:
            groups[result] = limits[_unit(result)]
        else:
            key = result.explainer, result.kind.partition("_")[0], failure.unexplained.part
            families.setdefault(key, {})[result] = failure.unexplained.hazard
    for (_, _, part), hazards in families.items():
        # Each option of a fitted model has its own code in a library, so those stay apart.
        written = {
            r: hazard for r, hazard in hazards.items() if not r.scenario.startswith("fitted-")
        }
        if None in hazards.values():
            groups.update(dict.fromkeys(hazards, str(Unexplained(part))))
        elif len(set(written.values())) >= _MANY_HAZARDS:
            groups.update(dict.fromkeys(written, str(Unexplained(part))))
    gathered: dict[tuple[str, str], list[Result]] = {}
    for result, group in groups.items():
        gathered.setdefault((result.explainer, group), []).append(result)
    return list(gathered.values())


def most_telling(results: Iterable[Result]) -> Result:
    """The failure that stands for its group."""
    # On a tie, `max` gives the earliest, which is the one that was shrunk in full.
    return max(results, key=lambda result: result.failure.insight if result.failure else ())


def _unit(result: Result) -> tuple[str, str, str]:
    return result.explainer, result.kind, result.scenario
