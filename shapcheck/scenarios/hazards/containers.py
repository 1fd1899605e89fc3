"""Hazards in the types of the rows and the outputs: dtypes, memory order and containers.

The numbers are ordinary, and exact in each container. So the true values do not depend on the
container, and any difference comes from how the explainer reads it.

An explainer gets some containers only if it claims them: see docs/reference/models.md#input-traits.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.cases import Case
from shapcheck.contract import kinds
from shapcheck.oracles import Product, Step
from shapcheck.oracles.terms import Join
from shapcheck.scenarios import training
from shapcheck.scenarios.generators import FeatureScale, analytic_model
from shapcheck.scenarios.recipes import CaseEdit, EditContext, Hazard, Recipe
from shapcheck.scenarios.scenario import Scope, has_background, has_ordinary_case, holds_oracles

_Containers = tuple[str, str]

# Values are odd and thresholds even, so cutting off a fraction lands on a threshold.
_WHOLE = FeatureScale(8.0, 4.0)


def _on_one_side_or_both(container: str) -> list[_Containers]:
    return [(container, container), (container, "array"), ("array", container)]


def _is_function_or_linear(scope: Scope) -> bool:
    return holds_oracles(scope) and not kinds.is_tree(scope.model_class)


def _integers(containers: _Containers, scale: FeatureScale = _WHOLE) -> Recipe:
    """Return a recipe with whole numbers in each integer container, and halves in an array."""

    def edit(_: EditContext, case: Case) -> Case:
        X, background = (
            np.floor(rows) - 0.5 * (container == "array")
            for rows, container in zip(case.tables, containers, strict=True)
        )
        return replace(case, X=X, background=background)

    mixes = "uint8" not in containers
    return Recipe(scale=scale, edit=edit, containers=containers, whole=True, mixes=mixes)


def _alternate_whole_columns(_: EditContext, case: Case) -> Case:
    """Make the even columns of X whole, and the odd columns of the background."""
    X, background = case.tables
    is_odd = np.arange(case.n_features) % 2
    X, background = np.floor(X) - 0.5 * is_odd, np.floor(background) - 0.5 * (1 - is_odd)
    return replace(case, X=X, background=background)


def _frames(container: str, **constraints: Any) -> list[Recipe]:
    """Return recipes for a function or linear model, and for trees fitted on such a frame."""
    containers = container, container
    return [
        Recipe(containers=containers, where=_is_function_or_linear, **constraints),
        Recipe("*", containers=containers, trained_on=container, categorical=False, **constraints),
    ]


def sparse_recipes(container: str, **constraints: Any) -> list[Recipe]:
    """Return recipes for a sparse container. scikit-learn's excludes NaN and categories."""
    recipe = Recipe(containers=(container, container), needs="sparse", **constraints)

    def is_sklearn(scope: Scope) -> bool:
        return kinds.library_of(scope.model_class) == "sklearn"

    return [
        replace(recipe, where=lambda scope: recipe.where(scope) and not is_sklearn(scope)),
        replace(
            recipe,
            where=lambda scope: recipe.where(scope) and is_sklearn(scope),
            missing=False,
            categorical=False,
        ),
    ]


def _sparse(*containers: str, **constraints: Any) -> list[Recipe]:
    def zeros(_: EditContext, case: Case) -> Any:
        return np.zeros(case.n_features)

    return [
        each for name in containers for each in sparse_recipes(name, cells=zeros, **constraints)
    ]


float32 = Hazard(
    "float32",
    "container",
    "float32 rows, background or both",
    (Recipe(containers=pair) for pair in _on_one_side_or_both("float32")),
    ["float32"],
    search=0,
    also_for=["conditional"],
)
integers = Hazard(
    "integers",
    "container",
    "Integer rows or background, beside fractions that an integer buffer would cut off",
    [
        *map(_integers, [*_on_one_side_or_both("int64"), ("uint8", "uint8")]),
        # Negative, and beyond 32 bits. float32 holds them exactly.
        _integers(("int64", "int64"), FeatureScale(-(2.0**33), 2.0**14)),
    ],
    ["integer"],
    also_for=["conditional"],
)
memory_order = Hazard(
    "memory-order",
    "container",
    "Fortran order, and views with gaps or negative strides",
    (
        Recipe(containers=pair, mixes="array" not in pair)
        for pair in [*_on_one_side_or_both("fortran")[:2], ("view",) * 2, ("reversed-view",) * 2]
    ),
    ["strided"],
    search=0,
    also_for=["conditional"],
)
dataframes = Hazard(
    "dataframes",
    "container",
    "DataFrames whose column labels and index are not in sorted order, or whose index repeats",
    [
        # These models have no column names. `fitted-dataframes` has models that do.
        Recipe(containers=("frame", "frame"), fitted=False),
        Recipe(containers=("numbered-frame", "numbered-frame"), where=_is_function_or_linear),
        Recipe(containers=("repeated-index", "repeated-index"), where=_is_function_or_linear),
    ],
    ["dataframe"],
    also_for=["conditional"],
    groups=["explanation"],
)
column_dtypes = Hazard(
    "column-dtypes",
    "container",
    "DataFrames with integer columns beside fractional ones, or with nullable dtypes",
    [
        *_frames("mixed-frame", scale=_WHOLE, edit=_alternate_whole_columns),
        *_frames("nullable-frame"),
    ],
    ["dataframe"],
    search=0,
)
sparse = Hazard(
    "sparse",
    "container",
    "Sparse matrices, with absent entries in the rows and in the background",
    [
        *_sparse("csr", "csc"),
        # CatBoost takes SciPy's sparse matrices, and not its sparse arrays.
        *_sparse(
            "csr-array",
            where=lambda s: has_ordinary_case(s) and kinds.library_of(s.model_class) != "catboost",
        ),
    ],
    ["sparse"],
)
sparse_storage = Hazard(
    "sparse-storage",
    "container",
    "Sparse matrices that store zeros, or whose entries are unsorted or come twice",
    [
        *_sparse("csr-stored-zeros", "csr-unsorted"),
        # SciPy adds duplicates up, and the tree libraries each take one of them.
        *_sparse("csr-duplicates", where=_is_function_or_linear),
    ],
    ["sparse"],
)

_WITH_NA = partial(
    Recipe, containers=("na-frame", "na-frame"), needs="nan", whole=False, missing=True
)
pandas_na = Hazard(
    "pandas-na",
    "container",
    "DataFrames with nullable dtypes, in which pd.NA marks the missing values",
    [
        _WITH_NA(
            cells=lambda _, case: np.full(case.n_features, np.nan),
            smooth=False,
            returns="float64",
            where=has_background,
        ),
        # CatBoost does not predict on pd.NA.
        _WITH_NA(
            "* -catboost.*",
            training=training.in_training(np.nan),
            trained_on="frame",
            categorical=False,
        ),
    ],
    ["dataframe", "nullable", "nan", "pd_na"],
    search=0,
)
single_row = Hazard(
    "single-row",
    "container",
    "One row as a Series or a one-dimensional array",
    [
        Recipe(containers=("vector", "array"), rows=1),
        Recipe(containers=("series", "frame"), rows=1, fitted=False),
    ],
    ["single_row"],
    search=0,
    also_for=["multi_output"],
)


def _native(container: str, library: str) -> Recipe:
    """Return a recipe for a library's container, which is built without further options."""
    return Recipe(
        options={"missing": None},
        containers=(container, "array"),
        categorical=False,
        where=lambda scope: kinds.library_of(scope.model_class) == library,
    )


native_containers = Hazard(
    "native-containers",
    "container",
    "Rows in XGBoost's DMatrix or CatBoost's Pool",
    [_native("dmatrix", "xgboost"), _native("pool", "catboost")],
    ["native"],
    search=0,
)
_REORDERED = partial(Recipe, containers=("frame", "rotated-frame"), where=has_background)
column_order = Hazard(
    "column-order",
    "container",
    "A DataFrame whose columns are in another order than those of the background and the model",
    [
        _REORDERED(returns="float64"),
        _REORDERED("*", trained_on="rotated-frame", categorical=False),
    ],
    ["dataframe", "column_order"],
    also_for=["multi_output"],
)


def _with_whole_outputs(_: EditContext, case: Case) -> Case:
    """Make the weights whole. They are quarters, and further outputs take quarters of those."""
    return replace(case, model=case.model.scaled(16) or case.model)


def _as_rule(join: Join) -> CaseEdit:
    """Return an edit that makes the model one rule, whose inequalities the first row meets."""

    def edit(context: EditContext, case: Case) -> Case:
        used = range(1 if context.scope.is_additive else min(3, case.n_features))
        rule = Product(1.0, tuple(Step(j, ">", 0.5) for j in used), join)
        X, background = (rows.copy() for rows in case.tables)
        # For an AND, no feature of any row lowers the output.
        X[: None if join == "and" else 1], background[0] = 1.25, -0.75
        return replace(
            case, model=analytic_model([rule], case.n_features), X=X, background=background
        )

    return edit


def _claims(trait: str, scope: Scope) -> bool:
    return trait in scope.supported


def _has_one_output(scope: Scope) -> bool:
    return scope.model_class == kinds.CALLABLE


output_types = Hazard(
    "output-types",
    "output",
    "Functions that return integers, booleans, float32, or a Series or a DataFrame",
    [
        Recipe(returns="int64", smooth=False, edit=_with_whole_outputs),
        Recipe(returns="pandas for pandas", containers=("frame", "frame")),
        Recipe(returns="float32", smooth=False, mixes=False),
        Recipe(returns="bool", edit=_as_rule("and"), where=_has_one_output, mixes=False),
        # Usual right code misreads the last two without an error, so an explainer must claim them.
        # np.diff drops the sign of a boolean gain, and two slices of a Series align by label.
        Recipe(
            returns="bool",
            edit=_as_rule("xor"),
            where=lambda scope: _has_one_output(scope) and _claims("boolean_output", scope),
            mixes=False,
        ),
        Recipe(returns="pandas", where=partial(_claims, "pandas_output")),
    ],
    search=0,
    also_for=["multi_output"],
)
