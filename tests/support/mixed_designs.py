"""Seeded small designs for linear mixed models, of the kinds that make optimisers fail.

Run as a script, it prints them all as one CSV table, which models/mixed/mixed_answers.R reads.
"""

import numpy as np
import pandas as pd

COUNT = 200
RANDOM = [
    "(1 | g)",
    "(t | g)",
    "(t || g)",
    "(1 | g) + (1 | h)",
    "(1 | g/h)",
    "(t + x | g)",
    "(t | g) + (1 | h)",
]


def design(seed):
    """A formula and its rows: few groups of uneven size, with variances that are often zero."""
    random = np.random.default_rng(seed)
    groups = random.integers(3, 12)
    g = np.repeat(np.arange(groups), random.integers(4, 10, groups))
    h, (t, x, noise) = random.integers(3, size=len(g)), random.normal(size=(3, len(g)))
    t = t * random.choice([0.2, 1, 5]) + random.choice([0, 3])
    effects = random.normal(size=(groups, 3)) * random.choice([0, 0.2, 1, 5], 3)
    y = x + effects[g, 0] + effects[g, 1] * t + effects[h, 2] + noise
    rows = pd.DataFrame({"y": y, "x": x, "t": t, "g": g, "h": h}).round(6)
    return f"y ~ x + t + {RANDOM[seed % len(RANDOM)]}", rows


if __name__ == "__main__":
    designs = ((seed, *design(seed)) for seed in range(COUNT))
    print(pd.concat(rows.assign(seed=seed, formula=text) for seed, text, rows in designs).to_csv())
