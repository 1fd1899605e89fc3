"""Scenarios whose models are torch networks, given layer by layer."""
