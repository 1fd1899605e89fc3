"""An audit names the layer or operation that an explainer gets wrong, and only that one."""

import pytest

import shapcheck

torch = pytest.importorskip("torch")
attr = pytest.importorskip("captum.attr")
shap = pytest.importorskip("shap")
nn, F = torch.nn, torch.nn.functional

from tests.networks.test_torch_objects import BACKGROUND, X, scaled  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Setting forward", "ignore:unrecognized nn.Module")


class Block(nn.Module):
    """Runs `step(layer, x)` between two linear layers."""

    def __init__(self, step, layer=None):
        super().__init__()
        self.first, self.step, self.layer, self.last = nn.Linear(4, 6), step, layer, nn.Linear(6, 6)

    def forward(self, x):
        return self.last(self.step(self.layer, self.first(x)))


def network(step, layer=None):
    torch.manual_seed(0)
    return nn.Sequential(Block(step, layer), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 2)).eval()


def plain(layer, x):
    return layer(x)


def added_in_place(layer, x):
    out = layer(x)
    out += x
    return out


def last_state(layer, x):
    return layer(x[..., None])[0][:, -1]


def pooled(layer, x):
    return layer(x[:, None])[:, 0]


def deep(module):
    return shap.DeepExplainer(module, BACKGROUND)


FAULTS = {
    "function": (lambda _, x: F.relu(x), None, "functional", "`relu` in Block.forward at '0'"),
    "method": (lambda _, x: x.tanh(), None, "functional", "its own nn.Tanh"),
    "options": (lambda _, x: F.leaky_relu(x, 0.3), None, "functional", "nn.LeakyReLU"),
    "clamp": (lambda _, x: x.clamp(-1, 1), None, "clamp", "`clamp` in Block.forward at '0'"),
    "product": (lambda f, x: x * f(2 * x), nn.Sigmoid(), "product", "Use integrated gradients"),
    "twice": (lambda f, x: f(f(x) - 0.4), nn.ReLU(), "shared", "nn.ReLU at '0.layer'"),
    "unknown": (plain, nn.SiLU(), "nn.SiLU", "nn.SiLU at '0.layer'"),
    "norm": (plain, nn.LayerNorm(6), "nn.LayerNorm", "nn.LayerNorm at '0.layer'"),
    "lstm": (last_state, nn.LSTM(1, 6, batch_first=True), "nn.LSTM", "nn.LSTM at '0.layer'"),
    "pool": (pooled, nn.MaxPool1d(3, 1, 1), "nn.MaxPool1d", "nn.MaxPool1d at '0.layer'"),
    "two": (lambda f, x: f(2 * F.elu(x)), nn.Mish(), "functional + nn.Mish", "`elu`"),
}


def assert_named(report, key, words):
    assert report.failures
    assert set(report.own.cause_key.removeprefix("layer:").split(" + ")) == set(key.split(" + "))
    assert words in f"{report.own.cause} {report.own.remedy}"
    assert "'2'" not in report.own.cause


@pytest.mark.parametrize("make", [deep, attr.DeepLiftShap], ids=["shap", "captum"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_of_an_object_is_named(make, fault):
    step, layer, key, words = FAULTS[fault]
    module = network(step, layer)
    assert_named(shapcheck.audit(module, X, BACKGROUND, explainer=make(module)), key, words)


@pytest.mark.parametrize(
    ("make", "step", "layer", "key", "words"),
    [
        (deep, plain, nn.ReLU(inplace=True), "in place", "inplace=False"),
        (deep, added_in_place, nn.Linear(6, 6), "in place", "x = x + y"),
        (attr.DeepLiftShap, lambda f, x: x + f(x), nn.ReLU(), "shared input", "x.clone()"),
        (attr.DeepLiftShap, plain, nn.Softmax(1), "nn.Softmax", "logits"),
        (lambda _: "shap.deep", *FAULTS["function"]),
        (lambda _: "captum.deep_lift_shap", *FAULTS["twice"]),
        (lambda m: attr.LayerDeepLift(m, m[0].first), *FAULTS["unknown"]),
    ],
)
def test_other_faults_and_other_explainers(make, step, layer, key, words):
    module = network(step, layer)
    assert_named(shapcheck.audit(module, X, BACKGROUND, explainer=make(module)), key, words)


@pytest.mark.parametrize("index", [None, "deeplift"])
def test_stored_values_are_explained_only_if_an_explainer_gives_them(index):
    step, layer, key, words = FAULTS["function"]
    module = network(step, layer)
    of_shap = deep(module).shap_values(X, check_additivity=False)[..., 1]
    of_captum = attr.DeepLiftShap(module).attribute(X, BACKGROUND, target=1).detach().numpy()
    options = {"index": index, "output": 1}
    for values, name in ((of_shap, "shap.DeepExplainer"), (of_captum, "captum.DeepLiftShap")):
        report = shapcheck.audit(module, X, BACKGROUND, values=values, **options)
        assert_named(report, key, words)
        assert name in report.own.cause
    report = shapcheck.audit(module, X, BACKGROUND, values=of_shap + 0.01, **options)
    assert report.failures
    assert not (report.own.cause_key or "").startswith("layer")


@pytest.mark.parametrize("library", ["shap", "captum"])
def test_an_activation_whose_input_is_explained(library):
    def audit(module):
        layer = module[0].layer
        if library == "shap":
            explainer = shap.DeepExplainer((module, layer), BACKGROUND)
        else:
            explainer = attr.LayerDeepLift(module, layer)
        return shapcheck.audit(module, X, BACKGROUND, explainer=explainer, layer_input=True)

    assert_named(audit(network(plain, nn.ReLU())), "explained layer", "nn.Sequential")
    assert audit(network(plain, nn.Sequential(nn.ReLU())))


def test_of_very_many_places_only_the_kind_is_named():
    torch.manual_seed(0)
    steps = (nn.Sequential(nn.BatchNorm1d(4), nn.Hardtanh()) for _ in range(50))
    module = nn.Sequential(nn.Linear(4, 4), *steps).eval()
    report = shapcheck.audit(module, X, BACKGROUND, explainer=attr.DeepLift(module), output=0)
    assert_named(report, "nn.Hardtanh", "in some of its many places")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_fails_without_a_cause():
    module = torch.jit.script(nn.Sequential(nn.Linear(4, 1), nn.ReLU()))
    report = shapcheck.audit(module, X, BACKGROUND, explainer=attr.DeepLift(module))
    assert report.failures
    assert not report.own.cause


def test_a_general_fault_is_not_blamed_on_a_layer():
    module = network(plain, nn.SiLU())
    report = shapcheck.audit(module, X, BACKGROUND, explainer=scaled("DeepLift", 1.2)(module))
    assert report.failures
    assert not (report.own.cause_key or "").startswith("layer")


@pytest.mark.parametrize("make", [deep, attr.DeepLiftShap], ids=["shap", "captum"])
def test_the_advice_for_an_unknown_activation_works(make):
    layer = nn.ReLU()
    layer.forward = nn.SiLU().forward
    module = network(plain, layer)
    assert torch.equal(module(X), network(plain, nn.SiLU())(X))
    assert shapcheck.audit(module, X, BACKGROUND, explainer=make(module))
