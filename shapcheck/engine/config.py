"""A profile decides how many cases a run tries.

Profile:
    `quick`: Runs only the fixed cases, and the first 12 mixtures. The scenarios of sizes get a
        tenth of their usual time, unless the cost grows only linearly. `settings`,
        `fitted-settings` and `rare-gains` run only if they are selected by name.
    `default`: Adds up to 8 random cases to a scenario, for each library. It tries every pair of
        hazards, and each setting with every variant of a hazard.
    `thorough`: Adds up to 64 random cases, from a fresh seed, and a search that is steered towards
        the largest error. Sizes get eight times the usual time, and go further.

Implementation:

`RunConfig` holds the options of a run, for pytest, the command and `shapcheck.check` alike.
"""

import math
import secrets
from dataclasses import dataclass
from pathlib import Path

from shapcheck.contract.errors import UsageError, unknown


@dataclass(frozen=True)
class Profile:
    """How many cases a run tries.

    Attributes:
        search: How many random cases a scenario gets, in addition to its fixed ones.
        patience: Multiplies the time that a large size may take.
        further: Whether the size ladders include their extra, largest sizes.
        mixtures: How many cases that mix hazards are run, or None for all.
        is_steered: Whether Hypothesis then searches the mixtures for large errors.
        shared_edges: How many edges of a hazard every class gets. Each further edge goes to one
            class of a kind. With None, every class gets every edge.
        skips_costly: Whether costly scenarios run only if they are selected by their names.
    """

    search: int
    patience: float
    further: bool = False
    mixtures: int | None = None
    is_steered: bool = False
    shared_edges: int | None = 2
    skips_costly: bool = False


PROFILES = {
    "quick": Profile(search=0, patience=0.1, mixtures=12, skips_costly=True),
    "default": Profile(search=8, patience=1),
    "thorough": Profile(search=64, patience=8, further=True, is_steered=True, shared_edges=None),
}
CASES_DIR = Path(".shapcheck", "cases")


@dataclass(frozen=True)
class RunConfig:
    """The options of one run of the suite. `contract.options` describes them for users.

    Attributes:
        select: Patterns for the kinds, scenarios and checks to run. The default is all.
        include: The oracles, scenarios and checks of other packages to add.
        timeout: The seconds that one call may take in a worker.
        memory: The megabytes that a worker may hold.
        cases_dir: Where failures are saved, or None to save nothing.
        deselect: Patterns for the kinds, scenarios and checks to leave out.
        search_time: The seconds of the thorough profile's steered search, for each explainer.
        patience: Multiplies the time that the profile allows for a large size.
    """

    seed: int = 0
    profile: str = "default"
    select: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    isolate: bool = True
    timeout: float = 20.0
    memory: float = 4096.0
    cases_dir: Path | None = CASES_DIR
    deselect: tuple[str, ...] = ()
    search_time: float = 60.0
    patience: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.profile, str) or self.profile not in PROFILES:
            raise unknown("profile", self.profile, PROFILES)
        if isinstance(self.seed, bool) or not hasattr(self.seed, "__index__"):
            raise UsageError(f"The seed must be an integer, not {self.seed!r}.")
        for name in ("timeout", "memory", "search_time"):
            limit = getattr(self, name)
            if type(limit) not in (int, float) or not 0 < limit < math.inf:
                raise UsageError(f"{name} must be a positive number, not {limit!r}.")

    @property
    def effort(self) -> Profile:
        return PROFILES[self.profile]


def chosen_seed(seed: int | None, profile: str) -> int:
    """Return the given seed or the default: random for the thorough profile, and otherwise 0."""
    if seed is not None:
        return seed
    return secrets.randbelow(2**31) if profile == "thorough" else 0
