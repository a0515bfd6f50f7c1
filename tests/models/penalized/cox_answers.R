# Writes cox_answers.json. Run it from this folder.
library(survival)
library(glmnet)

d <- na.omit(lung[c("time", "status", "age", "sex", "ph.ecog", "ph.karno", "wt.loss")])
names(d) <- sub(".", "_", names(d), fixed = TRUE)
i <- seq_len(nrow(d))
d <- transform(d, status = status - 1, time = ceiling(time / 10), w = 1 + i %% 3 / 2,
               o = i %% 5 / 10, g = i %% 4, fold = i %% 5 + 1)
d$start <- floor(d$time * (i %% 3) / 4)
x <- as.matrix(d[c("age", "sex", "ph_ecog", "ph_karno", "wt_loss")])
alphas <- c(0.15, 0.08, 0.03, 0.005)

answer <- function(y, ...) {
  fit <- cv.glmnet(x, y, family = "cox", cox.ties = "breslow", lambda = alphas, foldid = d$fold,
                   control = list(thresh = 1e-20, maxit = 1e7), ...)
  list(path = t(as.matrix(coef(fit$glmnet.fit))), loss = fit$cvm, std_error = fit$cvsd)
}
y <- Surv(d$time, d$status)
late <- stratifySurv(Surv(d$start, d$time, d$status), d$g)
answers <- list(
  lasso = answer(y),
  ridge = answer(y, alpha = 0),
  unscaled = answer(y, standardize = FALSE),
  everything = answer(late, alpha = 0.5, weights = d$w, offset = d$o)
)
top <- glmnet(x, y, family = "cox", cox.ties = "breslow")$lambda[1]
jsonlite::write_json(list(data = as.list(d), alphas = alphas, top = top, answers = answers),
                     "cox_answers.json", digits = 12, auto_unbox = TRUE)
