"""Makes an ordinary case, and applies any number of recipes to it."""

from collections.abc import Mapping
from dataclasses import fields, replace
from random import Random
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case, Fitted, ModelSpec, Written
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.scenarios.draws import Axis, Draw, matrix, seeded, shuffled
from shapcheck.scenarios.fitted.training import fitted_case
from shapcheck.scenarios.ordinary import case_for, ordinary_model
from shapcheck.scenarios.recipe import Context, Recipe, Setup
from shapcheck.scenarios.scenario import without_training
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.trees import COVERS, Grower


def composed(scope: Scope, seed: int, recipes: Mapping[str, Recipe]) -> Case:
    """The case with all the recipes, which must agree. Their edits are made in this order.

    Each recipe draws from a generator of its own, so that dropping one changes little else.
    """
    demands = {name: value for each in recipes.values() for name, value in each.demands.items()}
    setup = Setup(**{each.name: demands.get(each.name) for each in fields(Setup)})
    placing = [name for name, recipe in recipes.items() if recipe.cells]
    if setup.fitted or not without_training(scope):
        case, special = fitted_case(scope, seed, setup, recipes)
    else:
        case, special = _written_case(scope, Random(seed), setup, len(placing)), {}
    for name, recipe in recipes.items():
        context = Context(Random(f"{seed}/{name}"), scope, setup.axis or Axis())
        if recipe.edit:
            case = _with_known_codes(recipe.edit(context, case), case)
        for side in recipe.sides if recipe.cells else ():
            rows = getattr(case, side)
            taken = special.get(side, np.zeros(rows.shape, dtype=np.bool_))
            chosen = _cells(context.random, taken, placing.index(name), len(placing))
            assert recipe.cells is not None
            change: dict[str, Any] = {side: np.where(chosen, recipe.cells(context, case), rows)}
            case, special[side] = _with_known_codes(replace(case, **change), case), taken | chosen
    return replace(case, containers=setup.containers or case.containers)


def ordinary_case(draw: Draw, scope: Scope, **setup: Any) -> Case:
    """A model in which three or four features interact, with a few rows and background rows.

    Args:
        setup: Fields of `Setup`, such as `features`, `rows` and `background`.
    """
    return composed(scope, seeded(draw).getrandbits(32), {"": Recipe(**setup)})


@st.composite
def ordinary_cases(draw: st.DrawFn, /, scope: Scope, **setup: Any) -> Case:
    """`ordinary_case` as a strategy."""
    return ordinary_case(draw, scope, **setup)


def _written_case(scope: Scope, random: Random, setup: Setup, special_rows: int) -> Case:
    axis, width = setup.axis or Axis(), scope.width(setup.features or random.randint(3, 5))
    used = sorted(shuffled(random, width)[: max(3, width - random.randint(0, 1))])
    model: ModelSpec
    if kinds.is_tree(scope.model_class):
        grower = Grower(random, scope, axis, setup.covers or COVERS, setup.outputs or 1)
        trees = setup.trees(grower, width) if setup.trees else grower.forest(used)
        model = Written(trees, width, random.choice((0.0, 0.5, -1.25)))
    else:
        smooth = setup.smooth is not False
        model = ordinary_model(random, scope, width, used, axis=axis, smooth=smooth)
    rows, background = setup.rows, setup.background
    if special_rows > 1:
        rows, background = rows or (2 if scope.sampling else special_rows + 3), background or 6
    return case_for(random, scope, model, axis=axis, rows=rows, background=background)


def _cells(random: Random, taken: Bools, turn: int, turns: int) -> Bools:
    """The free cells for one of several special values: a whole row, and some of the others."""
    chosen: Bools = matrix(random, range(turns + 1), *taken.shape) == 0
    if turns == 1 or len(taken) > turns:
        chosen[:turns] = (np.arange(turns) == turn)[:, None]
    elif not (chosen & ~taken).any():
        chosen.flat[np.flatnonzero(~taken)[:1]] = True
    return chosen & ~taken


def _with_known_codes(edited: Case, before: Case) -> Case:
    """An edit that is made for numbers leaves the codes of categories as they were."""
    columns = list(before.model.categorical) if isinstance(before.model, Fitted) else []
    if not columns:
        return edited
    assert before.background is not None
    assert edited.background is not None
    known = np.vstack([before.X, before.background])

    def restored(rows: Floats, old: Floats) -> Floats:
        rows = rows.copy()
        for j in columns:
            is_code = np.isclose(rows[:, [j]], known[:, j], 0, 0, equal_nan=True).any(axis=1)
            rows[:, j] = np.where(is_code, rows[:, j], np.resize(old[:, j], len(rows)))
        return rows

    X, background = restored(edited.X, before.X), restored(edited.background, before.background)
    return replace(edited, X=X, background=background)
