"""An audit answers the question of someone who doubts their values, on its first screen."""

import re

import numpy as np
import pytest

import shapcheck
from shapcheck import Report

pd = pytest.importorskip("pandas")
ensemble = pytest.importorskip("sklearn.ensemble")

RANDOM = np.random.default_rng(3)
X = pd.DataFrame(RANDOM.normal(size=(300, 4)), columns=["age", "debt", "income", "rent"])
Y = X.age + X.debt * X.income + RANDOM.normal(size=300) / 3
WEIGHTS = np.exp(X.age / 2)
BOOSTER = ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0).fit(X, Y > 0)
TRUE = shapcheck.exact(BOOSTER, X)


def text(report):
    return " ".join(str(report).split())


def with_true_values(model, rows=X, *background, **options):
    values = shapcheck.exact(model, rows, *background, **options)
    return shapcheck.audit(model, rows, *background, values=values, **options)


def sigmoid(margin):
    return 1 / (1 + np.exp(-margin))


# Why the base is not the mean prediction

REASONS = "class weights", "sample weights", "bootstrap", "subsampl", "hessians", "statistics"
REASONS += ("early stopping",)
FOREST = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
FEW = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
CAT = {"iterations": 6, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
FITS = [
    ("RandomForestRegressor", FOREST, None, ["bootstrap"]),
    ("RandomForestRegressor", {**FOREST, "bootstrap": False}, None, []),
    ("RandomForestRegressor", FOREST, WEIGHTS, ["sample weights", "bootstrap"]),
    ("ExtraTreesRegressor", FOREST, WEIGHTS, ["sample weights"]),
    ("ExtraTreesClassifier", {**FOREST, "class_weight": "balanced"}, None, ["class weights"]),
    ("GradientBoostingRegressor", {**FOREST, "subsample": 0.5}, None, ["subsampl"]),
    ("GradientBoostingRegressor", {**FOREST, "n_iter_no_change": 2}, None, ["early stopping"]),
    ("GradientBoostingClassifier", FOREST, WEIGHTS, ["sample weights"]),
    ("HistGradientBoostingRegressor", {"max_iter": 4}, WEIGHTS, []),
    (
        "HistGradientBoostingRegressor",
        {"max_iter": 4, "early_stopping": True},
        None,
        ["early stopping"],
    ),
    ("IsolationForest", {"n_estimators": 4, "random_state": 0}, None, ["subsampl"]),
    ("xgboost.XGBRegressor", FEW, None, []),
    ("xgboost.XGBRegressor", FEW, WEIGHTS, ["sample weights"]),
    ("xgboost.XGBRegressor", {**FEW, "subsample": 0.5}, None, ["subsampl"]),
    ("xgboost.XGBClassifier", FEW, None, ["hessians"]),
    ("xgboost.XGBClassifier", {**FEW, "scale_pos_weight": 4}, None, ["class weights", "hessians"]),
    ("lightgbm.LGBMClassifier", {**FEW, "verbose": -1, "class_weight": "balanced"}, None, []),
    ("lightgbm.LGBMRegressor", {**FEW, "verbose": -1, "subsample": 0.5}, None, []),
    (
        "lightgbm.LGBMRegressor",
        {**FEW, "verbose": -1, "subsample": 0.5, "subsample_freq": 1},
        None,
        ["subsampl"],
    ),
    ("catboost.CatBoostRegressor", CAT, None, []),
    ("catboost.CatBoostRegressor", CAT, WEIGHTS, ["sample weights"]),
    (
        "catboost.CatBoostClassifier",
        {**CAT, "auto_class_weights": "Balanced"},
        None,
        ["class weights"],
    ),
]


def named(report):
    return [each for each in REASONS if each in text(report)]


@pytest.mark.parametrize(("name", "options", "weights", "reasons"), FITS)
def test_only_what_moves_the_base_is_named(name, options, weights, reasons):
    library, _, kind = name.rpartition(".")
    model = getattr(pytest.importorskip(library) if library else ensemble, kind)(**options)
    model.fit(X, Y > 1 if "Classifier" in kind else Y, sample_weight=weights)
    on_training_rows = with_true_values(model)
    assert named(on_training_rows) == reasons
    assert ("also the mean over your rows" in text(on_training_rows)) == (not reasons)
    assert named(with_true_values(model, X[:9])) == reasons
    assert not named(with_true_values(model, X[:9], X[:5]))


@pytest.mark.parametrize("edges", [[0], [0, 1]])
def test_catboost_with_several_outputs_or_without_its_parameters(edges):
    model = pytest.importorskip("catboost").CatBoostClassifier(**CAT)
    model.fit(X, np.digitize(Y, edges), sample_weight=WEIGHTS)
    if len(edges) == 1:
        del model.get_metadata()["params"]
    assert named(with_true_values(model, X[:9])) == ["sample weights"]


def test_target_statistics_are_named():
    rows = X.assign(town=RANDOM.choice(list("abcdefg"), len(X)))
    model = pytest.importorskip("catboost").CatBoostRegressor(cat_features=["town"], **CAT)
    model.fit(rows, Y + 3 * (rows.town < "c"))
    assert "target statistics" in " ".join(with_true_values(model, rows).audit.meaning)


# What the output is


def test_reg_sqrt_is_named_with_a_formula_that_gives_the_prediction():
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMRegressor(reg_sqrt=True, verbose=-1, **FEW).fit(X, 50 * Y)
    report = with_true_values(model)
    assert "reg_sqrt" in text(report)
    assert "sum × |sum|" in text(report)
    total = report.exact.base + report.exact.values.sum(axis=1)
    assert np.allclose(total * abs(total), model.predict(X))
    assert "reg_sqrt" not in text(with_true_values(model, X[:3], X[:3], model_output="response"))


def test_the_anomalous_direction_is_named():
    model = ensemble.IsolationForest(n_estimators=20, random_state=0).fit(X)
    report = with_true_values(model, X[:1] * 0 + 9)
    assert "a negative value makes a row more anomalous" in text(report)
    assert model.predict(X[:1] * 0 + 9) == -1
    assert report.exact.values.sum() < 0


def test_values_of_one_sign_are_explained():
    assert "values of age are negative on all" in text(with_true_values(BOOSTER, X[X.age < -1]))
    assert " on all " not in text(with_true_values(BOOSTER))


def test_unequal_values_of_like_features_are_explained():
    twins = X.assign(rent=X.age.round())
    model = ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0).fit(twins, Y)
    assert "age and rent are alike" in text(with_true_values(model, twins))
    assert "alike" not in text(with_true_values(BOOSTER))
    mirrored = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [4, 4], [5, 5.0]])
    said = text(with_true_values(lambda rows: rows[:, 1], mirrored, mirrored))
    assert "x1 and x0 are alike" in said


# Mistakes


@pytest.mark.parametrize("options", [{}, {"background": X[:9], "model_output": "probability"}])
@pytest.mark.parametrize(
    ("formula", "convert"),
    [
        ("sigmoid(value)", lambda values, base: sigmoid(values)),
        ("exp(value)", lambda values, base: np.exp(values)),
        ("− sigmoid(base)", lambda values, base: sigmoid(base + values) - sigmoid(base)),
    ],
)
def test_a_link_applied_to_each_value(formula, convert, options):
    values = convert(TRUE.values[:30], TRUE.base[0])
    own = shapcheck.audit(BOOSTER, X[:30], values=values, **options).own
    assert (own.status, own.cause_key) == ("failed", "link-of-each-value")
    assert formula in own.cause
    assert "convert only base + sum" in own.remedy


@pytest.mark.parametrize("start", [sigmoid(TRUE.base[0]), 0.4, 0])
@pytest.mark.parametrize(
    "options", [{}, {"background": X[:9]}, {"background": X[:9], "model_output": "probability"}]
)
def test_rescaled_values_on_either_scale(start, options):
    values, ends = TRUE.values[:30], BOOSTER.predict_proba(X[:30])[:, 1]
    values = values * ((ends - start) / values.sum(axis=1))[:, None]
    own = shapcheck.audit(BOOSTER, X[:30], values=values, **options).own
    assert (own.status, own.cause_key) == ("failed", "margins-rescaled")


def test_rounding_on_long_paths_is_told_from_other_errors():
    shap = pytest.importorskip("shap")
    rows = np.eye(120)
    model = ensemble.ExtraTreesRegressor(1, random_state=0).fit(rows, np.arange(120) % 2)
    rows = np.vstack([rows[:2], 0 * rows[:1]])
    values = shap.TreeExplainer(model).shap_values(rows, check_additivity=False)
    own = shapcheck.audit(model, rows, values=values).own
    assert own.cause_key == "rounding-on-long-paths"
    assert "shallower" in own.remedy
    true = shapcheck.exact(model, rows).values
    moved = true + np.where(np.arange(120) == 0, 1, -1 / 119) * abs(values - true).max()
    assert shapcheck.audit(model, rows, values=moved).own.cause_key is None
    short = ensemble.ExtraTreesRegressor(1, max_depth=22).fit(np.eye(120), np.arange(120) % 2)
    noisy = shapcheck.exact(short, rows).values + RANDOM.normal(size=rows.shape) / 100
    assert shapcheck.audit(short, rows, values=noisy).own.cause_key is None


def test_a_cause_says_how_many_wrong_rows_it_explains():
    values = -TRUE.values
    assert "rows" not in shapcheck.audit(BOOSTER, X, values=values).own.cause
    values[100:200] += 1
    cause = shapcheck.audit(BOOSTER, X, values=values).own.cause
    assert 30 < int(re.search(r"flipped.*explains only (\d+) of the 64 wrong rows", cause)[1]) < 55


def test_the_rows_as_a_background_that_was_not_passed():
    values = shapcheck.exact(BOOSTER, X, X).values
    own = shapcheck.audit(BOOSTER, X, values=values).own
    assert (own.status, own.cause_key) == ("unjudged", "rows-as-background")
    assert "Pass background=X." in own.reason
    assert shapcheck.audit(BOOSTER, X[:1], values=0 * values[:1]).failures


def test_shaps_sample_of_the_rows_as_that_background():
    shap = pytest.importorskip("shap")
    values = shap.TreeExplainer(BOOSTER, X).shap_values(X)
    assert "shap.utils.sample(X, 100)" in shapcheck.audit(BOOSTER, X, values=values).own.reason
    assert shapcheck.audit(BOOSTER, X, shap.utils.sample(X, 100), values=values)


def test_a_nan_that_is_never_masked_is_not_blamed_on_a_selection():
    model = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(X.mask(X > 1), Y)
    rows, background = X[:4].assign(age=np.nan), X[9:14]
    values = shapcheck.exact(model, rows, background.assign(age=np.nan)).values
    remedy = shapcheck.audit(model, rows, background, values=values).own.remedy
    assert "never mask a NaN" in remedy
    assert "KernelExplainer" not in remedy


def test_features_that_a_selection_dropped():
    values = shapcheck.exact(BOOSTER, X[:9], X[9:19]).values
    remedy = shapcheck.audit(BOOSTER, X[:9], X[9:19], values=values * [1, 0, 0, 0]).own.remedy
    assert "l1_reg=False" in remedy
    assert "l1_reg" not in shapcheck.audit(BOOSTER, X[:9], X[9:19], values=values + 1).own.remedy


def test_coefficients_times_values():
    model = pytest.importorskip("sklearn.linear_model").Ridge().fit(X + 2, Y)
    own = shapcheck.audit(model, X + 2, X + 2, values=(X + 2) * model.coef_).own
    assert "coefficient × (value − its mean" in own.cause


# The first screen


@pytest.mark.parametrize(
    ("key", "row"), [("loan", "5030 (by loan)"), (["bank", "loan"], "(b, 5030) (by bank and loan)")]
)
def test_the_example_is_named_by_the_same_key_as_the_wrong_rows(key, row):
    keys = pd.DataFrame({"bank": "b", "loan": X.index + 5000})[np.atleast_1d(key)]
    values = pd.DataFrame(TRUE.values.copy(), columns=X.columns).join(keys)
    values.loc[30, "age"] += 1
    said = text(shapcheck.audit(BOOSTER, X.join(keys), values=values[::-1], key=key))
    assert f"wrong rows {row}" in said
    assert f"example row {row}" in said


def test_the_example_keeps_its_key_in_a_pipelines_last_step():
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(PCA(2), ensemble.GradientBoostingRegressor(n_estimators=2)).fit(X, Y)
    true = shapcheck.exact(model[-1], model[0].transform(X)).values
    values = pd.DataFrame(true.copy(), columns=["pca0", "pca1"]).assign(loan=X.index + 5000)
    values.loc[30, "pca0"] += 1
    report = shapcheck.audit(model, X.assign(loan=values.loan), values=values, key="loan")
    assert "example row 5030 (by loan)" in text(report)


def test_the_finding_comes_first_and_names_rows_by_key(tmp_path):
    rows = X.assign(loan=[f"L{at}" for at in range(len(X))])
    swapped = TRUE.values.copy()
    swapped[::30, [0, 1]] = swapped[::30, [1, 0]]
    values = pd.DataFrame(swapped, columns=X.columns).assign(loan=rows.loan)
    report = shapcheck.audit(BOOSTER, rows, values=values[::-1], key="loan")
    said = text(report)
    assert "L0, L30, L60, L90, L120, L150, L180, L210 and 2 more (by loan)" in said
    assert "every row" not in report.own.cause
    order = ["FAILED", "likely cause", "what to do", "example", "Your rows", "The base value,"]
    assert sorted(order, key=said.index) == order
    report.save(tmp_path / "audit.json")
    assert str(Report.load(tmp_path / "audit.json")) == str(report)


def test_a_traceback_is_cut_except_in_a_file():
    def deep(rows, levels=5):
        return deeper(rows, levels - 1)

    def deeper(rows, levels):
        if not levels:
            raise ValueError("no rows today\nand a second line")
        return deep(rows, levels)

    report = shapcheck.audit(BOOSTER, X[:3], explainer=lambda rows: deep(rows), search=False)
    assert str(report).count("  File ") == 2
    assert "\nValueError: no rows today\n" in str(report)
    assert report.to_markdown().count("  File ") > 2


def test_the_page_has_the_verdicts_resolution_and_no_backticks():
    model = ensemble.ExtraTreesRegressor(**FOREST).fit(X, Y)
    page = shapcheck.audit(model, X, values=shapcheck.exact(model, X), tolerance=0.05).to_html()
    assert "`" not in page
    assert "<code>predict</code>" in page
    assert "within 5% of its row" in page
    assert "0.1%" not in page

    weights, rows = RANDOM.normal(size=40), RANDOM.normal(size=(5, 40))
    values = (rows[:2] - rows[2:].mean(axis=0)) * weights
    report = shapcheck.audit(lambda z: z @ weights, rows[:2], rows[2:], values=values, time_limit=2)
    resolution = re.search(r"sampled reference, which detects errors above (.*?%)", text(report))[1]
    assert f"hide an error of up to {resolution}" in report.to_html()


def test_an_exception_gets_one_way_to_decline_and_a_replay_only_if_saved(tmp_path):
    @shapcheck.explainer(game="interventional", models="callable")
    def picky(model, X, background):
        if np.isnan(X).any() or np.isnan(background).any():
            raise ValueError("NaN")
        return shapcheck.exact(model, X, background)

    options = {"select": ["nan-rows", "runs"], "profile": "quick"}
    assert "--in-process" in text(shapcheck.check(picky, cases_dir=tmp_path, **options))
    said = text(shapcheck.check(picky, cases_dir=None, **options))
    assert said.count("out of scope") == 1
    assert "Unsupported" not in said
    assert "replay" not in said


def test_values_under_wrong_keys_are_not_sent_to_pass_a_key():
    export = pd.DataFrame(TRUE.values[::-1], columns=X.columns).assign(loan=range(len(X)))
    own = shapcheck.audit(BOOSTER, X.assign(loan=range(len(X))), values=export, key="loan").own
    assert own.cause_key == "rows-reordered"
    assert "keys of other rows" in own.cause
    assert "--key" not in own.remedy
