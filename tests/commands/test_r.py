"""The R side of the protocol, and the explainers of examples/r. `tox -e r` runs these."""

import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.faults import Faulted

LOAD = ["Rscript", "-e", "library(jsonlite); library(kernelshap)"]
if not shutil.which("Rscript") or subprocess.run(LOAD, capture_output=True).returncode:
    pytest.skip("needs 'R' with jsonlite and kernelshap", allow_module_level=True)

EXAMPLES = Path(__file__).parents[2] / "examples" / "r"
DECLARED = runpy.run_path(str(EXAMPLES / "test_in_r.py"))


def script(folder, function, **options):
    (folder / "mine.R").write_text(
        f'source(Sys.getenv("SHAPCHECK_R"))\nshapcheck_serve({function})\n', "utf-8"
    )
    options = {"game": "interventional"} | options
    return shapcheck.command(["Rscript", "mine.R"], cwd=folder, **options)


def check(explainer, *select):
    return shapcheck.check(explainer, profile="quick", select=select, cases_dir=None)


@pytest.mark.parametrize(
    ("name", "select"),
    [
        ("kernelshap", []),
        ("permshap", []),
        ("kernelshap_sampled", ["many-way", "bias", "noise", "small-shapes"]),
        ("by_covers", []),
        ("by_background", []),
    ],
)
def test_the_examples_pass(name, select):
    report = check(DECLARED[name], *select)
    assert report, report


@pytest.mark.parametrize(
    ("right", "wrong", "scenario", "cause"),
    [
        ("x <= nodes", "x < nodes", "ties-rows", "threshold"),
        ("nodes$missing[node]", "nodes$right[node]", "nan-rows", "sends missing values right"),
        ("nodes$cover[child] / nodes$cover[node]", "0.5", "uneven-covers", "cover"),
    ],
)
def test_a_wrong_treeshap_fails_with_its_cause(tmp_path, right, wrong, scenario, cause):
    source = (EXAMPLES / "treeshap.R").read_text("utf-8")
    (tmp_path / "wrong.R").write_text(source.replace(right, wrong), "utf-8")
    argv = ["Rscript", tmp_path / "wrong.R"]
    mine = shapcheck.command(argv, game="path_dependent", models="ensemble")
    (result,) = check(mine, scenario, "values").results
    assert cause in result.failure.cause


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    """Have R evaluate an expression as its explainer's body. The code travels in `link`."""
    names = "model, X, background, seed, link, groups, hierarchy"
    mine = script(tmp_path_factory.mktemp("r"), f"function({names}, ...) eval(parse(text = link))")
    yield lambda code, X=((0.0,),), **given: mine(link=code, X=np.array(X), **given)
    mine.function.stop()


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (2, 3), (300, 200)])
@pytest.mark.parametrize("code", ["X", "X[, ]", "data.frame(X)", "X[, ncol(X):1, drop = FALSE]"])
def test_a_matrix_keeps_its_shape_and_every_digit(evaluate, shape, code):
    X = np.random.default_rng(0).normal(size=shape)
    assert np.array_equal(evaluate(code, X).values, X)
    predicted = evaluate(f"model({code})", X, model=lambda rows: rows)
    assert np.array_equal(predicted.values, X)


def test_a_missing_value_is_na_in_r_and_nan_in_python(evaluate):
    X = [[np.nan, np.inf, 1.0]]
    assert evaluate("is.na(X) + is.nan(X)", X).values.tolist() == [[1, 0, 0]]
    assert np.isnan(evaluate("c(NA, NaN, NA_integer_)", X).values + 1).all()


def test_outputs_are_the_last_axis_and_interactions_keep_their_order(evaluate):
    X = np.arange(6.0).reshape(2, 3)
    found = evaluate("list(values = list(X, -X), base = 1:2, interactions = outer(X, 1:3))", X)
    assert np.array_equal(found.values, np.stack([X, -X], axis=-1))
    assert found.base.tolist() == [1, 2]
    assert np.array_equal(found.interactions, X[:, :, None] * [1, 2, 3])


def test_indices_start_at_one(evaluate):
    assert evaluate("unlist(groups)", groups=[[2], [0, 1]]).values.tolist() == [[3, 1, 2]]
    linkage = np.array([[0, 2, 1, 2], [1, 3, 2, 3]])
    assert evaluate("hierarchy", hierarchy=linkage).values.tolist() == [[-1, -3], [-2, 1]]
    found = evaluate("list(values = X, terms = cbind(5, 7), sets = list(1, c(2, 1)))", [[0, 0]])
    assert {key: term.tolist() for key, term in found.terms.items()} == {(0,): [5], (0, 1): [7]}


def test_any_seed_can_be_set_and_added_to(evaluate):
    assert evaluate("set.seed(seed); seed + 9L", seed=2**32 - 3).values.item() == 2**31 + 7


def test_a_refusal_passes_through_the_explainers_own_try(evaluate):
    with pytest.raises(shapcheck.Unsupported, match="too wide"):
        evaluate('try(shapcheck_unsupported("too wide")); X')


@pytest.mark.parametrize(
    ("code", "message", "detail"),
    [
        ('f <- function() stop("a \\"b\\""); f()', 'raised simpleError: a "b".', "f()"),
        ('warning("careful"); cat("so far\\n"); stop("no")', ": no.", "careful\nso far"),
        ("list(values = X, baseline = 1)", "Got the names: values, baseline", ""),
        ('matrix("1")', "`values` must hold numbers", ""),
        ("model(cbind(X, X))", "shape (n, 1), not (1, 2)", ""),
        ("numeric(2^50)", "raised MemoryError", ""),
        ("quit(status = 4)", "exited with the status 4", ""),
    ],
)
def test_an_error_has_rs_own_message(evaluate, code, message, detail):
    with pytest.raises(Faulted) as raised:
        evaluate(code, model=np.negative)
    assert message in raised.value.fault.message
    assert detail in raised.value.fault.detail


def test_an_argument_with_a_default_of_its_own_is_not_asked_for(tmp_path):
    mine = script(
        tmp_path, 'function(X, interactions = FALSE, link = "id", groups = NULL, k = 2) X'
    )
    assert mine.arguments == ("X", "interactions", "groups")


def test_a_script_with_a_syntax_error_is_one_error(tmp_path):
    with pytest.raises(shapcheck.UsageError, match=r"(?s)did not start.*unexpected"):
        check(script(tmp_path, "function(X) ]"))


def test_an_audit_of_kernelshap_takes_a_data_frame_with_labels():
    pandas = pytest.importorskip("pandas")
    rows = pandas.DataFrame({"age": [20, 35, 50, 65], "city": list("abab"), "debt": [1.5, 0, 2, 4]})
    report = shapcheck.audit(
        lambda X: X.age * (X.city == "a") * X.debt, rows, rows, explainer=DECLARED["kernelshap"]
    )
    assert report, report
