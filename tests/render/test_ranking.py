"""No change of units changes which coefficients stand out."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from model_table import for_each, rows
from numpy.testing import assert_allclose

import formreg as fr
from formreg.render.ranking import prominence
from formreg.results.view import view_of

DATA = rows()
TERMS = "x + I(u**2) + np.log(w) + g + x:copies + flag:u + np.sqrt(copies)"


def rescaled(seed):
    powers = np.random.default_rng(seed).permutation([-3, -1, 2, 3])
    scales = dict(zip(["x", "u", "w", "copies"], 10.0**powers, strict=True))
    return DATA.assign(**{name: DATA[name] * scale for name, scale in scales.items()})


def drawn(fit, top):
    ax = fit.plot_coefficients(top=top, ax=Figure().subplots())
    return [label.get_text() for label in ax.get_yticklabels()]


def rankings(fit):
    found = [drawn(fit, top) for top in (2, 5)]
    if hasattr(fit, "plot_path"):
        legend = fit.plot_path(ax=Figure().subplots()).get_legend()
        found.append([text.get_text() for text in legend.get_texts()])
    return found


# An identity covariance measures distance in the columns' own units, so that fit itself changes.
@for_each(lambda case: case.name != "identity")
@pytest.mark.slow
def test_units_change_no_ranking(case):
    fit, other = (case.fit(data, TERMS) for data in (DATA, rescaled(len(case.name))))
    assert rankings(pickle.loads(pickle.dumps(other))) == rankings(fit)


@pytest.mark.parametrize("terms", [TERMS, "0 + x + C(k, Sum) + C(k):u", "C(k) * w + I(x + 1e9)"])
def test_spreads_are_the_weighted_deviations_of_the_design(terms):
    data = DATA.assign(k=np.arange(300) % 12)
    fit = fr.ridge(f"amount ~ {terms}", data, freq_weights="copies").fit(alpha=0.1)
    repeated = np.repeat(fit.design_matrix().to_numpy(), data["copies"], axis=0)
    assert_allclose(view_of(fit).spreads, repeated.std(axis=0), atol=1e-12)


def test_a_model_saved_without_spreads_ranks_by_its_ranges():
    def without_spreads(data):
        fit = pickle.loads(pickle.dumps(fr.ridge(f"amount ~ {TERMS}", data).fit(alpha=0.1)))
        return type(fit)(
            view_of(fit).fit, view_of(fit).record, None, replace(view_of(fit).saved, spreads=None)
        )

    assert rankings(without_spreads(rescaled(0))) == rankings(without_spreads(DATA))


def test_a_plot_says_when_it_must_rank_in_the_data_s_units(tmp_path):
    DATA.to_parquet(path := tmp_path / "rows.parquet")
    fit = fr.ridge("amount ~ x + u", path).fit(alpha=0.1)
    path.unlink()
    said = fit.plot_coefficients(top=1, ax=Figure().subplots()).texts[-1].get_text()
    assert "in their own units" in said


@pytest.mark.slow
def test_units_do_not_change_the_effects_in_a_report(tmp_path):
    def effects(data):
        fit = fr.ridge(f"amount ~ {TERMS}", data).fit(alpha=0.1)
        fit.report(tmp_path / "r.html", cv=None)
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        return [part.partition("<")[0] for part in page.split(">Effect of ")[1:]]

    assert effects(rescaled(1)) == effects(DATA) != []


def test_an_ordinal_fit_with_no_tests_ranks_its_own_columns():
    model = fr.ordinal("copies ~ x + u + near", rows()).fit()._description()
    model = replace(model, tidy=model.tidy.assign(statistic=np.nan, estimate=1.0))
    sizes = prominence(model, lambda: np.array([0.0, 3, 1, 2])).sizes
    assert list(sizes) == [3, 1, 2, -1, -1]
