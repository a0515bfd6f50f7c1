"""What depends on absorbed effects has the errors of the same model with dummies."""

import warnings

import numpy as np
import pandas as pd
import pytest

import formreg as fr
from formreg.models.panel import effect_errors, view
from formreg.results.showing.effect_plot import effect_plot
from formreg.results.view import view_of

pytestmark = pytest.mark.filterwarnings("ignore::formreg.FormregWarning")
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


def panel(units=12, periods=8, seed=0):
    random = np.random.default_rng(seed)
    size = units * periods
    unit, t = np.divmod(np.arange(size), periods)
    x = random.normal(size=size) + np.sin(unit)
    arm = random.choice(list("abc"), size)
    linear = 1 + 0.3 * x + 0.2 * (arm == "b") + 0.4 * np.cos(unit) + 0.03 * t
    columns = {"unit": unit, "t": t, "year": t + 2000.0, "x": x + 50, "arm": arm, "linear": linear}
    columns |= {"y": linear + random.normal(size=size), "count": random.poisson(np.exp(linear))}
    columns |= {"w": random.integers(1, 4, size), "batch": random.integers(0, 32, size)}
    return pd.DataFrame(columns | {"area": unit**2.0, "z": x + random.normal(size=size) / 2})


DATA = panel().drop([3, 20, 21, 50])
NEW = DATA.iloc[[0, 30, 31, 80]].assign(x=[49.0, 50, 51, 52])
KINDS = {
    **{kind: {"cov_type": kind} for kind in ("nonrobust", "HC0", "HC1", "HC2", "HC3")},
    **{kind: {"cov_type": kind, "groups": "batch"} for kind in ("CR1", "CR2", "CR3", "survey")},
    "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
}
MODELS = {
    "two factors": ("y", "unit + t", "C(unit) + C(t)", {}),
    "slopes": ("y", "unit[year]", "C(unit) * year", {"weights": "w"}),
    "poisson": ("count", "unit + t", "C(unit) + C(t)", {"family": "poisson"}),
    "gamma": ("I(count + 1)", "unit", "C(unit)", {"family": "gamma", "link": "log"}),
}


def pair(name, **options):
    response, factors, dummies, given = MODELS[name]
    absorbing, plain = (fr.feglm, fr.glm) if "family" in given else (fr.feols, fr.ols)
    return (
        absorbing(f"{response} ~ x + arm | {factors}", DATA, **given).fit(**options),
        plain(f"{response} ~ x + arm + {dummies}", DATA, **given).fit(**options),
    )


def same(found, expected):
    np.testing.assert_allclose(found, expected, 1e-6, 1e-9, equal_nan=False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
def test_the_errors_are_those_of_dummies(name, kind):
    questions = [
        lambda fit: fit.get_prediction(NEW).summary_frame(),
        lambda fit: fit.get_prediction().summary_frame(),
        lambda fit: fit.marginal_predictions("arm")[NUMBERS],
        lambda fit: fit.marginal_predictions({"x": [50]}, by="t")[NUMBERS],
        lambda fit: fit.marginal_effects(variables=["x", "arm"])[NUMBERS],
        lambda fit: fit.marginal_effects(variables="arm", scale="ratio")[NUMBERS],
    ]
    absorbed, dummies = pair(name, **KINDS[kind])
    for question in questions:
        same(question(absorbed), question(dummies))
    if name != "slopes":  # where the means' year is not that of each unit's own rows
        means = (
            absorbed.marginal_means("arm"),
            dummies.marginal_means("arm", weights="proportional"),
        )
        same(*(own.tidy()[NUMBERS] for own in means))
        same(*(own.pairwise()[NUMBERS] for own in means))


@pytest.mark.parametrize("groups", ["few", ["few", "batch"]], ids=["CR2", "CR3"])
def test_few_clusters_have_the_corrected_errors_of_dummies(groups):
    data = DATA.assign(few=(DATA["batch"] ** 2 // 170 + DATA["t"] // 7) % 6)
    fits = fr.feols("y ~ x + arm | unit", data), fr.ols("y ~ x + arm + C(unit)", data)
    fits = [model.fit(cov_type="cluster", groups=groups) for model in fits]
    assert fits[0].cov_type == fits[1].cov_type != "cluster"
    same(*(fit.marginal_predictions("arm")[[*NUMBERS, "df"]] for fit in fits))


def test_a_default_sandwich_keeps_the_degrees_of_freedom_of_its_coefficients():
    data = DATA.assign(rare=DATA.index % 23 == 0)
    fit = fr.feglm("count ~ rare | unit", data, "poisson", weights=DATA["w"] + 0.5).fit()
    pair = fit.marginal_means("rare", scale="link").contrast("control")
    same(pair[[*NUMBERS, "df"]], fit.tidy()[[*NUMBERS, "df"]])


def test_instruments_have_the_errors_of_dummies():
    absorbed = fr.feols("y ~ arm | unit | x ~ z", DATA).fit(cov_type="HC1")
    dummies = fr.feols("y ~ arm + C(unit) | x ~ z", DATA).fit(cov_type="HC1")
    same(*(fit.get_prediction(NEW).summary_frame() for fit in (absorbed, dummies)))


@pytest.mark.parametrize("kind", ["CR1", "CR2"])
def test_what_rests_on_the_clusters_own_effects_is_withheld(kind):
    fit, dummies = pair("two factors", cov_type=kind, groups="unit")
    with pytest.warns(fr.DataWarning, match="lies within one cluster"):
        assert fit.get_prediction(NEW).se_mean.isna().all()
    with pytest.warns(fr.DataWarning, match="lies within one cluster"):
        assert fit.marginal_predictions({"x": [50]})["std_error"].isna().all()
    assert dummies.marginal_predictions({"x": [50]})["std_error"].isna().all()
    gap = fit.marginal_means("arm").contrast("control", "none").loc[0, NUMBERS]
    same(gap.astype(float), fit.tidy().set_index("term").loc["arm[T.b]", NUMBERS])


def test_an_effect_that_rests_on_the_slope_survives_those_clusters():
    fits = pair("poisson", cov_type="CR1", groups="unit")
    same(*(fit.marginal_effects(variables="arm")[NUMBERS] for fit in fits))


def test_a_kept_singleton_has_no_robust_error():
    data = pd.concat([DATA, DATA[:1].assign(unit=99)], ignore_index=True)
    fit = fr.feols("y ~ x | unit", data, singletons="keep").fit(cov_type="HC1")
    with pytest.warns(fr.DataWarning, match="within one row"):
        assert fit.get_prediction(data[-2:]).se_mean.isna().tolist() == [False, True]


def test_an_absorbed_column_leaves_the_averages_estimable():
    fits = [fr.feglm(f"count ~ {x} | unit", DATA, "poisson").fit() for x in ("x + area", "x")]
    same(*(fit.marginal_effects(variables="x")[NUMBERS] for fit in fits))
    with pytest.warns(fr.CollinearityWarning, match="not estimable"):
        assert fits[0].marginal_predictions({"area": [3]})["estimate"].isna().all()


def test_the_plot_has_the_interval_of_the_average_group():
    fit = pair("poisson", cov_type="HC1")[0]
    drawn = effect_plot(view_of(fit), "arm", at={"x": 50})[0].values[0, 0]
    means = fit.marginal_means("arm", at={"x": 50}).tidy()
    same(drawn, means[["estimate", "conf_low", "conf_high"]])


def test_a_loaded_model_keeps_the_errors_that_need_no_rows(tmp_path):
    fit = pair("two factors")[0]
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    with pytest.warns(fr.DataWarning, match="no standard errors. The error of the absorbed"):
        found = loaded.get_prediction(NEW)
    same(found.predicted_mean, fit.predict(NEW))
    assert found.conf_int(obs=True).isna().all(axis=None)
    with pytest.warns(fr.DataWarning, match="no standard errors"):
        means = loaded.marginal_means("arm", at={"x": 50})
    assert means.tidy()["std_error"].isna().all()
    with warnings.catch_warnings(action="error"):
        same(means.pairwise()[NUMBERS], fit.marginal_means("arm").pairwise()[NUMBERS])


def test_too_many_columns_are_a_cause(monkeypatch):
    monkeypatch.setattr(effect_errors, "MOST_DUMMIES", 10)
    with pytest.warns(fr.DataWarning, match="too many"):
        assert pair("two factors", cov_type="HC1")[0].get_prediction().se_mean.isna().all()
    assert pair("two factors")[0].get_prediction().se_mean.notna().all()


def test_too_many_subgroups_keep_their_estimates(monkeypatch):
    fit = pair("poisson")[0]
    expected = fit.marginal_effects(by="unit")
    monkeypatch.setattr(view, "MOST_CELLS", 100)
    with pytest.warns(fr.DataWarning, match="too many"):
        found = fit.marginal_effects(by="unit")
    same(found["estimate"], expected["estimate"])
    assert found["std_error"].isna().all() and expected["std_error"].notna().all()


def test_rows_that_have_no_prediction_spare_the_others():
    fit = pair("two factors", cov_type="HC1")[0]
    new = NEW.assign(unit=[0, 99, 4, 10], x=[49, 50, np.nan, 52])
    errors = fit.get_prediction(new, unseen="nan").se_mean
    assert errors.isna().tolist() == [False, True, True, False]
    same(errors.dropna(), fit.get_prediction(new.iloc[[0, 3]]).se_mean)
    assert fit.get_prediction(new[1:2], unseen="nan").se_mean.isna().all()


@pytest.mark.slow
def test_the_intervals_cover():
    covered = []
    for seed in range(200):
        data = panel(30, 10, seed)
        fit = fr.feglm("count ~ x + arm | unit + t", data, "poisson").fit()
        means = np.exp(data["linear"])
        effect = fit.marginal_effects(variables="x").loc[0, ["conf_low", "conf_high"]]
        row = fit.get_prediction(data[:1]).conf_int().iloc[0]
        pairs = ((effect, 0.3 * means.mean()), (row, means[0]))
        covered.append([low < truth < high for (low, high), truth in pairs])
    assert np.abs(np.mean(covered, axis=0) - 0.95).max() < 3 * np.sqrt(0.95 * 0.05 / 200)


def test_the_clusters_own_dummies_take_the_absorbed_effects_along():
    options = {"cov_type": "CR1", "groups": "unit"}
    fit = fr.feols("y ~ x + C(unit) | t", DATA).fit(**options)
    dummies = fr.ols("y ~ x + C(unit) + C(t)", DATA).fit(**options)
    for each in (fit, dummies):
        assert each.marginal_predictions({"x": [50]})["std_error"].isna().all()
        assert each.get_prediction(NEW).se_mean.isna().all()
    assert fit.marginal_effects(variables="x")["std_error"].notna().all()
