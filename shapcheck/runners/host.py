"""Builds the models of cases, and calls the explainer on them, in this process."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeGuard

import numpy as np

from shapcheck.cases import Case, Truth
from shapcheck.cases.built import Built
from shapcheck.checks.trial import Reply
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import OracleError, ShapcheckError
from shapcheck.contract.explainer import Explainer
from shapcheck.runners.calls import Caller
from shapcheck.runners.forked import attempt
from shapcheck.runners.targets import Locator

_KEPT_MODELS = 16


@dataclass(frozen=True, eq=False)
class _Model:
    """A built model, and what it predicted for one row before any explainer had it."""

    built: Built
    row: object = field(repr=False)
    prediction: Floats
    inputs: list[object] = field(default_factory=lambda: [None, None])

    def refilled(self, case: Case) -> list[object]:
        """The case's inputs, in the last call's arrays where they fit, as in a user's loop."""
        for at, (old, new) in enumerate(zip(self.inputs, case.inputs(), strict=True)):
            if _is_plain(old) and _is_plain(new) and old.shape == new.shape:
                old[...] = new
            else:
                self.inputs[at] = new
        return self.inputs

    def is_unchanged(self) -> bool:
        try:
            return bool(np.allclose(self.built.predict(self.row), self.prediction, 1e-9, 0))
        except Exception:
            return False


class Host:
    """A `Runner`. In a worker, its methods are what the engine asks for."""

    def __init__(self, explainer: Explainer | Locator) -> None:
        self._caller = Caller(explainer if isinstance(explainer, Explainer) else explainer.load())
        self._models: dict[tuple[bytes, str], _Model] = {}

    def truth(self, case: Case, interactions: bool) -> Truth:
        with _our_side(case):
            return self._model(case).built.truth(*case.inputs(), interactions=interactions)

    def call(self, case: Case, interactions: bool, seed: int, budget: int) -> Reply:
        with _our_side(case):
            model = self._model(case)
            X, background = model.refilled(case)
        outputs = model.prediction.shape[1]
        reply = self._caller.call(
            case.X.shape + ((outputs,) if outputs > 1 else ()),
            model=model.built.model,
            X=X,
            background=background,
            interactions=interactions,
            seed=seed,
            budget=budget,
        )
        with _our_side(case):
            if case.model_class == kinds.CALLABLE or model.is_unchanged():
                return reply
        del self._models[case.model.key, case.model_class]
        return replace(reply, changed=(*reply.changed, "model"))

    def attempt(self, case: Case, interactions: bool, seed: int, budget: int) -> Reply | None:
        """Like `call`, but None unless an answer comes quickly."""
        return attempt(lambda: self.call(case, interactions, seed, budget))

    def _model(self, case: Case) -> _Model:
        key = case.model.key, case.model_class
        model = self._models.pop(key, None)
        if model is None:
            built = case.model.build(case.model_class)
            row = case.model.present(case.X[:4], case.containers[0])
            model = _Model(built, row, built.predict(row))
        self._models[key] = model
        if len(self._models) > _KEPT_MODELS:
            del self._models[next(iter(self._models))]
        return model


def _is_plain(rows: object) -> TypeGuard[Floats]:
    return isinstance(rows, np.ndarray) and rows.dtype == np.float64 and rows.flags.carray


@contextmanager
def _our_side(case: Case) -> Iterator[None]:
    """Whatever goes wrong here is never the explainer's fault."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except OracleError:
        raise
    except Exception as error:
        text = str(error) if isinstance(error, ShapcheckError) else traceback.format_exc()
        raise OracleError(
            f"shapcheck could not set up a {case.model_class} case. "
            f"No explainer is at fault.\n{text}"
        ) from None
