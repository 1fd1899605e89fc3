"""The benchmarks behind docs/figures.md. Run one with `python -m benchmarks.NAME`."""

import os

# Libraries read these when they load, and Python runs this file before any benchmark.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
