# Writes sandwich_answers.json. From the project's root: Rscript tests/models/robust/sandwich_answers.R
suppressMessages({library(quantreg); library(sandwich)})
guns <- read.csv("datasets/guns.csv")
formula <- log(violent) ~ log(income) + log(prisoners) + law

# MASS divides the median absolute residual by 0.6745, and formreg by qnorm(0.75).
huber <- MASS::rlm(formula, guns, acc = 1e-13, maxit = 500, k = 1.345 * 0.6745 / qnorm(0.75))
robust <- list(
  HC0 = sandwich(huber), HC1 = vcovHC(huber, "HC1"), CR1 = vcovCL(huber, guns$state),
  two_way = vcovCL(huber, guns[c("state", "year")]),
  HAC = NeweyWest(huber, lag = 3, prewhite = FALSE), kraay = vcovPL(huber, order.by = guns$year, cluster = guns$state, lag = 2, adjust = FALSE)
)

quantile_fit <- function(q, weighted) {
  guns$w <- if (weighted) 1 + seq_len(nrow(guns)) %% 3 else 1
  fit <- rq(formula, q, guns, weights = w)
  bread <- summary(fit, se = "nid", covariance = TRUE)$Hinv
  scores <- model.matrix(formula, guns) * guns$w * (q - (resid(fit) <= if (q <= 0.5) 1e-10 else -1e-10))
  sums <- rowsum(scores, guns$state)
  set.seed(1)
  drawn <- if (!weighted) summary(rq(formula, q, guns), se = "boot", cluster = guns$state, R = 2000)$coefficients[, 2]
  list(q = q, weighted = weighted, HC0 = bread %*% crossprod(scores) %*% bread,
       CR1 = bread %*% crossprod(sums) %*% bread * nrow(sums) / (nrow(sums) - 1), bootstrap = unname(drawn))
}
answers <- list(rlm = robust, quantreg = list(quantile_fit(0.5, FALSE), quantile_fit(0.25, FALSE), quantile_fit(0.7, TRUE)))
jsonlite::write_json(answers, "tests/models/robust/sandwich_answers.json", digits = NA, auto_unbox = TRUE, null = "null")
