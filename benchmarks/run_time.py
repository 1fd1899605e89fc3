"""The time of a default run, passing and failing, and shapcheck's own share of it.

Run `python -m benchmarks.run_time`. It needs XGBoost. Times are CPU seconds on one thread. The
exit code is 1 if a goal is missed.
"""

import os

# These are read when the libraries load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import sys
import time
from dataclasses import replace
from functools import wraps

import shapcheck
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

    start = time.process_time()
    report = shapcheck.check(replace(explainer, function=function), cases_dir=None)
    return report, time.process_time() - start, inside


def main():
    print("| Kind | Explainer | Verdict | Seconds | shapcheck's share | Ratio to passing | Goal |")
    print("|---|---|---|---|---|---|---|")
    all_met = True
    for kind, (goal, right, *wrong) in RUNS.items():
        # Libraries load once, and no run should pay for that.
        shapcheck.check(RIGHT[right], select=["ordinary", "runs"], cases_dir=None)
        runs = {name: timed((RIGHT | WRONG)[name]) for name in (right, *wrong)}
        for name, (report, seconds, inside) in runs.items():
            ratio = seconds / runs[right][1]
            if name == right:
                wanted, met = f"{goal} s", report.passed and seconds <= goal
            else:
                wanted, met = f"{MAX_RATIO}×", not report.passed and ratio <= MAX_RATIO
            all_met &= met
            verdict = "passed" if report.passed else "failed"
            figures = f"{seconds:.1f} | {1 - inside / seconds:.0%} | {ratio:.1f}"
            wanted += "" if met else ", MISSED"
            print(f"| {kind} | {name} | {verdict} | {figures} | {wanted} |", flush=True)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
