"""What the checks share, and the table that they enter themselves in."""

import numpy as np
from matplotlib.figure import Figure
from oracle import DATA

CHECKS = {}
FOLDS = np.arange(len(DATA)) % 3


def close(found, expected, rtol=1e-6, atol=1e-8):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.size == expected.size
    np.testing.assert_allclose(found.ravel("F"), expected.ravel("F"), rtol, atol)


def check(traits, members=None):
    """Enter the check of some members, by default of the one that it is named after."""

    def enter(function):
        for name in (members or function.__name__).split():
            CHECKS[name] = (traits.split(), function)

    return enter


def axes():
    return Figure().subplots()


def drawn(ax, *wanted):
    """Whether some line on the axes has these x values, or these x and y values."""
    return any(
        all(
            np.shape(a) == np.shape(b) and np.allclose(a, b)
            for a, b in zip(line.get_data(), wanted, strict=False)
        )
        for line in ax.lines
    )
