# Writes parts_answers.json. Run from the project's root: Rscript tests/models/parts/parts_answers.R
# The stored data are those of the R packages pscl, betareg, AER, MASS, ordinal (GPL-2 or later) and
# glmmTMB (AGPL-3), whose help pages credit their sources.
suppressMessages({library(glmmTMB); library(numDeriv); library(jsonlite); library(survival)})

from <- function(package, name, columns) {
  found <- new.env()
  data(list = name, package = package, envir = found)
  data.frame(lapply(found[[name]][columns], function(v) if (is.factor(v)) tolower(v) else v))
}
stored <- list(
  articles = from("pscl", "bioChemists", c("art", "fem", "kid5", "ment")),
  reading = from("betareg", "ReadingSkills", c("accuracy", "dyslexia", "iq")),
  affairs = from("AER", "Affairs", c("affairs", "age", "rating", "occupation")),
  salamanders = from("glmmTMB", "Salamanders", c("count", "site", "spp", "mined", "cover")),
  seizures = from("MASS", "epil", c("y", "trt", "period", "subject")),
  wine = from("ordinal", "wine", c("rating", "response", "temp", "contact", "judge", "bottle"))
)
stored$salamanders <- transform(stored$salamanders, cover = round(cover, 2))
stored$wine$rating <- as.integer(stored$wine$rating)
shipped <- sapply(c("owls", "cbpp", "sleepstudy"), function(name) read.csv(sprintf("datasets/%s.csv", name)), simplify = FALSE)
sets <- lapply(c(stored, shipped), function(data) data.frame(as.list(data), stringsAsFactors = TRUE))

# Each peer gives its estimates under formreg's names and signs, with their covariance.
PREFIXES <- c(mean = "", zero = "zero.", dispersion = "dispersion.")
answer <- function(fit, values, covariance, signs = 1, sd = NULL, llf = logLik(fit)) {
  names(values) <- sub("(Intercept)", "Intercept", names(values), fixed = TRUE)
  signs <- signs * rep(1, length(values))
  list(values = values * signs, covariance = unname(covariance) * outer(signs, signs), llf = as.numeric(llf), sd = sd)
}
signed <- function(values, prefix) ifelse(startsWith(names(values), prefix), -1, 1)
joined <- function(case, part) as.formula(paste(case$formula, "|", sub("~", "", part)))

pscl <- function(case, data) {
  dist <- c(poisson = "poisson", negative_binomial = "negbin")[[case$family]]
  fit <- if (is.null(case$hurdle)) pscl::zeroinfl(joined(case, case$zero), data, dist = dist, reltol = 1e-15) else
    pscl::hurdle(joined(case, case$hurdle), data, dist = dist, reltol = 1e-15)
  values <- setNames(coef(fit), sub("zero_", "zero.", sub("count_", "", names(coef(fit)))))
  found <- answer(fit, values, vcov(fit), if (is.null(case$hurdle)) 1 else signed(values, "zero."))
  c(found, list(fitted = unname(fitted(fit)[1:4]), theta = unname(fit$theta)))
}
betareg <- function(case, data) {
  fit <- betareg::betareg(joined(case, case$dispersion), data, link = case$link, hessian = TRUE, reltol = 1e-15)
  values <- setNames(coef(fit), sub("(phi)_", "dispersion.", names(coef(fit)), fixed = TRUE))
  c(answer(fit, values, vcov(fit), signed(values, "dispersion.")), list(fitted = unname(fitted(fit)[1:4])))
}
AER <- function(case, data) {
  fit <- do.call(AER::tobit, list(as.formula(case$formula), 0, min(case$right, Inf), data = data))
  answer(fit, c(coef(fit), dispersion.Intercept = log(fit$scale)), vcov(fit))
}
clmm <- function(case, data) {
  data$rating <- ordered(data$rating)
  # clmm has these two links the other way round from clm. The tests settle it by integration.
  link <- if (case$link == "cloglog") "loglog" else case$link
  fit <- do.call(ordinal::clmm, list(as.formula(case$formula), data, link = link, nAGQ = case$nodes))
  sd <- unname(sapply(ordinal::VarCorr(fit), attr, "stddev"))
  answer(fit, coef(fit), vcov(fit)[names(coef(fit)), names(coef(fit))], sd = sd)
}
tmb <- function(case, data) {
  cut <- !is.null(case$hurdle)
  family <- switch(case$family,
    poisson = if (cut) truncated_poisson() else poisson(), negative_binomial = if (cut) truncated_nbinom2() else nbinom2(),
    gamma = ziGamma("log"), beta = beta_family(), beta_binomial = betabinomial(), binomial = binomial(),
    gaussian = gaussian(), student_t = t_family(), tweedie = tweedie())
  zero <- as.formula(c(case$zero, case$hurdle, "~ 0")[1])
  fit <- glmmTMB(as.formula(case$formula), data, family, zero, as.formula(c(case$dispersion, "~ 1")[1]))
  values <- fit$fit$par
  for (step in 1:3) values <- values - solve(jacobian(fit$obj$gr, values, "simple"), c(fit$obj$gr(values)))
  parts <- unlist(Map(function(own, prefix) paste0(prefix, names(own))[seq_along(own)], fixef(fit), PREFIXES))
  covariance <- solve(optimHess(values, fit$obj$fn, fit$obj$gr, control = list(ndeps = rep(1e-5, length(values)))))
  llf <- -fit$obj$fn(values)
  names(values)[startsWith(names(values), "beta")] <- parts
  signs <- if (case$family %in% c("negative_binomial", "gamma", "beta", "beta_binomial")) signed(values, "dispersion.") else 1
  sd <- unname(unlist(lapply(VarCorr(fit), lapply, attr, "stddev")))
  found <- answer(fit, values, covariance, signs, sd, llf)
  c(found, list(fitted = unname(predict(fit, type = "response")[1:4]), shape = unname(family_params(fit))))
}

# Predictions, written out. `shift` is a random intercept of the mean.
predicted <- function(case, values, data, which, shift = 0) {
  linear <- function(text, prefix) {
    fixed <- delete.response(terms(reformulas::nobars(as.formula(text))))
    frame <- model.frame(fixed, data)
    x <- model.matrix(fixed, frame)
    own <- paste0(prefix, sub("(Intercept)", "Intercept", colnames(x), fixed = TRUE))[seq_len(ncol(x))]
    unname(drop(x %*% values[own]) + if (is.null(model.offset(frame))) 0 else model.offset(frame))
  }
  eta <- outer(linear(case$formula, ""), shift, "+")
  spread <- function() exp(linear(c(case$dispersion, "~ 1")[1], "dispersion."))
  zero <- if (is.null(c(case$zero, case$hurdle))) 0 else plogis(linear(c(case$zero, case$hurdle), "zero."))
  if (which %in% c("linear", "zero")) return(if (which == "zero") zero + 0 * eta else eta)
  if (case$family == "tobit") {
    s <- spread()
    low <- -eta / s
    high <- (min(case$right, 1e3) - eta) / s
    inside <- eta + s * (dnorm(low) - dnorm(high)) / (pnorm(high) - pnorm(low))
    return(if (which == "mean") inside * (pnorm(high) - pnorm(low)) + min(case$right, 1e3) * pnorm(-high) else inside)
  }
  mean <- make.link(case$link)$linkinv(eta)
  if (!is.null(case$hurdle) && case$family == "poisson") mean <- mean / (1 - dpois(0, mean))
  if (!is.null(case$hurdle) && case$family == "negative_binomial") mean <- mean / (1 - dnbinom(0, 1 / spread(), mu = mean))
  mean * if (which == "mean") 1 - zero else 1
}
NODES <- lme4::GHrule(25)
delta <- function(of, found) {
  slopes <- jacobian(function(values) of(setNames(values, names(found$values))), found$values, method.args = list(r = 2))
  list(of(found$values), sqrt(rowSums(slopes %*% found$covariance * slopes)))
}
# The average effect of case$variable, with no random effect or over a normal one.
effect <- function(case, data, which, averaged) function(values) {
  shift <- if (averaged) exp(values[["theta"]]) * NODES[, "z"] else 0
  trials <- if (case$data == "cbpp") data$size else rep(1, nrow(data))
  at <- function(v) weighted.mean(predicted(case, values, replace(data, case$variable, list(v)), which, shift) %*% if (averaged) NODES[, "w"] else 1, trials)
  v <- data[[case$variable]]
  if (is.factor(v)) at(replace(v, TRUE, levels(v)[2])) - at(replace(v, TRUE, levels(v)[1])) else (at(v + 1e-3) - at(v - 1e-3)) / 2e-3
}
answers <- function(case) {
  data <- sets[[case$data]]
  found <- get(case$peer)(case, data)
  if (!is.null(case$variable)) {
    kinds <- c("mean", "linear", if (!is.null(c(case$zero, case$hurdle))) "zero", if (!is.null(c(case$zero, case$hurdle)) || case$family == "tobit") "conditional")
    found$predictions <- sapply(kinds, function(which) delta(function(values) c(predicted(case, values, data[1:2, ], which)), found), simplify = FALSE)
    found$effects <- sapply(kinds, function(which) delta(effect(case, data, which, FALSE), found), simplify = FALSE)
    if (sum(names(found$values) == "theta") == 1 && !grepl("\\|", paste(case$zero, case$hurdle, case$dispersion, "")))
      found$average <- delta(effect(case, data, "mean", TRUE), found)
  }
  shown <- !names(found$values) %in% c("theta", "thetazi", "thetadisp", "psi")
  found$params <- as.list(setNames(Map(c, found$values, sqrt(diag(found$covariance))), names(found$values))[shown])
  Filter(length, c(case, found[setdiff(names(found), c("values", "covariance"))]))
}

LINKS <- c(beta = "logit", beta_binomial = "logit", binomial = "logit", gaussian = "identity", student_t = "identity", tobit = "identity")
case <- function(peer, data, formula, family, variable = NULL, link = if (family %in% names(LINKS)) LINKS[[family]] else "log", ...)
  list(peer = peer, data = data, formula = formula, family = family, variable = variable, link = link, ...)
ART <- "art ~ fem + kid5 + ment"
OWL <- "calls ~ food + arrival + offset(log(brood)) + (1 | nest)"
HERD <- "cbind(incidence, size - incidence) ~ period"
WINE <- "rating ~ temp + contact + (1 | judge)"
# In milliseconds, glmmTMB stops far below the maximum of some fits of the reaction times.
cases <- list(
  case("pscl", "articles", ART, "poisson", "ment", zero = "~ kid5 + ment"),
  case("pscl", "articles", ART, "negative_binomial", "ment", zero = "~ ment"),
  case("pscl", "articles", ART, "poisson", "fem", hurdle = "~ fem + ment"),
  # pscl does not give the covariance of theta, on which a truncated mean depends.
  case("pscl", "articles", ART, "negative_binomial", hurdle = "~ ment"),
  case("betareg", "reading", "accuracy ~ dyslexia * iq", "beta", "iq", dispersion = "~ dyslexia + iq"),
  case("betareg", "reading", "accuracy ~ dyslexia + iq", "beta", "dyslexia", "cloglog", dispersion = "~ dyslexia"),
  case("AER", "affairs", "affairs ~ age + rating", "tobit", "rating"),
  case("AER", "affairs", "affairs ~ age + rating", "tobit", "age", right = 12),
  case("tmb", "articles", ART, "negative_binomial", "ment", hurdle = "~ ment", dispersion = "~ fem + ment"),
  case("tmb", "owls", "calls ~ food", "poisson", "food", zero = "~ food + offset(-log(brood))"),
  case("tmb", "owls", "I(calls / brood) ~ food + arrival", "gamma", "arrival", hurdle = "~ arrival", dispersion = "~ food"),
  case("tmb", "owls", "I(calls / brood) ~ food + arrival", "tweedie", "food", dispersion = "~ food"),
  case("tmb", "cbpp", HERD, "beta_binomial", "period"),
  case("tmb", "cbpp", HERD, "binomial", "period", zero = "~ 1"),
  case("tmb", "sleepstudy", "I(reaction / 50) ~ days", "gaussian", "days", dispersion = "~ days"),
  case("tmb", "sleepstudy", "I(reaction / 50) ~ days", "student_t", "days"),
  case("tmb", "seizures", "y ~ trt + period + (1 | subject)", "negative_binomial", "trt"),
  case("tmb", "owls", OWL, "negative_binomial", "food"),
  case("tmb", "owls", OWL, "poisson", "food", zero = "~ 1"),
  case("tmb", "owls", OWL, "negative_binomial", "food", zero = "~ food", dispersion = "~ food"),
  case("tmb", "owls", OWL, "negative_binomial", "arrival", hurdle = "~ arrival"),
  case("tmb", "owls", OWL, "negative_binomial", "food", zero = "~ food + (1 | nest)"),
  case("tmb", "owls", "calls ~ food + (food | nest)", "negative_binomial", "food", zero = "~ 1"),
  case("tmb", "owls", "calls ~ 0 + offset(log(brood)) + (1 | nest)", "negative_binomial"),
  case("tmb", "owls", "I(calls / brood) ~ food + (1 | nest)", "tweedie", "food"),
  case("tmb", "owls", "I(calls / brood) ~ food + (1 | nest)", "gamma", "food", hurdle = "~ food"),
  case("tmb", "owls", "I(calls / 40) ~ food + (1 | nest)", "beta", "food", hurdle = "~ food"),
  case("tmb", "salamanders", "count ~ mined + cover + (1 | site) + (1 | spp)", "poisson", "cover", zero = "~ mined"),
  case("tmb", "salamanders", "count ~ mined + (1 | site)", "poisson", "mined", hurdle = "~ mined + (1 | spp)"),
  case("tmb", "salamanders", "count ~ mined", "poisson", "mined", zero = "~ mined + (1 | site)"),
  case("tmb", "cbpp", paste(HERD, "+ (1 | herd)"), "beta_binomial", "period"),
  case("tmb", "owls", "cbind(calls, 40 - calls) ~ food + (1 | nest)", "beta_binomial", "food", zero = "~ food"),
  case("tmb", "wine", "I(response / 100) ~ temp + (1 | judge)", "beta", "temp", dispersion = "~ contact"),
  case("tmb", "sleepstudy", "I(reaction / 50) ~ days + (days | subject)", "gaussian", "days", dispersion = "~ days"),
  case("tmb", "sleepstudy", "I(reaction / 50) ~ days + (1 | subject)", "gaussian", "days", dispersion = "~ 1 + (1 | subject)"),
  case("tmb", "sleepstudy", "I(reaction / 50) ~ days + (1 | subject)", "gamma", "days"),
  case("tmb", "sleepstudy", "I(reaction / 50) ~ days + (1 | subject)", "student_t", "days"),
  case("clmm", "wine", WINE, "ordinal", link = "logit", nodes = 1), case("clmm", "wine", WINE, "ordinal", link = "logit", nodes = 10),
  case("clmm", "wine", WINE, "ordinal", link = "probit", nodes = 1), case("clmm", "wine", WINE, "ordinal", link = "cloglog", nodes = 7),
  case("clmm", "wine", "rating ~ temp + (1 | judge) + (1 | bottle)", "ordinal", link = "logit", nodes = 1)
)
versions <- sapply(c("pscl", "betareg", "AER", "glmmTMB", "ordinal"), function(name) as.character(packageVersion(name)), simplify = FALSE)
found <- list(data = lapply(stored, as.list), cases = lapply(cases, answers), versions = versions)
writeLines(toJSON(found, digits = I(9), auto_unbox = TRUE), "tests/models/parts/parts_answers.json")
