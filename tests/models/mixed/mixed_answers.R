# Writes mixed_answers.json. Run from the project's root: Rscript tests/models/mixed/mixed_answers.R
# The data sets are those of the R packages lme4, nlme and MASS (GPL-2 or later), whose help pages
# credit their sources. They are stored with the answers, so that the tests need no R.
suppressMessages({library(lmerTest); library(jsonlite); library(performance)})

plain <- function(data) data.frame(lapply(as.data.frame(data), function(v) if (is.factor(v)) paste0("_", v) else v))
sets <- lapply(list(
  sleepstudy = lme4::sleepstudy, Penicillin = lme4::Penicillin, Pastes = lme4::Pastes[1:3], Dyestuff = lme4::Dyestuff,
  Dyestuff2 = lme4::Dyestuff2, cake = lme4::cake[1:4], Orthodont = nlme::Orthodont, Oats = nlme::Oats,
  Machines = nlme::Machines, Oxboys = nlme::Oxboys[1:3], BodyWeight = nlme::BodyWeight, cbpp = lme4::cbpp,
  grouseticks = transform(lme4::grouseticks, cHEIGHT = round(cHEIGHT / 100, 4))[-4], epil = MASS::epil[1:7],
  bacteria = transform(MASS::bacteria, y = as.integer(y == "y"))[c(1, 4:6)]
), plain)
sets$sleepstudy$w <- 1 + seq_len(180) %% 3
sets$cake <- sets$cake[seq_len(270) %% 7 != 0, ]

linear <- list(
  c("sleepstudy", "Reaction ~ Days + (Days | Subject)"), c("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  c("sleepstudy", "Reaction ~ Days + (Days | Subject)", "w"), c("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  c("Pastes", "strength ~ 1 + (1 | batch/cask)"), c("Dyestuff", "Yield ~ 1 + (1 | Batch)"), c("Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  c("cake", "angle ~ recipe + temperature + (1 | recipe:replicate)"), c("Orthodont", "distance ~ age * Sex + (age | Subject)"),
  c("Oats", "yield ~ Variety + nitro + (nitro | Block) + (1 | Block:Variety)"), c("Machines", "score ~ Machine + (0 + Machine | Worker)"),
  c("Oxboys", "height ~ age + I(age * age) + (age + I(age * age) | Subject)"), c("BodyWeight", "weight ~ Diet * Time + (Time | Rat)")
)
generalised <- list(
  c("cbpp", "cbind(incidence, size - incidence) ~ period + (1 | herd)", "binomial", "logit", 1),
  c("cbpp", "cbind(incidence, size - incidence) ~ period + (1 | herd)", "binomial", "logit", 9),
  c("cbpp", "cbind(incidence, size - incidence) ~ period + (1 | herd)", "binomial", "probit", 1),
  c("cbpp", "incidence ~ period + offset(log(size)) + (1 | herd)", "poisson", "log", 1),
  c("bacteria", "y ~ trt + week + (1 | ID)", "binomial", "logit", 15), c("bacteria", "y ~ trt + week + (1 | ID)", "binomial", "cloglog", 1),
  c("grouseticks", "TICKS ~ YEAR + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", "poisson", "log", 1),
  c("epil", "y ~ trt + period + (period | subject)", "poisson", "log", 1)
)

shared <- function(fit) {
  parts <- as.data.frame(VarCorr(fit))
  effects <- as.data.frame(ranef(fit))
  list(
    llf = as.numeric(logLik(fit)), aic = AIC(fit), params = as.list(fixef(fit)), errors = unname(sqrt(diag(as.matrix(vcov(fit))))),
    sd = sort(parts$sdcor[is.na(parts$var2)]), singular = isSingular(fit), fitted = unname(fitted(fit)[1:6]),
    effects = sort(effects$condval), effect_errors = sort(effects$condsd),
    nakagawa = suppressWarnings(tryCatch(c(unlist(r2_nakagawa(fit, verbose = FALSE)), icc(fit, verbose = FALSE)$ICC_adjusted), error = function(e) NULL))
  )
}
tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))
linear_answers <- function(case, reml) {
  data <- sets[[case[1]]]
  fit <- suppressMessages(do.call(lmer, list(as.formula(case[2]), data, reml, tight, weights = if (length(case) > 2) data$w)))
  tests <- anova(fit, type = 2)
  c(list(data = case[1], formula = case[2], weights = case[3], reml = reml, df = unname(coef(summary(fit))[, "df"])), shared(fit),
    list(anova = setNames(Map(c, tests$`F value`, tests$DenDF), rownames(tests))))
}
generalised_answers <- function(case) {
  control <- glmerControl("bobyqa", optCtrl = list(rhoend = 1e-9, maxfun = 1e5), tolPwrss = 1e-13)
  arguments <- list(as.formula(case[2]), sets[[case[1]]], control = control, nAGQ = as.integer(case[5]))
  fit <- do.call(glmer, c(arguments, list(family = get(case[3])(case[4]))))
  c(list(data = case[1], formula = case[2], family = case[3], link = case[4], nodes = as.integer(case[5])), shared(fit))
}

designs <- read.csv(pipe(".venv/bin/python tests/support/mixed_designs.py"))
small <- sapply(split(designs, designs$seed), function(rows) suppressMessages(suppressWarnings(as.numeric(logLik(lme4::lmer(
  as.formula(rows$formula[1]), rows, rows$seed[1] %% 2 == 0, lmerControl(check.nobs.vs.nRE = "ignore", calc.derivs = FALSE)
))))))
sleep <- function(text) lmer(as.formula(text), sets$sleepstudy, control = tight)
answers <- list(
  data = lapply(sets, as.list), small = unname(small), generalised = lapply(generalised, generalised_answers),
  linear = c(lapply(linear, linear_answers, TRUE), lapply(linear[c(1, 4, 9)], linear_answers, FALSE)),
  comparison = suppressMessages(anova(sleep("Reaction ~ 1 + (1 | Subject)"), sleep("Reaction ~ Days + (Days | Subject)")))[2, c("Chisq", "Df")],
  versions = sapply(c("lme4", "lmerTest", "performance"), function(name) as.character(packageVersion(name)), simplify = FALSE)
)
writeLines(toJSON(answers, digits = I(10), auto_unbox = TRUE, pretty = FALSE, na = "null", null = "null"), "tests/models/mixed/mixed_answers.json")
