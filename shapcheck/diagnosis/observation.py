"""What an explainer returned beside the truth, and a guess at what it computed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.cases.subject import Subject
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Part

_AXES = {"base": 2, "values": 3, "interactions": 4}


@dataclass(frozen=True)
class Guess:
    """`compute` gives the output that the mistake leads to. It runs only when it is needed."""

    key: str
    text: str
    compute: Callable[[], Floats]


@dataclass(frozen=True, eq=False)
class Observation:
    """One part of one output. Here, the arrays always have a trailing axis of outputs.

    Attributes:
        slack: How far each entry may lie from what the explainer means to compute.
    """

    subject: Subject
    part: Part
    true: Floats
    actual: Floats
    slack: Floats

    @classmethod
    def of(
        cls, subject: Subject, part: Part, true: Floats, actual: Floats, slack: Floats
    ) -> "Observation":
        """From arrays in the explainer's layout."""
        arrays = (a if a.ndim == _AXES[part] else a[..., None] for a in (true, actual, slack))
        return cls(subject, part, *arrays)

    @cached_property
    def is_wrong(self) -> bool:
        return not self.equals(self.true)

    @property
    def is_telling(self) -> bool:
        """Whether it has enough different wrong numbers that a fit is no coincidence."""
        wrong = np.abs(self.actual - self.true) > self.slack
        return len(np.unique(np.abs(self.actual[wrong]).astype(np.float32))) >= 3

    @property
    def is_blurred(self) -> bool:
        """Whether it is a sampler's mean, with a slack far beyond any rounding."""
        return bool(self.slack.max() > np.abs(self.true).max() / 50)

    def equals(self, guessed: Floats) -> bool:
        # A guess may be far larger than the truth, and is then rounded more coarsely.
        size = np.abs(guessed).max() / max(np.abs(self.true).max(), self.slack.max(), 1e-300)
        slack = self.slack * (min(size, 1e3) if size > 1 else 1)
        return bool((np.abs(self.actual - guessed) <= slack).all())

    def fits(self, guess: Guess) -> bool:
        """The output must be near the guess, and much nearer to it than to the truth."""
        guessed = np.broadcast_to(guess.compute(), self.actual.shape)
        miss, error = (np.abs(self.actual - each).max() for each in (guessed, self.true))
        return self.equals(guessed) and (not self.is_wrong or bool(miss <= error / 4))

    def instead(self, key: str, text: str, change: Callable[[], dict[str, Any]]) -> Guess:
        """The guess that the output is exact for the subject with some fields changed."""
        return Guess(key, text, lambda: self.part_of(replace(self.subject, **change())))

    def part_of(self, subject: Subject) -> Floats:
        exact = subject.explain(interactions=self.part == "interactions")
        return np.asarray(getattr(exact, self.part))
