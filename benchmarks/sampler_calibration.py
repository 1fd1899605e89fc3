"""How often a right sampler is accused, by simulation. See `checks.sampling`.

The first table puts the accusing rule to unbiased noise of several shapes. One false alarm in 1e10
tests cannot be seen directly, so the same rule is also run with its thresholds set for larger
chances, where the observed rate must stay below the nominal one. The second table runs the whole
staged procedure, on unbiased and on biased samplers.

Run `python -m benchmarks.sampler_calibration`. It takes about two minutes.
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy import stats

import shapcheck
from benchmarks.harness import row, table
from shapcheck.cases import Analytic, Case
from shapcheck.checks import CHECKS, Trial
from shapcheck.checks.sampling import ACCUSE_T, BRIEF, DEEP, RARE, SEEDS, on_average
from shapcheck.checks.trial import Reply

# The error of one run, for a model of scale 1: the mean of `budget` independent draws.
Noise = Callable[[np.random.Generator, int, tuple[int, ...]], np.ndarray]


def events(chance: float) -> Noise:
    return lambda rng, budget, shape: rng.binomial(budget, chance, shape) / budget - chance


NOISES: dict[str, Noise] = {
    "normal": lambda rng, budget, shape: rng.normal(0, 0.5 / np.sqrt(budget), shape),
    "very noisy": lambda rng, budget, shape: rng.normal(0, 20 / np.sqrt(budget), shape),
    "skewed": lambda rng, budget, shape: rng.gamma(budget / 8, 8 / budget, shape) - 1,
    "heavy tails": lambda rng, budget, shape: rng.standard_t(3, shape) / np.sqrt(budget),
    "events of 1/4": events(1 / 4),
    "events of 1/100": events(1e-2),
    "events of 1/3000": events(1 / 3000),
}


def rule_table(tests: int) -> None:
    chances = (1e-2, 1e-4, 1e-10)
    print(f"The accusing rule at a budget of 64, {tests:,} tests a row: the rate of false alarms")
    table("Noise", *(f"Nominal {chance:.0e}" for chance in chances))
    for name, noise in NOISES.items():
        rng, alarms = np.random.default_rng(0), np.zeros(len(chances))
        for _ in range(tests // 100_000):
            errors = noise(rng, 64, (SEEDS, 100_000))
            size, spread = np.abs(errors.mean(0)), errors.std(0, ddof=1) / np.sqrt(SEEDS)
            for at, chance in enumerate(chances):
                t = ACCUSE_T if chance == chances[-1] else stats.t.isf(chance / 2, SEEDS - 1)
                rare = RARE * np.log(2 / chance) / np.log(2 / chances[-1])
                alarms[at] += (size > t * spread + rare / 64).sum()
        row(name, *(f"{count / tests:.1e}" for count in alarms))


class Simulated:
    """A runner whose explainer returns the truth, a bias and noise."""

    oracle = shapcheck.oracles.and_model([0.5] * 4)
    case = Case(Analytic(oracle), np.ones((1, 4)), np.zeros((1, 4)))
    exact = case.truth(interactions=False)

    def __init__(self, noise: Noise, bias: float) -> None:
        self.noise, self.bias, self.rng = noise, bias, np.random.default_rng(0)

    def truth(self, case, index):
        return self.exact

    def call(self, request):
        values = self.exact.values + self.noise(self.rng, request.budget, (1, 4))
        values[0, 0] += self.bias
        return Reply(shapcheck.Attribution(values))

    def accusations(self, stages, count: int) -> int:
        sampler = shapcheck.explainer(game="interventional", sampling=True)(
            lambda X, seed, budget: 0
        )
        trials = (Trial(sampler, self.case, self, seed) for seed in range(count))
        return sum(bool(on_average(CHECKS["values"].judge, t, stages).fault) for t in trials)


def procedure_table(count: int) -> None:
    print(f"\nThe whole procedure, {count:,} cases a row: the cases accused")
    table("Noise", "Bias", "In `bias`", "In the other scenarios")
    for name, noise in NOISES.items():
        brief, deep = (Simulated(noise, 0).accusations(each, count) for each in (BRIEF, DEEP))
        row(name, 0, deep, brief)
    for bias in (0.005, 0.01, 0.014, 0.02, 0.1, 0.2):
        sampler = Simulated(NOISES["events of 1/4"], bias)
        brief, deep = (sampler.accusations(each, count) for each in (BRIEF, DEEP))
        row("events of 1/4", bias, deep, brief)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=2_000_000)
    parser.add_argument("--cases", type=int, default=1000)
    arguments = parser.parse_args()
    rule_table(arguments.tests)
    procedure_table(arguments.cases)
