"""Brings baselines and reports of version 1 up to date. Version 1 kept some facts only as text."""

import re
from typing import Any

_UNEXPLAINED = re.compile(r"unexplained (values|base|interactions): (.*)")
# How the group of each kind of fault began. All other groups are of wrong numbers.
_KINDS = {
    "The explainer crashed": "crashed",
    "The explainer raised": "raised",
    "The call did not end": "hung",
    "The call took more": "memory",
    "The call changed": "changed",
    "A call with": "changed",
    "The explainer returned": "malformed",
    "Got ": "malformed",
    **{f"The {part} array": "malformed" for part in ("values", "base", "interactions")},
}


def baseline_from_1(data: dict[str, Any]) -> None:
    for entry in data["entries"]:
        kinds = (kind for start, kind in _KINDS.items() if entry["group"].startswith(start))
        entry["kind"] = next(kinds, "wrong")
        _add_unexplained(entry)


def report_from_1(data: dict[str, Any]) -> None:
    for failure in filter(None, (result["failure"] for result in data["results"])):
        _add_unexplained(failure)


def _add_unexplained(failure: dict[str, Any]) -> None:
    if found := _UNEXPLAINED.fullmatch(failure["group"]):
        hazard = None if found[2] == "plain input" else found[2]
        failure["unexplained"] = {"type": "Unexplained", "part": found[1], "hazard": hazard}
