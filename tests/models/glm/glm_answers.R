# Writes glm_answers.json. Run from the project's root: Rscript tests/models/glm/glm_answers.R
# The data and the models mirror those of tests/models/glm/test_glm.py.
suppressMessages({library(sandwich); library(car); library(jsonlite); library(statmod); library(ordinal)})

hie <- read.csv("datasets/randhie.csv", stringsAsFactors = TRUE)
hie <- hie[seq(1, nrow(hie), by = 25), ]
row <- seq_len(nrow(hie)) - 1
hie <- transform(
  hie, years = 1 + row %% 5 / 4, w = 1 + row %% 3, site = row %% 23, shift = row %% 7 / 100,
  seen = as.integer(visits > 0), cost = 40 + 25 * visits + row %% 11,
  often = as.integer(visits > 2), use = ordered(findInterval(visits, c(1, 2, 4, 8)))
)
# Under some links, fits to the responses above would lie on a boundary.
hie <- transform(hie, mild = 2 + pmin(visits, 6), paid = 1 + pmin(cost, 200) / 100, rare = often * (row %% 2))
new <- hie[c(3, 50, 400), ]

powers <- c(identity = 1, log = 0, inverse = -1, inverse_squared = -2, sqrt = 0.5)
link_of <- function(name) make.link(if (name == "inverse_squared") "1/mu^2" else name)
models <- list()
add <- function(name, make, links, responses) {
  for (link in links) {
    response <- if (link %in% names(responses)) responses[[link]] else responses[[1]]
    models[[paste(name, link, sep = "-")]] <<- list(response = response, link = link, family = make(link))
  }
}
of <- function(family) function(link) family(link_of(link))
amounts <- c("paid", identity = "cost", log = "cost", sqrt = "cost")
counts <- c("mild", log = "visits", sqrt = "visits")
events <- c("rare", logit = "seen", probit = "seen", cloglog = "seen", identity = "often")
add("gaussian", of(gaussian), names(powers), amounts)
add("gamma", of(Gamma), names(powers), amounts)
add("inverse_gaussian", of(inverse.gaussian), names(powers), amounts)
add("poisson", of(poisson), names(powers), counts)
add("quasipoisson", of(quasipoisson), "log", counts)
add("binomial", of(binomial), c("logit", "probit", "cloglog", "log", "identity", "sqrt"), events)
add("quasibinomial", of(quasibinomial), c("logit", "probit"), events)
add("tweedie", function(link) tweedie(1.5, powers[[link]]), names(powers), counts)
add("negative_binomial", function(link) NULL, c("log", "sqrt", "identity"), "visits")

# glm.nb passes on no tolerance for theta, and the default leaves it right to only eight digits.
theta_ml <- MASS::theta.ml
formals(theta_ml)$eps <- 1e-12
assignInNamespace("theta.ml", theta_ml, "MASS")

fitted_by <- function(formula, model, data) {
  control <- glm.control(1e-15, 100)
  family <- if (is.null(model$family)) poisson(model$link) else model$family
  start <- c(family$linkfun(mean(data[[model$response]])), rep(0, ncol(model.matrix(formula, data)) - 1))
  again <- function(start, theta) {
    arguments <- list(formula, data = data, weights = data$w, control = control, start = start)
    if (!is.null(model$family)) return(do.call(glm, c(arguments, list(family = family))))
    arguments$control <- glm.control(1e-13, 50)
    do.call(MASS::glm.nb, c(arguments, list(link = model$link, init.theta = theta)))
  }
  # Further fits start at the optimum, so that their working weights are the final ones.
  fit <- suppressWarnings(again(start, 1))
  for (round in 1:30) fit <- suppressWarnings(again(coef(fit), fit$theta))
  fit
}

# Anova's refits take no start, and under some links find none. Then its tests are made by hand.
term_tests <- function(fit, model, data, scaled) {
  tryCatch({
    tests <- suppressWarnings(Anova(fit, test.statistic = if (scaled) "F" else "LR")[1:3, ])
    list(statistic = tests[[if (scaled) 3 else 1]], p = tests[[ncol(tests)]])
  }, error = function(e) {
    model$family <- fit$family
    without <- function(term) deviance(fitted_by(update(formula(fit), paste("~ . -", term)), model, data))
    chi2 <- unname(sapply(c("health", "diseases", "deductible"), without) - deviance(fit)) / summary(fit)$dispersion
    df <- c(3, 1, 1)
    p <- pf(chi2 / df, df, if (scaled) fit$df.residual else Inf, lower.tail = FALSE)
    list(statistic = if (scaled) chi2 / df else chi2, p = p)
  })
}

# The average of a function of the coefficients, with its delta-method error.
with_error <- function(fit, average) {
  steps <- diag(1e-4 * sqrt(diag(vcov(fit))))
  gradient <- apply(steps, 1, function(s) (average(coef(fit) + s) - average(coef(fit) - s)) / (2 * sum(s)))
  c(average(coef(fit)), sqrt(drop(gradient %*% vcov(fit) %*% gradient)))
}

effects <- function(fit, data) {
  mean_at <- function(beta, ...) {
    fit$coefficients <- beta
    weighted.mean(predict(fit, transform(data, ...), type = "response"), data$w)
  }
  list(
    diseases = with_error(fit, function(b)
      (mean_at(b, diseases = diseases + 1e-3) - mean_at(b, diseases = diseases - 1e-3)) / 2e-3),
    `health[T.fair]` = with_error(fit, function(b) mean_at(b, health = "fair") - mean_at(b, health = "excellent"))
  )
}

answers_for <- function(model, weighted) {
  data <- if (weighted) hie else transform(hie, w = 1)
  counted <- model$link == "log" && !model$response %in% events
  offset <- if (counted) "log(years)" else if (model$link == "inverse_squared") "shift / 100" else "shift / 10"
  formula <- as.formula(paste(model$response, "~ health + diseases + deductible + offset(", offset, ")"))
  fit <- fitted_by(formula, model, data)
  scaled <- is.null(fit$theta) && !fit$family$family %in% c("binomial", "poisson")
  types <- c(HC0 = "HC0", HC1 = "HC1", HC2 = "HC2", HC3 = "HC3")
  covariances <- c(
    list(nonrobust = vcov(fit), cluster = vcovCL(fit, data$site)), lapply(types, function(type) vcovHC(fit, type))
  )
  tests <- term_tests(fit, model, data, scaled)
  # rstudent estimates a scale for glm.nb, though summary and cooks.distance take it to be 1.
  student <- rstudent(fit) * if (is.null(fit$theta)) 1 else influence(fit)$sigma
  predicted <- predict(fit, new, type = "response", se.fit = TRUE)
  list(
    params = unname(coef(fit)), errors = lapply(covariances, function(v) unname(sqrt(diag(v)))),
    pvalues = unname(coef(summary(fit))[, 4]), scale = summary(fit)$dispersion,
    deviance = deviance(fit), null_deviance = fit$null.deviance,
    pearson_chi2 = sum(residuals(fit, "pearson")^2),
    resid_deviance = unname(residuals(fit, "deviance")[1:5]), resid_pearson = unname(residuals(fit, "pearson")[1:5]),
    predicted = unname(predicted$fit), se = unname(predicted$se.fit),
    anova = tests$statistic, anova_p = tests$p, effects = effects(fit, data),
    hat = unname(hatvalues(fit)[1:5]), student = unname(student[1:5]), cooks = unname(cooks.distance(fit)[1:5]),
    theta = fit$theta, llf = if (!scaled) as.numeric(logLik(fit)), aic = if (!scaled) AIC(fit)
  )
}

ordinal_for <- function(link, weighted) {
  data <- if (weighted) hie else transform(hie, w = 1)
  formula <- use ~ health + diseases + deductible + offset(shift)
  fit <- do.call(clm, list(formula, data = data, weights = data$w, link = link, control = clm.control(gradTol = 1e-11, relTol = 1e-12)))
  order <- c(names(fit$beta), names(fit$alpha))
  predicted <- predict(fit, new[names(new) != "use"], se.fit = TRUE)
  list(
    params = unname(coef(fit)[order]), bse = unname(sqrt(diag(vcov(fit)))[order]), llf = fit$logLik, aic = AIC(fit),
    anova = drop1(fit, test = "Chisq")$LRT[-1], predicted = unname(predicted$fit), se = unname(predicted$se.fit),
    profile = unname(confint(profile(fit, which.beta = "diseases", nsteps = 200, max.steps = 600)))
  )
}

both <- function(answer) function(model) list(plain = answer(model, FALSE), weights = answer(model, TRUE))
answers <- lapply(models, function(model) c(list(response = model$response), both(answers_for)(model)))
answers$ordinal <- sapply(c("logit", "probit", "cloglog"), both(ordinal_for), simplify = FALSE)
answers$versions <- c(list(R = as.character(getRversion())), sapply(
  c("sandwich", "car", "MASS", "statmod", "ordinal"), function(name) as.character(packageVersion(name)), simplify = FALSE
))
writeLines(toJSON(answers, digits = I(11), auto_unbox = TRUE, pretty = 1, null = "null"), "tests/models/glm/glm_answers.json")
