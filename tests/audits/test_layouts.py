"""Exports as production keeps them: top reasons, nested cells, predictions and sums over groups."""

import json
from functools import cache

import numpy as np
import pytest

import shapcheck
from shapcheck.cli import main

pandas = pytest.importorskip("pandas")
xgboost = pytest.importorskip("xgboost")
pytest.importorskip("sklearn")
pytest.importorskip("pyarrow")

# The model never reads "spare", and R spells two of the names in another way.
NAMES = np.array(["age", "web visits", "debt", "2nd job", "pay", "spare"])
X = pandas.DataFrame(np.random.default_rng(0).normal(size=(300, 6)), columns=NAMES).assign(
    spare=0.0
)
SCORE = X["age"] * X["debt"] + X["web visits"] - X["2nd job"] ** 2 + X["pay"] * (X["age"] > 0)
PLAIN = X[:60]
ROWS = PLAIN.assign(loan=np.arange(60) * 7 + 1000)
KEY = ROWS[["loan"]]


@cache
def fitted(classes=2):
    labels = pandas.qcut(SCORE, classes).cat.codes
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1).fit(X, labels)
    return model, model.get_booster().predict(xgboost.DMatrix(PLAIN), pred_contribs=True)


def true_values():
    return fitted()[1][:, :-1].astype(float)


def audit(values, classes=2, **options):
    has_key = "loan" in getattr(values, "column_names", getattr(values, "columns", ()))
    rows, key = (ROWS, "loan") if has_key else (PLAIN, None)
    return shapcheck.audit(fitted(classes)[0], rows, values=values, key=key, **options)


def words(report):
    return " ".join(str(report).split())


def tops(values, k=3, by=np.abs):
    """Each row's reasons, as pairs of a name and a value."""
    orders = np.argsort(-by(values), axis=1)[:, :k]
    return [
        [(str(NAMES[j]), float(row[j])) for j in order if by(row[j]) > 0]
        for row, order in zip(values, orders, strict=True)
    ]


def numbered(reasons, name="reason_{}", value="shap_{}", k=3):
    table = KEY.copy()
    for at in range(k):
        pairs = [each[at] if at < len(each) else (None, np.nan) for each in reasons]
        table[name.format(at + 1)] = [pair[0] for pair in pairs]
        if value:
            table[value.format(at + 1)] = [pair[1] for pair in pairs]
    return table


def long(reasons):
    lines = [
        (loan, at + 1, *pair)
        for loan, own in zip(ROWS["loan"], reasons, strict=True)
        for at, pair in enumerate(own)
    ]
    table = pandas.DataFrame(lines, columns=["loan", "rank", "feature", "shap_value"])
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def records(reasons):
    return [[{"feature": name, "attribution": value} for name, value in own] for own in reasons]


def mappings(values):
    return [dict(zip(NAMES.tolist(), row.tolist(), strict=True)) for row in values]


def with_bias(values):
    return np.column_stack([values, fitted()[1][:, -1]])


def in_r(name):
    return name.replace(" ", ".").replace("2nd", "X2nd")


ORDERED = {
    "long": long,
    "long names": lambda r: long(r).drop(columns="shap_value"),
    "numbered": numbered,
    "numbered names": lambda r: numbered(r, value=None),
    "h2o": lambda r: numbered(r, "top_feature_{}", "top_value_{}"),
    "datarobot": lambda r: ROWS.merge(
        numbered(r, "Explanation_{}_feature_name", "Explanation_{}_strength")
    ),
    "records": lambda r: KEY.assign(top_feature_attributions=records(r)),
    "json records": lambda r: KEY.assign(why=list(map(json.dumps, records(r)))),
    "json pairs": lambda r: KEY.assign(why=list(map(json.dumps, r))),
    "list of names": lambda r: KEY.assign(reasons=[[name for name, _ in own] for own in r]),
    "two lists": lambda r: KEY.assign(
        reasons=[[name for name, _ in own] for own in r],
        shap_values=[[value for _, value in own] for own in r],
    ),
    "names in r": lambda r: numbered([[(in_r(n), v) for n, v in own] for own in r]),
}
PARTIAL = ORDERED | {
    "long without ranks": lambda r: long(r).drop(columns="rank"),
    "top mapping": lambda r: KEY.assign(shap=list(map(dict, r))),
}
FULL = {
    "vector": lambda v: KEY.assign(
        features=list(PLAIN.to_numpy()), featuresShap=list(with_bias(v))
    ),
    "vector without base": lambda v: ROWS.assign(why=v.tolist()),
    "base first": lambda v: KEY.assign(shap=np.roll(with_bias(v), 1, axis=1).tolist()),
    "json vector": lambda v: KEY.assign(why=list(map(json.dumps, v.tolist()))),
    "spark vector": lambda v: KEY.assign(
        shap=[{"type": 1, "size": None, "indices": None, "values": row} for row in v.tolist()]
    ),
    "struct": lambda v: KEY.assign(shap=mappings(v)),
    "json object": lambda v: KEY.assign(why=list(map(json.dumps, mappings(v)))),
    "all records": lambda v: KEY.assign(why=records([each.items() for each in mappings(v)])),
    "counted columns": lambda v: pandas.DataFrame(with_bias(v)).rename(columns=str),
    "headings in r": lambda v: pandas.DataFrame(with_bias(v), columns=[*map(in_r, NAMES), "BIAS"]),
}
LAYOUTS = FULL | {name: lambda v, f=f: f(tops(v)) for name, f in PARTIAL.items()}


def with_wrong_row():
    values = true_values()
    values[7] = np.roll(values[7], 2)
    return values


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_passes_when_right_and_fails_with_one_wrong_row(layout):
    report = audit(LAYOUTS[layout](true_values()))
    assert report, report
    assert ("as each row's top 3" in words(report)) == (layout in PARTIAL)
    wrong = audit(LAYOUTS[layout](with_wrong_row()))
    assert wrong.failures
    assert wrong.own.wrong_rows == (7,)
    assert wrong.reason_codes()["row"].tolist() == [7]


@pytest.mark.parametrize("value", ["shap_{}", None])
def test_reasons_of_the_predicted_class_are_told_from_those_of_one_output(value):
    model, contributions = fitted(3)
    predicted = model.predict(PLAIN)
    table = numbered(tops(contributions[np.arange(60), predicted, :-1]), value=value)
    assert audit(table, 3, output=1).own.convention == "reasons-of-predicted-class"
    assert audit(table.assign(predicted_class=predicted), 3)
    assert audit(numbered(tops(contributions[:, 2, :-1]), value=value), 3, output=1).failures


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    fitted()[0].save_model(folder / "model.json")
    ROWS.to_csv(folder / "rows.csv", index=False)
    start = ["audit", str(folder / "model.json"), str(folder / "rows.csv"), "--values"]
    return lambda path, *more: main([*start, str(path), *more])


def save(table, path):
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
        return
    path.mkdir()
    (path / "_SUCCESS").touch()
    for at, lines in enumerate(np.array_split(np.arange(len(table)), 12)):
        table.iloc[lines].to_parquet(path / f"part.{at}.parquet", index=False)


@pytest.mark.parametrize("suffix", [".csv", ".parts"])
@pytest.mark.parametrize("layout", [each for each in LAYOUTS if each not in ("h2o", "base first")])
def test_each_layout_through_the_command(command, tmp_path, capsys, layout, suffix):
    for name, values, code in (("right", true_values(), 0), ("wrong", with_wrong_row(), 1)):
        save(table := LAYOUTS[layout](values), path := tmp_path / f"{name}{suffix}")
        assert command(path, *(["--key", "loan"] if "loan" in table else [])) == code
    assert "wrong on 1 of your 60 rows" in capsys.readouterr().out


def test_names_alone_in_a_file_without_a_key_are_not_its_header(command, tmp_path):
    numbered(tops(true_values()), value=None).drop(columns="loan").to_csv(
        tmp_path / "v.csv", index=False
    )
    assert command(tmp_path / "v.csv") == 0


def test_a_folder_may_be_partitioned_but_must_hold_one_table(command, tmp_path, capsys):
    long(tops(true_values())).to_parquet(folder := tmp_path / "parts", partition_cols=["rank"])
    assert command(folder, "--key", "loan") == 0
    assert "no order" not in capsys.readouterr().out
    (folder / "notes.txt").write_text("hello")
    assert command(folder, "--key", "loan") == 2
    assert "'notes.txt', which is not a Parquet file" in capsys.readouterr().err


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize("layout", ["long", "numbered", "records", "struct", "vector"])
def test_tables_of_other_libraries(library, layout):
    module = pytest.importorskip(library)
    build = module.from_pandas if library == "polars" else module.Table.from_pandas
    assert audit(build(LAYOUTS[layout](true_values())))
    assert audit(build(LAYOUTS[layout](with_wrong_row()))).own.wrong_rows == (7,)


MISTAKES = {
    "order": lambda own: [own[1], own[0], own[2]],
    "a larger reason is missing": lambda own: own[1:],
    "a reason is repeated": lambda own: [own[0], own[0], own[2]],
    "the list ends early": lambda own: own[:2],
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("layout", ["long", "numbered names", "h2o", "records"])
def test_right_values_in_a_wrong_list_fail(layout, mistake):
    reasons = tops(true_values())
    reasons[5] = MISTAKES[mistake](tops(true_values(), 4)[5])
    own = audit(ORDERED[layout](reasons)).own
    assert (own.status, own.check, own.wrong_rows) == ("failed", "reasons", (5,))


def test_one_reason_for_each_row_needs_no_number_and_no_key():
    table = pandas.DataFrame([own[0] for own in tops(true_values())], columns=["reason", "shap"])
    assert audit(table)
    assert audit(table.iloc[::-1])
    assert audit(table.iloc[::-1].reset_index(drop=True)).failures


def test_a_report_on_names_alone_loads_again(tmp_path):
    report = audit(numbered(tops(with_wrong_row()), value=None))
    report.save(tmp_path / "audit.json")
    assert shapcheck.Report.load(tmp_path / "audit.json").to_html() == report.to_html()


def test_reasons_for_columns_in_another_order_and_for_a_sample():
    turned, model = ROWS.iloc[::-1, ::-1], fitted()[0]
    table = numbered(tops(true_values())).assign(score=model.predict_proba(PLAIN)[:, 1])
    assert shapcheck.audit(model, turned, values=table, key="loan", sample=20)
    wrong = shapcheck.audit(model, turned, values=numbered(tops(with_wrong_row())), key="loan")
    assert wrong.own.wrong_rows == (52,)


def test_top_sums_over_one_hot_columns_are_named():
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    rows = X[["age", "debt", "pay"]].assign(age=np.digitize(X["age"], [-1, 0, 1]))
    encode = make_column_transformer((OneHotEncoder(), ["age"]), remainder="passthrough")
    model = make_pipeline(encode, xgboost.XGBRegressor(n_estimators=5, n_jobs=1)).fit(rows, SCORE)
    coded = model[0].transform(rows)
    each = shapcheck.exact(model[-1], coded[:40], coded[40:50]).values
    sums = pandas.DataFrame({"age": each[:, :4].sum(axis=1), "debt": each[:, 4], "pay": each[:, 5]})
    top = [{row.abs().idxmax(): row[row.abs().idxmax()]} for _, row in sums.iterrows()]
    report = shapcheck.audit(model, rows[:40], rows[40:50], values=pandas.DataFrame({"shap": top}))
    assert report.own.convention == "encoded-columns-summed"


def test_a_wrong_value_shows_only_what_the_export_holds():
    table = numbered(tops(true_values()))
    table.loc[4, "shap_2"] *= 1.01
    report = audit(table)
    assert report.own.wrong_rows == (4,)
    assert set(report.own.failure.excerpt.numbers) == set(table.filter(like="reason").iloc[4])
    assert report.audit.review.errors.count == 180
    assert report.own.cause is None
    assert "no other values and no base value" in words(report)


def test_a_partial_export_gets_causes_and_conventions():
    assert audit(numbered(tops(-true_values()))).own.cause_key == "sign-flipped"
    model, background = fitted()[0], X[100:105]
    values = shapcheck.exact(model, PLAIN, background, model_output="probability").values
    report = audit(numbered(tops(values)), background=background)
    assert 'model_output="probability"' in report.own.reason


def test_ties_and_rounding_may_stand_either_way():
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(X, X @ [2, 1, 1, 0.997, 0.1, 0])
    rows = ROWS.assign(**dict.fromkeys(NAMES, 1.0))

    def passes(*names, **options):
        table = numbered([[(name, 0) for name in names]] * 60, value=None)
        return shapcheck.audit(model, rows, 0 * X[:1], values=table, key="loan", **options).passed

    assert passes("age", "web visits", "debt")
    assert passes("age", "debt", "web visits")
    assert not passes("age", "2nd job", "debt")
    assert passes("age", "2nd job", "debt", decimals=2)
    assert not passes("age", "debt", "pay", decimals=2)


@pytest.mark.parametrize("layout", ["long", "numbered", "numbered names", "records"])
@pytest.mark.parametrize(("sign", "by"), [("positive", np.positive), ("negative", np.negative)])
def test_reasons_of_one_sign(layout, sign, by):
    reasons, build = tops(true_values(), by=by), ORDERED[layout]
    assert {0, 1, 2, 3} == set(map(len, reasons))
    report = audit(build(reasons), reasons=sign)
    assert report, report
    assert audit(build(tops(true_values())), reasons=sign).own.cause_key == "reasons-ranked:size"
    padded = tops(true_values(), by=lambda values: by(values) + 100)
    assert audit(build(padded), reasons=sign).own.cause_key == "reasons-padded"
    if layout != "long":
        unstated = audit(build(reasons))
        assert not unstated.failures
        assert f'reasons="{sign}"' in unstated.own.reason


def test_a_full_table_is_ranked_by_the_sign():
    values = true_values()
    row = next(at for at, own in enumerate(tops(values, 6, np.positive)) if len(own) == 2)
    first, second = np.argsort(-values[row])[:2]
    values[row, [first, second]] = values[row, [second, first]]
    assert audit(values, reasons="positive").reason_codes()["other_order"].tolist() == [True]
    assert audit(values, reasons="negative").reason_codes().empty


def test_features_with_no_value_may_be_listed_or_left_out():
    assert audit(numbered(tops(true_values(), 6), k=6))
    assert audit(numbered(tops(true_values(), 6, lambda values: abs(values) + 1), k=6))
    assert audit(KEY.assign(shap=list(map(dict, tops(true_values(), 6)))))


def test_the_remainder_and_the_base_are_checked():
    table = numbered(tops(true_values())).assign(shap_base_value=fitted()[1][:, -1])
    rest = true_values().sum(axis=1) - table.filter(regex=r"shap_\d").sum(axis=1)
    assert audit(table.assign(shap_remaining_total=rest))
    assert audit(
        table.assign(shap_remaining_total=rest + 0.01 * (rest.index == 3))
    ).own.wrong_rows == (3,)
    assert audit(table.assign(shap_base_value=1.0)).failures
    lines = [[*own, ("other", each)] for own, each in zip(tops(true_values()), rest, strict=True)]
    assert audit(long(lines))
    lines[9][-1] = "other", 1.0
    assert audit(long(lines)).own.wrong_rows == (9,)


def test_reasons_beside_full_values_are_judged_too():
    wide = pandas.DataFrame(true_values(), columns=NAMES)
    table = numbered(tops(true_values()))
    for values in (wide, wide.add_prefix("shap_")):
        assert audit(table.join(values))
        assert audit(numbered(tops(with_wrong_row()), value=None).join(values)).own.wrong_rows == (
            7,
        )
        assert audit(table.assign(shap_3=table["shap_3"] / 2).join(values)).failures


def test_the_cell_of_a_reason_is_not_taken_for_its_value():
    reasons = [
        [(name, PLAIN.at[at, name]) for name, _ in own]
        for at, own in enumerate(tops(true_values()))
    ]
    report = audit(numbered(reasons, value="value_{}"))
    assert report
    assert "no values" in words(report)
    assert "not checked: 'value_1'" in words(report)


def test_reasons_of_several_classes():
    contribs = fitted(3)[1]
    each = [long(tops(contribs[:, k, :-1])).assign(**{"class": k}) for k in range(3)]
    every = pandas.concat(each, ignore_index=True)
    assert audit(every, 3)
    assert audit(every, 3, output=1)
    assert audit(every.replace({"class": {0: 1, 1: 0}}), 3).failures
    assert audit(every[(every["class"] > 0) | (every["loan"] > 1000)], 3).own.wrong_rows == (0,)
    with pytest.raises(shapcheck.UsageError, match="which is output 2"):
        audit(each[2], 3, output=1)
    with pytest.raises(shapcheck.UsageError, match="do not say which"):
        audit(each[2].drop(columns="class"), 3)
    predicted = fitted(3)[0].predict(PLAIN)
    own = contribs[np.arange(60), predicted]
    table = numbered(tops(own[:, :-1])).assign(predicted_class=predicted, base_value=own[:, -1])
    assert "no reasons for a row's other classes" in words(report := audit(table, 3))
    assert report
    assert audit(table.assign(target=predicted[::-1]), 3)
    assert audit(table.assign(predicted_class=(predicted + 1) % 3), 3).failures
    # Right reasons for a class that the model did not predict.
    assert not audit(numbered(tops(contribs[:, 0, :-1])).assign(predicted_class=0), 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t["loan"] != 1007], "1 of the 60 rows of X have no stored values"),
        (lambda t: pandas.concat([t, t[t["loan"] == 1007]]), "repeat 3 of their lines"),
        (lambda t: t.replace({"feature": {"debt": "debts"}}), "'debts' in 'feature'"),
        (lambda t: t.rename(columns={"shap_value": "w"}), "name that column 'shap_value'"),
        (lambda t: t.assign(rank=t["rank"] * 10), "must count from 0 or 1"),
        (lambda t: numbered(tops(true_values())).drop(columns="reason_2"), "none left out"),
        (lambda t: numbered(tops(true_values())).drop(columns="shap_3"), "each reason its value"),
        (lambda t: t.rename(columns={"loan": "client"}), "which column names the rows"),
        (lambda t: KEY.assign(shap=['{"age": 1}'] * 59 + ['{"age": ']), "Not every cell of 'shap'"),
    ],
)
def test_what_is_unclear_is_refused(change, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        audit(change(long(tops(true_values()))))


def test_a_summary_is_named():
    means = pandas.Series(np.abs(true_values()).mean(axis=0), NAMES, name="mean_abs_shap")
    named = means.rename_axis("feature").reset_index()
    for summary in (
        means,
        means.to_numpy(),
        means.to_frame(),
        means.to_frame().T,
        named,
        named[:3],
    ):
        with pytest.raises(shapcheck.UsageError, match="mean absolute value"):
            audit(summary)


@pytest.mark.parametrize("classes", [2, 3])
def test_pred_contribs_as_a_booster_gives_them(classes):
    model, contribs = fitted(classes)
    pairs = model.get_booster().predict(xgboost.DMatrix(PLAIN), pred_interactions=True)
    for array in (contribs, contribs.reshape(60, -1), pairs):
        assert "base" in {each.aspect for each in audit(array, classes).own.tallies}
        assert audit(array, classes, output=classes - 2)
        wrong = array.copy()
        wrong[3].flat[-1] += 0.1
        assert audit(wrong, classes).own.wrong_rows == (3,)
    with pytest.raises(shapcheck.UsageError, match="do not fit X"):
        audit(np.column_stack([np.arange(60), true_values()]))


def test_a_pool_as_rows():
    catboost = pytest.importorskip("catboost")
    options = {"iterations": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    for rows in (PLAIN, PLAIN.to_numpy()):
        pool = catboost.Pool(rows, SCORE[:60])
        model = catboost.CatBoostRegressor(**options).fit(pool)
        values = model.get_feature_importance(pool, type="ShapValues", thread_count=1)
        assert shapcheck.audit(model, pool, values=values)
        assert shapcheck.audit(model, pool, values=values[::-1]).failures
    with pytest.raises(shapcheck.UsageError, match="table that the Pool was made from"):
        shapcheck.exact(model, catboost.Pool(PLAIN.assign(pay="a"), cat_features=["pay"]))


def test_a_sampled_reference_fails_no_right_reasons_and_passes_no_wrong_ones():
    rows = pandas.DataFrame(np.random.default_rng(0).uniform(1, 2, (9, 40))).add_prefix("c")
    weights = 0.6 ** np.arange(40)

    def model(table):
        return np.asarray(table) @ weights + 0.01 * table["c0"] * table["c1"]

    values = rows[:8].to_numpy() * weights
    values[:, :2] += 0.005 * (rows["c0"] * rows["c1"]).to_numpy()[:8, None]
    order = np.argsort(-values, axis=1)[:, :3]
    names = pandas.DataFrame(
        rows.columns.to_numpy()[order], columns=["reason_1", "reason_2", "reason_3"]
    )
    both = names.assign(**{f"shap_{k + 1}": values[np.arange(8), order[:, k]] for k in range(3)})
    for table in (names, both):
        report = shapcheck.audit(model, rows[:8], 0 * rows[8:], values=table)
        assert report, report
        assert report.audit.reference.sampled_rows
    assert not shapcheck.audit(model, rows[:8], 0 * rows[8:], values=names.assign(reason_1="c9"))


def test_reasons_of_the_model_inside_a_calibrator_and_of_a_last_step():
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline

    model = CalibratedClassifierCV(fitted()[0], cv=2, ensemble=False).fit(X, SCORE > -1)
    inner = shapcheck.exact(model.calibrated_classifiers_[0].estimator, PLAIN).values
    for value in ("shap_{}", None):
        table = numbered(tops(inner), value=value).assign(score=model.predict_proba(PLAIN)[:, 1])
        report = shapcheck.audit(model, ROWS, values=table, key="loan")
        assert report, report
        assert "inner model" in words(report)
    model = make_pipeline(PCA(3), xgboost.XGBRegressor(n_estimators=3, n_jobs=1)).fit(X, SCORE)
    top = np.abs(shapcheck.exact(model[-1], model[0].transform(PLAIN)).values).argmax(axis=1)
    assert shapcheck.audit(
        model, PLAIN, values=pandas.DataFrame({"reason_1": [f"pca{j}" for j in top]})
    )


@pytest.mark.parametrize("layout", ["struct", "headings in r", "long", "numbered names"])
def test_a_stored_prediction_is_held_to_the_model(layout):
    model, table = fitted()[0], LAYOUTS[layout](true_values())
    chance, margin = model.predict_proba(PLAIN)[:, 1], model.predict(PLAIN, output_margin=True)
    row = (table["loan"] - 1000) // 7 if "loan" in table else table.index

    def audited(head, numbers):
        return audit(table.assign(**{head: np.asarray(numbers)[row]}))

    rights = {"score": margin, "churn_probability": chance.round(3), "prob_0": 1 - chance}
    for head, numbers in {**rights, "risk_score": chance}.items():
        report = audited(head, numbers)
        assert report, report
        assert "prediction" in {each.aspect for each in report.own.tallies}
        wrong = audited(head, np.where(np.arange(60) == 2, (numbers + 0.01).round(3), numbers))
        assert (wrong.own.check, wrong.own.wrong_rows) == ("prediction", (2,))
    assert audited("prediction", model.predict(PLAIN))
    assert "is not checked" in words(unrelated := audited("bureau_score", 600 + 3 * np.arange(60)))
    assert unrelated
    for numbers, why in (
        (1 - chance, "for the other class"),
        (chance[::-1], "another model"),
        (chance > 0.4, "another threshold"),
    ):
        own = audited("prediction", numbers).own
        assert own.status == "unjudged"
        assert why in own.reason


def test_sums_over_groups_are_judged_as_sums():
    model, background = fitted()[0], X[100:110]
    groups = {"person": ["age", "2nd job"], "money": ["debt", "pay", "spare"]}
    own = shapcheck.exact(model, PLAIN, background, groups=groups)
    each = pandas.DataFrame(shapcheck.exact(model, PLAIN, background).values, columns=NAMES)
    sums = pandas.DataFrame({n: each[groups.get(n, [n])].sum(axis=1) for n in own.feature_names})
    report = audit(sums, background=background, groups=groups)
    assert report, report
    assert f"up to {np.abs(sums.to_numpy() - own.values).max():.3g} from the groups" in words(
        report
    )
    np.testing.assert_allclose(report.exact.values, own.values)
    assert "as sums" not in words(audit(own.values, background=background, groups=groups))
    first = pandas.DataFrame({"reason_1": sums.abs().idxmax(axis=1)})
    assert audit(first, background=background, groups=groups)
    sums.iloc[4, :2] += [0.1, -0.1]
    wrong = audit(sums, background=background, groups=groups)
    assert wrong.failures
    assert wrong.own.wrong_rows == (4,)


def names_of(values):
    return numbered(tops(values), value=None)


def test_names_that_are_ranked_on_another_scale_get_the_option_that_passes():
    model, background = fitted()[0], X[100:110]
    chances = shapcheck.exact(model, PLAIN, background, model_output="probability").values
    report = audit(names_of(chances), background=background)
    assert report.own.status == "unjudged"
    assert 'model_output="probability"' in words(report)
    assert audit(names_of(chances), background=background, model_output="probability")
    chances[-1] = np.roll(chances[-1], 1)
    assert audit(names_of(chances), background=background).own.status == "failed"


def test_names_that_are_ranked_with_the_rows_as_background_get_that_advice():
    report = audit(names_of(shapcheck.exact(fitted()[0], PLAIN, PLAIN).values))
    assert report.own.convention == "rows-as-background"


def test_names_of_a_calibrated_probability_are_not_held_to_the_inner_model():
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.linear_model import LogisticRegression

    model = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, X.sum(axis=1) > 0)
    export = names_of(shapcheck.exact(model, PLAIN, X[100:105]).values[..., 1])
    with pytest.raises(shapcheck.UsageError, match="output=1"):
        shapcheck.audit(model, ROWS, X[100:105], values=export, key="loan")
    assert shapcheck.audit(model, ROWS, X[100:105], values=export, key="loan", output=1)


def test_right_sums_over_a_pipelines_groups_keep_their_pass():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, X.sum(axis=1) > 0)
    options = {"background": X[100:105], "model_output": "probability"}
    sums = pandas.DataFrame(shapcheck.exact(model, PLAIN, **options).values, columns=NAMES)
    sums["money"] = sums.pop("debt") + sums.pop("pay")
    report = shapcheck.audit(
        model, PLAIN, values=sums, groups={"money": ["debt", "pay"]}, **options
    )
    assert report, report


def test_a_list_of_models_knows_the_labels_of_its_classes():
    from sklearn.tree import DecisionTreeClassifier

    labels = np.where(SCORE > 0, "bad", "good")
    folds = [
        DecisionTreeClassifier(max_depth=3, random_state=0).fit(X[k::2], labels[k::2])
        for k in (0, 1)
    ]
    best = np.mean([each.predict_proba(PLAIN) for each in folds], axis=0).argmax(axis=1)
    values = shapcheck.exact(folds, PLAIN).values[np.arange(len(PLAIN)), :, best]
    export = numbered(tops(values)).assign(predicted_class=folds[0].classes_[best])
    report = shapcheck.audit(folds, ROWS, values=export, key="loan")
    assert report, report
