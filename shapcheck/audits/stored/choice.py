"""Chooses the columns that hold the values, where a table names each feature in several ways."""

from collections.abc import Sequence

import numpy as np

from shapcheck.audits.stored.columns import Column
from shapcheck.audits.stored.headings import Family, says_only_shap, says_shap
from shapcheck.audits.stored.layout import Layout
from shapcheck.audits.stored.rows import comparable, decimals_in
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import listed

_SAMPLE = 200


class LackingColumns(UsageError):
    """`share` of the features have no column, by the spelling that fits best."""

    share = 1.0


def chosen_families(
    found: Sequence[Family], columns: Sequence[Column], layout: Layout
) -> list[Family]:
    """One family, or one for each output in their order. Empty if none has every feature."""
    whole = [each for each in found if len(each.places) == len(layout.names)]
    most = [each for each in found if 2 * len(each.places) >= len(layout.names)]
    if worded := [each for each in most if says_shap(each.affix)]:
        # The features themselves must not be taken for values because one "shap_" column is lost.
        if not (whole := [each for each in worded if each in whole]):
            raise lacking_columns(worded, layout)
    elif len(whole) > 1:
        whole = [each for each in whole if not _holds_cells(each, columns, layout)] or whole
    if not whole:
        return []
    exact = [each for each in whole if says_only_shap(each.affix)]
    # With features that are named by numbers, "0:1" is feature 0 and output 1.
    suffixed = [each for each in whole if not each.prefix and each.suffix.startswith(":")]
    for rivals in (whole, exact, [each for each in whole if not each.affix], suffixed):
        named = layout.outputs_named([each.affix for each in rivals])
        by_output = dict(zip(named, rivals, strict=True))
        if all(named.count(k) == 1 for k in range(layout.stored_outputs)):
            return [by_output[k] for k in range(layout.stored_outputs)]
        if layout.chosen is not None and named.count(layout.chosen) == 1:
            return [by_output[layout.chosen]]
        if len(rivals) == 1:
            layout.check_output(rivals[0].affix)
            return rivals
    shown = listed((repr(each.heading(layout.names[0])) for each in whole), 4)
    raise UsageError(
        f"Several sets of columns can be the stored values, such as {shown}, and the model has "
        f"{layout.outputs:,} of them. Keep one set for each output, as in 'shap_{layout.names[0]}'."
    )


def lacking_columns(found: Sequence[Family], layout: Layout) -> LackingColumns:
    nearest = max(found, key=lambda each: len(each.places), default=Family("", "", {}))
    lacking = (repr(nearest.heading(name)) for name in layout.names if name not in nearest.places)
    error = LackingColumns(
        f"The stored values lack the columns {listed(lacking, 8)}. Name their columns as in X, "
        "with any one prefix or suffix, or pass an array in its column order."
    )
    error.share = 1 - len(nearest.places) / len(layout.names)
    return error


def _holds_cells(family: Family, columns: Sequence[Column], layout: Layout) -> bool:
    """Whether these columns are the features themselves: text, or numbers that X has."""
    features = layout.features
    for name, at in family.places.items():
        if (numbers := columns[at].numbers_if_any()) is None:
            return True
        own = features[name].numbers_if_any() if name in features else None
        if own is None:
            continue
        decimals = decimals_in(numbers)
        # Either table can have rows that the other lacks.
        for some, every in ((numbers, own), (own, numbers)):
            sample = comparable(some[:_SAMPLE], decimals)
            sample = sample[np.abs(sample) > 0]
            if sample.size and np.isin(sample, comparable(every, decimals)).all():
                return True
    return False
