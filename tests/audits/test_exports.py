"""Stored values in the forms in which people export them. Each label is used or refused."""

import tracemalloc
from decimal import Decimal
from functools import cache
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import shapcheck
from shapcheck import models
from shapcheck.audits.stored.reading import read_stored
from shapcheck.truth.exact import problem_of

pandas = pytest.importorskip("pandas")
ensemble = pytest.importorskip("sklearn.ensemble")

# One name lies inside another, and one is a usual name of the base value.
NAMES = ["age", "age group", "Debt", "bias"]
X = pandas.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=NAMES)
SCORE = X["age"] * X["Debt"] + X["age group"] - X["bias"] ** 2
ROWS = X.assign(loan=np.arange(40) * 7 + 1000)
SHUFFLE = np.random.default_rng(1).permutation(40)


@cache
def fitted(target="number"):
    if target == "classes":
        model = ensemble.RandomForestClassifier(3, max_depth=4, random_state=0)
        model.fit(X, np.array(["low", "mid", "top"])[pandas.qcut(SCORE, 3).cat.codes])
    else:
        kind = "Classifier" if target == "binary" else "Regressor"
        model = getattr(ensemble, f"GradientBoosting{kind}")(n_estimators=8, random_state=0)
        model.fit(X, SCORE > -1 if target == "binary" else SCORE)
    return model, shapcheck.exact(model, X, interactions=True)


def audit(values, rows=X, target="number", **options):
    return shapcheck.audit(fitted(target)[0], rows, values=values, **options)


def wide(pattern="{}", values=None):
    values = fitted()[1].values if values is None else values
    return pandas.DataFrame(values, columns=map(pattern.format, NAMES), copy=True)


def long(values=None):
    table = wide(values=values).assign(loan=ROWS["loan"])
    return table.melt("loan", var_name="feature", value_name="shap_value")


def checked(report):
    assert report, report
    return {tally.aspect for tally in report.own.tallies}


def words(report):
    return " ".join(str(report).split())


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def container(request):
    library = pytest.importorskip(request.param)
    build = library.table if request.param == "pyarrow" else library.DataFrame
    return lambda frame: build({name: column.tolist() for name, column in frame.items()})


@pytest.mark.parametrize("pattern", ["{}", "shap_{}", "{}_SHAP", "SHAP value ({})", "c.{}"])
def test_columns_are_matched_by_name_with_any_affix(pattern):
    assert audit(wide(pattern).iloc[:, ::-1].rename(columns=str.upper))


def test_swapped_names_and_a_wrong_base_fail(container):
    assert audit(container(wide().set_axis(np.array(NAMES)[[2, 1, 0, 3]], axis=1))).failures
    assert audit(container(wide().assign(expected_value=fitted()[1].base + 0.1))).failures


@pytest.mark.parametrize("pattern", ["shap_{}", "{}_c"])
def test_the_features_can_stand_beside_the_values(container, pattern):
    export = pandas.concat([ROWS.round(3), wide(pattern), wide("abs_shap_{}").abs()], axis=1)
    export = export if "shap" in pattern else export.iloc[:, :9]
    report = audit(container(export))
    assert report
    assert "not checked: 'loan'" in words(report)
    turned = audit(container(export.iloc[SHUFFLE]))
    assert turned
    assert "matched by the feature values" in words(turned)
    assert "30 of the 40 stored rows are not in X" in words(audit(container(export), X[20:30]))
    with pytest.raises(shapcheck.UsageError, match="'Debt' beside the stored values differs"):
        audit(container(export.assign(Debt=export["Debt"] + 1)))


@pytest.mark.parametrize(
    "name", ["base_value", "Expected Value", "BiasTerm", "(Intercept)", "shap_base", "E[f(x)]"]
)
def test_a_base_column_is_checked(name):
    for table in (wide(), wide("shap_{}")):
        assert "base" in checked(audit(table.assign(**{name: fitted()[1].base})))


def test_every_base_that_is_given_is_checked():
    base = fitted()[1].base
    assert audit(wide().assign(base_value=base), base=base[0])
    assert audit(wide().assign(base_value=base + 1), base=base[0]).failures
    assert audit(wide().assign(base_value=base), base=base[0] + 1).failures
    assert "base" in checked(audit(wide().assign(start=base, baseline=5.0), base="start"))


def test_a_key_joins_rows_in_any_order(container):
    export = wide("shap_{}").assign(loan=ROWS["loan"], base_value=fitted()[1].base).iloc[SHUFFLE]
    assert audit(container(export), ROWS, key="loan")
    assert audit(container(export.astype({"loan": str})), ROWS[5:9], key="loan")
    assert audit(container(export), ROWS.set_index("loan"))
    swapped = export.assign(loan=export["loan"].replace({1007: 1014, 1014: 1007}))
    wrong = audit(container(swapped), ROWS, key="loan").own
    assert wrong.wrong_rows == (1, 2)
    assert wrong.failure.excerpt.label in ("1007", "1014")


def test_a_key_can_have_several_columns_and_leaves_the_background_too():
    days = pandas.to_datetime(["2024-01-31", "2024-02-29"] * 20)
    rows, model = X.assign(who=np.arange(40) // 2, day=days), fitted()[0]
    export = wide(values=shapcheck.exact(model, X, X[:5]).values)
    export = export.assign(who=rows["who"], day=days.astype(str)).iloc[SHUFFLE]
    assert shapcheck.audit(model, rows, rows[:5], values=export, key=["who", "day"])
    assert list(rows.columns) == [*NAMES, "who", "day"]


def test_an_index_is_used_unless_it_only_counts():
    rows = X.set_axis([f"r{at}" for at in range(40)])
    assert audit(wide(), rows)
    assert audit(wide().set_axis(rows.index).iloc[SHUFFLE], rows[:30])
    assert audit(wide().iloc[SHUFFLE])
    assert audit(wide().iloc[SHUFFLE].reset_index(drop=True), X.iloc[SHUFFLE])
    with pytest.raises(shapcheck.UsageError, match="no stored values"):
        audit(wide().set_axis([f"s{at}" for at in range(40)]), rows)


def test_unlabelled_rows_in_another_order_are_named():
    values = fitted()[1].values
    for given in (values[SHUFFLE], values[[1, 0, *range(2, 40)]].astype(np.float32)):
        own = audit(given).own
        assert own.status == "failed"
        assert own.cause_key == "rows-reordered"
        assert "key=" in own.remedy
    assert audit(values[[1, *range(1, 40)]]).own.cause_key is None


def test_long_format(container):
    table = long().assign(expected_value=fitted()[1].base[0]).sample(frac=1, random_state=0)
    assert "base" in checked(audit(container(table), ROWS, key="loan"))
    assert audit(container(table), ROWS.set_index("loan"))
    assert audit(container(table.assign(loan=(table["loan"] - 993) // 7)))
    assert audit(container(wide().melt()))
    table.loc[3, "shap_value"] += 0.5
    assert audit(container(table), ROWS, key="loan").own.wrong_rows == (3,)


def test_long_format_with_the_base_as_a_line_or_with_classes():
    lines = wide("shap_{}").assign(BIAS=fitted()[1].base).stack()
    assert audit(lines.rename({"BIAS": "base"}).sample(frac=1, random_state=0))
    assert audit(lines.rename({"BIAS": "base"}).mask(lambda s: s == s.iloc[4], 9.0)).failures
    truth = fitted("classes")[1]
    parts = (
        long(truth.values[..., k]).assign(**{"class": label, "base": truth.base[0, k]})
        for k, label in [(2, "top"), (0, "low"), (1, "mid")]
    )
    assert "base" in checked(audit(pandas.concat(parts), ROWS, "classes", key="loan"))


@pytest.mark.parametrize("pattern", ["{name}:{k}", "shap_{label}_{name}", "{name}_class_{k}"])
def test_a_set_of_columns_for_each_class(pattern):
    truth, columns = fitted("classes")[1], {}
    for (k, label), (j, name) in product([(2, "top"), (0, "low"), (1, "mid")], enumerate(NAMES)):
        columns[pattern.format(name=name, k=k, label=label)] = truth.values[:, j, k]
        columns[pattern.format(name="base_value", k=k, label=label)] = truth.base[:, k]
    table = pandas.DataFrame(columns)
    assert "base" in checked(audit(table, target="classes"))
    assert "base" in checked(audit(table, target="classes", output=1))
    assert audit(table.iloc[:, :5], target="classes", output=2)
    with pytest.raises(shapcheck.UsageError, match="which is output 2"):
        audit(table.iloc[:, :5], target="classes", output=0)


def test_old_shaps_lists():
    truth = fitted("classes")[1]
    each = list(np.moveaxis(truth.values, -1, 0))
    assert audit(each, target="classes", base=list(truth.base[0]))
    assert audit(each, target="classes", output=2)
    assert audit(each[::-1], target="classes").failures
    pairs = list(np.moveaxis(truth.interactions, -1, 0))
    assert "interactions" in checked(audit(pairs, target="classes"))
    truth = fitted("binary")[1]
    values, base = truth.values, truth.base[0]
    assert audit([-values, values], target="binary", base=[-base, base])
    assert audit([values, -values], target="binary").failures
    with pytest.raises(shapcheck.UsageError, match="each other's negatives"):
        audit([0 * values, values], target="binary")


def explanation(values, names, **more):
    fields = {"base_values": None, "data": None, "output_names": None} | more
    return SimpleNamespace(values=values, feature_names=names, **fields)


def test_the_labels_of_an_explanation_are_used():
    values = fitted()[1].values
    assert audit(explanation(values[:, ::-1], [name.upper() for name in NAMES[::-1]]))
    assert audit(explanation(values, [name.upper() for name in NAMES[::-1]])).failures
    assert audit(explanation(values, [f"Feature {j}" for j in range(4)]))
    assert audit(explanation(values[0, ::-1], NAMES[::-1]), X[:1])
    assert audit(explanation(values[SHUFFLE], NAMES, data=X.to_numpy()[SHUFFLE]))
    with pytest.raises(shapcheck.UsageError, match="lack the columns"):
        audit(explanation(values, list("wxyz")))
    turned = fitted("classes")[1].values[..., ::-1]
    assert audit(explanation(turned, NAMES, output_names=["top", "mid", "low"]), target="classes")


def test_stored_interactions():
    matrix = fitted()[1].interactions
    pairs = [f"{a}:{b}" for a, b in product(NAMES, repeat=2)]

    def forms(matrix):
        table = pandas.DataFrame(matrix.reshape(40, -1), columns=pairs)
        lines = pandas.MultiIndex.from_product([range(40), NAMES, NAMES], names=["id", "a", "b"])
        return matrix, explanation(matrix, NAMES), table, pandas.Series(matrix.ravel(), lines)

    for form in forms(matrix):
        assert {"values", "interactions"} <= checked(audit(form))
    # The sums stay right.
    wrong = matrix.copy()
    wrong[4, :2, :2] += [[0.1, -0.1], [-0.1, 0.1]]
    for form in forms(wrong):
        assert audit(form).own.wrong_rows == (4,)
    assert audit(matrix.round(2), decimals=2)
    assert audit(wrong.round(2), decimals=2).own.wrong_rows == (4,)


@pytest.mark.parametrize(("index", "order"), [("SV", 1), ("SII", 2), ("k-SII", 2), ("STII", 2)])
def test_shapiqs_results(index, order):
    shapiq = pytest.importorskip("shapiq")
    model, rows, background = fitted()[0], X[:3], X[10:15]

    def results(row):
        def game(known):
            hybrids = (background.where(np.tile(~each, (5, 1)), row, axis=1) for each in known)
            return np.array([model.predict(each).mean() for each in hybrids])

        return shapiq.ExactComputer(game=game, n_players=4)(index, order)

    given = [results(row) for _, row in rows.iterrows()]
    if index == "STII":
        with pytest.raises(shapcheck.UsageError, match="hold STII"):
            shapcheck.audit(model, rows, background, values=given)
        return
    report = shapcheck.audit(model, rows, background, values=given)
    assert ("interactions" in checked(report)) == (order == 2)
    assert shapcheck.audit(model, rows, background, values=given[::-1]).failures


def test_nested_lists_are_an_array():
    values = fitted()[1].values
    for given in (values.tolist(), list(values), shapcheck.Attribution(values.tolist())):
        assert audit(given)


def test_a_function_gets_its_own_kind_of_table_without_the_key():
    polars = pytest.importorskip("polars")
    pytest.importorskip("pyarrow")
    rows, export = polars.from_pandas(ROWS), (X - X.mean()).join(ROWS["loan"]).iloc[SHUFFLE]

    def total(table):
        return table.sum_horizontal().to_numpy()

    assert shapcheck.audit(total, rows[:3], rows, values=export, key="loan")


def test_a_databases_decimals_are_numbers():
    assert audit(wide().map(lambda value: Decimal(f"{value:.4f}")), decimals=4)


@pytest.mark.parametrize(
    ("export", "options", "message"),
    [
        (lambda: X.join(wide("shap_{}").iloc[:, 1:]), {}, "lack the columns 'shap_age'"),
        (lambda: wide("shap_{}").assign(shap_zip=SCORE), {}, "no such feature"),
        (lambda: wide("shap_{}").join(wide("phi_{}")), {}, "Several sets"),
        (lambda: wide().assign(base=1.0, intercept=2.0), {}, "they differ"),
        (lambda: pandas.concat([wide(), wide()["age"]], axis=1), {}, "(?i)several columns"),
        (lambda: [[1.0, 2.0], [3.0]], {}, "differ in shape"),
        (lambda: pandas.DataFrame({"shap": list(X.to_numpy()[:, :2])}), {}, "Not every cell"),
        (wide, {"base": "start"}, "no column 'start'"),
        (wide, {"key": "loan"}, "X has no column 'loan'"),
        (wide, {"key": "loan", "rows": ROWS}, "have no column 'loan'"),
        (lambda: wide().to_numpy(), {"key": "loan", "rows": ROWS}, "not a table"),
        (lambda: wide().assign(loan=1000), {"key": "loan", "rows": ROWS}, "Several rows"),
        (lambda: wide().join(ROWS["loan"])[2:], {"key": "loan", "rows": ROWS}, "1000, 1007"),
        (lambda: long()[1:], {"key": "loan", "rows": ROWS}, "0 lines for 'age' in loan 1000"),
        (lambda: pandas.concat([long(), long()[:1]]), {"key": "loan", "rows": ROWS}, "2 lines for"),
        (lambda: long().assign(base=np.arange(160.0)), {}, "several base values"),
    ],
)
def test_what_is_unclear_is_refused(export, options, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        audit(export(), **options)


def test_a_table_that_fits_two_layouts_is_refused_with_the_choice():
    lines = long().rename(columns={"feature": "reason", "shap_value": "shap"})
    both = lines.merge(ROWS.join(wide("phi_{}")), on="loan").assign(start=fitted()[1].base[0])
    with pytest.raises(shapcheck.UsageError, match="can be a wide table or a long table"):
        audit(both, base="start")
    # The message's advice works.
    assert audit(both.drop(columns="reason"), base="start")
    assert audit(both[["loan", "reason", "shap"]])


def test_the_features_beside_a_long_table_are_used():
    table = long().merge(ROWS.drop(columns="bias"), on="loan").sample(frac=1, random_state=0)
    assert "matched by the feature values" in words(audit(table))
    assert audit(table, ROWS, key="loan")
    with pytest.raises(shapcheck.UsageError, match="'Debt' beside the stored values differs"):
        audit(table.assign(Debt=table["Debt"] + 1), ROWS, key="loan")
    melted = ROWS.join(wide("shap_{}")).melt("loan").sample(frac=1, random_state=0)
    assert "matched by the feature values" in words(audit(melted))
    with pytest.raises(shapcheck.UsageError, match="for only some rows"):
        audit(melted.drop(index=0), ROWS, key="loan")


def test_a_column_of_top_reasons_does_not_make_a_wide_table_long():
    values = wide()
    top = {"reason": values.abs().idxmax(axis=1), "value": values.abs().max(axis=1)}
    assert audit(values.assign(**top))
    assert audit(values.assign(reason=NAMES * 10, value=1.0))


def test_columns_of_lists_and_records_beside_a_wide_table_are_left_unchecked(container):
    extra = {"tags": [[1, 2]] * 40, "who": [{"a": 1, "b": 2}] * 40, "reason": NAMES * 10}
    assert "not checked: 'tags', 'who'" in words(audit(container(wide("shap_{}").assign(**extra))))


def test_a_refusal_gives_the_reason_of_each_layout_that_the_table_resembles():
    table = wide().assign(reason=NAMES * 10, loan=1000)
    with pytest.raises(shapcheck.UsageError, match=r"wide table: Several rows.*long table: "):
        audit(table, ROWS, key="loan")


def _numbered_reasons(count):
    values = wide()
    order = np.argsort(-values.abs().to_numpy(), axis=1)[:, :count]
    table = {f"reason_{k}": np.array(NAMES)[order[:, k]] for k in range(count)}
    strengths = np.take_along_axis(values.to_numpy(), order, axis=1)
    return table | {f"strength_{k}": strengths[:, k] for k in range(count)}


OTHER_FORMS = {
    "vector": lambda: {"featuresShap": list(fitted()[1].values)},
    "records": lambda: {"why": wide().to_dict("records")},
    "text": lambda: {"why": list(map(str, fitted()[1].values.tolist()))},
    "two reasons": lambda: _numbered_reasons(2),
    "three reasons": lambda: _numbered_reasons(3),
}


@pytest.mark.parametrize("form", OTHER_FORMS)
@pytest.mark.parametrize("cells", [X, X.round(2), X.add_prefix("in_")])
def test_the_features_beside_values_of_another_form_are_not_judged(form, cells):
    report = audit(cells.assign(**OTHER_FORMS[form]()).iloc[SHUFFLE])
    assert report, report


@pytest.mark.parametrize("cells", [X, X.round(2), X.add_prefix("in_")])
def test_the_features_beside_values_of_an_unknown_form_are_refused(cells):
    values = {f"w{j}": fitted()[1].values[:, j] for j in range(4)}
    with pytest.raises(shapcheck.UsageError, match="hold the features themselves"):
        audit(cells.assign(**values).iloc[SHUFFLE])


def test_nor_are_they_judged_as_values_of_a_pipelines_transformed_columns():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    last = ensemble.GradientBoostingRegressor(n_estimators=2)
    model = make_pipeline(StandardScaler(), last).fit(X, SCORE)
    values = list(shapcheck.exact(model, X, X[:3]).values)
    scaled = pandas.DataFrame(model[0].transform(X), columns=NAMES)
    for table in (X.assign(why=values), scaled.assign(featuresShap=values)):
        assert shapcheck.audit(model, X, X[:3], values=table)


def test_values_that_equal_the_features_are_judged_where_nothing_else_can_hold_them():
    table = ROWS.assign(base_value=0.0).drop(columns="bias")
    rows = ROWS.drop(columns="bias")
    assert shapcheck.audit(lambda t: t.sum(axis=1), rows, 0 * rows[:1], values=table, key="loan")


def test_a_wide_export_is_read_with_at_most_two_copies_of_its_values():
    linear_model = pytest.importorskip("sklearn.linear_model")
    rows = pandas.DataFrame(np.random.default_rng(0).normal(size=(5000, 40))).add_prefix("c")
    model = linear_model.LinearRegression().fit(rows[:50], rows.c0[:50])
    rows.index *= 3
    export = (rows / 7).add_prefix("shap_")[::-1]
    problem = problem_of(models.read(model, rows, rows[:2]), rows, rows[:2])
    tracemalloc.start()
    try:
        stored = read_stored(problem, export, None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(stored.attribution.values, rows / 7)
    assert peak < 2.7 * stored.attribution.values.nbytes
