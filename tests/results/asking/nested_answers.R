# Rscript nested_answers.R writes nested_answers.json, which holds the rows and emmeans' answers.
suppressMessages(library(emmeans))
emm_options(msg.nesting = FALSE, msg.interaction = FALSE)
set.seed(1)
n <- 150
within <- c("1", "2", "1", "2", "3", "1", "2", "3", "4")
class <- sample(9, n, TRUE, prob = 1:9 + 4)
rows <- data.frame(
  a = c("p", "p", "q", "q", "q", "r", "r", "r", "r")[class],
  b = paste0("b", within[class]),  # labels that each a uses again
  u = paste0("u", class),  # labels of their own
  c = sample(c("f", "m"), n, TRUE, prob = c(2, 1)),
  x = round(rnorm(n), 3)
)
rows$v <- paste0(rows$u, ifelse(class %% 3 == 0, "i", sample(c("i", "j"), n, TRUE)))
rows$y <- round(sin(class) + rows$x + (rows$c == "m") + rnorm(n), 3)
rows$k <- rpois(n, exp(1 + sin(class) / 2))

case <- function(formula, variables, by = NULL, weights = "equal", family = "gaussian") {
  control <- glm.control(epsilon = 1e-13)
  fit <- if (family == "gaussian") lm(as.formula(formula), rows) else
    glm(as.formula(formula), poisson, rows, control = control)
  means <- emmeans(fit, variables, by = by, weights = weights, type = "response")
  list(
    formula = formula, variables = variables, by = by, weights = weights, family = family,
    means = as.data.frame(means), pairs = as.data.frame(pairs(means))
  )
}
cases <- list(
  case("y ~ a / b", "a"),
  case("y ~ a / b", "b"),
  case("y ~ a + a:b + x", "b", "a"),
  case("y ~ a / u + c", "c"),
  case("y ~ a + u + x", "a"),
  case("y ~ a + u + x", "u"),
  case("y ~ u + a", "u", "a"),
  case("y ~ (a / b) * c", "a", "c"),
  case("y ~ (a / b) * c", "c", "b"),
  case("y ~ a + u + v", "a"),
  case("y ~ a + u + v", "u"),
  case("y ~ a / b + c", "a", weights = "proportional"),
  case("y ~ a / b + c", "c", weights = "proportional"),
  case("k ~ a / b + x", "a", family = "poisson")
)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
jsonlite::write_json(
  list(rows = rows, cases = cases), file.path(here, "nested_answers.json"),
  dataframe = "columns", digits = 10, auto_unbox = TRUE, null = "null"
)
