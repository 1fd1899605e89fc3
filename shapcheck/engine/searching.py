"""Hypothesis's own engine on mixtures, steered towards the largest error."""

import time
from collections.abc import Callable
from itertools import count

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings, target
from hypothesis import strategies as st

from shapcheck.checks import CHECKS, NotApplicable, Trial
from shapcheck.contract.errors import OracleError, UnsuitableCase, Unsupported
from shapcheck.engine.judging import judge
from shapcheck.scenarios.mixture import Mixture

_STEERING = ("runs", "shape", "values", "base")
# Hypothesis climbs towards a target in the second half of a round.
_ROUND = 100
# The other checks run on only this many of the cases that were tried.
_KEPT = 16
_FAILED = 1e9


def searched(
    mixtures: st.SearchStrategy[Mixture],
    trial_of: Callable[[Mixture], Trial | None],
    seconds: float,
    name: str,
) -> list[tuple[Mixture, Trial]]:
    """The cases with the largest errors, worst first. It ends with the time, or at a failure."""
    worst: list[tuple[float, Mixture, Trial]] = []
    shares: dict[object, float] = {}
    end = time.monotonic() + seconds

    def is_over() -> bool:
        return time.monotonic() > end or any(share == _FAILED for share, *_ in worst[:1])

    def attempt(mixture: Mixture) -> None:
        trial = None if is_over() else trial_of(mixture)
        if trial is None:
            return
        if trial.case.key not in shares:
            share = shares[trial.case.key] = error_share(trial)
            worst.extend([(share, mixture, trial)] if share >= 0 else [])
            worst[:] = sorted(worst, key=lambda entry: -entry[0])[:_KEPT]
        target(shares[trial.case.key])

    options = settings(
        settings.get_profile("default"),
        backend="hypothesis",
        max_examples=_ROUND,
        phases=[Phase.generate, Phase.target],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    for number in count():
        if is_over():
            break
        seed(f"{name}/{number}")(options(given(mixtures)(attempt)))()
    return [(mixture, trial) for _, mixture, trial in worst]


def error_share(trial: Trial) -> float:
    """The largest error as a share of its bound. It is −1 for a case that cannot be judged."""
    share = -1.0
    for name in _STEERING:
        try:
            judged = judge(CHECKS[name], trial)
        except (NotApplicable, Unsupported, UnsuitableCase):
            continue
        except OracleError:  # The checks report it as shapcheck's own.
            return _FAILED
        if judged.fault:
            return _FAILED
        if judged.is_doubtful:  # It would draw the search to errors that prove nothing.
            return -1.0
        share = max(share, 0.0)
        if compared := judged.comparison:
            bound = np.where(compared.bound > 0, compared.bound, np.inf)
            share = max(share, float((compared.error / bound).max()))
    return share
