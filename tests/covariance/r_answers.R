# Writes r_answers.json. Run it from this folder: Rscript r_answers.R
# The stored answers are from R 4.5.3 and clubSandwich 0.5.8.
suppressMessages(for (name in c("sandwich", "plm", "survey", "clubSandwich", "jsonlite")) {
  library(name, character.only = TRUE)
})
read <- function(name) read.csv(sprintf("../../datasets/%s.csv", name), stringsAsFactors = TRUE)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
errors <- function(v) unname(sqrt(diag(as.matrix(v))))

firms <- transform(read("grunfeld"), high = as.numeric(invest > 0.1 * value), count = round(invest))
firms$w <- 1 + seq_len(nrow(firms)) %% 7 / 2
gaps <- firms[seq_len(nrow(firms)) %% 6 != 0 & firms$year != 1944, ]

fits <- function(d) list(
  ols = lm(invest ~ value + capital, d),
  weighted = lm(invest ~ value + capital, d, weights = w),
  gaussian = glm(invest ~ value + capital, gaussian, d, weights = w),
  logit = glm(high ~ value + capital, binomial, d, control = exact),
  poisson = glm(count ~ log(value) + log(capital), poisson, d, weights = w, control = exact),
  gamma = glm(invest ~ log(value) + log(capital), Gamma("log"), d, control = exact)
)

small_sample <- function(fit, d) {
  v <- vcovCR(fit, d$firm, "CR2")
  k <- length(coef(fit))
  slopes <- diag(k)[k - 1:0, ]
  each <- coef_test(fit, v, coefs = k - 1:0)
  joint <- Wald_test(fit, slopes, v, test = "HTZ")
  sum <- Wald_test(fit, rbind(colSums(slopes)), v, test = "HTZ")
  list(
    errors = each$SE, df = each$df_Satt, p = each$p_Satt,
    joint = c(joint$Fstat, joint$df_denom, joint$p_val),
    sum = c(sum$Fstat, sum$df_denom, sum$p_val)
  )
}
clustered <- c(fits(gaps), list(
  probit = glm(high ~ log(value) + log(capital), binomial("probit"), gaps, control = exact),
  inverse = glm(invest / value ~ log(value) + log(capital), Gamma, gaps, control = exact)
))
dummies <- list(
  dummies = lm(invest ~ firm + factor(year) + value + capital, gaps),
  weighted_dummies = lm(invest ~ firm + value + capital, gaps, weights = w)
)

one <- firms[firms$firm == "US Steel", ]
newey_west <- function(fit) list(
  plain = errors(NeweyWest(fit, lag = 3, prewhite = FALSE)),
  corrected = errors(NeweyWest(fit, lag = 3, prewhite = FALSE, adjust = TRUE))
)
pooled <- function(d) plm(invest ~ value + capital, d, index = c("firm", "year"), model = "pooling")
kernel <- with(firms, pmax(1 - abs(outer(year, year, "-")) / 4, 0) * outer(firm, firm, "=="))
by_panel <- function(fit) list(
  hac = errors(sandwich(fit, meat. = t(estfun(fit)) %*% kernel %*% estfun(fit) / nrow(firms))),
  driscoll_kraay = errors(vcovPL(fit, firms$firm, firms$year, lag = 3, adjust = FALSE))
)

people <- read("nhanes")
design <- function(ids, strata) svydesign(ids, strata = strata, weights = ~weight, nest = TRUE, data = people)
whole <- design(~psu, ~stratum)
surveyed <- function(design, family = quasibinomial()) {
  fit <- svyglm(high_cholesterol ~ age + sex, design, family = family, control = exact)
  joint <- regTermTest(fit, ~age)
  list(
    errors = errors(vcov(fit)), df = fit$df.residual, p = unname(coef(summary(fit))[, 4]),
    age = c(joint$Ftest, joint$ddf, joint$p)
  )
}

write_json(list(
  CR2 = lapply(c(clustered, dummies), small_sample, gaps),
  CR3 = lapply(clustered, function(fit) errors(vcovCR(fit, gaps$firm, "CR3"))),
  series = lapply(fits(one), newey_west),
  panel = lapply(fits(firms), by_panel),
  plm = list(
    hac = errors(vcovNW(pooled(firms), maxlag = 3)),
    default = errors(vcovSCC(pooled(firms))),
    unbalanced = errors(vcovSCC(pooled(firms[seq_len(nrow(firms)) %% 6 != 0, ]), maxlag = 4))
  ),
  survey = list(
    whole = surveyed(whole),
    linear = surveyed(whole, gaussian()),
    subset = surveyed(subset(whole, race == "black" & stratum != 80 & (stratum > 78 | psu == 1))),
    strata = surveyed(design(~1, ~stratum)),
    strata_subset = surveyed(subset(design(~1, ~stratum), race == "black")),
    groups = surveyed(design(~stratum, NULL)),
    weights = surveyed(design(~1, NULL))
  )
), "r_answers.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
