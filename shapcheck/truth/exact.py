"""`exact` works through a large request in batches, so only the result must fit in memory.

- The result is dense. If it would take over 80% of the machine's or the container's memory, the
  request is refused before any prediction, with the number of rows that fit.
- `n_jobs` hands the batches to joblib, with any backend. Workers need shapcheck. For an enumeration
  they also get the model, and need its library.
- On deep trees, the interventional game costs rows × background rows. On a fully grown forest with
  100 features, shap's interventional mode is faster. See docs/figures.md#speed-of-exact.
- To explain rows as they arrive, call `shapcheck.trees.formats.read(model)` once, and pass its
  result as the model. shapcheck then caches its tables, up to about 270 MB for all models together.
  Read the model again after you change it.

Implementation:

`shapcheck.exact`, and the translation of a user's arguments into a `Problem`.

An audit takes the same arguments, so both go through `problem_of`. An argument that could mean two
things is refused, and never guessed.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck import models
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import TooCostly, UsageError, unknown
from shapcheck.games import SHAPLEY, Game, Interventional, PathDependent, Work, index_of
from shapcheck.games.game import TIME_LIMIT
from shapcheck.games.hierarchies import merges_of
from shapcheck.models import Function, Model
from shapcheck.models.libraries.torch import at_layer
from shapcheck.models.model import ModelOutput, Sources
from shapcheck.models.pipelines import column_finder
from shapcheck.tables.containers import is_frame
from shapcheck.tables.schema import Schema
from shapcheck.tables.views import Tensors, mask_numbers
from shapcheck.truth import refusal
from shapcheck.truth.problem import Problem
from shapcheck.truth.truth import Truth

Groups = tuple[tuple[int, ...], ...]


def exact(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    model_output: ModelOutput = "raw",
    link: str | None = None,
    groups: Any = None,
    hierarchy: Any = None,
    sources: Sources | None = None,
    layer: Any = None,
    layer_input: bool = False,
    background_weights: Any = None,
    offset: Any = None,
    interactions: bool = False,
    index: str = "shapley",
    order: int | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    time_limit: float = TIME_LIMIT,
) -> Attribution:
    """Compute the exact SHAP values of a fitted model, in the order of the columns of X.

    Trees, linear models with their links, RBF kernel machines and sums of these can have any number
    of features, also after steps whose columns are known or stated to read a few original ones. Any
    other model is enumerated, which needs a background and doubles in time with each feature, up to
    20.

    Args:
        model: A tree model, a pipeline or other fitted estimator, a torch module, an ONNX model,
            any function of rows, or the result of `shapcheck.trees.formats.read`. A list of models
            stands for the mean of their outputs.
        X: The rows to explain, as an array, a DataFrame or a sparse matrix. Also an array or a
            tensor with more than two axes, or a tuple of them for several inputs, which a function
            or a module gets as separate arguments. Each cell is then a feature. Whole numbers in
            such rows must be below 2**24.
        background: The background rows, from which unknown features take their values (the
            interventional game). All of them are used. With None, a tree model's own covers are
            used (the path-dependent game).
        model_output: Which output is explained. "raw" is the margin if the model has one, else
            `predict_proba`, else `predict`. "probability" is the class probabilities, and
            "response" is `predict`.
        link: With "logit", the values explain the log-odds of the mean output over the background.
        groups: A dict from a group's name to its columns. A group counts as one feature (a player),
            in the place of its first column. Or an array of whole numbers that broadcasts to one
            row, as captum's `feature_mask`, and a tuple of them for several inputs. The cells with
            one number, in any input, are one player. The values are then `(n, groups)`, from the
            lowest number to the highest.
        hierarchy: A SciPy linkage matrix over the columns of X, or over the players of `groups`.
            The result is its Owen values, which shap's PartitionExplainer computes. An enumerated
            model then needs about P² coalitions for P players in a balanced hierarchy. Each further
            level doubles that, up to 20 levels. Only the first two columns are read.
        sources: For a pipeline with a step that shapcheck does not know: a dict from each derived
            column to the original columns that it reads. A derived column is named, or numbered, as
            the last step gets it. Any other column reads one original column, so `{}` says that
            nothing mixes.
        layer: A layer of a torch module, or its name. The values are then those of the layer's
            output, and have its shape. X and the background stay the module's inputs. Every path to
            the module's output must lead through the layer, and it must be used only once.
        layer_input: Whether the values are of that layer's input, as shap's are, and not of its
            output.
        background_weights: One weight for each background row.
        offset: The `base_margin` or `init_score` of each row of X. It is part of that row's base.
            It has a column for each margin, and for XGBoost it replaces `base_score`.
        interactions: Whether to compute the interaction matrices too.
        index: The kind of values: "shapley", "banzhaf", "sii", "k-sii", "stii" or "fsii".
        order: The most features in one term of the result's `terms`. The default is 1 for Banzhaf
            values and 2 for the interaction indices.
        n_jobs: The number of processes, as in joblib. The result does not depend on it.
        progress: A function that is called with the work done and the total.
        time_limit: A request that is estimated to take more seconds than this is refused. The limit
            applies to enumeration, and to closed forms that are solved for each pair of a row and a
            background row.

    Returns:
        An `Attribution` with `values` `(n, M)`, `base` `(n,)`, `feature_names`, and `interactions`
        `(n, M, M)` if they were asked for. Several outputs add a last axis to each array.
        Rows that are no table give `values` of the shape of X, or a tuple for several inputs.
        `to_shap()` converts it for shap's plots.

    Raises:
        UsageError: for a model or rows that cannot be read, or a result that cannot fit in memory.
        TooCostly: for an enumeration beyond the time limit. It is a `UsageError`.
        OracleError: if the result would disagree with the model's own prediction.

    Example:
        truth = shapcheck.exact(model, X, background=X[:100])
        truth.base + truth.values.sum(axis=1)  # the model's raw output for X
    """
    work = Work(n_jobs, progress, time_limit)
    if layer is not None or layer_input:
        model, X, background = at_layer(model, layer, layer_input, X, background, index)
    problem = problem_of(
        models.read(model, X, background, model_output=model_output, sources=sources),
        X,
        background,
        interactions=interactions,
        index=index,
        order=order,
        link=link,
        groups=groups,
        hierarchy=hierarchy,
        background_weights=background_weights,
        offset=offset,
    )
    try:
        truth = Truth.of(problem, work)
    except TooCostly as error:
        if problem.has_closed_form:
            raise
        raise TooCostly(f"{error}\n{refusal.explanation(problem)}") from None
    found = labelled(truth)
    if order is None or found.terms:
        return found
    return replace(found, terms={(j,): truth.values[:, j] for j in range(problem.n_players)})


def problem_of(
    model: Model,
    X: Any,
    background: Any,
    *,
    interactions: bool = False,
    index: str = "shapley",
    order: int | None = None,
    link: str | None = None,
    groups: Any = None,
    hierarchy: Any = None,
    background_weights: Any = None,
    offset: Any = None,
) -> Problem:
    """Build the problem from the arguments of `exact`, or raise UsageError if one is unclear."""
    if interactions not in (True, False):
        raise UsageError(f"interactions must be True or False, not {interactions!r}.")
    X, background = model.schema.tables(X, background)
    # Wrong columns are reported first, because they would make the other messages misleading.
    model.schema.places("X", X)
    members, names = _players(groups, X, model.schema)
    game = replace(_game(background, background_weights, link), groups=members)
    shift = _offset(offset, X, model)
    wanted = index_of(index, order, interactions=bool(interactions))
    problem = Problem(model, X, game, wanted, shift, names)
    if hierarchy is None:
        return problem
    if wanted != SHAPLEY:
        raise UsageError(
            "A hierarchy defines Owen values, which have no interactions and no other index. "
            "Leave out the hierarchy, or those options."
        )
    return problem.with_hierarchy(merges_of(hierarchy, problem.n_players))


def labelled(truth: Truth) -> Attribution:
    """Return the answer with the names of its players, and with X if each column is a player."""
    problem = truth.problem
    data = problem.X if problem.game.groups is None else None
    found = problem.index.unflatten(truth.attribution, problem.n_players)
    if data is not None and (view := problem.model.schema.view):
        found, data = replace(found, values=view.shaped(found.values)), view.shaped(data)
    return replace(found, data=data, feature_names=problem.player_names)


def _game(background: Any, weights: Any, link: str | None) -> Game:
    """Choose the game by whether there is a background."""
    if link not in (None, "identity", "logit"):
        raise unknown("link", link, ["identity", "logit"])
    if background is None:
        if weights is not None or link == "logit":
            given = "link" if weights is None else "background_weights"
            raise UsageError(
                f"{given} needs a background. Pass a background, or leave out {given}."
            )
        return PathDependent()
    if weights is not None:
        weights = _numbers_by_row("background_weights", weights, "background", background)
        if weights.ndim != 1 or weights.min() < 0 or not weights.any():
            raise UsageError(
                "background_weights needs one number for each background row. None may be "
                "negative, and one must be positive."
            )
    return Interventional(background, weights=weights, link="logit" if link == "logit" else None)


def _players(groups: Any, X: Any, schema: Schema) -> tuple[Groups | None, tuple[str, ...] | None]:
    """Return the columns and the name of each player, in the order of their first columns in X."""
    if groups is None:
        return None, None
    if not isinstance(groups, Mapping) and (schema.view or hasattr(groups, "__array__")):
        return _players_of_mask(groups, X.shape[1], schema.view)
    if not isinstance(groups, Mapping):
        raise UsageError(
            'groups maps names to lists of columns, as in {"job": ["job_a", "job_b"]}, and is '
            f"not a {type(groups).__name__}."
        )
    labels = list(
        X.columns if is_frame(X) else schema.names or map("x{}".format, range(X.shape[1]))
    )
    place = column_finder(labels, "column in groups")
    players: list[tuple[tuple[int, ...], str]] = []
    owners: dict[int, object] = {}
    for name, columns in groups.items():
        if isinstance(columns, str) or not isinstance(columns, Collection) or not len(columns):
            raise UsageError(f"The group {name!r} must be a list of columns, not {columns!r}.")
        places = sorted(set(map(place, columns)))
        for j in owners.keys() & set(places):
            raise UsageError(
                f"The column {labels[j]!r} is in the groups {owners[j]!r} and {name!r}. "
                "Keep it in one."
            )
        owners |= dict.fromkeys(places, name)
        players.append((tuple(places), str(name)))
    alone = [((j,), str(label)) for j, label in enumerate(labels) if j not in owners]
    for name in {name for _, name in players} & {name for _, name in alone}:
        raise UsageError(f"The group {name!r} has the name of a column outside it. Rename it.")
    members, names = zip(*sorted(players + alone), strict=True)
    return members, names


def _players_of_mask(mask: Any, width: int, view: Tensors | None) -> tuple[Groups, tuple[str, ...]]:
    """Return the cells and the name of each number in a feature mask, from the lowest number."""
    cells = view.players(mask) if view else mask_numbers(mask, (width,))
    numbers, counts = np.unique(cells, return_counts=True)
    if view is None and len(numbers) == width and (np.diff(cells) < 0).any():
        # Nothing would tell values by group from values by column.
        raise UsageError("groups gives each column a number of its own, so leave it out.")
    members = np.split(np.argsort(cells, kind="stable"), counts.cumsum()[:-1])
    return tuple(tuple(each.tolist()) for each in members), tuple(f"group {n}" for n in numbers)


def _offset(offset: Any, X: Any, model: Model) -> Floats | None:
    """Return what is added to the margins of each row, as `(n, margins)`."""
    if offset is None:
        return None
    origin = model.origin
    if origin is None or origin.replaced is None:
        raise UsageError(
            "An offset is added to a model's raw score (margin), and shapcheck knows no such "
            "score behind this output. Leave out the offset, or explain a booster with "
            'model_output="raw".'
        )
    given = _numbers_by_row("offset", offset, "X", X).reshape(X.shape[0], -1)
    if given.shape[1] != len(origin.replaced):
        raise UsageError(
            f"offset has {given.shape[1]} numbers for each row, and this model has "
            f"{len(origin.replaced)} margins. Give one number for each."
        )
    shift: Floats = given - origin.replaced
    needs_all = isinstance(model, Function) and model.shifted is not None
    return shift if needs_all or origin.chosen_output is None else shift[:, [origin.chosen_output]]


def _numbers_by_row(name: str, given: Any, table: str, rows: Any) -> Floats:
    """Read an argument that has numbers for each row of a table. Match pandas objects by index."""
    try:
        numbers = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must hold numbers ({error}).") from None
    if numbers.shape[:1] != rows.shape[:1]:
        raise UsageError(
            f"{name} has the shape {numbers.shape}, and {table} has {rows.shape[0]:,} rows. "
            "Give one entry for each row."
        )
    if not np.isfinite(numbers).all():
        raise UsageError(f"{name} has a missing or infinite number. Leave out that row.")
    is_labelled = hasattr(given, "iloc") and is_frame(rows)
    if is_labelled and not given.index.equals(rows.index):
        if set(given.index) == set(rows.index) and given.index.is_unique:
            return np.asarray(numbers[given.index.get_indexer(rows.index)])
        if list(given.index) != [*range(len(numbers))]:
            raise UsageError(
                f"{name} has another index than {table}. Give it the same one, or pass an array "
                "in the order of the rows."
            )
    return numbers
