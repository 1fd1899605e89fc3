"""One audit from start to end."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.audits import own, reference
from shapcheck.audits.callers import Callers
from shapcheck.audits.claims import check_claims
from shapcheck.audits.isolation import Limits
from shapcheck.audits.reference import Reference, Tolerance
from shapcheck.audits.results import Audit, Outcome
from shapcheck.audits.rules import rules_of
from shapcheck.audits.search import search
from shapcheck.audits.session import Session
from shapcheck.audits.stored import read_stored
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.explainer import Precision
from shapcheck.patterns.inputs import names_of
from shapcheck.patterns.rules import Structure
from shapcheck.runners.targets import Target
from shapcheck.tables.containers import is_frame
from shapcheck.trees import formats
from shapcheck.trees.model import TreeModel
from shapcheck.trees.shapley import Progress, check_request
from shapcheck.trees.truth import explain_model

_STEPS = 1000
_OTHER_GAME = (
    "If the values were computed with a background, pass that very background. "
    "Without one, they are held to the path-dependent game."
)


@dataclass(frozen=True, eq=False)
class Request:
    """See `shapcheck.audit`. It has a target or stored values. With `limits`, workers are used."""

    model: Any
    X: Any
    background: Any
    target: Target | None
    values: Any
    base: Any
    output: int | None
    precision: Precision
    interactions: bool
    structure: bool
    seed: int
    n_jobs: int | None
    progress: Progress | None
    limits: Limits | None = None

    def run(self) -> tuple[Audit, Attribution]:
        """What was found, without versions, and the exact values in the column order of X."""
        whole = formats.read(self.model)
        read = whole if self.output is None else reference.one_output(whole, self.output)
        X = read.schema.as_table("X", self.X)
        background = (
            None if self.background is None else read.schema.as_table("background", self.background)
        )
        order = np.argsort(read.schema.places("X", X))
        check_request(read.ensemble, X, background, self.interactions)
        names, stored = feature_names(read, X), None
        if self.target is None:
            stored = read_stored(self.values, self.base, X, names, read.ensemble.n_outputs)
            stored = reference.with_columns(reference.with_outputs(stored), order)
        else:
            check_claims(self.target, whole, X, background)
        advance = _meter(self.progress)
        exact, truth = self._truth(read, X, background, order, advance)
        tolerance = Tolerance.of(truth, self.precision)
        session = Session(truth, tolerance, tuple(names[j] for j in order), self.seed, advance)
        if stored is None:
            verdict, generated, notes = self._of_explainer(session, whole.ensemble.n_outputs)
        else:
            verdict, generated, notes = self._of_stored(session, stored)
        rules: tuple[Structure, ...] = ()
        if self.structure:
            rules, source = rules_of(read, X, background, names, self.n_jobs)
            notes.append(source)
        advance(1)
        return Audit(
            explainer=self.target.label if self.target else None,
            model=_title(self.model, read),
            features=session.names,
            background=None if background is None else background.shape[0],
            seed=self.seed,
            versions={},
            notes=tuple(notes),
            own=self._complete(verdict),
            generated=generated,
            rules=rules,
        ), exact

    def _truth(
        self, read: TreeModel, X: Any, background: Any, order: Any, advance: Callable[[float], None]
    ) -> tuple[Attribution, Reference]:
        share, last = 0.2 if self.target else 0.9, 0

        def progress(done: int, total: int) -> None:
            nonlocal last
            advance(share * (done - last) / total)
            last = done

        exact, prediction = explain_model(
            read,
            X,
            background,
            interactions=self.interactions,
            n_jobs=self.n_jobs,
            progress=progress,
        )
        return exact, Reference(
            read,
            read.schema.aligned(X),
            None if background is None else read.schema.aligned(background),
            reference.with_columns(reference.with_outputs(exact), order),
            prediction.reshape(len(prediction), -1),
        )

    def _of_stored(
        self, session: Session, stored: Attribution
    ) -> tuple[Outcome, tuple[Outcome, ...], list[str]]:
        verdict = own.judge_stored(session, stored)
        is_puzzling = verdict.status == "failed" and not verdict.cause and self.background is None
        is_general = verdict.tallies[0].wrong > verdict.rows / 2
        return verdict, (), [_OTHER_GAME] if is_puzzling and is_general else []

    def _of_explainer(
        self, session: Session, outputs: int
    ) -> tuple[Outcome, tuple[Outcome, ...], list[str]]:
        assert self.target is not None
        options: Any = {"output": self.output, "n_jobs": self.n_jobs, "limits": self.limits}
        with closing(Callers(self.target, self.model, outputs=outputs, **options)) as callers:
            verdict = own.judge_explainer(session, callers)
            is_worth_it = verdict.status != "unjudged" or verdict.rows
            can_search = is_worth_it and not callers.has_hung
            generated = search(session, callers, verdict) if can_search else ()
        notes = [f"The explainer changed its copy of {what}." for what in sorted(callers.changed)]
        return verdict, generated, notes

    def _complete(self, verdict: Outcome) -> Outcome:
        """A pass must cover all that was asked for."""
        aspects = {tally.aspect for tally in verdict.tallies}
        if self.interactions and verdict.status == "passed" and "interactions" not in aspects:
            reason = "The values are right, but there are no interactions to check."
            return replace(verdict, status="unjudged", reason=reason)
        return verdict


def _title(model: Any, read: TreeModel) -> str:
    library, trees = read.model_class.partition(".")[0], len(read.ensemble.trees)
    return f"{library}.{type(model).__name__} ({trees:,} tree{'s' * (trees != 1)}; {read.output})"


def feature_names(read: TreeModel, X: Any) -> tuple[str, ...]:
    """The names of the columns of X."""
    return names_of(X, None if is_frame(X) else read.feature_names, read.ensemble.n_features)


def _meter(progress: Progress | None) -> Callable[[float], None]:
    """A function that takes each further share of the work, and tells `progress` the total."""
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done = min(1.0, done + share)
        if progress is not None:
            progress(int(done * _STEPS), _STEPS)

    return advance
