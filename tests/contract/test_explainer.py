import numpy as np
import pytest

import shapcheck
from shapcheck.contract.attribution import as_attribution
from shapcheck.contract.errors import BadOutput


def function(model, X):
    return X


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs `game`"),
        ({"game": "interventonal"}, "Did you mean 'interventional'"),
        ({"game": "interventional", "modles": "x"}, "Did you mean 'models'"),
        ({"game": "interventional", "models": "xgb"}, "Unknown model 'xgb'"),
        ({"game": "interventional", "models": []}, "is empty"),
        ({"game": "interventional", "unsupported": "NaNs"}, "Unknown trait"),
        ({"game": "interventional", "max_features": 0}, "positive integer"),
        ({"game": "interventional", "precision": "float16"}, "Unknown precision"),
        ({"game": "interventional", "sampling": True}, "must take `seed` and `budget`"),
        ({"game": "path_dependent"}, "needs a tree model's covers"),
    ],
)
def test_a_wrong_declaration_says_what_to_do(options, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        shapcheck.explainer(**options)(function)


def test_only_the_named_arguments_are_passed():
    explainer = shapcheck.explainer(game="interventional")(lambda X, extra=5: (X, extra))
    assert explainer.run(model=1, X=2, background=3, interactions=False) == (2, 5)
    assert explainer(7) == (7, 5)


def test_an_argument_that_cannot_be_supplied_is_named():
    with pytest.raises(shapcheck.UsageError, match="cannot supply the argument 'data'"):
        shapcheck.explainer(game="interventional")(lambda model, data: None)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "real numbers, not None"),
        ({"values": 1}, "not a dict"),
        (np.zeros((2, 4)), "from_bias_column"),
        (np.zeros((3, 2)), r"must have shape \(2, 3\)"),
        (np.zeros((2, 3), dtype=complex), "real numbers"),
        ((np.zeros((2, 3)), np.zeros(3)), "one base value for each row"),
        ((np.zeros((2, 3)), 0, np.zeros((2, 3))), "interactions array"),
        ((1, 2, 3, 4), "tuple of length 4"),
    ],
)
def test_axes_and_types_are_never_guessed(returned, message):
    with pytest.raises(BadOutput, match=message):
        as_attribution(returned, (2, 3))


def test_the_layout_helpers_reach_the_one_layout():
    values = np.arange(24.0).reshape(2, 4, 3)
    by_class = np.concatenate([values.transpose(0, 2, 1), np.ones((2, 3, 1))], axis=2)
    split, base = shapcheck.from_bias_column(by_class)
    assert np.array_equal(split, values)
    assert np.array_equal(base, np.ones((2, 3)))
    assert np.array_equal(shapcheck.from_class_first([values[..., k] for k in range(3)]), values)
    matrix = shapcheck.from_whole_pairs([[[9, 4], [4, 9]]], [[5, 1]])
    assert matrix.tolist() == [[[3, 2], [2, -1]]]


def test_the_advice_on_lightgbms_flat_layout_gives_the_right_shape():
    flat = np.zeros((5, 3 * 7))
    with pytest.raises(BadOutput, match=r"from_bias_column\(array.reshape\(-1, 3, 7\)\)"):
        as_attribution(flat, (5, 6, 3))
    assert shapcheck.from_bias_column(flat.reshape(-1, 3, 7))[0].shape == (5, 6, 3)
