"""The options of one audit, and the problem that they pose.

`shapcheck.audit` puts its arguments into one `AuditOptions`. Each step that finds out what is
really being audited, such as a model inside a wrapper or an explainer object's own background,
returns an updated copy. Everything after that reads the same object.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, get_args

import numpy as np

from shapcheck import models
from shapcheck.adapters import shap_maskers
from shapcheck.audits.stored import Stored
from shapcheck.audits.stored.reading import flat_values
from shapcheck.audits.stored.records import Ranking
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import Attribution, as_attribution, side_by_side
from shapcheck.contract.errors import BadOutput, UsageError, unknown
from shapcheck.contract.explainer import NETWORK_INDICES, Explainer, Precision
from shapcheck.engine.config import RunConfig
from shapcheck.games import declared_index, index_of
from shapcheck.games.hierarchies import linkage, merges_of, pruned
from shapcheck.games.indices import NetworkMethod
from shapcheck.models import Model
from shapcheck.models.libraries.torch import TorchModule
from shapcheck.models.model import ModelOutput, Sources
from shapcheck.runners.targets import Target
from shapcheck.trees.shapley import Progress
from shapcheck.truth import Problem, problem_of

# The budget of a declared sampler's one run on the user's rows.
_BUDGET = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditOptions:
    """The arguments of `shapcheck.audit`, which documents them, and what follows from them.

    Attributes:
        module_call: For an explainer object of a torch module, its `networks.ModuleCall`.
        target: The explainer as a declared one, with its ways. Stored values have none.
        in_full: For an object that stops early, the call of it that does not.
        budget: The budget of a sampler's run on the user's rows.
        explained: The part of the given model that the values are of, or "" for all of it.
        notes: What the report must say about how the arguments were read.
    """

    model: Any
    X: Any
    background: Any
    explainer: Any
    values: Any
    base: Any
    key: Any
    top: int
    reasons: Ranking
    output: int | None
    model_output: ModelOutput
    link: str | None
    groups: Any
    hierarchy: Any
    sources: Sources | None
    background_weights: Any
    offset: Any
    index: str | None
    order: int | None
    precision: Precision | None
    decimals: int | None
    tolerance: float | None
    search: bool
    include: str | Sequence[str]
    interactions: bool
    structure: bool
    seed: int
    time_limit: float
    sample: int | None
    n_jobs: int | None
    progress: Progress | None
    isolate: bool | None
    timeout: float | None
    memory: float | None

    layer: Any = None
    layer_input: bool = False

    module_call: Any = None
    target: Target | None = None
    in_full: Explainer | None = None
    budget: int = _BUDGET
    explained: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Stored values of texts or images need their explainer, whose masker defines the game.
        has_both = self.values is not None and self.explainer is not None
        if has_both and shap_maskers.read(self.explainer) is None:
            raise UsageError(
                "An audit checks an explainer or stored values. Pass only one of them."
            )
        if self.values is None and self.base is not None:
            raise UsageError(
                "base is the base value of stored SHAP values. Pass values too, or leave out base."
            )
        # These three have the same rules as in a run of the suite.
        RunConfig(seed=self.seed, timeout=self.timeout or 1, memory=self.memory or 1)
        if self.precision not in (None, *get_args(Precision)):
            raise unknown("precision", self.precision, get_args(Precision))
        if self.reasons not in get_args(Ranking):
            raise unknown("reasons", self.reasons, get_args(Ranking))
        if self.search not in (True, False):
            raise UsageError(f"search must be True or False, not {self.search!r}.")
        is_count = isinstance(self.sample, Integral) and not isinstance(self.sample, bool)
        if self.sample is not None and not (is_count and self.sample > 0):
            raise UsageError(f"sample must be a positive number of rows, not {self.sample!r}.")
        if self.stated_index() and self.hierarchy is not None:
            raise UsageError("A hierarchy asks for Owen values. Leave out index and order.")

    def with_notes(self, *notes: str) -> "AuditOptions":
        return replace(self, notes=(*self.notes, *filter(None, notes)))

    def sampled_rows(self, count: int) -> Ints | None:
        """The random rows that `sample` asks for, in order, or None for all rows."""
        if self.sample is None or self.sample >= count:
            return None
        random = np.random.default_rng(abs(self.seed))
        return np.sort(random.choice(count, self.sample, replace=False))

    def read_model(self) -> Model:
        return models.read(
            self.model,
            self.X,
            self.background,
            output=self.output,
            model_output=self.model_output,
            sources=self.sources,
        )

    def problem(self, model: Model | None = None) -> Problem:
        """The problem that the options pose. Pass the model if it has been read already."""
        return problem_of(
            model or self.read_model(),
            self.X,
            self.background,
            interactions=self.interactions,
            link=self.link,
            groups=self.groups,
            hierarchy=self.hierarchy,
            background_weights=self.background_weights,
            offset=self.offset,
        )

    def with_stored_hierarchy(self) -> "AuditOptions":
        """Take the hierarchy from a shap.Explanation that has one, unless the user stated more."""
        stored = np.asarray(getattr(self.values, "clustering", None))
        is_stated = self.hierarchy is not None or self.stated_index() or self.interactions
        if stored.ndim != 3 or is_stated or self.groups is not None:
            return self
        hierarchy, width = stored[0], len(stored[0]) + 1
        if np.shape(self.X)[1:] != (width,):
            return self
        if (stored[:, :, :2] != hierarchy[:, :2]).any():
            raise UsageError("The stored rows have different clusterings. Audit one at a time.")
        names = [*map(str, np.ravel(self.values.feature_names))]
        columns = [*map(str, getattr(self.X, "columns", ()))]
        if sorted(names) == sorted(columns):
            hierarchy = linkage(pruned(merges_of(hierarchy, width), [*map(names.index, columns)]))
        return replace(self, hierarchy=hierarchy).with_notes(
            "The stored values carry a clustering, so they are judged as the Owen values of that "
            'clustering. To judge them as Shapley values, pass index="shapley".'
        )

    def stated_index(self) -> dict[str, Any]:
        """The user's `index` and `order` as options of a declaration. Empty if neither is set."""
        if self.index is None and self.order is None:
            return {}
        name = self.index or "shapley"
        if name in NETWORK_INDICES and self.order in (None, 1):
            return {"index": name, "order": 1, "models": "torch"}
        return {"index": name, "order": index_of(name, self.order).order}

    def with_index_of(self, explainer: Explainer, problem: Problem) -> Problem:
        """The problem with the explainer's own index, which the user must not contradict."""
        declared, stated = declared_index(explainer.index, explainer.order), self.stated_index()
        if stated and declared != declared_index(stated["index"], stated["order"]):
            raise UsageError(
                f"{explainer.name} gives {declared.title} of order {declared.order}. Leave out "
                "index and order, or pass a function of the rows that gives the index that you "
                "want."
            )
        if problem.game.hierarchy and explainer.index not in ("shapley", "owen"):
            raise UsageError(f"{explainer.name} gives {declared.title}. Leave out the hierarchy.")
        if problem.game.hierarchy and stated:
            raise UsageError(f"{explainer.name} gives Owen values. Leave out index and order.")
        if isinstance(declared, NetworkMethod):
            return _with_method(problem, declared)
        # The pairs are among the terms of such an index, so `interactions` adds nothing.
        return replace(problem, index=declared) if declared.is_flat else problem

    def as_terms(self, stored: Stored) -> Stored:
        """The stored values as the terms of the index that the user stated."""
        stated, given = self.stated_index(), self.values
        index = declared_index(stated.get("index", "shapley"), stated.get("order"))
        if isinstance(index, NetworkMethod):
            return replace(stored, problem=_with_method(stored.problem, index))
        if not index.is_flat:
            return stored
        given = flat_values(given, stored.problem) if isinstance(given, Attribution) else given
        found, terms = stored.attribution, given.terms if isinstance(given, Attribution) else None
        # Other forms are matched to X by their labels, or have their values derived from a matrix.
        is_whole = terms is not None and np.array_equal(found.values, given.values, equal_nan=True)
        if (index.order > 1 and not is_whole) or stored.is_summed or stored.listing:
            raise UsageError(
                f"Stored {index.title} of order {index.order} must be a shapcheck.Attribution with "
                "`terms`, whose rows and features are in the order of X."
            )
        try:
            found = replace(found, interactions=None, terms=terms if is_whole else None)
            found = side_by_side(as_attribution(found, found.values.shape), index.order)
        except BadOutput as error:
            raise UsageError(str(error)) from None
        return replace(stored, problem=replace(stored.problem, index=index), attribution=found)


def _with_method(problem: Problem, method: NetworkMethod) -> Problem:
    """The problem for DeepLIFT or integrated gradients, if the method is defined for it."""
    objections = {
        "need a torch module. Pass the module itself": not isinstance(problem.model, TorchModule),
        "need a background. Pass the baselines as background": problem.game.background is None,
        "have no link. Leave out link, and audit a module that returns log-odds": problem.game.link,
        "have no interactions. Leave out interactions": problem.index.interactions,
    }
    for objection in (text for text, holds in objections.items() if holds):
        raise UsageError(f"{method.title} {objection}.")
    return replace(problem, index=method)
