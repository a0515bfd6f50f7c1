"""Families and links: how the response depends on the linear predictor."""

from formreg.families.distribution import Distribution
from formreg.families.distributions.beta import Beta
from formreg.families.distributions.beta_binomial import BetaBinomial
from formreg.families.distributions.binomial import Binomial, QuasiBinomial
from formreg.families.distributions.gamma import Gamma, InverseGaussian
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.distributions.lognormal import LogNormal
from formreg.families.distributions.negative_binomial import NegativeBinomial
from formreg.families.distributions.poisson import Poisson, QuasiPoisson
from formreg.families.distributions.student_t import StudentT
from formreg.families.distributions.tweedie import Tweedie

# The families that `glm` and `mixedglm` take, by name. A new one needs only an entry here.
FAMILIES: dict[str, type[Distribution]] = {
    family.name: family
    for family in (
        *(Gaussian, Binomial, Poisson, Gamma, InverseGaussian),
        *(QuasiBinomial, QuasiPoisson, Tweedie, NegativeBinomial),
        *(Beta, BetaBinomial, StudentT, LogNormal),
    )
}
