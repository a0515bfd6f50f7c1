"""The covariance that a user asks for, with the small-sample factors of R's `sandwich`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from formreg.base.errors import DataError, FormregError, check_choice, check_count, listed
from formreg.covariance.absorbed import clustered_parameters
from formreg.covariance.covariance import ALWAYS_T, Covariance
from formreg.covariance.kinds.clusters import cluster_meat
from formreg.covariance.kinds.cr2 import cr2_meat
from formreg.covariance.kinds.cr3 import cr3_meat
from formreg.covariance.kinds.driscoll_kraay import driscoll_kraay_meat
from formreg.covariance.kinds.hac import hac_meat
from formreg.covariance.kinds.sandwich import row_meat
from formreg.covariance.kinds.survey import survey_meat
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Scores,
)

OPTIONS: dict[str, tuple[str, ...]] = {  # what each kind takes in cov_kwds
    **dict.fromkeys(("nonrobust", "pearson", "HC0", "HC1", "HC2", "HC3"), ()),
    **dict.fromkeys(("cluster", "CR1", "CR2", "CR3"), ("groups",)),
    "HAC": ("maxlags", "use_correction", "time", "panel"),
    "driscoll-kraay": ("maxlags", "time"),
    "survey": ("groups", "strata"),
}
COLUMNS = ("time", "panel", "strata")  # the options that are columns, apart from the groups
CLUSTERED = ("cluster", "CR1", "CR2", "CR3")
WITH_LEVERAGE = ("HC2", "HC3", "CR2", "CR3")


@dataclass(frozen=True)
class CovarianceChoice:
    """The covariance options of a fit. `options` holds those of `cov_kwds` but the groups.

    A `kind` of None leaves the choice to the fit.
    """

    kind: str | None = None
    groups: Any = None
    use_t: bool | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, kind: str | None, groups: Any, cov_kwds: Mapping[str, Any] | None, use_t: bool | None
    ) -> CovarianceChoice:
        kind = (
            {k.lower(): k for k in OPTIONS}.get(kind.lower(), kind)
            if isinstance(kind, str)
            else kind
        )
        check_choice("cov_type", "nonrobust" if kind is None else kind, OPTIONS)
        check_choice("use_t", use_t, (None, True, False))
        if not isinstance(cov_kwds, Mapping | None):
            raise FormregError('cov_kwds must be a dict, as in {"groups": "school"}.')
        options = {key: value for key, value in (cov_kwds or {}).items() if value is not None}
        if "groups" in options and groups is not None:
            raise FormregError("Give groups once: as groups=, or in cov_kwds.")
        groups = options.pop("groups", groups)
        _check_options(kind or "nonrobust", groups, options)
        return cls(kind, groups, use_t, options)

    @property
    def sandwich(self) -> bool:
        """Whether it names a covariance that is made from the scores."""
        return self.kind not in (None, "nonrobust", "pearson")

    def among(self, kinds: Sequence[str], model: str, reason: str) -> CovarianceChoice:
        """The same choice, for a model that has only these kinds beside its usual errors."""
        if self.kind not in (None, "nonrobust", *kinds):
            raise FormregError(
                f"{model} has no {self.kind} covariance. {reason} "
                f"Beside its usual errors, it has {listed(kinds, 12)}."
            )
        return self


def _check_options(kind: str, groups: Any, options: Mapping[str, Any]) -> None:
    for key in options.keys() - set(OPTIONS[kind]):
        taken = f"only {listed(OPTIONS[kind])}" if OPTIONS[kind] else "nothing"
        raise TypeError(f'For cov_type="{kind}", cov_kwds takes {taken}, not {key!r}.')
    if kind in CLUSTERED and groups is None:
        raise FormregError(f'cov_type="{kind}" and groups= go together. Give both or neither.')
    if "groups" not in OPTIONS[kind] and groups is not None:
        raise FormregError(
            'groups= and cov_type="cluster", "CR1", "CR2", "CR3" or "survey" go together. '
            + (
                'For HAC errors, give "panel" in cov_kwds.'
                if kind == "HAC"
                else "Give both or neither."
            )
        )
    if kind == "driscoll-kraay" and "time" not in options:
        raise FormregError('Driscoll-Kraay errors need the times, as in cov_kwds={"time": "year"}.')
    check_count("maxlags", options.get("maxlags", 0), 0)
    check_choice("use_correction", options.get("use_correction", False), (True, False))


def from_meat(
    classical: Covariance, scores: Scores, meat: Meat | None, choice: CovarianceChoice
) -> Covariance:
    """The covariance with this middle, and with the t or z that goes with its kind."""
    assert choice.kind is not None
    covariance = replace(classical, df=None, kind=choice.kind)
    if meat is not None:
        covariance = replace(
            covariance,
            meat=meat.matrix + classical.bias,
            clusters=meat.clusters,
            lags=meat.lags,
            strata=meat.strata,
            design_df=meat.design_df,
        )
    usually_t = scores.family.estimates_scale or choice.kind in ALWAYS_T
    if usually_t if choice.use_t is None else choice.use_t:
        df = float(covariance.df_denom(scores.df_resid))
        covariance = replace(covariance, df=df, satterthwaite=meat.satterthwaite if meat else None)
    return covariance


def _check_defined(scores: Scores, kind: str) -> None:
    family = scores.family
    if scores.df_resid <= 0:
        raise DataError("Robust errors need more rows than coefficients.")
    if kind in WITH_LEVERAGE and not scores.has_leverages:
        further = "with cutpoints" if family.ordered else "that estimates more than its mean"
        model = "of several classes" if family.output_classes else further
        raise FormregError(
            f"A model {model} has no {kind}, which needs one leverage for each row. "
            "Use HC0, HC1 or cluster."
        )
    if kind not in ("cluster", "CR1") and len(scores.rows.sample.groups) > 1:
        raise FormregError(
            f'cov_type="{kind}" takes one column of groups. Only "cluster" and "CR1" take two.'
        )


def carrying(scores: Scores, choice: CovarianceChoice) -> tuple[Scores, dict[str, Any]]:
    """The scores with the columns that the options give, and the options with their names."""
    sample, options = scores.rows.sample, dict(choice.options)
    for role in (role for role in COLUMNS if role in options):
        sample, options[role] = sample.carrying(role, options[role])
    if choice.kind == "driscoll-kraay":  # its periods are its clusters
        sample = replace(sample, groups=(options["time"],))
    return scores if sample is scores.rows.sample else scores.on(sample), options


def cluster_factor(scores: Scores, clusters: Sequence[int], row_factor: bool) -> float:
    """The (n − 1) / (n − k) of plain clustered errors, which only linear models have."""
    count = scores.rows.tally.observations
    return (count - 1) / (count - clustered_parameters(scores, clusters)) if row_factor else 1.0


def robust_meat(scores: Scores, kind: str, options: Mapping[str, Any], row_factor: bool) -> Meat:
    """The middle of a sandwich, for scores that are `carrying` the options' columns."""
    _check_defined(scores, kind)
    lags = int(options["maxlags"]) if "maxlags" in options else None
    match kind:
        case "cluster" | "CR1":
            meat = cluster_meat(scores)
            factor = cluster_factor(scores, meat.clusters, row_factor)
            return replace(meat, matrix=meat.matrix * factor)
        case "CR2":
            return cr2_meat(scores, cluster_meat(scores), row_factor)
        case "CR3":
            return cr3_meat(scores, cluster_meat(scores))
        case "HAC":
            corrected = options.get("use_correction", False)
            return hac_meat(scores, lags, corrected, options.get("time"), options.get("panel"))
        case "driscoll-kraay":
            return driscoll_kraay_meat(scores, lags, options["time"])
        case "survey":
            return survey_meat(scores, options.get("strata"))
    return row_meat(scores, kind)
