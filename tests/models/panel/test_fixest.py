"""feols and feglm against the stored answers of fixest and AER, which fixest_answers.R makes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from inference_cases import close
from panels import panel

import formreg as fr

R = json.loads((Path(__file__).parent / "fixest_answers.json").read_text())
GUNS = fr.datasets.load("guns").assign(
    y=lambda d: np.log(d["violent"]),
    division=lambda d: (d["state"].rank(method="dense") % 9).astype(int),
    ever=lambda d: d.groupby("state")["law"].transform("max"),
    murders=lambda d: (d["murder"] * d["population"] * 10).round(),
)[lambda d: (d.index + 1) % 11 != 0]
SMOKES = fr.datasets.load("cigarettes").eval(
    """
    y = log(packs)
    d = log(price / cpi)
    x = log(income / population / cpi)
    sales = (taxs - tax) / cpi
    excise = tax / cpi
    w = sqrt(population) / 1000
    """
)
INSTRUMENTED = {
    "just": "y ~ x | d ~ sales",
    "over": "y ~ x | d ~ sales + excise",
    "weighted": "y ~ x | d ~ sales + excise",
    "two": "y ~ 1 | x + d ~ sales + excise + cpi",
    "absorbed": "y ~ x | state + year | d ~ sales + excise",
}
weak = pytest.mark.filterwarnings("ignore:The instruments for")


@pytest.mark.parametrize("variant", ["linear", "weighted"])
@pytest.mark.parametrize("formula", R["linear"])
def test_feols_gives_fixests_answers(formula, variant):
    expected, weights = R[variant][formula], "population" if variant == "weighted" else None
    model = fr.feols(re.sub(r"c\((.*?)\)", r"[\1]", formula), GUNS, weights=weights)
    fit = model.fit(cov_type="CR1", groups="state")
    order = expected["terms"]
    assert set(fit.params.index) == set(order) and fit.nobs == expected["nobs"]
    close(fit.params[order], expected["params"])
    close(fit.rsquared_within, expected["within"])
    close(fit.pvalues[order], expected["p"])
    for groups in ("state", "division", "year")[: 2 if "i(" in formula else 3]:
        close(model.fit(cov_type="CR1", groups=groups).bse[order], expected[groups])


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        ("poisson", "murders ~ law + prisoners + offset(np.log(population)) | state + year"),
        ("binomial", "law ~ murder + robbery | state"),
    ],
)
def test_feglm_gives_fixests_answers(family, formula):
    fit = fr.feglm(formula, GUNS, family).fit(cov_type="CR1", groups="state", bias_correction=False)
    for member in ("params", "nobs", "deviance"):
        close(getattr(fit, member), R[family][member])
    close(fit.bse, R[family]["state"])


@weak
@pytest.mark.parametrize("name", INSTRUMENTED)
def test_instruments_give_the_answers_of_ivreg(name):
    expected = R["instruments"][name]
    fit = fr.feols(INSTRUMENTED[name], SMOKES, weights="w" if name == "weighted" else None).fit(
        weak="wald"
    )
    close(fit.params, expected["params"])
    close(fit.rsquared, expected["rsquared"])
    for kind, errors in expected["errors"].items():
        if (kind, name) != ("cluster", "absorbed"):  # fixest does not count nested factors
            close(
                fit.get_robustcov_results(
                    kind.replace("cluster", "CR1"), groups="state" if kind == "cluster" else None
                ).bse,
                errors,
            )
    for kind, key in (("nonrobust", "tests"), ("HC1", "robust_tests")):
        table = fit.get_robustcov_results(kind).diagnostics().filter(regex="^(?!Cond)", axis=0)
        close(table[["statistic", "p_value"]], expected[key])


@weak
def test_a_first_stage_is_a_fit_of_its_own():
    data = panel().assign(high=lambda d: d["d"] > 0)
    options = {"cov_type": "cluster", "groups": "worker"}
    fit = fr.feols("y ~ x | firm | high + d:x ~ z + z:x", data, weights="w").fit(**options)
    assert list(fit.first_stage) == ["high[T.True]", "d:x"]
    for name, response in zip(fit.first_stage, ("I(1 * high)", "I(d * x)"), strict=True):
        expected = fr.feols(f"{response} ~ x + z + z:x | firm", data, weights="w").fit(**options)
        close(fit.first_stage[name].tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:])
        found = fit.diagnostics().loc[f"First stage: {name}", "statistic"]
        close(found, expected.f_test(["z", "z:x"]).statistic)


def anderson_rubin_p(value, instruments, data, cov_type):
    fit = smf.ols(f"I(y - {value!r} * d) ~ x + {' + '.join(instruments)}", data)
    return float(fit.fit(cov_type=cov_type, use_t=True).f_test(instruments).pvalue)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("instruments", [["sales"], ["sales", "excise"]])
def test_the_ends_of_anderson_rubins_set_are_where_its_test_rejects(instruments, cov_type):
    fit = fr.feols(f"y ~ x | d ~ {' + '.join(instruments)}", SMOKES).fit(cov_type=cov_type)
    [(low, high)] = fit.anderson_rubin(0.1)
    assert low < fit.params["d"] < high
    close([anderson_rubin_p(end, instruments, SMOKES, cov_type) for end in (low, high)], [0.1, 0.1])


@pytest.mark.slow
def test_weak_instruments_warn_and_leave_the_set_unbounded():
    shapes = set()
    for seed in range(12):
        data = panel(seed=seed).assign(junk=lambda d: np.cos(d.index**2))
        with pytest.warns(fr.DataWarning, match="instruments for d are weak"):
            fit = fr.feols("y ~ x | d ~ junk", data.eval("y = y + 0.5 * junk")).fit()
        found = fit.anderson_rubin()
        shapes.add((len(found), found[0][0] == -np.inf, found[-1][1] == np.inf))
        for value in (-1e4, -3.0, 0.0, 1.0, 5.0, 1e4):
            accepted = (
                anderson_rubin_p(value, ["junk"], data.eval("y = y + 0.5 * junk"), "nonrobust")
                > 0.05
            )
            assert accepted == any(low <= value <= high for low, high in found)
    assert {(1, True, True), (2, True, True)} <= shapes
