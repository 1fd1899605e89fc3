"""The numbers that one of the user's columns could hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats

_MAX_DECIMALS = 4


@dataclass(frozen=True)
class Domain:
    """A dtype, and the habits that the column's cells show.

    Attributes:
        decimals: No cell has more decimals than this. With 0, the cells are whole numbers.
        is_float32: Every cell is a float32 number, whatever the dtype is.
    """

    dtype: Any
    decimals: int | None = None
    is_float32: bool = False

    @classmethod
    def of(cls, dtype: Any, cells: Sequence[Any]) -> "Domain":
        """The narrowest domain that holds these numbers."""
        numbers = np.array(cells, dtype=np.float64)
        numbers, plain = numbers[np.isfinite(numbers)], cls(dtype)
        grids = (replace(plain, decimals=decimals) for decimals in range(_MAX_DECIMALS + 1))
        narrow = (*grids, replace(plain, is_float32=True)) if numbers.size else ()
        fitting = (each for each in narrow if np.array_equal(each.nearest(numbers), numbers))
        return next(fitting, plain if plain.storage.kind == "f" else replace(plain, decimals=0))

    @property
    def storage(self) -> Any:
        """The NumPy dtype in which the column keeps its numbers."""
        plain = getattr(self.dtype, "numpy_dtype", self.dtype)
        is_number = isinstance(plain, np.dtype) and plain.kind in "biuf"
        return plain if is_number else np.dtype(np.float64)

    def nearest(self, numbers: Any) -> Floats:
        rounded = np.asarray(numbers, dtype=np.float64)
        with np.errstate(all="ignore"):
            rounded = rounded if self.decimals is None else np.round(rounded, self.decimals)
            if self.is_float32 or self.storage.kind == "f":
                rounded = rounded.astype(np.float32 if self.is_float32 else self.storage)
        return np.asarray(rounded, dtype=np.float64)

    def neighbours(self, numbers: Any, steps: int = 0) -> Floats:
        """With `decimals`, the numbers of the domain on both sides, moved out by some steps."""
        unit = 10.0 ** (self.decimals or 0)
        sides = [np.floor(numbers * unit) - steps, np.ceil(numbers * unit) + steps]
        return self.nearest(np.array(sides) / unit)

    def held(self, values: Any) -> list[Any]:
        """Those of the numbers that the column could hold exactly."""
        numbers = np.asarray(values, dtype=np.float64)
        if self.dtype.name == "category":
            return [v for v in numbers.tolist() if np.isnan(v) or v in self.dtype.categories]
        with np.errstate(all="ignore"):
            cast = numbers.astype(self.storage)
        fits = (cast == numbers) & (self.nearest(numbers) == numbers)
        kept: list[Any] = cast[fits & (np.isfinite(numbers) | (self.decimals != 0))].tolist()
        # pandas' own dtypes can all hold a missing value.
        is_nullable = self.storage.kind == "f" or self.storage is not self.dtype
        return [*kept, np.nan] if is_nullable and np.isnan(numbers).any() else kept
