"""What a cause is, and how an explainer's output is compared with one.

Most mistakes can be reproduced: an explainer that drops background rows returns the exact values
of a smaller background. So a cause is declared as a function that makes the mistake on purpose.
It gets an `Observation`, which holds the output beside the truth, and yields the outputs that the
mistake would lead to. A cause is named only if one of those equals the explainer's output.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import isgeneratorfunction
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, in_float32
from shapcheck.contract.attribution import Attribution, Part
from shapcheck.contract.errors import TooCostly, UsageError
from shapcheck.games import Game, Index, Shapley, Work
from shapcheck.models import Trees
from shapcheck.trees.ensemble import Ensemble
from shapcheck.truth import Problem, cost_of

_AXES = {"base": 2, "values": 3, "interactions": 4}
_ROUNDING = 2.0**-40
# A guess whose enumeration would take longer is not tried.
_WORK = Work(seconds=3.0)


@dataclass(frozen=True, eq=False)
class Guess:
    """One output that a mistake would lead to.

    Attributes:
        output: The array, or a problem whose exact answer it is, or a function that gives either.
        detail: Tells this form of the mistake from its other forms. It becomes part of the key.
        words: The other fields of the cause's sentence, beside `{detail}`.
        factor: For a multiple of the truth, the factor, which must be the same in other cases.
        fitted: How many numbers were fitted to the output. A fit needs that much more evidence.
    """

    output: Floats | Problem | Callable[[], Floats | Problem]
    detail: object = ""
    words: Mapping[str, object] = field(default_factory=dict)
    factor: float | None = None
    fitted: int = 0


Guesses = Iterator[Guess | Floats | Problem]


@dataclass(frozen=True)
class Cause:
    """A known reason why values differ from the true ones.

    Attributes:
        key: The stable name that code and baselines compare, such as "nan-as-zero". A detail
            follows a colon, as in "background-first-rows:100".
        sentence: What went wrong, for people. It can be reworded in any release.
        remedy: What the explainer's author should change.
        workaround: What a model's owner can do without changing the explainer, if anything.
        is_convention: Whether such values are right for another question than the one that was
            asked. An audit then ends in COULD NOT JUDGE, and not in FAILED.
        is_measured: Whether the detail is measured on the output, as a factor is. One bug can then
            show other details in other cases.
        is_description: Whether the sentence only describes the output, as "all zero" does. It is
            true whenever it matches, so it can be named while rivals remain.
        is_unconditional: Whether the mistake shows on every input where it can. It must then
            predict the output in every experiment.
        reproduce: Yields what the mistake leads to. None for a cause that needs other evidence
            than an equal output, such as further calls.
    """

    key: str
    sentence: str
    remedy: str
    workaround: str = ""
    is_convention: bool = False
    is_measured: bool = False
    reproduce: "Callable[[Observation], Guesses] | None" = field(default=None, repr=False)
    is_description: bool = False
    is_unconditional: bool = False

    @property
    def name(self) -> str:
        """The key without its detail, under which `CAUSES` lists the cause."""
        return self.key.partition(":")[0]

    @property
    def group(self) -> str:
        """The part of the key that is the same in all failures that one bug causes."""
        return self.name if self.is_measured else self.key

    @property
    def reason(self) -> str:
        """The sentence and then the remedy, as an audit gives them for COULD NOT JUDGE."""
        return f"{self.sentence} {self.remedy}"

    def filled(self, detail: object = "", **words: object) -> "Cause":
        """This cause with the detail added to its key, and the fields of its texts filled in."""
        if detail == "" and not words:
            return self
        return replace(
            self,
            key=self.key if detail == "" else f"{self.key}:{detail}",
            sentence=self.sentence.format(detail=detail, **words),
            remedy=self.remedy.format(detail=detail, **words),
        )

    def guesses(self, seen: "Observation") -> "Iterator[tuple[Cause, Guess]]":
        """Each form of the mistake that applies to the observation, with what it leads to."""
        try:
            for each in self.reproduce(seen) if self.reproduce else ():
                guess = each if isinstance(each, Guess) else Guess(each)
                yield self.filled(guess.detail, **guess.words), guess
        except TooCostly:
            yield self, Guess(seen.no_match)


def declare(
    remedy: str,
    workaround: str = "",
    *,
    is_measured: bool = False,
    is_description: bool = False,
    is_unconditional: bool = False,
    game: type = Game,
    index: type = Index,
) -> "Callable[[Callable[[Observation], Guesses]], Cause]":
    """Make a cause of a function that reproduces a mistake.

    The function's name becomes the key, and the first paragraph of its docstring the sentence.
    It gets an `Observation`. It yields each output that the mistake could lead to: as an array
    shaped like `seen.true`, as a problem such as `seen.with_background(rows)`, or as a `Guess`.
    Where the mistake cannot occur, it yields nothing. See `Cause` for the other arguments.

    A cause from another package takes the name of its entry point as its key. A cause never changes
    a verdict, and an error in one is only logged.

    Args:
        game: The function is called only in this kind of game, such as `games.Interventional`.
        index: The function is called only for this kind of index, such as `games.Shapley`.
    """

    def make(reproduce: "Callable[[Observation], Guesses]") -> Cause:
        if not isgeneratorfunction(reproduce):
            raise UsageError(f"The cause {reproduce.__name__} must yield its wrong outputs.")
        key = reproduce.__name__.strip("_").replace("_", "-")
        sentence = " ".join((reproduce.__doc__ or key).strip().partition("\n\n")[0].split())

        def guesses(seen: Observation) -> Guesses:
            if isinstance(seen.problem.game, game) and isinstance(seen.problem.index, index):
                yield from reproduce(seen)

        cause = Cause(key, sentence, remedy, workaround, is_measured=is_measured, reproduce=guesses)
        return replace(cause, is_description=is_description, is_unconditional=is_unconditional)

    return make


@dataclass(frozen=True, eq=False)
class Observation:
    """One part of an explainer's output beside the truth. Every array ends in an axis of outputs.

    Attributes:
        problem: The model, rows, game and index. Its rows are float64 matrices.
        part: Whether the arrays hold "values", the "base" or "interactions".
        true, actual: The true numbers, and the explainer's.
        slack: How far rounding or sampling can move each entry of the output.
        original: The problem with the rows as the explainer got them, such as a DataFrame.
        is_sparse: Whether the explainer got sparse rows.
        marker: The number, such as -999, that the explainer got where the problem has NaN.
    """

    problem: Problem
    part: Part
    true: Floats
    actual: Floats
    slack: Floats
    original: Problem
    is_sparse: bool = False
    marker: float | None = None

    @classmethod
    def of(
        cls, problem: Problem, part: Part, true: Floats, actual: Floats, slack: Floats
    ) -> "Observation":
        """Make an observation from the original problem, and arrays in the explainer's layout."""
        arrays = (a if a.ndim == _AXES[part] else a[..., None] for a in (true, actual, slack))
        return cls(problem.encoded, part, next(arrays), next(arrays), next(arrays), problem)

    # Shortcuts to the problem, and other problems like it

    @property
    def X(self) -> Floats:
        """The explained rows."""
        return np.asarray(self.problem.X)

    @property
    def background(self) -> Floats:
        """The background rows, for a cause that is declared with `game=games.Interventional`."""
        return self.problem.game.background_rows

    @property
    def trees(self) -> Ensemble | None:
        """The model's trees, or None if it is no tree model."""
        return self.problem.model.trees

    def with_game(self, **changes: Any) -> Problem:
        """The problem with these fields of its game changed."""
        return replace(self.problem, game=replace(self.problem.game, **changes))

    def with_background(self, background: Floats) -> Problem:
        """The problem with these background rows, all of equal weight."""
        return replace(self.problem, game=self.problem.game.with_background(background))

    def with_cells(self, change: Callable[[Floats], Floats]) -> Iterator[Problem]:
        """The problem with the change made in the rows and the background, and in each alone.

        A problem in which the change would alter nothing is left out.
        """

        def alters(rows: Floats) -> bool:
            return not np.array_equal(change(rows), rows, equal_nan=True)

        game = self.problem.game
        games = [game.map_background(change)] if any(map(alters, game.backgrounds)) else []
        if alters(self.X):
            yield from (replace(self.problem, X=change(self.X), game=g) for g in (*games, game))
        yield from (replace(self.problem, game=each) for each in games)

    def with_trees(self, trees: Ensemble) -> Problem:
        """The problem with these trees as its model."""
        return replace(self.problem, model=Trees(trees))

    def summed(self) -> "Observation":
        """The observation of each row's sum, as the value of one player that holds every column."""
        whole = replace(self.with_game(groups=(tuple(range(self.X.shape[1])),)), names=None)
        true, actual, slack = (
            each.sum(axis=1, keepdims=True) for each in (self.true, self.actual, self.slack)
        )
        return Observation(whole, "values", true, actual, slack, whole, self.is_sparse, self.marker)

    # How much the output can prove

    @cached_property
    def is_wrong(self) -> bool:
        """Whether the output differs from the truth by more than the slack."""
        return not self.equals(self.true)

    @property
    def rules_out_chance(self) -> bool:
        """Whether the output has so many different wrong numbers that a match is no coincidence."""
        return self._wrong_numbers >= 3

    @property
    def is_noisy(self) -> bool:
        """Whether the output is a sampler's mean, with a slack far beyond any rounding."""
        return bool(self.slack.max() > np.abs(self.true).max() / 50)

    def can_confirm(self, guess: Guess) -> bool:
        """Whether the output is wrong in more numbers than the guess could fit to it."""
        return self.is_wrong and (not guess.fitted or self._wrong_numbers > guess.fitted + 2)

    # Comparing the output with a guess

    @property
    def no_match(self) -> Floats:
        """An array that equals no output, for a guess that a quick test has ruled out."""
        return np.full_like(self.true, np.nan)

    def equals(self, guessed: Floats) -> bool:
        """Whether the output is within the slack of this array."""
        return bool((np.abs(self.actual - guessed) <= self._slack_for(guessed)).all())

    def adds_up_to(self, totals: Floats) -> bool:
        """Whether the values of each row can have these sums. True for other parts than values."""
        if self.part != "values":
            return True
        slack = 2 * self._slack_for(self.actual).sum(axis=1)
        return bool((np.abs(self.actual.sum(axis=1) - totals) <= slack).all())

    def matches(self, guess: Guess) -> bool:
        """Whether the output is near the guess, and much nearer to it than to the truth."""
        guessed = self.output_of(guess)
        miss, error = (np.abs(self.actual - each).max() for each in (guessed, self.true))
        # Exact zeros lie within the slack of any small numbers, and are no evidence for those.
        if self.is_wrong and not self.actual.any() and miss > _ROUNDING * error:
            return False
        return self.equals(guessed) and (not self.is_wrong or bool(miss <= error / 4))

    def output_of(self, guess: Guess) -> Floats:
        """The array that a guess stands for. It is `no_match` if that is too costly to compute."""
        try:
            output = guess.output() if callable(guess.output) else guess.output
            if isinstance(output, Problem):
                output = self.exact_output(output) if self._may_answer(output) else self.no_match
        except TooCostly:
            return self.no_match
        return np.broadcast_to(output, self.actual.shape)

    def exact_output(self, problem: Problem) -> Floats:
        """The observed part of the exact answer to another problem."""
        if self.part == "base":
            return problem.base()
        return np.asarray(getattr(self.solve(problem), self.part))

    def solve(self, problem: Problem) -> Attribution:
        """The exact answer to another problem. Raises TooCostly if that would take too long."""
        if self._is_costly:
            raise TooCostly("This model is too slow to solve again for each guess.")
        index = replace(problem.index, interactions=self.part == "interactions")
        return replace(problem, index=index).solve(_WORK)

    @cached_property
    def _wrong_numbers(self) -> int:
        return count_sizes(self.actual[np.abs(self.actual - self.true) > self.slack])

    @cached_property
    def _is_costly(self) -> bool:
        if self.trees is not None or self.problem.has_table:
            return False
        return bool(cost_of(self.problem).seconds.sum() > _WORK.seconds)

    def _may_answer(self, problem: Problem) -> bool:
        """Rule out most problems by a few predictions, since Shapley values must add up."""
        if self.part != "values" or not isinstance(problem.index, Shapley):
            return True
        if problem.game.background is None:
            # The base is not known here, but it is the same for all rows.
            ends = problem.model.evaluate(problem.X)
            gaps, slack = ends - self.actual.sum(axis=1), self._slack_for(self.actual).sum(axis=1)
            return bool(((gaps - 2 * slack).max(axis=0) <= (gaps + 2 * slack).min(axis=0)).all())
        return self.adds_up_to(problem.totals())

    def _slack_for(self, guessed: Floats) -> Floats:
        """The slack, widened for a guess that is larger than the truth and so rounds more."""
        size = np.abs(guessed).max() / max(np.abs(self.true).max(), self.slack.max(), 1e-300)
        return np.asarray(self.slack * (min(size, 1e3) if size > 1 else 1))


def count_sizes(numbers: Floats) -> int:
    """How many different absolute values there are, to float32's precision."""
    return len(np.unique(in_float32(np.abs(numbers))))
