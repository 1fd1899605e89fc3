"""The suite on right and wrong explainers of torch networks."""

import json
from dataclasses import replace

import numpy as np
import pytest

import shapcheck
from shapcheck.scenarios.catalogue import NETWORK_SCENARIOS

torch = pytest.importorskip("torch")

from fixtures import networks  # noqa: E402
from tests.findings.common import shapley  # noqa: E402


def check(explainer, *select, **options):
    options = {"profile": "quick", "cases_dir": None, **options}
    return shapcheck.check(explainer, select=select, **options)


def failures(report):
    return {result.name: result.failure for result in report.results if result.failure}


def causes(report):
    return {failure.cause_key for failure in failures(report).values()} - {None}


def layers(report):
    return {key.removeprefix("layer:") for key in causes(report) if key.startswith("layer:")}


def enumerated(model, X, background, sign=1):
    def predict(rows):
        return model(torch.tensor(rows)).detach().numpy()[:, 0]

    return sign * shapley(predict, X, background)


def run_regression_test(text, **replaced):
    assert "import shapcheck" not in text
    names = {"__name__": "regression"}
    exec(compile(text, "regression", "exec"), names)
    names.update(replaced)
    next(value for name, value in names.items() if name.startswith("test_"))()


@pytest.mark.parametrize(
    "right",
    [networks.deeplift(), networks.integrated_gradients(offset=0), networks.expected_gradients()],
    ids=["deeplift", "left Riemann sum", "expected gradients"],
)
def test_a_right_explainer_passes_every_scenario(right):
    report = check(right)
    assert report, report
    passed = {result.scenario for result in report.results if result.status == "passed"}
    assert passed > {*NETWORK_SCENARIOS}
    assert not [result for result in report.results if result.is_doubtful]


@pytest.mark.parametrize("scenario", NETWORK_SCENARIOS)
def test_each_hazard_exposes_its_wrong_explainer_and_names_the_layer(scenario):
    wrong, layer = networks.WRONG[scenario]
    report = check(wrong, scenario, "values", "efficiency")
    assert failures(report)
    assert layer in layers(report) if layer else not layers(report)


def test_an_explainer_that_adds_up_must_give_an_unused_input_nothing():
    report = check(networks.declared(networks.sharing_the_rest, "deeplift"), "fully-connected")
    assert list(failures(report)) == ["torch-fully-connected-unused"]


def test_no_layer_is_blamed_for_a_general_fault():
    def one_reference(model, X, background):
        return networks.deeplift()(model, X, background.mean(axis=0, keepdims=True))

    wrong = networks.declared(one_reference, "deeplift")
    report = check(wrong, "activation-silu", "lstm", "values", "efficiency")
    assert {"torch-activation-silu-values", "torch-lstm-efficiency"} <= failures(report).keys()
    assert "background-averaged:mean" in causes(report)
    assert not layers(report)


@pytest.mark.parametrize(
    "wrong",
    [networks.integrated_gradients(steps=3), networks.expected_gradients(np.sqrt)],
    ids=["few steps", "uneven points"],
)
def test_a_coarse_or_biased_integral_fails(wrong):
    assert failures(check(wrong, "activation-relu", "bias", "values"))


def test_a_saved_network_is_small_data_that_replays(tmp_path):
    wrong = networks.WRONG["activation-silu"][0]
    (failure,) = failures(check(wrong, "activation-silu", "values", cases_dir=tmp_path)).values()
    (path,) = tmp_path.rglob("*.json")
    layers = json.loads(path.read_text())["case"]["model"]["layers"]
    assert [layer["type"] for layer in layers] == ["Dense", "Activation"]
    assert np.shape(layers[0]["weight"]) == failure.case.X.shape == (1, 2)
    assert failures(shapcheck.replay(path, wrong))
    assert shapcheck.replay(path, networks.deeplift())


@pytest.mark.parametrize(
    "scenario", ["shared-activation", "residual", "multilinear", "lstm", "and"]
)
def test_the_regression_test_fails_until_the_fault_is_mended(scenario):
    def negated(model, X, background):
        return -model(torch.tensor(X)).detach().numpy() * X

    wrong = networks.declared(negated, "shapley" if scenario == "and" else "deeplift")
    (failure,) = failures(check(wrong, scenario, "efficiency")).values()
    name = "negated" if "def negated" in failure.test else "explainer"
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        run_regression_test(failure.test, **{name: negated})
    run_regression_test(failure.test, **{name: enumerated})


@pytest.mark.parametrize("scenario", NETWORK_SCENARIOS)
def test_the_text_of_a_network_builds_the_same_module(scenario):
    from tests.networks.test_truth import cases_of

    case, names = cases_of(scenario)[-1], {}
    exec(case.model.source("torch"), names)
    rows = torch.tensor(case.X)
    assert torch.equal(names["make_model"]()(rows), case.build()(rows))
    np.testing.assert_allclose(case.truth().prediction, case.build()(rows).detach().squeeze(1))


def test_an_explainer_of_functions_gets_the_oracles_as_modules():
    right = networks.declared(enumerated, "shapley")
    assert check(right, "and", "near-ties-rows", "fully-connected", "values")
    occlusion = replace(right, function=networks.one_at_a_time)
    assert "torch-and-values" in failures(check(occlusion, "and", "values"))


@pytest.mark.parametrize(
    "name",
    [n for n in shapcheck.adapters.NAMES if "torch" in shapcheck.adapters.get(n).classes],
)
def test_a_built_in_explainer_is_right_on_plain_layers(name):
    for library in shapcheck.adapters.get(name).requires:
        pytest.importorskip(library)
    state = torch.get_rng_state(), np.random.get_state()[1].copy()
    report = check(name, "batch-norm", "network-outputs", "values", "base", "inputs-unchanged")
    failed = {result.explainer for result in report.results if result.status == "failed"}
    assert failed == ({"shap.gradient+layer"} if name == "shap.gradient" else set()), report
    assert report or causes(report) == {"point-for-difference"}, report
    assert torch.equal(state[0], torch.get_rng_state())
    np.testing.assert_array_equal(state[1], np.random.get_state()[1])
