"""What it costs that an explainer object holds other background rows than the user may think."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.audits.row_sets import spread
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import OracleError, TooCostly, UsageError
from shapcheck.games import SHAPLEY, Game, Interventional
from shapcheck.models import Problem, Truth
from shapcheck.models.model import Work

_ROWS, _WORK = 30, Work(seconds=10.0)
_KEEP_ALL = "To keep them all, pass it shap.maskers.Independent(rows, max_samples=len(rows))."


def note_on(truth: Truth, given: Any, *, is_cut: bool) -> str:
    """`given` is the background that the user passed beside the object, if any."""
    game, model = truth.problem.game, truth.problem.model
    if not isinstance(game, Interventional):
        return ""
    few, size = truth[spread(len(truth), _ROWS)], game.background_size
    if given is None:
        return _for_unknown(few) if is_cut else ""
    given = model.schema.tables(truth.problem.X, given)[1]
    held, passed = (sorted(map(bytes, model.encode(rows))) for rows in (game.background, given))
    if held == passed:
        return ""
    is_part = set(held) <= set(passed)
    text = (
        f"The explainer kept {size:,} of your {len(passed):,} background rows"
        if is_part
        else f"The explainer holds {size:,} background rows that are not your {len(passed):,}"
    ) + ", and is judged on those."
    try:
        whole = _solved(few.problem, replace(game, background=given, weights=None))
    except (UsageError, OracleError):
        return f"{text} Exact values for all of yours could not be computed in time, to compare."
    shift = np.abs(whole.base - few.base).max()
    text += f" With all of yours, the base moves by {shift:.3g}, and {_moved(few, whole.values)}"
    return f"{text} {_KEEP_ALL}" if is_cut and is_part else text


def _for_unknown(few: Truth) -> str:
    """The values of one half of the rows differ from those of all by one standard error."""
    game = few.problem.game
    text = (
        f"The explainer holds {game.background_size} background rows, the most that shap keeps by "
        "default, and is judged on those. If it was given more, pass them as the background to "
        "see what that costs."
    )
    try:
        half = _solved(few.problem, game.with_background_rows(range(0, game.background_size, 2)))
    except TooCostly:
        return text
    return f"{text} An estimate, from half of its rows: {_moved(few, half.values)}"


def _solved(problem: Problem, game: Game) -> Truth:
    return Truth.of(replace(problem, game=game, index=SHAPLEY), _WORK)


def _moved(few: Truth, other: Floats) -> str:
    errors = few.gathered(np.abs(other - few.values))
    shares = errors / np.where(few.largest > 0, few.largest, np.inf)
    tops = (np.abs(values).argmax(axis=1).reshape(len(few), -1) for values in (few.values, other))
    changed = np.not_equal(*tops).any(axis=1).sum()
    return (
        f"a value moves by up to {errors.max():.3g}, typically {np.median(shares):.0%} of a row's "
        f"largest. The top feature changes on {changed} of {len(few)} rows."
    )
