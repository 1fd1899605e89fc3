"""Pipelines and wrappers, against the definition over their own methods."""

import numpy as np
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

import shapcheck
from fixtures.tables import assert_equals_definition, loans
from shapcheck import models
from shapcheck.contract.errors import ShapcheckError, UsageError
from shapcheck.models.steps import _RULES
from shapcheck.truth import Truth, encoded_players, on_encoded_columns, problem_of

pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")
from sklearn import ensemble, linear_model, preprocessing  # noqa: E402
from sklearn.base import clone  # noqa: E402
from sklearn.compose import make_column_transformer  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.feature_extraction.text import TfidfVectorizer  # noqa: E402
from sklearn.feature_selection import RFE, SelectKBest, f_regression  # noqa: E402
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer  # noqa: E402
from sklearn.model_selection import GridSearchCV  # noqa: E402
from sklearn.neighbors import KNeighborsRegressor  # noqa: E402
from sklearn.pipeline import Pipeline, make_pipeline, make_union  # noqa: E402
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler  # noqa: E402
from sklearn.tree import DecisionTreeRegressor  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS, TARGET = loans()
X, BACKGROUND = ROWS[:4], ROWS[50:58]
NUMBERS, LABELS = ["income", "age", "debt"], ["job", "region"]


def fill(rows):
    return rows.fillna(0)


def ratio(rows):
    return rows.assign(ratio=rows.income / rows.age).fillna(0)


def imputed(step):
    return make_pipeline(SimpleImputer(), step)


# Each step, and whether it keeps the columns apart.
NUMERIC = [
    (SimpleImputer(add_indicator=True), True),
    (imputed(preprocessing.RobustScaler()), True),
    (imputed(preprocessing.KBinsDiscretizer(3, strategy="uniform")), True),
    (imputed(preprocessing.SplineTransformer(3, 2)), True),
    (imputed(FunctionTransformer(np.tanh)), True),
    (make_union(SimpleImputer(), MissingIndicator()), True),
    (FunctionTransformer(fill), True),
    (FunctionTransformer(ratio), False),
    (imputed(PCA(2)), False),
    (imputed(preprocessing.Normalizer()), False),
    (imputed(preprocessing.PolynomialFeatures()), False),
    (KNNImputer(), None),
]
CATEGORICAL = [
    OneHotEncoder(),
    OneHotEncoder(drop="first", sparse_output=False),
    OneHotEncoder(max_categories=3, handle_unknown="infrequent_if_exist"),
    preprocessing.OrdinalEncoder(encoded_missing_value=-1),
    preprocessing.TargetEncoder(target_type="continuous"),
    make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()),
]
MIDDLE = ["passthrough", preprocessing.MaxAbsScaler(), SelectKBest(f_regression, k=4)]
LAST = [
    ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    ensemble.RandomForestClassifier(3, max_depth=4, random_state=0),
    linear_model.Ridge(),
    linear_model.LogisticRegression(),
    RFE(DecisionTreeRegressor(max_depth=4, random_state=0), n_features_to_select=3),
    KNeighborsRegressor(weights=lambda distance: 1 / (1 + distance)),
]
WRAPPERS = [
    lambda model: model,
    lambda model: make_pipeline(model[:1], model[1:]),
    lambda model: GridSearchCV(model, {}, cv=2),
]


def encoder(numeric=None, categorical=None, **options):
    return make_column_transformer(
        (categorical or OneHotEncoder(), LABELS), (numeric or SimpleImputer(), NUMBERS), **options
    )


def pipeline(*steps, rows=ROWS):
    return make_pipeline(*steps, clone(LAST[0])).fit(rows, TARGET)


@seed(11)
@settings(max_examples=30, deadline=None, database=None, phases=[Phase.generate])
@given(
    *map(st.sampled_from, [NUMERIC, CATEGORICAL, MIDDLE, LAST, WRAPPERS]),
    st.sampled_from([0.0, 1.0]),
    st.booleans(),
    st.integers(0, 180),
)
def test_exact_equals_enumeration_over_the_objects_own_predict(
    numeric, categorical, middle, last, wrap, sparse, as_probability, start
):
    steps = encoder(numeric[0], categorical, sparse_threshold=sparse), middle, last
    is_classifier = hasattr(last, "predict_proba")
    target = (TARGET > 1).astype(float) if is_classifier else TARGET
    model = clone(wrap(make_pipeline(*steps))).fit(ROWS, target)
    scale, predict = "raw", model.predict_proba if is_classifier else model.predict
    if hasattr(model, "decision_function"):
        predict = model.decision_function
        if as_probability:
            scale, predict = "probability", lambda rows: model.predict_proba(rows)[:, 1]
    rows, background = ROWS[start : start + 3], ROWS[start + 3 : start + 9]
    found = shapcheck.exact(model, rows.iloc[:, ::-1], background, model_output=scale)
    assert found.feature_names == tuple(ROWS)[::-1]
    assert_equals_definition(found.with_columns(np.arange(5)[::-1]), predict, rows, background)


@pytest.mark.parametrize(("numeric", "is_apart"), NUMERIC[:-1])
@pytest.mark.parametrize("is_nested", [False, True])
def test_the_trees_solve_it_where_the_columns_stay_apart(numeric, is_apart, is_nested):
    steps = [encoder(clone(numeric))]
    if is_nested:
        steps.append(StandardScaler(with_mean=False))
    sources = {} if getattr(numeric, "func", None) is fill else None
    model = models.read(pipeline(*steps), X, BACKGROUND, sources=sources)
    assert (model.trees is not None) == is_apart


@pytest.mark.parametrize("categorical", CATEGORICAL)
def test_every_encoder_is_known(categorical):
    model = models.read(
        pipeline(encoder(None, clone(categorical)), clone(MIDDLE[2])), X, BACKGROUND
    )
    assert model.trees is not None


def test_a_wrong_map_is_seen_on_hybrid_rows(monkeypatch):
    monkeypatch.setitem(_RULES, "SimpleImputer", lambda step, sources: sources[::-1])
    model = pipeline(encoder())
    assert_equals_definition(shapcheck.exact(model, X, BACKGROUND), model.predict, X, BACKGROUND)


def test_a_mixture_that_only_hybrid_rows_show():
    def both(Z):
        return np.c_[Z, (Z[:, 0] > 0) & (Z[:, 1] > 0)]

    Z = np.random.default_rng(0).normal(size=(200, 3))
    model = make_pipeline(FunctionTransformer(both), linear_model.Ridge()).fit(Z, both(Z)[:, 3])
    rows, background = -np.abs(Z[:30]), -np.abs(Z[30:60])
    rows[17, 0] = background[23, 1] = 1
    found = shapcheck.exact(model, rows, background)
    assert_equals_definition(found, model.predict, rows, background)


@pytest.mark.parametrize("table", [0, 1])
def test_a_step_that_uses_statistics_of_its_batch_gets_no_values(table):
    by_batch = FunctionTransformer(lambda rows: rows.fillna(rows.mean()))
    model = make_pipeline(by_batch, linear_model.Ridge()).fit(ROWS[NUMBERS], TARGET)
    whole = ROWS[NUMBERS].dropna()
    tables = [whole[:50].copy(), whole[50:100].copy()]
    tables[table].iloc[1, 2] = np.nan
    with pytest.raises(ShapcheckError, match="batch"):
        shapcheck.exact(model, *tables)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
@pytest.mark.parametrize("form", ["dense", "sparse", "pandas"])
def test_a_booster_is_explained_by_its_margin(library, form):
    module = pytest.importorskip(library)
    last, options = {
        "xgboost": lambda: (module.XGBClassifier(n_estimators=5), {"output_margin": True}),
        "lightgbm": lambda: (
            module.LGBMClassifier(n_estimators=5, verbose=-1),
            {"raw_score": True},
        ),
        "catboost": lambda: (
            module.CatBoostClassifier(5, verbose=0, allow_writing_files=False),
            {"prediction_type": "RawFormulaVal"},
        ),
    }[library]()
    one_hot = OneHotEncoder(sparse_output=form == "sparse")
    first = encoder("passthrough", one_hot, sparse_threshold=1.0)
    first.set_output(transform="pandas" if form == "pandas" else "default")
    made = first.fit_transform(ROWS)
    model = make_pipeline(first, last.fit(made, TARGET > 1))
    found = shapcheck.exact(model, X, BACKGROUND)
    margin = lambda rows: last.predict(first.transform(rows), **options)  # noqa: E731
    assert_equals_definition(found, margin, X, BACKGROUND, share=1e-6)
    found = shapcheck.exact(model, X, BACKGROUND, model_output="probability")
    assert_equals_definition(found, lambda Z: model.predict_proba(Z)[:, 1], X, BACKGROUND, 1e-6)


def test_free_text_and_a_dropped_column():
    rows = ROWS.assign(note=ROWS.job.fillna("none") + " from the " + ROWS.region.astype(str))
    first = make_column_transformer((TfidfVectorizer(), "note"), (SimpleImputer(), NUMBERS))
    model = pipeline(first, rows=rows)
    found = shapcheck.exact(model, rows[:3], rows[9:14])
    assert_equals_definition(found, model.predict, rows[:3], rows[9:14])
    assert models.read(model, rows, rows).trees is not None


def test_dropped_columns_cost_nothing_where_a_step_mixes_others():
    rows = pd.concat([ROWS, pd.DataFrame(np.random.default_rng(0).normal(size=(200, 40)))], axis=1)
    rows = rows.rename(columns=str)
    model = pipeline(encoder(imputed(PCA(2))), rows=rows)
    found = shapcheck.exact(model, rows[:3], rows[9:14], groups={"rest": rows.columns[5:]})
    assert_equals_definition(
        found, model.predict, rows[:3], rows[9:14], groups=[[0], [1], [2], [3], [4], range(5, 45)]
    )
    assert not shapcheck.exact(model, rows[:3], rows[9:14]).values[:, 5:].any()


def test_any_width():
    rows = np.random.default_rng(0).integers(0, 4, size=(200, 80))
    model = make_pipeline(OneHotEncoder(), linear_model.Ridge()).fit(rows, TARGET)
    effects = model[1].coef_.reshape(80, 4)[np.arange(80), rows]
    found = shapcheck.exact(model, rows[:9], rows)
    np.testing.assert_allclose(found.values, (effects - effects.mean(axis=0))[:9], atol=1e-12)


def test_groups_and_weights():
    model, weights = pipeline(encoder()), np.arange(8)
    groups = {"money": ["debt", "income"], "who": ["job", "age"]}
    found = shapcheck.exact(model, X, BACKGROUND, groups=groups, background_weights=weights)
    assert found.feature_names == ("money", "who", "region")
    game = {"groups": [[0, 4], [1, 2], [3]], "weights": weights}
    assert_equals_definition(found, model.predict, X, BACKGROUND, **game)


def test_the_path_dependent_game_where_it_is_defined():
    for numeric in (SimpleImputer(), FunctionTransformer(fill)):
        model = pipeline(encoder(numeric))
        problem = problem_of(models.read(model, ROWS, sources={}), ROWS, None)
        groups = {"income": [8], "job": range(5), "age": [9], "region": [5, 6, 7], "debt": [10]}
        inner = shapcheck.exact(model[-1], model[0].transform(ROWS), groups=groups)
        found = Truth.of(problem).values
        np.testing.assert_allclose(found, inner.values[:, [2, 0, 3, 1, 4]], atol=1e-12)
        np.testing.assert_allclose(
            found, problem.index.of_table(problem.table).values[..., 0], atol=1e-12
        )
    for numeric, rows in ((imputed(PCA(2)), ROWS), (FunctionTransformer(ratio), ROWS[:1])):
        with pytest.raises(UsageError, match="Pass a background"):
            shapcheck.exact(pipeline(encoder(numeric)), rows)


def test_the_problem_on_the_encoded_columns():
    model, rows = pipeline(encoder()), X.iloc[:, ::-1]
    problem = problem_of(models.read(model, rows, BACKGROUND), rows, BACKGROUND)
    inner = on_encoded_columns(problem)
    assert inner.player_names == tuple(model[0].get_feature_names_out())
    owners = [problem.player_names[player] for player in encoded_players(problem)]
    assert owners == [name.split("_")[2] for name in inner.player_names]
    bare = shapcheck.exact(model[-1], *map(model[0].transform, (X, BACKGROUND)))
    np.testing.assert_allclose(Truth.of(inner).values, bare.values)


def test_a_subclass_that_predicts_otherwise_is_not_taken_apart():
    class Capped(Pipeline):
        def predict(self, rows):
            return np.minimum(super().predict(rows), 1)

    model = Capped(pipeline(encoder()).steps)
    assert_equals_definition(shapcheck.exact(model, X, BACKGROUND), model.predict, X, BACKGROUND)


def test_a_search_over_a_bare_model_is_that_model():
    rows = ROWS[NUMBERS].fillna(0)
    search = GridSearchCV(LAST[0], {}, cv=2).fit(rows, TARGET)
    expected = shapcheck.exact(search.best_estimator_, rows).values
    assert np.array_equal(shapcheck.exact(search, rows).values, expected)


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (lambda: make_pipeline(encoder(), LAST[3]), X, "not fitted"),
        (lambda: GridSearchCV(LAST[3], {}), X, "not fitted"),
        (lambda: pipeline(encoder())[:-1], X, "is not a model"),
        (lambda: pipeline(encoder()), X.assign(job="poet"), "unknown categories"),
        (lambda: pipeline(encoder()), X.drop(columns="age"), "lack these columns.*'age'"),
    ],
)
def test_bad_input_is_named(model, rows, message):
    with pytest.raises(UsageError, match=message):
        shapcheck.exact(model(), rows, BACKGROUND)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_polars_and_arrow_tables(library):
    module, _ = pytest.importorskip(library), pytest.importorskip("pyarrow")
    if library == "pyarrow":
        pytest.importorskip("sklearn", minversion="1.9")  # 1.5 cannot fit an Arrow table
    convert = module.from_pandas if library == "polars" else module.Table.from_pandas
    table = convert(ROWS)

    def predict(frame):
        return model.predict(convert(frame))

    def function(rows):
        assert rows.schema == table.schema
        return model.predict(rows)

    model = pipeline(encoder(), rows=table)
    for each in (model, function):
        found = shapcheck.exact(each, table[:4], table[50:58])
        assert found.feature_names == tuple(ROWS)
        assert_equals_definition(found, predict, X, BACKGROUND)
    bare = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(ROWS[NUMBERS], TARGET)
    expected = shapcheck.exact(bare, ROWS[NUMBERS]).values
    assert np.array_equal(shapcheck.exact(bare, table.select(NUMBERS)).values, expected)


def test_an_enumerated_pipeline_can_be_sent_to_workers():
    cloudpickle = pytest.importorskip("cloudpickle")
    model = make_pipeline(encoder(imputed(PCA(2))), clone(LAST[1])).fit(ROWS, TARGET > 1)
    read = models.read(model, X, BACKGROUND, model_output="probability")
    encoded = problem_of(read, X, BACKGROUND).encoded
    sent = cloudpickle.loads(cloudpickle.dumps(encoded.model))
    np.testing.assert_allclose(sent.evaluate(encoded.X)[:, 0], model.predict_proba(X)[:, 1])
