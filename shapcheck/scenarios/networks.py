"""These scenarios are for `models="torch"`. Their models are networks, given layer by layer.

Each scenario tests one kind of layer. The first ones are additive or multilinear, so DeepLIFT and
integrated gradients must give the Shapley values on them. In the later ones features interact, and
these methods need only add up, and give zero to unused features.

An explainer that only evaluates its model gets `batch-norm`, `dropout`, `network-outputs`,
`multilinear` and `fully-connected`.

When a check fails, shapcheck replaces one kind of layer at a time by a plainer one, and names the
layer without which the check passes. The case is then cut down to few layers, units and rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case, Network
from shapcheck.contract import kinds
from shapcheck.networks import (
    ACTIVATIONS,
    GATES,
    RELU,
    Activation,
    BatchNorm,
    Cell,
    Chain,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Normalised,
    Pool,
    Products,
    Recurrent,
    Residual,
)
from shapcheck.scenarios.generators import NetworkBuilder, as_random, case_for
from shapcheck.scenarios.scenario import Scenario, Scope, declare

_NetworkMaker = Callable[[NetworkBuilder, Any], Network]


def _network_scenario(
    edges: Iterable[Any] = (None,),
    *,
    name: str = "",
    summary: str = "",
    traits: Iterable[str] = (),
    groups: Iterable[str] = (),
    for_black_boxes: bool = False,
) -> Callable[[_NetworkMaker], Scenario]:
    """Make a scenario of a function `(builder, edge) -> Network`, whose docstring describes it.

    Args:
        for_black_boxes: Whether an explainer that only evaluates its model gets it too.
    """

    def fits(scope: Scope) -> bool:
        return scope.reads_layers or (for_black_boxes and scope.model_class == kinds.TORCH)

    def scenario(maker: _NetworkMaker) -> Scenario:
        def make(draw: st.DrawFn, scope: Scope, edge: Any) -> Case:
            random, width = as_random(draw), scope.width(4)
            used = sorted(random.sample(range(width), min(width, max(2, width - 1))))
            case = case_for(random, scope, maker(NetworkBuilder(random, width, used), edge))
            # The first two rows lie on both sides of each unit's bend, and then share a value.
            X, background = (rows.copy() for rows in case.tables)
            X[0] = np.copysign(1.75, X[0])
            background[0], background[1, used[0]] = -X[0], X[1, used[0]]
            return replace(case, X=X, background=background)

        make.__doc__, title = summary or maker.__doc__, name or maker.__name__.replace("_", "-")
        options: dict[str, Any] = {"traits": traits, "groups": ["axioms", *groups]}
        return replace(declare(name=title, edges=edges, fits=fits, **options)(make), hazard=title)

    return scenario


def _activated(builder: NetworkBuilder, edge: tuple[Activation, int]) -> Network:
    return builder.additive(lambda: edge[:1], edge[1])


def _activation(name: str) -> Scenario:
    edges = [(Activation(name), depth) for depth in (1, 2)]
    summary = f"An additive network with nn.{name}."
    return _network_scenario(edges, name=f"activation-{name.lower()}", summary=summary)(_activated)


# The catalogue lists these before, and EACH_CELL after, the scenarios that have names here.
EACH_ACTIVATION = tuple(map(_activation, ACTIVATIONS))


@_network_scenario([1, 2], groups=["behaviour"])
def linear_layers(builder: NetworkBuilder, depth: int) -> Network:
    """A network with no activation, on which even one step of a path is exact."""
    return builder.additive(tuple, depth)


@_network_scenario(["ReLU", "Tanh", "Sigmoid"])
def functional_activation(builder: NetworkBuilder, name: str) -> Network:
    """An additive network whose `forward` calls its activation as a function."""
    return _activated(builder, (Activation(name, "functional"), 2))


@_network_scenario(["ReLU", "LeakyReLU", "ELU"])
def in_place_activation(builder: NetworkBuilder, name: str) -> Network:
    """An additive network whose activations have inplace=True."""
    return _activated(builder, (Activation(name, "in place"), 2))


@_network_scenario(["ReLU", "Tanh"])
def shared_activation(builder: NetworkBuilder, name: str) -> Network:
    """An additive network that uses one activation module twice."""
    return _activated(builder, (Activation(name, "shared"), 2))


@_network_scenario(["Tanh", "LeakyReLU"])
def stacked_activations(builder: NetworkBuilder, name: str) -> Network:
    """An additive network in which one activation's output is directly the next one's input."""
    return builder.additive(lambda: [Activation(name), Activation("Sigmoid")], 1)


@_network_scenario([1, 2])
def residual(builder: NetworkBuilder, depth: int) -> Network:
    """An additive network with residual connections, whose modules are nested."""
    return builder.additive(lambda: [Residual((builder.blocks(), RELU))], depth)


@_network_scenario([1, 2], for_black_boxes=True)
def batch_norm(builder: NetworkBuilder, depth: int) -> Network:
    """An additive network with batch normalisation, in evaluation mode."""

    def normalised() -> list[BatchNorm | Activation]:
        mean, variance, weight = builder.numbers(3, builder.units)
        return [BatchNorm(mean / 4, np.abs(variance), np.abs(weight)), RELU]

    return builder.additive(normalised, depth)


@_network_scenario([1], for_black_boxes=True)
def dropout(builder: NetworkBuilder, depth: int) -> Network:
    """An additive network with dropout, in evaluation mode."""
    return builder.additive(lambda: [RELU, Dropout()], depth)


@_network_scenario([2, 3, 4], traits=["multi_output"], for_black_boxes=True)
def network_outputs(builder: NetworkBuilder, outputs: int) -> Network:
    """An additive network with two to four outputs, also as many as there are features."""
    return builder.additive(lambda: [RELU], 1, outputs)


@_network_scenario([2, 3], traits=["interacting"], for_black_boxes=True)
def multilinear(builder: NetworkBuilder, order: int) -> Network:
    """Products of two or three features, on which integrated gradients are Shapley values."""
    used = builder.used
    # Four factors make one product. Those that read no feature are constants.
    factors = [used[at] if at < min(order, len(used)) else -1 for at in range(4)]
    places = np.ravel([factors, [used[-1], -1, used[0] if len(used) > 1 else -1, -1]], order="F")
    first = builder.dense(len(places), builder.width, places[:, None] == np.arange(builder.width))
    first = Dense(first.weight, np.where(places < 0, 1.0, first.bias))
    return Network((first, Products(), Products(), builder.dense(1, 2)))


_UNITS, _STATES = 6, 2
_interacting = partial(_network_scenario, traits=["interacting"])


def _around(builder: NetworkBuilder, *layers: Layer) -> Network:
    """Put the layers between a fully connected first layer and one output."""
    units = Chain(layers).widths(_UNITS)[-1]
    return Network((builder.fully_connected(_UNITS), *layers, builder.dense(1, units)))


@_interacting(["ReLU", "Tanh"], for_black_boxes=True)
def fully_connected(builder: NetworkBuilder, name: str) -> Network:
    """Two hidden layers in which every unit reads every used feature."""
    return _around(builder, Activation(name), builder.dense(3, _UNITS), Activation(name))


@_interacting([2, 3])
def convolution(builder: NetworkBuilder, size: int) -> Network:
    """A convolution with two channels."""
    return _around(builder, Convolution(builder.numbers(2, size)), RELU)


@_interacting([(2, 2), (3, 1)])
def average_pool(builder: NetworkBuilder, window: tuple[int, int]) -> Network:
    """Average pooling."""
    return _around(builder, RELU, Pool("AvgPool1d", *window))


@_interacting([2, 3])
def max_pool(builder: NetworkBuilder, size: int) -> Network:
    """Max pooling, in windows that lie side by side."""
    return _around(builder, RELU, Pool("MaxPool1d", size, size))


@_interacting([(3, 2), (2, 1)])
def overlapping_max_pool(builder: NetworkBuilder, window: tuple[int, int]) -> Network:
    """Max pooling, in windows that overlap."""
    return _around(builder, Pool("MaxPool1d", *window))


@_interacting([2, 3], traits=["interacting", "multi_output"])
def softmax(builder: NetworkBuilder, classes: int) -> Network:
    """A classifier that ends in a softmax."""
    layers = (
        builder.fully_connected(_UNITS),
        RELU,
        builder.dense(classes, _UNITS),
        Normalised("Softmax"),
    )
    return Network(layers)


@_interacting()
def layer_norm(builder: NetworkBuilder, _: None) -> Network:
    """Layer normalisation, which is not linear in evaluation mode either."""
    return _around(builder, Normalised("LayerNorm"))


def _recurrent(builder: NetworkBuilder, cell: Cell) -> Network:
    gates = GATES[cell] * _STATES
    weights = builder.numbers(gates, 1), builder.numbers(gates, _STATES, low=0.2, high=0.7)
    layers = builder.fully_connected(3), Recurrent(cell, *weights), builder.dense(1, _STATES)
    return Network(layers)


EACH_CELL = tuple(
    _interacting([cell], name=cell.lower(), summary=f"A recurrent network with nn.{cell}.")(
        _recurrent
    )
    for cell in GATES
)
