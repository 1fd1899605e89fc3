"""The verdicts on fixtures/blind, whose explainers were written without a look at the scenarios.

Run `python -m benchmarks.blind`. It needs all four tree libraries. Each run is on the default
profile with seed 0, and stops at its first failure. The exit code is 1 for any wrong verdict.
"""

import argparse
import sys
from fnmatch import fnmatchcase

from benchmarks.detection import first_problem, row
from fixtures.blind import SETS


def failures(explainers, patterns):
    """Print a row for each explainer. Return how many failed, and how many were run."""
    names = [name for name in explainers if any(fnmatchcase(name, each) for each in patterns)]
    count = 0
    for name in names:
        failed, errors = first_problem(explainers[name], seed=0)
        count += failed is not None
        cause = failed and (failed.cause or failed.failure.boundary or failed.failure.needs)
        remark = f"ERROR in {errors[0].name}: {errors[0].reason[:200]!r}" if errors else ""
        row(name, failed.name if failed else "none", cause or "", remark)
    return count, len(names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for explainers' names")
    parser.add_argument("--set", choices=SETS, default="second", help="which blind set to run")
    options = parser.parse_args()
    chosen, patterns = SETS[options.set], options.only
    row("Explainer", "First failure", "Cause", "")
    row(*["---"] * 4)
    caught, wrong = failures(chosen.WRONG, patterns)
    accused, right = failures(chosen.RIGHT, patterns)
    print(
        f"\nCaught {caught} of {wrong} wrong explainers. Accused {accused} of {right} right ones."
    )
    return int(caught < wrong or accused > 0)


if __name__ == "__main__":
    sys.exit(main())
