"""Recurrent layers, by the formulas in torch's documentation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.networks.activations import sigmoid
from shapcheck.networks.code import Call
from shapcheck.networks.layer import Layer, Swap
from shapcheck.networks.mixing import rectified

Cell = Literal["RNN", "GRU", "LSTM"]
GATES: dict[Cell, int] = {"RNN": 1, "GRU": 3, "LSTM": 4}


@stored_as("Recurrent")
@dataclass(frozen=True, eq=False)
class Recurrent(Layer):
    """Reads one unit in each step, and gives its last state. It has no biases.

    Attributes:
        from_input: `(gates × states, 1)`.
        from_state: `(gates × states, states)`.
    """

    name: Cell
    from_input: Floats
    from_state: Floats

    def apply(self, x: Floats) -> Floats:
        state = memory = np.zeros((len(x), self._states))
        for step in x.T:
            new, old = step[:, None] @ self.from_input.T, state @ self.from_state.T
            gates = np.split(new + old, GATES[self.name], axis=1)
            if self.name == "RNN":
                state = np.tanh(gates[0])
            elif self.name == "GRU":
                reset, update, last = (
                    sigmoid(gates[0]),
                    sigmoid(gates[1]),
                    slice(-self._states, None),
                )
                state = (1 - update) * np.tanh(new[:, last] + reset * old[:, last]) + update * state
            else:
                memory = sigmoid(gates[1]) * memory + sigmoid(gates[0]) * np.tanh(gates[2])
                state = sigmoid(gates[3]) * np.tanh(memory)
        return state

    def slopes(self, units: int) -> Floats:
        return np.ones((self._states, units))

    def calls(self, before: list[Call], units: int) -> list[Call]:
        layer = Call(f"nn.{self.name}", (1, self._states), {"bias": False, "batch_first": True})
        weights = {"weight_ih_l0": self.from_input, "weight_hh_l0": self.from_state}
        return [*before, Call("LastState", (Call("filled", (layer,), weights),))]

    def swaps(self, units: int) -> Iterator[Swap]:
        yield rectified(f"nn.{self.name}", np.resize(self.from_state, (self._states, units)))

    @property
    def _states(self) -> int:
        return int(self.from_state.shape[1])
