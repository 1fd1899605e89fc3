"""An explainable boosting machine (EBM) of interpret is an intercept plus a sum of look-up tables.

Its margin has exact values at any width. It stores no covers, so it needs a background.

Implementation:

Each table reads the bins of one or a few columns, so it is a small game of those columns. The EBM
does its own binning: a copy whose tables hold their cells' positions gives the bins of any row.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import refusals
from shapcheck.contract.words import counted
from shapcheck.games import Game, Interventional, Shapley, TermSums, Work, coalitions
from shapcheck.games.indices import Sums
from shapcheck.models.function import GivenRows, validated
from shapcheck.models.library import Library, Method, package_of
from shapcheck.models.model import Model, Origin
from shapcheck.models.sums import holds_on_hybrids
from shapcheck.trees.shapley.assembly import Rows

# The most cells that are looked up at one time.
_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class LookUps(Model):
    """f(x) = constant + Σ table[the bins of x]. Each axis of a table has its own encoded column.

    Attributes:
        tables: Each has an axis for each column that it reads, and then the axis of outputs.
    """

    tables: tuple[Floats, ...]
    constant: Floats

    @property
    def width(self) -> int:
        return sum(table.ndim - 1 for table in self.tables)

    @property
    def n_outputs(self) -> int:
        return len(self.constant)

    @property
    def intercept(self) -> Floats:
        return self.constant

    @property
    def is_interacting(self) -> bool:
        return self.width > len(self.tables)

    @property
    def term_counts(self) -> tuple[int, int]:
        return len(self.tables), 0

    def describe(self) -> str:
        return counted(len(self.tables), "term")

    def evaluate(self, rows: Floats) -> Floats:
        return self.evaluate_with_size(rows)[0]

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        total, bins = np.tile(self.constant, (len(rows), 1)), rows.astype(np.int64).T
        size = np.abs(total)
        for table, columns in self._terms():
            total += (found := table[*bins[columns]])
            size += np.abs(found)
        return total, size

    def extent(self, X: Floats, game: Game) -> Floats:
        tops = (np.abs(table).reshape(-1, self.n_outputs).max(axis=0) for table in self.tables)
        return np.tile(sum(tops, np.abs(self.constant)), (len(X), 1))

    def reach(self, X: Floats, game: Game) -> Floats:
        sizes = replace(self, tables=tuple(map(np.abs, self.tables)))
        total = np.tile(np.abs(self.constant), (len(X), 1))
        for rows, _, worth in sizes._games(X, game):
            total[rows] += worth.max(axis=2)
        return total

    def solve_interventional(
        self, X: Rows, game: Interventional, index: Shapley, work: Work
    ) -> Attribution | None:
        sums = index.sums(X.shape[0], game.player_count(self.width), self.n_outputs)
        self._add(sums, X, game)
        return sums.attribution()

    def add_interventional_parts(self, sums: TermSums, X: Rows, game: Interventional) -> bool:
        self._add(sums, X, game)
        return True

    def one_output(self, output: int) -> "LookUps":
        tables = tuple(table[..., [output]] for table in self.tables)
        return replace(self, tables=tables, constant=self.constant[[output]])

    def _terms(self) -> Iterator[tuple[Floats, slice]]:
        start = 0
        for table in self.tables:
            yield table, slice(start, start := start + table.ndim - 1)

    def _add(self, sums: Sums, X: Rows, game: Game) -> None:
        count = X.shape[0]
        constant = np.tile(self.constant[:, None], (count, 1, 1))
        sums.add(np.arange(count), np.zeros((count, 0), dtype=np.int64), constant)
        for rows, players, worth in self._games(X, game):
            sums.add(rows, np.tile(players, (len(rows), 1)), worth)

    def _games(self, X: Rows, game: Game) -> Iterator[tuple[Ints, Ints, Floats]]:
        """For each table and batch, yield the rows, the players, and v(S) as `(rows, K, 2^d)`."""
        background, owners = game.background_rows[:].astype(np.int64), game.players(self.width)
        for part in slices(X.shape[0], _CELLS // max(self.width, len(background))):
            bins = X[part].astype(np.int64)
            for table, columns in self._terms():
                players, places = np.unique(owners[columns], return_inverse=True)
                own, others = bins[:, columns].T[..., None], background[:, columns].T[:, None]
                worth = np.empty((len(bins), self.n_outputs, 2 ** len(players)))
                for at, known in enumerate(coalitions(len(players))[:, places]):
                    cells = table[*(own[j] if has else others[j] for j, has in enumerate(known))]
                    weights = None if known.all() else game.weights
                    worth[..., at] = np.average(cells, axis=1, weights=weights)
                yield np.arange(part.start, part.stop), players, worth


def _is_ebm(model: Any) -> bool:
    classes = type(model).__mro__
    return any((package_of(each), each.__name__) == ("interpret", "EBMModel") for each in classes)


class Interpret(Library):
    """The EBMs of interpret. Its other models are black boxes."""

    name = "interpret"

    def is_fitted(self, model: Any) -> bool:
        return hasattr(model, "term_scores_") if _is_ebm(model) else super().is_fitted(model)

    def columns(self, model: Any, given: GivenRows) -> tuple[Any, int | None]:
        """An EBM that was fitted on an array makes up names, and then goes by position."""
        names, width = super().columns(model, given)
        made_up = [f"feature_{j:04}" for j in range(width or 0)]
        return None if names is None or list(names) == made_up else names, width

    def raw_method(self, model: Any, given: GivenRows) -> tuple[str, Method]:
        output, method = super().raw_method(model, given)
        is_linked = _is_ebm(model) and output == "predict" and model.link_ != "identity"
        if is_linked and not self.overrides(model):
            return "margin", model._predict_score
        return output, method

    def native_rows(self, model: Any, rows: Any, given: GivenRows) -> Any:
        return rows

    def read_structure(self, model: Any, given: GivenRows) -> Model | None:
        if not _is_ebm(model) or self.raw_overrides(model):
            return None
        (output, method), schema = self.raw_method(model, given), self.schema(model, given)
        constant = np.array(model.intercept_, dtype=np.float64).ravel()
        terms = list(zip(model.term_scores_, model.term_features_, strict=True))
        if not terms:
            return None
        shapes = [scores.shape[: len(columns)] for scores, columns in terms]
        binner = copy.copy(model)
        binner.term_scores_ = [np.arange(float(np.prod(each))).reshape(each) for each in shapes]
        binner.intercept_ = 0.0

        def encode(rows: Any) -> Floats:
            with refusals(schema.model_class):
                cells = binner.eval_terms(schema.aligned(rows)).astype(np.int64).T
            return np.vstack([*map(np.unravel_index, cells, shapes)], dtype=np.float64).T

        found = LookUps(
            tuple(scores.reshape(*scores.shape[: len(columns)], -1) for scores, columns in terms),
            constant,
            sources=np.concatenate(model.term_features_),
            origin=Origin(model, schema, encode, validated(method, schema), output),
        )
        return found if holds_on_hybrids(found, given.samples(schema)) else None


LIBRARY = Interpret()
