"""What an explainer returned beside the truth, and a guess at what it computed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Floats, in_float32
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.errors import TooCostly
from shapcheck.games import Interventional, Shapley
from shapcheck.models import Problem
from shapcheck.models.cost import cost_of
from shapcheck.models.model import Work

_AXES = {"base": 2, "values": 3, "interactions": 4}
_ROUNDING = 2.0**-40
# A guess whose enumeration would take longer is not tried.
_WORK = Work(seconds=3.0)


@dataclass(frozen=True)
class Guess:
    """`compute` gives the output that the mistake leads to. It runs only when it is needed.

    Attributes:
        factor: For a multiple of the truth, the factor, which must be the same in other cases.
        free: How many numbers `compute` fits to the output.
    """

    key: str
    text: str
    compute: Callable[[], Floats]
    factor: float | None = None
    free: int = 0


@dataclass(frozen=True, eq=False)
class Observation:
    """One part of one output. Here, rows are encoded and arrays end in an axis of outputs.

    Attributes:
        slack: How far each entry may lie from what the explainer means to compute.
        given: The problem in the caller's rows, for mistakes in reading those.
    """

    problem: Problem
    part: Part
    true: Floats
    actual: Floats
    slack: Floats
    given: Problem | None = None

    @classmethod
    def of(
        cls, problem: Problem, part: Part, true: Floats, actual: Floats, slack: Floats
    ) -> "Observation":
        """From arrays in the explainer's layout, and a problem that need not be encoded."""
        arrays = (a if a.ndim == _AXES[part] else a[..., None] for a in (true, actual, slack))
        return cls(problem.encoded, part, next(arrays), next(arrays), next(arrays), problem)

    @cached_property
    def is_wrong(self) -> bool:
        return not self.equals(self.true)

    @property
    def is_telling(self) -> bool:
        """Whether it has enough different wrong numbers that a fit is no coincidence."""
        return self._wrong_numbers >= 3

    def summed(self) -> "Observation":
        """The sum of the values, as the value of one player that holds every column."""
        game = replace(self.problem.game, groups=(tuple(range(self.problem.model.width)),))
        true, actual, slack = (
            each.sum(axis=1, keepdims=True) for each in (self.true, self.actual, self.slack)
        )
        return Observation(
            replace(self.problem, game=game, names=None), "values", true, actual, slack
        )

    def can_confirm(self, guess: Guess) -> bool:
        """Whether it is wrong, and in more numbers than the guess can make fit."""
        return self.is_wrong and (not guess.free or self._wrong_numbers > guess.free + 2)

    @property
    def is_blurred(self) -> bool:
        """Whether it is a sampler's mean, with a slack far beyond any rounding."""
        return bool(self.slack.max() > np.abs(self.true).max() / 50)

    @property
    def nothing(self) -> Floats:
        """The result of a guess that is ruled out. It fits no output."""
        return np.full_like(self.true, np.nan)

    def equals(self, guessed: Floats) -> bool:
        return bool((np.abs(self.actual - guessed) <= self._slack_for(guessed)).all())

    def adds_up_to(self, totals: Floats) -> bool:
        """Whether the values of each row can have these sums. Other parts have no such test."""
        if self.part != "values":
            return True
        slack = 2 * self._slack_for(self.actual).sum(axis=1)
        return bool((np.abs(self.actual.sum(axis=1) - totals) <= slack).all())

    def fits(self, guess: Guess) -> bool:
        """The output must be near the guess, and much nearer to it than to the truth."""
        try:
            guessed = np.broadcast_to(guess.compute(), self.actual.shape)
        except TooCostly:
            return False
        miss, error = (np.abs(self.actual - each).max() for each in (guessed, self.true))
        # Exact zeros lie within the slack of any small numbers, and are no evidence for those.
        if self.is_wrong and not self.actual.any() and miss > _ROUNDING * error:
            return False
        return self.equals(guessed) and (not self.is_wrong or bool(miss <= error / 4))

    def instead(self, key: str, text: str, change: Callable[[], Problem]) -> Guess:
        """The guess that the output is exact for another problem."""

        def compute() -> Floats:
            problem = change()
            return self.part_of(problem) if self._may_answer(problem) else self.nothing

        return Guess(key, text, compute)

    def solved(self, problem: Problem) -> Attribution:
        """Raises TooCostly where guesses are not worth their time."""
        if self._is_costly:
            raise TooCostly("No guess is solved for this model.")
        index = replace(problem.index, interactions=self.part == "interactions")
        return replace(problem, index=index).solve(_WORK)

    def part_of(self, problem: Problem) -> Floats:
        if self.part == "base" and problem.game.background is not None:
            return problem.values(np.zeros((1, problem.n_players), dtype=np.bool_))[..., 0]
        return np.asarray(getattr(self.solved(problem), self.part))

    def over(self, background: Floats) -> Problem:
        """The problem with these background rows, all of equal weight."""
        game = self.problem.game
        game = replace(game, weights=None) if isinstance(game, Interventional) else game
        return replace(self.problem, game=replace(game, background=background))

    @cached_property
    def _wrong_numbers(self) -> int:
        wrong = np.abs(self.actual - self.true) > self.slack
        return count_sizes(self.actual[wrong])

    @cached_property
    def _is_costly(self) -> bool:
        problem = self.problem
        if problem.model.trees is not None or problem.has_table:
            return False
        return bool(cost_of(problem).seconds.sum() > _WORK.seconds)

    def _may_answer(self, problem: Problem) -> bool:
        """Shapley values add up, so a few predictions rule out most problems without a solution."""
        if self.part != "values" or not isinstance(problem.index, Shapley):
            return True
        if problem.game.background is None:
            # The base is not known here, but it is the same for all rows.
            ends = problem.model.evaluate(problem.X)
            gaps, slack = ends - self.actual.sum(axis=1), self._slack_for(self.actual).sum(axis=1)
            return bool(((gaps - 2 * slack).max(axis=0) <= (gaps + 2 * slack).min(axis=0)).all())
        return self.adds_up_to(totals_of(problem))

    def _slack_for(self, guessed: Floats) -> Floats:
        """A guess may be far larger than the truth, and is then rounded more coarsely."""
        size = np.abs(guessed).max() / max(np.abs(self.true).max(), self.slack.max(), 1e-300)
        return np.asarray(self.slack * (min(size, 1e3) if size > 1 else 1))


def count_sizes(numbers: Floats) -> int:
    """How many different absolute values there are, to float32's precision."""
    return len(np.unique(in_float32(np.abs(numbers))))


def totals_of(problem: Problem) -> Floats:
    """v(all) − v(∅) as `(n, K)`: what the Shapley values of each row add up to."""
    model, X, game = problem.encoded.model, problem.encoded.X, problem.encoded.game
    if problem.offset is not None or not isinstance(game, Interventional):
        ends = problem.values(np.repeat([[False], [True]], problem.n_players, axis=1))
        return np.asarray(ends[..., 1] - ends[..., 0])
    # All rows share a base, and one call of the model is enough.
    assert game.background is not None
    own, others = np.split(model.evaluate(np.vstack([X, game.background])), [len(X)])
    return np.asarray(game.total(own) - game.total(np.average(others, 0, game.weights)))
