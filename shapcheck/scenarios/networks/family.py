"""Makes a scenario of a way to build networks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case, Network
from shapcheck.contract import kinds
from shapcheck.scenarios.draws import seeded
from shapcheck.scenarios.networks.weights import Builder
from shapcheck.scenarios.ordinary import case_for
from shapcheck.scenarios.scenario import Scenario, declare
from shapcheck.scenarios.scope import Scope

Maker = Callable[[Builder, Any], Network]


def family(
    edges: Iterable[Any] = (None,),
    *,
    name: str = "",
    summary: str = "",
    traits: Iterable[str] = (),
    groups: Iterable[str] = (),
    for_all: bool = False,
) -> Callable[[Maker], Scenario]:
    """For a function `(builder, edge) -> Network`, whose docstring describes it.

    Args:
        for_all: Whether an explainer that only evaluates its model gets it too.
    """

    def fits(scope: Scope) -> bool:
        return scope.reads_layers or (for_all and scope.model_class == kinds.TORCH)

    def scenario(maker: Maker) -> Scenario:
        def make(draw: st.DrawFn, scope: Scope, edge: Any) -> Case:
            random, width = seeded(draw), scope.width(4)
            used = sorted(random.sample(range(width), min(width, max(2, width - 1))))
            case = case_for(random, scope, maker(Builder(random, width, used), edge))
            assert case.background is not None
            # The first two rows lie on both sides of each unit's bend, and then share a value.
            X, background = case.X.copy(), case.background.copy()
            X[0] = np.copysign(1.75, X[0])
            background[0], background[1, used[0]] = -X[0], X[1, used[0]]
            return replace(case, X=X, background=background)

        make.__doc__, title = summary or maker.__doc__, name or maker.__name__.replace("_", "-")
        options: dict[str, Any] = {"traits": traits, "groups": ["axioms", *groups]}
        return replace(declare(name=title, edges=edges, fits=fits, **options)(make), hazard=title)

    return scenario
