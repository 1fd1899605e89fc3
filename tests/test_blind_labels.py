"""The labels of the second blind set hold against brute force."""

import inspect

import numpy as np
import pytest

from fixtures.blind import second
from fixtures.blind.second.witnesses import CONTROLS, WITNESSES
from fixtures.blind.truth import brute_force


def excess(explainer, case):
    """Return the largest error as a share of the largest value, beyond a sampler's noise."""
    prepare, afterwards = (case.pop(key, lambda call: None) for key in ("prepare", "afterwards"))
    truth = brute_force(**case)
    names = inspect.signature(explainer.function).parameters

    def call(**changes):
        return explainer(**{key: value for key, value in (case | changes).items() if key in names})

    prepare(call)
    runs = [call(seed=seed, budget=128) for seed in range(12)] if "seed" in names else [call()]
    afterwards(call)
    errors = []
    for expected, *answers in zip(truth, *runs, strict=True):
        noise = 5 * np.std(answers, axis=0) / np.sqrt(len(runs))
        errors.append(np.max(np.abs(np.mean(answers, axis=0) - expected) - noise))
    return max(errors) / (np.abs(truth[0]).max() or 1)


@pytest.mark.parametrize("name", second.WRONG)
def test_a_wrong_explainer_is_wrong_on_its_witness(name):
    assert excess(second.WRONG[name], WITNESSES[name]()) > 1e-4


@pytest.mark.parametrize("name", second.RIGHT)
def test_a_right_explainer_agrees_with_brute_force(name):
    assert max(excess(second.RIGHT[name], case()) for case in CONTROLS[name]) < 1e-5
