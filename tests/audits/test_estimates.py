"""Samplers, and the sampled reference of a model that is too wide to enumerate."""

import math
from itertools import islice

import numpy as np
import pytest

import shapcheck
from shapcheck import models
from shapcheck.audits import reference
from shapcheck.models import cost, estimate
from shapcheck.models.exact import problem_of

RANDOM = np.random.default_rng(5)
WIDE = RANDOM.normal(size=(40, 24))
NARROW = WIDE[:, :5]


def model(x):
    return x[:, 0] * x[:, 1] * np.tanh(x[:, 2]) + 3 * x[:, 3] + np.sin(x[:, 4])


def wide_model(x):
    return model(x) + x[:, 5:].sum(axis=1) / 9


def wide_truth(rows, background):
    narrow = shapcheck.exact(model, rows[:, :5], background[:, :5]).values
    return np.hstack([narrow, (rows - background.mean(axis=0))[:, 5:] / 9])


def text(report):
    return " ".join(str(report).split())


def sampler(bias=0.0, noise=1.0):
    @shapcheck.explainer(game="interventional", sampling=True)
    def noisy(model, X, background, seed, budget):
        if (key := X.tobytes()) not in known:
            known[key] = shapcheck.exact(model, X, background)
        errors = np.random.default_rng(seed).normal(size=X.shape) * noise / np.sqrt(budget)
        errors[:, 0] += bias
        return known[key].values + errors - errors.mean(axis=1, keepdims=True), known[key].base

    known = {}
    return noisy


def audit_sampler(explainer, **options):
    return shapcheck.audit(model, NARROW[:20], NARROW[20:], explainer=explainer, **options)


@pytest.mark.parametrize("seed", range(3))
def test_an_unbiased_sampler_passes_as_an_estimate(seed):
    report = audit_sampler(sampler(), seed=seed)
    noise = report.own.noise
    assert report, report
    assert "is an estimate" in text(report)
    assert 0.03 < noise.typical < noise.worst
    assert noise.bias is None
    assert audit_sampler(sampler(bias=3 * noise.unseen * 2), seed=seed).failures


def test_a_bias_is_measured():
    report = audit_sampler(sampler(bias=1.0))
    typical = np.median(np.abs(report.exact.values).max(axis=1))
    assert report.own.noise.bias == pytest.approx(0.8 / typical, rel=0.1)
    assert "is biased" in text(report)


def test_too_much_noise_is_no_pass_and_a_tolerance_holds_one_run():
    assert audit_sampler(sampler(noise=300)).own.status == "unjudged"
    assert "noise" in audit_sampler(sampler(), tolerance=0.001).own.cause
    assert audit_sampler(sampler(noise=0.01), tolerance=0.05)


def test_shaps_samplers_as_they_are_built():
    shap = pytest.importorskip("shap")
    state = np.random.get_state()[1].copy()
    explainer = shap.SamplingExplainer(model, NARROW[20:])
    report = shapcheck.audit(model, NARROW[:1], explainer=explainer)
    assert report, report
    assert report.own.noise.budget == 1000
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_a_wide_function_is_judged_by_a_sampled_reference(caplog):
    rows, background = WIDE[:2], WIDE[36:]
    true = wide_truth(rows, background)
    report = shapcheck.audit(wide_model, rows, background, values=true, time_limit=1e4)
    assert report, report
    assert "would take about" in caplog.text
    assert report.exact is None
    found = report.audit.reference
    assert (found.exact_rows, found.sampled_rows) == (0, 2)
    assert text(report).startswith("PASSED: no error is seen in ")
    assert f"by a sampled reference, to {found.resolution:.1%}" in text(report)
    true[1, :2] += np.array([1.1, -1.1]) * found.resolution * np.abs(true[1]).max()
    wrong = shapcheck.audit(wide_model, rows[1:], background, values=true[1:], time_limit=1e4)
    assert wrong.own.wrong_rows == (0,)


def test_a_sampler_that_a_sampled_reference_cannot_fault_is_still_an_estimate():
    @shapcheck.explainer(game="interventional", sampling=True)
    def steady(X, seed, budget):
        return true * 1.01

    true = wide_truth(WIDE[1:2], WIDE[36:])
    report = shapcheck.audit(wide_model, WIDE[1:2], WIDE[36:], explainer=steady, time_limit=1e4)
    assert "is an estimate" in text(report)
    assert report.own.noise.unseen > 0.01


def test_rows_that_fit_are_exact_and_a_wrong_sum_is_among_them(monkeypatch):
    monkeypatch.setattr("shapcheck.models.enumeration.seconds_per_prediction", lambda *_: 1e-4)
    rows, background = RANDOM.normal(size=(500, 5)), NARROW[:10]
    values = shapcheck.exact(model, rows, background).values
    report = shapcheck.audit(model, rows, background, values=values, time_limit=1)
    assert report, report
    assert report.audit.reference.exact_rows == report.own.rows == int(1 / (320 * 1e-4))
    assert "31 of your 500 rows" in text(report)
    values[417, 2] += 0.01
    report = shapcheck.audit(model, rows, background, values=values, time_limit=1)
    assert report.own.wrong_rows == (417,)


def test_a_coarse_reference_gives_no_pass(monkeypatch):
    monkeypatch.setattr(reference, "_ROW_SHARE", 0)
    true = wide_truth(WIDE[:1], WIDE[30:])
    report = shapcheck.audit(wide_model, WIDE[:1], WIDE[30:], values=true)
    assert (report.own.status, "too coarse" in report.own.reason) == ("unjudged", True)
    assert cost.duration(report.audit.reference.seconds) in text(report)


def test_outputs_that_were_all_equal_give_no_verdict(monkeypatch, tmp_path):
    def needle(x):
        return ((x[:, :12] > 0).all(axis=1) & (x[:, 12:] < 0).all(axis=1)) * 1.0

    monkeypatch.setattr(reference, "_MOST_DRAWS", 500)
    row, true = np.ones((1, 24)), np.repeat([[1, -1]], 12, axis=1) / (12 * math.comb(24, 12))
    report = shapcheck.audit(needle, row, -row, values=true)
    report.save(tmp_path / "audit.json")
    assert shapcheck.Report.load(tmp_path / "audit.json").own.status == "unjudged"
    assert "sampled" in report.to_html()


@pytest.mark.parametrize(
    "options",
    [{}, {"background_weights": np.arange(6.0)}, {"link": "logit"}, {"groups": {"two": [0, 2]}}],
)
def test_estimates_stay_within_their_margin_and_close_in(options):
    def chance(x):
        return 1 / (1 + np.exp(-model(x) / 3))

    rows, background = NARROW[:1], NARROW[1:7]
    problem = problem_of(models.read(chance, rows, background), rows, background, **options)
    true = problem.solve().values[0]
    looks = list(islice(estimate.estimates(problem, RANDOM, estimate.exponent(5)), 10))
    assert all((np.abs(look.values - true) <= look.margin).all() for look in looks)
    assert looks[-1].resolution < looks[0].resolution / 50
