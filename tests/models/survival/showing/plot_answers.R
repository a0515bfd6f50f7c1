# Writes plot_answers.json. Run it in this folder.
library(survival)
d <- na.omit(lung[c("time", "status", "age", "sex", "ph.ecog", "wt.loss", "inst")])
drawn <- function(fit, at) {
  zph <- cox.zph(fit, terms = FALSE)
  curve <- plot(zph[at], plot = FALSE)
  list(clock = zph$x, residuals = unname(zph$y[, at]), grid = curve$x,
       smooth = curve$y[, 1], margin = abs(curve$y[, 2] - curve$y[, 1]))
}
fit <- coxph(Surv(time, status) ~ age + wt.loss + strata(sex), d)
weibull <- survreg(Surv(time, status) ~ age + I(sex == 1), d)
small <- d[1:80, ]
answers <- list(
  age = drawn(fit, 1),
  martingale = unname((d$status == 2) - (d$time / predict(weibull))^(1 / weibull$scale)),
  pseudo = 1 - as.vector(pseudo(survfit(Surv(time, status) ~ 1, small), times = 365)),
  anova = anova(coxph(Surv(time, status) ~ age, d),
                coxph(Surv(time, status) ~ splines::bs(age, df = 3) + sex, d))$Chisq[2],
  exponential = 2 * (weibull$loglik[2] - update(weibull, dist = "exponential")$loglik[2])
)
jsonlite::write_json(answers, "plot_answers.json", digits = 10, auto_unbox = TRUE)
