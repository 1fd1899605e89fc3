"""The further evidence that a cause needs before it is named."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from shapcheck.diagnosis import Guess, Observation, explains

# The search for fresh cases ends when it has seen this many, of which enough go wrong.
_CASES, _WRONG = 5, 2


@dataclass(frozen=True, eq=False)
class Confirmation:
    """Holds a guess against outputs that played no part in suggesting it.

    Attributes:
        fresh: The observations of new cases like the failing one. None where there are none, as
            in an audit. Then the failing case's other rows are the evidence.
        is_mixed: Whether the fresh cases may have other faults too.
    """

    seen: Sequence[Observation]
    fresh: Callable[[], Iterable[Observation]] | None
    is_mixed: bool = False

    def __call__(self, guess: Guess) -> bool:
        if self.fresh is None:
            has_other_rows = sum(len(each.true) for each in self.seen) > 1
            return has_other_rows and any(each.can_confirm(guess) for each in self.seen)
        if self.is_mixed:
            return any(each.can_confirm(guess) and explains(guess, each) for each in self._fresh)
        is_supported = any(each.can_confirm(guess) for each in self._fresh)
        return is_supported and all(explains(guess, each) for each in self._fresh)

    @cached_property
    def _fresh(self) -> list[Observation]:
        found: list[Observation] = []
        for each in self.fresh() if self.fresh else ():
            found.append(each)
            if len(found) >= _CASES and sum(each.is_wrong for each in found) >= _WRONG:
                break
        return found
