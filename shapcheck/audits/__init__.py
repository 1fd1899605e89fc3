"""Judges an explainer, or stored values, on the user's own fitted model and rows.

`reference` holds the truth and the tolerance, and `judging` compares an answer with them. `own`
does so for the user's rows, and `search` for rows that `probes` builds around the `hazards`.
"""
