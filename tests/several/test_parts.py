"""Fits in several parts, and of the further families, in tables, tests and rankings."""

from functools import cache
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from inference_cases import close
from scipy import optimize, special, stats

import formreg as fr
from formreg.render.plots.coefficients import HEADINGS
from formreg.sklearn import FormulaClassifier, FormulaRegressor

pytestmark = pytest.mark.filterwarnings("ignore::formreg.DataWarning")

RANDOM, N = np.random.default_rng(0), 400
DATA = pd.DataFrame(RANDOM.normal(size=(N, 2)), columns=["x", "z"])
DATA = DATA.assign(f=RANDOM.choice([*"ab"], N), g=np.arange(N) % 40)
LINEAR = 0.5 + 0.4 * DATA["x"] + RANDOM.normal(0, 0.3, 40)[DATA["g"]]
DATA["c"] = RANDOM.poisson(np.exp(LINEAR + 0.5)) * (RANDOM.random(N) > special.expit(DATA["z"] - 1))
DATA["y"] = LINEAR + RANDOM.standard_t(6, N)
DATA["s"] = RANDOM.binomial(10, special.expit(LINEAR))
DATA = DATA.assign(
    t=DATA["y"].clip(0), cost=np.exp(DATA["y"] / 3), o=np.digitize(DATA["y"], [0, 1])
)
TRIALS = "cbind(s, 10 - s) ~ x"


@cache
def fitted(model, formula, *family, **options):
    return getattr(fr, model)(formula, DATA, *family, **options).fit()


def counts(family="poisson", formula="c ~ x", **options):
    return fitted("mixedglm" if "|" in formula else "glm", formula, family, **options)


def labels(table, at=0):
    return [row[0].strip() for row in table.tables[at].data[1:] if row[0]]


def test_each_part_has_a_heading_over_its_terms():
    fit = counts("negative_binomial", hurdle="~ x", dispersion="~ z")
    expected = [
        "Mean",
        "Intercept",
        "x",
        "Hurdle",
        "Intercept",
        "x",
        "Dispersion",
        "Intercept",
        "z",
    ]
    assert labels(fit.summary(), 1) == labels(fr.table(fit.tidy())) == expected
    assert labels(fr.summary_col([fit]))[:9] == expected
    assert labels(fr.table(fit.anova())) == ["Mean", "x", "Hurdle", "x", "Dispersion", "z"]
    assert "part" not in fr.table(fit).tables[0].data[0]


@pytest.mark.parametrize("style", ["stacked", "journal"])
@pytest.mark.parametrize("suffix", [".txt", ".html", ".tex", ".md", ".docx"])
def test_each_format_names_the_ratios_of_each_part(style, suffix, tmp_path):
    table = fr.summary_col([counts(), counts(zero="~ x + z")], exponentiate=True, style=style)
    table.save(path := tmp_path / f"table{suffix}")
    content = path.read_bytes()
    text = (
        ZipFile(BytesIO(content)).read("word/document.xml") if suffix == ".docx" else content
    ).decode()
    assert "Mean (rate ratios)" in text and "Zero inflation (odds ratios)" in text
    assert "zero.x" not in text


def test_a_name_means_every_part_unless_it_has_a_prefix():
    fit = counts(formula="c ~ x + f", zero="~ x + f")
    rename = {"x": "Age", "f": "Food", "zero.f": "Diet", "Zero inflation": "Absent"}
    table = fr.summary_col([fit], rename=rename, regressor_order=["x"], hide=["Intercept"])
    assert labels(table)[:6] == ["Mean", "Age", "Food: b", "Absent", "Age", "Diet: b"]
    assert "Fitted but not shown: Intercept, Intercept (Absent)." in table.notes
    assert labels(fr.summary_col([fit], hide=["Zero inflation"]))[:3] == ["Intercept", "f: b", "x"]


def test_an_unadjusted_term_is_alone_in_all_the_parts():
    table = fr.summary_col([counts(zero="~ z + f")], style="journal", unadjusted=True)
    cells = {row[0].strip(): row[1] for row in table.tables[0].data}
    assert cells["x"].startswith(f"{np.exp(counts(zero='~ 1').params['x']):.2f} ")
    alone = counts(formula="c ~ 1", zero="~ z")
    assert cells["z"].startswith(f"{np.exp(alone.params['zero.z']):.2f} ")


def test_the_foot_has_what_is_no_coefficient():
    tobit, student = fitted("tobit", "t ~ x"), fitted("glm", "y ~ x", "student_t")
    mixed = counts(formula="c ~ x + (1 | g)", zero="~ 1 + (1 | g)")
    foot = {row[0]: row[1:] for row in fr.summary_col([tobit, student, mixed]).tables[0].data}
    assert foot["Scale (sigma)"][:2] == [
        f"{tobit.scale:.4f}",
        f"{student.family_params['sigma']:.4f}",
    ]
    assert foot["Left-censored"] == [f"{(DATA['t'] == 0).sum()} (at 0)", "", ""]
    close(
        float(foot["SD of Intercept: g (zero inflation)"][2]),
        mixed.variance_components["sd"][1].round(4),
        1e-3,
    )


def test_the_plot_keeps_the_rows_of_each_part_apart():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure, ax = pyplot.subplots()
    for fit in (counts(), counts(zero="~ x")):
        fit.plot_coefficients(ax=ax, exponentiate=True)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["x", "x"]
    assert [text.get_text() for text in ax.texts if text.get_gid() == HEADINGS] == [
        "Mean",
        "Zero inflation",
    ]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        (("glm", TRIALS, "binomial"), ("glm", TRIALS, "beta_binomial")),
        (("ols", "y ~ x"), ("glm", "y ~ x", "student_t")),
        (("tobit", "t ~ x"), ("tobit", "t ~ x + (1 | g)")),
        (("ordinal", "o ~ x"), ("ordinal", "o ~ x + (1 | g)")),
    ],
)
def test_a_parameter_at_its_limit_has_half_the_p_value(smaller, larger):
    small, large = fitted(*smaller), fitted(*larger)
    chi2 = 2 * (large.llf - small.llf)
    expected = [1, chi2, stats.chi2.sf(chi2, 1) / 2]
    close(fr.anova_lm(small, large).loc[1, ["df_diff", "chi2", "PR(>chi2)"]], expected)


def test_the_steps_to_an_inflation_are_those_of_statsmodels():
    x, z = (sm.add_constant(DATA[[name]]) for name in "xz")
    models = [
        sm.Poisson(DATA["c"], x),
        *(sm.ZeroInflatedPoisson(DATA["c"], x, w) for w in (None, z)),
    ]
    chi2 = 2 * np.diff([model.fit(disp=0, maxiter=200).llf for model in models])
    table = fr.anova_lm(counts(), counts(zero="~ 1"), counts(zero="~ z"))
    close(table["chi2"][1:], chi2, 1e-5)
    close(table["PR(>chi2)"][1:] / stats.chi2.sf(table["chi2"][1:], 1), [0.5, 1])


def test_a_constant_dispersion_is_tested_at_its_maximum():
    plain, wider = (
        fitted("glm", "cost ~ x", "gamma", link="log", dispersion=d) for d in (None, "~ z")
    )
    found = optimize.minimize_scalar(
        lambda k: -stats.gamma.logpdf(DATA["cost"], k, scale=plain.fittedvalues / k).sum(),
        bounds=(0.1, 50),
    )
    chi2 = 2 * (wider.llf + found.fun)
    close(fr.anova_lm(plain, wider).loc[1].iloc[2:], [1, chi2, stats.chi2.sf(chi2, 1)], 1e-5)


def test_logit_is_compared_with_its_binomial_coefficients():
    mixed, plain = fitted("mixedglm", TRIALS + " + (1 | g)"), fitted("logit", TRIALS)
    llf = stats.binom.logpmf(DATA["s"], 10, plain.predict()).sum()
    close(fr.anova_lm(plain, mixed)["chi2"][1], 2 * (mixed.llf - llf))


@pytest.mark.parametrize(
    ("smaller", "larger", "cause"),
    [
        ({}, {"zero": "~ z"}, "no valid test"),
        ({}, {"family": "negative_binomial", "dispersion": "~ z"}, "no valid test"),
        ({"hurdle": "~ 1"}, {"zero": "~ z"}, "A hurdle and zero inflation"),
        ({}, {"hurdle": "~ 1"}, "a fit with no hurdle"),
        ({"family": "negative_binomial"}, {"zero": "~ 1"}, "Zero-inflated Poisson family are not"),
        ({"zero": "~ z"}, {"formula": "c ~ x + z", "zero": "~ x"}, "not nested"),
        ({"zero": "~ offset(z)"}, {"zero": "~ x"}, "not nested"),
    ],
)
def test_fits_that_are_not_nested_are_refused(smaller, larger, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.anova_lm(counts(**smaller), counts(**larger))


def test_tobits_with_other_limits_are_refused():
    with pytest.raises(fr.FormregError, match="other limits"):
        fr.anova_lm(fitted("tobit", "t ~ x"), fitted("tobit", "t ~ x + z", right=99))


def test_counts_are_ranked_by_cross_entropy():
    fits = {"poisson": counts(), "wide": counts("negative_binomial"), "true": counts(zero="~ z")}
    table = fr.compare(fits, cv=2)
    assert list(table.index) == ["true", "wide", "poisson"]
    close(table["difference"], table["cross_entropy"] - table["cross_entropy"].min())
    table = fr.compare({"poisson": counts(), "quasi": counts("quasipoisson")}, cv=2)
    close(table["difference"], table["rmse"] - table["rmse"].min())


def test_a_beta_binomial_is_ranked_beside_a_binomial():
    fits = {family: fitted("glm", TRIALS, family) for family in ("binomial", "beta_binomial")}
    table = fr.compare(fits, cv=2)
    close(table["difference"], table["cross_entropy"] - table["cross_entropy"].min())


def test_a_density_is_not_ranked_against_a_probability():
    fits = {"tobit": fitted("tobit", "t ~ x"), "ols": fitted("ols", "t ~ x")}
    assert list(fr.compare(fits, cv=2)["cross_entropy"].dropna().index) == ["tobit"]
    with pytest.raises(fr.FormregError, match="gives a density"):
        fr.compare(fits, metric="cross_entropy")


@pytest.mark.parametrize("size", [1, 5000])
def test_a_new_group_is_scored_over_its_random_effect(size):
    data = DATA.assign(c=np.random.default_rng(1).poisson(size * np.exp(LINEAR)))
    formula, held = "c ~ x + (1 | g)", DATA["g"] % 2 == 0
    found = fr.mixedglm(formula, data, "poisson").fit().cross_validate(1 - held.to_numpy())
    training = fr.mixedglm(formula, data[~held], "poisson").fit()
    means, sd = training.predict(data[held], random=False), training.variance_components["sd"][0]
    effects, step = np.linspace(-8 * sd, 8 * sd, 4001, retstep=True)
    terms = stats.poisson.logpmf(data["c"][held], np.outer(np.exp(effects), means))
    terms += np.log(stats.norm.pdf(effects, 0, sd) * step)[:, None]
    close(found.folds["cross_entropy"].iloc[0], -special.logsumexp(terms, axis=0).mean(), 1e-5)


def test_scikit_learn_takes_the_new_models():
    x = DATA[["x", "z"]]
    zeros = FormulaRegressor("x", "glm", {"family": "poisson", "zero": "~ z"}).fit(x, DATA["c"])
    close(zeros.predict(x), counts(zero="~ z").predict())
    weighted = FormulaRegressor("x", "tobit").fit(x, DATA["t"], np.full(N, 0.5))
    close(weighted.predict(x), fitted("tobit", "t ~ x").predict())
    with pytest.raises(fr.FormregError, match="predicts numbers"):
        FormulaClassifier("x", "tobit").fit(x, DATA["o"])


@pytest.mark.parametrize("name", ["family", "resid_working", "get_margeff", "to_statsmodels"])
def test_what_statsmodels_has_only_for_a_glm_is_refused(name):
    with pytest.raises(fr.FormregError, match=f"{name}.* needs"):
        getattr(counts(zero="~ z"), name)()
