"""What an explainer returned beside the truth, and a guess at what it computed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Part
from shapcheck.games import Interventional
from shapcheck.models import Problem

_AXES = {"base": 2, "values": 3, "interactions": 4}


@dataclass(frozen=True)
class Guess:
    """`compute` gives the output that the mistake leads to. It runs only when it is needed."""

    key: str
    text: str
    compute: Callable[[], Floats]


@dataclass(frozen=True, eq=False)
class Observation:
    """One part of one output. Here, rows are encoded and arrays end in an axis of outputs.

    Attributes:
        slack: How far each entry may lie from what the explainer means to compute.
    """

    problem: Problem
    part: Part
    true: Floats
    actual: Floats
    slack: Floats

    @classmethod
    def of(
        cls, problem: Problem, part: Part, true: Floats, actual: Floats, slack: Floats
    ) -> "Observation":
        """From arrays in the explainer's layout."""
        arrays = (a if a.ndim == _AXES[part] else a[..., None] for a in (true, actual, slack))
        return cls(problem, part, *arrays)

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

    def instead(self, key: str, text: str, change: Callable[[], Problem]) -> Guess:
        """The guess that the output is exact for another problem."""
        return Guess(key, text, lambda: self.part_of(change()))

    def part_of(self, problem: Problem) -> Floats:
        index = replace(problem.index, interactions=self.part == "interactions")
        return np.asarray(getattr(replace(problem, index=index).solve(), self.part))

    def over(self, background: Floats) -> Problem:
        """The problem with these background rows, all of equal weight."""
        game = self.problem.game
        game = replace(game, weights=None) if isinstance(game, Interventional) else game
        return replace(self.problem, game=replace(game, background=background))
