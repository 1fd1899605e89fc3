"""pytest's options and settings, as the engine's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

from shapcheck.api.options import outputs_from, settings_from
from shapcheck.api.outputs import Outputs
from shapcheck.contract import kinds
from shapcheck.contract.errors import UsageError
from shapcheck.contract.options import OPTIONS, Option
from shapcheck.contract.writing import check_outputs
from shapcheck.engine.baseline import Baseline
from shapcheck.engine.plan import Catalogue
from shapcheck.engine.settings import Settings
from shapcheck.plugin import EXPLAINER, NAMED_ID


@dataclass(frozen=True)
class Configuration:
    """All that the options and arguments ask for.

    Attributes:
        named: The names of explainers to check, each with the one item to run, or None for all.
        by_ids: Whether the arguments name single items, so that nothing else is wanted.
        item_names: The last part of each id among the arguments.
    """

    settings: Settings
    outputs: Outputs
    baseline: Baseline
    named: tuple[tuple[str, str | None], ...]
    by_ids: bool
    item_names: frozenset[str]

    @classmethod
    def of(cls, config: pytest.Config) -> "Configuration":
        """It also takes the ids of named explainers out of pytest's arguments."""
        with as_usage_error():
            given = {option.name: _value(config, option) for option in (EXPLAINER, *OPTIONS)}
            given["in_process"] = given["in_process"] or config.getoption("usepdb", False)
            # The workers of xdist must not each draw a fresh seed.
            given["seed"] = getattr(config, "workerinput", {}).get("shapcheck", given["seed"])
            settings, outputs = settings_from(given, config.rootpath), outputs_from(given)
            check_outputs([*outputs.reports, config.getoption("xmlpath", None)], [config.inipath])
            Catalogue.including(settings.include).narrowed(settings.select, settings.deselect)
            baseline = outputs.load_baseline()
        by_ids = bool(config.args) and all("::" in argument for argument in config.args)
        names = frozenset(argument.rpartition("::")[2] for argument in config.args)
        ids = [_split(match[1]) for match in map(NAMED_ID.fullmatch, config.args) if match]
        config.args[:] = [each for each in config.args if not NAMED_ID.fullmatch(each)]
        whole = [] if by_ids else [(name, None) for name in given["explainer"] or ()]
        return cls(settings, outputs, baseline, tuple(ids or whole), by_ids, names)


@contextmanager
def as_usage_error() -> Iterator[None]:
    """pytest shows its own UsageError as one message, with no traceback."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"shapcheck: {error}") from None


def _value(config: pytest.Config, option: Option) -> Any:
    """From the command line, or else from the settings, whose paths start at their file."""
    name = f"shapcheck_{option.name}"
    value = config.getoption(name)
    if value is not None or option.name == "update_baseline":
        return value
    try:
        value = config.getini(name)
    except (TypeError, ValueError) as error:
        raise UsageError(f"The setting {name} is not valid: {error}") from None
    if value and option.value in ("FILE", "DIR"):
        return (config.inipath.parent if config.inipath else config.rootpath) / value
    return value


def _split(named_id: str) -> tuple[str, str | None]:
    explainer, _, item = named_id.rpartition("::")
    kind, dash, _ = item.partition("-")
    return (explainer, item) if explainer and dash and kind in kinds.KINDS else (named_id, None)
