"""Calls an explainer, in this process or in a worker with limits."""
