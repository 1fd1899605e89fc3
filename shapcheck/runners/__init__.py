"""Runners, which call an explainer and judge nothing.

targets     Finds an explainer by its name.
host        Builds a case's model and calls the explainer, in the current process.
isolated    Does the same in a worker, with a time limit.
command     An explainer in another language, as a function that `host` can call.
protocol    The process of such an explainer, and the messages to and from it.
worker      An object in another process.
supervisor  The process that forks workers and watches their memory.
"""
