# Writes residual_answers.json. Run from the project's root: Rscript tests/render/plots/residual_answers.R
# The rows of these two data sets are in the same order as formreg's copies.
suppressMessages({library(lme4); library(jsonlite)})

sleep <- lmer(Reaction ~ Days + (Days | Subject), sleepstudy, weights = 1 + seq_len(180) %% 3,
  control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5)))
herds <- glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial,
  control = glmerControl("bobyqa", optCtrl = list(rhoend = 1e-9, maxfun = 1e5), tolPwrss = 1e-13))
against_normal <- function(values) lapply(qqnorm(values, plot.it = FALSE), sort)
answers <- list(
  sleep = list(
    fitted = unname(fitted(sleep)), pearson = unname(residuals(sleep, "pearson")),
    scaled = against_normal(unname(residuals(sleep, "pearson", scaled = TRUE))),
    effects = lapply(ranef(sleep)$Subject, against_normal)
  ),
  herds = list(
    linear = unname(predict(herds)), effects = against_normal(ranef(herds)$herd[[1]]),
    below = pbinom(cbpp$incidence - 1, cbpp$size, fitted(herds)), at_most = pbinom(cbpp$incidence, cbpp$size, fitted(herds))
  ),
  version = as.character(packageVersion("lme4"))
)
writeLines(toJSON(answers, digits = I(8), auto_unbox = TRUE), "tests/render/plots/residual_answers.json")
