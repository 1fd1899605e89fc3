"""One audit from start to end."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.audits import search
from shapcheck.audits.auditor import Auditor
from shapcheck.audits.case import UserCase, UserModel
from shapcheck.audits.claims import check_claims
from shapcheck.audits.results import Audit, Outcome
from shapcheck.audits.review.evidence import Evidence
from shapcheck.audits.review.reasons import Reasons
from shapcheck.audits.rules import rules_of
from shapcheck.audits.runners import ExplainerRunner
from shapcheck.audits.stored import Stored
from shapcheck.audits.stored.runner import StoredRunner
from shapcheck.audits.user_rows import judge_user_rows
from shapcheck.checks.tolerance import Tolerance
from shapcheck.checks.trial import precision_for
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Precision
from shapcheck.games import PathDependent
from shapcheck.models import Problem, Truth
from shapcheck.models.exact import labelled
from shapcheck.models.model import Work
from shapcheck.patterns.inputs import names_of
from shapcheck.runners.spares import Limits
from shapcheck.runners.targets import Target
from shapcheck.tables.containers import is_frame
from shapcheck.tables.schema import Schema
from shapcheck.trees.shapley import Progress

_STEPS = 1000
_OTHER_GAME = (
    "If the values were computed with a background, pass that very background. "
    "Without one, they are held to the path-dependent game."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """See `shapcheck.audit`. It has a target or stored values. With `limits`, workers are used."""

    target: Target | None
    stored: Stored | None
    top: int
    precision: Precision | None
    decimals: int | None
    tolerance: float | None
    search: bool
    structure: bool
    seed: int
    work: Work
    limits: Limits | None


def run_audit(problem: Problem, options: Options) -> tuple[Audit, Attribution, Reasons]:
    """What was found, without versions, the exact values in the order of X, and the reasons."""
    target, model = options.target, problem.model
    order = np.argsort(model.schema.places("X", problem.X))
    names, case = feature_names(model.schema, problem.X), _case(problem, target)
    implied = precision_for(target.explainer, case) if target else "float32"
    tolerance = Tolerance(options.precision or implied, options.decimals, options.tolerance)
    runner: ExplainerRunner | StoredRunner
    if target is None:
        assert options.stored is not None
        runner = StoredRunner(options.stored, order, tolerance)
    else:
        check_claims(target, case)
        runner = ExplainerRunner(target, case.build(), options.limits, options.work.n_jobs)
    features = tuple(names[j] for j in order)
    evidence = Evidence(problem.X, features, options.top)
    advance = _meter(options.work.progress)
    with closing(runner):
        progress = _shares(advance, 0.2 if target else 0.4)
        truth = Truth.of(problem, replace(options.work, progress=progress))
        aligned = _in_order(truth, case, order)
        auditor = Auditor(
            case, aligned, runner, tolerance, features, options.seed, advance, evidence
        )
        own, generated = _judged(auditor, is_searched=options.search and target is not None)
    notes = [f"The explainer changed its copy of {what}." for what in sorted(runner.changed)]
    if isinstance(runner, StoredRunner):
        own = runner.with_cause(own, truth)
    is_puzzling = target is None and own.status == "failed" and not own.cause
    if (
        is_puzzling
        and isinstance(problem.game, PathDependent)
        and 2 * own.tallies[0].wrong > own.rows
    ):
        notes.append(_OTHER_GAME)
    rules, source = rules_of(problem, names, options.work.n_jobs) if options.structure else ((), "")
    advance(1)
    found = Audit(
        explainer=target.label if target else None,
        model=case.model.describe(),
        features=features,
        background=problem.game.background_size or None,
        seed=options.seed,
        versions={},
        notes=tuple(filter(None, [*notes, model.convention(problem.game), source])),
        own=own,
        generated=generated,
        rules=rules,
        given_rows=len(truth),
        decimals=None if options.decimals is None else int(options.decimals),
        tolerance=options.tolerance and float(options.tolerance),
    )
    return evidence.added_to(found, truth, options.stored), labelled(truth), evidence.reasons


def feature_names(schema: Schema, X: Any) -> tuple[str, ...]:
    """The names of the columns of X."""
    return names_of(X, None if is_frame(X) else schema.names, schema.width)


def _case(problem: Problem, target: Target | None) -> UserCase:
    model, game = problem.model, problem.game
    assert model.origin is not None
    background = None if game.background is None else model.schema.aligned(game.background)
    container = "array" if target and "strided" in target.explainer.unsupported else "as given"
    case = UserCase(
        model=UserModel(
            model, model.origin.all_outputs or model.n_outputs, model.origin.chosen_output
        ),
        X=model.schema.aligned(problem.X),
        background=background,
        model_class=model.schema.model_class,
        containers=(container, container),
        positions=np.arange(problem.X.shape[0]),
        background_positions=np.arange(game.background_size),
        is_background_fixed=target is None or "background" not in target.explainer.arguments,
    )
    return case.with_game(replace(game, background=background))


def _in_order(truth: Truth, case: UserCase, order: Ints) -> Truth:
    """The truth with its columns in the model's order, which is how an explainer gets them."""
    exact = truth.attribution.with_columns(order)
    problem = replace(truth.problem, X=case.X, game=case.game)
    return replace(truth, problem=problem, values=exact.values, interactions=exact.interactions)


def _judged(auditor: Auditor, *, is_searched: bool) -> tuple[Outcome, tuple[Outcome, ...]]:
    try:
        probes = search.prepare(auditor) if is_searched else None
    except UsageError as error:
        skipped = Outcome(search.CONTROL.name, "skipped", f"No rows could be generated. {error}")
        return judge_user_rows(auditor), (skipped,)
    own = judge_user_rows(auditor)
    # After a refusal of all rows, or by another convention, generated rows would repeat that.
    is_settled = own.status == "unjudged" and (own.wrong_rows or not own.rows)
    if probes is None or is_settled or auditor.runner.has_hung:
        return own, ()
    return own, tuple(search.search(auditor, probes, own))


def _shares(advance: Callable[[float], None], share: float) -> Progress:
    """A `progress` function for one part of the work."""
    last = 0

    def progress(done: int, total: int) -> None:
        nonlocal last
        advance(share * (done - last) / total)
        last = done

    return progress


def _meter(progress: Progress | None) -> Callable[[float], None]:
    """A function that takes each further share of the work, and tells `progress` the total."""
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = min(1.0, done + share)
        if progress is not None:
            progress(int(done * _STEPS), _STEPS)

    return advance
