"""A covering design: few mixtures, in which every two hazards that can meet do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from random import Random

from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.mixture import Mixture
from shapcheck.scenarios.recipe import Recipe
from shapcheck.scenarios.scope import Scope

Choices = Mapping[Hazard, Sequence[Recipe]]


class Design:
    """Gives mixtures one by one, each with as many unmet pairs as a greedy choice finds.

    Pairs are of different aspects, or of two special values. The caller says of each mixture that
    it was `met`, or else which part of it to `forbid`.
    """

    def __init__(self, choices: Mapping[Scope, Choices], fitted: bool, seed: str) -> None:
        self._choices, self._fitted, self._random = choices, fitted, Random(seed)
        self._uses: Counter[object] = Counter()
        self._forbidden: list[set[Recipe]] = []
        # Dictionaries keep an order, which sets of hazards would not.
        self._unmet: dict[Hazard, dict[Hazard, None]] = {}
        for hazards in choices.values():
            for one, other in combinations(hazards, 2):
                if one.aspect != other.aspect or one.aspect == "value":
                    self._unmet.setdefault(one, {})[other] = None
                    self._unmet.setdefault(other, {})[one] = None

    def __iter__(self) -> Iterator[Mixture]:
        while one := max(self._unmet, key=lambda each: len(self._unmet[each]), default=None):
            if not self._unmet[one]:
                return
            other = max(self._unmet[one], key=lambda each: len(self._unmet[each]))
            if start := self._pair(one, other):
                yield self._filled(start)
            else:
                self._drop(one, other)

    def met(self, mixture: Mixture) -> None:
        for pair in combinations(mixture.parts, 2):
            self._drop(*pair)

    def forbid(self, mixture: Mixture) -> None:
        """No later mixture has all of these recipes."""
        self._forbidden.append(set(mixture.parts.values()))

    def _drop(self, one: Hazard, other: Hazard) -> None:
        self._unmet.get(one, {}).pop(other, None)
        self._unmet.get(other, {}).pop(one, None)

    def _pair(self, one: Hazard, other: Hazard) -> Mixture | None:
        """The two hazards, for the class that has had the fewest mixtures."""
        for scope in sorted(self._choices, key=self._uses.__getitem__):
            empty = Mixture(scope, self._fitted, 0, {})
            for recipe in self._allowed(empty, one):
                first = empty.added(one, recipe)
                for second in self._allowed(first, other):
                    return first.added(other, second)
        return None

    def _filled(self, mixture: Mixture) -> Mixture:
        candidates = list(self._choices[mixture.scope])
        self._random.shuffle(candidates)
        while candidates := list(filter(mixture.has_room_for, candidates)):
            gains = [
                (len(unmet.keys() & mixture.parts.keys()), len(unmet))
                for unmet in (self._unmet.get(each, {}) for each in candidates)
            ]
            if not (best := max(gains))[0]:
                break
            hazard = candidates.pop(gains.index(best))
            for recipe in self._allowed(mixture, hazard)[:1]:
                mixture = mixture.added(hazard, recipe)
        self._uses.update([mixture.scope, *mixture.parts.values()])
        return replace(mixture, seed=self._random.getrandbits(32))

    def _allowed(self, mixture: Mixture, hazard: Hazard) -> list[Recipe]:
        """The hazard's recipes that can join, the least used first."""
        present = set(mixture.parts.values())
        agreeing = mixture.agreeing(self._choices[mixture.scope].get(hazard, ()))
        free = [r for r in agreeing if not any(f <= {r, *present} for f in self._forbidden)]
        return sorted(free, key=self._uses.__getitem__)
