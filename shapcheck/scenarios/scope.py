"""What an explainer claims, which bounds the cases that it gets."""

from dataclasses import dataclass, replace

from shapcheck.cases import Case
from shapcheck.contract import kinds
from shapcheck.contract.explainer import Explainer, Game
from shapcheck.trees import formats


@dataclass(frozen=True)
class Scope:
    """One model class, and the limits of `shapcheck.explainer`."""

    model_class: str = kinds.CALLABLE
    game: Game = "interventional"
    max_features: int | None = None
    max_background: int | None = None
    unsupported: frozenset[str] = frozenset()
    sampling: bool = False

    @classmethod
    def of(cls, explainer: Explainer, model_class: str) -> "Scope":
        limits = explainer.max_features, explainer.max_background, explainer.unsupported
        return cls(model_class, explainer.game, *limits, explainer.sampling)

    @property
    def is_additive(self) -> bool:
        return self.model_class == kinds.LINEAR or "interacting" in self.unsupported

    def can(self, capability: str) -> bool:
        """Whether the model class has one of `trees.formats.capabilities`."""
        if kinds.is_tree(self.model_class):
            return capability in formats.capabilities(self.model_class)
        own = ("sparse",) if self.model_class == kinds.LINEAR else ("sparse", "nan", "inf")
        return capability in own

    def width(self, wanted: int) -> int:
        return min(wanted, self.max_features or wanted)

    def admit(self, case: Case) -> Case | None:
        """The case cut down to the limits, or None if it cannot be."""
        if self.game == "path_dependent":
            case = replace(case, background=None)
        elif case.background is None:
            return None
        else:
            case = replace(case, background=case.background[: self.max_background])
        width = self.width(case.n_features)
        narrow = case if width == case.n_features else case.with_features(range(width))
        return None if narrow is None or narrow.traits & self.unsupported else narrow
