"""Images, sequences and several inputs in `exact` and `audit`, for functions of NumPy arrays."""

import pickle

import numpy as np
import pytest

import shapcheck
from shapcheck import cli
from shapcheck.contract.errors import UsageError

RANDOM = np.random.default_rng(0)
X, BACKGROUND = RANDOM.normal(size=(3, 2, 2, 2)), RANDOM.normal(size=(2, 2, 2, 2))
WEIGHTS, TABLE = RANDOM.normal(size=(2, 2, 2, 2)), RANDOM.normal(size=9)
INPUTS = RANDOM.integers(9, size=(3, 2)), RANDOM.normal(size=(3, 2, 2)).astype(np.float32)
BASELINES = np.zeros((1, 2), dtype=np.int64), np.zeros((1, 2, 2), dtype=np.float32)
MASK = np.array([[7, 7], [3, 5]])


def both(images):
    return np.tanh(np.einsum("nchw,kchw->nk", images, WEIGHTS))


def first(images):
    return both(images)[:, 0]


def of_two(ids, cells):
    assert (ids.dtype, cells.dtype) == (np.int64, np.float32)
    return TABLE[ids].prod(axis=1) * cells[:, 0, 1] + cells[:, 1].sum(axis=1)


def as_table(function, **options):
    """The values of the same function, written for flat rows."""
    flat = (each.reshape(len(each), -1) for each in (X, BACKGROUND))
    return shapcheck.exact(lambda rows: function(rows.reshape(-1, 2, 2, 2)), *flat, **options)


def test_values_have_the_shape_of_X_and_then_the_outputs():
    found, flat = (
        shapcheck.exact(both, X, BACKGROUND, interactions=True),
        as_table(both, interactions=True),
    )
    np.testing.assert_allclose(found.values, flat.values.reshape(3, 2, 2, 2, 2))
    np.testing.assert_allclose(found.interactions, flat.interactions)
    assert found.feature_names[3] == "x[0, 1, 1]"
    assert shapcheck.audit(both, X, BACKGROUND, values=found)


def test_a_hierarchy_and_an_index_count_the_cells():
    chain = np.array([[0, 1], *([j, j + 6] for j in range(2, 8))])
    chain = np.column_stack([chain, np.arange(7), np.arange(2, 9)])
    owen = shapcheck.exact(first, X, BACKGROUND, hierarchy=chain).values
    np.testing.assert_allclose(owen.reshape(3, 8), as_table(first, hierarchy=chain).values)
    assert shapcheck.audit(first, X, BACKGROUND, values=owen, hierarchy=chain)
    pairs = shapcheck.exact(first, X, BACKGROUND, index="sii")
    assert shapcheck.audit(first, X, BACKGROUND, values=pairs, index="sii")


@pytest.mark.parametrize("model", [of_two, lambda inputs: of_two(*inputs)])
def test_several_inputs_keep_their_dtypes(model):
    ids, cells = shapcheck.exact(model, INPUTS, BASELINES).values
    assert ids.shape == (3, 2)
    np.testing.assert_allclose(cells[:, 1], INPUTS[1][:, 1], atol=1e-6)
    np.testing.assert_allclose(cells[:, 0, 0], 0, atol=1e-6)
    assert shapcheck.audit(model, INPUTS, BASELINES, values=(ids, cells))
    assert shapcheck.audit(model, INPUTS, BASELINES, values=(ids[:, ::-1], cells)).failures


def test_a_tuple_of_rows_is_still_a_table():
    rows = (np.array([1.0, 2.0]), np.array([3.0, 5.0]))
    found = shapcheck.exact(lambda table: table.sum(axis=1), rows, ((0, 0), (0, 0)))
    np.testing.assert_allclose(found.values, rows)


def test_a_mask_gives_one_value_for_each_number_from_the_lowest():
    found = shapcheck.exact(first, X, BACKGROUND, groups=MASK)
    flat = as_table(first, groups={"7": [0, 1, 4, 5], "3": [2, 6], "5": [3, 7]})
    np.testing.assert_allclose(found.values, flat.values[:, [1, 2, 0]])
    assert found.feature_names == ("group 3", "group 5", "group 7")


def test_grouped_values_are_read_in_both_forms():
    values = shapcheck.exact(first, X, BACKGROUND, groups=MASK).values
    repeated = np.stack([values[:, [[2, 2], [0, 1]]]] * 2, axis=1)
    for given in (values, repeated):
        assert shapcheck.audit(first, X, BACKGROUND, groups=MASK, values=given)
        assert shapcheck.audit(first, X, BACKGROUND, groups=MASK, values=given * 1.1).failures
    repeated[1, 1, 0, 1] += 0.01
    with pytest.raises(UsageError, match="cells of a group have different values"):
        shapcheck.audit(first, X, BACKGROUND, groups=MASK, values=repeated)


def test_a_table_of_token_ids_takes_a_mask():
    def model(ids):
        return TABLE[ids].prod(axis=1)

    ids, padding, mask = (
        np.array([[1, 2, 3], [4, 5, 6]]),
        np.zeros((1, 3), int),
        np.array([1, 0, 1]),
    )
    values = shapcheck.exact(model, ids, padding, groups=mask).values
    assert shapcheck.audit(model, ids, padding, groups=mask, values=values[:, mask])


def test_a_list_for_each_output_is_read_unless_it_can_be_one_for_each_row():
    values = shapcheck.exact(both, X, BACKGROUND).values
    assert shapcheck.audit(both, X, BACKGROUND, values=[values[..., 0], values[..., 1]])
    with pytest.raises(UsageError, match="more than one way"):
        shapcheck.audit(both, X[:2], BACKGROUND, values=[values[:2, ..., 0], values[:2, ..., 1]])


def test_explanations_go_to_shap_and_back():
    pytest.importorskip("shap")
    for model, rows, background in ((both, X, BACKGROUND), (of_two, INPUTS, BASELINES)):
        found = shapcheck.exact(model, rows, background, interactions=True)
        assert shapcheck.audit(model, rows, background, values=found.to_shap())
        assert found.to_shap(interactions=True).shape == found.interactions.shape


def test_channels_on_the_wrong_axis_are_named():
    values = np.moveaxis(shapcheck.exact(first, X, BACKGROUND).values, 1, -1)
    report = shapcheck.audit(first, X, BACKGROUND, values=values)
    assert report.failures
    assert "channels-first and channels-last" in str(report)
    assert "x[0, 1, 0]" in str(report)


def test_an_explainer_function_gets_the_users_rows():
    def explain(ids, cells):
        found = shapcheck.exact(of_two, (ids, cells), BASELINES)
        return found.values, found.base

    def changing(inputs):
        found = explain(*inputs)
        inputs[1][:] = 0
        return found

    assert shapcheck.audit(of_two, INPUTS, BASELINES, explainer=explain)
    assert shapcheck.audit(of_two, INPUTS, BASELINES, explainer=changing).failures
    report = shapcheck.audit(of_two, INPUTS, BASELINES, explainer=lambda inputs: inputs[1])
    assert "The values have shape (3, 2, 2)" in str(report)


@pytest.mark.parametrize("side", [5, 40])
def test_wide_rows_are_sampled_or_get_no_pass(side):
    images = RANDOM.normal(size=(2, side, side))
    arguments = lambda rows: rows.sum(axis=(1, 2)), images, np.zeros((1, side, side))
    report = shapcheck.audit(*arguments, values=images)
    assert report if side == 5 else "too wide to sample" in str(report) and not report.failures
    assert not shapcheck.audit(*arguments, values=images[:, ::-1])
    assert shapcheck.audit(*arguments, values=images + 0.1).failures


def test_a_report_does_not_list_the_cells_of_a_patch():
    images, halves = RANDOM.normal(size=(2, 8, 8)), np.arange(8) // 4
    arguments = lambda rows: rows.sum(axis=(1, 2)), images, 0 * images
    report = shapcheck.audit(*arguments, groups=halves, values=np.ones((2, 2)))
    assert "32 cells" in str(report)


@pytest.mark.parametrize(
    ("rows", "background", "options", "message"),
    [
        (X, BACKGROUND[0], {}, r"background has the shape \(2, 2, 2\)"),
        (list(X), BACKGROUND, {}, "rows or inputs"),
        ((X, X[:2]), (X, X), {}, "same for every input"),
        (X, BACKGROUND, {"groups": np.arange(3)}, "broadcasts to one row"),
        (X, BACKGROUND, {"groups": MASK / 2}, "whole numbers"),
        ((X, X), (X, X), {"groups": MASK}, "groups must be a tuple"),
        (np.full((1, 2, 2, 2), 2**24), BACKGROUND, {}, "smaller codes"),
    ],
)
def test_unclear_input_is_refused(rows, background, options, message):
    with pytest.raises(UsageError, match=message):
        shapcheck.exact(lambda *inputs: first(inputs[0]), rows, background, **options)


def test_the_command_reads_and_writes_npy_files(tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    values = shapcheck.exact(both, X, BACKGROUND).values
    for name, array in {"X": X, "background": BACKGROUND, "values": values}.items():
        np.save(name, array)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(both))
    command = [
        "audit",
        "model.pkl",
        "X.npy",
        "--allow-pickle",
        "--background",
        "background.npy",
        "--values",
    ]
    assert cli.main([*command, "values.npy", "--write-exact", "exact.npy"]) == 0
    np.testing.assert_allclose(np.load("exact.npy"), values)
    assert cli.main([*command, "values.npy", "--write-exact", "exact.csv"]) == 0
    assert cli.main([*command, "exact.csv"]) == 0


def test_the_default_explainer_says_that_it_takes_no_groups():
    images = np.arange(16.0).reshape(2, 2, 4)
    with pytest.raises(UsageError, match="takes no groups"):
        shapcheck.audit(lambda x: x.sum(axis=(1, 2)), images, 0 * images, groups=np.arange(4) // 2)


def test_sums_for_each_token_are_sent_to_groups():
    X = np.arange(24.0).reshape(2, 3, 4)
    asked = {"model": lambda x: x.sum(axis=(1, 2)), "X": X, "background": 0 * X[:1]}
    with pytest.raises(UsageError, match=r"groups=np.arange\(3\)\[:, None\]"):
        shapcheck.audit(**asked, values=X.sum(axis=2))
    assert shapcheck.audit(**asked, values=X.sum(axis=2), groups=np.arange(3)[:, None])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda true: true[..., 1].swapaxes(2, 3), "axes 1 and 2 are swapped"),
        (lambda true: true[..., 2], "the values of output 2"),
    ],
)
def test_a_transposed_grey_image_and_another_class_are_named(spoil, cause):
    random = np.random.default_rng(0)
    weights, X = random.normal(size=(9, 3)), random.random((3, 1, 3, 3))
    asked = lambda x: np.tanh(x.reshape(len(x), -1) @ weights), X, 0 * X[:1]
    report = shapcheck.audit(*asked, values=spoil(shapcheck.exact(*asked).values), output=1)
    assert report.failures
    assert cause in " ".join(str(report).split())


def test_a_data_frame_beside_rows_with_more_axes_is_refused():
    flat = pytest.importorskip("pandas").DataFrame(np.ones((2, 6)))
    with pytest.raises(UsageError, match="so background cannot hold a DataFrame"):
        shapcheck.exact(lambda rows: rows.sum(axis=(1, 2)), np.ones((2, 2, 3)), flat)
