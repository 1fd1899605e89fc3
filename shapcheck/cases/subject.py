"""A model and its rows in neutral terms, so that their game can be solved and varied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapcheck import games
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.oracles import Oracle
from shapcheck.trees import shapley
from shapcheck.trees.ensemble import LEAF, Ensemble

Neutral = Ensemble | Oracle | Callable[[Floats], Floats]

MAX_TABLE_FEATURES = 12


@dataclass(frozen=True, eq=False)
class Subject:
    """Rows are encoded, and every result has a trailing axis of outputs, even for one output."""

    model: Neutral
    X: Floats
    background: Floats | None

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def has_table(self) -> bool:
        """Whether the table of all coalitions is small enough to compute."""
        rows = len(self.X) * (1 if self.background is None else len(self.background))
        return self.n_features <= MAX_TABLE_FEATURES and rows << self.n_features <= 2**18

    @property
    def unused(self) -> list[int]:
        """The features that the model is known never to read."""
        if isinstance(self.model, Ensemble):
            used = {j for tree in self.model.trees for j in tree.feature.tolist()}
        else:
            used = set(getattr(self.model, "used", range(self.n_features)))
        return [j for j in range(self.n_features) if j not in used]

    def predict(self, rows: Floats) -> Floats:
        if isinstance(self.model, Ensemble):
            return self.model.predict(rows)
        return np.asarray(self.model(rows), dtype=np.float64)[:, None]

    def explain(self, *, interactions: bool = False) -> Attribution:
        model, X, background = self.model, self.X, self.background
        if isinstance(model, Ensemble):
            return shapley.explain(model, X, background, interactions=interactions)
        if isinstance(model, Oracle):
            matrix = model.interactions(X, background)[..., None] if interactions else None
            base = model.v(X, (), background)
            return Attribution(model.values(X, background)[..., None], base[:, None], matrix)
        values = np.moveaxis(games.shapley_values(self.table), 1, -1)
        matrix = np.moveaxis(games.interaction_matrix(self.table), 1, -1) if interactions else None
        return Attribution(values, self.table[..., 0], matrix)

    @cached_property
    def table(self) -> Floats:
        """v(S) as `(n, K, 2^M)`."""
        if self.background is not None:
            return games.interventional_table(self.predict, self.X, self.background)
        assert isinstance(self.model, Ensemble), "only trees have a path-dependent game"
        return _cover_table(self.model, self.X)


def _cover_table(ensemble: Ensemble, X: Floats) -> Floats:
    known = games.coalitions(ensemble.n_features)
    rows = ensemble.rounded(X)
    table = np.zeros((len(X), ensemble.n_outputs, len(known))) + ensemble.base[:, None]
    for tree in ensemble.trees:
        outputs = slice(tree.output, tree.output + tree.value.shape[1])
        waiting = [(0, np.ones((len(X), len(known))))]
        while waiting:
            node, reach = waiting.pop()
            feature, left, right = tree.feature[node], tree.left[node], tree.right[node]
            if feature == LEAF:
                table[:, outputs] += reach[:, None] * tree.value[node, :, None]
                continue
            follows = tree.goes_left(np.array([node]), rows[:, feature], strict=ensemble.strict)
            both = tree.cover[left] + tree.cover[right]
            by_cover = tree.cover[left] / both if both else 0.5
            share = np.where(known[:, feature], follows[:, None], by_cover)
            waiting += [(left, reach * share), (right, reach * (1 - share))]
    return table
