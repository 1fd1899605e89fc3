"""Audits of explainers of texts and images, whose masker defines the game.

`game` poses one text or image as a problem. `rows` puts the rows through the engine's loop.
`running` reads the audit's arguments, and `records` has what a report keeps.
"""
