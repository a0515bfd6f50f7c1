# Writes validate_answers.json. Run from the project's root: Rscript tests/results/asking/validate_answers.R
# The models mirror those of test_validating.py.
suppressMessages({library(rms); library(survival); library(jsonlite)})

lung <- na.omit(read.csv("datasets/lung.csv"))[1:100, ]
answers <- function(fit, rows) {
  set.seed(1)
  found <- unclass(rms::validate(fit, B = 2000))[rows, c("index.orig", "optimism")]
  lapply(split(found, rows), unname)
}

write_json(
  list(
    ols = answers(ols(days ~ age + sex + ecog + weight_loss, lung, x = TRUE, y = TRUE), c("R-square", "Slope")),
    logit = answers(lrm(I(days > 365) ~ age + sex + ecog + weight_loss, lung, x = TRUE, y = TRUE), c("Dxy", "B", "Slope")),
    coxph = answers(cph(Surv(days, died) ~ age + sex + ecog + weight_loss, lung, x = TRUE, y = TRUE), c("Dxy", "Slope"))
  ),
  "tests/results/asking/validate_answers.json", digits = 10, pretty = TRUE
)
