"""`shapcheck run`: the whole suite for one or more explainers."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapcheck.contract.options import OPTIONS

if TYPE_CHECKING:
    from shapcheck.engine.plan import Item
    from shapcheck.reports.report import Report


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("run", help="check explainers, and show them side by side")
    parser.add_argument(
        "explainers",
        nargs="+",
        metavar="NAME",
        help="a built-in name or pattern, package.module:function, or file.py::function",
    )
    for option in OPTIONS:
        parser.add_argument(f"--{option.flag}", **option.for_argparse)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from shapcheck.api.checking import run_targets
    from shapcheck.api.options import outputs_from, settings_from
    from shapcheck.runners.targets import resolve

    settings, outputs = settings_from(vars(args), Path.cwd()), outputs_from(vars(args))
    targets = {target.label: target for name in args.explainers for target in resolve(name)}
    report = run_targets(list(targets.values()), settings, outputs, _track)
    print(report)
    return exit_code(report)


def exit_code(report: "Report") -> int:
    return 0 if report.passed else 1 if report.failures else 2


def _track(items: "list[Item]") -> "Iterator[Item]":
    """Show which item runs, if someone is watching."""
    for done, item in enumerate(items):
        if sys.stderr.isatty():
            print(f"\r\033[K{done / len(items):4.0%} {item.id}"[:80], end="", file=sys.stderr)
        yield item
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr)
