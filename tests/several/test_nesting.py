"""anova_lm tests only fits that are nested, and only by a test that is valid for them."""

import numpy as np
import pandas as pd
import pytest
from inference_cases import close

import formreg as fr

RANDOM, G = np.random.default_rng(0), np.arange(20).repeat(10)
DATA = pd.DataFrame(RANDOM.normal(size=(200, 2)), columns=["x", "z"]).assign(
    g=G, t=np.arange(200) % 5
)
DATA = DATA.assign(pair=G // 2, years=RANDOM.uniform(1, 2, 200), other=RANDOM.uniform(1, 2, 200))
LINEAR = 2 + 0.2 * DATA["x"] + RANDOM.normal(0, 0.5, 20)[G]
DATA["y"], DATA["count"] = RANDOM.normal(LINEAR, 0.5), RANDOM.poisson(np.exp(LINEAR))
DATA["wild"] = RANDOM.poisson(np.exp(LINEAR) * RANDOM.gamma(2, 0.5, 200))
MODELS = {
    "feols": lambda terms, data, **more: fr.feols(f"y ~ {terms} | g", data, **more).fit(),
    "feglm": lambda terms, data, **more: fr.feglm(
        f"count ~ {terms} | g", data, "poisson", **more
    ).fit(),
    "mixedlm": lambda terms, data, **more: fr.mixedlm(f"y ~ {terms} + (1 | g)", data, **more).fit(
        reml=False
    ),
    "mixedglm": lambda terms, data, **more: fr.mixedglm(
        f"count ~ {terms} + (1 | g)", data, "poisson", **more
    ).fit(),
}


@pytest.mark.filterwarnings("ignore::formreg.DataWarning")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("changed", ["x", "g", "offset"])
def test_the_same_names_for_other_values_are_not_nested(name, changed):
    offsets = [DATA[column].to_numpy() / 10 for column in ("years", "other")]
    data = DATA if changed == "offset" else DATA.assign(**{changed: np.roll(DATA[changed], 3)})
    small = MODELS[name]("x", DATA, offset=offsets[0])
    assert fr.anova_lm(small, MODELS[name]("x + z", DATA, offset=offsets[0]))["df_diff"][1] == 1
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(small, MODELS[name]("x + z", data, offset=offsets[changed == "offset"]))


def test_absorbed_factors_are_nested_as_their_dummies_are():
    found = fr.anova_lm(
        *(fr.feols(f"y ~ {t}", DATA).fit() for t in ("x + C(t) | pair", "x | g + t"))
    )
    dummies = (fr.ols(f"y ~ x + C(t) + C({name})", DATA).fit() for name in ("pair", "g"))
    close(found, fr.anova_lm(*dummies))
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(*(fr.feols(f"y ~ x | {name}", DATA).fit() for name in "tg"))


def test_another_event_or_order_of_classes_is_another_model():
    data = DATA.assign(high=(DATA["y"] > 2) * 1, grade=pd.qcut(DATA["y"], 3, [*"abc"]).astype(str))
    events = [
        fr.glm(f"high ~ {t}", data, "binomial", link="cloglog", event=e)
        for t, e in [("1", 0), ("x", 1)]
    ]
    orders = [
        fr.ordinal(f"grade ~ {t}", data, levels=[*o]) for t, o in [("x", "bac"), ("x + z", "abc")]
    ]
    for models in (events, orders):
        with pytest.raises(fr.FormregError, match="one model"):
            fr.anova_lm(*(model.fit() for model in models))


@pytest.mark.filterwarnings("ignore::formreg.DataWarning")
def test_a_mixed_poisson_is_the_limit_of_a_mixed_negative_binomial():
    plain, wide = (
        fr.mixedglm("wild ~ x + (1 | g)", DATA, f).fit() for f in ("poisson", "negative_binomial")
    )
    close(fr.anova_lm(plain, wide).loc[1, ["df_diff", "chi2"]], [1, 2 * (wide.llf - plain.llf)])


def test_a_fractional_count_moves_the_test_of_mixed_fits_only_a_little():
    def chi2(data):
        return fr.anova_lm(*(MODELS["mixedglm"](terms, data) for terms in ("1", "x")))["chi2"][1]

    close(chi2(DATA.assign(count=DATA["count"] + 1e-6)), chi2(DATA), 1e-5)


def test_every_step_is_on_the_dispersion_of_the_largest_fit():
    small, large = (fr.glm(f"wild ~ {t}", DATA, "poisson").fit(scale="X2") for t in ("1", "x"))
    table = fr.anova_lm(small, large)
    close(table["chi2"][1], (small.deviance - large.deviance) / large.scale)
    assert "dispersion" in table.attrs["notes"][0]


@pytest.mark.filterwarnings("ignore::formreg.DataWarning")
def test_overdispersed_counts_have_the_test_of_the_quasi_family():
    found, expected = (
        fr.anova_lm(
            *(fr.glm(f"wild ~ {terms}", DATA, family).fit() for terms in ("1", "z", "z + x"))
        )
        for family in ("poisson", "quasipoisson")
    )
    close(found[["chi2", "PR(>chi2)"]], expected[["F", "Pr(>F)"]])


def test_an_exact_fit_has_no_test():
    with pytest.warns(fr.DataWarning, match="exact"):
        fits = [fr.ols(f"I(2 * x) ~ {terms}", DATA).fit() for terms in ("x", "x + z")]
    assert fr.anova_lm(*fits)["Pr(>F)"].isna().all()


def test_fixed_terms_that_rest_on_few_groups_are_tested_by_f():
    data = DATA[G < 6].assign(arm=lambda d: d["g"] % 2)
    small, within, between = (MODELS["mixedlm"](t, data) for t in ("1", "x", "x + arm"))
    table = fr.anova_lm(small, within, between)
    close(table.loc[1, "chi2"], 2 * (within.llf - small.llf))
    assert np.isnan(table.loc[2, "PR(>chi2)"])
    by_reml = between.model.fit()
    close(table.loc[2, ["F", "Pr(>F)"]], [by_reml.tvalues["arm"] ** 2, by_reml.pvalues["arm"]])


@pytest.mark.filterwarnings("ignore::formreg.DataWarning")
def test_short_absorbed_levels_of_events_have_no_likelihood_ratio():
    data = DATA.assign(short=np.arange(200) // 5, event=(DATA["y"] > LINEAR) * 1)
    small, large = (
        fr.feglm(f"event ~ {t} | short", data, "binomial").fit() for t in ("x", "x + z")
    )
    with pytest.raises(fr.DataError, match="so short"):
        fr.anova_lm(small, large)
    assert 0 < large.wald_test("z = 0").pvalue < 1
