"""shapcheck routes each row as the model's library does, with its rounding and missing values.

For example, an absent entry of a sparse matrix is missing for XGBoost, and zero for the others.
Rows that the library refuses raise a `UsageError` with the library's reason.

Input:
    A DataFrame: If the model has feature names, columns are matched by name, and otherwise by
        position. A missing column is an error, and so is an extra one, except for an audit's `key`.
        Values are in the column order of X.
    A polars or Arrow table: It needs pandas and PyArrow, which the `audit` extra installs. A
        pipeline or a function gets the same kind of table, and no column may then hold both nulls
        and NaN. A bare tree model and an audited explainer get a pandas DataFrame.
    A `catboost.Pool`: It must hold only numbers.
    A pandas category: It is recoded by its label wherever the library does so. A label that
        training never saw is missing for LightGBM and scikit-learn, and equals no one-hot category
        for CatBoost. XGBoost refuses it, but versions that store no labels use the frame's own
        codes.
    Weights or offsets in a pandas Series: They are matched to their rows by the index.

Implementation:

The user's rows: their containers, their cells, and the matching of their columns.
"""
