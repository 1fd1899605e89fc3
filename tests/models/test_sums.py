"""Sums of models have a closed form, which equals enumeration over the object's own prediction."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import shapcheck
from shapcheck import models
from shapcheck.contract.errors import UsageError
from shapcheck.models.sums import Sum

pd = pytest.importorskip("pandas")
lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")
pytest.importorskip("sklearn")

from sklearn import ensemble, linear_model, preprocessing  # noqa: E402
from sklearn.compose import TransformedTargetRegressor, make_column_transformer  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.neighbors import KNeighborsRegressor  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


def table(width):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (120, width))).add_prefix("c")
    return X, X.to_numpy() @ np.linspace(1, 2, width) + 4 * X.c0 * X.c1 * X.c2


X, Y = table(5)
ROWS, BACKGROUND = X[:3], X[3:8]


def tree():
    return DecisionTreeRegressor(max_depth=4, random_state=0)


def booster(kind=lightgbm.LGBMRegressor, **options):
    return kind(n_estimators=4, min_child_samples=3, verbose=-1, n_jobs=1, **options)


def named(members):
    return [(f"m{at}", each) for at, each in enumerate(members)]


def assert_equals_enumeration(model, predict, rows=ROWS, background=BACKGROUND, scale="raw", **how):
    found = shapcheck.exact(model, rows, background, model_output=scale, **how)
    how.pop("sources", None)
    true = shapcheck.exact(lambda each: predict(each), rows, background, **how)
    for part in ("values", "base", "interactions"):
        if getattr(true, part) is not None:
            np.testing.assert_allclose(getattr(found, part), getattr(true, part), atol=2e-5)
    for players, term in (true.terms or {}).items():
        np.testing.assert_allclose(found.terms[players], term, atol=2e-5)


def is_sum(model, rows=ROWS, background=BACKGROUND, **options):
    return isinstance(models.read(model, rows, background, **options), Sum)


LEAVES = st.sampled_from(
    [tree, booster, linear_model.Ridge, lambda: xgboost.XGBRegressor(n_estimators=3, n_jobs=1)]
).map(lambda make: make())
SCALERS = st.sampled_from(
    [
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.MinMaxScaler((-1, 3)),
        preprocessing.RobustScaler(),
        preprocessing.MaxAbsScaler(),
    ]
)


def compositions(inner):
    several = st.lists(inner, min_size=1, max_size=2).map(named)
    final = st.just(linear_model.Ridge()) | st.builds(
        make_pipeline, SCALERS, st.just(linear_model.Ridge())
    )
    return st.one_of(
        several.map(lambda each: ensemble.VotingRegressor(each, weights=[3, 1][: len(each)])),
        st.builds(
            ensemble.BaggingRegressor,
            inner,
            n_estimators=st.just(2),
            max_features=st.sampled_from([0.7, 1.0]),
            bootstrap_features=st.booleans(),
            random_state=st.integers(0, 9),
        ),
        st.builds(
            ensemble.StackingRegressor, several, final, cv=st.just(2), passthrough=st.booleans()
        ),
        st.builds(TransformedTargetRegressor, inner, transformer=SCALERS),
    )


PARTS = LEAVES | st.builds(make_pipeline, SCALERS, LEAVES)
NESTED = compositions(PARTS | compositions(PARTS))
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "groups": st.just({"ends": ["c4", "c0"]}),
        "background_weights": st.just([1, 0, 2, 5, 1]),
        "interactions": st.just(True),
        "index": st.sampled_from(["k-sii", "stii"]),
    },
)


def fit(model):
    try:
        return model.fit(X, Y)
    except ValueError as error:
        # In scikit-learn 1.5, a bag passes weights to members whose own members take none.
        assume("sample_weight" not in str(error))
        raise


@settings(max_examples=20)
@given(NESTED | st.builds(make_pipeline, SCALERS, NESTED), OPTIONS, st.permutations([*X]))
def test_a_composition_equals_enumeration(model, options, order):
    assert is_sum(fit(model))
    predict = lambda rows: model.predict(rows[X.columns])  # noqa: E731
    # Around LightGBM 4.4 a wrapper has no names, and takes its columns by position.
    order = order if hasattr(model, "feature_names_in_") else X.columns
    assert_equals_enumeration(model, predict, ROWS[order], BACKGROUND, **options)


def with_ratio(rows):
    return rows.assign(ratio=rows.c0 / rows.c1)


@settings(max_examples=8)
@given(NESTED, OPTIONS)
def test_a_composition_on_a_ratio_equals_enumeration(last, options):
    model = fit(make_pipeline(preprocessing.FunctionTransformer(with_ratio), last))
    sources = {"ratio": ["c0", "c1"]}
    assert is_sum(model, sources=sources)
    assert_equals_enumeration(model, model.predict, sources=sources, **options)


def test_sources_apply_to_the_parts_that_have_the_column():
    derived = make_pipeline(preprocessing.FunctionTransformer(with_ratio), booster())
    scaled = make_pipeline(preprocessing.StandardScaler(), tree())
    model = ensemble.VotingRegressor(named([derived, scaled, tree()])).fit(X, Y)
    assert is_sum(model, sources={"ratio": ["c0", "c1"]})
    assert_equals_enumeration(model, model.predict, sources={"ratio": ["c0", "c1"]})
    with pytest.raises(UsageError, match="also depends on other"):
        shapcheck.exact(model, ROWS, BACKGROUND, sources={"ratio": ["c0", "c2"]})
    with pytest.raises(UsageError, match="the column 'other'"):
        shapcheck.exact(model, ROWS, BACKGROUND, sources={"ratio": ["c0", "c1"], "other": ["c0"]})


def test_a_linear_map_before_a_sum_stays_linear_only_for_bare_parts():
    curved = make_pipeline(preprocessing.SplineTransformer(), linear_model.Ridge())
    for members in (
        [linear_model.Ridge(), linear_model.Lasso(0.01)],
        [linear_model.Ridge(), curved],
    ):
        model = make_pipeline(PCA(3), ensemble.VotingRegressor(named(members))).fit(X, Y)
        assert is_sum(model) == (curved not in members)
        assert_equals_enumeration(model, model.predict, interactions=True)


def classifiers():
    small = DecisionTreeClassifier(max_depth=3, random_state=0)
    forest = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)
    logistic = linear_model.LogisticRegression()
    return {
        "vote": ensemble.VotingClassifier(
            named([small, "drop", forest]), voting="soft", weights=[1, 5, 2]
        ),
        "vote with a link": ensemble.VotingClassifier(named([small, logistic]), voting="soft"),
        "bag of trees": ensemble.BaggingClassifier(small, 3, max_features=3, random_state=0),
        "bag of margins": ensemble.BaggingClassifier(logistic, 3, max_features=3, random_state=0),
        "bag that misses classes": ensemble.BaggingClassifier(
            make_pipeline(preprocessing.StandardScaler(), small), 6, max_samples=4, random_state=0
        ),
        "stack": ensemble.StackingClassifier(
            named([small, linear_model.RidgeClassifier()]), cv=2, passthrough=True
        ),
    }


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", classifiers())
def test_classifiers(name, classes):
    model = classifiers()[name].fit(X, pd.qcut(Y, classes, labels=False))
    # A softmax has no closed form.
    assert is_sum(model) == ((name, classes) != ("vote with a link", 3))
    raw = getattr(model, "decision_function", model.predict_proba)
    assert_equals_enumeration(model, raw, interactions=True)
    second = classes == 2 and hasattr(model, "decision_function")
    chances = lambda rows: model.predict_proba(rows)[:, 1 if second else slice(None)]  # noqa: E731
    assert_equals_enumeration(model, chances, scale="probability")
    values = shapcheck.exact(model, ROWS, BACKGROUND).values
    if values.ndim == 3:
        assert shapcheck.audit(model, ROWS, BACKGROUND, values=values[..., 1], output=1)


def test_a_list_is_the_mean_in_both_games_at_any_width():
    X, y = table(40)
    folds = [booster().fit(X[:60], y[:60]), tree().fit(X[X.columns[::-1]][60:], y[60:])]
    folds.append(make_pipeline(preprocessing.StandardScaler(), tree()).fit(X, y))
    for background in (None, X[:9]):
        found = shapcheck.exact(folds, X[:4], background, interactions=True)
        alone = [shapcheck.exact(each, X[:4], background, interactions=True) for each in folds]
        for part in ("values", "base", "interactions"):
            mean = np.mean([getattr(each, part) for each in alone], axis=0)
            np.testing.assert_allclose(getattr(found, part), mean, atol=1e-12)
        assert shapcheck.audit(folds, X[:4], background, values=found.values)
        assert shapcheck.audit(folds, X[:4], background, values=alone[0].values).failures


def test_the_folds_of_lightgbm_cv():
    options = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 3}
    data = lightgbm.Dataset(X, Y)
    folds = lightgbm.cv(options, data, 3, nfold=3, stratified=False, return_cvbooster=True)
    folds = folds["cvbooster"]
    assert is_sum(folds)
    assert_equals_enumeration(folds, lambda rows: np.mean(folds.predict(rows), axis=0))
    values = np.mean(folds.predict(ROWS, pred_contrib=True), axis=0)[:, :-1]
    assert shapcheck.audit(folds, ROWS, values=values)
    export = pd.DataFrame(values, columns=X.columns).assign(id=[7, 8, 9])
    assert shapcheck.audit(folds, ROWS.assign(id=[7, 8, 9]), values=export[::-1], key="id")


def test_an_offset_replaces_the_intercept_of_each_xgboost_fold():
    folds = [xgboost.XGBRegressor(n_estimators=2).fit(X[at::2], Y[at::2]) for at in (0, 1)]
    offset = np.array([1.0, 2.0, 3.0])
    found = shapcheck.exact(folds, ROWS, offset=offset)
    mean = np.mean([each.predict(ROWS, base_margin=offset) for each in folds], axis=0)
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), mean, atol=1e-5)


def test_members_with_labels_and_their_own_columns():
    frame = X.assign(c1=np.where(X.c1 > 1.5, "high", "low"))
    hot = make_column_transformer((preprocessing.OneHotEncoder(), ["c1"]), ("passthrough", ["c0"]))
    rest = make_column_transformer(("passthrough", ["c3", "c2"]))
    members = named([make_pipeline(hot, tree()), make_pipeline(rest, booster())])
    model = ensemble.VotingRegressor(members).fit(frame, Y)
    assert is_sum(model, frame[:3], frame[3:9])
    assert_equals_enumeration(model, model.predict, frame[:3], frame[3:9], interactions=True)


def test_a_list_of_models_on_different_columns():
    columns = ["c3", "c0"], ["c0", "c1", "c2", "c4"]
    blend = [tree().fit(X[columns[0]], Y), booster().fit(X[columns[1]], Y)]
    assert is_sum(blend)

    def mean(rows):
        return np.mean(
            [each.predict(rows[own]) for each, own in zip(blend, columns, strict=True)], axis=0
        )

    assert_equals_enumeration(blend, mean, interactions=True)
    with pytest.raises(UsageError, match=r"no model takes: \['id'\]"):
        shapcheck.exact(blend, ROWS.assign(id=1))


def test_a_step_that_makes_other_categories_for_each_batch():
    frame = X.assign(c1=[f"label {at % 30}" for at in range(len(X))])
    step = preprocessing.FunctionTransformer(lambda rows: rows.astype({"c1": "category"}))
    vote = ensemble.VotingRegressor(named([booster(min_data_per_group=1, cat_smooth=0)]))
    model = make_pipeline(step, vote).fit(frame, Y + 9 * (np.arange(len(X)) % 3))
    assert is_sum(model, frame[:60], frame[60:62], sources={})
    assert_equals_enumeration(model, model.predict, frame[:60], frame[60:62], sources={})


def test_a_list_on_unlike_scales_is_refused_with_advice_that_works():
    label = Y.median() < Y
    margin = booster(lightgbm.LGBMClassifier).fit(X, label)
    forest = ensemble.RandomForestClassifier(2, random_state=0).fit(X, label)
    with pytest.raises(UsageError, match=r'different scales.*model_output="probability"'):
        shapcheck.exact([margin, forest], ROWS, BACKGROUND)
    mean = lambda rows: (margin.predict_proba(rows) + forest.predict_proba(rows))[:, 1] / 2  # noqa: E731
    assert_equals_enumeration([margin, forest], mean, scale="probability")
    counts = [booster(objective="poisson").fit(X, Y), tree().fit(X, Y)]
    with pytest.raises(UsageError, match=r'different scales.*model_output="response"'):
        shapcheck.exact(counts, ROWS, BACKGROUND)
    mean = lambda rows: np.mean([each.predict(rows) for each in counts], axis=0)  # noqa: E731
    assert_equals_enumeration(counts, mean, scale="response")
    other = booster(lightgbm.LGBMClassifier).fit(X, np.where(label, "bad", "good"))
    with pytest.raises(UsageError, match="different classes"):
        shapcheck.exact([margin, other], ROWS, BACKGROUND)
    with pytest.raises(UsageError, match="is empty"):
        shapcheck.exact([], ROWS, BACKGROUND)


class Capped(ensemble.VotingRegressor):
    def predict(self, X):
        return np.minimum(super().predict(X), 1e6)


class OwnScaler(preprocessing.StandardScaler):
    def inverse_transform(self, X, copy=None):
        return np.minimum(super().inverse_transform(X), 1e6)


@pytest.mark.parametrize(
    "model",
    [
        Capped(named([tree(), booster()])),
        TransformedTargetRegressor(tree(), transformer=OwnScaler()),
        TransformedTargetRegressor(tree(), func=np.log, inverse_func=np.exp),
        ensemble.VotingRegressor(named([tree(), KNeighborsRegressor()])),
        ensemble.StackingRegressor(named([tree(), booster()]), tree(), cv=2),
        ensemble.StackingRegressor(named([tree()]), linear_model.PoissonRegressor(), cv=2),
    ],
)
def test_what_no_type_proves_to_be_a_sum_is_enumerated(model):
    model.fit(X, Y)
    assert not is_sum(model)
    assert_equals_enumeration(model, model.predict)


def test_hybrid_rows_refute_a_sum_that_holds_on_every_given_row(monkeypatch):
    model = ensemble.VotingRegressor(named([tree(), booster()])).fit(X, Y)
    plain = ensemble.VotingRegressor.predict

    def changed(self, rows):
        return plain(self, rows) + ~(rows.c0 + rows.c1).isin(X.c0 + X.c1).to_numpy()

    monkeypatch.setattr(ensemble.VotingRegressor, "predict", changed)
    assert not is_sum(model)
    assert_equals_enumeration(model, model.predict)
