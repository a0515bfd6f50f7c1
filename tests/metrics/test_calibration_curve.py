"""The smooth curve of calibration plots."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special

import formreg as fr
from formreg.metrics.calibration_curve import calibration_curve


def drawn(fit, *arguments, **options):
    """The curves and the bands."""
    ax = fit.plot_calibration(*arguments, **options, ax=Figure().subplots())
    lines = [own for each in ax.collections for own in getattr(each, "get_segments", list)()]
    bands = [each for each in ax.collections if not hasattr(each, "get_segments")]
    return [line for line in lines if len(line) > 2], [b.get_paths()[0].vertices for b in bands]


def test_it_is_a_logit_on_a_natural_spline(anes):
    fit = fr.logit("vote ~ selfLR + age + income", anes[::2]).fit()
    [curve], [band] = drawn(fit, new := anes[1::2])
    new = new.assign(z=special.logit(fit.predict(new)))
    low, *inner, high = np.quantile(new["z"], [0.05, 0.35, 0.65, 0.95], method="inverted_cdf")
    term = f"cr(z, knots={[*map(float, inner)]}, lower_bound={low}, upper_bound={high})"
    peer = smf.logit(f"vote ~ 0 + {term}", new).fit(disp=0)
    expected = peer.get_prediction(pd.DataFrame({"z": special.logit(curve[:, 0])}))
    assert_allclose(curve[:, 1], expected.predicted, 1e-6)
    assert_allclose(np.unique(band[:, 1]), np.sort(expected.conf_int(), axis=None), 1e-6)


def test_related_rows_get_no_band_and_few_risks_no_curve(anes):
    model = fr.logit("vote ~ selfLR + age", anes)
    curves, bands = drawn(model.fit(cov_type="cluster", groups=anes.index.to_numpy() // 4))
    assert (len(curves), bands) == (1, [])
    assert drawn(fr.logit("vote ~ selfLR", anes).fit()) == ([], [])


def test_separated_risks_have_no_curve():
    risks, ones = np.linspace(0.1, 0.9, 80), np.ones(80)
    assert calibration_curve(risks, (risks > 0.5) * 1.0, ones, ones) is None


@pytest.mark.slow
def test_the_band_covers_the_diagonal_for_true_risks():
    random, ones, covered = np.random.default_rng(0), np.ones(400), []
    for _ in range(300):
        risks = special.expit(random.normal(-1, 1, 400))
        along, _, low, high = calibration_curve(risks, random.binomial(1, risks), ones, ones)
        covered.append((low < along) & (along < high))
    assert 0.93 < np.mean(covered) < 0.97


def test_a_curve_of_censored_times_finds_the_true_risks():
    random = np.random.default_rng(0)
    x, end = random.normal(size=6000), random.uniform(0, 3, 6000)
    first, second = (random.exponential(np.exp(-slope * x)) for slope in (1.0, 0.4))
    train, test = (
        pd.DataFrame({"x": x, "t": np.minimum(t, end), "e": t < end}) for t in (first, second)
    )
    fit = fr.coxph("Surv(t, e) ~ x", train).fit()
    [curve], [_] = drawn(fit, test, times=0.7)
    grid = pd.DataFrame({"x": np.linspace(-3, 3, 200)})
    at = np.interp(curve[:, 0], 1 - fit.predict(grid, times=[0.7]).iloc[:, 0], grid["x"])
    assert_allclose(curve[:, 1], 1 - np.exp(-0.7 * np.exp(0.4 * at)), atol=0.04)
