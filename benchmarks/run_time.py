"""The time of a default run, passing and failing, and shapcheck's own share of it.

Run `python -m benchmarks.run_time`. It needs XGBoost, LightGBM, shap, transformers and OpenCV.
Times are CPU seconds on one thread, with those of child processes, so the machine may be busy. The
exit code is 1 if a verdict is wrong. If Rscript is installed, the benchmark also needs R's jsonlite
and kernelshap.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import wraps
from pathlib import Path

import shapcheck
from benchmarks.harness import finish, goal, require, row, table
from fixtures.mutants import RIGHT, WRONG

# Seconds allowed, a right explainer, one that fails nearly everywhere, and one that seldom does.
RUNS = {
    "exact black box": (10, "brute_force", "banzhaf", "background_first_100"),
    "sampler": (30, "permutation", "coin_flip_coalitions", "naive_shuffle"),
    "one tree library": (
        30,
        "xgboost_paths",
        "repeated_feature_counted_twice",
        "xgboost_ties_go_left",
    ),
}
MAX_RATIO = 3
# The goal for R leaves out the explainer's own time, so holding the whole run to it is stricter.
R_SECONDS, R_EXAMPLES = 10, Path(__file__).parents[1] / "examples" / "r" / "test_in_r.py"
# The arguments of Python for a whole run, with its imports and its worker.
COMMANDS = {
    "shapcheck run lightgbm": ["-m", "shapcheck", "run", "lightgbm"],
    "pytest --shapcheck-explainer lightgbm": ["-m", "pytest", "--shapcheck-explainer", "lightgbm"],
}
# The seconds allowed for a quick run of a built-in, with all its ways.
QUICK_RUNS = {"shap.text": 20, "shap.image": 20}


def cpu_seconds():
    """Those of this process, and of its children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(explainer):
    """A run's report, its seconds, and those inside the explainer, with its calls of the model."""
    inside = 0.0

    @wraps(explainer.function)
    def function(**arguments):
        nonlocal inside
        start = time.process_time()
        try:
            return explainer(**arguments)
        finally:
            inside += time.process_time() - start

    start = cpu_seconds()
    report = shapcheck.check(replace(explainer, function=function), cases_dir=None)
    return report, cpu_seconds() - start, inside


def timed_in_empty_folder(arguments):
    """The seconds of a run that has no cache and no saved case, as in CI."""
    start, path = cpu_seconds(), os.pathsep.join(sys.path)
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
    if ", seed 0)" not in ended.stdout:
        sys.exit(f"The run gave no verdict.\n{ended.stdout}{ended.stderr}")
    return cpu_seconds() - start


def verdict(name, report, is_right=True):
    """Require that a right explainer passes and a wrong one does not. Return the table's cell."""
    word = "Passed" if report.passed else "Failed"
    require(report.passed == is_right, f"{name} got the wrong verdict: {word}.")
    return word


def time_r():
    """Print the seconds of whole runs of R explainers."""
    table("R explainer", "Verdict", "Seconds", "In Python", "Goal")
    declared = runpy.run_path(str(R_EXAMPLES))
    for name in ("kernelshap", "permshap", "by_covers"):
        start, own_start = cpu_seconds(), time.process_time()
        report = shapcheck.check(declared[name], cases_dir=None)
        seconds, own = cpu_seconds() - start, time.process_time() - own_start
        wanted = goal(f"{R_SECONDS} s", seconds <= R_SECONDS)
        row(name, verdict(name, report), f"{seconds:.1f}", f"{own:.1f}", wanted)
    time_r_sampler(declared["kernelshap_sampled"])


def time_r_sampler(declared):
    """Time the sampler, whose own work alone takes seconds, and subtract that work."""
    mine = shapcheck.command(
        ["Rscript", "own_time.R"],
        **{name: getattr(declared, name) for name in ("game", "models", "sampling")},
    )
    with tempfile.NamedTemporaryFile("r") as log:
        os.environ["OWN_TIME"], start = log.name, cpu_seconds()
        report = shapcheck.check(mine, cases_dir=None)
        seconds, own = cpu_seconds() - start, sum(map(float, log))
    table("R sampler", "Verdict", "Seconds", "Without its own work", "Goal")
    name, wanted = "kernelshap_sampled", goal(f"{R_SECONDS} s", seconds - own <= R_SECONDS)
    row(name, verdict(name, report), f"{seconds:.1f}", f"{seconds - own:.1f}", wanted)


def main():
    table("Kind", "Explainer", "Verdict", "Seconds", "shapcheck's share", "÷ passing", "Goal")
    for kind, (allowed, right, *wrong) in RUNS.items():
        # Libraries load once, and no run should pay for that.
        shapcheck.check(RIGHT[right], select=["ordinary", "runs"], cases_dir=None)
        runs = {name: timed((RIGHT | WRONG)[name]) for name in (right, *wrong)}
        for name, (report, seconds, inside) in runs.items():
            ratio = seconds / runs[right][1]
            if name == right:
                wanted = goal(f"{allowed} s", seconds <= allowed)
            else:
                wanted = goal(f"{MAX_RATIO} ×", ratio <= MAX_RATIO)
            figures = f"{seconds:.1f}", f"{1 - inside / seconds:.0%}", f"{ratio:.1f}"
            row(kind, name, verdict(name, report, name == right), *figures, wanted)
    table("Command", "Seconds", "Goal")
    for name, arguments in COMMANDS.items():
        row(f"`{name}`", f"{timed_in_empty_folder(arguments):.1f}", "none")
    for name, allowed in QUICK_RUNS.items():
        seconds = timed_in_empty_folder(["-m", "shapcheck", "run", name, "--profile", "quick"])
        wanted = goal(f"{allowed} s", seconds <= allowed)
        row(f"`shapcheck run {name} --profile quick`", f"{seconds:.1f}", wanted)
    if shutil.which("Rscript"):
        time_r()


if __name__ == "__main__":
    main()
    finish()
