from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from model_table import rows
from scipy import stats
from sklearn import model_selection as splitters

import formreg as fr
from formreg.data.sources.frames import FrameSource
from formreg.numerics.merging import merge
from formreg.results.view import view_of
from formreg.validation.folds import make_folds, share_design, shuffled, with_groups

DATA = rows(120)


def dealt(fit, cv=5, seed=0, repeats=1, groups=None):
    """Each round's fold for every fitted row."""
    own = view_of(fit).rows("")
    sample = with_groups(own.sample, groups)
    sample, rounds = make_folds(sample, own.design, cv, seed, repeats)
    return np.array([folds.assign(sample.piece("")) for folds in rounds])


class Given:
    def __init__(self, *splits):
        self.splits = splits

    def split(self, *_):
        return iter(self.splits)


class InChunks:
    def __init__(self, frame, size):
        self.parts = [FrameSource(frame[at : at + size]) for at in range(0, len(frame), size)]

    def reduce(self, names, summarise, *, in_order=False):
        chunks = (replace(part.chunk(names), number=n) for n, part in enumerate(self.parts))
        return reduce(merge, map(summarise, chunks))


@pytest.fixture(scope="module")
def fit():
    return fr.ols("amount ~ x", DATA).fit()


@pytest.mark.parametrize("size", [1, 2, 3, 5, 16, 17, 1000])
def test_a_shuffle_is_a_permutation_that_can_be_taken_in_parts(size):
    whole = shuffled(np.arange(size), size, 3)
    assert sorted(whole) == list(range(size))
    parts = [shuffled(part, size, 3) for part in np.array_split(np.arange(size), 3)]
    assert np.concatenate(parts).tolist() == whole.tolist()


def test_neighbours_share_a_fold_as_often_as_chance_says():
    folds = np.array([shuffled(np.arange(20), 20, seed << 32) % 5 for seed in range(500)])
    assert stats.chisquare(np.bincount(folds[:, 0])).pvalue > 0.001
    together = (folds[:, 1:] == folds[:, :-1]).sum()
    assert stats.binomtest(together, 500 * 19, 3 / 19).pvalue > 0.001


def test_folds_are_seeded_balanced_and_new_in_each_repeat(fit):
    first, second = dealt(fit, 7, repeats=2)
    assert np.ptp(np.bincount(first)) == np.ptp(np.bincount(second)) == 1
    assert (dealt(fit, 7)[0] == first).all()
    for other in (second, dealt(fit, 7, seed=1)[0], np.arange(120) % 7, np.sort(first)):
        assert (other == first).mean() < 0.3


@pytest.mark.parametrize(("model", "response"), [(fr.logit, "answer"), (fr.lda, "colour")])
def test_a_classifier_has_stratified_folds_of_level_size(model, response):
    table = pd.crosstab(
        dealt(model(f"{response} ~ x", DATA).fit(), 7)[0], DATA[response].to_numpy()
    )
    assert (table.max() - table.min()).max() <= 1
    assert np.ptp(table.sum(axis=1)) <= 1


def test_the_choice_of_event_does_not_move_the_folds():
    no, yes = (dealt(fr.logit("answer ~ x", DATA, event=e).fit()) for e in ("no", "yes"))
    assert (no == yes).all()


def test_a_group_has_one_fold_whatever_the_order_of_the_rows():
    data = DATA.assign(site=[f"s{n % 13}" for n in range(120)])
    found = []
    for frame in (data, data.sort_index()):
        folds = pd.Series(dealt(fr.ols("amount ~ x", frame).fit(), groups="site")[0], frame.index)
        assert (folds.groupby(frame["site"]).nunique() == 1).all()
        assert sorted(frame["site"].groupby(folds).nunique()) == [2, 2, 3, 3, 3]
        found.append(folds.sort_index())
    assert found[0].equals(found[1])


@pytest.mark.parametrize("groups", [None, "copies"])
@pytest.mark.parametrize("size", [1, 37])
def test_folds_do_not_depend_on_how_the_rows_are_cut(size, groups):
    fit = fr.lda("colour ~ x", DATA).fit()
    own = view_of(fit).rows("")
    chunked = replace(with_groups(own.sample, groups), source=InChunks(DATA, size))
    folds = make_folds(chunked, own.design, 3, 0)[1][0]
    found = chunked.reduce(lambda piece: folds.assign(piece).tolist())
    assert found == dealt(fit, 3, groups=groups)[0].tolist()


def test_groups_default_to_those_of_the_fit():
    sites = np.arange(120) % 9
    lasso = fr.lasso("amount ~ x + u", DATA).fit(alpha=0.1, groups=sites)
    assert (pd.Series(dealt(lasso)[0]).groupby(sites).nunique() == 1).all()
    assert lasso.cross_validate("loo").folds.index.tolist() == list(range(9))


def test_a_design_is_shared_only_if_no_training_set_would_change_it():
    data = DATA.assign(rare=["r"] + ["s", "t"] * 59 + ["s"])
    for terms, shared in {"x + g": True, "center(x)": False, "x + rare": False}.items():
        own = view_of(fr.ols(f"amount ~ {terms}", data).fit()).rows("")
        assert share_design(own, make_folds(own.sample, own.design, 5, 0)[1][0]) == shared


def test_a_splitter_may_give_masks(fit):
    early = np.arange(120) < 80
    found = fit.cross_validate(Given((early, ~early))).predictions
    expected = fr.ols("amount ~ x", DATA[early]).fit().predict(DATA[~early])
    np.testing.assert_allclose(found[~early], expected)
    assert found[early].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "at least 2"),
        ({"cv": 2.5}, "whole number"),
        ({"cv": True}, "whole number"),
        ({"cv": None}, "must be a count"),
        ({"cv": "lou"}, "must be a count"),
        ({"cv": [([0, 1], [2]), ([2], [0, 1])]}, "must be a count"),
        ({"cv": 121}, "121 rows, but there are 120"),
        ({"cv": [0] * 120}, "same fold"),
        ({"cv": [0, 1]}, "each of the data's 120 rows"),
        ({"cv": [0, 1, None] * 40}, "missing in 40"),
        ({"cv": "loo", "repeats": 2}, "repeats needs"),
        ({"repeats": 0}, "repeats must"),
        ({"seed": -1}, "seed must"),
        ({"groups": "g"}, "5 groups, but there are 3"),
        ({"groups": ["g", "flag"]}, "only one column"),
        ({"groups": [1, 2, np.nan] * 40}, "missing in 40"),
        ({"cv": splitters.GroupKFold(3)}, "groups"),
        ({"cv": splitters.PredefinedSplit(np.arange(130) % 3)}, "120 fitted rows"),
        ({"cv": Given(([0, 1, 2, 3], [3, 4]))}, "must be separate"),
        ({"cv": Given()}, "no splits"),
    ],
)
def test_bad_folds_are_refused(fit, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fit.cross_validate(**options)
