"""Effects within subgroups, against fits with the interaction written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import formreg as fr

LIMITS = ["estimate", "conf_low", "conf_high"]
VISITS = fr.datasets.load("depression").dropna()


def trial(count=240, seed=0):
    """The effect is the same in every subgroup."""
    random = np.random.default_rng(seed)
    arm, stage, x = (
        random.integers(2, size=count),
        random.integers(3, size=count),
        random.normal(size=count),
    )
    signal = 0.5 * arm + 0.3 * stage + 0.4 * x - 0.5
    time, end = random.exponential(np.exp(-signal)), random.uniform(0.5, 4, count)
    columns = {"arm": np.array(["control", "drug"])[arm], "stage": stage, "x": x}
    columns |= {"sex": random.choice(["f", "m"], count), "site": np.arange(count) % 60}
    columns |= {"y": signal + random.normal(size=count), "visits": random.poisson(np.exp(signal))}
    columns |= {"ill": random.binomial(1, special.expit(signal)), "w": random.uniform(1, 2, count)}
    return pd.DataFrame(columns | {"time": np.minimum(time, end), "died": (time < end) * 1})


DATA = trial()


def assert_as_written(found, whole, ratios, rtol=1e-6):
    """The only interactions of `whole` are the arm's coefficients within each subgroup."""
    names = list(whole.params.index)
    rows = np.eye(len(names))[[":" in name for name in names]]
    test = whole.t_test(rows)
    expected = np.column_stack([test.effect, test.conf_int()])
    assert_allclose(found[LIMITS][1:], np.exp(expected) if ratios else expected, rtol)
    p_value = whole.wald_test(rows[1:] - rows[0], scalar=True).pvalue
    assert_allclose(found["p_interaction"][1:], p_value, rtol)


@pytest.mark.parametrize(("model", "y"), [("ols", "y"), ("logit", "ill"), ("poisson", "visits")])
@pytest.mark.parametrize("robust", [False, True])
def test_against_statsmodels(model, y, robust):
    options = {"cov_type": "HC0", "use_t": False} if robust else {"cov_type": "nonrobust"}
    fit = getattr(fr, model)(f"{y} ~ arm + x", DATA).fit(**options)
    found = fit.subgroups("arm", "stage")
    whole = getattr(smf, model)(f"{y} ~ C(stage) / arm + x", DATA).fit(disp=0, **options)
    assert_as_written(found, whole, model != "ols")
    overall = fit.tidy(exponentiate=model != "ols").set_index("term").loc["arm[T.drug]", LIMITS]
    assert_allclose(found.loc[0, LIMITS].astype(float), overall.astype(float))


FITS = {
    "clusters": lambda f: fr.ols(f"y ~ {f}", DATA, weights="w").fit(cov_type="CR2", groups="site"),
    "subset": lambda f: fr.ols(f"y ~ {f} + bs(w, df=4)", DATA, subset=DATA["x"] > -1).fit(),
    "smooth": lambda f: fr.ols(f"y ~ {f} + s(w)", DATA).fit(),
    "cox": lambda f: fr.coxph(f"Surv(time, died) ~ {f} + strata(sex)", DATA).fit(ties="breslow"),
    "weibull": lambda f: fr.survreg(f"Surv(time, died) ~ {f}", DATA).fit(),
    "gee": lambda f: fr.gee(
        f"ill ~ {f}", DATA, "binomial", groups="site", correlation="exchangeable"
    ).fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_the_options_and_the_covariance_stay(name):
    found = FITS[name]("arm + x").subgroups("arm", "stage")
    assert_as_written(
        found, FITS[name]("C(stage) / arm + x"), name in ("cox", "weibull", "gee"), 1e-5
    )


@pytest.mark.parametrize("term", ["stage", "C(stage, Sum)", "strata(stage)"])
def test_the_variable_may_be_in_the_model_already(term):
    found = fr.coxph(f"Surv(time, died) ~ arm + {term}", DATA).fit().subgroups("arm", "stage")
    own = DATA.assign(drug=(DATA["arm"] == "drug") * 1)
    main = term if "strata" in term else "C(stage)"
    assert_as_written(
        found, fr.coxph(f"Surv(time, died) ~ {main} + C(stage):drug", own).fit(), True
    )


def test_starting_values_are_not_passed_on():
    model = fr.logit("ill ~ arm", DATA)
    found = model.fit(start_params=[0, 0.1]).subgroups("arm", "sex")
    assert_allclose(found[LIMITS], model.fit().subgroups("arm", "sex")[LIMITS], 1e-6)


@pytest.mark.parametrize("df", ["satterthwaite", "kenward-roger"])
def test_the_effect_at_one_visit(df):
    def fit(terms):
        return fr.gls(f"bdi ~ baseline + {terms}", VISITS, groups="patient", time="month").fit(
            df=df
        )

    found = fit("arm * C(month)").subgroups("arm", "drug", at={"month": 8})
    whole = fit("arm * C(month) * drug")
    means = whole.marginal_means("arm", by="drug", at={"month": 8})
    assert_allclose(found[LIMITS][1:], means.contrast("control", "none")[LIMITS], 1e-5)
    gap = "arm[T.therapy]:drug[T.yes] + arm[T.therapy]:C(month)[T.8]:drug[T.yes] = 0"
    assert_allclose(found["p_interaction"][1], whole.t_test(gap).pvalue, 1e-5)
    patients = VISITS.groupby(["drug", "arm"])["patient"].nunique().unstack()
    assert_allclose(found[["n_control", "n_treated"]][1:], patients)


def test_a_mixed_model_counts_its_subjects():
    found = fr.mixedlm("bdi ~ arm + month + (1 | patient)", VISITS).fit().subgroups("arm", "drug")
    whole = fr.mixedlm("bdi ~ drug / arm + month + (1 | patient)", VISITS).fit()
    assert_as_written(found, whole, False, 1e-5)
    assert (found["n_treated"][0], found["n_control"][0]) == (52, 45)
    assert "n counts each patient once." in found.attrs["notes"]


def test_imputations_are_pooled():
    random = np.random.default_rng(0)
    gaps = random.uniform(size=len(DATA)) < 0.3
    frames = [DATA.assign(y=DATA["y"] + gaps * random.normal(size=len(DATA))) for _ in range(5)]
    imputed = fr.Imputations(frames)
    found = fr.ols("y ~ arm + x", imputed).fit().subgroups("arm", "stage")
    assert_as_written(found, fr.ols("y ~ C(stage) / arm + x", imputed).fit(), False)


def test_the_counts_are_those_of_the_repeated_rows():
    cells = DATA.groupby(["arm", "sex"])["ill"].agg(k="sum", n="size").reset_index()
    rows = DATA.groupby(["arm", "sex", "ill"]).size().reset_index(name="copies")
    expected = fr.logit("ill ~ arm", DATA).fit().subgroups("arm", "sex")
    assert_allclose(expected[["events_treated", "n_treated"]][1:], cells[["k", "n"]][2:])
    for model in (
        fr.logit("cbind(k, n - k) ~ arm", cells),
        fr.logit("ill ~ arm", rows, freq_weights="copies"),
    ):
        pd.testing.assert_frame_equal(model.fit().subgroups("arm", "sex"), expected, rtol=1e-6)


def test_the_control_is_the_reference_or_is_chosen():
    usual = fr.ols("y ~ arm", DATA).fit().subgroups("arm", "sex")
    turned = fr.ols("y ~ C(arm, Treatment('drug'))", DATA).fit().subgroups("arm", "sex")
    assert_allclose(turned["estimate"], -usual["estimate"])
    assert list(turned["n_control"]) == list(usual["n_treated"])
    found = fr.ols("y ~ C(stage)", DATA).fit().subgroups({"stage": [2, 1]}, "sex")
    means = DATA.groupby(["sex", "stage"])["y"].mean().unstack()
    assert_allclose(found["estimate"][1:], means[1] - means[2])


def test_rows_with_no_subgroup_are_left_out_of_that_variable_alone():
    data = DATA.assign(sex=pd.Categorical(DATA["sex"].where(DATA.index >= 30), ["m", "x", "f"]))
    with pytest.warns(fr.DataWarning, match="subgroups of 'sex'.*30") as caught:
        found = fr.ols("y ~ arm", data).fit().subgroups("arm", ["sex", "stage"])
    assert len(caught) == 1 and list(found["level"]) == [None, "m", "f", 0, 1, 2]
    sizes = (found["n_treated"] + found["n_control"]).groupby(found["variable"]).sum()
    assert dict(sizes) == {"Overall": 240, "sex": 210, "stage": 240}


@pytest.mark.parametrize("stage", [0, 1])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_an_arm_with_no_events_spoils_only_its_own_subgroup(stage, cov_type):
    data = DATA.assign(ill=DATA["ill"] * ((DATA["stage"] != stage) | (DATA["arm"] == "control")))
    with pytest.warns(fr.DataWarning, match=f"'stage = {stage}' is not estimable: it is infinite"):
        found = fr.logit("ill ~ arm", data).fit(cov_type=cov_type).subgroups("arm", "stage")
    alone = fr.logit("ill ~ arm", data[data["stage"] == 2]).fit().tidy(exponentiate=True)
    assert_allclose(found[LIMITS][3:], alone[LIMITS][1:], 1e-5)
    assert found.loc[1 + stage, LIMITS].isna().all() and found["p_interaction"].isna().all()


@pytest.mark.parametrize(
    ("model", "response"), [("coxph", "Surv(time, died)"), ("poisson", "died"), ("gee", "died")]
)
def test_nor_is_a_hazard_or_a_rate_ratio_of_zero_shown(model, response):
    data = DATA.assign(died=DATA["died"] * ((DATA["stage"] > 0) | (DATA["arm"] == "control")))
    options = {"family": "poisson", "groups": "site"} if model == "gee" else {}
    fit = getattr(fr, model)(f"{response} ~ arm", data, **options).fit()
    with pytest.warns(fr.DataWarning, match="'stage = 0' is not estimable: it is infinite"):
        found = fit.subgroups("arm", "stage")
    assert list(found[LIMITS].notna().sum(axis=1)) == [3, 0, 3, 3]


def test_a_subgroup_with_one_arm_takes_no_part_in_the_test():
    data = DATA[(DATA["stage"] > 0) | (DATA["arm"] == "drug")]
    with pytest.warns(fr.DataWarning, match="'stage = 0' is not estimable: an arm has no rows"):
        found = fr.logit("ill ~ arm", data).fit().subgroups("arm", "stage")
    whole = smf.logit("ill ~ C(stage) / arm", data[data["stage"] > 0]).fit(disp=0)
    assert_as_written(found.drop(1), whole, True)


@pytest.mark.parametrize(
    ("terms", "treatment", "by", "at", "cause"),
    [
        ("arm * x", "arm", "sex", None, "interacts with 'x'.*at="),
        ("arm * x", "arm", "sex", {"x": [0, 1]}, "one value of each"),
        ("arm + x", "arm", "sex", {"x": 0}, "does not depend on 'x'"),
        ("arm * sex", "arm", "sex", {"sex": "f"}, "cannot define subgroups"),
        ("s(x, by=arm)", "arm", "sex", {"x": 0}, "not in a smooth"),
        ("arm", "arms", "sex", None, "Did you mean 'arm'"),
        ("arm", "arm", "sexe", None, "Did you mean 'sex'"),
        ("arm", "arm", "x", None, "pd.cut"),
        ("arm", "arm", "y", None, "cannot define subgroups"),
        ("arm", "arm", [], None, "at least one"),
        ("C(stage)", "stage", "sex", None, "Choose the control and the treated"),
        ("arm", {"arm": ["drug", "drug"]}, "sex", None, "two different values"),
        ("arm", {"arm": ["control", "dug"]}, "sex", None, "two different values"),
    ],
)
def test_refusals(terms, treatment, by, at, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.ols(f"y ~ {terms}", DATA).fit().subgroups(treatment, by, at=at)


@pytest.mark.slow
def test_the_interaction_has_its_level():
    fits = (fr.logit("ill ~ arm + x", trial(300, seed)).fit() for seed in range(150))
    p_values = np.array([fit.subgroups("arm", "stage")["p_interaction"][1] for fit in fits])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert stats.binomtest((p_values < 0.05).sum(), 150, 0.05).pvalue > 0.01


def test_the_figure_shows_the_table_and_no_text_runs_into_another():
    fit = fr.coxph("Surv(time, died) ~ arm + x", DATA).fit()
    figure = Figure((8, 3.2), layout="constrained")
    rename = {"sex": "Sex at $birth$", "stage: 0": "I", "drug": "Drug"}
    ax = fit.plot_subgroups("arm", ["sex", "stage"], rename=rename, ax=figure.subplots())
    table, texts = fit.subgroups("arm", ["sex", "stage"]), [t for t in ax.texts if t.get_text()]
    first = table.iloc[1]
    wanted = {"Sex at $birth$", "I", "Drug\nevents / n", "Hazard ratio\n(95% CI)"}
    wanted |= {f"{first.estimate:.2f} ({first.conf_low:.2f} to {first.conf_high:.2f})"}
    wanted |= {f"{first.events_treated} / {first.n_treated}", f"{first.p_interaction:.3f}"}
    assert wanted <= {text.get_text() for text in texts} and ax.get_xscale() == "log"
    FigureCanvasAgg(figure).draw()
    boxes = [text.get_window_extent() for text in texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)
