"""Sentences and images as views of a case's rows.

The case stays a table with an oracle, so the truth, the checks and the shrinker work as usual. Only
the explainer sees a view: it gets texts or images, and its values are converted back to the table.

A cell of a `Sentence` says whether a piece of text is there, and its background has no piece. So
the truth is the same whatever replaces a masked token. A cell of a `Picture` is one channel of one
pixel, and its background is the image that replaces masked cells. The explainer chooses its own
players among the cells, and `cases.players` gives the true values for that choice.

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
from shapcheck.cases.players import Players, firsts_of, returned_hierarchy
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Bools, Floats, Ints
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


def pieces_of_tokens(text: str, tokens: Any, pieces: Any, separator: str = " ") -> Any:
    """Return each token's first and last piece. Tokens that share a piece share the first."""
    import re

    owners: list[int] = []
    for at, piece in enumerate(pieces):
        if (text + separator).startswith(piece + separator, len(owners)):
            owners += [at] * len(piece + separator)
    found, start, end, owners = [], 0, 0, [*owners, max(owners, default=0)]
    firsts = list(range(len(pieces)))
    for token in (str(each).strip() for each in tokens):
        # A token follows the last one, or repeats it where two tokens share a character.
        following = re.compile(rf"\W*?({re.escape(token)})").match(text, end)
        start = following.start(1) if following else text.find(token, start)
        if start < 0:
            raise ValueError(f"The token {token!r} is not the next part of {text!r}.")
        end = max(end, start + len(token))
        first, last = firsts[owners[start]], owners[max(start, start + len(token) - 1)]
        firsts[first : last + 1] = [first] * (last + 1 - first)
        found.append((first, last))
    return found


def values_by_piece(texts: Any, pieces: Any, returned: Any, separator: str = " ") -> Any:
    """Add up the values of the tokens of each piece. Return them with the base."""
    rows = [np.asarray(row, dtype=float) for row in returned.values]
    table = np.zeros((len(texts), len(pieces), *max((row.shape[1:] for row in rows), default=())))
    if not len(rows) == len(returned.data) == len(texts):
        raise ValueError(f"The values and the tokens are not those of {len(texts)} texts.")
    for i, (text, tokens, row) in enumerate(zip(texts, returned.data, rows, strict=True)):
        if len(tokens) != len(row):
            raise ValueError(f"{text!r} has {len(tokens)} tokens and {len(row)} values.")
        spans = pieces_of_tokens(text, tokens, pieces, separator)
        for (piece, _), value in zip(spans, row, strict=True):
            table[i, piece] += value
    return table, returned.base_values if hasattr(returned, "base_values") else returned.base


def values_by_cell(returned: Any, images: Any, outputs: int, places: Any = None) -> Any:
    """Flatten each image's values, and add each to the cell that `places` names. Add the base."""
    if hasattr(returned, "base_values"):
        returned = returned.values, returned.base_values
    elif hasattr(returned, "interactions"):
        returned = returned.values, returned.base
    values, base = returned[:2] if isinstance(returned, tuple) else (returned, None)
    values = np.array(values.detach().cpu() if hasattr(values, "detach") else values)
    shape, channels = values.shape, images.shape[3]
    values = np.expand_dims(values, 3) if values.ndim == 3 + (outputs > 1) else values
    if values.shape[:4] not in (images.shape, (*images.shape[:3], 1)):
        raise ValueError(f"The values have shape {shape}, and X has shape {images.shape}.")
    if values.shape[3] < channels:  # There is one value for each pixel.
        values = values.repeat(channels, axis=3) / channels
    values = values.reshape(len(images), -1, *values.shape[4:])
    if places is None:
        return values, base
    table = np.zeros(values.shape)
    np.add.at(table, (np.arange(len(images))[:, None], np.resize(places, values.shape[:2])), values)
    return table, base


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

    def __post_init__(self) -> None:
        if not (self.factors and all(0 < abs(each) < math.inf for each in self.factors)):
            raise UsageError("Each output needs a finite factor other than 0.")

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
    def table_source(self, returned: str, places: Any) -> tuple[str, list[Callable[..., Any]]]:
        """Write `table_of` as an expression for a regression test, with the functions it needs."""

    @property
    def joint(self) -> list[int]:
        """The cells that interact."""
        terms = (term.features for term in self.oracle.terms)
        return sorted({j for features in terms if len(features) > 1 for j in features})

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
        separator: What joins the pieces in place of a space. With "", they can be letters.
    """

    pieces: tuple[str, ...]
    reading: Reading = "anywhere"
    separator: str = " "

    def __post_init__(self) -> None:
        super().__post_init__()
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
        return np.array(list(map(self.separator.join, kept)))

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
            values, base = values_by_piece(X, self.pieces, returned, self.separator)
        except (AttributeError, TypeError, ValueError) as error:
            raise BadOutput("tokens", f"{str(error).rstrip('.')}.", advice) from None
        return values, base

    def players(self, text: str, returned: Any, row: int) -> Players:
        """Read the players from a text's tokens. Raise Unsupported if their values are unknown."""
        tokens = [str(each) for each in returned.data[row]]
        found = pieces_of_tokens(text, tokens, self.pieces, self.separator)
        visible = {at: span for at, span in enumerate(found) if tokens[at].strip()}
        spans, firsts = list(visible.values()), np.arange(self.n_features)
        for first, last in spans:
            firsts[first : last + 1] = first
        if any([first for first, _ in spans].count(firsts[j]) > 1 for j in self.joint):
            raise Unsupported("it splits a word that interacts, which changes the true values")
        # Where a space can be masked, words run together, and their parts can make other words.
        letters = [letter for piece in self.pieces for letter in {*piece} & {*text}]
        may_mix = len({*spans}) < len(spans) and len({*letters}) < len(letters)
        if " " in tokens and (may_mix or self.reading != "anywhere"):
            raise Unsupported("its spaces are players, which changes the true values")
        leaves = {first: at for at, (first, _) in visible.items()}
        return Players(firsts, firsts, returned_hierarchy(returned, row, len(tokens)), leaves)

    def table_source(self, returned: str, places: Any) -> tuple[str, list[Callable[..., Any]]]:
        # The texts are copied before the call, which may change them.
        call = f"values_by_piece(list(X), {list(self.pieces)!r}, {returned}, {self.separator!r})"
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
        segments: The segment of each pixel, for an explainer that takes `groups`.
    """

    shape: tuple[int, int, int]
    mask: Mask | None = None
    segments: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if math.prod(self.shape) != self.n_features or min(self.shape) < 1:
            raise UsageError(f"The shape {self.shape} does not fit {self.n_features} cells.")
        if self.segments is not None and len(self.segments) != math.prod(self.shape[:2]):
            raise UsageError(f"An image of the shape {self.shape} needs a segment for each pixel.")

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
            values, base = values_by_cell(returned, X, len(self.factors))
        except (TypeError, ValueError) as error:
            advice = (
                "Return values of the shape of X, with the channels last, or one for each pixel. "
                "Several outputs add a last axis. Divide a segment's value among its cells."
            )
            raise BadOutput("values shape", f"{str(error).rstrip('.')}.", advice) from None
        return values, base

    def table_source(self, returned: str, places: Any) -> tuple[str, list[Callable[..., Any]]]:
        option = f", places={places}" if places else ""
        return f"values_by_cell({returned}, X, {len(self.factors)}{option})", [values_by_cell]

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
        own = self.segments
        kept = own and tuple(own[j // self.shape[2]] for j in features[::channels])
        return replace(self, oracle=oracle, shape=(height, width, channels), segments=kept)

    @cached_property
    def _view(self) -> Tensors:
        return Tensors((Input(self.shape, np.float64),))


@stored_as("ViewCase")
@dataclass(frozen=True, eq=False)
class ViewCase(Case):
    """A case whose explainer gets texts or images. It has one background row.

    Attributes:
        places: In a failure where a player has several cells: for each row and cell, the column to
            which its value is added.
    """

    model: Viewed
    places: tuple[tuple[int, ...], ...] | None = field(default=None, kw_only=True)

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
        if not isinstance(picture := self.model, Picture):
            return {}
        given: dict[str, Any] = {"mask": picture.mask} if picture.mask else {}
        if picture.segments:
            labels = np.unique(picture.segments, return_inverse=True)[1]
            given["groups"] = np.reshape(labels, (*picture.shape[:2], 1))
        return given

    def read(
        self, returned: object, shape: tuple[int, ...], segmenter: "Segmenter"
    ) -> tuple[Attribution, tuple[Players, ...]]:
        """Convert what an explainer returned to a table, and find its players in each row."""
        X, model = self.inputs()[0], self.model
        answer = as_attribution(model.table_of(returned, X), shape)
        if isinstance(model, Sentence):
            players = [model.players(text, returned, row) for row, text in enumerate(X)]
        else:
            cells = range(self.n_features)
            hierarchies = [returned_hierarchy(returned, row, len(cells)) for row in range(len(X))]
            players, table = [], np.zeros(answer.values.shape)
            for row, hierarchy in enumerate(hierarchies):
                own = segmenter.players(self.with_rows([row]))
                players.append(replace(own, hierarchy=hierarchy, leaves={j: j for j in cells}))
                np.add.at(table[row], own.places, answer.values[row])
            answer = replace(answer, values=table)
        self._refuse_one_player(answer.values, players)
        return answer, tuple(players)

    def true_values(self, players: Sequence[Players], owen: Floats | None) -> Floats:
        """Compute the true values for these players. `owen` is as in `Players.true_values`."""
        model, background = self.model, self.tables[1][0]
        found = np.zeros(self.X.shape)
        if owen is not None:
            owen = owen.reshape(*found.shape, -1)[..., 0] / model.factors[0]
        for row, own in enumerate(players):

            def worth(known: Bools, x: Floats = self.X[row]) -> Floats:
                return model.oracle(np.where(known, x, background))

            found[row] = own.true_values(worth, model.joint, None if owen is None else owen[row])
        return np.asarray(np.multiply.outer(found, np.squeeze(model.factors)))

    def _refuse_one_player(self, values: Floats, players: Sequence[Players]) -> None:
        """Refuse right totals that were not divided at all, since they must not earn a pass."""
        changing = self.tables[1] != self.X
        counts = [len({*own.places[cells]}) for own, cells in zip(players, changing, strict=True)]
        is_whole = max(counts) == 1 < changing.sum(axis=1).max()
        if (
            is_whole
            and "mask" not in self.settings()
            and np.allclose(values, self.true_values(players, None))
        ):
            hint = "" if self.model_class == kinds.TEXT else ". Take the segments from `groups`"
            raise Unsupported(f"the whole {self.model_class} is one player{hint}")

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


class Segmenter:
    """Finds the players of an image explainer, from one further call for each image.

    Its values cannot show them, since any values with the right total are right for one player.
    So the call's model records its inputs, and cells that are always masked together are a player.
    That model is a sum in which each cell has another effect.

    Args:
        call: Calls the explainer with a model and these arguments. Returns None if that fails.
        seeds: The seeds of the calls. A sampler gets two, since its segments may be random.
    """

    def __init__(self, call: Callable[..., Any], seeds: Sequence[int]) -> None:
        self._call, self._seeds = call, seeds
        self._cache: dict[object, Players | str] = {}

    def players(self, case: ViewCase) -> Players:
        """Return the players of a case's only image, or raise Unsupported."""
        picture = case.model
        assert isinstance(picture, Picture)
        key = picture.shape, picture.mask, picture.segments, case.containers, case.X.tobytes()
        if key not in self._cache:
            try:
                first, *others = (self._observed(case, picture, seed) for seed in self._seeds)
                is_steady = all(np.array_equal(first.firsts, each.firsts) for each in others)
                self._cache[key] = first if is_steady else "its segments change with the seed"
            except Unsupported as refusal:
                self._cache[key] = str(refusal)
        if isinstance(found := self._cache[key], str):
            raise Unsupported(found)
        return found

    def _observed(self, case: ViewCase, picture: Picture, seed: int) -> Players:
        x, cells, channels = case.X[0], np.arange(case.n_features), picture.shape[2]
        # Every cell must change when it is masked, which blurring and inpainting do not promise.
        other = np.where(x == 0, 1.0, 0.0)
        case = replace(case, model=replace(picture, mask=None), background=other[None])
        effects = np.arange(1, len(cells) + 1, dtype=np.float64)
        masked: list[Bools] = []
        values: Floats

        def model(images: Any) -> Floats:
            rows = picture.cells(images)
            masked.append(np.abs(rows - other) < np.abs(rows - x))
            return np.asarray((rows - other) / (x - other) @ effects)

        X, background = case.inputs()
        returned = self._call(model=model, X=X, background=background, seed=seed, **case.settings())
        try:
            values = np.reshape(values_by_cell(returned, X, 1)[0], len(cells)).astype(np.float64)
            firsts = firsts_of(np.packbits(np.concatenate(masked), axis=0).T)
        except (TypeError, ValueError):
            # An explainer that only blurs or inpaints shows no players, so its total is judged.
            values, firsts = effects, 0 * cells if picture.mask else cells
        if picture.segments:
            firsts = firsts_of(np.repeat(picture.segments, channels))
        if picture.mask in ("inpaint_telea", "inpaint_ns"):  # These fill whole pixels.
            firsts = firsts[cells - cells % channels]
        if _is_repeated(values, effects, firsts, channels):
            raise Unsupported(
                "it repeats the value of a pixel or a segment in each of its cells. Divide that "
                "value by the number of cells"
            )
        pixels = values.reshape(-1, channels)
        is_by_pixel = bool(values.any() and (pixels == pixels[:, :1]).all())
        return Players(firsts, firsts[cells - cells % channels] if is_by_pixel else firsts)


def _is_repeated(values: Floats, effects: Floats, firsts: Ints, channels: int) -> bool:
    """Tell if each cell or each pixel has its player's whole value, as in captum and LIME."""
    totals = np.bincount(firsts, effects)[firsts]
    is_shared = np.isclose(values.sum(), effects.sum(), rtol=0.1)
    return not is_shared and any(np.allclose(k * values, totals, rtol=0.1) for k in (1, channels))
