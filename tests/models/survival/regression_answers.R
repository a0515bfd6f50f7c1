# Writes regression_answers.json. Run from the project's root, with survival, cmprsk and coxme:
#   Rscript tests/models/survival/regression_answers.R
# The derived columns mirror those of tests/support/cohorts.py.
suppressMessages({library(survival); library(cmprsk); library(coxme); library(jsonlite)})

lung <- within(na.omit(read.csv("datasets/lung.csv")), {
  months <- ceiling(days / 30)
  entry <- floor(months * (age %% 4) / 5)
  w <- 1 + (age %% 3) / 2
  shift <- (age %% 5) / 10
  grade <- c("a", "b", "c", "c")[ecog + 1]
  low <- ifelse(died == 1 & age %% 2 == 1, 100 * (days %/% 100), days)
  high <- ifelse(died == 0, NA, ifelse(age %% 2 == 1, low + 100, days))
  low[low == 0] <- NA
})
new <- data.frame(
  age = c(55, 70), sex = c("female", "male"), grade = c("a", "c"), weight_loss = c(0, 10),
  shift = c(0.1, 0.3), mspike = c(0.5, 2)
)
some <- function(values) unname(values[seq(1, length(values), 25)])
basics <- function(fit) {
  kept <- seq_along(coef(fit))
  list(params = unname(coef(fit)), bse = unname(sqrt(diag(as.matrix(vcov(fit))))[kept]), loglik = fit$loglik)
}
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 100)

cox <- function(formula, ties, weighted = FALSE, clustered = FALSE) {
  fitted <- function(robust) do.call(coxph, list(
    as.formula(formula), lung, weights = if (weighted) lung$w, ties = ties, control = exact,
    robust = robust, cluster = if (robust && clustered) lung$centre, model = TRUE
  ))
  fit <- fitted(FALSE)
  sandwich <- do.call(coxph, list(
    as.formula(formula), lung, weights = if (weighted) lung$w, ties = ties, control = exact,
    cluster = if (clustered) lung$centre else seq_len(nrow(lung))
  ))
  curves <- sapply(1:2, function(row) {
    unlist(summary(survfit(fit, new[row, ]), times = c(3, 12))[c("surv", "std.err", "lower", "upper")])
  })
  schoenfeld <- residuals(fit, "schoenfeld")
  c(basics(fit), list(
    formula = formula, ties = ties, weighted = weighted, clustered = clustered,
    robust = unname(sqrt(diag(vcov(sandwich)))), zph = unname(cox.zph(fit)$table[, "chisq"]),
    concordance = unname(fit$concordance["concordance"]), curves = unname(t(curves)),
    martingale = some(residuals(fit)), deviance = some(residuals(fit, "deviance", weighted = FALSE)),
    schoenfeld = unname(colSums(abs(schoenfeld)))
  ))
}
plain <- "Surv(months, died) ~ sex + grade + age"
late <- "Surv(entry, months, died) ~ grade + age + strata(sex) + offset(shift)"
coxes <- list(
  efron = cox(plain, "efron"),
  breslow = cox(plain, "breslow"),
  weights = cox(plain, "efron", weighted = TRUE),
  strata = cox("Surv(months, died) ~ age + weight_loss + strata(sex)", "efron", clustered = TRUE),
  interacting = cox("Surv(months, died) ~ age * strata(sex)", "efron"),
  offset = cox("Surv(months, died) ~ age + weight_loss + offset(shift)", "efron"),
  late = cox("Surv(entry, months, died) ~ sex + age", "efron"),
  everything = cox(late, "efron", TRUE, TRUE),
  everything_breslow = cox(late, "breslow", TRUE, TRUE)
)

aft <- function(response, dist, weighted = FALSE) {
  formula <- paste(response, "~ sex + age", if (weighted) "+ offset(shift)")
  fitted <- function(...) do.call(survreg, list(
    as.formula(formula), lung, weights = if (weighted) lung$w, dist = dist,
    control = survreg.control(rel.tolerance = 1e-13), ...
  ))
  fit <- fitted()
  medians <- predict(fit, new, type = "quantile", p = 0.5, se.fit = TRUE)
  c(basics(fit), list(
    formula = formula, dist = dist, weighted = weighted, scale = fit$scale,
    robust = basics(fitted(cluster = lung$centre))$bse, medians = unname(unlist(medians))
  ))
}
afts <- list(weights = aft("Surv(days, died)", "weibull", TRUE))
for (dist in c("weibull", "exponential", "lognormal", "loglogistic")) {
  afts[[dist]] <- aft("Surv(days, died)", dist)
  afts[[paste0(dist, "_intervals")]] <- aft("Surv(low, high, type='interval2')", dist)
}

mgus <- na.omit(read.csv("datasets/mgus.csv"))
competing <- function(cause) {
  columns <- function(data) cbind(data$sex == "male", data$age, data$mspike)
  fit <- crr(mgus$months, mgus$outcome, columns(mgus), failcode = cause, cencode = "censored", gtol = 1e-12)
  curves <- predict(fit, columns(new))
  list(
    params = unname(fit$coef), bse = sqrt(diag(fit$var)), loglik = c(fit$loglik.null, fit$loglik),
    risks = t(curves[findInterval(c(60, 240), curves[, 1]), -1])
  )
}
causes <- setdiff(unique(mgus$outcome), "censored")

infert <- within(read.csv("datasets/infert.csv"), {pooled <- ifelse(set > 40, set, set %/% 4); all <- 1})
matched <- function(sets) {
  formula <- sprintf("case ~ spontaneous + induced + strata(%s)", sets)
  basics(clogit(as.formula(formula), infert, control = exact))
}

precise <- coxme.control(
  eps = 1e-11, inner.iter = 20, sparse = c(1000, 0), optpar = list(method = "BFGS", control = list(reltol = 1e-10))
)
frailty <- function(formula) {
  fit <- coxme(as.formula(formula), lung, control = precise)
  c(basics(fit), list(
    formula = formula, variances = unname(unlist(VarCorr(fit))), effects = unname(ranef(fit)[[1]])
  ))
}

write_json(
  list(
    coxph = coxes, survreg = afts, finegray = sapply(causes, competing, simplify = FALSE),
    anova = drop1(coxph(as.formula(plain), lung, control = exact), test = "Chisq")$LRT[-1],
    clogit = sapply(c("set", "pooled", "all"), matched, simplify = FALSE),
    frailty = list(
      one = frailty("Surv(months, died) ~ sex + age + (1 | ecog)"),
      two = frailty("Surv(entry, months, died) ~ age + weight_loss + strata(w) + (1 | sex) + (1 | ecog)")
    )
  ),
  "tests/models/survival/regression_answers.json", digits = I(10), auto_unbox = TRUE
)
