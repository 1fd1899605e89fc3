"""The statements of a regression test: the check's own code, run as it was when it failed."""

from shapcheck.checks.regression import EFFICIENCY, EXACT_MATRIX, EXACT_VALUES, Equality, Regression
from shapcheck.checks.statistics import ACCUSE_T, BRIEF, RARE, SEEDS
from shapcheck.checks.trial import FIRST_BUDGET
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.results import Failure
from shapcheck.games import MOBIUS_INDICES
from shapcheck.reports.regression.text import indented

_STAND_IN = "# The check has no code for this file. A comparison with the truth stands in for it.\n"


def statements(explainer: Explainer, code: Regression | None, failure: Failure) -> str:
    if callable(code):
        code = code(failure.fault, failure.truth)
    if code is None:
        exact = EXACT_VALUES if failure.truth.interactions is None else EXACT_MATRIX
        code = exact if explainer.index in ("shapley", *MOBIUS_INDICES) else EFFICIENCY
        text = _STAND_IN + _equality(code, explainer, failure, is_own=False)
    elif isinstance(code, Equality):
        text = _equality(code, explainer, failure, is_own=True)
    elif explainer.sampling:
        # A seed of 0 is false in Python, and is often taken for no seed.
        runs = [{"seed": seed, "budget": FIRST_BUDGET} for seed in dict.fromkeys([failure.seed, 0])]
        text = f"for options in {runs}:\n{indented(code)}"
    else:
        text = code
    return text if explainer.sampling else text.replace(", **options", "")


def _equality(code: Equality, explainer: Explainer, failure: Failure, *, is_own: bool) -> str:
    """`is_own` says that the fault's mismatch is between these two expressions."""
    wanted = "" if failure.truth.interactions is None else "interactions=True, "
    call = f"result = explain(make_model(), *rows(), {wanted}**options)"
    sides = f"actual = {code.actual}\nexpected = {code.expected}"
    steps = "\n".join(filter(None, [call, code.before, sides]))
    mismatch = failure.fault.mismatch if is_own else None
    at, bound = "", "BOUND" if code.terms == 1 else f"{code.terms} * BOUND"
    if mismatch and (code.terms is None or explainer.sampling):
        at, bound = str(list(mismatch.where)), repr(mismatch.bound)
    if explainer.sampling:
        body = indented(f"{steps}\nreturn np.array([actual{at}, expected{at}])")
        return f"def compare(**options):\n{body}\n\n{_sampled(failure, bound, is_own=is_own)}"
    if code.terms is None and not mismatch:
        return f"{steps}\nassert_finite([actual, expected])"
    return f"{steps}\nassert_within(actual{at}, expected{at}, {bound})"


def _sampled(failure: Failure, bound: str, *, is_own: bool) -> str:
    """A sampler is run with the seeds and the budget at which it failed."""
    seed, budget = failure.seed, failure.fault.budget or BRIEF[-1][1]
    if not is_own:
        bound = f"BOUND.max() + {RARE} / {budget} * np.abs(runs).max()"
    elif failure.fault.budget is None:
        # A single run went wrong, and not the mean.
        return (
            f"assert_finite(compare(seed={seed}, budget={FIRST_BUDGET}))\n"
            f"for count, budget in {BRIEF}:\n"
            f"    seeds = spaced_seeds({seed}, count, budget)\n"
            "    assert_finite(compare(seed=seed, budget=budget) for seed in seeds)"
        )
    return (
        f"seeds = spaced_seeds({seed}, {SEEDS}, {budget})\n"
        f"runs = [compare(seed=seed, budget={budget}) for seed in seeds]\n"
        f"assert_mean_within(runs, {bound}, standard_errors={ACCUSE_T})"
    )
