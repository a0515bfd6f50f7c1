"""Estimates from plain values give what a fit's own give."""

import numpy as np
import pandas as pd

import formreg as fr
from formreg.families.links import LOG
from formreg.inference.estimates import Estimates
from formreg.inference.hypotheses.wald import all_at_null

BIRDS = fr.datasets.load("penguins").dropna()
FIT = fr.ols("body_mass_g ~ I(flipper_length_mm * 1e6) + sex", BIRDS).fit(cov_type="HC1")
PLAIN = Estimates.of(
    FIT.tidy()[["term"]], FIT.params.to_numpy(), FIT.cov_params().to_numpy(), FIT.df_resid
)


def test_the_table_and_the_covariance():
    pd.testing.assert_frame_equal(PLAIN.tidy(0.1), FIT.tidy(0.1), rtol=1e-9)
    np.testing.assert_allclose(PLAIN.joint.matrix(), FIT.cov_params())


def test_contrasts_and_joint_tests():
    matrix = np.array([[0, 1e6, -1], [0, 0, 1.0]])
    found = PLAIN.combined(pd.DataFrame({"hypothesis": ["c0", "c1"]}), matrix)
    pd.testing.assert_frame_equal(found.tidy(0.05), FIT.t_test(matrix).tidy(), rtol=1e-9)
    test, expected = all_at_null(found, FIT.df_resid), FIT.f_test(matrix)
    np.testing.assert_allclose([test.statistic, test.pvalue], [expected.statistic, expected.pvalue])


def test_a_link_moves_the_interval_and_not_the_test():
    logs = Estimates.of(pd.DataFrame(index=[0]), np.array([0.5]), np.array([[0.04]]))
    ratio = logs.combined(logs.labels, np.eye(1), LOG)
    np.testing.assert_allclose(ratio.limits(0.05), np.exp(logs.limits(0.05)))
    np.testing.assert_allclose(ratio.p_values, logs.p_values)
    np.testing.assert_allclose(ratio.unlinked().statistics, 1 / 0.2)
