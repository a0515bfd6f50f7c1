"""What the checks share, and the table that they enter themselves in."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from oracle import DATA

import formreg as fr
from formreg.fitting.hints import find_borrowed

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


def assert_members(case, fit, by_trait):
    """A fit has just the members of its case's traits, and says why it lacks any other."""
    wanted = [names for trait, names in by_trait.items() if case.has(trait)]
    own, every = (set(" ".join(names).split()) for names in (wanted, by_trait.values()))
    assert {name for name in dir(fit) if name[0] != "_" and hasattr(fit, name)} == own
    for member in (every | set(CHECKS)) - own:
        if not find_borrowed("result", case.model.__name__, member):
            with pytest.raises(fr.FormregError, match=f"has no {member}, which needs [a-z]"):
                getattr(fit, member)
