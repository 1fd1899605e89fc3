"""`shapcheck figures`: redraw the published figures and examples."""

import argparse
import io
from pathlib import Path
from typing import Any

from shapcheck.contract.extras import installed, missing
from shapcheck.contract.writing import check_outputs, write_bytes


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
    for name, figure in article.figures():
        check_outputs([path := args.out / f"{name}.png"])
        figure.savefig(png := io.BytesIO(), format="png")
        write_bytes(path, png.getvalue())
        print(f"Wrote {path}")
    for name in article.PUBLISHED:
        print(f"\n{article.factorial_text(name)}")
    return 0
