"""An audit can judge any of these as its `explainer`.

Explainer - What is judged:
    None: What `shap.Explainer` would choose. That is `TreeExplainer` for trees, `LinearExplainer`
        for a linear model, and otherwise `ExactExplainer` up to 10 features and
        `PermutationExplainer` beyond. A hierarchy gets `PartitionExplainer`, and weights or a link
        get `KernelExplainer`. Groups have no default. Sparse rows get a booster's own values, or
        are made dense if the trees then predict the same.
    An object of shap or shapiq: See the next section. For one that samples, see
        docs/reference/rules.md#samplers-in-an-audit.
    `DeepExplainer`, `GradientExplainer` or an object of captum: See docs/guides/networks.md.
    An object of shap with a text or image masker: See docs/guides/text-and-images.md.
    A function of the rows alone: It gets all rows in one call, in the model's column order and in
        your kind of container. If it uses a background, pass the same rows as `background`. It may
        return a booster's `pred_contribs`, shapiq's results, a list with one array for each class,
        or both classes of one margin.
    A built-in name or a declared explainer: It gets the model if it claims that class. If it claims
        `"callable"`, it gets any model as a function of float64 arrays, with numbers in place of
        labels.

The explainer gets copies of the rows, and a tree explainer a copy of the model, so yours never
change. If the explainer does not claim NaN or infinity, rows with such a value get no verdict, and
the audit then does not pass.

An explainer of a pipeline's last step is judged on the transformed columns, and the verdict says
so. That is also the default for a pipeline without a background, and for a text pipeline, whose
rows are lists of strings.

A `UsageError` names what cannot be judged: the conditional game, a `LinearExplainer` with a link
(which shap ignores), an object whose function is no output of the model, or anything else that the
explainer does not claim.

Implementation:

That can be a built-in name, a declared explainer, a function of the rows, an explainer object (see
`objects`), or nothing, which means shap's own choice. An explainer that cannot take a pipeline is
judged on the pipeline's last step. The second half of the module holds the audit to what the
explainer declares, so that it is never failed on input that it does not claim.
"""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from shapcheck.adapters import shapiq
from shapcheck.adapters.interface import BuiltExplainer
from shapcheck.audits import inner, objects
from shapcheck.audits.case import UserCase
from shapcheck.audits.options import AuditOptions
from shapcheck.audits.stored.objects import is_shapiq, split_bias
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Bools, needs_float64
from shapcheck.contract.attribution import from_class_first, from_tensor
from shapcheck.contract.errors import Unsupported, UsageError
from shapcheck.contract.explainer import Explainer, explainer
from shapcheck.contract.kinds import TREE_CLASSES
from shapcheck.games.hierarchies import coalition_count
from shapcheck.models import Model
from shapcheck.models.libraries.torch import differs_from_evaluation, is_module
from shapcheck.models.model import Origin
from shapcheck.runners.targets import Target, target_of
from shapcheck.scenarios import Scope
from shapcheck.tables.containers import densified, is_sparse, restorer, take
from shapcheck.tables.views import explained_through, flat_result, takes
from shapcheck.truth import Problem
from shapcheck.truth.screen import is_too_wide

_COMPARED_ROWS = 16
_TRAINING = (
    "Your module is in training mode, in which it gives other outputs. The true values are those "
    "of evaluation mode, so call module.eval() before you explain it."
)
_NO_OFFSET = (
    "The offset is not passed to the explainer, so its values are judged on the model "
    "without the offset."
)


# shap.Explainer enumerates up to this many features, and samples permutations beyond.
_ENUMERATED = 10
_MOST_EVALUATIONS = 100_000
# Without a background, shap hands these libraries' models to their own explainers.
_BOOSTERS = ("xgboost", "lightgbm", "catboost")
_MADE_DENSE = (
    "shap's TreeExplainer takes no sparse rows for this model, so it was given dense rows on which "
    "the model predicts the same."
)


_OTHER_GAME = {
    "interventional": "gives interventional values, so it needs a background. Pass one, such as "
    "background=X[:100]. If the explainer holds its own background, pass those "
    "same rows.",
    "conditional": "gives conditional values, which an audit does not cover. Check it with "
    "shapcheck.check or `shapcheck run`.",
    "path_dependent": "gives path-dependent values, so it has no background. Leave out background, "
    "or choose an interventional explainer.",
}


def resolve(options: AuditOptions) -> tuple[AuditOptions, Problem]:
    """Return the options with the explainer's calls, and the problem that it is judged on."""
    explainer, is_object = options.explainer, isinstance(options.explainer, BuiltExplainer)
    if options.offset is not None:
        options = replace(options, offset=None).with_notes(_NO_OFFSET)
    model = objects.model_alone(options.model, options.X) if is_object else options.read_model()
    if origin := _steps_to_skip(model, options):
        options = _on_last_step(options, origin)

    if is_object:
        options, problem = objects.resolve(explainer, options)
    else:
        problem, note = options.problem(None if origin else model), ""
        if explainer is None:
            problem, explainer, note = _default_explainer(problem)
        elif not isinstance(explainer, Explainer | str):
            explainer = _declare_function(options, problem)
        options = replace(options, target=target_of(explainer)).with_notes(note)

    if is_module(options.model):
        some, view = problem.with_rows(slice(_COMPARED_ROWS)).aligned().X, problem.model.schema.view
        some = view.restore(some) if view else some
        if differs_from_evaluation(options.model, some):
            options = options.with_notes(_TRAINING)
    problem = replace(problem, names=origin.transformed_names) if origin else problem
    assert options.target is not None
    return options, options.with_index_of(options.target.explainer, problem)


def other_ways(target: Target, case: UserCase) -> list[Target]:
    """List the explainer's other ways that ask the same question, and claim the user's case.

    A way with `select` holds only on the scenarios that it names, so it is left out.
    """
    found, question = [], attrgetter("index", "order", "pairs", "sampling", "probability")
    for way in target.with_ways()[1:]:
        own = way.explainer
        if not own.select and question(own) == question(target.explainer):
            with suppress(UsageError):
                check_claims(way, case)
                found.append(way)
    return found


def _steps_to_skip(model: Model, options: AuditOptions) -> Origin | None:
    """Return the pipeline's description, if the explainer can only take its last step."""
    origin, explainer = model.origin, options.explainer
    if not (origin and origin.is_pipeline) or options.groups is not None:
        return None
    if options.hierarchy is not None and not isinstance(explainer, BuiltExplainer):
        return None
    if inner.takes_texts(options.model):
        return origin
    if isinstance(explainer, BuiltExplainer):
        is_whole = objects.explains_whole_pipeline(explainer, options.model, origin, options.X)
    elif isinstance(explainer, Explainer | str):
        is_whole = class_for(target_of(explainer).explainer, model) is not None
    else:
        is_whole = explainer is not None or options.background is not None
    return None if is_whole else origin


def _on_last_step(options: AuditOptions, origin: Origin) -> AuditOptions:
    """The options for a pipeline's last step, on the transformed rows.

    No rows are generated for it, since the pipeline would never pass on most of them.
    """
    X = origin.transform(options.X)
    background = None if options.background is None else origin.transform(options.background)
    last = replace(options, model=origin.last_step, X=X, background=background)
    return replace(last, sources=None, search=False).with_notes(
        "The explainer takes the pipeline's last step, so it is judged on the "
        f"{X.shape[1]:,} columns that this step gets, and not on yours."
    )


def _default_explainer(problem: Problem) -> tuple[Problem, str, str]:
    """Return the problem with rows that the default explainer takes, its name, and any note."""
    model, background, name = problem.model, problem.game.background, _default_name(problem)
    if not name.startswith("shap.tree") or not (is_sparse(problem.X) or is_sparse(background)):
        return problem, name, ""
    if background is None and (library := model.schema.model_class.partition(".")[0]) in _BOOSTERS:
        return problem, library, ""
    return problem.map_rows(lambda rows: _dense(model, rows)), name, _MADE_DENSE


def _dense(model: Model, rows: Any) -> Any:
    """Make sparse rows dense. XGBoost reads an absent entry as missing, and others as zero."""
    return (
        np.where(np.isnan(model.encode(rows)), np.nan, rows.toarray()) if is_sparse(rows) else rows
    )


def _default_name(problem: Problem) -> str:
    """What `shap.Explainer` would choose for this model, with all of the background."""
    model, game = problem.model, problem.game
    model_class = model.schema.model_class
    if model_class in TREE_CLASSES and game.is_plain:
        # shap passes a CatBoost model with target statistics on to CatBoost, but not a background.
        if game.background is None:
            return "shap.tree"
        if model.trees is not None:
            return "shap.tree_interventional"
    if game.background is None:
        raise UsageError(
            f"The default explainer for this {model_class} needs a background: some "
            "rows to compare with. Pass one, or pass your own explainer or values."
        )
    if game.hierarchy and coalition_count(game.hierarchy) > _MOST_EVALUATIONS:
        raise UsageError(
            f"shap's PartitionExplainer would take over {_MOST_EVALUATIONS:,} evaluations for each "
            "row. Pass a more balanced hierarchy, or your own explainer or values."
        )
    if game.hierarchy:
        return "shap.partition"
    if is_too_wide(problem):
        raise UsageError(
            f"Rows of {problem.n_players:,} cells are too wide for the default explainer. Pass an "
            'explainer, such as "shap.deep", or stored values.'
        )
    if game.groups is not None:
        raise UsageError(
            "The default explainer takes no groups. Pass your own explainer or values, or take "
            "the values from shapcheck.exact."
        )
    is_narrow = problem.n_players <= _ENUMERATED
    if not game.is_plain:
        return "shap.kernel" if is_narrow else "shap.kernel_sampled"
    if is_linear(model):
        return "shap.linear"
    return "shap.exact" if is_narrow else "shap.permutation"


def _declare_function(options: AuditOptions, problem: Problem) -> Explainer:
    """Declare a function of the rows alone, which holds its own model and background."""
    function, convert = options.explainer, restorer((options.X, options.background))
    view, groups = problem.model.schema.view, problem.game.groups
    if view and callable(function) and not takes(function, 1):
        function = _taking_tuple(function) if takes(function, len(view.inputs)) else function
    try:
        inspect.signature(function).bind("rows")
    except (TypeError, ValueError):
        raise UsageError(
            f"A {type(function).__name__} cannot be used as the explainer. Pass an "
            "explainer object of shap or shapiq, a function of the rows alone, or one "
            "that shapcheck.explainer declares."
        ) from None
    stated: dict[str, Any] = {"models": "sklearn", **options.stated_index()}
    declare = explainer(
        name=getattr(options.explainer, "__name__", type(function).__name__).strip("<>"),
        game=problem.game.name,
        **stated,
    )

    def call(X: Any) -> Any:
        if view:
            returned = explained_through(view, groups, function, X)
            return _with_outputs_last(returned, (X.shape[0], problem.n_players))
        returned = flat_result(_readable(function(convert(X))), None, groups)
        if isinstance(returned, np.ndarray):
            returned = split_bias(returned, problem.n_players, problem.model.n_outputs) or returned
        values = returned[0] if isinstance(returned, tuple) and returned else returned
        shape = X.shape[0], problem.n_players
        if _lists_outputs(values, shape) and len(values) == shape[0] == shape[1] > 1:
            # With as many rows as features and outputs, the list could as well be one of rows.
            # The answer for a single row tells which it is.
            one = function(convert(take(X, slice(1))))
            one = one[0] if isinstance(one, tuple) else one
            if not _lists_outputs(one, (1, shape[1])):
                return returned
        return _with_outputs_last(returned, shape)

    return declare(call)


def _taking_tuple(function: Any) -> Any:
    return lambda inputs: function(*inputs)


def _lists_outputs(given: Any, shape: tuple[int, ...]) -> bool:
    """Tell whether this is a list with an array of that shape for each output."""
    return isinstance(given, list) and {getattr(each, "shape", ()) for each in given} == {shape}


def _with_outputs_last(returned: Any, shape: tuple[int, int]) -> Any:
    """Stack values and interactions that come with one array for each class, as in old shap."""

    def stacked(given: Any, shape: tuple[int, ...]) -> Any:
        if not _lists_outputs(given, shape):
            return given
        return from_class_first([densified(from_tensor(each)) for each in given])

    if not isinstance(returned, tuple) or len(returned) not in (2, 3):
        return stacked(returned, shape)
    values, base, *matrix = returned
    return stacked(values, shape), base, *(stacked(each, (*shape, shape[1])) for each in matrix)


def _readable(returned: Any) -> Any:
    """Turn shapiq's results into arrays, and leave anything else as it is."""
    if not (isinstance(returned, Sequence) and len(returned) and is_shapiq(returned[0])):
        return returned
    if (index := returned[0].index) not in shapiq.INDICES:
        raise Unsupported(f"shapiq's index {index} does not hold Shapley values.")
    return shapiq.arrays_of(returned, index, interactions=True)


def check_claims(target: Target, case: UserCase) -> None:
    """Raise UsageError unless the explainer claims this model, this game and these rows."""
    for objection in (
        _objection_to_index,
        _objection_to_game,
        _objection_to_model,
        _objection_to_size,
    ):
        if problem := objection(target.explainer, case):
            raise UsageError(f"{target.label} {problem}")


def class_for(explainer: Explainer, model: Model) -> str | None:
    """The declared class that the model is passed as. Any model can be passed as a function."""
    own = model.schema.model_class
    if "model" not in explainer.arguments:
        return own
    forms = [own, kinds.LINEAR] if is_linear(model) else [own]
    return next((form for form in (*forms, *kinds.CALLABLES) if form in explainer.classes), None)


def is_linear(model: Model) -> bool:
    """Whether the object's `coef_` and `intercept_` give the output that is explained."""
    source = model.origin and model.origin.source
    has_both = hasattr(source, "coef_") and hasattr(source, "intercept_")
    return has_both and model.trees is None and not model.is_interacting


def claimed_rows(explainer: Explainer, model: Model, rows: Any) -> Bools:
    """Which rows are free of the values that the explainer declares unsupported."""
    claimed = np.ones(rows.shape[0], dtype=np.bool_)
    for trait, test in (("nan", np.isnan), ("inf", np.isinf), ("float64", needs_float64)):
        if trait in explainer.unsupported:
            claimed &= ~test(model.encode(rows)).any(axis=1)
    return claimed


def _objection_to_index(explainer: Explainer, case: UserCase) -> str | None:
    approximation = explainer.approximation
    if approximation == "saabas" or (approximation and case.game.link):
        return (
            f'declares approximation="{approximation}", and an audit compares with Shapley values. '
            "Check it with shapcheck.check or `shapcheck run`."
        )
    if explainer.index != "owen" or case.game.hierarchy:
        return None
    return "gives Owen values, which depend on a hierarchy. Pass its linkage matrix as hierarchy=."


def _objection_to_game(explainer: Explainer, case: UserCase) -> str | None:
    return None if explainer.game == case.game.name else _OTHER_GAME[explainer.game]


def _objection_to_model(explainer: Explainer, case: UserCase) -> str | None:
    if class_for(explainer, case.model.read()):
        return None
    if explainer.classes == (kinds.ENSEMBLE,):
        return (
            "takes only tables of nodes, and an audit passes your model as it is or as a function. "
            "Check it with shapcheck.check, or audit the values that it gave with `values`."
        )
    return (
        f"does not support a {case.model_class}. It declares "
        f"models={list(explainer.models)}. Choose another explainer, or add this "
        "class to that list."
    )


def _objection_to_size(explainer: Explainer, case: UserCase) -> str | None:
    scope = Scope.of(explainer, case.model_class)
    if not {"model", "background"} & set(explainer.arguments):
        # It holds its own model and background, and so the game's other settings too.
        scope = replace(scope, settings=tuple(case.settings()))
    if excess := scope.excess(case):
        return f"{excess}. Change the input, or choose another explainer."
    for background in case.game.backgrounds:
        if not claimed_rows(explainer, case.model.read(), background).all():
            return "does not support some of the background's values. Leave those rows out."
    return None
