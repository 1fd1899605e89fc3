"""Run the built-in explainers, and rewrite a conformance table in docs/findings.md.

Run `python -m benchmarks.conformance`. It needs the `all` extra. The explainers of torch modules
have a table of their own: `--torch` needs the extras `shap` and `captum`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from shapcheck import Report, adapters
from shapcheck.checks import CHECKS
from shapcheck.reports.run import installed_versions
from shapcheck.scenarios.catalogue import NETWORK_SCENARIOS

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"
# These take too long for a random search.
QUICK = "shapiq.* woodelf* captum.kernel_shap"
# A scenario belongs to the first family that has a pattern for it, and otherwise to Plain.
FAMILIES = {
    "Texts": "punctuation white-space non-ascii capitals subwords repeated-words short-words "
    "word-boundaries one-word empty-text",
    "Masks": "*-mask blur inpainting",
    "Categories": "*categor*",
    "Missing": "*nan* inf-* fitted-inf fitted-missing-marker pandas-na",
    "Thresholds": "*ties* zero* fitted-decimals fitted-epoch-seconds",
    "Scale": "tiny-* huge-*puts offset-* outliers-* uneven-effects",
    "Types": "float32 integers memory-order *dataframes column-* *sparse* single-row native-*",
    "Outputs": "several-outputs fitted-multi* fitted-vector-leaves callable-outputs output-types",
    "Options": "background-weights link* fitted-probability groups *hierarchy correlations",
    "Size": "many-[!w]* fitted-many-* long-path deep-tree huge-tree",
    "Mixed": "*mixed *settings near-repeats",
    "Fitted": "fitted-*",
}
COLUMNS = ("Plain", "Layers", *reversed(FAMILIES), "Interactions")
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
    if result.scenario in NETWORK_SCENARIOS:
        return "Layers"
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


def main(folder, is_torch, jobs):
    folder.mkdir(parents=True, exist_ok=True)
    names = [name for name in adapters.NAMES if ("torch" in adapters.get(name).classes) == is_torch]
    with ThreadPoolExecutor(jobs) as pool:
        rows = list(pool.map(lambda name: row(name, run_of(name, folder)), names))
    header = ("Explainer", "Passed / failed / refused", *COLUMNS)
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = ["| " + " | ".join(cells) + " |" for cells in zip(*columns, strict=True)]
    lines.insert(1, "|---" * len(columns) + "|")
    versions = ", ".join(f"{name} {version}" for name, version in installed_versions().items())
    table = "\n".join([*lines, "", f"Versions: {versions}.", ""])
    mark = "conformance of networks" if is_torch else "conformance"
    place = re.compile(f"(?<=<!-- {mark} -->\n).*(?=<!-- /{mark} -->)", re.DOTALL)
    PAGE.write_text(place.sub(lambda _: table, PAGE.read_text("utf-8")), "utf-8")
    print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="keeps the JSON reports, to resume from")
    parser.add_argument("--torch", action="store_true", help="the explainers of torch modules")
    parser.add_argument("--jobs", type=int, default=1, help="explainers to run at once")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(args.folder or scratch).resolve(), args.torch, args.jobs)
