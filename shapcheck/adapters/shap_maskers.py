"""Reads shap's explainers of texts and images, with their maskers and their Explanations.

Such an explainer has no background. Its masker defines the game: which tokens or pixels are the
players, how they are clustered, and what the model gets when some of them are masked. `MaskedInput`
holds that for one text or image. Beside what the masker gives, it builds what the masker promises,
and it can reproduce the known ways in which the two differ.

The masker and the explainer are copied, so the user's objects never change.
"""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shapcheck.adapters.interface import seeded
from shapcheck.adapters.shap_objects import budget_of, class_in, defaults_of, link_of, name_of
from shapcheck.causes import Cause, maskers
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.errors import BadOutput, UsageError, quietly
from shapcheck.games import Interventional
from shapcheck.games.hierarchies import Merges, merges_of

Kind = Literal["text", "image"]

_METHODS = ("PartitionExplainer", "PermutationExplainer", "ExactExplainer")
# The random masks that are tried beside those of single tokens, and the masks tried on an image.
_RANDOM_MASKS, _IMAGE_MASKS = 16, 8


# One text or image, with its masker


class MaskedInput(ABC):
    """One text or image. A coalition `known` marks the players that are not masked.

    Attributes:
        original: The input that the model gets when nobody explains it.
        players: How many tokens or cells it has.
        fixed: The players that the masker never masks, such as [CLS].
        tokens: For a text, the part of it that each player stands for.
    """

    original: Any
    players: int
    fixed: Bools
    tokens: tuple[str, ...] = ()

    def __init__(self, masker: Any, given: Any) -> None:
        self.masker, self.given = copy.copy(masker), given

    def masked(self, known: Bools) -> Any:
        """Return the input that the masker gives the model."""
        return self.masker(known[: self.players], self.given)[0][0]

    @cached_property
    def clustering(self) -> Any:
        """The masker's linkage matrix for this input."""
        if self.players < 2:
            return np.zeros((0, 4))
        clustering = self.masker.clustering
        return clustering(self.given) if callable(clustering) else clustering

    @cached_property
    def hierarchy(self) -> Merges:
        return merges_of(self.clustering, max(1, self.players))

    @abstractmethod
    def promised(self, known: Bools) -> Any:
        """Return the input with these players as they were, and the others masked."""

    @abstractmethod
    def probes(self, random: np.random.Generator) -> Iterator[Bools]:
        """Yield coalitions on which to test the masker, starting with single masked players."""

    @abstractmethod
    def mistakes(self, known: Bools) -> dict[Cause, Any]:
        """Return the input that each known mistake gives, if together they explain `masked`."""

    @abstractmethod
    def is_data(self, data: Any) -> bool:
        """Tell whether an Explanation with this `data` is of this input."""

    def workaround(self, cause: Cause) -> str:
        return cause.workaround

    @property
    def overlooked(self) -> Bools:
        """The players that the masker masks, although it tells the explainer that it does not."""
        if not (self.tokens and hasattr(self.masker, "invariants")):
            return np.zeros_like(self.fixed)
        return np.asarray(self.masker.invariants(self.given)[0] & ~self.fixed)


class MaskedText(MaskedInput):
    """A text. Each player is a token, with whatever follows it up to the next one."""

    def __init__(self, masker: Any, given: str) -> None:
        super().__init__(masker, given)
        # shap raises an error if its own tokeniser finds no token.
        is_empty = not len(masker.tokenizer(given)["input_ids"])
        segments, ids = ([], []) if is_empty else self.masker.token_segments(given)
        self.tokens = tuple(segments)
        self.players, self._is_ids = len(ids), masker.output_type != "string"
        self.original = np.array(ids) if self._is_ids else given
        places, separator = np.arange(max(1, len(ids))), getattr(masker.tokenizer, "sep_token", 0)
        self.fixed = (places < masker.keep_prefix) | (places >= len(ids) - masker.keep_suffix)
        if not self._is_ids:
            self.fixed[[at for at, each in enumerate(segments) if each == separator]] = True

    def masked(self, known: Bools) -> Any:
        return super().masked(known) if self.players else self.original

    def promised(self, known: Bools) -> Any:
        if self._is_ids:
            return np.where(known | self.fixed, self.original, self.masker.mask_token_id)
        return self.original if known.all() else self._written(known)

    def probes(self, random: np.random.Generator) -> Iterator[Bools]:
        free, places = random.permutation(np.flatnonzero(~self.fixed)), np.arange(self.players)
        yield from (places != token for token in free)
        # A model may notice a changed word only when the words that can replace it are masked.
        yield from (places == token for token in free)
        yield from random.random((_RANDOM_MASKS * bool(free.size), self.players)) < 0.5

    def mistakes(self, known: Bools) -> dict[Cause, Any]:
        every = (
            maskers.REPEATS_TEXT,
            maskers.DROPS_END,
            maskers.CHANGES_WHITESPACE,
            maskers.JOINS_NEXT_WORD,
        )
        received = self.masked(known)
        if self._is_ids or self._spans[0] != self.given:
            return {}
        # A tokeniser that puts a space before a word, as GPT-2's does, glues nothing to a mask.
        if received not in (self._written(known, every), self._written(known, every[:-1])):
            return {}
        return {cause: self._written(known, [cause]) for cause in every}

    def is_data(self, data: Any) -> bool:
        return not isinstance(data, str) and tuple(data) == self.tokens

    def workaround(self, cause: Cause) -> str:
        mask = json.dumps(f"{self.masker.mask_token.strip()} ", ensure_ascii=False)
        # shap collapses a run of masks whenever it is given a mask token.
        kept = "" if self.masker.collapse_mask_token else ", collapse_mask_token=False"
        return cause.workaround.replace(maskers.MASK_SETTINGS, f"mask_token={mask}{kept}")

    @cached_property
    def _spans(self) -> tuple[str, list[int]]:
        """The text that the tokens are cut from, and where each starts in it."""
        try:
            offsets = self.masker.tokenizer(self.given, return_offsets_mapping=True)
            return self.given, [(each or (0,))[0] for each in offsets["offset_mapping"]]
        except (NotImplementedError, TypeError):
            # Without offsets, shap writes the text anew from the names of its tokens.
            return "".join(self.tokens), np.cumsum([0, *map(len, self.tokens)]).tolist()

    def _written(self, known: Bools, mistakes: Collection[Cause] = ()) -> str:
        """Write the text with a mask in the place of each masked token, making these mistakes."""
        (text, starts), mask = self._spans, self.masker.mask_token
        found, written, passed, was_masked = "", 0, 0, False

        def add(piece: str, *, is_apart: bool) -> None:
            nonlocal found
            needs_space = is_apart and found[-1:].strip() and piece[:1].strip()
            found += f" {piece}" if needs_space else piece

        is_padded = mask != mask.rstrip() or not mask
        for start, token, is_known in zip(starts, self.tokens, known | self.fixed, strict=False):
            if not token and is_known:
                continue
            first, last = start + len(token) - len(token.lstrip()), start + len(token.rstrip())
            first, last = (first, last) if token.strip() else (start, start + len(token))
            gap = text[passed:first]
            if is_known:
                is_glued = was_masked and maskers.JOINS_NEXT_WORD in mistakes and first == start
                first = first if maskers.REPEATS_TEXT in mistakes else max(first, written)
                piece = ("" if is_glued else gap) + text[first:last]
                add(piece, is_apart=was_masked and is_padded)
                written = max(written, last)
            elif not (was_masked and self.masker.collapse_mask_token):
                add(gap + mask.strip(), is_apart=True)
            passed, was_masked = max(passed, last), not is_known
        rest = text[passed:]
        is_dropped = rest.strip() and maskers.DROPS_END in mistakes
        add("" if is_dropped else rest, is_apart=was_masked and is_padded)
        # An empty mask deletes a word, and one of the spaces around it.
        is_deleting = not mask.strip() and not known.all()
        is_squeezed = is_deleting or maskers.CHANGES_WHITESPACE in mistakes
        return " ".join(found.split()) if is_squeezed else found


class MaskedImage(MaskedInput):
    """An image. Each player is one channel of one pixel."""

    def __init__(self, masker: Any, given: Any) -> None:
        super().__init__(masker, given)
        self.shape: tuple[int, ...] = tuple(masker.input_shape)
        if given.size != np.prod(self.shape):
            raise UsageError(
                f"The masker is for images of the shape {self.shape}, and a row of X has the shape "
                f"{given.shape}. Pass an array of such images, also if there is only one."
            )
        self.original, self.players, self.fixed = given, given.size, np.zeros(given.size, np.bool_)
        # The masker may have cached the blur of another image.
        self.masker.last_xid = None

    def promised(self, known: Bools) -> Any:
        value, image = self.masker.mask_value, self.original
        if isinstance(value, str):
            value = self.masked(known)
        elif image.dtype.kind == "f" or np.array_equal(self._cast(value), value):
            value = self._cast(value)
        else:
            image = image.astype(np.float32)
            value = value.astype(np.float32)
        return np.where(known.reshape(image.shape), image, value.reshape(image.shape))

    def probes(self, random: np.random.Generator) -> Iterator[Bools]:
        # Inpainting cannot fill one channel of a pixel alone, so whole pixels are masked.
        height, width, channels = self.shape
        yield np.zeros(self.players, dtype=np.bool_)
        for size in np.geomspace(1, max(1, min(height, width) // 2), _IMAGE_MASKS).astype(int):
            known = np.ones((height, width, channels), dtype=np.bool_)
            top, left = random.integers([height - size + 1, width - size + 1])
            known[top : top + size, left : left + size] = False
            yield known.ravel()

    def mistakes(self, known: Bools) -> dict[Cause, Any]:
        value, received = self.masker.mask_value, self.masked(known)
        cells, image = received.ravel(), self.original.ravel()
        if not isinstance(value, str):
            is_cast = np.array_equal(cells, np.where(known, image, self._cast(value)))
            return {maskers.CASTS_MASK_VALUE: received} if is_cast else {}
        with np.errstate(invalid="ignore"):
            is_cast = np.array_equal(cells[known], image.astype(np.uint8)[known])
        return {maskers.INPAINTS_BYTES: received} if is_cast and "inpaint" in value else {}

    def is_data(self, data: Any) -> bool:
        return np.array_equal(np.ravel(data), self.original.ravel(), equal_nan=True)

    def _cast(self, value: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return value.astype(self.original.dtype)


# The explainer and its answer


@dataclass(frozen=True, eq=False)
class Call:
    """What the explainer was asked to do on one row, and which coalitions it then evaluated.

    Attributes:
        budget: Its `max_evals`.
        context: Its `fixed_context`.
        masks: The coalitions that it asked its masker for, packed into bytes.
    """

    budget: int
    context: int | None
    masks: set[bytes] = field(default_factory=set)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Call":
        context = options.get("fixed_context")
        return cls(budget_of(options), int(context) if context in (0, 1) else None)


@dataclass(frozen=True, eq=False)
class Answer:
    """The part of an Explanation that is about one text or image.

    Attributes:
        values: `(players, outputs)`.
        base: `(outputs,)`.
        credits: What PartitionExplainer left on each player and then on each cluster, before it
            shared that equally among the cluster's players. None if the Explanation lacks it.
        names: The name of each output, if the Explanation has them.
        call: The call that gave the answer, if the audit could watch it.
    """

    values: Floats
    base: Floats
    credits: Floats | None
    names: tuple[str, ...] | None
    call: Call | None = None


@dataclass(frozen=True, eq=False)
class MaskedExplainer:
    """An explainer object with a text or image masker.

    Attributes:
        name: The object's class, such as "shap.PartitionExplainer".
        defaults: The default arguments of its call.
    """

    name: str
    kind: Kind
    link: Literal["logit"] | None
    defaults: dict[str, Any]
    explainer: Any

    @property
    def is_partition(self) -> bool:
        return self.name.endswith("PartitionExplainer")

    @property
    def is_sampler(self) -> bool:
        return self.name.endswith("PermutationExplainer")

    @property
    def output_names(self) -> tuple[str, ...]:
        own = self.explainer.output_names
        names = getattr(self.explainer.model, "output_names", None) if own is None else own
        return () if names is None else tuple(map(str, names))

    def input(self, given: Any) -> MaskedInput:
        return (MaskedText if self.kind == "text" else MaskedImage)(self.explainer.masker, given)

    def explain(
        self, inputs: Sequence[MaskedInput], seed: int, model: Any = None, **options: Any
    ) -> list[Answer]:
        """Call the explainer with these options, and record what it does on each row.

        Args:
            model: A function to call in place of the explainer's own, such as one with a cache.
        """
        own, calls = copy.copy(self.explainer), list[Call]()
        masker, explain_row = type(own.masker), own.explain_row

        def record(copied: Any, known: Any, *given: Any) -> Any:
            if calls:
                calls[-1].masks.add(np.packbits(known).tobytes())
            return masker.__call__(copied, known, *given)

        def start_row(*given: Any, **settings: Any) -> Any:
            calls.append(Call.of(settings))
            return explain_row(*given, **settings)

        own.masker, own.explain_row = copy.copy(own.masker), start_row
        own.masker.__class__ = type(masker.__name__, (masker,), {"__call__": record})
        own.model = own.model if model is None else model
        rows = [each.given for each in inputs]
        # A subclass need not take `silent`.
        options |= {"silent": True} if "silent" in self.defaults else {}
        with seeded(seed), quietly():
            returned = own(rows if self.kind == "text" else np.stack(rows), **options)
        # A patched explainer may work without this copy's masker, and then nothing is recorded.
        is_seen = len(calls) == len(inputs) and all(each.masks for each in calls)
        return [
            answer_of(returned, at, each, calls[at] if is_seen else None)
            for at, each in enumerate(inputs)
        ]


def read(given: Any) -> MaskedExplainer | None:
    """Read the object, or return None if it is no explainer of shap with a text or image masker."""
    method, masker = class_in(given, ".explainers.", _METHODS), getattr(given, "masker", None)
    if method is None:
        return None
    name = name_of(method)
    if class_in(masker, ".maskers.", ("OutputComposite", "FixedComposite")):
        raise UsageError(
            f"This {name} explains generated text, which an audit does not cover. It takes models "
            "that give the same outputs for every input, such as classifiers."
        )
    if (kind := class_in(masker, ".maskers.", ("Text", "Image"))) is None:
        return None
    rows: Kind = "text" if kind.__name__ == "Text" else "image"
    return MaskedExplainer(name, rows, link_of(name, given), defaults_of(given), given)


def answer_of(explanation: Any, row: int, given: MaskedInput, call: Call | None = None) -> Answer:
    """Read one row of an Explanation, or raise BadOutput if it does not fit the input."""
    values = np.array(explanation.values[row], dtype=np.float64)
    base = np.array(explanation.base_values[row], dtype=np.float64).ravel()
    if values.size != given.players * len(base):
        raise BadOutput(
            "values shape",
            f"A row has values of the shape {values.shape}, for {given.players:,} players and a "
            f"base of the shape {base.shape}.",
            "Give one value for each player and output.",
        )
    credits = getattr(explanation, "hierarchical_values", None)
    credits = None if credits is None else np.array(credits[row], dtype=np.float64)
    values = values.reshape(given.players, len(base))
    # A slice of an Explanation may keep the credits of other outputs.
    if credits is not None and credits.size == (2 * given.players - 1) * len(base):
        credits = credits.reshape(-1, len(base))
        gaps = np.abs(credits.sum(axis=0) - values.sum(axis=0))
        credits = credits if (gaps <= 1e-5 * np.abs(values).sum(axis=0)).all() else None
    else:
        credits = None
    names = np.array(getattr(explanation, "output_names", None), dtype=object, ndmin=1)
    names = names[row] if names.ndim == 2 else names
    labels = tuple(map(str, names)) if len(names) == len(base) else None
    return Answer(values, base, credits, labels, call)


# A pipeline of transformers as the model


def pipeline_in(model: Any) -> Any:
    """Return the pipeline that the model is, or that shap has wrapped in it. Else return None."""
    inner = getattr(model, "inner_model", model)
    return inner if class_in(inner, "transformers.", ("Pipeline",)) else None


def scores_of(pipeline: Any, wrapper: Any, **options: Any) -> Callable[[Any], Floats]:
    """Make a function of a classifier's pipeline. A label that it leaves out has the score 0.

    Args:
        wrapper: The model of shap's explainer, which may turn the scores into log-odds.
        options: Further arguments for each call of the pipeline.
    """
    as_logits = getattr(wrapper, "rescale_to_logits", False)
    labels = pipeline.model.config.id2label
    columns = {label: int(column) for column, label in labels.items()}
    scale = Interventional(link="logit" if as_logits else None).total

    def scores(texts: Any) -> Floats:
        found = np.zeros((len(texts), max(columns.values()) + 1))
        for row, listed in zip(found, pipeline(list(map(str, texts)), **options), strict=True):
            for each in listed if isinstance(listed, list) else [listed]:
                row[columns[each["label"]]] = scale(np.array(each["score"]))
        return found

    return scores


def omits_labels(pipeline: Any, text: str) -> bool:
    """Tell whether the pipeline gives the scores of only its top labels, as it does by default."""
    (listed,) = pipeline([text])
    return (len(listed) if isinstance(listed, list) else 1) < len(pipeline.model.config.id2label)
