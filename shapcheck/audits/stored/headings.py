"""Finds which headings hold the values of which features, and which holds the base value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shapcheck.tables.headings import folded, matches

WHERE = "the stored values"

_SHAP = r"shap(?:ley|s)?|phi|contrib(?:ution)?s?|attr(?:ibution)?s?|sv|effect|impact|importance"
_FILLER = r"val(?:ue)?s?|class\d*|output|of|for|\d+"
_SHAP_WORD = re.compile(rf"(?:{_SHAP})(?:{_FILLER})?")
_PLAIN_WORD = re.compile(rf"(?:{_SHAP})?(?:{_FILLER})?")
# As shap, XGBoost, LightGBM, CatBoost, H2O, eli5, shapr and shapviz call it, without separators.
_BASE = re.compile(
    rf"(?:{_SHAP})?(?:base(?:line)?|expected|expectation|bias|intercept|const(?:ant)?|phi0|none"
    r"|efx|(?:mean|average|avg)(?=pred))"
    rf"(?:{_SHAP}|val(?:ue)?s?|term|score|pred(?:iction)?|output|margin|logodds|logit|class)*"
)
_NUMBERED = re.compile(r"(|x|f|v|var|col|column|feature|feat|shap|shap_values?|phi)[_.]?(\d+)")


@dataclass(frozen=True)
class Family:
    """Headings that are the names of features between one prefix and one suffix.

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
    """Each way in which the headings spell some of the names."""
    spelled, found = list(map(folded, heads)), []
    probes = {folded(name) for name in (names[0], names[-1], max(names, key=len))}
    affixes = {("", "")} | {
        pair for text in spelled for probe in probes for pair in _around(probe, text)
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


def says_shap(text: str) -> bool:
    return any(map(_SHAP_WORD.fullmatch, _words(text)))


def says_only_shap(text: str) -> bool:
    """True of "shap_value", and not of "abs_shap" or "shap_rank"."""
    return says_shap(text) and all(map(_PLAIN_WORD.fullmatch, _words(text)))


def is_base(head: str, beside: str = "") -> bool:
    """Whether it is a usual name of the base value, apart from the words of `beside`."""
    rest = [word for word in _words(head) if word not in _words(beside)]
    return any(_BASE.fullmatch("".join(words)) for words in (rest, _words(head)))


def numbered(heads: Sequence[str]) -> list[int] | None:
    """The headings in the order of their numbers, if they only count columns, as f0, f1… do."""
    found = [each for head in heads if (each := _NUMBERED.fullmatch(folded(head)))]
    numbers = [int(each[2]) for each in found]
    if len(found) < len(heads) or len({each[1] for each in found}) != 1:
        return None
    is_count = sorted(numbers) in (list(range(first, first + len(heads))) for first in (0, 1))
    return sorted(range(len(heads)), key=numbers.__getitem__) if is_count else None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(text))


def _around(name: str, head: str) -> Iterator[tuple[str, str]]:
    """What stands before and after the name, where that is not just the rest of a word."""
    start = head.find(name) if name else -1
    while start >= 0:
        prefix, suffix = head[:start], head[start + len(name) :]
        sides = (prefix, prefix[-1:]), (suffix, suffix[:1])
        if all(not edge.isalnum() or says_only_shap(side) for side, edge in sides):
            yield prefix, suffix
        start = head.find(name, start + 1)
