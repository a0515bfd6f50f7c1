# R's answers for test_treatment_effect.py. Run it in this folder: Rscript smooth_answers.R
# mgcv fits the models, and the sandwich is from a numerical Jacobian of all their equations.
suppressMessages({library(mgcv); library(jsonlite)})
data <- subset(read.csv("../../datasets/nhefs.csv"), !is.na(gain))
knots <- lapply(data[c("age", "weight")], function(x) quantile(unique(x), 0:9 / 9))

# The arms have the knots of all the rows.
model <- function(response, family, rows) {
  formula <- reformulate(c("sex", "s(age, bs = 'cr')", "s(weight, bs = 'cr')"), response)
  control <- list(newton = list(conv.tol = 1e-9))
  fit <- gam(formula, family, data[rows, ], knots = knots, method = "REML", control = control)
  x <- predict(fit, data, type = "lpmatrix")
  penalty <- matrix(0, ncol(x), ncol(x))
  for (i in seq_along(fit$smooth)) {
    own <- fit$smooth[[i]]$first.para:fit$smooth[[i]]$last.para
    penalty[own, own] <- fit$sp[i] * fit$smooth[[i]]$S[[1]]
  }
  list(x = x, y = data[[response]], rows = rows, mean = family$linkinv, beta = coef(fit), penalty = penalty, scale = fit$sig2)
}
blocks <- function(matrices) {
  owner <- rep(seq_along(matrices), sapply(matrices, nrow))
  whole <- matrix(0, length(owner), length(owner))
  for (i in seq_along(matrices)) whole[owner == i, owner == i] <- matrices[[i]]
  whole
}

answer <- function(method, models) {
  owner <- rep(1:4, c(sapply(models, function(m) length(m$beta)), 4))
  # The last four parameters are each arm's mean prediction, and then its mean residual.
  equations <- function(theta) {
    fitted <- sapply(1:3, function(i) models[[i]]$mean(models[[i]]$x %*% theta[owner == i]))
    scores <- lapply(1:3, function(i) with(models[[i]], x * rows * (y - fitted[, i])))
    used <- fitted[, 2:3] * (method != "ipw")
    left <- (models[[2]]$y - used) * (method != "standardization")
    weights <- cbind((1 - data$quit) / (1 - fitted[, 1]), data$quit / fitted[, 1])
    own <- theta[owner == 4]
    cbind(do.call(cbind, scores), sweep(used, 2, own[1:2]), weights * sweep(left, 2, own[3:4]))
  }
  penalty <- blocks(c(lapply(models, `[[`, "penalty"), list(matrix(0, 4, 4))))
  jacobian <- function(theta) sapply(seq_along(theta), function(j) {
    step <- 1e-5 * (seq_along(theta) == j)
    colSums(equations(theta + step) - equations(theta - step)) / 2e-5
  }) - penalty
  theta <- c(unlist(lapply(models, `[[`, "beta")), numeric(4))
  last <- owner == 4
  theta[last] <- -solve(jacobian(theta)[last, last], colSums(equations(theta))[last])
  sums <- cbind(diag(2), diag(2))
  bread <- sums %*% solve(jacobian(theta), tol = 0)[last, ]
  # The penalties allow for the bias of smoothing, as in mgcv's Bayesian covariance.
  meat <- crossprod(equations(theta)) + penalty * c(sapply(models, `[[`, "scale"), 0)[owner]
  list(means = as.vector(sums %*% theta[last]), covariance = bread %*% meat %*% t(bread))
}
answers <- function(response, family) {
  models <- list(model("quit", binomial(), rep(TRUE, nrow(data))), model(response, family, data$quit == 0), model(response, family, data$quit == 1))
  sapply(c("aipw", "ipw", "standardization"), answer, models, simplify = FALSE)
}
write_json(list(gaussian = answers("gain", gaussian()), binomial = answers("died", binomial())), "smooth_answers.json", digits = I(10))
