"""Gathers the failures that seem to share a cause, so that one bug reads as one finding."""

from collections.abc import Iterable

from shapcheck.engine.results import Result

_UNEXPLAINED = "unexplained "
_PLAIN = "plain input"
# So many unrelated hazards are unlikely to hit as many separate bugs.
_MANY_HAZARDS = 5


def unexplained(part: str, hazard: str = _PLAIN) -> str:
    """The group for a wrong part of the output that no known cause fits."""
    return f"{_UNEXPLAINED}{part}: {hazard}"


def grouped(results: Iterable[Result]) -> list[list[Result]]:
    """By their own groups. Unexplained ones are merged where the whole run suggests it."""
    groups = {result: result.failure.group for result in results if result.failure}
    limits = {_unit(r): group for r, group in groups.items() if r.failure and r.failure.boundary}
    loose = [result for result, group in groups.items() if group.startswith(_UNEXPLAINED)]
    families: dict[tuple[str, str, str], list[Result]] = {}
    for result in loose:
        if _unit(result) in limits:
            groups[result] = limits[_unit(result)]
        else:
            library, part = result.kind.partition("_")[0], groups[result].partition(":")[0]
            families.setdefault((result.explainer, library, part), []).append(result)
    for (_, _, part), family in families.items():
        plain = f"{part}: {_PLAIN}"
        # Each option of a fitted model has its own code in a library, so those stay apart.
        written = [result for result in family if not result.scenario.startswith("fitted-")]
        if any(groups[result] == plain for result in family):
            groups.update(dict.fromkeys(family, plain))
        elif len({groups[result] for result in written}) >= _MANY_HAZARDS:
            groups.update(dict.fromkeys(written, plain))
    gathered: dict[tuple[str, str], list[Result]] = {}
    for result, group in groups.items():
        gathered.setdefault((result.explainer, group), []).append(result)
    return list(gathered.values())


def _unit(result: Result) -> tuple[str, str, str]:
    return result.explainer, result.kind, result.scenario
