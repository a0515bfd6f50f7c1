# Writes repeated_answers.json. Run from the project's root: Rscript tests/models/repeated/repeated_answers.R
# bacteria and epil are from the R package MASS (GPL-2 or later), and are stored with the answers.
suppressMessages({library(mmrm); library(nlme); library(geepack); library(emmeans); library(jsonlite)})

sets <- list(
  depression = subset(read.csv("datasets/depression.csv"), !is.na(bdi)),
  cbpp = transform(read.csv("datasets/cbpp.csv"), rate = incidence / size),
  bacteria = with(MASS::bacteria, data.frame(id = as.integer(ID), y = 1 * (y == "y"), trt = as.character(trt), week)),
  epil = with(MASS::epil, data.frame(subject, period, y, trt = as.character(trt), base, age))
)
# The trial has only dropout. This copy also misses visits in between, and has weights.
sets$gaps <- transform(subset(sets$depression, (patient + 3 * month) %% 7 != 0), w = 1 + (patient + month) %% 3)
factored <- function(data) transform(data, visit = factor(month), id = factor(patient), arm = factor(arm), step = as.integer(factor(month)))

# gls

structures <- list(
  us = c("unstructured", "by_time"), ar1 = c("ar1", "equal"), ar1h = c("ar1", "by_time"), cs = c("exchangeable", "equal"),
  csh = c("exchangeable", "by_time"), toep = c("toeplitz", "equal"), toeph = c("toeplitz", "by_time")
)
by_mmrm <- function(set, structure, ...) {
  data <- factored(sets[[set]])
  formula <- as.formula(sprintf("bdi ~ baseline + arm * visit + %s(visit | id)", structure))
  mmrm(formula, data, weights = data$w, optimizer = "nlminb", optimizer_control = list(rel.tol = 1e-14, sing.tol = 1e-20, x.tol = 1e-12), ...)
}
tested <- function(fit) {
  table <- summary(fit)$coefficients
  list(params = table[, 1], errors = table[, 2], df = table[, 3], joint = unname(unlist(df_md(fit, diag(9)[7:9, ]))))
}
means <- function(fit) {
  grid <- emmeans(fit, ~ arm | visit)
  list(means = as.matrix(summary(grid)[3:5]), contrasts = as.matrix(summary(pairs(grid, reverse = TRUE))[c(3:5, 7)]))
}
cases <- expand.grid(structure = names(structures), reml = c(TRUE, FALSE), set = c("depression", "gaps"), stringsAsFactors = FALSE)
likelihoods <- Map(function(structure, reml, set) {
  fit <- by_mmrm(set, structure, reml = reml)
  c(list(set = set, structure = structures[[structure]], reml = reml, llf = as.numeric(logLik(fit)), covariance = VarCorr(fit)), tested(fit))
}, cases$structure, cases$reml, cases$set)
widened <- lapply(names(structures), function(structure) {
  fit <- by_mmrm("gaps", structure, method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
  c(list(structure = structures[[structure]]), tested(fit), means(fit))
})
sandwiches <- lapply(c(CR0 = "Empirical", CR2 = "Empirical-Bias-Reduced", CR3 = "Empirical-Jackknife"), function(kind) {
  tested(by_mmrm("depression", "ar1", vcov = kind))
})

by_nlme <- function(correlation, by_time, method) {
  variances <- if (by_time) varComb(varIdent(form = ~ 1 | visit), varFixed(~ I(1 / w))) else varFixed(~ I(1 / w))
  control <- glsControl(tolerance = 1e-12, msTol = 1e-12, apVar = FALSE)
  gls(bdi ~ baseline + arm * visit, factored(sets$gaps), correlation, variances, method = method, control = control)
}
correlations <- list(unstructured = corSymm(form = ~ step | id), ar1 = corAR1(form = ~ step | id), exchangeable = corCompSymm(form = ~ 1 | id))
cases <- expand.grid(name = names(correlations), by_time = c(FALSE, TRUE), method = c("REML", "ML"), stringsAsFactors = FALSE)
nlme <- Map(function(name, by_time, method) {
  fit <- by_nlme(correlations[[name]], by_time, method)
  list(
    structure = c(name, if (by_time) "by_time" else "equal"), reml = method == "REML", params = coef(fit),
    errors = sqrt(diag(vcov(fit))), llf = as.numeric(logLik(fit)), aic = AIC(fit)
  )
}, cases$name, cases$by_time, cases$method)

# gee

# Where visits are missed, geeglm needs to be told which parameter each pair of rows has.
pairs_of <- function(id, step, key) {
  pairs <- do.call(cbind, lapply(Filter(function(own) length(own) > 1, split(step, id)), combn, 2))
  model.matrix(~ 0 + factor(key(pairs[1, ], pairs[2, ])))
}
models <- list(
  gaussian = list("gaps", "patient", "month", bdi ~ baseline + arm + month, gaussian()),
  dropout = list("depression", "patient", "month", bdi ~ baseline + arm + month, gaussian()),
  weighted = list("gaps", "patient", "month", bdi ~ baseline + arm + month, gaussian(), "w"),
  gamma = list("depression", "patient", "month", I(bdi + 5) ~ baseline + arm + month, Gamma("log")),
  inverse = list("depression", "patient", "month", I(bdi + 20) ~ baseline + arm + month, Gamma()),
  binomial = list("bacteria", "id", "week", y ~ trt + week, binomial()),
  probit = list("bacteria", "id", "week", y ~ trt + week, binomial("probit")),
  poisson = list("epil", "subject", "period", y ~ trt + age + period + offset(log(base)), poisson()),
  trials = list("cbpp", "herd", "period", rate ~ period, binomial(), "size")
)
by_geepack <- function(model, correlation) {
  data <- sets[[model[[1]]]]
  data$id <- data[[model[[2]]]]
  data$step <- as.integer(factor(data[[model[[3]]]]))
  data$w <- if (length(model) > 5) data[[model[[6]]]] else 1
  key <- list(unstructured = paste, toeplitz = `-`)[[correlation]]
  fit <- do.call(geeglm, list(
    model[[4]], model[[5]], data, weights = data$w, id = data$id, waves = if (is.null(key)) data$step, control = geese.control(epsilon = 1e-12, maxit = 200),
    corstr = if (is.null(key)) correlation else "userdefined", zcor = if (!is.null(key)) pairs_of(data$id, data$step, key)
  ))
  list(
    params = coef(fit), robust = sqrt(diag(fit$geese$vbeta)), naive = sqrt(diag(fit$geese$vbeta.naiv)), scale = unname(fit$geese$gamma),
    alpha = I(sort(unname(fit$geese$alpha))), qic = tryCatch(unname(QIC(fit)["QIC"]), error = function(e) NA)
  )
}
equations <- lapply(models, function(model) {
  sapply(c("independence", "exchangeable", "ar1", "toeplitz", "unstructured"), by_geepack, model = model, simplify = FALSE)
})

answers <- list(
  sets = sets[c("bacteria", "epil")], mmrm = unname(likelihoods), kenward_roger = widened, sandwiches = sandwiches,
  means = means(by_mmrm("depression", "us")), nlme = unname(nlme), gee = equations
)
write_json(answers, "tests/models/repeated/repeated_answers.json", digits = I(10), auto_unbox = TRUE, dataframe = "columns", na = "null")
