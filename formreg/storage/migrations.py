"""Bring a document of an older format up to the present one, a version at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from formreg.covariance.cluster_moments import Moments
from formreg.storage.codec import ARRAY
from formreg.storage.schema import SATTERTHWAITE

Document = dict[str, Any]


def migrated(document: Document) -> Document:
    """The document in the present format. It may be changed in place."""
    for step in MIGRATIONS[document["format_version"] - 1 :]:
        step(document)
    return document


def _from_format_1(document: Document) -> None:
    """Format 1 had no family, offsets, spreads, deviances or `llnull`, and `special` for `base`."""
    response = document["design"]["response"]
    special, count = response.pop("special"), len(response["classes"])
    binary = response["kind"] in ("event", "shares")
    response["base"] = 1 - special if binary else special
    response |= {"trials": False, "ordered": False, "empty": []}
    document["design"] |= {"offsets": {}, "forms": None, "syntax": "plain", "groups": []}
    document["effects"] = None
    for factor in document["design"]["factors"].values():
        factor["stem"] = None
    if document["measured"] is not None:
        document["measured"]["spreads"] = None
    if document["covariance"] is not None:
        document["covariance"] |= dict.fromkeys(("lags", "design_df", "satterthwaite"))
        document["covariance"]["strata"] = 0
    family: Document
    if not document["probabilistic"]:
        family = {
            "type": "linear_probability",
            "link": "identity",
            "classes": None if binary else count,
        }
    elif response["kind"] == "classes":
        base = None if document["coefficients"]["shape"][1] == count else special
        family = {"type": "multinomial", "link": "logit", "classes": count, "base": base}
    elif binary:
        family = {"type": "binomial", "link": "logit", "dispersion": 1.0}
    else:
        family = {"type": "gaussian", "link": "identity", "dispersion": document["variance"]}
    document["family"] = family | {"with_deviance": False}
    if "llf" in document["details"]:
        totals = np.array(response["totals"]["values"], float)
        document["details"]["llnull"] = float(xlogy(totals, totals / totals.sum()).sum())
        document["details"] |= dict.fromkeys(("deviance", "null_deviance", "pearson_chi2"), "nan")
    if document["record"]["model"] == "ridge":
        del document["record"]["options"]["l1_ratio"]


def _from_format_2(document: Document) -> None:
    """Format 2 withheld no errors, named no methods, and kept each cluster's own moments."""
    covariance, details = document["covariance"], document["details"]
    if covariance is not None:
        covariance |= {"withheld": None, "cause": "", "method": "", "overall": None}
        covariance["smoothing"] = None
    if (degrees := covariance and covariance["satterthwaite"]) and degrees["type"] == "clusters":
        own, loadings, middle = (ARRAY.read(degrees[key]) for key in ("own", "loadings", "middle"))
        # The clusters' sizes were not kept, so any of them may have been a single row.
        covariance["satterthwaite"] = SATTERTHWAITE.write(Moments.of(own, loadings, middle, 1))
    if document["measured"] is not None:
        document["measured"]["profiles"] = None
    if details.get("instruments"):
        details["instruments"] |= {"conditional": {}, "anderson_rubin": None}
    details |= {"full_llf": "nan", "variance_root": None, "corrected": False, "staggering": None}
    document["design"] |= {"parts": {}, "strata": None, "baseline": False}
    document["design"]["response"] |= {"with_trials": False, "causes": [], "censored": []}
    document["family"].setdefault("estimated", False)
    if document["family"]["type"] == "joint_negative_binomial":
        _to_log_alpha(document)


def _to_log_alpha(document: Document) -> None:
    """The negative binomial had a family of its own, which solved for log(1 + alpha)."""
    base = document["family"] | {"type": "negative_binomial"}
    alpha, root = base["alpha"], ARRAY.read(document["covariance"]["root"])
    root[-1] *= (1 + alpha) / alpha
    document["covariance"]["root"] = ARRAY.write(root)
    document["family"] = {"type": "distributional", "link": base["link"], "parts": []}
    document["family"] |= {
        "observed": {"type": "plain", "base": base},
        "scalars": [math.log(alpha)],
    }


MIGRATIONS = [_from_format_1, _from_format_2]
