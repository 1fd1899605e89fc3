"""One of each thing that a package can add to shapcheck. pyproject.toml registers them."""

from dataclasses import replace
from itertools import permutations

import numpy as np

import shapcheck
from shapcheck import checks, scenarios


@shapcheck.explainer(game="interventional", max_features=5, unsupported=["sparse"])
def all_orders(model, X, background):
    X, background = np.asarray(X, dtype=float), np.asarray(background, dtype=float)
    orders = list(permutations(range(X.shape[1])))
    values = np.zeros(X.shape)
    for row, x in enumerate(X):
        for order in orders:
            hybrids = background.copy()
            for feature in order:
                before = model(hybrids).mean()
                hybrids[:, feature] = x[feature]
                values[row, feature] += (model(hybrids).mean() - before) / len(orders)
    return values, model(background).mean()


class Minimum:
    """min(x0, x1, x2). shapcheck draws its rows from the background's values, here 0 and 1."""

    background = np.array([[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]])

    def predict(self, X):
        return X.min(axis=1)

    def explain(self, X):
        # Against zeros, three ones share a gain. Against ones, the zeros in x share a loss.
        zeros = X == 0
        gain = self.predict(X)[:, None] / 3
        loss = zeros / np.maximum(zeros.sum(axis=1, keepdims=True), 1)
        return (gain - loss) / 2, 0.5


minimum = Minimum()


@scenarios.declare(edges=[1, -1])
def sorted_background(draw, scope, step):
    """A background whose columns are each sorted, upwards or downwards."""
    case = draw(scenarios.ordinary_cases(scope))
    return replace(case, background=np.sort(case.background, axis=0)[::step])


@checks.declare("behaviour")
def background_order(trial):
    """The order of the background rows does not matter."""
    if trial.case.background is None:
        raise checks.NotApplicable("the game has no background")
    reverse = trial.on(replace(trial.case, background=trial.case.background[::-1]))
    message = "The values change when the background is reversed."
    return trial.compare(message, trial.values, reverse.values, ("row", "feature"), terms=2)
