"""One text or image as a problem of one row, whose cells say which players are known.

The row is all ones and the background all zeros, so a hybrid row is a coalition. The model of that
problem masks the input and then calls the user's model. The usual solvers and checks then apply.

PartitionExplainer goes down the hierarchy, and splits each cluster in each of its contexts. When
its budget is spent, it shares the gain of each cluster that is left equally among the cluster's
players. `MaskedGame.descent` follows the same splits, which verifies such values at any width.
"""

import hashlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal

import numpy as np

from shapcheck.adapters.shap_maskers import MaskedInput
from shapcheck.audits.case import UserCase, UserModel
from shapcheck.contract.arrays import Bools, Floats, Ints, relative_bound, slices
from shapcheck.contract.errors import TooCostly, UsageError
from shapcheck.contract.explainer import Precision
from shapcheck.games import Interventional, Work
from shapcheck.games.hierarchies import Dendrogram, cluster_sizes, coalition_count, pruned
from shapcheck.models import Function
from shapcheck.models.function import inner_size, outputs_of
from shapcheck.truth import Problem, Truth

# The most inputs in one call of the user's model, and the most outputs that a row's cache holds.
_BATCH, _CACHED = 32, 2**20
# The model is timed on a whole batch if a few inputs take less than these seconds.
_BRIEF = 0.01
# An output that changes by this share of its size from batch to batch is random.
_RANDOM = 2.0**-5
# However little time is left, the masker is tested on this many coalitions.
_LEAST_PROBES = 9
# The most players whose Shapley values are computed. No verdict needs them.
_SHAPLEY_PLAYERS = 13
# The rounding of a network is allowed for as that of a sum of this many terms.
_TERMS = 480


@dataclass(frozen=True, eq=False)
class MaskedTruth(Truth):
    """The truth of one text or image. Its `prediction` is that of the original input.

    Each value is a mean of differences between outputs, so its rounding does not grow with the
    number of pixels.
    """

    def __getitem__(self, rows: slice | Ints) -> Truth:
        return self

    @cached_property
    def reach(self) -> Floats:
        return self._least_reach

    @cached_property
    def scale(self) -> Floats:
        return self.reach

    def _relative_bound(self, precision: Precision) -> float:
        return relative_bound(precision, chain=_TERMS, scattered=0)


@dataclass(frozen=True, eq=False)
class Promise:
    """The outputs for what a masker promises and for what it gives, on each of some coalitions."""

    known: Sequence[Bools]
    expected: Floats
    actual: Floats

    @property
    def worst(self) -> tuple[int, int]:
        """The coalition and the output at which the two are furthest apart."""
        errors = np.abs(self.actual - self.expected)
        return divmod(int(errors.argmax()), len(errors[0]))


@dataclass(frozen=True, eq=False)
class Descent:
    """The values of a way down the hierarchy that may stop above the single players.

    Attributes:
        shares: For each player, the part of a cluster's rounding error that it can get.
    """

    values: Floats
    shares: Floats


class MaskedGame:
    """The game that a masker defines for one input. Arrays of outputs end in the chosen `columns`.

    Attributes:
        ends: v(∅), v(all) and the prediction for the original input, with every output.
        pace: The seconds that one coalition takes.
    """

    def __init__(
        self, given: MaskedInput, predict: Callable[[Any], Any], link: Literal["logit"] | None
    ) -> None:
        self.given, self._predict, self.width = given, predict, max(1, given.players)
        self._game = Interventional(np.zeros((1, self.width)), link=link)
        self._cache: dict[object, Floats] = {}
        self._size: Floats = np.zeros(1)
        self._deadline, self._is_slow = math.inf, False

        halves = np.random.default_rng(0).random((_BATCH, self.width)) < 0.5
        few = np.array([np.zeros(self.width), np.ones(self.width), *halves[:2]], dtype=np.bool_)
        start = time.perf_counter()
        inputs = [given.masked(known) for known in few]
        together = self.predictions(inputs)
        self.pace = (time.perf_counter() - start) / len(few)
        # A model rounds an input differently in another batch, as when it pads the shorter texts.
        alone = np.concatenate([self._called([each]) for each in inputs[:2]])
        noise = np.abs(alone - together[:2]).max(axis=0)
        if noise.max() > _RANDOM * np.abs(together).max():
            raise UsageError(
                f"The model gives one input outputs that differ by {noise.max():.3g} from call to "
                "call, so it has no Owen values. Its output must depend on that input alone: turn "
                "off dropout, and pass the attention mask if you pad a batch."
            )
        self._hidden = inner_size(noise, "float32")
        self.columns: Ints = np.arange(together.shape[1])
        self.ends = self.outputs([*inputs[:2], given.original])
        self._is_slow = self.pace * len(few) >= _BRIEF
        if not self._is_slow:
            start = time.perf_counter()
            self._called([given.masked(known) for known in halves])
            # Beside so quick a model, the solver's own work takes about as long again.
            self.pace = 2 * (time.perf_counter() - start) / _BATCH

    # The model's outputs

    def outputs(self, inputs: Sequence[Any]) -> Floats:
        """Return the model's outputs for these inputs, after the link."""
        total = self._game.total(self.predictions(inputs))[:, self.columns]
        if not np.isfinite(total).all():
            raise UsageError(
                "The logit link needs outputs above 0 and below 1, and this model gives others. "
                "Build the explainer without the link, on a function that returns log-odds."
            )
        return total

    def _of_coalitions(self, known: Any, *, as_promised: bool = False) -> Floats:
        """Return the outputs before the link. Only one batch of masked inputs exists at a time."""
        parts, mask = [], self.given.promised if as_promised else self.given.masked
        for part in slices(len(known), _BATCH):
            inputs = [mask(each) for each in np.asarray(known[part]) != 0]
            parts.append(self.predictions(inputs)[:, self.columns])
        return np.concatenate(parts)

    def predictions(self, inputs: Sequence[Any]) -> Floats:
        """Predict each distinct input once. Many coalitions of tokens give the same text."""
        if time.perf_counter() > self._deadline:
            raise TooCostly("The model was slower than it was timed.")
        keys = [_key_of(each) for each in inputs]
        found = {key: self._cache[key] for key in keys if key in self._cache}
        new = [*{k: (k, x) for k, x in zip(keys, inputs, strict=True) if k not in found}.values()]
        for part in slices(len(new), _BATCH):
            outputs = self._called([each for _, each in new[part]])
            fresh = dict(zip((key for key, _ in new[part]), outputs, strict=True))
            size = self._game.amplified(np.abs(outputs), self._game.total(outputs))
            self._size = np.fmax(self._size, size.max(axis=0))
            found |= fresh
            if len(self._cache) * (outputs.shape[1] + 16) < _CACHED:
                self._cache |= fresh
        return np.array([found[key] for key in keys])

    def _called(self, inputs: Sequence[Any]) -> Floats:
        start, found = time.perf_counter(), outputs_of(self._predict, np.array(inputs), "model")
        if self._is_slow and 2 * len(inputs) >= _BATCH:
            # A network takes less time for each input of a larger batch.
            self.pace = (time.perf_counter() - start) / len(inputs)
        return found

    # The problem and its truth

    @property
    def problem(self) -> Problem:
        """The problem of the Owen values. A player that is never masked is in the background."""
        model = Function(
            self._of_coalitions,
            self.width,
            len(self.columns),
            hidden=self._hidden[self.columns],
            precision="float32",
        )
        game = replace(self._game, background=self.given.fixed[None].astype(np.float64))
        return Problem(model, np.ones((1, self.width)), game).with_hierarchy(self.given.hierarchy)

    def case(self, position: int) -> UserCase:
        problem = self.problem
        return UserCase(
            model=UserModel(problem.model, len(self.columns), is_passed=False),
            X=problem.X,
            background=problem.game.background,
            model_class=problem.model.schema.model_class,
            positions=np.array([position]),
        ).with_game(problem.game)

    def truth(self, values: Floats | None) -> Truth:
        """Make the truth with these Owen values, or with only the base and the prediction."""
        base, _, prediction = self.ends[:, self.columns]
        size = np.maximum(self._size, self._hidden)[self.columns]
        unknown = "they would take too long" if values is None else None
        values = np.zeros((self.width, len(base))) if values is None else values
        values, base, prediction, size = map(self.as_row, (values, base, prediction, size))
        return MaskedTruth(self.problem, values, base, None, prediction, size, unknown=unknown)

    def as_row(self, array: Floats) -> Floats:
        """Give an array an explainer's layout: an axis of rows, and none for a single output."""
        return array[None, ..., 0] if len(self.columns) == 1 else array[None]

    @cached_property
    def full_budget(self) -> int:
        """The `max_evals` at which PartitionExplainer reaches every player in every context."""
        return coalition_count(self.given.hierarchy)

    @property
    def seconds(self) -> float:
        """About how long the Owen values take."""
        return self.pace * min(self.full_budget, 2**99)

    def owen_values(self, seconds: float, *, as_promised: bool = False) -> Floats | None:
        """Compute the Owen values as `(players, outputs)`, or return None if time is too short.

        Args:
            as_promised: Use the inputs that the masker promises, in place of those that it gives.
        """
        problem, function = self.problem, partial(self._of_coalitions, as_promised=as_promised)
        assert isinstance(problem.model, Function)
        problem = replace(problem, model=replace(problem.model, function=function))
        count, free = self.full_budget, np.flatnonzero(~self.given.fixed).tolist()
        if len(free) < self.width:
            count = coalition_count(pruned(self.given.hierarchy, free))
        return self._solved(problem, count, seconds)

    def shapley_values(self, seconds: float) -> Floats | None:
        """Compute the Shapley values, or return None if that is costly."""
        if (players := int((~self.given.fixed).sum())) > _SHAPLEY_PLAYERS:
            return None
        return self._solved(self.problem.with_hierarchy(None), 1 << players, seconds)

    def _solved(self, problem: Problem, coalitions: int, seconds: float) -> Floats | None:
        def solve() -> Floats:
            return Truth.of(problem, Work(seconds=math.inf)).values.reshape(self.width, -1)

        found: Floats | None = self.in_time(solve, coalitions, seconds)
        return found

    def in_time(self, compute: Callable[[], Any], coalitions: int, seconds: float) -> Any:
        """Return the result, or None if it is estimated or found to take more than `seconds`."""
        if seconds <= 0 or coalitions - len(self._cache) > seconds / self.pace:
            return None
        self._deadline = time.perf_counter() + seconds
        try:
            return compute()
        except TooCostly:
            return None
        finally:
            self._deadline = math.inf

    # The masker's promises

    def unmasked(self) -> Promise:
        _, actual, expected = self.ends[:, None, self.columns]
        return Promise([np.ones(self.width, dtype=np.bool_)], expected, actual)

    def masking(self, seconds: float, seed: int) -> tuple[Promise, bool]:
        """Test the masker on its probes. Also tell whether there was time for all of them."""
        probes = self.given.probes(np.random.default_rng(abs(seed)))
        known = list(islice(probes, int(np.clip(seconds / self.pace / 2, _LEAST_PROBES, 2**20))))
        pairs = [(each, self.given.promised(each), self.given.masked(each)) for each in known]
        same = np.zeros((1, len(self.columns)))
        found = Promise([np.ones(self.width, dtype=np.bool_)], same, same)
        # A model that takes only whole numbers cannot be given a mask with fractions.
        with suppress(UsageError):
            if odd := [pair for pair in pairs if not np.array_equal(*pair[1:])]:
                known, promised, masked = map(list, zip(*odd, strict=True))
                found = Promise(known, self.outputs(promised), self.outputs(masked))
        return found, next(probes, None) is None

    # The shortcuts of PartitionExplainer

    def descent(
        self,
        seconds: float,
        *,
        masks: Collection[bytes] | None = None,
        context: int | None = None,
        skips_zeros: bool = False,
    ) -> Descent | None:
        """Go down the hierarchy as PartitionExplainer does, or return None if time is too short.

        Args:
            masks: Split a cluster only if both of the coalitions for that are among these.
            context: The `fixed_context`: value a branch only without its sibling, or only with it.
            skips_zeros: Leave whole each cluster that gains nothing, which shap splits last.
        """
        most = self.full_budget if context is None else 2 * self.width
        found: Descent | None = self.in_time(
            lambda: self._descent(masks, context, skips_zeros),
            most if masks is None else len(masks),
            seconds,
        )
        return found

    def _descent(
        self, masks: Collection[bytes] | None, context: int | None, skips_zeros: bool
    ) -> Descent:
        tree = Dendrogram(self.given.hierarchy)
        ranges = zip(tree.starts[:-1].tolist(), tree.stops[:-1].tolist(), strict=True)
        middles = {span: k + 1 for k, span in enumerate(ranges)}
        without, beside = (0.5, 0.5) if context is None else (1 - context, context)
        values, shares = np.zeros((self.width, len(self.columns))), np.zeros(self.width)

        def coalition(spans: Sequence[tuple[int, int]]) -> Bools:
            by_place = np.zeros(self.width, dtype=np.bool_)
            for start, stop in spans:
                by_place[start:stop] = True
            return by_place[tree.places]

        # Each cluster has its places, its context, its weight, and the worth without and with it.
        level: list[Any] = [((0, self.width), (), 1.0, *self.ends[:2, self.columns])]
        while level:
            splits, known = [], []
            for (start, stop), others, weight, low, high in level:
                middle, left_over = middles.get((start, stop)), weight * (high - low)
                if middle is not None and (left_over.any() or not skips_zeros):
                    branches = (start, middle), (middle, stop)
                    pair = [coalition((*others, each)) for each in branches]
                    if masks is None or all(np.packbits(each).tobytes() in masks for each in pair):
                        splits.append((*branches, others, weight, low, high))
                        known += pair
                        continue
                values[start:stop] += left_over / (stop - start)
                shares[start:stop] += weight / (stop - start)
            worths: Iterator[Floats] = iter(
                self._game.total(self._of_coalitions(known)) if known else ()
            )
            level = []
            for left, right, others, weight, low, high in splits:
                first, second = next(worths), next(worths)
                # In a fixed context, the interaction of the branches stays with their cluster.
                start, stop, interaction = left[0], right[1], high - first - second + low
                values[start:stop] += weight * (without - beside) * interaction / (stop - start)
                shares[start:stop] += 2 * weight * abs(without - beside) / (stop - start)
                parts = [
                    (left, others, weight * without, low, first),
                    (right, others, weight * without, low, second),
                    (left, (*others, right), weight * beside, second, high),
                    (right, (*others, left), weight * beside, first, high),
                ]
                level += [part for part in parts if part[2]]
        return Descent(values[tree.places], shares[tree.places])

    def with_true_halves(self, values: Floats) -> Descent:
        """Shift values so that the two top clusters add up to what they must.

        Every budget reaches those, in any fixed context, unless it allows no split at all.
        """
        tree = Dendrogram(self.given.hierarchy)
        is_top = (tree.starts == 0) & (tree.stops == self.width)
        left = tree.places <= is_top.argmax()
        masks = {np.packbits(half).tobytes() for half in (left, ~left)}
        ways = [*((masks, context) for context in (None, 0, 1)), (set[bytes](), None)]
        gaps = (self._descent(*way, skips_zeros=False).values - values for way in ways)
        shifts = (
            np.where(left[:, None], g[left].mean(axis=0), g[~left].mean(axis=0)) for g in gaps
        )
        shift = min(shifts, key=lambda each: np.abs(each).max())
        return Descent(values + shift, 1 / np.where(left, left.sum(), (~left).sum()))

    def shared(self, credits: Floats) -> Floats:
        """Share the credit of each cluster equally among its players."""
        merges, sizes = self.given.hierarchy, cluster_sizes(self.given.hierarchy)
        each: Floats = credits / np.array(sizes)[:, None]
        for cluster in reversed(range(self.width, len(sizes))):
            each[list(merges[cluster - self.width])] += each[cluster]
        return each[: self.width]


def _key_of(given: Any) -> object:
    if isinstance(given, str):
        return str(given)
    return given.dtype.str, hashlib.sha256(given.tobytes()).digest()
