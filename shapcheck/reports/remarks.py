"""What a run did not check for one explainer, and why."""

from collections.abc import Sequence

from shapcheck.contract.words import listed
from shapcheck.engine.results import Result
from shapcheck.reports.doubts import is_about_interactions
from shapcheck.reports.matrix import WORDS, standing
from shapcheck.reports.run import Run

_FEW = 4
# The remarks that matter most come first.
_LABELS = {
    "doubtful": WORDS["doubtful"],
    "refused": WORDS["refused"],
    "passed": "passed in part",
    "skipped": WORDS["skipped"],
}


def remarks(run: Run, explainer: str, *, brief: bool = False) -> list[str]:
    """With `brief`, without what the user has declared or what the verdict says."""
    results = run.of(explainer)
    reasons: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        is_slow = result.shortfall and result.shortfall.is_slow
        is_minor = standing(result) == "skipped" or (result.status == "passed" and is_slow)
        if result.reason and standing(result) in _LABELS and not (brief and is_minor):
            reasons.setdefault((standing(result), result.reason), []).append(result)
    lines = _on_sampling(results)
    for status, reason in sorted(reasons, key=lambda key: list(_LABELS).index(key[0])):
        alike = reasons[status, reason]
        checks = dict.fromkeys(result.check for result in alike)
        scenarios = dict.fromkeys(result.scenario for result in alike)
        where = listed(checks if len(checks) < len(scenarios) else scenarios, _FEW)
        lines.append(f"{len(alike):,} {_LABELS[status]} ({where}): {reason}")
    if any(each.rpartition("::")[0] == explainer for each in run.left_out):
        has_some = any(r.is_verdict and is_about_interactions(r) for r in results)
        where = " in some scenarios" if has_some else ""
        lines.append(f"interactions were not checked{where}, since it returns none")
    return lines


def _on_sampling(results: Sequence[Result]) -> list[str]:
    seen = {r.scenario: r.resolution for r in results if r.check == "values" and r.resolution}
    if any(r.scenario == "bias" and r.status in ("failed", "known") for r in results):
        return []
    if seen:
        finest = min(seen, key=seen.__getitem__)
        return [
            f"sampling: a bias of {seen[finest]:.1%} of the model's scale would have been seen "
            f"where it must sample (scenario {finest})"
        ]
    if any(r.scenario == "bias" and r.check == "values" and r.is_verdict for r in results):
        return ["sampling: no case forced it to sample, so a bias may have gone unseen"]
    return []
