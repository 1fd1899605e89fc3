"""Faults and limits of shap's DeepExplainer and of captum."""

import warnings

import numpy as np
import pytest

from tests.findings.common import assert_close, shapley
from tests.findings.releases import fault, wrong_on

torch = pytest.importorskip("torch")
nn = torch.nn
X = torch.tensor([[1.5, -1.0, 0.5], [0.25, 2.0, -1.5]])
BACKGROUND = torch.tensor([[-1.0, 0.5, -0.25], [-2.0, -1.5, 1.0]])


def shap(model, X, background, check_additivity=False):
    deep = pytest.importorskip("shap").DeepExplainer(model, background)
    return deep.shap_values(X, check_additivity=check_additivity)[..., 0]


def captum(model, X, background):
    with warnings.catch_warnings():
        # It says this of every model.
        warnings.filterwarnings("ignore", "Setting forward, backward hooks")
        explainer = pytest.importorskip("captum.attr").DeepLiftShap(model)
        return (
            explainer.attribute(X.clone().requires_grad_(), background, target=0).detach().numpy()
        )


def linear(weight, bias=0.0):
    layer = nn.Linear(*np.shape(weight)[::-1])
    layer.weight.data = torch.tensor(weight, dtype=torch.float32)
    layer.bias.data.fill_(bias)
    return layer


def additive(*layers, weight=1.0):
    """The sum of one function of each feature."""
    return nn.Sequential(linear(np.eye(3)), *layers, linear([[weight] * 3]))


class Forward(nn.Module):
    """Calls `function(layer, x)`."""

    def __init__(self, layer, function):
        super().__init__()
        self.layer, self.function = layer, function

    def forward(self, x):
        return self.function(self.layer, x)


def functional_relu():
    return Forward(linear(np.eye(3)), lambda layer, x: torch.relu(layer(x)))


def predict(model, rows):
    return model(torch.as_tensor(rows).float()).detach().numpy()[:, 0]


def assert_exact(explain, model):
    expected = shapley(lambda rows: predict(model, rows), X.numpy(), BACKGROUND.numpy())
    assert_close(explain(model, X, BACKGROUND), expected)


def assert_adds_up(explain, model):
    change = predict(model, X) - predict(model, BACKGROUND).mean()
    assert_close(explain(model, X, BACKGROUND).sum(axis=1), change)


@pytest.mark.parametrize("explain", [shap, captum])
@pytest.mark.parametrize("name", ["ReLU", "Tanh", "Sigmoid", "Softplus", "ELU", "LeakyReLU"])
def test_known_activations(explain, name):
    assert_exact(explain, additive(getattr(nn, name)()))


def test_in_place_activation_in_captum():
    assert_exact(captum, additive(nn.ReLU(inplace=True)))


@pytest.mark.parametrize("layer", [nn.SiLU(), nn.LayerNorm(3), nn.GRU(3, 3)], ids=repr)
def test_shap_warns_of_unknown_layers(layer):
    first = Forward(layer, lambda layer, x: layer(x)[0] if isinstance(layer, nn.GRU) else layer(x))
    with pytest.warns(UserWarning, match="unrecognized nn.Module"):
        shap(additive(first), X, BACKGROUND)


@wrong_on("torch", shap, captum)
@pytest.mark.filterwarnings("ignore:unrecognized")
@pytest.mark.parametrize("name", ["SiLU", "Mish", "Hardtanh", "PReLU"])
def test_unknown_activations(explain, name):
    assert_exact(explain, additive(getattr(nn, name)()))


@fault("captum", "torch")
@pytest.mark.parametrize("name", ["SELU", "GELU"])
def test_more_unknown_activations(name):
    assert_exact(captum, additive(getattr(nn, name)()))


def skipped_relu():
    return additive(Forward(nn.ReLU(), lambda layer, x: x + layer(x)))


def test_skip_around_an_activation_in_shap():
    assert_exact(shap, skipped_relu())


@fault("captum", "torch")
def test_skip_around_an_activation():
    assert_exact(captum, skipped_relu())


@wrong_on("torch", shap, captum)
@pytest.mark.filterwarnings("ignore:unrecognized")
def test_layer_norm(explain):
    assert_adds_up(explain, nn.Sequential(nn.LayerNorm(3), linear([[1.0, 2.0, -1.0]])))


@wrong_on("torch", shap, captum)
@pytest.mark.filterwarnings("ignore:unrecognized")
@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers(explain, name):
    torch.manual_seed(0)
    cell = getattr(nn, name)(1, 3, batch_first=True)
    last = Forward(cell, lambda layer, x: layer(x[..., None])[0][:, -1])
    assert_adds_up(explain, additive(last, weight=4.0))


@wrong_on("torch", shap, captum)
def test_functional_activation(explain):
    assert_exact(explain, additive(functional_relu()))


@wrong_on("torch", shap, captum)
def test_product(explain):
    assert_adds_up(
        explain, additive(Forward(linear(np.eye(3)[::-1].copy()), lambda f, x: x * f(x)))
    )


def twice():
    tanh = nn.Tanh()
    return additive(tanh, linear(2 * np.eye(3), 0.5), tanh)


@fault("shap", "torch")
def test_module_used_twice():
    assert_exact(shap, twice())


@fault("captum", "torch", raises=RuntimeError)
def test_module_used_twice_in_captum():
    assert_exact(captum, twice())


@fault("shap", "torch", raises=RuntimeError)
def test_in_place_activation():
    assert_exact(shap, additive(nn.ReLU(inplace=True)))


def overlapping():
    pool = Forward(nn.MaxPool1d(2, stride=1), lambda layer, x: layer(x[:, None]).flatten(1))
    return nn.Sequential(linear(np.eye(3)), pool, linear([[1.0, 1.0]]))


@wrong_on("torch", shap, captum)
def test_overlapping_max_pool(explain):
    assert_adds_up(explain, overlapping())


@pytest.mark.parametrize(
    "make", [twice, overlapping, lambda: additive(functional_relu())], ids=["twice", "pool", "relu"]
)
def test_the_sum_check_of_shap_is_absolute(make):
    with pytest.raises(AssertionError, match="do not sum up"):
        shap(make(), X, BACKGROUND, check_additivity=True)
    small = nn.Sequential(make(), linear([[0.001]]))
    with warnings.catch_warnings(action="error", category=UserWarning):
        shap(small, X, BACKGROUND, check_additivity=True)


@fault("captum", "torch")
def test_softmax():
    assert_adds_up(captum, nn.Sequential(linear(np.eye(3)), nn.Softmax(1)))


def stacked():
    return additive(nn.Tanh(), nn.Sigmoid())


def pooled_relu():
    pool = nn.Unflatten(1, (1, 3)), nn.ReLU(), nn.MaxPool1d(3), nn.Flatten()
    return nn.Sequential(linear(np.eye(3)), *pool, linear([[1.0]]))


@pytest.mark.parametrize("make", [stacked, pooled_relu])
def test_stacked_activations_in_shap(make):
    assert_adds_up(shap, make())


@fault("captum", "torch")
@pytest.mark.parametrize("make", [stacked, pooled_relu])
def test_stacked_activations(make):
    assert_adds_up(captum, make())


def test_stacked_activations_with_a_copy_between():
    assert_exact(captum, additive(nn.Tanh(), Forward(nn.Sigmoid(), lambda f, x: f(x.clone()))))


def of_layer(name, model, layer, baselines=BACKGROUND, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting forward, backward hooks")
        explainer = getattr(pytest.importorskip("captum.attr"), name)(model, layer)
        return explainer.attribute(X, baselines, target=0, **options).detach().numpy()


# The first layer of `additive` changes nothing, so the next one's input has the values of X.


@fault("shap", "torch")
def test_gradient_explainer_with_a_layer():
    model = additive(weight=2.0)
    explainer = pytest.importorskip("shap").GradientExplainer((model, model[1]), BACKGROUND[:1])
    values = explainer.shap_values(X, rseed=0)[..., 0]
    np.testing.assert_allclose(values, 2 * (X - BACKGROUND[0]), atol=0.5)


def test_integrated_gradients_with_a_layer():
    model, options = additive(weight=2.0), {"attribute_to_layer_input": True}
    values = of_layer("LayerIntegratedGradients", model, model[1], BACKGROUND[:1], **options)
    assert_close(values, 2 * (X - BACKGROUND[0]).numpy())


def second_layer_in_shap(model, X, background):
    return shap((model, model[1]), X, background)


def second_layer_in_captum(model, X, background):
    return of_layer("LayerDeepLiftShap", model, model[1], attribute_to_layer_input=True)


@pytest.mark.parametrize(
    "explain",
    [
        pytest.param(second_layer_in_shap, marks=fault("shap", "torch")),
        pytest.param(second_layer_in_captum, marks=fault("captum", "torch")),
    ],
)
def test_input_of_an_activation(explain):
    assert_exact(explain, additive(nn.ReLU()))


@pytest.mark.parametrize("explain", [second_layer_in_shap, second_layer_in_captum])
def test_input_of_a_wrapped_activation(explain):
    assert_exact(explain, additive(nn.Sequential(nn.ReLU())))


@fault("captum", "torch", raises=RuntimeError)
def test_layer_before_an_in_place_activation():
    model = additive(nn.ReLU(inplace=True))
    of_layer("LayerIntegratedGradients", model, model[0])


@fault("captum", "torch", raises=ValueError)
def test_kernel_shap_with_one_feature():
    explainer = pytest.importorskip("captum.attr").KernelShap(lambda rows: 2 * rows[:, 0])
    assert_close(explainer.attribute(torch.ones(1, 1)), [[2.0]])
