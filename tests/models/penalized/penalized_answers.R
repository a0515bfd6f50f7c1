# Writes penalized_answers.json. Run from the project's root: Rscript tests/models/penalized/penalized_answers.R
# The data and the models mirror those of tests/models/penalized/test_penalized_families.py.
suppressMessages({library(glmnet); library(statmod); library(jsonlite)})
# glmnet stops when its objective stalls, which leaves the coefficients only half their digits.
# With epsnr = 0 it takes every one of its steps, and then warns that it did not converge.
glmnet.control(fdev = 0, devmax = 1, epsnr = 0, mxitnr = 40)

hie <- read.csv("datasets/randhie.csv", stringsAsFactors = TRUE)
row <- seq_len(nrow(hie)) - 1
hie <- transform(
  hie, years = 1 + row %% 5 / 4, w = 1 + row %% 3, fold = 1 + row %% 4,
  count = visits, cost = 40 + 25 * visits + row %% 11
)
doctors <- read.csv("datasets/doctors.csv", stringsAsFactors = TRUE)
row <- seq_len(nrow(doctors)) - 1
doctors <- transform(doctors, w = 1 + row %% 3, fold = 1 + row %% 4, count = deaths, cost = deaths)

sets <- list(
  randhie = list(hie, ~ health + coinsurance + deductible + diseases),
  doctors = list(doctors, ~ smoker + age + I(age^2))
)
families <- list(
  poisson = list("count", "poisson"),
  gamma = list("cost", Gamma("log")),
  tweedie = list("count", tweedie(var.power = 1.5, link.power = 0))
)
mixes <- c(lasso = 1, elastic_net = 0.5, ridge = 0)
lambda <- c(0.5, 0.1, 0.02, 0.004)

answers_for <- function(set, family, mix, weighted) {
  data <- set[[1]]
  arguments <- list(
    x = model.matrix(set[[2]], data)[, -1], y = data[[family[[1]]]], family = family[[2]], alpha = mix,
    weights = if (weighted) data$w else rep(1, nrow(data)), offset = log(data$years),
    control = list(thresh = 1e-24, maxit = 1e8)
  )
  fit <- do.call(cv.glmnet, c(arguments, list(lambda = lambda, foldid = data$fold)))
  list(
    path = unname(t(as.matrix(coef(fit$glmnet.fit)))), loss = unname(fit$cvm), std_error = unname(fit$cvsd),
    min = fit$lambda.min, `1se` = fit$lambda.1se,
    top = if (mix > 0) do.call(glmnet, c(arguments, list(nlambda = 3, lambda.min.ratio = 0.5)))$lambda[1] else 0
  )
}

answers <- list(alphas = lambda, fits = list())
for (set in names(sets)) for (family in names(families)) for (mix in names(mixes)) for (variant in c("plain", "weights")) {
  found <- answers_for(sets[[set]], families[[family]], mixes[[mix]], variant == "weights")
  answers$fits[[paste(set, family, mix, variant, sep = "-")]] <- found
}
answers$versions <- c(list(R = as.character(getRversion())), sapply(
  c("glmnet", "statmod"), function(name) as.character(packageVersion(name)), simplify = FALSE
))
writeLines(toJSON(answers, digits = I(11), auto_unbox = TRUE, pretty = 1), "tests/models/penalized/penalized_answers.json")
