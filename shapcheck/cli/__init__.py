"""The `shapcheck` command tells its verdict by its exit code.

Exit code:
    0: PASSED. For `compare`, nothing got worse. `accuracy`, `list` and `figures` did their work.
    1: FAILED. For `compare`, something got worse.
    2: COULD NOT JUDGE, or the command could not run, as with a wrong option or a damaged file.
    130: The command was interrupted.

pytest keeps its own exit codes: 0 for PASSED, 1 for FAILED or COULD NOT JUDGE, and 4 for a wrong
option.
"""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from shapcheck.cli import audit, commands
from shapcheck.contract.errors import ShapcheckError

_COMMANDS = (
    commands.add_run,
    audit.add,
    commands.add_accuracy,
    commands.add_replay,
    commands.add_compare,
    commands.add_list,
    commands.add_figures,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shapcheck",
        description="Tells whether a SHAP explainer is right.",
        epilog="Exit codes: 0 right, 1 wrong, 2 could not judge.",
    )
    parser.add_argument("--version", action="version", version=f"shapcheck {version('shapcheck')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for add_command in _COMMANDS:
        add_command(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand. Return 0 for right, 1 for wrong, and 2 if shapcheck could not judge."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(arguments)
    try:
        code: int = args.run(args)
        sys.stdout.flush()
    except ShapcheckError as error:
        print(f"shapcheck: error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("shapcheck: error: Out of memory. Try fewer rows.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as with `| head`.
        _drop_output()
        return 2
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            print(f"shapcheck: error: {error.strerror}.", file=sys.stderr)
            _drop_output()
        else:
            sys.excepthook(*sys.exc_info())
        # Python's own exit code would be 1, which says that the explainer is wrong.
        return 2
    return code


def _drop_output() -> None:
    """Discard buffered output, which Python would fail to write again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
