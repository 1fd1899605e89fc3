"""Decides how far up a ladder of sizes an explainer can be taken.

A right explainer may need time and memory that double with each feature. Its cost is therefore
foreseen from the sizes below, and a size that would take too long is reported as not checked.
"""

import math
from dataclasses import dataclass, field

from shapcheck.scenarios import Ladder

# Processor seconds for one size: within the sizes that are worth waiting for, and beyond.
_LONG, _SHORT = 4.0, 0.25
# Growth faster than this power of the size is taken for exponential.
_STEEP_POWER = 3.5
# Below this, a measurement is mostly overhead and noise.
_FLOOR = 0.001


@dataclass
class Pace:
    """`declared` is the explainer's own limit, up to which it has promised to work."""

    ladder: Ladder
    patience: float
    declared: int | None
    costs: list[tuple[int, float]] = field(default_factory=list)

    def record(self, size: int, seconds: float) -> None:
        """Note a size's cost. Measured twice, the smaller time counts."""
        if self.costs and self.costs[-1][0] == size:
            seconds = min(seconds, self.costs.pop()[1])
        self.costs.append((size, max(seconds, _FLOOR)))

    def expected(self, size: int) -> float:
        if not self.costs:
            return 0.0
        last, seconds = self.costs[-1]
        if self.is_steep:
            before, earlier = self.costs[-2]
            return seconds * math.exp(
                min(50, math.log(seconds / earlier) * (size - last) / (last - before))
            )
        return float(seconds * (size / last) ** max(1.0, self._power))

    def allows(self, size: int) -> bool:
        promised = self.ladder.steep and self.declared
        within = promised or (self.ladder.steep or 0 if self.is_steep else self.ladder.within)
        return self.expected(size) <= self.patience * (_LONG if size <= within else _SHORT)

    @property
    def is_steep(self) -> bool:
        return self.ladder.steep is not None and self._power > _STEEP_POWER

    @property
    def _power(self) -> float:
        if len(self.costs) < 2:
            return 1.0
        (small, less), (large, more) = self.costs[-2:]
        return math.log(more / less) / math.log(large / small)
