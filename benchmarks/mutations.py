"""How many random regressions in shap turn a quick run with a baseline red?

Run `python -m benchmarks.mutations --seed 1`. It needs Python 3.12, shap and the model libraries.

1. Draw. A mutant is one small random change to a statement of shap's tabular code. It is kept if
   it changes what one of `benchmarks.ordinary_calls` returns, by more than that call's own noise,
   or makes one raise. Mutants that hang, crash or break a basic call are too easy and are dropped,
   and at most a third of a set may raise.
2. Record. A quick run of `shap.*` on unchanged shap writes a baseline. It also notes which lines
   each unit (an explainer, a model kind and a scenario) runs, which gives the statement coverage.
3. Judge. For each mutant, a real `pytest -x` runs the units that reach the changed statement, with
   that baseline. They are a subset of the whole run, so their failure is its failure. At the end,
   the units that failed must pass on unchanged shap.

Steps 1 and 2 are cached in `--folder`. Pass `--record` after a change to shapcheck. Seed 0 is for
tuning, and no other seed draws its mutants. The exit code is 1 if fewer than 90% are caught.
"""

import argparse
import ast
import copy
import json
import multiprocessing
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

SHAP = Path(find_spec("shap").origin).parent
METHODS = "additive coalition exact explainer kernel linear partition permutation sampling tree"
EXPLAINERS = [*(f"explainers/_{name}.py" for name in METHODS.split()), "maskers/_tabular.py"]
UTILITIES = [f"utils/_{name}.py" for name in ("clustering", "general", "legacy", "masked_model")]
FILES = [*EXPLAINERS, *UTILITIES, "maskers/_masker.py", "links.py", "_explanation.py"]
GOAL, TUNING_SEED, TUNING_COUNT = 0.9, 0, 30


# Statements and their mutants


@dataclass(frozen=True)
class Statement:
    """A statement inside a function. A compound statement stands for its header alone."""

    file: str
    node: ast.stmt
    lines: frozenset[str]
    is_reachable: bool


@dataclass(frozen=True)
class Mutant:
    """A replacement for the source between two (line, byte) positions, and what it does."""

    file: str
    span: list[int]
    old: str
    new: str
    lines: list[str]
    effect: str = ""
    call: str = ""

    def __str__(self):
        old, new = (" ".join(text.split())[:70] for text in (self.old, self.new))
        return f"{self.file}:{self.span[0]} `{old}` → `{new}`"

    def source(self):
        lines = (SHAP / self.file).read_bytes().splitlines(keepends=True)
        first, start, last, end = self.span
        # All other lines keep their numbers, so that tracebacks stay as the baseline saw them.
        new = self.new + "\n" * (last - first)
        middle = (new if self.new == "pass" else f"({new})").encode()
        before = [*lines[: first - 1], lines[first - 1][:start]]
        return b"".join([*before, middle, lines[last - 1][end:], *lines[last:]])


# A branch for one of these needs a library that shapcheck has no models of, or a long-gone release.
FOREIGN = re.compile(
    r"causalml|econml|gpboost|imblearn|ngboost|pyod|pyspark|skopt|interpret\.|transformers"
    r"|tensorflow|torch|MeanEstimator|QuantileEstimator|LogOddsEstimator|maskers\.(Text|Image)"
)
# shap never calls these functions, or only for TensorFlow.
DEAD = ("owen3", "print_info", "gray_code_masks", "output_indexes_len", "_convert_symbolic_tensor")


def is_foreign(test):
    classes = [
        node.value
        for node in ast.walk(test)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    return all(map(FOREIGN.search, classes or [ast.unparse(test)]))


def header(node):
    """The expressions of a statement, without the statements that it holds."""
    if isinstance(node, ast.With):
        return [item.context_expr for item in node.items]
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return [child for child in children if child is not getattr(node, "annotation", None)]


@cache
def statements(file):
    def walk(body, in_function, is_reachable):
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                is_inside = isinstance(node, ast.FunctionDef)
                yield from walk(node.body, is_inside, is_reachable and node.name not in DEAD)
                continue
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            is_annotation = isinstance(node, ast.AnnAssign) and not node.value
            if in_function and not is_docstring and not is_annotation:
                last = max([node.lineno, *(part.end_lineno for part in header(node))])
                lines = frozenset(f"{file}:{line}" for line in range(node.lineno, last + 1))
                yield Statement(file, node, lines, is_reachable)
            is_ours = not (isinstance(node, ast.If) and is_foreign(node.test))
            yield from walk(getattr(node, "body", []), in_function, is_reachable and is_ours)
            for handler in getattr(node, "handlers", []):
                yield from walk(handler.body, in_function, is_reachable)
            for block in ("orelse", "finalbody"):
                yield from walk(getattr(node, block, []), in_function, is_reachable)

    return list(walk(ast.parse((SHAP / file).read_bytes()).body, False, True))


def both_ways(*pairs):
    return {a: b for pair in pairs for a, b in (pair, pair[::-1])}


OPERATORS = {ast.FloorDiv: ast.Mult, ast.Pow: ast.Mult} | both_ways(
    *((ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.And, ast.Or), (ast.BitAnd, ast.BitOr)),
    *((ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Eq, ast.NotEq)),
    *((ast.Is, ast.IsNot), (ast.In, ast.NotIn)),
)
NAMES = both_ways(
    *(("min", "max"), ("sum", "mean"), ("any", "all"), ("zeros", "ones"), ("ceil", "floor")),
    ("float32", "float64"),
)


def edited(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return ast.unparse(node)


def replacements(node):
    """The source of each small change to one expression."""
    match node:
        case ast.Constant(value=bool(value)):
            yield repr(not value)
        case ast.Constant(value=int(value)):
            yield from (repr(value + 1), repr(value - 1))
        case ast.Constant(value=float(value)):
            yield repr(value * 2 or 1.0)
        case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in OPERATORS:
            yield edited(node, op=OPERATORS[type(op)]())
            yield from map(ast.unparse, header(node))
        case ast.Compare(ops=[op]):
            yield edited(node, ops=[OPERATORS[type(op)]()])
        case ast.UnaryOp(operand=inner) | ast.Attribute(attr="T", value=inner):
            yield ast.unparse(inner)
        case ast.Attribute(attr=name) if name in NAMES:
            yield edited(node, attr=NAMES[name])
        case ast.Name(id=name) if name in NAMES:
            yield NAMES[name]
        case ast.IfExp():
            yield from (ast.unparse(node.body), ast.unparse(node.orelse))
        case ast.Call(func=ast.Attribute(attr="copy" | "astype", value=inner)):
            yield ast.unparse(inner)
        case ast.Call(keywords=keywords):
            for dropped in keywords:
                yield edited(node, keywords=[each for each in keywords if each is not dropped])


def mutants_of(statement):
    node = statement.node
    changes = [
        (part, new)
        for expression in header(node)
        for part in ast.walk(expression)
        for new in replacements(part)
    ]
    if isinstance(node, ast.If):
        changes += [(node.test, "True"), (node.test, "False")]
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr | ast.Break | ast.Continue):
        changes.append((node, "pass"))
    return [
        Mutant(
            statement.file,
            [part.lineno, part.col_offset, part.end_lineno, part.end_col_offset],
            ast.unparse(part),
            new,
            sorted(statement.lines),
        )
        for part, new in changes
    ]


def shap_copy(folder, file, source):
    """Link the installed shap into the folder, with other source for one file."""
    shutil.copytree(SHAP, Path(folder, "shap"), copy_function=os.symlink)
    Path(folder, "shap", file).unlink()
    Path(folder, "shap", file).write_bytes(source)


def trace(root, note):
    """Call `note("file:line")` when a line first runs. `restart_events` starts afresh."""
    names = {str(Path(root, file)): file for file in FILES}

    def on_line(code, line):
        if code.co_filename in names:
            note(f"{names[code.co_filename]}:{line}")
        return sys.monitoring.DISABLE

    tool, event = sys.monitoring.COVERAGE_ID, sys.monitoring.events.LINE
    sys.monitoring.use_tool_id(tool, "mutations")
    sys.monitoring.register_callback(tool, event, on_line)
    sys.monitoring.set_events(tool, event)


# Step 1: the mutants that matter to an ordinary call

FIELDS = "values base_values data feature_names output_names main_effects error_std clustering"
NOISE_SEEDS, CALL_SECONDS, MEMORY_BYTES = 8, 5, 8 * 2**30


def in_fork(function):
    """The function's result in a copy of this process, or None if the copy dies."""
    ours, theirs = multiprocessing.Pipe()

    def work():
        # shap prints progress bars and warnings.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        theirs.send(function())

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return None
    finally:
        child.join()


def parts(result):
    """Flatten what a call returns into arrays of numbers, and text for all else."""
    if type(result).__name__ == "Explanation":
        result = {field: getattr(result, field) for field in FIELDS.split()}
    if isinstance(result, dict):
        result = list(result.items())
    if isinstance(result, list | tuple):
        return [part for each in result for part in parts(each)]
    if isinstance(result, np.ndarray) and result.dtype.kind in "OU":
        return parts(result.tolist())
    if np.asarray(result).dtype.kind in "biuf":
        is_frame = hasattr(result, "columns")
        return [f"DataFrame: {is_frame}", np.asarray(result, dtype=float)]
    return [str(result.toarray() if hasattr(result, "toarray") else result)]


def run_call(call, seed):
    signal.setitimer(signal.ITIMER_PROF, CALL_SECONDS)
    np.random.seed(seed)
    return parts(call(import_module("shap")))


def distance(a, b):
    """The root mean square of the difference. It is infinite between unlike things."""
    if isinstance(a, str) or isinstance(b, str):
        return 0 if isinstance(a, str) and isinstance(b, str) and a == b else np.inf
    if a.shape != b.shape or (np.isfinite(a) != np.isfinite(b)).any():
        return np.inf
    return np.sqrt(np.sum((a - b)[np.isfinite(a)] ** 2) / max(a.size, 1))


def references(calls):
    """For each call: the lines that it runs, its result, and how far each part may move."""
    lines, found = set(), {}
    trace(SHAP, lines.add)
    for name, call in calls.items():
        lines.clear()
        sys.monitoring.restart_events()
        first, *others = [run_call(call, seed) for seed in range(2)]
        if any(map(distance, first, others[0])):
            others += [run_call(call, seed) for seed in range(2, NOISE_SEEDS)]
        # Another stream of random numbers is no regression, and neither is rounding.
        margins = [
            2.5 * max(distance(part, other[i]) for other in others)
            + (0 if isinstance(part, str) else 1e-4 * distance(part, 0 * part))
            for i, part in enumerate(first)
        ]
        found[name] = set(lines), first, margins
    return found


def effect_of(folder, calls, expected):
    """Import the shap in the folder, and return "raises" or "silent" with the call, or None."""
    sys.path.insert(0, folder)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "shap" and str(module.__file__).endswith(".py"):
            del sys.modules[name]
    changed = None
    for name, call in calls.items():
        _, wanted, margins = expected[name]
        try:
            got = run_call(call, 0)
        except Exception:
            return "raises", name
        if len(got) != len(wanted) or np.greater(list(map(distance, wanted, got)), margins).any():
            changed = changed or ("silent", name)
    return changed


def draw(seed, count, taken):
    """Try one mutant of each statement that a call runs, in random order, until enough matter."""
    from benchmarks.ordinary_calls import BASIC, CALLS

    import_module("shap")
    expected = in_fork(partial(references, CALLS))
    reached = set().union(*(lines for lines, _, _ in expected.values()))
    pool = [each for file in FILES for each in statements(file) if each.lines & reached]
    rng, kept, counts = random.Random(seed), [], Counter()
    rng.shuffle(pool)
    for statement in pool:
        choices = [m for m in mutants_of(statement) if (m.file, m.span, m.new) not in taken]
        if not choices:
            continue
        mutant = rng.choice(choices)
        names = [name for name in CALLS if expected[name][0] & statement.lines]
        calls = {name: CALLS[name] for name in sorted(names, key=lambda name: name not in BASIC)}
        with tempfile.TemporaryDirectory() as folder:
            shap_copy(folder, mutant.file, mutant.source())
            outcome = in_fork(partial(effect_of, folder, calls, expected))
        effect, name = outcome or ("no effect, or hangs", "")
        if effect == "raises" and (name in BASIC or counts[effect] >= count // 3):
            effect = "too easy"
        counts[effect] += 1
        if effect in ("raises", "silent"):
            kept.append(replace(mutant, effect=effect, call=name))
        if len(kept) == count:
            break
    print(f"Seed {seed}: tried {counts.total()} of {len(pool)} statements: {dict(counts)}")
    return kept


def mutants(folder, seed, count):
    path = folder / f"shap-{version('shap')}-seed-{seed}-count-{count}.json"
    if not path.exists():
        tuned = [] if seed == TUNING_SEED else mutants(folder, TUNING_SEED, TUNING_COUNT)
        drawn = draw(seed, count, [(m.file, m.span, m.new) for m in tuned])
        path.write_text(json.dumps([asdict(mutant) for mutant in drawn]))
    return [Mutant(**fields) for fields in json.loads(path.read_text())]


# Steps 2 and 3 run pytest with this module as a plugin. They share files in its working folder.


def running():
    """The file that names the running item. Each process of xdist has its own."""
    return Path("running" + os.environ.get("PYTEST_XDIST_WORKER", "")).absolute()


def unit_of(item):
    return item.item.id.removesuffix(f"-{item.item.check.name}")


def pytest_runtest_setup(item):
    running().write_text(f"{unit_of(item)} {item.item.check.name}")


def pytest_collection_modifyitems(items):
    if Path("wanted").exists():
        places = {unit: i for i, unit in enumerate(Path("wanted").read_text().split())}
        items[:] = [item for item in items if unit_of(item) in places]
        items.sort(key=lambda item: places[unit_of(item)])


def trace_units(root):
    """Log the lines that each unit runs. Workers get killed, so each line is written at once."""
    from shapcheck.runners.host import Host

    log, call, unit = Path("lines").absolute().open("a", buffering=1), Host.call, "import"
    current = running()

    def traced_call(*args):
        nonlocal unit
        if unit != (now := current.read_text().split()[0]):
            unit = now
            sys.monitoring.restart_events()
        return call(*args)

    Host.call = traced_call
    trace(root, lambda line: log.write(f"{unit} {line}\n"))


def quick_run(work, baseline, *options, units=None, explainers=("shap.*",)):
    """Run pytest in the folder `work`, with the shap in it if there is one."""
    if units:
        Path(work, "wanted").write_text("\n".join(units))
        # An explainer's name also selects its other ways, such as shap.tree+call.
        explainers = sorted({re.split("[+:]", unit)[0] for unit in units})
    command = [
        *(sys.executable, "-m", "pytest", "-q", "-p", "benchmarks.mutations", "--ignore=shap"),
        *(f"--shapcheck-explainer={name}" for name in explainers),
        *("--shapcheck-profile=quick", f"--shapcheck-baseline={baseline}", *options),
    ]
    path = os.pathsep.join([str(work), str(Path(__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    if done.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"The run gave no verdict.\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done


def record(folder, pattern, jobs):
    """Write the baseline and the lines of each unit, for the explainers that match the pattern."""
    hook = b"\nfrom benchmarks.mutations import trace_units\ntrace_units(__path__[0])\n"
    with tempfile.TemporaryDirectory() as work:
        shap_copy(work, "__init__.py", (SHAP / "__init__.py").read_bytes() + hook)
        xdist = [f"-n{jobs}", "--dist=worksteal"] if jobs > 1 else []
        options = "--shapcheck-update-baseline", "--shapcheck-timeout=60", *xdist
        done = quick_run(work, folder / "baseline.json", *options, explainers=[pattern])
        if done.returncode:
            sys.exit(f"Unchanged shap is not green.\n{done.stdout[-3000:]}")
        log = [entry.split() for entry in Path(work, "lines").read_text().splitlines()]
    seconds = os.times().children_user + os.times().children_system
    print(f"Recorded: {done.stdout.splitlines()[-1]}, and {seconds:.0f} CPU seconds", flush=True)
    lines = defaultdict(set)
    for unit, line in log:
        lines[unit].add(line)
    lines.pop("import", None)
    recorded = recorded_lines(folder) | lines
    (folder / "lines.json").write_text(json.dumps(recorded, default=sorted))


def recorded_lines(folder):
    path = folder / "lines.json"
    recorded = json.loads(path.read_text()) if path.exists() else {}
    return {unit: frozenset(lines) for unit, lines in recorded.items()}


def show_coverage(folder, lines):
    ran = set().union(*lines.values())
    print("\n| File | Statements in functions | Within reach | Run | Share |\n" + "|---" * 5 + "|")
    for label, files in {**{file: [file] for file in EXPLAINERS}, "All": EXPLAINERS}.items():
        every = [each for file in files for each in statements(file)]
        reachable = [each for each in every if each.is_reachable or each.lines & ran]
        left = [each for each in reachable if not each.lines & ran]
        run = len(reachable) - len(left)
        print(f"| {label} | {len(every)} | {len(reachable)} | {run} | {run / len(reachable):.0%} |")
    listing = [f"{s.file}:{s.node.lineno} {ast.unparse(s.node).splitlines()[0]}\n" for s in left]
    (folder / "not-run.txt").write_text("".join(listing))
    print(f"\n{folder / 'not-run.txt'} lists the statements that did not run.")


def likeliest_first(mutant, lines):
    """The units that run the mutant's statement, with the most varied ones first.

    The first round has each explainer once on each model kind, and then each scenario once.
    """
    units = sorted(unit for unit, ran in lines.items() if ran.intersection(mutant.lines))
    random.Random(0).shuffle(units)
    seen, places = Counter(), {}
    for unit in units:
        family, _, scenario = unit.partition("-")
        seen.update([family, scenario])
        places[unit] = min(seen[family], seen[scenario]), seen[family]
    return sorted(units, key=places.get)


def judge(mutant, folder, lines, most_units):
    """The unit that turns the run red or else None, and a remark."""
    units = likeliest_first(mutant, lines)
    if not units:
        return None, "GREEN: no built-in runs the statement"
    with tempfile.TemporaryDirectory() as work:
        shap_copy(work, mutant.file, mutant.source())
        done = quick_run(work, folder / "baseline.json", "-x", units=units[:most_units])
        if done.returncode == pytest.ExitCode.OK:
            return None, f"GREEN in {len(units[:most_units])} of {len(units)} units"
        unit, check = Path(work, "running").read_text().split()
    return unit, f"red: {unit}-{check}"


def score(chosen, folder, lines, most_units, jobs):
    print("\n| No. | Mutant | Effect | Ordinary call | Quick run |\n" + "|---" * 5 + "|")
    caught = {}
    with ThreadPoolExecutor(jobs) as pool:
        verdicts = pool.map(lambda m: judge(m, folder, lines, most_units), chosen.values())
        for (number, mutant), (unit, remark) in zip(chosen.items(), verdicts, strict=True):
            print(
                f"| {number} | {mutant} | {mutant.effect} | {mutant.call} | {remark} |", flush=True
            )
            if unit:
                caught[number] = unit
    if caught:
        with tempfile.TemporaryDirectory() as work:
            control = quick_run(work, folder / "baseline.json", units=sorted({*caught.values()}))
        if control.returncode:
            sys.exit(f"Unchanged shap is red too, so there is no score.\n{control.stdout[-3000:]}")
    print("\n| Mutants | Number | Red |\n|---|---|---|")
    for effect in ("silent", "raises"):
        numbers = {number for number, mutant in chosen.items() if mutant.effect == effect}
        print(f"| {effect} | {len(numbers)} | {len(numbers & caught.keys())} |")
    print(f"| All | {len(chosen)} | {len(caught)} ({len(caught) / len(chosen):.0%}) |")
    return len(caught) / len(chosen)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--seed", type=int, default=TUNING_SEED)
    add("--count", type=int, help="the number of mutants: 30 for seed 0, and else 60")
    add("--folder", type=Path, default=Path("build/mutations"), help="where steps are cached")
    add("--draw-only", action="store_true", help="cache the mutants, and show none of them")
    add("--record", nargs="?", const="shap.*", metavar="EXPLAINERS", help="record these again")
    add("--only", type=int, nargs="*", metavar="NO", help="judge only the mutants of these numbers")
    add("--units", type=int, help="count a mutant as missed after this many green units")
    add("--jobs", type=int, default=1, help="more than 1 needs pytest-xdist")
    options = parser.parse_args()
    folder = options.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    count = options.count or (TUNING_COUNT if options.seed == TUNING_SEED else 60)
    drawn = dict(enumerate(mutants(folder, options.seed, count), 1))
    if options.draw_only:
        return 0
    if options.record or not recorded_lines(folder):
        record(folder, options.record or "shap.*", options.jobs)
    lines = recorded_lines(folder)
    show_coverage(folder, lines)
    chosen = drawn if options.only is None else {number: drawn[number] for number in options.only}
    return int(bool(chosen) and score(chosen, folder, lines, options.units, options.jobs) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
