"""The ways in which stored values can name the transformed columns of a pipeline."""

from collections.abc import Iterator
from dataclasses import replace

from shapcheck.audits.stored.layout import Layout
from shapcheck.models import Problem


def encoded_layouts(original: Layout, encoded: Problem) -> Iterator[Layout]:
    """Rows are still found by the user's X. Features beside the values can be of either kind."""
    layout = replace(Layout.of(encoded), X=original.X, classes=original.classes)
    # ColumnTransformer puts a branch's name before each column's, and people take it off.
    short = tuple(name.split("__", 1)[-1] for name in layout.names)
    for names in dict.fromkeys([layout.names, short]):
        if len(set(names)) == len(set(layout.names)):
            yield replace(layout, names=names)
            yield replace(layout, names=names, features=original.features)
