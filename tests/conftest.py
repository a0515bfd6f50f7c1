from collections import defaultdict

import pytest

import formreg as fr

CASES_FOR_ONE_QUICK = 7  # a prime, so that a table of models by members gives many of each


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test with many cases, only an evenly spread few are quick. The rest are marked slow."""
    by_test = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            by_test[item.nodeid.partition("[")[0]].append(item)
    for cases in by_test.values():
        for place, item in enumerate(cases):
            if place % CASES_FOR_ONE_QUICK:
                item.add_marker(pytest.mark.slow)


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
