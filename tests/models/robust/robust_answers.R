# Writes robust_answers.json. From the project's root: Rscript tests/models/robust/robust_answers.R
library(quantreg)
crime <- read.csv("datasets/statecrime.csv")
birds <- read.csv("datasets/penguins.csv", na.strings = c("", "NA"))
health <- read.csv("datasets/randhie.csv")

quantile_fit <- function(data, formula, q, weights = NULL) {
  frame <- list(statecrime = crime, penguins = birds, randhie = health)[[data]]
  frame$w <- if (is.null(weights)) 1 else frame[[weights]]
  fit <- suppressWarnings(rq(as.formula(formula), q, frame, weights = w))
  residuals <- frame$w * (frame[[all.vars(formula(fit))[1]]] - predict(fit, frame))
  loss <- sum(residuals * (q - (residuals < 0)), na.rm = TRUE)
  errors <- tryCatch(unname(suppressWarnings(summary(fit, se = "nid"))$coefficients[, 2]),
                     error = function(problem) NULL)
  list(data = data, formula = formula, q = q, weights = weights, params = unname(coef(fit)),
       loss = loss, nid = errors)
}

murder <- "murder ~ poverty + single + white"
weighted <- MASS::rlm(as.formula(murder), crime, weights = urban, wt.method = "inv.var",
                      acc = 1e-13, maxit = 500)
answers <- list(
  continuous = c(
    lapply(c(0.1, 0.25, 0.5, 0.9), function(q) quantile_fit("statecrime", murder, q)),
    list(quantile_fit("statecrime", murder, 0.3, "urban"),
         quantile_fit("statecrime", "murder ~ 0 + poverty + single", 0.6))
  ),
  tied = list(
    quantile_fit("penguins", "body_mass_g ~ species * sex + flipper_length_mm", 0.5),
    quantile_fit("randhie", "visits ~ coinsurance + deductible + diseases + health", 0.25),
    quantile_fit("randhie", "visits ~ coinsurance + deductible + diseases + health", 0.75)
  ),
  weighted_huber = list(params = unname(coef(weighted)), weights = weighted$w)
)
jsonlite::write_json(answers, "tests/models/robust/robust_answers.json", digits = NA, auto_unbox = TRUE,
                     null = "null")
