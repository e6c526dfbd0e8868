"""How often the test of a difference calls two equally good models different."""

import numpy as np

from r3net.tasks.score.statistics import difference

PAIRS, TRIALS, SEEDS = 94, 10_000, (2, 3, 5)
KINDS = {  # the standard deviations, in CIDEr, of a seed's own lead and of a model's own lead on a pair
    "one model, whose seeds differ only pair by pair": (0, 0),
    "one model, whose seeds differ by 3 CIDEr": (3, 0),
    "one model, whose seeds differ by 20": (20, 0),
    "two models, each better on pairs of its own": (3, 30),
}


def simulated(rng: np.random.Generator, seeds: int, seed_sd: float, pair_sd: float) -> np.ndarray:
    """Gives CIDEr (2 models, seeds, pairs). Some pairs are easy for both, and a seed's luck on one has heavy tails."""
    common = rng.gamma(2, 50, PAIRS)
    leads = rng.normal(0, seed_sd, (2, seeds, 1)) + rng.normal(0, pair_sd, (2, 1, PAIRS))
    return common + leads + 15 * rng.standard_t(4, (2, seeds, PAIRS))


def share_called_different(seeds: int, seed_sd: float, pair_sd: float, lead: float = 0, trials: int = TRIALS) -> float:
    rng, called = np.random.default_rng(0), 0
    for _ in range(trials):
        ours, theirs = simulated(rng, seeds, seed_sd, pair_sd)
        found = difference(ours + lead, theirs)
        called += bool(found and found.p < 0.05)
    return called / trials


if __name__ == "__main__":
    for name, spreads in KINDS.items():
        print(f"| {name} | {' | '.join(f'{share_called_different(seeds, *spreads):.1%}' for seeds in SEEDS)} |")
