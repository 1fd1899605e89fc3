"""With a baseline of shap, a fork that breaks one option turns the quick run red."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import pytest

import shapcheck
from shapcheck.causes import CAUSES
from shapcheck.cli import main

shap = pytest.importorskip("shap")
pytestmark = pytest.mark.filterwarnings("ignore")


class FirstClassForAll(shap.KernelExplainer):
    def shap_values(self, X, **options):
        values = super().shap_values(X, **options)
        return values if values.ndim < 3 else np.repeat(values[..., :1], values.shape[2], axis=2)


def without_weights(model, data, **options):
    return shap.KernelExplainer(model, data.data if hasattr(data, "weights") else data, **options)


def without_link(model, data, link):
    return shap.KernelExplainer(model, data)


def without_model_output(model, model_output, **options):
    return shap.TreeExplainer(model, **options)


KERNEL, TREE = ("kernel", "KernelExplainer"), ("tree_interventional", "TreeExplainer")
REGRESSIONS = [
    (*KERNEL, FirstClassForAll, "multi_output_callable ordinary", "one-output-repeated"),
    (*KERNEL, without_weights, "callable background-weights", "weights-ignored"),
    (*KERNEL, without_link, "callable link", "link-ignored"),
    (*TREE, without_model_output, "sklearn_boosting fitted-probability", "model-output-ignored"),
]


@pytest.mark.parametrize(("name", "attribute", "broken", "select", "cause"), REGRESSIONS)
def test_a_regression_turns_the_run_red(
    tmp_path, monkeypatch, capsys, name, attribute, broken, select, cause
):
    if broken is without_link:
        # 0.46 cannot save a KernelExplainer, so that way has no values and the run is never green.
        pytest.importorskip("shap", "0.47")
    fork = ModuleType("fork")
    fork.__spec__ = ModuleSpec("fork", None)
    vars(fork).update({key: value for key, value in vars(shap).items() if key[0] != "_"})
    monkeypatch.setitem(sys.modules, "fork", fork)
    monkeypatch.chdir(tmp_path)
    command = f"run shap.{name}@fork --profile quick --in-process --baseline known.json".split()
    command += [f"--select={each}" for each in (*select.split(), "values")]

    main([*command, "--update-baseline"])
    assert main(command) == 0
    setattr(fork, attribute, broken)
    assert main(command) == 1
    assert CAUSES[cause].sentence in " ".join(capsys.readouterr().out.split())


def test_kernel_refuses_sparse_arrays():
    report = shapcheck.check("shap.kernel", select=["sparse", "runs"], cases_dir=None)
    assert report.results
    assert not report.failures


@pytest.mark.parametrize(
    ("scenario", "check", "key"),
    [
        ("fitted-pandas-categories", "values", "zeros-as-missing"),
        ("fitted-inf", "base", "ties-misrouted"),
    ],
)
def test_a_cause_that_only_looks_the_same_is_not_named(scenario, check, key):
    pytest.importorskip("lightgbm")
    select = ["lightgbm", scenario, check]
    report = shapcheck.check("shap.tree_interventional", select=select, cases_dir=None)
    if not report.failures and pytest.importorskip("shap").__version__ not in ("0.51.0", "0.54.1"):
        pytest.skip("needs 'measured-release', since another shap may not have the fault")
    assert report.failures[0].cause_key != key
