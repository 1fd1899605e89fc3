"""Several ways to ask one question, and approximations that are held to their own rules."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

import shapcheck
from shapcheck import UsageError, adapters
from shapcheck.cases import Analytic, Case, Stacked
from shapcheck.games import LinearizedLink
from shapcheck.runners.targets import target_of

QUICK = {"profile": "quick", "cases_dir": None}
LIBRARY = """
import numpy as np
import shapcheck

@shapcheck.explainer(game="interventional", max_features=5)
def mine(model, X, background):
    return shapcheck.exact(model, X, background)

@mine.way("batch")
def in_a_batch(model, X, background):
    return {batch} * mine(model, X, background).values

@mine.way("saved", max_background=1)
def saved(model, X, background):
    assert len(background) == 1
    return {saved} * mine(model, X, background).values
"""


def declared(batch=1, saved=1):
    names = {}
    exec(LIBRARY.format(batch=batch, saved=saved), names)
    return names["mine"]


def test_a_finding_names_the_way_that_failed():
    report = shapcheck.check(declared(batch=2), select=["and", "values"], **QUICK)
    assert [result.id for result in report.failures] == ["mine+batch::callable-and-values"]
    assert report.run.explainers == ["mine", "mine+batch", "mine+saved"]


def test_an_audit_judges_each_way_that_claims_the_case():
    rows = np.random.default_rng(0).normal(size=(8, 2))

    def audit(background, **factors):
        explainer = declared(**factors)
        model = lambda X: X[:, 0] * X[:, 1]  # noqa: E731
        return shapcheck.audit(model, rows, background, explainer=explainer, search=False)

    assert audit(rows[:1]).passed
    assert audit(rows[:3], saved=2).passed
    (failure,) = audit(rows[:1], saved=2).failures
    assert "mine+saved" in failure.fault.message


def test_a_known_failure_of_one_way_hides_none_of_another(pytester):
    def run(*options, **factors):
        pytester.makepyfile(test_library=LIBRARY.format(**factors))
        select = "--shapcheck-select=and", "--shapcheck-select=values", "--shapcheck-profile=quick"
        fixed = "--shapcheck", "--shapcheck-baseline=known.json", "-p", "no:cacheprovider"
        return pytester.runpytest_subprocess(*fixed, *select, *options)

    assert run("--shapcheck-update-baseline", batch=2, saved=1).ret == 0
    result = run(batch=2, saved=2.0)
    result.assert_outcomes(passed=1, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED test_library.py::mine+saved::callable-and-values*"])


def test_a_way_is_replayed_and_its_regression_test_calls_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "with_ways.py").write_text(LIBRARY.format(batch=2, saved=1))
    options = {"select": ["and", "values"], "profile": "quick", "cases_dir": tmp_path / "cases"}
    (result,) = shapcheck.check("with_ways:mine", **options).failures
    assert [each.id for each in shapcheck.replay(result.failure.saved).failures] == [result.id]
    (tmp_path / "written.py").write_text(result.failure.test)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        runpy.run_path(str(tmp_path / "written.py"), run_name="__main__")


def test_bad_declarations_are_refused():
    with pytest.raises(UsageError, match="needs a name"):
        declared().way(lambda model, X: X)
    with pytest.raises(UsageError, match="max_feature"):
        declared().way("other", max_feature=3)(lambda model, X: X)
    with pytest.raises(UsageError, match="path_dependent"):
        shapcheck.explainer(game="interventional", approximation="saabas")(lambda model, X: X)
    with pytest.raises(UsageError, match=r"shap\.tree\+call"):
        adapters.get("shap.tree+cal")


def test_the_ways_of_a_fork_call_the_fork():
    pytest.importorskip("shap")
    labels = [each.label for each in target_of("shap.linear@numpy").with_ways()]
    assert labels[:2] == ["shap.linear@numpy", "shap.linear+call@numpy"]
    way = adapters.get("shap.linear@numpy").ways["call"]
    assert adapters.is_built_in(way)
    assert way.requires == ("numpy",)


def test_a_linearized_link_keeps_a_model_additive_and_the_base_true():
    model = Stacked((Analytic(shapcheck.oracles.linear([1.0, -2.0])),), "logit")
    X, background = np.array([[1.0, 0.5]]), np.array([[0.0, 1.0], [2.0, 0.0], [-1.0, 0.5]])
    case = Case(model, X, background).with_game(LinearizedLink(background, link="logit"))
    truth, mean = case.truth(), case.build()(background).mean()
    np.testing.assert_allclose(truth.base, np.log(mean / (1 - mean)))
    np.testing.assert_allclose(truth.interactions[0, 0, 1], 0, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "select", "changed"),
    [
        ("shap.tree_approximate", ["sklearn_forest", "ordinary", "values"], {}),
        ("shap.exact_default", ["callable", "link", "values"], {"max_features": 2}),
    ],
)
def test_an_approximation_is_told_from_the_exact_values(name, select, changed):
    for library in ("shap", "sklearn"):
        pytest.importorskip(library)
    if name == "shap.tree_approximate":
        pytest.importorskip("shap", "0.47")  # 0.46 has the option only in shap_values
    own = adapters.get(name)

    def on_several_rows(model, X, background, link=None):
        if background is not None and np.ptp(model(background)) == 0:
            raise shapcheck.Unsupported("shap gives NaN here. See docs/findings.md.")
        return own.run(model=model, X=X, background=background, link=link)

    held = replace(own, function=on_several_rows, name="held", ways={}, **changed)
    assert shapcheck.check(held, select=select, **QUICK).passed
    assert shapcheck.check(replace(held, approximation=None), select=select, **QUICK).failures
