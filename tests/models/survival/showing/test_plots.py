"""What the plots of a regression of times draw, and its report."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formreg as fr
from tests.support.cohorts import INFERT, LUNG, MGUS

R = json.loads(Path(__file__).with_name("plot_answers.json").read_text())
COX = fr.coxph("Surv(days, died) ~ age + weight_loss + strata(sex)", LUNG).fit()
WEIBULL = fr.survreg("Surv(days, died) ~ age + sex", LUNG).fit()
MATCHED = fr.clogit("case ~ induced + spontaneous + strata(set)", INFERT).fit()


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def band_at(band, x):
    corners = band.get_paths()[0].vertices
    heights = corners[np.isclose(corners[:, 0], x), 1]
    return heights.min(), heights.max()


def test_curves_of_strata_are_average_predictions_until_their_own_follow_up_ends():
    data = LUNG[::4]
    fit = fr.coxph("Surv(days, died) ~ age + strata(sex)", data).fit()
    lines = fit.plot_survival("sex").lines
    for line, (sex, own) in zip(lines, data.groupby("sex"), strict=True):
        times, chances = line.get_data()
        assert times[-1] == own["days"].max() and line.get_drawstyle() == "steps-post"
        assert set(own["days"][own["died"] == 1]) <= set(times)
        assert_allclose(chances, fit.predict(data.assign(sex=sex), times=times).mean())


@pytest.mark.parametrize("fit", [COX, WEIBULL])
def test_bands_are_the_intervals_of_marginal_predictions(fit):
    options = {"which": "risk", "alpha": 0.1, "at": {"sex": "male"}}
    ax = fit.plot_survival({"age": [50, 70]}, times=[100, 365], **options)
    table = fit.marginal_predictions({"age": [50, 70]}, times=365, **options)
    assert_allclose(
        [band_at(band, 365) for band in ax.collections], table[["conf_low", "conf_high"]]
    )


def test_too_many_curves_are_refused():
    with pytest.raises(fr.DataError, match="Choose some"):
        COX.plot_survival({"age": list(range(50, 60))})


def test_coefficients_over_time_are_rs():
    ax, expected = COX.plot_diagnostics().axes[0], R["age"]
    points = np.asarray(ax.collections[0].get_offsets())
    assert_allclose(np.sort(points[:, 0]), np.sort(expected["clock"]), atol=1e-8)
    assert_allclose(np.sort(points[:, 1]), np.sort(expected["residuals"]), atol=1e-7)
    assert_allclose(ax.lines[0].get_ydata(), expected["smooth"], atol=1e-7)
    margins = [np.ptp(band_at(ax.collections[1], x)) / 2 for x in ax.lines[0].get_xdata()]
    assert_allclose(margins, expected["margin"], atol=1e-7)


def test_frequency_weights_smooth_as_copies_do():
    data, formula = LUNG.assign(n=1 + LUNG["age"] % 3), "Surv(days, died) ~ age"
    counted = fr.coxph(formula, data, freq_weights="n").fit()
    copied = fr.coxph(formula, data.loc[data.index.repeat(data["n"])]).fit()
    one, other = (fit.plot_diagnostics().axes[0] for fit in (counted, copied))
    assert_allclose(one.lines[0].get_xydata(), other.lines[0].get_xydata(), atol=1e-9)
    assert_allclose(*(band_at(ax.collections[1], 0) for ax in (one, other)))


def test_a_hazard_ratio_is_drawn_against_the_typical_value():
    ax = COX.plot_effect("age")
    ages, ratios = ax.lines[0].get_data()
    years = ages - LUNG["age"].mean()
    assert_allclose(ratios, np.exp(COX.params["age"] * years))
    limits = np.exp(COX.conf_int().loc["age"] * years[-1])
    assert_allclose(band_at(ax.collections[0], ages[-1]), limits)


def test_an_effect_at_a_time_is_the_prediction():
    at = {"sex": "male", "weight_loss": 0}
    ages, chances = COX.plot_effect("age", times=365, at=at).lines[0].get_data()
    assert_allclose(chances[0], COX.predict(at | {"age": ages[0]}, times=365).iloc[0, 0])


@pytest.mark.parametrize(
    ("variable", "options", "text"),
    [("age", {"points": True}, "censored"), ("age", {"average": True}, "give times=")],
)
def test_effect_plots_with_no_meaning_say_why(variable, options, text):
    with pytest.raises(fr.FormregError, match=text):
        COX.plot_effect(variable, **options)


def test_a_parametric_fit_has_martingale_residuals():
    assert_allclose(WEIBULL.resid, R["martingale"], atol=1e-6)
    # They are the scores of a Weibull's intercept, so they sum to zero however it is censored.
    for response in ('Surv(low, high, type="interval2")', "Surv(entry, months, died)"):
        assert abs(fr.survreg(f"{response} ~ age", LUNG).fit().resid.sum()) < 1e-7


def test_the_plot_of_residuals_tells_a_wrong_distribution():
    rng = np.random.default_rng(0)
    times, ends = rng.weibull(1.5, 4000), rng.uniform(0.5, 4, 4000)
    data = {"time": np.minimum(times, ends), "event": times < ends}
    gaps = []
    for dist in ("weibull", "lognormal"):
        fit = fr.survreg("Surv(time, event) ~ 1", data, dist).fit()
        x, y = fit.plot_diagnostics().axes[1].lines[0].get_data()
        gaps.append(np.abs(x - y)[x < 2].max())
    assert gaps[0] < 0.1 and gaps[1] > 0.3


@pytest.mark.parametrize("dist", ["weibull", "exponential", "lognormal", "loglogistic"])
def test_simulated_times_follow_the_fit_after_their_entry(dist):
    fit = fr.survreg("Surv(entry, months, died) ~ 1", LUNG, dist).fit()
    drawn = fit.simulate(5).to_numpy()
    chances = fit.predict(LUNG[:1], times=np.r_[LUNG["entry"], drawn[:60, 0]]).to_numpy()[0]
    assert (drawn > LUNG[["entry"]].to_numpy()).all()
    assert stats.kstest(chances[len(LUNG) :] / chances[:60], "uniform").pvalue > 0.01


@pytest.mark.parametrize(("fit", "data"), [(COX, LUNG), (WEIBULL, LUNG), (MATCHED, INFERT)])
def test_augment_has_the_models_own_predictions_and_residuals(fit, data):
    assert_allclose(fit.augment()[["fitted", "resid"]], np.c_[fit.predict(), fit.resid])
    assert_allclose(fit.augment(data)["fitted"], fit.predict())
    assert "resid" not in fit.augment(data)


def test_ratios_and_the_scale_are_named():
    causes = {"event": "progression", "censored": "censored"}
    competing = fr.finegray("Surv(months, outcome) ~ age", MGUS, **causes).fit()
    names = {"hazard": COX, "subdistribution hazard": competing, "odds": MATCHED, "time": WEIBULL}
    for name, fit in names.items():
        assert f"are {name} ratios" in str(fit.summary())
        axis = fit.plot_coefficients(exponentiate=True).get_xlabel()
        assert axis.startswith(f"{name.capitalize()} ratio")
    assert "Scale (sigma)" in str(WEIBULL.summary())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fit", "focus", "texts"),
    [
        (COX, "age", ["Adjusted curves by sex", "age over time", "Effects at days", "Calibration"]),
        (WEIBULL, None, ["Time ratios", "Distribution of the times"]),
        (MATCHED, "induced", ["Odds ratios", "only ratios between rows"]),
    ],
)
def test_the_report_has_each_models_own_parts(fit, focus, texts, tmp_path):
    fit.report(path := tmp_path / "report.html", cv=None, focus=focus)
    assert [text for text in texts if text not in path.read_text()] == []
