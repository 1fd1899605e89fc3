"""An oracle from another package, as the model of a case."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, runtime_checkable

import numpy as np

from shapcheck.cases.built import Built, BuiltFunction, dense
from shapcheck.cases.spec import ModelSpec
from shapcheck.cases.subject import MAX_TABLE_FEATURES
from shapcheck.cases.truth import Truth
from shapcheck.contract import extensions
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import as_attribution
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError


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

    def __call__(self, X: Any) -> Floats:
        return self.closed_form.predict(np.atleast_2d(dense(X)))

    def build(self, model_class: str) -> Built:
        return _BuiltForeign(lambda X: self(X), self, self.closed_form)

    def describe(self) -> str:
        return f"the oracle {self.name}"

    def source(self, model_class: str) -> str:
        target = extensions.offered("oracles")[self.name].value
        body = f"import pkgutil\n\n    return pkgutil.resolve_name({target!r}).predict"
        return f"def make_model():\n    {body}\n"


@dataclass(frozen=True, eq=False)
class _BuiltForeign(BuiltFunction):
    closed_form: ClosedForm

    def truth(self, X: Any, background: Any, *, interactions: bool) -> Truth:
        own = super().truth(X, self.closed_form.background, interactions=True)
        claimed = as_attribution(self.closed_form.explain(dense(X)), own.values.shape)
        for part in ("values", "base", "interactions"):
            if getattr(claimed, part) is not None:
                own.confirm(f"the oracle's {part}", getattr(claimed, part), getattr(own, part))
        return super().truth(X, background, interactions=interactions)


@cache
def _load(name: str) -> ClosedForm:
    found: ClosedForm = extensions.load("oracles", name, ClosedForm)
    if found.background.shape[1] > MAX_TABLE_FEATURES:
        raise UsageError(f"The oracle {name} has more than {MAX_TABLE_FEATURES} features.")
    return found
