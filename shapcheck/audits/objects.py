"""Holds an explainer object to the model, with the background, output and link that it has."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from shapcheck import models
from shapcheck.adapters import shap_objects, shapiq_objects
from shapcheck.adapters.built import BuiltExplainer
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import NETWORK_INDICES, Explainer, explainer
from shapcheck.contract.extras import require
from shapcheck.contract.quiet import refusals
from shapcheck.models import Model
from shapcheck.models.origin import ModelOutput
from shapcheck.tables.containers import is_frame, is_sparse, take

# Each gives None for an object that is not of its library.
_READERS = (shap_objects.read, shapiq_objects.read)
_COMPARED_ROWS = 16


@dataclass(frozen=True, eq=False)
class Matched:
    """An object's settings in the terms of the model and of X.

    Attributes:
        budget: For a sampler, the budget at which it runs as it was built.
    """

    explainer: Explainer
    model: Model
    background: Any
    budget: int | None


def read(given: Any) -> BuiltExplainer | None:
    return next(filter(None, (reader(given) for reader in _READERS)), None)


def model_alone(source: Any, X: Any) -> Model:
    """The model before its background is known. X stands in, since some models need one."""
    return models.read(source, X, X)


def check_options(
    built: BuiltExplainer, background: Any, link: str | None, weights: Any, groups: Any
) -> None:
    """Refuse the options of an audit that contradict the object."""
    conflicts = {
        "plays the path-dependent game, which has no background. Leave that out": (
            background is not None and built.background is None
        ),
        f"has the link {built.link or 'identity'}. Leave out link": (
            link not in (None, built.link or "identity")
        ),
        "has its own background. Leave out background_weights": weights is not None,
        "gives one value for each column. Leave out groups": groups is not None,
    }
    for conflict in (text for text, has in conflicts.items() if has):
        raise UsageError(f"This {built.name} {conflict}, or build another explainer.")


def matched(
    built: BuiltExplainer, source: Any, X: Any, output: int | None, model_output: ModelOutput
) -> Matched:
    """Raises UsageError if the object explains no output of this model, or not the stated one."""
    background = None if built.background is None else _like(built, source, X)
    if built.function is None:
        scale, own = built.model_output, built.output
    else:
        scale, own = _explained(built, source, X, background, model_output)
    whole = models.read(source, X, background, model_output=scale)
    own = own if whole.n_outputs > 1 else None
    if model_output not in ("raw", scale) or (None not in (own, output) and own != output):
        which = "" if own is None else f" and output={own}"
        raise UsageError(
            f'This {built.name} explains model_output="{scale}"{which}. Leave out these options, '
            "or build it for the output that you want."
        )
    chosen = output if own is None else own
    budget = built.coalitions and max(1, built.coalitions // whole.schema.width)
    model = whole if chosen is None else models.with_output(whole, chosen)
    return Matched(_declared(built, whole.n_outputs, budget), model, background, budget)


def _declared(built: BuiltExplainer, outputs: int, usual: int | None) -> Explainer:
    def call(X: Any, interactions: bool, seed: int = 0, budget: int | None = usual) -> Any:
        coalitions = None if budget is None or budget == usual else budget * X.shape[1]
        found = built.call(X, interactions, seed, coalitions)
        parts = found if isinstance(found, tuple) else (found.values, found.base_values)
        # A binary model with a margin has one output: that of the second class.
        if outputs == 1 and np.shape(parts[0])[2:] in ((1,), (2,)):
            return tuple(None if part is None else np.asarray(part)[..., -1] for part in parts)
        return parts

    return explainer(
        name=built.name,
        game="path_dependent" if built.background is None else "interventional",
        models="torch" if built.index in NETWORK_INDICES else "sklearn",
        sampling=usual is not None,
        index=built.index,
    )(call)


def _like(built: BuiltExplainer, source: Any, X: Any) -> Any:
    """The object's background, with the column names and the dtypes of X where they hold it."""
    rows = built.background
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


def _explained(
    built: BuiltExplainer, source: Any, X: Any, background: Any, stated: ModelOutput
) -> tuple[ModelOutput, int | None]:
    """The scale, and the one output if it is not all, that equal the object's function."""
    assert built.function is not None
    schema = models.read(source, X, background).schema
    samples = [schema.aligned(take(t, slice(_COMPARED_ROWS))) for t in schema.tables(X, background)]
    with refusals(built.name):
        theirs = np.concatenate([np.asarray(built.function(rows), float) for rows in samples])
    theirs = theirs.reshape(len(theirs), -1)
    for scale in dict.fromkeys((stated, *get_args(ModelOutput))):
        with suppress(UsageError):
            model = models.read(source, X, background, model_output=scale)
            ours = np.concatenate(list(map(model.predict, samples)))
            is_binary = ours.shape[1] == 1 and theirs.shape[1] == 2
            if _is_same(ours, theirs[:, 1:] if is_binary else theirs):
                return scale, None
            for output in range(ours.shape[1]):
                if _is_same(ours[:, [output]], theirs):
                    return scale, output
    raise UsageError(
        f"This {built.name} explains a function that is not this model's margin, probability or "
        "prediction. If it was built for another model, build it again. If it was built on a "
        "function of this one, pass that function as the model."
    )


def _is_same(ours: Floats, theirs: Floats) -> bool:
    size = np.abs(ours).max()
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() <= 1e-5 * size)
