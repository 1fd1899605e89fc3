"""One check on one trial, for exact explainers and samplers alike."""

from shapcheck.checks import Check, Comparison, Fault, NotApplicable, Trial
from shapcheck.checks.statistics import BRIEF, DEEP, Outcome, on_average
from shapcheck.contract.errors import OracleError, Unsupported
from shapcheck.contract.faults import Faulted


def is_statistical(check: Check, trial: Trial) -> bool:
    return trial.explainer.sampling and check.samplers != "each run"


def judge(check: Check, trial: Trial, *, deep: bool = False) -> Outcome:
    """Raises NotApplicable, Unsupported or OracleError where there is no verdict."""
    try:
        if trial.explainer.sampling and check.samplers == "on average":
            return on_average(check.judge, trial, DEEP if deep else BRIEF)
        verdict = check.judge(trial)
    except Faulted as failed:
        return Outcome(failed.fault)
    return Outcome(verdict.fault() if isinstance(verdict, Comparison) else verdict)


def verdict_of(check: Check, trial: Trial, *, deep: bool = False) -> Fault | bool:
    """The fault, or True for a pass, or False where there is no verdict."""
    try:
        return judge(check, trial, deep=deep).fault or True
    except (NotApplicable, Unsupported, OracleError):
        return False
