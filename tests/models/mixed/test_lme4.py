"""Mixed models against the stored answers of lme4 and lmerTest, which mixed_answers.R makes."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from mixed_designs import COUNT, design

import formreg as fr

R = json.loads((Path(__file__).parent / "mixed_answers.json").read_text())
SETS = {name: pd.DataFrame(columns) for name, columns in R["data"].items()}

pytestmark = pytest.mark.filterwarnings("ignore:The fit is singular")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["formula"])


def in_rs_order(fit, case):
    """The places of R's coefficients among formreg's, whose terms come in another order."""
    names = [name.replace("[T.", "").replace("]", "") for name in fit.params.index]
    return [names.index(name.replace("(Intercept)", "Intercept")) for name in case["params"]]


def assert_as_lme4(fit, case):
    order, errors = in_rs_order(fit, case), np.ravel(case["errors"])
    assert fit.converged and fit.singular == case["singular"]
    close(fit.params.iloc[order] / errors, list(case["params"].values()) / errors, 0, 1e-3)
    close(fit.bse.iloc[order], errors, 1e-3)
    largest = np.max(case["sd"])
    close(np.sort(fit.variance_components["sd"]), case["sd"], 1e-3, 1e-6 * largest)
    close(fit.fittedvalues[:6], case["fitted"], 1e-3)
    for se, name in ((False, "effects"), (True, "effect_errors")):
        found = np.concatenate([frame.to_numpy().ravel() for frame in fit.ranef(se).values()])
        close(np.sort(found), case[name], 1e-3, 1e-4 * largest)
    return order


@pytest.mark.filterwarnings("ignore:Type 3 tests of the lower-order terms")
@each(R["linear"])
def test_a_linear_model(case):
    model = fr.mixedlm(case["formula"], SETS[case["data"]], weights=case["weights"])
    fit = model.fit(reml=case["reml"])
    order = assert_as_lme4(fit, case)
    close(fit.llf, case["llf"], 0, 1e-6)
    if not case["reml"]:  # lme4 gives the restricted likelihood an AIC too
        close(fit.aic / 2, case["aic"] / 2, 0, 1e-6)
    close(fit.tidy()["df"].iloc[order], case["df"], 1e-3)
    for term, expected in dict(case["anova"]).items():
        # lmerTest follows SAS, for which a factor is no part of its product with a number.
        typ = 3 if term in ("Sex", "Diet") else 2
        close(fit.anova(typ).loc[term, ["F", "df_denom"]], expected, 1e-3)
    # The performance package leaves out the variance of slopes that have no intercept beside them.
    if case["nakagawa"] and not re.search(r"\|\||\(0 ", case["formula"]):
        close(
            [fit.rsquared_conditional, fit.rsquared_marginal, fit.icc], case["nakagawa"], 1e-3, 1e-9
        )


@each(R["generalised"])
def test_a_generalised_model(case):
    formula = case["formula"].replace("log(", "np.log(")
    model = fr.mixedglm(formula, SETS[case["data"]], case["family"], link=case["link"])
    fit = model.fit(quadrature=case["nodes"], cov_type="nonrobust")
    assert_as_lme4(fit, case)
    if case["nodes"] == 1:  # with quadrature, lme4 leaves out the constants
        close([fit.llf, fit.aic / 2], [case["llf"], case["aic"] / 2], 0, 1e-4)
    if case["family"] == "binomial":  # for counts it takes the mean from a second model
        close([fit.rsquared_conditional, fit.rsquared_marginal, fit.icc], case["nakagawa"], 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, COUNT, 10))
def test_no_small_design_ends_below_lme4(first):
    for seed in range(first, first + 10):
        fit = fr.mixedlm(*design(seed)).fit(reml=seed % 2 == 0)
        assert fit.converged and fit.llf > R["small"][seed] - 1e-6, seed


def test_anova_lm_refits_by_maximum_likelihood():
    small, large, other = (
        fr.mixedlm(f"Reaction ~ {terms}", SETS["sleepstudy"]).fit()
        for terms in ("(1 | Subject)", "Days + (Days | Subject)", "Days + (1 | w)")
    )
    with pytest.warns(fr.DataWarning, match="refitted by maximum likelihood"):
        table = fr.anova_lm(small, large)
    close(table.loc[1, ["chi2", "df_diff"]], list(R["comparison"][0].values())[:2])
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(small, other)
