"""Works out what each heading of an export means: which feature and output, or the base value.

People add their own words to a feature's name, as in "shap_age" or "age_class_1". The headings
that share one prefix and suffix form a `Family`. A table can have several families, such as the
features themselves, their values and the absolute values. The values are the one family that is
left for each output once the words and the cells have ruled out the others. If several are left,
or if the only one holds the features themselves, the table is refused.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from shapcheck.audits.stored.cells import is_nested
from shapcheck.audits.stored.records import PAIR_MARK, Column, Expected, Export, Records
from shapcheck.audits.stored.rows import WHERE as WHERE
from shapcheck.audits.stored.rows import comparable, decimals_in
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Part
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import listed
from shapcheck.tables.schema import folded, is_index, matches

_SHAP = r"shap(?:ley|s)?|phi|contrib(?:ution)?s?|attr(?:ibution)?s?|sv|effect|impact|importance"
_FILLER = r"val(?:ue)?s?|class\d*|output|of|for|\d+"
_SHAP_WORD = re.compile(rf"(?:{_SHAP})(?:{_FILLER})?")
_PLAIN_WORD = re.compile(rf"(?:{_SHAP})?(?:{_FILLER})?")
# The base value's names in shap, the boosters, H2O, eli5, shapr and shapviz, without separators.
_BASE = re.compile(
    rf"x?(?:{_SHAP})?(?:base(?:line)?|expected|expectation|bias|intercept|const(?:ant)?|phi0|none"
    r"|efx|(?:mean|average|avg)(?=pred))"
    rf"(?:{_SHAP}|val(?:ue)?s?|term|score|pred(?:iction)?|output|margin|logodds|logit|class)*"
)
NUMBERED = re.compile(r"(|x|f|v|var|col|column|feature|feat|shap|shap_values?|phi)[_.]?(\d+)")
_PAIR_MARKS = (PAIR_MARK, ":", "*", " * ", "_x_", "__", " & ", ",", ", ", "|")
# Beside the values, an export can have their sum and the like.
_DERIVED = re.compile(r"sum|total|pred|score|output|margin|abs|max|min|mean|err|resid")
# Spark, BigQuery and others use such a heading for a column with all of a row's values in one cell.
NESTED = re.compile(r"shap(?!e)|contrib|attribution|explanation", re.IGNORECASE)
_SAMPLE = 200


class LackingColumns(UsageError):
    """Some features have no column, which may only mean that the export has another form."""


def read(
    columns: Sequence[Column], expected: Expected, beside: Sequence[Column] = ()
) -> Export | None:
    """Read each column as the records of the feature and output that its heading names.

    Args:
        beside: Further columns of the table, which may hold the values in an unknown form.

    Returns:
        None if no heading names a feature, and the columns cannot go by position either.
    """
    expected = expected.spelled_as([column.head for column in columns])
    pairs, records = _interactions(columns, expected)
    left = _without(columns, pairs)
    found = families([column.head for column in left], expected.names)
    chosen = _value_families(found, left, expected)
    notes: tuple[str, ...] = ()
    if not (is_labelled := bool(chosen or pairs)):
        if not (counted := _by_position(left, expected)):
            if found:
                raise lacking_columns(expected, found)
            return None
        chosen, notes = counted
    others = _without(left, chosen)
    if is_labelled and len(chosen) == 1:
        _refuse_features(chosen[0], left, _unexplained([*others, *beside], expected), expected)
    plain = next((each.places for each in found if not each.affix and each not in chosen), {})
    cells = {name: left[at] for name, at in plain.items() if not notes}
    features = set(cells.values())
    others = [column for column in others if column not in features]
    bases = _base_columns(others, chosen or pairs, expected)
    _refuse_repeats(columns, set(columns) - set(others) | set(bases))
    others = [column for column in others if column not in bases and not is_index(column.head)]
    for family in chosen:
        _refuse_other_features(others, family)
    records += _records("values", left, chosen, expected.names)
    records += [Records("base", each.rows, 0, k, each.numbers()) for k, each in enumerate(bases)]
    return Export(records=records, cells=cells, others=others, notes=notes, is_labelled=is_labelled)


@dataclass(frozen=True)
class Family:
    """The headings that put one prefix and one suffix around the names of features.

    Attributes:
        places: The column of each name that has one.
    """

    prefix: str
    suffix: str
    places: dict[str, int]

    @property
    def affix(self) -> str:
        return f"{self.prefix} {self.suffix}".strip()

    def heading(self, name: str) -> str:
        return f"{self.prefix}{name}{self.suffix}"

    def fits(self, head: str) -> bool:
        return (text := folded(head)).startswith(self.prefix) and text.endswith(self.suffix)


def families(heads: Sequence[str], names: Sequence[str]) -> list[Family]:
    """Find every family that has a heading for at least one of the names."""
    spelled, found = list(map(folded, heads)), []
    probes = {folded(name) for name in (names[0], names[-1], max(names, key=len))}
    affixes = {("", "")} | {
        pair for text in spelled for probe in probes for pair in _affixes(probe, text)
    }
    own = set(map(folded, names))
    for prefix, suffix in sorted(affixes):
        # A feature named "age_group" is not "age" with a suffix.
        near = [
            at
            for at, text in enumerate(spelled)
            if text.startswith(prefix)
            and text.endswith(suffix)
            and text[len(prefix) : len(text) - len(suffix)] in own
            and not ((prefix or suffix) and text in own)
        ]
        wanted = {f"{prefix}{name}{suffix}": name for name in names}
        places = matches(WHERE, [heads[at] for at in near], list(wanted))
        if places:
            found.append(Family(prefix, suffix, {wanted[h]: near[at] for h, at in places.items()}))
    return found


def _affixes(name: str, head: str) -> Iterator[tuple[str, str]]:
    """Yield the text before and after the name, unless that is the rest of the same word."""
    start = head.find(name) if name else -1
    while start >= 0:
        prefix, suffix = head[:start], head[start + len(name) :]
        sides = (prefix, prefix[-1:]), (suffix, suffix[:1])
        if all(not edge.isalnum() or says_only_shap(side) for side, edge in sides):
            yield prefix, suffix
        start = head.find(name, start + 1)


def says_shap(text: str) -> bool:
    """Whether the text has a word such as "shap" or "contribution"."""
    return any(map(_SHAP_WORD.fullmatch, _words(text)))


def says_only_shap(text: str) -> bool:
    """Whether the text says nothing else, like "shap_value" and unlike "abs_shap"."""
    return says_shap(text) and all(map(_PLAIN_WORD.fullmatch, _words(text)))


def is_base(head: str, beside: str = "") -> bool:
    """Whether the heading is a usual name of the base value, ignoring the words of `beside`."""
    rest = [word for word in _words(head) if word not in _words(beside)]
    return any(_BASE.fullmatch("".join(words)) for words in (rest, _words(head)))


def in_numbered_order(heads: Sequence[str]) -> list[int] | None:
    """Sort headings that only count the columns, such as f0 and f1. Return None for others."""
    found = [each for head in heads if (each := NUMBERED.fullmatch(folded(head)))]
    numbers = [int(each[2]) for each in found]
    if len(found) < len(heads) or len({each[1] for each in found}) != 1:
        return None
    is_count = sorted(numbers) in (list(range(first, first + len(heads))) for first in (0, 1))
    return sorted(range(len(heads)), key=numbers.__getitem__) if is_count else None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(text))


def is_the_base(head: str, expected: Expected) -> bool:
    """Whether it is the heading that the user gave for the base value, or else a usual one."""
    return is_base(head) if expected.base is None else folded(head) == folded(expected.base)


def _records(
    part: Part, columns: Sequence[Column], chosen: Sequence[Family], names: Sequence[str]
) -> list[Records]:
    places = product(enumerate(names), enumerate(chosen))
    found = ((columns[family.places[name]], j, k) for (j, name), (k, family) in places)
    return [Records(part, column.rows, j, k, column.numbers()) for column, j, k in found]


def _interactions(
    columns: Sequence[Column], expected: Expected
) -> tuple[list[Family], list[Records]]:
    """Find the interactions, if each ordered pair of features has a column such as "age:income"."""
    heads = [column.head for column in columns]
    if not 1 < len(expected.names) ** 2 <= len(heads):
        return [], []
    for mark in _PAIR_MARKS[:1] if all(map(str.isdigit, expected.names)) else _PAIR_MARKS:
        names = tuple(map(mark.join, product(expected.names, repeat=2)))
        whole = [each for each in families(heads, names) if len(each.places) == len(names)]
        if chosen := _value_families(whole, columns, replace(expected, names=names)):
            return chosen, _records("interactions", columns, chosen, names)
    return [], []


def _value_families(
    found: Sequence[Family], columns: Sequence[Column], expected: Expected
) -> list[Family]:
    """Choose the family of each output, in order. The list is empty if no family is complete."""
    whole = [each for each in found if len(each.places) == len(expected.names)]
    most = [each for each in found if 2 * len(each.places) >= len(expected.names)]
    if worded := [each for each in most if says_shap(each.affix)]:
        # The features themselves must not be taken for values because one "shap_" column is lost.
        if not (whole := [each for each in worded if each in whole]):
            raise lacking_columns(expected, worded)
    elif len(whole) > 1:
        whole = [
            each
            for each in whole
            if not any(any(are_features(each, columns, own)) for own in expected.features)
        ] or whole
    if not whole:
        return []
    exact = [each for each in whole if says_only_shap(each.affix)]
    # With features that are named by numbers, "0:1" is feature 0 and output 1.
    suffixed = [each for each in whole if not each.prefix and each.suffix.startswith(":")]
    # Narrow the families down until each output has exactly one.
    for rivals in (whole, exact, [each for each in whole if not each.affix], suffixed):
        named = expected.outputs_named([each.affix for each in rivals])
        by_output = dict(zip(named, rivals, strict=True))
        if all(named.count(k) == 1 for k in range(expected.stored_outputs)):
            return [by_output[k] for k in range(expected.stored_outputs)]
        if expected.chosen is not None and named.count(expected.chosen) == 1:
            return [by_output[expected.chosen]]
        if len(rivals) == 1:
            expected.check_output(rivals[0].affix)
            return rivals
    first = expected.names[0]
    shown = listed((repr(each.heading(first)) for each in whole), 4)
    if expected.outputs > 1:
        known = expected.classes or map(str, range(expected.outputs))
        raise UsageError(
            f"The stored values, such as {shown}, do not name each output of the model once. The "
            f"model calls its outputs {listed(known, 8)}. Use those names in the headings, or in "
            "the column that holds the class."
        )
    raise UsageError(
        f"Several sets of columns can be the stored values, such as {shown}. Keep one set, as in "
        f"'shap_{first}'."
    )


def lacking_columns(expected: Expected, found: Sequence[Family] = ()) -> LackingColumns:
    """Build the error that lists the headings missing from the most complete family."""
    nearest = max(found, key=lambda each: len(each.places), default=Family("", "", {}))
    lacking = (repr(nearest.heading(name)) for name in expected.names if name not in nearest.places)
    return LackingColumns(
        f"The stored values lack the columns {listed(lacking, 8)}. Name their columns as in X, "
        "with any one prefix or suffix, or pass an array in its column order."
    )


def _by_position(
    columns: list[Column], expected: Expected
) -> tuple[list[Family], tuple[str, ...]] | None:
    """Take the columns in order, if the export or X has no feature names. Also return notes."""
    unnamed = set(_unexplained(columns, expected))
    places = [at for at, column in enumerate(columns) if column in unnamed]
    order, notes = in_numbered_order([columns[at].head for at in places]), []
    if order is None and not expected.has_names:
        order = list(range(len(places)))
        notes = [
            "Neither X nor the model names the features, so the stored columns are matched by "
            "position."
        ]
    if order is None or len(places) != len(expected.names):
        return None
    family = Family(
        "", "", {name: places[at] for name, at in zip(expected.names, order, strict=True)}
    )
    return [family], tuple(notes)


def _unexplained(columns: list[Column], expected: Expected) -> list[Column]:
    """Keep the columns that are not a key, a base value or an index."""
    apart = {folded(head) for head in (*expected.key, expected.base) if head is not None}
    return [
        each
        for each in columns
        if not (folded(each.head) in apart or is_base(each.head) or is_index(each.head))
    ]


def _without(columns: Sequence[Column], used: Sequence[Family]) -> list[Column]:
    taken = {at for family in used for at in family.places.values()}
    return [column for at, column in enumerate(columns) if at not in taken]


def _base_columns(
    columns: list[Column], chosen: Sequence[Family], expected: Expected
) -> list[Column]:
    """Find the base value's column for each family, or none at all."""
    heads = [column.head for column in columns]
    if (base := expected.base) is not None:
        wanted = [base] if len(chosen) == 1 else [base + family.suffix for family in chosen]
        if len(places := matches(WHERE, heads, wanted)) < len(wanted):
            raise UsageError(f"The stored values have no column {wanted[-1]!r} for the base value.")
        return [columns[places[head]] for head in wanted]
    outputs = range(len(chosen)) if len(chosen) > 1 else [expected.chosen]
    found = []
    for family, k in zip(chosen, outputs, strict=True):
        label = "" if k is None else f"{k} {' '.join(expected.classes[k : k + 1])}"
        beside = family.affix if len(chosen) > 1 else f"{family.affix} {label}"
        found.append([column for column in columns if is_base(column.head, beside)])
    if any(found) and not all(found):
        raise UsageError(
            "The stored values have a base value for only some outputs. Add the others, or drop "
            "those columns."
        )
    for first, *rivals in filter(None, found):
        for rival in rivals:
            if not np.array_equal(first.numbers(), rival.numbers(), equal_nan=True):
                raise UsageError(
                    f"Both {first.head!r} and {rival.head!r} can be the stored base value, and "
                    f"they differ. Say which, as in base={first.head!r} or --base {first.head}."
                )
    return [each[0] for each in found if each]


def _refuse_features(
    family: Family, columns: Sequence[Column], others: Sequence[Column], expected: Expected
) -> None:
    """Refuse a family that holds the features themselves, if `others` may hold the values."""
    if not others or says_shap(family.affix):
        return
    nested = [each for each in others if NESTED.search(each.head) and is_nested(each)]
    for features in expected.features:
        found = are_features(family, columns, features)
        if nested or 2 * sum(found) > len(found):
            heads = listed((repr(each.head) for each in nested or others), 6)
            raise UsageError(
                "In the stored values, the columns that are named as the features seem to hold the "
                f"features themselves. The values may be in {heads}, in a form that shapcheck does "
                "not read. Give each feature a column of its values, as in "
                f"'shap_{expected.names[0]}', or pass an array in the column order of X."
            )


def are_features(
    family: Family, columns: Sequence[Column], features: Mapping[str, Column]
) -> list[bool]:
    """Test which of a family's columns hold text or the cells of X. All-zero ones are skipped."""
    found = []
    for name, at in family.places.items():
        own = features[name].numbers_if_any() if name in features else None
        if (numbers := columns[at].numbers_if_any()) is None:
            found.append(True)
        elif own is not None and (np.abs(numbers) > 0).any():
            decimals = decimals_in(numbers)
            # Either table can have rows that the other lacks.
            found.append(_is_among(numbers, own, decimals) or _is_among(own, numbers, decimals))
    return found


def _is_among(some: Floats, every: Floats, decimals: int | None) -> bool:
    sample = comparable(some[:_SAMPLE], decimals)
    sample = sample[np.abs(sample) > 0]
    return bool(sample.size and np.isin(sample, comparable(every, decimals)).all())


def _refuse_repeats(columns: Sequence[Column], used: set[Column]) -> None:
    counts = Counter(column.head for column in columns)
    for head in (column.head for column in used if counts[column.head] > 1):
        raise UsageError(f"The stored values have several columns named {head!r}. Keep one.")


def _refuse_other_features(others: list[Column], family: Family) -> None:
    """Refuse values for a feature that X lacks, since they must be of another model."""
    for column in others if says_shap(family.affix) else ():
        if family.fits(column.head) and not _DERIVED.search(folded(column.head)):
            numbers = column.numbers_if_any()
            if numbers is not None and (numbers != numbers[:1]).any() and (numbers % 1 > 0).any():
                raise UsageError(
                    f"The stored values have {column.head!r}, and X has no such feature. If it "
                    "does not hold SHAP values, drop that column."
                )
