# One job of models.py in R. It prints the median seconds, and then each slope's name, estimate and error.
given <- commandArgs(TRUE)
peer <- given[1]; text <- given[2]; family <- given[3]; names <- strsplit(given[5], ",")[[1]]
cells <- readBin(given[4], "double", file.size(given[4]) / 8)
frame <- setNames(as.data.frame(matrix(cells, ncol = length(names))), names)
for (name in grep("^g|subject|rater|item|site|school|room", names, value = TRUE)) frame[[name]] <- factor(frame[[name]])
for (name in intersect(c("worker", "firm", "year"), names)) frame[[name]] <- as.integer(frame[[name]])
if (peer == "ordinal") frame$y <- ordered(frame$y)
suppressMessages(library(peer, character.only = TRUE))
formula <- as.formula(text)
slopes <- function(estimates, covariance) cbind(estimates, sqrt(diag(covariance))[seq_along(estimates)])
times <- function(data) {
  fit <- if ("patient" %in% names) coxph(formula, data, cluster = patient) else
    if ("case" %in% names) clogit(formula, data) else survreg(formula, data)
  slopes(coef(fit), vcov(fit))
}
staggered <- function(data) {
  cells <- att_gt("y", "year", "unit", "first", formula[-2], transform(data, year = as.numeric(year)), control_group = "notyettreated",
    base_period = "universal", bstrap = FALSE, cband = FALSE)
  with(aggte(cells, "simple"), rbind(ATT = c(overall.att, overall.se)))
}
run <- function(data) switch(peer,
  mgcv = summary(bam(as.formula(gsub("s\\((\\w+)\\)", 's(\\1, bs = "cr")', text)), family, data,
    discrete = nrow(data) > 2000, nthreads = if (nrow(data) > 2000) 2 else 1))$p.table,
  did = staggered(data),
  survival = times(data),
  cmprsk = with(crr(data$days, data$cause, data[labels(terms(formula))]), slopes(coef, var)),
  ordinal = coef(summary(if (grepl("|", text, fixed = TRUE)) clmm(formula, data = data) else clm(formula, data = data))),
  mmrm = coef(summary(mmrm(update(formula, ~ . + us(g1 | subject)), data))),
  mice = with(summary(pool(lapply(complete(mice(data, m = 20, maxit = 10, printFlag = FALSE), "all"), lm, formula = formula))),
    matrix(c(estimate, std.error), ncol = 2, dimnames = list(term, NULL))),
  lme4 = coef(summary(lmer(formula, data))),
  glmmTMB = coef(summary(glmmTMB(formula, data, sub("negative_binomial", "nbinom2", family), as.formula(given[6]))))$cond,
  fixest = coeftable(if (family == "gaussian") feols(formula, data, ~worker, nthreads = 2, notes = FALSE) else
    feglm(formula, data, family, ~worker, ssc = ssc(K.adj = FALSE), nthreads = 2, notes = FALSE))
)
invisible(suppressWarnings(suppressMessages(try(run(droplevels(head(frame, 3000))), silent = TRUE))))
seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 8) seconds <- c(seconds, system.time(found <- run(frame))[["elapsed"]])
cat(median(seconds), "\n")
write.table(found[grep("^x|ATT", rownames(found)), 1:2, drop = FALSE], quote = FALSE, col.names = FALSE)
