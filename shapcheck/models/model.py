"""The interface that every family of models offers to the computation of the truth.

A `Model` is a function of float64 rows, with whatever structure makes its Shapley values quick to
compute. Its `Origin` describes the user's object that it was read from: the columns and labels
that the object takes, its own predictions, and the scale of those.

The truth is computed from the model, and never from the object. So each use compares the two
(`Model.checked_prediction`), and a mismatch is shapcheck's own error.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, check_reading, relative_bound
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Precision
from shapcheck.games import SHAPLEY, Game, Interventional, PathDependent, Shapley, TermSums, Work
from shapcheck.tables.containers import dense
from shapcheck.tables.schema import Schema
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.shapley.assembly import Rows

ModelOutput = Literal["raw", "probability", "response"]
# The `sources` argument, which maps derived columns to the original columns that they read.
Sources = Mapping[Any, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Labels:
    """What a model knows about the cells of one column, which a CSV file does not say.

    Attributes:
        values: The column's labels, if the model stores them.
        missing: What the model takes for a missing cell, such as None, if it says so.
        is_category: Whether the column must have pandas' category dtype.
        hashed: For a model that stores only hashes. Given some texts, it returns those that the
            model splits on.
    """

    values: Any = ()
    missing: tuple[Any, ...] = ()
    is_category: bool = False
    hashed: Callable[[Sequence[str]], set[str]] | None = None


@dataclass(frozen=True, eq=False)
class Origin:
    """The description of a user's model object. Columns are counted in the schema's order.

    Attributes:
        source: The object itself.
        schema: The columns that it takes.
        encode: Turns the user's rows into the float64 matrix that `Model.evaluate` takes.
        predict: Gives the object's own output for the user's rows, as `(n, K)`.
        output: The name of that output, such as "margin" or "predict_proba".
        categories: For each categorical column of a tree model, the values that it takes: labels
            if the model stores them, and else codes. Empty if the model keeps only hashes.
        labels: What is known about the cells of each column. Only `describe` fills this in.
        refuses: Which of "nan" and "inf" the object does not predict on.
        split_precision: For a tree model outside a pipeline, the precision to which it rounds rows.
        chosen_output: The position of the one output that is explained, if the user chose one.
        all_outputs: The number of outputs from which that one was chosen.
        model_output: The scale that the user asked for.
        scale: Computes `link` and `meaning`. It is lazy, since it costs some predictions.
        replaced: For each margin, the intercept that a row's offset replaces, which is zero for
            most libraries. None if the model takes no offset.
        last_step: For a pipeline, the estimator that takes the transformed rows.
        transform: Turns the user's rows into those that the last step takes.
        transformed_names: The names of the transformed columns, if the steps give any.
        transformed_sources: For each transformed column, the original column that it comes from,
            or −1 if it is constant. None if the steps may mix columns.
        sources: The `sources` argument with which the pipeline was read.
        advice: Computes a sentence that suggests `sources` if that would allow a closed form, and
            else "". It is lazy, since it tries the suggestion on hybrid rows.
        parts: For a sum of models, each of them as it was read.
        note: What a report must say about how the object was read.
    """

    source: Any
    schema: Schema
    encode: Callable[[Any], Floats]
    predict: Callable[[Any], Floats]
    output: str = "predict"
    categories: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    labels: Mapping[int, Labels] = field(default_factory=dict)
    refuses: frozenset[str] = frozenset()
    split_precision: Precision | None = None
    chosen_output: int | None = None
    all_outputs: int | None = None
    model_output: ModelOutput = "raw"
    scale: Callable[[], tuple[str | None, str]] = lambda: (None, "the model's output")
    replaced: Floats | None = None
    last_step: Any = None
    transform: Callable[[Any], Any] = lambda rows: rows
    transformed_names: tuple[str, ...] | None = None
    transformed_sources: Ints | None = None
    sources: Sources | None = None
    advice: Callable[[], str] = str
    parts: tuple["Model", ...] = ()
    note: str | None = None

    @property
    def is_pipeline(self) -> bool:
        """Whether the rows pass through any transformer before they reach an estimator."""
        return self.last_step is not None

    @property
    def categorical(self) -> set[int]:
        """The columns that hold labels or category codes."""
        labelled = (j for j, known in self.labels.items() if len(known.values) or known.hashed)
        return {*labelled, *self.categories}

    @cached_property
    def link(self) -> str | None:
        """The link from prediction to margin: "identity", "log", "logit", "softmax" or None."""
        return self.scale()[0]

    @cached_property
    def meaning(self) -> str:
        """What is explained, in plain words such as "the logarithm of `predict`"."""
        return self.scale()[1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """A function of encoded rows, with K outputs. Each family of models is one subclass.

    Only `encode`, `predict` and `checked_prediction` take the user's rows. All other methods take
    encoded rows, and a game whose background and groups are encoded too. Every result ends in an
    axis of outputs.

    Attributes:
        precision: The precision in which the user's object computes.
        origin: The object that the model was read from. Without one, rows need no encoding, and
            the model can be pickled.
        sources: See `columns`. None if the encoded columns are those of the schema.
    """

    precision: Precision = "float64"
    origin: Origin | None = None
    sources: Ints | None = None

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of encoded columns."""

    @abstractmethod
    def evaluate(self, rows: Floats) -> Floats:
        """Compute the output, as `(n, K)`."""

    def extent(self, X: Floats, game: Game) -> Floats:
        """Bound the terms that any coalition adds up, for each row and output.

        The bound sets the rounding tolerance. A model that is enumerated may leave out its outputs
        on hybrid rows, since the enumeration sees those itself.
        """
        others = self.evaluate_with_size(game.tables(X)[-1])[1]
        return np.asarray(np.maximum(self.evaluate_with_size(X)[1], others.max(axis=0)))

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def schema(self) -> Schema:
        return Schema(self.width, None, "model") if self.origin is None else self.origin.schema

    @property
    def columns(self) -> Ints:
        """For each encoded column, the column of the schema that it comes from."""
        return np.arange(self.width) if self.sources is None else self.sources

    @property
    def trees(self) -> Ensemble | None:
        """The ensemble, if the model is made of trees."""
        return None

    @property
    def used(self) -> set[int]:
        """The encoded columns that the model may read."""
        return set(range(self.width))

    @property
    def intercept(self) -> Floats:
        return np.zeros(self.n_outputs)

    @property
    def traits(self) -> frozenset[str]:
        """The model's traits that an explainer can list as `unsupported`."""
        found = {
            "interacting": self.is_interacting,
            "multi_output": self.n_outputs > 1,
            "categorical": self.origin is not None and self.origin.categories,
        }
        return frozenset(trait for trait, has in found.items() if has)

    @property
    def is_interacting(self) -> bool:
        return True

    @property
    def is_multilinear(self) -> bool:
        """Whether features are known to interact only through products of their plain values."""
        return False

    @property
    def term_counts(self) -> tuple[int, int]:
        """How many terms one output adds up, as `chain` and `scattered` of `relative_bound`."""
        return 0, 0

    def describe(self) -> str:
        """Give the model's size in a few words, such as "200 trees"."""
        return ""

    def convention(self, game: Game) -> str | None:
        """Return a note for reports, if the values follow a convention and not the definition."""
        return None if self.origin is None else self.origin.note

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        """Compute the output, and the summed absolute size of the terms that make it up."""
        output = self.evaluate(rows)
        return output, np.abs(output)

    def consume(self, rows: Floats) -> Floats:
        """Like `evaluate`, but it may change the rows, which saves a copy."""
        return self.evaluate(rows)

    def evaluate_shifted(self, rows: Floats, offset: Floats) -> Floats:
        """Compute the output with an offset added to the margin of each row."""
        return self.evaluate(rows) + offset

    def with_offset(self, offset: Floats) -> "Model | None":
        """Return the model with each row's offset inside its link, or None if it has no link."""
        return None

    def reach(self, X: Floats, game: Game) -> Floats:
        """Like `extent`, but a term counts only as far as it enters this row's game."""
        return self.extent(X, game)

    def solve_interventional(
        self, X: Rows, game: Interventional, index: Shapley, work: Work
    ) -> Attribution | None:
        """Compute Shapley values against a background by a closed form, or return None.

        `Game.solve` calls this only for a game without a link. After None, it is enumerated.
        """
        return None

    def solve_path_dependent(
        self, X: Rows, game: PathDependent, index: Shapley, work: Work
    ) -> Attribution | None:
        """Compute path-dependent Shapley values by a closed form, or return None."""
        return None

    def add_interventional_parts(self, sums: TermSums, X: Rows, game: Interventional) -> bool:
        """Add the game as a sum of games of few players each. Return False if none is known."""
        found = None if self.is_interacting else game.solve(self, X, SHAPLEY, Work())
        if found is None or found.base is None:
            return False
        sums.base += found.base
        for player, effect in enumerate(np.moveaxis(found.values, 1, 0)):
            sums.add(slice(None), np.array([player]), np.stack([0 * effect, effect], axis=-1))
        return True

    def add_path_dependent_parts(self, sums: TermSums, X: Rows, game: PathDependent) -> bool:
        """Like `add_interventional_parts`, for the path-dependent game."""
        return False

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats:
        """Compute v(S) of the path-dependent game, for each row and each mask of known columns."""
        raise UsageError(
            "This model needs a background: some rows to compare with. Pass a background, such as "
            "X[:100]. Only the raw output of a tree model can be explained without one "
            "(path-dependent values)."
        )

    def one_output(self, output: int) -> "Model":
        """Return the model of only this output. A family with several outputs overrides this."""
        return self

    def encode(self, rows: Any) -> Floats:
        """Turn the user's rows into the matrix that `evaluate` takes."""
        return dense(rows) if self.origin is None else self.origin.encode(rows)

    def predict(self, rows: Any) -> Floats:
        """Return the object's own output for the user's rows, as `(n, K)`."""
        return self.evaluate(dense(rows)) if self.origin is None else self.origin.predict(rows)

    def checked_prediction(self, rows: Any) -> tuple[Floats, Floats]:
        """Return the object's own prediction and the size of its terms.

        Raises:
            OracleError: if `evaluate` does not agree with that prediction.
        """
        ours, size = self.evaluate_with_size(self.encode(rows))
        if self.origin is None:
            return ours, size
        theirs, chain = self.origin.predict(rows), self.term_counts[0]
        bound = size * relative_bound(self.precision, chain=chain, scattered=0)
        check_reading(self.schema.model_class, ours, theirs, bound)
        return theirs, size
