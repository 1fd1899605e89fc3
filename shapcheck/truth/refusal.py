"""Explains why a problem has no closed form, and finds nearby questions that have one.

A refusal names the step, the columns or the part of the model that stands in the way. Each question
that it suggests is first posed and solved for one row, so the advice works for this very model.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract.errors import TooCostly, UnreadableModel, UsageError
from shapcheck.contract.words import listed
from shapcheck.games.game import TIME_LIMIT
from shapcheck.models import Function, Model, read, steps
from shapcheck.models.hybrids import UNKNOWN
from shapcheck.models.libraries.torch import is_module, unflattened
from shapcheck.models.model import Origin
from shapcheck.models.registry import is_tree_model, library_of, read_trees
from shapcheck.tables.cells import Codebook
from shapcheck.tables.containers import as_table, is_frame, take
from shapcheck.truth.problem import Problem, cost_of, on_encoded_columns

_SAMPLE = 256
# A statement of `sources` is looked for up to this many original columns, and shown up to this
# many derived ones.
_WIDEST, _LONGEST = 512, 24


def is_refused(problem: Problem) -> bool:
    """Return whether `exact` would refuse the problem as too costly, under its default limit."""
    count = problem.X.shape[0]
    sample = problem.with_rows(np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.int64))
    try:
        # The estimate varies a little from call to call.
        cost_of(sample).check(TIME_LIMIT / 2, count)
    except TooCostly:
        return True
    return False


def explanation(problem: Problem) -> str:
    """Say what stands in the way of a closed form, and which other questions have one."""
    problem = replace(problem, offset=None)
    if problem.game.link:
        obstacle = (
            'There is no fast exact method for link="logit", which is applied after the mean over '
            "the background."
        )
    else:
        obstacle = _obstacle(problem.model, problem)
    return " ".join(filter(None, [obstacle, *_alternatives(problem)]))


def _obstacle(model: Model, problem: Problem | None = None) -> str:
    origin = model.origin
    assert origin is not None
    source = steps.parts_of(origin.source, origin.model_output)[1]
    source = unflattened(source)
    name = type(source).__name__
    last = None if problem is None else _attempt(lambda: on_encoded_columns(problem))
    is_last_closed = problem is None or _is_closed(lambda: last)
    if origin.is_pipeline and is_last_closed and (mixing := _mixing_step(origin)):
        return mixing
    for at, part in enumerate(origin.parts):
        if isinstance(part, Function):
            whole = origin.schema.model_class if isinstance(source, list | tuple) else name
            is_alike = problem and not origin.is_pipeline and part.width == model.width
            alone = replace(problem, model=part) if problem and is_alike else None
            return f"Part {at} of this {whole} has no fast exact method. {_obstacle(part, alone)}"
    if steps.rescaled_by(source)[1]:
        return (
            f"The {name} rescales the output of the model inside it, which rules out the fast "
            "exact method."
        )
    if is_module(source):
        return "shapcheck has no fast exact method for the Shapley values of a torch module."
    library = library_of(source)
    if library.name and (overrides := library.raw_overrides(source)):
        return (
            f"This {name} has its own `{min(overrides)}`, so shapcheck must treat it as a black "
            "box."
        )
    if is_tree_model(source):
        try:
            read_trees(source)
        except UnreadableModel as error:
            return str(error)
        if origin.model_output != "raw":
            return f"The trees of this {name} add up to its margin, and not to {origin.meaning}."
    if not hasattr(source, "predict") and callable(source):
        return (
            "shapcheck cannot see inside a function. If yours only calls a model, pass that "
            "model, which can be much faster."
        )
    return f"shapcheck has no fast exact method for this output of this {name}."


def _mixing_step(origin: Origin) -> str:
    """Name the first step of a pipeline that may mix columns, and the columns that it gets."""
    if origin.transformed_sources is not None:
        return ""
    labels = origin.schema.names or [f"x{j}" for j in range(origin.schema.width)]
    if origin.sources:
        return (
            f"The derived columns {listed(map(repr, origin.sources), 8)} each depend on several "
            "original columns, which rules out the fast exact method."
        )
    sources = np.arange(len(labels))
    for step in steps.parts_of(origin.source, origin.model_output)[0]:
        after = steps.trace_sources([step], sources)
        if after is not None and UNKNOWN not in after:
            sources = after
            continue
        what = f"The step {type(step).__name__}"
        for name, place in getattr(step, "output_indices_", {}).items():
            if after is not None and UNKNOWN in after[place]:
                what = f"The branch {name!r} of the {type(step).__name__}"
                sources = sources[step._transformer_to_input_indices[name]]
                break
        names = listed((repr(labels[j]) for j in np.unique(sources[sources >= 0])), 5)
        return f"{what} may mix the columns {names}, which rules out the fast exact method."
    return ""


def _alternatives(problem: Problem) -> Iterator[str]:
    origin, game = problem.model.origin, problem.game
    assert origin is not None
    source, plain = origin.source, problem
    changes = []
    if game.link:
        plain = replace(problem, game=game.with_settings(link=None))
        changes.append("leave out link")
        if _is_closed(lambda: plain):
            yield "For exact values with any number of features, leave out link."
            return

    def raw(model: Any) -> Problem:
        found = read(model, problem.X, game.background, sources=origin.sources)
        return replace(plain, model=found)

    def stated() -> Problem:
        output = origin.model_output
        found = read(source, problem.X, game.background, model_output=output, sources=seen)
        return replace(problem, model=found)

    seen = {} if origin.sources is not None else _seen_sources(problem.model, problem)
    if 0 < len(seen) <= _LONGEST and _is_closed(stated):
        yield (
            "Some columns that the pipeline derives depend on several original ones. For fast "
            f"exact values, pass sources={seen} after you have checked it: shapcheck found it by "
            "trying some rows, and can miss a rare case."
        )
        return
    if origin.model_output != "raw":
        changes.append('pass model_output="raw"')
        if _is_closed(lambda: raw(source)):
            yield f"For exact values of {raw(source).meaning}, {' and '.join(changes)}."
            return
    change, inner = steps.rescaled_by(source)
    if inner and not origin.is_pipeline and _is_closed(lambda: raw(inner)):
        folds = "[each.estimator for each in model.calibrated_classifiers_]"
        for attribute, text in (
            ("regressor_", "model.regressor_"),
            ("calibrated_classifiers_", folds),
        ):
            if attribute in vars(source):
                steps_to_take = " and ".join([f"explain {text}", *changes])
                yield f"For exact values {change}, {steps_to_take}."
    is_last = (
        origin.is_pipeline and getattr(source, "steps", [(None, None)])[-1][1] is origin.last_step
    )
    if is_last and game.groups is None and _is_closed(lambda: on_encoded_columns(problem)):
        yield (
            "For exact values of the transformed columns, explain model[-1], and pass X and any "
            "background through model[:-1].transform."
        )


def _seen_sources(model: Model, problem: Problem) -> dict[Any, list[Any]]:
    """Return the derived columns that move with several original columns, changed one at a time."""
    origin, width = model.origin, problem.X.shape[1]
    assert origin is not None
    if not origin.is_pipeline:
        parts = (each for each in origin.parts if isinstance(each, Function))
        return {k: v for each in parts for k, v in _seen_sources(each, problem).items()}
    if width > _WIDEST or origin.schema.width != width:
        return {}
    labels = problem.X.columns.tolist() if is_frame(problem.X) else range(width)
    tables = [take(rows, slice(_SAMPLE)) for rows in problem.aligned().tables]
    places = problem.model.schema.places("X", problem.X)
    book, random = Codebook(tables), np.random.default_rng(0)
    X, others = (random.choice(book.encode(tables[at]), 64) for at in (0, -1))
    try:
        plain = as_table(origin.transform(book.decode(X)))
        made, moved = Codebook([plain]), []
        before = made.encode(plain)
        for j in places:
            hybrids = book.decode(np.where(np.arange(width) == j, others, X))
            after = made.encode(as_table(origin.transform(hybrids)))
            moved.append(~np.isclose(after, before, rtol=1e-12, atol=0, equal_nan=True).all(axis=0))
    except UsageError:
        return {}
    names = origin.transformed_names or range(before.shape[1])
    reads = zip(names, map(np.flatnonzero, np.transpose(moved)), strict=True)
    return {name: [labels[j] for j in own.tolist()] for name, own in reads if len(own) > 1}


def _attempt(pose: Callable[[], Problem | None]) -> Problem | None:
    with suppress(UsageError):
        return pose()
    return None


def _is_closed(pose: Callable[[], Problem | None]) -> bool:
    """Return whether a problem can be posed, and then has a closed form."""
    with suppress(UsageError):
        return (problem := pose()) is not None and problem.has_closed_form
    return False
