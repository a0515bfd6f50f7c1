"""Families and links: how the response depends on the linear predictor."""

from formreg.families.binomial import Binomial
from formreg.families.exponential import ExponentialFamily
from formreg.families.gaussian import Gaussian
from formreg.families.poisson import Poisson

# The families that `glm` takes, by name. A new one needs only an entry here.
FAMILIES: dict[str, type[ExponentialFamily]] = {
    family.name: family for family in (Gaussian, Binomial, Poisson)
}
