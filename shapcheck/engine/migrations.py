"""Brings baselines and reports of version 1 up to date. Version 1 kept some facts only as text."""

import re
from typing import Any

from shapcheck.checks import CHECKS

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
    """Version 1 had an entry for each item. Items with the same finding and reason are joined.

    Each keeps its case, since it has no symptom until the next update.
    """
    joined: dict[tuple[str, ...], dict[str, Any]] = {}
    seen = set()
    for old in data["entries"]:
        if old["id"] in seen:
            raise ValueError(f"it lists {old['id']} twice")
        seen.add(old["id"])
        explainer, _, name = old["id"].rpartition("::")
        key = explainer, old["group"], old["cause"], old["reason"]
        entry = joined.setdefault(key, _entry_from_1(explainer, old))
        kind, _, rest = name.partition("-")
        checks = [check for check in CHECKS if rest.endswith(f"-{check}")]
        check = max(checks, key=len, default=rest.rpartition("-")[2])
        names = {"kind": kind, "checks": [check], "scenarios": [rest.removesuffix(f"-{check}")]}
        entry["items"].append({"type": "Items", **names, "symptoms": "?@case"})
        case = {"item": name, "seed": old["seed"], "case": old["case"]}
        entry["cases"].append({"type": "KnownCase", **case})
    data["entries"] = list(joined.values())


def _entry_from_1(explainer: str, old: dict[str, Any]) -> dict[str, Any]:
    group = old["group"]
    entry = {
        "type": "Entry",
        "explainer": explainer,
        "reason": old["reason"],
        "summary": None,
        "kind": next((kind for start, kind in _KINDS.items() if group.startswith(start)), "wrong"),
        "group": group,
        "cause": old["cause"],
        "boundary": group if group.startswith("right with ") else None,
        "unexplained": None,
        "items": [],
        "cases": [],
    }
    _add_unexplained(entry)
    return entry


def report_from_1(data: dict[str, Any]) -> None:
    for failure in filter(None, (result["failure"] for result in data["results"])):
        _add_unexplained(failure)


def _add_unexplained(failure: dict[str, Any]) -> None:
    if found := _UNEXPLAINED.fullmatch(failure["group"]):
        hazard = None if found[2] == "plain input" else found[2]
        failure["unexplained"] = {"type": "Unexplained", "part": found[1], "hazard": hazard}
