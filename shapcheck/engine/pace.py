"""Decides how far up a ladder of sizes an explainer can be taken.

A right explainer may need time and memory that double with each feature. Its cost is therefore
foreseen from the sizes below, and a size that would take too long is reported as not reached.
Only the growth counts: what every call costs, whatever its size, is no reason to stop.
"""

import math
from dataclasses import dataclass, field

from shapcheck.scenarios import Ladder

# Processor seconds for one size: within the sizes that are worth waiting for, and beyond.
_LONG, _SHORT = 4.0, 0.25
# Growth up to the first power of the size is taken for linear, and past the second for exponential.
_LINEAR_POWER, _STEEP_POWER = 1.5, 3.5
# Growth below so many seconds, or below this share of the fixed cost, is mostly noise.
_FLOOR, _JITTER = 0.001, 0.1
_MARGIN = 3


@dataclass
class Pace:
    """The processor seconds of the sizes so far, and what follows for the next.

    Attributes:
        declared: The explainer's own limit, up to which it has promised to work.
        usual: The largest size that every profile asks for.
    """

    ladder: Ladder
    patience: float
    declared: int | None
    usual: int = 0
    costs: list[tuple[int, float]] = field(default_factory=list)

    def record(self, size: int, seconds: float) -> None:
        """Note a size's cost. Measured twice, the smaller time counts."""
        if self.costs and self.costs[-1][0] == size:
            seconds = min(seconds, self.costs.pop()[1])
        self.costs.append((size, seconds))

    @property
    def fixed(self) -> float:
        """What a call costs at any size: where a line through the first cost meets size zero."""
        if len(self.costs) < 2:
            return self.costs[0][1] if self.costs else 0.0
        (small, first), *later = self.costs
        intercepts = (first - (cost - first) * small / (size - small) for size, cost in later)
        return max(0.0, min(max(intercepts), *(cost for _, cost in self.costs)))

    def growth(self, size: int) -> float:
        """The seconds that a size is expected to take beyond the fixed cost."""
        if not self.costs:
            return 0.0
        last, seconds = self._growths[-1]
        if self.is_steep:
            before, earlier = self._growths[-2]
            return seconds * math.exp(
                min(50, math.log(seconds / earlier) * (size - last) / (last - before))
            )
        return float(seconds * (size / last) ** max(1.0, self._power))

    def allows(self, size: int) -> bool:
        if self.ladder.steep is None and size <= self.usual and self._power <= _LINEAR_POWER:
            return True
        promised = self.ladder.steep and self.declared
        within = promised or (self.ladder.steep or 0 if self.is_steep else self.ladder.within)
        return self.growth(size) <= self.patience * (_LONG if size <= within else _SHORT)

    def allowance(self, size: int) -> float:
        """The seconds that a size may take on top of the time limit, as the sizes below did."""
        if not self.costs or self.is_steep:
            return 0.0
        last, seconds = self.costs[-1]
        return _MARGIN * seconds * size / last

    @property
    def is_steep(self) -> bool:
        return self.ladder.steep is not None and self._power > _STEEP_POWER

    @property
    def _growths(self) -> list[tuple[int, float]]:
        fixed = self.fixed
        return [(size, max(cost - fixed, _FLOOR, _JITTER * fixed)) for size, cost in self.costs]

    @property
    def _power(self) -> float:
        """The power of the size at which the cost has lately grown."""
        if len(self.costs) < 2:
            return 1.0
        *earlier, (large, more) = self._growths
        if self.ladder.steep is None:
            # Between close sizes, a little noise would read as a high power.
            earlier = [rung for rung in earlier if 3 * rung[0] <= large] or earlier[:1]
        small, less = earlier[-1]
        return math.log(more / less) / math.log(large / small)
