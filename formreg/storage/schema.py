"""Format 3 of the model file: every key, with the form of its value. docs/saving.md explains them.

The keys here are the format. If an attribute is renamed, its key stays, and names the attribute as
in `key=("attribute", FLOAT)`. Any other change to a released format needs a migration.
"""

from __future__ import annotations

from formreg.base import errors
from formreg.base.errors import Note
from formreg.covariance.cluster_moments import FixedDegrees, Moments, OneWishart, TwoWayDegrees
from formreg.covariance.covariance import Covariance
from formreg.covariance.satterthwaite import BetweenGroups, VarianceChanges
from formreg.data.sample import Dropped, Tally
from formreg.design.bases.contrasts import Contrast
from formreg.design.bases.splines import BSplineBasis, CubicBasis, NaturalBasis, Tensor
from formreg.design.bases.transforms import Polynomial, Powers, Scaling
from formreg.design.response import Response
from formreg.design.values.factors import Categorical, Numeric
from formreg.design.values.forms import Form
from formreg.families import FAMILIES
from formreg.families.cumulative import Cumulative
from formreg.families.linear_probability import LinearProbability
from formreg.families.links import LINKS
from formreg.families.location import Location, Quantile
from formreg.families.multinomial import Multinomial
from formreg.families.negative_binomial import JointNegativeBinomial
from formreg.inference.anderson_rubin import AndersonRubin
from formreg.inference.hypotheses.wald import WaldTest
from formreg.inference.instruments import InstrumentTests
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.merging import Span
from formreg.prediction.predictor import GroupEffects
from formreg.storage.codec import (
    ARRAY,
    FLAG,
    FLOAT,
    INTEGER,
    LABEL,
    TEXT,
    mapping,
    named,
    one_of,
    optional,
    record,
    sequence,
)
from formreg.storage.designs import SavedDesign, SavedGroups

NAMES = sequence(TEXT)
CONTRAST = record(Contrast, suffixes=NAMES, matrix=optional(ARRAY), reference=optional(INTEGER))
_CODINGS = dict(reduced=CONTRAST, full=CONTRAST)
FACTOR = one_of(
    {
        "Numeric": (Numeric, dict(centre=ARRAY)),
        "Categorical": (Categorical, dict(levels=sequence(LABEL), stem=optional(TEXT), **_CODINGS)),
    }
)
TRANSFORM = one_of(
    {
        "Scaling": (Scaling, dict(mean=ARRAY, scale=ARRAY)),
        "Polynomial": (Polynomial, dict(origin=FLOAT, centres=ARRAY, norms=ARRAY)),
        "Powers": (Powers, dict(width=INTEGER)),
        "BSplineBasis": (BSplineBasis, dict(knots=ARRAY, degree=INTEGER, include_intercept=FLAG)),
        "NaturalBasis": (NaturalBasis, dict(knots=ARRAY, intercept=FLAG)),
        "CubicBasis": (CubicBasis, dict(knots=ARRAY, cyclic=FLAG, constraints=optional(ARRAY))),
        "Tensor": (Tensor, dict(size=INTEGER, constraints=optional(ARRAY))),
    }
)
_CLASSES = dict(classes=sequence(LABEL), base=INTEGER, totals=optional(ARRAY))
_CLASSES |= dict(ordered=FLAG, empty=sequence(LABEL))
DESIGN = record(
    SavedDesign,
    **dict.fromkeys(("columns", "mentioned", "undotted", "required"), NAMES),
    formula=TEXT,
    offsets=mapping(TEXT),
    constants=mapping(LABEL),
    kinds=mapping(TEXT),
    forms=optional(mapping(record(Form, precision=TEXT, zone=TEXT))),
    response=record(Response, name=TEXT, kind=TEXT, centre=FLOAT, trials=FLAG, **_CLASSES),
    factors=mapping(FACTOR),
    transforms=mapping(TRANSFORM),
    syntax=TEXT,
    groups=sequence(
        record(SavedGroups, labels=sequence(sequence(LABEL)), combinations=optional(ARRAY))
    ),
)

LINK = named(LINKS)
_EXPONENTIAL = dict(link=LINK, dispersion=FLOAT, with_deviance=FLAG)
_POISSON = dict(_EXPONENTIAL, risks=FLAG)
_NEGATIVE_BINOMIAL = dict(_POISSON, alpha=FLOAT, estimated=FLAG)
_OWN_KEYS = {
    "poisson": _POISSON,
    "quasipoisson": _POISSON,
    "tweedie": dict(_EXPONENTIAL, power=FLOAT),
    "negative_binomial": _NEGATIVE_BINOMIAL,
}
FAMILY = one_of(
    {
        **{name: (kind, _OWN_KEYS.get(name, _EXPONENTIAL)) for name, kind in FAMILIES.items()},
        "joint_negative_binomial": (JointNegativeBinomial, _NEGATIVE_BINOMIAL),
        "cumulative": (Cumulative, dict(link=LINK, later=sequence(FLOAT))),
        "location": (Location, dict(link=LINK)),
        "quantile": (Quantile, dict(link=LINK, q=FLOAT)),
        "multinomial": (Multinomial, dict(link=LINK, classes=INTEGER, base=optional(INTEGER))),
        "linear_probability": (LinearProbability, dict(link=LINK, classes=optional(INTEGER))),
    }
)
_MOMENTS = dict.fromkeys(("mean", "own", "loadings", "middle", "overlap"), ARRAY)
_ONE_WAY = {
    "clusters": (Moments, dict(_MOMENTS, smallest=optional(INTEGER))),
    "fixed": (FixedDegrees, dict(roots=ARRAY, df=ARRAY, fewest=FLOAT)),
}
SATTERTHWAITE = one_of(
    {
        **_ONE_WAY,
        "two_way": (TwoWayDegrees, dict(first=one_of(_ONE_WAY), second=one_of(_ONE_WAY))),
        "groups": (BetweenGroups, dict(axes=sequence(ARRAY), df=ARRAY)),
        "variances": (VarianceChanges, dict(changes=ARRAY)),
    }
)
_COVARIANCE = record(
    Covariance,
    **dict(root=ARRAY, scale=FLOAT, undefined=ARRAY, df=optional(FLOAT)),
    **dict(kind=TEXT, meat=optional(ARRAY), clusters=sequence(INTEGER)),
    **dict(lags=optional(INTEGER), strata=INTEGER, design_df=optional(FLOAT)),
    **dict(satterthwaite=optional(SATTERTHWAITE), withheld=optional(ARRAY), cause=TEXT),
    **dict(method=TEXT, overall=optional(record(OneWishart, df=FLOAT, bias=FLOAT))),
)
COVARIANCE = _COVARIANCE._replace(write=lambda value: _COVARIANCE.write(value.shareable()))
TALLY = record(
    Tally,
    **dict.fromkeys(("rows", "incomplete", "weightless"), INTEGER),
    **dict.fromkeys(("observations", "weight", "log_precision"), FLOAT),
    missing=mapping(INTEGER),
)
WARNING = named({kind.__name__: kind for kind in errors.FormregWarning.__subclasses__()})

# `results/saving.py` makes records of these three, as their classes are in higher layers.
RECORD = dict(
    model=TEXT,
    tally=TALLY,
    options=mapping(LABEL),
    fit_options=mapping(LABEL),
    versions=mapping(TEXT),
)
MEASURED = dict(
    metrics=mapping(FLOAT),
    ranges=mapping(record(Span, low=FLOAT, high=FLOAT)),
    spreads=optional(ARRAY),
    profiles=optional(ARRAY),
)
FIT = dict(
    design=DESIGN,
    family=FAMILY,
    coefficients=ARRAY,
    effects=optional(record(GroupEffects, values=ARRAY, mean=FLOAT, null=optional(ARRAY))),
    aliasing=record(Aliasing, kept=ARRAY, null=ARRAY, magnitude=ARRAY),
    covariance=optional(COVARIANCE),
    notes=sequence(record(Note, category=WARNING, text=TEXT)),
)

_DESCENT = dict(converged=FLAG, history=ARRAY)
_LIKELIHOOD = dict(llf=FLOAT, llnull=FLOAT, method=TEXT, **_DESCENT)
_DEVIANCE = dict(_LIKELIHOOD, deviance=FLOAT, null_deviance=FLOAT, pearson_chi2=FLOAT)
_TUNING = dict(alphas=ARRAY, path=ARRAY, chosen=INTEGER, held_out=optional(ARRAY))
_SQUARES = dict(residual=FLOAT, total=FLOAT, constant=optional(ARRAY), by_qr=FLAG)
_ABSORBED = dict(absorbed=INTEGER, dropped=record(Dropped, singletons=FLOAT, separated=FLOAT))
_TEST = record(WaldTest, statistic=FLOAT, pvalue=FLOAT, df_num=INTEGER, df_denom=optional(FLOAT))
_ANDERSON_RUBIN = record(
    AndersonRubin,
    **dict.fromkeys(("centre", "step", "factor", "df_denom"), FLOAT),
    **dict(estimates=ARRAY, covariances=ARRAY),
)
_INSTRUMENTS = record(
    InstrumentTests,
    **dict(first_stages=mapping(_TEST), conditional=mapping(_TEST), wu_hausman=_TEST, sargan=_TEST),
    anderson_rubin=optional(_ANDERSON_RUBIN),
)
_MIXED = dict(llf=FLOAT, method=TEXT, converged=FLAG, singular=FLAG, population=FLAG)
_MIXED |= dict(covariances=sequence(ARRAY), errors=ARRAY, parts=ARRAY, full_llf=FLOAT)
_MIXED |= dict(variance_root=optional(ARRAY))
DETAILS = {  # by the type of result
    "OLSResult": _SQUARES,
    **dict.fromkeys(("MixedLMResult", "MixedGLMResult"), _MIXED),
    "FeolsResult": dict(_SQUARES, **_ABSORBED, within=FLOAT, instruments=optional(_INSTRUMENTS)),
    "FeglmResult": dict(_DEVIANCE, **_ABSORBED, corrected=FLAG),
    **dict.fromkeys(("MNLogitResult", "OrdinalResult"), _LIKELIHOOD),
    **dict.fromkeys(("LogitResult", "ProbitResult", "GLMResult"), _DEVIANCE),
    **dict.fromkeys(("PoissonResult", "NegativeBinomialResult"), _DEVIANCE),
    "QuantRegResult": dict(
        loss=FLOAT, null_loss=FLOAT, sparsity=FLOAT, bandwidth=FLOAT, constant=FLAG
    ),
    "RLMResult": dict(norm=TEXT, scale=FLOAT, converged=FLAG, constant=FLAG),
    "PenalizedResult": _TUNING,
    "PenalizedClassifierResult": _TUNING,
    "LinearClassifierResult": _DESCENT,
    "LDAResult": dict(means=ARRAY, priors=ARRAY, whitener=optional(ARRAY), log_determinant=FLOAT),
}
