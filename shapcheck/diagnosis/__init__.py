"""Names the known wrong answer that an explainer's output equals, and is silent if none does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapcheck.diagnosis import (
    backgrounds,
    categories,
    conditional,
    declared,
    ensembles,
    indices,
    masking,
    matrices,
    outputs,
    routing,
    settings,
    sparse,
)
from shapcheck.diagnosis.observation import Guess, Observation

__all__ = ["Cause", "Guess", "Observation", "diagnose", "explains"]

# Where two guesses fit, the earlier one is named.
_FAMILIES = (
    settings.guesses,
    outputs.empty,
    declared.guesses,
    matrices.guesses,
    backgrounds.guesses,
    sparse.guesses,
    routing.guesses,
    categories.guesses,
    indices.guesses,
    masking.guesses,
    outputs.guesses,
    ensembles.guesses,
    conditional.guesses,
)


@dataclass(frozen=True)
class Cause:
    """`key` is the same wherever the cause is, and `text` says it to the user."""

    key: str
    text: str


def diagnose(
    observations: Sequence[Observation],
    only: str | None = None,
    confirm: Callable[[Guess], bool] = lambda _: True,
) -> Cause | None:
    """The cause that gives every wrong observation.

    One that also leaves the right observations right is preferred. Failing that, the wrong ones
    must be too rich to fit by chance.

    Args:
        only: The key of a cause that is known from other cases. No other is tried.
        confirm: Whether further evidence bears a guess out.
    """
    wrong = [observation for observation in observations if observation.is_wrong]
    right = [observation for observation in observations if not observation.is_wrong]
    if not wrong:
        return None
    second_best = None
    with np.errstate(all="ignore"):
        for family in _FAMILIES:
            guesses = (guess for guess in family(wrong[0]) if only in (None, guess.key))
            fitting = (
                guess
                for guess in guesses
                if wrong[0].fits(guess)
                and all(explains(guess, each) for each in wrong[1:])
                and confirm(guess)
            )
            for guess in fitting:
                # In a sampler's noise, several guesses can fit, and then none may be named.
                if all(each.is_blurred for each in wrong) and _has_rival(guess, fitting):
                    return None
                if all(explains(guess, observation) for observation in right):
                    return Cause(guess.key, guess.text)
                if any(observation.is_telling for observation in wrong):
                    second_best = second_best or Cause(guess.key, guess.text)
    return second_best


def _has_rival(guess: Guess, others: Iterator[Guess]) -> bool:
    own = guess.compute()
    return any(o.key != guess.key and not np.allclose(o.compute(), own, atol=0) for o in others)


def explains(cause: Guess | Cause, observation: Observation) -> bool:
    """Whether the same mistake gives this output too, be it wrong or right."""
    if isinstance(cause, Guess) and cause.factor is not None:
        return observation.equals(cause.factor * observation.true)
    with np.errstate(all="ignore"):
        alike = [g for family in _FAMILIES for g in family(observation) if g.key == cause.key]
        return any(map(observation.fits, alike)) if alike else not observation.is_wrong
