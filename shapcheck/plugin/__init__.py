"""`pytest --shapcheck` checks each explainer that is declared or imported in your tests.

Your own tests still run, and `-m shapcheck` selects only shapcheck's items. A setting goes in
pytest's configuration, such as `[tool.pytest.ini_options]` of `pyproject.toml`. A path in a setting
starts at that file's folder.

Implementation:

Every pytest run loads this module, so it only adds the options. It imports `hooks`, and with that
NumPy and the engine, when an option or an item's id asks for shapcheck.
"""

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
        # If a configuration file could turn updates on, every new failure would be accepted.
        if option.name != "update_baseline":
            parser.addini(f"shapcheck_{option.name}", option.help, option.ini_type, default=None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "shapcheck: an item that --shapcheck added")
    asked = ("shapcheck", "shapcheck_explainer", "shapcheck_update_baseline")
    by_id = any(map(NAMED_ID.fullmatch, config.args if hasattr(config, "args") else ()))
    if by_id or any(map(config.getoption, asked)):
        with _plain_imports(config):
            from shapcheck.plugin import hooks
        hooks.register(config)


@contextmanager
def _plain_imports(config: pytest.Config) -> Iterator[None]:
    """Suspend pytest's rewriting of asserts, which takes seconds on shapcheck and Hypothesis."""
    hook: Any = config.pluginmanager.rewrite_hook
    places = [at for at, finder in enumerate(sys.meta_path) if finder is hook]
    for at in places:
        del sys.meta_path[at]
    try:
        yield
    finally:
        for at in places:
            sys.meta_path.insert(at, hook)
