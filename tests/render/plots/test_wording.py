"""A figure says what it shows, in the user's own names, and only where there is data."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import formreg as fr

PENGUINS = fr.datasets.load("penguins").dropna()
MASS = fr.ols("body_mass_g ~ flipper_length_mm + species + sex", PENGUINS).fit()
NAMES = {"body_mass_g": "mass", "flipper_length_mm": "Flipper", "sex": "Sex", "male": "Males"}


def axes():
    return Figure(layout="constrained").subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def remark(ax):
    return " ".join(ax.texts[-1].get_text().split())


def test_an_effect_takes_new_names_for_variables_and_levels():
    ax = MASS.plot_effect("flipper_length_mm", "sex", reference=200, rename=NAMES, ax=axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Flipper", "Difference in predicted mass")
    assert (ax.get_title(), legend(ax)) == ("Effect of Flipper", ["female", "Males"])
    assert remark(ax).startswith("Against Flipper = 200, at the same Sex.")
    with pytest.raises(fr.FormregError, match="Did you mean 'species'"):
        MASS.plot_effect("sex", rename={"specis": "Species"}, ax=axes())


def test_means_and_their_contrasts_take_new_names():
    means = MASS.marginal_means("sex", by="species")
    ax = means.plot(rename=NAMES, ax=axes())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["female", "Males"]
    ax = means.plot_contrasts(rename=NAMES, ax=axes())
    assert (ax.get_title(), ax.get_ylabel()) == ("Males − female", "Difference in predicted mass")
    assert remark(ax) == "95% intervals. Held at Flipper = 200.97."
    ax = MASS.marginal_means("species").plot_contrasts(ax=axes())
    assert remark(ax).endswith("Adjusted for 2 comparisons by Bonferroni's method.")


def test_adjusted_curves_take_new_names():
    cox = fr.coxph("Surv(days, died) ~ sex", fr.datasets.load("lung")).fit()
    ax = cox.plot_survival("sex", times=[90, 365], rename=NAMES | {"days": "Days"}, ax=axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Days", "Survival probability")
    assert legend(ax) == ["female", "Males"]


def test_each_level_is_drawn_over_its_own_range_unless_values_are_given():
    ax = MASS.plot_effect("flipper_length_mm", "species", ax=axes())
    ranges = PENGUINS.groupby("species")["flipper_length_mm"].agg(["min", "max"]).to_numpy()
    for line, (low, high) in zip(ax.lines, ranges, strict=True):
        x = line.get_xdata()[np.isfinite(line.get_ydata())]
        assert x[0] <= low <= x[1] and x[-2] <= high <= x[-1]
    at = {"flipper_length_mm": [170, 240]}
    ax = MASS.plot_effect("flipper_length_mm", "species", at=at, ax=axes())
    assert np.isfinite([line.get_ydata() for line in ax.lines]).all()


def test_the_legend_of_a_stack_reads_from_the_top():
    fit = fr.ordinal("bitterness ~ temperature", fr.datasets.load("wine")).fit()
    ax = fit.plot_effect("temperature", ax=axes())
    assert legend(ax) == ["5", "4", "3", "2", "1"]
    assert_allclose(ax.get_legend().legend_handles[0].get_fc(), ax.patches[-1].get_fc())


@pytest.mark.parametrize(("first", "reference", "lines"), [(-2, -1, [-0.5]), (1, 2, [])])
def test_only_times_since_treatment_get_a_line_at_its_start(first, reference, lines):
    data = PENGUINS.assign(t=first + np.arange(len(PENGUINS)) % 5)
    fit = fr.feols(f"body_mass_g ~ i(t, ref={reference}) | species", data).fit()
    ax = fit.plot_coefficients(ax=axes())
    assert [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == ":"] == lines
    assert (ax.get_title() == "Event study") == bool(lines)


def test_an_event_held_as_a_float_reads_as_a_whole_number():
    fit = fr.logit("y ~ body_mass_g", PENGUINS.assign(y=1.0 * (PENGUINS["sex"] == "male"))).fit()
    ax = fit.plot_coefficients(exponentiate=True, ax=axes())
    assert ax.get_title() == "Odds ratios" and ax.get_xlabel().startswith("Odds ratio of y = 1,")
    assert fit.plot_effect("body_mass_g", ax=axes()).get_ylabel() == "Probability of y = 1"


def test_a_cause_specific_model_names_its_cause():
    mgus = fr.datasets.load("mgus")
    fit = fr.coxph("Surv(months, outcome) ~ sex", mgus, event="progression").fit()
    ax = fit.plot_coefficients(exponentiate=True, ax=axes())
    assert ax.get_xlabel().startswith("Hazard ratio of progression")
    assert "(event: progression)" in " ".join(str(fr.summary_col(fit, style="journal")).split())
