# Writes bias_answers.json. From the project's root: Rscript tests/models/panel/bias_answers.R
library(alpaca)
guns <- read.csv("datasets/guns.csv")
guns <- guns[guns$year >= 1988, ]
guns$rose <- as.integer(ave(guns$murder, guns$state, FUN = function(x) x > median(x)))

corrected <- function(factors, link) {
  formula <- as.formula(paste("rose ~ log(robbery) + law |", factors))
  control <- feglmControl(dev.tol = 1e-13, center.tol = 1e-12, iter.max = 200)
  fit <- biasCorr(feglm(formula, guns, binomial(link), control = control))
  list(factors = factors, link = link, params = unname(coef(fit)),
       errors = unname(sqrt(diag(vcov(fit)))))
}
answers <- list(corrected("state", "logit"), corrected("state + year", "logit"),
                corrected("state", "probit"), corrected("state + year", "probit"))
jsonlite::write_json(answers, "tests/models/panel/bias_answers.json", digits = NA, auto_unbox = TRUE)
