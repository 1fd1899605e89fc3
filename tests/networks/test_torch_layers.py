"""Values of an inner layer, in `exact` and `audit`."""

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.errors import UsageError

torch = pytest.importorskip("torch")
attr = pytest.importorskip("captum.attr")
shap = pytest.importorskip("shap")
nn = torch.nn

from tests.findings.common import shapley  # noqa: E402
from tests.networks.test_torch_objects import BACKGROUND, CLASSES, X, network, scaled  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Setting forward, backward hooks")


@pytest.mark.parametrize(("is_input", "cut"), [(False, 3), (True, 2)])
def test_exact_values_are_those_of_the_rest_of_the_module(is_input, cut):
    module = network()
    rows, background = (module[:cut](each).detach().numpy() for each in (X, BACKGROUND))
    expected = shapley(
        lambda rows: module[cut:](torch.tensor(rows).float()).detach().numpy()[:, 0],
        rows,
        background,
    )
    for layer in (module[2], "2"):
        found = shapcheck.exact(module, X, BACKGROUND, layer=layer, layer_input=is_input)
        np.testing.assert_allclose(found.values, expected, atol=1e-5)


@pytest.mark.parametrize("name", [f"Layer{name}" for name in CLASSES])
@pytest.mark.parametrize("is_input", [False, True])
def test_captums_layer_classes(name, is_input):
    module = network(2)
    options = {"layer_input": is_input, "output": 1}
    explainer = getattr(attr, name)(module, module[2])
    report = shapcheck.audit(module, X, BACKGROUND, explainer=explainer, **options)
    assert report, report
    assert report.exact.values.shape == (3, 6 if is_input else 5)
    assert f"the {'input' if is_input else 'output'} of the layer '2'" in report.audit.explained
    wrong = scaled(name, 1.5)(module, module[2])
    assert shapcheck.audit(module, X, BACKGROUND, explainer=wrong, **options).failures


def test_layer_gradient_shap_is_held_to_paths_in_the_inputs():
    module, rows, baseline = network(), 3 * X, 3 * BACKGROUND[:1]
    explainer = attr.LayerGradientShap(module, module[2])
    report = shapcheck.audit(module, rows, baseline, explainer=explainer)
    assert report, report
    times = (torch.arange(2000)[:, None, None] + 0.5) / 2000
    inner = module[:3](baseline + times * (rows - baseline))
    slopes = torch.autograd.grad(module[3:](inner).sum(), inner)[0].mean(dim=0)
    expected = (slopes * (module[:3](rows) - module[:3](baseline))).detach().numpy()
    np.testing.assert_allclose(report.exact.values, expected, atol=1e-4)
    straight = attr.LayerIntegratedGradients(module, module[2]).attribute(rows, baseline, target=0)
    assert np.abs(straight.detach().numpy() - expected).max() > 0.01


def test_shaps_objects_explain_the_input_of_their_layer():
    module = network(2)
    report = shapcheck.audit(
        module, X, explainer=shap.DeepExplainer((module, module[2]), BACKGROUND)
    )
    assert report, report
    assert report.exact.values.shape == (3, 6, 2)
    module = nn.Sequential(nn.Identity(), nn.Linear(4, 1))
    gradient = shap.GradientExplainer((module, module[1]), BACKGROUND)
    report = shapcheck.audit(module, X[:2], BACKGROUND, explainer=gradient)
    assert report.own.cause_key == "point-for-difference", report


def test_stored_values_a_function_and_a_name():
    module = network()

    def explain(rows):
        return attr.LayerDeepLiftShap(module, module[2]).attribute(rows, BACKGROUND, target=0)

    options = {"layer": "2", "index": "deeplift"}
    for given in ({"values": explain(X)}, {"explainer": explain}, {"explainer": "shap.deep"}):
        report = shapcheck.audit(module, X, BACKGROUND, **options, **given)
        assert report, report
    assert shapcheck.audit(module, X, BACKGROUND, **options, values=explain(X).flip(1)).failures


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.act = nn.Linear(4, 4), nn.Tanh()

    def forward(self, x):
        return x + self.act(self.inner(x))


@pytest.mark.parametrize("is_input", [False, True])
def test_a_way_around_the_layer_is_refused_with_a_layer_that_works(is_input):
    module = nn.Sequential(nn.Linear(4, 4), Block(), network())
    with pytest.raises(UsageError, match=r"skip connection.*through the layer '1', so"):
        shapcheck.exact(module, X[:1], BACKGROUND[:1], layer="1.inner", layer_input=is_input)
    explainer = attr.LayerIntegratedGradients(module, module[1])
    assert shapcheck.audit(module, X, BACKGROUND, explainer=explainer, layer_input=is_input)


def test_a_layer_without_one_set_of_activations_is_refused():
    module = network()
    module[3] = module[1]
    with pytest.raises(UsageError, match="used 2 times"):
        shapcheck.exact(module, X, BACKGROUND, layer="1")
    with pytest.raises(UsageError, match="layer"):
        shapcheck.exact(module, X, BACKGROUND, layer="7")
    with pytest.raises(UsageError, match="Leave out layer"):
        shapcheck.audit(
            module, X, BACKGROUND, explainer=attr.LayerDeepLift(module, module[0]), layer="2"
        )


class Words(nn.Module):
    """Averages the embeddings of the tokens that are no padding."""

    def __init__(self):
        super().__init__()
        self.rest, self.embedding = network(2), nn.Embedding(9, 4)

    def forward(self, ids):
        mask = (ids > 0)[..., None]
        return self.rest((self.embedding(ids) * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1))


def test_integrated_gradients_of_an_embedding():
    module, padding = Words().eval(), torch.zeros(1, 4, dtype=torch.int64)
    ids = torch.tensor([[1, 4, 2, 0], [8, 3, 3, 0], [5, 6, 0, 0]])
    explainer = attr.LayerIntegratedGradients(module, module.embedding)
    report = shapcheck.audit(module, ids, padding, explainer=explainer, output=1)
    assert report, report
    given = explainer.attribute(ids, padding, target=1)
    np.testing.assert_allclose(report.exact.values, given, atol=1e-3)
    options = {"layer": module.embedding, "index": "aumann_shapley", "output": 1}
    assert shapcheck.audit(module, ids, padding, values=given, **options)
    assert shapcheck.audit(module, ids, padding, values=given.flip(1), **options).failures
    with pytest.raises(UsageError, match="aumann_shapley"):
        shapcheck.audit(module, ids, padding, values=given, layer="embedding", output=1)
    deeplift = attr.LayerDeepLift(module, module.embedding)
    with pytest.raises(UsageError, match="a mask"):
        shapcheck.audit(module, ids, padding, explainer=deeplift)


def test_the_report_of_a_layer_opens_again(tmp_path):
    module = network()
    wrong = scaled("LayerDeepLift", 1.5)(module, module[2])
    report = shapcheck.audit(module, X, BACKGROUND, explainer=wrong)
    assert report.failures
    report.save(tmp_path / "audit.json")
    loaded = shapcheck.Report.load(tmp_path / "audit.json")
    assert (loaded.to_html(), loaded.to_json()) == (report.to_html(), report.to_json())
