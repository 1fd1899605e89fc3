"""Linear models, other estimators, output scales and offsets."""

import numpy as np
import pytest

import shapcheck
from fixtures.tables import assert_equals_definition
from shapcheck import models
from shapcheck.contract.errors import UsageError
from shapcheck.truth import Truth, cost_of, problem_of

pytest.importorskip("sklearn")
from scipy import sparse, special
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = np.random.default_rng(0).normal(size=(150, 4))
X, BACKGROUND = ROWS[:4], ROWS[20:27]
SCORE = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2]
COUNT, TWO, THREE = np.exp(SCORE / 2).round(), (SCORE > 0) * 1, np.digitize(SCORE, [-0.5, 0.5])
OFFSET = np.array([0.0, 1.5, -2, 0.25])
LOGISTIC = linear_model.LogisticRegression
MEMBERS = [("tree", DecisionTreeClassifier(max_depth=3)), ("bayes", GaussianNB())]


def problem(model, background=BACKGROUND, model_output="raw", output=None, **options):
    read = models.read(model, X, background, model_output=model_output, output=output)
    return problem_of(read, X, background, **options)


@pytest.mark.parametrize(
    ("model", "target", "method", "is_closed"),
    [
        (linear_model.LinearRegression(), np.c_[SCORE, COUNT], "predict", True),
        (linear_model.Lasso(0.2, fit_intercept=False), SCORE, "predict", True),
        (linear_model.SGDRegressor(), SCORE, "predict", True),
        (linear_model.BayesianRidge(), SCORE, "predict", True),
        (linear_model.RANSACRegressor(random_state=0), SCORE, "predict", True),
        (linear_model.PoissonRegressor(), COUNT, "_linear_predictor", True),
        (LOGISTIC(), TWO, "decision_function", True),
        (LOGISTIC(), THREE, "decision_function", True),
        (linear_model.RidgeClassifier(), TWO, "decision_function", True),
        (LinearDiscriminantAnalysis(), THREE, "decision_function", True),
        (svm.SVC(kernel="linear"), TWO, "decision_function", True),
        (svm.SVC(kernel="linear"), THREE, "decision_function", False),
        (linear_model.SGDOneClassSVM(), SCORE, "decision_function", False),
        (svm.SVR(), SCORE, "predict", True),
        (svm.SVR(kernel="poly"), SCORE, "predict", False),
        (CalibratedClassifierCV(LOGISTIC(), cv=2), TWO, "predict_proba", False),
        (ensemble.VotingClassifier(MEMBERS, voting="soft"), THREE, "predict_proba", False),
        (ensemble.StackingClassifier(MEMBERS, cv=2), TWO, "decision_function", False),
        (ensemble.BaggingRegressor(n_estimators=3), SCORE, "predict", True),
        (ensemble.AdaBoostClassifier(n_estimators=3), TWO, "decision_function", False),
        (MLPRegressor(hidden_layer_sizes=8, max_iter=5), SCORE, "predict", False),
        (MLPClassifier(hidden_layer_sizes=8, max_iter=5), TWO, "predict_proba", False),
        (TransformedTargetRegressor(func=np.log1p, inverse_func=np.expm1), COUNT, "predict", False),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_the_raw_output(model, target, method, is_closed):
    posed = problem(model.fit(ROWS, target), interactions=True)
    found = Truth.of(posed)
    assert_equals_definition(found, getattr(model, method), X, BACKGROUND)
    np.testing.assert_allclose(found.interactions.sum(axis=2), found.values, atol=1e-12)
    assert cost_of(posed).predictions.any() != is_closed


def test_a_wide_sparse_linear_model_with_groups_and_weights():
    rows, weights = sparse.random(150, 3000, 0.01, "csr", random_state=0), np.arange(150)
    model = LOGISTIC().fit(rows, TWO)
    found = shapcheck.exact(
        model, rows[:5], rows, groups={"all": range(1, 3000)}, background_weights=weights
    )
    effects = (rows[:5].toarray() - weights @ rows / weights.sum()) * model.coef_
    np.testing.assert_allclose(
        found.values, np.c_[effects[:, 0], effects[:, 1:].sum(axis=1)], atol=1e-12
    )


@pytest.mark.parametrize(
    "model", [linear_model.Ridge(), MLPRegressor(hidden_layer_sizes=64, max_iter=3)]
)
def test_a_model_fitted_in_float32(model):
    rows = (ROWS + 50).astype(np.float32)
    found = shapcheck.exact(model.fit(rows, SCORE), rows[:60], rows[20:27])
    assert_equals_definition(found, model.predict, rows[:60], rows[20:27], share=1e-4)


def booster(library, target, **options):
    module = pytest.importorskip(library)
    kind = "Regressor" if target is COUNT or target is SCORE else "Classifier"
    prefix, quiet = {
        "xgboost": ("XGB", {}),
        "lightgbm": ("LGBM", {"verbose": -1}),
        "catboost": ("CatBoost", {"verbose": 0, "allow_writing_files": False}),
    }[library]
    if target is COUNT:
        names = {"xgboost": "count:poisson", "lightgbm": "poisson", "catboost": "Poisson"}
        options["objective"] = names[library]
    return getattr(module, prefix + kind)(n_estimators=4, **quiet, **options).fit(ROWS, target)


LIBRARIES = ["xgboost", "lightgbm", "catboost"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("target", "scale", "link", "meaning"),
    [
        (SCORE, "response", "identity", "`predict`"),
        (COUNT, "response", "log", "the logarithm of `predict`"),
        (TWO, "probability", "logit", "the log-odds of the class 1"),
        (THREE, "probability", "softmax", "the margin of each class"),
    ],
    ids=["squares", "counts", "two classes", "three classes"],
)
def test_the_scales_of_a_booster_with_and_without_an_offset(library, target, scale, link, meaning):
    model = booster(library, target)
    raw = problem(model)
    assert raw.model.origin.link == link
    assert raw.meaning.startswith(meaning)
    method = model.predict if scale == "response" else model.predict_proba
    chosen = (..., 1) if target is TWO else ...
    found = Truth.of(problem(model, model_output=scale))
    assert_equals_definition(found, lambda Z: method(Z)[chosen], X, BACKGROUND, share=1e-6)

    def with_offset(Z, shift):
        shifts = np.tile(shift, (len(Z), 1)).squeeze()
        if library == "xgboost":
            return method(Z, base_margin=shifts)[chosen]
        if library == "catboost":
            return method(pytest.importorskip("catboost").Pool(Z, baseline=shifts))[chosen]
        inverse = {"log": np.exp, "logit": special.expit, "identity": np.positive}
        margin = model.predict(Z, raw_score=True) + shifts
        return inverse[link](margin) if link in inverse else special.softmax(margin, axis=1)

    offset = np.outer(OFFSET, [1, 0, -1]) if target is THREE else OFFSET
    found = Truth.of(problem(model, model_output=scale, offset=offset))
    for row, shift in enumerate(offset):
        part = found[row : row + 1]
        assert_equals_definition(
            part, lambda Z, s=shift: with_offset(Z, s), X[[row]], BACKGROUND, 1e-6
        )
    if target is THREE:
        for each in ("raw", scale):
            one, whole = (problem(model, BACKGROUND, each, k, offset=offset) for k in (2, None))
            np.testing.assert_allclose(Truth.of(one).base, Truth.of(whole).base[:, 2])


def test_an_exposure_is_part_of_the_path_dependent_base():
    xgboost = pytest.importorskip("xgboost")
    rows = xgboost.DMatrix(ROWS, COUNT, base_margin=ROWS[:, 3])
    model = xgboost.train({"objective": "count:poisson"}, rows, 4)
    theirs = model.predict(rows, pred_contribs=True)
    found = shapcheck.exact(model, ROWS, offset=ROWS[:, 3])
    np.testing.assert_allclose(np.c_[found.values, found.base], theirs, atol=1e-5)


@pytest.mark.parametrize("steps", [[], [StandardScaler()], [Normalizer()]])
def test_the_mean_of_a_glm_with_an_exposure(steps):
    model = make_pipeline(*steps, linear_model.PoissonRegressor()).fit(ROWS, COUNT)
    plain, shifted = (
        Truth.of(problem(model, model_output="response", offset=o)) for o in (None, OFFSET)
    )
    assert_equals_definition(plain, model.predict, X, BACKGROUND)
    np.testing.assert_allclose(shifted.values, plain.values * np.exp(OFFSET)[:, None])


def test_the_logit_link_on_a_logistic_model():
    model = LOGISTIC().fit(ROWS, TWO)
    posed = problem(model, model_output="probability", link="logit")
    assert posed.meaning == "the log-odds of the probability of the class 1"
    chance = lambda Z: model.predict_proba(Z)[:, 1]  # noqa: E731
    assert_equals_definition(Truth.of(posed), chance, X, BACKGROUND, link=special.logit)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_the_probability_of_a_bare_booster(library):
    wrapper = booster(library, TWO)
    model = wrapper.get_booster() if library == "xgboost" else wrapper.booster_
    found = shapcheck.exact(model, X, BACKGROUND, model_output="probability")
    assert_equals_definition(found, lambda Z: wrapper.predict_proba(Z)[:, 1], X, BACKGROUND, 1e-6)


@pytest.mark.parametrize(
    ("library", "options", "margin"),
    [
        ("lightgbm", {"linear_tree": True}, {"raw_score": True}),
        ("xgboost", {"booster": "gblinear"}, {"output_margin": True}),
    ],
)
def test_a_booster_without_constant_leaves(library, options, margin):
    model = booster(library, TWO, **options)
    found = shapcheck.exact(model, X, BACKGROUND)
    assert_equals_definition(found, lambda Z: model.predict(Z, **margin), X, BACKGROUND, 1e-6)
    with pytest.raises(UsageError, match="With a background"):
        shapcheck.exact(model, X)


def test_a_threshold_only_changes_the_response():
    model = FixedThresholdClassifier(LOGISTIC(), threshold=0.8).fit(ROWS, TWO)
    found = shapcheck.exact(model, X, BACKGROUND, model_output="response")
    assert_equals_definition(found, model.predict, X, BACKGROUND)
    assert not cost_of(problem(model)).predictions.any()


@pytest.mark.parametrize(
    ("model", "target", "options", "message"),
    [
        (
            linear_model.Ridge(),
            SCORE / 100 + 0.5,
            {"model_output": "probability"},
            "no probabilities",
        ),
        (svm.LinearSVC(), TWO, {"model_output": "probability"}, "no probabilities"),
        (LOGISTIC(), THREE, {"model_output": "response"}, "gives labels"),
        (LOGISTIC(), TWO, {"background": None}, "Pass a background"),
        (LOGISTIC(), TWO, {"link": "logit"}, 'add model_output="probability"'),
        (DecisionTreeClassifier(), TWO, {"link": "logit"}, "exactly 0 or 1"),
        (DecisionTreeClassifier(), TWO, {"offset": OFFSET}, "added to a model's raw"),
    ],
)
def test_a_scale_that_the_model_lacks_is_refused(model, target, options, message):
    with pytest.raises(UsageError, match=message):
        Truth.of(problem(model.fit(ROWS, target), **options))


def test_the_generic_class_of_catboost_has_probabilities():
    catboost = pytest.importorskip("catboost")
    options = {"iterations": 3, "loss_function": "Logloss", "allow_writing_files": False}
    model = catboost.CatBoost(options).fit(ROWS, TWO, verbose=0)
    found = shapcheck.exact(model, X, BACKGROUND, model_output="probability")
    assert_equals_definition(found, lambda Z: special.expit(model.predict(Z)), X, BACKGROUND)
