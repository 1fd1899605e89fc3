import numpy as np
import pytest

from shapcheck import UsageError
from shapcheck.oracles import and_model, or_model
from shapcheck.patterns import decompose


def test_the_published_and():
    game = decompose(and_model([0.8, 0.4]), [0.9, 0.5])
    found = np.ravel([game.v(), game.v(0), game.v(1), game.v(1, 0)])
    assert found == pytest.approx([0.12, 0.6, 0.2, 1])
    assert [(m.coalition, m.weight) for m in game.marginals(0)] == [((), 0.5), ((1,), 0.5)]
    assert [m.contribution[0] for m in game.marginals(0)] == pytest.approx([0.48, 0.8])
    assert game.values[0] == pytest.approx([0.64, 0.24])
    assert game.main_effects[0] == pytest.approx([0.48, 0.08])
    assert game.interactions[0, 0, 1] == pytest.approx(0.16)


def test_weighted_marginals_of_a_function_are_its_values():
    oracle = or_model([0.5, 0.25, 0.75, 0.5])
    X, background = np.random.default_rng(0).uniform(size=(2, 6, 4))
    game = decompose(lambda rows: oracle(rows)[:, None], X, background)
    assert [24 * m.weight for m in game.marginals(2)] == pytest.approx([6, 2, 2, 2, 2, 2, 2, 6])
    for i, expected in enumerate(oracle.values(X, background).T):
        total = sum(m.weight * m.contribution for m in game.marginals(i))
        assert total == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "background", "message"),
    [
        (np.sum, None, "needs a background"),
        (np.sum, [[0, 0, 0]], "background has 3"),
        (np.sum, np.zeros((0, 2)), "rows, features"),
        (np.abs, [[0, 0]], "one number a row"),
        ("a model", [[0, 0]], "model.predict"),
    ],
)
def test_bad_input(model, background, message):
    with pytest.raises(UsageError, match=message):
        decompose(model, [1, 2], background)


def test_a_feature_that_does_not_exist():
    with pytest.raises(UsageError, match="0 … 1"):
        decompose(and_model([0.5, 0.5]), [0, 0]).marginals(2)
