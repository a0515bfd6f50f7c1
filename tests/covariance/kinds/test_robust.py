import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import (
    R,
    birds,
    cached_fit,
    close,
    covariance_named,
    each_model,
    each_variant,
    fit_of,
    written_out,
)
from scipy import stats

import formreg as fr
from formreg.covariance.kinds import clusters, small_clusters
from formreg.design import design


@each_variant
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_errors_equal_sandwich(model, variant):
    for name, errors in R[model][variant]["errors"].items():
        fit = cached_fit(model, variant).get_robustcov_results(**covariance_named(name))
        close(fit.bse.dropna(), errors)
        assert list(fit.bse.index[fit.bse.isna()]) == fit.aliased


@each_variant
def test_multinomial_errors_follow_from_statsmodels_scores(variant):
    data = written_out(variant)
    data = data.assign(y=pd.Categorical(data["island"]).codes)
    fit = cached_fit("mnlogit", variant)
    model, params = smf.mnlogit("y ~ sex + bill + depth", data), fit.params.dropna().to_numpy()
    scores = model.score_obs(params.ravel("F")) * data[["w"]].to_numpy()
    halves = data.iloc[np.repeat(np.arange(len(data)), (2 * data["w"]).astype(int))]
    bread = np.linalg.inv(-smf.mnlogit(model.formula, halves).hessian(params.ravel("F")) / 2)

    def clustered(*names):
        sums = pd.DataFrame(scores).groupby([data[n].to_numpy() for n in names]).sum().to_numpy()
        return sums.T @ sums * len(sums) / (len(sums) - 1)

    meats = {
        "HC0": scores.T @ scores,
        "HC1": scores.T @ scores * len(data) / (len(data) - params.size),
        "one_way": clustered("nest"),
        "two_way": clustered("nest") + clustered("week") - clustered("nest", "week"),
    }
    for name, meat in meats.items():
        found = fit.get_robustcov_results(**covariance_named(name)).cov_params()
        close(found.dropna(how="all").dropna(axis=1), bread @ meat @ bread)


@pytest.mark.parametrize("variant", R["mnlogit"])
def test_multinomial_classical_errors_equal_nnet(variant):
    errors = cached_fit("mnlogit", variant).bse.iloc[1:].T
    close(errors, R["mnlogit"][variant]["slope_errors"])


@each_model
@pytest.mark.parametrize("few_sums", [0, 10**6])
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.slow
def test_both_cluster_routes_agree_across_blocks(model, few_sums, chunked, monkeypatch):
    data = birds().assign(big=lambda d: np.minimum(d["nest"], 9))  # one cluster spans many blocks
    choices = ["nest", "big", ["nest", "week"]]
    plain = cached_fit(model, "both")
    usual = fit_of(model, "both", data=data)
    expected = [usual.get_robustcov_results("CR1", groups=g).cov_params() for g in choices]
    monkeypatch.setattr(clusters, "FEW_SUMS", few_sums)
    monkeypatch.setattr(design, "BLOCK_ROWS", 50)
    source = (lambda: (data.iloc[at : at + 120] for at in (0, 120, 240))) if chunked else data
    fit = fit_of(model, "both", data=source)
    close(fit.params, plain.params)
    for groups, matrix in zip(choices, expected, strict=True):
        close(fit.get_robustcov_results("CR1", groups=groups).cov_params(), matrix, 1e-7)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x * a + b"])
@pytest.mark.parametrize("count", [40, 2000])
def test_the_route_for_small_clusters_agrees_with_the_others(formula, count, monkeypatch):
    random = np.random.default_rng(0)
    data = {name: random.uniform(size=3000) for name in "xyw"}
    data |= {name: pd.Categorical(random.integers(40, size=3000)) for name in "ab"}
    fit, groups = fr.ols(formula, data, weights="w").fit(), random.integers(count, size=3000) - 7
    expected = fit.get_robustcov_results("CR1", groups=groups.astype(str)).bse
    monkeypatch.setattr(clusters, "FEW_SUMS", 0)
    monkeypatch.setattr(design, "BLOCK_ROWS", 700)
    monkeypatch.setattr(small_clusters, "PART", 30)
    for most in (10**9, 0):
        monkeypatch.setattr(clusters, "MOST_SCORES", most)
        close(fit.get_robustcov_results("CR1", groups=groups).bse, expected, 1e-9)


def test_a_cluster_for_each_row_is_hc1():
    fit, data = cached_fit("ols"), birds()
    single = fit.get_robustcov_results("cluster", groups=np.arange(len(data)))
    close(single.bse, R["ols"]["plain"]["errors"]["HC1"])


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("one_way", lambda d: d["nest"].sample(frac=1, random_state=0)),
        ("one_way", lambda d: d["nest"].to_numpy()),
        ("one_way", lambda d: d["nest"].tolist()),
        ("one_way", lambda d: d["nest"].map("n{}".format).astype("category")),
        ("one_way", lambda d: d["nest"].where(d["bill"].notna())),
        ("one_way", lambda d: d.dropna()["nest"]),
        ("one_way", lambda d: d[["nest"]]),
        ("two_way", lambda d: d[["nest", "week"]].sample(frac=1, random_state=0)),
        ("two_way", lambda d: d[["nest", "week"]].to_numpy()),
        ("two_way", lambda d: ("nest", d["week"])),
    ],
)
def test_groups_follow_the_index_and_the_dropped_rows(name, groups):
    given = groups(birds())
    for options in ({"groups": given}, {"cov_kwds": {"groups": given}}):
        fit = fit_of("ols", cov_type="cluster", **options)
        close(fit.bse, R["ols"]["plain"]["errors"][name])


def test_degrees_of_freedom():
    for name, df in {"HC1": 328, "one_way": 22, "two_way": 17}.items():
        fit = fit_of("ols", **covariance_named(name))
        close(fit.pvalues, 2 * stats.t.sf(fit.tvalues.abs(), df))
        close(fit.conf_int()[1], fit.params + stats.t.ppf(0.975, df) * fit.bse)
    for fit in (fit_of("ols", cov_type="HC1", use_t=False), fit_of("logit", cov_type="HC1")):
        close(fit.pvalues, 2 * stats.norm.sf(fit.tvalues.abs()))


@pytest.mark.parametrize("terms", ["species + bill + depth", "0 + species + bill", "0 + bill"])
def test_the_overall_f_is_robust_too(terms):
    fit = fit_of("ols", terms=terms, cov_type="HC3")
    # statsmodels has no robust F where the constant is implicit, so it gets an explicit one.
    formula = "mass ~ " + terms.replace("0 + species", "species")
    expected = smf.ols(formula, written_out("plain")).fit(cov_type="HC3", use_t=True)
    close([fit.fvalue, fit.f_pvalue], [expected.fvalue, expected.f_pvalue])


def test_a_fit_goes_back_to_classical_errors():
    back = fit_of("ols", **covariance_named("two_way")).get_robustcov_results("nonrobust")
    close(back.pvalues, cached_fit("ols").pvalues, 1e-12)


def test_a_negative_two_way_variance_is_nan():
    data = pd.DataFrame({"y": [1.0, -1, -1, 1] * 3, "a": [0, 0, 1, 1] * 3, "b": [0, 1] * 6})
    with pytest.warns(fr.DataWarning) as caught:
        fit = fr.ols("y ~ 1", data).fit(cov_type="cluster", groups=["a", "b"])
    assert "negative variance" in str(caught[0].message)
    assert fit.bse.isna().all()
    assert "negative" not in fit.get_robustcov_results("HC1").summary().as_text()


def test_errors_that_vanish_are_warned_of(penguins):
    model = fr.ols("body_mass_g ~ species", penguins)
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        fit = model.fit(cov_type="cluster", groups="species")
    assert fit.bse.isna().all()
    assert "rests on" not in fit.get_robustcov_results("HC1").summary().as_text()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("mnlogit", {"cov_type": "HC2"}, "several classes has no HC2"),
        ("mnlogit", {"cov_type": "HC3"}, "several classes has no HC3"),
        ("logit", {"cov_type": "HC0", "method": "firth"}, "Firth"),
        ("ols", {"cov_type": "HC4"}, "cov_type must be"),
        ("ols", {"cov_type": "cluster"}, "go together"),
        ("ols", {"groups": "nest"}, "go together"),
        ("ols", {"cov_type": "cluster", "cov_kwds": "nest"}, "must be a dict"),
        ("ols", {"cov_type": "cluster", "groups": "f", "cov_kwds": {"groups": "f"}}, "once"),
        ("ols", {"cov_type": "cluster", "groups": ["nest", "week", "f"]}, "one or two"),
        ("ols", {"cov_type": "cluster", "groups": np.ones(344)}, "only one cluster"),
        ("ols", {"cov_type": "cluster", "groups": np.r_[np.nan, 1:344]}, "missing in 1 fitted row"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fit_of(model, **options)
