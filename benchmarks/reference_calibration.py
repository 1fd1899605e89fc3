"""How often the audit's sampled reference misses the truth by more than its two bounds.

Run `python -m benchmarks.reference_calibration`. It takes about half a minute. The first table
applies the proven bound to simulated draws, with an exponent so small that a miss can be seen.
The second holds the margin, which is no proof, to functions whose exact values are known.
"""

from itertools import islice

import numpy as np

from benchmarks.harness import row, table
from shapcheck import models
from shapcheck.truth import estimate, problem_of

RANDOM = np.random.default_rng(0)
RUNS, SIZES, CHANCES = 500_000, (2**10, 2**14, 2**18), (1e-1, 1e-4)
# The values of a draw, and their chances.
DRAWS = {
    "Even": ([-1, 1], [0.5, 0.5]),
    "Skewed": ([0, 1], [0.95, 0.05]),
    "Rare event": ([0, 0.1, 1], [0.5, 0.499, 0.001]),
    "Rare event, 5 times all else": ([-1, 1, 10], [0.5, 0.4998, 0.0002]),
    "Rare event, 1,000 times all else": ([-1, 1, 2000], [0.5, 0.4998, 0.0002]),
}
FUNCTIONS = {
    "Three-way product": lambda x: x[:, :3].prod(axis=1) + x[:, 3],
    "AND of six": lambda x: (x > -0.5).all(axis=1) * 1.0,
    "Heavy tails": lambda x: np.exp(x.sum(axis=1)),
}


def misses(values, chances, draws, chance):
    """The share of the runs that miss. The outputs span half as much as the draws."""
    values = np.array(values, dtype=float)
    first, second = (each.ravel() for each in np.meshgrid(values, values))
    counts = RANDOM.multinomial(draws // 2, np.outer(chances, chances).ravel(), RUNS)
    mean, variance = counts @ (first + second) / draws, counts @ (first - second) ** 2 / draws
    margin = estimate.proven_bound(variance, np.ptp(values) / 2, draws, np.log(3 / chance))
    return (np.abs(mean - values @ chances) > margin).mean()


def shares_of_margin(function, runs=200, looks=8):
    for _ in range(runs):
        X, background = RANDOM.normal(size=(1, 6)), RANDOM.normal(size=(8, 6))
        problem = problem_of(models.read(function, X, background), X, background)
        true = problem.solve().values[0]
        every = estimate.estimates(problem, RANDOM, estimate.exponent(6), np.inf, true.sum(axis=0))
        found = islice(every, looks)
        errors = np.array([(np.abs(e.values - true).max(), e.margin[0]) for e in found])
        yield (errors[:, 0] / errors[:, 1]).max()


def main():
    print(f"The highest rate of misses in {RUNS:,} runs, over samples of {SIZES} draws")
    table("Draws", *(f"Nominal {chance:g}" for chance in CHANCES))
    for name, shape in DRAWS.items():
        rates = (max(misses(*shape, size, chance) for size in SIZES) for chance in CHANCES)
        row(name, *(f"{rate:.1g}" for rate in rates))
    table("Function", "Runs", "Runs with a miss", "Largest error / margin")
    for name, function in FUNCTIONS.items():
        shares = np.array(list(shares_of_margin(function)))
        row(name, len(shares), (shares > 1).sum(), f"{shares.max():.2f}")


if __name__ == "__main__":
    main()
