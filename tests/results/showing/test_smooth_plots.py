"""A smooth's plot has what the fit's predictions give."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from smooth_fits import DATA, MODELS, fitted

import formreg as fr
from formreg.results.showing.smooth_plots import smooth_plots
from formreg.results.view import view_of


def curves(fit, **options):
    return smooth_plots(view_of(fit), **options)[0].curves


def test_the_band_is_that_of_the_prediction_at_the_means():
    """That is mgcv's seWithMean, for a normal response."""
    fit = fr.ols("y ~ s(x) + z", DATA).fit(cov_type="HC1")
    (curve,) = curves(fit, alpha=0.1)
    found = fit.get_prediction({"x": curve.x, "z": DATA["z"].mean()})
    expected = np.c_[found.predicted, found.conf_int(0.1)] - DATA["y"].mean()
    assert_allclose(curve.values, expected, atol=1e-8)
    assert_allclose(curve.rug, np.sort(DATA["x"]))


def test_a_numeric_by_is_drawn_as_its_slope():
    fit = fitted("varying")
    (curve,) = curves(fit)
    low, high = (fit.predict({"x": curve.x, "w": w}) for w in (1, 2))
    assert_allclose(curve.values[:, 0], high - low, atol=1e-10)


def test_a_level_keeps_its_rows_when_the_reference_is_turned_last():
    data = DATA.assign(late=DATA["x"] > 20)
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols("y ~ I(2 * z) + z:late + s(x, by=late)", data).fit()
    late, early = curves(fit)
    assert late.name.startswith("True") and early.rug.max() <= 20 < late.rug.min()


def test_levels_share_a_panel_and_keep_to_their_own_rows():
    fit = fitted("logit")
    for curve, (level, rows) in zip(curves(fit), DATA.groupby("g"), strict=True):
        linear = fit.predict({"x": curve.x, "g": level, "z": 0}, which="linear")
        assert np.ptp(curve.values[:, 0] - linear) < 1e-10
        assert_allclose(curve.rug, np.sort(rows["x"]))
        assert_allclose(curve.x[[0, -1]], curve.rug[[0, -1]])
    (ax,) = fit.plot_smooths(rename={"x": "Age", "g": "Sex"}, ax=Figure().subplots()).axes
    assert (ax.get_xlabel(), ax.get_legend().get_title().get_text()) == ("Age", "Sex")


def test_a_surface_is_centred_and_blank_far_from_the_rows():
    fit = fitted("surface")
    (plot,) = smooth_plots(view_of(fit))
    x, near = (axis.ravel() for axis in np.meshgrid(plot.x, plot.y))
    expected, heights = fit.predict({"x": x, "near": near}) - DATA["y"].mean(), plot.heights.ravel()
    assert_allclose(heights[~np.isnan(heights)], expected[~np.isnan(heights)], atol=1e-8)
    assert np.isnan(plot.heights[[0, -1], [-1, 0]]).all() and np.isfinite(plot.heights[40, 40])
    assert len(fit.plot_smooths(ax=Figure().subplots()).axes) == 2  # with the key to its colours


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("surface", "logit")])
def test_a_loaded_model_has_the_same_band_and_it_never_pinches(name, tmp_path):
    fitted(name).save(tmp_path / "fit.json")
    own, loaded = (smooth_plots(view_of(f)) for f in (fitted(name), fr.load(tmp_path / "fit.json")))
    for one, other in zip(own, loaded, strict=True):
        assert_allclose(one.curves[0].values, other.curves[0].values, atol=1e-10)
        assert np.ptp(one.curves[0].values, axis=1).min() > 0.1
        assert not len(other.curves[0].rug)


def test_bands_cover_a_straight_line():
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        x = rng.random(100)
        (curve,) = curves(fr.ols("y ~ s(x)", pd.DataFrame({"x": x, "y": rng.normal(x)})).fit())
        truth = curve.x - x.mean()
        covered.append((curve.values[:, 1] < truth) & (truth < curve.values[:, 2]))
    assert np.mean(covered) > 0.93


def test_terms_pick_panels_and_a_fit_with_none_says_so():
    (plot,) = smooth_plots(view_of(fitted("zeros")), "zero.s(x)")
    assert plot.scale == "Effect on log-odds of an extra zero"
    with pytest.raises(fr.FormregError, match="rename has 'age'"):
        fitted("ols").plot_smooths(rename={"age": "Age"})
    with pytest.raises(AttributeError, match=r"needs a smooth term, such as s\(x\)"):
        fr.ols("y ~ x", DATA).fit().plot_smooths()
