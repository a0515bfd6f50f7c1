"""gee against the stored answers of geepack, which repeated_answers.R makes."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import close
from visits import SETS, R

import formreg as fr

TRIAL = {"groups": "patient", "time": "month"}
EARS = {"groups": "id", "time": "week", "family": "binomial"}
GAMMA, TERMS = TRIAL | {"family": "gamma"}, "baseline + arm + month"
MODELS = {
    "gaussian": ("gaps", f"bdi ~ {TERMS}", TRIAL),
    "dropout": ("depression", f"bdi ~ {TERMS}", TRIAL),
    "weighted": ("gaps", f"bdi ~ {TERMS}", TRIAL | {"weights": "w"}),
    "gamma": ("depression", f"I(bdi + 5) ~ {TERMS}", GAMMA | {"link": "log"}),
    "inverse": ("depression", f"I(bdi + 20) ~ {TERMS}", GAMMA | {"link": "inverse"}),
    "binomial": ("bacteria", "y ~ trt + week", EARS),
    "probit": ("bacteria", "y ~ trt + week", EARS | {"link": "probit"}),
    "poisson": (
        "epil",
        "y ~ trt + age + period + offset(np.log(base))",
        {"groups": "subject", "time": "period", "family": "poisson"},
    ),
    "trials": (
        "cbpp",
        "incidence + I(size - incidence) ~ period",
        {"groups": "herd", "time": "period", "family": "binomial"},
    ),
}
WEIGHTED = {"weighted": "w", "trials": "size"}


def model_of(name, correlation):
    data, formula, options = MODELS[name]
    return fr.gee(formula, SETS[data], correlation=correlation, **options)


IMPOSSIBLE = [("gaussian", "unstructured"), ("weighted", "unstructured")]
CASES = [(name, own) for name in MODELS for own in R["gee"][name] if (name, own) not in IMPOSSIBLE]


@pytest.mark.parametrize(("name", "correlation"), CASES)
def test_the_fit_and_both_kinds_of_error_are_geepacks(name, correlation):
    case, model = R["gee"][name][correlation], model_of(name, correlation)
    fit = model.fit(cov_type="CR1")
    order = [0, 2, 1, 3] if TERMS in fit.formula else slice(None)
    close(fit.params.iloc[order], case["params"], 1e-5)
    close(fit.bse.iloc[order], case["robust"], 1e-5)
    # geepack divides the squares by the sum of the weights, so that its naive errors shrink as
    # the weights grow. glm divides them by the rows.
    data = SETS[MODELS[name][0]]
    mean = data[WEIGHTED[name]].mean() if name in WEIGHTED else 1
    close(model.fit(cov_type="nonrobust").bse.iloc[order] / mean**0.5, case["naive"], 1e-5)
    close(fit.scale / mean, case["scale"], 1e-5)
    matrix = fit.working_correlation.to_numpy()
    own = {"independence": [], "toeplitz": matrix[0, 1:]}.get(correlation, matrix[0, 1:2])
    own = matrix[np.triu_indices_from(matrix, 1)] if correlation == "unstructured" else own
    close(np.sort(own), case["alpha"], 1e-5)
    # geepack's QIC leaves out weights, and misplaces a bracket in the gamma's quasi-likelihood.
    if name in ("gaussian", "dropout", "binomial", "probit", "poisson"):
        close(fit.qic, case["qic"], 1e-7)


@pytest.mark.parametrize(("name", "correlation"), IMPOSSIBLE)
def test_a_correlation_that_is_no_possible_one_is_refused(name, correlation):
    """geepack goes on: to a correlation of 1.04, or to more than twice the residual variance."""
    case = R["gee"][name][correlation]
    assert max(case["alpha"]) > 1 or case["scale"] > 2 * R["gee"][name]["independence"]["scale"]
    with pytest.raises(fr.DataError, match="not a possible one"):
        model_of(name, correlation).fit()


def test_with_independence_the_weighted_fit_and_its_sandwich_are_glms():
    data, formula, _ = MODELS["trials"]
    fit = model_of("trials", "independence").fit(cov_type="CR3")
    plain = fr.glm(formula, SETS[data], "binomial").fit(cov_type="CR3", groups="herd")
    close(fit.odds_ratios(), plain.odds_ratios(), 1e-5)


@pytest.mark.parametrize("structure", [sm.cov_struct.Independence, sm.cov_struct.Exchangeable])
def test_a_script_for_statsmodels_gives_its_answers(structure):
    """Every visit is attended and no term varies by visit, so the correlation moves no estimate."""

    def script(library):
        family, given = sm.families.Poisson(), structure()
        model = library.gee(
            "y ~ trt + age", "subject", SETS["epil"], family=family, cov_struct=given
        )
        fit = model.fit(cov_type="robust")
        assert fit.family is family and fit.model.cov_struct is given
        found = [fit.params, fit.bse, fit.pvalues, fit.conf_int(), fit.df_resid, fit.df_model]
        found += [fit.standard_errors(), fit.cov_robust, model.fit(cov_type="bias_reduced").bse]
        found += [fit.mu, fit.resid_pearson, fit.resid_deviance, fit.resid_response]
        found += [fit.get_margeff().margeff, fit.wald_test_terms(scalar=True).pvalues]
        return found, [given.dep_params or 0, fit.cov_struct.dep_params or 0]

    (ours, correlation), (theirs, corrected) = script(fr), script(smf)
    for pair in zip(ours, theirs, strict=True):
        close(*pair, 1e-5)
    close(correlation, corrected, 0.01)  # statsmodels takes the coefficients off its counts


def test_statsmodels_keywords_work_and_its_order_of_rows_is_not_used():
    options = {"groups": "subject", "data": SETS["epil"], "family": sm.families.Poisson()}
    options["cov_struct"] = sm.cov_struct.Autoregressive(grid=True)
    with pytest.raises(fr.FormregError, match="needs time="):
        fr.gee(MODELS["poisson"][1], **options)
    fit = fr.gee(MODELS["poisson"][1], time=SETS["epil"]["period"].to_numpy(), **options).fit()
    close(fit.cov_struct.dep_params, R["gee"]["poisson"]["ar1"]["alpha"], 1e-5)
    close(np.sqrt(fit.cov_naive.diagonal()), R["gee"]["poisson"]["ar1"]["naive"], 1e-5)
