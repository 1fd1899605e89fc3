"""Under pytest and the `shapcheck` command, the explainer runs in a worker process.

A segfault, an abort, a call that exceeds `--timeout` or memory beyond `--memory` is then a failure
like any other. `shapcheck.check` and `shapcheck.replay` use a worker only with `isolate=True`.

- The first call gets twice the time limit, since it may compile code. A sampler gets more time in
  proportion to a budget above 256. After one hang, later calls get ten times the slowest call so
  far, and at least a second.
- The worker imports your module and the `conftest.py` files above it afresh. It runs no fixtures or
  hooks, and what it prints is not shown.
- `--pdb` and `--shapcheck-in-process` call the explainer in pytest's own process, with no limits.
  On Windows, that is always so. The memory cap needs Linux.
- An error of shapcheck's own ends only its item, which is first tried again in a new worker.
- After a scenario of sizes has stopped, one call tries 65 features. That call may never end, so it
  needs a worker even if all other calls run in your process. If the function can be neither pickled
  nor imported, those items are errors, and the run cannot be judged. To avoid that call, declare a
  `max_features` below the size at which the explainer gets slow.

Implementation:

A runner calls an explainer and judges nothing.

targets     Finds an explainer by its name.
host        Builds a case's model and calls the explainer, in the current process.
isolated    Does the same in a worker, with a time limit.
command     An explainer in another language, as a function that `host` can call.
protocol    The process of such an explainer, and the messages to and from it.
worker      An object in another process.
supervisor  The process that forks workers and watches their memory.
"""
