"""What stored values must fit, and the form that every kind of export is read into."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapcheck.audits.stored.columns import Column, table_of
from shapcheck.contract.errors import UsageError
from shapcheck.models import Problem
from shapcheck.patterns.inputs import names_of
from shapcheck.tables.containers import is_sparse
from shapcheck.tables.headings import folded


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows, features and outputs that stored values are matched with.

    Attributes:
        names: Those of the players, in the order of X.
        has_names: False if `names` only count the columns.
        outputs: How many the model has.
        chosen: The one of them that is checked, if the user chose one.
        classes: The labels of a classifier's classes, as text.
        features: The columns that any features beside the values must equal, by name.
    """

    X: Any
    names: tuple[str, ...]
    has_names: bool
    outputs: int
    chosen: int | None
    classes: tuple[str, ...]
    features: Mapping[str, Column]

    @classmethod
    def of(cls, problem: Problem) -> "Layout":
        model, X = problem.model, problem.X
        assert model.origin is not None
        given = problem.player_names
        classes = getattr(model.origin.source, "classes_", None)
        return cls(
            X,
            names_of(None, given, problem.n_players),
            given is not None,
            model.origin.all_outputs or model.n_outputs,
            model.origin.chosen_output,
            () if classes is None else tuple(folded(str(label)) for label in classes),
            _features(problem),
        )

    @property
    def checked_outputs(self) -> int:
        return self.outputs if self.chosen is None else 1

    @property
    def stored_outputs(self) -> int:
        """How many an axis of outputs has. For one margin, old shap gave both classes."""
        return max(2, self.outputs)

    @property
    def one_class_hint(self) -> str:
        return (
            f"The model has {self.outputs} outputs. If the values are for one class, as for the "
            "positive class of a binary classifier, say which: output=1, or --output 1."
        )

    def outputs_named(self, texts: Sequence[str]) -> list[int | None]:
        """The output that each text names, by a class's label or else by its place."""
        return max(self._readings(texts), key=lambda found: len(set(found) - {None}))

    def check_output(self, label: str) -> None:
        """Refuse values for one output whose label names another than the one that is checked."""
        named = [output for (output,) in self._readings([label]) if output is not None]
        is_binary = self.outputs == 1 and len(self.classes) == 2
        checked = 1 if is_binary else self.chosen
        if named and checked is not None and checked not in named:
            raise UsageError(
                f"The stored values are labelled {label!r}, which is output {named[0]}, and output "
                f"{checked} is being checked. Pass the values of that output."
            )

    def _readings(self, texts: Sequence[str]) -> list[list[int | None]]:
        places = tuple(map(str, range(self.stored_outputs)))
        by_class = self.classes if len(self.classes) == len(places) else ()
        return [[_place_in(folded(text), each) for text in texts] for each in (by_class, places)]


@dataclass(frozen=True, eq=False)
class Export:
    """Stored numbers in their own order of rows, with the features in the order of X.

    Attributes:
        values: None if there are only interactions.
        index: The pandas index of its rows, if it has one.
        others: Its columns that hold no values, by heading. A key is among them.
        is_labelled: Whether it names its features.
        cells: The features that stand beside the values, by name.
    """

    values: Any
    base: Any = None
    interactions: Any = None
    index: Any = None
    others: Mapping[str, Column] = field(default_factory=dict)
    cells: Mapping[str, Column] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_labelled: bool = False


def _features(problem: Problem) -> dict[str, Column]:
    X = problem.X
    if table := table_of(X):
        return {column.head: column for column in table.columns}
    if is_sparse(X) or problem.game.groups is not None:
        return {}
    names = names_of(None, problem.player_names, X.shape[1])
    return {name: Column.of(name, X[:, j]) for j, name in enumerate(names)}


def _place_in(text: str, labels: Sequence[str]) -> int | None:
    """Which label stands in the text as a word of its own. The longest wins, as -1 does over 1."""
    found = [
        at
        for at, label in enumerate(labels)
        if label in text
        and re.search(rf"(?:(?<![^\W_])|(?<=class)){re.escape(label)}(?![^\W_])", text)
    ]
    return max(found, key=lambda at: len(labels[at]), default=None)
