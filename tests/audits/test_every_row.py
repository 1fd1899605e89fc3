"""A pass covers every row, and a sampled reference accuses only with a proof."""

import math
import re
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

import shapcheck
from shapcheck import models
from shapcheck.truth import estimate, problem_of, screen

WIDE = np.random.default_rng(5).normal(size=(60, 24))
ROWS, BACKGROUND = WIDE[:20], WIDE[50:]


def core(x):
    return x[:, 0] * x[:, 1] * np.tanh(x[:, 2]) + 3 * x[:, 3] + np.sin(x[:, 4])


def chance(x):
    return 1 / (1 + np.exp(-core(x) / 3))


class Classifier:
    def predict_proba(self, x):
        return np.column_stack([1 - chance(x), chance(x)])


def true_values(function, rows=ROWS, background=BACKGROUND):
    """The functions read five columns, which an audit cannot know."""
    narrow = shapcheck.exact(function, rows[:, :5], background[:, :5]).values
    return np.pad(narrow, [(0, 0), (0, rows.shape[1] - 5)])


def shifted(values, row, share=0.3):
    """Move a share of one row's top value to its last feature, which keeps the sum."""
    values, top = values.copy(), np.abs(values[row]).argmax()
    values[row, [top, -1]] += share * values[row, top] * np.array([-1, 1])
    return values


def text(report):
    return " ".join(str(report).split())


@pytest.fixture
def slowed(monkeypatch):
    """Makes a model whose predictions take this many seconds on the audit's clock."""
    now = [0.0]
    monkeypatch.setattr(screen, "time", SimpleNamespace(perf_counter=lambda: now[0]))

    def slow(function, seconds):
        def predict(x):
            now[0] += seconds * len(x)
            return function(x)

        predict.now = now
        return predict

    return slow


def test_right_values_of_a_wide_function_pass_with_their_resolution(caplog):
    report = shapcheck.audit(core, ROWS, BACKGROUND, values=true_values(core))
    assert report, report
    assert "would take about" in caplog.text
    assert report.exact is None
    found = report.audit.reference
    assert (found.exact_rows, found.sampled_rows) == (0, 20)
    assert found.resolution < 0.3
    assert (
        f"20 rows (by a sampled reference, which detects errors above {found.resolution:.1%}"
        in text(report)
    )


@pytest.mark.parametrize("row", [0, 7, 19])
def test_one_wrong_row_fails_if_the_span_is_known_and_is_in_doubt_if_not(row):
    values = shifted(true_values(chance), row)
    known = shapcheck.audit(Classifier(), ROWS, BACKGROUND, values=values, output=1)
    assert (known.own.status, known.own.wrong_rows) == ("failed", (row,))
    unknown = shapcheck.audit(chance, ROWS, BACKGROUND, values=values)
    assert (unknown.own.status, unknown.own.wrong_rows) == ("unjudged", (row,))
    assert "no known limit" in unknown.own.reason


def test_a_suspect_with_few_players_is_enumerated():
    rows, background = ROWS[:, :14], BACKGROUND[:, :14]
    values = shifted(true_values(core, rows, background), 11)
    report = shapcheck.audit(core, rows, background, values=values, time_limit=10)
    assert (report.own.status, report.own.wrong_rows) == ("failed", (11,))
    assert report.audit.reference.exact_rows == 1


def test_trees_have_a_known_span_after_any_steps():
    pytest.importorskip("sklearn")
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.tree import DecisionTreeRegressor

    model = make_pipeline(PCA(3), DecisionTreeRegressor(max_depth=3)).fit(WIDE, core(WIDE))
    problem = problem_of(models.read(model, ROWS, BACKGROUND), ROWS, BACKGROUND)
    assert estimate.known_span(problem) == pytest.approx(np.ptp(model.predict(WIDE)))


@pytest.mark.parametrize("is_sampler", [False, True])
@pytest.mark.parametrize("slope", [0, 1])
def test_right_values_that_come_from_one_rare_hybrid_are_not_failed(slope, is_sampler, tmp_path):
    height = 12 * math.comb(24, 12)

    def needle(x):
        is_met = (x[:, :12] > 0).all(axis=1) & (x[:, 12:] < 0).all(axis=1)
        return height * is_met + slope * x.sum(axis=1)

    @shapcheck.explainer(game="interventional", sampling=True)
    def sampler(X, seed, budget):
        return true

    row, true = np.ones((1, 24)), np.repeat([[1.0, -1.0]], 12, axis=1) + 2 * slope
    subject = {"explainer": sampler} if is_sampler else {"values": true}
    shapcheck.audit(needle, row, -row, **subject).save(tmp_path / "audit.json")
    report = shapcheck.Report.load(tmp_path / "audit.json")
    assert report.own.status == "unjudged"
    assert "groups=" in report.to_html()


@pytest.mark.parametrize("garbage", [np.nan, np.inf, 5.0])
def test_every_sum_is_judged_when_the_time_runs_out(slowed, garbage):
    values = true_values(core)
    values[17, 3] = garbage
    report = shapcheck.audit(slowed(core, 1e-4), ROWS, BACKGROUND, values=values, time_limit=1)
    assert (report.own.status, report.own.wrong_rows) == ("failed", (17,))


@pytest.mark.parametrize("width", [8, 24])
def test_a_stopped_audit_keeps_its_time_and_gives_advice_that_works(slowed, width):
    rows, background = WIDE[:50, :width], BACKGROUND[:, :width]
    model, values = slowed(core, 1e-4), true_values(core, rows, background)
    report = shapcheck.audit(model, rows, background, values=values, time_limit=10)
    assert report.own.status == "unjudged"
    assert model.now[0] < 11
    advice = re.findall(r"(time_limit|sample)=(\d+)", report.own.reason)
    assert advice[0][0] == "time_limit"
    for name, number in advice:
        options = {"time_limit": 10, name: int(number)}
        assert shapcheck.audit(model, rows, background, values=values, **options)


def test_the_speed_of_the_machine_changes_no_figure(slowed):
    values = shifted(true_values(core), 3, share=0.02)
    fast, slow = (
        shapcheck.audit(slowed(core, seconds), ROWS, BACKGROUND, values=values).audit
        for seconds in (1e-9, 1e-5)
    )
    assert (fast.own.status, fast.own.tallies) == (slow.own.status, slow.own.tallies)
    assert fast.reference.resolution == slow.reference.resolution


def test_interactions_of_some_rows_are_no_pass(slowed):
    rows, background = WIDE[:50, :8], BACKGROUND[:, :8]
    values = shapcheck.exact(core, rows, background, interactions=True)
    report = shapcheck.audit(slowed(core, 1e-4), rows, background, values=values, time_limit=8)
    assert (report.own.status, report.own.wrong_rows) == ("unjudged", ())


def test_a_sample_says_what_it_can_miss():
    rows, background = WIDE[:50, :5], BACKGROUND[:, :5]
    values = true_values(core, rows, background)
    report = shapcheck.audit(core, rows, background, values=values, sample=10)
    assert report, report
    assert "a random 10 of your 50 rows" in text(report)
    assert "up to 25.9% of your rows could be wrong" in text(report)
    wrong = [
        shapcheck.audit(core, rows, background, values=-values, sample=10, seed=seed).own.wrong_rows
        for seed in (0, 0, 1)
    ]
    assert len(wrong[0]) == 10
    assert wrong[0] == wrong[1] != wrong[2]
    assert shapcheck.audit(core, rows, background, values=values, sample=99).audit.sample is None
    for bad in (0, 0.5, True, "3"):
        with pytest.raises(shapcheck.UsageError, match="sample must be a positive"):
            shapcheck.audit(core, rows, background, values=values, sample=bad)


def test_an_allowance_that_swallows_the_values_is_no_pass():
    def audit(values, **options):
        return shapcheck.audit(total, rows, 0 * rows[:1], values=values, **options)

    def total(x):
        return x.sum(axis=1)

    rows = 1e-4 * ROWS[:, :3]
    assert "decimals=2 allows" in audit(-rows, decimals=2).own.reason
    assert audit(rows.round(2), decimals=2).own.status == "unjudged"
    assert audit(rows / 5, tolerance=0.9).own.status == "unjudged"
    assert audit(rows, decimals=2)
    pairs = shapcheck.exact(total, rows, 0 * rows[:1], interactions=True).interactions
    assert audit(-pairs, decimals=2).own.status == "unjudged"
    # A few small rows may round to zero, but they may not hold other numbers.
    rows = np.r_[rows[:2], ROWS[2:, :3]]
    assert audit(rows.round(2), decimals=2)
    assert audit(np.r_[-rows[:1], rows[1:].round(2)], decimals=2).own.status == "unjudged"


@pytest.mark.parametrize(
    "options",
    [{}, {"background_weights": np.arange(6.0)}, {"link": "logit"}, {"groups": {"two": [0, 2]}}],
)
def test_estimates_stay_within_their_margin_and_close_in(options):
    rows, background = WIDE[:1, :5], WIDE[1:7, :5]
    problem = problem_of(models.read(chance, rows, background), rows, background, **options)
    true, random = problem.solve().values[0], np.random.default_rng(0)
    span = math.inf if "link" in options else 1.0
    found = estimate.estimates(problem, random, estimate.exponent(5), span, true.sum(axis=0))
    looks = list(islice(found, 9))
    assert all((np.abs(look.values - true) <= look.margin).all() for look in looks)
    assert all((look.margin <= look.proof).all() for look in looks)
    assert looks[-1].resolution < looks[0].resolution / 10
