"""Families and links: how the response depends on the linear predictor."""

from formreg.families.binomial import Binomial, QuasiBinomial
from formreg.families.exponential import ExponentialFamily
from formreg.families.gamma import Gamma, InverseGaussian
from formreg.families.gaussian import Gaussian
from formreg.families.negative_binomial import NegativeBinomial
from formreg.families.poisson import Poisson, QuasiPoisson
from formreg.families.tweedie import Tweedie

# The families that `glm` takes, by name. A new one needs only an entry here.
FAMILIES: dict[str, type[ExponentialFamily]] = {
    family.name: family
    for family in (
        *(Gaussian, Binomial, Poisson, Gamma, InverseGaussian),
        *(QuasiBinomial, QuasiPoisson, Tweedie, NegativeBinomial),
    )
}
