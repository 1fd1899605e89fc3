"""The time and memory of auditing large Parquet exports with the command.

Run `python -m benchmarks.stored_rows [ROWS ...]`, on Linux. It needs XGBoost and the audit extra.
Each export is shuffled, has a key and XGBoost's own values, and is a folder of parts. One has all
values beside the features, and the others have the top five reasons and the prediction. The peer
reads the same files and calls `exact`. Each run has a process of its own. Times are CPU
seconds on one thread. The exit code is 1 if an audit does not pass, or if its memory is over the
limit.
"""

import contextlib
import io
import os
import re
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas
import pyarrow.parquet
import xgboost

import shapcheck.api.auditing
from benchmarks.harness import finish, goal, memory, row, table
from shapcheck.cli import main as command

SIZES = (100_000, 1_000_000)
NAMES = np.array([f"column_{j}" for j in range(20)])
LAYOUTS, TOP, PARTS = ("wide", "numbered", "long", "records"), 5, 16
# The growth is a row's cost at the largest size, as a multiple of its cost at the smallest.
MAX_GROWTH, MAX_RATIO = 1.25, 2


def exports(rows, found, prediction):
    """Yield the name and the Arrow table of each layout."""
    beside = {"application": rows["application"].to_numpy(), "prediction": prediction}
    values = dict(zip([*(f"shap_{name}" for name in NAMES), "base_value"], found.T, strict=True))
    yield "wide", pyarrow.table({**dict(rows.items()), **values})
    order = np.argsort(-np.abs(found[:, :-1]), axis=1)[:, :TOP]
    names, top = pyarrow.array(NAMES), np.take_along_axis(found, order, axis=1)
    numbered = {f"reason_{k + 1}": names.take(order[:, k]) for k in range(TOP)}
    yield (
        "numbered",
        pyarrow.table(beside | numbered | {f"shap_{k + 1}": top[:, k] for k in range(TOP)}),
    )
    lines = {"feature": names.take(order.ravel()), "shap_value": top.ravel()}
    repeated = {head: np.repeat(each, TOP) for head, each in beside.items()}
    yield (
        "long",
        pyarrow.table(repeated | lines | {"rank": np.tile(np.arange(1, TOP + 1), len(top))}),
    )
    items = pyarrow.StructArray.from_arrays(lines.values(), list(lines))
    lists = pyarrow.ListArray.from_arrays(np.arange(len(top) + 1) * TOP, items)
    yield "records", pyarrow.table(beside | {"reasons": lists})


def write(folder, count):
    """For each layout, the megabytes that the input and the exact values take as arrays."""
    random = np.random.default_rng(0)
    X = pandas.DataFrame(random.normal(size=(count, len(NAMES))), columns=NAMES)
    first = X[:2000]
    y = first.iloc[:, 0] * first.iloc[:, 1] + first @ np.linspace(1, 0, len(NAMES))
    model = xgboost.train({"max_depth": 4}, xgboost.DMatrix(first, y), 50)
    model.save_model(folder / "model.json")
    matrix, rows = xgboost.DMatrix(X), X.assign(application=np.arange(count) * 3)
    found = model.predict(matrix, pred_contribs=True)
    rows.to_parquet(folder / "rows.parquet")
    held = {}
    for name, export in exports(rows, found, model.predict(matrix)):
        (folder / name).mkdir()
        for at, lines in enumerate(np.array_split(random.permutation(len(export)), PARTS)):
            pyarrow.parquet.write_table(export.take(lines), folder / name / f"part-{at}.parquet")
        held[name] = (rows.memory_usage().sum() + export.nbytes + 8 * found.size) / 1e6
    return held


def audit(layout):
    line = f"audit model.json rows.parquet --values {layout} --key application --html a.html"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return command(line.split()) == 0


def peer(layout):
    rows, export = pandas.read_parquet("rows.parquet"), pyarrow.parquet.read_table(layout)
    found = shapcheck.exact(xgboost.Booster(model_file="model.json"), rows[NAMES])
    return len(export) >= len(found.values)


def measured(work, folder, layout):
    """Its seconds with those of its child processes, and the megabytes that it adds at its peak."""

    def seconds():
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 977

    os.chdir(folder)
    start, before = seconds(), megabytes("VmRSS")
    assert work(layout), f"{work.__name__} did not pass the right values"
    return seconds() - start, megabytes("VmHWM") - before


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(sizes):
    table("Layout", "Rows", "Time", "Ratio to the peer", "Goal", "Growth", "Goal", "Memory")
    costs = {}
    for count in sizes:
        with TemporaryDirectory() as name:
            held = apart(write, Path(name), count)
            for layout in LAYOUTS:
                seconds, peak = apart(measured, audit, Path(name), layout)
                ratio = seconds / apart(measured, peer, Path(name), layout)[0]
                growth = seconds / count / costs.setdefault(layout, seconds / count)
                cells = [f"{ratio:.1f}", goal(str(MAX_RATIO), ratio <= MAX_RATIO), "", ""]
                if count != sizes[0]:
                    cells[2:] = f"{growth:.2f}", goal(str(MAX_GROWTH), growth <= MAX_GROWTH)
                extra = memory(f"{layout}, {count:,} rows", 1e6 * (peak - held[layout]))
                row(layout, f"{count:,}", f"{seconds:.1f} s", *cells, extra)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or SIZES)
    finish()
