"""`table` shows any frame whole, in every format."""

import csv
import io
import pickle

import docx
import numpy as np
import pandas as pd
import pytest

import formreg as fr

BIRDS = fr.datasets.load("penguins").dropna()
MASS = fr.ols("body_mass_g ~ flipper_length_mm + species * sex", BIRDS).fit()
SPECIES = fr.mnlogit("species ~ bill_length_mm", BIRDS).fit()
FRAMES = {
    "tidy": MASS.tidy,
    "glance": MASS.glance,
    "anova": MASS.anova,
    "diagnostics": MASS.diagnostics,
    "effects": lambda: MASS.marginal_effects({"flipper_length_mm": [190, 200.5]}),
    "limits": SPECIES.conf_int,
    "covariance": SPECIES.cov_params,
    "confusion": SPECIES.pred_table,
    "params": lambda: MASS.params,
    "check": lambda: MASS.check_data(BIRDS),
    "compare": lambda: fr.compare({"a": MASS, "b": MASS}, cv=2),
    "empty": lambda: MASS.tidy().head(0),
}


def cells(frame):
    return fr.table(frame).tables[0].data


@pytest.mark.parametrize("name", FRAMES)
def test_every_number_of_a_frame_is_shown_in_every_format(name, tmp_path):
    frame = pd.DataFrame(FRAMES[name]())
    table = fr.table(frame, "The caption")
    header, *rows = csv.reader(io.StringIO(table.as_csv()))
    for place, (heading, column) in enumerate(frame.items(), -frame.shape[1]):
        at = header.index(heading) if name == "effects" else place  # its labels move to the front
        for row, value in zip(rows, column, strict=True):
            if isinstance(value, float) and row[at] == "<0.001":
                assert value < 0.001
            elif isinstance(value, float):
                assert float(row[at] or "nan") == pytest.approx(value, 1e-3, 5e-4, nan_ok=True)
    assert "..." not in str(table)
    for suffix in ("txt", "html", "tex", "md"):
        table.save(tmp_path / f"table.{suffix}")
        assert "The caption" in (tmp_path / f"table.{suffix}").read_text(encoding="utf-8")
    table.save(tmp_path / "table.docx")
    assert len(docx.Document(tmp_path / "table.docx").tables[0].rows) == len(frame) + 1


def test_rows_are_labelled_by_the_index_or_by_the_columns_before_the_estimate():
    assert cells(SPECIES.conf_int())[1][:2] == ["Chinstrap", "Intercept"]
    assert cells(MASS.tidy().iloc[[3]])[1][0] == "sex[T.male]"
    means = pd.DataFrame({"year": [2010.0], "dose": [0.5], "estimate": [np.nan], "df": [np.nan]})
    assert cells(means) == [["year", "dose", "estimate", "df"], ["2010", "0.5", "NaN", ""]]


def test_a_long_reading_wraps_and_loses_no_word():
    frame = MASS.diagnostics()
    text = str(fr.table(frame))
    assert max(map(len, text.splitlines())) <= 92
    start = text.index("reading")
    assert " ".join(line[start:] for line in text.splitlines()[2:]) == " ".join(frame["reading"])


def test_a_frames_own_notes_come_first():
    frame = MASS.tidy()
    frame.attrs["notes"] = ("Averaged over sex.",)
    assert fr.table(frame, notes="Mine.").notes[-2:] == ("Averaged over sex.", "Mine.")
    table = fr.table(frame, notes="Mine.", auto_notes=False)
    assert table.notes == ("Mine.",) and "Reference" not in table.as_html()


def test_each_panel_of_a_wide_table_repeats_the_labels():
    frame = pd.concat([SPECIES.cov_params()] * 4, axis=1)
    latex = fr.table(frame).as_latex()
    assert latex.count("Gentoo & Intercept") == latex.count(r"\toprule") > 1


def test_text_stays_text(tmp_path):
    text = "=<b>$x_1$ & 5% | \\input{a}"
    frame = pd.DataFrame({text: [text], "b": [text], "estimate": [1.5], "why": [text * 3]})
    table = fr.table(frame, text, text)
    assert "<b>" not in table.as_html() + table.as_markdown()
    assert r"\input" not in table.as_latex()
    assert table.as_csv().count("'=") == 4
    table.save(tmp_path / "table.docx")
    assert docx.Document(tmp_path / "table.docx").tables[0].cell(1, 1).text == text


def test_what_is_no_frame_is_refused():
    with pytest.raises(fr.FormregError, match="takes a DataFrame"):
        fr.table(MASS.model)


@pytest.mark.parametrize("member", ["tidy", "odds_ratios"])
def test_published_coefficients_have_readable_labels_and_their_references(member):
    fit = fr.logit("sex ~ C(species, Treatment('Gentoo')) + body_mass_g", BIRDS).fit()
    table = fr.table(getattr(fit, member)().round(3))
    assert "| species: Adelie " in table.as_markdown()
    assert "Reference level: species = Gentoo." in table.as_markdown()
    assert "[T.Adelie]" in str(table) and "Reference" not in str(table)


@pytest.mark.parametrize("member", ["anova", "vif", "parallel_test"])
def test_published_terms_have_readable_labels(member):
    birds = BIRDS.assign(size=pd.qcut(BIRDS["bill_depth_mm"], 3))
    table = fr.table(getattr(fr.ordinal("size ~ C(sex) + body_mass_g", birds).fit(), member)())
    assert "| sex " in table.as_markdown() and "C(sex)" in str(table)


def published(table):
    """The cells of the formats for publication."""
    lines = [line for line in table.as_markdown().splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[:1] + lines[2:]]


@pytest.fixture(scope="module")
def one_treated():
    guns = fr.datasets.load("guns")
    guns["ban"] = (guns["state"].eq("Ohio") & guns["year"].gt(1990)) * 1
    model = fr.feols("np.log(violent) ~ C(ban) + law | state + year", guns)
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        return model.fit(cov_type="cluster", groups="state")


@pytest.mark.filterwarnings("ignore:Some means have no", "ignore:.* What rests on one")
@pytest.mark.parametrize(
    "make",
    [
        fr.table,
        lambda fit: fr.table(fit.tidy().round(2)),
        lambda fit: fr.table(fit.anova()),
        lambda fit: fr.table(fit.t_test("law = 0")),
        lambda fit: fr.table(fit.wald_test("law = 0")),
        lambda fit: fr.table(fit.wild_bootstrap("law = 0", reps=99)),
        lambda fit: fr.table(fit.marginal_effects()),
        lambda fit: fr.table(fit.marginal_means("ban").pairwise()),
        lambda fit: fr.summary_col(fit, stars=True),
        lambda fit: fr.summary_col(pickle.loads(pickle.dumps(fit)), style="journal"),
    ],
)
def test_every_table_of_a_fit_carries_its_warnings(one_treated, make):
    table = make(one_treated)
    for text in (" ".join(table.notes), table.as_latex(), table.as_html()):
        assert text.count("Each rests on one cluster") == 1


def test_a_warning_names_a_row_as_the_table_does(one_treated):
    for make in (fr.table, fr.summary_col):
        assert "error for 'Ban: 1', so" in " ".join(make(one_treated, rename={"ban": "Ban"}).notes)


def test_rename_reaches_labels_headings_and_references():
    names = {"species": "Species", "sex[T.male]": "Male", "estimate": "b", "Std. error": "SE"}
    table = fr.table(MASS, rename=names)
    header, *rows = table.tables[0].data
    assert header == published(table)[0]
    assert header[:3] == ["Term", "b", "SE"]
    assert [row[0] for row in rows[2:4]] == ["Species: Gentoo", "Male"]
    assert table.notes == ("Reference levels: Species = Adelie, sex = female.",)
    assert published(fr.table(MASS.anova(), rename={"sex": "Sex"}))[3][0] == "species × Sex"
    means = fr.table(MASS.marginal_means("sex"), rename={"sex": "Sex", "male": "M"})
    assert [row[0] for row in published(means)] == ["Sex", "female", "M"]


def test_float_format_spares_counts_and_p_values():
    frame = MASS.anova()
    row = fr.table(frame, float_format="%.1f").tables[0].data[1]
    assert row[1:] == [f"{frame.iloc[0, 0]:.1f}", "2", f"{frame.iloc[0, 2]:.1f}", "<0.001"]
    with pytest.raises(fr.FormregError, match="float_format"):
        fr.table(frame, float_format=".1f")


def test_estimates_share_their_decimals_and_so_do_numeric_labels():
    _, *rows = cells(MASS.marginal_predictions({"flipper_length_mm": [190, 200.25]}))
    assert [row[0] for row in rows] == ["190.00", "200.25"]
    assert len({len(row[at].partition(".")[2]) for row in rows for at in (1, 2, 5, 6)}) == 1


def test_the_level_of_the_intervals_is_given_only_if_it_is_known():
    sexes = fr.logit("sex ~ body_mass_g", BIRDS).fit()
    for frame in (
        MASS.tidy(0.1),
        MASS.marginal_effects(by="island", alpha=0.1),
        MASS.marginal_means("species").pairwise(alpha=0.1),
        sexes.odds_ratios(alpha=0.1),
    ):
        assert published(fr.table(frame))[0][-2:] == ["90% CI low", "90% CI high"]
        assert "90% confidence intervals." in fr.table(frame).notes
    assert "CI low" in published(fr.table(pd.concat([MASS.tidy(), MASS.tidy(0.1)])))[0]


def test_a_frame_can_bring_plain_labels():
    frame = pd.DataFrame({"term": ["auc"], "estimate": [0.5]})
    frame.attrs["labels"] = {"auc": "Area"}
    assert (cells(frame)[1][0], published(fr.table(frame))[1][0]) == ("auc", "Area")


def test_labels_survive_parquet(tmp_path):
    MASS.tidy(0.1).to_parquet(tmp_path / "tidy.parquet")
    table = fr.table(pd.read_parquet(tmp_path / "tidy.parquet"))
    assert table.as_markdown() == fr.table(MASS.tidy(0.1)).as_markdown()


def test_tests_and_bootstraps_have_tidy_frames(one_treated):
    test = MASS.t_test("flipper_length_mm = 20, sex[T.male] = 0")
    frame = test.tidy(0.1).set_index("hypothesis").rename_axis(None)
    assert frame.to_numpy().tolist() == test.summary_frame(0.1).to_numpy().tolist()
    assert list(frame.index) == ["flipper_length_mm = 20", "sex[T.male] = 0"]
    wild = one_treated.wild_bootstrap("law = 0", reps=99)
    assert list(wild.tidy(0.2).iloc[0]) == [
        "law = 0",
        wild.effect,
        wild.pvalue,
        *wild.conf_int(0.2),
    ]
    draws = MASS.bootstrap(reps=20)
    assert list(draws.tidy(0.2)["conf_high"]) == list(draws.conf_int(0.2)[1])


def test_a_wald_test_prints_as_a_paper_reports_it():
    by_f, by_chi2 = (MASS.wald_test("flipper_length_mm = 20", use_f=f) for f in (True, False))
    assert repr(by_f) == f"Wald test: F(1, 326) = {by_f.statistic:.5g}, p = {by_f.pvalue:.3g}"
    assert repr(by_chi2).startswith("Wald test: chi2(1) = ")
    assert list(by_f.tidy().iloc[0])[1:] == [by_f.statistic, 1, 326, by_f.pvalue]
    assert cells(by_chi2)[0] == ["hypothesis", "chi2", "df", "p_value"]


def test_a_deviance_is_not_called_a_sum_of_squares():
    small, large = (
        fr.glm(f"body_mass_g ~ {terms}", BIRDS, family="quasipoisson").fit()
        for terms in ("sex", "sex + species")
    )
    header, *rows = published(fr.table(large.anova()))
    assert header[1] == "Deviance"
    assert float(rows[1][1]) == pytest.approx(small.deviance - large.deviance)
    assert "Deviance" in published(fr.table(fr.anova_lm(small, large)))[0]
    assert "Wald" in published(fr.table(large.get_robustcov_results().anova()))[0][1]
    assert published(fr.table(MASS.anova()))[0][1] == "Sum of squares"


def test_degrees_of_freedom_come_before_the_p_value():
    fit = MASS.get_robustcov_results("CR2", groups=np.arange(333) % 20)
    assert cells(fit.anova())[0] == ["", "sum_sq", "df", "df_denom", "F", "PR(>F)"]
    assert cells(fit)[0][3:6] == ["statistic", "df", "p_value"]


def test_the_subgroups_of_effects_are_among_the_labels():
    frame = MASS.marginal_effects(variables="sex", by="year")
    header, first, *_ = published(fr.table(frame))
    assert header[:4] == ["year", "Term", "Contrast", "Estimate"]
    assert first[:3] == ["2007", "sex: male", "male - female"]


def test_latex_is_a_bare_tabular_only_with_no_caption_and_no_notes():
    assert r"\begin{table}" not in fr.table(MASS.anova(), auto_notes=False).as_latex()
    latex = fr.table(MASS.anova()).as_latex()
    assert r"\begin{table}" in latex and "F tests of type 2" in latex and "caption" not in latex


def row_of(table, term):
    return next(line.split() for line in str(table).splitlines() if line.startswith(term))


def in_large_units():
    random = np.random.default_rng(0)
    x, income = random.normal(size=(2, 200))
    return pd.DataFrame({"x": x, "income": income * 1e6, "event": random.logistic(size=200) < x})


def test_a_ratio_near_one_shows_its_difference_and_its_error_stays_a_number():
    tidy = fr.logit("event ~ x + income", in_large_units()).fit().tidy(exponentiate=True)
    _, ratio, error, *_ = row_of(fr.table(tidy), "income")
    assert float(ratio) - 1 == pytest.approx(tidy["estimate"].iloc[-1] - 1, rel=0.1)
    assert float(error) == pytest.approx(tidy["std_error"].iloc[-1], rel=1e-3)


def test_errors_that_are_not_shown_give_no_exponents():
    with pytest.warns(fr.DataWarning, match="exact"):
        fit = fr.ols("y ~ x", in_large_units().eval("y = 1 + 2.5 * x")).fit()
    assert row_of(fr.table(fit), "x")[1] == "2.500"


def test_a_frame_of_only_nullable_p_values():
    frame = pd.DataFrame({"p_value": pd.array([0.5, None], "Float64")})
    assert row_of(fr.table(frame), "0") == ["0", "0.500"]
