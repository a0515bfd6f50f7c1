# R's answers for test_did.py. Run it in this folder: Rscript did_answers.R
suppressMessages({library(did); library(fixest); library(jsonlite)})
panel <- function(name) {
  data <- read.csv(sprintf("../../datasets/%s.csv", name))
  data$id <- as.integer(factor(data$state))
  data$y <- log(if (name == "guns") data$violent else data$homicide)
  data$size <- sqrt(ave(data$population, data$id))
  data$region <- data$id %% 17
  data
}
with_starts <- function(data) {
  data$first <- ave(ifelse(data$law == 1, data$year, Inf), data$id, FUN = min)
  data[data$first > min(data$year), ]
}
castle <- with_starts(panel("castle"))
guns <- with_starts(panel("guns"))
panels <- list(
  castle = castle, guns = guns,
  gaps = with_starts(subset(panel("guns"), year %in% c(1980, 1984, 1985, 1988, 1992, 1997))),
  all_treated = subset(castle, is.finite(first))
)
answer <- function(data, covariates = "1", method = "doubly_robust", controls = "not_yet", weights = NULL, groups = NULL) {
  frame <- transform(panels[[data]], first = ifelse(is.finite(first), first, 0))
  fit <- suppressWarnings(att_gt("y", "year", "id", "first", as.formula(paste("~", covariates)), frame,
    est_method = c(doubly_robust = "dr", regression = "reg", ipw = "ipw")[[method]], weightsname = weights, clustervars = groups,
    control_group = c(not_yet = "notyettreated", never = "nevertreated")[[controls]],
    base_period = "universal", bstrap = FALSE, cband = FALSE))
  summary <- function(type) with(aggte(fit, type, na.rm = TRUE), list(at = egt, estimate = att.egt, std_error = se.egt))
  simple <- aggte(fit, "simple", na.rm = TRUE)
  list(data = data, covariates = covariates, method = method, controls = controls, weights = weights, groups = groups,
    att = c(simple$overall.att, simple$overall.se),
    cells = list(cohort = fit$group, time = fit$t, estimate = fit$att, std_error = fit$se),
    event_study = summary("dynamic"), by_cohort = summary("group"), by_time = summary("calendar"))
}
cases <- list(
  answer("guns"), answer("gaps", weights = "population"), answer("gaps"), answer("gaps", controls = "never"), answer("all_treated"),
  answer("castle"), answer("castle", controls = "never"), answer("castle", weights = "size"),
  answer("castle", groups = "region"), answer("castle", "unemployment", weights = "size", groups = "region")
)
for (method in c("doubly_robust", "regression", "ipw")) for (controls in c("not_yet", "never"))
  cases <- c(cases, list(answer("castle", "unemployment", method, controls, if (controls == "never") "size")))
cases <- c(cases, list(answer("castle", "unemployment + poverty", "regression")))
sunab_of <- function(data) coef(feols(y ~ sunab(first, year) | id + year, transform(data, first = pmin(first, 1e4))))
sunab <- lapply(list(castle = castle, guns = guns), function(data) as.list(sunab_of(data)))
write_json(list(cases = cases, sunab = sunab), "did_answers.json", digits = I(10), auto_unbox = TRUE, null = "null", na = "null")
