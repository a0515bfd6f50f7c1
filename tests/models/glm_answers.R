# Writes glm_answers.json. Run from the project's root: Rscript tests/models/glm_answers.R
# The data and the models mirror those of tests/models/test_glm.py.
suppressMessages({library(sandwich); library(car); library(jsonlite)})

hie <- read.csv("datasets/randhie.csv", stringsAsFactors = TRUE)
hie <- hie[seq(1, nrow(hie), by = 25), ]
row <- seq_len(nrow(hie)) - 1
hie <- transform(
  hie, years = 1 + row %% 5 / 4, w = 1 + row %% 3, site = row %% 23, shift = row %% 7 / 100,
  seen = as.integer(visits > 0), cost = 40 + 25 * visits + row %% 11
)
new <- hie[c(3, 50, 400), ]

models <- list(
  `gaussian-identity` = list("cost", gaussian()),
  `binomial-logit` = list("seen", binomial()),
  `poisson-log` = list("visits", poisson())
)

fitted_by <- function(formula, family, data, start = NULL) {
  arguments <- list(formula, family, data, weights = data$w, control = glm.control(1e-15, 500))
  fit <- suppressWarnings(do.call(glm, c(arguments, list(start = start))))
  # Further fits start at the optimum, so that their working weights are the final ones.
  for (again in 1:30) fit <- suppressWarnings(do.call(glm, c(arguments, list(start = coef(fit)))))
  fit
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
  family <- model[[2]]
  data <- if (weighted) hie else transform(hie, w = 1)
  offset <- if (family$link == "log" && family$family != "binomial") "log(years)" else "shift"
  formula <- as.formula(paste(model[[1]], "~ health + diseases + deductible + offset(", offset, ")"))
  fit <- fitted_by(formula, family, data)
  scaled <- !family$family %in% c("binomial", "poisson")
  types <- c(HC0 = "HC0", HC1 = "HC1", HC2 = "HC2", HC3 = "HC3")
  covariances <- c(
    list(nonrobust = vcov(fit), cluster = vcovCL(fit, data$site)), lapply(types, function(type) vcovHC(fit, type))
  )
  tests <- Anova(fit, test.statistic = if (scaled) "F" else "LR")[1:3, ]
  predicted <- predict(fit, new, type = "response", se.fit = TRUE)
  list(
    params = unname(coef(fit)), errors = lapply(covariances, function(v) unname(sqrt(diag(v)))),
    pvalues = unname(coef(summary(fit))[, 4]), scale = summary(fit)$dispersion,
    deviance = deviance(fit), null_deviance = fit$null.deviance,
    pearson_chi2 = sum(residuals(fit, "pearson")^2),
    resid_deviance = unname(residuals(fit, "deviance")[1:5]), resid_pearson = unname(residuals(fit, "pearson")[1:5]),
    predicted = unname(predicted$fit), se = unname(predicted$se.fit),
    anova = tests[[if (scaled) 3 else 1]], anova_p = tests[[ncol(tests)]], effects = effects(fit, data)
  )
}

answers <- lapply(models, function(model) list(plain = answers_for(model, FALSE), weights = answers_for(model, TRUE)))
answers$versions <- c(list(R = as.character(getRversion())), sapply(
  c("sandwich", "car"), function(name) as.character(packageVersion(name)), simplify = FALSE
))
writeLines(toJSON(answers, digits = I(11), auto_unbox = TRUE, pretty = 1), "tests/models/glm_answers.json")
