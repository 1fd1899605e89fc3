"""`shapcheck replay`: one saved case."""

import argparse
from pathlib import Path
from typing import Any

from shapcheck.cli.run import exit_code
from shapcheck.contract.errors import UsageError
from shapcheck.contract.options import OPTIONS


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("replay", help="run a saved case again")
    parser.add_argument("case", metavar="CASE", help="a JSON file that a failure named")
    parser.add_argument("--explainer", metavar="NAME", help="in place of the one in the file")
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
    from shapcheck.contract.documents import write_text
    from shapcheck.reports.bug import bug_report

    if args.write_test and args.write_test.exists():
        raise UsageError(f"{args.write_test} exists already. Delete it, or name another file.")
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
