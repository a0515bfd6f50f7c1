# Writes ns_answers.json. Run from the project's root: Rscript tests/design/bases/ns_answers.R
# Each spline is named as formreg writes it.
suppressMessages({library(splines); library(jsonlite)})

hie <- read.csv("datasets/randhie.csv")
row <- seq_len(nrow(hie)) - 1
hie <- transform(hie, years = 1 + row %% 5 / 4, w = 1 + row %% 3)
at <- c(-20, 0, 0.5, 3, 10.3, 13, 27, 58.6, 90, 130)
new <- data.frame(diseases = at, coinsurance = at, visits = at)

splines <- c(
  `ns(diseases, df=1)` = "ns(diseases, df = 1)",
  `ns(diseases, df=2)` = "ns(diseases, df = 2)",
  `ns(diseases, df=3)` = "ns(diseases, df = 3)",
  `ns(diseases, 4)` = "ns(diseases, 4)",
  `ns(diseases, df=12)` = "ns(diseases, df = 12)",
  `ns(diseases, df=2, intercept=True)` = "ns(diseases, df = 2, intercept = TRUE)",
  `ns(diseases, df=3, intercept=True)` = "ns(diseases, df = 3, intercept = TRUE)",
  `ns(diseases, df=5, intercept=True)` = "ns(diseases, df = 5, intercept = TRUE)",
  `ns(diseases, knots=[20, 5, 12])` = "ns(diseases, knots = c(20, 5, 12))",
  `ns(diseases, knots=10)` = "ns(diseases, knots = 10)",
  `ns(diseases, knots=[10, 10, 20])` = "ns(diseases, knots = c(10, 10, 20))",
  `ns(diseases, df=4, lower_bound=4, upper_bound=30)` = "ns(diseases, df = 4, Boundary.knots = c(4, 30))",
  `ns(diseases, knots=[9], lower_bound=-5, upper_bound=70)` = "ns(diseases, knots = 9, Boundary.knots = c(-5, 70))",
  # Quantiles of these tie with the lower bound, and with both.
  `ns(visits, df=5)` = "ns(visits, df = 5)",
  `ns(coinsurance, df=6, upper_bound=95)` = "ns(coinsurance, df = 6, Boundary.knots = c(0, 95))"
)
bases <- lapply(splines, function(call) {
  basis <- suppressWarnings(eval(str2lang(call), hie))
  matrix(predict(basis, at), length(at))
})

control <- glm.control(1e-14, 100)
answers_of <- function(fit, new) {
  list(params = unname(coef(fit)), predicted = unname(predict(fit, new, type = "response")))
}
visits <- glm(visits ~ ns(diseases, df = 4) + offset(log(years)), poisson, hie, weights = w, control = control)
doctors <- read.csv("datasets/doctors.csv")
deaths <- glm(deaths ~ smoker + ns(age, df = 3) + offset(log(years)), poisson, doctors, control = control)

answers <- list(
  at = at, bases = bases,
  randhie = answers_of(visits, data.frame(diseases = at, years = 2)),
  doctors = answers_of(deaths, data.frame(age = at, smoker = "yes", years = 1000)),
  versions = list(R = as.character(getRversion()))
)
writeLines(toJSON(answers, digits = I(13), auto_unbox = TRUE, pretty = 1), "tests/design/bases/ns_answers.json")
