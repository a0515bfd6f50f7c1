"""The rows that diagnostic plots name, and mixed models' plots against lme4's stored answers."""

import base64
import json
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from matplotlib.text import Text
from model_table import rows
from numpy.testing import assert_allclose
from scipy import stats

import formreg as fr

R = json.loads((Path(__file__).parent / "residual_answers.json").read_text())
SLEEP, HERDS = fr.datasets.load("sleepstudy"), fr.datasets.load("cbpp")
SLOPES = "reaction ~ days + (days | subject)"


def panels(fit, count=4):
    return fit.plot_diagnostics(ax=Figure().subplots(count)).axes


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


def named(ax):
    return {text.get_text(): text.xy for text in ax.texts if not text.get_label()}


@pytest.mark.parametrize("size", [300, 40_000])
def test_the_three_most_extreme_rows_are_named_by_the_index(size):
    data = rows(size).rename(index="${}^$".format)
    data.iloc[::7, data.columns.get_loc("x")] = np.nan  # so that places and labels differ
    theirs = smf.ols("amount ~ x + g", data).fit()
    leverages = theirs.get_influence().hat_matrix_diag
    standardised = theirs.resid / np.sqrt(theirs.scale * (1 - leverages))
    cooks = standardised**2 * leverages / (1 - leverages)
    with pytest.warns(fr.DataWarning, match="Dropped"):
        found = panels(fr.ols("amount ~ x + g", data).fit())
    sizes = [theirs.resid, standardised, standardised, cooks]
    for ax, values in zip(found, sizes, strict=True):
        assert list(named(ax)) == list(values.abs().nlargest(3).index)
        drawn = np.vstack([dots.get_offsets() for dots in ax.collections])
        assert all(np.isclose(drawn, xy).all(axis=1).any() for xy in named(ax).values())
    for label, xy in named(found[0]).items():
        assert_allclose(xy, (theirs.fittedvalues[label], theirs.resid[label]))
    found[0].figure.draw_without_rendering()  # the labels are broken as mathematics


@pytest.mark.parametrize("name", ["{}", "the patient no. {}"])
@pytest.mark.parametrize("apart", [0, 0.05])
def test_the_labels_of_rows_that_lie_together_can_be_read(name, apart):
    data = rows()[["x", "amount"]].rename(index=name.format)
    data.iloc[100:103] = np.array([1, 40]) + apart * np.arange(3)[:, None]
    fit = fr.ols("amount ~ x", data).fit()
    figure = fit.plot_diagnostics(ax=Figure((9.2, 7.2), layout="constrained").subplots(2, 2))
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [Text.get_window_extent(text) for text in ax.texts]  # without their lines
        assert len(boxes) == 3
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        assert all(ax.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_a_report_names_no_row(tmp_path):
    data = rows().rename(index="patient {}".format)
    fr.ols("amount ~ x", data).fit().report(tmp_path / "report.html", cv=None)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    pictures = b"".join(map(base64.b64decode, re.findall(r"base64,([^\"]+)", page)))
    assert b"Leverage" in pictures and b"patient" not in pictures


def test_a_linear_mixed_model_has_lme4_s_residuals_and_effects():
    fit = fr.mixedlm(SLOPES, SLEEP, weights=1 + np.arange(1, 181) % 3).fit()
    residuals, normal, spread, *effects = panels(fit, 5)
    theirs = R["sleep"]
    assert_allclose(points(residuals), [theirs["fitted"], theirs["pearson"]], atol=1e-3)
    assert_allclose(points(normal), list(theirs["scaled"].values()), atol=1e-4)
    assert_allclose(
        np.sort(points(spread)[1] ** 2), np.sort(np.abs(theirs["scaled"]["y"])), atol=1e-4
    )
    for ax, expected in zip(effects, theirs["effects"].values(), strict=True):
        assert_allclose(points(ax), list(expected.values()), atol=1e-3)
    assert [ax.get_ylabel() for ax in effects] == ["Intercept", "days"]
    assert list(named(effects[1])) == list(
        map(str, fit.ranef()["subject"]["days"].abs().nlargest(3).index)
    )


def test_a_binomial_mixed_model_has_quantile_residuals_given_the_groups():
    fit = fr.mixedglm("cbind(incidence, size - incidence) ~ C(period) + (1 | herd)", HERDS).fit()
    residuals, _, _, effects = panels(fit)
    (linear, found), theirs = points(residuals), R["herds"]
    assert_allclose(linear, theirs["linear"], atol=1e-3)
    assert (theirs["below"] < stats.norm.cdf(found)).all()
    assert (stats.norm.cdf(found) < theirs["at_most"]).all()
    assert_allclose(points(effects), list(theirs["effects"].values()), atol=1e-3)


def test_a_mixed_model_in_chunks_has_the_same_residuals_and_names_no_row(tmp_path):
    pytest.importorskip("pyarrow")
    for part in range(2):
        SLEEP.iloc[part::2].to_parquet(tmp_path / f"{part}.parquet")
    whole, chunked = (panels(fr.mixedlm(SLOPES, data).fit()) for data in (SLEEP, tmp_path))
    assert_allclose(np.sort(points(chunked[0])), np.sort(points(whole[0])), atol=1e-4)
    assert named(whole[0]) and not named(chunked[0])


def test_effects_of_no_variance_are_said_to_be_zero():
    data = SLEEP.assign(
        y=SLEEP["reaction"] - SLEEP.groupby("subject")["reaction"].transform("mean")
    )
    with pytest.warns(fr.DataWarning, match="variance of zero"):
        fit = fr.mixedlm("y ~ days + (1 | subject)", data).fit()
    assert [text.get_text() for text in panels(fit)[3].texts] == ["All are zero."]


@pytest.mark.parametrize("member", ["get_influence", "deviance", "llnull"])
def test_a_mixed_model_blames_its_random_effects_for_what_it_lacks(member):
    with pytest.raises(fr.FormregError, match="no random effects"):
        getattr(fr.mixedlm(SLOPES, SLEEP).fit(), member)
