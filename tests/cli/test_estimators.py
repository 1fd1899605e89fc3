"""The command on pipelines and other estimators, with keys, groups, weights and offsets."""

import hashlib
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from fixtures.files import audit
from fixtures.loans import loans, pipeline

pandas, skops = pytest.importorskip("pandas"), pytest.importorskip("skops.io")
pytest.importorskip("pyarrow")
X, y = loans()
NUMBERS = X[["income", "age"]].fillna(0)


def save(model, rows=X, background=None, **options):
    """The model, its rows, a background, and the exact values that Python gives for them."""
    skops.dump(model, "m.skops")
    background = rows[:6] if background is None else background
    rows.to_csv("rows.csv", index=False)
    background.to_csv("background.csv", index=False)
    exact = shapcheck.exact(model, rows, background, **options)
    values = exact.values.reshape(len(rows), -1)
    ends = [f":{k}" for k in range(exact.values.shape[2])] if exact.values.ndim > 2 else [""]
    heads = [f"shap_{name}{end}" for name in exact.feature_names for end in ends]
    table = pandas.DataFrame(values, columns=heads)
    table.to_csv("values.csv", index=False)
    return table


def verdict(options=""):
    return audit(f"m.skops rows.csv --background background.csv --values values.csv {options}")


def test_stored_values_of_another_index():
    save(pipeline(), X[:8], index="banzhaf")
    assert verdict("--index banzhaf")[0] == 0
    assert verdict()[0] == 1


def test_a_pipeline_keeps_its_text_in_any_file():
    model = pipeline()
    save(model)
    assert verdict()[0] == 0
    Path("m.pkl").write_bytes(pickle.dumps(model))
    X.to_parquet("rows.parquet")
    line = "m.pkl rows.parquet --background background.csv --values values.csv"
    assert audit(f"{line} --allow-pickle")[0] == 0
    assert "--allow-pickle" in audit(line)[1]
    X.replace("pilot", "Pilot!").to_csv("rows.csv", index=False)
    code, said = verdict()
    assert (code, "never saw 'Pilot!'" in said) == (1, True)


def estimators():
    from sklearn import calibration, ensemble, linear_model, model_selection, neural_network

    linear = linear_model.LogisticRegression()
    members = [("a", linear), ("b", ensemble.RandomForestClassifier(2, max_depth=2))]
    return [
        linear,
        calibration.CalibratedClassifierCV(linear, cv=2),
        ensemble.StackingClassifier(members, cv=2),
        ensemble.VotingClassifier(members, voting="soft"),
        ensemble.BaggingClassifier(n_estimators=2),
        model_selection.GridSearchCV(linear, {"C": [1, 2]}, scoring="roc_auc", cv=2),
        neural_network.MLPClassifier(3, tol=1, n_iter_no_change=1),
    ]


@pytest.mark.parametrize("model", estimators(), ids=lambda model: type(model).__name__)
def test_other_estimators_load_from_skops(model):
    save(model.fit(NUMBERS, y > 0.5), NUMBERS[:8], model_output="probability")
    code, said = verdict("--model-output probability")
    assert code == 0, said


def test_a_wrapper_around_a_pipeline_keeps_its_text():
    from sklearn import calibration, linear_model

    inner = pipeline(linear_model.LogisticRegression(), target=y > 0.5)
    save(calibration.CalibratedClassifierCV(inner, cv=2).fit(X, y > 0.5), X[:8])
    assert verdict()[0] == 0


def test_a_distribution_that_runs_text_as_it_loads_is_not_trusted():
    model = pipeline()
    model.settings = pytest.importorskip("scipy.stats").uniform()
    save(model)
    code, said = verdict()
    assert (code, "does not trust" in said) == (2, True)


def test_a_damaged_tree_inside_a_pipeline_is_refused():
    model = pipeline()
    save(model)
    model[-1].estimators_[0, 0].tree_.children_left[1] = 0
    skops.dump(model, "m.skops")
    code, said = verdict()
    assert (code, "damaged" in said) == (2, True)


def test_text_names_a_column_that_no_encoder_shows():
    from sklearn import compose, linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    length = preprocessing.FunctionTransformer(pandas.DataFrame.map, kw_args={"func": len})
    step = compose.make_column_transformer((length, ["branch"]), ("passthrough", ["age"]))
    rows = X[["branch", "age"]]
    model = make_pipeline(step, linear_model.Ridge()).fit(rows, y)
    Path("m.pkl").write_bytes(pickle.dumps(model))
    rows.to_csv("rows.csv", index=False)
    np.save("values.npy", shapcheck.exact(model, rows, rows).values)
    line = "m.pkl rows.csv --background rows.csv --values values.npy --allow-pickle"
    assert audit(line)[0] == 2
    assert audit(f"{line} --text branch")[0] == 0


def _looked_up(rows, labels):
    return np.column_stack([rows["zip"].isin(labels), rows["age"] > 40, rows["age"]]).astype(float)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("is_text", [True, False])
def test_exact_values_are_not_written_if_a_step_takes_digits_as_text(is_text, has_gaps):
    from sklearn import linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    zips = pandas.Series([11, 12, 13, np.nan if has_gaps else 14] * 5, dtype=object)
    zips = zips.map(str, na_action="ignore") if is_text else zips
    rows = pandas.DataFrame({"age": np.arange(30, 50), "zip": zips})
    step = preprocessing.FunctionTransformer(_looked_up, kw_args={"labels": [zips[1]]})
    model = make_pipeline(step, linear_model.Ridge()).fit(rows, rows["age"] + (zips == zips[1]))
    Path("m.pkl").write_bytes(pickle.dumps(model))
    rows.to_csv("rows.csv", index=False)
    np.save("v.npy", np.ones(rows.shape))
    line = "m.pkl rows.csv --background rows.csv --values v.npy --allow-pickle --write-exact e.npy"
    if is_text:
        code, said = audit(line)
        assert (code, "add --dtype zip=text." in said, Path("e.npy").exists()) == (2, True, False)
        assert audit(f"{line} --dtype zip={'float64' if has_gaps else 'int64'}")[0] == 1
    assert audit(line + is_text * " --dtype zip=text")[0] == 1
    np.testing.assert_allclose(np.load("e.npy"), shapcheck.exact(model, rows, rows).values)


def test_the_command_says_whose_exact_values_it_wrote():
    pytest.importorskip("shap")
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.linear_model import LogisticRegression

    rows = np.random.default_rng(0).normal(size=(40, 3))
    model = CalibratedClassifierCV(LogisticRegression(), cv=2, ensemble=False)
    model.fit(rows, rows[:, 0] > rows[:, 1])
    inner = shapcheck.exact(model.calibrated_classifiers_[0].estimator, rows, rows).values
    Path("m.pkl").write_bytes(pickle.dumps(model))
    np.save("d.npy", rows)
    np.save("v.npy", inner)
    line = "m.pkl d.npy --background d.npy --allow-pickle --write-exact e.npy"
    code, said = audit(f"{line} --values v.npy")
    assert (code, "e.npy holds the exact values of the inner model" in said) == (0, True)
    assert said.endswith("add --model-output probability and leave out --values.")
    np.testing.assert_allclose(np.load("e.npy"), inner)
    assert audit(f"{line} --model-output probability")[1].endswith("whole CalibratedClassifierCV.")
    whole = shapcheck.exact(model, rows, rows, model_output="probability").values
    np.testing.assert_allclose(np.load("e.npy"), whole)


def test_catboost_gets_its_categories_as_text():
    catboost = pytest.importorskip("catboost")
    rows = X.fillna({"job": "none"})
    options = {"depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(5, cat_features=["job", "branch"], **options).fit(rows, y)
    model.save_model("m.cbm")
    rows[:10].to_csv("rows.csv", index=False)
    pool = catboost.Pool(rows[:10], cat_features=["job", "branch"])
    found = model.get_feature_importance(pool, type="ShapValues")
    pandas.DataFrame(found, columns=[*rows, "BIAS"]).to_csv("values.csv", index=False)
    code, said = audit("m.cbm rows.csv --values values.csv")
    assert code == 0, said


def test_groups_weights_and_a_link():
    from sklearn.linear_model import LogisticRegression

    weights, groups = np.arange(1.0, 7), {"work": ["job", "branch"]}
    game = {"background_weights": weights, "link": "logit", "model_output": "probability"}
    save(pipeline(LogisticRegression(), target=y > 0.5), X[:8], groups=groups, **game)
    options = "--model-output probability --link logit --group work=JOB,branch"
    assert verdict(options)[0] == 1
    np.savetxt("w.csv", weights)
    assert verdict(f"{options} --background-weights w.csv")[0] == 0
    X[:6].assign(w=weights).to_csv("background.csv", index=False)
    assert verdict(f"{options} --background-weights w --html a.html")[0] == 0
    assert "work (job, branch)" in Path("a.html").read_text()
    assert "no column 'v'" in verdict(f"{options} --background-weights v")[1]
    assert "--group takes" in verdict("--group work")[1]


def test_sources_are_json():
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    rows = pandas.DataFrame(np.random.default_rng(0).random((8, 2)), columns=["a", "b"])
    save(make_pipeline(Normalizer(), Ridge()).fit(rows, rows.a), rows)
    assert verdict('--sources {"a":["a","b"],"1":["a","b"]}')[0] == 0
    assert "sources says" in verdict("--sources {}")[1]
    assert "--sources takes JSON" in verdict("--sources a=b")[1]


def test_an_offset_from_a_column():
    xgboost = pytest.importorskip("xgboost")
    offset = np.log(np.arange(1.0, 61))
    rows = xgboost.DMatrix(NUMBERS, y.abs(), base_margin=offset)
    model = xgboost.train({"objective": "count:poisson"}, rows, 3)
    model.save_model("m.json")
    NUMBERS.assign(exposure=offset).to_csv("rows.csv", index=False)
    found = pandas.DataFrame(model.predict(rows, pred_contribs=True), columns=[*NUMBERS, "start"])
    found.to_csv("values.csv", index=False)
    line = "m.json rows.csv --values values.csv --base start"
    assert audit(f"{line} --offset exposure")[0] == 0
    assert audit(line)[0] != 0


def test_a_long_export_is_joined_by_its_key_and_its_reasons_are_written():
    table = save(pipeline()).rename(columns=lambda head: head.removeprefix("shap_"))
    keys = [f"{at:03}" for at in range(60)]
    X.assign(Loan=keys).to_csv("rows.csv", index=False)
    table.iloc[4] *= -1
    lines = table.assign(loan=keys).melt("loan", var_name="feature", value_name="shap")
    lines.sample(frac=1, random_state=0).to_csv("values.csv", index=False, sep=";", decimal=",")
    outputs = "--write-reasons r.csv --write-exact e.csv --json a.json"
    code, said = verdict(f"--key loan --top 2 {outputs}")
    assert (code, "top 2 reasons differ from the true ones on 1 of 60" in said) == (1, True)
    assert pandas.read_csv("r.csv", dtype=str)["loan"].tolist() == ["004"]
    model = shapcheck.Report.load("a.json").audit.review.inputs[0]
    assert model.sha256 == hashlib.sha256(Path("m.skops").read_bytes()).hexdigest()
    pandas.read_csv("e.csv", dtype=str)[::-1].to_csv("values.csv", index=False)
    assert verdict("--key loan")[0] == 0
    assert "it is an input" in verdict("--write-reasons rows.csv")[1]


def test_the_indexes_of_two_files_are_matched():
    table, rows = save(pipeline()), X.sample(frac=1, random_state=0)
    rows.to_csv("rows.csv")
    table[::-1].to_csv("values.csv")
    assert verdict()[0] == 0
    # With no index in the rows, that of the values means nothing.
    rows.to_csv("rows.csv", index=False)
    table.loc[rows.index].to_csv("values.csv")
    assert verdict()[0] == 0


def test_categories_that_are_numbers_get_a_plain_note():
    from sklearn.ensemble import HistGradientBoostingRegressor

    rows = NUMBERS.assign(sex=1 + np.arange(len(X)) % 2)
    save(HistGradientBoostingRegressor(max_iter=1, categorical_features=["sex"]).fit(rows, y), rows)
    code, said = verdict()
    assert (code, "takes the categories of 'sex' as numbers" in said) == (0, True)


@pytest.mark.parametrize("header", [True, False])
def test_a_flat_background_beside_rows_with_more_axes_is_refused(header):
    rows = np.random.default_rng(0).normal(size=(4, 2, 3))
    Path("m.pkl").write_bytes(pickle.dumps(partial(np.sum, axis=(1, 2))))
    np.save("d.npy", rows)
    np.save("v.npy", rows - rows.mean(axis=0))
    pandas.DataFrame(rows.reshape(4, 6)).to_csv("b.csv", header=header, index=False)
    line = "m.pkl d.npy --values v.npy --allow-pickle --background"
    assert "has the shape (2, 3), and b.csv is a flat table. Save" in audit(f"{line} b.csv")[1]
    assert audit(f"{line} d.npy")[0] == 0
