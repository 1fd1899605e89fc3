"""A trial is one case put to one explainer, which is all that a check gets to see.

A trial calls the explainer and computes the truth only when a check asks, and caches both. So any
number of checks cost one call. A `Runner` makes the calls, which keeps the checks from knowing
whether the explainer is a function, a worker process or a table of stored values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from shapcheck.cases import Case, ViewCase
from shapcheck.cases.players import Players
from shapcheck.checks.tolerance import Comparison, NotApplicable, Tolerance
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import (
    OPT_IN_TRAITS,
    REFUSABLE_TRAITS,
    TRAITS,
    Explainer,
    Precision,
)
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.games import SHAPLEY, Form, Index, declared_index, index_of
from shapcheck.models.composed import Linked
from shapcheck.truth import Truth

# A sampler's budget, unless a check sets another.
FIRST_BUDGET = 16
# Up to this size, a case's true interactions are computed together with its values.
_FEW_ROWS, _FEW_FEATURES = 16, 5


@dataclass(frozen=True, eq=False)
class Request:
    """One call of an explainer.

    Attributes:
        shape: The shape of the true values, which the returned values must have.
        seconds: Extra time for this call, which is added to a worker's time limit.
        wants_contents: Whether to examine a returned Explanation, which takes longer than a call.
        wants_received: Whether to record the texts or images that the model gets.
    """

    case: Case
    index: Index
    shape: tuple[int, ...]
    seed: int = 0
    budget: int = FIRST_BUDGET
    seconds: float = 0.0
    wants_contents: bool = False
    wants_received: bool = False


@dataclass(frozen=True, eq=False)
class Contents:
    """What a returned Explanation holds beside its values. See `checks.explanations`.

    Attributes:
        verdicts: For each part, its fault, or True if it is right, or False if it is absent.
    """

    verdicts: Mapping[str, Fault | bool]
    main_effects: Floats | None


@dataclass(frozen=True, eq=False)
class Reply:
    """The result of one call.

    Attributes:
        outcome: The answer, a fault, or the reason why the explainer refused the case.
        changed: The inputs that the call altered.
        overwrote: Whether the call altered the arrays that the previous call had returned.
        seconds: The processor time spent inside the explainer.
        contents: What the returned Explanation holds, if the request asked for that.
        received: Each text or image that the model got, if the request asked for that.
        players: The players that the explainer chose in each text or image.
    """

    outcome: Attribution | Fault | str
    changed: tuple[str, ...] = ()
    overwrote: bool = False
    seconds: float = 0.0
    is_explanation: bool = False
    contents: Contents | None = None
    received: tuple[Any, ...] = ()
    players: tuple[Players, ...] = ()

    def attribution(self) -> Attribution:
        """Return the answer, or raise Unsupported for a refusal and Faulted for a fault."""
        if isinstance(self.outcome, str):
            raise Unsupported(self.outcome)
        if isinstance(self.outcome, Fault):
            raise Faulted(self.outcome)
        return self.outcome


class Runner(Protocol):
    """Builds models and calls the explainer, in this process or in a worker."""

    def truth(self, case: Case, index: Index) -> Truth: ...

    def call(self, request: Request) -> Reply: ...


class Claims(Protocol):
    """The limits that an explainer declares. See `shapcheck.explainer`."""

    @property
    def max_features(self) -> int | None: ...

    @property
    def min_features(self) -> int | None: ...

    @property
    def max_background(self) -> int | None: ...

    @property
    def unsupported(self) -> frozenset[str]: ...

    @property
    def supported(self) -> frozenset[str]: ...


def withheld_traits(claims: Claims) -> frozenset[str]:
    """Return the traits that no case for the explainer may have."""
    return claims.unsupported | (OPT_IN_TRAITS.keys() - claims.supported)


def excess_of(case: Case, claims: Claims) -> str | None:
    """Say how the case exceeds the declared limits, or return None if it does not."""
    width, counted = case.n_features, case.counted_features
    if counted > (claims.max_features or counted):
        return f"claims at most {claims.max_features} features, and the model has {counted}"
    if width < (claims.min_features or 0):
        return f"claims at least {claims.min_features} features, and the model has {width}"
    if claims.max_background and case.game.background_size > claims.max_background:
        return f"claims at most {claims.max_background} background rows"
    traits = sorted(case.traits & withheld_traits(claims))
    return f"does not declare support for {TRAITS[traits[0]]}" if traits else None


@dataclass(frozen=True, eq=False)
class Trial:
    """One case put to one explainer, which is what a check gets. Its calls are cached.

    Attributes:
        case: The model, the rows and the background.
        stated: The tolerance that a user stated, in place of the one that the explainer implies.
        is_screening: Whether a sampler's error counts as a fault without the costly proof that it
            persists at larger budgets. Such a verdict only guides a search, and is never reported.
    """

    explainer: Explainer
    case: Case
    runner: Runner
    seed: int = 0
    budget: int = FIRST_BUDGET
    stated: Tolerance | None = None
    is_screening: bool = False
    _derived: bool = False
    _truths: dict[object, Truth] = field(default_factory=dict)
    _replies: dict[tuple[object, ...], Reply] = field(default_factory=dict)

    def follow_up(self, case: Case) -> "Trial":
        """Return a trial that puts a further case to the explainer. `on` is another name for it.

        If the call on that case goes wrong, the check fails.
        """
        return replace(self, case=case, _derived=True)

    # The name under which checks of other packages know `follow_up`.
    on = follow_up

    def with_seed(self, seed: int, budget: int) -> "Trial":
        """Return a follow-up of the same case, with another seed and budget for a sampler."""
        return replace(self, seed=seed, budget=budget, _derived=True)

    def with_case(self, case: Case) -> "Trial":
        """Return a trial of another case that replaces this one, as in shrinking."""
        return replace(self, case=case)

    def with_truth(self, truth: Truth) -> "Trial":
        """Cache a truth that was computed elsewhere, and return this trial."""
        for interactions in {False, truth.interactions is not None}:
            self._truths[self.case.key, interactions] = truth
        return self

    def remember(self, reply: Reply) -> None:
        """Cache the reply to `request()`, from a call that was made elsewhere."""
        self._replies[self.case.key, self.request().index, self.seed, self.budget] = reply

    @property
    def fatalities(self) -> list[Fault]:
        """The faults on this case that ended the worker, such as crashes and timeouts."""
        outcomes = (
            reply.outcome for key, reply in self._replies.items() if key[0] == self.case.key
        )
        return [each for each in outcomes if isinstance(each, Fault) and each.is_fatal]

    @property
    def truth(self) -> Truth:
        """The exact answer, with `values`, `base` and the model's own `prediction`."""
        return self._truth_for_players or self._truth(interactions=False)

    @property
    def players(self) -> tuple[Players, ...]:
        """The players that the explainer chose in each text or image, if they change the truth."""
        if not isinstance(self.case, ViewCase):
            return ()
        players = self.reply().players
        needs_hierarchy = self.explainer.index == "owen" and len(self.case.model.joint) > 2
        return players if needs_hierarchy or any(each.is_coarse for each in players) else ()

    @cached_property
    def _truth_for_players(self) -> Truth | None:
        if not (self.players and isinstance(self.case, ViewCase)):
            return None
        owen = self.reply().attribution().values if self.explainer.index == "owen" else None
        values = self.case.true_values(self.players, owen)
        if (key := (self.case.key, values.tobytes())) not in self._truths:
            cells = self._truth(interactions=False)
            cells.confirm("those of other players", cells.values.sum(axis=1), values.sum(axis=1))
            self._truths[key] = replace(cells, values=values)
        return self._truths[key]

    @property
    def true_matrix(self) -> Floats:
        """The true interaction matrix, in the convention that the explainer declares."""
        if (pairs := self.explainer.pairs) == "sii":
            matrix = self._truth(interactions=True).interactions
        else:
            if (key := (self.case.key, pairs)) not in self._truths:
                self._truths[key] = self.runner.truth(self.case, index_of(pairs, interactions=True))
            matrix = self._truths[key].interactions
        assert matrix is not None
        return matrix

    @cached_property
    def tolerance(self) -> Tolerance:
        own = self.stated or Tolerance(precision_for(self.explainer, self.case))
        # A sampler's steps are its budget, so it gets no allowance for them: its error must vanish.
        return own if self.explainer.sampling else replace(own, steps=self.declared.least_steps)

    @property
    def bound(self) -> Floats:
        """The error allowed for rounding and quadrature, for each row and output."""
        return self.bound_for(None)

    def bound_for(self, error: Floats | None) -> Floats:
        """Return `bound`, or a quick lower estimate of it where that already covers the error."""
        tolerance = self.tolerance
        return self.truth.bound(tolerance.precision, error) + tolerance.quadrature(self.truth)

    def request(self, *, interactions: bool = False) -> Request:
        wanted = interactions and "interactions" in self.explainer.arguments
        index = replace(self.index, interactions=wanted)
        shape = self._truth(interactions=False).values.shape
        return Request(self.case, index, shape, self.seed, self.budget)

    def reply(self, *, interactions: bool = False, again: bool = False) -> Reply:
        """Call the explainer once, and return the reply. `again` makes a new, uncached call.

        Checks, the search for a cause and the shrinker all derive further cases. A case beyond the
        declared limits is refused here, so the explainer never sees it.
        """
        if excess := excess_of(self.case, self.explainer):
            return Reply(f"the explainer {excess}")
        request = self.request(interactions=interactions)
        if again:
            return self._call(request)
        key = self.case.key, request.index, self.seed, self.budget
        if key not in self._replies:
            self._replies[key] = self._call(request)
        return self._replies[key]

    def answer(self, *, interactions: bool = False) -> Attribution:
        """Return the explainer's answer.

        If the trial's own call went wrong, this raises NotApplicable, because the checks `runs` and
        `shape` report that. If a follow-up's call went wrong, it raises Faulted.
        """
        reply = self.reply(interactions=interactions)
        if isinstance(reply.outcome, Fault) and not self._derived:
            raise NotApplicable("the explainer gave no usable output")
        return reply.attribution()

    @property
    def values(self) -> Floats:
        """The explainer's values."""
        return self.answer().values

    @property
    def base(self) -> Floats:
        """The explainer's base value. If there is none, the check does not apply."""
        base = self.answer().base
        if base is None:
            raise NotApplicable("the explainer returns no base value")
        return base

    @property
    def matrix(self) -> Floats:
        """The explainer's interaction matrices. If there are none, the check does not apply."""
        matrix = self.answer(interactions=True).interactions
        if matrix is None:
            raise NotApplicable("the explainer returns no interactions")
        return matrix

    @cached_property
    def contents(self) -> Contents:
        """What the explainer's Explanation holds, from a call of its own."""
        contents = self.runner.call(replace(self.request(), wants_contents=True)).contents
        if contents is None:
            raise NotApplicable("the explainer gave no usable output")
        return contents

    @property
    def declared(self) -> Index:
        """The index that the explainer says it computes."""
        return declared_index(self.explainer.index, self.explainer.order, self.case.variant)

    @property
    def index(self) -> Index:
        """The index of the truth. For an index of sets of players, `values` holds every term."""
        return self.case.reference(self.declared)

    def require_truth(self) -> None:
        """Raise NotApplicable unless the explainer's declared method must equal the truth here."""
        if reason := self.exemption:
            raise NotApplicable(reason)

    @property
    def exemption(self) -> str | None:
        """Why the declared method need not equal the truth on this case, or None if it must."""
        if self.index == self.declared != SHAPLEY or self.truth.unknown or self.players:
            return self.truth.unknown
        problem = self.truth.problem
        has_classes = isinstance(problem.model, Linked) and problem.model.n_outputs > 1
        if has_classes and self.case.probability == "rescaled":
            return "for several classes, the rescale rule promises only the sum"
        used = problem.n_players - len(problem.unused)
        form = Form("interacting" not in self.case.traits, problem.model.is_multilinear, used)
        if not self.declared.is_known_for(form):
            return f"{self.declared.title} need not equal Shapley values here"
        return None

    def compare(
        self,
        message: str,
        expected: Floats,
        actual: Floats,
        axes: tuple[str, ...],
        terms: int = 1,
        added: int = 1,
    ) -> Comparison:
        """Compare two arrays within the tolerance, and for a sampler statistically.

        Args:
            message: The sentence of the failure.
            expected, actual: The two arrays, whose first axis follows the rows.
            axes: What each axis counts, such as `("row", "feature")`.
            terms: By how many times the rounding bound an entry may be off.
            added: How many of the explainer's numbers an entry adds up.
        """
        return self.tolerance.compare(self.truth, message, expected, actual, axes, terms, added)

    def _call(self, request: Request) -> Reply:
        """Call the explainer. An exception on input that it may refuse counts as a refusal."""
        reply = self.runner.call(request)
        if isinstance(fault := reply.outcome, Fault) and fault.kind == "raised":
            for trait in sorted(
                self.case.traits & REFUSABLE_TRAITS.keys() - self.explainer.supported
            ):
                return replace(
                    reply, outcome=f"the explainer raises {fault.name} on {TRAITS[trait]}"
                )
        return reply

    def _truth(self, *, interactions: bool) -> Truth:
        key = self.case.key, interactions
        if key not in self._truths:
            # For a small case, the matrix adds less than a second solution would cost.
            is_small = self.case.X.shape[0] <= _FEW_ROWS and self.case.n_features <= _FEW_FEATURES
            is_asked = "interactions" in self.explainer.arguments and self.index == SHAPLEY
            wanted = interactions or (is_small and is_asked)
            self.with_truth(self.runner.truth(self.case, replace(self.index, interactions=wanted)))
        return self._truths[key]


def precision_for(explainer: Explainer, case: Case) -> Precision:
    """Return the precision to allow. An explainer may compute in the precision of its rows."""
    return "float32" if "float32" in case.traits else explainer.precision
