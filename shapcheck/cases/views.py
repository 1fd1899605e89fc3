"""Sentences and images as views of a case's rows.

The case stays a table with an oracle, so the truth, the checks and the shrinker work as usual. Only
the explainer sees a view: it gets texts or images, and its values are converted back to the table.

A cell of a `Sentence` says whether a piece of text is there, and its background has no piece. So
the truth is the same whatever replaces a masked token. A cell of a `Picture` is one channel of one
pixel, and its background is the image that replaces masked cells.

A regression test copies the source of the functions at the top, so they may use only NumPy.
"""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from shapcheck.cases.analytic import Analytic
from shapcheck.cases.case import Case, Dimension, ModelSpec
from shapcheck.cases.containers import CONTAINERS
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import BadOutput, OracleError, Unsupported, UsageError
from shapcheck.games import Index, coalitions
from shapcheck.models import Model
from shapcheck.models.composed import Stack
from shapcheck.oracles.formula import Formula
from shapcheck.tables.views import Input, Tensors
from shapcheck.truth import Problem, Truth

# How a model finds a piece in a text


def count_anywhere(texts: Any, piece: str) -> Any:
    return np.array([text.count(piece) for text in texts])


def count_as_word(texts: Any, piece: str) -> Any:
    import re

    return np.array([re.findall(r"\w+", text).count(piece) for text in texts])


def count_between_spaces(texts: Any, piece: str) -> Any:
    return np.array([text.split().count(piece) for text in texts])


Reading = Literal["anywhere", "word", "spaced"]
_COUNTERS: dict[Reading, tuple[Callable[[Any, str], Any], str]] = {
    "anywhere": (count_anywhere, "text.count(piece)"),
    "word": (count_as_word, r're.findall(r"\w+", text).count(piece)'),
    "spaced": (count_between_spaces, "text.split().count(piece)"),
}

# How an explainer's values become a table


def pieces_of_tokens(text: str, tokens: Any, pieces: Any) -> Any:
    """Return the first and the last piece of the text that each token touches."""
    import re

    owners: list[int] = []
    for at, piece in enumerate(pieces):
        if f"{text} ".startswith(f"{piece} ", len(owners)):
            owners += [at] * (len(piece) + 1)
    found, start, end, owners = [], 0, 0, owners or [0]
    for token in (str(each).strip() for each in tokens):
        # A token follows the last one, or repeats it where two tokens share a character.
        following = re.compile(rf"\W*?({re.escape(token)})").match(text, end)
        start = following.start(1) if following else text.find(token, start)
        if start < 0:
            raise ValueError(f"The token {token!r} is not the next part of {text!r}.")
        end = max(end, start + len(token))
        found.append((owners[start], owners[max(start, start + len(token) - 1)]))
    return found


def values_by_piece(texts: Any, pieces: Any, returned: Any) -> Any:
    """Add up the values of the tokens of each piece. Return them with the base."""
    rows = [np.asarray(row, dtype=float) for row in returned.values]
    table = np.zeros((len(texts), len(pieces), *max((row.shape[1:] for row in rows), default=())))
    if not len(rows) == len(returned.data) == len(texts):
        raise ValueError(f"The values and the tokens are not those of {len(texts)} texts.")
    for i, (text, tokens, row) in enumerate(zip(texts, returned.data, rows, strict=True)):
        if len(tokens) != len(row):
            raise ValueError(f"{text!r} has {len(tokens)} tokens and {len(row)} values.")
        for (piece, _), value in zip(pieces_of_tokens(text, tokens, pieces), row, strict=True):
            table[i, piece] += value
    return table, returned.base_values if hasattr(returned, "base_values") else returned.base


def values_by_cell(returned: Any, images: Any, is_by_pixel: bool = False) -> Any:
    """Flatten each image's values. Return them with the base."""
    if hasattr(returned, "base_values"):
        returned = returned.values, returned.base_values
    elif hasattr(returned, "interactions"):
        returned = returned.values, returned.base
    values, base = returned[:2] if isinstance(returned, tuple) else (returned, None)
    values = np.array(values.detach().cpu() if hasattr(values, "detach") else values)
    if values.shape[:4] != images.shape:
        raise ValueError(f"The values have shape {values.shape}, and X has shape {images.shape}.")
    if is_by_pixel:  # The channels of a pixel may share its value in any way.
        values[:, :, :, 0], values[:, :, :, 1:] = values.sum(axis=3), 0
    return values.reshape(len(images), -1, *values.shape[4:]), base


_SOURCE = """\
{helpers}

def make_model():
    def model({argument}):
        {steps}
        return {returned}

    return model
"""


class _ViewModel:
    """A view's model as the plain function that an explainer gets."""

    __name__ = "model"

    def __init__(self, view: "Viewed") -> None:
        self.__cells, self.__evaluate = view.cells, view.read().evaluate

    def __call__(self, inputs: Any) -> Floats:
        outputs = self.__evaluate(self.__cells(inputs))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


@dataclass(frozen=True, eq=False)
class Viewed(Analytic):
    """An oracle whose explainer gets a view of the rows.

    Attributes:
        factors: Each output of the model is the oracle times one of these.
    """

    factors: tuple[float, ...] = field(default=(1.0,), kw_only=True)

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The name of each cell in a report."""

    @property
    @abstractmethod
    def has_free_terms(self) -> bool:
        """Whether the table still gives the view's truth after an edit of the oracle's terms."""

    @abstractmethod
    def shown(self, rows: Floats) -> Any:
        """Convert rows to an array of texts or of images."""

    @abstractmethod
    def cells(self, inputs: Any) -> Floats:
        """Convert the texts or images that the model gets to the rows that the oracle reads."""

    @abstractmethod
    def table_of(self, returned: Any, X: Any) -> tuple[Any, Any]:
        """Convert what an explainer returned for the view X to a table of values, and the base."""

    @abstractmethod
    def table_source(self, returned: str) -> tuple[str, list[Callable[..., Any]]]:
        """Write `table_of` as an expression for a regression test, with the functions it needs."""

    @property
    def traits(self) -> frozenset[str]:
        return super().traits | ({"multi_output"} if len(self.factors) > 1 else set())

    def build(self, model_class: str) -> Any:
        return _ViewModel(self)

    def read(self, built: Any = None, model_class: str = "") -> Model:
        outputs = tuple(Formula(self.oracle.scaled(factor)) for factor in self.factors)
        return outputs[0] if len(outputs) == 1 else Stack(outputs)

    def scaled(self, factor: float) -> ModelSpec:
        return replace(self, oracle=self.oracle.scaled(factor))

    def dimensions(self) -> Sequence[Dimension[ModelSpec]]:
        return super().dimensions() if self.has_free_terms else ()

    def simpler(self, model_class: str) -> Iterator[ModelSpec]:
        return super().simpler(model_class) if self.has_free_terms else iter(())

    def parts(self) -> tuple[ModelSpec, ModelSpec] | None:
        return super().parts() if self.has_free_terms else None

    def _with(self, **changes: Any) -> Self:
        return replace(self, oracle=replace(self.oracle, **changes))

    def _restricted_oracle(self, features: Sequence[int]) -> Any:
        narrow = Analytic(self.oracle).restricted(features)
        assert isinstance(narrow, Analytic)
        return narrow.oracle

    def _times_factors(self, expression: str) -> str:
        if self.factors == (1.0,):
            return expression
        return f"np.outer({expression}, {list(self.factors)})"


@stored_as("Sentence")
@dataclass(frozen=True, eq=False)
class Sentence(Viewed):
    """A model that counts pieces of text. A row's text is its pieces, joined by spaces.

    The tokens of a piece together get the piece's value, however the explainer splits it. That
    holds for a piece that the model adds. A piece that interacts must be a single token.

    Attributes:
        pieces: The text of each cell. Equal pieces share their count, and need equal terms.
        reading: Where a piece counts: "anywhere", as a "word", or "spaced" from its neighbours.
    """

    pieces: tuple[str, ...]
    reading: Reading = "anywhere"

    def __post_init__(self) -> None:
        if len(self.pieces) != self.n_features or not all(self.pieces):
            raise UsageError(f"A sentence needs a piece of text for its {self.n_features} cells.")

    @property
    def classes(self) -> tuple[str, ...]:
        return (kinds.TEXT,)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(repr, self.pieces))

    @property
    def has_free_terms(self) -> bool:
        return len({*self.pieces}) == len(self.pieces)

    def shown(self, rows: Floats) -> Any:
        kept = ([p for p, cell in zip(self.pieces, row, strict=True) if cell] for row in rows)
        return np.array(list(map(" ".join, kept)))

    def cells(self, inputs: Any) -> Floats:
        if isinstance(inputs, str):
            raise TypeError("The model takes a list of strings, and got one string.")
        count, texts = _COUNTERS[self.reading][0], list(inputs)
        rows = np.zeros((len(texts), self.n_features))
        for j in self.oracle.used:
            rows[:, j] = count(texts, self.pieces[j]) / self.pieces.count(self.pieces[j])
        return rows

    def confirm(self, truth: Truth) -> None:
        """Check that the model of texts agrees with the oracle on every subset of the pieces."""
        rows = coalitions(min(self.n_features, 10)).astype(np.float64)
        rows = np.pad(rows, [(0, 0), (0, self.n_features - rows.shape[1])], constant_values=1)
        if not np.allclose(self.oracle(self.cells(self.shown(rows))), self.oracle(rows)):
            raise OracleError(f"The model misreads texts that are made of {self.pieces}.")

    def table_of(self, returned: Any, X: Any) -> tuple[Any, Any]:
        advice = (
            "Return shapcheck.Attribution(values, base, data=tokens) or a shap.Explanation, with a "
            "list of values and a list of tokens for each text. Each token must be a part of its "
            'text, in order. Give "" for a special token.'
        )
        if isinstance(returned, np.ndarray) or getattr(returned, "data", None) is None:
            raise BadOutput("tokens", "The explainer returned no tokens.", advice)
        try:
            values, base = values_by_piece(X, self.pieces, returned)
        except (AttributeError, TypeError, ValueError) as error:
            raise BadOutput("tokens", f"{str(error).rstrip('.')}.", advice) from None
        for text, tokens in zip(X, returned.data, strict=True):
            self._refuse_other_players(text, [str(each) for each in tokens])
        return values, base

    def _refuse_other_players(self, text: str, tokens: Sequence[str]) -> None:
        """Raise Unsupported if the pieces' values say nothing about those of these tokens."""
        spans = pieces_of_tokens(text, filter(str.strip, tokens), self.pieces)
        if any(first != last for first, last in spans):
            raise Unsupported("one of its tokens has several words, whose values are not known")
        joint = {j for term in self.oracle.terms if len(term.features) > 1 for j in term.features}
        if any(spans.count((j, j)) > 1 for j in joint):
            raise Unsupported("it splits a word that interacts, which changes the true values")
        # Where a space can be masked, words run together, and their parts can make other words.
        letters = [letter for piece in self.pieces for letter in {*piece} & {*text}]
        may_mix = len({*spans}) < len(spans) and len({*letters}) < len(letters)
        if " " in tokens and (may_mix or self.reading != "anywhere"):
            raise Unsupported("its spaces are players, which changes the true values")

    def table_source(self, returned: str) -> tuple[str, list[Callable[..., Any]]]:
        # The texts are copied before the call, which may change them.
        call = f"values_by_piece(list(X), {list(self.pieces)!r}, {returned})"
        return call, [pieces_of_tokens, values_by_piece]

    def describe(self) -> str:
        formula = self._times_factors(self._formula("count({!r})"))
        return f"f(text) = {formula}\ncount(piece) = {_COUNTERS[self.reading][1]}"

    def source(self, model_class: str) -> str:
        count = _COUNTERS[self.reading][0]
        return _SOURCE.format(
            helpers=inspect.getsource(count),
            argument="texts",
            steps=f"outputs = {self._formula(count.__name__ + '(texts, {!r})')}",
            returned=self._times_factors("np.zeros(len(texts)) + outputs"),
        )

    def restricted(self, features: Sequence[int]) -> ModelSpec | None:
        pieces = tuple(self.pieces[j] for j in features)
        return replace(self, oracle=self._restricted_oracle(features), pieces=pieces)

    def _formula(self, template: str) -> str:
        def cell(j: int) -> str:
            repeats = self.pieces.count(self.pieces[j])
            return template.format(self.pieces[j]) + (f" / {repeats}" if repeats > 1 else "")

        return self.oracle.text(cell)


Mask = Literal["blur(3, 3)", "inpaint_telea", "inpaint_ns"]


@stored_as("Picture")
@dataclass(frozen=True, eq=False)
class Picture(Viewed):
    """A model of images, `(n, height, width, channels)`.

    Attributes:
        mask: The method that fills masked pixels from the image itself. The explainer then gets no
            background. The scenario must choose a background on which the model gives the same
            outputs, so such a case cannot be cropped.
    """

    shape: tuple[int, int, int]
    mask: Mask | None = None

    def __post_init__(self) -> None:
        if math.prod(self.shape) != self.n_features or min(self.shape) < 1:
            raise UsageError(f"The shape {self.shape} does not fit {self.n_features} cells.")

    @property
    def classes(self) -> tuple[str, ...]:
        return (kinds.IMAGE,)

    @property
    def names(self) -> tuple[str, ...]:
        return self._view.names

    @property
    def has_free_terms(self) -> bool:
        return self.mask is None

    def shown(self, rows: Floats) -> Any:
        return self._view.restore(rows)

    def cells(self, inputs: Any) -> Floats:
        images = np.asarray(inputs, dtype=np.float64)
        if images.shape[1:] != self.shape:
            wanted = ", ".join(map(str, self.shape))
            raise ValueError(f"The model takes the shape (n, {wanted}), and got {images.shape}.")
        return images.reshape(len(images), self.n_features)

    def table_of(self, returned: Any, X: Any) -> tuple[Any, Any]:
        try:
            values, base = values_by_cell(returned, X, self._is_by_pixel)
        except (TypeError, ValueError) as error:
            advice = "Return values of the shape of X, with a last axis for several outputs."
            raise BadOutput("values shape", f"{str(error).rstrip('.')}.", advice) from None
        return values, base

    def table_source(self, returned: str) -> tuple[str, list[Callable[..., Any]]]:
        option = ", is_by_pixel=True" if self._is_by_pixel else ""
        return f"values_by_cell({returned}, X{option})", [values_by_cell]

    def describe(self) -> str:
        formula = self._times_factors(self.oracle.text(self.names.__getitem__))
        return f"f(x) = {formula}\nx has the shape {self.shape}"

    def source(self, model_class: str) -> str:
        formula = self.oracle.text(lambda j: self.names[j].replace("[", "[:, "))
        return _SOURCE.format(
            helpers="",
            argument="images",
            steps="x = np.asarray(images, dtype=float)",
            returned=self._times_factors(f"np.zeros(len(x)) + {formula}"),
        )

    def restricted(self, features: Sequence[int]) -> ModelSpec | None:
        """Crop the image to these cells, if they make a smaller image with more than one cell."""
        height, width, channels = (len({*axis}) for axis in np.unravel_index(features, self.shape))
        if self.mask or not 1 < len(features) == height * width * channels:
            return None
        oracle = self._restricted_oracle(features)
        return replace(self, oracle=oracle, shape=(height, width, channels))

    @property
    def _is_by_pixel(self) -> bool:
        """Inpainting fills whole pixels, so its channels are no players of their own."""
        return self.mask in ("inpaint_telea", "inpaint_ns")

    @cached_property
    def _view(self) -> Tensors:
        return Tensors((Input(self.shape, np.float64),))


@stored_as("ViewCase")
@dataclass(frozen=True, eq=False)
class ViewCase(Case):
    """A case whose explainer gets texts or images. It has one background row."""

    model: Viewed

    def shown(self) -> tuple[Any, Any]:
        has_background = isinstance(self.model, Picture) and not self.model.mask
        X, background = map(self.model.shown, self.tables)
        return X, background if has_background else None

    def inputs(self) -> tuple[Any, Any]:
        X, background = self.shown()
        if self.model_class == kinds.TEXT:
            return X.tolist(), None
        first, second = (CONTAINERS[name].convert for name in self.containers)
        return first(X), None if background is None else second(background)

    def settings(self) -> dict[str, Any]:
        mask = self.model.mask if isinstance(self.model, Picture) else None
        return {"mask": mask} if mask else {}

    def attribution(self, returned: object, shape: tuple[int, ...]) -> Attribution:
        return as_attribution(self.model.table_of(returned, self.inputs()[0]), shape)

    def solve(self, model: Model, index: Index) -> Truth:
        truth = Truth.of(Problem(model, self.X, self.game, index))
        self.model.confirm(truth)
        return truth

    def dimensions(self) -> Iterator[Dimension[Self]]:
        if isinstance(self.model, Picture):
            cells = np.arange(self.n_features).reshape(self.model.shape)
            for axis, unit in enumerate(("rows of pixels", "columns of pixels", "channels")):
                yield Dimension(unit, cells.shape[axis], partial(self._cropped, cells, axis))
        yield from super().dimensions()

    def variations(self) -> Iterator[tuple[str, Self]]:
        """Yield the variations whose table still stands for the view."""
        has_background = self.shown()[1] is not None
        for name, other in super().variations():
            if name == "model" or has_background:
                yield name, other
        if not has_background:
            yield "X", replace(self, X=self.X[::-1])

    def _cropped(self, cells: Any, axis: int, keep: Sequence[int]) -> Self | None:
        return self.with_features(cells.take(keep, axis).ravel().tolist())
