"""`audit` on a user's torch module."""

import copy

import numpy as np
import pytest

import shapcheck
from tests.networks.test_torch_exact import BACKGROUND, X, network, nn, torch

pytest.importorskip("captum")
shap = pytest.importorskip("shap")


def plain(activation):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), activation, nn.Linear(8, 4), nn.Tanh(), nn.Linear(4, 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["captum.deep_lift_shap", "captum.integrated_gradients"])
def test_a_method_is_held_to_its_own_values(name, dtype):
    module = network().to(dtype)
    before = copy.deepcopy(module.state_dict())
    report = shapcheck.audit(module, X, BACKGROUND, explainer=name)
    assert report, report
    given = shapcheck.adapters.get(name)(copy.deepcopy(module).eval(), X, BACKGROUND)
    np.testing.assert_allclose(report.exact.values, given, atol=0.02 * np.abs(given).max())
    assert module.training
    assert all(torch.equal(before[key], now) for key, now in module.state_dict().items())


@pytest.mark.parametrize("name", ["shap.kernel", "captum.shapley_values"])
def test_shapley_values_are_judged_one_by_one(name):
    report = shapcheck.audit(network(), X, BACKGROUND, explainer=name)
    assert report, report


@pytest.mark.parametrize(
    ("activation", "layer"),
    [(nn.SiLU(), "nn.SiLU"), (nn.LayerNorm(8), "nn.LayerNorm"), (nn.ELU(inplace=True), "in place")],
    ids=["silu", "layer norm", "in place"],
)
def test_a_broken_promise_names_the_layer(activation, layer):
    module = plain(activation)
    report = shapcheck.audit(module, X, BACKGROUND, explainer="shap.deep")
    assert report.failures
    assert report.own.cause_key == f"layer:{layer}"
    assert not any(layer._forward_hooks for layer in module.modules())


def test_a_sampler_must_be_right_on_average():
    def biased(model, X, background, seed, budget):
        return 1.5 * right(model, X, background, seed, budget)

    right, module = shapcheck.adapters.get("captum.gradient_shap"), plain(nn.SiLU())
    assert shapcheck.audit(module, X, BACKGROUND, explainer=right)
    options = {"models": "torch", "index": "aumann_shapley", "sampling": True}
    wrong = shapcheck.explainer(game="interventional", **options)(biased)
    assert shapcheck.audit(module, X, BACKGROUND, explainer=wrong).failures


@pytest.mark.parametrize(("activation", "is_right"), [(nn.ReLU(), True), (nn.Mish(), False)])
def test_an_explainer_object_brings_its_background(activation, is_right):
    module = plain(activation)
    deep = shap.DeepExplainer(module, torch.tensor(BACKGROUND).float())
    report = shapcheck.audit(module, torch.tensor(X).float(), explainer=deep)
    assert (bool(report), bool(report.failures)) == (is_right, not is_right)
    assert report.audit.background == len(BACKGROUND)


@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.BatchNorm1d(8)], ids=["dropout", "batch"])
def test_an_object_gets_its_module_in_the_mode_that_it_is_in(layer):
    module = plain(nn.Sequential(layer, nn.ReLU()))
    deep = shap.DeepExplainer(module, torch.tensor(BACKGROUND).float())
    assert shapcheck.audit(module, X, explainer=deep)
    module.train()
    before = copy.deepcopy(module.state_dict())
    report = shapcheck.audit(module, X, explainer=deep)
    assert report.failures
    assert "module.eval()" in report.own.remedy
    assert "training mode" in report.audit.notes[0]
    assert module.training
    assert all(torch.equal(before[key], now) for key, now in module.state_dict().items())


@pytest.mark.parametrize("name", ["captum.deep_lift_shap", "captum.integrated_gradients"])
def test_on_an_affine_module_each_value_is_judged(name):
    def exchanged(model, X, background):
        return right(model, X, background)[:, ::-1]

    module, right = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 1)), shapcheck.adapters.get(name)
    report = shapcheck.audit(module, X, BACKGROUND, explainer=right)
    assert report, report
    assert not report.audit.notes
    wrong = shapcheck.explainer(game="interventional", models="torch", index=right.index)(exchanged)
    assert shapcheck.audit(module, X, BACKGROUND, explainer=wrong).failures


def test_a_function_gets_tensors_and_may_return_one_that_requires_grad():
    module, rows = nn.Linear(3, 1), torch.tensor(X).float().requires_grad_()

    def gradient_times_input(rows):
        (slopes,) = torch.autograd.grad(module(rows).sum(), rows)
        return slopes * rows

    zero = torch.zeros(1, 3)
    assert shapcheck.audit(module, rows, zero, explainer=gradient_times_input)
    stored = gradient_times_input(rows)
    assert shapcheck.audit(module, rows, zero, values=stored, base=module(zero))
    assert shapcheck.audit(module, rows, zero, values=(stored, module.bias))
    assert shapcheck.audit(module, rows, zero, values=2 * stored).failures


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
@pytest.mark.parametrize("kind", ["prune", "weight_norm", "parametrized"])
def test_a_module_with_computed_weights(kind):
    from torch.nn.utils import parametrizations, prune

    module = plain(nn.ReLU())
    {
        "prune": lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
        "weight_norm": nn.utils.weight_norm,
        "parametrized": parametrizations.weight_norm,
    }[kind](module[0])
    deep = shap.DeepExplainer(module, torch.tensor(BACKGROUND).float())
    for explainer in ("captum.shapley_values", deep):
        report = shapcheck.audit(module, X, BACKGROUND, explainer=explainer)
        assert report, report
    outputs = module(torch.tensor(X).float()).detach()[:, 0]
    np.testing.assert_allclose(report.exact.base + report.exact.values.sum(1), outputs, atol=1e-5)
