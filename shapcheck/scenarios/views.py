"""These scenarios are for texts and images. Their models are sums or rules of words or pixels.

Each case has a known truth for every right explainer, whatever its mask token, its players and its
hierarchy.

Implementation:

`cases.players` adapts the truth to the explainer's players. Three rules make that possible:

- A hazard's model is a sum. The tokens of a piece then share that piece's weight and no other.
- An unusual character lies between the letters of a piece, or at an end of the text. So no token
  joins it to another piece, and it does not matter whether the explainer makes a player of it.
- Blurring and inpainting can be done in many ways. The model reads only what all of them agree on.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases.views import Mask, Picture, Reading, Sentence, ViewCase
from shapcheck.contract.arrays import Floats
from shapcheck.contract.kinds import IMAGE, TEXT
from shapcheck.oracles import Oracle, Power, Product, Step
from shapcheck.oracles.terms import Join
from shapcheck.scenarios.generators import INTERCEPTS, WEIGHTS, as_random, random_array
from shapcheck.scenarios.scenario import Scenario, Scope, declare

_Maker = Callable[[Random, Scope, Any], ViewCase]
_CLASSES = (1.0, -0.5, 2.0)


def _scenario(
    kind: str,
    edges: Iterable[Any],
    *,
    is_plain: bool = False,
    needs: str | None = None,
    for_samplers: bool = False,
    **options: Any,
) -> Callable[[_Maker], Scenario]:
    """Make a scenario of a function `(random, scope, edge) -> Case`, whose docstring describes it.

    Args:
        needs: An optional argument that the explainer must take.
        options: Those of `declare`.
    """

    def fits(scope: Scope) -> bool:
        takes_it = needs in (None, *scope.settings) and (scope.sampling or not for_samplers)
        return scope.model_class == kind and takes_it

    def scenario(maker: _Maker) -> Scenario:
        def make(draw: st.DrawFn, scope: Scope, edge: Any) -> ViewCase:
            case = maker(random := as_random(draw), scope, edge)
            if isinstance(picture := case.model, Picture) and "groups" in scope.settings:
                return replace(case, model=_segmented(random, picture))
            return case

        make.__doc__, name = maker.__doc__, maker.__name__.replace("_", "-")
        usual: dict[str, Any] = {"groups": ["axioms"]} if is_plain else {"search": 0.25}
        found = declare(name=name, edges=edges, fits=fits, **usual | options)(make)
        return found if is_plain or for_samplers else replace(found, hazard=name)

    return scenario


def _segmented(random: Random, picture: Picture) -> Picture:
    """Scatter the pixels over up to five segments, whose sizes differ."""
    pixels = math.prod(picture.shape[:2])
    count = min(5, max(2, pixels - 1))
    labels = [at if at < count else random.randrange(count) for at in range(pixels)]
    return replace(picture, segments=tuple(random.sample(labels, pixels)))


def _oracle(random: Random, width: int, terms: Iterable[Product]) -> Oracle:
    return Oracle(tuple(terms), ((0.0, 1.0),) * width, random.choice(INTERCEPTS))


def _sum(random: Random, cells: Sequence[int]) -> list[Product]:
    """Give each cell a weight. No two weights are equal, as far as they last."""
    weights = random.sample(WEIGHTS, len(WEIGHTS))
    return [Product(weights[at % len(weights)], (Power(j),)) for at, j in enumerate(cells)]


def _rule(random: Random, cells: Sequence[int], join: Join, threshold: float = 0.5) -> Product:
    return Product(random.choice(WEIGHTS), tuple(Step(j, ">", threshold) for j in cells), join)


# Texts

# Common tokenisers keep each of these whole. They share no letter, so the parts of some cannot
# make another, and no usual mask token has one of them.
_WORDS = ("good", "film", "cast", "very", "junk")
_THREE = {"max_features": 3}
# The tokens of one piece interact, although the table is a sum.
_SPLIT: dict[str, Any] = {"least": _THREE, "traits": ["interacting"]}
# These do not count as plain, since an explainer that splits every word cannot be judged on them.
_INTERACTING: dict[str, Any] = {"traits": ["interacting"], "search": 1.0}


def _texts(model: Sentence, rows: Any = None) -> ViewCase:
    X = np.ones((1, model.n_features)) if rows is None else np.array(rows, dtype=np.float64)
    return ViewCase(model, X, np.zeros((1, model.n_features)), TEXT)


def _ordinary_texts(
    random: Random, scope: Scope, terms: Callable[[list[int]], Iterable[Product]], read: int
) -> ViewCase:
    """Make a sentence of plain words, and two shorter ones that lack its first or its last word."""
    width = min(scope.width(random.randint(4, 5)), len(_WORDS))
    used = sorted(random.sample(range(width), min(width, read)))
    model = Sentence(_oracle(random, width, terms(used)), tuple(random.sample(_WORDS, width)))
    return _texts(model, [np.ones(width), *(1 - np.eye(width)[[0, -1]])] if width > 2 else None)


def _sentence(random: Random, pattern: str, reading: Reading = "anywhere") -> ViewCase:
    """Make a sum over the pieces of a pattern. A "|" separates them, and "*" is a plain word."""
    spare = random.sample([word for word in _WORDS if word not in pattern], 3)
    pieces = tuple(spare.pop() if each == "*" else each for each in pattern.split("|"))
    weights = dict(zip(dict.fromkeys(pieces), random.sample(WEIGHTS, len(WEIGHTS)), strict=False))
    terms = (Product(weights[piece], (Power(j),)) for j, piece in enumerate(pieces))
    return _texts(Sentence(_oracle(random, len(pieces), terms), pieces, reading))


@_scenario(TEXT, [3, 3, 2], is_plain=True, groups=["axioms", "behaviour"])
def sum_of_words(random: Random, scope: Scope, read: int) -> ViewCase:
    """A model that adds a weight for each of some words, on sentences of different lengths."""
    return _ordinary_texts(random, scope, lambda used: _sum(random, used), read)


@_scenario(TEXT, [2, 3, 4], groups=["axioms", "sampling"], **_INTERACTING)
def and_of_words(random: Random, scope: Scope, read: int) -> ViewCase:
    """A model that looks for all of two to four words."""
    return _ordinary_texts(random, scope, lambda used: [_rule(random, used, "and")], read)


@_scenario(TEXT, [2, 3, 4], groups=["axioms"], **_INTERACTING)
def or_of_words(random: Random, scope: Scope, read: int) -> ViewCase:
    """A model that looks for any of two to four words."""
    return _ordinary_texts(random, scope, lambda used: [_rule(random, used, "or")], read)


_BIAS: dict[str, Any] = {"for_samplers": True, "groups": ["deep"], "search": 0}


@_scenario(TEXT, ["and"], traits=["interacting"], **_BIAS)
def text_bias(random: Random, scope: Scope, join: Join) -> ViewCase:
    """A rule of four words, on which a sampler's small bias stands out at large budgets."""
    case = _ordinary_texts(random, scope, lambda used: [_rule(random, used, join)], 4)
    return case.with_rows([0])


@_scenario(TEXT, [2, 3], traits=["multi_output"])
def text_classes(random: Random, scope: Scope, count: int) -> ViewCase:
    """A model of texts with two or three outputs."""
    case = _ordinary_texts(random, scope, lambda used: _sum(random, used), 3)
    return replace(case, model=replace(case.model, factors=_CLASSES[:count]))


_PUNCTUATED = ("*|*|now!!!", '"very|*|*', "*|yes, but|*", "*|isn't|*", "*|not (so) bad|*")


@_scenario(TEXT, [*_PUNCTUATED, "*|50% off|*", r"*|a\b+c|*"], **_SPLIT)
def punctuation(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """Punctuation that the model reads: at the end, at the start, and between words."""
    return _sentence(random, pattern)


_SPACED = ("*|yes\nbut|*", "*|yes\r\n\r\nbut|*", "*|yes\tbut|*", "*|yes  but|*", "*|10\xa0km|*")


@_scenario(TEXT, [*_SPACED, "  very|*|*", "*|*|now\n"], **_SPLIT)
def white_space(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """Line breaks, tabs, and repeated, non-breaking, leading or trailing spaces."""
    return _sentence(random, pattern)


# A curly apostrophe, an emoji, Chinese, Korean, an accent, and an accent as a combining mark.
_NOT_ASCII = ("don’t", "so 😀 fun", "好电影", "좋은 영화", "naïve", "cafe\u0301s")


@_scenario(TEXT, [f"*|{each}|*" for each in _NOT_ASCII], **_SPLIT)
def non_ascii(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """Curly apostrophes, emoji, Chinese, Korean, accents and combining marks."""
    return _sentence(random, pattern)


@_scenario(TEXT, ["*|unwatchable|*", "overacted|*|20417"], **_SPLIT)
def subwords(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """Rare words and numbers, which a tokeniser may split into several tokens."""
    return _sentence(random, pattern)


@_scenario(TEXT, ["374958", "qwzjy"], least={"max_features": 7})
def parts_of_a_word(random: Random, scope: Scope, word: str) -> ViewCase:
    """A weight for each character of a rare word, so that each of its tokens has a known value."""
    pieces = ("good ", *word)  # No usual mask token has one of these characters.
    oracle = _oracle(random, len(pieces), _sum(random, range(1, len(pieces))))
    return _texts(Sentence(oracle, pieces, separator=""))


@_scenario(TEXT, ["*|NOT|*", "Good|*|good"], least=_THREE)
def capitals(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """Capital letters, in a model that tells them from small ones."""
    return _sentence(random, pattern)


@_scenario(TEXT, ["good|*|good", "*|very|very"], least=_THREE)
def repeated_words(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """A word that occurs twice, and counts each time."""
    return _sentence(random, pattern)


@_scenario(TEXT, ["a|*|*", "*|a|*", "*|I|*", "the|*|theme"], least=_THREE)
def short_words(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """Words of one letter, or that are a part of another, in a model that reads whole words."""
    return _sentence(random, pattern, "word")


@_scenario(TEXT, ["*|*|*"], least=_THREE)
def word_boundaries(random: Random, scope: Scope, pattern: str) -> ViewCase:
    """A model that splits its text at spaces, so that a mask must not touch the next word."""
    return _sentence(random, pattern, "spaced")


@_scenario(TEXT, [[[1, 0]], [[1, 1], [0, 1]]])
def one_word(random: Random, scope: Scope, rows: Any) -> ViewCase:
    """A text of one word, alone and beside a longer text."""
    return replace(_sentence(random, "*|*"), X=np.array(rows, dtype=np.float64))


@_scenario(TEXT, [[[0, 0]], [[1, 1], [0, 0]]])
def empty_text(random: Random, scope: Scope, rows: Any) -> ViewCase:
    """An empty text, alone and beside another text."""
    return replace(_sentence(random, "*|*"), X=np.array(rows, dtype=np.float64))


# Images

_Shape = tuple[int, int, int]
# No ordinary pixel is near the threshold 0.5, and each is exact in float32.
_DARK, _BRIGHT = (0.0625, 0.125, 0.25, 0.375), (0.625, 0.75, 0.875, 0.9375)
_SQUARES = ((2, 2, 1), (3, 3, 1))


def _images(
    random: Random, shape: _Shape, terms: Iterable[Product] | None = None, rows: int = 2
) -> ViewCase:
    """Make images in [0, 1] with a bright first one, and a black background.

    The default model is a sum over most of the cells.
    """
    width = math.prod(shape)
    if terms is None:
        terms = _sum(random, sorted(random.sample(range(width), max(2, min(9, width - 1)))))
    X = random_array(random, _DARK + _BRIGHT, rows, width)
    X[0] = random_array(random, _BRIGHT, 1, width)
    model = Picture(_oracle(random, width, terms), shape)
    return ViewCase(model, X, np.zeros((1, width)), IMAGE)


def _patch(random: Random, shape: _Shape, height: int, width: int) -> list[int]:
    """Return the cells of a random patch of this size."""
    top, left = random.randint(0, shape[0] - height), random.randint(0, shape[1] - width)
    cells = np.arange(math.prod(shape)).reshape(shape)[top : top + height, left : left + width]
    return [int(cell) for cell in cells.ravel()]


@_scenario(IMAGE, [*_SQUARES, (3, 3, 1)], is_plain=True, groups=["axioms", "behaviour"])
def sum_of_pixels(random: Random, scope: Scope, shape: _Shape) -> ViewCase:
    """A weighted sum of pixels, on square grey images in [0, 1] with a black mask."""
    return _images(random, shape)


_PATCHES = [((2, 2, 1), 1, 2), ((3, 3, 1), 2, 1), ((3, 3, 1), 2, 2)]


@_scenario(IMAGE, _PATCHES, is_plain=True, traits=["interacting"], groups=["axioms", "sampling"])
def and_of_patch(random: Random, scope: Scope, edge: tuple[_Shape, int, int]) -> ViewCase:
    """A model that asks whether all pixels of a patch are bright."""
    return _images(random, edge[0], [_rule(random, _patch(random, *edge), "and")])


@_scenario(IMAGE, _PATCHES, is_plain=True, traits=["interacting"])
def or_of_patch(random: Random, scope: Scope, edge: tuple[_Shape, int, int]) -> ViewCase:
    """A model that asks whether any pixel of a patch is bright."""
    return _images(random, edge[0], [_rule(random, _patch(random, *edge), "or")])


@_scenario(IMAGE, ["and", "or"], traits=["interacting"])
def rule_of_colours(random: Random, scope: Scope, join: Join) -> ViewCase:
    """A rule of two channels of one pixel and one of another, which depends on the players."""
    return _images(random, (1, 3, 3), [_rule(random, [0, 2, 7], join)])


@_scenario(IMAGE, ["and"], traits=["interacting"], **_BIAS)
def image_bias(random: Random, scope: Scope, join: Join) -> ViewCase:
    """A rule of four pixels, on which a sampler's small bias stands out at large budgets."""
    return _images(random, (3, 3, 1), [_rule(random, [0, 2, 6, 8], join)], rows=1)


@_scenario(IMAGE, [2, 3], traits=["multi_output"])
def image_classes(random: Random, scope: Scope, count: int) -> ViewCase:
    """A model of images with two or three outputs."""
    case = _images(random, (2, 2, 1))
    return replace(case, model=replace(case.model, factors=_CLASSES[:count]))


@_scenario(IMAGE, [(2, 2, 3), (1, 2, 4), (2, 2, 2), (4, 4, 3)])
def channels(random: Random, scope: Scope, shape: _Shape) -> ViewCase:
    """Images with two, three or four channels."""
    return _images(random, shape)


@_scenario(IMAGE, [(2, 3, 1), (3, 2, 1), (1, 5, 1), (5, 1, 1), (5, 7, 1)])
def oblong_images(random: Random, scope: Scope, shape: _Shape) -> ViewCase:
    """Images that are not square, also with a single row or column of pixels."""
    return _images(random, shape)


@_scenario(IMAGE, [(256.0, 0.0), (4.0, -2.0), (4096.0, -1024.0)])
def pixel_ranges(random: Random, scope: Scope, edge: tuple[float, float]) -> ViewCase:
    """Floats up to 255, standardised ones with negative values, and those of a CT scan."""
    case = _images(random, (2, 2, 1))
    return replace(case, X=case.X * edge[0] + edge[1])


@_scenario(IMAGE, ["uint8", "int64", "float32", "fortran"])
def image_dtypes(random: Random, scope: Scope, container: str) -> ViewCase:
    """Images and masks as uint8, int64 or float32, or in Fortran's order."""
    case = _images(random, (2, 2, 1))
    # The mask is above some pixels, so that a difference in uint8 would wrap around.
    background = np.full((1, 4), 208.0)
    return replace(case, X=case.X * 256, background=background, containers=(container, container))


@_scenario(IMAGE, [0.5, 1.0])
def constant_mask(random: Random, scope: Scope, level: float) -> ViewCase:
    """A mask of one grey or white value."""
    return replace(_images(random, (2, 2, 1)), background=np.full((1, 4), level))


@_scenario(IMAGE, [(2, 2, 1), (3, 3, 1)])
def array_mask(random: Random, scope: Scope, shape: _Shape) -> ViewCase:
    """A mask that is another image."""
    case = _images(random, shape)
    return replace(case, background=random_array(random, _DARK, 1, case.n_features))


@_scenario(IMAGE, [(127.5,), (103.75, 116.25, 123.5)], traits=["integer"])
def fractional_mask(random: Random, scope: Scope, levels: tuple[float, ...]) -> ViewCase:
    """Images as uint8, and a mask with fractions, such as a mean image."""
    case = _images(random, (2, 2, 1))
    background = np.resize(levels, (1, 4))
    return replace(case, X=case.X * 256, background=background, containers=("uint8", "array"))


# The container of an image, and what its whole numbers up to 255 are multiplied by.
_PIXEL_TYPES = (("uint8", 1.0), ("array", 1.0), ("array", 1 / 256), ("float32", 1 / 256))


def _filled(
    random: Random, X: Floats, fill: Floats, term: Product, mask: Mask, container: str
) -> ViewCase:
    """Make the case of images whose masked pixels the model reads as if they were `fill`."""
    _, height, width, channels = X.shape
    model = Picture(_oracle(random, X[0].size, [term]), (height, width, channels), mask)
    tables = X.reshape(len(X), -1), np.broadcast_to(fill, X.shape[1:]).reshape(1, -1).copy()
    return ViewCase(model, *tables, IMAGE, (container, container))


@_scenario(IMAGE, product(_PIXEL_TYPES, (1, 3)), needs="mask")
def blur(random: Random, scope: Scope, edge: tuple[tuple[str, float], int]) -> ViewCase:
    """A mask that is the blurred image. The model reads the centre, which no border affects."""
    (container, unit), channels = edge
    # Each mean of nine pixels is a whole number, and the same in both images.
    image = 9 * unit * random_array(random, range(1, 28), 9, channels)
    X = np.array([image, np.roll(image, 1, axis=0)]).reshape(2, 3, 3, channels)
    (term,) = _sum(random, [4 * channels + random.randrange(channels)])
    return _filled(random, X, image.mean(axis=0), term, "blur(3, 3)", container)


_INPAINTED = product(("inpaint_telea", "inpaint_ns"), _PIXEL_TYPES, (1, 3))


@_scenario(IMAGE, _INPAINTED, needs="mask")
def inpainting(random: Random, scope: Scope, edge: tuple[Mask, tuple[str, float], int]) -> ViewCase:
    """Both methods of inpainting. The model looks for one bright pixel in a dark image."""
    mask, (container, unit), channels = edge
    X, pixel = np.full((1, 9, channels), 40 * unit), random.randrange(9)
    X[0, pixel] = 240 * unit
    term = _rule(random, [pixel * channels], "and", 180 * unit)
    return _filled(random, X.reshape(1, 3, 3, -1), np.array(40 * unit), term, mask, container)


# The scenario without a hazard, for each kind of view.
CONTROLS = {TEXT: sum_of_words, IMAGE: sum_of_pixels}
