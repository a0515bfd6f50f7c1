"""Format 3 of the model file: every key and the form of its value. See docs/reference/saving.md.

The keys here, and those of each result's `_saved_details`, are the format. If an attribute is
renamed, its key stays, and names the attribute as in `key=("attribute", FLOAT)`. Any other change
to a released format needs a migration.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields

from formreg.base import errors
from formreg.base.errors import Note
from formreg.covariance.cluster_moments import FixedDegrees, Moments, OneWishart, TwoWayDegrees
from formreg.covariance.covariance import Covariance
from formreg.covariance.smoothing import Smoothing
from formreg.data.sample import Tally
from formreg.design.bases.contrasts import Contrast
from formreg.design.bases.smooths import Margin, SmoothBasis
from formreg.design.bases.splines import BSplineBasis, CubicBasis, NaturalBasis, Tensor
from formreg.design.bases.transforms import Polynomial, Powers, Scaling
from formreg.design.response import Response
from formreg.design.values.factors import Categorical, Numeric
from formreg.design.values.forms import Form
from formreg.families import FAMILIES
from formreg.families.cumulative import Cumulative
from formreg.families.distributional import Distributional
from formreg.families.linear_probability import LinearProbability
from formreg.families.links import LINKS
from formreg.families.location import Location, Quantile
from formreg.families.multinomial import Multinomial
from formreg.families.observation import Censored, Hurdle, Observed, ZeroInflated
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
    Codec,
    Kinds,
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
_MARGIN = record(Margin, knots=ARRAY, cyclic=FLAG)
TRANSFORM = one_of(
    {
        "Scaling": (Scaling, dict(mean=ARRAY, scale=ARRAY)),
        "Polynomial": (Polynomial, dict(origin=FLOAT, centres=ARRAY, norms=ARRAY)),
        "Powers": (Powers, dict(width=INTEGER)),
        "BSplineBasis": (BSplineBasis, dict(knots=ARRAY, degree=INTEGER, include_intercept=FLAG)),
        "NaturalBasis": (NaturalBasis, dict(knots=ARRAY, intercept=FLAG)),
        "CubicBasis": (CubicBasis, dict(knots=ARRAY, cyclic=FLAG, constraints=optional(ARRAY))),
        "SmoothBasis": (SmoothBasis, dict(margins=sequence(_MARGIN), means=ARRAY)),
        "Tensor": (Tensor, dict(size=INTEGER, constraints=optional(ARRAY))),
    }
)
_CLASSES = dict(classes=sequence(LABEL), base=INTEGER, totals=optional(ARRAY))
_CLASSES |= dict(ordered=FLAG, empty=sequence(LABEL), with_trials=FLAG)
_CLASSES |= dict(causes=sequence(LABEL), censored=sequence(LABEL))
_GROUPS = record(SavedGroups, labels=sequence(sequence(LABEL)), combinations=optional(ARRAY))
DESIGN = record(
    SavedDesign,
    **dict.fromkeys(("columns", "mentioned", "undotted", "required"), NAMES),
    formula=TEXT,
    offsets=mapping(TEXT),
    parts=mapping(TEXT),
    constants=mapping(LABEL),
    kinds=mapping(TEXT),
    forms=optional(mapping(record(Form, precision=TEXT, zone=TEXT))),
    response=record(Response, name=TEXT, kind=TEXT, centre=FLOAT, trials=FLAG, **_CLASSES),
    factors=mapping(FACTOR),
    transforms=mapping(TRANSFORM),
    syntax=TEXT,
    baseline=FLAG,
    groups=sequence(_GROUPS),
    strata=optional(_GROUPS),
)

LINK = named(LINKS)
_FIELDS = {"Link": LINK, "float": FLOAT, "int": INTEGER, "bool": FLAG, "str": TEXT}


def _distributions() -> Kinds:
    """A distribution's keys are its fields, so a new one is saved with no entry here."""
    return {
        name: (
            kind,
            {f.name: _FIELDS[getattr(f.type, "__name__", str(f.type))] for f in fields(kind)},
        )
        for name, kind in FAMILIES.items()
    }


def _late(kinds: Callable[[], Kinds]) -> Codec:
    """One of some kinds that can be added to after this is imported."""
    return Codec(
        lambda value: one_of(kinds()).write(value), lambda plain: one_of(kinds()).read(plain)
    )


_BASE = dict(base=_late(_distributions))
_OBSERVED: Kinds = {
    "plain": (Observed, _BASE),
    "zero_inflated": (ZeroInflated, _BASE),
    "hurdle": (Hurdle, _BASE),
    "censored": (Censored, dict(_BASE, left=FLOAT, right=FLOAT, totals=sequence(FLOAT))),
}
OTHER_FAMILIES: Kinds = {  # a topic adds any kinds of its own
    "distributional": (
        Distributional,
        dict(link=LINK, observed=one_of(_OBSERVED), parts=NAMES, scalars=sequence(FLOAT)),
    ),
    "cumulative": (Cumulative, dict(link=LINK, later=sequence(FLOAT))),
    "location": (Location, dict(link=LINK)),
    "quantile": (Quantile, dict(link=LINK, q=FLOAT)),
    "multinomial": (Multinomial, dict(link=LINK, classes=INTEGER, base=optional(INTEGER))),
    "linear_probability": (LinearProbability, dict(link=LINK, classes=optional(INTEGER))),
}
FAMILY = _late(lambda: _distributions() | OTHER_FAMILIES)
_MOMENTS = dict.fromkeys(("mean", "own", "loadings", "middle", "overlap"), ARRAY)
_ONE_WAY: Kinds = {
    "clusters": (Moments, dict(_MOMENTS, smallest=optional(INTEGER))),
    "fixed": (FixedDegrees, dict(roots=ARRAY, df=ARRAY, fewest=FLOAT)),
}
DEGREES: Kinds = {  # a topic adds any kinds of its own
    **_ONE_WAY,
    "two_way": (TwoWayDegrees, dict(first=one_of(_ONE_WAY), second=one_of(_ONE_WAY))),
}
SATTERTHWAITE = _late(lambda: DEGREES)
_COVARIANCE = record(
    Covariance,
    **dict(root=ARRAY, scale=FLOAT, undefined=ARRAY, df=optional(FLOAT)),
    **dict(kind=TEXT, meat=optional(ARRAY), clusters=sequence(INTEGER)),
    **dict(lags=optional(INTEGER), strata=INTEGER, design_df=optional(FLOAT)),
    **dict(satterthwaite=optional(SATTERTHWAITE), withheld=optional(ARRAY), cause=TEXT),
    **dict(method=TEXT, overall=optional(record(OneWishart, df=FLOAT, bias=FLOAT))),
    smoothing=optional(record(Smoothing, penalties=ARRAY, root=ARRAY)),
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
