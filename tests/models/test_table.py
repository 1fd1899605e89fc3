"""`models="ensemble"`: trees as a plain table of nodes."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import shapcheck
from fixtures.mutants.treeshap import treeshap
from shapcheck.models import registry
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.nodes import Leaf, Split, flatten


def test_the_table_has_the_documented_columns_and_its_first_tree_holds_the_intercept():
    trees = (
        flatten(Split(1, 0.5, Leaf(1.0, 3), Leaf(2.0, 1), nan_left=False)),
        flatten(Split(0, -1.0, Leaf(4.0, 2), Leaf(8.0, 2), nan_left=True)),
    )
    table = registry.write(Ensemble(trees, 3, np.array([10.0])), "ensemble")
    assert type(table) is dict
    assert {name: column.tolist() for name, column in table.items()} == {
        "tree": [0, 0, 0, 1, 1, 1],
        "output": [0, 0, 0, 0, 0, 0],
        "feature": [1, -1, -1, 0, -1, -1],
        "threshold": [0.5, 0, 0, -1, 0, 0],
        "left": [1, -1, -1, 4, -1, -1],
        "right": [2, -1, -1, 5, -1, -1],
        "missing": [2, -1, -1, 4, -1, -1],
        "cover": [4, 3, 1, 4, 2, 2],
        "value": [0, 11, 12, 0, 4, 8],
    }


def on_table(table, X, background=None, interactions=False, *, passes=np.less_equal, nan="missing"):
    """TreeSHAP on the table, with hooks for two mistakes."""
    outputs, trees = table["output"].max() + 1, []
    for root in np.unique(table["tree"], return_index=True)[1]:
        # The reference code starts at node 0, so the root is copied there.
        own = {name: np.append(column[root], column[1:]) for name, column in table.items()}
        own["value"] = own["value"][:, None] * np.eye(outputs)[table["output"][root]]
        trees.append(SimpleNamespace(**own, weight=1.0))

    def goes_left(tree, node, x):
        nan_left = getattr(tree, nan)[node] == tree.left[node]
        return np.where(np.isnan(x), nan_left, passes(x, tree.threshold[node]))

    forest = SimpleNamespace(
        trees=trees, offset=np.zeros(outputs), goes_left=goes_left, read=np.asarray
    )
    return treeshap(forest, X, background, interactions)


def check(game, select, **mistake):
    @shapcheck.explainer(game=game, models="ensemble", precision="float64")
    def mine(model, X, background, interactions):
        return on_table(model, X, background, interactions, **mistake)

    return shapcheck.check(mine, profile="quick", select=select, cases_dir=None)


@pytest.mark.parametrize("game", ["path_dependent", "interventional"])
def test_a_right_treeshap_passes_the_tree_hazards(game):
    report = check(game, ["values", "ties*", "nan*", "several-outputs", "*cover*", "repeated-f*"])
    assert report, report
    assert len({each.scenario for each in report.results if each.status == "passed"}) >= 5


@pytest.mark.parametrize(
    ("select", "mistake", "cause"),
    [("ties*", {"passes": np.less}, "threshold"), ("nan*", {"nan": "right"}, "issing")],
)
def test_a_wrong_one_fails_with_its_cause(select, mistake, cause):
    report = check("path_dependent", [select, "values"], **mistake)
    assert not report
    assert all(cause in each.failure.cause for each in report.results if each.failure)


def test_it_imports_no_tree_library():
    code = (
        "import shapcheck, sys\n"
        "mine = shapcheck.explainer(game='path_dependent', models='ensemble')(lambda model, X: X)\n"
        "assert not shapcheck.check(mine, select=['ordinary', 'values'], cases_dir=None)\n"
        "assert not {'sklearn', 'xgboost', 'lightgbm', 'catboost'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
