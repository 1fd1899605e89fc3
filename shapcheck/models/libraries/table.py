"""Trees as a plain table of nodes, which an explainer gets with `models="ensemble"`.

The table is a dict of equally long arrays, with one entry for each node of each tree. It needs no
tree library, and it can be sent to another language. `docs/reference/protocol.md` defines its
columns. It has no intercept, since the leaves of each output's first tree include it.
"""

from functools import partial
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.models.formats import Construction, in_rounds
from shapcheck.models.library import Library
from shapcheck.models.trees import Trees, tree_model
from shapcheck.tables.containers import numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree

Table = dict[str, Any]


def node_table(**columns: list[float]) -> dict[str, np.ndarray]:
    return {name: np.array(column) for name, column in columns.items()}


class NodeTables(Library):
    name = kinds.ENSEMBLE
    classes = writable = (kinds.ENSEMBLE,)

    def capabilities(self, model_class: str) -> set[str]:
        return {"nan", "inf", "multi_output", "fractional_covers"}

    def write(self, ensemble: Ensemble, model_class: str) -> Construction:
        columns: dict[str, list[float]] = {}
        first = 0
        for number, tree in enumerate(in_rounds(ensemble, ensemble.base)):
            is_leaf = tree.feature == LEAF
            left, right = (np.where(is_leaf, LEAF, first + at) for at in (tree.left, tree.right))
            own = {
                "tree": np.full(len(left), number),
                "output": np.full(len(left), tree.output),
                "feature": tree.feature,
                "threshold": np.where(is_leaf, 0.0, tree.threshold),
                "left": left,
                "right": right,
                "missing": np.where(tree.nan_left, left, right),
                "cover": tree.cover,
                "value": np.where(is_leaf, tree.value[:, 0], 0.0),
            }
            for name, column in own.items():
                columns.setdefault(name, []).extend(column.tolist())
            first += len(left)
        return Construction(node_table, columns)


def read_table(table: Table, n_features: int) -> Trees:
    """Read a table that `NodeTables.write` made. The table does not say how wide its rows are."""
    roots, trees = _roots(table).tolist(), []
    for root, end in zip(roots, [*roots[1:], None], strict=True):
        # These are copies, since an explainer may change the table.
        own = {name: column[root:end].copy() for name, column in table.items()}
        left, right = (np.maximum(own[side] - root, LEAF) for side in ("left", "right"))
        splits = own["feature"], own["threshold"], left, right
        nan_left, output = own["missing"] == own["left"], int(own["output"][0])
        trees.append(Tree(*splits, own["cover"], own["value"][:, None], nan_left, output))
    ensemble = Ensemble(tuple(trees), n_features, np.zeros(table["output"].max() + 1))
    return tree_model(table, ensemble, partial(_predict, table), model_class=kinds.ENSEMBLE)


def _roots(table: Table) -> Any:
    return np.unique(table["tree"], return_index=True)[1]


def _predict(table: Table, rows: Any) -> Floats:
    """Predict by the table's documented rules, against which each truth is checked."""
    X, roots = numbers(rows), _roots(table)
    at = np.tile(roots, (len(X), 1))
    while (moving := table["feature"][at] != LEAF).any():
        nodes = at[moving]
        x = X[moving.nonzero()[0], table["feature"][nodes]]
        side = np.where(x <= table["threshold"][nodes], table["left"][nodes], table["right"][nodes])
        at[moving] = np.where(np.isnan(x), table["missing"][nodes], side)
    outputs = table["output"][roots]
    leaves = table["value"][at]
    return np.column_stack([leaves[:, outputs == k].sum(axis=1) for k in np.unique(outputs)])


LIBRARY = NodeTables()
