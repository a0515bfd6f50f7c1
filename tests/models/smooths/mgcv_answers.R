# Writes mgcv_answers.json. Run from the project's root, with mgcv and jsonlite:
#   Rscript tests/models/smooths/mgcv_answers.R
# The derived columns mirror those of test_mgcv.py.
suppressMessages({library(mgcv); library(jsonlite)})

read <- function(name) na.omit(read.csv(sprintf("datasets/%s.csv", name), stringsAsFactors = TRUE, na.strings = c("", "NA")))
penguins <- read("penguins")
anes <- within(read("anes96"), rating <- PID + 1)
anes$leaning <- factor(anes$selfLR)
owls <- within(read("owls"), hour <- arrival %% 24)
lung <- within(read("lung"), centre <- factor(centre))
guns <- read("guns")
cr <- function(x, ...) sprintf("s(%s, bs = 'cr'%s)", x, paste0(c("", ...), collapse = ", "))

answer <- function(terms, response, data, family = gaussian(), ...) {
  formula <- reformulate(terms, response)
  fit <- do.call(gam, list(formula, family, data, method = "REML", control = list(newton = list(conv.tol = 1e-9)), ...))
  table <- summary(fit)
  curves <- !vapply(fit$smooth, inherits, TRUE, "random.effect")
  rows <- seq(1, nrow(data), 25)
  linear <- predict(fit, data[rows, ], se.fit = TRUE, exclude = rownames(table$s.table)[!curves])
  list(
    edf = table$s.table[curves, 1], statistic = table$s.table[curves, 3],
    p_value = table$s.table[curves, 4],
    params = table$p.table[, 1], bse = table$p.table[, 2],
    linear = as.vector(linear$fit), errors = as.vector(linear$se.fit),
    llf = as.numeric(logLik(fit))
  )
}

flipper <- cr("flipper_length_mm")
mass <- function(terms, ...) answer(terms, "body_mass_g", penguins, ...)
calls <- function(terms, ...) answer(c("food", terms), "calls", owls, ...)
vote <- function(terms, ...) answer(terms, "vote", anes, ...)
nest <- "s(nest, bs = 're')"
answers <- list(
  gaussian = mass(c("sex", flipper, cr("bill_length_mm"))),
  weighted = mass(c("sex", cr("bill_length_mm", "k = 20")), weights = penguins$year - 2006),
  by_factor = mass(c("species", cr("bill_depth_mm", "by = species"))),
  by_number = mass(c(flipper, cr("bill_length_mm", "by = bill_depth_mm"))),
  surface = mass(c("sex", "te(bill_length_mm, bill_depth_mm)")),
  shared = mass(c("species", flipper, cr("flipper_length_mm", "by = species"))),
  beside_surface = mass(c(flipper, "te(flipper_length_mm, bill_depth_mm)")),
  cyclic = calls("s(hour, bs = 'cc')", knots = list(hour = c(0, 24))),
  skewed = answer(c(cr("prisoners"), cr("population")), "violent", guns),
  gamma = mass(c("sex", cr("bill_length_mm")), Gamma("log")),
  logit = vote(c("selfLR", cr("age"), cr("income"), cr("logpopul")), binomial()),
  probit = vote(c(cr("age"), cr("ClinLR", "k = 7")), binomial("probit")),
  poisson = calls(cr("arrival"), poisson()),
  quasipoisson = calls(cr("arrival"), quasipoisson()),
  negative_binomial = calls(cr("arrival"), nb()),
  tweedie = calls(cr("arrival"), Tweedie(1.4, "log")),
  ordinal = answer(c("educ", cr("age"), cr("income")), "rating", anes, ocat(R = 7)),
  cox = answer(c("sex", cr("age"), cr("weight_loss")), "days", lung, cox.ph(), weights = lung$died),
  mixed_gaussian = calls(c(cr("arrival"), nest)),
  mixed_poisson = calls(c(cr("arrival"), nest), poisson()),
  mixed_negative_binomial = calls(c(cr("arrival"), nest), nb()),
  mixed_logit = answer(c("food", cr("arrival"), nest), "I(calls > 0)", owls, binomial()),
  mixed_ordinal = answer(c(cr("age"), cr("income"), "s(leaning, bs = 're')"), "rating", anes, ocat(R = 7)),
  mixed_cox = answer(c("sex", cr("weight_loss"), "s(centre, bs = 're')"), "days", lung, cox.ph(), weights = lung$died)
)
write_json(lapply(answers, lapply, unname), "tests/models/smooths/mgcv_answers.json", digits = 8)
