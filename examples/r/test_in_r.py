"""Explainers in R. Run `pytest --shapcheck examples/r`, with R, jsonlite and kernelshap."""

import shapcheck

FUNCTIONS = {"game": "interventional", "models": ["callable", "multi_output_callable"]}

kernelshap = shapcheck.command(["Rscript", "kernelshap.R", "kernel"], max_features=8, **FUNCTIONS)
permshap = shapcheck.command(
    ["Rscript", "kernelshap.R", "permutation"], min_features=2, max_features=8, **FUNCTIONS
)
kernelshap_sampled = shapcheck.command(
    ["Rscript", "kernelshap.R", "sampled"], sampling=True, **FUNCTIONS
)

by_covers = shapcheck.command(["Rscript", "treeshap.R"], game="path_dependent", models="ensemble")
by_background = shapcheck.command(
    ["Rscript", "treeshap.R"], game="interventional", models="ensemble"
)
