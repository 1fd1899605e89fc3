"""`shapcheck figures`: redraw the published figures and examples."""

import argparse
from pathlib import Path
from typing import Any

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import installed, missing


def add(subparsers: Any) -> None:
    summary = "draw the patterns of AND, OR and sum models, and print the factorial examples"
    parser = subparsers.add_parser("figures", help=summary, description=summary)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("shapcheck-figures"),
        metavar="DIR",
        help="the folder for the five PNG files (default: %(default)s)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from shapcheck.patterns import article

    for library in ("matplotlib", "sklearn", "xgboost"):
        if not installed(library):
            raise missing(library, "`shapcheck figures`")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        for name, figure in article.figures():
            figure.savefig(path := args.out / f"{name}.png")
            print(f"Wrote {path}")
    except OSError as error:
        raise UsageError(f"Cannot write to {args.out}: {error}. Choose another --out.") from error
    for name in article.PUBLISHED:
        print(f"\n{article.factorial_text(name)}")
    return 0
