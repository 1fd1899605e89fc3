"""A generated test fails with the faulty explainer, and passes with a right one."""

import json
import math
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import shapcheck
from shapcheck.checks import CHECKS
from shapcheck.contract import extensions
from shapcheck.reports.regression import array, regression_test
from shapcheck.runners.targets import Locator, Target, resolve, target_of

RUNNER = """
import json, runpy, sys
outcomes = []
for path in sys.argv[1:]:
    try:
        runpy.run_path(path, run_name="__main__")
        outcomes.append("passed")
    except Exception as error:
        outcomes.append(f"{type(error).__name__}: {error}")
print(json.dumps(outcomes))
"""
MEMORY = {}
declare = partial(shapcheck.explainer, game="interventional", max_features=4, precision="float64")


@cache
def weights(width):
    """The coalitions, and what each one adds to the values and to the pairs."""
    known = np.array(list(product([0, 1], repeat=width)))
    sign, size, f = 2 * known - 1, known.sum(axis=1), np.vectorize(math.factorial)
    rest = size[:, None] - known
    single = sign * f(rest) * f(width - rest - 1) / f(width)
    rest = np.clip(rest[:, :, None] - known[:, None], 0, max(width - 2, 0))
    share = f(rest) * f(max(width - 2, 0) - rest) / f(width - 1)
    return known, single, sign[:, :, None] * sign[:, None] * share


def dense(rows: "np.ndarray | None") -> np.ndarray:
    return np.array(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=float)


def solve(model, X, background, shares=None, link=None):
    X, background = dense(X), dense(background)
    known, single, double = weights(X.shape[1])
    mixed = np.where(known[:, None], X[:, None, None], background)
    table = model(mixed.reshape(-1, X.shape[1])).reshape(mixed.shape[:3])
    table = np.average(table, axis=2, weights=shares)
    table = np.log(table / (1 - table)) if link else table
    values = table @ single
    return values, table[:, 0], shapcheck.from_whole_pairs(np.tensordot(table, double, 1), values)


def exact(bend=None, **options):
    def run(model, X, background, interactions):
        parts = solve(model, X, background)
        return bend(*parts) if bend else shapcheck.Attribution(*parts)

    return declare(**options)(run)


def sampler(bias=0.0, power=0.5, seeded=True, cap=math.inf):
    def run(model, X, background, seed, budget):
        values, base, _ = solve(model, X, background)
        noise = np.random.default_rng(seed if seeded else None).normal(size=values.shape)
        return values * (1 + bias + noise / 4 / float(min(budget, cap)) ** power), base

    return declare(sampling=True)(run)


def shifted(values, base, matrix):
    return values + np.arange(1, values.shape[1] + 1), base + 1, -matrix + np.tri(values.shape[1])


def as_explanation(values, base, matrix):
    return SimpleNamespace(values=values * 2, base_values=base)


def centred(values, base, matrix):
    return values - values.mean(axis=0)


def noisy(values, base, matrix):
    return values + np.random.default_rng().normal(size=values.shape)


def stale(values, base, matrix):
    return MEMORY.setdefault(values.shape, values)


@declare()
def scribbler(model, X, background):
    values = solve(model, X, background)[0]
    X[0, 0] += 1
    return values


@declare()
def no_nan(model, X, background):
    return solve(model, np.nan_to_num(X, nan=1e9), background)[0]


@declare()
def arrays_only(model, X, background):
    return solve(model, X, background[:, :])[0]


@declare()
def first_row_as_key(model, X, background):
    rows = MEMORY.setdefault((model, dense(background)[0].tobytes()), dense(background))
    return solve(model, X, rows)[0]


@declare(sampling=True)
def seed_not_in_key(model, X, background, seed, budget):
    key = model, dense(X).tobytes(), dense(background).tobytes(), budget
    if MEMORY.get("key") != key:
        values = solve(model, X, background)[0]
        noise = np.random.default_rng(seed).normal(size=values.shape) / 8 / budget**0.5
        MEMORY.update(key=key, values=values * (1 + noise))
    return MEMORY["values"].copy()


@declare()
def other_base_with_pairs(model, X, background, interactions):
    values, base, matrix = solve(model, X, background)
    return values, base + interactions, matrix


@declare()
def other_base_alone(model, X, background):
    values, base, _ = solve(model, X, background)
    return values, base + (len(values) == 1)


@declare()
def ignores_settings(model, X, background, background_weights, link):
    return solve(model, X, background)[0]


@declare()
def normalises_weights(model, X, background, background_weights):
    if background_weights is not None:
        background_weights /= background_weights.sum()
    return solve(model, X, background)[0]


@declare(models="multi_output_callable")
def first_output_for_all(model, X, background):
    values = solve(lambda rows: model(rows)[:, 0], X, background)[0]
    return np.stack([values] * model(dense(X)).shape[1], axis=-1)


@declare()
def takes_settings(model, X, background, background_weights, link):
    return solve(model, X, background, background_weights, link)[0]


@declare(models="multi_output_callable")
def each_output(model, X, background):
    outputs = range(model(dense(X)).shape[1])
    each = (solve(lambda rows, k=k: model(rows)[:, k], X, background)[0] for k in outputs)
    return np.stack(list(each), axis=-1)


def mended(wrong):
    if wrong.settings:
        return takes_settings
    if wrong.models == each_output.models:
        return each_output
    return sampler() if wrong.sampling else exact(index=wrong.index)


WRONG = {
    **{
        f"{scenario} {check}": exact(shifted)
        for scenario, checks in {
            "and": "values base efficiency off-diagonals main-effects marginal-effects row-sums",
            "or": "matrix-symmetry matrix-total effect-signs interaction-signs magnification",
            "symmetric": "symmetry",
            "ordinary": "linearity",
            "mixture": "unused",
            "linear-product": "least-squares",
        }.items()
        for check in checks.split()
    },
    "or values": exact(as_explanation),
    "sum efficiency": exact(shifted, index="owen"),
    "and runs": exact(lambda values, base, matrix: 1 / 0),
    "and shape": exact(lambda values, base, matrix: values[:, None]),
    "or shape": exact(lambda values, base, matrix: (values, base * np.nan)),
    "and matrix-shape": exact(lambda values, base, matrix: (values, base, matrix + np.inf)),
    "ordinary batch": exact(centred),
    "ordinary repeatable": exact(noisy),
    "ordinary history": exact(stale),
    "ordinary inputs-unchanged": scribbler,
    "nan-rows values": no_nan,
    "near-repeats caches": first_row_as_key,
    "near-repeats caches sampler": seed_not_in_key,
    "ordinary matrix-shape": other_base_with_pairs,
    "ordinary batch base": other_base_alone,
    "background-weights values": ignores_settings,
    "background-weights inputs-unchanged": normalises_weights,
    "link values": ignores_settings,
    "callable-outputs values": first_output_for_all,
    "noise convergence bias": sampler(bias=0.2),
    "bias values": sampler(bias=0.2),
    "ordinary efficiency": sampler(bias=0.5),
    "ordinary values": sampler(bias=0.5, power=9),
    "noise convergence": sampler(power=0),
    "ordinary repeatable sampler": sampler(seeded=False),
}


def failed(explainer, *select, **options):
    report = shapcheck.check(explainer, select=select, cases_dir=None, profile="quick", **options)
    assert report.failures, report
    return report.failures[0]


def python(folder, *arguments):
    for name in ("shapcheck", "hypothesis"):
        (folder / f"{name}.py").write_text("raise ImportError('blocked')")
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def outcomes(folder, *texts):
    for at, text in enumerate(texts):
        (folder / f"test_{at}.py").write_text(text, encoding="utf-8")
    done = python(folder, "-c", RUNNER, *(f"test_{at}.py" for at in range(len(texts))))
    return json.loads(done.stdout.splitlines()[-1])


def importable(explainer):
    """A target that a generated test imports from this module."""
    name = f"explainer_{id(explainer)}"
    globals()[name] = explainer
    return Target(explainer.name, explainer, Locator(f"{__name__}:{name}"))


def outcome_of(text):
    MEMORY.clear()
    path = list(sys.path)
    try:
        exec(text, {"__name__": "__main__"})
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        sys.path[:] = path
    return "passed"


def both(result, wrong, right):
    """The outcomes of the failure's test with each of the two explainers."""
    return [outcome_of(regression_test(importable(each), result)) for each in (wrong, right)]


@pytest.mark.parametrize("name", WRONG)
def test_fails_for_the_fault_and_passes_once_it_is_mended(name):
    result = failed(WRONG[name], *name.split()[:2])
    wrong, right = both(result, WRONG[name], mended(WRONG[name]))
    errors = {"and runs": "ZeroDivisionError", "and shape": "BadOutput"}
    assert wrong.startswith(errors.get(name, "AssertionError"))
    assert right == "passed"


# The first is about Owen values, and the next two are slow. In the last, the row equals the
# background, for which shap.exact gives interactions of the wrong shape.
NOT_FOR_SHAP = (
    "sum efficiency",
    "noise convergence",
    "noise convergence bias",
    "linear-product least-squares",
)


@pytest.mark.parametrize("name", [name for name in WRONG if name not in NOT_FOR_SHAP])
def test_the_call_of_a_right_built_in_passes(name):
    pytest.importorskip("shap")
    wrong = WRONG[name]
    built_in = "shap.kernel" if wrong.settings else "shap.exact"
    result = failed(wrong, *name.split()[:2])
    text = regression_test(target_of("shap.permutation" if wrong.sampling else built_in), result)
    assert "import shapcheck" not in text
    assert "from shapcheck" not in text
    assert outcome_of(text) == "passed"


def test_every_check_has_its_own_code():
    assert [name for name, check in CHECKS.items() if check.regression is None] == []


def test_the_check_of_another_package_brings_its_own_code(monkeypatch):
    @shapcheck.checks.declare(regression=shapcheck.checks.Equality("result.base", "BASE"))
    def theirs(trial):
        """The base value is right."""
        return trial.compare("Wrong.", trial.truth.base, trial.base, ("row",))

    offered = {"checks": {"theirs": SimpleNamespace(load=lambda: theirs, value="them:theirs")}}
    monkeypatch.setattr(extensions, "offered", lambda group: offered.get(group, {}))
    # Its values are right, so a comparison of those would pass.
    wrong = exact(lambda values, base, matrix: (values, base + 1))
    result = failed(wrong, "and", "theirs", include="theirs")
    found = both(result, wrong, exact())
    assert [each.partition(":")[0] for each in found] == ["AssertionError", "passed"]


def test_pytest_runs_it_and_hostile_text_stays_text(tmp_path):
    hostile = "coding: hex \"\"\"'''\\\nraise SystemExit(7)\r1/0\0\ud800\x0c\\"
    result = replace(failed(exact(shifted), "and", "values"), explainer=hostile, check=hostile)
    fault = replace(result.failure.fault, message=hostile)
    result = replace(result, failure=replace(result.failure, fault=fault, cause=hostile))

    def wrong(X):
        return X + 9

    def right(model, X, background):
        return shapcheck.exact(model, X, background=background).values

    for name, explainer in (("wrong", declare()(wrong)), ("right", declare()(right))):
        text = regression_test(Target(hostile, replace(explainer, name=hostile)), result)
        (tmp_path / f"test_{name}.py").write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-q"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in output
    assert "FAILED test_wrong.py" in output


def test_floats_are_exact():
    numbers = np.array([[np.nan, np.inf, -np.inf, -0.0, 5e-324, 0.1 + 0.2, -1e-7] * 9] * 2)
    again = eval(array(numbers), {"np": np, "nan": np.nan, "inf": np.inf})
    assert again.tobytes() == numbers.tobytes()


def test_rows_come_in_their_container():
    pytest.importorskip("pandas")
    found = both(failed(arrays_only, "dataframes", "runs"), arrays_only, exact())
    wrong, right = found
    assert wrong.startswith("InvalidIndexError")
    assert right == "passed"


def test_a_library_model_with_several_outputs():
    pytest.importorskip("xgboost")
    right = shapcheck.adapters.get("xgboost")

    def swapped(model, X):
        values, base = right(model, X, interactions=False)
        return values[..., ::-1], base

    wrong = replace(right, function=swapped)
    found = both(failed(wrong, "several-outputs", "values"), wrong, right)
    assert [each.partition(":")[0] for each in found] == [
        "AssertionError",
        "passed",
    ]


def test_a_function_without_a_name_to_import_is_pasted_if_it_uses_only_imports(tmp_path):
    shift = 0.5

    @declare()
    def rows(model, X: "np.ndarray", background, factor=2):
        return np.zeros(X.shape) * math.e * factor + shift

    text = failed(rows, "and", "values").failure.test
    (outcome,) = outcomes(tmp_path, text)
    assert "Not equal to tolerance" in outcome


@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm"])
def test_a_stump_takes_about_thirty_lines_of_public_api(tmp_path, library):
    pytest.importorskip("shap")
    pytest.importorskip(library)
    right = shapcheck.adapters.get("shap.tree")

    def doubled(model, X):
        return 2 * right(model, X, None, interactions=False)[0]

    result = failed(replace(right, function=doubled, models=(library,)), "and", "values")
    text = regression_test(target_of("shap.tree"), result)
    assert len(text.splitlines()) <= 35
    assert "shap.TreeExplainer(model" in text
    assert "._" not in text
    exec(text, {"__name__": "__main__"})
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        exec(text.replace("values = explainer", "values = 2 * explainer"), {"__name__": "__main__"})


def test_a_changed_model():
    pytest.importorskip("sklearn")

    def linear(step):
        @declare(models="sklearn.LinearRegression")
        def run(model, X, background):
            model.intercept_ += step
            return model.coef_ * (X - background.mean(axis=0))

        return run

    found = both(failed(linear(1), "ordinary", "inputs-unchanged"), linear(1), linear(0))
    assert found == ["AssertionError: the call changed the model", "passed"]


LOCAL = """
import os
import shapcheck

TOKEN = os.environ["SOME_TOKEN"]

@shapcheck.explainer(game="interventional")
def mine(X):
    return X * len(TOKEN)

@shapcheck.explainer(game="interventional")
def crash(X):
    os._exit(3)
"""


@pytest.fixture
def local(tmp_path, monkeypatch):
    file = tmp_path / f"local_{tmp_path.name}.py"
    file.write_text(LOCAL)
    monkeypatch.setenv("SOME_TOKEN", "private")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return file.name


def test_the_users_explainer_is_imported_and_leaks_nothing(tmp_path, local):
    text = failed(f"{local}::mine", "and", "values").failure.test
    assert "private" not in text
    (tmp_path / "test_it.py").write_text(text)
    done = subprocess.run([sys.executable, "test_it.py"], capture_output=True, text=True)
    assert "Not equal to tolerance" in done.stderr
    assert len(text.splitlines()) <= 40


def test_the_last_resort_says_what_to_do(tmp_path):
    class Mine:
        def __call__(self, X):
            return X

    (outcome,) = outcomes(tmp_path, failed(declare()(Mine()), "and", "values").failure.test)
    assert outcome.startswith("NotImplementedError: EDIT: replace this function")


def test_a_crash_a_hang_and_a_memory_leak_fail_without_ending_the_process(tmp_path, local):
    def hang(X):
        while True:
            pass

    def hoard(X):
        return [np.ones(2**17) for _ in range(900)]

    def right(model, X, background):
        return np.zeros(X.shape)

    (crash,) = resolve(f"{local}::crash")
    result = failed(f"{local}::crash", "and", "runs", isolate=True)

    def written(function, kind, limit):
        fault = replace(result.failure.fault, kind=kind, limit=limit)
        other = replace(result, failure=replace(result.failure, fault=fault))
        return regression_test(target_of(declare()(function)), other)

    (tmp_path / "test_crash.py").write_text(regression_test(crash, result))
    done = subprocess.run([sys.executable, "test_crash.py"], capture_output=True, text=True)
    assert done.stderr.endswith("status 3.\n")
    hung = "hung", 1
    found = outcomes(
        tmp_path,
        written(hang, *hung).replace("seconds=20", "seconds=0.1"),
        written(hoard, "memory", 300),
        written(right, *hung),
    )
    assert [each[-9:] for each in found] == ["status 1.", "status 1.", "passed"]
