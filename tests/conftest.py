import pytest

import formreg as fr


@pytest.fixture
def penguins():
    """The 333 complete rows, so that no fit warns of lost ones."""
    return fr.datasets.load("penguins").dropna()


@pytest.fixture
def anes():
    return fr.datasets.load("anes96")


@pytest.fixture
def crime():
    return fr.datasets.load("statecrime")
