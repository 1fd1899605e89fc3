"""ONNX tree ensembles are read as trees, and equal enumeration over onnxruntime's own output."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapcheck
from shapcheck import models
from shapcheck.cli import main
from shapcheck.contract.errors import UsageError

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
pd = pytest.importorskip("pandas")
helper, FLOAT = onnx.helper, onnx.TensorProto.FLOAT

MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
# Many cells lie on a threshold, just beside it in float64, or are missing.
CELLS = [0, 1, 2, 1 + 1e-12, 1.5, np.nan]
X, BACKGROUND = np.split(np.random.default_rng(0).choice(CELLS, (12, 4)), [5])


def model_of(nodes, inputs, outputs, version=3, **more):
    opsets = [helper.make_opsetid("ai.onnx.ml", version), helper.make_opsetid("", 18)]
    graph = helper.make_graph(nodes, "test", inputs, outputs, **more)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def tensor(name, shape, kind=FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def forest(seed=0, outputs=1, classes=0, width=4, low=-1, batch=None, **options):
    """Three full trees of depth 2, with every kind of test."""
    random, kind = np.random.default_rng(seed), "class" if classes else "target"
    leaves = [(t, n, k) for t in range(3) for n in range(3, 7) for k in range(outputs)]
    fields = {
        "nodes_treeids": np.repeat(range(3), 7).tolist(),
        "nodes_nodeids": [*range(7)] * 3,
        "nodes_featureids": random.integers(4, size=21).tolist(),
        "nodes_modes": [
            f"BRANCH_{random.choice(MODES)}" if at % 7 < 3 else "LEAF" for at in range(21)
        ],
        "nodes_values": random.choice([0.0, 1.0, 2.0], 21).tolist(),
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 3,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 3,
        "nodes_missing_value_tracks_true": random.integers(2, size=21).tolist(),
        f"{kind}_weights": random.uniform(low, 0.3, len(leaves)).tolist(),
    }
    for name, column in zip(("treeids", "nodeids", "ids"), zip(*leaves, strict=True), strict=True):
        fields[f"{kind}_{name}"] = column
    fields |= {"classlabels_int64s": range(classes)} if classes else {"n_targets": outputs}
    operator = "TreeEnsembleClassifier" if classes else "TreeEnsembleRegressor"
    results = [tensor("label", [None], onnx.TensorProto.INT64)] * bool(classes)
    results.append(tensor("y", [None, classes or outputs]))
    names = [each.name for each in results]
    node = helper.make_node(operator, ["x"], names, domain="ai.onnx.ml", **fields | options)
    return model_of([node], [tensor("x", [batch, width])], results)


def function_of(proto):
    session = runtime.InferenceSession(proto.SerializeToString())
    return lambda rows: session.run(None, {"x": rows.astype(np.float32)})[-1]


def assert_equals_enumeration(model, function, **options):
    found = shapcheck.exact(model, X, BACKGROUND, interactions=True, **options)
    true = shapcheck.exact(function, X, BACKGROUND, interactions=True)
    np.testing.assert_allclose(found.interactions, true.interactions, atol=1e-5)
    np.testing.assert_allclose(found.base, true.base, atol=1e-5)


def is_trees(model):
    return models.read(model, X, BACKGROUND).trees is not None


@given(st.integers(0, 999), st.integers(1, 2), st.sampled_from(["SUM", "AVERAGE", "MAX"]))
def test_regressors(seed, outputs, aggregate):
    proto = forest(seed, outputs, aggregate_function=aggregate, base_values=[0.5, 2.0][:outputs])
    assert is_trees(proto) == (aggregate != "MAX")
    assert_equals_enumeration(proto, function_of(proto))


@pytest.mark.parametrize(
    ("outputs", "classes", "transform"), [(1, 2, "LOGISTIC"), (3, 3, "SOFTMAX")]
)
def test_a_classifier_has_margins_and_probabilities(outputs, classes, transform):
    base = [0.5, 1.0, 2.0][:outputs]
    proto = forest(1, outputs, classes, post_transform=transform, base_values=base)
    assert is_trees(proto)
    assert_equals_enumeration(proto, function_of(forest(1, outputs, base_values=base)))
    chances = function_of(proto)
    assert_equals_enumeration(
        proto, lambda rows: chances(rows)[:, -outputs:], model_output="probability"
    )


def test_two_logistic_scores_and_a_product_with_one_as_exporters_write_them():
    proto = forest(3, 2, 2, post_transform="LOGISTIC")
    proto.graph.node[0].output[1] = "scores"
    proto.graph.node.append(helper.make_node("Mul", ["scores", "factor"], ["y"]))
    proto.graph.initializer.append(helper.make_tensor("factor", FLOAT, [], [1]))
    assert is_trees(proto)
    scores = function_of(forest(3, 2))
    assert_equals_enumeration(proto, lambda rows: scores(rows)[:, 1])
    proto.graph.initializer[0].float_data[0] = 2
    assert not is_trees(proto)


def test_a_binary_forest_has_the_probabilities_of_both_classes():
    proto = forest(2, classes=2, low=0)
    assert is_trees(proto)
    assert_equals_enumeration(proto, function_of(proto))


def test_the_newer_operator_with_a_set_of_categories():
    def floats(*values):
        return onnx.numpy_helper.from_array(np.array(values, np.float32))

    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_modes=onnx.numpy_helper.from_array(np.array([1, 6, 3], np.uint8)),
        nodes_featureids=[0, 1, 2],
        nodes_splits=floats(1, 0, 1),
        membership_values=floats(0, 2, np.nan),
        nodes_truenodeids=[1, 0, 2],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 3],
        nodes_falseleafs=[0, 1, 1],
        nodes_missing_value_tracks_true=[1, 0, 1],
        leaf_targetids=[0] * 4,
        leaf_weights=floats(1, 2, 4, 8),
    )
    proto = model_of([node], [tensor("x", [None, 4])], [tensor("y", [None, 1])], version=5)
    assert is_trees(proto)
    assert_equals_enumeration(proto, function_of(proto))


def test_a_step_before_the_trees_makes_a_function():
    proto = forest()
    proto.graph.node[0].input[0] = "mixed"
    proto.graph.node.insert(0, helper.make_node("Softmax", ["x"], ["mixed"]))
    assert not is_trees(proto)
    assert_equals_enumeration(proto, function_of(proto))


def test_an_export_for_one_row_at_a_time():
    assert_equals_enumeration(forest(batch=1), function_of(forest()))


def test_one_input_for_each_column_is_matched_by_name():
    inputs = [tensor("debt", [None, 1]), tensor("income", [None, 1])]
    proto = model_of(
        [helper.make_node("Sub", ["debt", "income"], ["y"])], inputs, [tensor("y", None)]
    )
    rows = pd.DataFrame({"income": [5.0, 1.0], "debt": [3.0, 2.0]})
    assert shapcheck.exact(proto, rows[:1], rows[1:]).values.tolist() == [[-4, 1]]


def test_a_session_from_bytes_or_a_file(tmp_path):
    proto, path = forest(classes=2, post_transform="LOGISTIC"), tmp_path / "model.onnx"
    onnx.save(proto, path)
    for session in map(runtime.InferenceSession, (proto.SerializeToString(), path)):
        assert is_trees(session)
        assert_equals_enumeration(session, function_of(forest()))
    onnx.save(forest(5, classes=2, post_transform="LOGISTIC"), path)
    with pytest.raises(UsageError, match="may have changed"):
        shapcheck.exact(session, X, BACKGROUND)


def test_there_is_no_path_dependent_game():
    with pytest.raises(UsageError, match=r"needs a background.*Pass a background"):
        shapcheck.exact(forest(), X)


def test_an_audit_says_that_it_judges_the_export():
    report = shapcheck.audit(
        forest(),
        X,
        BACKGROUND,
        explainer=lambda rows: shapcheck.exact(function_of(forest()), rows, BACKGROUND).values,
    )
    assert report
    assert "judged as exported" in str(report)


def test_the_command_reads_a_wide_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    proto = forest(width=40)
    rows = pd.DataFrame(np.random.default_rng(0).integers(3, size=(8, 40))).add_prefix("c")
    values = pd.DataFrame(shapcheck.exact(proto, rows, rows).values, columns=rows.columns)
    rows.to_csv("rows.csv", index=False)
    command = ["audit", "model", "rows.csv", "--background", "rows.csv", "--values", "values.csv"]
    onnx.save(proto, "model")
    for factor, code in ((1, 0), (2, 1)):
        (factor * values).to_csv("values.csv", index=False)
        assert main(command) == code
        assert "judged as exported" in " ".join(capsys.readouterr().out.split())
    (tmp_path / "model").write_bytes(proto.SerializeToString()[:-40])
    assert main(command) == 2
    assert "as an ONNX model" in capsys.readouterr().err
