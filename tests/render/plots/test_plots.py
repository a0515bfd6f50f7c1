"""What is drawn is read back from the axes, and compared with statsmodels or scikit-learn."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from every_model import weighted_fit
from matplotlib.figure import Figure
from model_table import for_each, rows
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

import formreg as fr

DATA = rows()


def axes():
    return Figure(layout="constrained").subplots()


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def remark(ax):
    return " ".join(ax.texts[-1].get_text().split())


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return fr.load(folder / "model.json")


def test_coefficients_and_their_intervals():
    ax, theirs = axes(), smf.ols("amount ~ g + x", DATA).fit()
    assert fr.ols("amount ~ g + x", DATA).fit().plot_coefficients(alpha=0.1, ax=ax) is ax
    assert ticks(ax.yaxis) == ["g: b", "g: c", "x"]
    assert_allclose(ax.lines[-1].get_xdata(), theirs.params[1:])
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], theirs.conf_int(0.1)[1:])
    assert remark(ax) == "Reference level: g = a."


def test_many_coefficients_are_cut_to_the_clearest():
    fit = fr.ols("amount ~ C(k) + x", DATA.assign(k=np.arange(300) % 60)).fit()
    ax = fit.plot_coefficients(ax=axes())
    clearest = fit.tvalues[1:].abs().nlargest(25).index
    assert sorted(ax.lines[-1].get_xdata()) == sorted(fit.params[clearest])
    assert "25 of 60" in remark(ax)
    assert len(fit.plot_coefficients(top=None, ax=axes()).lines[-1].get_xdata()) == 60
    assert ticks(fit.plot_coefficients(["x", "Intercept"], ax=axes()).yaxis) == ["x", "Intercept"]


@for_each(lambda case: not case.has("absorbed"))  # whose curves are for no one level
def test_an_effect_is_the_prediction_at_typical_values(case):
    fit = weighted_fit(case, DATA)
    ax = fit.plot_effect("u", ax=axes())
    commonest = {name: DATA.groupby(name)["w"].sum().idxmax() for name in ("g", "flag")}
    grid = pd.DataFrame({"u": np.linspace(DATA["u"].min(), DATA["u"].max(), 101), **commonest})
    expected = fit.predict(
        grid.assign(**{n: np.average(DATA[n], weights=DATA["w"]) for n in ("x", "dose")}),
        **({"random": False} if case.has("mixed") else {}),
    )
    expected = expected.cumsum(axis=1) if case.has("cutpoints") else expected  # these are stacked
    assert_allclose(np.squeeze([line.get_ydata() for line in ax.lines]).T, expected)
    assert bool(ax.collections) == case.inferential


@pytest.mark.parametrize(("name", "response"), [("ols", "body_mass_g"), ("logit", "male")])
def test_the_intervals_of_an_effect(penguins, tmp_path, name, response):
    data = penguins.assign(male=(penguins["sex"] == "male").astype(int))
    formula = f"{response} ~ island + C(year) + bill_depth_mm"
    fit, theirs = (getattr(module, name)(formula, data).fit(disp=0) for module in (fr, smf))
    grid = pd.DataFrame({"island": sorted(set(data["island"])), "year": 2008, "bill_depth_mm": 17})
    for model in (fit, reloaded(fit, tmp_path)):
        ax = model.plot_effect("island", "year", at={"bill_depth_mm": 17}, ax=axes())
        assert (ticks(ax.xaxis), legend(ax)) == (list(grid["island"]), ["2007", "2008", "2009"])
        limits = np.array(ax.collections[1].get_segments())[..., 1]
        assert_allclose(limits, theirs.get_prediction(grid).conf_int(), rtol=1e-6)


def test_numbers_that_are_not_continuous_keep_their_own_values():
    data = DATA.assign(k=np.arange(300) % 8, dummy=DATA["flag"].astype(int))
    fit = fr.ols("amount ~ C(k % 2) + dummy + x", data).fit()
    ax = fit.plot_effect("x", "dummy", ax=axes())
    assert legend(ax) == ["0", "1"]
    assert "k = 3." in remark(ax)


def test_a_loaded_model_asks_for_values_that_it_never_kept(tmp_path):
    fit = reloaded(fr.ols("amount ~ x + g.isin(['a'])", DATA).fit(), tmp_path)
    with pytest.raises(fr.DataError, match=r"'g'.*at="):
        fit.plot_effect("x", ax=axes())
    x, y = fit.plot_effect("x", at={"g": "b"}, ax=axes()).lines[0].get_data()
    assert_allclose(y, fit.predict({"x": x, "g": ["b"] * len(x)}))


def test_diagnostics_show_every_row_of_a_small_fit():
    figure = Figure()
    fit = fr.ols("amount ~ x + g", DATA, weights="w").fit()
    assert fit.plot_diagnostics(ax=figure.subplots(2, 2)) is figure
    theirs = smf.wls("amount ~ x + g", DATA, weights=DATA["w"]).fit()
    leverages = (np.linalg.qr(theirs.model.wexog)[0] ** 2).sum(axis=1)
    standardised = theirs.wresid / np.sqrt(theirs.scale * (1 - leverages))
    expected = [
        (theirs.fittedvalues, theirs.wresid),
        (stats.norm.ppf((np.arange(300) + 0.5) / 300), np.sort(standardised)),
        (theirs.fittedvalues, np.sqrt(np.abs(standardised))),
        (leverages, standardised),
    ]
    for ax, points in zip(figure.axes, expected, strict=True):
        assert_allclose(ax.collections[0].get_offsets().T, points, atol=1e-9)


def test_a_large_fit_is_sampled_but_keeps_its_outlier():
    data = rows(40_000).sort_values("x")
    data.iloc[123, data.columns.get_loc("amount")] = 500.0
    fit = fr.ols("amount ~ x", data).fit()
    first, again = (fit.plot_diagnostics(ax=axes()).axes[0] for _ in range(2))
    fitted = first.collections[0].get_offsets()[:, 0]
    assert "2,000 of 40,000 rows at random" in remark(first)
    assert_allclose(first.collections[1].get_offsets()[:, 1].max(), fit.resid.max())
    assert stats.ks_2samp(fitted, fit.fittedvalues).pvalue > 0.01
    assert_allclose(again.collections[0].get_offsets()[:, 0], fitted)


@for_each(lambda case: case.classes)
def test_roc_curves(case):
    fit, new = weighted_fit(case, DATA), rows(200, seed=1)
    ax, chances = fit.plot_roc(new, ax=axes()), pd.DataFrame(fit.predict(new))
    for place, label in enumerate(case.classes[-chances.shape[1] :]):
        given = (new[case.response] == label, chances.iloc[:, place])
        expected = roc_curve(*given, sample_weight=new["w"], drop_intermediate=False)[:2]
        assert_allclose(ax.lines[place].get_data(), expected, atol=1e-12)
        area = roc_auc_score(*given, sample_weight=new["w"])
        assert legend(ax)[place] == f"{label} (AUC {area:.3f})"


def test_a_long_roc_curve_is_thinned_without_losing_area():
    data = rows(30_000)
    fit = fr.logit("answer ~ x", data).fit()
    x, y = fit.plot_roc(ax=axes()).lines[0].get_data()
    assert len(x) <= 2000
    assert_allclose(
        np.diff(x) @ (y[1:] + y[:-1]) / 2, roc_auc_score(data["answer"], data["x"]), atol=1e-4
    )


def test_calibration_bins():
    fit = fr.logit("answer ~ x + g", DATA).fit()
    expected = calibration_curve(
        DATA["answer"] == "yes", fit.predict(), n_bins=6, strategy="quantile"
    )
    assert_allclose(fit.plot_calibration(bins=6, ax=axes()).lines[0].get_data(), expected[::-1])


@pytest.mark.parametrize("bins", [10**12, 10**400], ids=["many", "beyond_floats"])
def test_more_bins_than_rows_give_a_point_for_each(bins):
    fit = fr.logit("answer ~ x", DATA).fit()
    x = fit.plot_calibration(bins=bins, ax=axes()).lines[0].get_xdata()
    assert_allclose(x, np.sort(fit.predict()))


def test_the_path_and_the_search():
    fit = fr.lasso("amount ~ x + u", DATA).fit(cv=3)
    ax = fit.plot_path(ax=axes())
    assert ax.lines[0].get_xdata()[0] == fit.alpha
    assert_allclose([line.get_ydata() for line in ax.lines[1:]], fit.path[legend(ax)].T)
    assert_allclose(
        fit.plot_cv(ax=axes()).lines[0].get_data(), fit.cv_results["loss"].reset_index().T
    )


@pytest.mark.slow
def test_labels_stay_text():
    levels = ["$x^$", "_hidden", r"a$\oops$"]
    data = DATA.assign(g=levels * 100).rename(columns={"x": "$x^^$"})
    fit = fr.mnlogit("g ~ Q('$x^^$') + flag", data).fit()
    other = fr.lasso("amount ~ g + Q('$x^^$')", data).fit(alpha=0.01)
    effect = fit.plot_effect("$x^^$", ax=axes())
    assert legend(effect) == levels
    plots = (fit.plot_coefficients, fit.plot_roc, other.plot_path, other.plot_coefficients)
    for ax in (effect, other.plot_effect("g", "$x^^$", ax=axes()), *(p(ax=axes()) for p in plots)):
        ax.figure.savefig(io.BytesIO(), format="svg")  # each label is broken as mathematics


def test_no_global_state_changes():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    fit, before = fr.ols("amount ~ x", DATA).fit(), dict(mpl.rcParams)
    fit.plot_effect("x", ax=axes())
    with pytest.raises(fr.DataError):
        fit.plot_effect("z")
    assert pyplot.get_fignums() == []
    figures = [fit.plot_diagnostics(), fit.plot_coefficients().figure]
    pyplot.close("all")
    assert [len(figure.axes) for figure in figures] == [4, 1]
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda fit: fit.plot_effect("xx"), "Did you mean 'x'"),
        (lambda fit: fit.plot_effect("x", "x"), "another variable"),
        (lambda fit: fit.plot_effect("x", at={"g": ["a", "b"]}), "use by="),
        (lambda fit: fit.plot_effect("x", at={"g": "z"}), "never saw"),
        (lambda fit: fit.plot_coefficients(["z"]), "terms has 'z'"),
        (lambda fit: fit.plot_coefficients(ax=Figure()), "ax must be"),
        (lambda fit: fit.plot_roc(DATA[DATA["answer"] == "no"]), "two classes"),
        (lambda fit: fit.plot_calibration(bins=0), "bins must be"),
        (lambda fit: fit.plot_cv(), "alpha was given"),
    ],
)
def test_bad_requests_are_named(plot, message):
    with pytest.raises(fr.FormregError, match=message):
        plot(fr.ridge("answer ~ x + g", DATA, family="binomial").fit(alpha=0.1))


def test_an_effect_says_what_the_others_are_held_at(tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 30))).add_prefix("x")
    data = data.assign(g=DATA["g"].to_numpy())
    few = fr.ols("x0 ~ " + " + ".join(data.columns[1:11]), data).fit()
    said = few.plot_effect("x1", ax=axes()).texts[-1].get_text()
    assert all(f"x{k} = {data[f'x{k}'].mean():.5g}" in said for k in range(2, 11))
    many = fr.ols("x0 ~ .", data).fit()
    rules = {
        "commonest value or mean": many,
        "first level or rough median": reloaded(many, tmp_path),
    }
    for rule, fit in rules.items():
        said = remark(fit.plot_effect("x1", at={"x2": 3}, ax=axes()))
        assert said.endswith(f"Held at x2 = 3. 28 other variables held at the {rule}.")


def test_terms_finds_a_variable_wherever_it_is_used():
    fit = fr.ols("amount ~ u + np.log(x) + u:x", DATA).fit()
    assert ticks(fit.plot_coefficients("x", ax=axes()).yaxis) == ["np.log(x)", "u × x"]
    assert ticks(fit.plot_coefficients("u", ax=axes()).yaxis) == ["u"]
