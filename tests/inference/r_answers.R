# Writes r_answers.json. Run from the project's root: Rscript tests/inference/r_answers.R
# The cases mirror those of tests/support/inference_cases.py.
suppressMessages({library(sandwich); library(car); library(MASS); library(nnet); library(jsonlite)})

birds <- read.csv("datasets/penguins.csv", na.strings = c("", "NA"), stringsAsFactors = TRUE)
row <- seq_len(nrow(birds)) - 1
birds <- transform(
  birds, mass = body_mass_g, bill = bill_length_mm, depth = bill_depth_mm,
  male = as.integer(sex == "male"), w = 1 + row %% 4 / 2, f = 1 + row %% 3,
  nest = row %% 23, week = row %/% 20, twice = 2 * bill_length_mm
)
birds <- birds[complete.cases(birds), ]

variants <- list(
  plain = list(data = transform(birds, w = 1), extra = ""),
  weights = list(data = birds, extra = ""),
  freq_weights = list(data = transform(birds[rep(seq_len(nrow(birds)), birds$f), ], w = 1), extra = ""),
  both = list(data = birds[rep(seq_len(nrow(birds)), birds$f), ], extra = ""),
  aliased = list(data = transform(birds, w = 1), extra = "+ twice")
)
tight <- glm.control(epsilon = 1e-14, maxit = 100)
quietly <- function(value) suppressMessages(suppressWarnings(value))

fitted_by <- function(model, text, data) {
  formula <- if (is.character(text)) as.formula(text) else text
  if (model == "ols") return(do.call(lm, list(formula, data, weights = data$w)))
  # The second fit starts at the optimum, so that its working weights are the final ones.
  arguments <- list(formula, binomial, data, weights = data$w, control = tight)
  first <- suppressWarnings(do.call(glm, arguments))
  suppressWarnings(do.call(glm, c(arguments, list(etastart = first$linear.predictors))))
}

covariances <- function(fit, data) {
  found <- lapply(c(HC0 = "HC0", HC1 = "HC1", HC2 = "HC2", HC3 = "HC3"), function(type) vcovHC(fit, type))
  c(found, list(one_way = vcovCL(fit, data$nest), two_way = vcovCL(fit, data[c("nest", "week")])))
}

by_term <- function(table, column) as.list(na.omit(setNames(table[[column]], rownames(table))))

term_tests <- function(model, text, data) {
  fit <- fitted_by(model, text, data)
  robust <- covariances(fit, data)[c("HC3", "one_way")]
  quietly(if (model == "ols") c(
    list(type1 = by_term(anova(fit), "F value")),
    lapply(c(type2 = 2, type3 = 3), function(type) by_term(Anova(fit, type = type), "F value")),
    lapply(robust, function(v) lapply(c(type2 = 2, type3 = 3), function(type)
      by_term(Anova(fit, type = type, vcov. = v), "F")))
  ) else c(
    list(type1 = by_term(anova(fit), "Deviance")),
    lapply(c(type2 = 2, type3 = 3), function(type) by_term(Anova(fit, type = type), "LR Chisq")),
    lapply(robust, function(v) lapply(c(type2 = 2, type3 = 3), function(type)
      by_term(Anova(fit, type = type, vcov. = v, test.statistic = "Wald"), "Chisq")))
  ))
}

answers_for <- function(model, response, variant) {
  data <- variant$data
  fit <- fitted_by(model, paste(response, "~ species + bill + depth", variant$extra), data)
  found <- list(errors = lapply(covariances(fit, data), function(v) unname(sqrt(diag(v)))))
  if (variant$extra != "") return(found)
  found$vif <- unname(vif(fit))
  if (model == "logit") {
    # confint interpolates between the profile's points, so they are set close together.
    found$profile <- unname(suppressWarnings(confint(profile(fit, del = 0.05, maxsteps = 80))))
  }
  contrasts(data$species) <- contr.sum(3)
  crossed <- terms(as.formula(paste(response, "~ species + bill + species:bill + depth")), keep.order = TRUE)
  found$anova <- term_tests(model, crossed, data)
  found
}

multinomial <- function(variant) {
  data <- variant$data
  fit <- do.call(multinom, list(
    island ~ sex + bill + depth, transform(data, bill = bill - 44, depth = depth - 17),
    weights = data$w, reltol = 1e-16, abstol = 0, maxit = 5000, trace = FALSE, Hess = TRUE, model = TRUE
  ))
  deviance_of <- function(text) do.call(multinom, list(
    as.formula(text), transform(data, bill = bill - 44, depth = depth - 17),
    weights = data$w, reltol = 1e-16, abstol = 0, maxit = 5000, trace = FALSE
  ))$deviance
  without <- c(sex = "island ~ bill + depth", bill = "island ~ sex + depth", depth = "island ~ sex + bill")
  list(
    slope_errors = unname(summary(fit)$standard.errors[, -1]),
    type2 = as.list(sapply(without, deviance_of) - fit$deviance)
  )
}

# Adelie penguins alone live on Torgersen, so this interaction has empty cells.
empty_cells <- lm(mass ~ species * island + bill, birds)

answers <- list(
  versions = c(list(R = as.character(getRversion())), sapply(
    c("sandwich", "car", "MASS", "nnet"), function(name) as.character(packageVersion(name)), simplify = FALSE
  )),
  ols = lapply(variants, function(variant) answers_for("ols", "mass", variant)),
  logit = lapply(variants, function(variant) answers_for("logit", "male", variant)),
  mnlogit = lapply(variants[1:4], multinomial),
  empty_cells = lapply(
    c(sum_sq = "Sum Sq", df = "Df"), function(column) by_term(suppressMessages(Anova(empty_cells)), column)
  )
)
writeLines(toJSON(answers, digits = I(11), auto_unbox = TRUE, pretty = 1), "tests/inference/r_answers.json")
