"""Names the known wrong answer that an explainer's output equals, and is silent if none does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapcheck.diagnosis import backgrounds, indices, matrices, outputs, routing
from shapcheck.diagnosis.observation import Guess, Observation

__all__ = ["Cause", "Observation", "diagnose"]

# Where two guesses fit, the earlier one is named.
_FAMILIES = (
    outputs.empty,
    matrices.guesses,
    backgrounds.guesses,
    routing.guesses,
    indices.guesses,
    outputs.guesses,
)


@dataclass(frozen=True)
class Cause:
    """`key` is the same wherever the cause is, and `text` says it to the user."""

    key: str
    text: str


def diagnose(observations: Sequence[Observation], only: str | None = None) -> Cause | None:
    """The cause that gives every wrong observation.

    One that also leaves the right observations right is preferred. Failing that, the wrong ones
    must be too rich to fit by chance.

    Args:
        only: The key of a cause that is known from other cases. No other is tried.
    """
    wrong = [observation for observation in observations if observation.is_wrong]
    right = [observation for observation in observations if not observation.is_wrong]
    if not wrong:
        return None
    # Where noise is large beside the error, several guesses can fit and none may be named.
    is_blurred = all(observation.is_blurred for observation in wrong)
    best: dict[str, Guess] = {}
    second_best: dict[str, Guess] = {}
    with np.errstate(all="ignore"):
        for guess in _guesses(wrong[0], only):
            if not (wrong[0].fits(guess) and all(_explains(guess.key, o) for o in wrong[1:])):
                continue
            if all(_explains(guess.key, observation) for observation in right):
                best.setdefault(guess.key, guess)
                if not is_blurred:
                    break
            elif any(observation.is_telling for observation in wrong):
                second_best.setdefault(guess.key, guess)
    fitting = list((best or second_best).values())
    if not fitting or (is_blurred and len(fitting) > 1):
        return None
    return Cause(fitting[0].key, fitting[0].text)


def _explains(key: str, observation: Observation) -> bool:
    guesses = list(_guesses(observation, key))
    return any(map(observation.fits, guesses)) if guesses else not observation.is_wrong


def _guesses(observation: Observation, key: str | None) -> Iterator[Guess]:
    every = (guess for family in _FAMILIES for guess in family(observation))
    return (guess for guess in every if key in (None, guess.key))
