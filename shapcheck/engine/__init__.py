"""Runs the checks: plan, sweep, shrink, isolate, remember."""
