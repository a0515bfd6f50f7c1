"""What both kinds of result offer: tables, plots, reports, files and imputed data."""

import html
import json
import pickle
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from effect_levels import MOST_RATE, SITUATIONS, holds, measured, rates
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import formreg as fr

STORED = Path(__file__).with_name("stored")
MADE = runpy.run_path(str(STORED / "make.py"))
CASTLE, NHEFS, tables = MADE["CASTLE"], MADE["NHEFS"], MADE["tables"]
FITS = {name: make() for name, make in MADE["MAKERS"].items()}
DID, EFFECT = FITS["did"], FITS["treatment_effect"]
ROLES = {"unit": "state", "time": "year", "treated": "law"}
each_fit = pytest.mark.parametrize("name", FITS)


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    plt.close("all")


@each_fit
def test_the_members_agree(name):
    fit = FITS[name]
    row = fit.tidy(0.1).set_index("term")
    found = [fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(0.1)]
    assert_allclose(pd.concat(found, axis=1), row.iloc[:, :6])
    assert_allclose(fit.cov_params(), [fit.bse**2])
    assert fit.glance()["nobs"][0] == fit.nobs
    assert fr.table(fit, float_format="%.4f").tables[0].data[1][1] == f"{fit.params.iloc[0]:.4f}"
    assert not hasattr(fit, "description")
    with pytest.raises(fr.FormregError, match="an effect with no coefficients"):
        fit.predict()


@each_fit
def test_a_file_and_a_pickle_give_every_table_and_hold_no_rows(name, tmp_path):
    fit, path = FITS[name], tmp_path / "fit.json"
    fit.save(path)
    for copy in (fr.load(path), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary())
        for key, table in tables(copy).items():
            assert_frame_equal(table, tables(fit)[key])
    assert b"Secret" not in path.read_bytes() + pickle.dumps(fit)


def test_a_file_does_not_grow_with_the_rows():
    make = MADE["MAKERS"]["treatment_effect"]
    larger = make(pd.concat([NHEFS] * 3, ignore_index=True))
    assert len(pickle.dumps(larger)) < 1.05 * len(pickle.dumps(EFFECT))
    copy = pickle.loads(pickle.dumps(EFFECT))
    for use in (lambda: copy.weights, copy.plot_overlap):
        with pytest.raises(fr.DataError, match="holds no rows"):
            use()


@each_fit
def test_a_stored_file_gives_its_answers(name):
    found = tables(fr.load(STORED / f"{name}.json"))
    for key, expected in json.loads((STORED / f"{name}.expected").read_bytes()).items():
        numbers = found[key].select_dtypes("number")
        # The limits are not stored, but follow from the other columns by SciPy's quantile of t,
        # whose tenth digit differs between its releases.
        kept = ~numbers.columns.isin(["conf_low", "conf_high"])
        assert_allclose(numbers.loc[:, kept], np.array(expected, float)[:, kept], 1e-9)


@each_fit
def test_a_damaged_file_is_refused(name, tmp_path):
    document = json.loads((STORED / f"{name}.json").read_bytes())
    del document["fits"][0]["values"]["effect"]
    (path := tmp_path / "fit.json").write_text(json.dumps(document))
    with pytest.raises(fr.ModelFileError):
        fr.load(path)


@pytest.mark.parametrize("style", ["stacked", "journal"])
def test_effects_stand_beside_other_fits(style):
    fits = [fr.ols("gain ~ quit", NHEFS).fit(), EFFECT, DID]
    table = fr.summary_col(fits, "%.3f", style=style, rename={"law": "Law", "homicide": "rate"})
    rows = {row[0]: " ".join(row[1:]).split() for row in table.tables[0].data}
    assert rows["ATT"][0] == f"{DID.params['ATT']:.3f}"
    assert rows["ATE"][0] == f"{EFFECT.params['ATE']:.3f}"
    assert (rows["Units"], rows["Treated"], rows["Clusters"]) == (["50"], ["403"], ["80"])
    notes = " ".join(table.notes)
    assert "Effect of quit = 1 on died (event: 1; estimator: doubly robust)." in notes
    assert "Effect of Law on np.log(rate)" in notes
    assert "clustered by state (50 groups)" in notes


@each_fit
def test_a_report_says_what_is_assumed_and_how_to_repeat_the_fit(name, tmp_path):
    FITS[name].report(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "It assumes" in page
    assert "Secret" not in page
    assert page.count("<figure>") == {"did": 3, "treatment_effect": 2}[name]
    code = html.unescape(page.rpartition("<pre>")[2].partition("</pre>")[0])
    exec(code, names := {"data": CASTLE if name == "did" else NHEFS})
    assert_frame_equal(names["fit"].tidy(), FITS[name].tidy())
    with pytest.raises(fr.FormregError, match="web page"):
        FITS[name].report(tmp_path / "data.csv")


@pytest.mark.parametrize("member", ["event_study", "by_cohort", "by_time"])
def test_a_plot_of_effects_draws_its_table(member):
    effects = getattr(DID, member)()
    ax, table = effects.plot(0.1), effects.tidy(0.1)
    assert_allclose(ax.lines[-1].get_xydata(), table.iloc[:, :2])
    for drawn, kind in zip(ax.collections, ("simultaneous", "conf"), strict=False):
        ends = [segment[:, 1] for segment in drawn.get_segments() if len(segment) == 2]
        assert_allclose(ends, table[[f"{kind}_low", f"{kind}_high"]].dropna())
    hollow = ax.collections[2].get_offsets().tolist()
    starts = [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == ":"]
    assert (hollow, starts) == (([[-1, 0]], [-0.5]) if member == "event_study" else ([], []))


def test_cells_have_a_panel_for_each_cohort_and_fits_can_share_axes():
    dated = CASTLE.assign(year=pd.to_datetime(CASTLE["year"].astype(str), format="%Y"))
    figure = MADE["MAKERS"]["did"](dated).cells().plot()
    assert [ax.get_title() for ax in figure.axes[:5]] == [
        f"Cohort {y}-01-01" for y in range(2006, 2011)
    ]
    with pytest.raises(fr.FormregError, match="each of the 5 cohorts"):
        DID.cells().plot(ax=figure.axes[0])
    ax = DID.event_study().plot(ax=DID.event_study().plot(label="A"), label="B")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["A", "B"]


def test_the_plots_of_balance_and_overlap_draw_their_numbers():
    ax = EFFECT.plot_balance()
    shown = EFFECT.balance().loc[[label.get_text() for label in ax.get_yticklabels()]]
    assert_allclose([line.get_xdata() for line in ax.lines[-2:]], shown.T)
    heights = np.reshape([bar.get_height() for bar in EFFECT.plot_overlap().patches], (2, -1))
    counts = np.histogram(EFFECT.propensities[NHEFS["quit"] == 1], 40, (0, 1))[0]
    assert_allclose(heights[0], 100 * counts / 403)
    assert heights[1].sum() == pytest.approx(-100)


def with_gaps(data, column):
    return data.assign(
        **{column: data[column].mask(np.random.default_rng(0).random(len(data)) < 0.1)}
    )


@each_fit
def test_imputations_are_pooled_by_rubins_rules(name, tmp_path):
    if name == "did":
        imputed = fr.impute(with_gaps(CASTLE, "homicide"), 3, groups="state", iterations=2)
    else:
        imputed = fr.impute(with_gaps(NHEFS, "age"), 3, columns=list(NHEFS)[:-1], iterations=2)
    pooled, each = MADE["MAKERS"][name](imputed), list(map(MADE["MAKERS"][name], imputed))
    for key, table in tables(pooled).items():
        own = [tables(fit)[key] for fit in each]
        if "estimate" in table:
            values, errors = (np.array([t[c] for t in own]) for c in ("estimate", "std_error"))
            total = (errors**2).mean(axis=0) + 4 / 3 * values.var(axis=0, ddof=1)
            assert_allclose(table["estimate"], values.mean(axis=0), 1e-7)
            assert_allclose(table["std_error"], np.sqrt(total), 1e-7)
    if name == "did":
        assert 0 < pooled.pretrend_test().pvalue < 1
    else:
        assert_frame_equal(pooled.balance(), sum(fit.balance() for fit in each) / 3)
        assert_allclose(pooled.fits[1].weights, each[1].weights)
    assert list(pooled.tidy())[-2:] == ["df", "fmi"]
    pooled.report(tmp_path / "report.html")
    assert_frame_equal(pickle.loads(pickle.dumps(pooled)).tidy(), pooled.tidy())


def test_imputations_whose_cells_differ_are_not_pooled():
    last = CASTLE.groupby("state")["law"].transform("sum") == 1
    frames = [CASTLE, CASTLE.assign(poverty=CASTLE["poverty"] + 100 * last)]
    with pytest.raises(fr.DataError, match=r"same cells.*In 1 of 2 imputations.*cohort 2010"):
        fr.did("homicide ~ poverty", fr.Imputations(frames), **ROLES).fit()


def test_an_imputation_that_left_out_the_treatment_or_the_units_is_refused():
    imputed = fr.impute(with_gaps(NHEFS, "age"), 2, columns=["age", "gain"], iterations=1)
    with pytest.raises(fr.DataError, match="left out 'quit'"):
        fr.treatment_effect("gain ~ age", "quit ~ age", imputed)
    gaps = with_gaps(CASTLE, "homicide")
    imputed = fr.impute(gaps, 2, columns=["homicide", "year", "law"], iterations=1)
    with pytest.raises(fr.DataError, match="groups='state'"):
        fr.did("homicide ~ 1", imputed, **ROLES)
    with pytest.raises(fr.DataError, match="still has missing"):
        fr.did("homicide ~ 1", fr.Imputations([gaps, gaps]), **ROLES)


@pytest.mark.parametrize("name", ["two-units", "2-of-30-clusters"])
def test_a_small_run_of_the_study_of_levels(name):
    most = stats.binom.ppf(0.99, 40, MOST_RATE) / 40
    assert rates(measured(name, range(40))).max() <= most
    assert rates(measured(name, range(40), cov_type="CR1")).max() > most


@pytest.mark.parametrize("level", [0.05, 0.12])
def test_the_study_tells_one_bad_interval_from_the_worst_of_many(level, monkeypatch, capsys):
    def outcomes(random):
        missed = random.random(100) < [level, *[0.05] * 99]
        return {("Event time", place): float(own) for place, own in enumerate(missed)}

    monkeypatch.setitem(SITUATIONS, "many", outcomes)
    assert holds("many", 200) == (level < MOST_RATE)
    assert "on new samples" in capsys.readouterr().out


def test_the_doubly_robust_estimate_needs_only_one_model():
    for name, alone in [("outcome-wrong", "standardization"), ("treatment-wrong", "ipw")]:
        both, one = (
            SITUATIONS[name](np.random.default_rng(0), rows=40_000, method=method)["Bias", 0]
            for method in ("aipw", alone)
        )
        assert abs(both) < 0.04 < 0.4 < one
