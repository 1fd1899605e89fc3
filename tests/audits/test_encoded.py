"""Stored values that were computed on a pipeline's transformed columns."""

from functools import cache

import numpy as np
import pytest

import shapcheck
from fixtures.loans import loans, pipeline

pandas = pytest.importorskip("pandas")
preprocessing = pytest.importorskip("sklearn.preprocessing")
X = loans()[0]


@cache
def encoded(has_background=True, is_ordinal=False):
    """The pipeline, a background, and the values of its last step with their names."""
    model = pipeline(encoder=preprocessing.OrdinalEncoder() if is_ordinal else None)
    rows = model[:-1].transform(X)
    values = shapcheck.exact(model[-1], rows, rows[:10] if has_background else None).values
    names = model[:-1].get_feature_names_out()
    return model, X[:10] if has_background else None, pandas.DataFrame(values, columns=names)


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("has_background", [True, False])
def test_values_of_the_transformed_columns_are_judged_there(has_background):
    model, background, table = encoded(has_background)
    short = table.rename(columns=lambda name: "shap_" + name.partition("__")[2])
    for values in (table, table.to_numpy(), table.iloc[:, ::-1], X.join(short)):
        report = shapcheck.audit(model, X, background, values=values)
        assert report, report
        assert "9 transformed columns, so they are judged as" in words(report)
    wrong = table.copy()
    wrong.iloc[5, :2] += [0.1, -0.1]
    report = shapcheck.audit(model, X, background, values=wrong)
    assert report.own.wrong_rows == (5,)
    assert report.audit.review.errors.worst[0].feature in table.columns[:2]


def test_a_key_still_joins_and_names_the_rows():
    model, background, table = encoded()
    rows, export = X.assign(loan=X.index + 500), table.assign(loan=X.index + 500)
    export.iloc[3, 0] += 1
    report = shapcheck.audit(model, rows, background, values=export[::-1], key="loan")
    assert report.own.wrong_rows == (3,)
    assert report.reason_codes()["loan"].tolist() == [503]


def test_labels_beside_the_values_match_in_either_unicode_form():
    rows = X.assign(job=X["job"].fillna("") + "\u00e9")
    model = pytest.importorskip("sklearn.base").clone(pipeline()).fit(rows, loans()[1])
    values = shapcheck.exact(model, rows[:5], rows[:3]).values
    export = rows[:5].join(pandas.DataFrame(values, columns=X.columns).add_prefix("shap_"))
    export["job"] = export["job"].str.normalize("NFD")
    assert shapcheck.audit(model, rows[:5], rows[:3], values=export)


def test_values_that_fit_neither_kind_of_columns_are_refused():
    model, background, table = encoded()
    with pytest.raises(shapcheck.UsageError, match=r"transformed columns.*'number__age'"):
        shapcheck.audit(model, X, background, values=table.iloc[:, :-1])


@pytest.mark.parametrize("has_background", [True, False])
def test_sums_over_one_hot_columns_are_named_with_their_distance(has_background):
    model, background, table = encoded(has_background)
    sums = pandas.DataFrame({name: table.filter(like=f"__{name}").sum(axis=1) for name in X})
    report = shapcheck.audit(model, X, background, values=sums)
    distance = np.abs(sums.to_numpy() - report.exact.values).max()
    assert report.own.status == "unjudged"
    assert report.own.cause_key == "encoded-columns-summed"
    assert f"up to {distance:.3g} from the true values" in report.own.reason
    assert shapcheck.audit(model, X, background, values=sums * 1.05).failures


def test_sums_over_the_columns_of_a_group_are_judged_as_sums():
    model, _, table = encoded()
    rows = model[:-1].transform(X)
    sums = np.column_stack([table.iloc[:, :4].sum(axis=1), table.iloc[:, 4:]])
    groups = {"job": [0, 1, 2, 3]}
    report = shapcheck.audit(model[-1], rows, rows[:10], values=sums, groups=groups)
    assert report, report
    assert "as sums" in report.audit.scope


def test_as_many_columns_in_the_pipelines_order_are_no_pass():
    model, background, table = encoded(is_ordinal=True)
    assert shapcheck.audit(model, X, background, values=table)
    unnamed = shapcheck.audit(model, X, background, values=table.to_numpy()).own
    assert unnamed.status == "unjudged"
    assert "text__job" in unnamed.reason
    misnamed = shapcheck.audit(model, X, background, values=table.set_axis(X.columns, axis=1)).own
    assert misnamed.status == "failed"
    assert misnamed.cause_key == unnamed.cause_key == "encoded-column-order"
