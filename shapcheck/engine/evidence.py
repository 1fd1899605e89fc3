"""Counts what came of an item's cases, and gives the item's status where none of them failed."""

from collections import Counter
from dataclasses import dataclass, field, replace

from shapcheck.checks import Fault, NotApplicable, Trial
from shapcheck.contract.errors import Unsupported
from shapcheck.engine.judging import judge
from shapcheck.engine.plan import Item
from shapcheck.engine.results import Result, Shortfall, Status

_DOUBT = (
    "an error is too large for a pass, but the model's terms are so large that rounding could "
    "explain it"
)


@dataclass
class Evidence:
    """Of one item. `resolutions` has an entry for each case that passed."""

    item: Item
    resolutions: list[float | None] = field(default_factory=list)
    refusals: Counter[str] = field(default_factory=Counter)
    excuses: Counter[str] = field(default_factory=Counter)
    doubtful: int = 0

    def add(self, trial: Trial) -> Fault | None:
        """Judge one more case, and return its fault if it has one."""
        try:
            outcome = judge(self.item.check, trial, deep=self.item.is_deep)
        except Unsupported as refusal:
            self.refusals[str(refusal)] += 1
            return None
        except NotApplicable as excuse:
            self.excuses[str(excuse)] += 1
            return None
        if outcome.is_doubtful:
            self.doubtful += 1
        elif outcome.fault is None:
            self.resolutions.append(outcome.resolution)
        return outcome.fault

    def result(self, shortfall: Shortfall | None = None) -> Result:
        if self.doubtful:
            return replace(self.counted("skipped", _DOUBT), shortfall=shortfall)
        if not self.resolutions:
            if self.refusals:
                return self.counted("refused", _commonest(self.refusals))
            reason = _commonest(self.excuses) or "no case lies within the declared limits"
            return self.counted("skipped", reason)
        is_slow = shortfall and shortfall.is_slow
        reason = f"checked up to {shortfall}; more would take too long" if is_slow else ""
        passed = self.counted("passed", reason or _commonest(self.refusals, "refused: "))
        resolution = max(filter(None, self.resolutions), default=None)
        return replace(passed, resolution=resolution, shortfall=shortfall)

    def counted(self, status: Status, reason: str) -> Result:
        cases, refused = len(self.resolutions), self.refusals.total()
        result = result_of(self.item, status, reason)
        return replace(result, cases=cases, refused=refused, doubtful=self.doubtful)


def result_of(item: Item, status: Status, reason: str) -> Result:
    unit = item.unit
    names = unit.target.label, unit.kind, unit.scenario.name, item.check.name
    return Result(*names, status, reason, is_plain=unit.scenario.is_plain)


def _commonest(reasons: Counter[str], prefix: str = "") -> str:
    return prefix + reasons.most_common(1)[0][0] if reasons else ""
