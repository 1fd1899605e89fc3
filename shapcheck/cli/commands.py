"""The subcommands of `shapcheck`, except for `audit`, which has a module of its own.

Each has a function that adds its parser, and one that runs it and returns the exit code. The second
imports what it needs itself, so that `shapcheck --help` does not wait for NumPy and the engine.
"""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapcheck.contract import extensions
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import installed, missing
from shapcheck.contract.files import check_outputs, is_stream, write_bytes, write_text
from shapcheck.contract.options import OPTIONS
from shapcheck.contract.words import counted

if TYPE_CHECKING:
    from shapcheck.engine.plan import Item
    from shapcheck.reports.report import Report

_LAYOUT = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"


@contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Yield a function to call with the work done, the total and an optional label.

    The bar appears only if the work takes a while. A log cannot redraw a line, so there the bar
    is printed every 15 seconds.
    """
    from tqdm import tqdm

    # tqdm's monitor is a thread, and workers are forked while the bar is shown.
    tqdm.monitor_interval = 0
    delay, pause = (1, 0.1) if sys.stderr.isatty() else (15, 15)
    pace = {"delay": delay, "mininterval": pause, "miniters": 0}
    with tqdm(total=1.0, bar_format=_LAYOUT, leave=False, file=sys.stderr, **pace) as bar:

        def show(done: float, total: float, label: str = "") -> None:
            bar.set_description_str(label, refresh=False)
            bar.update(min(done / total, 0.999) - bar.n)

        yield show


def exit_code(report: "Report") -> int:
    """Return 0 for PASSED, 1 for FAILED and 2 for COULD NOT JUDGE."""
    return 0 if report.passed else 1 if report.failures else 2


# `shapcheck run`: the whole suite, for one or more explainers


def add_run(subparsers: Any) -> None:
    parser = subparsers.add_parser("run", help="check explainers, and show them side by side")
    parser.add_argument(
        "explainers",
        nargs="+",
        metavar="NAME",
        help="a built-in name or pattern, package.module:function, or file.py::function",
    )
    for option in OPTIONS:
        parser.add_argument(f"--{option.flag}", **option.for_argparse)
    detail = parser.add_mutually_exclusive_group()
    detail.add_argument(
        "-v", "--verbose", action="store_true", help="show every scenario and remark"
    )
    detail.add_argument(
        "-q", "--quiet", action="store_true", help="show only findings and the verdict"
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from shapcheck.api.checking import run_targets
    from shapcheck.api.suite_run import config_from, outputs_from
    from shapcheck.reports import suite
    from shapcheck.reports.writers import to_text
    from shapcheck.runners.targets import resolve

    config, outputs = config_from(vars(args), Path.cwd()), outputs_from(vars(args))
    targets = {target.label: target for name in args.explainers for target in resolve(name)}
    report = run_targets(list(targets.values()), config, outputs, iter if args.quiet else _track)
    print(to_text(suite.terminal_document(report.run, args.verbose - args.quiet)))
    return exit_code(report)


def _track(items: "list[Item]") -> "Iterator[Item]":
    """Yield the items of a run, and show which one is running."""
    if not sys.stderr.isatty():
        print(f"Running up to {counted(len(items), 'item')}.", file=sys.stderr, flush=True)
    with progress_bar() as show:
        for done, item in enumerate(items):
            show(done, len(items), item.id)
            yield item


# `shapcheck replay`: one saved case


def add_replay(subparsers: Any) -> None:
    parser = subparsers.add_parser("replay", help="run a saved case again")
    parser.add_argument("case", metavar="CASE", help="a JSON file that a failure named")
    parser.add_argument(
        "--explainer",
        metavar="NAME",
        help="the explainer, named as for `run` (default: the built-in one that the file names)",
    )
    parser.add_argument(
        "--write-test", metavar="FILE", type=Path, help="write the failure as a standalone test"
    )
    for option in OPTIONS:
        if option.name in ("timeout", "memory", "in_process"):
            parser.add_argument(f"--{option.flag}", **option.for_argparse)
    parser.set_defaults(run=_replay)


def _replay(args: argparse.Namespace) -> int:
    from shapcheck.api.checking import replay
    from shapcheck.api.suite_run import config_from
    from shapcheck.reports.bug import bug_report

    if args.write_test and os.path.lexists(args.write_test) and not is_stream(args.write_test):
        raise UsageError(f"{args.write_test} exists already. Delete it, or name another file.")
    check_outputs([args.write_test], [args.case])
    limits = config_from(vars(args), Path.cwd())
    report = replay(
        args.case,
        args.explainer,
        isolate=limits.isolate,
        timeout=limits.timeout,
        memory=limits.memory,
    )
    (result,) = report.results
    print(f"{result.id}: {result.status}\n\n{bug_report(result)}".strip())
    if args.write_test and result.failure and result.failure.test:
        write_text(args.write_test, result.failure.test)
        print(f"\nThe regression test is in {args.write_test}.")
    elif args.write_test:
        print("\nThe case does not fail, so no test was written.")
    return exit_code(report)


# `shapcheck accuracy`: the error of estimators against their model evaluations


def add_accuracy(subparsers: Any) -> None:
    summary = "compare estimators by their error against counted model evaluations"
    parser = subparsers.add_parser("accuracy", help=summary, description=summary)
    option = parser.add_argument
    option("estimators", nargs="+", metavar="NAME", help="sampling explainers, named as for `run`")
    option(
        "--budgets",
        nargs="+",
        type=int,
        metavar="N",
        help="the budgets to try, in evaluations per feature (default: 4 16 64)",
    )
    option(
        "--features",
        nargs="+",
        type=int,
        metavar="N",
        help="the numbers of features to try (default: 10 50 200)",
    )
    option(
        "--games",
        nargs="+",
        metavar="NAME",
        help="the kinds of test model: triples, rules or both (default)",
    )
    option(
        "--seeds", type=int, metavar="N", help="how many runs to average for a point (default: 8)"
    )
    option("--seed", type=int, metavar="N", help="the seed of those runs (default: 0)")
    option("--json", type=Path, metavar="FILE", help="write the points as JSON")
    option("--html", type=Path, metavar="FILE", help="write the table and the plot as one page")
    option("--plot", type=Path, metavar="FILE", help="write the plot (.png, .svg or .pdf)")
    parser.set_defaults(run=_accuracy)


def _accuracy(args: argparse.Namespace) -> int:
    from shapcheck.api.checking import accuracy
    from shapcheck.reports.accuracy import PICTURES

    check_outputs([args.json, args.html, args.plot])
    if args.plot and args.plot.suffix.lower() not in PICTURES:
        raise UsageError(f"--plot needs a file name that ends in {', '.join(PICTURES)}.")
    if args.plot and not installed("matplotlib"):
        raise missing("matplotlib", "--plot")
    names = "budgets", "features", "games", "seeds", "seed"
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    with progress_bar() as progress:
        report = accuracy(args.estimators, progress=progress, **options)
    # The files come first, so that a closed pipe, as after `| head`, does not lose them.
    try:
        for path, text in ((args.json, report.to_json), (args.html, report.to_html)):
            if path:
                write_text(path, text())
        if args.plot:
            report.save(args.plot)
    finally:
        print(report)
    return 0


# `shapcheck compare`: what changed between two JSON reports


def add_compare(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "compare",
        help="show what changed between two JSON reports",
        epilog="Exit codes: 0 nothing got worse, 1 something did, 2 could not compare.",
    )
    parser.add_argument("old", metavar="OLD", help="a report that --json wrote")
    parser.add_argument("new", metavar="NEW", help="a later report, or a report on a fork")
    parser.set_defaults(run=_compare)


def _compare(args: argparse.Namespace) -> int:
    from shapcheck.reports import writers
    from shapcheck.reports.compare import Changes
    from shapcheck.reports.run import REPORT_FORMAT

    changes = Changes(REPORT_FORMAT.load(args.old), REPORT_FORMAT.load(args.new))
    print(writers.to_text(changes.document()))
    return int(changes.is_worse)


# `shapcheck list`: what is available

_SUBJECTS = ("explainers", "scenarios", "checks", "extensions")


def add_list(subparsers: Any) -> None:
    parser = subparsers.add_parser("list", help="show the explainers, scenarios and checks")
    parser.add_argument("subject", nargs="?", choices=_SUBJECTS, help="list only this subject")
    parser.set_defaults(run=_list)


def _list(args: argparse.Namespace) -> int:
    from shapcheck import adapters
    from shapcheck.checks import CHECKS
    from shapcheck.scenarios import SCENARIOS

    built_in = {name: _about(adapters.get(name)) for name in adapters.NAMES}
    added = {
        name: f"from {point.value}" for name, point in extensions.offered("explainers").items()
    }
    tables = {
        "explainers": built_in | added,
        "scenarios": {name: scenario.summary for name, scenario in SCENARIOS.items()},
        "checks": {name: check.summary for name, check in CHECKS.items()},
        "extensions": {
            name: f"{group[:-1]} from {point.value}; add it with --include {name}"
            for group in extensions.INCLUDABLE
            for name, point in extensions.offered(group).items()
        }
        | {
            name: f"cause from {point.value}"
            for name, point in extensions.offered("causes").items()
        },
    }
    subjects = [args.subject] if args.subject else _SUBJECTS
    print("\n\n".join(f"{each.capitalize()}\n{_table(tables[each])}" for each in subjects))
    return 0


def _about(explainer: Any) -> str:
    """Describe a built-in explainer in one line."""
    absent = [module for module in explainer.requires if not installed(module)]
    facts = [
        explainer.game.replace("_", "-"),
        *(["sampling"] if explainer.sampling else []),
        f"for {', '.join(dict.fromkeys(name.partition('.')[0] for name in explainer.models))}",
    ]
    return ", ".join(facts) + (f" ({absent[0]} is not installed)" if absent else "")


def _table(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows), default=0)
    return "\n".join(f"  {name:<{width}}  {text}" for name, text in rows.items()) or "  none"


# `shapcheck figures`: the published figures and examples


def add_figures(subparsers: Any) -> None:
    summary = "draw the patterns of AND, OR and sum models, and print the factorial examples"
    parser = subparsers.add_parser("figures", help=summary, description=summary)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("shapcheck-figures"),
        metavar="DIR",
        help="the folder for the five PNG files (default: %(default)s)",
    )
    parser.set_defaults(run=_figures)


def _figures(args: argparse.Namespace) -> int:
    from shapcheck.patterns import article

    for library in ("matplotlib", "sklearn", "xgboost"):
        if not installed(library):
            raise missing(library, "`shapcheck figures`")
    for name, figure in article.figures():
        check_outputs([path := args.out / f"{name}.png"])
        figure.savefig(png := io.BytesIO(), format="png")
        write_bytes(path, png.getvalue())
        print(f"Wrote {path}")
    for name in article.PUBLISHED:
        print(f"\n{article.factorial_text(name)}")
    return 0
