"""`audit` on a user's torch module."""

import copy

import numpy as np
import pytest

import shapcheck
from tests.networks.test_torch_exact import BACKGROUND, X, network, nn, torch
from tests.test_docs import ROOT, blocks

pytest.importorskip("captum")
shap = pytest.importorskip("shap")


def plain(activation):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), activation, nn.Linear(8, 4), nn.Tanh(), nn.Linear(4, 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["captum.deep_lift_shap", "captum.integrated_gradients"])
def test_a_promise_is_checked_and_the_distance_reported(name, dtype):
    module = network().to(dtype)
    before = copy.deepcopy(module.state_dict())
    report = shapcheck.audit(module, X, BACKGROUND, explainer=name)
    assert report, report
    given = shapcheck.adapters.get(name)(copy.deepcopy(module).eval(), X, BACKGROUND)
    true = report.exact.values
    shares = np.abs(given - true).max(axis=1) / np.abs(true).max(axis=1)
    assert report.audit.own.distance.worst == pytest.approx(shares.max(), rel=1e-3)
    assert "adds up" in str(report)
    assert module.training
    assert all(torch.equal(before[key], now) for key, now in module.state_dict().items())


@pytest.mark.parametrize("name", ["shap.kernel", "captum.shapley_values"])
def test_shapley_values_are_judged_one_by_one(name):
    report = shapcheck.audit(network(), X, BACKGROUND, explainer=name)
    assert report, report
    assert report.audit.own.distance is None


@pytest.mark.parametrize(
    ("activation", "words"),
    [(nn.SiLU(), "nn.SiLU"), (nn.LayerNorm(8), "nn.LayerNorm"), (nn.ELU(inplace=True), "inplace")],
    ids=["silu", "layer norm", "in place"],
)
def test_a_broken_promise_names_the_layer(activation, words):
    module = plain(activation)
    report = shapcheck.audit(module, X, BACKGROUND, explainer="shap.deep")
    assert report.failures
    assert words in report.audit.own.cause
    assert not any(layer._forward_hooks for layer in module.modules())


def test_a_sampler_must_add_up_on_average():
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


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec("\n".join(blocks(ROOT / "docs" / "networks.md")), names)
    assert names["exact"].values.shape == (20, 4)
