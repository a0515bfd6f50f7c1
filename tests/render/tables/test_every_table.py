"""Every kind of table of every model: a column has one notation, and LaTeX keeps to the page."""

import re
import shutil
import subprocess
import warnings
from contextlib import suppress
from functools import partial

import model_table
import numpy as np
import pandas as pd
import pytest
import smooth_table
import timed_table
import visit_table

import formreg as fr

pytestmark = pytest.mark.slow

CASES = [
    (model_table.CASES + smooth_table.SMOOTH_CASES, model_table.rows),
    (timed_table.TIMED_CASES, timed_table.rows),
    (visit_table.VISIT_CASES, visit_table.rows),
]
KINDS = {
    "summary": lambda fit: fit.summary(),
    "tidy": fr.table,
    "ratios": lambda fit: fr.table(fit.tidy(exponentiate=True)),
    "glance": lambda fit: fr.table(fit.glance()),
    "stacked": partial(fr.summary_col, stars=True),
    "intervals": partial(fr.summary_col, intervals=True, exponentiate=True),
    "journal": partial(fr.summary_col, style="journal"),
    "anova": lambda fit: fr.table(fit.anova()),
    "effects": lambda fit: fr.table(fit.marginal_effects()),
    "pairs": lambda fit: fr.table(fit.marginal_means("g").pairwise()),
    "diagnostics": lambda fit: fr.table(fit.diagnostics()),
}
LONG = "Household_income_in_the_year_before_enrolment_ADJUSTED_FOR_INFLATION"
ODD = "«Þórður» „Đăk” Ąžuolų ǎ ș ΐ Ά µ ½ € ΚΡΗΤΗ πώς NOₓ m⁻³ Lǐ a ≠ √b"
MARKUP = r"""[<b> a_b & 50% #1 $5 | \input{x} ~^ ** `c` -- "é" 'q']"""
OWN_RULES = re.compile(r"p|P>.*|PR\(.*|p_\w+|reading")  # p-values and sentences


def of_models():
    """In units that make the coefficients differ in size. A model lacks some kinds of table."""
    for cases, rows in CASES:
        data = rows().assign(u=lambda d: d["u"] / 3000, x=lambda d: d["x"] * 1000)
        for case in cases:
            fit = case.fit(data, "x + u + g")
            for kind, make in KINDS.items():
                with suppress(*[fr.FormregError, AttributeError] * (kind != "summary")):
                    yield f"{case.name} {kind}", make(fit)


def of_studies():
    castle, nhefs = fr.datasets.load("castle"), fr.datasets.load("nhefs")
    did = fr.did("homicide ~ 1", castle, unit="state", time="year", treated="law").fit()
    effect = fr.treatment_effect("died ~ age + sex", "quit ~ age + exercise", nhefs).fit()
    data = timed_table.rows()
    curves = fr.survfit("Surv(days / 8, ill) ~ g + flag", data).fit()
    causes = fr.survfit("Surv(days, cause) ~ g + flag", data, censored="none").fit()
    fits = [fr.logit(f"answer ~ {terms}", data).fit() for terms in ("flag + g", "flag + g + x")]
    pooled = fr.ols(
        "amount ~ x + u", fr.impute(data[["amount", "x", "u"]].mask(np.eye(300, 3, dtype=bool)), 3)
    ).fit()
    frames = [did.event_study(), did.cells(), did.by_cohort(), did.pretrend_test()]
    frames += [effect.means(), effect.balance(), curves.tidy(), curves.medians(), causes.tidy([9])]
    frames += [
        fr.anova_lm(*fits),
        fr.compare(dict(enumerate(fits))),
        fits[1].vif(),
        fits[1].subgroups("flag", "g"),
    ]
    tables = [fit.summary() for fit in (did, effect, curves, causes, pooled)]
    tables += [
        fr.summary_col([did, effect]),
        fr.summary_col(fits, style="journal", unadjusted=True),
    ]
    return {f"study {at}": table for at, table in enumerate([*tables, *map(fr.table, frames)])}


def awkward():
    """Tables that are too wide or too long in each way."""
    data = model_table.rows().assign(k=np.arange(300) % 90, **{LONG: lambda d: d["u"]})
    data["g"] = data["g"].map({"a": "W" * 70, "b": LONG.replace("_", " "), "c": MARKUP})
    fit = fr.ols(f"amount ~ g * {LONG}", data).fit()
    classes = fr.mnlogit("g ~ x", data).fit()
    slopes = fr.mixedlm(f"amount ~ g + (1 + near + far + {LONG} | ward)", data).fit()
    many = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 61))).add_prefix(LONG)
    words = pd.DataFrame([[LONG, "M" * 30, ODD] * 5] * 3)
    names = [f"{LONG} {at}" for at in range(12)]
    tables = [
        *(own.summary() for own in (fit, classes, slopes)),
        *fit.summary().tables,
        fr.ols("amount ~ C(k)", data).fit().summary(),
        fr.ols(f"{LONG}0 ~ " + "+".join(many.columns[1:]), many).fit().summary(),
        fr.summary_col([fit] * 12, stars=True, model_names=names),
        fr.summary_col([fit, classes] * 3, intervals=True, stars=True, caption=MARKUP),
        fr.summary_col([fit, classes] * 2, style="journal", caption=LONG * 4),
        fr.summary_col(fit, "%.60f", notes=[ODD, MARKUP, "W" * 200]),
        fr.summary_col(fit, notes=["A long note. " * 600]),
        fr.table(fit.marginal_means("g").pairwise()),
        fr.table(fit.marginal_effects(by=["flag", "g"])),
        fr.table(many.iloc[:45, :9]),
        fr.table(words),
        fr.table(words.assign(estimate=1.5, why=LONG * 3), "Words"),
        fr.describe(data, ["x", "g", LONG], by="ward"),
        fr.describe(data, ["x", "flag"], by="g", median=["x"]),
    ]
    return {f"awkward {at}": table for at, table in enumerate(tables)}


@pytest.fixture(scope="module")
def tables():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fr.FormregWarning)
        return dict(of_models()) | of_studies(), awkward()


def notations(cells):
    """The lengths of the decimals, each with any exponent's letter."""
    cells = (cell for cell in cells if not cell.startswith(("edf ", "(p ")))  # a smooth's row
    found = (re.findall(r"\d\.(\d+)(e?)", cell) for cell in cells)
    return {(len(decimals), letter) for own in found for decimals, letter in own}


def test_each_column_has_one_notation(tables):
    assert {name.split()[1] for name in tables[0]} >= KINDS.keys()
    mixed = {}
    for name, summary in tables[0].items():
        for table in summary.tables:
            grid = table._grid
            columns = list(zip(*(row for row in grid.body if len(row) > 1), strict=True))
            for heading, cells in list(zip(grid.header, columns, strict=False))[grid.stub :]:
                if not OWN_RULES.fullmatch(heading) and len(notations(cells)) > 1:
                    mixed[name, heading] = cells
    assert mixed == {}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("points", [10, 12])
def test_the_latex_keeps_within_the_margins(tables, points, tmp_path):
    usual, hard = tables
    body = "".join(
        f"\\typeout{{Table: {name}}}\n{table.as_latex()}\\clearpage\n"
        for name, table in (usual | hard if points == 10 else hard).items()
    )
    opening = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "t.tex").write_text(opening + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    logs = done.stdout.split("Table: ")
    faults = {log.split("\n")[0]: re.findall("Overfull.*|Float too large.*", log) for log in logs}
    assert {name: found for name, found in faults.items() if found} == {}


def test_wrapping_loses_no_text():
    latex = fr.table(pd.DataFrame({"term": [f"{LONG} by {LONG}"], "estimate": [1.5]})).as_latex()
    assert r"\allowbreak{}" in latex
    assert f"{LONG} by {LONG}" in latex.replace(r"\allowbreak{}", "").replace(r"\_", "_")
