"""`shapcheck replay`: one saved case."""

import argparse
import os
from pathlib import Path
from typing import Any

from shapcheck.cli.run import exit_code
from shapcheck.contract.errors import UsageError
from shapcheck.contract.options import OPTIONS


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("replay", help="run a saved case again")
    parser.add_argument("case", metavar="CASE", help="a JSON file that a failure named")
    parser.add_argument(
        "--explainer", metavar="NAME", help="as for `run` (default: the file's, if it is built in)"
    )
    parser.add_argument(
        "--write-test", metavar="FILE", type=Path, help="write the failure as a standalone test"
    )
    for option in OPTIONS:
        if option.name in ("timeout", "memory", "in_process"):
            parser.add_argument(f"--{option.flag}", **option.for_argparse)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from shapcheck.api.options import settings_from
    from shapcheck.api.replaying import replay
    from shapcheck.contract.writing import check_outputs, is_stream, write_text
    from shapcheck.reports.bug import bug_report

    if args.write_test and os.path.lexists(args.write_test) and not is_stream(args.write_test):
        raise UsageError(f"{args.write_test} exists already. Delete it, or name another file.")
    check_outputs([args.write_test], [args.case])
    limits = settings_from(vars(args), Path.cwd())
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
