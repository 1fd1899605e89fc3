"""A scenario is a family of generated cases. A hazard is something unusual that a case has.

Each hazard, such as a missing value, has a scenario of its own, so that one fault does not hide
another. The mixtures then combine the hazards. A scenario runs one fixed case for each variant of
its hazard, and then random cases.

Every model class that an explainer claims meets each hazard that the class can have. For example,
GradientBoosting takes no NaN. Classifiers and isolation forests meet the hazards in fitted models.
Where a kind has several classes, each class gets a hazard's first two variants. Each further
variant goes to one of the classes, or to all of them in the thorough profile.

A scenario is skipped if the explainer's declaration rules its hazard out, as `max_background=1`
does for `many-background-rows`.

Implementation:

Scenarios are Hypothesis strategies. Each hazard is stated once, in `hazards`. It gives the suite
its scenarios, and an audit its probes of the user's model.
"""

from shapcheck.scenarios.catalogue import (
    HAZARDS,
    ORDINARY,
    SCENARIOS,
    hazards_including,
    load_hazard,
)
from shapcheck.scenarios.hazards.values import declare_hazard
from shapcheck.scenarios.plain import from_oracle
from shapcheck.scenarios.recipes import Hazard, ordinary_case, ordinary_cases
from shapcheck.scenarios.scenario import Ladder, Scenario, Scope, declare

__all__ = [
    "HAZARDS",
    "ORDINARY",
    "SCENARIOS",
    "Hazard",
    "Ladder",
    "Scenario",
    "Scope",
    "declare",
    "declare_hazard",
    "from_oracle",
    "hazards_including",
    "load_hazard",
    "ordinary_case",
    "ordinary_cases",
]
