"""Audits of Owen values: of objects with a clustering, and of stored values."""

import numpy as np
import pytest

import shapcheck
from shapcheck.cli import main
from shapcheck.cli.files.sheets import Dialect
from shapcheck.cli.files.values import load_hierarchy
from shapcheck.games.hierarchies import linkage
from tests.truth.test_owen import balanced, chain, interventional, random_merges

shap = pytest.importorskip("shap")
pd = pytest.importorskip("pandas")


def model(rows):
    rows = np.asarray(rows)
    return np.tanh(rows[:, 0] * rows[:, 1] * rows[:, 4]) + np.sin(rows.sum(axis=1) / 2)


def table(width):
    rows = np.random.default_rng(0).normal(size=(6, width))
    return rows[:3], rows[3:]


def masker(background, merges):
    return shap.maskers.Partition(background, clustering=linkage(merges))


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("kind", ["PartitionExplainer", "ExactExplainer", "PermutationExplainer"])
def test_an_object_is_held_to_its_own_hierarchy(kind):
    X, background = table(5)
    report = shapcheck.audit(
        model, X, explainer=getattr(shap, kind)(model, masker(background, chain(5)))
    )
    assert report, report
    true = interventional(model, X, background, chain(5))
    np.testing.assert_allclose(report.exact.values, true, atol=1e-12)
    distance = np.abs(true - shapcheck.exact(model, X, background).values).max()
    assert f"to Shapley values, a value moves by up to {distance:.3g}" in words(report)


@pytest.mark.parametrize(
    ("width", "given", "fix"),
    [(32, {}, {"max_evals": 684}), (5, {"fixed_context": 1}, {"fixed_context": None})],
)
def test_an_early_stop_gets_its_cost_and_a_fix_that_works(width, given, fix):
    X, background = table(width)
    own = masker(background, balanced(width))
    explainer = shap.PartitionExplainer(model, own, **given)
    report = shapcheck.audit(model, X, explainer=explainer)
    assert (report.own.status, report.own.cause_key) == ("unjudged", "stopped-early")
    assert f"up to {report.own.tallies[0].error:.3g} off" in words(report)
    assert "pass {}={} to the explainer".format(*next(iter(fix.items()))) in words(report)
    assert "not ruled out" not in words(report)
    assert shapcheck.audit(model, X, explainer=shap.PartitionExplainer(model, own, **fix))

    stored = explainer(X)
    assert shapcheck.audit(model, X, background, values=stored).own.cause_key == "stopped-early"
    assert shapcheck.audit(model, X, background, values=explainer(X, **fix))
    bare = shapcheck.audit(model, X, background, values=stored.values, hierarchy=own.clustering)
    assert bare.failures
    assert ("needs max_evals=684" in words(bare)) == (width == 32)


@pytest.mark.parametrize("kind", ["PartitionExplainer", "PermutationExplainer"])
def test_a_subclass_that_passes_its_arguments_on_is_read(kind):
    class Logged(getattr(shap, kind)):
        def __call__(self, *given, **options):
            return super().__call__(*given, **options)

    X, background = table(5)
    assert shapcheck.audit(model, X, explainer=Logged(model, masker(background, chain(5))))


def test_an_early_stop_is_no_excuse_for_a_bug():
    class Swapping(shap.PartitionExplainer):
        def explain_row(self, *row, **options):
            found = super().explain_row(*row, **options)
            return found | {"values": found["values"][::-1]}

    X, background = table(6)
    explainer = Swapping(model, masker(background, balanced(6)), max_evals=10)
    assert shapcheck.audit(model, X, explainer=explainer).own.status == "failed"


def test_a_chain_is_sampled_and_an_early_stop_on_it_never_passes():
    X, background = table(30)

    def nearly_a_sum(rows):
        return 100 * rows[:, -1] + np.tanh(rows[:, :-1].sum(axis=1))

    explainer = shap.PartitionExplainer(nearly_a_sum, masker(background, chain(30)))
    report = shapcheck.audit(nearly_a_sum, X[:1], explainer=explainer)
    assert report.own.status == "unjudged"
    assert "stops early" in report.own.reason
    with pytest.raises(shapcheck.UsageError, match="more balanced hierarchy"):
        shapcheck.audit(model, X, background, hierarchy=chain(30))


def test_a_sampled_reference_tells_owen_values_from_shapley_values():
    X, background, last = np.ones((1, 30)), np.zeros((1, 30)), np.eye(30)[[-1]]

    def every(rows):
        return rows[:, -8:].prod(axis=1)

    owen, shapley = np.zeros((2, 1, 30))
    owen[0, -7:], shapley[0, -8:] = 0.5 ** np.arange(7, 0, -1), 1 / 8
    owen[0, -8] = 0.5**7
    options = {"hierarchy": chain(30), "time_limit": 5}
    right = shapcheck.audit(every, X, background, values=owen, **options)
    assert right, right
    assert right.audit.reference is not None
    for wrong in (shapley, last):
        assert not shapcheck.audit(every, X, background, values=wrong, **options)


@pytest.fixture(scope="module")
def forest():
    ensemble = pytest.importorskip("sklearn.ensemble")
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 5)), columns=[*"abcde"])
    return ensemble.ExtraTreesRegressor(2, max_depth=5, random_state=0).fit(rows, model(rows)), rows


def test_the_hierarchy_follows_the_columns_of_x(forest):
    (trees, rows), merges = forest, random_merges(5, 1)
    X, background, shuffled = rows[:3], rows[3:9], rows[[*"cdeab"]]
    explainer = shap.PartitionExplainer(trees.predict, masker(background, merges))
    assert shapcheck.audit(trees, shuffled[:3], explainer=explainer, search=False)
    assert shapcheck.audit(trees, shuffled[:3], background, values=explainer(X))
    true = shapcheck.exact(trees, shuffled[:3], background, hierarchy=merges).values
    assert shapcheck.audit(trees, shuffled[:3], background, values=true, hierarchy=merges)
    assert shapcheck.audit(trees, shuffled[:3], background, hierarchy=merges, search=False)
    plain = shapcheck.exact(trees, X, background)
    wrong = shapcheck.audit(trees, X, background, values=plain, hierarchy=merges)
    assert wrong.own.cause_key == "hierarchy-ignored"
    with pytest.raises(shapcheck.UsageError, match="has another hierarchy"):
        shapcheck.audit(trees, X, explainer=explainer, hierarchy=chain(5))


def test_a_coalition_explainer_with_a_binary_or_a_flat_tree():
    pytest.importorskip("shap", "0.51")
    X, background = (pd.DataFrame(each, columns=[*"abcde"]) for each in table(5))

    def audited(tree):
        own = shap.CoalitionExplainer(model, masker(background, chain(5)), partition_tree=tree)
        return shapcheck.audit(model, X, explainer=own)

    assert "are Owen values" in words(
        binary := audited({"x": ["a", {"y": ["c", "e"]}], "z": {"u": ["b"], "v": ["d"]}})
    )
    assert binary
    assert audited({"all": [*"edcba"]})
    with pytest.raises(shapcheck.UsageError, match=r"holds \['a', 'b', 'c'\]"):
        audited({"x": [*"abc"], "y": [*"de"]})


def test_the_command_reads_a_hierarchy(forest, tmp_path, monkeypatch):
    (trees, rows), matrix = forest, linkage(chain(5))
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("joblib").dump(trees, "model.joblib")
    rows[:4].to_csv("rows.csv", index=False)
    np.save("values.npy", shapcheck.exact(trees, rows[:4], hierarchy=matrix).values)
    np.savetxt("linkage.csv", matrix, delimiter=",")
    command = ["audit", "model.joblib", "rows.csv", "--allow-pickle", "--values", "values.npy"]
    assert main([*command, "--hierarchy", "linkage.csv"]) == 0


@pytest.mark.parametrize("form", [{}, {"delimiter": ";", "newline": ";\r\n"}, {"fmt": "%g"}])
def test_a_hierarchy_is_read_as_numpy_and_spreadsheets_save_it(form, tmp_path):
    np.savetxt(tmp_path / "linkage.txt", matrix := linkage(chain(5)), **form)
    np.testing.assert_array_equal(load_hierarchy(tmp_path / "linkage.txt", Dialect())[0], matrix)


def test_a_cluster_with_a_negative_distance_stays_whole_by_design():
    X, background = table(5)
    own = masker(background, chain(5))
    assert shapcheck.audit(
        model, X, explainer=shap.PartitionExplainer(model, own, max_evals=np.inf)
    )
    own.clustering[1, 2] = -1
    explainer = shap.PartitionExplainer(model, own)
    for given in ({"explainer": explainer}, {"values": explainer(X)}):
        report = shapcheck.audit(model, X, background, **given)
        assert (report.own.status, report.own.cause_key) == ("unjudged", "stopped-early")
        assert "a clustering without negative distances" in words(report)
    assert explainer._clustering[1, 2] == -1
