# Fits one problem of the contract, which it reads as JSON, and prints the answer as JSON.
# tests/support/r_peers.py calls it for each problem that r_answers.json lacks:
#   RSCRIPT=Rscript .venv/bin/python -m pytest tests/contract/test_members.py
problem <- jsonlite::fromJSON(file("stdin"))
d <- data.frame(y = problem$y, o = problem$offset)
d$x <- problem$x
d$g <- problem$groups

# lmerTest's degrees of freedom follow from how the covariance changes with the variances.
mixedlm <- function() {
  control <- lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-12))
  fit <- lmerTest::lmer(y ~ 0 + x + offset(o) + (1 | g), d, control = control)
  effects <- as.data.frame(lme4::ranef(fit))
  list(params = lme4::fixef(fit), covariance = as.matrix(vcov(fit)), llf = c(logLik(fit)),
       scale = sigma(fit)^2, variance = lme4::VarCorr(fit)$g[1], effects = effects$condval,
       errors = effects$condsd, changes = fit@Jac_list, uncertainty = fit@vcov_varpar)
}

# glmmTMB has exact gradients, so Newton's steps can finish what its optimiser leaves.
mixedglm <- function() {
  objective <- glmmTMB::glmmTMB(y ~ 0 + x + offset(o) + (1 | g), d, poisson)
  at <- objective$fit$par
  objective <- objective$obj
  for (step in 1:3) {
    covariance <- solve(numDeriv::jacobian(objective$gr, at))
    at <- at - drop(covariance %*% drop(objective$gr(at)))
  }
  llf <- -c(objective$fn(at))
  fixed <- seq_len(ncol(d$x))
  whole <- objective$env$last.par
  precision <- objective$env$spHess(whole, random = TRUE)
  list(params = at[fixed], covariance = covariance[fixed, fixed], llf = llf, scale = 1,
       variance = exp(2 * at[[length(at)]]), effects = whole[objective$env$random],
       errors = Matrix::diag(precision)^-0.5)
}

# The first column is the constant, and the cutpoints take its place.
ordinal <- function() {
  d <- data.frame(y = factor(d$y), o = d$o, d$x[, -1, drop = FALSE])
  formula <- reformulate(c(names(d)[-(1:2)], "offset(o)"), "y")
  fit <- ordinal::clm(formula, data = d, control = list(gradTol = 1e-11, relTol = 1e-13))
  order <- c(seq_along(fit$beta) + 2, 1, 2)
  # sandwich's scores for clm leave out the offset.
  robust <- if (length(fit$beta) && all(d$o == 0)) sandwich::sandwich(fit)[order, order]
  list(params = coef(fit)[order], covariance = vcov(fit)[order, order], llf = c(logLik(fit)),
       robust = robust)
}

# `chi2` is the penalised likelihood ratio of the second and third columns.
firth <- function() {
  d <- data.frame(y = d$y, o = d$o, d$x[, -1])
  control <- logistf::logistf.control(maxit = 200, lconv = 1e-13, gconv = 1e-11, xconv = 1e-11)
  formula <- reformulate(c(names(d)[-(1:2)], "offset(o)"), "y")
  fit <- logistf::logistf(formula, d, pl = FALSE, control = control)
  part <- logistf::logistf(formula, d, pl = FALSE, control = control,
                           modcontrol = logistf::logistf.mod.control(terms.fit = seq_along(coef(fit))[-(2:3)]))
  list(params = coef(fit), chi2 = 2 * (fit$loglik[["full"]] - part$loglik[["full"]]))
}

cat(jsonlite::toJSON(get(problem$model)(), digits = I(11), auto_unbox = TRUE, null = "null"))
