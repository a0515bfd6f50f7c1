# Writes kenward_roger_answers.json. Run from the project's root, after mixed_answers.R, whose data it reads.
suppressMessages({library(lmerTest); library(pbkrtest); library(jsonlite)})

sets <- lapply(read_json("tests/models/mixed/mixed_answers.json", simplifyVector = TRUE)$data, as.data.frame)
models <- list(
  c("sleepstudy", "Reaction ~ Days + I(Days * Days) + (1 | Subject)"), c("sleepstudy", "Reaction ~ Days + I(Days * Days) + (Days | Subject)"),
  c("sleepstudy", "Reaction ~ Days + I(Days * Days) + (Days || Subject)"),
  # pbkrtest ignores weights, so it gets the same model as rows that are multiplied by their roots.
  c("sleepstudy", "I(sqrt(w) * Reaction) ~ 0 + sqrt(w) + I(sqrt(w) * Days) + (0 + sqrt(w) + I(sqrt(w) * Days) | Subject)"),
  c("Pastes", "strength ~ cask + (1 | batch/cask)"), c("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  c("Oats", "yield ~ Variety + nitro + (1 | Block) + (0 + nitro | Block) + (1 | Block:Variety)"), c("Machines", "score ~ Machine + (0 + Machine | Worker)"),
  c("cake", "angle ~ recipe + (1 | replicate) + (1 | temperature) + (1 | recipe:replicate)"), c("Dyestuff2", "Yield ~ 1 + (1 | Batch)")
)
answers <- lapply(models, function(model) {
  data <- sets[[model[1]]]
  data <- data[(seq_len(nrow(data))^2) %% 11 != 3, ]  # in a balanced design the method changes little
  control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-12))
  fit <- suppressMessages(lmer(as.formula(model[2]), data, control = control))
  table <- coef(summary(fit, ddf = "Kenward-Roger"))
  joint <- contestMD(fit, tail(diag(nrow(table)), 2), ddf = "Kenward-Roger")
  list(data = model[1], formula = model[2], terms = I(rownames(table)), errors = I(table[, 2]), df = I(table[, 3]), joint = unname(unlist(joint[4:6])))
})
write_json(answers, "tests/models/mixed/kenward_roger_answers.json", digits = I(10), auto_unbox = TRUE)
