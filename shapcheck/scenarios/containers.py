"""Hazards in the form of the rows: dtypes, memory order, DataFrames and sparse matrices."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.contract import kinds
from shapcheck.contract.extras import installed
from shapcheck.scenarios.draws import Axis, matrix
from shapcheck.scenarios.ordinary import ordinary_cases
from shapcheck.scenarios.scenario import any_model, declare
from shapcheck.scenarios.scope import Scope

Pair = tuple[str, str]


def _mixes(container: str) -> list[Pair]:
    return [(container, container), (container, "array"), ("array", container)]


@declare(edges=_mixes("float32"), traits=["float32"], search=0.25)
def float32(draw: st.DrawFn, scope: Scope, containers: Pair) -> Case:
    """float32 rows, background or both."""
    return replace(draw(ordinary_cases(scope)), containers=containers)


@declare(edges=[*_mixes("int64"), ("uint8", "uint8")], traits=["integer"], search=0.5)
def integers(draw: st.DrawFn, scope: Scope, containers: Pair) -> Case:
    """Integer rows or background, beside fractions that an integer buffer would cut off."""
    case = draw(ordinary_cases(scope, axis=Axis(8.0, 4.0)))
    assert case.background is not None
    # Values are odd and thresholds even, so cutting off the fraction lands on a threshold.
    X, background = (
        rows - 0.5 * (container == "array")
        for rows, container in zip((case.X, case.background), containers, strict=True)
    )
    return replace(case, X=X, background=background, containers=containers)


@declare(
    edges=[*_mixes("fortran")[:2], ("view", "view"), ("reversed-view", "reversed-view")],
    traits=["strided"],
    search=0.25,
)
def memory_order(draw: st.DrawFn, scope: Scope, containers: Pair) -> Case:
    """Fortran order, and views with gaps or negative strides."""
    return replace(draw(ordinary_cases(scope)), containers=containers)


@declare(
    edges=["frame", "numbered-frame"],
    # A tree model that meets DataFrames was fitted on one. The fitted scenarios cover that.
    fits=lambda scope: scope.model_class == kinds.CALLABLE and installed("pandas"),
    traits=["dataframe"],
    search=0.25,
)
def dataframes(draw: st.DrawFn, scope: Scope, container: str) -> Case:
    """DataFrames whose column labels and index are not in sorted order."""
    return replace(draw(ordinary_cases(scope)), containers=(container, container))


@declare(
    edges=["csr", "csr", "csc"],
    fits=lambda scope: any_model(scope) and scope.can("sparse") and installed("scipy"),
    traits=["sparse"],
    search=0.25,
)
def sparse(draw: st.DrawFn, scope: Scope, container: str) -> Case:
    """Sparse matrices, with absent entries in the rows and in the background."""
    case = draw(ordinary_cases(scope))
    assert case.background is not None
    X, background = (
        np.where(matrix(draw, (0, 1), *rows.shape), rows, 0.0) for rows in (case.X, case.background)
    )
    return replace(case, X=X, background=background, containers=(container, container))
