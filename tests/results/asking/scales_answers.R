# Writes scales_answers.json. Run from the project's root: Rscript tests/results/asking/scales_answers.R
# The data and the models mirror those of tests/results/asking/test_scales.py.
suppressMessages({library(emmeans); library(jsonlite)})

birds <- na.omit(read.csv("datasets/penguins.csv", stringsAsFactors = TRUE, na.strings = c("", "NA")))
birds <- transform(birds, mass = body_mass_g, bill = bill_length_mm)
doctors <- read.csv("datasets/doctors.csv", stringsAsFactors = TRUE)

# Estimate, error, and limits, whatever emmeans calls them.
numbers <- function(grid, ...) {
  table <- confint(grid, ...)
  limits <- as.matrix(table[grep("CL$", names(table))])
  unname(cbind(table[[attr(table, "estName")]], table$SE, t(apply(limits, 1, sort))))
}
undone <- function(transformation) {
  birds$y <- make.link(transformation)$linkfun(birds$mass)
  grid <- update(ref_grid(lm(y ~ species + sex + bill, birds)), tran = transformation)
  means <- emmeans(grid, "species", type = "response")
  list(means = numbers(means), pairs = numbers(pairs(means), adjust = "none"))
}
deaths <- glm(deaths ~ smoker + factor(age) + offset(log(years)), poisson, doctors, control = glm.control(1e-14, 100))
slopes <- emtrends(lm(mass ~ bill * species, birds), "species", var = "bill")

write_json(
  list(
    sqrt = undone("sqrt"), inverse = undone("inverse"),
    rates = numbers(emmeans(deaths, "smoker", offset = log(1000), type = "response")),
    slopes = numbers(pairs(slopes, reverse = TRUE), adjust = "none")
  ),
  "tests/results/asking/scales_answers.json", digits = I(11), pretty = TRUE
)
