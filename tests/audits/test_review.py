"""Reason codes, and the report for a reviewer."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from fixtures.fitted import fitted


def words(text):
    return " ".join(str(text).split())


def counts(report):
    codes = report.audit.review.reasons
    return codes.changed, codes.features, codes.order, codes.sign


def ranked(values, top=3):
    return np.argsort(-np.abs(values), axis=1, kind="stable")[:, :top]


@pytest.mark.parametrize("top", [1, 3])
@pytest.mark.parametrize("name", ["hist", "tree binary"])
def test_reason_codes_are_counted_as_a_plain_ranking_counts_them(name, top):
    model, X = fitted(name)
    true = shapcheck.exact(model, X).values
    given = true * np.random.default_rng(top).normal(1, 0.6, true.shape)
    ours, theirs = ranked(true, top), ranked(given, top)
    features = (np.sort(ours, axis=1) != np.sort(theirs, axis=1)).any(axis=1)
    order = (ours != theirs).any(axis=1) & ~features
    sign = (np.take_along_axis(true * given, ours, axis=1) < 0).any(axis=1)
    kinds = features | order | sign, features, order, sign
    rows = [each.reshape(len(X), -1).any(axis=1) for each in kinds]
    report = shapcheck.audit(model, X, values=given, top=top)
    assert counts(report) == tuple(each.sum() for each in rows)
    assert f"The top {top} reasons differ from the true ones on {rows[0].sum()} of" in words(report)
    pytest.importorskip("pandas")
    table = report.reason_codes()
    assert table["row"].tolist() == np.nonzero(kinds[0])[0].tolist()
    assert table["given_reason_1"].tolist() == [f"x{j}" for j in theirs[:, 0][kinds[0]]]


def test_a_pass_has_reason_codes_too():
    model, X = fitted("hist")
    true = shapcheck.exact(model, X).values
    assert "0 of 120 rows differ" in words(shapcheck.audit(model, X, values=true.astype("f4")))
    rounded = shapcheck.audit(model, X, values=true.round(1), decimals=1)
    assert rounded
    assert counts(rounded)[0] > 0


def test_true_ties_may_stand_in_any_order_and_zeros_are_no_reasons():
    tree = pytest.importorskip("sklearn.tree")
    X = np.array([[0.0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]])
    model = tree.DecisionTreeRegressor().fit(X, X[:, 0] + X[:, 1])
    true = shapcheck.exact(model, X).values
    assert counts(shapcheck.audit(model, X, values=true * [1, 1.01, 1], top=1))[0] == 0
    assert counts(shapcheck.audit(model, X, values=0 * true))[:2] == (4, 4)
    assert counts(shapcheck.audit(model, X, values=true + np.array([0, 0, 0.1])))[:2] == (4, 4)


@pytest.mark.parametrize("top", [0, 1.5, True, "3"])
def test_top_counts_from_one(top):
    model, X = fitted("hist")
    with pytest.raises(shapcheck.UsageError, match="top must be"):
        shapcheck.audit(model, X, values=X, top=top)


def test_the_table_is_saved_with_its_key_and_text_stays_text(tmp_path):
    pandas, tree = pytest.importorskip("pandas"), pytest.importorskip("sklearn.tree")
    pytest.importorskip("pyarrow")
    X = pandas.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["=1+1", "<b>"])
    model = tree.DecisionTreeRegressor(max_depth=3).fit(X, X.iloc[:, 0] + X.iloc[:, 1])
    rows = X.assign(who=[f"@{at}<i>" for at in range(30)])
    export = pandas.DataFrame(-shapcheck.exact(model, X).values, columns=X.columns)
    report = shapcheck.audit(model, rows, values=export.assign(who=rows["who"]), key="who")
    for name in ("reasons.csv", "reasons.parquet"):
        report.save(tmp_path / name)
    assert pandas.read_parquet(tmp_path / "reasons.parquet")["who"].equals(rows["who"])
    table = pandas.read_csv(tmp_path / "reasons.csv")
    assert table["who"][0] == "'@0<i>"
    assert set(table["true_reason_1"]) == {"'=1+1", "<b>"}
    assert table["other_sign"].all()
    assert not re.search("<b>|<i>|<script", report.to_html())


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v,
        lambda v: v[::-1] * 1.5,
        lambda v: v * np.nan,
        lambda v: 0 * v,
        lambda v: v * 1e305,
    ],
)
def test_a_loaded_report_gives_the_same_page(change, tmp_path):
    model, X = fitted("tree binary")
    X = np.tile(X, (20, 1))
    report = shapcheck.audit(model, X, values=change(shapcheck.exact(model, X).values))
    report.save(tmp_path / "audit.json")
    loaded, page = shapcheck.Report.load(tmp_path / "audit.json"), report.to_html()
    assert (loaded.to_html(), loaded.to_markdown()) == (page, report.to_markdown())
    assert len(json.dumps(json.loads(report.to_json())["review"])) < 25_000
    assert not re.search("nan|inf", " ".join(re.findall(r'\b[dxy]\d?="([^"]*)', page)))
    with pytest.raises(shapcheck.UsageError, match="only the first"):
        loaded.reason_codes()


def test_the_page_shows_where_the_errors_are():
    model, X = fitted("hist")
    values = shapcheck.exact(model, X, X[:7]).values
    values[[17, 90], 2] += [5, 9]
    before = datetime.now(UTC).date().isoformat()
    report = shapcheck.audit(model, X, X[:7], values=values)
    review = report.audit.review
    assert before <= review.date <= datetime.now(UTC).date().isoformat()
    feature, worst = review.errors.features[0], review.errors.worst
    assert (feature.name, feature.wrong_rows, feature.largest) == ("x2", 2, 9)
    assert {(e.place.position, e.feature) for e in worst if e.status == "wrong"} == {
        (17, "x2"),
        (90, "x2"),
    }
    assert sorted(review.errors.points[review.errors.points[:, 2] == 2, 1]) == [5, 9]
    checked, unchecked = report.to_markdown().split("What was checked")[1].split("What was not")
    assert "The base value" in unchecked
    assert "The base value" not in checked
    assert "each row of the background (7 rows)" in unchecked


def test_a_version_1_audit_has_a_page_with_its_counts():
    page = shapcheck.Report.load(
        Path(__file__).parents[2] / "fixtures/stored/audit-1.json"
    ).to_html()
    assert "change on 2 rows" in page
    assert "SHA-256" not in page


def test_a_hash_changes_with_its_input_alone():
    (model, X), other = fitted("hist"), fitted("tree binary")[0]

    def hashes(model=model, X=X, background=X[:5], values=0 * X, **options):
        report = shapcheck.audit(model, X, background, values=values, **options)
        assert all(each.sha256 in report.to_html() for each in report.audit.review.inputs)
        return np.array([each.sha256 for each in report.audit.review.inputs])

    moved, usual = X.copy(), hashes()
    moved[-1, -1] += 1e-9
    changed = [
        hashes(other, output=0),
        hashes(X=moved),
        hashes(background=X[:6]),
        hashes(values=X),
    ]
    assert (np.array(changed) != usual).tolist() == np.eye(4, dtype=bool).tolist()
    assert (hashes(X=np.asfortranarray(X)) == usual).all()


def _marked(width):
    """Rows in which every key and every cell can be found in a text."""
    pandas = pytest.importorskip("pandas")
    cells = (np.random.default_rng(0).permutation(40 * width).reshape(40, width) + 0.718281).round(
        6
    )
    rows = pandas.DataFrame(cells, index=[f"KEY{at:02}" for at in range(40)]).add_prefix("x")
    return rows.assign(name=[f"NAME{at:02}" for at in range(40)])


@pytest.mark.parametrize("background", [1, 10])
@pytest.mark.parametrize("width", [2, 14])
@pytest.mark.parametrize("fault", ["none", "values", "one row", "base"])
def test_the_json_holds_no_key_or_cell_that_the_page_does_not_show(
    fault, width, background, tmp_path
):
    rows = _marked(width)
    from sklearn import compose, linear_model, pipeline

    numbers = compose.make_column_transformer(("drop", ["name"]), remainder="passthrough")
    model = pipeline.make_pipeline(numbers, linear_model.Ridge()).fit(rows, np.arange(40) % 7)
    X, others = rows[:30], rows[30 : 30 + background]
    true = shapcheck.exact(model, X, others)
    values = true.values * (2 if fault == "values" else 1)
    values[5] *= 2 if fault == "one row" else 1
    report = shapcheck.audit(model, X, others, values=values, base=true.base + (fault == "base"))
    assert report.passed == (fault == "none")
    found = {}
    for suffix in ("json", "html", "md"):
        report.save(path := tmp_path / f"audit.{suffix}")
        found[suffix] = set(
            re.findall(r"KEY\d\d|NAME\d\d|\b\d+\.718281\b", path.read_text("utf-8"))
        )
    assert found["json"] == found["html"] == found["md"]
    assert (len(found["json"]) > width) == (fault != "none")


@pytest.mark.parametrize("is_pickled", [True, False])
def test_the_page_names_and_hashes_the_pipeline_whose_last_step_is_judged(is_pickled):
    pytest.importorskip("sklearn")
    from sklearn import decomposition, pipeline, preprocessing, tree

    X = np.random.default_rng(0).normal(size=(30, 5))

    def inputs(is_whitened):
        steps = [] if is_pickled else [preprocessing.FunctionTransformer(lambda rows: rows)]
        steps += [decomposition.PCA(2, whiten=is_whitened), tree.DecisionTreeRegressor(max_depth=2)]
        model = pipeline.make_pipeline(*steps).fit(X, X[:, 0])
        values = shapcheck.exact(model[-1], *(model[:-1].transform(t) for t in (X, X[:4]))).values
        report = shapcheck.audit(model, X, X[:4], values=values)
        assert "last step" in words(report)
        assert all(each.sha256 in report.to_html() for each in report.audit.review.inputs)
        return {each.role: each for each in report.audit.review.inputs}

    first, second = inputs(False), inputs(True)
    assert first["model"].name.endswith("PCA, DecisionTreeRegressor)")
    assert first["model"].sha256 != second["model"].sha256
    assert first["rows"] == second["rows"]
    assert "transformed rows" not in first
    assert first["rows"].name == "30 rows of 5 columns"
    assert first["transformed background"].name == "4 rows of 2 columns"
