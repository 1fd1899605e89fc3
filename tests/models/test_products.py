"""Derived columns, links and kernel machines, against enumeration over the object's own output."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shapcheck
from shapcheck import models
from shapcheck.contract.errors import TooCostly, UsageError
from shapcheck.games import Interventional, coalitions, index_of
from shapcheck.truth.exact import problem_of
from shapcheck.truth.truth import Truth

pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")
from sklearn import ensemble, linear_model, svm  # noqa: E402
from sklearn.compose import make_column_transformer  # noqa: E402
from sklearn.decomposition import PCA, TruncatedSVD  # noqa: E402
from sklearn.gaussian_process import GaussianProcessRegressor, kernels  # noqa: E402
from sklearn.kernel_ridge import KernelRidge  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import (  # noqa: E402
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    Normalizer,
    PolynomialFeatures,
    StandardScaler,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True, scope="module")
def narrow_probabilities_are_not_enumerated():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models.products, "_CELLS_PER_FACTOR", 0)
        yield


def table(width, rows=120, seed=0):
    X = np.random.default_rng(seed).uniform(0.5, 2, size=(rows, width))
    return X, X[:, 0] / X[:, 1] + X[:, 2] * (X[:, 3] - X[:, 1]) + X[:, -1] + 2


def with_ratios(X):
    return np.column_stack([X[:, 0] / X[:, 1], X[:, 3] - X[:, 1], X[:, 2] * X[:, 4] * X[:, 5], X])


RATIOS = {0: [0, 1], 1: [1, 3], 2: [2, 4, 5]}


def some(step, columns):
    return make_column_transformer((step, columns), remainder="passthrough")


# Each gives the steps and their `sources`.
FRONTS = {
    "none": lambda: ([], None),
    "bins": lambda: ([KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")], None),
    "ratios": lambda: ([FunctionTransformer(with_ratios), StandardScaler()], RATIOS),
    "products": lambda: ([some(PolynomialFeatures(2), [0, 1, 3]), StandardScaler()], None),
    "few mixed": lambda: ([some(Normalizer(), [0, 1, 2]), some(PCA(2), [3, 4])], None),
    "curved map": lambda: ([some(PCA(2), [0, 3]), FunctionTransformer(np.tanh)], None),
}
LINEAR_FRONTS = {
    "polynomial": lambda: ([PolynomialFeatures(3), StandardScaler()], None),
    "map": lambda: ([StandardScaler(), PCA(4, whiten=True), MinMaxScaler()], None),
    "maps": lambda: ([FunctionTransformer(np.log), some(TruncatedSVD(2), [0, 1, 2, 4])], None),
}
# Each gives the estimator, the scale, and the method of that scale.
LASTS = {
    "boosting": lambda: (ensemble.GradientBoostingRegressor(n_estimators=6), "raw", "predict"),
    "forest": lambda: (ensemble.RandomForestClassifier(4, max_depth=5), "raw", "predict_proba"),
    "svr": lambda: (svm.SVR(), "raw", "predict"),
    "svc": lambda: (svm.SVC(gamma=2.0), "raw", "decision_function"),
    "one class": lambda: (svm.OneClassSVM(), "raw", "decision_function"),
    "kernel ridge": lambda: (KernelRidge(kernel="rbf"), "raw", "predict"),
    "process": lambda: (
        GaussianProcessRegressor(
            2.0 * kernels.RBF(3.0) + kernels.WhiteKernel(), optimizer=None, normalize_y=True
        ),
        "raw",
        "predict",
    ),
}
LINEAR_LASTS = {
    "ridge": lambda: (linear_model.Ridge(), "raw", "predict"),
    "logistic": lambda: (linear_model.LogisticRegression(C=10), "probability", "predict_proba"),
    "poisson": lambda: (linear_model.PoissonRegressor(alpha=0.01), "response", "predict"),
    "gamma": lambda: (linear_model.GammaRegressor(alpha=0.01), "response", "predict"),
}
COMPOSITIONS = [
    *((front, last) for front in FRONTS for last in LASTS | LINEAR_LASTS),
    *((front, last) for front in LINEAR_FRONTS for last in LINEAR_LASTS),
]


def fitted(front, last, seed=0):
    """Return a pipeline, its rows, the options of `exact`, and the function that is explained."""
    (steps, sources), (estimator, scale, method) = (
        (FRONTS | LINEAR_FRONTS)[front](),
        (LASTS | LINEAR_LASTS)[last](),
    )
    X, y = table(7, 60, seed)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    model = make_pipeline(*steps, estimator)
    model.fit(X, y > np.median(y) if last in ("forest", "svc", "logistic") else y)
    outputs = (..., 1) if last == "logistic" else ...
    options = {"model_output": scale, "sources": sources}
    return model, X, options, lambda rows: getattr(model, method)(rows)[outputs]


def enumerated(function, X, background, index=None, weights=None, players=None):
    players = np.arange(X.shape[1]) if players is None else np.array(players)
    known = coalitions(players.max() + 1)[:, players]
    means = Interventional(background, weights=weights).mean_outputs(function, X, known)
    found = (index or index_of("shapley")).of_table(means.reshape(len(X), -1, len(known)))
    return found.indexed(..., 0) if means.ndim == 2 else found


def assert_same(found, wanted, share=1e-10):
    close = {"rtol": 0, "atol": share * max(np.abs(wanted.values).max(), np.abs(wanted.base).max())}
    np.testing.assert_allclose(found.values, wanted.values, **close)
    np.testing.assert_allclose(found.base, wanted.base, **close)
    if wanted.interactions is not None:
        np.testing.assert_allclose(found.interactions, wanted.interactions, **close)


def has_closed_form(model, X, background, **options):
    return problem_of(models.read(model, X, background, **options), X, background).has_closed_form


@pytest.mark.parametrize(("front", "last"), COMPOSITIONS)
def test_each_composition_has_a_closed_form_that_equals_enumeration(front, last):
    model, X, options, function = fitted(front, last)
    rows, background = X[:2], X[10:19]
    problem = problem_of(
        models.read(model, rows, background, **options), rows, background, interactions=True
    )
    truth = Truth.of(problem)
    assert truth.seen is None
    wanted = enumerated(function, rows, background, index_of("shapley", interactions=True))
    assert_same(truth, wanted)
    assert (truth.bound("float64") < 1e-6 * np.abs(wanted.values).max()).all()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(COMPOSITIONS),
    st.integers(1, 1000),
    st.lists(st.integers(0, 6), min_size=7, max_size=7),
    st.lists(st.sampled_from([0.0, 0.5, 3.0]), max_size=10),
    st.sampled_from(["shapley", "interactions", "banzhaf", "k-sii"]),
)
def test_drawn_compositions_equal_enumeration(parts, seed, labels, weights, name):
    model, X, options, function = fitted(*parts, seed)
    weights = np.array([1.0, *weights])
    rows, background = X[:3], X[2 : 2 + len(weights)]
    players = [list(dict.fromkeys(labels)).index(label) for label in labels]
    groups = {f"g{p}": [j for j in range(7) if players[j] == p] for p in set(players)}
    kind = {"index": name} if name != "interactions" else {"interactions": True}
    found = shapcheck.exact(
        model, rows, background, groups=groups, background_weights=weights, **options, **kind
    )
    index = index_of(kind.get("index", "shapley"), interactions="interactions" in kind)
    wanted = enumerated(function, rows, background, index, weights, players)
    assert_same(found, wanted)
    for term, values in (wanted.terms or {}).items():
        np.testing.assert_allclose(found.terms[term], values, atol=1e-9)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_boosters_on_named_ratios_with_missing_values_and_several_classes(library):
    X, y = table(6, 400)
    X[::7, 1] = np.nan
    frame = pd.DataFrame(X, columns=list("abcdef"))
    module = pytest.importorskip(library)
    booster = {
        "xgboost": lambda: module.XGBClassifier(n_estimators=3, n_jobs=1),
        "lightgbm": lambda: module.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
        "catboost": lambda: module.CatBoostClassifier(
            4, depth=4, verbose=0, thread_count=1, allow_writing_files=False
        ),
    }[library]()
    add = FunctionTransformer(lambda rows: rows.assign(ratio=rows.a / rows.b, gap=rows.d - rows.b))
    model = make_pipeline(add, booster).fit(frame, np.digitize(y, [4, 5]))
    # More rows than one batch holds, in another order of columns.
    rows, background = frame[list("fbadce")][:70], frame[100:111]
    sources = {"ratio": ["a", "b"], "gap": ["d", "b"]}
    assert has_closed_form(model, rows, background, sources=sources)
    found = shapcheck.exact(model, rows, background, sources=sources)
    assert_same(found, shapcheck.exact(model, rows, background), 1e-6)


@pytest.mark.parametrize("last", ["boosting", "ridge", "logistic", "poisson", "kernel ridge"])
def test_wide_models_equal_enumeration_on_rows_that_differ_in_few_columns(last):
    X, y = table(60, 300)
    estimator, scale, _ = (LASTS | LINEAR_LASTS)[last]()
    model = make_pipeline(FunctionTransformer(with_ratios), estimator)
    model.fit(X, y > 4.5 if last == "logistic" else y)
    options = {"model_output": scale, "sources": RATIOS}
    assert has_closed_form(model, X[:2], X[5:8], **options)
    near = np.where(np.isin(np.arange(60), [0, 1, 2, 3, 5, 30, 59]), X, X[0])
    found = shapcheck.exact(model, near[1:2], near[20:], **options)
    assert_same(found, shapcheck.exact(model, near[1:2], near[20:], model_output=scale))


def test_columns_far_from_zero_do_not_loosen_the_bound_of_a_kernel_machine():
    X, y = table(7, 60)
    model, rows, background = svm.SVR().fit(X + 1e5, y), X[:2] + 1e5, X[5:9] + 1e5
    truth = Truth.of(problem_of(models.read(model, rows, background), rows, background))
    assert truth.seen is None
    assert_same(truth, enumerated(model.predict, rows, background))
    assert (truth.bound("float64") < 1e-6 * truth.largest).all()


def logistic(weights, intercept):
    model = linear_model.LogisticRegression().fit(np.eye(2, len(weights)), [0, 1])
    model.coef_, model.intercept_ = np.array([weights]), np.array([intercept])
    return model


@pytest.mark.parametrize("intercept", [-120.0, -40.0, -12.0, -3.0, 0.0, 20.0])
@pytest.mark.parametrize("spread", [0.1, 1.0, 6.0])
def test_tiny_probabilities_are_within_their_own_bound(intercept, spread):
    random = np.random.default_rng(0)
    model, X = logistic(spread * random.normal(size=9), intercept), random.normal(size=(8, 9))
    read = models.read(model, X[:4], X[4:], model_output="probability")
    truth = Truth.of(problem_of(read, X[:4], X[4:]))
    wanted = enumerated(lambda rows: model.predict_proba(rows)[:, 1], X[:4], X[4:])
    assert truth.seen is None
    assert (np.abs(truth.values - wanted.values).max(axis=1) <= truth.bound("float64") / 30).all()
    if spread <= 1 and intercept <= 0:
        assert (truth.bound("float64") <= 1e-6 * truth.largest).all()


def test_a_wide_logistic_probability_equals_its_binomial_sum():
    from scipy.special import expit
    from scipy.stats import hypergeom

    # The score of a coalition depends only on how many it has of two kinds of players.
    model = logistic(np.repeat([0.4, -0.25], 100), -2.0)
    found = shapcheck.exact(
        model, np.ones((1, 200)), np.zeros((1, 200)), model_output="probability"
    )
    size, first = np.ogrid[:200, :100]
    score = -2 + 0.4 * first - 0.25 * (size - first)
    gains = hypergeom.pmf(first, 199, 99, size) * (expit(score + 0.4) - expit(score))
    assert found.values[0, 0] == pytest.approx(gains.sum() / 200, abs=1e-13)


@pytest.mark.parametrize("front", ["none", "ratios"])
@pytest.mark.parametrize("last", ["logistic", "poisson"])
def test_an_offset_enters_the_link(front, last):
    model, X, options, _ = fitted(front, last)
    offset = np.array([-2.0, 0.5])
    found = shapcheck.exact(model, X[:2], X[5:9], offset=offset, **options)
    for row in range(2):

        def shifted(rows, shift=offset[row]):
            if last == "poisson":
                return model.predict(rows) * np.exp(shift)
            return 1 / (1 + np.exp(-model.decision_function(rows) - shift))

        wanted = enumerated(shifted, X[[row]], X[5:9])
        assert_same(found.indexed([row]), wanted)


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.SGDClassifier(loss="modified_huber", random_state=0),
        svm.SVC(kernel="poly"),
        GaussianProcessRegressor(kernels.Matern(), optimizer=None),
        make_pipeline(PCA(3), MinMaxScaler(clip=True), linear_model.Ridge()),
        make_pipeline(PolynomialFeatures(2), PCA(3), linear_model.Ridge()),
        make_pipeline(PCA(3), PolynomialFeatures(2), linear_model.Ridge()),
    ],
)
def test_a_neighbour_of_a_known_structure_is_not_taken_for_it(estimator):
    X, y = table(12)
    estimator.fit(X, y > 4.5)
    scale = "probability" if hasattr(estimator, "loss") else "raw"
    assert not has_closed_form(estimator, X[:3], X[3:6], model_output=scale)


def test_hybrid_rows_refute_a_wrong_structure():
    model, X, _, _ = fitted("ratios", "boosting")
    with pytest.raises(UsageError, match="also depends on other"):
        shapcheck.exact(model, X[:3], X[3:9], sources=RATIOS | {2: [2, 4]})
    model, X, _, _ = fitted("products", "ridge")
    assert has_closed_form(model, X[:3], X[3:9])
    model[0]._transformer_to_input_indices["polynomialfeatures"] = [0, 1, 2]
    assert not has_closed_form(model, X[:3], X[3:9])


def test_a_slow_closed_form_keeps_to_the_time_limit(monkeypatch):
    model, X, options, _ = fitted("none", "poisson")
    monkeypatch.setattr(models.products, "perf_counter", iter(range(0, 10**6, 100)).__next__)
    with pytest.raises(TooCostly, match="240 rows would take about 400 seconds"):
        shapcheck.exact(model, np.tile(X, (4, 1)), X[:2], time_limit=300, **options)


@pytest.mark.parametrize("has_formula", [False, True])
@pytest.mark.parametrize("kind", ["ols", "logit", "poisson", "negativebinomial", "glm", "probit"])
def test_statsmodels(kind, has_formula):
    api = pytest.importorskip("statsmodels.api")
    X, y = table(5, 200)
    frame, random = pd.DataFrame(X, columns=list("abcde")), np.random.default_rng(0)
    is_binary = kind in ("logit", "probit")
    target = (y + random.normal(size=200) > 4.5) * 1 if is_binary else random.poisson(y**2 / 4) + 1
    options = {"family": api.families.Gamma(api.families.links.Log())} if kind == "glm" else {}
    if has_formula:
        frame["e"] = np.where(frame.e > 1.2, "high", "low")
        formula = "y ~ I(a / b) + np.log(c) * C(e) + d"
        model = getattr(api.formula, kind)(formula, frame.assign(y=target), **options)
    else:
        name = next(name for name in dir(api) if name.lower() == kind)
        model = getattr(api, name)(target, frame := api.add_constant(frame), **options)
    results, rows, background = model.fit(disp=0), frame[:2], frame[5:9]
    assert has_closed_form(results, rows, background) == (kind != "probit")
    scale = {"model_output": "probability"} if kind == "logit" else {}
    wanted = shapcheck.exact(lambda each: results.predict(each), rows, background)
    assert_same(shapcheck.exact(results, rows, background, **scale), wanted)
