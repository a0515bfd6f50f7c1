"""Put a fit into the words and figures that summaries, tables and reports show."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formreg.base.errors import counted
from formreg.covariance.covariance import Covariance
from formreg.design.bases.contrasts import level_text
from formreg.design.language.formula import Formula
from formreg.families.distributional import Distributional
from formreg.families.family import Family
from formreg.families.observation import Censored
from formreg.fitting.fit import Fit, Record
from formreg.inference.parameters import Parameters
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import level_label
from formreg.render import numbers
from formreg.render.findings import denoised
from formreg.render.summary import EXPONENTIATED, Description
from formreg.results.findings import shown_tidy, without_rounding
from formreg.results.labels import parameter_labels, variable_name
from formreg.results.remarks import column_text, counts_text

HEADINGS = {
    "rsquared": "R-squared",
    "rsquared_adj": "Adj. R-squared",
    "rmse": "RMSE",
    "mae": "MAE",
    "cross_entropy": "Cross-entropy",
    "concordance": "Concordance",
    "rsquared_within": "Within R-squared",
    "first_stage_f": "First-stage F",
    "rsquared_marginal": "Marginal R-squared",
    "rsquared_conditional": "Conditional R-squared",
    "icc": "Intraclass correlation",
    "sigma": "Residual std. error",
    "fvalue": "F-statistic",
    "f_pvalue": "Prob (F-statistic)",
    "q": "Quantile",
    "sparsity": "Sparsity",
    "bandwidth": "Bandwidth",
    "prsquared": "Pseudo R-squared",
    "deviance": "Deviance",
    "null_deviance": "Null deviance",
    "pearson_chi2": "Pearson chi-squared",
    "scale": "Dispersion",
    "llf": "Log-likelihood",
    "llnull": "Null log-likelihood",
    "llr": "LR statistic",
    "llr_pvalue": "Prob (LR statistic)",
    "wald": "Wald statistic",
    "wald_pvalue": "Prob (Wald statistic)",
    "aic": "AIC",
    "bic": "BIC",
    "qic": "QIC",
    "alpha": "Alpha",
    "theta": "Theta (1 / alpha)",
    "phi": "Precision (phi)",
    "df": "Df of t",
    "power": "Variance power",
    "l1_ratio": "L1 ratio",
    "nonzero": "Nonzero coefficients",
}
METRICS = {
    "rmse": "Root mean squared error (RMSE)",
    "mae": "Mean absolute error (MAE)",
    "r2": "Variance explained (R²)",
    "r2_corr": "Squared correlation",
    "cross_entropy": "Cross-entropy",
    "accuracy": "Accuracy",
    "zero_one_loss": "Error rate",
    "brier": "Brier score",
    "auc": "Area under ROC curve (AUC)",
    "concordance": "Concordance",
    "partial_deviance": "Partial deviance per event",
    "mean_deviance": "Mean deviance",
    "check_loss": "Mean check loss",
}
COUNTS = {
    "nobs": "Observations",
    "df_model": "Df model",
    "df_resid": "Df residuals",
    "nonzero": HEADINGS["nonzero"],
}


def describe(
    title: str,
    fit: Fit[Any],
    record: Record,
    parameters: Parameters,
    alpha: float,
    facts: Mapping[str, str],
    statistics: Mapping[str, Any],
    remarks: list[str],
) -> Description:
    """The description of a fit, given its model's own facts, statistics and remarks."""
    covariance, formula = fit.covariance, fit.predictor.design.formula
    facts = (
        _response_facts(fit.predictor) | row_facts(record) | _offset_facts(formula) | dict(facts)
    )
    if covariance is not None:
        facts["Covariance"] = covariance_text(covariance)
    if fit.predictor.family.quadratic:
        statistics = without_rounding(statistics, parameters)
    known = {*HEADINGS, *fit.predictor.family.values}
    shown = _statistics_text(
        {name: v for name, v in statistics.items() if name in known}, fit.predictor.family
    )
    if not parameters.terms:
        remarks = [text for text in remarks if not text.startswith(EXPONENTIATED.split("{")[0])]
    if record.tally.weightless:
        remarks = [f"Left out {counted(record.tally.weightless, 'row')} of zero weight.", *remarks]
    return Description(
        title,
        " ".join(formula.text.split()),
        facts,
        shown,
        shown_tidy(parameters, alpha),
        parameter_labels(fit.predictor.design, parameters),
        tuple(map(level_text, fit.predictor.outputs or ())),
        formula.factors[formula.response].named("column"),
        alpha,
        None if covariance is None else "z" if covariance.df is None else "t",
        fit.predictor.family.ratio_name,
        tuple(note.text for note in fit.notes),
        tuple(remarks),
    )


def with_scores(statistics: Mapping[str, Any], scores: Mapping[str, float]) -> dict[str, Any]:
    """The statistics with the scores after the last kind of R², or first if there is none."""
    items = list(statistics.items())
    at = max((at + 1 for at, (name, _) in enumerate(items) if "rsquared" in name), default=0)
    return dict([*items[:at], *scores.items(), *items[at:]])


def parameter_heading(family: Family, name: str) -> str:
    """A statistic's heading. A family's sigma is no residual's error, nor a tobit's a variance."""
    censored = isinstance(family, Distributional) and isinstance(family.observed, Censored)
    of_location = censored or family.ratio_name == "time"
    if (name == "sigma" and name in family.values) or (name == "scale" and of_location):
        return "Scale (sigma)"
    return HEADINGS.get(name, name.capitalize())


def _statistics_text(statistics: Mapping[str, float], family: Family) -> dict[str, str]:
    """The statistics under their headings, as one column of numbers."""
    statistics = {name: denoised(name, value) for name, value in statistics.items()}
    p_values = {name for name in statistics if name.endswith("pvalue")}
    write = numbers.for_unlike(
        statistics[name] for name in statistics.keys() - p_values - set(COUNTS)
    )

    def text(name: str, value: float) -> str:
        if name in p_values and value < 0.001:
            return numbers.p_value(value)
        return numbers.degrees(value) if name in COUNTS else write(value)

    return {
        parameter_heading(family, name): text(name, value) for name, value in statistics.items()
    }


def covariance_text(covariance: Covariance) -> str:
    """The kind of covariance, with its numbers of clusters, strata and lags."""
    return covariance.kind + counts_text(covariance)


def _response_facts(predictor: Predictor) -> dict[str, str]:
    response = predictor.response
    facts = {"Response": variable_name(predictor.design, response.name)}
    if response.binary:
        facts["Event"] = level_label(response.classes[response.event])
    elif response.ordered:
        facts["Classes"] = " < ".join(map(level_text, response.classes))
    elif len(predictor.outputs or ()) == len(response.classes) - 1:
        facts["Base class"] = level_text(response.classes[response.base])
    return facts


def row_facts(record: Record) -> dict[str, str]:
    tally = record.tally
    facts = {"Observations": numbers.count(tally.observations)}
    if lost := tally.incomplete + tally.weightless:
        facts["Rows dropped"] = numbers.count(lost)
    headings = {"weights": "Weights", "freq_weights": "Frequency weights", "subset": "Subset"}
    return facts | {
        text: column_text(record.options[key])
        for key, text in headings.items()
        if key in record.options
    }


def _offset_facts(formula: Formula) -> dict[str, str]:
    given = {name: column_text(column) for name, column in formula.offset_arguments.items()}
    offsets = [
        given.get(name, name.removeprefix("offset")[1:-1])
        for name in formula.offsets
        if name != "exposure=" and not formula.offset_place(name)
    ]
    facts = {"Offset": " + ".join(offsets), "Exposure": given.get("exposure=", "")}
    facts |= {
        f"{part.argument.capitalize()} formula": " ".join(part.text.split())
        for part in formula.parts
    }
    return {heading: text for heading, text in facts.items() if text}
