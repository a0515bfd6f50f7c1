# Stores frames that mice completed, and its pooled answers for them. Run it from this folder.
suppressMessages({library(mice); library(survival); library(emmeans); library(jsonlite)})
lung <- read.csv("../../datasets/lung.csv", stringsAsFactors = TRUE)[1:90, c("days", "died", "age", "sex", "ecog", "weight_loss")]
lung$ecog <- factor(c("good", "fair", "poor", "poor")[lung$ecog + 1])
set.seed(1)
for (name in c("age", "ecog", "sex")) lung[sample(90, 15), name] <- NA
imputed <- mice(lung, m = 4, seed = 1, printFlag = FALSE)
pooled <- function(larger, smaller) {
  found <- pool(larger)$pooled
  list(estimate = found$estimate, std_error = sqrt(found$t), df = found$df, fmi = found$fmi,
       D1 = as.vector(D1(larger, smaller)$result[1:4]))
}
linear <- with(imputed, lm(weight_loss ~ ecog + sex + age))
means <- emmeans(linear, "ecog")
columns <- function(table) setNames(as.list(as.data.frame(table)[2:4]), c("estimate", "std_error", "df"))
answers <- list(
  frames = lapply(complete(imputed, "all"), as.list),
  ols = pooled(linear, with(imputed, lm(weight_loss ~ sex + age))),
  logit = pooled(with(imputed, glm(I(days > 300) ~ ecog + sex + age, binomial, control = list(epsilon = 1e-14))),
                 with(imputed, glm(I(days > 300) ~ sex + age, binomial))),
  coxph = pooled(with(imputed, coxph(Surv(days, died) ~ ecog + sex + age)), with(imputed, coxph(Surv(days, died) ~ sex + age))),
  rsquared = pool.r.squared(linear)[1], means = columns(means), contrasts = columns(pairs(means))
)
write_json(answers, "mice_answers.json", digits = 12, auto_unbox = TRUE)
