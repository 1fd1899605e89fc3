"""Rows as arrays, DataFrames and sparse matrices, and the matching of their columns."""
