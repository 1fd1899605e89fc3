"""An audit reads stored SHAP values in any of these layouts.

Layout - How it is read:
    An array: `(n, M)`, or `(n, M, K)` for several outputs, in the column order of X. For tensors it
        has the shape of X, and several inputs take one array each. Axes are never guessed.
    `pred_contribs`: As XGBoost, LightGBM or CatBoost return it, with the base in a further column,
        also for interactions. Unless you pass `offset`, that column must hold one number other than
        0 on most rows.
    A list of arrays: One array for each output, as shap returned up to 0.44. For one margin, both
        classes may be given.
    A `shap.Explanation` or an `Attribution`: It is matched by its feature and output names, and its
        base is checked too.
    shapiq's results: One for each row, of SV, or of SII or k-SII up to pairs. Other indices are
        refused.
    A wide table of pandas, polars or Arrow: A column for each feature, in any order and letter
        case, with any one prefix or suffix, such as `shap_age`. Headings such as `f0` go by their
        numbers. R's spelling, such as `web.visits`, is understood.
    A long table: A line for each row and feature, with columns for the feature's name, the row's
        key and the value, such as `shap_value` or `value`. A column `class` or `output` names the
        output.
    A column of vectors: Each cell holds one row's values as a list, an array, a Spark vector or
        their text.
    A column of mappings or records: Each cell names its features, as a struct, a dict, a list of
        records or pairs, or their JSON. A list of names beside a list of values also works.
    Interactions: An `(n, M, M)` array, a column such as `age:income` for each ordered pair, or a
        long table with two columns of names. Each entry is half of its pair, as in shap. They are
        checked whenever they are given.

A table that fits several layouts is refused, and the message says which columns to drop. A summary,
such as the mean absolute value of each feature, is refused too.
"""

from shapcheck.audits.stored.reading import Stored, read_stored

__all__ = ["Stored", "read_stored"]
