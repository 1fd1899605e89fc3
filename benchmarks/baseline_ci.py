"""With a fresh baseline, released shap stays green, and a small regression turns it red.

Run `python -m benchmarks.baseline_ci [PATTERN ...]`, where patterns narrow the run as `--select`
does. It needs shap 0.54, pytest-xdist and the model libraries. Each run is a real
`pytest --shapcheck` in an empty folder. The exit code is 1 if a verdict is not the one wanted.
The variable GREEN_RUNS sets how often the released shap is run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from shapcheck import Report
from shapcheck.engine.baseline import BASELINE_FORMAT

EXPLAINERS = ("shap.tree", "shap.tree_interventional", "shap.kernel", "shap.exact")
GREEN_RUNS = int(os.environ.get("GREEN_RUNS", 5))
MOST_BYTES = 100_000
# The explainer, a file of shap/explainers, a piece of its source, and what replaces that piece.
REGRESSIONS = {
    "NaN always goes left": (
        "shap.tree",
        "_tree.py",
        "np.where(tree.missing_go_to_left, self.children_left, self.children_right)",
        "self.children_left",
    ),
    "Covers ignore sample weights": (
        "shap.tree",
        "_tree.py",
        "tree.weighted_n_node_samples.astype",
        "tree.n_node_samples.astype",
    ),
    "Repeated background rows count once": (
        "shap.tree_interventional",
        "_tree.py",
        "self.data_missing = None if self.data is None else",
        "self.data = None if self.data is None else np.unique(self.data, axis=0); "
        "self.data_missing = None if self.data is None else",
    ),
    "A known fault gets worse: the zero interactions become ones": (
        "shap.tree_interventional",
        "_tree.py",
        "return self._get_shap_interactions_output(phi, flat_output)",
        "return self._get_shap_interactions_output(phi + (self.data is not None), flat_output)",
    ),
    "The kernel's weights are off by one": (
        "shap.kernel",
        "_kernel.py",
        "/ binom(self.M, subset_size)",
        "/ binom(self.M + 1, subset_size)",
    ),
    "Shapley weights are rounded to float32": (
        "shap.exact",
        "_exact.py",
        "shapley_coefficients(len(inds))",
        "shapley_coefficients(len(inds)).astype(np.float32).astype(float)",
    ),
}


def pytest_run(scratch, options, explainers=EXPLAINERS, first_on_path=None):
    """The exit code, the results, and the seconds on the clock."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    path = filter(None, (first_on_path, os.environ.get("PYTHONPATH")))
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [
        *(sys.executable, "-m", "pytest", "-q", "--shapcheck", "--shapcheck-json=report.json"),
        *(f"--shapcheck-explainer={name}" for name in explainers),
        *(f"--shapcheck-select={pattern}" for pattern in sys.argv[1:]),
        *(f"--shapcheck-baseline={scratch / 'baseline.json'}", *options),
    ]
    environment = {**os.environ, **threads, "PYTHONPATH": os.pathsep.join(path)}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if not (folder / "report.json").exists():
        sys.exit(done.stdout + done.stderr)
    return done.returncode, Report.load(folder / "report.json").results, seconds


def patched_shap(scratch, file, old, new):
    """A folder that holds a copy of the installed shap, with one change."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    shutil.copytree(Path(find_spec("shap").origin).parent, folder / "shap")
    source = folder / "shap" / "explainers" / file
    text = source.read_text("utf-8")
    if old not in text:
        sys.exit(f"The installed shap has no {old!r} in {file}. Update REGRESSIONS.")
    source.write_text(text.replace(old, new), "utf-8")
    return str(folder)


def show(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def stays_green(scratch, recorded, label, options):
    """Items that changed their status are shown. Those in which shap crashes do so by chance."""
    code, results, seconds = pytest_run(scratch, options)
    changed = [f"{r.id} ({r.status})" for r in results if r.status != recorded.get(r.id)]
    remark = ", ".join(changed) or f"{len(results)} verdicts as recorded"
    show(label, "red" if code else "green", f"{seconds:.0f}", remark)
    return code == 0 and len(results) == len(recorded)


def is_written_alike(scratch, content):
    """Whether xdist writes the same file. If it does not, the first one is put back."""
    path = scratch / "baseline.json"
    path.unlink()
    code, _, seconds = pytest_run(scratch, ["--shapcheck-update-baseline", "-n", "2"])
    is_same = path.read_bytes() == content
    path.write_bytes(content)
    remark = "the same bytes" if is_same else "another file"
    show("Write it again, xdist", "red" if code else "green", f"{seconds:.0f}", remark)
    return is_same


def turns_red(scratch, label, explainer, *patch):
    """The first red item is shown, and whether a sum check would have missed it."""
    copy = patched_shap(scratch, *patch)
    code, results, seconds = pytest_run(scratch, ["-x"], [explainer], copy)
    first = next((result for result in results if result.status == "failed"), None)
    remark = "no item failed"
    if first and first.change:
        remark = f"{first.id}, which was known to fail in another way"
    elif first:
        sum_check = ["-k", f"{first.kind}-{first.scenario}-efficiency"]
        _, [efficiency], _ = pytest_run(scratch, sum_check, [explainer], copy)
        remark = first.id + (", which still adds up" if efficiency.status == "passed" else "")
    show(label, "red" if code else "green", f"{seconds:.0f}", remark)
    return code == 1 and first is not None


def main(scratch):
    code, results, seconds = pytest_run(scratch, ["--shapcheck-update-baseline"])
    recorded = {result.id: result.status for result in results}
    content = (scratch / "baseline.json").read_bytes()
    baseline = BASELINE_FORMAT.load(scratch / "baseline.json")
    counts = f"{len(baseline.by_id)} items in {len(baseline.entries)} entries"
    size = f"{counts}, {len(content) / 1000:.0f} kB"
    print(f"{', '.join(EXPLAINERS)}, on {', '.join(sys.argv[1:]) or 'all models and scenarios'}\n")
    print("| Run | Verdict | Seconds | Items |\n|---|---|---|---|")
    show("Write the baseline", "red" if code else "green", f"{seconds:.0f}", size)
    met = [code == 0, len(content) < MOST_BYTES, is_written_alike(scratch, content)]
    for number in range(1, GREEN_RUNS + 1):
        met.append(stays_green(scratch, recorded, f"Released, run {number}", []))
        met.append(stays_green(scratch, recorded, f"Released, run {number}, xdist", ["-n", "2"]))
    met += [turns_red(scratch, label, *change) for label, change in REGRESSIONS.items()]
    return int(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
