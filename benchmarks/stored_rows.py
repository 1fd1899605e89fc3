"""The time and memory of auditing a large Parquet export with the command.

Run `python -m benchmarks.stored_rows`, on Linux. It needs XGBoost and the audit extra. The export
is shuffled, and has a key, the features, a base and XGBoost's own values. The peer is what one
would write by hand: read, merge, compute the values again with XGBoost, and compare. Each run has
a process of its own. Times are CPU seconds on one thread. The exit code is 1 if a goal is missed.
"""

import os

# These are read when the libraries load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import contextlib
import io
import re
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas
import xgboost

import shapcheck.api.auditing  # noqa: F401 (loaded before the time is taken)
from shapcheck.cli import main as command

SIZES = (250_000, 1_000_000)
NAMES = [f"feature_{j}" for j in range(20)]
SHAP_NAMES = [f"shap_{name}" for name in NAMES]
# The most that a row may cost at the largest size, as a multiple of its cost at the smallest.
MAX_GROWTH, MAX_MEGABYTES = 1.25, 1000


def write(folder, count):
    """The megabytes that the input and the exact values take as arrays."""
    random = np.random.default_rng(0)
    X = pandas.DataFrame(random.normal(size=(count, len(NAMES))), columns=NAMES)
    first = X[:2000]
    y = first.iloc[:, 0] * first.iloc[:, 1] + first @ np.linspace(1, 0, len(NAMES))
    model = xgboost.train({"max_depth": 3}, xgboost.DMatrix(first, y), 10)
    model.save_model(folder / "model.json")
    found = model.predict(xgboost.DMatrix(X), pred_contribs=True)
    rows = X.assign(application=np.arange(count) * 3)
    export = rows.join(pandas.DataFrame(found, columns=[*SHAP_NAMES, "base_value"]))
    rows.to_parquet(folder / "rows.parquet")
    export.sample(frac=1, random_state=0).to_parquet(folder / "export.parquet", index=False)
    return (rows.memory_usage().sum() + export.memory_usage().sum() + 8 * found.size) / 1e6


def audit():
    line = "audit model.json rows.parquet --values export.parquet --key application --html a.html"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return command(line.split()) == 0


def peer():
    rows = pandas.read_parquet("rows.parquet")
    export = pandas.read_parquet("export.parquet", columns=["application", *SHAP_NAMES])
    joined, model = rows.merge(export, on="application"), xgboost.Booster(model_file="model.json")
    found = model.predict(xgboost.DMatrix(joined[NAMES]), pred_contribs=True)
    return np.allclose(found[:, :-1], joined[SHAP_NAMES], atol=1e-5)


def measured(work, folder):
    """Its seconds with those of its child processes, and the megabytes that it adds at its peak."""

    def seconds():
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 977

    os.chdir(folder)
    start, before = seconds(), megabytes("VmRSS")
    assert work(), f"{work.__name__} did not pass the right values"
    return seconds() - start, megabytes("VmHWM") - before


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    print(
        "| Rows | Seconds | Microseconds a row | Ratio to the peer | MB beyond input and result |"
    )
    print("|---|---|---|---|---|")
    costs, extras = [], []
    for count in SIZES:
        with TemporaryDirectory() as name:
            held = apart(write, Path(name), count)
            seconds, peak = apart(measured, audit, Path(name))
            ratio = seconds / apart(measured, peer, Path(name))[0]
        costs.append(1e6 * seconds / count)
        extras.append(peak - held)
        print(f"| {count:,} | {seconds:.1f} | {costs[-1]:.1f} | {ratio:.1f} | {extras[-1]:.0f} |")
    return int(costs[-1] > MAX_GROWTH * costs[0] or max(extras) > MAX_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
