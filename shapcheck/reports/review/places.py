"""The cells that name a row in a table."""

from collections.abc import Sequence

from shapcheck.audits.review.records import Place


def place_columns(places: Sequence[Place]) -> tuple[list[str], list[list[str]]]:
    """The headings, and the cells of each place. A column that no place fills is left out."""
    columns = {
        "row": [str(place.position) for place in places],
        "label": [place.label or str(place.position) for place in places],
        "output": [str(place.output) for place in places],
    }
    if not any(place.label for place in places):
        del columns["label"]
    if all(place.output is None for place in places):
        del columns["output"]
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))
