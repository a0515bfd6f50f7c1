"""gls against the stored answers of mmrm, nlme and emmeans, which repeated_answers.R makes."""

import numpy as np
import pytest
from inference_cases import close
from matplotlib.figure import Figure
from scipy import stats
from visits import SETS, R, trial_fit

import formreg as fr

ORDER = [0, 8, 1, 2, 3, 4, 5, 6, 7]  # of R's coefficients among formreg's
INTERACTION = np.eye(9)[5:8]


def each(cases):
    def name(case):
        return "-".join(map(str, [*case["structure"], case.get("set", ""), case.get("reml", "")]))

    return pytest.mark.parametrize("case", cases, ids=name)


def fit_of(case, **options):
    name, (correlation, variances) = case.get("set", "gaps"), case["structure"]
    model = {"correlation": correlation, "variances": variances}
    model |= {"weights": "w"} if name == "gaps" else {}
    return trial_fit(SETS[name], **model, fit={"reml": case.get("reml", True), **options})


def assert_same_tests(fit, case):
    table, joint = fit.tidy().iloc[ORDER], fit.f_test(INTERACTION)
    close(table["estimate"], case["params"], 0, 2e-5)
    close(table["std_error"], case["errors"], 1e-5)
    close(table["df"], case["df"], 1e-4)
    close([joint.df_num, joint.df_denom, joint.statistic, joint.pvalue], case["joint"], 1e-4)


def assert_same_means(fit, case):
    means, columns = fit.marginal_means("arm", by="month"), ["estimate", "std_error", "df"]
    close(means.tidy()[columns], case["means"], 1e-4)
    close(means.contrast("control")[[*columns, "p_value"]], case["contrasts"], 1e-4)


@each(R["mmrm"])
def test_the_fit_and_satterthwaites_tests_are_mmrms(case):
    fit = fit_of(case, df="satterthwaite")
    assert_same_tests(fit, case)
    close(fit.llf, case["llf"], 1e-9)
    close(fit.residual_covariance, case["covariance"], 1e-5)


@each(R["kenward_roger"])
def test_kenward_and_rogers_tests_are_mmrms_linear_ones(case):
    fit = fit_of(case, df="kenward-roger")
    assert_same_tests(fit, case)
    assert_same_means(fit, case)


@each(R["nlme"])
def test_the_fit_is_nlmes(case):
    fit = fit_of(case)
    close(fit.params.iloc[ORDER], case["params"], 0, 1e-4)
    close(fit.llf, case["llf"], 1e-9)
    # Under maximum likelihood, nlme widens the errors by the residual degrees of freedom.
    wider = 1 if case["reml"] else np.sqrt(fit.nobs / fit.df_resid)
    close(wider * fit.bse.iloc[ORDER], case["errors"], 1e-4)
    by_ml = next(c for c in R["nlme"] if c["structure"] == case["structure"] and not c["reml"])
    close(fit.aic, by_ml["aic"], 1e-9)


def test_the_means_and_their_contrasts_are_emmeans():
    assert_same_means(trial_fit(), R["means"])


def test_clustered_errors_are_mmrms():
    fit, found = trial_fit(correlation="ar1"), R["sandwiches"]
    cr1, cr2, cr3 = (fit.get_robustcov_results(f"CR{n}").tidy().iloc[ORDER] for n in (1, 2, 3))
    close(cr1["std_error"] / found["CR0"]["errors"], [np.sqrt(97 / 96)] * 9, 1e-5)
    close(cr2["std_error"], found["CR2"]["errors"], 1e-5)
    close(cr2["df"], found["CR2"]["df"], 1e-4)
    close(cr3["std_error"], found["CR3"]["errors"], 1e-5)


@pytest.mark.parametrize("df", ["satterthwaite", "kenward-roger"])
@pytest.mark.parametrize("correlation", ["unstructured", "exchangeable"])
def test_two_visits_give_the_paired_t_test(correlation, df):
    data = SETS["depression"].query("month in (2, 8)")
    wide = data.pivot(index="patient", columns="month", values="bdi").dropna()
    both = data[data["patient"].isin(wide.index)]
    fit = trial_fit(both, "bdi ~ C(month)", correlation=correlation, fit={"df": df})
    paired = stats.ttest_rel(wide[8], wide[2])
    close(fit.tidy().loc[1, ["statistic", "p_value", "df"]], [*paired, len(wide) - 1])


def test_with_enough_subjects_the_default_is_satterthwaites():
    assert_same_tests(trial_fit(), R["mmrm"][0])


@pytest.mark.parametrize("df", [None, "kenward-roger"])
def test_with_few_subjects_and_every_visit_a_joint_test_is_hotellings(df, tmp_path):
    data = SETS["depression"].query("patient < 40")
    wide = data.pivot(index="patient", columns="month", values="bdi").dropna()
    whole = data[data["patient"].isin(wide.index)]
    trial_fit(whole, "bdi ~ C(month)", fit={"df": df}).save(tmp_path / "model.json")
    row = fr.load(tmp_path / "model.json").anova().iloc[0]
    changes, count = np.diff(wide), len(wide)
    squared = count * changes.mean(0) @ np.linalg.solve(np.cov(changes.T), changes.mean(0))
    close(row[["F", "df_denom"]], [squared * (count - 3) / (3 * (count - 1)), count - 3])


def test_simulated_responses_have_the_fitted_covariance():
    fit, data = trial_fit(), SETS["depression"]
    own = data[data["patient"] == 2].sort_values("month").index
    draws = fit.simulate(4000).loc[own]
    close(draws.mean(axis=1), fit.predict(data.loc[own]), 0, 0.5)
    close(np.cov(draws), fit.residual_covariance, 0.08)


def test_an_offset_comes_off_the_response():
    with_offset = trial_fit(formula="bdi ~ arm * C(month) + offset(baseline)")
    changes = trial_fit(formula="I(bdi - baseline) ~ arm * C(month)")
    close(with_offset.tidy().iloc[:, 1:], changes.tidy().iloc[:, 1:])


def test_the_plots_show_each_residual_over_its_own_visits_deviation():
    data = SETS["gaps"]
    fit = trial_fit(data, weights="w")
    variances = data["month"].map(lambda month: fit.residual_covariance.loc[month, month])
    spread = fit.plot_diagnostics(ax=Figure().subplots(3)).axes[2].collections[0].get_offsets()
    expected = np.sqrt(abs(fit.resid) * np.sqrt(data["w"] / variances))
    close(np.sort(spread[:, 1]), np.sort(expected))
