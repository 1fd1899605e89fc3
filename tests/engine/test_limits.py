"""An explainer with a limit that it has not declared, and the declarations that state one."""

from dataclasses import replace

import numpy as np
import pytest

import shapcheck
from fixtures import small
from shapcheck.reports.bug import bug_report

SELECT = ["small-shapes", "dataframes", "sparse", "float32", "and", "many-way", "runs", "values"]


def check(explainer, select=SELECT):
    return shapcheck.check(explainer, select=select, profile="quick", cases_dir=None)


def narrow_minded(least):
    def explain(model, X, background):
        assert type(X) is type(background) is np.ndarray
        assert X.dtype == background.dtype == np.float64
        if X.shape[1] < least:
            raise ValueError("too few")
        return small.right(model, X, background)

    return explain


@pytest.mark.parametrize("least", [1, 2, 3])
def test_undeclared_limits_are_one_finding_whose_declaration_passes(least):
    declared = shapcheck.explainer(game="interventional", max_features=9, unsupported="nan")
    report = check(declared(narrow_minded(least)))
    text = str(report)
    assert len(report.findings) == 1
    assert "Traceback" not in text
    assert len(text.splitlines()) < 25
    source = text[text.index("@shapcheck") + 1 :].partition("\n\n")[0]
    mended = eval(source)(narrow_minded(least))
    assert (mended.max_features, mended.min_features or 1) == (9, least)
    assert {"nan", "float32"} <= mended.unsupported
    assert check(mended).passed


def test_an_exception_on_all_input_is_no_limit():
    report = check(small.declare(lambda X: 1 / 0))
    assert not any(result.failure.limit for result in report.failures)
    assert "Traceback" in str(report)


def test_a_built_in_name_gets_no_advice_to_declare():
    mine = shapcheck.explainer(game="interventional", name="shap.exact")(narrow_minded(2))
    for result in check(mine).failures:
        assert "declare" not in bug_report(result)
        assert "Traceback" in bug_report(result)


def test_no_case_and_no_shrunk_case_has_fewer_features_than_declared():
    widths = set()
    spy = small.declare(lambda X: widths.add(X.shape[1]) or np.zeros(X.shape))
    assert check(replace(spy, min_features=3)).failures
    assert min(widths) == 3
    with pytest.raises(shapcheck.UsageError, match="min_features=10 is above max_features=9"):
        replace(spy, min_features=10)


def test_an_explainer_that_casts_to_float32_passes_once_it_declares_so():
    def casts(model, X, background):
        return small.right(model, np.float32(X), np.float32(background))

    select = ["near-ties-*", "and", "ordinary", "values", "base"]
    assert check(small.declare(casts), select).failures
    report = check(replace(small.declare(casts), unsupported=frozenset({"float64"})), select)
    assert report.passed
    assert {result.status for result in report.results if result.is_plain} == {"passed"}
