# Writes survfit_answers.json. Run from the project's root, with survival and cmprsk:
#   Rscript tests/models/survival/curves/survfit_answers.R
# The derived columns mirror those of test_survfit_answers.py.
suppressMessages({library(survival); library(cmprsk); library(jsonlite)})

derived <- function(data) within(data, {
  entry <- floor(months * (age %% 4) / 5)
  w <- 1 + (age %% 3) / 2
  band <- (age > 60) + (age > 70)
  id <- seq_along(age)
})
lung <- derived(within(read.csv("datasets/lung.csv"), months <- ceiling(days / 30)))
mgus <- derived(read.csv("datasets/mgus.csv"))
mgus$outcome <- factor(mgus$outcome, c("censored", "death", "progression"))

# By group, then cause, then time, as tidy() has them.
curves <- function(fit, times) {
  s <- summary(fit, times = times)
  flat <- function(x) if (is.matrix(x)) unlist(lapply(split(as.data.frame(x[, -1]), s$strata), unlist), use.names = FALSE) else x
  list(
    estimate = flat(if (is.null(s$pstate)) s$surv else s$pstate), std_error = flat(s$std.err),
    conf_low = flat(s$lower), conf_high = flat(s$upper), events = flat(s$n.event)
  )
}
# The errors of restricted means are the sums of each cluster's influence on the curve.
areas <- function(formula, data, horizon, clusters) {
  parts <- lapply(split(cbind(data, unit = clusters), data$sex), function(own) {
    fit <- do.call(survfit, list(update(formula, . ~ 1), own, weights = own$weight, id = own$id, influence = TRUE))
    # The influences are already weighted.
    widths <- diff(pmin(c(fit$time, Inf), horizon))
    error <- function(influence) {
      influence <- influence[, ncol(influence) - length(widths) + seq_along(widths)]
      sqrt(sum(rowsum(influence %*% widths, own$unit)^2))
    }
    if (is.null(fit$pstate)) return(cbind(fit$time[1] + sum(widths * fit$surv), error(fit$influence.surv)))
    t(sapply(2:3, function(k) c(sum(widths * fit$pstate[, k]), error(fit$influence.pstate[, , k]))))
  })
  parts <- do.call(rbind, parts)
  list(estimate = parts[, 1], std_error = parts[, 2])
}
one_cause <- function(formula, weighted = FALSE, clustered = FALSE) {
  data <- within(lung, weight <- if (weighted) w else 1)
  options <- c(list(formula, data), if (weighted) list(weights = data$w), if (clustered) list(cluster = data$age))
  robust <- weighted || clustered
  fit <- do.call(survfit, c(options, if (robust) list(id = data$id, robust = TRUE)))
  table <- summary(fit, rmean = 18.5)$table
  means <- list(estimate = unname(table[, "rmean"]), std_error = unname(table[, "se(rmean)"]))
  if (robust) means <- areas(formula, data, 18.5, if (clustered) data$age else data$id)
  cox <- function(formula, ties) {
    options[[1]] <- formula
    do.call(coxph, c(options, ties = ties, if (robust) list(id = data$id, robust = TRUE)))
  }
  test <- function(right) {
    formula <- update(formula, right)
    if (robust) c(cox(formula, "breslow")$rscore) else survdiff(formula, data)$chisq
  }
  list(
    curves = curves(fit, c(1, 6, 12.5, 24)), means = means,
    medians = list(estimate = unname(table[, 7]), conf_low = unname(table[, 8]), conf_high = unname(table[, 9])),
    test = if (robust || length(formula[[2]]) == 3) c(test(. ~ factor(band)), test(. ~ factor(band) + strata(sex)))
  )
}
competing <- function(formula, weighted = FALSE, clustered = FALSE) {
  data <- within(mgus, weight <- if (weighted) w else 1)
  options <- c(list(formula, data, id = data$id, weights = data$weight), if (clustered) list(cluster = data$age))
  list(
    curves = curves(do.call(survfit, options), c(12, 60, 120.5, 300)),
    means = areas(formula, data, 200.5, if (clustered) data$age else data$id)
  )
}
kinds <- function(make, right, late) list(
  plain = make(right), weights = make(right, TRUE), clusters = make(right, TRUE, TRUE),
  late = make(late), late_weights = make(late, TRUE), late_clusters = make(late, FALSE, TRUE)
)
whole <- survfit(Surv(days, died) ~ 1, lung)
write_json(list(
  lung = kinds(one_cause, Surv(months, died) ~ sex, Surv(entry, months, died) ~ sex),
  mgus = kinds(competing, Surv(months, outcome) ~ sex, Surv(entry, months, outcome) ~ sex),
  whole = list(time = whole$time, at_risk = whole$n.risk, events = whole$n.event, estimate = whole$surv, conf_low = whole$lower),
  # With no ties, the score test of a Cox model is the log-rank test.
  late_test = coxph(Surv(entry, months + id / 1000, died) ~ factor(band) + strata(sex), lung)$score,
  gray = with(mgus, list(
    sex = unname(cuminc(months, outcome, sex, cencode = "censored")$Tests[, "stat"]),
    band = unname(cuminc(months, outcome, band, cencode = "censored")$Tests[, "stat"]),
    `band + strata(sex)` = unname(cuminc(months, outcome, band, sex, cencode = "censored")$Tests[, "stat"])
  ))
), "tests/models/survival/curves/survfit_answers.json", digits = 13, auto_unbox = TRUE, na = "null", null = "null")
