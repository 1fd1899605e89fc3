"""Hazards in how the background and the rows are made up."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.contract.arrays import Floats
from shapcheck.scenarios.draws import shuffled
from shapcheck.scenarios.ordinary import ordinary_cases
from shapcheck.scenarios.scenario import declare, with_background
from shapcheck.scenarios.scope import Scope


def _ordinary(draw: st.DrawFn, scope: Scope, rows: int = 4) -> tuple[Case, Floats]:
    case = draw(ordinary_cases(scope, background=rows))
    assert case.background is not None
    return case, case.background.copy()


@declare(edges=[1, 1, 2], fits=with_background, search=0.5)
def one_background_row(draw: st.DrawFn, scope: Scope, rows: int) -> Case:
    """A background of a single row, with one row to explain or several."""
    return draw(ordinary_cases(scope, rows=rows, background=1))


@declare(edges=[(5, 1), (1, 1, 6), (3, 1, 2, 1), (4,)], fits=with_background, search=0.5)
def repeated_background(draw: st.DrawFn, scope: Scope, counts: tuple[int, ...]) -> Case:
    """Background rows that come several times, and so weigh more."""
    case, distinct = _ordinary(draw, scope, len(counts))
    distinct[1:2] = -distinct[:1]
    repeated = np.repeat(distinct, counts, axis=0)
    return replace(case, background=repeated[shuffled(draw, len(repeated))])


@declare(edges=[1, -1], fits=with_background, search=0.5)
def dependent_columns(draw: st.DrawFn, scope: Scope, sign: int) -> Case:
    """Background columns that are copies or mirror images of each other."""
    case, background = _ordinary(draw, scope)
    column = np.concatenate([[1.75, -1.75], background[:, 0]])
    return replace(case, background=np.outer(column, sign ** np.arange(case.n_features)))


@declare(
    edges=["unlike the row", "like the row", "like one row", "all but two"], fits=with_background
)
def constant_columns(draw: st.DrawFn, scope: Scope, edge: str) -> Case:
    """Background columns with one value, which the explained rows share or do not."""
    case, background = _ordinary(draw, scope)
    columns, X = shuffled(draw, case.n_features)[: draw(st.integers(1, 2))], case.X.copy()
    if edge == "all but two":
        columns = list(range(case.n_features - 2))
    background[:, columns] = -X[0, columns] if edge == "unlike the row" else X[0, columns]
    if edge in ("like the row", "all but two"):
        X[:, columns] = X[0, columns]
    return replace(case, X=X, background=background)


@declare(edges=["among", "all", "alone", "mean", "but one"], fits=with_background, search=0.5)
def row_in_background(draw: st.DrawFn, scope: Scope, edge: str) -> Case:
    """The explained row is a background row, the whole background, or its mean."""
    case, others = _ordinary(draw, scope)
    row = case.X[:1]
    nearly = np.where(np.arange(case.n_features) == shuffled(draw, case.n_features)[0], -row, row)
    backgrounds = {
        "among": np.vstack([row, others]),
        "all": case.X,
        "alone": row,
        "mean": np.vstack([row + 1.5, row - 1.0, row - 0.5]),
        "but one": nearly,
    }
    return replace(case, background=backgrounds[edge])


@declare(edges=["exactly", "but for one value"], search=0.25)
def repeated_rows(draw: st.DrawFn, scope: Scope, edge: str) -> Case:
    """Explained rows that come twice, or nearly so, out of order."""
    case = draw(ordinary_cases(scope, rows=2))
    X = np.abs(case.X[[0, 1, 0, 1]]) * np.array([[1], [-1], [1], [-1]])
    if edge != "exactly":
        X[2, -1], X[3, 0] = -X[2, -1], -X[3, 0]
    return replace(case, X=X)


@declare(edges=[(1, 1, 1), (1, 1, 4), (3, 1, 3), (1, 4, 5), (2, 2, 2), (4, 4, 4)], search=0.5)
def small_shapes(draw: st.DrawFn, scope: Scope, shape: tuple[int, int, int]) -> Case:
    """One row or one feature, and equally many rows, features and background rows."""
    rows, features, background = shape
    return draw(ordinary_cases(scope, features=features, rows=rows, background=background))
