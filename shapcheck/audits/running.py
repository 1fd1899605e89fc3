"""One audit from start to end.

1. Find what the values are of: the given model, a model inside it, or a pipeline's last step.
2. Compute the truth of the user's rows once, or plan to sample it.
3. Put the user's rows, and then the probes, through the engine's loop.
4. Collect the results and the notes in an `Audit`.
"""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck import adapters
from shapcheck.adapters import shap_maskers
from shapcheck.audits import causes, explainers, inner, networks, objects, owen
from shapcheck.audits.case import UserCase, UserFunction, UserModel
from shapcheck.audits.masked.running import audit_masked, refuse_bare_texts
from shapcheck.audits.notes import meaning_of, rules_of, with_way_to_true_values
from shapcheck.audits.options import AuditOptions
from shapcheck.audits.results import Audit, Reference
from shapcheck.audits.review.differences import Reasons
from shapcheck.audits.review.evidence import ReviewCollector, with_pipeline
from shapcheck.audits.runners import AuditRunner, CommandRunner, ExplainerRunner, StoredRunner
from shapcheck.audits.samplers import SamplerRows
from shapcheck.audits.search import judge_with_probes
from shapcheck.audits.stored import Stored, read_stored
from shapcheck.audits.stored.rows import key_names, key_of, keyed, without_key
from shapcheck.audits.stored_rows import StoredRows, columns_summed, describe_sums, summed_truths
from shapcheck.audits.user_rows import UserRows
from shapcheck.checks.tolerance import Tolerance
from shapcheck.checks.trial import precision_for
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import Attribution, term_count, term_names, with_players
from shapcheck.contract.errors import UsageError
from shapcheck.contract.kinds import CALLABLES, TREE_LIBRARIES
from shapcheck.engine.config import RunConfig
from shapcheck.engine.loop import run_checks
from shapcheck.engine.results import Result
from shapcheck.games import Work
from shapcheck.patterns.inputs import names_of
from shapcheck.runners import worker
from shapcheck.runners.command import Command
from shapcheck.runners.targets import Target
from shapcheck.runners.worker import Limits
from shapcheck.scenarios import hazards_including
from shapcheck.tables.cells import Codebook
from shapcheck.tables.containers import is_frame
from shapcheck.trees.shapley import Progress
from shapcheck.trees.shapley.resources import count_workers
from shapcheck.truth import Problem, Truth, labelled
from shapcheck.truth.screen import COARSEST, affordable, resolutions

# The total that the user's `progress` function is given.
_STEPS = 1000
_WORST_FIRST = ("failed", "unjudged", "skipped", "passed")


def run_audit(given: AuditOptions) -> tuple[Audit, Attribution | None, Reasons | None]:
    """Run an audit. Returns its findings, any exact values, and the rows whose reasons differ."""
    if masked := shap_maskers.read(given.explainer):
        return *audit_masked(replace(given, seed=int(given.seed)), masked), None
    refuse_bare_texts(given)
    given = inner.opened(given)
    labels = key_of(given.X, given.key)
    given = replace(
        given,
        X=without_key(given.model, given.X, given.key),
        background=without_key(given.model, given.background, given.key),
        explainer=adapters.read_object(given.explainer) or given.explainer,
        seed=int(given.seed),
    ).with_stored_hierarchy()
    given = networks.opened(given)

    def read_values(problem: Problem) -> Stored:
        key = key_names(given.key)
        return read_stored(keyed(problem, labels), given.values, given.base, key, given.reasons)

    whole = inner.resolve(given, None if given.values is None else read_values)
    if given.values is None:
        options, problem = explainers.resolve(whole)
        stored, problem = None, keyed(problem, labels)
        is_last_step = options.model is not whole.model
    else:
        options, posed = whole, whole.problem()
        stored = options.as_terms(read_values(posed))
        problem, is_last_step = stored.problem, stored.problem.model is not posed.model

    found, exact, reasons = _audit(problem, options, stored, given)
    if is_last_step:
        step = "the pipeline's last step on its transformed columns"
        explained = f"{step}, in {options.explained}" if options.explained else step
        found = with_pipeline(found, given.model, given.X, given.background)
        found = replace(found, explained=explained)
    if not (found.passed or found.failures) and problem.advice:
        found = replace(found, notes=(*found.notes, problem.advice))
    found = with_way_to_true_values(found, problem, has_exact=exact is not None)
    return found, exact, reasons


def _audit(
    problem: Problem, options: AuditOptions, stored: Stored | None, given: AuditOptions
) -> tuple[Audit, Attribution | None, Reasons]:
    """Audit the values of a settled problem. `given` has the options as the user passed them."""
    target, names = options.target, _player_names(problem)
    hazards, meter = hazards_including(options.include), _Meter(options.progress)
    # An explainer gets its columns in the model's order, so they are judged in that order.
    order = np.argsort(problem.model.schema.places("X", problem.X))
    order = order if problem.game.groups is None else np.arange(len(names))
    case, features = _case(problem.aligned(), target), tuple(names[j] for j in order)
    implied = precision_for(target.explainer, case) if target else "float32"
    tolerance = Tolerance(options.precision or implied, options.decimals, options.tolerance)
    columns = term_names(features, term_count(len(features), problem.index.order))
    new_review = partial(
        ReviewCollector, (stored or problem).X, columns, options.top, options.reasons
    )
    review, chosen = new_review(), problem
    work = Work(options.n_jobs, None, options.time_limit)

    runner = StoredRunner(stored, order) if stored else _explainer_runner(options, problem, case)
    with closing(runner):
        if (rows := options.sampled_rows(problem.X.shape[0])) is not None:
            chosen, case = problem.with_rows(rows), case.with_rows(rows)
        on_truth = meter.part(0.2 if target else 0.4)
        truth, screen = affordable(chosen, replace(work, progress=on_truth), options.seed)
        kind: Any = SamplerRows if runner.explainer.sampling else UserRows
        new_source = partial(
            partial(StoredRows, stored=stored, order=order, given=given) if stored else kind,
            options,
            case,
            tolerance=tolerance,
            names=features,
            screen=screen,
        )
        source = new_source(_in_order(truth, order), runner, review=review, on_progress=meter.add)
        # A sampler's noise would hide what the probes show.
        if options.search and not (runner.is_stored or runner.explainer.sampling):
            own, generated = judge_with_probes(source, hazards)
        else:
            own, generated = run_checks(source), []

    scope = ""
    if isinstance(source, StoredRows):
        # Sums over columns are judged as such where the user named the groups, and else only named.
        may_be_sums = own.wrong_rows and (problem.game.groups or source.listing)
        for sums in summed_truths(truth, work) if may_be_sums and not screen else ():
            other_review = new_review()
            as_sums = run_checks(new_source(_in_order(sums, order), runner, review=other_review))
            if problem.game.groups and len(as_sums.wrong_rows) < len(own.wrong_rows):
                own, review, scope = as_sums, other_review, describe_sums(sums, truth)
            elif as_sums.status == "passed":
                own = own.following(columns_summed(sums, truth))
            if not as_sums.wrong_rows:
                break
        scope = ", and ".join(filter(None, [scope, source.scope()]))
        options = options.with_notes(*source.notes())

    # An explainer's ways can run different code, so a pass needs them all. They share the truth.
    others = explainers.other_ways(target, case) if target else []
    if target and (others or target.explainer.way_name):
        first = target.explainer.way_name or target.label
        results, reviews = {first: own}, {first: review}
        for way in others:
            name = way.explainer.way_name if target.explainer.way_name else way.label
            reviews[name] = new_review()
            with closing(_explainer_runner(replace(options, target=way), problem, case)) as other:
                results[name] = run_checks(new_source(source.truth, other, review=reviews[name]))
        worst, own = _worst_call(results)
        review, generated = reviews[worst], [_with_call(each, first) for each in generated]

    if screen:
        # The screen has filled in the values, with their players in the model's order.
        truth = replace(_in_order(source.truth, np.argsort(order)), problem=chosen)
    fine = np.flatnonzero(resolutions(truth) <= COARSEST)
    reliable = truth[fine] if 0 < len(fine) < len(truth) else truth
    if stored and fine.size and not stored.is_partial:
        own = _with_stored_cause(
            own, stored, reliable, tolerance, has_key=bool(key_names(given.key))
        )
    rules, rules_note = rules_of(problem, names, work) if options.structure else ((), "")
    convention = problem.model.convention(problem.game) or ""
    options = options.with_notes(objects.background_note(options, reliable), convention, rules_note)
    options = options.with_notes(
        owen.budget_note(options, truth) if own.check == "values" else "", owen.distance_note(truth)
    )
    found = Audit(
        explainer=target.label if target else None,
        model=case.model.describe(),
        features=features,
        background=problem.game.background_size or None,
        seed=options.seed,
        versions={},
        notes=options.notes,
        own=own,
        generated=tuple(generated),
        rules=rules,
        given_rows=problem.X.shape[0],
        decimals=None if options.decimals is None else int(options.decimals),
        tolerance=options.tolerance and float(options.tolerance),
        meaning=tuple(meaning_of(truth)),
        reference=Reference(*screen.coverage(truth)) if screen else None,
        explained=options.explained,
        sample=None if rows is None else len(rows),
        scope=scope,
    )
    meter.add(1)
    is_exact = len(truth) == found.given_rows and truth.margin is None
    exact = labelled(truth) if is_exact else None
    return review.added_to(found, truth, stored), exact, review.reasons


def _player_names(problem: Problem) -> tuple[str, ...]:
    X, schema = problem.X, problem.model.schema
    if problem.names is not None:
        return problem.names
    return names_of(X, None if is_frame(X) else schema.names, schema.width)


def _case(problem: Problem, target: Target | None) -> UserCase:
    """Make the engine's case from a problem whose columns are in the model's order."""
    model, game = problem.model, problem.game
    assert model.origin is not None
    takes_model = target is not None and "model" in target.explainer.arguments
    outputs = model.origin.all_outputs or model.n_outputs
    spec = UserModel(model, outputs, model.origin.chosen_output, is_passed=takes_model)
    if target and takes_model and explainers.class_for(target.explainer, model) in CALLABLES:
        book = Codebook(problem.tables)
        spec = UserFunction(model, model.n_outputs, book=book)
    # A function is on its scale already. An explainer of the object can ask for the scale.
    is_told = target and type(spec) is UserModel and "model_output" in target.explainer.settings
    container = "array" if target and "strided" in target.explainer.unsupported else "as given"
    case = UserCase(
        model=spec,
        X=problem.X,
        background=game.background,
        model_class=model.schema.model_class,
        containers=(container, container),
        positions=np.arange(problem.X.shape[0]),
        background_positions=np.arange(game.background_size),
        is_background_fixed=target is None or "background" not in target.explainer.arguments,
        offset=problem.offset,
        model_output="probability"
        if is_told and model.origin.model_output == "probability"
        else None,
    )
    return case.with_game(game)


def _explainer_runner(options: AuditOptions, problem: Problem, case: UserCase) -> AuditRunner:
    """The runner for the options' target. Raises if it does not claim the case."""
    target, interactions = options.target, problem.index.interactions
    assert target is not None
    if isinstance(target.explainer.function, Command):
        # The user's float32 rows reach a command as float64, so it need not claim them.
        declined = target.explainer.unsupported - {"float32"}
        target = replace(target, explainer=replace(target.explainer, unsupported=declined))
        explainers.check_claims(target, case)
        own = Limits(options.timeout or RunConfig.timeout, options.memory)
        return CommandRunner(target, case.build(), interactions=interactions, limits=own)
    limits = Limits(options.timeout, options.memory) if _isolates(options, target, case) else None
    explainers.check_claims(target, case)
    if isinstance(case.model, UserFunction):
        # The function that stands for the model cannot be sent to another process.
        return ExplainerRunner(target, case.build(), interactions=interactions)
    return ExplainerRunner(
        target, case.build(), interactions=interactions, limits=limits, n_jobs=options.n_jobs
    )


def _isolates(options: AuditOptions, target: Target, case: UserCase) -> bool:
    """Whether to call the explainer in a worker process."""
    wanted = options.isolate
    if wanted and target.locator is None:
        raise UsageError(
            f"The audit runs {target.label} in a separate process, which cannot import it. Define "
            "it at a module's top level."
        )
    if wanted is None:
        # shap corrupts memory on some real models, which must not end the user's process.
        is_built_in = target.locator is not None and target.locator.name in adapters.LABELS
        is_importable = type(case.build()).__module__.partition(".")[0] in TREE_LIBRARIES
        wanted = is_built_in and is_importable and count_workers(options.n_jobs) == 1
    return wanted and worker.AVAILABLE


def _in_order(truth: Truth, order: Ints) -> Truth:
    """The truth with its columns in the model's order, which is how an explainer gets them."""
    exact, problem = with_players(truth.attribution, order), truth.problem.aligned()
    return replace(truth, problem=problem, values=exact.values, interactions=exact.interactions)


def _worst_call(results: Mapping[str, Result]) -> tuple[str, Result]:
    """Pick the way with the worst result, and point the user to one that passed."""
    worst = min(results, key=lambda call: _WORST_FIRST.index(results[call].status))
    own, right = results[worst], [call for call in results if results[call].status == "passed"]
    if right and own.status != "passed":
        advice = f"Call {right[0]} instead, which passed on the same rows."
        if own.failure:
            own = replace(own, failure=replace(own.failure, remedy=advice))
        else:
            own = replace(own, reason=f"The call was {worst}. {own.reason} {advice}")
    return worst, _with_call(own, worst)


def _with_call(result: Result, call: str) -> Result:
    """Name the way of calling in the message of a failure."""
    if (failure := result.failure) is None:
        return result
    fault = replace(failure.fault, message=f"{failure.fault.message} The call was {call}.")
    return replace(result, failure=replace(failure, fault=fault))


def _with_stored_cause(
    own: Result, stored: Stored, truth: Truth, tolerance: Tolerance, *, has_key: bool
) -> Result:
    """Check whether wrong stored values are only in another order. `truth` is in that of X."""
    if own.failure is None or own.check != "values":
        return own
    given, wrong = stored.attribution.values, np.array(own.wrong_rows)
    cause = causes.columns_reordered(
        stored.problem, given, wrong, tolerance, is_labelled=stored.is_labelled
    )
    if cause and cause.is_convention:
        return own.following(cause)
    # Two rows that changed places look reversed, when only the wrong ones are looked at.
    is_explained = own.cause and len(wrong) == own.rows
    if not (cause or is_explained) and len(truth) == len(given):
        cause = causes.rows_reordered(truth, given, wrong, tolerance)
        if cause and has_key:
            cause = replace(
                cause,
                sentence="The values are right, but they are stored under the keys of other rows.",
                workaround="Fix the step of your export that attaches the keys to the values. It "
                "probably joins them by position after the rows were sorted or filtered.",
            )
    if cause is None:
        return own
    return replace(own, failure=replace(own.failure.with_cause(cause), remedy=cause.workaround))


class _Meter:
    """Adds up the fractions of the audit that are done, and tells the user's `progress`."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._done = progress, 0.0

    def add(self, fraction: float) -> None:
        self._done = min(1.0, self._done + fraction)
        if self._progress is not None:
            self._progress(int(self._done * _STEPS), _STEPS)

    def part(self, fraction: float) -> Progress:
        """A `progress` function for a step that is this fraction of the audit."""
        last = 0.0

        def progress(done: int, total: int) -> None:
            nonlocal last
            self.add(fraction * max(0.0, done / total - last))
            last = max(last, done / total)

        return progress
