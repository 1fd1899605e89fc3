"""An explainer object is judged with its own background, weights, output and link.

Its calls can run different code, and a fault can depend on the size of the batch. So each call
below gets all of your rows at once, and a pass needs all calls. Only the first call gets the
generated rows. To check any other call, such as one with `approximate=True`, pass a function that
makes it.

Object - Calls:
    shap's Tree, Linear and Kernel: `explainer(X)` and `shap_values(X)`. shap's own check of the sum
        is off, because the audit checks it.
    shap's Exact, Additive, Permutation, Partition and Coalition: `explainer(X)`.
    shap's Sampling, and Kernel where it samples: `shap_values(X)`.
    shapiq's Tree and Tabular, with SV, SII or k-SII: `explain_X(X)` and `explain(x)`. Tabular gets
        every coalition, up to 2,048. Where it samples, only `explain_X` is called. An approximator
        that is never exact, such as `"permutation"`, gets 2,048 and is judged as a sampler.

shap keeps 100 background rows by default, and the object is judged on those. If you also pass the
whole background, the report says how far the base, the values and the top feature move with all of
it. Otherwise it estimates that from half of the 100.

A binary booster or logistic regression has one output, which is the second class. An object of the
first class is judged with the sign reversed, and the report says so. On XGBoost and LightGBM,
shapiq 1.5 and 1.6 give the second class for `class_index=0`, and so fail.

Implementation:

An object brings its own background, link and output. This module finds which output of the user's
model the object explains, by comparing predictions, and wraps the object's calls as the ways of a
declared explainer. An option of the audit that contradicts the object is refused, never ignored.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from shapcheck import models
from shapcheck.adapters.interface import BuiltExplainer, Call
from shapcheck.audits.case import spread
from shapcheck.audits.options import AuditOptions
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import OracleError, TooCostly, UsageError, refusals
from shapcheck.contract.explainer import NETWORK_INDICES, Explainer, explainer
from shapcheck.contract.extensions import require
from shapcheck.games import Game, Interventional, Work, game_of
from shapcheck.games.hierarchies import linkage, merges_of, pruned
from shapcheck.models import Function, Model
from shapcheck.models.derived import Derived
from shapcheck.models.model import ModelOutput, Origin
from shapcheck.models.products import LinkedScore
from shapcheck.runners.targets import target_of
from shapcheck.tables.containers import as_pandas, is_frame, is_sparse, take
from shapcheck.tables.views import Groups, Tensors, explained_through, view_of
from shapcheck.truth import Problem, Truth

_COMPARED_ROWS = 16
# The rows, and the time, for measuring what another background would change.
_ROWS, _WORK = 30, Work(seconds=10.0)
_KEEP_ALL = "To keep them all, pass it shap.maskers.Independent(rows, max_samples=len(rows))."
_FIRST_CLASS = (
    "The explainer explains the first class, and this model's only output is for the second. The "
    "audit flipped the signs of the values, so the numbers in this report are those of the second "
    "class."
)


def model_alone(source: Any, X: Any) -> Model:
    """Read the model before its background is known. X stands in, since some models need one."""
    return models.read(source, X, X)


def _refuse_conflicts(built: BuiltExplainer, options: AuditOptions) -> None:
    """Raise UsageError if an option of the audit contradicts the object."""
    conflicts = {
        "gives path-dependent values, which use no background. Leave out background": (
            options.background is not None and built.background is None
        ),
        f"has the link {built.link or 'identity'}. Leave out link": (
            options.link not in (None, built.link or "identity")
        ),
        "has its own background. Leave out background_weights": (
            options.background_weights is not None
        ),
        "gives one value for each column. Leave out groups": (
            options.groups is not None and not built.takes_groups
        ),
    }
    for conflict in (text for text, has in conflicts.items() if has):
        raise UsageError(f"This {built.name} {conflict}, or build another explainer.")


def resolve(built: BuiltExplainer, options: AuditOptions) -> tuple[AuditOptions, Problem]:
    """Return the options with the object's calls, and the problem that the object solves.

    Raises:
        UsageError: if the object explains no output of this model, or not the stated one.
    """
    _refuse_conflicts(built, options)
    source, X, output, model_output = options.model, options.X, options.output, options.model_output
    background = None if built.background is None else _background_like_X(built, source, X)
    if built.function is None:
        scale, own, is_first = built.model_output, built.output, built.is_first_class
    else:
        scale, own, is_first = _explained_output(built, source, X, background, model_output)
    whole = models.read(source, X, background, model_output=scale, sources=options.sources)
    own = own if whole.n_outputs > 1 else None
    # The two classes add up to 1 as probabilities, and to 0 as log-odds.
    total = int(scale == "probability" and not built.link)
    mirror = total if is_first and whole.n_outputs == 1 else None
    if is_first and scale == "probability" and isinstance(whole, Function | LinkedScore | Derived):
        # 1 - p is rounded as a number near 1 is, however small p may be.
        whole = replace(
            whole, hidden=np.maximum(0 if whole.hidden is None else whole.hidden, [1.0])
        )
    if model_output not in ("raw", scale) or (None not in (own, output) and own != output):
        which = "" if own is None else f" and output={own}"
        raise UsageError(
            f'This {built.name} explains model_output="{scale}"{which}. Leave out these options, '
            "or build it for the output that you want."
        )
    chosen = output if own is None else own
    budget = built.coalitions and max(1, built.coalitions // whole.schema.width)
    model = whole if chosen is None else models.with_output(whole, chosen)
    calls = built.calls
    if view := whole.schema.view:
        groups = replace(options, background=background).problem(model).game.groups
        calls = {name: _on_flat_rows(call, view, groups) for name, call in calls.items()}
    first, *others = (
        replace(_as_explainer(built, call, whole.n_outputs, budget, mirror), way_name=name, ways={})
        for name, call in calls.items()
    )
    target = target_of(replace(first, ways={each.way_name: each for each in others}))
    as_built = replace(
        options,
        background=background,
        link=built.link,
        background_weights=built.weights,
        hierarchy=_hierarchy_like_X(built, options, model),
    )
    if (stop := built.early_stop) and stop.call:
        in_full = _as_explainer(built, stop.call, whole.n_outputs, None, mirror)
        # Generated rows would only show the early stop again.
        options = replace(options, in_full=in_full, search=False)
    options = options.with_notes(built.remark, "" if mirror is None else _FIRST_CLASS)
    return replace(options, target=target, budget=budget or options.budget), as_built.problem(model)


def _hierarchy_like_X(built: BuiltExplainer, options: AuditOptions, model: Model) -> Any:
    """The object's hierarchy over the columns of X. The object gets them in the model's order."""
    places = model.schema.places("X", model.schema.as_table("X", options.X)).tolist()
    own = pruned(built.hierarchy or (), places)
    if options.hierarchy is not None and merges_of(options.hierarchy, len(places)) != own:
        raise UsageError(
            f"This {built.name} has {'another' if own else 'no'} hierarchy. Leave out hierarchy, "
            "or build it with shap.maskers.Partition(background, clustering=hierarchy)."
        )
    return linkage(own) if own else None


def _on_flat_rows(run: Call, view: Tensors, groups: Groups) -> Call:
    """Let a call of an object take a table, if its own rows are images or several inputs."""
    return lambda X, *rest: explained_through(view, groups, lambda rows: run(rows, *rest), X)


def explains_whole_pipeline(built: BuiltExplainer, pipeline: Any, origin: Origin, X: Any) -> bool:
    """Whether the object explains the whole pipeline, and not its last step."""
    if built.function is None or built.background.shape[1] != np.shape(X)[1]:
        return False
    # Behind a scaler both take the same columns, and only their outputs tell them apart.
    return explains(built, pipeline, X) or not explains(
        built, origin.last_step, origin.transform(X)
    )


def explains(built: BuiltExplainer, source: Any, X: Any) -> bool:
    """Whether the object's function is an output of this model."""
    try:
        _explained_output(built, source, X, _background_like_X(built, source, X), "raw")
    except UsageError:
        return False
    return True


def _as_explainer(
    built: BuiltExplainer, run: Call, outputs: int, usual: int | None, mirror: int | None
) -> Explainer:
    """Wrap one call of the object as a declared explainer.

    Args:
        usual: For a sampler, the budget at which it runs as it was built.
        mirror: If set, the object explains this number minus the model's output.
    """

    def call(X: Any, interactions: bool, seed: int = 0, budget: int | None = usual) -> Any:
        coalitions = None if budget is None or budget == usual else budget * X.shape[1]
        found = run(X, interactions, seed, coalitions)
        parts = found if isinstance(found, tuple) else (found.values, found.base_values)
        # A binary model with a margin has one output: that of the second class.
        if outputs == 1 and np.shape(parts[0])[2:] == (2,):
            return tuple(None if part is None else np.asarray(part)[..., -1] for part in parts)
        if mirror is None:
            return parts
        values, base, *rest = (None if part is None else -np.asarray(part) for part in parts)
        return values, None if base is None else mirror + base, *rest

    return explainer(
        name=built.name,
        game=game_of(built.background).name,
        models="torch" if built.index in NETWORK_INDICES else "sklearn",
        sampling=usual is not None,
        index=built.index,
    )(call)


def _background_like_X(built: BuiltExplainer, source: Any, X: Any) -> Any:
    """The object's background, with the column names and the dtypes of X where they hold it."""
    rows, X = built.background, as_pandas(X)
    if view_of(X):
        return rows
    if view_of(rows):
        raise UsageError(f"This {built.name} was not built on a table. Pass X as it takes it.")
    if (width := np.shape(X)[-1]) != rows.shape[1]:
        raise UsageError(
            f"This {built.name} was built on {rows.shape[1]:,} columns, and X has {width:,}. If "
            "it explains the last step of a pipeline, pass that step and the transformed rows."
        )
    if is_frame(rows) or is_sparse(rows) or not is_frame(X):
        return rows
    labels = {str(column): column for column in X.columns}
    if built.columns and set(built.columns) == labels.keys():
        columns = [labels[name] for name in built.columns]
    else:
        columns = model_alone(source, X).schema.aligned(X[:1]).columns
    frame = require("pandas", "A DataFrame").DataFrame(rows, columns=columns).infer_objects()
    for name, cells in frame.items():
        with suppress(TypeError, ValueError):
            cast = cells.astype(X[name].dtype)
            if np.array_equal(*(each.dropna().to_numpy(object) for each in (cast, cells))):
                frame[name] = cast
    return frame


def _explained_output(
    built: BuiltExplainer, source: Any, X: Any, background: Any, stated: ModelOutput
) -> tuple[ModelOutput, int | None, bool]:
    """Find the output of the model that equals the object's function.

    Returns:
        The scale, the one output if it is not all, and whether it is the first class of a binary
        model that has only the second for an output.
    """
    assert built.function is not None
    schema = models.read(source, X, background).schema
    samples = [schema.aligned(take(t, slice(_COMPARED_ROWS))) for t in schema.tables(X, background)]
    own = map(schema.view.restore, samples) if schema.view else samples
    with refusals(built.name):
        theirs = np.concatenate([np.asarray(built.function(rows), float) for rows in own])
    theirs = theirs.reshape(len(theirs), -1)
    for scale in dict.fromkeys((stated, *get_args(ModelOutput))):
        with suppress(UsageError):
            model = models.read(source, X, background, model_output=scale)
            ours = np.concatenate(list(map(model.predict, samples)))
            is_binary = ours.shape[1] == 1 and theirs.shape[1] == 2
            if _is_same(ours, theirs[:, 1:] if is_binary else theirs):
                return scale, None, False
            for output in range(ours.shape[1]):
                if _is_same(ours[:, [output]], theirs):
                    return scale, output, False
            if _is_first_class(model, scale, ours, theirs):
                return scale, None, True
    raise UsageError(
        f"This {built.name} explains a function that is not this model's margin, probability or "
        "prediction. If it was built for another model, build it again. If it was built on a "
        "function of this one, pass that function as the model."
    )


def _is_first_class(model: Model, scale: ModelOutput, ours: Floats, theirs: Floats) -> bool:
    assert model.origin is not None
    if model.n_outputs > 1 or scale == "response":
        return False
    if scale == "probability":
        return _is_same(1 - ours, theirs)
    return model.origin.link == "logit" and _is_same(-ours, theirs)


def _is_same(ours: Floats, theirs: Floats) -> bool:
    size = np.abs(ours).max()
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() <= 1e-5 * size)


def background_note(options: AuditOptions, truth: Truth) -> str:
    """Say what it changes if an object holds other background rows than the user may think."""
    if not isinstance(options.explainer, BuiltExplainer):
        return ""
    given, is_cut = options.background, options.explainer.is_cut
    game, model = truth.problem.game, truth.problem.model
    if not isinstance(game, Interventional):
        return ""
    few, size = truth[spread(len(truth), _ROWS)], game.background_size
    if given is None:
        return _note_on_cut_background(few) if is_cut else ""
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
    values = describe_shift(few, whole.values)
    text += f" With your whole background, the base value moves by {shift:.3g}, and {values}"
    return f"{text} {_KEEP_ALL}" if is_cut and is_part else text


def _note_on_cut_background(few: Truth) -> str:
    """Estimate the cost of a background that shap may have cut, when the whole is not known.

    The values for one half of the rows differ from those for all by one standard error.
    """
    game = few.problem.game
    text = (
        f"The explainer holds {game.background_size} background rows, the most that shap keeps by "
        "default, and is judged on those. If it was given more, pass them all as the background "
        "to see how much the values change."
    )
    try:
        half = _solved(few.problem, game.with_background_rows(range(0, game.background_size, 2)))
    except TooCostly:
        return text
    return f"{text} As a rough guide, with half of its rows {describe_shift(few, half.values)}"


def _solved(problem: Problem, game: Game) -> Truth:
    return Truth.of(replace(problem, game=game).with_hierarchy(game.hierarchy), _WORK)


def describe_shift(few: Truth, other: Floats) -> str:
    """Say how far other values are from the true ones, as the end of a sentence."""
    errors = few.gathered(np.abs(other - few.values))
    shares = errors / np.where(few.largest > 0, few.largest, np.inf)
    tops = (np.abs(values).argmax(axis=1).reshape(len(few), -1) for values in (few.values, other))
    changed = np.not_equal(*tops).any(axis=1).sum()
    return (
        f"a value moves by up to {errors.max():.3g}, typically {np.median(shares):.0%} of a row's "
        f"largest value. The top feature changes on {changed} of {len(few)} rows."
    )
