"""Seeds the global generators from which libraries draw, and puts them back as they were."""

from collections.abc import Callable
from typing import Any

import numpy as np


def seeded(seed: int, call: Callable[[], Any]) -> Any:
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        return call()
    finally:
        np.random.set_state(state)


def seeded_with_torch(seed: int, call: Callable[[], Any]) -> Any:
    import torch

    state = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    try:
        return seeded(seed, call)
    finally:
        torch.set_rng_state(state)
