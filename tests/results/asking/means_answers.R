# Writes means_answers.json. Run from the project's root: Rscript tests/results/asking/means_answers.R
# The data and the models mirror those of tests/results/asking/test_means.py.
suppressMessages({library(emmeans); library(marginaleffects); library(sandwich); library(jsonlite); library(ordinal)})
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)

birds <- na.omit(read.csv("datasets/penguins.csv", stringsAsFactors = TRUE, na.strings = c("", "NA")))
birds <- transform(birds, mass = body_mass_g, bill = bill_length_mm, w = 1 + seq_len(nrow(birds)) %% 3)
hie <- read.csv("datasets/randhie.csv", stringsAsFactors = TRUE)
hie <- hie[seq(1, nrow(hie), by = 10), ]
hie <- transform(hie, seen = as.integer(visits > 0), years = 1 + (seq_len(nrow(hie)) - 1) %% 5 / 4)
tight <- glm.control(1e-14, 100)
refitted <- function(fit) update(fit, start = coef(fit))

mass <- lm(mass ~ species * sex + factor(year) + bill, birds)
logged <- lm(log(mass) ~ species * sex + log(bill), birds, weights = w)
cells <- lm(mass ~ species * island, birds)
seen <- refitted(glm(seen ~ health * deductible + diseases, binomial, hie, control = tight))
probit <- refitted(glm(seen ~ health + deductible + diseases, binomial("probit"), hie, control = tight))
visits <- refitted(glm(visits ~ health + deductible + diseases + offset(log(years)), quasipoisson, hie, control = tight))
rated <- clm(ordered(pmin(visits, 3)) ~ health + diseases, data = hie, control = clm.control(gradTol = 1e-12))

# Estimate, error, statistic, p-value and limits, whatever emmeans calls them.
numbers <- function(grid, ...) {
  table <- summary(grid, infer = TRUE, ...)
  named <- function(pattern) table[[grep(pattern, names(table))[1]]]
  cbind(table[[attr(table, "estName")]], table$SE, named("[tz].ratio"), table$p.value, named("lower.CL|LCL"), named("upper.CL|UCL"))
}
means <- function(...) {
  grid <- emmeans(..., type = "response", nesting = NULL)
  list(means = numbers(grid), pairs = numbers(pairs(grid)))
}
by_year <- emmeans(mass, "year")
set.seed(1)

averaged <- function(table) unname(as.matrix(table[c("estimate", "std.error", "conf.low", "conf.high")]))
exact <- list("fdcenter", eps = 1e-5)
answers <- list(
  means = list(
    species = means(mass, "species"), by_sex = means(mass, "species", by = "sex"),
    both = means(mass, c("species", "sex")), proportional = means(mass, "species", weights = "proportional"),
    at = means(mass, "sex", at = list(bill = 40, year = c(2007, 2009))),
    number = means(mass, "bill", at = list(bill = c(40, 45, 50))),
    robust = means(mass, "species", vcov. = vcovHC(mass, "HC3")),
    logged = means(logged, "species", weights = "proportional"), cells = means(cells, "species", by = "island"),
    seen = means(seen, "health"), seen_by = means(seen, "deductible", by = "health"),
    probit = means(probit, "health"), visits = means(visits, "health", offset = 0, df = visits$df.residual),
    latent = means(rated, "health")
  ),
  contrasts = list(
    control = numbers(contrast(by_year, "trt.vs.ctrl"), adjust = "holm"),
    consecutive = numbers(contrast(by_year, "consec"), adjust = "fdr"),
    poly = numbers(contrast(by_year, "poly"), adjust = "bonferroni"),
    given = numbers(contrast(by_year, list(late = c(-1, 0.5, 0.5), last = c(0, -1, 1))), adjust = "none"),
    dunnett = numbers(contrast(emmeans(seen, "health", type = "response"), "trt.vs.ctrl"), adjust = "mvt")
  ),
  polynomials = lapply(c(2, 5, 8), function(count) unname(t(as.matrix(emmeans:::poly.emmc(seq_len(count)))))),
  averages = list(
    change = averaged(avg_comparisons(seen, variables = list(diseases = c(5, 20)), numderiv = exact)),
    ratio = unname(as.matrix(avg_comparisons(
      seen, variables = "deductible", comparison = "lnratioavg", transform = exp, numderiv = exact
    )[c("estimate", "conf.low", "conf.high", "p.value")])),
    by = averaged(avg_comparisons(seen, variables = list(deductible = 0:1), by = "health", numderiv = exact)),
    predictions = averaged(avg_predictions(seen, variables = "health", numderiv = exact)),
    predictions_by = averaged(avg_predictions(
      seen, variables = list(diseases = c(5, 20)), by = c("deductible", "diseases"), numderiv = exact
    ))
  ),
  versions = sapply(c("emmeans", "marginaleffects"), function(name) as.character(packageVersion(name)), simplify = FALSE)
)
writeLines(toJSON(answers, digits = I(11), auto_unbox = TRUE, pretty = 1, na = "null"), "tests/results/asking/means_answers.json")
