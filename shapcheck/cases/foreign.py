"""An oracle from another package, as the model of a case."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, runtime_checkable

from shapcheck.cases.callables import CallableModel
from shapcheck.cases.spec import ModelSpec
from shapcheck.contract import extensions
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import as_attribution
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.games import Interventional, Shapley
from shapcheck.models import Function, Model, Problem, Truth
from shapcheck.models.problem import MAX_TABLE_FEATURES


@runtime_checkable
class ClosedForm(Protocol):
    """What an entry point of `shapcheck.oracles` offers. An `Oracle` is one."""

    @property
    def background(self) -> Floats:
        """The rows on which the closed form is exact."""

    def predict(self, X: Floats) -> Floats: ...

    def explain(self, X: Floats) -> object:
        """The closed form, in any shape that an explainer may return."""


@stored_as("Foreign")
@dataclass(frozen=True, eq=False)
class Foreign(ModelSpec):
    """The truth comes from enumeration, which the closed form must match on every use."""

    name: str

    @property
    def closed_form(self) -> ClosedForm:
        return _load(self.name)

    @property
    def n_features(self) -> int:
        return int(self.closed_form.background.shape[1])

    @property
    def traits(self) -> frozenset[str]:
        return frozenset({"interacting"})

    def build(self, model_class: str) -> Any:
        return CallableModel(self.read(None, model_class))

    def read(self, built: Any, model_class: str) -> Model:
        return Function(self._predict, self.n_features)

    def confirm(self, truth: Truth) -> None:
        model, X = truth.problem.model, truth.problem.encoded.X
        game = Interventional(self.closed_form.background)
        own = Truth.of(Problem(model, X, game, Shapley(interactions=True)))
        claimed = as_attribution(self.closed_form.explain(X), own.values.shape)
        for part in ("values", "base", "interactions"):
            if getattr(claimed, part) is not None:
                own.confirm(f"the oracle's {part}", getattr(claimed, part), getattr(own, part))

    def _predict(self, X: Floats) -> Floats:
        return self.closed_form.predict(X)

    def describe(self) -> str:
        return f"the oracle {self.name}"

    def source(self, model_class: str) -> str:
        target = extensions.offered("oracles")[self.name].value
        body = f"import pkgutil\n\n    return pkgutil.resolve_name({target!r}).predict"
        return f"def make_model():\n    {body}\n"


@cache
def _load(name: str) -> ClosedForm:
    found: ClosedForm = extensions.load("oracles", name, ClosedForm)
    if found.background.shape[1] > MAX_TABLE_FEATURES:
        raise UsageError(f"The oracle {name} has more than {MAX_TABLE_FEATURES} features.")
    return found
