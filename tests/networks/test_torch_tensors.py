"""Torch modules of images, sequences, token ids and several inputs."""

import numpy as np
import pytest

import shapcheck
from shapcheck.contract.errors import UsageError

torch = pytest.importorskip("torch")
nn = torch.nn
attr = pytest.importorskip("captum.attr")
shap = pytest.importorskip("shap")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def cnn(pool):
    module = nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), pool(4)),
        *(nn.Flatten(), nn.Linear(256, 8), nn.ReLU(), nn.Linear(8, 2)),
    )
    module(torch.rand(16, 3, 32, 32))
    return module.eval(), torch.rand(2, 3, 32, 32), torch.rand(3, 3, 32, 32)


class TwoInputs(nn.Module):
    def __init__(self, first):
        super().__init__()
        self.first, self.tanh, self.last = first, nn.Tanh(), nn.Linear(8, 1)

    def forward(self, a, b):
        return self.last(self.tanh(torch.cat([self.first(a).flatten(1), b], dim=1)))


class LastStep(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.last = layer, nn.Linear(4, 1)

    def forward(self, x):
        found = self.layer(x)
        return self.last((found[0] if isinstance(found, tuple) else found)[:, -1])


def test_deeplift_on_images_is_judged_cell_by_cell():
    module, X, background = cnn(nn.AvgPool2d)
    deep = shap.DeepExplainer(module, background)
    report = shapcheck.audit(module, X, explainer=deep)
    assert report, report
    assert report.exact.values.shape == (2, 3, 32, 32, 2)
    assert shapcheck.audit(module, X, background, explainer="shap.deep")
    values = deep.shap_values(X)
    values[1, 2, 5, 7:9] = values[1, 2, 5, 7:9][::-1].copy()
    report = shapcheck.audit(module, X, background, values=values, index="deeplift")
    assert report.failures
    assert "x[2, 5, 7]" in str(report)


def test_max_pooling_has_no_single_rule():
    module, X, background = cnn(nn.MaxPool2d)
    report = shapcheck.audit(module, X, background, explainer="shap.deep")
    assert not report
    assert not report.failures
    assert "max_pool2d" in str(report)


def test_the_error_of_an_images_sum_is_not_allowed_to_each_pixel():
    module, X, _ = cnn(nn.MaxPool2d)
    black, options = torch.zeros(1, 3, 32, 32), {"index": "aumann_shapley", "output": 1}
    values = attr.IntegratedGradients(module).attribute(X, black, target=1)
    assert shapcheck.audit(module, X, black, values=values, **options)
    assert not shapcheck.audit(module, X, black, values=1.15 * values, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 4, batch_first=True),
        lambda: nn.GRU(4, 4, batch_first=True),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    ],
)
def test_sequences(make):
    module, X, start = LastStep(make()).eval(), torch.randn(2, 3, 4), torch.randn(1, 3, 4)
    fine = attr.IntegratedGradients(module).attribute(X, start, target=0, n_steps=1000)
    report = shapcheck.audit(module, X, start, values=fine, index="aumann_shapley")
    assert report, report
    np.testing.assert_allclose(report.exact.values, fine, atol=2e-3 * float(fine.abs().max()))
    report = shapcheck.audit(module, X, start, values=report.exact, index="deeplift")
    assert "no single agreed rule" in " ".join(str(report).split())


@pytest.mark.parametrize("kind", ["DeepExplainer", "GradientExplainer"])
def test_shaps_explainers_of_two_inputs(kind):
    module = TwoInputs(nn.Conv1d(2, 3, 2)).eval()
    X, background = ((torch.randn(n, 2, 3), torch.randn(n, 2)) for n in (2, 4))
    report = shapcheck.audit(module, X, explainer=getattr(shap, kind)(module, list(background)))
    assert report, report


def test_captum_on_token_ids_with_a_mask_for_each_input():
    module = TwoInputs(nn.Embedding(30_000, 2)).eval()
    X = torch.randint(30_000, (3, 3)), torch.randn(3, 2)
    padding = torch.zeros(1, 3, dtype=torch.int64), torch.zeros(1, 2)
    masks = torch.tensor([[2, 2, 0]]), torch.tensor([[1, 0]])

    def explain(inputs):
        return attr.ShapleyValues(module).attribute(inputs, padding, target=0, feature_mask=masks)

    assert shapcheck.audit(module, X, padding, groups=masks, explainer=explain)
    assert shapcheck.audit(module, X, padding, groups=masks, values=explain(X))
    with pytest.raises(UsageError, match="token ids have none"):
        shapcheck.audit(module, X, padding, explainer="shap.deep")


def test_a_function_gets_a_table_as_the_tensor_that_it_was_given():
    X, background = torch.randint(5, (3, 2)), torch.randint(5, (2, 2))
    bag = nn.Sequential(nn.EmbeddingBag(5, 2), nn.Tanh(), nn.Linear(2, 1)).eval()
    of_module = shapcheck.exact(bag, X, background).values
    of_function = shapcheck.exact(lambda ids: bag(ids), X, background).values
    np.testing.assert_allclose(of_function, of_module, atol=1e-6)
    with_fractions = shapcheck.exact(lambda x: torch.sum(x, dim=1), X, torch.full((1, 2), 0.5))
    np.testing.assert_allclose(with_fractions.values, X - 0.5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_module_of_16_bits_is_refused_with_advice_that_works(dtype):
    module, X, background = (each.to(dtype) for each in cnn(nn.AvgPool2d))
    for explainer in (attr.DeepLift(module), attr.LayerDeepLift(module, module[0])):
        with pytest.raises(shapcheck.UnreadableModel, match=r"\.float\(\)"):
            shapcheck.audit(module, X, background, explainer=explainer)
    assert shapcheck.audit(module.float(), X, background, explainer=attr.DeepLift(module))


class MeanOfTokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.last = nn.Embedding(30, 4), nn.Linear(4, 1)

    def forward(self, ids, mask):
        total = (self.embedding(ids).tanh() * mask[..., None]).sum(dim=1)
        return self.last(total / mask.sum(dim=1, keepdim=True))


def test_values_of_an_embedding_summed_for_each_token():
    module, ids, padding = MeanOfTokens().eval(), torch.randint(1, 30, (3, 5)), torch.zeros(1, 5)
    mask, padding = torch.arange(5) < torch.tensor([[3], [5], [5]]), padding.long()
    explainer = attr.LayerIntegratedGradients(module, module.embedding)
    values = explainer.attribute(ids, padding, additional_forward_args=mask, target=0).sum(dim=-1)
    options = {"values": values, "layer": "embedding", "index": "aumann_shapley"}
    options["groups"] = np.arange(5)[:, None]
    assert shapcheck.audit(module, (ids, mask), (padding, mask[1:2]), **options)
    # The NaN for an empty mask must not hide that the mask goes around the layer.
    with pytest.raises(UsageError, match="missing or infinite output"):
        shapcheck.audit(module, (ids, mask), (padding, ~mask[1:2]), **options)


def test_the_remedies_for_a_softmax_work():
    module, X, background = cnn(nn.AvgPool2d)
    module[-1].weight.data *= 30
    whole = nn.Sequential(module, nn.LogSoftmax(dim=1)).eval()
    report = shapcheck.audit(whole, X, explainer=shap.DeepExplainer(whole, background))
    assert "explain the logits" in report.own.remedy
    assert "integrated gradients" in report.own.remedy
    assert shapcheck.audit(module, X, explainer=shap.DeepExplainer(module, background))
    explainer = attr.IntegratedGradients(whole)
    assert shapcheck.audit(whole, X, background[:1], explainer=explainer, output=0)


class Step(nn.Module):
    def forward(self, x):
        return torch.sigmoid(1e6 * (x.flatten(1).mean(dim=1, keepdim=True) - 0.5))


@pytest.mark.parametrize("shape", [(4,), (1, 8, 8)])
def test_a_sampler_that_misses_a_narrow_peak_is_not_accused(shape):
    module, X, background = Step().eval(), 1 - torch.rand(1, *shape) / 9, torch.rand(2, *shape) / 9
    report = shapcheck.audit(module, X, background, explainer=attr.GradientShap(module))
    assert report.own.status == "unjudged"


def test_a_biased_gradient_sampler_fails_on_images():
    class Scaled(attr.GradientShap):
        def attribute(self, *arguments, **options):
            return tuple(1.3 * each for each in super().attribute(*arguments, **options))

    module = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(192, 1)).eval()
    X, background = torch.rand(1, 1, 10, 10), torch.rand(3, 1, 10, 10)
    assert shapcheck.audit(module, X, background, explainer=attr.GradientShap(module))
    assert shapcheck.audit(module, X, background, explainer=Scaled(module)).failures


def test_a_group_counts_as_one_of_an_explainers_most_features():
    module, X, background = cnn(nn.MaxPool2d)
    options = {"explainer": "captum.shapley_values", "output": 0, "search": False}
    assert shapcheck.audit(module, X, background[:1], groups=np.arange(32) // 11, **options)
    with pytest.raises(UsageError, match="at most 6 features"):
        shapcheck.audit(module, X, background[:1], groups=np.arange(32) // 4, **options)
