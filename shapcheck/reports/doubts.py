"""What stands between a run's results and a pass, and what a pass leaves open."""

from collections.abc import Iterator, Sequence

from shapcheck.checks import CHECKS
from shapcheck.contract.words import counted, listed
from shapcheck.engine.results import Result

# A pass needs a verdict on at least this share of the plain cases. Where the run has none of
# those, refusals of hazards are to be expected, and the second share of all cases is enough.
_PLAIN_SHARE, _ANY_SHARE = 0.5, 0.1
_FEW = 3


def lack_of_evidence(explainer: str, results: Sequence[Result]) -> str | None:
    """Why the results of one explainer are too thin for a pass, if they are."""
    if not any(result.is_verdict for result in results):
        return f"nothing was checked for {explainer}"
    main = _main(results)
    plain = [result for result in main if result.is_plain]
    cases, least = (plain, _PLAIN_SHARE) if plain else (main, _ANY_SHARE)
    if _judged_share(cases) >= least:
        return None
    refused, doubtful = sum(r.refused for r in cases), sum(r.doubtful for r in cases)
    noun = "plain cases" if plain else "cases"
    if doubtful > refused:
        return f"rounding could explain the errors of {explainer} in most {noun}"
    return (
        f"{explainer} refused most {noun}. Mend that, or declare its limits (models, "
        "min_features, max_features, max_background, unsupported)"
    )


def limits_of_pass(results: Sequence[Result]) -> Iterator[str]:
    """What the verdict's own line must admit."""
    reached: dict[tuple[str, bool], tuple[int, str]] = {}
    for result in results:
        if short := result.shortfall:
            key, size = (result.scenario, is_about_interactions(result)), (short.size, short.unit)
            reached[key] = min(size, reached.get(key, size))
    sizes = [
        f"{scenario} above {size:,} {unit}{' (interactions)' if interactions else ''}"
        for (scenario, interactions), (size, unit) in reached.items()
        if not (interactions and (scenario, False) in reached)
    ]
    if sizes:
        yield f"not reached: {', '.join(sizes)}"
    plain: dict[tuple[str, str], list[Result]] = {}
    for result in _main(results):
        if result.is_plain:
            plain.setdefault((result.explainer, result.kind), []).append(result)
    thin = {kind: None for (_, kind), own in plain.items() if _judged_share(own) < _PLAIN_SHARE}
    if thin:
        yield f"mostly refused: {listed(thin, _FEW)} models"
    if doubtful := sum(result.is_doubtful for result in results):
        yield f"{counted(doubtful, 'item')} in doubt"


def is_about_interactions(result: Result) -> bool:
    # `inputs-unchanged` asks for them too, only to watch that call.
    check = None if result.check == "inputs-unchanged" else CHECKS.get(result.check)
    return check is not None and check.part == "interactions"


def _main(results: Sequence[Result]) -> list[Result]:
    """The results that tell most directly whether the values are right."""
    return (
        [result for result in results if result.check == "values"]
        or [result for result in results if not is_about_interactions(result)]
        or list(results)
    )


def _judged_share(results: Sequence[Result]) -> float:
    """The share of cases that came to a verdict. Each item weighs the same, in every profile."""
    shares = [
        1.0 if r.failure else r.cases / (r.cases + r.refused + r.doubtful)
        for r in results
        if r.failure or r.cases or r.refused or r.doubtful
    ]
    return sum(shares) / len(shares) if shares else 1.0
