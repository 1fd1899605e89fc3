"""The rules that a model's strongest pairs of features follow."""

from typing import Any

from shapcheck.audits.reference import one_output
from shapcheck.audits.session import spread
from shapcheck.patterns.relations import strongest_pairs
from shapcheck.patterns.rules import Structure
from shapcheck.tables.containers import take
from shapcheck.trees.model import TreeModel
from shapcheck.trees.truth import explain_model

# The most rows, and the most numbers in their interactions.
_ROWS, _NUMBERS = 2000, 2**25


def rules_of(
    read: TreeModel, X: Any, background: Any, names: tuple[str, ...], n_jobs: int | None
) -> tuple[tuple[Structure, ...], str]:
    """The rules, and a note on what they were read from. Of several outputs it is the last."""
    read = one_output(read, read.ensemble.n_outputs - 1)
    rows = take(X, spread(X.shape[0], max(1, min(_ROWS, _NUMBERS // len(names) ** 2))))
    exact = explain_model(read, rows, background, interactions=True, n_jobs=n_jobs)[0]
    found = strongest_pairs(rows, exact.values, exact.interactions, feature_names=names)
    source = f"the exact interactions of {rows.shape[0]:,} rows ({read.output})"
    return tuple(found), f"The rules say where the output is higher. They are read from {source}."
