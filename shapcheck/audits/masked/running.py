"""An audit of texts or images from start to end: its arguments, the loop, and its findings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from shapcheck.adapters import shap_maskers
from shapcheck.adapters.shap_maskers import Answer, MaskedExplainer, MaskedImage, MaskedInput
from shapcheck.audits.masked.game import MaskedGame
from shapcheck.audits.masked.records import Masked, MaskedExample, ModelInput
from shapcheck.audits.masked.rows import LISTED, MaskedRows, Row
from shapcheck.audits.options import AuditOptions
from shapcheck.audits.results import Audit
from shapcheck.audits.review.evidence import with_keys
from shapcheck.causes import Cause, maskers
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import BadOutput, UsageError, refusals
from shapcheck.contract.words import percent
from shapcheck.engine.loop import run_checks
from shapcheck.games import Work
from shapcheck.models.function import outputs_of
from shapcheck.tables.containers import is_frame
from shapcheck.tables.views import view_of

# The options that mean nothing where a masker defines the game, each with its default.
_FOR_TABLES: Mapping[str, object] = {
    **dict.fromkeys(("background", "background_weights", "base", "key", "groups", "hierarchy")),
    **dict.fromkeys(("sources", "offset", "index", "order", "timeout", "memory", "layer")),
    **dict.fromkeys(("interactions", "structure", "isolate", "layer_input"), False),
    "model_output": "raw",
}
# Two functions are the same if their outputs differ by at most this share, on this many inputs.
_SAME, _COMPARED = 2.0**-8, 64
# The most pixels along a side of a picture in a report.
_SIDE = 56


def audit_masked(options: AuditOptions, built: MaskedExplainer) -> tuple[Audit, Attribution | None]:
    """Audit the explainer, or the stored values that came from it. Also return the Owen values."""
    _refuse_conflicts(options, built)
    rows = _texts(options.X) if built.kind == "text" else _images(options.X)
    sampled = options.sampled_rows(len(rows))
    positions = range(len(rows)) if sampled is None else sampled.tolist()
    inputs = {position: built.input(rows[position]) for position in positions}
    first = next(iter(inputs.values()))
    predict = _function(options.model, built, first)
    stored = None if options.values is None else _stored(options.values, inputs, len(rows))

    source = MaskedRows(options, built, inputs, predict, stored)
    own = run_checks(source)
    notes, row = list(source.other_causes()), source.shown
    assert row is not None
    if own.check in ("values", "groups", "bias", "base", "efficiency"):
        # Another function may agree with the model on the first two inputs.
        _require_same(options.model, predict, built, row.game.given, _COMPARED, row.slack)
    pipeline = shap_maskers.pipeline_in(options.model)
    if pipeline is not None and shap_maskers.omits_labels(pipeline, first.given):
        if own.status == "passed":
            own = own.following(_top_labels_only(pipeline, built, row, source.seconds_left))
        else:
            notes.append(maskers.TOP_LABELS_ONLY.reason)
    records = sorted(source.records.values(), key=lambda row: row.status == "right")[:LISTED]
    found = Audit(
        explainer=built.name if stored is None else None,
        model=_describe(options.model, pipeline),
        features=(),
        background=None,
        seed=options.seed,
        versions={},
        notes=tuple(notes),
        own=own,
        generated=(),
        rules=(),
        given_rows=len(rows),
        decimals=None if options.decimals is None else int(options.decimals),
        tolerance=options.tolerance and float(options.tolerance),
        meaning=tuple(_meaning(built)),
        sample=None if sampled is None else len(sampled),
        explained=source.explained,
        masked=Masked(
            built.kind,
            tuple(sorted(records, key=lambda row: row.position)),
            dict(source.counts),
            _example(row, built.output_names),
        ),
    )
    is_exact = len(source.owen_values) == len(rows)
    exact = _joined(source.owen_values, list(inputs.values())) if is_exact else None
    return with_keys(found, options.X), exact


# The arguments


def refuse_bare_texts(options: AuditOptions) -> None:
    """Raise UsageError for a function of texts that comes without an explainer to mask them."""
    X = options.X
    is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if callable(options.model) and is_flat and isinstance(next(iter(X), None), str):
        raise UsageError(
            "X holds texts, and the audit needs to know how they are split into tokens and "
            "masked. Pass an explainer object that has a text masker, such as "
            "explainer=shap.Explainer(model, tokenizer). To check stored values, pass them beside "
            "the explainer that they came from."
        )


def _refuse_conflicts(options: AuditOptions, built: MaskedExplainer) -> None:
    Work(options.n_jobs, options.progress, options.time_limit)  # This validates the three.
    for name, default in _FOR_TABLES.items():
        given = getattr(options, name, None)
        if given is not None and (default is None or given != default):
            raise UsageError(
                f"This {built.name} has a masker of {built.kind}s, which already defines what is "
                f"masked and how. Leave out {name}."
            )
    if options.link not in (None, built.link or "identity"):
        raise UsageError(
            f"This {built.name} has the link {built.link or 'identity'}. Leave out link."
        )


def _texts(X: Any) -> Sequence[str]:
    if isinstance(X, str | bytes | Mapping) or is_frame(X) or not np.iterable(X):
        raise UsageError(
            f"X is a {type(X).__name__}, and the explainer has a masker of texts. Pass a list or a "
            "Series of strings, also if there is only one."
        )
    if not (texts := list(X)):
        raise UsageError("X is empty. Pass the texts to explain.")
    for position in (at for at, text in enumerate(texts) if not isinstance(text, str)):
        raise UsageError(
            f"Row {position} of X is a {type(texts[position]).__name__}, and the explainer has a "
            "masker of texts. Pass only strings, and leave out missing ones."
        )
    return list(map(str, texts))


def _images(X: Any) -> Any:
    X = np.stack(X) if isinstance(X, list | tuple) and len({*map(np.shape, X)}) == 1 else X
    view = view_of(X)
    images = np.asarray(X) if view is None else view.arrays(view.flatten(X))[0]
    if images.ndim < 2 or not len(images) or images.dtype.kind not in "biuf":
        raise UsageError("The explainer has a masker of images. Pass X as an array of images.")
    return images


def _function(model: Any, built: MaskedExplainer, first: MaskedInput) -> Callable[[Any], Any]:
    """Return the user's model as a function, and make sure that the explainer explains it."""
    is_pipeline = shap_maskers.pipeline_in(model) is model
    function: Callable[[Any], Any]
    function = shap_maskers.scores_of(model, built.explainer.model) if is_pipeline else model
    if not callable(function):
        raise UsageError(
            f"The model is a {type(model).__name__}. Pass the function that the explainer was "
            "built on, such as model.predict_proba, or a pipeline of transformers."
        )
    _require_same(model, function, built, first)
    return function


def _require_same(
    model: Any,
    function: Callable[[Any], Any],
    built: MaskedExplainer,
    given: MaskedInput,
    probes: int = 0,
    slack: Floats | float | None = None,
) -> None:
    """Raise UsageError if the explainer's model differs on masked forms of this input."""
    theirs = built.explainer.model
    if getattr(theirs, "inner_model", theirs) is model:
        return
    masks = [given.fixed, ~given.fixed, *islice(given.probes(np.random.default_rng(0)), probes)]
    with refusals("masker"):
        inputs = np.array([given.masked(each) for each in masks])
    ours, own = (outputs_of(each, inputs.copy(), "model") for each in (function, theirs))
    allowed = _SAME * np.abs(ours).max() if slack is None else np.max(slack)
    if ours.shape != own.shape or np.abs(ours - own).max() > allowed:
        raise UsageError(
            f"This {built.name} explains another function than this model. Pass the function "
            "that it was built on, or build it again."
        )


def _stored(values: Any, inputs: Mapping[int, MaskedInput], count: int) -> dict[int, Answer]:
    """Read the rows of a stored Explanation, and make sure that they are those of X."""
    if any(getattr(values, part, None) is None for part in ("values", "base_values", "data")):
        raise UsageError(
            f"values is a {type(values).__name__}. With an explainer of texts or images, pass the "
            "Explanation that it returned, with its base values and its data."
        )
    advice = "Pass the Explanation of these very rows, and the explainer that returned it."
    if (
        np.ndim(values.base_values) == 0
        or not len(values.values) == len(values.base_values) == count
    ):
        raise UsageError(f"The Explanation does not have one row for each row of X. {advice}")
    for position in (at for at, each in inputs.items() if not each.is_data(values.data[at])):
        raise UsageError(
            f"Row {position} of the Explanation has other tokens or pixels than that row of X. "
            f"{advice}"
        )
    try:
        return {at: shap_maskers.answer_of(values, at, each) for at, each in inputs.items()}
    except BadOutput as error:
        raise UsageError(str(error)) from None


# The findings


def _top_labels_only(pipeline: Any, built: MaskedExplainer, row: Row, seconds: float) -> Cause:
    """Say how far one row's values are from those of the pipeline with all of its labels."""
    cause, true = maskers.TOP_LABELS_ONLY, None
    with suppress(UsageError):
        scores = shap_maskers.scores_of(pipeline, built.explainer.model, top_k=None)
        game = MaskedGame(row.game.given, scores, built.link)
        game.columns = row.game.columns
        true = game.owen_values(seconds)
    if true is None or not true.any():
        return cause
    row.owen = true
    share = percent((row.errors or (0, 0))[1])
    cost = (
        f"In row {row.position}, they differ from the true values of the probabilities by up to "
        f"{share} of the largest."
    )
    return replace(cause, sentence=f"{cause.sentence} {cost}")


def _describe(model: Any, pipeline: Any) -> str:
    if pipeline is not None:
        return f"A pipeline of {type(pipeline.model).__name__}"
    return f"The function {getattr(model, '__name__', type(model).__name__)}"


def _meaning(built: MaskedExplainer) -> Iterator[str]:
    players = "token" if built.kind == "text" else "channel of each pixel"
    output = "the log-odds of the model's output" if built.link else "the model's output"
    yield (
        f"Each {players} is a player, and the masker hides those that are not known. The base is "
        f"{output} with all of them masked, and the values lead from there to that for the "
        f"{built.kind} itself."
    )
    yield (
        "The true values are the Owen values of the masker's hierarchy, which keeps neighbours "
        "together. Those need not be Shapley values, and another mask gives other values."
    )


def _joined(rows: Sequence[Attribution], inputs: Sequence[MaskedInput]) -> Attribution | None:
    """Stack the Owen values of all rows. A shorter text is padded with zeros."""
    if len({each.values.shape[1] for each in rows}) > 1:
        return None
    width = max(len(each.values) for each in rows)
    values = np.array([np.pad(r.values, [(0, width - len(r.values)), (0, 0)]) for r in rows])
    found = Attribution(values, np.array([each.base for each in rows]))
    found = found.indexed(..., 0) if values.shape[2] == 1 else found
    if isinstance(inputs[0], MaskedImage):
        data = np.array([each.original for each in inputs])
        return replace(
            found, values=found.values.reshape(data.shape + found.values.shape[2:]), data=data
        )
    tokens = [[*each.tokens, *[""] * (width - each.players)] for each in inputs]
    return replace(found, data=np.array(tokens, dtype=object))


def _example(row: Row, names: Sequence[str]) -> MaskedExample:
    """Cut the row down to the output that is furthest off, and an image to a small picture."""
    game, given = row.game, row.game.given
    values = None if not isinstance(row.outcome, Answer) else row.outcome.values
    true = row.descent.values if row.descent and row.failed == "groups" else row.owen
    promise, at, column = row.promises.get(row.failed), 0, 0
    if promise is not None:
        at, column = promise.worst
    elif values is not None and row.promises:
        errors = np.abs(values - (0 if true is None else true)).max(axis=0)
        # Right values are shown for the output that the model predicts.
        is_off = (errors > row.slack).any()
        column = int((errors if is_off else game.ends[2, game.columns]).argmax())
    output = int(game.columns[column])
    inputs = [("your input", given.original, game.ends[2, output])]
    if promise is not None:
        known = promise.known[at]
        promised = ("promised", given.promised(known), promise.expected[at, column])
        inputs += [] if row.failed == "unmasked" else [promised]
        inputs.append(("received", given.masked(known), promise.actual[at, column]))

    def shown(numbers: Floats | None) -> Floats | None:
        if numbers is None or not row.promises:
            return None
        own = numbers[: given.players, column]
        return _small(own, given).sum(axis=2) if isinstance(given, MaskedImage) else own

    return MaskedExample(
        row.position,
        "" if game.ends.shape[1] == 1 else names[output] if output < len(names) else str(output),
        tuple(ModelInput(role, _content(x, given), float(y)) for role, x, y in inputs),
        given.tokens,
        shown(values),
        shown(true),
    )


def _content(found: Any, given: MaskedInput) -> str | Floats:
    """A text as it is, or an image in grey or in colour, on the scale of the original."""
    if not isinstance(given, MaskedImage):
        return str(found)
    original, pixels = _small(given.original, given), _small(found, given)
    low, span = min(0.0, original.min()), np.ptp(np.append(original, 0)) or 1.0
    pixels = pixels if pixels.shape[2] == 3 else pixels.mean(axis=2, keepdims=True)
    return np.asarray(np.clip(255 * (pixels - low) / span, 0, 255).round())


def _small(cells: Any, given: MaskedImage) -> Floats:
    """Keep evenly spaced pixels of an image, with its channels last."""
    image = np.nan_to_num(np.reshape(cells, given.shape).astype(np.float64), posinf=0, neginf=0)
    if given.shape[0] in (1, 3) and given.shape[2] > 4:
        image = np.moveaxis(image, 0, -1)
    step = -(-max(image.shape[:2]) // _SIDE)
    return np.asarray(image[::step, ::step])
