# Writes fixest_answers.json. Run from the project's root: Rscript tests/models/panel/fixest_answers.R
# The data and the models mirror those of tests/models/panel/test_fixest.py.
suppressMessages({library(fixest); library(AER); library(jsonlite)})
setFixest_notes(FALSE)

guns <- read.csv("datasets/guns.csv")
guns <- transform(
  guns, y = log(violent), division = as.integer(factor(state)) %% 9, ever = ave(law, state, FUN = max),
  murders = round(murder * population * 10)
)
guns <- guns[seq_len(nrow(guns)) %% 11 != 0, ]
smokes <- transform(
  read.csv("datasets/cigarettes.csv"), y = log(packs), d = log(price / cpi), x = log(income / population / cpi),
  sales = (taxs - tax) / cpi, excise = tax / cpi, w = sqrt(population) / 1000
)

linear <- c(
  "y ~ law + prisoners | state + year", "y ~ law + prisoners | state + division^year",
  "y ~ law + prisoners | state[year]", "y ~ law + prisoners | year + state[income]",
  "y ~ i(year, ever, ref = 1985) | state + year", "y ~ law + i(year, ref = c(1977, 1980)) | state"
)
errors <- function(fit, ...) unname(se(fit, ...))
linear_answers <- function(text, weights = NULL) {
  fit <- feols(as.formula(text), guns, weights = weights, fixef.tol = 1e-11, fixef.iter = 1e6)
  list(
    terms = names(coef(fit)), params = unname(coef(fit)), nobs = nobs(fit), within = unname(r2(fit, "wr2")),
    state = errors(fit, cluster = ~state), division = errors(fit, cluster = ~division),
    year = errors(fit, cluster = ~year), p = unname(pvalue(fit, cluster = ~state))
  )
}
count_answers <- function(text, family) {
  fit <- feglm(as.formula(text), guns, family, glm.tol = 3e-13, glm.iter = 200, fixef.tol = 1e-11)
  list(
    params = unname(coef(fit)), nobs = nobs(fit), deviance = deviance(fit),
    state = errors(fit, cluster = ~state, ssc = ssc(K.adj = FALSE))
  )
}
instrument_answers <- function(text, weighted = FALSE) {
  data <- if (weighted) smokes else transform(smokes, w = 1)
  fit <- ivreg(as.formula(text), data = data, weights = w)
  robust <- function(object, ...) vcovHC(object, type = "HC1")
  covariances <- list(
    nonrobust = vcov(fit), HC0 = sandwich(fit), HC1 = robust(fit), cluster = vcovCL(fit, data$state, "HC1")
  )
  if (!weighted) covariances$HC3 <- vcovHC(ivreg(as.formula(text), data = data), type = "HC3")
  own <- intersect(c("(Intercept)", "x", "d"), if (grepl("state", text)) c("x", "d") else names(coef(fit)))
  list(
    params = unname(coef(fit)[own]), errors = lapply(covariances, function(v) unname(sqrt(diag(v))[own])),
    rsquared = summary(fit)$r.squared, tests = unname(summary(fit, diagnostics = TRUE)$diagnostics[, 3:4]),
    robust_tests = unname(summary(fit, vcov. = robust, diagnostics = TRUE)$diagnostics[, 3:4])
  )
}

answers <- list(
  linear = sapply(linear, linear_answers, simplify = FALSE),
  weighted = sapply(linear, linear_answers, ~population, simplify = FALSE),
  poisson = count_answers("murders ~ law + prisoners + offset(log(population)) | state + year", "poisson"),
  binomial = count_answers("law ~ murder + robbery | state", "binomial"),
  instruments = list(
    just = instrument_answers("y ~ x + d | x + sales"),
    over = instrument_answers("y ~ x + d | x + sales + excise"),
    weighted = instrument_answers("y ~ x + d | x + sales + excise", TRUE),
    two = instrument_answers("y ~ x + d | sales + excise + cpi"),
    absorbed = instrument_answers("y ~ x + d + state + factor(year) | x + sales + excise + state + factor(year)")
  ),
  versions = sapply(c("fixest", "AER"), function(name) as.character(packageVersion(name)), simplify = FALSE)
)
writeLines(toJSON(answers, digits = I(11), auto_unbox = TRUE, pretty = 1, na = "null"), "tests/models/panel/fixest_answers.json")
