"""Other scales, the causes that an audit names, and what a pass says."""

import numpy as np
import pytest

import shapcheck
from shapcheck import models
from shapcheck.audits.case import UserCase, UserModel
from shapcheck.audits.runners import work
from shapcheck.causes import CAUSES
from shapcheck.contract.errors import TooCostly

ensemble = pytest.importorskip("sklearn.ensemble")
RANDOM = np.random.default_rng(7)
X = RANDOM.normal(size=(500, 4)).astype(np.float32).astype(np.float64)
TARGET = X[:, 0] * X[:, 1] * (X[:, 2] > 0) + X[:, 3] + X[:, 0]
ROWS, FEW = X[:8], X[300:315]
BOOSTER = ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0).fit(X, TARGET > 1)
FOREST = ensemble.RandomForestRegressor(5, max_depth=6, random_state=0).fit(X, TARGET)


def text(report):
    return " ".join(str(report).split())


SCALES = [{}, {"model_output": "probability"}, {"model_output": "probability", "link": "logit"}]


@pytest.mark.parametrize("declared", SCALES)
@pytest.mark.parametrize("computed", SCALES)
def test_right_values_on_another_scale_name_the_option(declared, computed):
    true = shapcheck.exact(BOOSTER, ROWS, FEW, **computed)
    own = shapcheck.audit(BOOSTER, ROWS, FEW, values=true, **declared).own
    assert own.status == ("passed" if declared == computed else "unjudged")
    assert own.cause_key == (None if declared == computed else "other-model-output")
    for option, default in (("model_output", "raw"), ("link", "identity")):
        wanted = computed.get(option, default)
        assert (f'{option}="{wanted}"' in own.reason) == (wanted != declared.get(option, default))
    assert shapcheck.audit(BOOSTER, ROWS, FEW, values=true.values[:, ::-1], **declared).failures


def test_a_convention_that_the_clock_leaves_untested_is_no_failure(monkeypatch):
    def out_of_time(*arguments):
        raise TooCostly("The time ran out.")

    true = shapcheck.exact(BOOSTER, ROWS, FEW, model_output="probability")
    monkeypatch.setattr("shapcheck.audits.causes.screen.sample", out_of_time)
    own = shapcheck.audit(BOOSTER, ROWS, FEW, values=true).own
    assert (own.status, own.cause_key) == ("unjudged", "convention-not-ruled-out")
    # The sums rule out every convention here, so no test needs the time.
    assert shapcheck.audit(BOOSTER, ROWS, FEW, values=2 * true.values).failures


@pytest.mark.parametrize("order", [[1, 0, 2, 3], [2, 0, 3, 1]])
def test_columns_in_another_order_are_named(order):
    values = shapcheck.exact(FOREST, ROWS).values
    own = shapcheck.audit(FOREST, ROWS, values=values[:, order]).own
    assert own.cause_key == "features-permuted"
    shuffled = np.random.default_rng(0).permuted(values, axis=1)
    assert shapcheck.audit(FOREST, ROWS, values=shuffled).own.cause_key is None


@pytest.mark.parametrize(("columns", "words"), [("abcde", "'e'.*Drop"), ("abc", "lack.*'d'")])
def test_a_surplus_or_missing_column_is_named(columns, words):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    model = ensemble.RandomForestRegressor(1, max_depth=2).fit(frame, TARGET)
    rows = frame.assign(e=0.0)[list(columns)]
    for given in ({"values": np.zeros((500, 4))}, {"explainer": lambda rows: rows}):
        with pytest.raises(shapcheck.UsageError, match=words):
            shapcheck.audit(model, rows, **given)


def test_groups_in_any_column_order():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    model = ensemble.RandomForestRegressor(3, max_depth=4, random_state=0).fit(frame, TARGET)
    rows, groups = frame[list("dbca")][:8], {"pair": ["a", "b"]}
    true = shapcheck.exact(model, rows, frame[9:19], groups=groups).values
    assert shapcheck.audit(model, rows, frame[9:19], values=true, groups=groups)
    true[2, 1] += 1
    report = shapcheck.audit(model, rows, frame[9:19], values=true, groups=groups)
    excerpt = report.own.failure.excerpt
    assert [excerpt.numbers[at] for at in excerpt.wrong] == ["pair"]


def test_the_sums_of_lightgbms_forest_are_its_raw_score():
    lightgbm = pytest.importorskip("lightgbm")
    options = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5, "verbose": -1}
    model = lightgbm.train(options, lightgbm.Dataset(X, TARGET), 5)
    found = model.predict(ROWS, pred_contrib=True)[:, :-1]
    own = shapcheck.audit(model, ROWS, values=found).own
    assert (own.status, own.cause_key) == ("unjudged", "lightgbm-forest-summed")
    assert shapcheck.audit(model, ROWS, values=found / 5)
    assert shapcheck.audit(FOREST, ROWS, values=5 * shapcheck.exact(FOREST, ROWS).values).failures


@pytest.mark.parametrize("library", ["lightgbm", "sklearn"])
@pytest.mark.parametrize(("column", "codes"), [(0, range(6)), (3, range(45)), (2, range(3, 30, 3))])
def test_categories_that_shap_misroutes_are_named(library, column, codes):
    shap, rows = pytest.importorskip("shap"), X.copy()
    rows[:, column] = np.random.default_rng(0).choice(codes, len(X))
    target = TARGET + np.cos(rows[:, column] * 2) * (3 + X[:, 1])
    if library == "sklearn":
        model = ensemble.HistGradientBoostingRegressor(max_iter=6, categorical_features=[column])
        model.fit(rows, target)
    else:
        pytest.importorskip("shap", minversion="0.51")  # 0.46 raises on such splits
        lightgbm = pytest.importorskip("lightgbm")
        data = lightgbm.Dataset(rows, target, categorical_feature=[column])
        model = lightgbm.train({"verbose": -1, "min_data_per_group": 5, "cat_smooth": 1}, data, 6)
    values = shap.TreeExplainer(model, rows[50:70]).shap_values(rows[:30], check_additivity=False)
    own = shapcheck.audit(model, rows[:30], rows[50:70], values=values).own
    is_right = np.allclose(values, shapcheck.exact(model, rows[:30], rows[50:70]).values, atol=1e-4)
    # scikit-learn moves a categorical column to the front, unless it is there already.
    unmarked = "categories-unmarked" if column else "categories-as-numbers"
    key = unmarked if library == "sklearn" else "categories-packed"
    assert own.status == "passed" if is_right else own.cause_key == key


def test_sparse_zeros_are_named_both_ways():
    xgboost, sparse = pytest.importorskip("xgboost"), pytest.importorskip("scipy.sparse")
    dense = np.where(abs(X) < 0.7, 0, X)
    model = xgboost.XGBRegressor(n_estimators=5).fit(sparse.csr_matrix(dense), TARGET)
    forms = dense[:9], sparse.csr_matrix(dense[:9])
    for explained, audited, key in ((*forms, "absent-as-zero"), (*forms[::-1], "zeros-as-missing")):
        own = shapcheck.audit(model, audited, values=shapcheck.exact(model, explained).values).own
        assert own.cause_key == key
        assert CAUSES[key].workaround in own.remedy


def test_the_conditional_game_is_named():
    shap, linear = pytest.importorskip("shap"), pytest.importorskip("sklearn.linear_model")
    rows = X[:200] + X[:200, :1]
    model = linear.Ridge().fit(rows, TARGET[:200])
    explainer = shap.LinearExplainer(model, shap.maskers.Impute(rows), nsamples=300)
    values = explainer.shap_values(rows[:9])
    own = shapcheck.audit(model, rows[:9], rows, values=values).own
    assert own.cause_key == "conditional-game"
    assert not shapcheck.audit(model, rows[:9], rows, values=np.tanh(values)).own.cause_key


def test_noise_is_named_and_other_errors_are_not():
    def cause(errors):
        values = true + errors - errors.mean(axis=1, keepdims=True)
        return shapcheck.audit(FOREST, X[:60], FEW, values=values).own.cause_key

    true = shapcheck.exact(FOREST, X[:60], FEW).values
    noise = RANDOM.normal(scale=0.05, size=true.shape)
    assert cause(noise) == "sampling-noise"
    for errors in (noise + np.eye(4)[0] / 9, true / 9, np.sin(2 * X[:60]) / 9, 30 * noise):
        assert cause(errors) != "sampling-noise"


def test_a_fixed_order_is_no_noise_and_shaps_sampler_is():
    shap = pytest.importorskip("shap")

    def model(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + 3 * x[:, 3] + 2 * x[:, 0]

    def cause(values):
        return shapcheck.audit(model, X[:60], FEW, values=values).own.cause_key

    # These are Owen values: the first two features join a coalition together.
    pair = shapcheck.exact(model, X[:60], FEW, groups={"pair": [0, 1]}).values
    true = shapcheck.exact(model, X[:60], FEW).values
    shared = true[:, :2] + (pair[:, :1] - true[:, :2].sum(axis=1, keepdims=True)) / 2
    assert not cause(np.hstack([shared, pair[:, 1:]]))
    np.random.seed(0)
    sampled = shap.SamplingExplainer(model, FEW).shap_values(X[:60], nsamples=200, silent=True)
    assert cause(sampled) == "sampling-noise"


def test_a_pass_says_what_the_values_add_up_to_and_what_the_base_is():
    true = shapcheck.exact(BOOSTER, ROWS, FEW)
    said = text(shapcheck.audit(BOOSTER, ROWS, FEW, values=true))
    assert "log-odds" in said
    assert (
        f"base value, {BOOSTER.decision_function(FEW).mean():.4g}, is the mean over the b" in said
    )
    assert f"which is {BOOSTER.decision_function(ROWS).mean():.4g}" in said
    assert f"of your rows is {BOOSTER.predict_proba(ROWS)[:, 1].mean():.3g}" in said
    same = shapcheck.audit(BOOSTER, FEW, FEW, values=shapcheck.exact(BOOSTER, FEW, FEW))
    assert "also the mean over your rows" in text(same)


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson"])
def test_hessians_are_blamed_only_where_they_move_the_base(objective):
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBRegressor(n_estimators=9, objective=objective).fit(X, np.exp(TARGET / 2))
    report = shapcheck.audit(model, X, values=shapcheck.exact(model, X))
    gap = abs(report.exact.base[0] - model.predict(X, output_margin=True).mean())
    assert ("hessians" in text(report)) == (gap > 1e-4) == ("logarithm" in text(report))


def test_a_base_that_holds_an_offset_names_the_option():
    xgboost, offset = pytest.importorskip("xgboost"), X[:, 0] / 2
    rows = xgboost.DMatrix(X, TARGET, base_margin=offset)
    model = xgboost.train({}, rows, 3)
    found = model.predict(rows, pred_contribs=True)
    stored = {"values": found[:, :-1], "base": found[:, -1]}
    assert "pass it as offset" in shapcheck.audit(model, X, **stored).own.remedy
    assert shapcheck.audit(model, X, **stored, offset=offset)


@pytest.mark.parametrize("interactions", [False, True])
def test_the_search_for_a_cause_keeps_to_its_budget(interactions, monkeypatch):
    def calls_within(budget):
        @shapcheck.explainer(game="path_dependent", models="sklearn")
        def doubled(model, X, interactions):
            calls.append(interactions)
            true = shapcheck.exact(model, X, interactions=interactions)
            return 2 * true.values, true.base, true.interactions

        calls = []
        monkeypatch.setattr("shapcheck.audits.sources._WORK_CALLED", budget)
        report = shapcheck.audit(FOREST, ROWS[:3], explainer=doubled, interactions=interactions)
        assert report.own.cause_key == "multiple:2"
        assert any(calls) == interactions
        return len(calls)

    assert calls_within(0) < calls_within(1e7)


def test_a_deep_tree_counts_as_more_work_than_its_leaves():
    def work_per_leaf(depth):
        rows = np.eye(depth + 1)
        tree = ensemble.RandomForestRegressor(1, bootstrap=False, random_state=0)
        model = models.read(tree.fit(rows, np.arange(depth + 1) % 2), rows)
        case = UserCase(
            model=UserModel(model, 1),
            X=rows,
            background=None,
            model_class=model.schema.model_class,
            positions=np.arange(len(rows)),
        )
        return work(case) / model.trees.n_leaves

    assert work_per_leaf(16) == 1
    # The tree is a chain that splits off 60 rows, one at each level.
    assert work_per_leaf(120) == pytest.approx((sum(d * d for d in range(61)) + 60**2) / 61 / 16**2)


def test_values_of_another_background_ask_for_that_background():
    values = shapcheck.exact(FOREST, ROWS, X[100:120]).values
    assert "as with another background" in text(shapcheck.audit(FOREST, ROWS, FEW, values=values))
    # These are wrong too, but their sums are right.
    values = shapcheck.exact(FOREST, ROWS, FEW).values + np.array([0.3, -0.3, 0, 0])
    assert "another background" not in text(shapcheck.audit(FOREST, ROWS, FEW, values=values))


def test_rounding_that_hides_a_cause_is_named():
    values = -shapcheck.exact(FOREST, ROWS).values.round(3)
    assert "Pass decimals=3" in text(shapcheck.audit(FOREST, ROWS, values=values))
    assert shapcheck.audit(FOREST, ROWS, values=values, decimals=3).own.cause_key == "sign-flipped"
    unrounded = shapcheck.exact(FOREST, ROWS, FEW).values
    assert "look rounded" not in text(shapcheck.audit(FOREST, ROWS, values=unrounded))


def test_a_kmeans_background_is_refused_with_the_call_that_works():
    shap = pytest.importorskip("shap")
    summary = shap.kmeans(X[:40], 3)
    values = shap.KernelExplainer(FOREST.predict, summary).shap_values(ROWS[:3], silent=True)
    with pytest.raises(shapcheck.UsageError, match=r"background_weights=summary\.weights"):
        shapcheck.audit(FOREST, ROWS[:3], summary, values=values)
    weights = summary.weights
    assert shapcheck.audit(
        FOREST, ROWS[:3], summary.data, values=values, background_weights=weights
    )


def test_class_names_that_the_model_lacks_are_refused_with_its_own():
    pandas = pytest.importorskip("pandas")
    forest = ensemble.RandomForestClassifier(2, max_depth=2, random_state=0)
    forest.fit(X, np.digitize(TARGET, [-1, 1]))
    values = shapcheck.exact(forest, ROWS).values.reshape(len(ROWS), -1)

    def export(classes):
        return pandas.DataFrame(values, columns=[f"x{j}:{k}" for j in range(4) for k in classes])

    with pytest.raises(shapcheck.UsageError, match="calls its outputs 0, 1"):
        shapcheck.audit(forest, ROWS, values=export(["low", "mid", "high"]))
    assert shapcheck.audit(forest, ROWS, values=export("012"))
