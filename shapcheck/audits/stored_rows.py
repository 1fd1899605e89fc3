"""Stored values as a source of cases, with the checks of what an export claims beyond them.

A full table of values needs nothing but `UserRows`. Production often keeps less and more:

- The top reasons of each row. Their values get the usual checks, with no bound on the values that
  the export leaves out. The check `reasons` holds the names to the true ranking.
- A prediction, which the check `prediction` holds to the model's own output.
- Sums over each group's columns, for which `summed_truths` gives the right answer.

All of them go through the engine's loop, so each row is counted and has the usual tolerance.
Reasons stay as k places for each row, and only a trial fills in the other values from the truth. So
memory does not grow with the features that an export leaves out.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from shapcheck import models
from shapcheck.audits.case import UserCase, spread
from shapcheck.audits.causes import convention_of_names
from shapcheck.audits.options import AuditOptions
from shapcheck.audits.sources import case_of
from shapcheck.audits.stored import Stored, predictions
from shapcheck.audits.stored.predictions import Prediction, Scale
from shapcheck.audits.stored.records import Listing, Ranking, classes_of, strength
from shapcheck.audits.user_rows import UserRows
from shapcheck.causes import Cause, conventions
from shapcheck.checks import CHECKS, Check, Comparison, Trial
from shapcheck.checks.tolerance import PASSING_SHARE, PREDICTIONS, Tolerance
from shapcheck.checks.trial import Reply
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted, listed, percent
from shapcheck.engine.diagnosis import Diagnosis
from shapcheck.engine.judging import Discrepancy, Evidence
from shapcheck.engine.results import Failure, Result
from shapcheck.games import SHAPLEY, Work
from shapcheck.models import Model
from shapcheck.models.model import ModelOutput
from shapcheck.tables.containers import take
from shapcheck.truth import Problem, Truth, encoded_players, on_encoded_columns

RANKED = {"size": "by size", "positive": "by positive value", "negative": "by negative value"}
_RANK_AGAIN = "Do not use these reasons. Rank the true values instead."
_SHOWN = 8
# The rows on which reasons are tested for the predicted class, and the time for that.
_TESTED_ROWS, _TESTED_SECONDS = 64, 10.0
_PREDICTED_CLASS = Cause(
    "reasons-of-predicted-class",
    "These are the right reasons for each row's predicted class, but the audit compared every row "
    "with output {output}.",
    "Leave out output, and give each row's class in a column named 'predicted_class'.",
    is_convention=True,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedTrial(Trial):
    """A trial of stored reasons. A value that the export leaves out is taken from the truth, and
    has no bound, so it can neither fail nor hide a cause.

    Attributes:
        whole: The reasons of all rows of X, with the features in the model's order.
        is_partial: False if a full table of values stands beside the reasons.
    """

    whole: Listing
    is_partial: bool

    @cached_property
    def listing(self) -> Listing:
        return self.whole.indexed(case_of(self).positions)

    @cached_property
    def listed_values(self) -> tuple[Floats, Any]:
        """The values that the reasons hold, in the layout of the truth, and where they stand."""
        values, is_listed = self.listing.spread(self.truth.values.shape[1])
        return values.reshape(self.truth.values.shape), is_listed.reshape(self.truth.values.shape)

    def reply(self, *, interactions: bool = False, again: bool = False) -> Reply:
        truth = self.truth
        # A sampled truth is replaced as it is refined, so each has an answer of its own.
        if truth not in self._completed_replies:
            found = super().reply().attribution()
            self._completed_replies[truth] = Reply(self._completed(found, truth))
        return self._completed_replies[truth]

    @cached_property
    def _completed_replies(self) -> dict[Truth, Reply]:
        return {}

    def _completed(self, found: Attribution, truth: Truth) -> Attribution:
        values, is_listed = self.listed_values
        if self.is_partial:
            is_stated = self.listing.is_stated.reshape(truth.base.shape)
            base = None if found.base is None else np.where(is_stated, found.base, truth.base)
            return Attribution(np.where(is_listed, values, truth.values), base)
        # A value that is stored twice is judged by the copy that is further off.
        is_nearer = np.abs(values - truth.values) <= np.abs(found.values - truth.values)
        return replace(found, values=np.where(is_listed & ~is_nearer, values, found.values))

    def compare(self, message: str, expected: Floats, *rest: Any, **more: Any) -> Comparison:
        compared, is_listed = (
            super().compare(message, expected, *rest, **more),
            self.listed_values[1],
        )
        is_of_values = self.is_partial and expected.shape == is_listed.shape
        return compared.without(~is_listed) if is_of_values else compared


class StoredRows(UserRows):
    """The user's rows with stored values.

    Attributes:
        given: The options as the user passed them. A stored prediction may be that of the whole
            model, even if the values are of a part of it.
        listing: The stored reasons, with the features in the model's order.
    """

    def __init__(
        self, *arguments: Any, stored: Stored, order: Ints, given: AuditOptions, **more: Any
    ) -> None:
        super().__init__(*arguments, **more)
        self.stored, self.given = stored, given
        self.listing = stored.listing and stored.listing.with_players(order)
        if self.listing:
            self.review.compare_with(self.listing, is_partial=stored.is_partial)

    def trial(self, case: UserCase) -> Trial:
        plain = super().trial(case)
        if self.listing is None:
            return plain
        return ListedTrial(**vars(plain), whole=self.listing, is_partial=self.stored.is_partial)

    def stated_values(self, trial: Trial) -> Floats:
        if isinstance(trial, ListedTrial) and trial.is_partial:
            return np.where(trial.listed_values[1], trial.listed_values[0], np.nan)
        return trial.values

    def checks_for_every_row(self) -> list[Check]:
        checks, listing = super().checks_for_every_row(), self.listing
        if listing and self.stored.is_partial:
            skipped = {"efficiency", *(["values"] if listing.values is None else [])}
            checks = [each for each in checks if each.name not in skipped]
        if listing and listing.rest is not None and listing.values is not None:
            checks.append(replace(CHECKS["efficiency"], judge=_with_remainder))
        further = {
            "reasons": listing and self._reasons,
            "prediction": self._fits and self._prediction,
        }
        plain = replace(CHECKS["values"], summary="", part=None, regression=None)
        return [*checks, *(replace(plain, name=k, judge=v) for k, v in further.items() if v)]

    def spot_checks(self) -> list[Check]:
        return [] if self.stored.is_partial else super().spot_checks()

    def scope(self) -> str:
        """Write the verdict's clause on what a partial export holds, and what it does not."""
        if (listing := self.listing) is None or not self.stored.is_partial:
            return ""
        count, ranked = listing.features.shape[1], RANKED[self.options.reasons]
        is_whole = count >= len(self.names) and listing.values is not None
        lacking = {
            "values": listing.values is None,
            "other values": listing.values is not None and not is_whole,
            "order": count > 1 and not listing.is_ordered,
            "base value": self.stored.attribution.base is None,
            "reasons for a row's other classes": listing.features.shape[2] > 1
            and not listing.is_stated.all(),
        }
        held = f"as each row's top {counted(count, 'reason')} {ranked}"
        missing = [f"no {name}" for name, is_lacking in lacking.items() if is_lacking]
        text = " and ".join(filter(None, [", ".join(missing[:-1]), *missing[-1:]]))
        return f"{held}, in an export that has {text}" if text else held

    def notes(self) -> Iterator[str]:
        """Say on which scale each stored prediction was judged."""
        for stored, scale in self._scales:
            if scale and self._is_judged(stored, scale):
                yield f"The stored {stored.head!r} was compared with {scale.name}."
            elif not stored.is_certain and not self._is_reversed(stored):
                yield (
                    f"The stored {stored.head!r} matches no output of this model, so it is not "
                    "checked."
                )

    # The verdict

    def verdict(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        result, found = super().verdict(evidence)
        is_default = self.options.reasons == "size"
        is_of_reasons = found is not None and found.check.name == "reasons"
        if found and is_of_reasons and is_default and (other := self._other_ranking(found.trial)):
            return result.following(_ranked_by(other, is_convention=True)), None
        if found and is_of_reasons and (convention := self._convention_of_names(found)):
            return result.following(convention), None
        if found and found.aspect in ("values", "reasons") and self._is_of_predicted_class(found):
            return result.following(_PREDICTED_CLASS.filled(output=self.options.output)), None
        return result, found

    def gaps(self, result: Result) -> Iterator[str]:
        yield from super().gaps(result)
        for stored, scale in self._scales:
            opening, closing = f"The stored {stored.head!r}", "If it is something else, drop it."
            if scale and stored.is_class and not self._is_judged(stored, scale):
                rows = counted(int((~predictions.matching(stored, scale)).sum()), "row")
                yield (
                    f"{opening} is not the model's predicted class on {rows}. Check that the "
                    "export is of this model and these rows. Drop it if it has another threshold."
                )
            elif scale is None and self._is_reversed(stored):
                yield (
                    f"{opening} is the model's output for the other class. Store the output that "
                    f"the values explain. {closing}"
                )
            elif scale is None and stored.is_certain:
                yield (
                    f"{opening} is not the model's output on any scale, so it comes from another "
                    f"model or other rows. Check where the export came from. {closing}"
                )

    def diagnose(self, found: Discrepancy) -> Diagnosis:
        if found.check.name in CHECKS:
            return super().diagnose(found)
        cause = None
        if found.check.name == "reasons" and (other := self._other_ranking(found.trial)):
            cause = _PADDED if other == self.options.reasons else _ranked_by(other)
        return Diagnosis(found.check.name, cause)

    def complete(
        self,
        result: Result,
        failure: Failure,
        found: Discrepancy,
        small: Discrepancy,
        cause: Cause | None,
    ) -> Result:
        result = super().complete(result, failure, found, small, cause)
        assert result.failure is not None
        failure, trial = result.failure, found.trial
        if failure.excerpt is None or not found.where:
            return result
        if found.check.name == "values" and isinstance(trial, ListedTrial) and trial.is_partial:
            is_listed = trial.listed_values[1][found.where[0], :, *found.where[2:]]
            return replace(result, failure=_only(failure, np.flatnonzero(is_listed)))
        if found.check.name in CHECKS:
            return result
        if found.check.name == "reasons":
            example, remedy = self._reasons_of(found), cause.remedy if cause else _RANK_AGAIN
            excerpt = replace(failure.excerpt, numbers=(), wrong=())
        else:
            example = self._prediction_of(found)
            remedy = "Check that these rows were scored by this model, and export them again."
            excerpt = replace(failure.excerpt, numbers=(), wrong=(), output=None)
        fault = replace(failure.fault, message=f"{found.fault.message} {example}", mismatch=None)
        return replace(
            result, failure=replace(failure, fault=fault, excerpt=excerpt, remedy=remedy)
        )

    # Reasons

    def _reasons(self, trial: Trial) -> Comparison:
        return compare_reasons(trial, self.options.reasons)

    def _other_ranking(self, trial: Trial) -> Ranking | None:
        """Find the ranking by which all rows are right, if it may go on past zero."""
        for ranking in dict.fromkeys((self.options.reasons, *get_args(Ranking))):
            for is_padded in (False, True):
                if not compare_reasons(trial, ranking, is_padded=is_padded).wrong.any():
                    return ranking
        return None

    def _convention_of_names(self, found: Discrepancy) -> Cause | None:
        """Find the other question, such as another scale, that names without values answer."""
        trial, ranking = found.trial, self.options.reasons
        assert isinstance(trial, ListedTrial)
        listing = trial.listing
        if listing.values is not None or not trial.is_partial or found.compared is None:
            return None

        def is_right(truth: Truth, rows: Ints) -> bool:
            return not _compared(listing.indexed(rows), truth, trial.tolerance, ranking).wrong.any()

        cause = convention_of_names(trial, found.compared, is_right)
        opening = "The reasons are ranked by other values than the audit computed."
        return cause and replace(cause, sentence=f"{opening} {cause.sentence}")

    def _is_of_predicted_class(self, found: Discrepancy) -> bool:
        """Whether reasons that are held to one output are right for each row's predicted class."""
        trial, origin = found.trial, self.truth.problem.model.origin
        if not (isinstance(trial, ListedTrial) and trial.is_partial and origin):
            return False
        if self.options.output is None or (origin.all_outputs or 1) == 1:
            return False
        rows = np.union1d(found.where[:1], spread(len(trial.truth), _TESTED_ROWS))
        problem, work = trial.truth[rows].problem, Work(seconds=_TESTED_SECONDS)
        options: Any = {"model_output": origin.model_output, "sources": origin.sources}
        try:
            whole = models.read(origin.source, problem.X, problem.game.background, **options)
            every = Truth.of(replace(problem, model=whole), work)
        except UsageError:
            return False
        top = np.arange(len(rows)), slice(None), every.prediction.argmax(axis=1)
        truth = replace(trial.truth[rows], values=every.values[top])
        values, is_listed = (each[rows] for each in trial.listed_values)
        values = np.where(is_listed, values, truth.values)
        numbers = trial.tolerance.compare(truth, "", truth.values, values, ())
        names = _compared(trial.listing.indexed(rows), truth, trial.tolerance, self.options.reasons)
        return not (numbers.wrong.any() or names.wrong.any())

    def _reasons_of(self, found: Discrepancy) -> str:
        """Name the stored and the true reasons of the worst row, each with its true value."""
        assert isinstance(found.trial, ListedTrial)
        row, output = found.where[0], found.where[2] if found.where[2:] else 0
        true = found.trial.truth.values[row].reshape(len(self.names), -1)[:, output]
        given = found.trial.listing.features[row, :, output]
        strengths = strength(true, self.options.reasons)
        best = np.argsort(-strengths, kind="stable")[: len(given)]
        stored, right = (
            listed((f"{self.names[j]} ({true[j]:+.3g})" for j in each), _SHOWN) or "none"
            for each in (given[given >= 0], best[strengths[best] > 0])
        )
        return f"The example lists {stored}, and its true reasons are {right}."

    # Predictions

    @cached_property
    def _outputs(self) -> list[Scale]:
        """The scales that have been computed so far. `_readings` adds to them as needed."""
        return []

    @cached_property
    def _further_outputs(self) -> Iterator[Scale]:
        return predictions.scales_of(self.truth, self._given_models(), self.tolerance)

    def _given_models(self) -> Iterator[tuple[Model, Any]]:
        given = self.given
        for scale in get_args(ModelOutput):
            with suppress(UsageError):
                model = models.read(
                    given.model,
                    given.X,
                    given.background,
                    model_output=scale,
                    sources=given.sources,
                )
                yield model, take(model.schema.as_table("X", given.X), self.case.positions)

    def _readings(self, stored: Prediction) -> Iterator[Scale]:
        """Yield every output that the column can stand for. Each scale is computed only once."""
        chosen, classes = self.options.output, len(classes_of(self.given.model))
        yield from (
            r for each in self._outputs for r in predictions.readings(stored, each, chosen, classes)
        )
        for each in self._further_outputs:
            self._outputs.append(each)
            yield from predictions.readings(stored, each, chosen, classes)

    @cached_property
    def _scales(self) -> list[tuple[Prediction, Scale | None]]:
        """Each stored prediction of the audited rows, with the scale that most of them match."""
        found, positions = [], self.case.positions
        is_stated = self.listing.is_stated[positions].any(axis=1) if self.listing else True
        for whole in self.stored.predictions:
            stored, best, most = whole._replace(numbers=whole.numbers[positions]), None, 0.5
            for each in self._readings(stored):
                scale = predictions.with_rounding(each, stored, self.tolerance)
                # A row without reasons has no line, and so no prediction either.
                scale = scale._replace(slack=np.where(is_stated, scale.slack, np.inf))
                share = predictions.matching(stored, scale).mean(where=is_stated)
                best, most = (scale, share) if share > most else (best, most)
                if most == 1:
                    break
            found.append((stored, best))
        return found

    def _is_judged(self, stored: Prediction, scale: Scale) -> bool:
        """A class that differs may come from another threshold, so it cannot be called wrong."""
        return not stored.is_class or bool(predictions.matching(stored, scale).all())

    def _is_reversed(self, stored: Prediction) -> bool:
        turned = (stored._replace(numbers=total - stored.numbers) for total in (0, 1))
        return not stored.is_class and any(
            predictions.matching(
                each, predictions.with_rounding(scale, stored, self.tolerance)
            ).mean()
            > 0.5
            for each in turned
            for scale in self._readings(stored)
        )

    @cached_property
    def _fits(self) -> list[tuple[Prediction, Scale]]:
        return [(a, b) for a, b in self._scales if b and self._is_judged(a, b)]

    def _worst_predictions(self, trial: Trial) -> tuple[Ints, Floats]:
        """For each row, find the column that is furthest off, and its true, given and allowed."""
        rows = np.searchsorted(self.case.positions, case_of(trial).positions)
        triples = [(b.true[rows], a.numbers[rows], b.slack[rows]) for a, b in self._fits]
        numbers: Floats = np.array(triples)
        gaps: Floats = numbers[:, 0] - numbers[:, 1]
        errors: Floats = np.abs(gaps)
        excess: Floats = errors - numbers[:, 2]
        worst = np.nan_to_num(excess, nan=np.inf).argmax(axis=0)
        true, given, slack = numbers[worst, :, np.arange(len(rows))].T
        return worst, np.array([true, np.where(np.isinf(slack), true, given), slack])

    def _prediction(self, trial: Trial) -> Comparison:
        shape = trial.truth.prediction.shape
        true, given, slack = (
            np.broadcast_to(each.reshape(-1, *[1] * len(shape[1:])), shape)
            for each in self._worst_predictions(trial)[1]
        )
        message = "A stored prediction is not the model's output for its row."
        return Comparison(message, true, given, slack, PREDICTIONS, slack)

    def _prediction_of(self, found: Discrepancy) -> str:
        worst, numbers = self._worst_predictions(found.trial)
        (stored, scale), (true, given, _) = (
            self._fits[worst[found.where[0]]],
            numbers[:, found.where[0]],
        )
        return f"The example has {given:.7g} in {stored.head!r}, and {scale.name} is {true:.7g}."


def compare_reasons(trial: Trial, ranking: Ranking, *, is_padded: bool = False) -> Comparison:
    """Compare the listed reasons with the true ones. See `Listing.strengths`."""
    assert isinstance(trial, ListedTrial)
    return _compared(trial.listing, trial.truth, trial.tolerance, ranking, is_padded=is_padded)


def _compared(
    listing: Listing,
    truth: Truth,
    tolerance: Tolerance,
    ranking: Ranking,
    *,
    is_padded: bool = False,
) -> Comparison:
    true = truth.values.reshape(len(truth), truth.values.shape[1], -1)
    best, named = listing.strengths(true, ranking, is_padded=is_padded)
    if truth.margin is not None and listing.values is not None and listing.is_ordered:
        # A sampled truth cannot order close values, but the export's own values can.
        own = strength(listing.values, ranking)
        rises = np.diff(own, axis=1, prepend=np.inf) > PASSING_SHARE * best[:, :1]
        named = np.where(rises & (listing.features >= 0), -best[:, :1], named)
    shape = (*best.shape[:2], *truth.values.shape[2:])
    message = f"The stored reasons are not the true top {shape[1]} {RANKED[ranking]}."
    # Each of two values that change places can be off by the whole allowance.
    arrays = best.reshape(shape), named.reshape(shape)
    return tolerance.compare(truth, message, *arrays, ("row", "reason"), 2, 2)


def _with_remainder(trial: Trial) -> Comparison:
    """Check that the base, the listed values and the remainder add up to the prediction."""
    assert isinstance(trial, ListedTrial)
    truth, listing, base = trial.truth, trial.listing, trial.answer().base
    assert listing.values is not None
    assert listing.rest is not None
    total = (listing.values.sum(axis=1) + listing.rest).reshape(truth.base.shape)
    total += truth.base if base is None else base
    total = np.where(listing.is_stated.reshape(total.shape), total, truth.prediction)
    message = "The base, the listed values and the remainder do not add up to the prediction."
    added = 2 + listing.values.shape[1]
    return trial.compare(message, truth.prediction, total, PREDICTIONS, terms=2, added=added)


def _only(failure: Failure, features: Ints) -> Failure:
    """Cut a failure's example down to these features."""
    excerpt, found = failure.excerpt, failure.fault.mismatch
    if excerpt is None or found is None:
        return failure
    kept = features.tolist()

    def cut(cells: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(cells[j] for j in kept)

    where = (kept.index(found.where[0]),)
    found = replace(found, expected=found.expected[kept], actual=found.actual[kept], where=where)
    excerpt = replace(
        excerpt,
        features=cut(excerpt.features),
        row=cut(excerpt.row),
        background=tuple(map(cut, excerpt.background)),
        numbers=cut(excerpt.numbers),
        wrong=tuple(map(kept.index, excerpt.wrong)),
    )
    return replace(failure, fault=replace(failure.fault, mismatch=found), excerpt=excerpt)


def _ranked_by(ranking: Ranking, *, is_convention: bool = False) -> Cause:
    return Cause(
        f"reasons-ranked:{ranking}",
        f"The reasons are ranked {RANKED[ranking]}.",
        f'If that is meant, pass reasons="{ranking}", or --reasons {ranking}. If not, correct the '
        "ranking in your export.",
        is_convention=is_convention,
    )


_PADDED = Cause(
    "reasons-padded",
    "Where a row has too few reasons of the wanted sign, the export fills the list with features "
    "of the opposite sign.",
    "Leave those places empty: such a feature pushes the prediction the other way.",
)


# Sums over groups


def summed_truths(truth: Truth, work: Work) -> Iterator[Truth]:
    """Yield the truth with each player's value replaced by the sum over its columns' own values.

    The columns are those of a group, and then those that a pipeline makes of them.
    """
    problem, apart = truth.problem, list[tuple[Problem | None, Ints]]()
    if problem.index != SHAPLEY or truth.margin is not None:
        return
    if problem.game.groups is not None:
        alone = replace(problem, game=replace(problem.game, groups=None), names=None)
        apart.append((alone, problem.game.players(problem.X.shape[1])))
    if (players := encoded_players(problem)) is not None:
        apart.append((on_encoded_columns(problem), players))
    for columns, players in apart:
        if columns is None or np.bincount(players).max() == 1:
            continue
        try:
            parts = Truth.of(columns, work).values
        except UsageError:
            # The columns have no such game, or it is too costly.
            continue
        sums = np.zeros_like(truth.values)
        for column, player in enumerate(players):
            sums[:, player] += parts[:, column]
        yield replace(truth, values=sums)


def describe_sums(sums: Truth, truth: Truth) -> str:
    """Write the verdict's clause on sums, with their distance from the groups' own values."""
    errors = truth.gathered(np.abs(sums.values - truth.values))
    shares = errors[truth.largest > 0] / truth.largest[truth.largest > 0]
    typical, worst = (np.median(shares), shares.max()) if shares.size else (0, 0)
    return (
        f"as sums over each group's columns, which are up to {errors.max():.3g} from the groups' "
        f"own Shapley values (typically {percent(typical)} of a row's largest value, and at most "
        f"{percent(worst)})"
    )


def columns_summed(sums: Truth, truth: Truth) -> Cause:
    """The convention of values that are right as sums over each feature's encoded columns."""
    return conventions.COLUMNS_SUMMED.filled(
        error=f"{np.abs(sums.values - truth.values).max():.3g}", share=""
    )
