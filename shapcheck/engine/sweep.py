"""The quick and default profiles draw the same cases on every run.

That holds with or without xdist, and whatever local code is imported. These can still change a
verdict:

- Another version of a model library can fit another model, and another version of shapcheck can
  draw other cases. Pin both, as you pin other test tools.
- A saved case under `.shapcheck/` runs first, and a fresh checkout has none.
- An explainer that damages memory behaves differently each time. A baseline allows for that.
- How far sizes grow depends on processor time, so a fault at the limit of what a slow explainer can
  afford may show only on a faster machine. An update of the baseline allows three times as long, so
  that it meets such a fault first. That size then runs on every machine.

Implementation:

This module draws the cases of a scenario, and makes a trial of each. Most scenarios have fixed
cases, one for each edge value, and then random ones. A scenario of sizes gets its trials from
`ladders`, and one that mixes hazards from `mixtures`.

The cases depend on the seed and on nothing else. Hypothesis's own backend mixes in constants that
it finds in local modules, so an unrelated edit would change the cases and with them a verdict.
`examples` therefore draws through `backend`, which makes the same choices everywhere.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import cycle, islice
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.checks import Trial
from shapcheck.contract.errors import UsageError
from shapcheck.contract.kinds import TORCH, library_of
from shapcheck.engine.config import RunConfig
from shapcheck.engine.judging import has_wrong_output
from shapcheck.engine.ladders import Attempter, Climber
from shapcheck.engine.mixtures import Mixer
from shapcheck.engine.plan import Unit
from shapcheck.scenarios import Scope
from shapcheck.scenarios.mixtures import MixedScenario

_REDRAWS = 24


class Sweep:
    """The trials of one unit. They are cached, so its later checks make few calls or none."""

    def __init__(self, unit: Unit, config: RunConfig, runner: Attempter) -> None:
        self.unit, self._config, self._runner = unit, config, runner
        self._kept: dict[object, Trial] = {}
        self._edges: dict[object, list[Any]] = {}
        self._repeats: dict[Trial, Trial] = {}
        self._variants: dict[RunConfig, Sweep] = {}
        self._sharer: Sweep | None = None
        ladder = unit.scenario.ladder
        self.climber = Climber(unit, ladder, config, runner, self._rung) if ladder else None
        self.mixer = (
            Mixer(unit, unit.scenario, config, runner)
            if isinstance(unit.scenario, MixedScenario)
            else None
        )

    def trials(self, *, interactions: bool) -> Iterator[Trial]:
        if self.climber:
            yield from self.climber.trials(interactions=interactions)
        elif self.mixer:
            yield from islice(self.mixer.trials(), self._config.effort.mixtures)
        else:
            yield from self.fixed
            yield from self._searched

    def variant(self, profile: str, seed: int) -> "Sweep":
        """The unit's trials in another profile and seed. A case that both have is called once."""
        config = replace(self._config, profile=profile, seed=seed)
        if config == self._config:
            return self
        if config not in self._variants:
            other = self._variants[config] = Sweep(self.unit, config, self._runner)
            # The quick profile's cases are the first ones of the default profile.
            if seed == self._config.seed and "thorough" not in (profile, self._config.profile):
                other._sharer, other._edges, other.mixer = self, self._edges, self.mixer
                if other.climber and self.climber:
                    other.climber.share_trials_of(self.climber)
        return self._variants[config]

    def repeated(self, trial: Trial) -> Trial:
        """A second trial of the same case, which calls the explainer anew."""
        return self._repeats.setdefault(trial, replace(trial, _replies={}))

    def stored(self, case: Case, seed: int) -> Trial | None:
        """The trial for a saved case, or None if the explainer no longer claims such a case."""
        for scope in self.unit.scopes:
            admitted = scope.admit(case) if scope.model_class == case.model_class else None
            if admitted is not None and admitted.key == case.key:
                trial = Trial(self.unit.target.explainer, case, self._runner, seed)
                return self._kept.setdefault((case.key, seed), trial)
        return None

    def redrawn(self, trial: Trial) -> Iterator[Trial]:
        """Yield new trials like this one: the same model class and, if known, the same edge."""
        if self.mixer:
            yield from self.mixer.redrawn(trial)
            return
        edges = self._edges.get(trial.case.key)
        if edges is None and not self.climber:
            # A random or saved case is taken to be of the first edge that goes wrong itself.
            failing = (each for each in self.fixed if has_wrong_output(each))
            edges = [edge for each in failing for edge in self._edges[each.case.key]][:1] or None
        scopes = [each for each in self.unit.scopes if each.model_class == trial.case.model_class]
        for at in range(_REDRAWS if edges or not self.climber else 0):
            for scope in scopes:
                own = [e for e in self.unit.scenario.edges_for(scope) if e in (edges or ())]
                yield from self._drawn(
                    scope, edges if self.climber else own or None, 1, f"fresh {at}"
                )

    @cached_property
    def fixed(self) -> list[Trial]:
        """The trials for the scenario's edges. Every model class gets the first few of them."""
        if self._sharer is not None:
            return self._sharer.fixed
        scenario, shared = self.unit.scenario, self._config.effort.shared_edges
        shared = shared and (1 if scenario.is_plain else shared)
        # Edges are told apart by identity, since they need not be comparable.
        own = {s: [id(edge) for edge in scenario.edges_for(s)] for s in self.unit.scopes}
        trials = []
        for index, edge in enumerate(scenario.edges):
            able = [scope for scope, edges in own.items() if id(edge) in edges]
            first = [scope for scope in able if id(edge) in own[scope][:shared]]
            for scope in first or able[index % max(len(able), 1) :][:1]:
                trials += self._drawn(scope, [edge], 1, f"fixed {index}")
        return trials

    @cached_property
    def _searched(self) -> list[Trial]:
        unit, config = self.unit, self._config
        explainer, library = unit.target.explainer, library_of(unit.scopes[0].model_class)
        # The classes of one library share a search, and each of a sampler's cases takes many calls.
        scopes = (Scope.of(explainer, c) for c in explainer.classes if library_of(c) == library)
        alike, seed = list(filter(unit.scenario.fits, scopes)), f"seed {config.seed}"
        random.Random(f"{seed}/{unit.scenario.name}").shuffle(alike)
        # Each call of a torch module has a high fixed cost.
        cost = (1 + explainer.sampling) * (4 if library == TORCH else 1)
        total = math.ceil(config.effort.search * unit.scenario.search / cost)
        counts = Counter(islice(cycle(alike), total))
        return [trial for s in unit.scopes for trial in self._drawn(s, None, counts[s], seed)]

    def _drawn(self, scope: Scope, edges: list[Any] | None, count: int, seed: str) -> list[Trial]:
        scenario, explainer = self.unit.scenario, self.unit.target.explainer
        seed = f"{seed}/{scope.model_class}/{scenario.name}"
        cases = examples(scenario.attempts(scope, edges), count, seed)
        self._edges |= {case.key: edges for case in cases if case and edges}
        seeds = random.Random(f"{self._config.seed}/{seed}")
        return [Trial(explainer, c, self._runner, seeds.randrange(2**31)) for c in cases if c]

    def _rung(self, scope: Scope, size: int) -> Trial | None:
        return next(iter(self._drawn(scope, [size], 1, f"seed {self._config.seed}/{size}")), None)


T = TypeVar("T")

_TESTED_HYPOTHESIS = "6.179.0"
# A strategy may reject what it has drawn.
_TRIES = 50


def examples(strategy: st.SearchStrategy[T], count: int, seed: str) -> list[T]:
    """Draw up to `count` examples from a strategy. They depend on the seed alone."""
    if not count:
        return []
    _require_backend()
    return _draw(strategy, count, seed)


@cache
def _require_backend() -> None:
    """Try each kind of choice, so that a change in Hypothesis is not blamed on a scenario."""
    # Without an alphabet, Hypothesis takes seconds to list the characters that UTF-8 can hold.
    choices = st.tuples(st.booleans(), st.integers(), st.floats(), st.text("ab"), st.binary())
    try:
        first, again, other = (_draw(choices, 2, seed) for seed in ("one", "one", "two"))
    except Exception as error:
        raise _incompatible(f"{type(error).__name__}: {error}") from error
    if len(first) != 2 or first != again or first == other:
        raise _incompatible("the draws do not follow the seed")


def _incompatible(problem: str) -> UsageError:
    return UsageError(
        f"shapcheck cannot draw cases with Hypothesis {hypothesis.__version__}, whose interface "
        f"for backends has changed ({problem}). This is no fault of the explainer. Upgrade "
        f'shapcheck, or run: pip install "hypothesis=={_TESTED_HYPOTHESIS}"'
    )


def _draw(strategy: st.SearchStrategy[T], count: int, seed: str) -> list[T]:
    # The import can fail with a new Hypothesis, which `_require_backend` then explains.
    from shapcheck.engine import backend

    return list(islice(backend.draws(strategy, random.Random(seed), _TRIES * count), count))
