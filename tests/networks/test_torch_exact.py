"""`exact` on a user's torch module."""

import copy

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.errors import UsageError
from tests.findings.common import shapley

torch = pytest.importorskip("torch")
nn = torch.nn
X, BACKGROUND = np.split(np.random.default_rng(0).normal(size=(7, 3)), [3])


def network(*last):
    torch.manual_seed(0)
    hidden = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout()
    return nn.Sequential(*hidden, nn.Linear(8, 2), *last)


def brute_force(module, output):
    module = copy.deepcopy(module).double().eval()
    return shapley(lambda r: module(torch.tensor(r)).detach().numpy()[:, output], X, BACKGROUND)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-6), (torch.float64, 1e-14)])
def test_a_module_in_training_is_explained_in_evaluation_mode_and_left_alone(dtype, error):
    module = network().to(dtype)
    before, random = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    found = shapcheck.exact(module, X, BACKGROUND)
    for output in (0, 1):
        np.testing.assert_allclose(found.values[..., output], brute_force(module, output), 0, error)
    assert all(each.training for each in module.modules())
    assert all(torch.equal(before[name], now) for name, now in module.state_dict().items())
    assert torch.equal(random, torch.get_rng_state())


def test_rows_may_be_tensors_or_a_frame():
    module = network()
    expected = shapcheck.exact(module, X, BACKGROUND).values
    tensors = torch.tensor(X, requires_grad=True), torch.tensor(BACKGROUND)
    np.testing.assert_array_equal(shapcheck.exact(module, *tensors).values, expected)
    frame = pytest.importorskip("pandas").DataFrame
    frames = frame(X, columns=[*"abc"]), frame(BACKGROUND[:, ::-1], columns=[*"cba"])
    found = shapcheck.exact(module, *frames)
    np.testing.assert_allclose(found.values, expected, atol=1e-6)
    assert found.feature_names == ("a", "b", "c")


def test_a_module_that_changes_its_input_changes_no_rows():
    rows = X.copy()
    found = shapcheck.exact(nn.ReLU(inplace=True), rows, np.zeros((1, 3)))
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_allclose(found.values.sum(axis=2), np.maximum(X, 0), atol=1e-6)


def test_an_embedding_gets_integers():
    table = nn.Embedding.from_pretrained(torch.tensor([[1.0], [10.0], [100.0]]))
    module = nn.Sequential(table, nn.Flatten(), nn.AdaptiveAvgPool1d(1))
    found = shapcheck.exact(module, np.array([[1, 2]]), np.array([[0, 0]]))
    np.testing.assert_allclose(found.values, [[4.5, 49.5]])


def test_probabilities_must_be_the_output():
    module = network(nn.Softmax(1))
    found = shapcheck.exact(module, X, BACKGROUND, model_output="probability")
    np.testing.assert_allclose(found.values[..., 1], brute_force(module, 1), atol=1e-6)
    with pytest.raises(UsageError, match="gives no probabilities"):
        shapcheck.exact(network(), X, BACKGROUND, model_output="probability")


class AlwaysRandom(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x, training=True)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (network().to(torch.bfloat16), r"bfloat16.*float\(\)"),
        (nn.LSTM(3, 2), "returns a tuple"),
        (nn.Linear(5, 1), "cannot take these rows"),
        (AlwaysRandom(), "from call to call"),
    ],
    ids=["half precision", "tuple", "width", "random"],
)
def test_a_module_without_shapley_values_is_refused(module, message):
    with pytest.raises(UsageError, match=message):
        shapcheck.exact(module, X, BACKGROUND)
