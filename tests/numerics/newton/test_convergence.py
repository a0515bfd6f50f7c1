"""A far point makes Newton's steps short long before the optimum."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm

import formreg as fr


@pytest.mark.slow
@pytest.mark.parametrize("far", [1e30, -1e35])
def test_mnlogit_finds_the_optimum_or_says_that_it_did_not(far):
    for seed in range(100, 112):
        rng = np.random.default_rng(seed)
        depth = rng.normal(size=150)
        rock = (np.outer(depth, [0, -1.5, 0.8, 1.8]) + rng.gumbel(size=(150, 4))).argmax(axis=1)
        # The other rows predict the far row's class with certainty, so it moves no estimate.
        data = {"depth": np.r_[far, depth], "rock": np.r_[3 if far > 0 else 1, rock]}
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = fr.mnlogit("rock ~ depth", data).fit()
        if fit.converged:
            peer = sm.MNLogit(rock, sm.add_constant(depth)).fit(disp=0)
            np.testing.assert_allclose(fit.params, peer.params, atol=1e-5, err_msg=str(seed))
        else:
            assert any(issubclass(each.category, fr.FormregWarning) for each in caught)
