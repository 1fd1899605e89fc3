"""The user's texts or images as a source of cases, with one trial for each.

Every row is held to the masker's promises, to the base, and to the prediction for the original
input. Its values are held to the Owen values if those are affordable. Values that differ from them
for a documented reason, such as an early stop, are no failure. They are no pass either, and the
report says what the reason has cost. The cheap checks come first, so a large image gets them too.
"""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.adapters.shap_maskers import Answer, Call, MaskedExplainer, MaskedInput
from shapcheck.adapters.shap_objects import (
    CLOSED_CLUSTERS,
    LARGEST_BUDGET,
    OPEN_CLUSTERS,
    has_closed_clusters,
)
from shapcheck.audits.masked.game import Descent, MaskedGame, Promise
from shapcheck.audits.masked.records import MaskedRow
from shapcheck.audits.options import AuditOptions
from shapcheck.causes import Cause, maskers
from shapcheck.causes.conventions import STOPPED_EARLY
from shapcheck.checks import CHECKS, Comparison, Fault, Trial, declare
from shapcheck.checks.sampling import BRIEF, on_average
from shapcheck.checks.tolerance import VALUES, Tolerance, Verdict
from shapcheck.checks.trial import Reply, Request
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import BadOutput, TooCostly, UsageError
from shapcheck.contract.explainer import explainer
from shapcheck.contract.words import counted, listed, percent
from shapcheck.engine.diagnosis import Diagnosis
from shapcheck.engine.judging import ASPECTS, Discrepancy, Evidence
from shapcheck.engine.loop import CaseSource, Task
from shapcheck.engine.results import Failure, Result
from shapcheck.games import Index
from shapcheck.runners.host import raised
from shapcheck.truth import Truth

# A report lists this many rows, and only they get a distance from the Shapley values.
LISTED = 20
# The parts of the time limit for one row's probes, for Owen values that a verdict can do without,
# and for the Shapley values of all rows.
_FOR_PROBES, _FOR_COSTS, _FOR_SHAPLEY = 1 / 4, 1 / 3, 1 / 4
# The rows on which a sampler is tested for a bias.
_BIAS_ROWS = 3
# A time limit of more than these seconds is not advised.
_LONGEST = 10_000

_UNEXPLAINED = "Do not rely on these values. Report this row to the explainer's maintainers."
_OTHER_OBJECT = "Check that the values come from this very explainer, with its mask and its link."
_UNTRACED = (
    "If their call had a small max_evals, pass the Explanation as shap returned it, since only its "
    "hierarchical_values show an early stop."
)
_LARGER_BUDGET = "Build the explainer with a larger max_evals, or allow a larger tolerance."


@dataclass(eq=False)
class Row:
    """One text or image with all that is known of it. It is the `Runner` of its own trial.

    Attributes:
        outcome: The explainer's answer, with the values of the game's outputs, or its fault.
        promises: What the masker did, by the name of the check.
        slack: For each output, the difference that rounding can make to a promise.
        owen: The Owen values, if they were affordable.
        excuse: The documented reason for which the values may differ from those.
        setting: The argument that stopped the explainer early, if it is known.
        descent: The values that this reason leads to, if they are known.
        bias: For a sampler, the fault in the mean of further runs.
        causes: By the name of a check, the cause of its failure, where the answer itself shows it.
        failed: Once the row is judged, the name of the check that tells most about its failure.
        is_doubtful: Whether it was neither right nor wrong, since rounding could explain an error.
    """

    position: int
    game: MaskedGame
    outcome: Answer | Fault
    promises: dict[str, Promise] = field(default_factory=dict)
    slack: Floats | float = 0.0
    owen: Floats | None = None
    excuse: Cause | None = None
    setting: str = ""
    descent: Descent | None = None
    bias: Fault | None = None
    causes: dict[str, Cause] = field(default_factory=dict)
    failed: str = ""
    is_doubtful: bool = False

    def truth(self, case: object = None, index: Index | None = None) -> Truth:
        return self.game.truth(self.owen)

    def call(self, request: Request) -> Reply:
        if isinstance(found := self.outcome, Fault):
            return Reply(found)
        return Reply(Attribution(self.game.as_row(found.values), self.game.as_row(found.base)))

    @property
    def errors(self) -> tuple[float, float] | None:
        """The largest error of the values, and that as a share of the largest Owen value."""
        if self.owen is None or isinstance(self.outcome, Fault):
            return None
        return _apart(self.outcome.values, self.owen)

    @property
    def cause(self) -> Cause | None:
        """The cause of the row's failure, if one is known."""
        if self.failed in self.promises and self.failed not in self.causes:
            self.causes[self.failed] = self._mistake(self.promises[self.failed])
        is_of_values = self.failed in ("values", "groups") and self.failed not in self.causes
        if is_of_values and self.owen is not None and self.owen[self.game.given.overlooked].any():
            return maskers.SKIPS_SEPARATOR
        return self.causes.get(self.failed)

    def _mistake(self, promise: Promise) -> Cause:
        """Of the mistakes that give the masker's input, find the one that the model notices."""
        game, at = self.game, promise.worst[0]
        inputs = game.given.mistakes(promise.known[at])
        effects = {
            cause: np.abs(game.outputs([each])[0] - promise.expected[at]).max()
            for cause, each in inputs.items()
        }
        if max(effects.values(), default=0) > np.abs(promise.actual - promise.expected).max() / 8:
            return max(effects, key=effects.__getitem__)
        cause = maskers.CHANGES_INPUT if self.failed == "unmasked" else maskers.CHANGES_OTHERS
        return cause.filled(received="another input", original="the one that was promised")

    def remedy(self) -> str:
        return self.game.given.workaround(cause) if (cause := self.cause) else ""


@dataclass(eq=False)
class _Rerun:
    """The `Runner` of a sampler's further runs on one row. They share the row's cache."""

    row: Row
    built: MaskedExplainer

    def truth(self, case: object = None, index: Index | None = None) -> Truth:
        return self.row.truth()

    def call(self, request: Request) -> Reply:
        game = self.row.game
        # One unit of budget is one order of the players, which shap follows in both directions.
        evaluations = request.budget * (2 * game.width + 1)
        try:
            (found,) = self.built.explain(
                [game.given], request.seed % 2**32, game.predictions, max_evals=evaluations
            )
            values, base = found.values[:, game.columns], found.base[game.columns]
        except Exception as error:
            raise TooCostly("The sampler cannot be run again.") from error
        return Reply(Attribution(game.as_row(values), game.as_row(base)))


def _interest(row: Row) -> tuple[bool, bool, float]:
    """Rank the rows for a report that shows only one."""
    return row.excuse is not None, row.is_doubtful, (row.errors or (-1.0,))[0]


def _apart(values: Floats, true: Floats) -> tuple[float, float]:
    error, largest = float(np.abs(values - true).max()), float(np.abs(true).max())
    return error, error / largest if largest else math.inf if error else 0.0


# The checks that only such rows have


@declare(part="values")
def unmasked(trial: Trial) -> Verdict:
    """With nothing masked, the model gives its output for the original input."""
    return _kept(trial, "unmasked", "With nothing masked, the model does not get your input.")


@declare(part="values")
def masking(trial: Trial) -> Verdict:
    """Masking some players puts the mask in their place, and leaves the others as they were."""
    return _kept(trial, "masking", "The masker does not give the model the input that it promises.")


@declare(part="values")
def groups(trial: Trial) -> Verdict:
    """After an early stop, each cluster's gain is shared equally among its players."""
    row = _row_of(trial)
    assert row.descent is not None
    return _against(row.descent, row.game, trial.values, trial.tolerance)


@declare(part="values")
def bias(trial: Trial) -> Verdict:
    """The mean of many runs of a sampler is the Owen values."""
    return _row_of(trial).bias


# The checks, starting with those whose failure tells most. A wrong input spoils the sum too.
_CHECKS = {
    check.name: check
    for check in (
        *(CHECKS["runs"], CHECKS["shape"], unmasked, masking),
        *(CHECKS["values"], groups, bias, CHECKS["base"], CHECKS["efficiency"]),
    )
}


def _keeps_credit(answer: Answer) -> bool:
    """Whether an Explanation of an unknown call says that it left some credit with clusters."""
    credits = None if answer.call else answer.credits
    return credits is not None and bool(credits[len(answer.values) :].any())


def _row_of(trial: Trial) -> Row:
    assert isinstance(trial.runner, Row)
    return trial.runner


def _kept(trial: Trial, name: str, message: str) -> Comparison:
    """Compare the model's outputs and not its inputs, since it may not notice a difference."""
    row = _row_of(trial)
    promise = row.promises[name]
    expected, actual = row.game.as_row(promise.expected), row.game.as_row(promise.actual)
    bound = row.game.as_row(np.broadcast_to(row.slack, promise.expected.shape))
    return Comparison(message, expected, actual, bound, VALUES, bound)


def _against(descent: Descent, game: MaskedGame, actual: Floats, allowed: Tolerance) -> Comparison:
    truth = game.truth(descent.values)
    rounding = truth.bound(allowed.precision).reshape(-1) * descent.shares[:, None]
    bound = game.as_row(2 * rounding + allowed.declared(truth.largest).reshape(-1))
    message = "The values are neither the Owen values nor those of the groups that it reached."
    return Comparison(message, truth.values, actual, bound, VALUES, bound)


class MaskedRows(CaseSource):
    """The user's texts or images.

    Attributes:
        stored: The answers of a stored Explanation, which take the place of the explainer's calls.
        records: The figures of every row that was judged.
        counts: How many rows each aspect was judged on.
        owen_values: Those of each row that has them.
        shown: The row that a report shows: that of the failure, or else the one furthest off.
        explained: Which outputs the values are of, if only their sums tell.
    """

    def __init__(
        self,
        options: AuditOptions,
        built: MaskedExplainer,
        inputs: Mapping[int, MaskedInput],
        predict: Any,
        stored: Mapping[int, Answer] | None,
    ) -> None:
        self._options, self._built, self._inputs = options, built, inputs
        self._predict, self.stored = predict, stored
        self.label = built.name if stored is None else "stored values"
        self._declared = explainer(name=self.label, game="interventional")(lambda X: None)
        precision = options.precision or "float32"
        self._tolerance = Tolerance(precision, options.decimals, options.tolerance)
        self._end = time.perf_counter() + options.time_limit
        self._first: list[Row] = []
        self._by_cause: dict[str, Row] = {}
        self._errors: list[tuple[float, float]] = []
        self._too_costly: list[float] = []
        self._unseen_biases: list[float] = []
        # The outputs of each row whose values do not name them, and whether those are its top ones.
        self._unnamed: set[tuple[tuple[int, ...], bool]] = set()
        self.records: dict[int, MaskedRow] = {}
        self.owen_values: list[Attribution] = []
        self.counts = Counter[str]()
        self.shown: Row | None = None
        self.explained = ""

    @property
    def seconds_left(self) -> float:
        return self._end - time.perf_counter()

    # The tasks

    def tasks(self, evidence: Evidence) -> Iterator[Task]:
        for position, outcome, seconds in self._outcomes():
            # A call that took most of the time must not be wasted, so its row is still judged.
            deadline = max(self._end, time.perf_counter() + 2 * seconds)
            game = MaskedGame(self._inputs[position], self._predict, self._built.link)
            row = Row(position, game, outcome)
            checks = [_CHECKS[name] for name in self._prepared(row, deadline)]
            yield Task(self._trial(row, row), checks, np.array([position]))
            if self._options.progress is not None:
                self._options.progress(len(self.records), len(self._inputs))
            if self.seconds_left <= 0:
                return

    def _trial(self, row: Row, runner: Row | _Rerun) -> Trial:
        case, seed = row.game.case(row.position), self._options.seed
        trial = Trial(self._declared, case, runner, seed, stated=self._tolerance)
        return trial.with_truth(row.truth())

    def _outcomes(self) -> Iterator[tuple[int, Answer | Fault, float]]:
        """Yield each row's position and answer, and the seconds that the explainer took for it."""
        if self.stored is not None:
            yield from ((*each, 0.0) for each in self.stored.items())
            return
        positions, seconds = list(self._inputs), math.inf
        while positions:
            # A call of two rows can show a fault between rows, but both must fit the time.
            count = 2 if 6 * seconds < self.seconds_left else 1
            called, positions, start = positions[:count], positions[count:], time.perf_counter()
            found = self._called(called)
            seconds = (time.perf_counter() - start) / len(called)
            yield from ((*each, seconds) for each in zip(called, found, strict=True))

    def _called(self, positions: Sequence[int]) -> Sequence[Answer | Fault]:
        try:
            inputs = [self._inputs[each] for each in positions]
            return self._built.explain(inputs, self._options.seed % 2**32)
        except BadOutput as error:
            fault = Fault("malformed", str(error), name=error.name)
        except Exception as error:
            fault = raised(error)
        alone = [self._called([each])[0] for each in positions] if len(positions) > 1 else []
        # One row that it cannot take must not cost the verdict on the other.
        is_of_a_row = any(isinstance(each, Fault) for each in alone)
        return alone if is_of_a_row else [fault] * len(positions)

    def _prepared(self, row: Row, deadline: float) -> list[str]:
        """Compute what the row is held to, and return the names of the checks that apply."""
        game, limit = row.game, self._options.time_limit
        if isinstance(row.outcome, Fault) or not np.isfinite(row.outcome.values).all():
            is_raised = isinstance(row.outcome, Fault) and row.outcome.kind == "raised"
            name = "runs" if is_raised else "shape"
            row.causes = {name: cause} if (cause := self._why_unanswered(row)) else {}
            row.failed = name
            return [name]
        answer = row.outcome = self._with_outputs_matched(row, row.outcome)
        seconds = min(deadline - time.perf_counter(), limit * _FOR_PROBES)
        probed, is_probed = game.masking(seconds, self._options.seed)
        row.promises = {"unmasked": game.unmasked(), "masking": probed}
        seconds, later = deadline - time.perf_counter(), len(self._inputs) - len(self.records)
        spare = min(seconds / later, limit * _FOR_COSTS)
        usual, row.slack = ["unmasked", "masking", "base", "efficiency"], 2 * self._rounding(game)
        if any((np.abs(p.actual - p.expected) > row.slack).any() for p in row.promises.values()):
            # The row has failed. Of a text, the report can show what a faithful masker would give.
            is_text = self._built.kind == "text"
            row.owen = game.owen_values(spare, as_promised=True) if is_text else None
            return usual

        call = answer.call or Call.of(self._built.defaults)
        context, masks = call.context, call.masks
        # It stopped early only if it spent its budget. The base may come from an earlier row.
        is_spent = call.budget - 2 <= len(masks) < game.full_budget - 1
        stop = f"max_evals={call.budget}" if is_spent else ""
        stop = CLOSED_CLUSTERS if has_closed_clusters(game.given.clustering) else stop
        stop = stop if context is None else f"fixed_context={context}"
        is_cut = self._built.is_partition and bool(masks and stop)
        if (is_cut or _keeps_credit(answer)) and not self._tolerance.share:
            seconds = spare
        row.owen = game.owen_values(seconds) if is_probed else None
        if row.owen is not None and self._is_near(answer.values, game, row.owen):
            return [*usual, "values"]
        if is_cut:
            row.descent = game.descent(deadline - time.perf_counter(), masks=masks, context=context)
            row.excuse, row.setting = STOPPED_EARLY, stop
        elif self._built.is_sampler and not self._tolerance.share:
            row.excuse = maskers.RANDOM_ORDERS
            self._test_for_bias(row, min(self.seconds_left, limit * _FOR_COSTS))
            usual += ["bias"] if row.bias else []
        elif not masks and self._built.is_partition:
            self._excuse_unwatched(row, answer, call, deadline)
        if row.excuse:
            return usual if row.descent is None else [*usual, "groups"]
        return usual if row.owen is None else [*usual, "values"]

    def _rounding(self, game: MaskedGame) -> Floats:
        """The error that rounding can make in each of the game's outputs."""
        return game.truth(None).bound(self._tolerance.precision).reshape(-1)

    def _is_near(self, values: Floats, game: MaskedGame, true: Floats) -> bool:
        truth = game.truth(true)
        compared = self._tolerance.compare(truth, "", truth.values, game.as_row(values), VALUES)
        return not (compared.wrong.any() or compared.doubtful.any())

    def _test_for_bias(self, row: Row, seconds: float) -> None:
        """Run a sampler again with other seeds and budgets, as the audit of a table does."""
        is_settled = bias.name in self._by_cause or len(self._unseen_biases) >= _BIAS_ROWS
        if self.stored is not None or row.owen is None or is_settled:
            return
        trial = self._trial(row, _Rerun(row, self._built))
        test = partial(on_average, CHECKS["values"].judge, trial, BRIEF)
        judged = row.game.in_time(test, 0, seconds)
        if judged and judged.fault:
            row.bias, row.failed = judged.fault, bias.name
        elif judged and (largest := trial.truth.largest.max()):
            self._unseen_biases.append((judged.resolution or 0) * trial.truth.scale.max() / largest)

    def _excuse_unwatched(self, row: Row, answer: Answer, usual: Call, deadline: float) -> None:
        """Look for an early stop behind values whose call is not known, such as stored ones."""
        game, is_stopped = row.game, _keeps_credit(answer)
        values = answer.values if answer.credits is None else game.shared(answer.credits)
        if answer.credits is None:
            is_stopped = game.full_budget > usual.budget or usual.context is not None
        for context in (0, 1) if row.owen is not None else ():
            found = game.descent(deadline - time.perf_counter(), context=context)
            if found and self._is_near(answer.values, game, found.values):
                row.excuse, row.setting = STOPPED_EARLY, f"fixed_context={context}"
                row.descent = found
                return
        if not is_stopped and row.owen is not None:
            # A stop leaves no trace at a cluster whose players' gains cancel.
            found = game.descent(deadline - time.perf_counter(), skips_zeros=True)
            is_stopped = found is None or not self._is_near(found.values, game, row.owen)
        if is_stopped:
            row.excuse, row.descent = STOPPED_EARLY, game.with_true_halves(values)

    def _with_outputs_matched(self, row: Row, answer: Answer) -> Answer:
        """Find the model's output behind each column of the answer, and keep the chosen ones."""
        game, wanted = row.game, self._options.output
        columns = self._columns(row, answer)
        if wanted is not None and wanted not in columns:
            raise UsageError(
                f"Row {row.position} has values for the outputs {columns.tolist()}, and not for "
                f"output={wanted!r}. Outputs count from 0."
            )
        kept = np.arange(len(columns)) if wanted is None else np.flatnonzero(columns == wanted)
        game.columns = columns[kept]
        # A text without tokens has one player, which is worth nothing.
        values = np.pad(answer.values[:, kept], [(0, game.width - len(answer.values)), (0, 0)])
        credits = None if answer.credits is None else answer.credits[:, kept]
        return replace(answer, values=values, base=answer.base[kept], credits=credits)

    def _columns(self, row: Row, answer: Answer) -> Ints:
        """Follow the answer's names. `outputs=` is not stored, so without names the sums tell."""
        game, known, count = row.game, self._built.output_names, len(answer.base)
        is_whole = count == game.ends.shape[1]
        stated = self._built.defaults.get("outputs")
        if is_whole and self.stored is None and stated is None:
            return np.arange(count)
        ends: Floats = np.array([answer.base, answer.base + answer.values.sum(axis=0)])
        gaps: Floats = ends[:, :, None] - game.ends[:2, None]
        misses = np.abs(gaps).max(axis=0)
        nearest: Ints = misses.argmin(axis=1)
        bound = 2 * self._rounding(game)
        bound = bound + (game.width + 1) * replace(self._tolerance, share=None).declared(bound)

        def fits(columns: Ints) -> bool:
            return bool((misses[np.arange(count), columns] <= bound[columns]).all())

        if answer.names and len({*known}) == len(known) and {*answer.names} <= {*known}:
            named = np.array([known.index(each) for each in answer.names])
            if fits(nearest) and not fits(named):
                row.causes |= dict.fromkeys(
                    CHECKS.keys() | {groups.name}, maskers.MISLABELS_OUTPUTS
                )
            return named
        is_listed = isinstance(stated, list | tuple | np.ndarray)
        if is_listed and self.stored is None and len(asked := np.array(stated)) == count:
            return np.asarray(np.arange(len(bound))[asked])
        if is_whole and (fits(np.arange(count)) or not fits(nearest)):
            nearest = np.arange(count)
        top = np.sort(game.ends[1])[::-1][:count]
        is_top = len(top) == count and (abs(game.ends[1, nearest] - top) <= bound[nearest]).all()
        self._unnamed.add((tuple(nearest.tolist()), bool(is_top)))
        return nearest

    def _outputs_explained(self, count: int) -> str | None:
        """Say which of the model's outputs unnamed columns are, or None if no call explains them.

        A reader takes a column for each output to be in the model's order. If all rows have the
        same other order, sorted outputs cannot be told from swapped classes.
        """
        orders = {order for order, _ in self._unnamed}
        if orders <= {tuple(range(count))}:
            return ""
        if len(orders) == 1 and len(own := min(orders)) == len({*own}) < count:
            return f"the model's output{'s' * (len(own) > 1)} {listed(map(str, own), LISTED)}"
        is_sorted = len(orders) > 1 and all(is_top for _, is_top in self._unnamed)
        return "each row's largest outputs, in falling order" if is_sorted else None

    def _why_unanswered(self, row: Row) -> Cause | None:
        place = row.outcome.place if isinstance(row.outcome, Fault) else ""
        if row.game.given.players < 2 and place.startswith(("_text.py", "_methods.py")):
            return maskers.TOO_FEW_TOKENS
        is_linearised = self._built.link and self._built.explainer.linearize_link
        is_of_link = isinstance(row.outcome, Answer) or place.startswith("_masked_model.py")
        return maskers.LINEARISES_LINK if is_linearised and is_of_link else None

    def observe(self, task: Task, comparisons: Mapping[str, Comparison]) -> None:
        row = _row_of(task.trial)
        wrong = (name for name in _CHECKS if name in comparisons and comparisons[name].wrong.any())
        row.failed = row.failed or next(wrong, "")
        row.is_doubtful = any(each.doubtful.any() for each in comparisons.values())
        if values := comparisons.get("values"):
            row.is_doubtful |= bool(self._tolerance.swallowed(task.trial.truth, values.error).any())
        errors, game = row.errors, row.game
        record = partial(
            MaskedRow,
            row.position,
            game.given.players,
            budget=game.full_budget,
            error=errors and errors[1],
        )
        if row.failed:
            finding = row.cause.key if row.cause else row.failed
            self._by_cause.setdefault(finding, row)
            self.records[row.position] = record("wrong", finding)
        elif row.excuse:
            self._errors += [errors] if errors else []
            self.records[row.position] = record("differing", row.excuse.name)
        else:
            self._too_costly += [] if row.owen is not None else [game.seconds]
            is_right = row.owen is not None and not row.is_doubtful
            self.records[row.position] = record("right" if is_right else "unjudged", "")
        if self.shown is None or _interest(row) > _interest(self.shown):
            self.shown = row
        self.counts.update(ASPECTS[name] for name in comparisons)
        if row.owen is not None and row.failed not in row.promises:
            self.owen_values.append(Attribution(row.owen, game.ends[0, game.columns]))
            self._first += [row] if len(self._first) < LISTED else []

    # The verdict

    def conclude(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        self._add_distances()
        result = Result(self.label, "", "your rows", "", "passed")
        result = replace(result, rows=evidence.rows, tallies=evidence.tallies)
        gaps = list(self._gaps())
        if found := next(filter(None, map(evidence.failures.get, _CHECKS)), None):
            self.shown = _row_of(found.trial)
            reason = gaps[0] if evidence.rows < len(self._inputs) else ""
            return replace(result, wrong_rows=self._with_status("wrong"), reason=reason), found
        assert self.shown is not None
        explained = self._outputs_explained(self.shown.game.ends.shape[1])
        self.explained = explained or ""
        if explained is None:
            result = result.following(maskers.OUTPUTS_REORDERED)
        elif self.shown.excuse:
            result = replace(result, wrong_rows=self._with_status("differing"))
            result = result.following(self._shortcut(self.shown, result.wrong_rows))
        elif gaps:
            result = replace(result, status="unjudged")
        return replace(result, reason=" ".join(filter(None, [result.reason, *gaps]))), None

    def other_causes(self) -> Iterator[str]:
        """Describe the causes on other rows than that of the failure, each with its remedy."""
        own = self.shown and self.records[self.shown.position].finding
        for finding, row in self._by_cause.items():
            if finding != own and (cause := row.cause):
                yield f"Row {row.position} has another cause. {cause.sentence} {row.remedy()}"

    def _with_status(self, status: str) -> tuple[int, ...]:
        return tuple(each.position for each in self.records.values() if each.status == status)

    def _add_distances(self) -> None:
        """Measure how far the Owen values are from the Shapley values, on the shortest rows."""
        end = time.perf_counter() + min(self.seconds_left, self._options.time_limit * _FOR_SHAPLEY)
        for row in sorted(self._first, key=lambda row: row.game.width):
            assert row.owen is not None
            if (shapley := row.game.shapley_values(end - time.perf_counter())) is None:
                return
            is_same = np.abs(shapley - row.owen).max() <= row.truth().bound("float64").max()
            distance = 0.0 if is_same else _apart(row.owen, shapley)[1]
            self.records[row.position] = replace(self.records[row.position], distance=distance)

    def _shortcut(self, worst: Row, rows: Sequence[int]) -> Cause:
        """The reason for the differing rows, with what it has cost and how to do without it."""
        cause, setting = worst.excuse, worst.setting
        assert cause is not None
        needed = max(self.records[each].budget for each in rows)
        cost = "The Owen values would take too long, so the error is not known."
        limit = self._limit_for(max(len(self._inputs), 1 / _FOR_COSTS) * worst.game.seconds)
        if limit and needed <= LARGEST_BUDGET:
            cost += f" To measure it, pass the audit {limit}."
        if self._errors:
            error, share = map(max, zip(*self._errors, strict=True))
            where = "" if len(self._errors) == len(rows) else ", where the Owen values are known"
            cost = (
                f"The values are up to {error:.3g} off, and up to {percent(share)} of a row's "
                f"largest value{where}."
            )
        if self._unseen_biases:
            cost += (
                f" Further runs on {counted(len(self._unseen_biases), 'row')} showed no bias above "
                f"{percent(max(self._unseen_biases))} of a row's largest value."
            )
        if cause is maskers.RANDOM_ORDERS:
            return replace(cause, sentence=f"{cause.sentence} {cost}")
        sentence = (
            f"With {setting}, the explainer stops short of the Owen values by design, and shares "
            "what is left of each group equally among its players."
            if setting
            else "These values seem to come from a call that stopped early, as shap does when "
            "max_evals is spent. That is by design. Without that call, only the two largest groups "
            "can be checked, so a fault could hide in smaller ones."
        )
        fix = f"max_evals={needed}" + (" and fixed_context=None" if "fixed" in setting else "")
        fix += (
            f", with {OPEN_CLUSTERS}," if has_closed_clusters(worst.game.given.clustering) else ""
        )
        remedy = (
            f"For exact Owen values, pass {fix} when you build or call the explainer. To accept "
            "estimates, pass the audit a tolerance."
        )
        if needed > LARGEST_BUDGET:
            remedy = (
                "No budget within reach gives exact values of this size. So read the values only "
                "as shares of the groups that were reached, and raise max_evals for finer groups."
            )
        return replace(cause, sentence=f"{sentence} {cost}", remedy=remedy)

    def _limit_for(self, seconds: float) -> str:
        """A time limit with room for this much more work, or "" if it would be hours."""
        limit = float(f"{2 * (seconds + self._options.time_limit):.1g}")
        return f"time_limit={limit:.15g}" if limit <= _LONGEST else ""

    def _gaps(self) -> Iterator[str]:
        """Say what stands in the way of a pass although no error was seen, with the next step."""
        if left := len(self._inputs) - len(self.records):
            yield (
                f"The time limit ended the audit with {counted(left, 'row')} left. Raise "
                "time_limit, or judge a random few with sample=."
            )
        if self._too_costly:
            limit = self._limit_for(sum(self._too_costly))
            advice = f"Pass {limit}." if limit else "Audit shorter texts or smaller images."
            yield (
                f"On {counted(len(self._too_costly), 'row')}, the Owen values would take too long, "
                f"so only the masker, the base and the sum were judged. {advice}"
            )
        if doubtful := len(self._with_status("unjudged")) - len(self._too_costly):
            yield (
                f"On {counted(doubtful, 'row')}, the error is large beside the values, though "
                "rounding or the stated tolerance could explain it. Explain an output that varies "
                "more, such as the log-odds, or allow a smaller error."
            )

    # A failure

    def diagnose(self, found: Discrepancy) -> Diagnosis:
        cause = _row_of(found.trial).cause
        return Diagnosis(cause.group if cause else found.check.name, cause)

    def shrink(self, found: Discrepancy, diagnosis: Diagnosis) -> tuple[Discrepancy, str | None]:
        """A trial has one row already, and the masker would cut a shorter text differently."""
        return found, None

    def complete(
        self,
        result: Result,
        failure: Failure,
        found: Discrepancy,
        small: Discrepancy,
        cause: Cause | None,
    ) -> Result:
        remedy = _UNEXPLAINED if self.stored is None else _OTHER_OBJECT
        answer = _row_of(found.trial).outcome
        is_untraced = self.stored and isinstance(answer, Answer) and answer.credits is None
        if is_untraced and self._built.is_partition and found.check.name == "values":
            remedy += f" {_UNTRACED}"
        elif found.fault.kind == "raised":
            remedy = (
                "The traceback shows why. Change the explainer's settings, or leave out this row."
            )
        elif self._built.is_sampler and found.check.name == "values":
            remedy = _LARGER_BUDGET
        # The report's example has the numbers, in the layout of the text or the image.
        fault = replace(failure.fault, mismatch=None)
        remedy = _row_of(found.trial).remedy() or remedy
        return replace(result, failure=replace(failure, fault=fault, remedy=remedy))
