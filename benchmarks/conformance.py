"""Run every built-in explainer, and rewrite the conformance table in docs/findings.md.

Run `python -m benchmarks.conformance [FOLDER]`. It needs all the extras. With a folder, the JSON
report of each explainer is kept there, and one that is there already is used again.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

from shapcheck import Report, adapters
from shapcheck.checks import CHECKS
from shapcheck.reports.run import installed_versions

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
TABLE = re.compile(r"(<!-- conformance -->\n).*(<!-- /conformance -->)", re.DOTALL)
# These take too long for a random search.
QUICK = "shapiq.* woodelf*"
# A scenario belongs to the first family that has a pattern for it, and otherwise to Plain.
FAMILIES = {
    "Categories": "*categor*",
    "Missing": "*nan* inf-* fitted-inf fitted-missing-marker",
    "Thresholds": "*ties* zero* fitted-decimals fitted-epoch-seconds",
    "Scale": "tiny-* huge-*puts offset-* outliers-* uneven-effects",
    "Types": "float32 integers memory-order *dataframes column-dtypes *sparse*",
    "Outputs": "several-outputs fitted-multi* fitted-vector-leaves callable-outputs",
    "Options": "background-weights link fitted-probability groups hierarchy correlations",
    "Size": "many-[!w]* fitted-many-* long-path deep-tree huge-tree",
    "Mixed": "*mixed",
    "Fitted": "fitted-*",
}
COLUMNS = ("Plain", *reversed(FAMILIES), "Interactions")
LETTERS = {"sklearn": "S", "xgboost": "X", "lightgbm": "L", "catboost": "C"}


def matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


def run_of(name, folder):
    profile = "quick" if matches(name, QUICK) else "default"
    path = folder / f"{name}.{profile}.json"
    if not path.exists() or Report.load(path).run.versions != installed_versions():
        print(f"Running {name}", flush=True)
        path.unlink(missing_ok=True)
        command = [sys.executable, "-m", "shapcheck", "run", name, "--profile", profile]
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        # Saved cases would run first, so each run starts in an empty folder.
        with tempfile.TemporaryDirectory() as empty:
            options = {"cwd": empty, "env": environment, "stdout": subprocess.DEVNULL}
            subprocess.run([*command, "--seed", "0", "--json", path], **options)
    run = Report.load(path).run
    if run.obstacles:
        sys.exit(f"shapcheck could not judge {name}. See {path}.")
    return run


def column_of(result):
    if CHECKS[result.check].part == "interactions":
        return "Interactions"
    return next((f for f in FAMILIES if matches(result.scenario, FAMILIES[f])), "Plain")


def outcome_of(failure):
    if failure.fault.is_fatal:
        return "crash"
    return "raises" if failure.fault.kind == "raised" else "**wrong**"


def cell(results, with_letters):
    """Each way of failing, with the libraries of the models on which it is seen."""
    libraries = defaultdict(set)
    for result in results:
        if result.status == "failed":
            libraries[outcome_of(result.failure)].add(result.kind.partition("_")[0])
    parts = []
    for outcome, seen in sorted(libraries.items()):
        letters = "".join(LETTERS[each] for each in LETTERS if with_letters and each in seen)
        parts.append(f"{outcome} {letters}".strip())
    statuses = {result.status for result in results}
    otherwise = "ok" if "passed" in statuses else "refused" if "refused" in statuses else ""
    return ", ".join(parts) or otherwise


def row(name, run):
    libraries = {result.kind.partition("_")[0] for result in run.results}
    columns = defaultdict(list)
    for result in run.results:
        columns[column_of(result)].append(result)
    if not any(r.is_verdict and r.check == "matrix-shape" for r in columns["Interactions"]):
        # Without a matrix, the checks of this column have seen only values.
        del columns["Interactions"]
    counts = run.counts()
    return (
        f"`{name}`" + ("" if run.profile == "default" else f" ({run.profile})"),
        " / ".join(f"{counts[status]:,}" for status in ("passed", "failed", "refused")),
        *(cell(columns[column], len(libraries) > 1) for column in COLUMNS),
    )


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    rows = [row(name, run_of(name, folder)) for name in adapters.NAMES]
    header = ("Explainer", "Passed / failed / refused", *COLUMNS)
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    versions = ", ".join(f"{name} {version}" for name, version in installed_versions().items())
    table = "\n".join([*lines, "", f"Versions: {versions}.", ""])
    PAGE.write_text(TABLE.sub(rf"\g<1>{table}\g<2>", PAGE.read_text("utf-8")), "utf-8")
    print(table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
