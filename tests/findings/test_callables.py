"""Faults of shap's model-agnostic explainers."""

import io

import numpy as np
import pytest

from tests.findings.common import assert_close, shapley
from tests.findings.releases import fault

shap = pytest.importorskip("shap")
LINEAR = "linear_model", "LinearRegression"


def exact(model, X, background):
    return shap.ExactExplainer(model, background)(X).values


def kernel(model, X, background):
    return shap.KernelExplainer(model, background).shap_values(X, l1_reg=False, silent=True)


def permutation(model, X, background):
    return shap.PermutationExplainer(model, background, seed=0)(X).values


def sampling(model, X, background):
    return shap.SamplingExplainer(model, background).shap_values(X, silent=True)


def additive(model, X, background):
    return shap.AdditiveExplainer(model, shap.maskers.Independent(background))(X).values


def partition(model, X, background):
    masker = shap.maskers.Partition(background, clustering=np.array([[0.0, 1, 1, 2]]))
    return shap.PartitionExplainer(model, masker)(X).values


def coalition(model, X, background):
    masker = shap.maskers.Partition(background, clustering=np.array([[0.0, 1, 1, 2]]))
    masker.feature_names = ["a", "b"]
    return shap.CoalitionExplainer(model, masker, partition_tree={"all": ["a", "b"]})(X).values


def wrong_in(*explainers):
    cases = [pytest.param(each, marks=fault("shap")) for each in explainers]
    return pytest.mark.parametrize("explain", cases)


def total(X):
    """With one background row, even a sampler is exact on this model."""
    return X.sum(axis=1)


@pytest.mark.parametrize("explain", [exact, kernel, permutation, additive, partition])
def test_brute_force_agrees_on_plain_input(explain):
    X, background = np.array([[5.0, 1.0]]), np.zeros((1, 2))
    assert_close(explain(total, X, background), shapley(total, X, background))


@wrong_in(exact, kernel, permutation, sampling)
def test_close_values(explain):
    X, background = np.array([[1e6 + 5, 1.0]]), np.array([[1e6, 0.0]])
    assert_close(explain(total, X, background), shapley(total, X, background))


@wrong_in(additive)
def test_tiny_inputs(explain):
    def model(X):
        return 1e9 * total(X)

    X, background = np.array([[5e-9, 2e-9]]), np.array([[1e-9, 0.0]])
    assert_close(explain(model, X, background), shapley(model, X, background))


@wrong_in(exact, kernel, permutation, partition)
def test_integer_background(explain):
    X, background = np.array([[1.5, 2.0]]), np.array([[0, 0]])
    assert_close(explain(total, X, background), shapley(total, X, background))


@wrong_in(kernel)
def test_tiny_outputs(explain):
    X, background = np.array([[1.0, 2.0]]), np.zeros((1, 2))
    values = explain(lambda X: 1e-11 * total(X), X, background)
    assert_close(1e11 * values, shapley(total, X, background))


@wrong_in(partition, additive)
def test_nan_in_the_background(explain):
    def model(X):
        return total(np.nan_to_num(X, nan=5.0))

    X, background = np.array([[1.0, 2.0]]), np.array([[np.nan, 0.0]])
    assert_close(explain(model, X, background), shapley(model, X, background))


# In shap 0.51.0, CoalitionExplainer raises before it gives a value.
COALITION_FAILS_WITH = TypeError if shap.__version__ == "0.51.0" else AssertionError


@pytest.mark.parametrize(
    "explain",
    [
        exact,
        permutation,
        pytest.param(partition, marks=fault("shap")),
        pytest.param(coalition, marks=fault("shap", raises=COALITION_FAILS_WITH)),
    ],
)
def test_nan_in_the_row(explain):
    def model(X):
        return total(np.nan_to_num(X, nan=5.0))

    X, background = np.array([[np.nan, 2.0]]), np.array([[1.0, 0.0]])
    assert_close(explain(model, X, background), shapley(model, X, background))


def log_odds(p):
    return np.log(p / (1 - p))


@pytest.mark.parametrize(
    "name",
    [
        "Exact",
        *(pytest.param(name, marks=fault("shap")) for name in ("Additive", "Linear", "Tree")),
    ],
)
def test_link_is_applied(name):
    """With one background row, the game is that of the model's log-odds."""
    X, background, y = np.array([[1.0, 0.0]]), np.zeros((1, 2)), [0.8, 0.5]
    module, kind = ("tree", "DecisionTreeRegressor") if name == "Tree" else LINEAR
    model = getattr(pytest.importorskip(f"sklearn.{module}"), kind)().fit([*X, *background], y)
    given = model if name in ("Linear", "Tree") else model.predict
    masker = shap.maskers.Independent(background)
    explainer = getattr(shap, f"{name}Explainer")(
        given, masker, link=shap.links.logit, linearize_link=False
    )
    expected = shapley(lambda rows: log_odds(model.predict(rows)), X, background)
    assert_close(explainer(X).values, expected)


@pytest.mark.parametrize("explain", [kernel, pytest.param(sampling, marks=fault("shap"))])
def test_weights_of_a_summary(explain):
    """`shap.kmeans` keeps two rows of these, with weights of 9 to 1."""
    X, background = np.array([[5.0, 3.0]]), np.array([[0.0, 0.0]] * 9 + [[4.0, -4.0]])
    values = explain(total, X, shap.kmeans(background, 2))
    np.testing.assert_allclose(values, shapley(total, X, background), atol=0.5)


@fault("shap")
def test_probability_where_the_margins_are_equal():
    """The margin is 0.2 (x0 − x1). At (1, 1) and at (0, 0) it is zero."""
    ensemble = pytest.importorskip("sklearn.ensemble")
    rows = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], 2, axis=0)
    model = ensemble.GradientBoostingClassifier(n_estimators=1, learning_rate=0.1)
    model.fit(rows, [0, 1, 0, 0, 1, 1, 0, 1])
    X, background = rows[-1:], rows[:1]
    values = shap.TreeExplainer(model, background, model_output="probability").shap_values(X)
    expected = shapley(lambda rows: model.predict_proba(rows)[:, 1], X, background)
    # On so small a margin, the rescale rule is within 1% of the Shapley values.
    np.testing.assert_allclose(values, expected, rtol=0.01)


@fault("shap")
def test_interactions_beside_a_constant_column():
    explainer = shap.ExactExplainer(lambda X: X[:, 1] * X[:, 2], np.zeros((1, 3)))
    matrix = explainer(np.array([[0.0, 1.0, 1.0]]), interactions=2).values[0]
    assert_close(matrix, [[0, 0, 0], [0, 0, 0.5], [0, 0.5, 0]])


@fault("shap", raises=(AssertionError, IndexError))
def test_interactions_of_the_background_row():
    X = np.ones((1, 2))
    assert shap.ExactExplainer(total, X)(X, interactions=2).values.shape == (1, 2, 2)


@fault("shap")
def test_nan_in_sparse_rows():
    def model(X):
        return 1.0 * ((X.toarray() if hasattr(X, "toarray") else X)[:, 0] > 0)

    sparse = pytest.importorskip("scipy.sparse").csr_matrix
    X, background = np.array([[1.0, 1.0]]), np.array([[np.nan, 1.0]])
    assert_close(kernel(model, sparse(X), sparse(background)), shapley(model, X, background))


@pytest.mark.parametrize(
    "explain",
    [pytest.param(each, marks=fault("shap", raises=TypeError)) for each in (exact, permutation)],
)
def test_nullable_columns(explain):
    frame = pytest.importorskip("pandas").DataFrame
    X, background = np.array([[5.0, 1.0]]), np.zeros((1, 2))
    given = (frame(each).astype("Float64") for each in (X, background))
    values = explain(lambda rows: total(np.asarray(rows, dtype=float)), *given)
    assert_close(values, shapley(total, X, background))


@fault("shap")
def test_sparse_entries_stored_in_parts():
    """SciPy adds up the entries that are stored for one cell."""
    sparse = pytest.importorskip("scipy.sparse").csr_matrix
    X, background = np.array([[1.0, 2.0]]), sparse(([1.0, 1.0], [1, 1], [0, 0, 2]))
    expected = shapley(total, X, background.toarray())
    assert_close(kernel(lambda rows: total(rows.toarray()), sparse(X), background), expected)


@pytest.mark.parametrize(
    "name", ["csr_matrix", pytest.param("csr_array", marks=fault("shap", raises=TypeError))]
)
def test_linear_with_sparse_rows(name):
    sparse = getattr(pytest.importorskip("scipy.sparse"), name)
    X, background = np.array([[5.0, 1.0]]), np.array([[0.0, 2.0]])
    explainer = shap.LinearExplainer((np.ones(2), 0.0), sparse(background))
    assert_close(explainer.shap_values(sparse(X)), shapley(total, X, background))


@fault("shap", only_in=["0.54.1"])
def test_several_outputs_of_the_background_row():
    X = np.ones((1, 2))
    assert exact(lambda rows: 2 * rows, X, X).shape == (1, 2, 2)


@fault("shap")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_output_without_noise():
    def model(X):
        return np.column_stack([total(X), X.prod(axis=1)])

    X, background = np.ones((1, 2)), np.zeros((1, 2))
    assert_close(sampling(model, X, background)[..., 0], shapley(total, X, background))


@wrong_in(additive)
def test_inputs_far_from_zero(explain):
    def model(X):
        return total((X - 1e9) ** 2)

    X, background = np.array([[1e9 + 3, 1e9 + 1]]), np.array([[1e9 + 1, 1e9 + 2]])
    assert_close(explain(model, X, background), shapley(model, X, background))


@wrong_in(partition)
def test_float32_background(explain):
    def model(X):
        return 1.0 * (X[:, 0].astype(float) <= 0.1)

    X, background = np.array([[0.1, 1.0]]), np.ones((1, 2), dtype=np.float32)
    assert_close(explain(model, X, background), shapley(model, X, background))


def probability(X):
    return 1 / (1 + np.exp(-X[:, 0] * X[:, 1]))


LINKED = np.array([[1.0, 2.0]]), np.array([[0.0, 1.0], [-1.0, 1.0], [2.0, 1.0]])


@fault("shap")
def test_main_effects_are_returned():
    explainer = shap.ExactExplainer(total, np.zeros((1, 2)))
    assert explainer(np.ones((1, 2)), main_effects=True).main_effects is not None


@fault("shap")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_default_link_with_one_background_row():
    """With one background row, the linearised link is the link itself."""
    X, background = LINKED[0], LINKED[1][:1]
    values = shap.ExactExplainer(probability, background, link=shap.links.logit)(X).values
    assert_close(values, shapley(lambda rows: rows.prod(axis=1), X, background))


@fault("shap")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_default_link_near_certainty():
    X, background = LINKED[0], np.array([[10.0, 1.0], [11.0, 1.0]])
    found = shap.ExactExplainer(probability, background, link=shap.links.logit)(X)
    assert_close(found.values.sum(axis=1) + found.base_values, X.prod(axis=1))


@fault("shap", raises=TypeError)
def test_default_link_with_a_hierarchy():
    X, background = LINKED
    masker = shap.maskers.Partition(background, clustering=np.array([[0.0, 1, 1, 2]]))
    found = shap.PartitionExplainer(probability, masker, link=shap.links.logit)(X)
    assert_close(found.values.sum(axis=1) + found.base_values, X.prod(axis=1))


@fault("shap")
def test_saved_link():
    X, background = LINKED
    options = {"link": shap.links.logit, "linearize_link": False}
    explainer, file = shap.ExactExplainer(probability, background, **options), io.BytesIO()
    explainer.save(file)
    file.seek(0)
    assert_close(shap.ExactExplainer.load(file)(X).values, explainer(X).values)


@fault("shap")
def test_output_names_are_kept():
    explainer = shap.Explainer(lambda X: 2 * X, np.zeros((1, 2)), output_names=["a", "b"])
    assert list(explainer(np.ones((1, 2))).output_names) == ["a", "b"]


@fault("shap")
def test_base_of_one_row_of_several_outputs():
    def model(X):
        return np.column_stack([X.prod(axis=1), 5 + X.prod(axis=1)])

    explanation = shap.SamplingExplainer(model, np.zeros((1, 2)))(np.ones((3, 2)), nsamples=20)
    assert_close(explanation[0].base_values, [0, 5])


@fault("shap", only_in=["0.51.0", "0.54.1"])
def test_default_l1_reg_with_small_outputs():
    X, background = np.array([[1.0, 2.0, 3.0]]), np.zeros((1, 3))
    explainer = shap.KernelExplainer(lambda rows: 1e-7 * total(rows), background)
    assert_close(1e7 * explainer.shap_values(X, silent=True), shapley(total, X, background))


@fault("shap", raises=(AssertionError, IndexError))
def test_model_that_returns_a_series():
    """Two slices of the Series are subtracted, and pandas aligns them by label. 0.46 raises."""
    pandas = pytest.importorskip("pandas")
    X, background = np.array([[5.0, 1.0]]), np.zeros((1, 2))
    values = sampling(lambda rows: pandas.Series(total(rows)), X, background)
    assert_close(values, shapley(total, X, background))


@fault("shap")
def test_probability_of_the_exponential_loss():
    """The probability is the logistic function of twice the margin."""
    ensemble = pytest.importorskip("sklearn.ensemble")
    rows = np.repeat([[0.0], [1.0]], 2, axis=0)
    model = ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=3)
    model.fit(rows, [0, 0, 1, 1])
    X, background = rows[-1:], rows[:1]
    values = shap.TreeExplainer(model, background, model_output="probability").shap_values(X)
    assert_close(values, shapley(lambda rows: model.predict_proba(rows)[:, 1], X, background))


@pytest.mark.parametrize(
    "variances",
    [
        pytest.param([1.0, 1e-10], marks=fault("shap")),
        pytest.param([1e-10, 1e-10], marks=fault("shap", raises=IndexError)),
    ],
)
def test_tiny_variances(variances):
    """The features are independent, and each lies one deviation above its mean."""
    deviations = np.sqrt(variances)
    masker = shap.maskers.Impute({"mean": np.zeros(2), "cov": np.diag(variances)})
    explainer = shap.LinearExplainer((1 / deviations, 0.0), masker, nsamples=10)
    assert_close(explainer.shap_values(deviations[None]), [[1, 1]])
