"""The pytest plugin. Every pytest run loads this module, so the rest waits for the flag."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from shapcheck.contract.options import OPTIONS, Option

EXPLAINER = Option(
    "explainer", "NAME", "check this built-in name or package.module:function too", repeats=True
)
# pytest prints the id of a named explainer's item relative to the working folder.
NAMED_ID = re.compile(r"(?:.*[/\\])?shapcheck::(.+)")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shapcheck", "checking SHAP explainers")
    group.addoption("--shapcheck", action="store_true", help="check the declared explainers")
    for option in (EXPLAINER, *OPTIONS):
        group.addoption(f"--shapcheck-{option.flag}", **option.for_argparse)
        # Left on in a file, an update would accept every new failure.
        if option.name != "update_baseline":
            parser.addini(f"shapcheck_{option.name}", option.help, option.ini_type, default=None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "shapcheck: an item that --shapcheck added")
    asked = ("shapcheck", "shapcheck_explainer", "shapcheck_update_baseline")
    by_id = any(map(NAMED_ID.fullmatch, config.args if hasattr(config, "args") else ()))
    if by_id or any(map(config.getoption, asked)):
        with _plain_imports(config):
            from shapcheck.plugin.collection import Collection
            from shapcheck.plugin.configuration import Configuration
            from shapcheck.plugin.reporting import Reporting

        configuration = Configuration.of(config)
        collection = Collection(configuration)
        config.pluginmanager.register(collection, "shapcheck-collection")
        config.pluginmanager.register(Reporting(configuration, collection), "shapcheck-reporting")


@contextmanager
def _plain_imports(config: pytest.Config) -> Iterator[None]:
    """pytest takes seconds to rewrite the asserts of plugins, such as shapcheck and Hypothesis."""
    hook: Any = config.pluginmanager.rewrite_hook
    places = [at for at, finder in enumerate(sys.meta_path) if finder is hook]
    for at in places:
        del sys.meta_path[at]
    try:
        yield
    finally:
        for at in places:
            sys.meta_path.insert(at, hook)
