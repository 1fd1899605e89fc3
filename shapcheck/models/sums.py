"""A weighted sum of models has a closed form if each of its parts has one.

A part may be a pipeline or another sum. Interactions, other indices, groups and weights all work,
and there is a path-dependent game if every part has one. An entry of `sources` applies to each part
that has that derived column.

Model - Its parts:
    A list of models, or LightGBM's `CVBooster`: The mean of their outputs, on the scale of
        `model_output`. They must share that scale and their classes, but may take different columns
        of a DataFrame.
    `VotingRegressor`, or a soft `VotingClassifier`: The members' `predict` or `predict_proba`.
    `BaggingRegressor`, `BaggingClassifier`: The members, each on its own columns.
    `StackingRegressor`, `StackingClassifier`: The members and any `passthrough` columns, if the
        final step is linear. A scaler may come before it.
    `TransformedTargetRegressor`: Its regressor, if the transformer is a `StandardScaler`,
        `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler`.

A booster's probability has no closed form, so a soft vote or a stack of such probabilities is
enumerated.

Implementation:

Every game without a link is linear in the model, and every index is linear in the game. So the
answer for a sum is the same weighted sum of the answers for its parts. Each part is read and solved
as it would be alone, with its own encoding of the rows, and may be a pipeline or another sum.

A library says from the type of an object which sum it is (`Library.combination`). That claim is
tested on hybrid rows against the object's own prediction. If a part has no closed form, the whole
object is enumerated as a black box.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, coarser
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.words import counted, listed
from shapcheck.games import Game, Shapley, TermSums, Work
from shapcheck.models.function import Function, GivenRows, black_box, encoder, validated
from shapcheck.models.model import Model, ModelOutput, Origin, Sources
from shapcheck.tables.cells import Codebook
from shapcheck.tables.containers import is_arrow, is_frame, take
from shapcheck.tables.schema import Schema
from shapcheck.trees.shapley.assembly import Rows

# Reads one object on one scale, with the user's `sources`.
Reader = Callable[[Any, GivenRows, ModelOutput, Sources | None], Model]
_HYBRIDS = 128


@dataclass(frozen=True, eq=False)
class Member:
    """An object whose output enters a sum.

    Attributes:
        model: The object, or a `Model` that needs no reading.
        scale: Which of its outputs enters.
        weights: What each of its outputs adds to each output of the sum, as `(its outputs, K)`.
        columns: If it gets only some columns, as an array, their positions.
        names: If it gets only some columns of a DataFrame, their names.
    """

    model: Any
    scale: ModelOutput
    weights: Floats
    columns: Ints | None = None
    names: list[Any] | None = None


@dataclass(frozen=True, eq=False)
class Combination:
    """Says that an object's raw output is `constant` plus the weighted outputs of its members."""

    members: Sequence[Member]
    constant: Floats


@dataclass(frozen=True, eq=False)
class Part:
    """A member as it was read.

    Attributes:
        encode: Turns the sum's decoded rows into this model's encoded rows.
        owners: For each of those encoded columns, the sum's column that it comes from.
    """

    model: Model
    weights: Floats
    encode: Callable[[Any], Floats]
    owners: Ints

    def restate(self, game: Game, width: int) -> Game:
        """Return the game on this part's columns. The players stay, even those without a column."""
        players, count = game.players(width)[self.owners], game.player_count(width)
        groups = None
        if not np.array_equal(players, np.arange(count)):
            groups = tuple(tuple(np.flatnonzero(players == each).tolist()) for each in range(count))
        return replace(game.map_background(self.encode), groups=groups)

    def one_output(self, output: int) -> "Part":
        weights = self.weights[:, [output]]
        if len(read := np.flatnonzero(weights)) != 1:
            return replace(self, weights=weights)
        return replace(self, model=self.model.one_output(int(read[0])), weights=weights[read])


@dataclass(frozen=True, eq=False)
class _RowsOfPart:
    """Encodes decoded rows for one part, a slice at a time."""

    part: Part
    rows: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], self.part.model.width

    def __getitem__(self, span: slice) -> Floats:
        return self.part.encode(take(self.rows, span))


@dataclass(frozen=True, eq=False)
class Sum(Model):
    """f(x) = constant + Σ part(x) · its weights. The encoded rows are those of a `Codebook`."""

    parts: tuple[Part, ...]
    constant: Floats
    book: Codebook
    n_columns: int

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def n_outputs(self) -> int:
        return len(self.constant)

    @property
    def used(self) -> set[int]:
        return {int(part.owners[j]) for part in self.parts for j in part.model.used}

    @property
    def intercept(self) -> Floats:
        return sum((part.model.intercept @ part.weights for part in self.parts), self.constant)

    @property
    def is_interacting(self) -> bool:
        return any(part.model.is_interacting for part in self.parts)

    @property
    def term_counts(self) -> tuple[int, int]:
        # Each part's rounding is a share of its own size, so the longest chain bounds them all.
        counts = [part.model.term_counts for part in self.parts]
        longest = max((chain for chain, _ in counts), default=0)
        return longest + len(counts), sum(scattered for _, scattered in counts)

    def describe(self) -> str:
        return f"a sum of {counted(len(self.parts), 'model')}"

    def convention(self, game: Game) -> str | None:
        notes = [super().convention(game), *(part.model.convention(game) for part in self.parts)]
        return " ".join(dict.fromkeys(filter(None, notes))) or None

    def evaluate(self, rows: Floats) -> Floats:
        given, total = self.book.decode(rows), np.tile(self.constant, (len(rows), 1))
        for part in self.parts:
            total += part.model.evaluate(part.encode(given)) @ part.weights
        return total

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        given, total = self.book.decode(rows), np.tile(self.constant, (len(rows), 1))
        sizes = np.abs(total)
        for part in self.parts:
            output, size = part.model.evaluate_with_size(part.encode(given))
            total += output @ part.weights
            sizes += size @ np.abs(part.weights)
        return total, sizes

    def extent(self, X: Floats, game: Game) -> Floats:
        sizes = np.tile(np.abs(self.constant), (len(X), 1))
        for part, rows, own in self._games(X, game):
            sizes += part.model.extent(rows[:], own) @ np.abs(part.weights)
        return sizes

    def reach(self, X: Floats, game: Game) -> Floats:
        sizes = np.tile(np.abs(self.constant), (len(X), 1))
        for part, rows, own in self._games(X, game):
            sizes += part.model.reach(rows[:], own) @ np.abs(part.weights)
        return sizes

    def _solve(self, X: Rows, game: Game, index: Shapley, work: Work) -> Attribution | None:
        count, players, outputs = X.shape[0], game.player_count(self.width), self.n_outputs
        values, base = np.zeros((count, players, outputs)), np.tile(self.constant, (count, 1))
        matrix = np.zeros((count, players, players, outputs)) if index.interactions else None
        for done, (part, rows, own) in enumerate(self._games(X, game), 1):
            found = own.solve(part.model, rows, index, replace(work, progress=None))
            if found is None or found.base is None:
                return None
            values += np.tensordot(found.values, part.weights, 1)
            base += found.base @ part.weights
            if matrix is not None and found.interactions is not None:
                matrix += np.tensordot(found.interactions, part.weights, 1)
            if work.progress is not None:
                work.progress(done, len(self.parts))
        return Attribution(values, base, matrix)

    solve_interventional = solve_path_dependent = _solve

    def _add_parts(self, sums: TermSums, X: Rows, game: Game) -> bool:
        sums.base += self.constant
        for part, rows, own in self._games(X, game):
            terms = sums.empty(part.model.n_outputs)
            if not own.add_parts(part.model, rows, terms):
                return False
            sums.add_weighted(terms, part.weights)
        return True

    add_interventional_parts = add_path_dependent_parts = _add_parts

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats:
        given, table = self.book.decode(X), np.zeros((len(X), self.n_outputs, len(known)))
        for part in self.parts:
            own = part.model.mean_by_covers(part.encode(given), known[:, part.owners])
            table += part.weights.T @ own
        return table + self.constant[:, None]

    def one_output(self, output: int) -> "Sum":
        parts = tuple(part.one_output(output) for part in self.parts)
        return replace(self, parts=parts, constant=self.constant[[output]])

    def _games(self, X: Rows, game: Game) -> Iterator[tuple[Part, Rows, Game]]:
        """Yield each part with its own rows and game. The rows are decoded once for all parts."""
        given = self.book.decode(X[:])
        game = game.map_background(lambda rows: self.book.decode(rows[:]))
        for part in self.parts:
            yield part, _RowsOfPart(part, given), part.restate(game, self.width)


# Reading a sum


def read_combination(
    combination: Combination,
    origin: Origin,
    given: GivenRows,
    sources: Sources | None,
    read: Reader,
) -> Model:
    """Read an object that its library knows to be a sum. `origin` has the object's own output."""
    members = [each for each in combination.members if each.weights.any()]
    models = _read_members(members, origin.schema, given, sources, read)
    return _summed(members, models, combination.constant, replace(origin, sources=sources), given)


def read_mean(
    objects: Sequence[Any],
    names: Sequence[list[Any]],
    given: GivenRows,
    model_output: ModelOutput,
    sources: Sources | None,
    read: Reader,
) -> Model:
    """Read a list of models as the mean of their outputs on this scale.

    Args:
        names: For each model, the names of the columns that it was fitted on, if it has any.
    """
    if not objects:
        raise UsageError("The list of models is empty. Pass at least one fitted model.")
    # Each model takes the columns of X as it would alone: by name if it has names.
    schema = given.schema("list of models", given.X.columns if is_frame(given.X) else None)
    present = set(given.X.columns if is_frame(given.X) else ())
    members = [
        Member(each, model_output, np.eye(1), names=own if own and set(own) < present else None)
        for each, own in zip(objects, names, strict=True)
    ]
    is_unnamed = given.background is not None and not is_frame(given.background)
    if is_unnamed and any(each.names for each in members):
        raise UsageError("These models take different columns. Pass a DataFrame as the background.")
    if all(each.names for each in members) and (extra := present.difference(*names)):
        raise UsageError(
            f"X has columns that no model takes: {sorted(map(str, extra))}. Drop them."
        )
    models = _read_members(members, schema, given, sources, read)
    origins = [each.origin for each in models if each.origin is not None]
    if schema.names is None:
        schema = replace(schema, names=_shared_names(origins))
    _check_same_scale(objects, origins)
    outputs = min(each.n_outputs for each in models)
    # A binary booster has the probability of the second class alone, and a forest has both.
    widths = {outputs, 2} if outputs == 1 and model_output == "probability" else {outputs}
    if {each.n_outputs for each in models} - widths:
        raise UsageError(
            f"The models of this list have {outputs} and {max(m.n_outputs for m in models)} "
            "outputs, so they have no mean. Pass models of the same targets and classes."
        )
    shares = [np.eye(each.n_outputs)[:, -outputs:] / len(models) for each in models]

    def predict(rows: Any) -> Any:
        return sum(each.predict(rows) @ share for each, share in zip(models, shares, strict=True))

    # An offset enters each model, which shifts their mean only on the scale of the margin.
    replaced = [each.replaced for each in origins if each.replaced is not None]
    has_link = any(each.with_offset(np.zeros((1, each.n_outputs))) for each in models)
    takes_offset = model_output == "raw" and len(replaced) == len(models) and not has_link
    first = origins[0]
    origin = replace(
        Origin(objects, schema, np.asarray, validated(predict, schema), first.output),
        model_output=model_output,
        sources=sources,
        scale=lambda: (first.link, f"the mean over the models of {first.meaning}"),
        replaced=np.mean(replaced, axis=0) if takes_offset else None,
    )
    members = [replace(each, weights=share) for each, share in zip(members, shares, strict=True)]
    return _summed(members, models, np.zeros(outputs), origin, given)


def _shared_names(origins: Sequence[Origin]) -> tuple[str, ...] | None:
    """Return the names by which the models take the columns of an array, if they have any."""
    names = {each.schema.names for each in origins} - {None}
    if len(names) > 1:
        raise UsageError(
            "The models of this list were fitted on columns with other names or in other orders, "
            "so an array is ambiguous. Pass DataFrames."
        )
    return next(iter(names), None)


def _check_same_scale(objects: Sequence[Any], origins: Sequence[Origin]) -> None:
    """Raise UsageError if a mean would add up unlike numbers. A function may be on any scale."""
    scales = {
        (each.link or "margin").replace("identity", "predict")
        if each.output == "margin"
        else each.output: each
        for each in origins
        if each.output not in ("output", "forward")
    }
    if len(scales) > 1:
        first, second, *_ = scales.values()
        common = "probability" if {"predict_proba", "logit", "softmax"} & {*scales} else "response"
        raise UsageError(
            f"The models of this list are on different scales: one gives {first.meaning}, and "
            f'another {second.meaning}. Pass model_output="{common}".'
        )
    classes = {str(np.ravel(each.classes_).tolist()) for each in objects if _has_classes(each)}
    if len(classes) > 1:
        raise UsageError(
            f"The models of this list have different classes, {listed(sorted(classes), 2)}, so "
            "they have no mean. Pass models that were fitted with the same labels."
        )


def _has_classes(model: Any) -> bool:
    return isinstance(getattr(model, "classes_", None), np.ndarray)


def _read_members(
    members: Sequence[Member],
    schema: Schema,
    given: GivenRows,
    sources: Sources | None,
    read: Reader,
) -> list[Model]:
    """Read each member. An entry of `sources` is for the members that have that derived column."""
    # A bag can have hundreds of members, so each keeps only a sample, unless a claim needs a test.
    arrays = given.samples(schema) if sources is None else given.tables(schema)
    models, unused = [], dict(sources or {})
    for member in members:
        if isinstance(member.model, Model) and member.model.trees is None:
            models.append(member.model)
            continue
        own = given
        if member.columns is not None:
            own = GivenRows(*(_columns_of(rows, member.columns) for rows in arrays))
        elif member.names is not None:
            tables = (rows[member.names] for rows in given.tables(schema))
            arrows = tuple(
                each.select(member.names) for each in given.arrow_tables if is_arrow(each)
            )
            own = replace(GivenRows(*tables), arrow_tables=arrows)
        stated = sources
        try:
            models.append(read(member.model, own, member.scale, stated))
        except UsageError:
            if not sources:
                raise
            stated = _sources_for(read(member.model, own, member.scale, None), sources)
            if stated == sources:
                raise
            models.append(read(member.model, own, member.scale, stated))
        unused = {name: each for name, each in unused.items() if name not in (stated or ())}
    if unused:
        raise UsageError(
            f"No pipeline among these models gives its last step the column {next(iter(unused))!r} "
            "of sources. Correct its name, or leave it out."
        )
    return models


def _sources_for(model: Model, sources: Sources) -> Sources:
    """Return the entries of `sources` that name a derived column of this model."""
    if model.origin and model.origin.parts and not model.origin.is_pipeline:
        found = [_sources_for(each, sources) for each in model.origin.parts]
        return {name: each for name, each in sources.items() if any(name in own for own in found)}
    if model.origin is None or not model.origin.is_pipeline:
        return {}
    names = model.origin.transformed_names or ()
    return {n: each for n, each in sources.items() if n in names or not isinstance(n, str)}


def _columns_of(rows: Any, columns: Ints) -> Any:
    return (rows.to_numpy() if is_frame(rows) else rows)[:, columns]


def _summed(
    members: Sequence[Member],
    models: Sequence[Model],
    constant: Floats,
    origin: Origin,
    given: GivenRows,
) -> Model:
    """Return the sum of the models, or a black box if it has no closed form or is refuted."""
    schema, origin = origin.schema, replace(origin, parts=tuple(models))
    origin = replace(origin, advice=lambda: _advice(models))
    book, samples = Codebook(given.tables(schema)), given.samples(schema)
    precision = coarser(*(each.precision for each in models))

    encode = encoder(book, schema)

    parts = []
    for member, model in zip(members, models, strict=True):
        weights = member.weights
        if member.scale == "probability" and (model.n_outputs, len(weights)) == (1, 2):
            # The model gives p of the second class, and the first class has 1 − p.
            constant, weights = constant + weights[0], np.diff(weights, axis=0)
        if not isinstance(model, Function) and model.n_outputs == len(weights):
            parts.append(_part(member, model, weights, samples[0]))
    if len(parts) == len(models):
        own = replace(origin, encode=encode)
        found = Sum(tuple(parts), constant, book, schema.width, precision=precision, origin=own)
        if holds_on_hybrids(found, samples):
            return found
    box = black_box(origin.source, given, schema, origin.predict, origin.output)
    origin = replace(origin, encode=box.encode)
    return replace(box, origin=origin, precision=coarser(box.precision, precision))


def _part(member: Member, model: Model, weights: Floats, example: Any) -> Part:
    if (columns := member.columns) is None:
        taken = example if member.names is None else example[member.names]
        places = np.argsort(model.schema.places("X", taken))
        if member.names is not None:
            places = example.columns.get_indexer(member.names)[places]
        return Part(model, weights, model.encode, places[model.columns])
    return Part(
        model,
        weights,
        lambda rows: model.encode(_columns_of(rows, columns)),
        columns[model.columns],
    )


def _advice(models: Sequence[Model]) -> str:
    """Suggest `sources`, if the same statement would give every part a closed form."""
    found = {each.origin.advice() for each in models if each.origin and isinstance(each, Function)}
    return found.pop() if len(found) == 1 else ""


def hybrid_rows(tables: Sequence[Any]) -> Any:
    """Return some rows that each take a random share of their cells from two of these rows."""
    book, random = Codebook(tables), np.random.default_rng(0)
    X, others = (random.choice(book.encode(tables[at]), _HYBRIDS) for at in (0, -1))
    return book.decode(np.where(random.random(X.shape) < random.random((_HYBRIDS, 1)), X, others))


def holds_on_hybrids(model: Model, tables: Sequence[Any]) -> bool:
    """Return whether the model predicts what its object does on hybrids of these aligned rows."""
    try:
        model.checked_prediction(hybrid_rows(tables))
    except OracleError:
        return False
    return True
