"""From the options that pytest and the command line share to the objects that use them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapcheck.api.outputs import Outputs
from shapcheck.contract.errors import UsageError
from shapcheck.engine.settings import CASES_DIR, Settings, chosen_seed

Given = Mapping[str, Any]


def settings_from(given: Given, root: Path) -> Settings:
    """`given` has the options of `contract.options` by name. One that is not set is None."""
    profile = given.get("profile") or Settings.profile
    return Settings(
        seed=chosen_seed(_number(given, "seed", int), profile),
        profile=profile,
        select=tuple(given.get("select") or ()),
        deselect=tuple(given.get("deselect") or ()),
        include=tuple(given.get("include") or ()),
        isolate=not given.get("in_process"),
        **{
            name: _number(given, name, float)
            for name in ("timeout", "memory", "search_time")
            if _has(given, name)
        },
        cases_dir=_path(given, "cases") or root / CASES_DIR,
    )


def outputs_from(given: Given) -> Outputs:
    paths = {name: _path(given, name) for name in ("baseline", "json", "markdown", "html")}
    return Outputs(update_baseline=bool(given.get("update_baseline")), **paths)


def _has(given: Given, name: str) -> bool:
    return given.get(name) not in (None, "")


def _number(given: Given, name: str, kind: type) -> Any:
    try:
        return kind(str(given[name])) if _has(given, name) else None
    except ValueError:
        wanted = "an integer" if kind is int else "a number"
        raise UsageError(f"The {name} must be {wanted}, not {given[name]!r}.") from None


def _path(given: Given, name: str) -> Path | None:
    return Path(given[name]).expanduser().absolute() if _has(given, name) else None
