"""`audit` on the explainer objects of captum."""

import copy

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.errors import UsageError

torch = pytest.importorskip("torch")
attr = pytest.importorskip("captum.attr")
nn = torch.nn

_RANDOM = torch.Generator().manual_seed(0)
X, BACKGROUND = (2 * torch.randn(rows, 4, generator=_RANDOM) for rows in (3, 2))
CLASSES = ["DeepLift", "DeepLiftShap", "IntegratedGradients", "GradientShap"]


def network(outputs=1, seed=0):
    torch.manual_seed(seed)
    layers = nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, outputs)
    for layer in layers[::2]:
        layer.weight.data *= 2
    return nn.Sequential(*layers).eval()


def scaled(name, factor):
    """A subclass of one of captum's classes whose values are wrong by a factor."""

    class Scaled(getattr(attr, name)):
        def attribute(self, *args, **options):
            found = super().attribute(*args, **options)
            return (
                tuple(factor * each for each in found) if type(found) is tuple else factor * found
            )

    return Scaled


@pytest.mark.parametrize("name", [*CLASSES, "ShapleyValues", "ShapleyValueSampling", "KernelShap"])
def test_each_class_is_held_to_its_own_rule(name):
    module = network()
    report = shapcheck.audit(module, X, BACKGROUND, explainer=getattr(attr, name)(module))
    assert report, report
    assert not any(each._forward_hooks or each._backward_hooks for each in module.modules())
    if name not in ("ShapleyValueSampling", "KernelShap"):  # Proving their bias takes long.
        assert shapcheck.audit(module, X, BACKGROUND, explainer=scaled(name, 1.5)(module)).failures


@pytest.mark.parametrize("name", ["DeepLiftShap", "ShapleyValues"])
@pytest.mark.parametrize("output", [None, 2])
def test_targets_groups_and_one_baseline(name, output):
    module, groups = network(3), {"ends": [0, 3]}
    explainer = getattr(attr, name)(module)
    report = shapcheck.audit(
        module, X, BACKGROUND[:1], explainer=explainer, output=output, groups=groups
    )
    assert report, report
    assert report.exact.values.shape == ((3, 3, 3) if output is None else (3, 3))


def test_an_object_of_a_function():
    module = network(3)
    for function in (module.forward, lambda rows: module(rows), lambda rows: module(rows)[:, 1]):
        explainer = attr.IntegratedGradients(function)
        report = shapcheck.audit(module, X, BACKGROUND, explainer=explainer)
        assert report, report
    assert report.exact.values.shape == X.shape


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (attr.Saliency, "does not compute SHAP values"),
        (lambda m: attr.DeepLift, "not its class"),
        (attr.Occlusion, "does not compute SHAP values"),
        (attr.Lime, "does not compute SHAP values"),
        (lambda m: attr.NoiseTunnel(attr.DeepLift(m)), "does not compute SHAP values"),
        (lambda m: attr.NeuronDeepLift(m, m[0]), "does not compute SHAP values"),
        (lambda m: attr.DeepLift(m, multiply_by_inputs=False), "multiply_by_inputs"),
        (lambda m: attr.LayerIntegratedGradients(m, m[0], None, False), "multiply_by_inputs"),
        (lambda m: attr.LayerIntegratedGradients(m, [m[0]]), "a list of layers"),
        (lambda m: attr.DeepLiftShap(network(seed=1)), "another model"),
        (lambda m: attr.ShapleyValues(lambda x: m(x).sigmoid()), "another model"),
        (lambda m: attr.LayerDeepLift(other := network(seed=1), other[0]), "another model"),
        (lambda m: attr.LayerDeepLift(m, network()[0]), "not a layer of the module"),
    ],
)
def test_what_has_no_truth_is_refused(make, words):
    module = network()
    with pytest.raises(UsageError, match=words):
        shapcheck.audit(module, X, BACKGROUND, explainer=make(module))


def test_a_missing_background_and_too_many_orders_are_refused():
    module, rows = nn.Linear(12, 1), torch.ones(2, 12)
    with pytest.raises(UsageError, match="holds no baselines"):
        shapcheck.audit(module, rows, explainer=attr.DeepLift(module))
    with pytest.raises(UsageError, match="every order"):
        shapcheck.audit(module, rows, 0 * rows, explainer=attr.ShapleyValues(module))


def test_an_object_whose_module_is_in_training_mode():
    module = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), network()).train()
    before = copy.deepcopy(module.state_dict())
    report = shapcheck.audit(module, X, BACKGROUND, explainer=attr.DeepLiftShap(module))
    assert report.failures
    assert "module.eval()" in report.own.remedy
    for key, now in module.state_dict().items():
        np.testing.assert_array_equal(now, before[key])


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.relu, self.last = nn.Conv1d(2, 2, 2), nn.ReLU(), nn.Linear(8, 2)

    def forward(self, signal, table):
        return self.last(self.relu(torch.cat([self.conv(signal).flatten(1), table], dim=1)))


@pytest.mark.parametrize("name", ["DeepLiftShap", "IntegratedGradients", "ShapleyValues"])
def test_several_inputs_with_a_feature_mask(name):
    module = TwoInputs().eval()
    rows, background = ((torch.randn(len(each), 2, 3), each) for each in (X, BACKGROUND))
    masks = torch.tensor([[5], [2]]), torch.tensor([7, 7, 9, 2])
    options = {"explainer": getattr(attr, name)(module), "groups": masks}
    report = shapcheck.audit(module, rows, background, **options)
    assert report, report
    options["explainer"] = scaled(name, 1.5)(module)
    assert shapcheck.audit(module, rows, background, **options).failures
