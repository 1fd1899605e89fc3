"""Recognises an exception that only shows an undeclared limit, such as no DataFrame support."""

from dataclasses import MISSING, fields, replace
from functools import cached_property

from shapcheck import adapters
from shapcheck.cases import ViewCase
from shapcheck.checks import Fault, Trial
from shapcheck.checks.trial import Runner
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError
from shapcheck.contract.explainer import Explainer
from shapcheck.engine.plan import Unit
from shapcheck.engine.results import Failure, Limit
from shapcheck.engine.sweep import examples
from shapcheck.runners.command import PYTHON_ONLY, Command
from shapcheck.scenarios import Scope, ordinary_cases
from shapcheck.scenarios.scenario import holds_oracles

# An explainer that needs more features than this has a fault, and no limit.
_WIDEST_MINIMUM = 4


class LimitFinder:
    """Finds the limits in one unit. It names one only if the explainer answers within it."""

    def __init__(self, unit: Unit, runner: Runner) -> None:
        self._unit, self._explainer, self._runner = unit, unit.target.explainer, runner

    def limit(self, failure: Failure) -> Limit | None:
        case = failure.case
        assert case is not None
        if failure.fault.kind not in ("raised", "malformed") or is_built_in(
            self._unit.target.label
        ):
            return None
        if isinstance(case, ViewCase) and case.containers == ("array", "array"):
            return None
        trial = Trial(self._explainer, case, self._runner, failure.seed)
        arrays = replace(case, containers=("array", "array"))
        traits = tuple(sorted(case.traits - arrays.traits))
        try:
            outcome = trial.reply().outcome
            if not isinstance(outcome, Fault):
                return None
            plain = trial.with_case(arrays).reply().outcome
            limit = Limit(_declaration(self._explainer), traits)
            if isinstance(plain, Attribution):
                return limit
            if case.n_features >= _WIDEST_MINIMUM or case.n_features >= self._least_width:
                return None
        except OracleError:
            # Some models take their rows in one container only.
            return None
        # The case is too narrow. Its container is a second limit if it makes another exception.
        is_same = isinstance(plain, Fault) and (plain.key, plain.place) == (
            outcome.key,
            outcome.place,
        )
        return replace(limit, unsupported=() if is_same else traits, min_features=self._least_width)

    @cached_property
    def _least_width(self) -> int:
        """The fewest features at which an ordinary case is answered, or 0 if none is."""
        scopes = (Scope.of(self._explainer, name) for name in self._explainer.classes)
        own = [scope for scope in (*self._unit.scopes, *scopes) if holds_oracles(scope)]
        for width in range(1, _WIDEST_MINIMUM + 1) if own else ():
            (drawn,) = examples(ordinary_cases(own[0], features=width), 1, "width")
            case = own[0].admit(drawn)
            if case and _answers(Trial(self._explainer, case, self._runner)):
                return case.n_features
        return 0


def is_built_in(label: str) -> bool:
    """Whether the label names a built-in explainer, whose declaration users cannot change."""
    return label.partition("@")[0] in adapters.LABELS


def _answers(trial: Trial) -> bool:
    return isinstance(trial.reply().outcome, Attribution)


def _declaration(explainer: Explainer) -> dict[str, object]:
    """The options that differ from their defaults, as plain data."""
    options: dict[str, object] = {}
    for field in fields(explainer):
        value = getattr(explainer, field.name)
        if field.name == "unsupported" and isinstance(explainer.function, Command):
            value -= PYTHON_ONLY
        is_set = field.default is MISSING or value != field.default
        if is_set and field.name in explainer.options:
            options[field.name] = sorted(value) if isinstance(value, frozenset) else value
    return options
