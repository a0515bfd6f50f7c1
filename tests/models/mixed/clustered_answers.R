# Writes clustered_answers.json. From the project's root: Rscript tests/models/mixed/clustered_answers.R
# The data sets are those of mixed_answers.json.
suppressMessages({library(lme4); library(clubSandwich); library(jsonlite)})
sets <- fromJSON("tests/models/mixed/mixed_answers.json")$data
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-12))

clustered <- function(data, formula, groups, every = 1e9, reml = TRUE) {
  frame <- as.data.frame(sets[[data]])
  frame <- frame[seq_len(nrow(frame)) %% every != 0, ]
  if (groups == "pair") frame$pair <- (match(frame$Subject, unique(frame$Subject)) - 1) %/% 2
  fit <- lmer(as.formula(formula), frame, REML = reml, control = control)
  kinds <- sapply(c("CR1", "CR2", "CR3"), function(type) vcovCR(fit, factor(frame[[groups]]), type), simplify = FALSE)
  joint <- Wald_test(fit, constrain_zero(2:length(fixef(fit))), kinds$CR2, test = "HTZ")
  list(data = data, formula = formula, groups = groups, every = every, reml = reml, names = names(fixef(fit)),
       covariances = lapply(kinds, function(v) unname(as.matrix(v))), df = coef_test(fit, kinds$CR2)$df_Satt,
       joint = c(joint$Fstat, joint$df_denom, joint$p_val))
}
write_json(list(
  clustered("sleepstudy", "Reaction ~ Days + (1 | Subject)", "Subject", 7),
  clustered("sleepstudy", "Reaction ~ Days + (Days | Subject)", "Subject", 7, FALSE),
  clustered("sleepstudy", "Reaction ~ Days + (Days || Subject)", "pair", 7),
  clustered("Orthodont", "distance ~ age * Sex + (age | Subject)", "Subject", 11),
  clustered("Oats", "yield ~ Variety + nitro + (1 | Block/Variety)", "Block", 5),
  clustered("BodyWeight", "weight ~ Diet * Time + (Time | Rat)", "Rat")
), "tests/models/mixed/clustered_answers.json", digits = NA, auto_unbox = TRUE)
