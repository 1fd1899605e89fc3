"""The verdicts on fixtures/blind, whose explainers were written without a look at the scenarios.

Run `python -m benchmarks.blind`. It needs all four tree libraries. Each run is on the default
profile with seed 0, and stops at its first failure. The exit code is 0 if every verdict is right,
apart from the known misses, and 1 otherwise.
"""

import argparse
import sys
from fnmatch import fnmatchcase

from benchmarks.detection import up_to_first_failure
from benchmarks.harness import row
from fixtures.blind import SETS

# To catch either, the suite would have to fail a common idiom that is right in ordinary use.
KNOWN_MISSES = {
    "output_aliases_buffer": "it is wrong only for a model that returns a view of its input",
    "conversion_outlives_refit": "it is wrong only if the model is fitted again between two calls",
}


def verdicts(explainers, patterns):
    """Print a row for each explainer, and return the verdicts by name."""
    found = {}
    for name, explainer in explainers.items():
        if not any(fnmatchcase(name, each) for each in patterns):
            continue
        run = up_to_first_failure(explainer, seed=0)
        if run.failures:
            (failed,) = run.failures
            found[name], item, cause = "FAILED", failed.name, failed.cause
            remark = failed.failure.boundary or failed.failure.needs
        elif run.obstacles:
            found[name], item, cause, remark = "COULD NOT JUDGE", "", "", "; ".join(run.obstacles)
        else:
            found[name], item, cause = "PASSED", "", ""
            remark = name in KNOWN_MISSES and f"a known miss: {KNOWN_MISSES[name]}"
        row(name, found[name], item, cause or "", remark or "")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="second", help="the set to run")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for explainers' names")
    options = parser.parse_args()
    chosen = SETS[options.set]
    row("Explainer", "Verdict", "First failure", "Cause", "Remark")
    row(*["---"] * 5)
    wrong, right = verdicts(chosen.WRONG, options.only), verdicts(chosen.RIGHT, options.only)
    if not wrong and not right:
        parser.error(f"no explainer of the {options.set} set matches --only")
    caught, accused = ([*each.values()].count("FAILED") for each in (wrong, right))
    unjudged = [*wrong.values(), *right.values()].count("COULD NOT JUDGE")
    print(
        f"\nCaught {caught} of {len(wrong)} wrong explainers. "
        f"Accused {accused} of {len(right)} right ones. {unjudged} got no verdict."
    )
    missed = {name for name, verdict in wrong.items() if verdict == "PASSED"}
    return int(bool(missed - KNOWN_MISSES.keys() or accused or unjudged))


if __name__ == "__main__":
    sys.exit(main())
