"""A cause is a known mistake, with a key, a sentence and a remedy.

shapcheck makes each mistake on purpose, and names it only if that reproduces the explainer's wrong
output, on the failing case and on fresh ones. A script should compare the key, since sentences get
reworded. A key can end in a detail, as `background-first-rows:100` does. The report fills in the
words in ⟨brackets⟩. A remedy is for the explainer's author, and an audit shows the advice for a
model's owner instead, where there is any.

Implementation:

The suite and the audit name their causes from the one list `CAUSES`. Another package adds a cause
with `declare` and an entry point in the group `shapcheck.causes`.
"""

from shapcheck.causes.cause import Cause, Guess, Observation, declare
from shapcheck.causes.search import CAUSES

__all__ = ["CAUSES", "Cause", "Guess", "Observation", "declare"]
